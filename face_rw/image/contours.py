"""Closed contours as complex points, clockwise on the screen; how they follow the masks, and the landmarks them."""

from __future__ import annotations

import numpy as np

from face_rw.core.scheme import CONTOUR_BOUNDS, CONTOUR_SIZES, PART_POINTS, POINT_LABELS, POINTS
from face_rw.image.layout import CONTROLS, SURE
from face_rw.jit import inlined, kernel

#: The outline's points from 1 up to this one span the forehead, whose edge is the hairline.
JAW = 24
# In a mask's cells: the steps in which its edge is looked for, and how far from the forehead's and from other points.
_STEP, _HAIRLINE_REACH, _LEAST_REACH = 0.75, 20.0, 2.5
# Other points look as far as so many times their expected error. An edge beyond that is a cover's.
_ERRORS_REACHED = 3.0
# A mask's edge is about as far from the true one as a landmark is whose error is this share of the face's window.
_EDGE_ERROR = 0.005
# A landmark follows the contour's points within about this share of the face's window.
_NEAR = 0.02
# The inner lips and the nose's ridge lie on no contour.
_ON_CONTOUR = ~np.isin(np.arange(POINTS), np.r_[27:31, 60:68])
# Each part's first landmark, and the one after its last.
_PART_RUNS = np.array([(run.start, run.stop) for run in PART_POINTS.values()])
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


@inlined
def _logit_at(logits: np.ndarray, start: int, columns: int, rows: int, x: float, y: float) -> np.float32:
    """Return the log odds between the cells of a grid that begins at ``start`` of a flat array."""
    if not (0 <= x < columns - 1 and 0 <= y < rows - 1):
        return np.float32(-SURE)
    cell, one, below = np.uint64(start + int(y) * columns + int(x)), np.uint64(1), np.uint64(columns)
    right, under = np.float32(x - int(x)), np.float32(y - int(y))
    top = logits[cell] + right * (logits[cell + one] - logits[cell])
    bottom = logits[cell + below] + right * (logits[cell + below + one] - logits[cell + below])
    return top + under * (bottom - top)


@kernel
def follow_masks(
    contours: np.ndarray,
    points: np.ndarray,
    errors: np.ndarray,
    shown: np.ndarray,
    logits: np.ndarray,
    boxes: np.ndarray,
    frames: np.ndarray,
) -> np.ndarray:
    """Return the complex move of each contour point along its normal to its mask's edge; none where it is hidden.

    ``points``, ``errors`` and ``shown`` are the prior's. ``logits`` are the masks, in the boxes of ``Regions``.
    """
    moves = np.empty_like(contours)
    for part in range(7):
        (start, columns, rows), (origin, across, down) = boxes[part], frames[part]
        contour, cell = contours[CONTOUR_BOUNDS[part] : CONTOUR_BOUNDS[part + 1]], abs(across)
        to_x, to_y, count = across.conjugate() * cell**-2, down.conjugate() * cell**-2, len(contour)
        normals, lengths = np.empty_like(contour), np.zeros(count)
        for i in range(count):
            along, nearest, least = contour[i + 1 - count] - contour[i - 1], 0, np.inf
            normals[i] = along * (-1j * cell / np.sqrt(along.real**2 + along.imag**2 + 1e-9))
            for k in range(_PART_RUNS[part, 0], _PART_RUNS[part, 1]):
                gap = points[k] - contour[i]
                if gap.real**2 + gap.imag**2 < least:
                    nearest, least = k, gap.real**2 + gap.imag**2
            forehead = part == 0 and 0 < i < JAW
            reach = max(_ERRORS_REACHED * errors[nearest] / cell, _LEAST_REACH)
            reach = max(_HAIRLINE_REACH * np.sin(np.pi * i / JAW), reach) if forehead else reach
            length = step = last = 0.0
            while abs(length) <= reach:
                place = contour[i] + normals[i] * length - origin
                logit = float(_logit_at(logits, start, columns, rows, (place * to_x).real, (place * to_y).real))
                if step * logit < 0:
                    length -= step * logit / (logit - last)
                    break
                step, last = step or (_STEP if logit > 0 else -_STEP), logit
                length += step
            # The pull fades toward the end of the reach, so that a contour does not jump when an edge leaves it.
            fade = max(1 - (length / reach) ** 4, 0)
            lengths[i] = (
                min(length, reach) if forehead and length > 0 else length * fade * (1 if forehead else shown[nearest])
            )
        for i in range(count):
            moves[CONTOUR_BOUNDS[part] + i] = normals[i] * (
                0.5 * lengths[i] + 0.25 * (lengths[i - 1] + lengths[i + 1 - count])
            )
    return moves


@kernel
def posterior_points(
    points: np.ndarray, errors: np.ndarray, side: float, contours: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """Return the (n, 2) landmarks, two pupils and moved contours.

    A landmark moves with its contour as far as the prior is unsure of it. ``side`` is that of the face's window.
    """
    out, near = np.empty((POINTS + 2 + len(contours), 2)), (_NEAR * side) ** -2
    for i in range(POINTS, len(out)):
        point = points[i] if i < POINTS + 2 else contours[i - POINTS - 2] + moves[i - POINTS - 2]
        out[i, 0], out[i, 1] = point.real, point.imag
    for i in range(POINTS):
        part, total, weight = POINT_LABELS[i] - 1, 0j, 1e-3
        for k in range(max(CONTOUR_BOUNDS[part], JAW), CONTOUR_BOUNDS[part + 1] * _ON_CONTOUR[i]):
            gap = contours[k] - points[i]
            share = 1 / (1 + (gap.real**2 + gap.imag**2) * near) ** 2
            total, weight = total + share * moves[k], weight + share
        point = points[i] + total * (errors[i] ** 2 / (errors[i] ** 2 + (_EDGE_ERROR * side) ** 2) / weight)
        out[i, 0], out[i, 1] = point.real, point.imag
    return out
