"""Seeds, and the exact expectation of bounded random walks to them (eq. 4 to 6)."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.image.graph import BELOW, BELOW_LEFT, BELOW_RIGHT, RIGHT
from face_rw.image.layout import SURE
from face_rw.jit import kernel, subroutine
from face_rw.nn.network import model_file

#: What ``training/walk.py`` settled for one part.
SETTINGS = np.dtype(
    [
        ('cost_beta', 'f4'),  # weighs eq. 9's cost in an edge's weight
        ('level_beta', 'f4'),  # weighs the edge's step in level
        ('hue_beta', 'f4'),  # weighs its step in hue
        ('rest', 'f4'),  # the weight of an edge by which a walk ends where it is
        ('prior_weight', 'f4'),  # of the prior's logit in the posterior's
        ('walk_weight', 'f4'),  # of the walks' S
        ('bias', 'f4'),
    ],
    align=True,
)
#: The first pixel inside a box's rim, the one after the last, and its columns. Unsigned, so that loops vectorise.
Span = tuple[np.uint64, np.uint64, np.uint64]
_ONE = np.uint64(1)


class Seeds(NamedTuple):
    """For each pixel of ``Regions``."""

    sure: np.ndarray  #: bool: a walk that comes here ends here
    values: np.ndarray  #: float32 F of eq. 6: from -1, surely not the part, to 1


@cache
def walk_settings(fine: bool) -> tuple[np.ndarray, int]:
    """Return each part's ``SETTINGS`` and the walks' steps, for a graph at the crops' resolution or at twice that."""
    model, row = model_file('walk'), int(fine)
    table = np.column_stack([model[name][row] for name in ('betas', 'rests', 'trust')])
    return np.array([tuple(part) for part in table], SETTINGS), int(model['steps'][row])


@kernel
def _clipped(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sure, values = np.empty(len(logits), np.bool_), np.empty_like(logits)
    for i in range(len(logits)):
        sure[i] = abs(logits[i]) >= SURE
        values[i] = min(max(logits[i] * np.float32(1 / SURE), np.float32(-1)), np.float32(1))
    return sure, values


def select_seeds(logits: np.ndarray) -> Seeds:
    """Return the pixels of which the prior is sure, for the part or against it."""
    return Seeds(*_clipped(logits))


@subroutine
def _step_probabilities(
    weights: np.ndarray,
    sure: np.ndarray,
    values: np.ndarray,
    rest: float,
    span: Span,
    onward: np.ndarray,
    ended: np.ndarray,
) -> None:
    """Fill in each pixel's probability of a step per unit of weight, and its value times that of ending there."""
    first, end, down = span
    for i in range(first, end):
        total = weights[BELOW_RIGHT, i - down - _ONE] + weights[BELOW, i - down] + weights[BELOW_LEFT, i - down + _ONE]
        total += weights[RIGHT, i - _ONE] + weights[RIGHT, i]
        onward[i] = total + weights[BELOW_LEFT, i] + weights[BELOW, i] + weights[BELOW_RIGHT, i]
    for i in range(first, end):
        onward[i] = np.float32(0) if sure[i] else np.float32(1) / (rest + onward[i])
    for i in range(first, end):
        ended[i] = values[i] * (np.float32(1) if sure[i] else onward[i] * rest)


@subroutine
def _step(
    weights: np.ndarray, onward: np.ndarray, ended: np.ndarray, span: Span, old: np.ndarray, new: np.ndarray
) -> None:
    """Fill in where walks end that may take one step more than those of ``old``."""
    first, end, down = span
    for i in range(first, end):
        left, up, right = i - down - _ONE, i - down, i - down + _ONE
        total = weights[BELOW_RIGHT, left] * old[left] + weights[BELOW, up] * old[up]
        total += weights[BELOW_LEFT, right] * old[right]
        new[i] = total + weights[RIGHT, i - _ONE] * old[i - _ONE] + weights[RIGHT, i] * old[i + _ONE]
    for i in range(first, end):
        left, under, right = i + down - _ONE, i + down, i + down + _ONE
        total = weights[BELOW_LEFT, i] * old[left] + weights[BELOW, i] * old[under]
        new[i] = ended[i] + onward[i] * (new[i] + total + weights[BELOW_RIGHT, i] * old[right])


@kernel
def random_walk(
    weights: np.ndarray, boxes: np.ndarray, sure: np.ndarray, values: np.ndarray, settings: np.ndarray, steps: int
) -> np.ndarray:
    """Return S of eq. 6 for each pixel: the mean, over all walks from it, of the value where the walk ends.

    A step goes along an edge with a probability in proportion to its weight (eq. 4). A walk ends at a seed, after
    ``steps``, or where it is, by the ``rest`` of its part's ``SETTINGS``. The rim of each box must be seeds.
    """
    # The last step's values and this one's take turns in two rows.
    turns = np.empty((2, len(values)), np.float32)
    onward, ended = np.empty_like(values), np.empty_like(values)
    for i in range(len(values)):
        turns[0, i] = turns[1, i] = values[i]
    for part in range(len(boxes)):
        box = boxes[part]
        start, columns, rows = box.start, box.columns, box.rows
        span = np.uint64(start + columns + 1), np.uint64(start + columns * (rows - 1) - 1), np.uint64(columns)
        _step_probabilities(weights, sure, values, settings[part].rest, span, onward, ended)
        for step in range(steps):
            _step(weights, onward, ended, span, turns[step % 2], turns[1 - step % 2])
    return turns[steps % 2]
