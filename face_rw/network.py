"""Loads the shipped models, and runs their small convolutional networks on one core."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from face_rw.jit import inline, kernel
from face_rw.simd import LANES, add_product, load, store

FORMAT_VERSION = 1
MODELS = Path(__file__).parent / 'models'
# Places worked on at once: their sums and one row of weights fit AVX2's 16 registers.
_TILE = 5

#: A row for each layer (size, stride, pad, residual, channels, start of its numbers), and the numbers.
Network = tuple[np.ndarray, np.ndarray]


@lru_cache(maxsize=None)
def model_file(name: str) -> dict[str, np.ndarray]:
    """Return the arrays of a shipped model."""
    with np.load(MODELS / f'{name}.npz') as file:
        if file['format_version'] != FORMAT_VERSION:
            raise ValueError(f'{name}.npz has format {file["format_version"]}, but this release reads {FORMAT_VERSION}')
        return dict(file)


def pack(arrays: dict[str, np.ndarray], name: str) -> Network:
    """Lay out a network's (size, size, in, out) weights as ``run`` reads them: 16 outputs at a time, bias first."""
    table, blocks, start = [], [], 0
    for i, layer in enumerate(arrays[f'{name}.layers']):
        bias = arrays[f'{name}.bias{i}']
        rows = np.vstack([bias, arrays[f'{name}.weight{i}'].reshape(-1, len(bias))])
        rows = np.pad(rows, ((0, 0), (0, -len(bias) % LANES)))
        blocks.append(rows.reshape(len(rows), -1, LANES).transpose(1, 0, 2).ravel())
        table.append([*layer, rows.shape[1], start])
        start += rows.size
    # A vector that straddles two cache lines costs two loads.
    room = np.empty(start + LANES, np.float32)
    numbers = room[-room.ctypes.data % 64 // 4:][:start]
    numbers[:] = np.concatenate(blocks)
    return np.array(table, np.int64), numbers


@lru_cache(maxsize=None)
def shipped(file: str, name: str) -> Network:
    """Return a network of a shipped model."""
    return pack(model_file(file), name)


def chance(odds: float) -> float:
    """Return the probability that has these log odds."""
    return 1 / (1 + math.exp(-max(odds, -50)))


@inline
def _padded(x: np.ndarray, pad: int) -> np.ndarray:
    height, width, channels = x.shape
    out = np.zeros((height + 2 * pad, width + 2 * pad, channels), np.float32)
    for row in range(height):
        source, target = x[row].ravel(), out[row + pad, pad:].ravel()
        for i in range(width * channels):
            target[i] = source[i]
    return out


@inline
def _convolve(x: np.ndarray, numbers: np.ndarray, at: int, size: int, stride: int, channels: int) -> np.ndarray:
    height, width = (x.shape[0] - size) // stride + 1, (x.shape[1] - size) // stride + 1
    line, span, places = x.shape[1] * x.shape[2], size * x.shape[2], height * width
    out = np.empty((places + _TILE, channels), np.float32)
    corner = np.zeros(places + _TILE, np.int64)
    for row in range(height):
        for column in range(width):
            corner[row * width + column] = (row * line + column * x.shape[2]) * stride
    for first in range(0, channels, LANES):
        for p in range(0, places, _TILE):
            a = b = c = d = e = load(numbers, at)
            pa, pb, pc, pd, pe = corner[p], corner[p + 1], corner[p + 2], corner[p + 3], corner[p + 4]
            w = at + LANES
            for row in range(size):
                for i in range(row * line, row * line + span):
                    weights = load(numbers, w)
                    a = add_product(a, weights, x, pa + i)
                    b = add_product(b, weights, x, pb + i)
                    c = add_product(c, weights, x, pc + i)
                    d = add_product(d, weights, x, pd + i)
                    e = add_product(e, weights, x, pe + i)
                    w += LANES
            to = p * channels + first
            store(out, to, a)
            store(out, to + channels, b)
            store(out, to + 2 * channels, c)
            store(out, to + 3 * channels, d)
            store(out, to + 4 * channels, e)
        at += (size * span + 1) * LANES
    return out[:places].reshape(height, width, channels)


@kernel
def run(network: Network, x: np.ndarray) -> np.ndarray:
    """Return a network's (h', w', outputs) for a contiguous float32 (h, w, c), outputs padded to a multiple of 16."""
    table, numbers = network
    for layer in range(len(table)):
        size, stride, pad, residual, channels, start = table[layer]
        y = _convolve(_padded(x, pad) if pad else x, numbers, start, size, stride, channels)
        new, old = y.ravel(), x.ravel()
        if residual:
            for i in range(new.size):
                new[i] += old[i]
        if layer < len(table) - 1:
            for i in range(new.size):
                new[i] = max(new[i], np.float32(0))
        x = y
    return x
