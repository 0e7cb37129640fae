"""The prior's points, and the square windows through which the networks see a face.

Points are complex numbers, ``u + iv``. A window is a centre and an axis: the pixel at ``(a, b)`` of the
window, each from -0.5 to 0.5, lies at ``centre + axis * (a + ib)`` in the image.
"""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.nn.jit import kernel

#: Sides in pixels of the face's crop, of a close-up, and of the detector's second look.
CROP, CLOSE_UP, GLANCE = 160, 48, 32
#: The second look's side, as a share of the face's window.
GLANCE_SPAN = 1.25
#: In a pyramid level's pixels: what the proposal network sees, its step, and a typical face's window.
PROPOSAL_WINDOW, PROPOSAL_STRIDE, PROPOSAL_FACE = 24, 4, 26.0

# After the 68 landmarks come the pupils, the forehead, and the other parts' control points.
_FOREHEAD = np.arange(70, 81)
#: The points that each part's contour passes through, clockwise as the camera sees an upright face.
CONTROLS = {
    'outline': np.r_[0, _FOREHEAD, 16:0:-1],
    'right_brow': np.arange(81, 89),
    'left_brow': np.arange(89, 97),
    'right_eye': np.arange(97, 105),
    'left_eye': np.arange(105, 113),
    'nose': np.arange(113, 133),
    'mouth': np.arange(133, 153),
}
PRIOR_POINTS = 153


def _reflected(part: str, first: int) -> np.ndarray:
    return np.roll(CONTROLS[part][::-1], first + 1)


#: Each point's twin on the other side of the face.
MIRROR = np.r_[
    scheme.MIRROR,
    69,
    68,
    _FOREHEAD[::-1],
    _reflected('left_brow', 5),
    _reflected('right_brow', 5),
    _reflected('left_eye', 4),
    _reflected('right_eye', 4),
    _reflected('nose', 0),
    _reflected('mouth', 10),
]

#: The points in each close-up. The left eye's is mirrored, so that one network serves both eyes.
RIGHT_EYE_VIEW = np.r_[36:42, 17:22, 68, CONTROLS['right_brow'], CONTROLS['right_eye']]
LEFT_EYE_VIEW = MIRROR[RIGHT_EYE_VIEW]
MOUTH_VIEW = np.r_[48:68, CONTROLS['mouth']]


@kernel
def face_window(points: np.ndarray) -> tuple[complex, complex]:
    """Return the upright window round a face's points: about 2.3 eye-corner distances wide."""
    centre = points[:68].sum() / 68
    spread = 0.0
    for point in points[:68]:
        spread += (point - centre).real ** 2 + (point - centre).imag ** 2
    right, left, mouth = points[36:42].sum() / 6, points[42:48].sum() / 6, points[48:60].sum() / 12
    # The eye line alone is too short to trust in profile.
    across = (left - right) - 1j * (mouth - (left + right) / 2)
    axis = across / (abs(across) + 1e-9) * 3.8 * np.sqrt(spread / 68)
    return centre + 0.02j * axis, axis


@kernel
def close_up_window(points: np.ndarray, view: np.ndarray, axis: complex) -> tuple[complex, complex]:
    """Return the window of an eye and its brow, or of the mouth, in a face whose window has this axis."""
    total = 0j
    for index in view:
        total += points[index]
    return total / len(view), axis * (0.44 if view[0] == 48 else 0.36)
