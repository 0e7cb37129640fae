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
from face_rw.jit import kernel
from face_rw.nn.network import model_file

#: The grid is so many blocks a side, each of so many samples a side.
BLOCKS, BLOCK = 4, 5
_SIDE = BLOCKS * BLOCK
# Where the grid lies, in metres right of and below the point between the eyes: from the hairline to the upper lip.
_ACROSS, _DOWN = (-0.074, 0.074), (-0.078, 0.058)
# Metres over which landmarks pull on the grid. A stiff grid leaves the face's proportions in the pattern.
_STIFFNESS = 0.1
# The logarithm of a sum of four levels, which makes light an offset. The floor keeps noise in the dark from counting.
_LOG = np.log(np.arange(4 * 255 + 1) / 4 + 8).astype(np.float32)
# Contrast saturates at about this ratio, so that a shadow's edge counts no more than a brow's.
_SATURATION = 0.08
# The share of the blocks in view that is compared, best first; and the fewest that tell anything.
_COMPARED, _FEWEST_BLOCKS = 0.75, 6
# The nose's offset from between the ears, as a share of the grid's height, for a turn of one radian.
_NOSE_LEVER = 0.62


class Descriptor(NamedTuple):
    """A face in one frame."""

    blocks: np.ndarray  #: (16, 25) float32 unit vectors; zeros for a block that is not in view
    turn: complex  #: about how far the head is turned right and down in the picture, in radians, plus a constant


class _Layout(NamedTuple):
    corners: np.ndarray  #: (25, 68) weights on the landmarks, for the corners of the blocks
    judges: np.ndarray  #: (16, 68) weights by which the landmarks say whether each block is in view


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


@kernel
def _describe(
    crop: np.ndarray,
    landmarks: np.ndarray,
    origin: complex,
    scale: complex,
    visibility: np.ndarray,
    corner_weights: np.ndarray,
    judges: np.ndarray,
    whitening: np.ndarray,
) -> tuple[np.ndarray, complex]:
    height, width, channel = crop.shape[0], crop.shape[1], crop.shape[2] // 2
    corners, levels = np.empty(len(corner_weights), np.complex128), np.empty((_SIDE + 4, _SIDE + 4), np.float32)
    for k in range(len(corners)):
        x = y = 0.0
        for i in range(scheme.POINTS):
            x, y = x + corner_weights[k, i] * landmarks[i].real, y + corner_weights[k, i] * landmarks[i].imag
        corners[k] = (complex(x, y) - origin) * scale
    # Each sample is four pixels spread over its cell. Two more rows and columns all round serve the local mean.
    for row in range(_SIDE + 4):
        for column in range(_SIDE + 4):
            top, left = min(max(row - 2, 0) // BLOCK, BLOCKS - 1), min(max(column - 2, 0) // BLOCK, BLOCKS - 1)
            k = top * (BLOCKS + 1) + left
            across, down = (corners[k + 1] - corners[k]) * 0.2, (corners[k + BLOCKS + 1] - corners[k]) * 0.2
            middle = corners[k] + across * (column - 1.5 - BLOCK * left) + down * (row - 1.5 - BLOCK * top)
            reach = 0.25 * (abs(down.real) + abs(down.imag))
            x0, x1 = min(max(int(middle.real + 0.5 - reach), 0), width - 1), int(middle.real + 0.5 + reach)
            y0, y1 = min(max(int(middle.imag + 0.5 - reach), 0), height - 1), int(middle.imag + 0.5 + reach)
            x1, y1 = min(max(x1, 0), width - 1), min(max(y1, 0), height - 1)
            upper = np.int64(crop[y0, x0, channel]) + np.int64(crop[y0, x1, channel])
            levels[row, column] = _LOG[upper + np.int64(crop[y1, x0, channel]) + np.int64(crop[y1, x1, channel])]
    in_rows = np.zeros((_SIDE + 4, _SIDE), np.float32)
    for row in range(_SIDE + 4):
        for column in range(_SIDE):
            for x0 in range(5):
                in_rows[row, column] += levels[row, column + x0]
    blocks = np.zeros((BLOCKS * BLOCKS, BLOCK * BLOCK), np.float32)
    for block in range(len(blocks)):
        in_view, square = 0.0, np.float32(1e-12)
        for i in range(scheme.POINTS):
            in_view += judges[block, i] * visibility[i]
        for k in range(BLOCK * BLOCK if in_view > 0.5 else 0):
            row, column, total = block // BLOCKS * BLOCK + k // BLOCK, block % BLOCKS * BLOCK + k % BLOCK, np.float32(0)
            for y0 in range(5):
                total += in_rows[np.uint64(row + y0), np.uint64(column)]
            contrast = levels[row + 2, column + 2] - total * np.float32(1 / 25)
            contrast /= abs(contrast) + np.float32(_SATURATION)
            for i in range(BLOCK * BLOCK):
                blocks[block, i] += contrast * whitening[block, k, i]
        for i in range(BLOCK * BLOCK):
            square += blocks[block, i] * blocks[block, i]
        for i in range(BLOCK * BLOCK):
            blocks[block, i] *= np.float32(1) / np.sqrt(square)
    nose = landmarks[scheme.NOSE_TIP] - (landmarks[1] + landmarks[2] + landmarks[14] + landmarks[15]) * 0.25
    return blocks, nose * scale * (1 / (_NOSE_LEVER * abs(corners[-3] - corners[2]) + 1e-9))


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
    cosines, count = np.empty(len(first), np.float32), 0
    for block in range(len(first)):
        cosine = dot_of_rows(first, block, second, block)
        if cosine:
            place, count = count, count + 1
            while place and cosines[place - 1] < cosine:
                cosines[place], place = cosines[place - 1], place - 1
            cosines[place] = cosine
    total, compared = 0.0, int(_COMPARED * count)
    for k in range(compared):
        total += cosines[k]
    return total / compared if count >= _FEWEST_BLOCKS else np.nan


def unlikeness(first: Descriptor, second: Descriptor) -> float | None:
    """Return 0 for the same picture and about 0.7 for two people, or None if too little is in view in both."""
    cosine = _best_cosine(first.blocks, second.blocks)
    return None if math.isnan(cosine) else 1 - cosine
