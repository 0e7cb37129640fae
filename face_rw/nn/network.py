"""Loads the shipped models, and runs their small convolutional networks on one core."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

import numpy as np

from face_rw.nn.jit import inline, kernel
from face_rw.nn.simd import LANES, TILE, convolve_tile, prefetch

FORMAT_VERSION = 1
MODELS = Path(__file__).parents[1] / 'models'

#: A row for each layer (size, stride, pad, residual, dense, channels, start of its numbers), and the numbers.
Network = tuple[np.ndarray, np.ndarray]


@cache
def model_file(name: str) -> dict[str, np.ndarray]:
    """Return the arrays of a shipped model."""
    with np.load(MODELS / f'{name}.npz') as file:
        if file['format_version'] != FORMAT_VERSION:
            raise ValueError(f'{name}.npz has format {file["format_version"]}, but this release reads {FORMAT_VERSION}')
        return dict(file)


def pack(arrays: dict[str, np.ndarray], name: str) -> Network:
    """Lay out a network's (size, size, in, out) weights as ``run`` reads them.

    The bias comes first, and for a convolution 16 outputs at a time.
    """
    table: list[list[int]] = []
    blocks, start = [], 0
    for i, layer in enumerate(arrays[f'{name}.layers']):
        bias = arrays[f'{name}.bias{i}']
        rows = np.vstack([bias, arrays[f'{name}.weight{i}'].reshape(-1, len(bias))])
        rows = np.pad(rows, ((0, 0), (0, -len(bias) % LANES)))
        # Unpadded layers after padded ones see all of their input at once.
        dense = not layer[2] and bool(table) and bool(table[0][2])
        blocks.append((rows if dense else rows.reshape(len(rows), -1, LANES).transpose(1, 0, 2)).ravel())
        table.append([*layer, dense, rows.shape[1], start])
        start += rows.size
    # A vector that straddles two cache lines costs two loads.
    room = np.empty(start + LANES, np.float32)
    numbers = room[-room.ctypes.data % 64 // 4 :][:start]
    numbers[:] = np.concatenate(blocks)
    return np.array(table, np.int64), numbers


@cache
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
    out = np.empty((places + TILE, channels), np.float32)
    corner = np.zeros(places + TILE, np.int64)
    for row in range(height):
        for column in range(width):
            corner[row * width + column] = (row * line + column * x.shape[2]) * stride
    for first in range(0, channels, LANES):
        for p in range(0, places, TILE):
            convolve_tile(x, corner[p:], size, line, span, numbers, at, out, p * channels + first, channels)
        at += (size * span + 1) * LANES
    return out[:places].reshape(height, width, channels)


@inline
def _dense(x: np.ndarray, numbers: np.ndarray, channels: int) -> np.ndarray:
    """Return a dense layer's outputs. Most inputs are 0 after a ReLU, and their weights are never fetched."""
    live, count = np.zeros(len(x) + 9, np.int64), 0
    for k in range(len(x)):
        live[count] = k
        count += x[k] != 0
    out = numbers[:channels].copy()
    for n in range(0, count, 2):
        first, second = np.uint64((live[n] + 1) * channels), np.uint64((live[n + 1] + 1) * channels)
        a, b = x[live[n]], x[live[n + 1]] * np.float32(n + 1 < count)
        for i in range(0, channels, LANES):
            prefetch(numbers, (live[n + 4] + 1) * channels + i)
            prefetch(numbers, (live[n + 5] + 1) * channels + i)
        for i in range(channels):
            out[i] += a * numbers[first + np.uint64(i)] + b * numbers[second + np.uint64(i)]
    return out


@kernel
def run(network: Network, x: np.ndarray) -> np.ndarray:
    """Return a network's (h', w', outputs) for a contiguous float32 (h, w, c), outputs padded to a multiple of 16."""
    table, numbers = network
    for layer in range(len(table)):
        size, stride, pad, residual, dense, channels, start = table[layer]
        if dense:
            y = _dense(x.ravel(), numbers[start:], channels).reshape(1, 1, channels)
        else:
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
