"""Faces as 68 points, for the shape and behaviour models: ICT-FaceKit's, and real ones as the extractor sees them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import face_rw
from face_rw.core import scheme
from face_rw.core.face import Face

_WILD_FACES = 6000
# In pixels: the margin that is put round a tight crop, and the width under which a face is a bystander's.
_MARGIN = 56
_MIN_WIDTH = 90
_TO_OPTICAL = np.array([1, -1, -1]) / 1000


class Kit(NamedTuple):
    """ICT-FaceKit's landmarks in metres, in the optical frame of a camera that the head faces."""

    mean: np.ndarray  #: (68, 3)
    identity: np.ndarray  #: (100, 68, 3) standard deviations
    blendshapes: dict[str, np.ndarray]  #: (sides, 68, 3) by name

    @classmethod
    def load(cls, data: Path) -> Kit:
        """Read it from the data folder."""
        with np.load(data / 'ict_facekit' / 'ict_facekit.npz') as file:
            mean, identity, expression = (
                file[name][..., file['landmarks68'], :] * _TO_OPTICAL for name in ('mean', 'identity', 'expression')
            )
            names = np.array([name.split('_')[0] for name in file['expression_names']])
        return cls(mean, identity, {name: expression[names == name] for name in dict.fromkeys(names.tolist())})


class Portrait(NamedTuple):
    """One photo of the London set."""

    person: str
    expression: str  #: 'neutral' or 'smiling'
    view: str  #: 'front', 'left_3quarter', 'right_profile' and so on


class RealFaces(NamedTuple):
    """What the shipped extractor finds in training photos."""

    london: dict[Portrait, Face]
    wild: list[Face]


def mirrored(shapes: np.ndarray) -> np.ndarray:
    """Return (n, 68, 2 or 3) shapes followed by their mirror images."""
    return np.r_[shapes, shapes[:, scheme.MIRROR] * np.r_[-1, np.ones(shapes.shape[2] - 1)]]


def _main_face(photo: np.ndarray) -> list[Face]:
    """Return a photo's largest face, or none."""
    return face_rw.extract_faces(photo, min_face_size=_MIN_WIDTH)[:1]


def real_faces(data: Path) -> RealFaces:
    """Run the extractor on London's views, less every fifth person, and on FairFace's first training photos."""
    paths = sorted(data.glob('london_views/*/*.jpg'))
    kept_out = sorted({path.name[:3] for path in paths})[4::5]
    london = {
        Portrait(path.name[:3], *path.parent.name.split('_', 1)): face
        for path in paths
        if path.name[:3] not in kept_out
        for face in _main_face(cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_2))
    }
    crops = (cv2.imread(str(path)) for path in sorted(data.glob('fairface/train/*.jpg'))[:_WILD_FACES])
    wild = [face for crop in crops for face in _main_face(np.pad(crop, [(_MARGIN, _MARGIN)] * 2 + [(0, 0)]))]
    return RealFaces(london, wild)
