"""Finds faces: one network proposes windows all over an image pyramid, a second verifies and straightens them."""

from __future__ import annotations

import cmath
import math
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from face_rw.core.window import Window
from face_rw.image.layout import PROPOSAL_FACE, PROPOSAL_STRIDE, PROPOSAL_WINDOW, VERIFIER_CROP, VERIFIER_SPAN
from face_rw.image.reading import read_outputs
from face_rw.image.sampling import Picture, crop_window, logarithm
from face_rw.jit import inlined, kernel
from face_rw.nn.network import Network, run, shipped
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.sweep import Sweep

# What both networks ask of a face. They are small, and often doubt a masked or blurred one.
_MIN_LOGIT = -3.0
# A proposal that the verifier gives this logit settles that no other one there is worth verifying.
_SURE_LOGIT = 2.0
# The verifier's first window is still askew, so it reads again what falls short by up to this logit.
_ASKEW_MARGIN = 1.0
# Two proposals are of one face while their centres are within this share of a window.
_SAME_PROPOSAL = 0.18
# The log of the most by which a network changes a window's size. They were trained to 0.4.
_MAX_LOG_ZOOM = 0.6
# The proposals across and down that a tile of the sweep covers. A smaller one is mostly margin.
_SWEEP_TILE = 27, 14
# The same for a search of the whole image.
_WHOLE_TILE = 64, 48
# At the finest level a pixel spans this share of the smallest face's width.
_FINEST = 0.075
# The pyramid ends where a level's typical face is this many times the image's shorter side.
_MAX_FACE_TO_IMAGE = 1.7
# With no face in view, or one just lost, a frame's search takes up to this many tiles; a VGA frame has fewer.
_IDLE_TILES = 17
# While faces are followed, a proposal that came to nothing is not verified again for this many seconds:
# a print on a shirt would cost more than the face above it.
_RETRY_TIME = 1.0
# A proposal below this logit is seldom a face, and most rooms have several, so it waits longer, and in any view.
_WEAK_LOGIT = -2.0
_WEAK_RETRY_TIME = 4.0
# Either is verified again at once if its logit rises by this much.
_RETRY_GAIN = 1.0


class Candidate(NamedTuple):
    """A window that may hold a face, upright."""

    logit: float
    window: Window


class _Tried(NamedTuple):
    proposal: Candidate
    until: float  #: the time in seconds before which it is not verified again


class Tile(NamedTuple):
    """A part of a pyramid level."""

    centre: complex
    step: float  # image pixels to one of the level's
    rows: int
    columns: int


def _spans(side: int, step: float, max_places: int) -> list[tuple[float, int]]:
    """Return each tile's middle in the image and its length in the level's pixels, along one side of the image."""
    places = max(int(side / step / PROPOSAL_STRIDE), 3)
    count = math.ceil(places / max_places)
    each = math.ceil(places / count)
    middles = (side - 1) / 2 + (np.arange(count) - (count - 1) / 2) * each * PROPOSAL_STRIDE * step
    return [(middle, (each - 1) * PROPOSAL_STRIDE + PROPOSAL_WINDOW) for middle in middles.tolist()]


@lru_cache(maxsize=8)
def _pyramid(height: int, width: int, smallest_face: float, max_columns: int, max_rows: int) -> list[Tile]:
    """Return the tiles of all levels, finest first, none covering more proposals than given."""
    tiles: list[Tile] = []
    step = smallest_face * _FINEST
    while not tiles or step * PROPOSAL_FACE < _MAX_FACE_TO_IMAGE * min(height, width):
        for y, rows in _spans(height, step, max_rows):
            tiles += [Tile(complex(x, y), step, rows, columns) for x, columns in _spans(width, step, max_columns)]
        step *= 2
    return tiles


def _window(seen: Window, outputs: list[float]) -> Window:
    """Return the window that either network's shift, zoom and turn make of the one that it saw."""
    x, y, zoom, cos, sin = outputs
    scale = math.exp(min(max(zoom, -_MAX_LOG_ZOOM), _MAX_LOG_ZOOM))
    return seen.moved(complex(x, y), cmath.rect(scale, math.atan2(sin, cos)))


@inlined
def _is_peak(out: np.ndarray, row: int, column: int) -> bool:
    highest = out[row, column, 0]
    for y in range(max(row - 1, 0), min(row + 2, out.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, out.shape[1])):
            highest = max(highest, out[y, x, 0])
    return highest == out[row, column, 0]


@kernel
def _peaks(network: Network, pixels: np.ndarray) -> np.ndarray:
    """Return a row for each peak of a tile's logits: its places right of and below the middle, then its outputs."""
    out = run(network, logarithm(pixels))
    rows, columns, outputs = out.shape
    peaks = np.empty((rows * columns, 2 + outputs))
    count = 0
    for row in range(rows):
        for column in range(columns):
            if out[row, column, 0] < _MIN_LOGIT:
                continue
            if _is_peak(out, row, column):
                peaks[count, 0], peaks[count, 1] = column - (columns - 1) / 2, row - (rows - 1) / 2
                for k in range(outputs):
                    peaks[count, 2 + k] = out[row, column, k]
                count += 1
    return peaks[:count]


