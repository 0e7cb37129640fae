"""Packs the training photos, their teachers' labels, the backgrounds and the hands into a few compact files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from face_rw.core.scheme import EXPRESSIONS
from training import hands
from training.places import head_axes
from training.teacher import BLENDSHAPES

#: The labelled sets that are trained on.
SETS = 'london', 'canada', 'wide', 'congress', 'tight'
#: The sitters of these portraits look into the lens, which is surer than the teacher's guess.
POSED = 'congress', 'london/canada', 'london_views/neutral_front', 'london_views/smiling_front'
# Pixels along the side of a tight crop, of a photo that holds the whole head, and of a background.
_TIGHT = 136
_WHOLE = 320
_BACKGROUND = 320
# A mesh is kept as this many principal components, which hold it to a twentieth of a pixel.
_COMPONENTS = 150
# The teacher is believed where its logit of a face is above this, and its views differ by less than this share of
# the face's height.
_MIN_PRESENCE = 1.0
_MAX_DISAGREEMENT = 0.014


def held_out(names: list[str], every: int = 40) -> np.ndarray:
    """Return which photos are kept out of training: every fifth London person, and one in ``every`` of FairFace."""
    people = sorted({Path(name).stem[:3] for name in names if name.startswith('london_views')})

    def is_held_out(name: str) -> bool:
        if name.startswith('london_views'):
            return Path(name).stem[:3] in people[4::5]
        return name.startswith('fairface/') and int(Path(name).stem) % every == 0

    return np.array([is_held_out(name) for name in names])


def listed(name: str) -> dict[str, str]:
    """Return the label of each FairFace photo in one of the lists that are kept beside this module."""
    lines = [line.split() for line in Path(__file__).with_name(name).read_text().splitlines()]
    return {f'fairface/train/{number}.jpg': label for label, *numbers in lines if label != '#' for number in numbers}


def believable(labels: dict[str, np.ndarray]) -> np.ndarray:
    """Return for which photos the teacher's mesh can be believed."""
    return (labels['presence'] > _MIN_PRESENCE) & (labels['disagreement'] < _MAX_DISAGREEMENT)


def packed(pictures: Iterable[np.ndarray], quality: int) -> dict[str, np.ndarray]:
    """Return the arrays that ``Pictures`` reads. A quality above 100 loses nothing."""
    files = [cv2.imencode('.webp', picture, [cv2.IMWRITE_WEBP_QUALITY, quality])[1].ravel() for picture in pictures]
    return {'bytes': np.concatenate(files), 'ends': np.cumsum([0, *map(len, files)])}


