"""The paper's claims: light, scale, turns and hands; and steadiness on video."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

import face_rw
from benchmarks import datasets, peers
from benchmarks.report import Table, percent, verdict
from face_rw.core.scheme import PART_POINTS
from face_rw.shape import fit_pose

Labelled = tuple[np.ndarray, np.ndarray]


def _noisy(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return np.clip(image + rng.normal(0.5, sigma, image.shape), 0, 255).astype(np.uint8)


def _turned(face: Labelled, degrees: float) -> Labelled:
    matrix = cv2.getRotationMatrix2D((127.5, 127.5), degrees, 1)
    return cv2.warpAffine(face[0], matrix, (256, 256)), face[1] @ matrix[:, :2].T + matrix[:, 2]


def _shrunk(face: Labelled, width: float) -> Labelled:
    side = round(256 * width / np.linalg.norm(face[1][16] - face[1][0]))
    canvas = np.full((240, 320, 3), 110, np.uint8)
    canvas[:side, :side] = cv2.resize(face[0], (side, side), interpolation=cv2.INTER_AREA)[:240, :320]
    return canvas, (face[1] + 0.5) * side / 256 - 0.5


def covered(face: Labelled, part: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a photo with a flat hand of the face's own skin colour over a part, and the hand's mask.

    It is drawn in another way than the hands of training.
    """
    photo, points = face
    unit, centre = np.linalg.norm(points[45] - points[36]), points[PART_POINTS[part]].mean(0)
    away = (centre - points[29]) @ [1, 1j] + 1e-3j
    y, x = np.indices(photo.shape[:2])
    z = (x - centre[0] + 1j * (y - centre[1])) / (unit * away / abs(away) * np.exp(1j * rng.normal(0, 0.5)))
    fingers = np.abs(np.cos(z.imag * np.pi / 0.2 + np.pi / 2))
    mask = (np.abs(z.imag) < 0.4) & (z.real > -0.3 - 0.08 * fingers + 0.5 * z.imag**2)
    column, row = np.clip(points[29].astype(int), 3, 252)
    skin = photo[row - 3 : row + 4, column - 3 : column + 4].mean((0, 1)) * rng.uniform(0.75, 1.05)
    hand = _noisy(skin * np.where(z.real < 0.6, 0.55 + 0.45 * fingers**0.4, 0.95)[..., None], 3, rng)
    return np.where(mask[..., None], hand, photo), mask


