"""Cuts turned and scaled windows out of an image, at a cost that depends on the window alone."""

from __future__ import annotations

import numpy as np

from face_rw.jit import inline, kernel

# Three channels share one 64-bit word, so that one product weighs them all.
_LANE = 21
_ROUND = np.uint64(2048 * (1 + (1 << _LANE) + (1 << 2 * _LANE)))
# The proposal network sees the logarithm, which makes a change of light a mere offset.
_LOG = (np.log(np.arange(256) + 10.0) * 2 - 9).astype(np.float32)


@inline
def _packed(image: np.ndarray, row: int, column: int) -> np.uint64:
    y, x = np.uint64(row), np.uint64(column)
    # No branch for grey: with one, numba counts references to the image at every call.
    blue, green, red = image[y, x, 0], image[y, x, np.uint64(image.shape[2] >> 1)], image[y, x, np.uint64(image.shape[2] - 1)]
    return np.uint64(blue) | np.uint64(green) << np.uint64(_LANE) | np.uint64(red) << np.uint64(2 * _LANE)


@kernel
def sample(image: np.ndarray, centre: complex, axis: complex, mirrored: bool, out: np.ndarray) -> None:
    """Fill ``out`` (rows, columns, c) with a window of ``image`` (h, w, c); both uint8, c is 1 or 3.

    ``axis`` spans the columns. The image's edge is repeated beyond it. A window that shrinks the image
    much takes the mean of four spread pixels, which keeps out more noise than interpolation would.
    """
    rows, columns = out.shape[:2]
    down = 1j * axis / columns
    across = (-axis if mirrored else axis) / columns
    corner = centre - across * (columns - 1) / 2 - down * (rows - 1) / 2
    shrink = abs(across)
    spread = int(shrink / 2 + 0.5) if shrink > 3 else 1
    shift = (1 - spread) / 2
    last_x, last_y = image.shape[1] - 1, image.shape[0] - 1
    step_x, step_y = int(across.real * 65536), int(across.imag * 65536)
    for row in range(rows):
        start = corner + down * row
        x, y = int((start.real + shift) * 65536) + 512, int((start.imag + shift) * 65536) + 512
        for column in range(columns):
            x0, y0 = x >> 16, y >> 16
            x1, y1 = x0 + spread, y0 + spread
            if x0 < 0 or y0 < 0 or x1 > last_x or y1 > last_y:
                x0, x1 = min(max(x0, 0), last_x), min(max(x1, 0), last_x)
                y0, y1 = min(max(y0, 0), last_y), min(max(y1, 0), last_y)
            a, b = np.uint64(x >> 10 & 63), np.uint64(y >> 10 & 63)
            if spread > 1:
                a = b = np.uint64(32)
            top, bottom = _packed(image, y0, x0), _packed(image, y1, x0)
            top = (top << np.uint64(6)) + (_packed(image, y0, x1) - top) * a
            bottom = (bottom << np.uint64(6)) + (_packed(image, y1, x1) - bottom) * a
            word = (top << np.uint64(6)) + (bottom - top) * b + _ROUND
            out[row, column, 0] = word >> np.uint64(12)
            if image.shape[2] > 1:
                out[row, column, 1] = word >> np.uint64(12 + _LANE)
                out[row, column, 2] = word >> np.uint64(12 + 2 * _LANE)
            x += step_x
            y += step_y


@kernel
def grey(window: np.ndarray) -> np.ndarray:
    """Return the (rows, columns, 1) uint8 grey levels of a BGR or grey window."""
    if window.shape[2] == 1:
        return window
    out = np.empty((window.shape[0], window.shape[1], 1), np.uint8)
    source, flat = window.ravel(), out.ravel()
    for i in range(flat.size):
        flat[i] = (29 * source[3 * i] + 150 * source[3 * i + 1] + 77 * source[3 * i + 2] + 128) >> 8
    return out


@kernel
def standardise(window: np.ndarray, halve: bool) -> np.ndarray:
    """Return a square grey window as (n, n, 1) float32 of mean 0 and spread 1, at half size if asked."""
    side = window.shape[0] // 2 if halve else window.shape[0]
    out = np.empty((side, side, 1), np.float32)
    flat, source = out.ravel(), window.ravel()
    if halve:
        for row in range(side):
            top, bottom, line = source[4 * row * side:], source[(4 * row + 2) * side:], flat[row * side:]
            for i in range(side):
                line[i] = np.float32(top[2 * i] + top[2 * i + 1] + bottom[2 * i] + bottom[2 * i + 1]) * np.float32(0.25)
    else:
        for i in range(flat.size):
            flat[i] = source[i]
    total = square = np.float32(0)
    for i in range(flat.size):
        total += flat[i]
    mean = np.float32(total / flat.size)
    for i in range(flat.size):
        square += (flat[i] - mean) * (flat[i] - mean)
    gain = np.float32(1 / np.sqrt(square / flat.size + 2))
    for i in range(flat.size):
        flat[i] = (flat[i] - mean) * gain
    return out


@kernel
def logarithm(window: np.ndarray) -> np.ndarray:
    """Return a grey window as float32 log levels, from about -4 to 2."""
    out = np.empty(window.shape, np.float32)
    source, flat = window.ravel(), out.ravel()
    for i in range(flat.size):
        flat[i] = _LOG[source[i]]
    return out
