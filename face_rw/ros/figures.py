"""The markers that RViz shows. They are markers, not clouds or poses, because those stay after their face has gone."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from face_rw.core.face import HIDDEN
from face_rw.core.head import POINT_NAMES, Head
from face_rw.core.scheme import POINTS
from face_rw.depth import drawing as depth_drawing
from face_rw.depth.view import View
from face_rw.fusion import PlacedFace
from face_rw.image.drawing import COLOURS
from face_rw.io.cloud_messages import stacked
from face_rw.io.point_tables import POINT_TOPICS
from face_rw.ros.markers import Markers

# Lengths are metres, and colours are BGR.
_AXIS = 0.05
_GAZE_RAY = 0.25
_FACING_RAY = 0.12
_AXIS_COLOURS = np.repeat([(0, 0, 255), (0, 255, 0), (255, 0, 0)], 2, axis=0)
_WHITE = 255, 255, 255
_GREY = 160, 160, 160
_RED = 0, 0, 255
_CYAN = 255, 255, 0
_AZURE = 255, 160, 0
# The id stands this far above the point between the eyes, clear of the hair.
_ID_OFFSET = np.array([0.0, -0.13, 0.0])
# The shape board's centre and size in the optical frame: outside the camera's field, so that no face reaches it, and
# along the lower edge of the layout's view.
_BOARD_CENTRE = np.array([0.0, 0.243, 0.1])
_BOARD_WIDTH = 0.5
_BOARD_HEIGHT = 0.085
# A shape of size 1 is under 0.45 high, so this many times its cell's side leaves room for the id above it.
_SHAPE_IN_CELL = 1.7
# The runs of landmarks that are drawn as lines, as the two ends of each segment.
_RUNS = np.r_[0:17], np.r_[17:22], np.r_[22:27], np.r_[27:31], np.r_[31:36]
_LOOPS = np.r_[36:42, 36], np.r_[42:48, 42], np.r_[48:60, 48], np.r_[60:68, 60]
_SEGMENTS = np.concatenate([np.c_[run[:-1], run[1:]].ravel() for run in (*_RUNS, *_LOOPS)])


def faces(header: Any, placed: Iterable[PlacedFace], names: dict[int, str]) -> bytes:
    """Return each face's id, axes and gaze, and the contours and landmarks that are in view."""
    markers = Markers(header)
    for each in placed:
        face, points = each.face, each.points
        origin, rotation = each.pose
        for name, part in face.parts.items():
            if part.confidence >= HIDDEN:
                contour = points[POINT_TOPICS[f'parts/{name}']]
                markers.line(name, face.id, np.concatenate([contour, contour[:1]]), 0.002, COLOURS[name])
        markers.spheres('landmarks', face.id, points[:POINTS][face.landmark_confidence >= HIDDEN], 0.003, _WHITE)
        ends = np.zeros((6, 3))
        ends[1::2] = _AXIS * rotation.T
        markers.segments('head_pose', face.id, origin + ends, 0.002, _AXIS_COLOURS)
        if (gaze := each.gaze) is not None:
            markers.line('gaze', face.id, np.array([origin, origin + _GAZE_RAY * gaze]), 0.003, _CYAN)
        markers.label('id', face.id, names[face.id], origin + _ID_OFFSET, 0.03)
    return markers.done()


def shape_board(header: Any, aligned: dict[int, np.ndarray], mean: np.ndarray, names: dict[int, str]) -> bytes:
    """Return each face's (68, 2) aligned shape over the mean, under its id, in the largest cells that fit the board."""
    markers = Markers(header)
    count = max(len(aligned), 1)
    side, rows = max((min(_BOARD_HEIGHT / n, _BOARD_WIDTH / math.ceil(count / n)), n) for n in range(1, count + 1))
    columns = math.ceil(count / rows)
    for place, face_id in enumerate(sorted(aligned)):
        row, column = divmod(place, columns)
        centre = _BOARD_CENTRE + side * np.array([column - (columns - 1) / 2, row - (rows - 1) / 2, 0])
        for name, shape, colour in (('mean', mean, _GREY), ('aligned', aligned[face_id], _RED)):
            ends = np.tile(centre, (len(_SEGMENTS), 1))
            ends[:, :2] += _SHAPE_IN_CELL * side * shape[_SEGMENTS]
            markers.segments(name, face_id, ends, side / 100, colour)
        markers.label('id', face_id, names.get(face_id, str(face_id)), centre - (0, 0.42 * side, 0), 0.14 * side)
    return markers.done()


def heads(header: Any, found: Iterable[Head]) -> bytes:
    """Return the points of each head that are seen, and the way that it faces."""
    markers = Markers(header)
    for head in found:
        for name, point, colour in zip(POINT_NAMES, head.points, depth_drawing.COLOURS):
            if point is not None:
                markers.spheres(name, head.id, point[None], 0.012, colour)
        if head.pose:
            origin, rotation = head.pose
            markers.line('facing', head.id, np.array([origin, origin + _FACING_RAY * rotation[:, 0]]), 0.003, _AZURE)
    return markers.done()


def surface(header: Any, view: View | None) -> bytes:
    """Return what a depth sensor sees, shaded, and faint enough for the landmarks to show through."""
    markers = Markers(header)
    points, shades = depth_drawing.shaded_points(view)
    markers.cloud('surface', points, 0.006, np.repeat(shades[:, None], 3, axis=1), alpha=0.6)
    return markers.done()


def curvature(header: Any, rows: np.ndarray) -> bytes:
    """Return the rows of the ``curvature`` table in their colours."""
    markers = Markers(header)
    colours = np.ascontiguousarray(rows['rgb']).view(np.uint8).reshape(-1, 4)[:, :3]
    markers.cloud('shape_index', stacked(rows, 'x', 'y', 'z'), 0.004, colours)
    return markers.done()
