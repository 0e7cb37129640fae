"""One process of nodes on a slow board, or set up wrongly: each node keeps its pace, and none ends another."""

import sys

import numpy as np
import pytest
from wire import ask, ask_table, call, camera_info, depth_image, image, message

# isort: split
from geometry_msgs.msg import TransformStamped
from rcl_interfaces.srv import GetParameters
from scenes import CAMERA, depth_of
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import SetBool, Trigger
from support import cloud_fields, cloud_of

from face_rw.ros import read_table

tf2 = pytest.importorskip('tf2_msgs.msg')

NOSE = np.array([0.05, 0.0, 0.8])
DEPTH = depth_of(NOSE)
# A stage takes a fifth of a second longer, and is stuck for as long as a file exists.
SLOW_BOARD = """
import os, time, face_rw
from face_rw.ros.face_nodes import main
def slowed(usual):
    def stage(*arguments):
        time.sleep({delay})
        while os.path.exists({gate!r}):
            print('stuck', flush=True)
            time.sleep(0.05)
        return usual(*arguments)
    return stage
for stage in {stages}:
    kind, name = stage.split('.')
    setattr(getattr(face_rw, kind), name, slowed(getattr(getattr(face_rw, kind), name)))
main()
"""


def start_slowed(rig, *stages, delay=0.0, gate=''):
    script = SLOW_BOARD.format(stages=stages, delay=delay, gate=str(gate))
    nodes = rig.run(sys.executable, '-c', script, '--ros-args', '-r', '__ns:=/face_rw')
    rig.wait(lambda: nodes.log.count('Ready') == 3, 'the nodes')
    return nodes


def test_services_answer_within_a_few_slow_frames(rig, portrait):
    start_slowed(rig, 'FaceExtractor.process', 'DepthLocator.from_depth', delay=0.2)
    sent = {'image': image(portrait), 'depth': depth_image(DEPTH), 'depth_camera_info': camera_info(CAMERA)}
    for topic, each in sent.items():
        publisher = rig.node.create_publisher(type(each), topic, 2)
        rig.node.create_timer(0.05, lambda publisher=publisher, each=each: publisher.publish(each))
    for kind, name, answers in (
        (Trigger, 'shape_features/set_neutral', 'shape'),
        (GetParameters, 'image_landmarks/get_parameters', 'landmarks'),
        (GetParameters, 'depth_landmarks/get_parameters', 'landmarks_3d'),
    ):
        frames, client = rig.collect(PointCloud2, answers), rig.node.create_client(kind, name)
        rig.wait(lambda frames=frames, client=client: client.service_is_ready() and len(frames) > 2, name)
        frames.clear()
        rig.wait(client.call_async(kind.Request()).done, name, 60)
        assert len(frames) <= 4


