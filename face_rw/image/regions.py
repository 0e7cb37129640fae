"""Cuts each part's box out of its view: the pixels that the graph is built on, and the prior's logits for them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core.scheme import CONTOUR_BOUNDS, PART_COUNT
from face_rw.image.layout import CELLS, FACE, LEFT_EYE, PART_MASKS, PART_VIEWS, SURE
from face_rw.jit import kernel, subroutine
from face_rw.jit.simd import copy

#: The rows of ``Regions.planes``. Eq. 9 calls the first I, the next two H, and the fourth ΔI.
LEVEL, REDNESS, YELLOWNESS, CHANGE, LOGIT = range(5)
#: Added to a grey level, so that the noise in the dark stays small.
DARK_LEVEL = 4.0
#: Added to the sum of B, G and R, for the same reason.
DARK_SUM = 40.0
#: The logit along each box's rim, which makes it a seed of the background.
RIM_LOGIT = -2 * SURE
#: A part's grid of pixels. The one in row r and column c lies at the image's ``origin + c * across + r * down``.
BOX = np.dtype(
    [
        ('start', 'i8'),  # its first pixel in the planes
        ('columns', 'i8'),
        ('rows', 'i8'),
        ('left', 'i8'),  # its first column in its view's crop
        ('top', 'i8'),
        ('origin', 'c16'),
        ('across', 'c16'),
        ('down', 'c16'),
    ],
    align=True,
)
# How far each part may reach past the prior's contour, as a share of its view. That keeps the other eye out.
_REACH = np.array([1, 0.1, 0.1, 0.07, 0.07, 0.06, 0.1])
# A rim on each side, and a pixel between.
_MIN_BOX_SIDE = 3


class Regions(NamedTuple):
    """The seven parts' boxes, row by row and one after the other."""

    planes: np.ndarray  #: (5, pixels) float32. Level and hue are relative to this face's skin.
    boxes: np.ndarray  #: (7,) of ``BOX``


@subroutine
def _contour_bounds(contour: np.ndarray, origin: complex, across: complex, down: complex) -> tuple[float, ...]:
    """Return the left, top, right and bottom of a contour, in the pixels of a crop."""
    left = top = 1e9
    right = bottom = -1e9
    to_x, to_y = 1 / across, 1 / down
    for point in contour:
        x, y = ((point - origin) * to_x).real, ((point - origin) * to_y).real
        left, right = min(left, x), max(right, x)
        top, bottom = min(top, y), max(bottom, y)
    return left, top, right, bottom


@subroutine
def _mask_bounds(coarse: np.ndarray, side: int) -> tuple[int, ...]:
    """Return the left, top, right and bottom, in the pixels of a crop, of the cells that may be the part."""
    left = top = side
    right = bottom = 0
    cell = side // CELLS
    for row in range(CELLS):
        first, end = 0, CELLS
        while first < end and not coarse[row, first] > -SURE:
            first += 1
        while first < end and not coarse[row, end - 1] > -SURE:
            end -= 1
        if first < end:
            left, right = min(left, first * cell), max(right, end * cell)
            top, bottom = min(top, row * cell), max(bottom, (row + 1) * cell)
    return left, top, right, bottom


@subroutine
def _span(mask_first: int, mask_end: int, contour_low: float, contour_high: float, side: int) -> tuple[int, int]:
    """Return the first pixel and the count, along one axis, of those that are both in the mask and near the contour."""
    first = min(max(mask_first - 1, int(contour_low), 0), side - _MIN_BOX_SIDE)
    end = min(mask_end + 1, int(contour_high) + 2, side)
    return first, max(end - first, _MIN_BOX_SIDE)


@subroutine
def _place_box(
    box: np.record, part: int, coarse: np.ndarray, contour: np.ndarray, centre: complex, axis: complex, side: int
) -> None:
    """Fill in all of a box but its start, given its view's window and the side of that view's crop."""
    box.across = (-axis if PART_VIEWS[part] == LEFT_EYE else axis) * (1 / side)
    box.down = axis * (1j / side)
    corner = centre - (box.across + box.down) * ((side - 1) / 2)
    low_x, low_y, high_x, high_y = _contour_bounds(contour, corner, box.across, box.down)
    left, top, right, bottom = _mask_bounds(coarse, side)
    reach = _REACH[part] * side
    box.left, box.columns = _span(left, right, low_x - reach, high_x + reach, side)
    box.top, box.rows = _span(top, bottom, low_y - reach, high_y + reach, side)
    box.origin = corner + box.across * box.left + box.down * box.top


@subroutine
def _cell_of(pixel: int, scale: float) -> tuple[np.uint64, np.float32]:
    """Return the coarse cell before a crop's pixel along one axis, and the share of the way from it to the next."""
    place = min(max((pixel + 0.5) * scale - 0.5, 0), CELLS - 1.001)
    return np.uint64(place), np.float32(place - int(place))


@subroutine
def _between_rows(widened: np.ndarray, cell: np.uint64, share: np.float32, out: np.ndarray, first: np.uint64) -> None:
    for x in range(np.uint64(widened.shape[1])):
        out[first + x] = widened[cell, x] + share * (widened[cell + np.uint64(1), x] - widened[cell, x])


