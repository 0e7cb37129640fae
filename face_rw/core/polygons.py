"""Fills closed outlines to the pixel. OpenCV's fill takes every pixel that an edge touches, and swells a thin part."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from face_rw.jit import exact_kernel, inlined
from face_rw.jit.simd import fill, trailing_zeros

_BITS = 64


def segments(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the (n, 2) complex ends of the straight pieces between two sets of (n, 2) pixels."""
    return np.ascontiguousarray(np.concatenate((starts, ends), 1), float).view(complex)


def fill_outline(canvas: np.ndarray, pieces: np.ndarray, value: int) -> None:
    """Set the pixels of a (height, width) array whose centres lie inside an outline, which may have holes.

    ``pieces`` are its straight pieces as (n, 2) finite complex ends, in any order.
    """
    paint_with(fill_pieces, canvas, value, pieces)


def paint_with(painter: Callable[..., None], canvas: np.ndarray, value: int, *shape: object) -> None:
    """Call ``painter(canvas, value, *shape)``, a kernel that takes only plain uint8, for any (height, width) array."""
    if canvas.dtype == np.uint8 and canvas.ndim == 2 and canvas.flags.carray:
        painter(canvas, value, *shape)
    else:
        inside = np.zeros(canvas.shape[:2], np.uint8)
        painter(inside, 1, *shape)
        canvas[inside.view(bool)] = value


@inlined
def _pixel_after(place: float, low: int, high: int) -> int:
    """Return the first whole pixel at or after a place, held between two limits."""
    return min(max(int(np.ceil(place)), low), high)


@inlined
def _flip_crossings(start: complex, end: complex, left: int, right: int, top: int, flips: np.ndarray) -> None:
    """In each row that a piece crosses, flip the bit of the first pixel to its right."""
    upper, lower = (start, end) if start.imag < end.imag else (end, start)
    slope = (lower.real - upper.real) / (lower.imag - upper.imag + 1e-300)
    bottom = top + len(flips)
    for y in range(_pixel_after(upper.imag, top, bottom), _pixel_after(lower.imag, top, bottom)):
        x = _pixel_after(upper.real + slope * (y - upper.imag), left, right) - left
        flips[y - top, x // _BITS] ^= np.uint64(1) << np.uint64(x % _BITS)


@exact_kernel
def fill_pieces(canvas: np.ndarray, value: int, pieces: np.ndarray) -> None:
    """Do what ``fill_outline`` does, on a contiguous uint8 canvas."""
    if not len(pieces):
        return
    height, width = canvas.shape
    low_x = low_y = np.inf
    high_x = high_y = -np.inf
    for end in pieces.ravel():
        low_x, high_x = min(low_x, end.real), max(high_x, end.real)
        low_y, high_y = min(low_y, end.imag), max(high_y, end.imag)
    left, right = _pixel_after(low_x, 0, width), _pixel_after(high_x, 0, width)
    top, bottom = _pixel_after(low_y, 0, height), _pixel_after(high_y, 0, height)
    if right <= left or bottom <= top:
        return
    flips = np.zeros((bottom - top, (right - left) // _BITS + 1), np.uint64)
    for k in range(len(pieces)):
        _flip_crossings(pieces[k, 0], pieces[k, 1], left, right, top, flips)
    for row in range(len(flips)):
        first = 0
        inside = False
        for word in range(flips.shape[1]):
            bits = flips[row, word]
            while bits:
                x = word * _BITS + trailing_zeros(bits)
                if inside:
                    fill(canvas, (top + row) * width + left + first, x - first, value)
                first = x
                inside = not inside
                # Clears the lowest bit that is set.
                bits &= bits - np.uint64(1)