def test_images_and_tf_go_on_while_a_depth_frame_is_stuck(rig, portrait, tmp_path):
    gate = tmp_path / 'gate'
    nodes = start_slowed(rig, 'DepthLocator.from_points', gate=gate)
    camera, sensor = rig.node.create_publisher(Image, 'image', 5), rig.node.create_publisher(PointCloud2, 'points', 1)
    links = rig.node.create_publisher(tf2.TFMessage, '/tf', 100)
    shapes, heads = rig.collect(PointCloud2, 'shape'), rig.collect(PointCloud2, 'landmarks_3d')
    forward = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])

    def drive_to(x, second):
        """Put the sensor there, and return the cloud that it takes."""
        link = TransformStamped(child_frame_id='head_optical')
        link.header.frame_id = 'odom'
        link.header.stamp.sec = second
        link.transform.translation.x = float(x)
        turn = link.transform.rotation
        turn.x, turn.y, turn.z, turn.w = -0.5, 0.5, -0.5, 0.5
        links.publish(tf2.TFMessage(transforms=[link]))
        return link.header

    def look(x, second):
        cloud = message(cloud_fields(cloud_of(DEPTH, CAMERA)[::2, ::2] @ forward.T + (x, 0, 0)))
        cloud.header = drive_to(x, second)
        heads.clear()
        sensor.publish(cloud)
        return rig.spin(0.5, lambda: heads and heads[-1].width == 3 and heads[-1].header.stamp.sec == second)

    rig.wait(lambda: look(3, 1) and links.get_subscription_count(), 'a head')
    gate.touch()
    rig.wait(lambda: look(3, 1) or 'stuck' in nodes.log, 'the stuck frame')
    for _ in range(10):
        assert len(ask_table(rig, camera, image(portrait), shapes)) == 1
    for second in range(2, 150):
        drive_to(-second / 10, second)
        rig.spin(0.005)
    logged = len(nodes.log)
    look(-15, 150)
    gate.unlink()
    rig.wait(lambda: heads and heads[-1].header.stamp.sec == 150, 'the newest cloud', 30)
    tip = read_table(heads[-1])[0]
    assert (tip.x, tip.y) == pytest.approx((NOSE[2] - 15, -NOSE[0]), abs=0.01) and 'viewpoint' not in nodes.log[logged:]


@pytest.mark.parametrize('carries', ['depth', 'points'])
def test_one_topic_given_for_two_inputs_ends_no_node(rig, portrait, carries):
    nodes = rig.start('face_nodes', '-r', 'depth:=sensor', '-r', 'points:=sensor')
    rig.wait(lambda: nodes.log.count('Ready') == 3, 'the nodes')
    sent = depth_image(DEPTH) if carries == 'depth' else message(cloud_fields(cloud_of(DEPTH, CAMERA)))
    sensor, info = (
        rig.node.create_publisher(kind, topic, 1)
        for kind, topic in ((type(sent), 'sensor'), (CameraInfo, 'depth_camera_info'))
    )
    heads, shapes = rig.collect(PointCloud2, 'landmarks_3d'), rig.collect(PointCloud2, 'shape')
    assert len(ask_table(rig, sensor, sent, heads, before=lambda _: info.publish(camera_info(CAMERA)))) == 3
    assert len(ask_table(rig, rig.node.create_publisher(Image, 'image', 1), image(portrait), shapes)) == 1
    # Cyclone DDS lets both inputs subscribe, so the node complains only once it has seen the publisher.
    rig.wait(lambda: 'given for two inputs' in nodes.log, 'the complaint', 30)
    assert 'Cannot read /face_rw/sensor' in nodes.log


def test_a_process_that_cannot_start_says_why_and_ends_with_status_2(rig):
    nodes = rig.start('face_nodes', '-p', 'quality:=best')
    assert nodes.wait(600) == 2 and 'Cannot start: quality must be' in nodes.log


def test_joined_nodes_hand_over_objects_until_someone_else_publishes_landmarks(rig, portrait):
    rig.start('face_nodes')
    camera, shapes = rig.node.create_publisher(Image, 'image', 5), rig.collect(PointCloud2, 'shape')
    (own,) = ask_table(rig, camera, image(portrait), shapes)
    assert not any(map(rig.node.count_subscribers, ('landmarks', 'parts/nose', 'appearance', 'face_ranges')))
    landmarks = rig.collect(PointCloud2, 'landmarks')
    call(rig, SetBool, 'shape_features/enable', data=False)
    rig.spin(0.3)
    shapes.clear()
    recorded = [ask(rig, camera, image(portrait), landmarks) for _ in range(3)][-1]
    assert not shapes
    call(rig, SetBool, 'shape_features/enable', data=True)
    player = rig.node.create_publisher(PointCloud2, 'landmarks', 5)
    (played,) = ask_table(rig, player, recorded, shapes)
    (again,) = ask_table(rig, camera, image(portrait), shapes)
    assert played.face_id == again.face_id and np.isnan(played.gaze_yaw) and np.isfinite(own.gaze_yaw)
