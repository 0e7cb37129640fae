# The defaults. Each node takes the parameters that it knows. All but id_prefix can be changed while running.
/**:
  ros__parameters:
    # image_landmarks
    quality: fast         # exact reads each frame as a still is read, which takes longer
    max_faces: 16         # the largest are kept
    min_face_size: 40     # pixels wide; a larger value finds newcomers sooner in large images
    smoothing: 1.0        # 0.0 turns it off
    view: parts           # what image_annotated shows: parts, or walk for seeds and reached pixels
    view_size: 1280       # the most pixels along a side of image_annotated; 0 for no limit

    # depth_landmarks
    max_heads: 16
    radius_divisor: 6     # a local shape map's radius is the head's width over this: 5, 6 or 7
    networks: true        # false: curvature, the SVM and the shape maps alone
    depth_scale: 0.0      # metres in a unit of the input; 0 for 0.001 with integers and 1 with floats
    viewpoint: [0.0, 0.0, 0.0]  # where the sensor is in a cloud's frame, in metres; all 0 to take it from TF

    # both
    min_confidence: 0.9   # what a new face needs; one that is followed needs half
    compressed: false     # take the compressed topic even where the raw one has a publisher
    publish_humans: true  # /humans/faces and the face_<id> frames
    id_prefix: ''         # the letter that starts this camera's ids there; empty for one made from the namespace

    # shape_features
    model: ''             # a file from `face-rw fit-shapes`; empty for the shipped model
    attention_angle: 0.17453292519943295  # radians: 10 degrees
    learn_neutral: true   # false: the first frame is neutral until ~/set_neutral

    # all
    view_rate: 10.0       # about the most times a second that the overlay and markers are drawn; 0 for every frame
