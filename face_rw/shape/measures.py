"""Named lengths on a pose-free face, in outer eye-corner distances (about 9 cm)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.scheme import (
    INNER_EYE_CORNERS,
    LEFT_OUTER_EYE,
    LOWER_LIP_BOTTOM,
    LOWER_LIP_TOP,
    MENTON,
    MIRROR,
    POINTS,
    RIGHT_BROW,
    RIGHT_EYE_CORNERS,
    RIGHT_INNER_EYE,
    RIGHT_LOWER_LID,
    RIGHT_MOUTH_CORNER,
    RIGHT_NOSTRIL,
    RIGHT_OUTER_EYE,
    RIGHT_UPPER_LID,
    UNDER_NOSE,
    UPPER_LIP_BOTTOM,
    UPPER_LIP_TOP,
)
from face_rw.jit import kernel

_X, _Y = range(2)


def _between(axis: int, start: ArrayLike, end: ArrayLike) -> np.ndarray:
    """Return the (68, 2) weights that give how far the mean of ``end`` lies past that of ``start`` on an axis."""
    weights = np.zeros((POINTS, 2))
    weights[np.ravel(end), axis] += 1 / np.size(end)
    weights[np.ravel(start), axis] -= 1 / np.size(start)
    return weights


def _height(upper: ArrayLike, lower: ArrayLike) -> np.ndarray:
    return _between(_Y, upper, lower)


def _width(right: int) -> np.ndarray:
    return _between(_X, right, MIRROR[right])


def _mirrored(weights: np.ndarray) -> np.ndarray:
    return weights[MIRROR] * (-1, 1)


_EYE_HEIGHT = _height(RIGHT_UPPER_LID, RIGHT_LOWER_LID)
_EYE_WIDTH = _between(_X, RIGHT_OUTER_EYE, RIGHT_INNER_EYE)
_BROW_RAISE = _height(RIGHT_BROW[1:], INNER_EYE_CORNERS)
_OUTER_BROW, _MID_BROW, _INNER_BROW = RIGHT_BROW[::2]
_CORNER = RIGHT_MOUTH_CORNER
# Each span is averaged over both sides: expressions are nearly symmetric, while noise and the errors of a turn are not.
# Most are heights, which a turn disturbs least. None uses the sides of the jaw, which follow the silhouette.
_SPANS = {
    'mouth_opening': _height(UPPER_LIP_BOTTOM, LOWER_LIP_TOP),
    'mouth_width': _width(_CORNER),
    # A smile draws the corners up toward the nose, and apart. The upper lip rises with them, so it is no reference.
    'smile': _width(_CORNER) / 2 - _height(UNDER_NOSE, _CORNER),
    'eye_height': _EYE_HEIGHT,
    'upper_lid_height': _height(RIGHT_UPPER_LID, RIGHT_EYE_CORNERS),
    'lower_lid_drop': _height(RIGHT_EYE_CORNERS, RIGHT_LOWER_LID),
    'inner_brow_height': _height(_INNER_BROW, INNER_EYE_CORNERS),
    'mid_brow_height': _height(_MID_BROW, INNER_EYE_CORNERS),
    'outer_brow_height': _height(RIGHT_BROW[:2], INNER_EYE_CORNERS),
    'brow_slope': _height(_INNER_BROW, _OUTER_BROW),
    'brow_arch': _height(_MID_BROW, [_OUTER_BROW, _INNER_BROW]),
    'brow_gap': _width(_INNER_BROW),
    'brow_to_lid': _height(RIGHT_BROW[2:4], RIGHT_UPPER_LID),
    'nose_length': _height(INNER_EYE_CORNERS, RIGHT_NOSTRIL),
    'nose_width': _width(RIGHT_NOSTRIL),
    'nostril_lift': _height(RIGHT_NOSTRIL, UNDER_NOSE),
    'nose_to_lip': _height(UNDER_NOSE, UPPER_LIP_TOP[1]),
    'eyes_to_lip': _height(INNER_EYE_CORNERS, UPPER_LIP_TOP[1]),
    'upper_lip_thickness': _height(UPPER_LIP_TOP, UPPER_LIP_BOTTOM),
    'lower_lip_thickness': _height(LOWER_LIP_TOP, LOWER_LIP_BOTTOM),
    'nose_to_corner': _height(UNDER_NOSE, _CORNER),
    'upper_lip_to_corner': _height(UPPER_LIP_BOTTOM[1], _CORNER),
    'corner_to_lower_lip': _height(_CORNER, LOWER_LIP_TOP[1]),
    'lip_to_chin': _height(LOWER_LIP_BOTTOM[1], MENTON),
    'nose_to_chin': _height(UNDER_NOSE, MENTON),
}
SPANS = tuple(_SPANS)
# Every length is a weighted sum of coordinates. The three that are given for each side come first, then the spans.
_SIDED = [side for weights in (_EYE_HEIGHT, _EYE_WIDTH, _BROW_RAISE) for side in (weights, _mirrored(weights))]
_WEIGHTS = np.array([*_SIDED, *((weights + _mirrored(weights)) / 2 for weights in _SPANS.values())])
_LENGTH_COUNT = len(_WEIGHTS)
# Few weights are not 0, so the kernel takes a list of those.
_TERM_LENGTHS, _TERM_POINTS, _TERM_AXES = np.array(np.nonzero(_WEIGHTS))
_TERM_WEIGHTS = _WEIGHTS[_TERM_LENGTHS, _TERM_POINTS, _TERM_AXES]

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


class Lengths(NamedTuple):
    """What is measured on a pose-free face."""

    expression: list[float]  #: in the order of ``EXPRESSION``
    spans: np.ndarray  #: in the order of ``SPANS``


@kernel
def _weighted_sums(frontal: np.ndarray) -> np.ndarray:
    """Return each length of ``_WEIGHTS``, once the outer eye corners are level and 1 apart."""
    level = 1 / (frontal[LEFT_OUTER_EYE] - frontal[RIGHT_OUTER_EYE] + 1e-12)
    sums = np.zeros(_LENGTH_COUNT)
    for k in range(len(_TERM_WEIGHTS)):
        point = frontal[_TERM_POINTS[k]] * level
        sums[_TERM_LENGTHS[k]] += _TERM_WEIGHTS[k] * (point.real if _TERM_AXES[k] == _X else point.imag)
    return sums


def _openness(height: float, width: float) -> float:
    return max(height, 0.0) / (abs(width) + 1e-9)


def measure(frontal: np.ndarray, resting_smile: float = 0.0) -> Lengths:
    """Return the lengths of 68 complex pose-free points. ``smile`` is counted from its value at rest."""
    sums = _weighted_sums(frontal)
    right_height, left_height, right_width, left_width, right_brow, left_brow = sums[: len(_SIDED)].tolist()
    spans = sums[len(_SIDED) :]
    opening, width, smile = spans[:3].tolist()
    eyes = _openness(right_height, right_width), _openness(left_height, left_width)
    return Lengths([*eyes, right_brow, left_brow, max(opening, 0.0), width, smile - resting_smile], spans)
