"""The pixels of a part that are in view, kept on a small grid that lies turned in the image."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.nn.jit import kernel, pasted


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


@pasted
def _read_line(logits: np.ndarray, start: complex, step: complex, work: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with the log odds at even steps through the grid. Past the rim they are the rim's.

    Three loops, of which the first and the last vectorise. ``work`` is (7, len(out)) float32.
    """
    (rows, columns), flat, zero = logits.shape, logits.ravel(), np.float32(0)
    x0, y0, dx, dy = np.float32(start.real), np.float32(start.imag), np.float32(step.real), np.float32(step.imag)
    for k in range(len(out)):
        x = min(max(x0 + np.float32(k) * dx, zero), np.float32(columns - 1.001))
        y = min(max(y0 + np.float32(k) * dy, zero), np.float32(rows - 1.001))
        column, row = np.float32(np.int32(x)), np.float32(np.int32(y))
        work[0, k], work[1, k], work[2, k] = x - column, y - row, row * np.float32(columns) + column
    for k in range(len(out)):
        cell, one, below = np.uint64(np.uint32(np.int32(work[2, k]))), np.uint64(1), np.uint64(columns)
        work[3, k], work[4, k], work[5, k], work[6, k] = (
            flat[cell],
            flat[cell + one],
            flat[cell + below],
            flat[cell + below + one],
        )
    for k in range(len(out)):
        top = work[3, k] + work[0, k] * (work[4, k] - work[3, k])
        out[k] = top + work[1, k] * (work[5, k] + work[0, k] * (work[6, k] - work[5, k]) - top)


@kernel
def _paint(canvas: np.ndarray, value: int, logits: np.ndarray, origin: complex, across: complex, down: complex) -> None:
    """Paint where the log odds are positive. They are read at knots a cell apart, and are linear between those."""
    (rows, columns), gap = logits.shape, max(int(abs(across)), 1)
    wide, tall = across * (columns - 1), down * (rows - 1)
    left = max(int(origin.real + min(wide.real, 0) + min(tall.real, 0)), 0)
    top = max(int(origin.imag + min(wide.imag, 0) + min(tall.imag, 0)), 0)
    right = min(int(origin.real + max(wide.real, 0) + max(tall.real, 0)) + 1, canvas.shape[1])
    bottom = min(int(origin.imag + max(wide.imag, 0) + max(tall.imag, 0)) + 1, canvas.shape[0])
    count, scale = max(right - left, 0) // gap + 2, 1 / (across.real**2 + across.imag**2)
    to_x, to_y = across.conjugate() * scale, down.conjugate() * scale
    above, below = np.empty(count, np.float32), np.empty(count, np.float32)
    step, fraction, work = gap * complex(to_x.real, to_y.real), np.float32(1 / gap), np.empty((7, count), np.float32)
    for y in range(top - gap, bottom, gap):
        above, below, place = below, above, complex(left, y + gap) - origin
        _read_line(logits, complex((place * to_x).real, (place * to_y).real), step, work, below)
        # Each knot has 0, 1 or 2 of its two ends inside. Between full knots all is inside, and is filled in runs.
        run_from, before, last_row = left, 0, min(y + gap, bottom)
        for k in range(count if y >= top else 0):
            inside = (above[k] > 0) + (below[k] > 0)
            x = min(left + k * gap, right)
            if inside + before == 0:
                run_from = x
            elif inside + before < 4 or k == count - 1:
                mixed_from = x if inside + before == 4 or k == 0 else min(left + (k - 1) * gap, right)
                for row in range(y, last_row):
                    line, share = np.uint64(row), np.float32(row - y) * fraction
                    for column in range(np.uint64(run_from), np.uint64(mixed_from)):
                        canvas[line, column] = value
                    start = above[k - 1] + share * (below[k - 1] - above[k - 1])
                    slope = (above[k] + share * (below[k] - above[k]) - start) * fraction
                    for column in range(mixed_from, x):
                        if start + slope * np.float32(column - mixed_from) > 0:
                            canvas[line, np.uint64(column)] = value
                run_from = x
            before = inside
