"""The order in which the engine reads 8-bit weights, and the limit that keeps its 16-bit sums from overflowing."""

from __future__ import annotations

import numpy as np

from face_rw.jit.products import WORD
from face_rw.jit.tiles import FINE_BITS, LANES, STEP, WORDS

#: Neither the positive nor the negative weights of a group may add up to more, for 255 × 128 just fits 16 bits.
MAX_GROUP_SUM = 128


def whole_lanes(channels: int) -> int:
    """Return how many channels are stored for a layer: a whole number of lanes."""
    return -(-channels // LANES) * LANES


def in_passes(weights: np.ndarray) -> list[np.ndarray]:
    """Return int8 weights as they are, and fine ones, int16, as their high and their low part."""
    if weights.dtype == np.int8:
        return [weights]
    high = (weights.astype(int) + (1 << FINE_BITS - 1)) >> FINE_BITS
    return [high, weights - (high << FINE_BITS)]


def in_steps(weights: np.ndarray, first: bool) -> np.ndarray:
    """Return (height, width, in, out) weights as (height, steps, WORDS, WORD, out), with zeros where a row falls short.

    The ``first`` layer's input is the one tensor whose channels are not filled up to whole lanes.
    """
    height, _, channels, outputs = weights.shape
    spare = 0 if first else whole_lanes(channels) - channels
    rows = np.pad(weights, ((0, 0), (0, 0), (0, spare), (0, 0))).reshape(height, -1, outputs)
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % STEP), (0, 0))).reshape(height, -1, WORDS, WORD, outputs)


def in_groups(weights: np.ndarray, first: bool, dense: bool) -> np.ndarray:
    """Return (height, width, in, out) weights as (groups, members, out): those whose products are summed in 16 bits.

    A dense layer's groups are pairs. A convolution's take a pair from each word of a step, which saves AVX2 a third
    of its time.
    """
    words = 1 if dense else WORDS
    outputs = weights.shape[3]
    pairs = in_steps(weights, first).reshape(-1, words, 2, 2, outputs)
    return pairs.transpose(0, 2, 1, 3, 4).reshape(-1, 2 * words, outputs)


def largest_group(groups: np.ndarray) -> np.ndarray:
    """Return for each output the most that the weights of one sign add up to in a group."""
    return np.maximum(np.maximum(groups, 0).sum(1), -np.minimum(groups, 0).sum(1)).max(0)