@subroutine
def _enlarge_logits(coarse: np.ndarray, box: np.record, side: int, out: np.ndarray) -> None:
    """Write a box's logits, interpolated from its view's coarse ones: first across, then down."""
    start, columns, rows = box.start, box.columns, box.rows
    scale = CELLS / side
    # Only the rows of cells that the box lies between are widened.
    first_row = max(int(box.top * scale) - 1, 0)
    end_row = min(int((box.top + rows) * scale) + 2, CELLS)
    widened = np.empty((CELLS, columns), np.float32)
    for x in range(columns):
        cell, share = _cell_of(box.left + x, scale)
        for row in range(np.uint64(first_row), np.uint64(end_row)):
            widened[row, x] = coarse[row, cell] + share * (coarse[row, cell + np.uint64(1)] - coarse[row, cell])
    for y in range(1, rows - 1):
        cell, share = _cell_of(box.top + y, scale)
        _between_rows(widened, cell, share, out, np.uint64(start + y * columns))
        out[start + y * columns] = out[start + (y + 1) * columns - 1] = RIM_LOGIT
    for i in range(np.uint64(start), np.uint64(start + columns)):
        out[i] = out[i + np.uint64((rows - 1) * columns)] = RIM_LOGIT


@subroutine
def _copy_box(crop: np.ndarray, box: np.record, out: np.ndarray) -> None:
    for y in range(box.rows):
        source = (box.top + y) * len(crop) + box.left
        copy(out, 3 * (box.start + y * box.columns), crop, 3 * source, 3 * box.columns)


@subroutine
def _skin_colour(crop: np.ndarray, coarse: np.ndarray) -> tuple[np.float32, ...]:
    """Return the mean B, G and R where the prior is sure of the face."""
    blue = green = red = 0.1
    count = 1e-3
    cell = len(crop) // CELLS
    for y in range(CELLS):
        for x in range(CELLS):
            if coarse[y, x] > SURE:
                row, column = y * cell + cell // 2, x * cell + cell // 2
                blue += crop[row, column, 0]
                green += crop[row, column, 1]
                red += crop[row, column, 2]
                count += 1
    return np.float32(blue / count), np.float32(green / count), np.float32(red / count)


@subroutine
def _level(blue: np.float32, green: np.float32, red: np.float32) -> np.float32:
    return (blue + green + green + red) * np.float32(0.25) + np.float32(DARK_LEVEL)


@subroutine
def _hue(blue: np.float32, green: np.float32, red: np.float32) -> tuple[np.float32, np.float32]:
    share = np.float32(1) / (blue + green + red + np.float32(DARK_SUM))
    return (red - green) * share, (green - blue) * share


@subroutine
def _fill_colours(pixels: np.ndarray, before: np.ndarray, skin: tuple[np.float32, ...], planes: np.ndarray) -> None:
    """Write the planes of level, hue and change, from flat BGR pixels. One loop for them all would not vectorise."""
    gain = np.float32(1) / _level(skin[0], skin[1], skin[2])
    skin_redness, skin_yellowness = _hue(skin[0], skin[1], skin[2])
    for i in range(planes.shape[1]):
        level = _level(np.float32(pixels[3 * i]), np.float32(pixels[3 * i + 1]), np.float32(pixels[3 * i + 2]))
        planes[LEVEL, i] = np.sqrt(level * gain)
    for i in range(planes.shape[1]):
        hue = _hue(np.float32(pixels[3 * i]), np.float32(pixels[3 * i + 1]), np.float32(pixels[3 * i + 2]))
        planes[REDNESS, i] = hue[0] - skin_redness
        planes[YELLOWNESS, i] = hue[1] - skin_yellowness
    for i in range(planes.shape[1]):
        planes[CHANGE, i] = abs(np.float32(pixels[3 * i + 1]) - np.float32(before[3 * i + 1])) * np.float32(0.5) * gain


@kernel
def cut_regions(
    crops: tuple[np.ndarray, ...],
    earlier: tuple[np.ndarray, ...],
    logits: tuple[np.ndarray, ...],
    centres: tuple[complex, ...],
    axes: tuple[complex, ...],
    contours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields of ``Regions``.

    For each of the four views there is a BGR crop, the last frame's crop aligned with it, the coarse masks, and its
    window's centre and axis. ``contours`` are the prior's, in complex pixels of the image.
    """
    boxes = np.empty(PART_COUNT, BOX)
    total = 0
    for part in range(PART_COUNT):
        box, view = boxes[part], PART_VIEWS[part]
        contour = contours[CONTOUR_BOUNDS[part] : CONTOUR_BOUNDS[part + 1]]
        _place_box(box, part, logits[view][PART_MASKS[part]], contour, centres[view], axes[view], len(crops[view]))
        box.start = total
        total += box.columns * box.rows
    planes = np.empty((LOGIT + 1, total), np.float32)
    pixels, before = np.empty(3 * total, np.uint8), np.empty(3 * total, np.uint8)
    for part in range(PART_COUNT):
        box, view = boxes[part], PART_VIEWS[part]
        _enlarge_logits(logits[view][PART_MASKS[part]], box, len(crops[view]), planes[LOGIT])
        _copy_box(crops[view], box, pixels)
        _copy_box(earlier[view], box, before)
    _fill_colours(pixels, before, _skin_colour(crops[FACE], logits[FACE][0]), planes)
    return planes, boxes
