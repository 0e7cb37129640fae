"""Finds faces: one network proposes windows all over an image pyramid, a second checks and straightens them."""

from __future__ import annotations

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from face_rw.core.window import Window
from face_rw.image.layout import GLANCE, GLANCE_SPAN, PROPOSAL_FACE, PROPOSAL_STRIDE, PROPOSAL_WINDOW
from face_rw.image.sampling import Picture, crop_window, logarithm, standardise
from face_rw.jit import kernel
from face_rw.nn.network import Network, run, shipped
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.sweep import Sweep


class _Least(NamedTuple):
    """The log odds that each network asks of a face."""

    proposal: float
    glance: float


# A video gets another chance with every frame, and has little time; a still has one chance.
_LEAST_QUICK, _LEAST_THOROUGH = _Least(-2.0, -2.0), _Least(-3.0, -3.0)
# At these log odds a second look settles that no other proposal there is worth one.
_SURE_GLANCE = 2.0
# Two proposals are of one face while their centres are within this share of a window.
_SAME_PROPOSAL = 0.18
# The log of the most by which one look changes a window's size. The networks were trained to 0.4.
_MOST_ZOOM = 0.6
# The places across and down that a tile covers. A smaller one is mostly margin.
_TILE_COLUMNS, _TILE_ROWS = 27, 14
# At the finest level a pixel spans this share of the smallest face's width.
_FINEST = 0.075
# With no face in view, or one just lost, a frame's search takes up to this many tiles; a VGA frame has fewer.
_IDLE_TILES = 17
# While faces are followed, a proposal that came to nothing is not tried again for so many seconds,
# unless its log odds rise by this much: a print on a shirt would cost more than the face above it.
_RETRY, _BETTER_PROPOSAL = 1.0, 1.0


class Candidate(NamedTuple):
    """A window that may hold a face, upright."""

    logit: float
    window: Window


class Tile(NamedTuple):
    """A part of a pyramid level."""

    centre: complex
    step: float  # image pixels to one of the level's
    rows: int
    columns: int


@lru_cache(maxsize=8)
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


def _window(seen: Window, outputs: list[float]) -> Window:
    """Return the window that either network's shift, zoom and turn make of the one that it saw."""
    x, y, zoom, cos, sin = outputs
    return seen.moved(
        complex(x, y), cmath.rect(math.exp(min(max(zoom, -_MOST_ZOOM), _MOST_ZOOM)), math.atan2(sin, cos))
    )


@kernel
def _peaks(network: Network, pixels: np.ndarray, least: float) -> np.ndarray:
    """Return a row for each peak of a tile's log odds: its places right of and below the middle, then its outputs."""
    out = run(network, logarithm(pixels))
    (rows, columns, outputs), count = out.shape, 0
    peaks = np.empty((rows * columns, 2 + outputs))
    for row in range(rows):
        for column in range(columns):
            logit = out[row, column, 0]
            highest = logit >= least
            for y in range(max(row - 1, 0), min(row + 2, rows) * highest):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    highest &= logit >= out[y, x, 0]
            if highest:
                peaks[count, 0], peaks[count, 1] = column - (columns - 1) / 2, row - (rows - 1) / 2
                for k in range(outputs):
                    peaks[count, 2 + k] = out[row, column, k]
                count += 1
    return peaks[:count]


def _propose(network: Network, picture: Picture, tile: Tile, least: float) -> list[Candidate]:
    """Return the windows at the peaks of a tile's log odds."""
    centre, step, rows, columns = tile
    pixels = crop_window(picture, Window(centre, complex(step * columns)), columns, rows=rows)
    stride, axis = step * PROPOSAL_STRIDE, complex(step * PROPOSAL_FACE)
    return [
        Candidate(logit, _window(Window(centre + stride * complex(x, y), axis), outputs))
        for x, y, logit, *outputs in _peaks(network, pixels, least).tolist()
    ]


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
        self._tried: list[tuple[float, Candidate]] = []

    def next_tiles(self, picture: Picture, budget: SearchBudget, known: list[Window]) -> list[Tile]:
        """Return the tiles to search in this frame: all, or the next of the endless sweep."""
        least, turn = budget.allow(0, _IDLE_TILES), self._sweep.advance(budget.step)
        if not (budget.fresh or least or turn):
            return []
        thumbnail = self._thumbnail(picture)
        if not budget.fresh:
            self._sweep.notice(thumbnail, known)
        if budget.empty:
            least = min(least, self._sweep.urgent(budget.step))
        if budget.fresh or least >= self.tile_count:
            self._sweep.restart(thumbnail)
            self._tried = []
            return self.whole
        self._tried = [each for each in self._tried if budget.relaxed and each[0] > self._sweep.now - _RETRY]
        return [self._tiles[k] for k in self._sweep.take(least)]

    def _thumbnail(self, picture: Picture) -> np.ndarray:
        (height, width, _), (rows, columns) = self.key, self._sweep.thumbnail_shape
        return crop_window(picture, Window(complex(width - 1, height - 1) / 2, complex(width)), columns, rows=rows)

    def search(
        self, picture: Picture, tiles: list[Tile], known: list[Window], most_looks: int, thorough: bool = False
    ) -> list[Candidate]:
        """Return what may be faces in some tiles and is not among those known, likeliest first."""
        least = _LEAST_THOROUGH if thorough else _LEAST_QUICK
        proposals = [each for tile in tiles for each in _propose(self._proposal, picture, tile, least.proposal)]
        candidates, taken, tried = [], list(known), list(self._tried)
        for proposal in sorted(proposals, key=lambda each: -each.logit):
            as_good = [other.window for _, other in tried if proposal.logit < other.logit + _BETTER_PROPOSAL]
            if proposal.window.overlaps(taken + as_good, _SAME_PROPOSAL):
                continue
            most_looks -= 1
            if most_looks < 0:
                break
            self._tried.append((self._sweep.now, proposal))
            candidate = self.look(picture, proposal.window)
            # The first look was through a window that was still askew.
            if candidate.logit > least.glance - 1:
                candidate = self.look(picture, candidate.window)
            if candidate.logit > least.glance and not candidate.window.overlaps(taken, _SAME_PROPOSAL):
                candidates.append(candidate)
                if candidate.logit > _SURE_GLANCE:
                    taken.append(candidate.window)
        return sorted(candidates, key=lambda each: -each.logit)

    def look(self, picture: Picture, window: Window) -> Candidate:
        """Return the log odds that a window holds a face, and the window set right."""
        crop = crop_window(picture, window.moved(0, GLANCE_SPAN), GLANCE)
        logit, *outputs = run(self._glance, standardise(crop)).ravel().tolist()
        return Candidate(logit, _window(window, outputs))
