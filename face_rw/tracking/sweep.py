"""Spreads the search of an image over frames, searching soonest where the picture has changed.

A newcomer changes the pixels that they come to cover. So before a still background the search costs little,
and when everything moves it still covers the whole image in a set time.
"""

from __future__ import annotations

import math
import operator

import numpy as np

from face_rw.core.window import Window
from face_rw.jit import kernel, subroutine

# Seconds within which a region is searched once it has changed.
_PROMPT = 0.23
# That holds while the image has room for this many of the region's smallest faces, as VGA has for those of 40 px.
_ROOM = 640 * 480 / 40**2
# With more room the wait grows by this power of it, and the work a frame by the rest.
_WAIT_POWER = 2 / 3
# A region that has not changed waits this many times as long. It is still searched, since a search may miss a face.
_UNCHANGED = 8
# Once that search has found nothing either, it waits this many times as long.
_LONG_UNCHANGED = 24
# After a change the waits grow by this factor, so that a newcomer who was missed is searched for again soon.
_BACK_OFF = 3
# Seconds between two turns of the search. Work in batches finds the processor's caches warm.
_TURN = 0.095
# Levels by which a sample must change: above a camera's noise in the dark.
_MIN_CHANGE = 8
# This share of its own level is added to that.
_RELATIVE_CHANGE = 0.06
# Hair and neck move with a known face, out to this share of its window from its middle.
_HEAD = 0.7
# The step between a thumbnail's samples, as a share of the smallest face's width, so that several fall on any face.
_SAMPLE_SPACING = 0.5
# A region has changed once this share of the samples have that its smallest face would cover, and at least one.
_MIN_COVERED = 1 / 8


@subroutine
def _in_a_face(x: int, y: int, faces: np.ndarray) -> bool:
    inside = False
    for k in range(len(faces)):
        middle_x, middle_y, half_side = faces[k, 0], faces[k, 1], faces[k, 2]
        inside |= abs(x - middle_x) <= half_side and abs(y - middle_y) <= half_side
    return inside


@kernel
def _changes(thumbnail: np.ndarray, reference: np.ndarray, faces: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return how many samples in each box differ from the reference, which is brought up to date there.

    ``faces`` are rows of x, y and half a side, in which nothing counts. All is in the thumbnail's pixels;
    a box's are whole, and its right and bottom lie just outside it.
    """
    rows, columns = reference.shape
    # The count above and left of each sample, so that a box costs the same however large it is.
    totals = np.zeros((rows + 1, columns + 1), np.int32)
    for y in range(rows):
        in_row = 0
        for x in range(columns):
            level = float(thumbnail[y, x, thumbnail.shape[2] // 2])
            differs = abs(level - reference[y, x]) > _MIN_CHANGE + _RELATIVE_CHANGE * reference[y, x]
            if differs and not _in_a_face(x, y, faces):
                reference[y, x] = level
                in_row += 1
            totals[y + 1, x + 1] = totals[y, x + 1] + in_row
    changed = np.empty(len(boxes), np.int64)
    for k in range(len(boxes)):
        left, top, right, bottom = boxes[k, 0], boxes[k, 1], boxes[k, 2], boxes[k, 3]
        changed[k] = totals[bottom, right] - totals[top, right] - totals[bottom, left] + totals[top, left]
    return changed


class Sweep:
    """The endless search of one stream's image, region by region.

    Parameters
    ----------
    height, width
        The image's.
    boxes
        (n, 4) left, top, right and bottom in pixels: the regions that can be searched one at a time.
    face_widths
        (n,) the width in pixels of the smallest face that each is searched for.
    """

    def __init__(self, height: int, width: int, boxes: np.ndarray, face_widths: np.ndarray) -> None:
        columns = max(round(width / (_SAMPLE_SPACING * face_widths.min())), 2)
        self._spacing = width / columns
        rows = max(math.ceil(height / self._spacing), 2)
        #: The rows and columns of the thumbnails that ``notice`` takes. They are centred, and span the image's width.
        self.thumbnail_shape = rows, columns
        self._origin = (complex(width - 1, height - 1) - complex(columns - 1, rows - 1) * self._spacing) / 2
        corners = np.ceil((boxes - (self._origin.real, self._origin.imag) * 2) / self._spacing)
        self._boxes = corners.clip(0, (columns, rows) * 2).astype(np.int64)
        self._waits = (_PROMPT * np.maximum(height * width / face_widths**2 / _ROOM, 1) ** _WAIT_POWER).tolist()
        self._min_changed = np.maximum(_MIN_COVERED * (face_widths / self._spacing) ** 2, 1).tolist()
        self.now = 0.0  #: seconds since the stream began
        self.restart(np.zeros((rows, columns, 1), np.uint8))

    def restart(self, thumbnail: np.ndarray) -> None:
        """Note that the whole image has just been searched, given its thumbnail as for ``notice``."""
        self._reference = thumbnail[..., thumbnail.shape[2] // 2].astype(np.float32)
        self._changed = [0] * len(self._waits)
        self._periods = [_UNCHANGED * wait for wait in self._waits]
        self._deadlines = [self.now + period for period in self._periods]
        self._last_turn = self.now
        self._credit = 0.0

    def advance(self, step: float) -> bool:
        """Move on by some seconds. Returns whether it is time to ``notice`` and ``take``."""
        self.now += step
        return self.now - self._last_turn >= _TURN

    def notice(self, thumbnail: np.ndarray, faces: list[Window]) -> None:
        """Take a frame's uint8 (rows, columns, channels) thumbnail. Changes in known faces' windows do not count."""
        squares = np.empty((len(faces), 3))
        for k, (centre, axis) in enumerate(faces):
            middle = (centre - self._origin) / self._spacing
            squares[k] = middle.real, middle.imag, _HEAD * abs(axis) / self._spacing
        for k, count in enumerate(_changes(thumbnail, self._reference, squares, self._boxes).tolist()):
            self._changed[k] += count
            if count and self._changed[k] >= self._min_changed[k]:
                self._periods[k] = self._waits[k]
                # The change may have come just after the last turn.
                self._deadlines[k] = min(self._deadlines[k], self._last_turn + self._waits[k])

    def urgent(self, step: float) -> int:
        """Return how many regions to take, some seconds after the last, while there is nothing else to do.

        Those that have changed are searched at once, and the others as often as changed ones otherwise are.
        """
        changed = sum(map(operator.ge, self._changed, self._min_changed))
        return changed + math.ceil(step * sum([1 / wait for wait in self._waits]))

    def take(self, min_count: int = 0) -> list[int]:
        """Return the regions to search now, the most urgent first.

        There are as many as keeps every region's wait, spread evenly over the turns, and at least ``min_count``.
        """
        elapsed = self.now - self._last_turn
        self._last_turn = self.now
        self._credit += sum([elapsed / period for period in self._periods])
        count = max(int(self._credit), min_count, sum([deadline <= self.now for deadline in self._deadlines]))
        self._credit = max(self._credit - count, 0.0)
        regions = sorted(range(len(self._deadlines)), key=self._deadlines.__getitem__)[:count]
        for k in regions:
            self._periods[k] = min(_BACK_OFF * self._periods[k], _LONG_UNCHANGED * self._waits[k])
            self._deadlines[k] = self.now + self._periods[k]
            self._changed[k] = 0
        return regions
