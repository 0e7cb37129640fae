"""Cuts each part's box out of its view: the pixels that the graph is built on, and the prior's odds for them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core.scheme import CONTOUR_BOUNDS
from face_rw.image.layout import CELLS, LEFT_EYE_CLOSE_UP, PART_LOGITS, SURE
from face_rw.jit import inlined, kernel, subroutine
from face_rw.jit.simd import copy

#: The rows of ``Regions.planes``. Eq. 9 calls the first I, the next two H, and the fourth ΔI.
LEVEL, REDNESS, YELLOWNESS, CHANGE, ODDS = range(5)
#: Added to a grey level, and to the sum of B, G and R, so that the noise in the dark stays small.
DARK_LEVEL, DARK_SUM = 4.0, 40.0
# How far a part may reach past the prior's contour, as a share of its view. That keeps the other eye out.
_REACH = np.array([1, 0.1, 0.1, 0.07, 0.07, 0.06, 0.1])


class Regions(NamedTuple):
    """The seven parts' boxes, row by row and one after the other."""

    planes: np.ndarray  #: (5, pixels) float32. Level and hue are relative to this face's skin.
    boxes: np.ndarray  #: (7, 3) each box's first pixel, columns and rows
    frames: np.ndarray  #: (7, 3) complex: where its first pixel lies in the image, and a step across and down


@inlined
def _skin(crop: np.ndarray, odds: np.ndarray) -> tuple[np.float32, np.float32, np.float32]:
    """Return the mean B, G and R where the prior is sure of the face."""
    blue, green, red, count, cell = 0.1, 0.1, 0.1, 1e-3, len(crop) // CELLS
    for y in range(CELLS):
        for x in range(CELLS):
            if odds[y, x] > SURE:
                row, column = y * cell + cell // 2, x * cell + cell // 2
                blue, green = blue + crop[row, column, 0], green + crop[row, column, 1]
                red, count = red + crop[row, column, 2], count + 1
    return np.float32(blue / count), np.float32(green / count), np.float32(red / count)


@inlined
def _box(
    odds: np.ndarray, contour: np.ndarray, frame: np.ndarray, side: int, reach: float
) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the pixels that are near a contour and not surely something else."""
    low_x = low_y = 1e9
    high_x = high_y = -1e9
    to_x, to_y = 1 / frame[1], 1 / frame[2]
    for point in contour:
        x, y = ((point - frame[0]) * to_x).real, ((point - frame[0]) * to_y).real
        low_x, high_x, low_y, high_y = min(low_x, x), max(high_x, x), min(low_y, y), max(high_y, y)
    left, top, right, bottom, cell = side, side, 0, 0, side // CELLS
    for row in range(CELLS):
        first, end = 0, CELLS
        while first < end and not odds[row, first] > -SURE:
            first += 1
        while first < end and not odds[row, end - 1] > -SURE:
            end -= 1
        if first < end:
            left, right = min(left, first * cell), max(right, end * cell)
            top, bottom = min(top, row * cell), max(bottom, (row + 1) * cell)
    left = min(max(left - 1, int(low_x - reach * side), 0), side - 3)
    top = min(max(top - 1, int(low_y - reach * side), 0), side - 3)
    right = max(min(right + 1, int(high_x + reach * side) + 2, side), left + 3)
    return left, top, right, max(min(bottom + 1, int(high_y + reach * side) + 2, side), top + 3)


@subroutine
def _between_rows(widened: np.ndarray, place: float, inner: bool, planes: np.ndarray, first: np.uint64) -> None:
    """Write a row of the odds from ``first`` on, read at a place between two rows, or else the rim's."""
    cell, share = np.uint64(place), np.float32(place - int(place))
    for x in range(np.uint64(widened.shape[1])):
        between = widened[cell, x] + share * (widened[cell + np.uint64(1), x] - widened[cell, x])
        planes[ODDS, first + x] = between if inner else np.float32(-2 * SURE)


