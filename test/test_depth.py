"""The depth pipeline: its kernels against formulas, and the whole on synthetic and real heads."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import cloud_of

from face_rw import DepthLocator, Intrinsics
from face_rw.depth import curvature, shape_map
from face_rw.depth.candidates import DOWN
from face_rw.depth.patch import aim
from face_rw.depth.synthetic import CAMERA, mean_face, render


def errors(head, marks):
    return [None if point is None else 1000 * np.linalg.norm(point - mark) for point, mark in zip(head.points, marks)]


@pytest.fixture(scope='module')
def frontal():
    points, marks = mean_face((0.05, -0.03, 0.7), 0.2)
    return render(points), marks


@pytest.mark.parametrize(
    'surface, index, curvedness',
    [
        (lambda x, y: 0.05 - np.sqrt(0.05**2 - x * x - y * y), 1, 20),
        (lambda x, y: np.sqrt(0.05**2 - x * x - y * y) - 0.05, -1, 20),
        (lambda x, y: 0.05 - np.sqrt(0.05**2 - (0.6 * x + 0.8 * y) ** 2), 0.5, 20 / np.sqrt(2)),
        (lambda x, y: np.sqrt(0.05**2 - (x + 0.02) ** 2) - np.sqrt(0.0021), -0.5, 20 / np.sqrt(2)),
        (lambda x, y: 30 * x * y, 0, 30),
    ],
)
def test_spheres_cylinders_and_saddles(surface, index, curvedness):
    y, x = np.mgrid[-4:5, -4:5] * 0.002
    found = curvature.describe(surface(x, y).astype('f4'), 0.002, 1.0, 0.1)[4, 4]
    assert found[0] == pytest.approx(index, abs=0.02) and found[1] == pytest.approx(curvedness, rel=0.02)


def test_a_plane_is_flat_and_its_normal_faces_the_sensor():
    y, x = np.mgrid[-4:5, -4:5] * 0.002
    found = curvature.describe((0.5 * x - 0.2 * y).astype('f4'), 0.002, 1.0, 0.1)[4, 4]
    assert found[1] < 0.1
    np.testing.assert_allclose(found[2:], np.array([0.5, -0.2, -1]) / np.sqrt(1.29), atol=1e-3)


@pytest.mark.parametrize('seed', range(3))
def test_maps_and_correlation_match_numpy(seed):
    rng = np.random.default_rng(seed)
    offsets, normal, trained = (
        rng.normal(0, 0.015, (400, 3)),
        Rotation.random(random_state=seed).as_matrix()[0],
        rng.random((3, 72)).astype('f4'),
    )
    distances = np.linalg.norm(offsets, axis=1)
    expected = np.histogram2d(distances, offsets @ normal, (6, 12), ((0, 0.025), (-0.025, 0.025)))[0].ravel()
    found = shape_map.shape_map(offsets, normal.copy(), 0.025)
    assert found.tolist() == expected.tolist()
    best = shape_map.best_correlation(found, np.array([shape_map.standardised(each) for each in trained]))
    assert best == pytest.approx(np.corrcoef(expected, trained)[0, 1:].max(), abs=1e-5)


def test_the_width_is_the_heads_and_not_the_rooms(frontal):
    depth, marks = frontal
    width = shape_map.head_width((depth * np.float32(0.001), np.array(CAMERA)), marks[0], aim(marks[0], DOWN))
    assert 0.13 < width < 0.19


@pytest.mark.parametrize('yaw, roll, distance', [(0, 0, 0.45), (0.3, 0.5, 1.4), (-0.3, np.pi, 0.7), (0, -1.6, 0.9)])
def test_three_points_and_the_pose(yaw, roll, distance):
    points, marks = mean_face((0, 0, distance), yaw, roll)
    (head,) = DepthLocator().from_depth(render(points), CAMERA)
    assert max(errors(head, marks)) < 4
    across = (marks[2] - marks[1]) / np.linalg.norm(marks[2] - marks[1])
    assert head.pose[1][:, 1] @ across > 0.99 and np.linalg.det(head.pose[1]) == pytest.approx(1)


@pytest.mark.parametrize('yaw, hidden', [(1.15, 2), (-1.15, 1)])
def test_the_far_eye_corner_is_left_out(yaw, hidden):
    points, marks = mean_face((0, 0, 0.7), yaw)
    (head,) = DepthLocator().from_depth(render(points), CAMERA)
    assert head.points[hidden] is None and errors(head, marks)[0] < 6


@pytest.mark.parametrize('seed', range(5))
def test_an_image_its_cloud_and_a_turned_cloud_agree(frontal, seed):
    (head,) = DepthLocator().from_depth(frontal[0], CAMERA)
    turn = Rotation.random(random_state=seed).as_matrix() if seed else np.eye(3)
    (other,) = DepthLocator().from_points(
        np.random.default_rng(seed).permutation(cloud_of(frontal[0], CAMERA).reshape(-1, 3)) @ turn.T
    )
    assert max(errors(other, np.array(head.points) @ turn.T)) < 2


@pytest.mark.parametrize('every', [1, 53])
def test_a_cut_out_scan_with_a_viewpoint(every):
    points, marks = mean_face((0, 0, 0))
    kept = points[np.linalg.norm(points, axis=1) < 0.1][::every] * [1, -1, -1]
    (head,) = DepthLocator().from_points(kept, viewpoint=(0, 0, 1))
    assert max(errors(head, marks * [1, -1, -1])) < 4


def test_holes_and_a_spectacle_rim_never_give_the_origin(frontal):
    depth, marks = frontal[0].astype('f4') / 1000, frontal[1]
    for side, hole in ((1, np.nan), (2, 0)):
        centre = tuple(CAMERA.project(1.9 * marks[side] - 0.9 * marks[1:].mean(0)).round().astype(int).tolist())
        cv2.circle(depth, centre, 13, hole, -1)
        cv2.circle(depth, centre, 17, marks[side, 2] - 0.018, 2)
    depth[:9], depth[-9:] = np.inf, -np.inf
    (head,) = DepthLocator().from_depth(depth, CAMERA)
    assert errors(head, marks)[0] < 5 and all(error is None or error < 10 for error in errors(head, marks))


def test_several_heads_keep_their_ids_and_a_newcomer_is_found():
    locator, seen = DepthLocator(), []
    for k in range(14):
        noses = [(-0.25 + 0.008 * k, 0, 0.9), (0.3, 0.005 * k, 1.1), (0.1, -0.3, 1.2)][: 2 + (k > 3)]
        heads = locator.from_depth(render(np.vstack([mean_face(nose)[0][::3] for nose in noses])), CAMERA, k / 30)
        seen.append([head.id for head in sorted(heads, key=lambda head: head.nose_tip[2])])
    assert all(ids[:2] == seen[0] for ids in seen) and len(set(seen[-1])) == 3


def test_nothing_is_found_in_empty_inputs():
    locator, rng = DepthLocator(), np.random.default_rng(0)
    for depth in (
        np.zeros((48, 64), 'u2'),
        np.full((480, 640), 900, 'u2'),
        np.full((1, 1), np.nan),
        rng.integers(0, 3000, (240, 320), 'u2'),
    ):
        assert locator.from_depth(depth, CAMERA) == []
    for points in (
        np.empty((0, 3)),
        np.zeros((500, 3)),
        np.ones((500, 3)),
        np.full((9, 9, 3), np.nan),
    ):
        assert locator.from_points(points) == []
    assert locator.from_points(rng.normal(0, 1, (5000, 3)), viewpoint=(0, 0, 0)) == []


def test_bad_input_names_its_cause(frontal):
    locator, depth = DepthLocator(), frontal[0]
    for call, cause in (
        (lambda: locator.from_points(cloud_of(depth, CAMERA) * 1000), 'millimetres'),
        (lambda: locator.from_points(mean_face((0, 0, 0))[0] * 1000, viewpoint=(0, 0, -1)), 'millimetres'),
        (lambda: locator.from_depth(depth.astype('f4'), CAMERA), 'millimetres'),
        (lambda: locator.from_depth(depth, Intrinsics(0, 0, 0, 0)), 'not calibrated'),
        (lambda: locator.from_depth(depth.astype('u1'), CAMERA), 'uint16'),
        (lambda: locator.from_points(np.zeros((9, 2))), 'shape'),
        (lambda: locator.from_points(np.broadcast_to(0.0, (13_000_000, 3))), 'limit'),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


def test_real_scenes(shared):
    folder = shared / 'depth' / 'scenes'
    for name, camera in json.loads((folder / 'intrinsics.json').read_text()).items():
        depth = cv2.imread(str(folder / name), cv2.IMREAD_UNCHANGED)
        heads = DepthLocator().from_depth(depth, Intrinsics(**camera))
        if name != 'five_people.png':
            assert len(heads) == (name == 'person.png'), name
        if name == 'person.png':
            (other,) = DepthLocator().from_points(cloud_of(depth, Intrinsics(**camera)))
            assert np.linalg.norm(other.nose_tip - heads[0].nose_tip) < 0.002
