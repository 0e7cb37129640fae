"""Finds the pieces of a scene that could hold a face, and on them the places that the SVM takes for a landmark."""

from __future__ import annotations

import numpy as np

from face_rw.depth.curvature import describe
from face_rw.depth.patch import DOWN, RangeImage, aim, cut, length, local_point, to_sensor
from face_rw.nn.jit import inline, kernel

#: A piece's side in samples, their spacing, and how far before or behind its centre it is looked at, in metres.
PIECE, SPACING, DEPTH_SPAN = 48, 0.005, 0.16
#: Heads farther than this, in metres, are not looked for: a nose there is a few noisy pixels.
REACH = 2.6
#: The SVMs are stored as their decision values on a square grid over S, from -1 to 1, and C, from 0 to this, in 1/m.
MOST_CURVEDNESS = 200.0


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
