"""The paper's claims: light, scale, turns and hands; and steadiness on video."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.metrics import roc_auc_score

import face_rw
from benchmarks import changes, datasets, peers
from benchmarks.accuracy import landmark_errors, landmark_finders
from benchmarks.found import FAILED, INNER, eye_distance, nearest, ours
from benchmarks.report import OURS, Table, mean, percent
from face_rw.core.scheme import PART_POINTS, POINT_LABELS
from face_rw.tracking.smoothing import smooth_face

_RATE, _STILL_FRAMES, _JUMP, _GLIDE = 25, 60, 12, 2


def conditions(data: Path) -> Iterator[Table]:
    """Landmarks under harder conditions."""
    sets, faces = dict(changes.hard_sets(data)), datasets.common_300w(data)
    yaws = [abs(np.degrees(face_rw.shape_features(face.points).measures['yaw'])) for face in faces]
    for low, high in ((15, 30), (30, 50)):
        turned = [face for face, yaw in zip(faces, yaws) if low <= yaw < high]
        sets[f'Turned {low}° to {high}°: {len(turned)} faces'] = turned
    columns = ['Condition', *landmark_finders(data)]
    shares = Table(
        'Hard conditions: faces fitted',
        f"""Every second face of 300-W common, changed as named; the turned faces are all those whose labels show that
        yaw. Per cent with an error of at most {FAILED} %. dlib is upsampled once for the small faces.""",
        columns,
    )
    means = Table('Hard conditions: error', 'The mean error in per cent of the faces that each one fitted.', columns)
    for name, changed in sets.items():
        finders = landmark_finders(data, upsample=int('px wide' in name))
        errors = landmark_errors(finders, changed, 'condition_' + '_'.join(re.findall(r'\w+', name.lower())[:4]))
        shares.compare(name, [percent(e <= FAILED) for e in errors], '≥', 1)
        means.compare(name, [mean(e[e <= FAILED]) for e in errors], '≤')
    yield from (shares, means)


def occlusion(data: Path) -> Iterator[Table]:
    """Whether a covered part says so, and the others hold still."""
    rng = np.random.default_rng(1)
    finders = {OURS: ours, 'Face Mesh': peers.face_mesh(data), 'Landmarker': peers.landmarker(data)}
    hidden, confidence, moves = [], [], {name: [] for name in finders}
    for k, face in enumerate(datasets.common_300w(data)[::2]):
        photo, mask = changes.covered(face, ('mouth', 'right_eye', 'left_eye')[k % 3], rng)
        under = mask[tuple(np.clip(face.points.round().astype(int), 0, 255).T[::-1])]
        for name, find in finders.items():
            before, after = (nearest(find(image), face.points[INNER].mean(0)) for image in (face.photo, photo))
            if before and after:
                steps = np.linalg.norm(after.landmarks - before.landmarks, axis=1)
                moves[name].append(100 * steps[INNER][~under[INNER]].mean() / eye_distance(face.points))
            for part, rows in PART_POINTS.items():
                if after and after.face and not 0.1 < under[rows].mean() < 0.9:
                    hidden.append(under[rows].mean() > 0.5)
                    confidence.append(after.face.parts[part].confidence)
    table = Table(
        'A hand over the face',
        """Every second face of 300-W common, with a drawn hand of its own skin colour over the mouth or an eye.
        The AUC is for telling covered parts from clear ones by `part.confidence`; the peers have no such number.""",
        ['Measure', *finders, 'Target'],
    )
    table.compare('AUC', [roc_auc_score(hidden, -np.array(confidence))], '≥ 0.9', 3)
    table.compare('Median move of the clear inner points, %', [np.median(steps) for steps in moves.values()], '≤')
    yield table


def _followed(frames: list[np.ndarray], **settings: float) -> np.ndarray:
    pipeline = face_rw.Pipeline(**settings)
    return np.array([pipeline.process(frame, k / _RATE)[0].face.landmarks for k, frame in enumerate(frames)])


def _smoothed(run: np.ndarray, noise: float) -> np.ndarray:
    """Return a peer's (frames, 68, 2) points after the smoother that ours get."""
    out = run.copy()
    velocity = np.zeros(2)
    for k in range(1, len(run)):
        out[k] = smooth_face(out[k - 1], run[k], POINT_LABELS.astype(np.int64), noise, 1 / _RATE, velocity)
    return out


def _jitter(run: np.ndarray, glide: float = 0) -> float:
    """Return the mean error of a step in per cent of the eye-corner distance, when each should be ``glide`` across."""
    return 100 * np.linalg.norm(np.diff(run, axis=0) - [glide, 0], axis=2).mean() / eye_distance(run[0])


def _runs(data: Path, frames: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the (frames, 68, 2) points of each of ``landmark_finders``: without our smoother, and with it."""
    videos = [peer(data).follow(frames, _RATE) for peer in (peers.face_mesh, peers.landmarker)]
    theirs = [np.array([faces[0].landmarks for faces in video]) for video in (*videos, map(peers.dlib_68(), frames))]
    # The peers get the very noise level that our pipeline hands the smoother.
    with mock.patch('face_rw.image.extractor.smooth_face', wraps=smooth_face) as smoother:
        smoothed = [_followed(frames)]
    smoothed += [_smoothed(run, noise=smoother.call_args.args[3]) for run in theirs]
    return [_followed(frames, smoothing=0), *theirs], smoothed


def steadiness(data: Path) -> Iterator[Table]:
    """Jitter and lag."""
    frame, rng = datasets.clip(data / 'grid' / 'bbaf2n.mpg')[59], np.random.default_rng(2)
    (raw, smoothed), (raw_gliding, smoothed_gliding) = (
        _runs(data, [changes.noisy(np.roll(frame, shift, 1), 4, rng) for shift in shifts])
        for shifts in ([0] * _STILL_FRAMES + [_JUMP] * 10, range(-20 * _GLIDE, 20 * _GLIDE, _GLIDE))
    )
    table = Table(
        'Steadiness',
        f"""Frame 59 of GRID `bbaf2n` with Gaussian noise of σ = 4: {_STILL_FRAMES} times at rest before a jump of
        {_JUMP} px, and gliding by {_GLIDE} px a frame. Jitter is the mean error of a step, in per cent of the
        eye-corner distance. The peers' points are given our smoother too. The Landmarker's own smoother is on in every
        row. Ours includes keeping the last answer for a view that has not changed.""",
        ['Measure', *landmark_finders(data), 'Target'],
    )
    table.compare('Jitter at rest, without our smoother, %', [_jitter(run[:_STILL_FRAMES]) for run in raw], '≤', 3)
    table.compare('Jitter at rest, with it, %', [_jitter(run[:_STILL_FRAMES]) for run in smoothed], '≤ 0.10', 3)
    table.compare('Jitter while gliding, without it, %', [_jitter(run, _GLIDE) for run in raw_gliding], '≤', 3)
    table.compare('Jitter while gliding, with it, %', [_jitter(run, _GLIDE) for run in smoothed_gliding], '≤', 3)
    moved = np.array([(run[_STILL_FRAMES + 1] - run[_STILL_FRAMES - 1])[:, 0].mean() for run in smoothed])
    table.compare('Of the jump, not yet followed after 2 frames, %', 100 * abs(1 - moved / _JUMP), '≤ 10', 1)
    yield table
