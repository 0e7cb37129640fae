"""Closed contours as complex points, clockwise on the screen, and how the pixels move them."""

from __future__ import annotations

import numpy as np

from face_rw.image.graph import decay
from face_rw.image.layout import CONTROLS
from face_rw.jit import inline, kernel
from face_rw.shape.scheme import CONTOUR_SIZES


def _splines() -> tuple[np.ndarray, np.ndarray]:
    """Return, for each contour point, four of the prior's points and their Catmull-Rom weights."""
    indices, weights = [], []
    for part, controls in CONTROLS.items():
        whole, t = np.divmod(np.arange(CONTOUR_SIZES[part]) * len(controls) / CONTOUR_SIZES[part] + 1e-9, 1)
        indices.append(controls[(whole.astype(int)[:, None] + np.arange(-1, 3)) % len(controls)])
        weights.append(np.vander(t, 4) @ np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2)
    return np.concatenate(indices), np.concatenate(weights)


_SPLINE_POINTS, _SPLINE_WEIGHTS = _splines()


@kernel
def prior_contours(points: np.ndarray) -> np.ndarray:
    """Return all the contours through the prior's points."""
    contours = np.zeros(len(_SPLINE_POINTS), np.complex128)
    for i in range(len(contours)):
        for k in range(4):
            contours[i] += points[_SPLINE_POINTS[i, k]] * _SPLINE_WEIGHTS[i, k]
    return contours


@inline
def outward(contour: np.ndarray) -> np.ndarray:
    """Return the unit normals."""
    normals = np.empty_like(contour)
    for i in range(len(contour)):
        along = contour[i + 1 - len(contour)] - contour[i - 1]
        normals[i] = -1j * along * (1 / np.sqrt(along.real ** 2 + along.imag ** 2 + 1e-9))
    return normals


@inline
def at(plane: np.ndarray, width: int, height: int, point: complex) -> np.float32:
    """Return a plane's value at a complex point, between its pixels."""
    x = min(max(np.float32(point.real), np.float32(0)), np.float32(width - 1.001))
    y = min(max(np.float32(point.imag), np.float32(0)), np.float32(height - 1.001))
    column, row = np.int32(x), np.int32(y)
    i, a = np.uint64(row * width + column), x - np.float32(column)
    j, one = i + np.uint64(width), np.uint64(1)
    top, bottom = plane[i] + a * (plane[i + one] - plane[i]), plane[j] + a * (plane[j + one] - plane[j])
    return top + (y - np.float32(row)) * (bottom - top)


@kernel
def signed_distance(contour: np.ndarray, normals: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the plane of about how far each pixel lies inside a contour; outside is negative."""
    size = width * height
    xs, ys = np.empty(size, np.float32), np.empty(size, np.float32)
    for row in range(height):
        line_x, line_y = xs[row * width:], ys[row * width:]
        for column in range(width):
            line_x[column], line_y[column] = column, row
    nearest, depth = np.full(size, 1e9, np.float32), np.zeros(size, np.float32)
    for k in range(len(contour)):
        px, py, nx, ny = np.float32(contour[k].real), np.float32(contour[k].imag), np.float32(normals[k].real), np.float32(normals[k].imag)
        for i in range(size):
            dx, dy = px - xs[i], py - ys[i]
            square = dx * dx + dy * dy
            depth[i] = dx * nx + dy * ny if square < nearest[i] else depth[i]
            nearest[i] = min(square, nearest[i])
    return depth


@kernel
def pooled(scores: np.ndarray, contour: np.ndarray, normals: np.ndarray, reach: float) -> np.ndarray:
    """Return (points, offsets) scores averaged over neighbours within about ``reach`` that face the same way."""
    count = len(contour)
    out = np.zeros_like(scores)
    for i in range(count):
        total = np.float32(0)
        for step in range(-3, 4):
            j = i + step - count if i + step >= count else i + step
            gap, alike = contour[j] - contour[i], max((normals[i] * normals[j].conjugate()).real, 0.0)
            weight = np.float32((alike / (1 + (gap.real ** 2 + gap.imag ** 2) / (4 * reach * reach))) ** 2)
            total += weight
            for k in range(scores.shape[1]):
                out[i, k] += weight * scores[j, k]
        for k in range(scores.shape[1]):
            out[i, k] *= np.float32(1) / (total + np.float32(1e-6))
    return out


@kernel
def expected_offsets(scores: np.ndarray, step: float, slack: float) -> np.ndarray:
    """Return each row's posterior mean offset, from log likelihoods ``step`` apart and a normal prior of spread ``slack``."""
    count = scores.shape[1]
    out, row = np.empty(len(scores)), np.empty(count, np.float32)
    offsets = np.empty(count, np.float32)
    for k in range(count):
        offsets[k] = (k - (count - 1) / 2) * step
    for i in range(len(scores)):
        best, total, mean = np.float32(-np.inf), np.float32(0), np.float32(0)
        for k in range(count):
            row[k] = scores[i, k] - offsets[k] * offsets[k] * np.float32(0.5 / slack ** 2)
            best = max(best, row[k])
        for k in range(count):
            weight = decay(best - row[k])
            total += weight
            mean += weight * offsets[k]
        out[i] = mean / total
    return out