class Pictures:
    """Packed pictures, decoded when they are asked for."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self._bytes, self._ends = file['bytes'], file['ends']

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return cv2.imdecode(self._bytes[self._ends[index] : self._ends[index + 1]], cv2.IMREAD_UNCHANGED)


def _has_face(photo: np.ndarray, detector: Any) -> bool:
    """Return whether the teacher's detector finds a face in a BGR photo, or in one of nine parts of it."""
    height, width = photo.shape[:2]
    parts = [
        photo[y * height // 4 : (y + 2) * height // 4, x * width // 4 : (x + 2) * width // 4]
        for y in range(3)
        for x in range(3)
    ]
    return any(detector.process(part[..., ::-1].copy()).detections for part in [photo, *parts])


def pack_backgrounds(data: Path, work: Path) -> None:
    """Write ``backgrounds.npz``, from the training photos in which the teacher finds no face, and ``hands.npz``."""
    from mediapipe.python.solutions.face_detection import FaceDetection

    squares = []
    with FaceDetection(0.6, model_selection=1) as detector:
        for path in sorted([*data.glob('rooms/[0-7]*.jpg'), *data.glob('grocery/*.jpg')]):
            photo, room = cv2.imread(str(path)), path.parent.name == 'rooms'
            if not (room and _has_face(photo, detector)):
                side = min(photo.shape[:2])
                squares += (photo[:side, :side], photo[-side:, -side:])[: 1 + room]
    # Clothes, from under the chins of the portraits.
    congress = np.load(work / 'mesh_congress.npz')
    for name, chin in zip(congress['names'], congress['mesh'][:, :, 1].max(1)):
        clothes = cv2.imread(str(data / name))[int(chin) + 10 :]
        if len(clothes) > 0.45 * clothes.shape[1]:
            squares.append(clothes[:, clothes.shape[1] // 8 : -clothes.shape[1] // 8])
    resized = (cv2.resize(square, (_BACKGROUND,) * 2, interpolation=cv2.INTER_AREA) for square in squares)
    np.savez(work / 'backgrounds.npz', **packed(resized, 70))
    np.savez(work / 'hands.npz', **packed(hands.cutouts(data), 90))


def pack_photos(data: Path, work: Path) -> None:
    """Write ``photos.npz`` and ``labels.npz``, with each face at about the size at which it is trained."""
    sets = [dict(np.load(work / f'mesh_{name}.npz')) for name in SETS]
    labels = {key: np.concatenate([each[key] for each in sets]) for key in sets[0]}
    names, meshes = labels.pop('names').tolist(), labels.pop('mesh')
    whole = np.array([not name.startswith('fairface/') for name in names])

    def shrunk(index: int) -> np.ndarray:
        photo, mesh = cv2.imread(str(data / names[index])), meshes[index]
        if whole[index]:
            half = int(1.15 * np.ptp(mesh[:, 1]))
            left, top = np.maximum(mesh[:, :2].mean(0).astype(int) - half, 0)
            photo = photo[top : top + 2 * half, left : left + 2 * half]
            mesh -= left, top, 0
        scale = min((_WHOLE if whole[index] else _TIGHT) / max(photo.shape), 1)
        mesh[:] = (mesh + 0.5) * scale - 0.5
        return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    np.savez(work / 'photos.npz', **packed(map(shrunk, range(len(names))), 80))
    centres = meshes.mean(1)
    flat = (meshes - centres[:, None]).reshape(len(meshes), -1)
    basis = np.linalg.eigh(flat.T.astype(float) @ flat)[1][:, -_COMPONENTS:].astype(np.float32)
    sides = np.array([[name in (kind, f'{kind}Left', f'{kind}Right') for kind in EXPRESSIONS] for name in BLENDSHAPES])
    np.savez_compressed(
        work / 'labels.npz',
        names=names,
        centres=centres,
        basis=basis,
        scores=(flat @ basis).astype(np.float16),
        expression=(labels.pop('blendshapes') @ (sides / sides.sum(0))).astype(np.float16),
        whole=whole,
        held_out=held_out(names),
        **labels,
    )


class Photo(NamedTuple):
    """A photo with its teachers' labels."""

    image: np.ndarray
    mesh: np.ndarray  #: (478, 3) pixels
    expression: np.ndarray
    gaze: np.ndarray  #: (3,) in the photo's optical frame
    gaze_disagreement: float
    whole: bool  #: whether it holds the whole head and shoulders


class Photos:
    """The packed photos."""

    def __init__(self, work: Path) -> None:
        self.pictures, self.labels = Pictures(work / 'photos.npz'), dict(np.load(work / 'labels.npz'))
        self._twin, labels = np.load(work / 'twin.npy'), self.labels
        #: Whether the teacher's mesh can be believed.
        self.sound = believable(labels)
        axes = np.concatenate([head_axes(self._meshes(slice(i, i + 4096))) for i in range(0, len(self.sound), 4096)])
        #: Degrees of yaw and pitch, roughly.
        self.yaw, self.pitch = np.degrees(np.arcsin(axes[:, :2, 2] / np.linalg.norm(axes[:, :2], axis=2))).T

    def _meshes(self, rows: slice) -> np.ndarray:
        labels = self.labels
        return (labels['scores'][rows] @ labels['basis'].T).reshape(-1, 478, 3) + labels['centres'][rows, None]

    def weight_of(self, name: str) -> np.ndarray:
        """Return one blendshape's weight in every photo."""
        return self.labels['expression'][:, EXPRESSIONS.index(name)].astype(np.float32)

    def photo(self, index: int, mirrored: bool) -> Photo:
        """Return a photo, or its mirror image."""
        image, mesh, labels = self.pictures[index], self._meshes(slice(index, index + 1))[0], self.labels
        gaze = labels['gaze'][index] / np.linalg.norm(labels['gaze'][index])
        disagreement = labels['gaze_disagreement'][index]
        if labels['names'][index].startswith(POSED):
            gaze, disagreement = np.array([0.0, 0.0, -1.0]), 0.0
        if mirrored:
            image, gaze = cv2.flip(image, 1), gaze * [-1, 1, 1]
            mesh = mesh[self._twin] * [-1, 1, 1] + [image.shape[1] - 1, 0, 0]
        expression = labels['expression'][index].astype(np.float32)
        return Photo(image, mesh, expression, gaze, disagreement, labels['whole'][index])
