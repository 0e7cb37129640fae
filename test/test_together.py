"""Colour with depth, TF, and ROS4HRI, with real message packages."""

import math
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
from wire import ask, ask_table, camera_info, depth_image, image, message

# isort: split
from command import Recording, records
from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from scenes import depth_of, in_vga, nose_of
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from support import cloud_fields, cloud_of

import face_rw
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.io.image_messages import picture_of
from face_rw.ros import read_table
from face_rw.tracking.ids import string_id

tf2 = pytest.importorskip('tf2_msgs.msg')
hri = pytest.importorskip('hri_msgs.msg')
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def rotation_of(link):
    turn = link.transform.rotation
    return Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()


def link(rig, parent, child, shift=(0, 0, 0), turn=(0, 0, 0, 1)):
    made = TransformStamped(header=rig.header(parent), child_frame_id=child)
    at, by = made.transform.translation, made.transform.rotation
    at.x, at.y, at.z, by.x, by.y, by.z, by.w = map(float, (*shift, *turn))
    return made


def latch(rig, *links):
    rig.node.create_publisher(tf2.TFMessage, '/tf_static', LATCHED).publish(tf2.TFMessage(transforms=list(links)))


def children(messages):
    return {each.child_frame_id: each for message in messages for each in message.transforms}


class Sensor:
    """An RGB-D camera at 6 Hz whose depth comes half a period after its colour, in frames named like a face's."""

    def __init__(self, rig, colour):
        topics = {'image': Image, 'depth': Image, 'camera_info': CameraInfo, 'depth_camera_info': CameraInfo}
        self.rig, self.colour, self.frames = rig, colour, 0
        self.to = {name: rig.node.create_publisher(kind, name, 5) for name, kind in topics.items()}
        self.flat, self.solid = rig.collect(PointCloud2, 'landmarks'), rig.collect(PointCloud2, 'landmarks_3d')

    def stamp(self, header):
        self.frames += 1
        header.stamp.sec, header.stamp.nanosec = divmod(self.frames * 10**9 // 12, 10**9)

    def show(self, picture, depth):
        faces = ask_table(self.rig, self.to['image'], image(picture), self.flat, frame='face_colour', before=self.stamp)
        self.to['camera_info'].publish(camera_info(self.colour, picture.shape))
        return faces, ask_table(self.rig, self.to['depth'], depth, self.solid, frame='face_depth', before=self.inform)

    def inform(self, header):
        # With every try, as a driver does: the depth node may have started after the first.
        self.to['depth_camera_info'].publish(camera_info(CAMERA))
        self.stamp(header)


def test_one_person_has_one_id_once_tf_relates_the_cameras(rig, portrait):
    sensor, nodes = Sensor(rig, face_rw.Intrinsics(450, 450, 127.5, 127.5)), rig.start('face_nodes')
    nose = sensor.colour.rays(face_rw.extract_faces(portrait)[0].landmarks[30]) * 0.8
    depth = depth_image(render(np.vstack([mean_face(nose - [0.15, 0, 0])[0], mean_face((0.25, 0, 0.9))[0]])))
    tracked, links = rig.collect(hri.IdsList, '/humans/faces/tracked'), rig.collect(tf2.TFMessage, '/tf')
    fixed = rig.collect(tf2.TFMessage, '/tf_static', LATCHED)
    rig.wait(lambda: 'Ready' in nodes.log, 'the nodes')
    rig.wait(lambda: sensor.show(portrait, depth) and 'no TF relates' in nodes.log, 'the reason')
    face, heads = sensor.show(portrait, depth)
    assert (face.depth_source == 1).all() and heads.face_id.min() >= 10**9 and 'No camera_info' not in nodes.log
    latch(rig, link(rig, 'face_colour', 'arm', turn=(0, 0, 0, 0)), link(rig, 'face_colour', 'face_depth', (0.15, 0, 0)))
    rig.wait(lambda: (sensor.show(portrait, depth)[0].depth_source == 2).all(), 'fusion')
    for _ in range(12):
        face, heads = sensor.show(portrait, depth)
        assert (face.depth_source == 2).all() and set(heads.face_id[heads.x < 0]) == set(face.face_id)
    assert face.z[30] == pytest.approx(0.8, abs=0.015) and "'arm'" in nodes.log
    # The head that only depth sees is on TF and /humans beside the face, and the face is there once.
    own = heads.face_id[heads.x > 0].min()
    names = sorted(map(string_id, (face.face_id[0], own)))
    rig.wait(lambda: sensor.show(portrait, depth) and sorted(tracked[-1].ids) == names, 'both people', 60)
    assert own >= 10**9 and children(links)[f'face_{string_id(own)}'].header.frame_id == 'face_depth'
    assert rig.node.count_publishers('/humans/faces/tracked') == 1 and 'same face ids' not in nodes.log
    view = children(fixed)['face_rw_view']
    assert view.header.frame_id == 'face_colour'
    np.testing.assert_allclose(rotation_of(view), Rotation.from_quat([0.5, -0.5, 0.5, 0.5]).as_matrix(), atol=1e-9)


def test_a_far_person_gets_a_measured_range_and_a_poster_does_not(rig, portrait):
    sensor = Sensor(rig, face_rw.Intrinsics(1700, 1700, 127.5, 127.5))
    rig.start('image_landmarks'), rig.start('depth_landmarks')
    latch(rig, link(rig, 'face_colour', 'face_depth'))
    nose = sensor.colour.rays(face_rw.extract_faces(portrait)[0].landmarks[30]) * 3.0
    person, wall = depth_image(render(mean_face(nose)[0], 5.0)), depth_image(np.full((480, 640), 3000, np.uint16))
    rig.wait(lambda: (sensor.show(portrait, person)[0].depth_source == 2).all(), 'a range')
    assert sensor.show(portrait, person)[0].z[30] == pytest.approx(3.0, abs=0.05)
    assert [sensor.show(portrait, wall)[0].depth_source[0] for _ in range(30)][-5:] == [1] * 5


def test_a_cloud_in_the_map_is_seen_from_where_tf_has_the_sensor(rig):
    points, marks = mean_face((0.05, 0, 0.8))
    turn, place = Rotation.from_euler('z', 2.5) * Rotation.from_quat([-0.5, 0.5, -0.5, 0.5]), np.array([4.0, -3.0, 1.2])
    cloud = message(cloud_fields(cloud_of(render(points), CAMERA)[::2, ::2] @ turn.as_matrix().T + place))
    rig.start('depth_landmarks')
    latch(rig, link(rig, 'base_link', 'depth_optical_frame', turn=turn.as_quat()))
    sensor, moving = (
        rig.node.create_publisher(PointCloud2, 'points', 1),
        rig.node.create_publisher(tf2.TFMessage, '/tf', 10),
    )
    heads, fixed = rig.collect(PointCloud2, 'landmarks_3d'), rig.collect(tf2.TFMessage, '/tf_static', LATCHED)

    def found():
        moving.publish(tf2.TFMessage(transforms=[link(rig, 'map', 'base_link', place)]))
        cloud.header = rig.header('map')
        sensor.publish(cloud)
        return rig.spin(0.2, lambda: heads and heads[-1].width == 3)

    rig.wait(found, 'the head')
    rows = read_table(heads[-1])
    np.testing.assert_allclose(np.c_[rows.x, rows.y, rows.z], turn.apply(marks) + place, atol=0.006)

    def viewed_from_the_sensor():
        view = found() and children(fixed).get('face_rw_view')
        return view and math.dist([getattr(view.transform.translation, axis) for axis in 'xyz'], place) < 0.01

    rig.wait(viewed_from_the_sensor, 'the view frame', 60)
    assert rotation_of(children(fixed)['face_rw_view'])[2, 2] > 0.95


def test_rep_155(rig, portrait):
    node, camera = rig.start('image_landmarks'), rig.node.create_publisher(Image, 'image', 5)
    tracked, links = rig.collect(hri.IdsList, '/humans/faces/tracked'), rig.collect(tf2.TFMessage, '/tf')
    tilted = image(cv2.warpAffine(portrait, cv2.getRotationMatrix2D((128, 128), 25, 1), (256, 256)))
    blank = image(portrait * 0)
    rig.wait(lambda: 'Ready' in node.log, 'the node')
    (name,) = ask(rig, camera, tilted, tracked).ids
    kinds = {
        'roi': hri.NormalizedRegionOfInterest2D,
        'landmarks': hri.FacialLandmarks,
        'cropped': Image,
        'aligned': Image,
    }
    table, roi, marks, cropped, aligned = ask(
        rig,
        camera,
        tilted,
        rig.collect(PointCloud2, 'landmarks'),
        *(rig.collect(kind, f'/humans/faces/{name}/{topic}') for topic, kind in kinds.items()),
    )
    rows, points = read_table(table), np.array([(p.x, p.y, p.c) for p in marks.landmarks])
    assert (
        name == string_id(rows.face_id[0])
        and len(name) == 5
        and (marks.width, cropped.width, cropped.encoding) == (256, 128, 'bgr8')
    )
    seen = rows.confidence >= 0.3
    np.testing.assert_allclose(points[:68, :2][seen] * 256 - 0.5, np.c_[rows.u, rows.v][seen], atol=0.01)
    assert (
        roi.xmin < points[36, 0] < points[68, 0] < points[39, 0] < points[69, 0] < roi.xmax
        and roi.ymin < points[69, 1] < roi.ymax
    )
    rolls = [
        face_rw.shape_features(face_rw.extract_faces(picture_of(each))[0]).measures['roll']
        for each in (cropped, aligned)
    ]
    assert rolls[0] > 0.3 and abs(rolls[1]) < 0.07
    rig.wait(lambda: ask(rig, camera, tilted, tracked) and links, 'TF')
    face, gaze = links[-1].transforms
    assert (face.header.frame_id, face.child_frame_id, gaze.header.frame_id, gaze.child_frame_id) == (
        'camera',
        f'face_{name}',
        f'face_{name}',
        f'gaze_{name}',
    )
    assert rotation_of(face)[2, 0] < -0.9 and rotation_of(face)[1, 2] < -0.8
    assert rotation_of(gaze)[0, 2] > 0.8 and rotation_of(gaze)[2, 1] < -0.8
    assert [list(ask(rig, camera, blank, tracked).ids) for _ in range(2)] == [[name]] * 2
    assert rig.node.count_publishers(f'/humans/faces/{name}/roi') == 1
    assert not [ask(rig, camera, blank, tracked).ids for _ in range(3)][-1]
    rig.wait(lambda: not rig.node.count_publishers(f'/humans/faces/{name}/roi'), 'its topics to go', 30)
    rig.wait(lambda: ask(rig, camera, tilted, tracked).ids, 'the face again')
    node.send_signal(signal.SIGINT)
    rig.wait(lambda: not tracked[-1].ids, 'an empty list on exit', 10)


def test_a_depth_camera_and_a_colour_camera_share_one_list(rig, portrait):
    rig.start('image_landmarks', '-r', '__ns:=/front', '-p', 'id_prefix:=a')
    rig.start('depth_landmarks', '-r', '__ns:=/rear', '-p', 'id_prefix:=b')
    inputs = {
        '/front/image': image(portrait),
        '/rear/depth': depth_image(render(mean_face((0, 0, 0.8))[0])),
        '/rear/depth_camera_info': camera_info(CAMERA),
    }
    publishers, tracked = (
        [rig.node.create_publisher(type(sent), name, 5) for name, sent in inputs.items()],
        rig.collect(hri.IdsList, '/humans/faces/tracked'),
    )

    def merged():
        for publisher, sent in zip(publishers, inputs.values()):
            publisher.publish(sent)
        rig.spin(0.1)
        return tracked and len(tracked[-1].ids) == 2 and rig.node.count_publishers('/humans/faces/tracked') == 1

    rig.wait(merged, 'one list')
    assert [name[0] for name in tracked[-1].ids] == ['a', 'b']


class Studio:
    """A colour and a depth camera 10 cm apart. Colour sees one person, and depth sees a stranger too."""

    STRANGER = np.array([0.22, 0.0, 0.9])
    COLOUR = face_rw.Intrinsics(*(2 * np.array(CAMERA)))

    def __init__(self, rig, portrait):
        small = in_vga(portrait)
        self.picture = cv2.resize(small, None, fx=2, fy=2)
        self.picture[:, 800:] = 255, 0, 0
        self.depth = depth_of(*(np.array([nose_of(small), self.STRANGER]) - (0.1, 0, 0)))
        self.sensor = Sensor(rig, self.COLOUR)
        latch(rig, link(rig, 'face_colour', 'face_depth', (0.1, 0, 0)))

    def show(self):
        return self.sensor.show(self.picture, depth_image(self.depth))


@pytest.mark.parametrize('processes', [['face_nodes'], ['image_landmarks', 'depth_landmarks']])
def test_a_head_that_only_depth_sees_is_boxed_in_the_colour_image(rig, portrait, processes):
    studio = Studio(rig, portrait)
    for name in processes:
        rig.start(name)
    rig.wait(lambda: (studio.show()[0].depth_source == 2).all(), 'fusion')
    name = string_id(studio.show()[1].face_id.max())
    kinds = {'roi': hri.NormalizedRegionOfInterest2D, 'landmarks': hri.FacialLandmarks, 'cropped': Image}
    boxes, marks, crops = (rig.collect(kind, f'/humans/faces/{name}/{topic}') for topic, kind in kinds.items())
    rig.wait(lambda: studio.show() and boxes and boxes[-1].c and marks and crops, 'its topics')
    studio.show()
    x, y = (studio.COLOUR.project(studio.STRANGER) + 0.5) / (1280, 960)
    box, nose, pixels = boxes[-1], marks[-1].landmarks[30], picture_of(crops[-1])
    assert (box.xmin + box.xmax) / 2 == pytest.approx(x, abs=0.01) and box.ymin < y < box.ymax
    assert (nose.x, nose.y, marks[-1].width) == pytest.approx((x, y, 1280), abs=0.01) and pixels.shape == (128, 128, 3)
    if processes == ['face_nodes']:
        assert pixels[64, 64].tolist() == [255, 0, 0]
    else:
        assert np.ptp(pixels[64, 64]) == 0 and pixels[40:90, 44:84].std() > 10


def test_cameras_whose_clocks_differ_are_fused_and_the_log_says_so(rig, portrait):
    studio, nodes = Studio(rig, portrait), rig.start('face_nodes')
    inform = studio.sensor.inform
    studio.sensor.inform = lambda header: inform(header) or setattr(header.stamp, 'sec', header.stamp.sec + 20)
    rig.wait(lambda: (studio.show()[0].depth_source == 2).all(), 'fusion')
    face, heads = studio.show()
    assert set(heads.face_id[heads.x < 0]) == set(face.face_id)
    assert "ahead of the colour camera's, so their frames are fused by their times of arrival" in nodes.log


@pytest.mark.parametrize('processes', [['face_nodes'], ['image_landmarks', 'shape_features', 'depth_landmarks']])
def test_a_bag_gives_what_the_nodes_give(rig, clip, tmp_path, processes):
    pictures = [np.pad(frame, ((96, 96), (144, 144), (0, 0))) for frame in clip[:12]]
    frames = [(picture, depth_of(nose_of(picture, 0.6) - (0.1, 0, 0))) for picture in pictures]
    recording = Recording()
    recording.link('/tf_static', 0, 'face_colour', 'face_depth', (0.1, 0, 0))
    for k, (picture, depth) in enumerate(frames):
        for camera, stamp in (('colour', (2 * k + 1) / 12), ('depth', (2 * k + 2) / 12)):
            recording.info(f'/{camera}/camera_info', stamp, (480, 640), CAMERA, frame=f'face_{camera}')
        recording.colour('/colour/image', (2 * k + 1) / 12, picture, frame='face_colour')
        recording.grey_16('/depth/image', (2 * k + 2) / 12, depth, frame='face_depth')
    command = 'run', recording.save(tmp_path / 'bag'), '-o', tmp_path / 'out.jsonl'
    subprocess.run([sys.executable, '-m', 'face_rw.cli', *command], check=True)
    written = records(tmp_path / 'out.jsonl')

    sensor, shapes = Sensor(rig, CAMERA), rig.collect(PointCloud2, 'shape')
    latch(rig, link(rig, 'face_colour', 'face_depth', (0.1, 0, 0)))
    for name in processes:
        rig.start(name)
    sensor.frames = 1200
    picture, depth = frames[0]
    rig.wait(lambda: sensor.show(picture, depth_image(depth))[0].depth_source[0] == 2 and shapes, 'fusion')
    rig.wait(lambda: sensor.show(picture, depth_image(depth)) and read_table(shapes[-1]).eye_contact[0] >= 0, 'gaze')
    # The bag's stamps lie far back, so the nodes start afresh as the command did.
    sensor.frames = 0
    for (picture, depth), colour_line, depth_line in zip(frames, written[::2], written[1::2]):
        tables = []
        for topic, sent, answers in (
            ('image', image(picture), sensor.flat),
            ('depth', depth_image(depth), sensor.solid),
        ):
            sent.header.frame_id = 'face_colour' if topic == 'image' else 'face_depth'
            sensor.stamp(sent.header)
            sensor.to[topic].publish(sent)
            for got in (answers, shapes) if topic == 'image' else (answers,):
                rig.wait(lambda got=got, sent=sent: got and got[-1].header == sent.header, 'an answer', 60)
                tables.append(read_table(got[-1]))
            # Between processes, a measurement must come back before the next frame.
            rig.spin(0.1 * (len(processes) - 1))
        (points, (shape,), heads), (face,), (head,) = tables, colour_line['faces'], depth_line['heads']
        assert points.depth_source[0] == face['depth_source'] and heads.face_id[0] == shape.face_id
        # An image node in a process of its own has the face's range, but no surface to give it its relief.
        tolerance = 2e-4 if len(processes) == 1 else 0.006
        np.testing.assert_allclose(np.c_[points.x, points.y, points.z], face['landmarks_3d'], atol=tolerance)
        np.testing.assert_allclose(shape.vector, face['vector'], atol=2e-3)
        np.testing.assert_allclose([heads.x[0], heads.y[0], heads.z[0]], head['nose_tip'], atol=1e-4)
    assert face['depth_source'] == 2 and head['id'] == face['id']
