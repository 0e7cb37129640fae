"""Seeds, and the exact expectation of bounded random walks to them (eq. 4 to 6)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.image.layout import SURE
from face_rw.nn.jit import kernel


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


@kernel
def random_walk(
    weights: np.ndarray, boxes: np.ndarray, sure: np.ndarray, values: np.ndarray, rests: np.ndarray, steps: int
) -> np.ndarray:
    """Return S of eq. 6 for each pixel: the mean, over all walks from it, of the value where the walk ends.

    A step goes along an edge with a chance in proportion to its weight (eq. 4). A walk ends at a seed, after ``steps``,
    or where it is, as if by an edge whose weight is the part's ``rests``. The rim of each box must be seeds.
    """
    # The last step's values and this one's take turns in two rows. Indices are unsigned, so that the loops vectorise.
    turns, onward, ended = np.empty((2, len(values)), np.float32), np.empty_like(values), np.empty_like(values)
    for i in range(len(values)):
        turns[0, i] = turns[1, i] = values[i]
    one, right, below_left, below, below_right = np.uint64(1), weights[0], weights[1], weights[2], weights[3]
    for part in range(len(boxes)):
        start, columns, rows = boxes[part]
        first, end, down = (
            np.uint64(start + columns + 1),
            np.uint64(start + columns * (rows - 1) - 1),
            np.uint64(columns),
        )
        for i in range(first, end):
            total = below_right[i - down - one] + below[i - down] + below_left[i - down + one] + right[i - one]
            total += right[i] + below_left[i] + below[i] + below_right[i]
            share = np.float32(not sure[i]) / (rests[part] + total)
            onward[i], ended[i] = share, values[i] * (share * rests[part] + np.float32(sure[i]))
        for step in range(steps):
            old, new = turns[step % 2], turns[1 - step % 2]
            for i in range(first, end):
                up, on = i - down, i + down
                total = (
                    below_right[up - one] * old[up - one] + below[up] * old[up] + below_left[up + one] * old[up + one]
                )
                total += right[i - one] * old[i - one] + right[i] * old[i + one]
                total += below_left[i] * old[on - one] + below[i] * old[on] + below_right[i] * old[on + one]
                new[i] = ended[i] + onward[i] * total
    return turns[steps % 2]
