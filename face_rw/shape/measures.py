"""Named measures of a face, and the expression vector, from its pose-free points and contours."""

from __future__ import annotations

import numpy as np

from face_rw.jit import inline, kernel

#: Each measure of expression, and the part that must be in view for it.
EXPRESSION = {'right_eye_openness': 'right_eye', 'left_eye_openness': 'left_eye', 'right_brow_raise': 'right_brow',
              'left_brow_raise': 'left_brow', 'mouth_opening': 'mouth', 'mouth_width': 'mouth', 'smile': 'mouth'}
MEASURES = (*EXPRESSION, 'yaw', 'pitch', 'roll')
VECTOR_SIZE = 143


@inline
def levelled(points: np.ndarray, frontal: np.ndarray) -> np.ndarray:
    """Return complex points with the eye corners' line as the real axis, in outer eye-corner distances."""
    middle = (frontal[36] + frontal[39] + frontal[42] + frontal[45]) / 4
    across = frontal[45] - frontal[36]
    return (points - middle) * (across.conjugate() * (1 / (abs(across) ** 2 + 1e-18)))


@kernel
def expression_measures(frontal: np.ndarray) -> np.ndarray:
    """Return the measures of ``EXPRESSION`` for 68 complex pose-free points."""
    z = levelled(frontal, frontal)
    return np.array([
        max((z[40] + z[41] - z[37] - z[38]).imag / 2 / (abs(z[39] - z[36]) + 1e-9), 0.0),
        max((z[46] + z[47] - z[43] - z[44]).imag / 2 / (abs(z[45] - z[42]) + 1e-9), 0.0),
        -(z[18] + z[19] + z[20] + z[21]).imag / 4,
        -(z[22] + z[23] + z[24] + z[25]).imag / 4,
        max((z[65] + z[66] + z[67] - z[61] - z[62] - z[63]).imag / 3, 0.0),
        abs(z[54] - z[48]),
        ((z[51] + z[62]) - (z[48] + z[54])).imag / 2,
    ])


@kernel
def expression_vector(frontal: np.ndarray, contours: np.ndarray) -> np.ndarray:
    return np.concatenate((expression_measures(frontal), levelled(frontal, frontal).view(np.float64)))
