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
    arrived, spare = values.copy(), values.copy()
    for part in range(len(boxes)):
        start, columns, rows = boxes[part]
        first, count = start + columns + 1, columns * (rows - 2) - 2
        up, down = first - columns, first + columns
        # The edges to a pixel's eight neighbours, in reading order.
        a, b, c, d = weights[3, up - 1 :], weights[2, up:], weights[1, up + 1 :], weights[0, first - 1 :]
        e, f, g, h = weights[0, first:], weights[1, first:], weights[2, first:], weights[3, first:]
        onward, ended = np.empty(count, np.float32), np.empty(count, np.float32)
        seed, own, rest = sure[first:], values[first:], rests[part]
        for i in range(count):
            share = np.float32(not seed[i]) / (rest + a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i])
            onward[i], ended[i] = share, own[i] * (share * rest + np.float32(seed[i]))
        for step in range(steps):
            old, new = (arrived, spare[first:]) if (steps - step) % 2 == 0 else (spare, arrived[first:])
            above, level, below = old[up - 1 :], old[first - 1 :], old[down - 1 :]
            for i in range(count):
                total = a[i] * above[i] + b[i] * above[i + 1] + c[i] * above[i + 2] + d[i] * level[i]
                total += e[i] * level[i + 2] + f[i] * below[i] + g[i] * below[i + 1] + h[i] * below[i + 2]
                new[i] = ended[i] + onward[i] * total
    return arrived
