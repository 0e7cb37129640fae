"""Joins what the four views read of a face beyond its points: the head's turn, the expression and the gaze."""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Appearance
from face_rw.image.layout import EYE_OUTPUTS, FACE_OUTPUTS, MOUTH_OUTPUTS
from face_rw.image.prior import Prior
from face_rw.jit import inlined, kernel
from face_rw.nn.network import sigmoid

_LOWER_FACE = np.array([name.startswith(('mouth', 'jaw', 'cheekPuff')) for name in scheme.EXPRESSIONS])
# How much the face, each eye and the mouth count toward each blendshape, as far as a landmark of theirs is in view.
_VOTES = np.array([np.ones(len(_LOWER_FACE)), 0.5 * ~_LOWER_FACE, 0.5 * ~_LOWER_FACE, _LOWER_FACE])
_VOTERS = np.array([-1, 36, 45, 51])
_EXPRESSION = np.array([each['expression'].start for each in (FACE_OUTPUTS, EYE_OUTPUTS, EYE_OUTPUTS, MOUTH_OUTPUTS)])
_ROTATION, _GAZE, _CLOSURE = FACE_OUTPUTS['rotation'].start, EYE_OUTPUTS['gaze'].start, EYE_OUTPUTS['closure'].start


@inlined
def _nearest_rotation(matrix: np.ndarray) -> None:
    """Make a matrix the nearest rotation, in place, by taking the mean with its inverse transpose a few times."""
    cofactors = np.empty((3, 3))
    for _ in range(5):
        for i in range(3):
            for j in range(3):
                cofactors[i, j] = (
                    matrix[i - 2, j - 2] * matrix[i - 1, j - 1] - matrix[i - 2, j - 1] * matrix[i - 1, j - 2]
                )
        determinant = matrix[0, 0] * cofactors[0, 0] + matrix[0, 1] * cofactors[0, 1] + matrix[0, 2] * cofactors[0, 2]
        # Scaled to a determinant of 1 first, which also turns a reflection into a rotation.
        scale = np.sign(determinant) / (abs(determinant) + 1e-12) ** (1 / 3)
        for i in range(3):
            for j in range(3):
                matrix[i, j] = (matrix[i, j] + cofactors[i, j] * scale) * scale / 2


@kernel
def _join(outputs: tuple[np.ndarray, ...], axes: tuple[complex, ...], shown: np.ndarray) -> tuple[np.ndarray, ...]:
    rotation, expression, gaze, closure = np.empty((3, 3)), np.empty(_VOTES.shape[1]), np.empty((2, 3)), np.empty(2)
    read = outputs[0][_ROTATION:]
    for j in range(3):
        flat = complex(read[j], read[3 + j]) * axes[0] / abs(axes[0])
        rotation[0, j], rotation[1, j], rotation[2, j] = flat.real, flat.imag, read[6 + j]
    _nearest_rotation(rotation)
    for k in range(len(expression)):
        total = votes = 0.0
        for view in range(4):
            vote = _VOTES[view, k] * (shown[_VOTERS[view]] if view else 1.0)
            total, votes = total + vote * outputs[view][_EXPRESSION[view] + k], votes + vote
        expression[k] = sigmoid(total / votes)
    for eye in range(2):
        read, axis = outputs[1 + eye], axes[1 + eye]
        # The left eye's view is mirrored.
        flat, depth = complex((1 - 2 * eye) * read[_GAZE], read[_GAZE + 1]) * axis / abs(axis), read[_GAZE + 2]
        length = np.sqrt(flat.real**2 + flat.imag**2 + depth**2) + 1e-12
        gaze[eye, 0], gaze[eye, 1], gaze[eye, 2] = flat.real / length, flat.imag / length, depth / length
        closure[eye] = sigmoid(read[_CLOSURE])
    return rotation, expression, gaze, closure


def appearance(prior: Prior) -> Appearance:
    """Return the appearance of a prior that has its close-ups."""
    windows, _, outputs, _, _ = zip(*prior.views)
    return Appearance(*_join(outputs, tuple([window.axis for window in windows]), prior.shown))
