"""From candidates to landmarks: shape maps rank them, and small networks check and refine the best."""

from __future__ import annotations

import numpy as np

from face_rw.depth import patch
from face_rw.depth.candidates import DOWN, PIECE, candidates, decision
from face_rw.depth.patch import RangeImage, aim, cut, length, network_input, to_sensor
from face_rw.depth.shape_map import best_correlation, map_at
from face_rw.nn.jit import kernel
from face_rw.nn.network import Network, run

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


@kernel
def glance(image: RangeImage, network: Network, points: np.ndarray, side: int, spacing: float) -> np.ndarray:
    """Return (n, 7) for (n, 3) places: the log odds of a nose, where its tip is, and which way is down the face."""
    out = np.empty((len(points), 7))
    for k in range(len(points)):
        frame = aim(points[k], DOWN)
        heights = cut(image, points[k], frame, side, side, spacing)
        values = run(network, network_input(heights, spacing))[0, 0]
        out[k, 0] = values[0]
        for i in range(3):
            out[k, 1 + i] = points[k, i] + values[1] * frame[0, i] + values[2] * frame[1, i] + values[3] * frame[2, i]
            out[k, 4 + i] = values[4] * frame[0, i] + values[5] * frame[1, i]
    return out


@kernel
def close_up(image: RangeImage, network: Network, nose: np.ndarray, down: np.ndarray, mirrored: bool) -> np.ndarray:
    """Return (7, 3), in the sensor's frame, for a face whose nose is about there.

    The rows: the nose tip; the right and the left inner eye corner; the directions out of the face and down it;
    the log odds that each of the three points is in view; and, three times, the log odds that this is a face.
    """
    frame = aim(nose, down)
    if mirrored:
        for i in range(3):
            frame[0, i] = -frame[0, i]
    heights = cut(image, nose, frame, patch.CLOSE_UP, patch.CLOSE_UP, patch.CLOSE_UP_SPACING)
    values = run(network, network_input(heights, patch.CLOSE_UP_SPACING))[0, 0].astype(np.float64)
    out = np.empty((7, 3))
    for row in range(5):
        source = 3 - row if mirrored and 0 < row < 3 else row
        vector = to_sensor(frame, values[3 * source : 3 * source + 3])
        for i in range(3):
            out[row, i] = nose[i] + vector[i] if row < 3 else vector[i] / length(vector)
        if row < 3:
            out[5, row], out[6, row] = values[15 + source], values[18]
    return out


def eye_correlation(image: RangeImage, point: np.ndarray, svm: np.ndarray, maps: np.ndarray, divisor: float) -> float:
    """Return the best correlation among the eye-corner candidates within a centimetre or so of a point; 0 with none."""
    return float(scored(image, point[None], EYE_SQUARE, svm, maps, divisor)[:, 3].max(initial=0))
