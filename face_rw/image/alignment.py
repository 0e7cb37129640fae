"""Finds how a head has moved between two crops, by aligning their pixels (Lucas and Kanade 1981).

The head is taken as rigid and given a relief, so that the alignment also tells how it has turned. Places are offsets
from the middle of the first crop's window, in its sides.
"""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.core.linear import normal_equations, solve
from face_rw.image.layout import CELLS, CROP, SURE
from face_rw.jit import kernel, subroutine

# Crops are aligned at half their resolution, on a square of samples from the forehead to below the mouth.
_SIDE = CROP // 2
_LINE = 3 * CROP
_LEFT = 8
_TOP = 6
_ROW = 32
_SAMPLES = _ROW**2
_XS = np.tile((np.arange(_ROW) + _LEFT + 0.5) / _SIDE - 0.5, _ROW).astype(np.float32)
_YS = np.repeat((np.arange(_ROW) + _TOP + 0.5) / _SIDE - 0.5, _ROW).astype(np.float32)
# The unknowns. The last two take out a change of exposure.
_UNKNOWNS = 8
_SHIFT_X, _SHIFT_Y, _ZOOM, _ROLL, _PARALLAX_X, _PARALLAX_Y, _GAIN, _OFFSET = range(_UNKNOWNS)
# The rows of a template: first how each unknown changes the samples, and then these.
_LEVEL, _DEPTH, _RIGID = range(_UNKNOWNS, _UNKNOWNS + 3)
# For each Gauss-Newton step, the miss from which a sample counts for less, as a share of the face's contrast.
_OUTLIERS = np.array([0.8, 0.16, 0.16])
# The steps end once one is shorter than this: a fifth of a sample.
_CONVERGED = 0.2 / _SIDE
# The landmarks between which the relief is interpolated.
_RELIEF_POINTS = np.r_[0, 2, 4, 8, 12, 14, 16, 17, 19, 21, 22, 24, 26, 27, 29, 30, 31, 35, 36, 39, 42, 45, 48, 51, 54]
# The pupils and the lips move by themselves. Each row is a point, and the half width and height left out round it.
_MOVING = np.array(
    [(scheme.POINTS, 0.07, 0.05), (scheme.POINTS + 1, 0.07, 0.05), (scheme.LOWER_LIP_TOP[1], 0.17, 0.09)]
)


@subroutine
def _halved(crop: np.ndarray) -> np.ndarray:
    """Return the square roots of the green levels at half the resolution, blurred so that they interpolate well."""
    flat = crop.ravel()
    # The weights are 1, 3, 3 and 1: first down, in a row with a margin at each end, and then across.
    column_sums = np.zeros(CROP + 2, np.float32)
    levels = np.empty((_SIDE, _SIDE), np.float32)
    for y in range(_SIDE):
        above, below = np.uint64(max(2 * y - 1, 0) * _LINE), np.uint64(min(2 * y + 2, CROP - 1) * _LINE)
        upper, lower = np.uint64(2 * y * _LINE), np.uint64((2 * y + 1) * _LINE)
        for x in range(CROP):
            green = np.uint64(3 * x + 1)
            outer = np.int32(flat[above + green]) + np.int32(flat[below + green])
            inner = np.int32(flat[upper + green]) + np.int32(flat[lower + green])
            column_sums[x + 1] = np.int32(outer + 3 * inner)
        for x in range(_SIDE):
            inner_sum = column_sums[2 * x + 1] + column_sums[2 * x + 2]
            levels[y, x] = np.sqrt(column_sums[2 * x] + np.float32(3) * inner_sum + column_sums[2 * x + 3])
    return levels


