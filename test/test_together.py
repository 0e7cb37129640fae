"""Colour with depth, TF, and ROS4HRI, with real message packages."""

import signal

import cv2
import numpy as np
import pytest
from wire import ask, ask_table, camera_info, depth_image, image

# isort: split
from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

import face_rw
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.io.image_messages import picture_of
from face_rw.ros import read_table

tf2 = pytest.importorskip('tf2_msgs.msg')
hri = pytest.importorskip('hri_msgs.msg')


def rotation_of(link):
    turn = link.transform.rotation
    return Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()


def test_one_person_has_one_id_once_tf_relates_the_cameras(rig, portrait):
    colour = face_rw.Intrinsics(450, 450, 127.5, 127.5)
    nose = colour.rays(face_rw.extract_faces(portrait)[0].landmarks[30:31])[0] * 0.8
    depth = depth_image(render(np.vstack([mean_face(nose - [0.15, 0, 0])[0], mean_face((0.25, 0, 0.9))[0]])))
    nodes = rig.start('image_landmarks'), rig.start('depth_landmarks')
    topics = {'image': Image, 'depth': Image, 'camera_info': CameraInfo, 'depth_camera_info': CameraInfo}
    camera, sensor, info, depth_info = (rig.node.create_publisher(kind, name, 5) for name, kind in topics.items())
    flat, solid = rig.collect(PointCloud2, 'landmarks'), rig.collect(PointCloud2, 'landmarks_3d')

    def both():
        face = ask_table(
            rig,
            camera,
            image(portrait),
            flat,
            frame='colour',
            before=lambda _: info.publish(camera_info(colour, (256, 256))),
        )
        return face, ask_table(
            rig, sensor, depth, solid, frame='depth', before=lambda _: depth_info.publish(camera_info(CAMERA))
        )

    rig.wait(lambda: both() and all('no TF relates' in node.log for node in nodes), 'the reason')
    face, heads = both()
    assert (face.depth_source == 1).all() and heads.face_id.min() >= 10**9
    link = TransformStamped(header=rig.header('colour'), child_frame_id='depth')
    link.transform.translation.x = 0.15
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    rig.node.create_publisher(tf2.TFMessage, '/tf_static', latched).publish(tf2.TFMessage(transforms=[link]))
    rig.wait(lambda: (both()[0].depth_source == 2).all(), 'fusion')
    face, heads = both()
    assert set(heads.face_id[heads.x < 0]) == set(face.face_id) and heads.face_id[heads.x > 0].min() >= 10**9
    assert face.z[30] == pytest.approx(0.8, abs=0.01) and rig.node.count_publishers('/humans/faces/tracked') == 1


def test_rep_155(rig, portrait):
    node, camera = rig.start('image_landmarks'), rig.node.create_publisher(Image, 'image', 5)
    tracked, links = rig.collect(hri.IdsList, '/humans/faces/tracked'), rig.collect(tf2.TFMessage, '/tf')
    tilted = image(cv2.warpAffine(portrait, cv2.getRotationMatrix2D((128, 128), 25, 1), (256, 256)))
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
    assert name == f'f{rows.face_id[0]}' and (marks.width, cropped.width, cropped.encoding) == (256, 128, 'bgr8')
    np.testing.assert_allclose(points[17:68, :2] * 256 - 0.5, np.c_[rows.u, rows.v][17:], atol=0.01)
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
    np.testing.assert_allclose(rotation_of(gaze)[:, 1:].T, [[0, 0, -1], [1, 0, 0]], atol=1e-9)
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
