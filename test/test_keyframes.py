"""Following a face by its pixels between the readings of its network."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from support import gap

import face_rw
from face_rw.core.window import Window
from face_rw.image import alignment, correction, keyframes
from face_rw.image.layout import FACE
from face_rw.image.prior import read_face, with_close_ups
from face_rw.image.quality import FAST
from face_rw.jit import kernel


def keyframe_of(picture):
    (face,) = face_rw.extract_faces(picture)
    eyes = complex(*(face.landmarks[45] - face.landmarks[36]))
    prior = read_face(picture, 'quick', Window(complex(*face.landmarks[29]), 2.5 * eyes))
    prior = read_face(picture, 'quick', prior.settled)
    return keyframes.Keyframe(with_close_ups(picture, prior, None, FAST), 0.0), prior


def followed(frames, rate=30, **options):
    extractor = face_rw.FaceExtractor(**options)
    return [extractor.process(frame, k / rate)[0] for k, frame in enumerate(frames)]


@kernel
def interpolated(picture, xs, ys):
    return alignment.interpolate(picture, xs, ys)


def test_interpolation_equals_scipys():
    rng = np.random.default_rng(0)
    picture, places = rng.random((24, 24), np.float32), np.float32(rng.uniform(-3, 27, (2, 500)))
    expected = ndimage.map_coordinates(picture, places[::-1], order=1, mode='nearest')
    np.testing.assert_allclose(interpolated(picture, *places.copy()), expected, atol=2e-3)
    assert np.isfinite(interpolated(picture, *np.float32([[np.nan, np.inf], [-np.inf, np.nan]]))).all()


@pytest.mark.parametrize('seed', range(4))
def test_carried_points_follow_a_known_move_under_another_exposure(portrait, seed):
    # Interpolating the photo's sharpest edges would alone bring the residual to its limit.
    portrait = cv2.GaussianBlur(portrait, (0, 0), 1.5)
    rng, (keyframe, prior) = np.random.default_rng(seed), keyframe_of(portrait)
    matrix = cv2.getRotationMatrix2D((128, 128), rng.uniform(-1, 1), rng.uniform(0.99, 1.01))
    matrix[:, 2] += rng.uniform(-1.5, 1.5, 2)
    moved = cv2.convertScaleAbs(cv2.warpAffine(portrait, matrix, (256, 256), flags=cv2.INTER_CUBIC), alpha=0.85)
    carried = keyframe.follow(moved, prior.readings[FACE].window.moved(0.005j, 1), prior, None, 0.03)
    points = keyframe.prior.points
    expected = np.c_[points.real, points.imag, np.ones(len(points))] @ matrix.T @ [1, 1j]
    assert carried.readings[FACE].carried and np.abs(carried.points - expected).mean() < 0.35


def test_the_network_reads_again_when_the_face_is_covered_or_gone_or_its_reading_is_old(portrait):
    keyframe, prior = keyframe_of(portrait)
    window, shifted = prior.readings[FACE].window, np.roll(portrait, 1, 1)
    covered = shifted.copy()
    covered[105:135, 90:120] = 40
    cases = (shifted, 0.03), (covered, 0.03), (np.full_like(portrait, 90), 0.03), (shifted, 0.2)
    carried = [keyframe.follow(frame, window, prior, None, now).readings[FACE].carried for frame, now in cases]
    assert carried == [True, False, False, False]


def test_a_carried_head_turns_as_the_real_one_does(clip):
    """Over the real clip, the carried change of the head's direction goes with the change that stills show."""
    carried, true = [], []
    facing = [face_rw.extract_faces(frame)[0].appearance.rotation[:2, 2] for frame in clip[:80]]
    for k in range(78):
        keyframe, prior = keyframe_of(clip[k])
        face = prior.readings[FACE]
        later = keyframe.follow(clip[k + 1], face.window, prior, None, 0.03).readings[FACE]
        if later.carried:
            change = (later.outputs - face.outputs)[keyframes.FACE_OUTPUTS['rotation']].reshape(3, 3)[:2, 2]
            carried.append(complex(*change) * face.window.axis / face.window.side)
            true.append(complex(*(facing[k + 1] - facing[k])))
    assert len(carried) > 15
    assert np.vdot(carried, true).real / np.linalg.norm(carried) / np.linalg.norm(true) > 0.25


def test_carrying_spares_the_network_and_adds_no_lag_to_the_lids(clip, monkeypatch):
    def lid_gaps(faces):
        return np.array([face.landmarks[[41, 40, 47, 46], 1] - face.landmarks[[37, 38, 43, 44], 1] for face in faces])

    slow = [cv2.addWeighted(a, share, b, 1 - share, 0) for a, b in zip(clip[:50], clip[1:]) for share in (1, 0.5)]
    readings, read_crop = [], keyframes.read_crop
    monkeypatch.setattr(keyframes, 'read_crop', lambda *given: readings.append(1) or read_crop(*given))
    # Corrections fall on other frames in each run.
    monkeypatch.setattr(correction.Corrections, 'renew', lambda *_: None)
    carried, count = followed(slow, 60), len(readings)
    monkeypatch.setattr(keyframes.Keyframe, 'with_close_ups_followed', lambda _, carried, prior: prior)
    stale = followed(slow, 60)
    monkeypatch.setattr(keyframes, '_MAX_AGE', 0)
    read = followed(slow, 60)
    assert count < 0.7 * len(slow)
    assert np.mean([gap(a.landmarks, b.landmarks) for a, b in zip(carried, read)]) < 0.015
    # A signal that lags by d frames is itself less d times its slope.
    slope = np.gradient(lid_gaps(read), axis=0)
    lag, stale_lag = (
        np.vdot(lid_gaps(read) - lid_gaps(each), slope) / np.vdot(slope, slope) for each in (carried, stale)
    )
    assert lag < 0.6 * stale_lag
