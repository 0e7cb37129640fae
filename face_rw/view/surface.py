"""Picks the points by which a 3D view shows a depth frame: close-set on the people, and sparse in the room."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.depth.drawing import shaded
from face_rw.depth.patch import RangeImage
from face_rw.depth.view import View

#: A position in metres, and the (3, 3) rotation whose columns point out of the face, to its left and up.
Pose = tuple[np.ndarray, np.ndarray]

# The room gets the points that the people leave.
_MAX_POINTS = 6500
_MAX_BODY_POINTS = 4000
# Points are picked from about this many pixels.
_PIXELS = 80_000
# Points within this many metres of a face are that person's head and shoulders.
_BODY_REACH = 0.42
# The ellipsoid that is left free for a solid face: its centre and its radii in metres, in the head's axes.
_HOLE_CENTRE = np.array([0.0, 0.0, -0.03])
_HOLE_RADII = np.array([0.09, 0.08, 0.1])
# Steps of the plastic number's powers fill a square evenly, and form no grid.
_PLASTIC = 1.324717957244746
_SPOTS = np.arange(_PIXELS)[:, None] / (_PLASTIC, _PLASTIC**2) % 1
# Where neighbouring depths differ by this share, a pixel may fly between two surfaces.
_MAX_STEP = 0.07
# The shades of the picture, and the dots' for them: lighter than the viewer's ground, and darker than its text.
_SHADED_RANGE = 50, 220
_SHADE_RANGE = 75, 185


class Dots(NamedTuple):
    """Some of a surface."""

    points: np.ndarray  #: (n, 3) metres in the depth input's frame
    shades: np.ndarray  #: (n,) from 0 to 255


def _sampled(view: View) -> Dots:
    """Return points of a view in such an order that any first part of them covers it evenly."""
    step = max(round(np.sqrt(view.image.depth.size / _PIXELS)), 1)
    coarse = RangeImage(view.image.depth[::step, ::step], view.image.camera / step)
    height, width = coarse.depth.shape
    spots = _SPOTS * (width, height)
    column, row = spots.astype(int).T
    shading = shaded(coarse)
    depth = np.where(shading, coarse.depth, np.float32(0))
    steps = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    valid = np.flatnonzero((steps < _MAX_STEP * depth)[row, column])
    points = Intrinsics(*coarse.camera).rays(spots[valid] - 0.5) * coarse.depth[row[valid], column[valid], None]
    return Dots(view.to_input(points), np.interp(shading[row[valid], column[valid]], _SHADED_RANGE, _SHADE_RANGE))


def surface_dots(view: View, faces: list[Pose]) -> tuple[Dots, Dots]:
    """Return the dots of the people who have these faces, less the faces themselves, and those of the room."""
    points, shades = _sampled(view)
    on_body = np.zeros(len(points), bool)
    on_face = np.zeros(len(points), bool)
    for position, rotation in faces:
        offsets = points - position
        near = np.flatnonzero(np.einsum('ni,ni->n', offsets, offsets) < _BODY_REACH**2)
        in_hole = (np.einsum('ni,ij->nj', offsets[near], rotation) - _HOLE_CENTRE) / _HOLE_RADII
        on_body[near] = True
        on_face[near] |= np.einsum('ni,ni->n', in_hole, in_hole) < 1
    bodies = np.flatnonzero(on_body & ~on_face)[:_MAX_BODY_POINTS]
    room = np.flatnonzero(~on_body)[: _MAX_POINTS - len(bodies)]
    return Dots(points[bodies], shades[bodies]), Dots(points[room], shades[room])
