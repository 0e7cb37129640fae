"""depth_landmarks as a process, over real DDS."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from wire import ask, camera_info, depth_image, message, set_parameters

# isort: split
from geometry_msgs.msg import PointStamped, PoseStamped
from sensor_msgs.msg import CameraInfo, PointCloud2, RegionOfInterest
from support import cloud_fields, cloud_of, compressed_depth_fields
from visualization_msgs.msg import MarkerArray

from face_rw import DepthLocator, Intrinsics, Lens
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.ros import read_table
from face_rw.ros.rig import Rig

POINTS, MARKS = mean_face((0.05, -0.03, 0.7), 0.2)
DEPTH = render(POINTS)
CLOUD = cloud_of(DEPTH, CAMERA)
X_FORWARD = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


@pytest.fixture(scope='module')
def node():
    with Rig() as rig:
        yield SimpleNamespace(
            rig=rig,
            process=rig.start('depth_landmarks', '-p', 'view_rate:=0'),
            tables=rig.collect(PointCloud2, 'landmarks_3d'),
            info=rig.node.create_publisher(CameraInfo, 'depth_camera_info', 5),
        )


def send(node, topic, sent, *more, info=None):
    publisher = node.rig.node.create_publisher(type(sent), topic, 1)
    node.info.publish(info or camera_info(CAMERA))
    node.rig.spin(0.1)
    answers = ask(
        node.rig,
        publisher,
        sent,
        node.tables,
        *more,
        frame=f'frame_{id(sent)}',
        before=lambda _: node.info.publish(info or camera_info(CAMERA)),
    )
    node.rig.node.destroy_publisher(publisher)
    return answers


def check(table, marks=MARKS):
    rows = read_table(table)
    assert rows['index'].tolist() == [30, 39, 42] and rows.primary.all() and (rows.confidence > 0.5).all()
    np.testing.assert_allclose(np.c_[rows.x, rows.y, rows.z], marks, atol=0.004)


def test_what_cannot_be_read_is_said_and_never_guessed(node):
    rig = node.rig
    depth, cloud = (
        rig.node.create_publisher(type(depth_image(DEPTH)), 'depth', 1),
        rig.node.create_publisher(PointCloud2, 'points', 1),
    )
    for publish, cause in (
        (lambda: None, 'no camera_info has arrived on /face_rw/depth_camera_info'),
        (lambda: node.info.publish(CameraInfo()), 'uncalibrated'),
        (lambda: cloud.publish(message(cloud_fields(CLOUD[::4, ::4] * 1000))), 'millimetres'),
    ):
        rig.wait(
            lambda publish=publish, cause=cause: (
                publish() or depth.publish(depth_image(DEPTH)) or rig.spin(0.2, lambda: cause in node.process.log)
            ),
            cause,
        )
    for publisher in (depth, cloud):
        rig.node.destroy_publisher(publisher)
    assert not node.tables


@pytest.mark.parametrize(
    'topic, make',
    [
        ('depth', lambda: depth_image(DEPTH)),
        ('depth', lambda: depth_image(DEPTH, 'mono16')),
        ('depth', lambda: depth_image(np.where(DEPTH < 2000, DEPTH / 1000, np.nan).astype('f4'), '32FC1')),
        ('depth/compressedDepth', lambda: message(compressed_depth_fields(DEPTH, '16UC1; compressedDepth rvl'))),
        ('depth/compressedDepth', lambda: message(compressed_depth_fields(DEPTH, '32FC1; compressedDepth'))),
        ('points', lambda: message(cloud_fields(CLOUD * (DEPTH < 2000)[..., None], size=32))),
        ('points', lambda: message(cloud_fields(CLOUD[DEPTH < 2000][None], (16, 4, 8), 20))),
    ],
)
def test_each_form_of_input(node, topic, make):
    check(send(node, topic, make()))


def test_a_cloud_with_x_forward_and_nan_holes(node):
    check(
        send(node, 'points', message(cloud_fields(np.where(DEPTH[..., None] < 2000, CLOUD @ X_FORWARD.T, np.nan)))),
        MARKS @ X_FORWARD.T,
    )


def test_a_scale_for_other_units(node):
    for topic, scale, sent in (
        ('depth', 0.00025, depth_image(DEPTH * 4)),
        ('points', 0.001, message(cloud_fields(CLOUD * 1000))),
    ):
        assert all(set_parameters(node.rig, 'depth_landmarks', depth_scale=scale))
        check(send(node, topic, sent))
    assert all(set_parameters(node.rig, 'depth_landmarks', depth_scale=0))


def test_a_raw_image_is_read_through_its_lens(node):
    camera = Intrinsics(*CAMERA, Lens('plumb_bob', [-0.36, 0.11, 0.001, 0.0005, 0.0]))
    points, marks = mean_face((0.35, 0, 0.7), -0.45)
    depth, (u, v) = (
        np.full((480, 640), 2500, np.uint16),
        camera.project(points).round().astype(int).clip(0, (639, 479)).T,
    )
    np.minimum.at(depth, (v, u), (points[:, 2] * 1000).round().astype(np.uint16))
    info = camera_info(CAMERA, distortion_model='plumb_bob', d=list(camera.lens.coefficients[:5]))
    tip = read_table(send(node, 'depth', depth_image(depth), info=info))[0]
    assert math.dist((tip.x, tip.y, tip.z), marks[0]) < 0.008


def test_the_papers_method_alone(node):
    usual = read_table(send(node, 'depth', depth_image(DEPTH)))[0]
    assert all(set_parameters(node.rig, 'depth_landmarks', networks=False))
    alone = read_table(send(node, 'depth', depth_image(DEPTH)))[0]
    assert all(set_parameters(node.rig, 'depth_landmarks', networks=True))
    expected = DepthLocator(networks=False).from_depth(DEPTH, CAMERA)[0]
    assert (alone.x, alone.y, alone.z) == pytest.approx(expected.nose_tip, abs=5e-4) and alone.x != usual.x


def test_binning_and_a_region(node):
    info = camera_info(
        [2 * value for value in CAMERA],
        (960, 1280),
        binning_x=2,
        binning_y=2,
        roi=RegionOfInterest(x_offset=200, y_offset=100, width=1000, height=800),
    )
    check(send(node, 'depth', depth_image(DEPTH[50:450, 100:600].copy()), info=info))


def test_every_output_with_changed_parameters(node):
    assert all(
        set_parameters(
            node.rig,
            'depth_landmarks',
            max_heads=1,
            min_confidence=0.7,
            radius_divisor=5,
            compressed=True,
            publish_humans=False,
            viewpoint=[0.0, 0.0, 1.0],
        )
    )
    kinds = {
        'nose_tip': PointStamped,
        'right_inner_eye': PointStamped,
        'left_inner_eye': PointStamped,
        'head_pose_3d': PoseStamped,
        'markers_3d': MarkerArray,
        'curvature': PointCloud2,
        'surface_markers': MarkerArray,
        'curvature_markers': MarkerArray,
    }
    table, *points, pose, markers, curvature, surface, coloured = send(
        node,
        'points',
        message(cloud_fields(CLOUD + [0, 0, 1])),
        *(node.rig.collect(kind, name) for name, kind in kinds.items()),
    )
    check(table, MARKS + [0, 0, 1])
    np.testing.assert_allclose([[each.point.x, each.point.y, each.point.z - 1] for each in points], MARKS, atol=0.004)
    assert pose.pose.position.z == pytest.approx(MARKS[1:, 2].mean() + 1, abs=0.004)
    assert {each.ns for each in markers.markers} >= {'nose_tip', 'left_inner_eye', 'face', 'id', 'range', 'camera'}
    shown = np.array([(point.x, point.y, point.z - 1) for point in surface.markers[1].points])
    from_nose = np.linalg.norm(shown - MARKS[0], axis=1)
    assert (from_nose < 0.2).sum() > 100 and from_nose.min() > 0.04
    cloud = read_table(curvature)
    assert len(coloured.markers[1].colors) == len(cloud)
    tip = cloud[np.linalg.norm(np.c_[cloud.x, cloud.y, cloud.z - 1] - MARKS[0], axis=1).argmin()]
    assert tip.shape_index > 0.7 and tip.candidate == 1