def _propose(network: Network, picture: Picture, tile: Tile) -> list[Candidate]:
    """Return the windows at the peaks of a tile's logits."""
    centre, step, rows, columns = tile
    pixels = crop_window(picture, Window(centre, complex(step * columns)), columns, rows=rows)
    stride = step * PROPOSAL_STRIDE
    axis = complex(step * PROPOSAL_FACE)
    return [
        Candidate(logit, _window(Window(centre + stride * complex(x, y), axis), outputs))
        for x, y, logit, *outputs in _peaks(network, pixels).tolist()
    ]


class Detector:
    """Searches images of one size, at once or a few tiles at a time."""

    def __init__(self, height: int, width: int, smallest_face: float) -> None:
        self.key = height, width, smallest_face
        self._proposer = shipped('detector', 'proposal')
        self._verifier = shipped('detector', 'glance')
        self.whole = _pyramid(*self.key, *_WHOLE_TILE)
        self._tiles = _pyramid(*self.key, *_SWEEP_TILE)
        self.tile_count = len(self._tiles)
        centres, steps, rows, columns = map(np.array, zip(*self._tiles))
        halves = steps * (columns + 1j * rows) / 2
        boxes = np.column_stack([centres - halves, centres + halves]).view(float)
        self._sweep = Sweep(height, width, boxes, steps / _FINEST)
        self._tried: list[_Tried] = []
        self.has_searched = False  #: in this frame

    def next_tiles(self, picture: Picture, budget: SearchBudget, known: list[Window]) -> list[Tile]:
        """Return the tiles to search in this frame: all, or the next of the endless sweep."""
        self.has_searched = False
        min_tiles = budget.allow(0, _IDLE_TILES)
        due = self._sweep.advance(budget.step)
        if not (budget.fresh or min_tiles or due):
            return []
        thumbnail = self._thumbnail(picture)
        if not budget.fresh:
            self._sweep.notice(thumbnail, known)
        if budget.empty:
            min_tiles = min(min_tiles, self._sweep.urgent(budget.step))
        self._tried = self._still_waiting(budget)
        if budget.fresh or min_tiles >= self.tile_count:
            self._sweep.restart(thumbnail)
            return self.whole
        return [self._tiles[k] for k in self._sweep.take(min_tiles)]

    def _still_waiting(self, budget: SearchBudget) -> list[_Tried]:
        """Return the proposals that came to nothing, and that it is too soon to verify again."""
        if budget.fresh or budget.lost:
            return []
        now = self._sweep.now
        waiting = [each for each in self._tried if now < each.until]
        return waiting if budget.relaxed else [each for each in waiting if each.proposal.logit < _WEAK_LOGIT]

    def _thumbnail(self, picture: Picture) -> np.ndarray:
        height, width, _ = self.key
        rows, columns = self._sweep.thumbnail_shape
        return crop_window(picture, Window(complex(width - 1, height - 1) / 2, complex(width)), columns, rows=rows)

    def search(self, picture: Picture, tiles: list[Tile], known: list[Window], max_proposals: int) -> list[Candidate]:
        """Return what may be faces in some tiles and is not among those known, likeliest first.

        Only the best ``max_proposals`` are verified.
        """
        self.has_searched = True
        proposals = [each for tile in tiles for each in _propose(self._proposer, picture, tile)]
        failed = [each.proposal for each in self._tried]
        taken = list(known)
        candidates = []
        for proposal in sorted(proposals, key=lambda each: -each.logit):
            if len(self._tried) - len(failed) >= max_proposals:
                break
            as_good = (window for logit, window in failed if proposal.logit < logit + _RETRY_GAIN)
            if proposal.window.overlaps(chain(taken, as_good), _SAME_PROPOSAL):
                continue
            wait = _WEAK_RETRY_TIME if proposal.logit < _WEAK_LOGIT else _RETRY_TIME
            self._tried.append(_Tried(proposal, self._sweep.now + wait))
            candidate = self.verify(picture, proposal.window)
            if candidate.logit > _MIN_LOGIT - _ASKEW_MARGIN:
                candidate = self.verify(picture, candidate.window)
            if candidate.logit > _MIN_LOGIT and not candidate.window.overlaps(taken, _SAME_PROPOSAL):
                candidates.append(candidate)
                if candidate.logit > _SURE_LOGIT:
                    taken.append(candidate.window)
        return sorted(candidates, key=lambda each: -each.logit)

    def verify(self, picture: Picture, window: Window) -> Candidate:
        """Return the logit that a window holds a face, and the window set right."""
        crop = crop_window(picture, window.moved(0, VERIFIER_SPAN), VERIFIER_CROP)
        logit, *outputs = read_outputs(self._verifier, crop).tolist()
        return Candidate(logit, _window(window, outputs))
