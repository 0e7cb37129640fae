"""Pictures of depth and of what was found in it."""

from __future__ import annotations

import math

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.core.head import Head
from face_rw.depth.patch import FARTHEST, NEAREST, RangeImage
from face_rw.depth.view import View

#: BGR for the nose tip, and the right and the left inner eye corner.
COLOURS = (0, 235, 255), (0, 0, 255), (200, 150, 255)
_FACING_COLOUR = 255, 160, 0
# A drawn point's radius, in metres.
_POINT_RADIUS = 0.004
# The length of the line that shows which way a head faces, in metres.
_FACING_LENGTH = 0.06
# Enough to recognise a face in a room, and few enough for a viewer to draw at the camera's rate.
_MAX_SHADED = 20_000


def shaded(image: RangeImage) -> np.ndarray:
    """Return a (h, w) uint8 picture of a range image lit from the camera; holes are 0."""
    valid = (image.depth > NEAREST) & (image.depth < FARTHEST)
    z = cv2.bilateralFilter(np.where(valid, image.depth, np.float32(0)), 5, 0.02, 2)
    rise = cv2.magnitude(cv2.Sobel(z, cv2.CV_32F, 1, 0), cv2.Sobel(z, cv2.CV_32F, 0, 1))
    slope = rise * np.float32(Intrinsics(*image.camera).fx / 8) / np.maximum(z, NEAREST)
    brightness = (40 + 200 / np.sqrt(1 + slope**2)) / (1 + 0.15 * z)
    return np.where(valid, brightness, 0).astype(np.uint8)


def shaded_points(view: View | None) -> tuple[np.ndarray, np.ndarray]:
    """Return up to about 20,000 of a view's points, (n, 3) metres in the input's frame, and their (n,) uint8 shades."""
    if view is None:
        return np.empty((0, 3)), np.empty(0, np.uint8)
    step = math.ceil(math.sqrt(view.image.depth.size / _MAX_SHADED))
    coarse = RangeImage(view.image.depth[::step, ::step], view.image.camera / step)
    shades = shaded(coarse)
    row, column = np.nonzero(shades)
    points = Intrinsics(*coarse.camera).rays(np.c_[column, row]) * coarse.depth[row, column, None]
    return view.to_input(points), shades[row, column]


def draw_heads(view: View, heads: list[Head], upright: bool = False) -> np.ndarray:
    """Return a shaded BGR picture of a view, with each head's points and the way that it faces.

    With ``upright``, which suits a scan whose axes could be any, the picture is turned by quarters until the first
    head's eyes are above its nose.
    """
    canvas = cv2.cvtColor(shaded(view.image), cv2.COLOR_GRAY2BGR)
    camera = Intrinsics(*view.image.camera)

    def pixel(point: np.ndarray) -> list[int]:
        return camera.project(view.to_camera(point)).round().astype(int).tolist()

    for head in heads:
        if head.pose and head.nose_tip is not None:
            forward, _, _ = head.pose[1].T
            ahead = head.nose_tip + _FACING_LENGTH * forward
            cv2.line(canvas, pixel(head.nose_tip), pixel(ahead), _FACING_COLOUR, 1, cv2.LINE_AA)
        for point, colour in zip(head.points, COLOURS):
            if point is not None:
                radius = max(round(_POINT_RADIUS * camera.fx / math.dist(point, view.origin)), 2)
                cv2.circle(canvas, pixel(point), radius, colour, -1, cv2.LINE_AA)
    if upright and heads and heads[0].pose:
        _, _, up = heads[0].pose[1].T
        right, down, _ = view.frame @ up
        return np.ascontiguousarray(np.rot90(canvas, round(math.atan2(right, -down) / (math.pi / 2))))
    return canvas


def curvature_colours(index: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Return (n, 3) uint8 BGR: the shape index from dark (cup) to light (cap).

    Nose candidates are red, and eye candidates blue.
    """
    grey = (140 + 100 * index)[:, None] * np.array([[1, 1, 1], [0.2, 0.2, 1], [1, 0.4, 0.2]])[candidate.astype(int)]
    return grey.astype(np.uint8)
