"""Seeds, and the exact expectation of bounded random walks to them (eq. 4 to 6)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.image.layout import SURE
from face_rw.jit import kernel, subroutine

#: The first pixel inside a box's rim, the one after the last, and its columns. Unsigned, so that loops vectorise.
Span = tuple[np.uint64, np.uint64, np.uint64]
# The rows of ``build_graph``'s weights.
_RIGHT, _BELOW_LEFT, _BELOW, _BELOW_RIGHT = range(4)
_ONE = np.uint64(1)


class Seeds(NamedTuple):
    """For each pixel of ``Regions``."""

    sure: np.ndarray  #: bool: a walk that comes here ends here
    values: np.ndarray  #: float32 F of eq. 6: from -1, surely not the part, to 1


@kernel
def _clipped(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sure, values = np.empty(len(odds), np.bool_), np.empty_like(odds)
    for i in range(len(odds)):
        sure[i], values[i] = (
            abs(odds[i]) >= SURE,
            min(max(odds[i] * np.float32(1 / SURE), np.float32(-1)), np.float32(1)),
        )
    return sure, values


def select_seeds(odds: np.ndarray) -> Seeds:
    """Return the pixels where the prior's log odds leave no doubt, of the part or against it."""
    return Seeds(*_clipped(odds))


@subroutine
def _chances(
    weights: np.ndarray,
    sure: np.ndarray,
    values: np.ndarray,
    rest: float,
    span: Span,
    onward: np.ndarray,
    ended: np.ndarray,
) -> None:
    """Fill in each pixel's chance of a step for each unit of weight, and its value times the chance of ending there."""
    first, end, down = span
    for i in range(first, end):
        total = (
            weights[_BELOW_RIGHT, i - down - _ONE] + weights[_BELOW, i - down] + weights[_BELOW_LEFT, i - down + _ONE]
        )
        total += weights[_RIGHT, i - _ONE] + weights[_RIGHT, i]
        onward[i] = total + weights[_BELOW_LEFT, i] + weights[_BELOW, i] + weights[_BELOW_RIGHT, i]
    for i in range(first, end):
        onward[i] = np.float32(not sure[i]) / (rest + onward[i])
    for i in range(first, end):
        ended[i] = values[i] * (onward[i] * rest + np.float32(sure[i]))


@subroutine
def _step(
    weights: np.ndarray, onward: np.ndarray, ended: np.ndarray, span: Span, old: np.ndarray, new: np.ndarray
) -> None:
    """Fill in where walks end that may take one step more than those of ``old``."""
    first, end, down = span
    for i in range(first, end):
        left, up, right = i - down - _ONE, i - down, i - down + _ONE
        total = weights[_BELOW_RIGHT, left] * old[left] + weights[_BELOW, up] * old[up]
        total += weights[_BELOW_LEFT, right] * old[right]
        new[i] = total + weights[_RIGHT, i - _ONE] * old[i - _ONE] + weights[_RIGHT, i] * old[i + _ONE]
    for i in range(first, end):
        left, under, right = i + down - _ONE, i + down, i + down + _ONE
        total = weights[_BELOW_LEFT, i] * old[left] + weights[_BELOW, i] * old[under]
        new[i] = ended[i] + onward[i] * (new[i] + total + weights[_BELOW_RIGHT, i] * old[right])


@kernel
def random_walk(
    weights: np.ndarray, boxes: np.ndarray, sure: np.ndarray, values: np.ndarray, rests: np.ndarray, steps: int
) -> np.ndarray:
    """Return S of eq. 6 for each pixel: the mean, over all walks from it, of the value where the walk ends.

    A step goes along an edge with a chance in proportion to its weight (eq. 4). A walk ends at a seed, after ``steps``,
    or where it is, as if by an edge whose weight is the part's ``rests``. The rim of each box must be seeds.
    """
    # The last step's values and this one's take turns in two rows.
    turns, onward, ended = np.empty((2, len(values)), np.float32), np.empty_like(values), np.empty_like(values)
    for i in range(len(values)):
        turns[0, i] = turns[1, i] = values[i]
    for part in range(len(boxes)):
        start, columns, rows = boxes[part]
        span = np.uint64(start + columns + 1), np.uint64(start + columns * (rows - 1) - 1), np.uint64(columns)
        _chances(weights, sure, values, rests[part], span, onward, ended)
        for step in range(steps):
            _step(weights, onward, ended, span, turns[step % 2], turns[1 - step % 2])
    return turns[steps % 2]
