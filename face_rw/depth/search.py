"""From candidates to landmarks: shape maps rank them, and small networks check and refine the best."""

from __future__ import annotations

import numpy as np

from face_rw.depth.candidates import DOWN, PIECE, candidates, decision
from face_rw.depth.patch import RangeImage, aim
from face_rw.depth.shape_map import best_correlation, map_at
from face_rw.nn.jit import kernel

#: The trained maps are for radii of L over each of these.
DIVISORS = (5, 6, 7)
#: Of each set of maps, so many are views of the landmark; the rest are its look-alikes.
VIEWS = 16
#: Side in samples of the square in which an eye corner's candidates are looked for.
EYE_SQUARE = 9


@kernel
def scored(
    image: RangeImage, centres: np.ndarray, side: int, svm: np.ndarray, maps: np.ndarray, divisor: float
) -> np.ndarray:
    """Return (n, 5): the candidates round the (m, 3) centres, their maps' correlations, and their margins.

    The margin is by how much a map is more like the landmark's than like those of its look-alikes.
    """
    out, count = np.empty((len(centres) * PIECE * 2, 5)), 0
    for centre in centres:
        earlier = count
        for found in candidates(image, centre, side, svm):
            gap = 1.0
            for k in range(earlier):
                gap = min(gap, max(abs(out[k, 0] - found[0]), abs(out[k, 1] - found[1]), abs(out[k, 2] - found[2])))
            # Pieces overlap, and would give the same place twice.
            if gap < 0.006 or count == len(out):
                continue
            point = found[:3]
            out[count, 0], out[count, 1], out[count, 2] = point[0], point[1], point[2]
            counts = map_at(image, point, aim(point, DOWN), found[3:], divisor)
            out[count, 3] = best_correlation(counts, maps[:VIEWS])
            out[count, 4] = out[count, 3] - best_correlation(counts, maps[VIEWS:])
            count += 1
    return out[:count]


@kernel
def accepted(svm: np.ndarray, index: np.ndarray, curvedness: np.ndarray) -> np.ndarray:
    """Return which pairs of S and C an SVM accepts."""
    return np.array([decision(svm, index[k], curvedness[k]) > 0 for k in range(len(index))])


def eye_correlation(image: RangeImage, point: np.ndarray, svm: np.ndarray, maps: np.ndarray, divisor: float) -> float:
    """Return the best correlation among the eye-corner candidates within a centimetre or so of a point; 0 with none."""
    return float(scored(image, point[None], EYE_SQUARE, svm, maps, divisor)[:, 3].max(initial=0))
