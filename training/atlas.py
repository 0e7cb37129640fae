"""Gathers the training faces, upright and of one size, and the backgrounds, into arrays on disk."""

from __future__ import annotations

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from face_rw.image.layout import CROP, PRIOR_POINTS, face_window
from training.places import Places
from training.repose import Reposer, head_axes

SIDE, BACKGROUND = 240, 384
# Redrawn copies of each photo, on average. The sets with whole heads and sharp detail get the most.
_COPIES = {'wide': 5.0, 'congress': 5.0, 'london': 8.0, 'canada': 8.0, 'tight': 0.45}
# The share of a face's height by which the teacher's views may disagree. The faces past the first bound, and those
# that it found only on a second try, are hard: they are kept in a shard of their own.
_MOST_DOUBT, _MOST_HARD_DOUBT = 0.022, 0.04
LABELS = np.dtype(
    [
        ('points', 'c8', PRIOR_POINTS),
        ('known', '?', PRIOR_POINTS),
        ('hidden', '?', 68),
        ('whole', '?'),
        ('redrawn', '?'),
        ('doubt', 'f4'),
    ]
)


def _has_face(photo: np.ndarray, detector: object) -> bool:
    """Return whether the teacher's detector finds a face in a BGR photo, or in one of nine parts of it."""
    height, width = photo.shape[:2]
    parts = [
        photo[y * height // 4 : (y + 2) * height // 4, x * width // 4 : (x + 2) * width // 4]
        for y in range(3)
        for x in range(3)
    ]
    return any(detector.process(part[..., ::-1].copy()).detections for part in [photo, *parts])  # type: ignore[attr-defined]


def gather_backgrounds(data: Path, work: Path) -> None:
    """Write ``backgrounds.npy``: grey squares from the training photos in which the teacher finds no face."""
    from mediapipe.python.solutions.face_detection import FaceDetection

    squares = []
    with FaceDetection(0.6, model_selection=1) as detector:
        for path in sorted([*data.glob('rooms/[0-7]*.jpg'), *data.glob('grocery/*.jpg')]):
            photo = cv2.imread(str(path))
            if _has_face(photo, detector):
                continue
            grey = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
            side = min(grey.shape)
            for square in (grey[:side, :side], grey[-side:, -side:])[: 1 + (path.parent.name == 'rooms')]:
                squares.append(cv2.resize(square, (BACKGROUND, BACKGROUND), interpolation=cv2.INTER_AREA))
    np.save(work / 'backgrounds.npy', squares)


def _upright(
    photo: np.ndarray, mesh: np.ndarray, places: Places, behind: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a face upright in a square, its mesh there, and which of its points the photo holds."""
    points = places.points(mesh)
    known = (np.abs(points.real - photo.shape[1] / 2) < photo.shape[1] / 2 + 2) & (
        np.abs(points.imag - photo.shape[0] / 2) < photo.shape[0] / 2 + 2
    )
    centre, axis = face_window(points)
    turn = CROP / axis
    shift = (SIDE - 1) / 2 * (1 + 1j) - centre * turn
    if abs(turn) < 0.7:
        photo = cv2.GaussianBlur(photo, (0, 0), 0.4 / abs(turn))
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    if behind is None:
        square = cv2.warpAffine(photo, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    else:
        square = cv2.warpAffine(photo, matrix, (SIDE, SIDE), behind, borderMode=cv2.BORDER_TRANSPARENT)
    return square, np.c_[mesh[:, :2] @ matrix[:, :2].T + matrix[:, 2], mesh[:, 2] * abs(turn)], known


def _gather(job: tuple[Path, Path, int]) -> None:
    data, work, shard = job
    cv2.setNumThreads(1)
    rng = np.random.default_rng(shard)
    places = Places(data, work)
    reposer = Reposer(np.load(work / 'mesh_congress.npz')['mesh'], places.twin)
    backgrounds = np.load(work / 'backgrounds.npy', mmap_mode='r')
    squares, labels = [], []
    hard = shard == 2
    for name, copies in ({'tight': 0, 'hard': 0} if hard else _COPIES).items():
        saved = np.load(work / f'mesh_{name}.npz')
        for file, mesh, doubt in list(zip(saved['names'], saved['mesh'], saved['doubt']))[
            slice(None) if hard else slice(shard, None, 2)
        ]:
            if doubt > _MOST_HARD_DOUBT or hard != (doubt > _MOST_DOUBT or name == 'hard'):
                continue
            behind = (
                cv2.resize(backgrounds[rng.integers(len(backgrounds))], (SIDE, SIDE)) if rng.random() < 0.6 else None
            )
            square, mesh, known = _upright(cv2.imread(str(data / file), 0), mesh.astype(float), places, behind)
            left = head_axes(mesh)[0]
            frontal = abs(left[2]) < 0.5 * np.linalg.norm(left)
            for copy in range(1 + frontal * int(copies + rng.random())):
                drawn, moved = reposer(square, mesh, rng) if copy else (square, mesh)
                hidden = reposer.hidden(moved, places.weights[:68] @ moved, SIDE)
                hidden[:17] = False
                squares.append(drawn)
                labels.append((places.points(moved), known, hidden, name not in ('tight', 'hard'), copy > 0, doubt))
    np.save(work / f'faces_{shard}.npy', squares)
    np.save(work / f'labels_{shard}.npy', np.array(labels, LABELS))


def gather_faces(data: Path, work: Path) -> None:
    """Write the faces and their labels, in two shards and one of hard faces."""
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(_gather, [(data, work, shard) for shard in range(3)]))


class Atlas:
    """The gathered faces and backgrounds."""

    def __init__(self, work: Path, hard: bool = False) -> None:
        self.faces = [
            face
            for shard in range(2 + hard)
            for face in np.asarray(np.load(work / f'faces_{shard}.npy', mmap_mode='r'))
        ]
        self.labels = np.concatenate([np.load(work / f'labels_{shard}.npy') for shard in range(2 + hard)])
        self.backgrounds = np.load(work / 'backgrounds.npy')
        x = self.labels['points'].real
        #: How much more often than the others each face should be shown: few are turned far.
        self.rarity = np.where(hard & (np.abs(x[:, 30] - x[:, [0, 16]].mean(1)) > 0.3 * CROP), 3.0, 1.0)
