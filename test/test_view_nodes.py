"""The views of real nodes over DDS, in one process and apart."""

import cv2
import numpy as np
import pytest
from wire import ask, camera_info, depth_image, image

# isort: split
from rclpy.qos import DurabilityPolicy, QoSProfile
from scenes import depth_of, in_vga, nose_of
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from face_rw.depth.synthetic import CAMERA
from face_rw.io.image_messages import picture_of
from face_rw.ros import read_table
from face_rw.view.identity import colour_of

EVERY_FRAME = '-p', 'view_rate:=0'
STRANGER = 0.3, 0.0, 0.9


def labels(markers):
    """Each person's number and its colour, by id."""
    return {
        each.id: (int(each.text), tuple(round(255 * getattr(each.color, channel)) for channel in 'bgr'))
        for each in markers.markers
        if each.ns == 'id'
    }


def columns_of(picture, number):
    return np.nonzero((picture_of(picture)[:, :] == colour_of(number)).all(2))[1]


@pytest.mark.parametrize('executables', [['face_nodes'], ['image_landmarks', 'shape_features']])
def test_three_people_have_one_number_and_colour_in_every_view(rig, portrait, executables):
    for name in executables:
        rig.start(name, *EVERY_FRAME)
    kinds = {
        'appearance': PointCloud2,
        'markers': MarkerArray,
        'shape_markers': MarkerArray,
        'image_annotated': Image,
        'shape_board': Image,
        'image_annotated/compressed': CompressedImage,
    }
    received = [rig.collect(kind, topic) for topic, kind in kinds.items()]
    camera, three = rig.node.create_publisher(Image, 'image', 5), image(np.hstack([portrait] * 3))
    rig.wait(lambda: read_table(ask(rig, camera, three, received[0])).size == 3, 'three faces')
    appearance, markers, shapes, overlay, board, jpeg = ask(rig, camera, three, *received)
    rows = read_table(appearance)
    assert sorted(rows.number) == [1, 2, 3]
    assert labels(markers) == labels(shapes) == {row.face_id: (row.number, colour_of(row.number)) for row in rows}
    from_left = rows.number[np.argsort(rows.pupils[:, 0])].tolist()
    for picture in (overlay, board):
        assert np.all(np.diff([columns_of(picture, number).mean() for number in from_left]) > 100)
    assert sum(each.ns == 'counts' for each in markers.markers) == 3
    decoded = cv2.imdecode(np.frombuffer(jpeg.data, np.uint8), cv2.IMREAD_COLOR)
    assert 'jpeg' in jpeg.format and len(jpeg.data) < len(overlay.data) / 6
    assert cv2.absdiff(decoded, picture_of(overlay)[:, :]).mean() < 5


def test_depth_alone_fills_the_layout_though_an_image_node_waits(rig):
    tf2 = pytest.importorskip('tf2_msgs.msg')
    rig.start('face_nodes', *EVERY_FRAME)
    info = rig.node.create_publisher(CameraInfo, 'depth_camera_info', 5)
    camera, boards = rig.node.create_publisher(Image, 'depth', 5), rig.collect(Image, 'shape_board')
    fixed = rig.collect(tf2.TFMessage, '/tf_static', QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL))
    views = rig.collect(Image, 'image_annotated'), rig.collect(MarkerArray, 'markers_3d')
    depth = depth_image(depth_of((-0.2, 0, 0.8), STRANGER))
    picture, markers = ask(rig, camera, depth, *views, before=lambda _: info.publish(camera_info(CAMERA)))
    assert sorted(labels(markers).values()) == [(1, colour_of(1)), (2, colour_of(2))]
    assert columns_of(picture, 1).max() < 320 < columns_of(picture, 2).min()
    assert sum(each.ns == 'face' for each in markers.markers) == 2
    rig.wait(lambda: boards and fixed, 'an empty board and the fixed frame', 60)
    assert fixed[0].transforms[0].child_frame_id == 'face_rw_view'


@pytest.mark.parametrize('executables, first', [(['face_nodes'], 1), (['image_landmarks', 'depth_landmarks'], 101)])
def test_a_person_keeps_their_number_when_only_depth_sees_them(rig, portrait, executables, first):
    nodes = [rig.start(name, *EVERY_FRAME) for name in executables]
    cameras = [rig.node.create_publisher(Image, topic, 5) for topic in ('image', 'depth')]
    infos = [rig.node.create_publisher(CameraInfo, topic, 5) for topic in ('camera_info', 'depth_camera_info')]
    faces, heads = rig.collect(MarkerArray, 'markers'), rig.collect(MarkerArray, 'markers_3d')
    picture = in_vga(portrait)
    depth = depth_image(depth_of(nose_of(picture), STRANGER))

    def heads_beside(colour):
        def send_colour(header):
            for info in infos:
                info.publish(camera_info(CAMERA))
            colour.header = header
            cameras[0].publish(colour)

        return ask(rig, cameras[1], depth, heads, before=send_colour)

    rig.wait(lambda: all('Ready' in node.log for node in nodes), 'the nodes')
    seen, unseen = image(picture), image(0 * picture)
    ask(rig, cameras[0], seen, faces)

    def fused():
        markers = heads_beside(seen)
        is_matched = {each.id for each in markers.markers} > labels(faces[-1]).keys()
        return is_matched and len(labels(markers)) == len(labels(faces[-1])) == 1

    rig.wait(fused, 'a face and a stranger', 120)
    rig.spin(1.5, lambda: not heads_beside(seen))
    face, (stranger,) = labels(faces[-1]), labels(heads[-1]).values()
    assert stranger[0] >= first and stranger not in face.values()
    assert 'camera' not in {each.ns for each in heads[-1].markers}
    rig.wait(lambda: len(labels(heads_beside(unseen))) == 2, 'two heads', 60)
    assert face.items() < labels(heads[-1]).items()
