"""Joins what the four views read of a face beyond its points: the head's turn, the expression and the gaze."""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Appearance
from face_rw.image.layout import (
    EXPRESSION_STARTS,
    EYE_OUTPUTS,
    EYE_STATE_OUTPUTS,
    FACE,
    FACE_OUTPUTS,
    LEFT_EYE,
    LOWER_FACE,
    RIGHT_EYE,
)
from face_rw.image.prior import Prior
from face_rw.jit import inlined, kernel
from face_rw.nn.network import ramp, sigmoid

_EYE_VOTES = np.where(LOWER_FACE, 0.0, 0.5)
# How much each of the four views counts toward each blendshape.
_VOTES = np.array([np.ones(len(LOWER_FACE)), _EYE_VOTES, _EYE_VOTES, np.where(LOWER_FACE, 1.0, 0.0)])
# A close-up counts only as far as this landmark of its own is in view. The face's entry is not used.
_VIEW_LANDMARKS = np.array([-1, scheme.RIGHT_OUTER_EYE, scheme.LEFT_OUTER_EYE, scheme.UPPER_LIP_TOP[1]])
# Where each output starts. Kernels cannot read a dict.
_ROTATION = FACE_OUTPUTS['rotation'].start
_GAZE = EYE_OUTPUTS['gaze'].start
_CLOSURE = EYE_OUTPUTS['closure'].start
_STATE_GAZE = EYE_STATE_OUTPUTS['gaze'].start
_HEAD_SHARE = EYE_STATE_OUTPUTS['head_share'].start
_STATE_CLOSURE = EYE_STATE_OUTPUTS['closure'].start
_STATE_VISIBLE = EYE_STATE_OUTPUTS['visible'].start
# The eyes' states were learned from photos turned by up to about 50°, and the close-ups also from rendered profiles.
# So the close-ups take over between these cosines of the head's turn.
_TURNED = 0.64
_PROFILE = 0.42
# Up and down, an eye's state and its close-up make different mistakes. At this share of the close-up, their errors with
# the head's pitch cancel on training photos that look into the lens.
_CLOSE_UP_SHARE = 0.3
# The share of the teacher's angle up or down that a close-up reads.
_CLOSE_UP_GAIN = 0.66
# A smile or a look down narrows both eyes, so a narrow eye beside an open one is likelier to be shut. Its logit gains
# this much as it rises through the first range, and as its lead over the other eye's rises through the second.
_WINK_LOGIT = 1.0
_NARROW_LOGITS = -3.0, -1.5
_WINK_LEADS = 2.0, 4.0


@inlined
def _make_rotation(matrix: np.ndarray) -> None:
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


@inlined
def _head_rotation(outputs: np.ndarray, axis: complex) -> np.ndarray:
    """Return the head's rotation, with the roll of the face's window added to what was read in it."""
    rotation = np.empty((3, 3))
    for j in range(3):
        in_image = complex(outputs[_ROTATION + j], outputs[_ROTATION + 3 + j]) * axis / abs(axis)
        rotation[0, j], rotation[1, j], rotation[2, j] = in_image.real, in_image.imag, outputs[_ROTATION + 6 + j]
    _make_rotation(rotation)
    return rotation


@inlined
def _expression(outputs: tuple[np.ndarray, ...], visibility: np.ndarray) -> np.ndarray:
    """Return the blendshapes' weights, from a weighted mean of the views' logits."""
    weights = np.empty(_VOTES.shape[1])
    for k in range(len(weights)):
        total = votes = 0.0
        for view in range(len(outputs)):
            vote = _VOTES[view, k] * (1.0 if view == FACE else visibility[_VIEW_LANDMARKS[view]])
            total += vote * outputs[view][EXPRESSION_STARTS[view] + k]
            votes += vote
        weights[k] = sigmoid(total / votes)
    return weights


@inlined
def _gaze(outputs: np.ndarray, axis: complex, mirrored: bool) -> tuple[float, float, float]:
    """Return the unit vector along which an eye looks, with the roll of its window added."""
    across = -outputs[_GAZE] if mirrored else outputs[_GAZE]
    in_image = complex(across, outputs[_GAZE + 1]) * axis / abs(axis)
    depth = outputs[_GAZE + 2]
    length = np.sqrt(in_image.real**2 + in_image.imag**2 + depth**2) + 1e-12
    return in_image.real / length, in_image.imag / length, depth / length


@inlined
def _state_gaze(
    outputs: np.ndarray, axis: complex, mirrored: bool, rotation: np.ndarray, close_up: complex
) -> tuple[float, float, float]:
    """Return the same from an eye's state, which also draws on the head's rotation and the close-up's x and y."""
    roll = axis / abs(axis)
    head = -complex(rotation[0, 2], rotation[1, 2]) * roll.conjugate()
    across = (-outputs[_STATE_GAZE] if mirrored else outputs[_STATE_GAZE]) + outputs[_HEAD_SHARE] * head.real
    down = outputs[_STATE_GAZE + 1] + outputs[_HEAD_SHARE + 1] * head.imag
    down += _CLOSE_UP_SHARE * ((close_up * roll.conjugate()).imag / _CLOSE_UP_GAIN - down)
    in_image = complex(across, down) * roll
    return in_image.real, in_image.imag, -np.sqrt(max(1 - across**2 - down**2, 0.0))


@inlined
def _closure_logit(state: np.ndarray, other: np.ndarray) -> float:
    """Return the logit that an eye is shut, given its state's outputs and the other eye's."""
    logit = state[_STATE_CLOSURE]
    narrow = ramp(logit, _NARROW_LOGITS[0], _NARROW_LOGITS[1])
    alone = ramp(logit - other[_STATE_CLOSURE], _WINK_LEADS[0], _WINK_LEADS[1])
    return logit + _WINK_LOGIT * narrow * alone * sigmoid(other[_STATE_VISIBLE])


@kernel
def _join(
    outputs: tuple[np.ndarray, ...], axes: tuple[complex, ...], eyes: tuple[tuple, ...], visibility: np.ndarray
) -> tuple[np.ndarray, ...]:
    rotation = _head_rotation(outputs[FACE], axes[FACE])
    share = ramp(rotation[2, 2], _PROFILE, _TURNED)
    gaze, closure = np.empty((2, 3)), np.empty(2)
    for eye in range(2):
        view = RIGHT_EYE + eye
        state, state_axis = eyes[eye]
        coarse = _gaze(outputs[view], axes[view], view == LEFT_EYE)
        fine = _state_gaze(state, state_axis, view == LEFT_EYE, rotation, complex(coarse[0], coarse[1]))
        for k in range(3):
            gaze[eye, k] = share * fine[k] + (1 - share) * coarse[k]
        length = np.sqrt(gaze[eye, 0] ** 2 + gaze[eye, 1] ** 2 + gaze[eye, 2] ** 2) + 1e-12
        for k in range(3):
            gaze[eye, k] /= length
        logit = _closure_logit(state, eyes[1 - eye][0])
        closure[eye] = sigmoid(share * logit + (1 - share) * outputs[view][_CLOSURE])
    return rotation, _expression(outputs, visibility), gaze, closure


def appearance(prior: Prior) -> Appearance:
    """Return the appearance of a prior that has its close-ups and its eyes' states."""
    right, left = prior.eyes
    eyes = (right.outputs, right.axis), (left.outputs, left.axis)
    return Appearance(*_join(prior.views.outputs, prior.views.axes, eyes, prior.visibility))