@subroutine
def relief(xs: np.ndarray, ys: np.ndarray, points: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return the float32 depth at some places, from the (n, 2) places and the depths of the landmarks near them."""
    totals, weights = np.zeros(len(xs), np.float32), np.zeros(len(xs), np.float32)
    for k in _RELIEF_POINTS:
        x, y, depth = points[k, 0], points[k, 1], np.float32(depths[k])
        for i in range(len(xs)):
            weight = np.float32(1) / ((xs[i] - x) ** 2 + (ys[i] - y) ** 2 + np.float32(1e-3)) ** 2
            totals[i] += weight * depth
            weights[i] += weight
    for i in range(len(xs)):
        totals[i] /= weights[i]
    return totals


@subroutine
def _mark_rigid(template: np.ndarray, points: np.ndarray, face: np.ndarray) -> None:
    """Mark with 1 the samples that lie on the face or along its edge, but not on the eyes or the lips."""
    for row in range(_ROW):
        for column in range(_ROW):
            logit = face[(row + _TOP) * CELLS // _SIDE, (column + _LEFT) * CELLS // _SIDE]
            template[_RIGID, row * _ROW + column] = logit > -SURE
    for k in range(len(_MOVING)):
        x, y = points[int(_MOVING[k, 0]), 0], points[int(_MOVING[k, 0]), 1]
        per_width, per_height = np.float32(1 / _MOVING[k, 1]), np.float32(1 / _MOVING[k, 2])
        for i in range(_SAMPLES):
            if ((_XS[i] - x) * per_width) ** 2 + ((_YS[i] - y) * per_height) ** 2 < 1:
                template[_RIGID, i] = 0


@subroutine
def make_template(crop: np.ndarray, points: np.ndarray, depths: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Return what ``align`` needs of a face's BGR crop.

    ``points`` are the prior's float32 (n, 2) places, ``depths`` the landmarks', and ``face`` is its coarse mask.
    """
    image = _halved(crop)
    template = np.empty((_RIGID + 1, _SAMPLES), np.float32)
    for row in range(_ROW):
        for column in range(_ROW):
            i, y, x = row * _ROW + column, row + _TOP, column + _LEFT
            template[_LEVEL, i] = image[y, x]
            template[_SHIFT_X, i] = (image[y, x + 1] - image[y, x - 1]) * np.float32(_SIDE / 2)
            template[_SHIFT_Y, i] = (image[y + 1, x] - image[y - 1, x]) * np.float32(_SIDE / 2)
    zs = relief(_XS, _YS, points, depths)
    for i in range(_SAMPLES):
        across, down = template[_SHIFT_X, i], template[_SHIFT_Y, i]
        template[_ZOOM, i] = across * _XS[i] + down * _YS[i]
        template[_ROLL, i] = down * _XS[i] - across * _YS[i]
        template[_PARALLAX_X, i] = across * zs[i]
        template[_PARALLAX_Y, i] = down * zs[i]
        template[_GAIN, i] = -template[_LEVEL, i]
        template[_OFFSET, i] = -1
        template[_DEPTH, i] = zs[i]
    _mark_rigid(template, points, face)
    return template


@subroutine
def _spread(values: np.ndarray, rigid: np.ndarray) -> float:
    """Return the standard deviation of the rigid samples' values."""
    count = total = squares = np.float32(1e-3)
    for i in range(_SAMPLES):
        count += rigid[i]
        total += rigid[i] * values[i]
        squares += rigid[i] * values[i] ** 2
    variance = float(squares / count - (total / count) ** 2)
    return np.sqrt(max(variance, 1e-4))


@subroutine
def _motion(unknowns: np.ndarray, shift: complex, factor: complex) -> tuple[complex, complex, complex]:
    """Return the shift, factor and parallax of the unknowns, followed by a change of window."""
    return (
        complex(unknowns[_SHIFT_X], unknowns[_SHIFT_Y]) * factor + shift,
        complex(1 + unknowns[_ZOOM], unknowns[_ROLL]) * factor,
        complex(unknowns[_PARALLAX_X], unknowns[_PARALLAX_Y]) * factor,
    )


@subroutine
def _misses(
    image: np.ndarray, template: np.ndarray, unknowns: np.ndarray, shift: complex, factor: complex
) -> np.ndarray:
    """Return by how much the template is brighter than the image, at the places to which the unknowns move it."""
    motion = _motion(unknowns, shift, factor)
    origin = np.complex64(motion[0] * _SIDE + (_SIDE - 1) * (0.5 + 0.5j))
    turn, parallax = np.complex64(motion[1] * _SIDE), np.complex64(motion[2] * _SIDE)
    gain, offset = np.float32(1 + unknowns[_GAIN]), np.float32(unknowns[_OFFSET])
    xs, ys = np.empty(_SAMPLES, np.float32), np.empty(_SAMPLES, np.float32)
    for i in range(_SAMPLES):
        xs[i] = turn.real * _XS[i] - turn.imag * _YS[i] + origin.real + parallax.real * template[_DEPTH, i]
        ys[i] = turn.imag * _XS[i] + turn.real * _YS[i] + origin.imag + parallax.imag * template[_DEPTH, i]
    misses = interpolate(image, xs, ys)
    for i in range(_SAMPLES):
        misses[i] = gain * template[_LEVEL, i] + offset - misses[i]
    return misses


@subroutine
def interpolate(picture: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Return a square float32 picture's values at some columns and rows, which are written over.

    Its edge is repeated beyond it.
    """
    side, flat = np.uint32(len(picture)), picture.ravel()
    last = np.float32(len(picture) - 1.001)
    cells = np.empty(len(xs), np.uint32)
    # This loop vectorises, and the next only fetches.
    for i in range(len(xs)):
        # Written so that NaN gives 0.
        x = min(xs[i], last) if xs[i] > 0 else np.float32(0)
        y = min(ys[i], last) if ys[i] > 0 else np.float32(0)
        column, row = np.int32(x), np.int32(y)
        cells[i] = np.uint32(row) * side + np.uint32(column)
        xs[i], ys[i] = x - np.float32(column), y - np.float32(row)
    values = np.empty(len(xs), np.float32)
    for i in range(len(xs)):
        top, bottom = cells[i], cells[i] + side
        upper = flat[top] + xs[i] * (flat[top + np.uint32(1)] - flat[top])
        lower = flat[bottom] + xs[i] * (flat[bottom + np.uint32(1)] - flat[bottom])
        values[i] = upper + ys[i] * (lower - upper)
    return values


@subroutine
def _gauss_newton_step(template: np.ndarray, misses: np.ndarray, outlier: float) -> np.ndarray:
    """Return the change of the unknowns that best explains the misses, under Cauchy's weights."""
    rows = np.empty((_UNKNOWNS + 1, _SAMPLES), np.float32)
    roots = np.empty(_SAMPLES, np.float32)
    per_outlier = np.float32(1 / outlier)
    for i in range(_SAMPLES):
        roots[i] = template[_RIGID, i] / np.sqrt(np.float32(1) + (misses[i] * per_outlier) ** 2)
        rows[_UNKNOWNS, i] = misses[i] * roots[i]
    for k in range(_UNKNOWNS):
        for i in range(_SAMPLES):
            rows[k, i] = template[k, i] * roots[i]
    normal = normal_equations(rows)
    for k in range(_UNKNOWNS):
        normal[k, k] += 1e-3
    solve(normal[:_UNKNOWNS], normal[_UNKNOWNS])
    return normal[_UNKNOWNS]


@kernel
def align(
    template: np.ndarray, crop: np.ndarray, shift: complex, factor: complex
) -> tuple[complex, complex, complex, float]:
    """Return the shift, factor and parallax that take a template's face to a later BGR crop's, and the residual.

    What lay at the place p and the depth z lies at ``factor * p + shift + parallax * z`` in the crop's window. The
    residual is the standard deviation of what that leaves unexplained, as a share of the face's contrast.

    The given shift and factor do the same for a point that has stayed where it was in the image. The search starts with
    the face at the same place in both windows, and reaches a few of their pixels.
    """
    image = _halved(crop)
    contrast = _spread(template[_LEVEL], template[_RIGID])
    unknowns = np.zeros(_UNKNOWNS)
    start, turn = -shift / factor, 1 / factor
    unknowns[_SHIFT_X], unknowns[_SHIFT_Y] = start.real, start.imag
    unknowns[_ZOOM], unknowns[_ROLL] = turn.real - 1, turn.imag
    residual = 0.0
    for outlier in _OUTLIERS:
        misses = _misses(image, template, unknowns, shift, factor)
        # Judged by the contrast that is left, or a gain of 0 would explain a blank picture.
        residual = _spread(misses, template[_RIGID]) / (contrast * max(1 + unknowns[_GAIN], 1e-6))
        step = _gauss_newton_step(template, misses, outlier * contrast)
        for k in range(_UNKNOWNS):
            unknowns[k] += step[k]
        if np.hypot(step[_SHIFT_X], step[_SHIFT_Y]) < _CONVERGED and outlier == _OUTLIERS[-1]:
            break
    shift, factor, parallax = _motion(unknowns, shift, factor)
    return shift, factor, parallax, residual
