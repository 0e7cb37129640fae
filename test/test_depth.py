"""The depth pipeline: the whole, on synthetic and real heads."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import cloud_of

from face_rw import DepthLocator, Intrinsics, Lens
from face_rw.depth import refinement
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.view.heads import POINT_COLOURS, draw_heads
from face_rw.view.surface import surface_dots


def errors(head, marks):
    return [None if point is None else 1000 * np.linalg.norm(point - mark) for point, mark in zip(head.points, marks)]


@pytest.fixture(scope='module')
def frontal():
    points, marks = mean_face((0.05, -0.03, 0.7), 0.2)
    return render(points), marks


@pytest.fixture(params=[True, False], ids=['networks', 'maps alone'])
def locator(request):
    return DepthLocator(networks=request.param)


@pytest.mark.parametrize('yaw, roll, distance', [(0, 0, 0.45), (0.3, 0.5, 1.4), (-0.3, np.pi, 0.7), (0, -1.6, 0.9)])
def test_three_points_and_the_pose(locator, yaw, roll, distance):
    points, marks = mean_face((0, 0, distance), yaw, roll)
    (head,) = locator.from_depth(render(points), CAMERA)
    assert max(errors(head, marks)) < (4 if locator.networks else 6)
    out = Rotation.from_euler('yz', [-yaw, -roll]).apply([0, 0, -1])
    assert head.pose[1][:, 0] @ out > 0.98
    across = (marks[2] - marks[1]) / np.linalg.norm(marks[2] - marks[1])
    assert head.pose[1][:, 1] @ across > 0.98 and np.linalg.det(head.pose[1]) == pytest.approx(1)


@pytest.mark.parametrize('yaw, hidden', [(1.15, 2), (-1.15, 1)])
def test_the_far_eye_corner_is_left_out(locator, yaw, hidden):
    points, marks = mean_face((0, 0, 0.7), yaw)
    (head,) = locator.from_depth(render(points), CAMERA)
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


def test_several_heads_keep_their_ids_and_a_newcomer_is_found(locator):
    seen = []
    for k in range(14):
        noses = [(-0.25 + 0.008 * k, 0, 0.9), (0.3, 0.005 * k, 1.1), (0.1, -0.3, 1.2)][: 2 + (k > 3)]
        heads = locator.from_depth(render(np.vstack([mean_face(nose)[0][::3] for nose in noses])), CAMERA, k / 30)
        seen.append([head.id for head in sorted(heads, key=lambda head: head.nose_tip[2])])
    assert all(ids[:2] == seen[0] for ids in seen) and len(set(seen[-1])) == 3


def test_nothing_is_found_in_empty_inputs(locator):
    rng = np.random.default_rng(0)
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
        (lambda: locator.from_depth(depth, CAMERA, scale=0), 'scale'),
        (lambda: locator.from_points(np.ones((9, 3)), up=(0, 1)), 'up'),
        (lambda: locator.from_depth(depth.astype('u1'), CAMERA), 'uint16'),
        (lambda: locator.from_points(np.zeros((9, 2))), 'shape'),
        (lambda: locator.from_points(np.broadcast_to(0.0, (13_000_000, 3))), 'limit'),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


def test_the_maps_alone_run_no_network(frontal, monkeypatch):
    monkeypatch.setattr(refinement, '_infer', None)
    locator = DepthLocator(networks=False)
    assert [len(locator.from_depth(frontal[0], CAMERA, k / 30)) for k in range(3)] == [1, 1, 1]


def test_the_method_may_change_while_a_head_is_followed():
    depth, locator, ids = render(mean_face((0, 0, 0.7), 1.1)[0]), DepthLocator(), []
    for k in range(4):
        locator.networks = k % 2 == 1
        ids += [head.id for head in locator.from_depth(depth, CAMERA, k / 30)]
    assert ids == [1] * 4


@pytest.mark.parametrize('stamps', [[0] * 5, [5, 5.03, 4.9, 5.1, 5.13], [1.8e9, 1.8e9, 1.8e9 + 0.1, 1.8e9 + 0.1]])
def test_poor_stamps_keep_the_id(frontal, stamps):
    locator = DepthLocator()
    assert [head.id for stamp in stamps for head in locator.from_depth(frontal[0], CAMERA, stamp)] == [1] * len(stamps)


@pytest.mark.parametrize(
    'lens', [Lens('rational_polynomial', [4.7, 3.2, 0, 0, 0.17, 5.05, 4.8, 0.89]), Lens('equidistant', [0.02, -0.01])]
)
def test_a_lens_is_undone(lens):
    camera = Intrinsics(420, 410, 319.5, 239.5, lens)
    points, marks = mean_face((0.42, -0.1, 0.7), -0.5)
    (head,) = DepthLocator().from_depth(render(points, camera=camera), camera)
    assert max(errors(head, marks)) < 5


@pytest.mark.parametrize('scale', [0.00025, 0.0002, 0.0001])
@pytest.mark.parametrize('stamp', [None, 3.0])
def test_another_depth_unit_is_taken_or_pointed_out(frontal, scale, stamp):
    depth = np.round(frontal[0] * 0.001 / scale).astype('u2')
    (head,) = DepthLocator().from_depth(depth, CAMERA, stamp, scale)
    assert max(errors(head, frontal[1])) < 4
    with pytest.raises(ValueError, match='depth scale seems wrong'):
        DepthLocator().from_depth(depth, CAMERA, stamp)


def test_a_far_person_is_no_wrong_scale():
    assert DepthLocator().from_depth(render(mean_face((0, 0, 3.2))[0], wall=4), CAMERA) == []


@pytest.mark.parametrize('sensor', [(0.1, 0, 1.3), (35, -60, 1.3), (5e5, 4e6, 300)])
@pytest.mark.parametrize('up', [None, (0, 0, 1)])
def test_a_cloud_in_a_robots_or_a_maps_frame(frontal, sensor, up):
    turn = Rotation.from_euler('yz', [0.3, 2]).as_matrix() @ [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
    cloud = cloud_of(frontal[0], CAMERA).astype(float) @ turn.T + sensor
    cloud[::9, ::7] = 0
    (head,) = DepthLocator().from_points(cloud, viewpoint=sensor, up=up)
    assert max(errors(head, frontal[1] @ turn.T + sensor)) < 4


@pytest.mark.parametrize('shift', [(0, -0.6, 0.1), (40, 60, 0), (5e5, 4e6, 0)])
def test_a_cloud_from_elsewhere_asks_for_the_viewpoint(shift):
    depth = np.full((480, 640), 3000)
    depth[150:, 200:450] = 1500
    assert DepthLocator().from_points(cloud_of(depth, CAMERA)) == []
    with pytest.raises(ValueError, match='as the viewpoint'):
        DepthLocator().from_points(cloud_of(depth, CAMERA).astype(float) + shift)


@pytest.mark.parametrize('quarters', range(4))
def test_a_scan_is_drawn_upright(quarters):
    locator = DepthLocator()
    heads = locator.from_points(mean_face((0, 0, 0), roll=quarters * np.pi / 2)[0], viewpoint=(0, 0, -0.7))
    picture = draw_heads(locator.view, heads, {heads[0].id: 1}, upright=True)
    nose, right, left = (np.argwhere((picture == colour).all(2)).mean(0) for colour in POINT_COLOURS)
    assert max(right[0], left[0]) < nose[0] - 10 and right[1] < left[1]


def test_the_surface_and_its_curvature_are_in_the_inputs_frame(frontal):
    locator, shift = DepthLocator(), np.array([3, -2, 1.0])
    locator.from_points(cloud_of(frontal[0], CAMERA) + shift, viewpoint=shift)
    (_, (points, shades)), rows = surface_dots(locator.view, []), locator.curvature()
    assert 3000 < len(points) == len(shades) <= 6500 and np.ptp(shades) > 50 and shades.min() > 70
    for found, mark in ((points, 0), (rows[rows[:, 5] == 1, :3], 0), (rows[rows[:, 5] == 2, :3], 1)):
        assert np.linalg.norm(found - shift - frontal[1][mark], axis=1).min() < 0.007


def test_real_scenes(shared):
    folder = shared / 'depth' / 'scenes'
    for name, camera in json.loads((folder / 'intrinsics.json').read_text()).items():
        depth = cv2.imread(str(folder / name), cv2.IMREAD_UNCHANGED)
        heads = DepthLocator().from_depth(depth, Intrinsics(**camera))
        # The five people are out of reach, and must not give heads in the wrong places either.
        assert len(heads) == (name == 'person.png'), name
        if name == 'person.png':
            (other,) = DepthLocator().from_points(cloud_of(depth, Intrinsics(**camera)))
            assert np.linalg.norm(other.nose_tip - heads[0].nose_tip) < 0.002
