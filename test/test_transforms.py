"""The transform buffer, against OpenCV's rotations."""

from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest

from face_rw.fusion import TransformBuffer, sensor_pose

STILL = 0, 0, 0, 1


def pose(shift, turn):
    angle = np.linalg.norm(turn)
    return (*shift, *np.sinc(angle / 2 / np.pi) / 2 * np.array(turn), np.cos(angle / 2))


def matrix(shift, turn):
    return np.vstack([np.c_[cv2.Rodrigues(np.array(turn, float))[0], shift], STILL])


def link(parent, child, values):
    shift, turn = Fields(**dict(zip('xyz', values))), Fields(**dict(zip('xyzw', values[3:])))
    header = Fields(frame_id=parent, stamp=Fields(sec=0, nanosec=0))
    return Fields(header=header, child_frame_id=child, transform=Fields(translation=shift, rotation=turn))


def test_any_two_frames_of_a_random_tree():
    rng, buffer, in_root = np.random.default_rng(0), TransformBuffer(), [np.eye(4)]
    for child in range(1, 12):
        parent, (shift, turn) = rng.integers(child), rng.normal(size=(2, 3))
        buffer.set(f'/face_{parent}', f'face_{child}', pose(shift, turn))
        in_root.append(in_root[parent] @ matrix(shift, turn))
    for a, b in rng.integers(12, size=(30, 2)):
        assert np.allclose(buffer.between(f'face_{a}', f'/face_{b}', 5), np.linalg.inv(in_root[a]) @ in_root[b])
    assert buffer.between('face_1', 'elsewhere', 5) is None


def test_a_moving_link_is_taken_at_the_stamp():
    buffer = TransformBuffer()
    buffer.set('base', 'head', pose((2, 0, 0), (0, 0, 1.6)), 12.0)
    buffer.set('base', 'head', pose((0, 0, 0), (0, 0, 0)), 11.6)
    shift, turn = np.split(np.array(pose((4, 0, 0), (0, 0, 2))), [3])
    buffer.set('base', 'head', (*shift, *-turn), 13.0)
    assert np.allclose(buffer.between('base', 'head', 11.7), matrix((0.5, 0, 0), (0, 0, 0.4)))
    assert np.allclose(buffer.between('base', 'head', 12.5), matrix((3, 0, 0), (0, 0, 1.8)))
    assert np.allclose(buffer.between('base', 'head', 13.1), matrix((4, 0, 0), (0, 0, 2)))
    assert np.allclose(buffer.between('base', 'head', 13, source_stamp=11.6), np.eye(4))
    assert buffer.between('base', 'head', 20) is None and buffer.between('base', 'head', 1) is None


def test_a_stale_link_above_both_frames_does_not_matter():
    buffer = TransformBuffer()
    for stamp in (1, 2):
        buffer.set('odom', 'base', (stamp, 0, 0, *STILL), stamp)
        buffer.set('base', 'camera', (0, 0, 1, *STILL), stamp)
    assert buffer.between('base', 'camera', 99)[2, 3] == 1 and buffer.between('odom', 'camera', 99) is None


def test_a_replayed_bag_starts_a_link_afresh():
    buffer = TransformBuffer()
    for stamp, x in (100, 5), (101, 6), (3, 1), (4, 2):
        buffer.set('odom', 'base', (x, 0, 0, *STILL), stamp)
    assert buffer.between('odom', 'base', 3.5)[0, 3] == 1.5 and buffer.between('odom', 'base', 50) is None


def test_a_simulators_reset_leaves_nothing_of_the_old_run():
    buffer = TransformBuffer()
    for stamp in np.arange(0, 5, 0.1):
        buffer.set('odom', 'base', (100 + stamp, 0, 0, *STILL), stamp)
        buffer.set('map', 'odom', (stamp, 7, 0, *STILL), stamp)
    for stamp in (0.05, 0.25):
        buffer.set('odom', 'base', (stamp, 0, 0, *STILL), stamp)
    buffer.rewind(0.2)
    assert buffer.between('odom', 'base', 0.2)[0, 3] == pytest.approx(0.2)
    assert buffer.between('odom', 'base', 0.3)[0, 3] == pytest.approx(0.25)
    assert buffer.between('map', 'base', 0.2) is None


@pytest.mark.parametrize('bad', [(0,) * 7, (0, 0, 0, np.nan, 0, 0, 1), (np.inf, 0, 0, *STILL), (0, 0, 0, 1, 1, 1, 1)])
def test_a_bad_transform_is_refused_alone(bad):
    buffer = TransformBuffer()
    (refusal,) = buffer.add([link('base', 'laser', bad), link('base', 'camera', (1, 0, 0, 0, 0, 0.71, 0.71))], True)
    assert "'laser'" in refusal and buffer.between('base', 'laser', 0) is None
    assert np.allclose(buffer.between('base', 'camera', 0), matrix((1, 0, 0), (0, 0, np.pi / 2)))


def test_a_loop_ends_and_old_faces_are_forgotten():
    buffer = TransformBuffer()
    buffer.set('a', 'b', (1, 0, 0, *STILL))
    buffer.set('b', 'a', (-1, 0, 0, *STILL))
    for face in range(3000):
        buffer.set('a', f'face_{face}', (0, 0, 1, *STILL), face)
    assert buffer.between('a', 'c', 0) is None and buffer.between('a', 'b', 0)[0, 3] == 1 and len(buffer.frames) < 1100


def test_the_viewpoint_of_a_cloud_comes_from_tf():
    buffer = TransformBuffer()
    buffer.set('map', 'base_link', (10, 0, 0, *STILL))
    buffer.set('base_link', 'head_depth_optical_frame', (0, 0, 1.2, 0.5, -0.5, 0.5, -0.5))
    buffer.set('base_link', 'lidar', (0, 0, 0.3, *STILL))
    assert sensor_pose(buffer, 'map', 0, '')[:3, 3].tolist() == [10, 0, 1.2]
    assert sensor_pose(buffer, 'lidar', 0) is None and sensor_pose(buffer, 'head_depth_optical_frame', 0) is None
    buffer.set('base_link', 'wrist_depth_optical_frame', (0.6, 0, 0.8, *STILL))
    assert sensor_pose(buffer, 'base_link', 0) is None
    assert sensor_pose(buffer, 'base_link', 0, 'unknown', 'wrist_depth_optical_frame')[0, 3] == 0.6
