"""The pixels of a part that are in view, kept on a small grid that lies turned in the image."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.nn.jit import inline, kernel

_OUTSIDE = np.float32(-9)


class Mask(NamedTuple):
    """The cell in row r and column c lies at the complex pixel ``origin + c * across + r * down``."""

    logits: np.ndarray  #: (rows, columns) float32 log odds that a cell is the part; negative along the rim
    seeds: np.ndarray  #: (rows, columns) bool: where the prior was sure, so that the walks had nothing to decide
    origin: complex
    across: complex
    down: complex

    def paint(self, canvas: np.ndarray, value: int) -> None:
        """Set the part's pixels of a (height, width) array to a value."""
        if canvas.dtype == np.uint8 and canvas.flags.c_contiguous:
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


@inline
def logit_at(logits: np.ndarray, start: int, columns: int, rows: int, x: float, y: float) -> np.float32:
    """Return the log odds between the cells of a grid that begins at ``start`` of a flat array."""
    if not (0 <= x < columns - 1 and 0 <= y < rows - 1):
        return _OUTSIDE
    cell, one, below = np.uint64(start + int(y) * columns + int(x)), np.uint64(1), np.uint64(columns)
    right, under = np.float32(x - int(x)), np.float32(y - int(y))
    top = logits[cell] + right * (logits[cell + one] - logits[cell])
    bottom = logits[cell + below] + right * (logits[cell + below + one] - logits[cell + below])
    return top + under * (bottom - top)


@kernel
def _paint(canvas: np.ndarray, value: int, logits: np.ndarray, origin: complex, across: complex, down: complex) -> None:
    """Paint where the log odds are positive. They are read at knots a cell apart, and are linear between those."""
    (rows, columns), flat, gap = logits.shape, logits.ravel(), max(int(abs(across)), 1)
    wide, tall = across * (columns - 1), down * (rows - 1)
    left = max(int(origin.real + min(wide.real, 0) + min(tall.real, 0)), 0)
    top = max(int(origin.imag + min(wide.imag, 0) + min(tall.imag, 0)), 0)
    right = min(int(origin.real + max(wide.real, 0) + max(tall.real, 0)) + 1, canvas.shape[1])
    bottom = min(int(origin.imag + max(wide.imag, 0) + max(tall.imag, 0)) + 1, canvas.shape[0])
    count, scale = max(right - left, 0) // gap + 2, 1 / (across.real**2 + across.imag**2)
    to_x, to_y = across.conjugate() * scale, down.conjugate() * scale
    above, below = np.empty(count, np.float32), np.empty(count, np.float32)
    for y in range(top - gap, bottom, gap):
        above, below = below, above
        for k in range(count):
            place = complex(left + k * gap, y + gap) - origin
            below[k] = logit_at(flat, 0, columns, rows, (place * to_x).real, (place * to_y).real)
        k = 0
        while k < count - 1 and y >= top:
            first = k
            while k < count - 1 and min(above[k], below[k], above[k + 1], below[k + 1]) > 0:
                k += 1
            whole = k > first
            k += not whole
            if whole or max(above[first], below[first], above[k], below[k]) > 0:
                for row in range(y, min(y + gap, bottom)):
                    run, share = canvas[row, left + first * gap : min(left + k * gap, right)], (row - y) / gap
                    start = above[first] + share * (below[first] - above[first])
                    slope = (above[k] + share * (below[k] - above[k]) - start) / gap
                    if whole:
                        for x in range(len(run)):
                            run[x] = value
                    else:
                        for x in range(len(run)):
                            if start + slope * x > 0:
                                run[x] = value
