"""The pixels of a part that are in view, kept on a small grid that lies turned in the image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core.polygons import fill_pieces, paint_with
from face_rw.jit import exact_kernel, inlined
from face_rw.jit.simd import load_word

# A square's four sides, clockwise from the top, each as the column and the row of its first end and of its second.
# Two squares name the side that they share alike, so that they find the very same point on it.
_SIDES = np.array([(0, 0, 1, 0), (1, 0, 1, 1), (0, 1, 1, 1), (0, 0, 0, 1)])


class Mask(NamedTuple):
    """The cell in row r and column c lies at the complex pixel ``origin + c * across + r * down``."""

    logits: np.ndarray  #: (rows, columns) float32, that a cell is the part; negative along the rim
    seeds: np.ndarray  #: (rows, columns) bool: where the prior was sure, so that the walks had nothing to decide
    origin: complex
    across: complex
    down: complex

    def paint(self, canvas: np.ndarray, value: int) -> None:
        """Set the part's pixels of a (height, width) array to a value."""
        paint_with(_paint, canvas, value, self.logits, self.origin, self.across, self.down)

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        """Return whether the nearest cell to each of (n,) complex pixels is the part's."""
        offsets = (pixels - self.origin) / (self.across.conjugate() * self.down).imag
        columns = -(offsets * self.down.conjugate()).imag
        rows = (offsets * self.across.conjugate()).imag
        # The rim is negative, so what lies outside it is not the part's either.
        cells = np.ravel_multi_index(np.rint([rows, columns]).astype(int), self.logits.shape, mode='clip')  # type: ignore[call-overload]
        return self.logits.take(cells) > 0

    def edge(self) -> np.ndarray:
        """Return the edges of the part and of its holes as short straight pieces: (n, 2) complex ends, in no order."""
        return _marching_squares(self.logits, self.origin, self.across, self.down)


@inlined
def _mixed_squares(logits: np.ndarray) -> np.ndarray:
    """Return a byte for each cell that is not 0 if the square of four cells from it on has both signs."""
    flat = logits.ravel()
    below = flat[logits.shape[1] :]
    # Four more, since they are read a word at a time.
    mixed = np.zeros(len(flat) + 4, np.uint8)
    for i in range(len(below) - 1):
        inside = flat[i] > 0
        mixed[i] = (inside ^ (flat[i + 1] > 0)) | (inside ^ (below[i] > 0)) | (inside ^ (below[i + 1] > 0))
    return mixed


@exact_kernel
def _marching_squares(logits: np.ndarray, origin: complex, across: complex, down: complex) -> np.ndarray:
    mixed = _mixed_squares(logits)
    squares = 0
    for flag in mixed:
        squares += flag
    pieces = np.empty((2 * squares, 2), np.complex128)
    columns = logits.shape[1]
    ends = 0
    cell = -1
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
                    # Logits that are not finite give NaN, and no index may be made of that.
                    share = share if share >= 0 else 0.5
                    place = across * (x + share * (next_x - x)) + down * (y + share * (next_y - y))
                    pieces[ends // 2, ends % 2] = origin + place
                    ends += 1
    return pieces[: ends // 2]


@exact_kernel
def _paint(canvas: np.ndarray, value: int, logits: np.ndarray, origin: complex, across: complex, down: complex) -> None:
    fill_pieces(canvas, value, _marching_squares(logits, origin, across, down))
