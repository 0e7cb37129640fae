"""Closed contours as complex points, clockwise on the screen, and how the pixels move them."""

from __future__ import annotations

import numpy as np

from face_rw.core.scheme import CONTOUR_SIZES
from face_rw.image.graph import decay
from face_rw.image.layout import CONTROLS
from face_rw.nn.jit import inline, kernel

#: The offsets along its normal at which a contour's point is tried.
SAMPLES = 16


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
        normals[i] = -1j * along * (1 / np.sqrt(along.real**2 + along.imag**2 + 1e-9))
    return normals


@kernel
def profiles(plane: np.ndarray, width: int, points: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
    """Return (points, count): a plane's values along a line of complex steps centred on each point."""
    out = np.empty((len(points), count), np.float32)
    last_x, last_y = (width - 1) * 256 - 1, (len(plane) // width - 1) * 256 - 1
    one, below = np.uint64(1), np.uint64(width)
    for i in range(len(points)):
        start = (points[i] - (count - 1) / 2 * steps[i]) * 65536
        x, y, step_x, step_y = int(start.real), int(start.imag), int(steps[i].real * 65536), int(steps[i].imag * 65536)
        for k in range(count):
            u, v = min(max(x + k * step_x >> 8, 0), last_x), min(max(y + k * step_y >> 8, 0), last_y)
            j, a, b = (
                np.uint64((v >> 8) * width + (u >> 8)),
                np.float32(u & 255) * np.float32(1 / 256),
                np.float32(v & 255) * np.float32(1 / 256),
            )
            top, bottom = (
                plane[j] + a * (plane[j + one] - plane[j]),
                plane[j + below] + a * (plane[j + below + one] - plane[j + below]),
            )
            out[i, k] = top + b * (bottom - top)
    return out


@inline
def blend(scores: np.ndarray, row: int, weight: float, out: np.ndarray, to: int) -> None:
    """Add a weighted row of scores to a row of another array."""
    for k in range(SAMPLES):
        out[to, k] += np.float32(weight) * scores[row, k]


@kernel
def pooled(scores: np.ndarray, contour: np.ndarray, normals: np.ndarray, reach: float) -> np.ndarray:
    """Return (points, SAMPLES) scores averaged over neighbours within about ``reach`` that face the same way."""
    count, weights = len(contour), np.empty(7)
    out = np.zeros_like(scores)
    for i in range(count):
        for step in range(7):
            j = i + step - 3 - count * (i + step - 3 >= count)
            gap, alike = contour[j] - contour[i], max((normals[i] * normals[j].conjugate()).real, 0.0)
            weights[step] = (alike / (1 + (gap.real**2 + gap.imag**2) / (4 * reach * reach))) ** 2
        share = 1 / (weights.sum() + 1e-6)
        for step in range(7):
            blend(scores, i + step - 3 - count * (i + step - 3 >= count), weights[step] * share, out, i)
    return out


@kernel
def expected_offsets(scores: np.ndarray, step: float, slack: float) -> np.ndarray:
    """Return each row's posterior mean offset.

    It is from log likelihoods ``step`` apart and a normal prior of spread ``slack``.
    """
    out, odds = np.empty(len(scores)), np.empty(scores.size, np.float32)
    offsets = np.empty(SAMPLES, np.float32)
    for k in range(SAMPLES):
        offsets[k] = (k - (SAMPLES - 1) / 2) * step
    for i in range(len(scores)):
        best = np.float32(-np.inf)
        for k in range(SAMPLES):
            odds[i * SAMPLES + k] = scores[i, k] - offsets[k] * offsets[k] * np.float32(0.5 / slack**2)
            best = max(best, odds[i * SAMPLES + k])
        for k in range(SAMPLES):
            odds[i * SAMPLES + k] = best - odds[i * SAMPLES + k]
    for k in range(len(odds)):
        odds[k] = decay(odds[k])
    for i in range(len(scores)):
        total = mean = np.float32(0)
        for k in range(SAMPLES):
            total += odds[i * SAMPLES + k]
            mean += odds[i * SAMPLES + k] * offsets[k]
        out[i] = mean / total
    return out
