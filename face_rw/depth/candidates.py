"""Finds the pieces of a scene that could hold a face, and on them the places that the SVM takes for a landmark."""

from __future__ import annotations

import numpy as np

from face_rw.depth.curvature import describe
from face_rw.depth.patch import NEAREST, RangeImage, aim, cut, length, local_point, to_sensor
from face_rw.nn.jit import inline, kernel

#: A piece's side in samples, their spacing, and how far before or behind its centre it is looked at, in metres.
PIECE, SPACING, DEPTH_SPAN = 48, 0.005, 0.16
#: Heads farther than this, in metres, are not looked for: a nose there is a few noisy pixels.
REACH = 2.6
#: The SVMs are stored as their decision values on a square grid over S, from -1 to 1, and C, from 0 to this, in 1/m.
MOST_CURVEDNESS = 200.0
DOWN = np.array([0.0, 1.0, 0.0])
_MOST_PIECES = 200


@inline
def _behind(depth: np.ndarray, row: int, column: int, z: float) -> float:
    """Return how far a pixel lies behind ``z``; holes and what is off the image count as far."""
    other = depth[min(max(row, 0), depth.shape[0] - 1), min(max(column, 0), depth.shape[1] - 1)]
    seen = (other > NEAREST) & (row >= 0) & (row < depth.shape[0]) & (column >= 0) & (column < depth.shape[1])
    return max(min(other - z, 0.1), -0.07) if seen else 0.1


@kernel
def pieces(image: RangeImage) -> np.ndarray:
    """Return the (n, 3) centres of patches that cover whatever bulges as a head does, nearest first."""
    depth, (fx, fy, cx, cy) = image
    stride = max(int(fx / 75), 1, max(depth.shape) // 400)
    found = np.empty(((depth.shape[0] // stride + 1) * (depth.shape[1] // stride + 1), 3))
    count = 0
    for row in range(stride // 2, depth.shape[0], stride):
        for column in range(stride // 2, depth.shape[1], stride):
            z = depth[row, column]
            if not NEAREST < z < REACH:
                continue
            # A sensor's depth steps grow with the square of the distance, and must not pass for a bulge.
            a, b, bulge = 0.09 * fx / z, 0.09 * fy / z, 0.025 + 0.012 * z * z
            for x, y in ((a, 0.0), (0.0, b), (0.7 * a, 0.7 * b), (0.7 * a, -0.7 * b)):
                if (
                    _behind(depth, row + int(y), column + int(x), z) + _behind(depth, row - int(y), column - int(x), z)
                    < bulge
                ):
                    break
            else:
                found[count, 0], found[count, 1], found[count, 2] = (column - cx) / fx * z, (row - cy) / fy * z, z
                count += 1
    centres, kept = np.empty((_MOST_PIECES, 3)), 0
    free = np.ones(count, np.bool_)
    while kept < _MOST_PIECES:
        nearest = -1
        for i in range(count):
            if free[i] and (nearest < 0 or found[i, 2] < found[nearest, 2]):
                nearest = i
        if nearest < 0:
            break
        x, y, z = found[nearest]
        for i in range(count):
            if (
                found[i, 2] < z + 0.12
                and max(abs(found[i, 0] * z / found[i, 2] - x), abs(found[i, 1] * z / found[i, 2] - y)) < 0.075
            ):
                free[i] = False
        centres[kept, 0], centres[kept, 1], centres[kept, 2] = x, y, z
        kept += 1
    return centres[:kept]


@inline
def decision(svm: np.ndarray, index: float, curvedness: float) -> float:
    """Return an SVM's decision value, which is positive for a candidate."""
    last = len(svm) - 1
    return svm[int((index + 1) / 2 * last + 0.5), int(min(curvedness / MOST_CURVEDNESS, 1.0) * last + 0.5)]


@kernel
def surface(image: RangeImage, centre: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frame, the heights and the description of a square of surface."""
    frame = aim(centre, DOWN)
    heights = cut(image, centre, frame, side, side, SPACING)
    return frame, heights, describe(heights, SPACING, length(centre), DEPTH_SPAN)


@kernel
def candidates(image: RangeImage, centre: np.ndarray, side: int, svm: np.ndarray) -> np.ndarray:
    """Return (n, 6): each candidate round ``centre`` in the sensor's frame, and its normal in the patch's.

    Of neighbours that the SVM accepts, the one that is most of a cap or cup stands for all.
    """
    frame, heights, shape = surface(image, centre, side)
    strength = np.zeros((side, side), np.float32)
    for row in range(side):
        for column in range(side):
            index, curvedness = shape[row, column, 0], shape[row, column, 1]
            if curvedness > 0 and decision(svm, index, curvedness) > 0:
                strength[row, column] = index * index * curvedness
    found, count = np.empty((side * side // 4, 6)), 0
    for row in range(2, side - 2):
        for column in range(2, side - 2):
            if strength[row, column] > 0 and count < len(found) and _is_peak(strength, row, column):
                offset = to_sensor(frame, np.array(local_point(heights, row, column, SPACING, length(centre))))
                for i in range(3):
                    found[count, i], found[count, 3 + i] = centre[i] + offset[i], shape[row, column, 2 + i]
                count += 1
    return found[:count]


@inline
def _is_peak(strength: np.ndarray, row: int, column: int) -> bool:
    highest = np.float32(0)
    for y in range(row - 2, row + 3):
        for x in range(column - 2, column + 3):
            highest = max(highest, strength[y, x])
    return strength[row, column] >= highest
