"""The pixels of a part that are in view, kept on a small grid that lies turned in the image."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.nn.jit import exact_kernel, pasted
from face_rw.nn.simd import fill, load_word, trailing_zeros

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

    def edges(self) -> list[np.ndarray]:
        """Return the closed edges of its pieces and holes, each as (n, 2) pixels, to within half a cell."""
        inside = (cv2.resize(self.logits, None, fx=2, fy=2) > 0).view(np.uint8)
        to_image = np.array((self.across, self.down)) / 2
        corner = self.origin - to_image.sum() / 2
        lines = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_TC89_L1)[0]
        return [(corner + (line[:, 0] * to_image).sum(1)).view(float).reshape(-1, 2) for line in lines]


@pasted
def _mixed_squares(logits: np.ndarray) -> np.ndarray:
    """Return a byte for each cell that is not 0 if the square of four cells from it on has both signs."""
    flat, columns = logits.ravel(), logits.shape[1]
    mixed, below = np.zeros(len(flat) + 4, np.uint8), flat[columns:]
    for i in range(len(below) - 1):
        inside = flat[i] > 0
        mixed[i] = (inside ^ (flat[i + 1] > 0)) | (inside ^ (below[i] > 0)) | (inside ^ (below[i + 1] > 0))
    return mixed


@pasted
def _flip_crossings(flips: np.ndarray, start: complex, end: complex, width: int) -> None:
    """Flip the bit of the first pixel to the right of a piece of edge, in each row that it crosses."""
    upper, lower = (start, end) if start.imag < end.imag else (end, start)
    slope = (lower.real - upper.real) / (lower.imag - upper.imag)
    for y in range(max(int(np.ceil(upper.imag)), 0), min(int(np.ceil(lower.imag)), len(flips))):
        x = min(max(int(np.ceil(upper.real + slope * (y - upper.imag))), 0), width)
        flips[y, x // _BITS] ^= np.uint64(1) << np.uint64(x % _BITS)


@exact_kernel
def _paint(canvas: np.ndarray, value: int, logits: np.ndarray, origin: complex, across: complex, down: complex) -> None:
    """Paint where the log odds are positive: marching squares find the edge, and rows are filled between crossings."""
    rows, columns = logits.shape
    wide, tall = across * (columns - 1), down * (rows - 1)
    left = max(int(origin.real + min(wide.real, 0) + min(tall.real, 0)), 0)
    top = max(int(origin.imag + min(wide.imag, 0) + min(tall.imag, 0)), 0)
    width = min(int(origin.real + max(wide.real, 0) + max(tall.real, 0)) + 1, canvas.shape[1]) - left
    height = min(int(origin.imag + max(wide.imag, 0) + max(tall.imag, 0)) + 1, canvas.shape[0]) - top
    if width <= 0 or height <= 0:
        return
    flips, mixed = np.zeros((height, width // _BITS + 1), np.uint64), _mixed_squares(logits)
    corner, cell = origin - complex(left, top), -1
    while cell + 1 < logits.size:
        cell += 1
        if not load_word(mixed, cell):
            cell += 3
        elif mixed[cell] and cell % columns < columns - 1:
            row, column, start, begun = cell // columns, cell % columns, 0j, False
            for side in range(4):
                x, y = column + _SIDES[side, 0], row + _SIDES[side, 1]
                next_x, next_y = column + _SIDES[side, 2], row + _SIDES[side, 3]
                if (logits[y, x] > 0) != (logits[next_y, next_x] > 0):
                    share = logits[y, x] / (logits[y, x] - logits[next_y, next_x])
                    point = corner + across * (x + share * (next_x - x)) + down * (y + share * (next_y - y))
                    if begun:
                        _flip_crossings(flips, start, point, width)
                    start, begun = point, not begun
    for y in range(height):
        first, inside = 0, False
        for word in range(flips.shape[1]):
            bits = flips[y, word]
            while bits:
                x = word * _BITS + trailing_zeros(bits)
                if inside:
                    fill(canvas, (top + y) * canvas.shape[1] + left + first, x - first, value)
                first, inside, bits = x, not inside, bits & (bits - np.uint64(1))
