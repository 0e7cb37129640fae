"""Each stage of the depth pipeline against formulas, and on scenes where a constant in its place would fail."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from face_rw import DepthLocator
from face_rw.core.rotations import DOWN
from face_rw.depth import corners, finding, matching, shape_map
from face_rw.depth.candidates import is_candidate
from face_rw.depth.curvature import sample_surface
from face_rw.depth.fit import Guess, HeadFit
from face_rw.depth.patch import RangeImage
from face_rw.depth.proposals import PROPOSAL_RADIUS, propose
from face_rw.depth.refinement import guess_heads, refine, screen
from face_rw.depth.synthetic import CAMERA, mean_face, render

NOSE, EYE = matching.shipped_landmark('nose', 6), matching.shipped_landmark('eye', 6)
AHEAD = np.array([[0.0, 0.0, 1.0]])


def image_of(depth):
    return RangeImage(depth * np.float32(0.001), np.array(CAMERA))


def gaps(points, mark):
    return 1000 * np.linalg.norm(points - mark, axis=-1)


def relief(height, turn=0.0):
    """Return the image of a height field about (0, 0, 1) that stands out toward the camera, turned about y."""
    x, y = np.meshgrid(*[np.linspace(-0.034, 0.034, 500)] * 2)
    points = np.c_[x.ravel(), y.ravel(), -height(x, y).ravel()] @ Rotation.from_euler('y', turn).as_matrix().T + AHEAD
    column, row = np.round(points[:, :2] / points[:, 2:] * 2000 + 100).astype(int).T
    totals, counts = (np.bincount(row * 201 + column, weights, 201**2) for weights in (points[:, 2], None))
    return RangeImage(
        (totals / np.maximum(counts, 1)).reshape(201, 201).astype('f4'), np.array([2000.0, 2000, 100, 100])
    )


def knob(centre):
    """Return the points of a ball as large as a head, with a knob as sharp as a nose tip on it."""
    x, y = np.meshgrid(*[np.linspace(-0.06, 0.06, 200)] * 2)
    z = 0.112 - np.sqrt(0.09**2 - x * x - y * y) - 0.022 * np.exp(-(x * x + y * y) / 0.016**2)
    return np.c_[x.ravel(), y.ravel(), z.ravel()] + centre


@pytest.fixture(scope='module')
def face():
    points, marks = mean_face((0.05, -0.03, 0.7), 0.15)
    return image_of(render(np.vstack([points, knob((-0.25, 0, 0.7))]))), marks


@pytest.mark.parametrize('turn', [0, 0.7])
@pytest.mark.parametrize(
    'height, index, curvedness',
    [
        (lambda x, y: np.sqrt(0.05**2 - x * x - y * y) - 0.05, 1, 20),
        (lambda x, y: 0.05 - np.sqrt(0.05**2 - x * x - y * y), -1, 20),
        (lambda x, y: np.sqrt(0.05**2 - (0.6 * x + 0.8 * y) ** 2) - 0.05, 0.5, 20 / np.sqrt(2)),
        (lambda x, y: 0.05 - np.sqrt(0.05**2 - y * y), -0.5, 20 / np.sqrt(2)),
        (lambda x, y: 20 * x * y, 0, 20),
    ],
)
def test_spheres_cylinders_and_saddles_from_any_side(height, index, curvedness, turn):
    surface = sample_surface(relief(height, turn), AHEAD, 0)
    assert surface.shape_index[0] == pytest.approx(index, abs=0.05)
    assert surface.curvedness[0] == pytest.approx(curvedness, rel=0.07)


def test_a_plane_is_flat_and_its_normal_faces_the_sensor():
    surface = sample_surface(relief(lambda x, y: 0.2 * y - 0.5 * x), AHEAD, 0)
    assert surface.curvedness[0] < 1
    np.testing.assert_allclose(surface.normals[0], np.array([0.5, -0.2, -1]) / np.sqrt(1.29), atol=0.01)


def test_overlapping_squares_give_a_sample_once(face):
    image, marks = face
    one, two = (
        sample_surface(image, marks[0] + shifts, 0.03).points for shifts in ([[0, 0, 0]], [[0, 0, 0], [0.004, 0, 0]])
    )
    assert len(one) <= len(two) < 1.2 * len(one)


@pytest.mark.parametrize('turn', [0, 0.6])
def test_a_map_is_the_histogram_of_the_surfaces_area(turn):
    def height(x, y):
        return 8 * y * y - 14 * x * x

    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(-0.03, 0.03, 300)] * 2))
    rings = np.sqrt(x * x + y * y + height(x, y) ** 2) / 0.025 * (shape_map.RINGS - 1)
    levels = (height(x, y) / 0.025 + 1) / 2 * (shape_map.LEVELS - 1)
    areas = np.sqrt(1 + (28 * x) ** 2 + (16 * y) ** 2) * (rings < shape_map.RINGS - 1)
    ring_shares, level_shares = (
        np.maximum(1 - np.abs(values[:, None] - np.arange(count)), 0)
        for values, count in ((rings, shape_map.RINGS), (levels, shape_map.LEVELS))
    )
    expected = np.einsum('n,nr,nl->rl', areas, ring_shares, level_shares).ravel()
    normal = Rotation.from_euler('y', turn).apply([[0, 0, -1]]).copy()
    (found,) = shape_map.local_shape_maps(relief(height, turn), AHEAD, normal, np.array([[0.025]]), 30, False)
    assert np.abs(found / found.sum() - expected / expected.sum()).sum() < 0.05


@pytest.mark.parametrize('seed', range(3))
def test_the_correlation_is_pearsons(seed):
    maps, trained = np.random.default_rng(seed).random((2, 3, shape_map.BINS), np.float32)
    trained -= trained.mean(1, keepdims=True)
    trained /= np.linalg.norm(trained, axis=1, keepdims=True)
    expected = np.corrcoef(np.sqrt(maps), trained)[:3, 3:]
    np.testing.assert_allclose(shape_map.correlations(maps, trained), expected, atol=1e-4)


@pytest.mark.parametrize('width, expected', [(0.05, 0.13), (0.15, 0.15), (0.19, 0.19), (0.6, 0.21)])
def test_the_radius_follows_the_heads_width_and_not_the_rooms(width, expected):
    depth = np.full((480, 640), 2000)
    depth[:, np.abs(np.arange(640) - CAMERA.cx) < width / 2 * CAMERA.fx] = 1000
    assert shape_map.head_widths(image_of(depth), AHEAD)[0] == pytest.approx(expected, abs=0.011)
    surface = sample_surface(image_of(depth), AHEAD, 0).where([0])
    direct = shape_map.local_shape_maps(image_of(depth), AHEAD, surface.normals, np.array([[expected / 5]]), 5, False)
    np.testing.assert_allclose(matching.local_maps(image_of(depth), surface, 5), direct, atol=0.3)


def test_proposals_cover_a_head_and_leave_a_wall(face):
    image, marks = face
    proposals = propose(image)
    assert gaps(proposals, marks[0]).min() < 1000 * PROPOSAL_RADIUS and len(proposals) < 30
    # What is off the image counts as background, so a wall bulges at the image's edge alone.
    assert (np.abs(propose(image_of(np.full((480, 640), 900)))[:, :2]).max(1) > 0.3).all()


@pytest.mark.parametrize('landmark, own, other', [(NOSE, 0, 1), (EYE, 1, 0)])
def test_an_svm_keeps_its_landmark_and_little_else(face, landmark, own, other):
    image, marks = face
    surface = sample_surface(image, marks[:1], 0.08)
    kept = matching.select(surface, landmark.svm).points
    assert gaps(kept, marks[own]).min() < 4 and gaps(kept, marks[other]).min() > 10
    assert is_candidate(surface, landmark.svm).mean() < 0.25


@pytest.mark.parametrize('divisor', matching.DIVISORS)
def test_the_local_maps_put_the_nose_first_among_the_faces_candidates(face, divisor):
    image, marks = face
    peaks = finding.nose_peaks(image, marks[:1] + [0.02, 0.03, 0.01], PROPOSAL_RADIUS, divisor, 9)
    assert gaps(peaks[0], marks[0]) < 7


def test_the_wide_maps_tell_a_nose_from_a_knob(face):
    image, marks = face
    starts = np.array([marks[0], (-0.25, 0, 0.7)])
    wide = (
        matching.match(image, starts, NOSE).logits - matching.LOCAL_SHARE * matching.settle(image, starts, NOSE).logits
    )
    assert wide[0] > wide[1] + 4


@pytest.mark.parametrize('yaw', [-1.45, 1.45])
def test_the_shifts_carry_a_match_in_profile_to_the_silhouette(yaw):
    points, marks = mean_face((0, 0, 0.7), yaw)
    image = image_of(render(points))
    before, after = (
        gaps(stage(image, marks[:1], NOSE).points, marks[0]) for stage in (matching.settle, matching.match)
    )
    assert after < min(before - 1.5, 7)


@pytest.mark.parametrize('yaw, near', [(0.95, 1), (-0.95, 2)])
@pytest.mark.parametrize('roll', [0, 2.5])
def test_a_lone_corner_gets_its_side_at_any_roll(yaw, near, roll):
    points, marks = mean_face((0, 0, 0.7), yaw, roll)
    fit = corners.with_corners(image_of(render(points)), marks[0], 0.0, EYE)
    assert gaps(fit.points[near], marks[near]) < 7 and fit.visibility_logits[near] > 0 > fit.visibility_logits[3 - near]


def test_the_networks_each_tell_the_face_from_the_knob(face):
    image, marks = face
    centre = screen(image, propose(image), 9)[0]
    true, false = guess_heads(image, np.array([marks[0] + 0.006, (-0.25, 0, 0.7)]))
    assert gaps(centre, marks[0]) < 20 and gaps(true.nose, marks[0]) < 6 and true.logit > 0 > false.logit
    assert gaps(refine(image, true).points, marks).max() < 3 and refine(image, Guess(false.nose, DOWN, 0)) is None


def test_the_refinement_starts_from_the_maps(face, monkeypatch):
    image, marks = face
    monkeypatch.setattr(finding, 'screen', lambda *_: marks[:1] + [0.02, 0.025, 0.015])
    started = []
    monkeypatch.setattr(
        finding, 'guess_heads', lambda image, starts: started.extend(starts) or guess_heads(image, starts)
    )
    assert DepthLocator().from_depth(image.depth, CAMERA) and gaps(np.array(started), marks[0]).min() < 7


def located(image, monkeypatch, points, logits, face_logit):
    """Return the heads that the default pipeline gives when its close-up says this."""
    fit = HeadFit(points, np.array([[0, 0, -1.0], [0, 1, 0]]), np.array(logits, float), face_logit)
    monkeypatch.setattr(finding, 'refine', lambda _, guess: fit._replace(face_logit=face_logit - guess.logit))
    return DepthLocator().from_depth(image.depth, CAMERA)


def test_the_noses_maps_decide_a_doubtful_head(face, monkeypatch):
    image, marks = face
    assert located(image, monkeypatch, marks, [9, 9, 9], 1.5)
    assert not located(image, monkeypatch, marks + [0, -0.075, 0.022], [9, 9, 9], 4.0)


def test_the_corners_maps_decide_doubtful_corners(face, monkeypatch):
    image, marks = face
    (head,) = located(image, monkeypatch, marks, [9, -0.5, -0.5], 9)
    assert head.right_inner_eye is not None and head.left_inner_eye is not None
    (head,) = located(image, monkeypatch, marks + [[0, 0, 0], [0, -0.02, -0.012], [0, -0.02, -0.012]], [9, 0.5, 0.5], 9)
    assert head.right_inner_eye is None and head.left_inner_eye is None


def test_a_point_is_drawn_to_the_surface_and_absent_without_one(face, monkeypatch):
    image, marks = face
    (head,) = located(image, monkeypatch, marks * 0.992, [9, 9, 9], 9)
    assert gaps(head.nose_tip, marks[0]) < 3.5
    (head,) = located(image, monkeypatch, marks - [0, 0, 0.03], [30, 30, 30], 20) or [None]
    assert head is None or head.nose_tip is None
