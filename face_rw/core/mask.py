"""The pixels of a part that are in view, kept on a small grid that lies turned in the image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.jit import exact_kernel, inlined
from face_rw.jit.simd import fill, load_word, trailing_zeros

# A square's four sides, clockwise from the top, each as the column and the row of its first end and of its second.
# Two squares name the side that they share alike, so that they find the very same point on it.
_SIDES = np.array([(0, 0, 1, 0), (1, 0, 1, 1), (0, 1, 1, 1), (0, 0, 0, 1)])
_BITS = 64


class Mask(NamedTuple):
    """The cell in row r and column c lies at the complex pixel ``origin + c * across + r * down``."""

    logits: np.ndarray  #: (rows, columns) float32 log odds that a cell is the part; negative along the rim
    seeds: np.ndarray  #: (rows, columns) bool: where the prior was sure, so that the walks had nothing to decide
    origin: complex
    across: complex
    down: complex

    def paint(self, canvas: np.ndarray, value: int) -> None:
        """Set the part's pixels of a (height, width) array to a value."""
        if canvas.dtype == np.uint8 and canvas.ndim == 2 and canvas.flags.carray:
            _paint(canvas, value, self.logits, self.origin, self.across, self.down)
        else:
            own = np.zeros(canvas.shape, np.uint8)
            self.paint(own, 1)
            canvas[own.view(bool)] = value

    def edge(self) -> np.ndarray:
        """Return the edges of the part and of its holes as short straight pieces: (n, 2) complex ends, in no order."""
        return _marching_squares(self.logits, self.origin, self.across, self.down)


@inlined
def _mixed_squares(logits: np.ndarray) -> np.ndarray:
    """Return a byte for each cell that is not 0 if the square of four cells from it on has both signs."""
    flat, columns = logits.ravel(), logits.shape[1]
    mixed, below = np.zeros(len(flat) + 4, np.uint8), flat[columns:]
    for i in range(len(below) - 1):
        inside = flat[i] > 0
        mixed[i] = (inside ^ (flat[i + 1] > 0)) | (inside ^ (below[i] > 0)) | (inside ^ (below[i + 1] > 0))
    return mixed


@exact_kernel
def _marching_squares(logits: np.ndarray, origin: complex, across: complex, down: complex) -> np.ndarray:
    mixed, columns, most = _mixed_squares(logits), logits.shape[1], 0
    for flag in mixed:
        most += 2 * flag
    pieces, ends, cell = np.empty((most, 2), np.complex128), 0, -1
    while cell + 1 < logits.size:
        cell += 1
        if not load_word(mixed, cell):
            cell += 3
        elif mixed[cell] and cell % columns < columns - 1:
            row, column = cell // columns, cell % columns
            for side in range(4):
                x, y = column + _SIDES[side, 0], row + _SIDES[side, 1]
                next_x, next_y = column + _SIDES[side, 2], row + _SIDES[side, 3]
                if (logits[y, x] > 0) != (logits[next_y, next_x] > 0):
                    share = logits[y, x] / (logits[y, x] - logits[next_y, next_x])
                    # Odds that are not finite give NaN, and no index may be made of that.
                    share = share if share >= 0 else 0.5
                    place = across * (x + share * (next_x - x)) + down * (y + share * (next_y - y))
                    pieces[ends // 2, ends % 2], ends = origin + place, ends + 1
    return pieces[: ends // 2]


@exact_kernel
def _paint(canvas: np.ndarray, value: int, logits: np.ndarray, origin: complex, across: complex, down: complex) -> None:
    """Paint where the log odds are positive, by filling each row between the places where it crosses their edge."""
    wide, tall = across * (logits.shape[1] - 1), down * (len(logits) - 1)
    left = max(int(origin.real + min(wide.real, 0) + min(tall.real, 0)), 0)
    top = max(int(origin.imag + min(wide.imag, 0) + min(tall.imag, 0)), 0)
    width = min(int(origin.real + max(wide.real, 0) + max(tall.real, 0)) + 1, canvas.shape[1]) - left
    height = min(int(origin.imag + max(wide.imag, 0) + max(tall.imag, 0)) + 1, canvas.shape[0]) - top
    if width <= 0 or height <= 0:
        return
    # A bit for each pixel of the box, flipped at the first one to the right of each crossing.
    flips = np.zeros((height, width // _BITS + 1), np.uint64)
    pieces = _marching_squares(logits, origin - complex(left, top), across, down)
    for k in range(len(pieces)):
        start, end = pieces[k, 0], pieces[k, 1]
        upper, lower = (start, end) if start.imag < end.imag else (end, start)
        slope = (lower.real - upper.real) / (lower.imag - upper.imag + 1e-300)
        for y in range(max(int(np.ceil(upper.imag)), 0), min(int(np.ceil(lower.imag)), height)):
            x = min(max(int(np.ceil(upper.real + slope * (y - upper.imag))), 0), width)
            flips[y, x // _BITS] ^= np.uint64(1) << np.uint64(x % _BITS)
    for y in range(height):
        first, inside = 0, False
        for word in range(flips.shape[1]):
            bits = flips[y, word]
            while bits:
                x = word * _BITS + trailing_zeros(bits)
                if inside:
                    fill(canvas, (top + y) * canvas.shape[1] + left + first, x - first, value)
                first, inside, bits = x, not inside, bits & (bits - np.uint64(1))
