"""What a face looks like, just well enough to tell that the person in front of the camera has changed.

The descriptor is the pattern of local contrast on a coarse grid that is pinned to the landmarks. It has no colour and
no brightness, so it holds through a change of light or to infrared. It is compared block by block, and the worst blocks
are left out, so it holds through talking and a passing hand. It lasts about a second, and recognises nobody.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.linear import dot_of_rows
from face_rw.core.window import Window
from face_rw.jit import kernel, subroutine
from face_rw.nn.network import model_file
from face_rw.tracking.snapshots import Snapshot

#: The blocks along a side of the grid.
BLOCKS = 4
#: The samples along a side of a block.
BLOCK = 5
_SIDE = BLOCKS * BLOCK
# A sample's contrast is to the mean of the square that reaches this many samples from it.
_MARGIN = 2
_SURROUND = 2 * _MARGIN + 1
# Where the grid lies, in metres right of the point between the eyes.
_ACROSS = -0.074, 0.074
# And below it: from the hairline to the upper lip.
_DOWN = -0.078, 0.058
# Metres over which landmarks pull on the grid. A stiff grid leaves the face's proportions in the pattern.
_STIFFNESS = 0.1
# The logarithm of a sum of four levels, which makes light an offset. The floor keeps noise in the dark from counting.
_LOG = np.log(np.arange(4 * 255 + 1) / 4 + 8).astype(np.float32)
# Contrast saturates at about this ratio, so that a shadow's edge counts no more than a brow's.
_SATURATION = 0.08
# The share of the blocks in view that is compared, best first.
_COMPARED = 0.75
# Fewer blocks than this tell nothing.
_MIN_BLOCKS = 6
# The nose's offset from between the ears, as a share of the grid's height, for a turn of one radian.
_NOSE_LEVER = 0.62
# The landmarks of the jaw that lie beside the ears.
_EARS = np.array([1, 2, 14, 15])


class Descriptor(NamedTuple):
    """A face in one frame."""

    blocks: np.ndarray  #: (16, 25) float32 unit vectors; zeros for a block that is not in view
    turn: complex  #: about how far the head is turned right and down in the picture, in radians, plus a constant
    snapshot: Snapshot | None = None


class _Layout(NamedTuple):
    corners: np.ndarray  #: (25, 68) weights on the landmarks, for the corners of the blocks
    visibility_weights: np.ndarray  #: (16, 68) weights by which the landmarks say whether each block is in view


@cache
def _layout() -> _Layout:
    mean = model_file('head')['mean'][:2].T.astype(float)
    grid = np.stack(np.meshgrid(np.linspace(*_ACROSS, BLOCKS + 1), np.linspace(*_DOWN, BLOCKS + 1)), -1)
    corners = []
    for corner in grid.reshape(-1, 2):
        # Moving least squares: each corner follows the affine map that fits the landmarks near it.
        design = np.column_stack([np.ones(scheme.POINTS), mean - corner])
        weighted = design.T / (((mean - corner) ** 2).sum(1) + _STIFFNESS**2) ** 2
        corners.append(np.linalg.solve(weighted @ design, weighted)[0])
    middles = ((grid[1:, 1:] + grid[:-1, :-1]) / 2).reshape(-1, 1, 2)
    nearness = np.linalg.norm(middles - mean, axis=2) ** -4
    return _Layout(np.array(corners), nearness / nearness.sum(1, keepdims=True))


@subroutine
def _grid_corners(landmarks: np.ndarray, weights: np.ndarray, origin: complex, scale: complex) -> np.ndarray:
    """Return the corners of the blocks, row by row, in complex pixels of the crop."""
    corners = np.empty(len(weights), np.complex128)
    for k in range(len(corners)):
        x = y = 0.0
        for i in range(scheme.POINTS):
            x += weights[k, i] * landmarks[i].real
            y += weights[k, i] * landmarks[i].imag
        corners[k] = (complex(x, y) - origin) * scale
    return corners


@subroutine
def _sum_round(crop: np.ndarray, middle: complex, reach: float) -> np.int64:
    """Return the sum of the four grey or green levels that lie ``reach`` pixels to each side of a place."""
    height, width, channels = crop.shape
    left = min(max(int(middle.real + 0.5 - reach), 0), width - 1)
    right = min(max(int(middle.real + 0.5 + reach), 0), width - 1)
    top = min(max(int(middle.imag + 0.5 - reach), 0), height - 1)
    bottom = min(max(int(middle.imag + 0.5 + reach), 0), height - 1)
    upper = np.int64(crop[top, left, channels // 2]) + np.int64(crop[top, right, channels // 2])
    return upper + np.int64(crop[bottom, left, channels // 2]) + np.int64(crop[bottom, right, channels // 2])


@subroutine
def _log_levels(crop: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the log level at each sample of the grid, with a margin all round."""
    levels = np.empty((_SIDE + 2 * _MARGIN, _SIDE + 2 * _MARGIN), np.float32)
    for row in range(-_MARGIN, _SIDE + _MARGIN):
        for column in range(-_MARGIN, _SIDE + _MARGIN):
            top, left = min(max(row, 0) // BLOCK, BLOCKS - 1), min(max(column, 0) // BLOCK, BLOCKS - 1)
            k = top * (BLOCKS + 1) + left
            across = (corners[k + 1] - corners[k]) * (1 / BLOCK)
            down = (corners[k + BLOCKS + 1] - corners[k]) * (1 / BLOCK)
            middle = corners[k] + across * (column + 0.5 - BLOCK * left) + down * (row + 0.5 - BLOCK * top)
            reach = 0.25 * (abs(down.real) + abs(down.imag))
            levels[row + _MARGIN, column + _MARGIN] = _LOG[_sum_round(crop, middle, reach)]
    return levels


@subroutine
def _local_contrast(levels: np.ndarray) -> np.ndarray:
    """Return each sample's level less the mean round it, squashed into -1 to 1."""
    in_rows = np.zeros((len(levels), _SIDE), np.float32)
    for row in range(len(levels)):
        for column in range(_SIDE):
            for k in range(_SURROUND):
                in_rows[row, column] += levels[row, column + k]
    contrast = np.empty((_SIDE, _SIDE), np.float32)
    for row in range(_SIDE):
        for column in range(_SIDE):
            total = np.float32(0)
            for k in range(_SURROUND):
                total += in_rows[row + k, column]
            step = levels[row + _MARGIN, column + _MARGIN] - total * np.float32(1 / _SURROUND**2)
            contrast[row, column] = step / (abs(step) + np.float32(_SATURATION))
    return contrast


@subroutine
def _whiten_block(contrast: np.ndarray, block: int, whitening: np.ndarray, blocks: np.ndarray) -> None:
    """Write a block's whitened contrast, as a unit vector, into its row of zeros."""
    top, left = block // BLOCKS * BLOCK, block % BLOCKS * BLOCK
    for k in range(BLOCK * BLOCK):
        value = contrast[top + k // BLOCK, left + k % BLOCK]
        for i in range(BLOCK * BLOCK):
            blocks[block, i] += value * whitening[block, k, i]
    gain = np.float32(1) / np.sqrt(dot_of_rows(blocks, block, blocks, block) + np.float32(1e-12))
    for i in range(BLOCK * BLOCK):
        blocks[block, i] *= gain


@subroutine
def _turn(landmarks: np.ndarray, corners: np.ndarray, scale: complex) -> complex:
    nose = landmarks[scheme.NOSE_TIP]
    for ear in _EARS:
        nose -= landmarks[ear] * (1 / len(_EARS))
    height = abs(corners[-1 - BLOCKS // 2] - corners[BLOCKS // 2])
    return nose * scale * (1 / (_NOSE_LEVER * height + 1e-9))


@kernel
def _describe(
    crop: np.ndarray,
    landmarks: np.ndarray,
    origin: complex,
    scale: complex,
    visibility: np.ndarray,
    corner_weights: np.ndarray,
    visibility_weights: np.ndarray,
    whitening: np.ndarray,
) -> tuple[np.ndarray, complex]:
    corners = _grid_corners(landmarks, corner_weights, origin, scale)
    contrast = _local_contrast(_log_levels(crop, corners))
    blocks = np.zeros((BLOCKS * BLOCKS, BLOCK * BLOCK), np.float32)
    for block in range(len(blocks)):
        in_view = 0.0
        for i in range(scheme.POINTS):
            in_view += visibility_weights[block, i] * visibility[i]
        if in_view > 0.5:
            _whiten_block(contrast, block, whitening, blocks)
    return blocks, _turn(landmarks, corners, scale)


def describe(
    crop: np.ndarray,
    landmarks: np.ndarray,
    visibility: np.ndarray,
    window: Window | None = None,
    whitening: np.ndarray | None = None,
) -> Descriptor:
    """Return the descriptor of a face.

    Parameters
    ----------
    crop
        The upright face, uint8 (h, w, 3) BGR or (h, w, 1) grey, with about 50 to 200 pixels across the face.
    landmarks
        Complex pixels, ``u + iv``; the first 68 are read.
    visibility
        For each of those, from 0 (hidden) to 1.
    window
        Where a square crop lies among those pixels. Without it they are the crop's own.
    whitening
        (16, 25, 25) float32 maps that take out of each block what all faces share; by default the shipped ones.
    """
    whitening = model_file('descriptor')['whitening'] if whitening is None else whitening
    scale = len(crop) / window.axis if window else 1 + 0j
    origin = window.centre - (len(crop) - 1) * (0.5 + 0.5j) / scale if window else 0j
    return Descriptor(*_describe(crop, landmarks, origin, scale, np.asarray(visibility, float), *_layout(), whitening))


@kernel
def _best_cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean cosine of the best of the blocks that are in view in both, or NaN if they are too few."""
    cosines = np.empty(len(first), np.float32)
    count = 0
    for block in range(len(first)):
        cosine = dot_of_rows(first, block, second, block)
        if cosine:
            # An insertion sort, best first: numba's own sort takes long to compile.
            place = count
            while place and cosines[place - 1] < cosine:
                cosines[place] = cosines[place - 1]
                place -= 1
            cosines[place] = cosine
            count += 1
    compared = int(_COMPARED * count)
    total = 0.0
    for k in range(compared):
        total += cosines[k]
    return total / compared if count >= _MIN_BLOCKS else np.nan


def descriptor_distance(first: Descriptor, second: Descriptor) -> float | None:
    """Return 0 for the same picture and about 0.7 for two people, or None if too little is in view in both."""
    cosine = _best_cosine(first.blocks, second.blocks)
    return None if math.isnan(cosine) else 1 - cosine