def conditions(data: Path) -> Iterator[Table]:
    """Landmarks under harder conditions."""
    rng, faces = np.random.default_rng(0), datasets.common_300w(data)[::2]
    shadow = 0.15 + 0.85 / (1 + np.exp(-(np.arange(256) - 128) / 8))[:, None]
    changes: dict[str, Callable[[Labelled], Labelled]] = {
        'As they are': lambda face: face,
        'Grey': lambda face: (cv2.cvtColor(cv2.cvtColor(face[0], cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR), face[1]),
        'Dim: an eighth of the light, noise σ = 3': lambda face: (_noisy(face[0] / 8, 3, rng), face[1]),
        'Side light: one half at 15 %': lambda face: (_noisy(face[0] * shadow, 2, rng), face[1]),
        '60 px wide, in 320×240': lambda face: _shrunk(face, 60),
        '40 px wide, in 320×240': lambda face: _shrunk(face, 40),
        'Roll of 30°': lambda face: _turned(face, rng.choice([-30, 30])),
        'Roll of 45°': lambda face: _turned(face, rng.choice([-45, 45])),
        'A drawn hand over the mouth': lambda face: (covered(face, 'mouth', rng)[0], face[1]),
    }
    sets = {name: [change(face) for face in faces] for name, change in changes.items()}
    for low, high in ((15, 30), (30, 50)):
        turned = [
            face for face in datasets.common_300w(data) if low <= abs(np.degrees(fit_pose(face[1]).angles[0])) < high
        ]
        sets[f'Turned {low}° to {high}° ({len(turned)} faces)'] = turned
    table = Table(
        'Hard conditions',
        """Every second face of 300-W common, changed as named; the turned faces are all those whose labels
        show that yaw. Each cell is the share within 10 % error, then the mean error of those.""",
        ['Condition', *peers.finders(data)],
    )
    finders = peers.finders(data).values()
    for name, changed in sets.items():
        errors = [np.array([peers.error(find(photo), truth) for photo, truth in changed]) for find in finders]
        table.add(
            name, *(f'{percent(e <= 10):.1f} %, {e[e <= 10].mean():.2f}' if (e <= 10).any() else '0 %' for e in errors)
        )
    yield table


def occlusion(data: Path) -> Iterator[Table]:
    """Whether a covered part says so, and the others hold still."""
    rng, find = np.random.default_rng(1), peers.mediapipe(data)
    hidden, confidence, moves, peer_moves = [], [], [], []
    for k, face in enumerate(datasets.common_300w(data)[::2]):
        photo, mask = covered(face, ('mouth', 'right_eye', 'left_eye')[k % 3], rng)
        under = mask[tuple(np.clip(face[1].round().astype(int), 0, 255).T[::-1])]
        clear = np.flatnonzero(~under[17:]) + 17
        unit = np.linalg.norm(face[1][45] - face[1][36]) / 100
        ours = [
            min(face_rw.extract_faces(image), key=lambda f: np.abs(f.landmarks - face[1]).sum(), default=None)
            for image in (face[0], photo)
        ]
        theirs = [
            min(find(image), key=lambda f: np.abs(f.landmarks - face[1]).sum(), default=None)
            for image in (face[0], photo)
        ]
        for (before, after), out in ((ours, moves), (theirs, peer_moves)):
            if before and after:
                out.append(np.linalg.norm(after.landmarks - before.landmarks, axis=1)[clear].mean() / unit)
        for name, rows in PART_POINTS.items():
            if ours[1] and not 0.1 < under[rows].mean() < 0.9:
                hidden.append(under[rows].mean() > 0.5)
                confidence.append(ours[1].parts[name].confidence)
    area = float(roc_auc_score(hidden, -np.array(confidence)))
    table = Table(
        'A hand over the face',
        """Every second face of 300-W common, with a drawn hand of its own skin colour over the mouth or an eye.
        The AUC is for telling covered parts from clear ones by `part.confidence`; the peers have no such number.""",
        ['Measure', 'face_rw', 'MediaPipe', 'Target'],
    )
    table.add('AUC', f'{area:.3f}', 'none', verdict('≥ 0.9', area >= 0.9))
    table.add('Median move of the clear inner points, %', float(np.median(moves)), float(np.median(peer_moves)), '')
    yield table


def steadiness(data: Path) -> Iterator[Table]:
    """Jitter and lag."""
    frame, rng = datasets.clip(data / 'grid' / 'bbaf2n.mpg')[59], np.random.default_rng(2)
    frames = [_noisy(frame, 4, rng) for _ in range(60)] + [_noisy(np.roll(frame, 12, 1), 4, rng) for _ in range(10)]
    extractor = face_rw.FaceExtractor()
    runs = [np.array([extractor.process(image, k / 25)[0].landmarks for k, image in enumerate(frames)])]
    runs += [
        np.array([find(image)[0].landmarks for image in frames])
        for find in (peers.mediapipe(data, False, False), peers.dlib_68())
    ]
    table = Table(
        'Steadiness',
        """Frame 59 of GRID `bbaf2n`, 60 times with Gaussian noise of σ = 4: the mean step in per cent of the
        eye-corner distance. Then the picture jumps by 12 px.""",
        ['Measure', 'face_rw', 'MediaPipe', 'dlib', 'Target'],
    )
    jitter = [
        float(100 * np.linalg.norm(np.diff(run[:60], axis=0), axis=2).mean() / np.linalg.norm(run[0, 45] - run[0, 36]))
        for run in runs
    ]
    followed = [float(100 * (run[61] - run[59])[:, 0].mean() / 12) for run in runs]
    table.add('Jitter, %', *(f'{value:.3f}' for value in jitter), verdict('≤ 0.10', jitter[0] <= 0.1))
    table.add('Of the jump, followed in 2 frames, %', *followed, verdict('≥ 90', followed[0] >= 90))
    yield table
