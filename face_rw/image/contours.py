"""Moves the prior's contours to the edges of the masks, and the landmarks with them.

A contour is closed, and its points are complex pixels that run clockwise on the screen.
"""

from __future__ import annotations

import numpy as np

from face_rw.core.scheme import CONTOUR_BOUNDS, CONTOUR_SIZES, PART_POINTS, POINT_LABELS, POINTS
from face_rw.image.layout import CONTROLS, SURE
from face_rw.jit import kernel, subroutine

#: The outline's points from 1 up to this one span the forehead, whose edge is the hairline.
JAW = 24
# In a mask's cells: the step by which its edge is searched for.
_STEP = 0.75
# How far the search goes from the middle of the forehead.
_HAIRLINE_REACH = 20.0
# It goes at least this far from any other point.
_MIN_REACH = 2.5
# Past that, it goes this many times the nearest landmark's expected error. An edge farther off is a cover's.
_REACH_IN_ERRORS = 3.0
# A mask's edge is about as far from the true one as a landmark is whose error is this share of the face's window.
_EDGE_ERROR = 0.005
# A landmark follows the contour's points within about this share of the face's window.
_NEAR = 0.02
# The inner lips and the nose's ridge lie on no contour.
_ON_CONTOUR = ~np.isin(np.arange(POINTS), np.r_[27:31, 60:68])
# Each part's first landmark, and the one after its last.
_FIRST_LANDMARK = np.array([run.start for run in PART_POINTS.values()])
_END_LANDMARK = np.array([run.stop for run in PART_POINTS.values()])
#: The weights of four points in a row on the Catmull-Rom spline between the middle two, for t³, t², t and 1.
CATMULL_ROM = np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2


def _splines() -> tuple[np.ndarray, np.ndarray]:
    """Return, for each contour point, four of the prior's points and their Catmull-Rom weights."""
    indices, weights = [], []
    for part, controls in CONTROLS.items():
        whole, t = np.divmod(np.arange(CONTOUR_SIZES[part]) * len(controls) / CONTOUR_SIZES[part] + 1e-9, 1)
        indices.append(controls[(whole.astype(int)[:, None] + np.arange(-1, 3)) % len(controls)])
        weights.append(np.vander(t, 4) @ CATMULL_ROM)
    return np.concatenate(indices), np.concatenate(weights)


_SPLINE_POINTS, _SPLINE_WEIGHTS = _splines()


@kernel
def prior_contours(points: np.ndarray) -> np.ndarray:
    """Return all the contours through the prior's points."""
    contours = np.empty(len(_SPLINE_POINTS), np.complex128)
    for i in range(len(contours)):
        total = 0j
        for k in range(4):
            total += points[_SPLINE_POINTS[i, k]] * _SPLINE_WEIGHTS[i, k]
        contours[i] = total
    return contours


@subroutine
def _normals(contour: np.ndarray, length: float) -> np.ndarray:
    """Return a contour's outward normals, each ``length`` pixels long."""
    normals = np.empty_like(contour)
    for i in range(len(contour)):
        along = contour[i + 1 - len(contour)] - contour[i - 1]
        normals[i] = along * (-1j * length / np.sqrt(along.real**2 + along.imag**2 + 1e-9))
    return normals


@subroutine
def _nearest_landmark(points: np.ndarray, part: int, place: complex) -> int:
    nearest = 0
    smallest = np.inf
    for k in range(_FIRST_LANDMARK[part], _END_LANDMARK[part]):
        gap = points[k] - place
        if gap.real**2 + gap.imag**2 < smallest:
            nearest, smallest = k, gap.real**2 + gap.imag**2
    return nearest


@subroutine
def _logit_at(logits: np.ndarray, box: np.record, x: float, y: float) -> np.float32:
    """Return the logit between the cells of a box, at a column and a row."""
    if not (0 <= x < box.columns - 1 and 0 <= y < box.rows - 1):
        return np.float32(-SURE)
    cell = np.uint64(box.start + int(y) * box.columns + int(x))
    beside, below = np.uint64(1), np.uint64(box.columns)
    right, under = np.float32(x - int(x)), np.float32(y - int(y))
    top = logits[cell] + right * (logits[cell + beside] - logits[cell])
    bottom = logits[cell + below] + right * (logits[cell + below + beside] - logits[cell + below])
    return top + under * (bottom - top)


