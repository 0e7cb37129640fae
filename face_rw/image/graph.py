"""The weighted graph of eq. 9 on each part's pixels, 8-connected."""

from __future__ import annotations

import numpy as np

from face_rw.image.regions import CHANGE, LEVEL, REDNESS, YELLOWNESS
from face_rw.jit import kernel, subroutine

#: In a grey image every hue is the face's own. This much is added to each, so that contrast and motion then decide.
HUE_FLOOR = np.float32(0.01)
#: The 1 of eq. 9's denominator, where levels are square roots and the skin's is 1.
CONTRAST_FLOOR = np.float32(0.05)


@subroutine
def neighbour(edge: int, columns: int) -> int:
    """Return how many pixels on a pixel's edge ends: right, below left, below, or below right."""
    return 1 if edge == 0 else columns + edge - 2


@subroutine
def edge_cost(hue_distances: np.float32, hue_step: np.float32, contrasts: np.float32) -> np.float32:
    """Return eq. 9's c_ij, from the two ends' sums of |H - H0|, and of the greatest |I - I_k| and ΔI."""
    return (hue_distances + hue_step) / (CONTRAST_FLOOR + contrasts)


@subroutine
def edge_weight(cost: np.float32) -> np.float32:
    """Return exp(-cost) as (1 - cost / 16)¹⁶, which vectorises."""
    weight = max(np.float32(1) - cost * np.float32(1 / 16), np.float32(0.05))
    weight *= weight
    weight *= weight
    weight *= weight
    return weight * weight


@kernel
def build_graph(planes: np.ndarray, boxes: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """Return the (4, pixels) float32 weights of each pixel's edges to its ``neighbour``s in ``Regions``.

    Eq. 9 favours edges along a contour. To fill a region, a walk must also not cross one, so the steps in level and
    in hue are costs too. ``betas`` (7, 3) weighs those three terms for each part.
    """
    weights = np.zeros((4, planes.shape[1]), np.float32)
    level, redness, yellowness = planes[LEVEL], planes[REDNESS], planes[YELLOWNESS]
    contrast, distance = np.zeros(len(level), np.float32), np.empty_like(level)
    for part in range(len(boxes)):
        # Indices are unsigned, so that the loops vectorise.
        start, end = np.uint64(boxes[part, 0]), np.uint64(boxes[part, 0] + boxes[part, 1] * boxes[part, 2])
        by_cost, by_level, by_hue = betas[part, 0], betas[part, 1], betas[part, 2]
        for edge in range(4):
            step = np.uint64(neighbour(edge, boxes[part, 1]))
            for i in range(start, end - step):
                contrast[i] = max(contrast[i], abs(level[i] - level[i + step]))
            for i in range(start + step, end):
                contrast[i] = max(contrast[i], abs(level[i] - level[i - step]))
        for i in range(start, end):
            contrast[i] += planes[CHANGE, i]
            distance[i] = abs(redness[i]) + abs(yellowness[i]) + HUE_FLOOR
        for edge in range(4):
            step = np.uint64(neighbour(edge, boxes[part, 1]))
            # The step in hue waits in the weight's place.
            for i in range(start, end - step):
                weights[edge, i] = abs(redness[i] - redness[i + step]) + abs(yellowness[i] - yellowness[i + step])
            for i in range(start, end - step):
                j, hue_step = i + step, weights[edge, i]
                cost = edge_cost(distance[i] + distance[j], hue_step, contrast[i] + contrast[j])
                weights[edge, i] = edge_weight(by_cost * cost + by_level * abs(level[i] - level[j]) + by_hue * hue_step)
    return weights
