"""Draws the heads that depth shows on a shaded picture of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.core.head import Head
from face_rw.core.planar import as_complex
from face_rw.depth.drawing import shaded
from face_rw.depth.view import View
from face_rw.view.identity import WHITE, Colour, colour_of
from face_rw.view.labelling import Box, Tag, draw_labels
from face_rw.view.strokes import links, loop, stroke

#: The nose tip's colour, and the right and the left inner eye corner's.
POINT_COLOURS: tuple[Colour, ...] = (0, 235, 255), (0, 0, 255), (200, 150, 255)
# These are metres: a point's dot, the line that shows which way a head faces, and the width of lines.
_DOT = 0.008
_POINTER = 0.08
_LINE = 0.002
_MIN_DOT_PIXELS = 4
# The ring round a head, in metres from the head's middle, which lies behind and under the point between its eyes.
_RING_POINTS = 48
_RING = 0.135 * np.exp(2j * np.pi * np.arange(_RING_POINTS) / _RING_POINTS)
_RING_LINKS = links(loop(0, _RING_POINTS))
_MIDDLE = np.array([-0.06, 0.0, -0.01])


def _quarters_to_upright(view: View, head: Head) -> int:
    """Return the anticlockwise quarter turns of the picture that bring a head's eyes above its nose."""
    if head.pose is None:
        return 0
    _, _, up = head.pose[1].T
    right, down, _ = view.frame @ up
    return round(math.atan2(right, -down) / (math.pi / 2))


def _draw_head(
    canvas: np.ndarray, head: Head, number: int, view: View, pixels_of: Callable[[np.ndarray], np.ndarray]
) -> Tag:
    middle = next(point for point in head.points if point is not None)
    distance = math.dist(head.pose[0] if head.pose else middle, view.origin)
    per_metre = Intrinsics(*view.image.camera).fx / distance
    line = max(_LINE * per_metre, 1.5)
    if head.pose:
        position, rotation = head.pose
        middle = position + rotation @ _MIDDLE
        if head.nose_tip is not None:
            pointer = np.array([head.nose_tip, head.nose_tip + _POINTER * rotation[:, 0]])
            stroke(canvas, pixels_of(pointer)[None], line, WHITE)
    ring = pixels_of(middle[None]) + per_metre * _RING
    stroke(canvas, ring[_RING_LINKS], line, colour_of(number))
    for point, colour in zip(head.points, POINT_COLOURS):
        if point is not None:
            stroke(canvas, pixels_of(np.array([point, point]))[None], max(_DOT * per_metre, _MIN_DOT_PIXELS), colour)
    return Tag(number, f'{distance:.1f} m', Box.around(ring))


def draw_heads(view: View, heads: list[Head], numbers: Mapping[int, int], upright: bool = False) -> np.ndarray:
    """Return a shaded BGR picture of a view, with each head's points, direction and label. ``numbers`` is by id.

    With ``upright``, which suits a scan whose axes could be any, the picture is turned by quarters until the first
    head's eyes are above its nose.
    """
    quarters = _quarters_to_upright(view, heads[0]) if upright and heads else 0
    grey = shaded(view.image)
    canvas = cv2.cvtColor(np.ascontiguousarray(np.rot90(grey, quarters)), cv2.COLOR_GRAY2BGR)
    centre, turned_centre = (complex(each.shape[1] - 1, each.shape[0] - 1) / 2 for each in (grey, canvas))

    def pixels_of(points: np.ndarray) -> np.ndarray:
        pixels = as_complex(Intrinsics(*view.image.camera).project(view.to_camera(points)))
        return (pixels - centre) * (-1j) ** quarters + turned_centre

    draw_labels(canvas, [_draw_head(canvas, head, numbers[head.id], view, pixels_of) for head in heads])
    return canvas
