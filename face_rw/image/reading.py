"""Runs a network on a window of the image, unless the window still shows what it did when it was last read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core.window import Window
from face_rw.image.layout import CELLS
from face_rw.image.sampling import Source, crop_window, standardise
from face_rw.jit import inlined, kernel, subroutine
from face_rw.nn.network import NOT_BEGUN, Network, begin, run, run_all

# Crops are compared in square blocks with this many pixels a side.
_BLOCK = 4
# A crop has changed once a block's mean has, by this share of the standard deviation of the crop's levels. That is what
# a move of a quarter of a pixel does at the edge of an iris, whatever the exposure, and is above a good camera's noise.
_MAX_CHANGE = 0.13


class Correction(NamedTuple):
    """What is added to a network's reading."""

    outputs: np.ndarray
    logits: np.ndarray


_NO_CORRECTION = Correction(np.zeros(0, np.float32), np.zeros((0, 0, 0), np.float32))


class Reading(NamedTuple):
    """A window of the image, and what a network read there."""

    window: Window
    crop: np.ndarray  #: (side, side, 3) uint8, mirrored for the left eye
    outputs: np.ndarray  #: float32, as ``layout`` names them
    logits: np.ndarray  #: (masks, CELLS, CELLS) float32 coarse masks
    network: Network
    correction: Correction | None  #: what has been added to both
    carried: bool = False  #: whether both are an earlier frame's, moved with the head

    def is_by(self, network: Network, correction: Correction | None) -> bool:
        """Return whether this network made it, with this correction."""
        return self.network is network and self.correction is correction

    def shows(self, window: Window, crop: np.ndarray) -> bool:
        """Return whether a later crop is of the same window, and differs only by noise."""
        return self.window == window and not _changed(crop, self.crop)


@inlined
def _contrast(crop: np.ndarray) -> float:
    """Return the standard deviation of the green levels, from one pixel of each block."""
    total = squares = 0.0
    for top in range(0, len(crop), _BLOCK):
        for left in range(0, len(crop), _BLOCK):
            level = float(crop[top, left, 1])
            total += level
            squares += level * level
    count = (len(crop) // _BLOCK) ** 2
    return np.sqrt(max(squares / count - (total / count) ** 2, 0.0))


@subroutine
def _add_change(sums: np.ndarray, now: np.ndarray, then: np.ndarray, start: np.uint64) -> None:
    for i in range(np.uint64(len(sums))):
        sums[i] += np.int32(now[start + i]) - np.int32(then[start + i])


@kernel
def _changed(crop: np.ndarray, before: np.ndarray) -> bool:
    """Return whether some block of a crop has changed by more than noise, in any channel."""
    now, then = crop.ravel(), before.ravel()
    width = 3 * len(crop)
    limit = _MAX_CHANGE * _contrast(crop) * _BLOCK**2
    sums = np.empty(width, np.int32)
    for top in range(0, len(crop), _BLOCK):
        sums[:] = 0
        for row in range(top, top + _BLOCK):
            _add_change(sums, now, then, np.uint64(row * width))
        largest = 0
        for block in range(0, width, 3 * _BLOCK):
            for i in range(np.uint64(block), np.uint64(block + 3)):
                largest = max(largest, abs(sums[i] + sums[i + 3] + sums[i + 6] + sums[i + 9]))
        if largest > limit:
            return True
    return False


@inlined
def _coarse_masks(cells: np.ndarray) -> np.ndarray:
    """Return the (masks, CELLS, CELLS) logits of a network's last layer. A close-up's has 2 × 2 in each cell."""
    split = CELLS // len(cells)
    logits = np.empty((cells.shape[2] // split**2, CELLS, CELLS), np.float32)
    for channel in range(cells.shape[2]):
        mask, down, across = channel // split**2, channel // split % split, channel % split
        for row in range(len(cells)):
            for column in range(len(cells)):
                logits[mask, row * split + down, column * split + across] = cells[row, column, channel]
    return logits


@subroutine
def _add(values: np.ndarray, added: np.ndarray) -> None:
    for i in range(len(added)):
        values[i] += added[i]


@kernel
def _run(
    network: Network, crop: np.ndarray, begun: np.ndarray, added_outputs: np.ndarray, added_logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found = run_all(network, standardise(crop), begun)
    outputs = found[0][0, 0]
    logits = _coarse_masks(found[1])
    _add(outputs, added_outputs)
    _add(logits.ravel(), added_logits.ravel())
    return outputs, logits


def read_crop(
    network: Network, crop: np.ndarray, correction: Correction | None = None, begun: np.ndarray = NOT_BEGUN
) -> tuple[np.ndarray, ...]:
    """Return a network's dense outputs and coarse masks for a square BGR crop. ``begun`` is from ``begin_reading``."""
    return _run(network, crop, begun, *(correction or _NO_CORRECTION))


@kernel
def begin_reading(network: Network, crop: np.ndarray) -> np.ndarray:
    """Do the first half of the work of ``read_crop``, and return what that needs to do the rest."""
    return begin(network, standardise(crop))


@kernel
def read_outputs(network: Network, crop: np.ndarray) -> np.ndarray:
    """Return the dense outputs of a network that has no masks, for a square BGR crop."""
    return run(network, standardise(crop))[0, 0]


def read(
    picture: Source,
    network: Network,
    window: Window,
    side: int,
    mirrored: bool = False,
    last: Reading | None = None,
    correction: Correction | None = None,
) -> Reading:
    """Return a network's reading of a crop of ``side`` pixels. That is ``last`` itself, if nothing has changed."""
    crop = crop_window(picture, window, side, mirrored)
    if last and last.is_by(network, correction) and last.shows(window, crop):
        return last
    outputs, logits = read_crop(network, crop, correction)
    return Reading(window, crop, outputs, logits, network, correction)
