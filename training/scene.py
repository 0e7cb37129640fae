"""A training scene: an upright face in the middle of a square, with all that is known of it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.core.scheme import EXPRESSIONS
from face_rw.image.layout import MIRROR
from training.places import Places, head_axes

#: Pixels along a scene's side, and along the side of its face's window.
SIDE = 224
WINDOW = 136
MIDDLE = (SIDE - 1) / 2 * (1 + 1j)
#: The side of an average head's window in millimetres, and a scene's pixels to one of those.
WINDOW_MM = 230
PER_MM = WINDOW / WINDOW_MM
# The window's side over the spread of the mesh in 3D, and how far it is raised so that it holds the hairline.
_WINDOW_PER_SPREAD = 4.05
_RAISED = 0.075


@dataclass
class Scene:
    """Planes are (SIDE, SIDE) uint8, points are complex pixels, and directions are in the optical frame."""

    image: np.ndarray  #: BGR
    known: np.ndarray  #: 255 where it shows the photo, and not what was put round that
    face: np.ndarray  #: 255 where the face is in view
    decided: np.ndarray  #: 255 where that can be believed
    points: np.ndarray
    rotation: np.ndarray
    visibility: np.ndarray  #: (68,) 1 in view, 0 hidden, NaN where that is not known
    closure: np.ndarray  #: (2,) of the right and left eye
    gaze: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, -1.0]))
    gaze_weight: float = 0.0
    expression: np.ndarray = field(default_factory=lambda: np.zeros(len(EXPRESSIONS)))
    expression_weight: np.ndarray = field(default_factory=lambda: np.zeros(len(EXPRESSIONS)))
    point_weight: float = 1.0
    jaw_weight: float = 1.0
    pose_weight: float = 1.0
    cover: np.ndarray = field(default_factory=lambda: np.zeros((SIDE, SIDE), np.uint8))  #: what was laid over it

    def mirrored(self) -> Scene:
        """Return the mirror image."""
        flip = np.array([-1, 1, 1])
        return replace(
            self,
            **{name: cv2.flip(getattr(self, name), 1) for name in ('image', 'known', 'face', 'decided', 'cover')},
            points=SIDE - 1 - self.points[MIRROR].conj(),
            rotation=self.rotation * np.outer(flip, flip),
            visibility=self.visibility[scheme.MIRROR],
            closure=self.closure[::-1],
            gaze=self.gaze * flip,
        )


def window_of(mesh: np.ndarray, places: Places) -> tuple[complex, complex]:
    """Return the centre and axis of a mesh's window, whose size does not change as the head turns."""
    left, down = head_axes(mesh)[:2, :2] @ [1, 1j]
    axis = np.exp(1j * np.angle(left - 1j * down)) * _WINDOW_PER_SPREAD * np.sqrt(mesh[:468].var(0).sum())
    return places.fixed(mesh)[:68, :2].mean(0) @ [1, 1j] - 1j * _RAISED * axis, axis


def upright(centre: complex, axis: complex) -> np.ndarray:
    """Return the (3, 4) similarity from a picture's pixels, and depths, to those of the scene about a window."""
    turn = WINDOW / axis
    shift = MIDDLE - centre * turn
    return np.array(
        [[turn.real, -turn.imag, 0, shift.real], [turn.imag, turn.real, 0, shift.imag], [0, 0, abs(turn), 0]]
    )


def warped(image: np.ndarray, similarity: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """Return a picture under a (3, 4) similarity."""
    return cv2.warpAffine(image, similarity[:2, [0, 1, 3]], (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderMode=border)


def blend(under: np.ndarray, over: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return one uint8 picture laid over another by a uint8 mask."""
    share = alpha * np.float32(1 / 255)
    return cv2.blendLinear(over, under, share, 1 - share)


def at(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a plane's pixels nearest to complex points."""
    return plane[tuple(np.clip(np.round(v).astype(int), 0, len(plane) - 1) for v in (points.imag, points.real))]


def closure_of(mesh: np.ndarray) -> np.ndarray:
    """Return how far the right and the left eye of a (478, 3) mesh are shut, from 0 to 1."""
    down = head_axes(mesh)[1]
    gaps = (mesh[[145, 374]] - mesh[[159, 386]]) @ down / (down @ down)
    # In eye-corner distances: open lids are 0.1 apart, and the teacher leaves 0.015 between shut ones.
    return np.clip((0.078 - gaps) / 0.06, 0, 1)