@kernel
def cut_regions(
    crops: tuple[np.ndarray, ...],
    earlier: tuple[np.ndarray, ...],
    odds: tuple[np.ndarray, ...],
    centres: tuple[complex, ...],
    axes: tuple[complex, ...],
    contours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of ``Regions``.

    For each of the four views there is a BGR crop, the last frame's crop aligned with it, the coarse odds, and its
    window's centre and axis. ``contours`` are the prior's, in complex pixels of the image.
    """
    boxes, frames, corners, total = (
        np.empty((7, 3), np.int64),
        np.empty((7, 3), np.complex128),
        np.empty((7, 2), np.int64),
        0,
    )
    for part in range(7):
        view, frame = PART_LOGITS[part, 0], frames[part]
        side, axis = len(crops[view]), axes[view]
        frame[1], frame[2] = (-axis if view == LEFT_EYE_CLOSE_UP else axis) * (1 / side), axis * (1j / side)
        frame[0] = centres[view] - (frame[1] + frame[2]) * ((side - 1) / 2)
        contour = contours[CONTOUR_BOUNDS[part] : CONTOUR_BOUNDS[part + 1]]
        left, top, right, bottom = _box(odds[view][PART_LOGITS[part, 1]], contour, frame, side, _REACH[part])
        frame[0] += frame[1] * left + frame[2] * top
        boxes[part, 0], boxes[part, 1], boxes[part, 2] = total, right - left, bottom - top
        corners[part, 0], corners[part, 1] = left, top
        total += (right - left) * (bottom - top)
    planes, quarter, dark = np.empty((5, total), np.float32), np.float32(0.25), np.float32(DARK_LEVEL)
    blue, green, red = _skin(crops[0], odds[0][0])
    gain = np.float32(1) / ((blue + green + green + red) * quarter + dark)
    redness = (red - green) / (blue + green + red + np.float32(DARK_SUM))
    yellowness = (green - blue) / (blue + green + red + np.float32(DARK_SUM))
    pixels, before = np.empty(3 * total, np.uint8), np.empty(3 * total, np.uint8)
    for part in range(7):
        view, (start, columns, rows), (left, top) = PART_LOGITS[part, 0], boxes[part], corners[part]
        coarse, scale = odds[view][PART_LOGITS[part, 1]], CELLS / len(crops[view])
        # Only the rows of cells that the box lies between are widened.
        highest, lowest = max(int(top * scale) - 1, 0), min(int((top + rows) * scale) + 1, CELLS - 1)
        widened = np.empty((CELLS, columns), np.float32)
        for x in range(columns):
            place = min(max((left + x + 0.5) * scale - 0.5, 0), CELLS - 1.001)
            cell, share = np.uint64(place), np.float32(place - int(place))
            for y in range(np.uint64(highest), np.uint64(lowest + 1)):
                widened[y, x] = coarse[y, cell] + share * (coarse[y, cell + np.uint64(1)] - coarse[y, cell])
        # Rows are indexed, not sliced: each slice counts a reference, which costs more than its row.
        now, then, side = crops[view].ravel(), earlier[view].ravel(), len(crops[view])
        for y in range(rows):
            first, place = np.uint64(start + y * columns), min(max((top + y + 0.5) * scale - 0.5, 0), CELLS - 1.001)
            _between_rows(widened, place, 0 < y < rows - 1, planes, first)
            planes[ODDS, first] = planes[ODDS, start + (y + 1) * columns - 1] = -2 * SURE
            source, target = 3 * ((top + y) * side + left), 3 * (start + y * columns)
            copy(pixels, target, now, source, 3 * columns)
            copy(before, target, then, source, 3 * columns)
    for i in range(total):
        b, g, r = np.float32(pixels[3 * i]), np.float32(pixels[3 * i + 1]), np.float32(pixels[3 * i + 2])
        planes[LEVEL, i] = np.sqrt(((b + g + g + r) * quarter + dark) * gain)
    for i in range(total):
        b, g, r = np.float32(pixels[3 * i]), np.float32(pixels[3 * i + 1]), np.float32(pixels[3 * i + 2])
        share = np.float32(1) / (b + g + r + np.float32(DARK_SUM))
        planes[REDNESS, i], planes[YELLOWNESS, i] = (r - g) * share - redness, (g - b) * share - yellowness
    for i in range(total):
        planes[CHANGE, i] = abs(np.float32(pixels[3 * i + 1]) - np.float32(before[3 * i + 1])) * np.float32(0.5) * gain
    return planes, boxes, frames
