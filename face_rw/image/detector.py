"""Finds faces: one network proposes windows all over an image pyramid, a second checks and straightens them."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from face_rw.image.layout import GLANCE, GLANCE_SPAN, PROPOSAL_FACE, PROPOSAL_STRIDE, PROPOSAL_WINDOW
from face_rw.image.sampling import Picture, cut, grey, logarithm, standardise
from face_rw.nn.jit import kernel
from face_rw.nn.network import Network, run, shipped
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.sweep import Sweep

#: A face's window: its centre and axis in pixels.
Window = tuple[complex, complex]

# The places across and down that a tile covers, and the log odds that each network asks of a face.
_TILE_COLUMNS, _TILE_ROWS = 15, 11
_LEAST_PROPOSAL, _LEAST_GLANCE = -0.5, -1.5
# At the finest level a pixel spans this share of the smallest face's width.
_FINEST = 0.075
# With no face in view, or one just lost, a frame's search takes this many tiles; a VGA frame has fewer.
_IDLE_TILES = 28
# While faces are followed, a proposal that came to nothing is not tried again for so many seconds,
# unless its log odds rise by this much: a print on a shirt would cost more than the face above it.
_RETRY, _BETTER_PROPOSAL = 1.0, 1.0


class Tile(NamedTuple):
    """A part of a pyramid level."""

    centre: complex
    step: float  # image pixels to one of the level's
    rows: int
    columns: int


def _levels(height: int, width: int, smallest_face: float, most_columns: int, most_rows: int) -> list[list[Tile]]:
    """Return the tiles of each level, finest first, none covering more places than given."""
    levels: list[list[Tile]] = []
    step = smallest_face * _FINEST
    while not levels or step * PROPOSAL_FACE < 1.7 * min(height, width):
        spans = []
        for side, most in ((width, most_columns), (height, most_rows)):
            places = max(int(side / step / PROPOSAL_STRIDE), 3)
            count = -(-places // most)
            each = -(-places // count)
            middles = (side - 1) / 2 + (np.arange(count) - (count - 1) / 2) * each * PROPOSAL_STRIDE * step
            spans.append([(middle, (each - 1) * PROPOSAL_STRIDE + PROPOSAL_WINDOW) for middle in middles.tolist()])
        levels.append([Tile(complex(x, y), step, rows, columns) for y, rows in spans[1] for x, columns in spans[0]])
        step *= 2
    return levels


@kernel
def _propose(network: Network, pixels: np.ndarray) -> np.ndarray:
    """Return (n, 4) for the local peaks of a tile: log odds, offset from its centre, and side, in its pixels."""
    out = run(network, logarithm(grey(pixels)))
    rows, columns = out.shape[:2]
    found, count = np.empty((rows * columns, 4)), 0
    for row in range(rows):
        for column in range(columns):
            score = best = out[row, column, 0]
            if score < _LEAST_PROPOSAL:
                continue
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    best = max(best, out[y, x, 0])
            if score == best:
                found[count, 0], found[count, 3] = score, PROPOSAL_FACE * np.exp(min(out[row, column, 3], 1))
                found[count, 1] = (column - (columns - 1) / 2) * PROPOSAL_STRIDE + PROPOSAL_FACE * out[row, column, 1]
                found[count, 2] = (row - (rows - 1) / 2) * PROPOSAL_STRIDE + PROPOSAL_FACE * out[row, column, 2]
                count += 1
    return found[:count]


@kernel
def _glance(network: Network, pixels: np.ndarray) -> tuple[float, complex, complex]:
    """Return the log odds of a face, and its window relative to the one looked through."""
    out = run(network, standardise(grey(pixels), True))[0, 0]
    return out[0], complex(out[1], out[2]), complex(min(max(out[3], -1), 1), out[4])


def overlaps(window: Window, others: list[Window], share: float = 0.3) -> bool:
    """Return whether a window is about the same face as one of the others."""
    centre, size = window[0], abs(window[1])
    return any(
        abs(centre - other) < share * max(size, abs(axis)) and 0.4 < size / abs(axis) < 2.5 for other, axis in others
    )


class Detector:
    """Searches images of one size, at once or a few tiles at a time."""

    def __init__(self, height: int, width: int, smallest_face: float) -> None:
        self.key = height, width, smallest_face
        self._proposal, self._glance = shipped('detector', 'proposal'), shipped('detector', 'glance')
        self.whole = [tile for level in _levels(*self.key, 64, 48) for tile in level]
        self._tiles = [tile for level in _levels(*self.key, _TILE_COLUMNS, _TILE_ROWS) for tile in level]
        self.tile_count = len(self._tiles)
        centres, steps, rows, columns = map(np.array, zip(*self._tiles))
        halves = steps * (columns + 1j * rows) / 2
        boxes = np.column_stack([centres - halves, centres + halves]).view(float)
        self._sweep = Sweep(height, width, boxes, steps / _FINEST)
        self._tried: list[tuple[float, float, Window]] = []

    def next_tiles(self, picture: Picture, budget: SearchBudget, known: list[Window]) -> list[Tile]:
        """Return the tiles to search in this frame: all, or the next of the endless sweep."""
        least = budget.allow(0, _IDLE_TILES)
        if budget.fresh or least >= self.tile_count:
            self._sweep.restart()
            self._tried = []
            return self.whole
        if not (self._sweep.advance(budget.step) or least):
            return []
        height, width, _ = self.key
        middle = complex(width - 1, height - 1) / 2
        self._sweep.notice(cut(picture, middle, complex(width), *self._sweep.thumbnail_shape), known)
        self._tried = [each for each in self._tried if budget.relaxed and each[0] > self._sweep.now - _RETRY]
        return [self._tiles[k] for k in self._sweep.take(least)]

    def search(
        self, picture: Picture, tiles: list[Tile], known: list[Window], most_looks: int
    ) -> list[tuple[float, Window]]:
        """Return the log odds and windows of faces in some tiles that are not among those known, likeliest first."""
        proposals = []
        for centre, step, rows, columns in tiles:
            for score, x, y, side in _propose(
                self._proposal, cut(picture, centre, complex(step * columns), rows, columns)
            ).tolist():
                proposals.append((score, (centre + step * complex(x, y), complex(step * side))))
        faces: list[tuple[float, Window]] = []
        taken = list(known)
        tried = list(self._tried)
        for score, window in sorted(proposals, key=lambda pair: -pair[0]):
            as_good = [other for _, odds, other in tried if score < odds + _BETTER_PROPOSAL]
            if overlaps(window, taken + as_good, 0.25):
                continue
            most_looks -= 1
            if most_looks < 0:
                break
            self._tried.append((self._sweep.now, score, window))
            score, window = self.look(picture, window)
            if score > _LEAST_GLANCE - 1:
                score, window = self.look(picture, window)
            if score > _LEAST_GLANCE and not overlaps(window, taken, 0.2):
                faces.append((score, window))
                if score > 2:
                    taken.append(window)
        return sorted(faces, key=lambda pair: -pair[0])

    def look(self, picture: Picture, window: Window) -> tuple[float, Window]:
        """Return the log odds that a window holds a face, and the window set right."""
        centre, axis = window
        score, shift, change = _glance(self._glance, cut(picture, centre, axis * GLANCE_SPAN, 2 * GLANCE, 2 * GLANCE))
        return score, (centre + axis * shift, axis * cmath.exp(change))