@subroutine
def _distance_to_edge(logits: np.ndarray, box: np.record, point: complex, normal: complex, reach: float) -> float:
    """Return how many normals outward from a point the mask's edge lies, or just over ``reach`` if none is nearer."""
    inverse_area = 1 / (box.across.real**2 + box.across.imag**2)
    to_x, to_y = box.across.conjugate() * inverse_area, box.down.conjugate() * inverse_area
    distance = step = last = 0.0
    while abs(distance) <= reach:
        place = point + normal * distance - box.origin
        logit = float(_logit_at(logits, box, (place * to_x).real, (place * to_y).real))
        if step * logit < 0:
            distance -= step * logit / (logit - last)
            break
        if step == 0:
            step = _STEP if logit > 0 else -_STEP
        last = logit
        distance += step
    return distance


@subroutine
def _faded(distance: float, reach: float) -> float:
    """Return a distance that fades toward the end of the reach, so that no contour jumps when an edge leaves it."""
    return distance * max(1 - (distance / reach) ** 4, 0)


@subroutine
def _smooth_closed(values: np.ndarray, i: int) -> float:
    """Return a value of a closed contour, averaged with its two neighbours."""
    return 0.5 * values[i] + 0.25 * (values[i - 1] + values[i + 1 - len(values)])


@kernel
def follow_masks(
    contours: np.ndarray,
    points: np.ndarray,
    errors: np.ndarray,
    visibility: np.ndarray,
    logits: np.ndarray,
    boxes: np.ndarray,
) -> np.ndarray:
    """Return the complex move of each contour point along its normal to its mask's edge; none where it is hidden.

    ``points``, ``errors`` and ``visibility`` are the prior's. ``logits`` are the masks, in the boxes of ``Regions``.
    """
    moves = np.empty_like(contours)
    for part in range(len(boxes)):
        contour = contours[CONTOUR_BOUNDS[part] : CONTOUR_BOUNDS[part + 1]]
        cell = abs(boxes[part].across)
        normals = _normals(contour, cell)
        distances = np.empty(len(contour))
        for i in range(len(contour)):
            nearest = _nearest_landmark(points, part, contour[i])
            reach = max(_REACH_IN_ERRORS * errors[nearest] / cell, _MIN_REACH)
            on_forehead = part == 0 and 0 < i < JAW
            if on_forehead:
                reach = max(_HAIRLINE_REACH * np.sin(np.pi * i / JAW), reach)
            distance = _distance_to_edge(logits, boxes[part], contour[i], normals[i], reach)
            if on_forehead and distance > 0:
                distances[i] = min(distance, reach)
            else:
                distances[i] = _faded(distance, reach) * (1.0 if on_forehead else visibility[nearest])
        for i in range(len(contour)):
            moves[CONTOUR_BOUNDS[part] + i] = normals[i] * _smooth_closed(distances, i)
    return moves


@subroutine
def _move_near(point: complex, part: int, contours: np.ndarray, moves: np.ndarray, radius: float) -> complex:
    """Return the mean move of a part's contour within about ``radius`` of a point. The forehead does not count."""
    total = 0j
    weight = 1e-3
    inverse_square = 1 / radius**2
    for k in range(max(CONTOUR_BOUNDS[part], JAW), CONTOUR_BOUNDS[part + 1]):
        gap = contours[k] - point
        share = 1 / (1 + (gap.real**2 + gap.imag**2) * inverse_square) ** 2
        total += share * moves[k]
        weight += share
    return total * (1 / weight)


@kernel
def posterior_points(
    points: np.ndarray, errors: np.ndarray, side: float, contours: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """Return the (n, 2) landmarks, two pupils and moved contours.

    A landmark moves with its contour as far as the prior is unsure of it. ``side`` is that of the face's window.
    """
    first_contour = POINTS + 2
    out = np.empty((first_contour + len(contours), 2))
    for i in range(len(out)):
        point = points[i] if i < first_contour else contours[i - first_contour] + moves[i - first_contour]
        if i < POINTS and _ON_CONTOUR[i]:
            gain = errors[i] ** 2 / (errors[i] ** 2 + (_EDGE_ERROR * side) ** 2)
            point += gain * _move_near(point, POINT_LABELS[i] - 1, contours, moves, _NEAR * side)
        out[i, 0], out[i, 1] = point.real, point.imag
    return out
