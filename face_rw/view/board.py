"""The shape board: each face's aligned shape over the model's mean, in the order in which the camera sees them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.core.planar import as_complex
from face_rw.shape.features import ShapeFeatures
from face_rw.view.identity import GREY, GROUND, WHITE, colour_of
from face_rw.view.lettering import paste, person_label, plain_label
from face_rw.view.strokes import links, loop, stroke

#: The board's pixels, and the height of the legend along its lower edge.
WIDTH = 520
HEIGHT = 170
LEGEND_HEIGHT = 20
LEGEND = "colour: each face's shape, aligned.  grey: the mean"
# A shape of size 1 is under 0.45 high, so this many times its cell's side fills the cell.
_SHAPE_IN_CELL = 2.15
_MIN_LABEL_HEIGHT = 14
_LINKS = links(
    *(range(17), range(17, 22), range(22, 27), range(27, 31), range(31, 36)),
    *(loop(36, 42), loop(42, 48), loop(48, 60), loop(60, 68)),
)


class Cell(NamedTuple):
    """A face's place on the board. Places are complex pixels, and lines are (n, 2) ends."""

    face_id: int
    corner: complex
    side: float
    mean: np.ndarray
    aligned: np.ndarray


def cells(described: Mapping[int, ShapeFeatures], mean: np.ndarray) -> list[Cell]:
    """Return the largest cells that fit the board for some features by id, and a (68, 2) mean shape."""
    count = max(len(described), 1)
    room = HEIGHT - LEGEND_HEIGHT
    side, rows = max((min(room / rows, WIDTH / math.ceil(count / rows)), rows) for rows in range(1, count + 1))
    columns = math.ceil(count / rows)
    margin = complex(WIDTH - side * columns, room - side * rows) / 2
    made = []
    for place, face_id in enumerate(sorted(described, key=lambda face_id: described[face_id].center[0])):
        column, row = divmod(place, rows)
        corner = margin + side * complex(column, row)
        # The centroid lies above the middle of a shape's box.
        centre = corner + side * complex(0.5, 0.47)
        lines = (
            centre + _SHAPE_IN_CELL * side * as_complex(each)[_LINKS] for each in (mean, described[face_id].aligned)
        )
        made.append(Cell(face_id, corner, side, *lines))
    return made


@cache
def _empty_board() -> np.ndarray:
    board = np.full((HEIGHT, WIDTH, 3), GROUND, np.uint8)
    legend = plain_label(LEGEND, WHITE, LEGEND_HEIGHT - 2)
    paste(board, legend, (WIDTH - legend.shape[1]) // 2, HEIGHT - LEGEND_HEIGHT)
    return board


def draw_board(board_cells: list[Cell], numbers: Mapping[int, int]) -> np.ndarray:
    """Return the board as a BGR picture. ``numbers`` is by id."""
    board = _empty_board().copy()
    for cell in board_cells:
        number = numbers[cell.face_id]
        line = max(cell.side / 80, 1.0)
        stroke(board, cell.mean, 0.8 * line, GREY, 0.8)
        stroke(board, cell.aligned, line, colour_of(number))
        label = person_label(number, '', max(round(cell.side / 7), _MIN_LABEL_HEIGHT))
        paste(board, label, round(cell.corner.real) + 2, round(cell.corner.imag + cell.side) - len(label) - 2)
    return board
