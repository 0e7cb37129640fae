"""Named measures of a face, and the expression vector, from its pose-free points and contours."""

from __future__ import annotations

import numpy as np

from face_rw.core.scheme import CONTOUR_BOUNDS, MIRROR
from face_rw.nn.jit import inline, kernel

#: Each measure of expression, and the part that must be in view for it.
EXPRESSION = {
    'right_eye_openness': 'right_eye',
    'left_eye_openness': 'left_eye',
    'right_brow_raise': 'right_brow',
    'left_brow_raise': 'left_brow',
    'mouth_opening': 'mouth',
    'mouth_width': 'mouth',
    'smile': 'mouth',
}
VECTOR_SIZE = 96
# Pairs of landmarks, lower then upper: the lips' thicknesses, nose to lip, lip to chin, the brow's slope, brow to eye,
# eye to nostril.
_HEIGHTS = (61, 50), (62, 51), (58, 67), (57, 66), (51, 33), (8, 57), (21, 17), (39, 21), (31, 39)


@inline
def levelled(points: np.ndarray, frontal: np.ndarray) -> np.ndarray:
    """Return complex points with the eye corners' line as the real axis, in outer eye-corner distances."""
    # The outer corners drop in a blink, so the origin lies between the inner ones.
    middle = (frontal[39] + frontal[42]) / 2
    across = frontal[45] - frontal[36]
    return (points - middle) * (across.conjugate() * (1 / (abs(across) ** 2 + 1e-18)))


@kernel
def expression_measures(frontal: np.ndarray) -> np.ndarray:
    """Return the measures of ``EXPRESSION`` for 68 complex pose-free points."""
    z = levelled(frontal, frontal)
    return np.array(
        [
            max((z[40] + z[41] - z[37] - z[38]).imag / 2 / (abs(z[39] - z[36]) + 1e-9), 0.0),
            max((z[46] + z[47] - z[43] - z[44]).imag / 2 / (abs(z[45] - z[42]) + 1e-9), 0.0),
            -(z[18] + z[19] + z[20] + z[21]).imag / 4,
            -(z[22] + z[23] + z[24] + z[25]).imag / 4,
            max((z[65] + z[66] + z[67] - z[61] - z[62] - z[63]).imag / 3, 0.0),
            abs(z[54] - z[48]),
            ((z[51] + z[62]) - (z[48] + z[54])).imag / 2,
        ]
    )


@inline
def _area(contour: np.ndarray) -> float:
    total = 0.0
    for i in range(len(contour)):
        total += (contour[i - 1].conjugate() * contour[i]).imag / 2
    return total


@kernel
def expression_vector(frontal: np.ndarray, contours: np.ndarray) -> np.ndarray:
    """Return the vector for 68 complex pose-free points and their contours.

    Expressions are nearly symmetric while noise and what is left of a turn are not, so most of it describes
    the mean of the face and its mirror image. In order: the measures; the mean's coordinates; the mouth's
    lopsidedness; heights within the lips, brows and nose; and from the contours, areas, the nose's width
    and the bends of the lips.
    """
    z, c = levelled(frontal, frontal), levelled(contours, frontal)
    even, out = np.empty_like(z), np.empty(VECTOR_SIZE)
    for i in range(len(z)):
        even[i] = (z[i] - z[MIRROR[i]].conjugate()) * 0.5
    values = [value for value in expression_measures(frontal)]
    for i in range(len(z)):
        if i < MIRROR[i]:
            values.append(even[i].real)
        if i <= MIRROR[i]:
            values.append(even[i].imag)
    values.append(abs((z[48] - z[54]).imag))
    values.append(abs(((z[48] + z[54]) * 0.5 - z[33]).real))
    for lower, upper in _HEIGHTS:
        values.append((even[lower] - even[upper]).imag)
    b = CONTOUR_BOUNDS
    nose, mouth = c[b[5] : b[6]], c[b[6] :]
    for value in (
        (_area(c[b[1] : b[2]]) + _area(c[b[2] : b[3]])) / 2,
        (_area(c[b[3] : b[4]]) + _area(c[b[4] : b[5]])) / 2,
        _area(nose),
        _area(mouth),
        (nose[14] - nose[-14]).real,
    ):
        values.append(value)
    # Every fourth point of the lips, from the right corner on.
    lips = [mouth[i] - mouth[len(mouth) // 2 - i].conjugate() for i in range(0, len(mouth), 4)]
    for i in (-2, -1, 0, 1, 2):
        bend = (lips[i + 1] - lips[i]) * (lips[i] - lips[i - 1]).conjugate()
        values.append(np.arctan2(bend.imag, bend.real))
    for k in range(VECTOR_SIZE):
        out[k] = values[k]
    return out
