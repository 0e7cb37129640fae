"""The weighted graph of eq. 9 on each part's pixels, 8-connected."""

from __future__ import annotations

import numpy as np

from face_rw.image.regions import CHANGE, LEVEL, REDNESS, YELLOWNESS
from face_rw.jit import inlined, kernel, subroutine

#: A pixel's own edges, which are the rows of the weights. Its other four belong to its neighbours.
EDGES = 4
RIGHT, BELOW_LEFT, BELOW, BELOW_RIGHT = range(EDGES)
#: In a grey image every hue is the face's own. This much is added to each, so that contrast and motion then decide.
HUE_FLOOR = np.float32(0.01)
#: The 1 of eq. 9's denominator, where levels are square roots and the skin's is 1.
CONTRAST_FLOOR = np.float32(0.05)


@subroutine
def neighbour(edge: int, columns: int) -> int:
    """Return the offset in a box of the pixel at the other end of an edge."""
    return 1 if edge == RIGHT else columns + edge - BELOW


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


@inlined
def _raise_to_contrast(level: np.ndarray, start: np.uint64, end: np.uint64, columns: int, contrast: np.ndarray) -> None:
    """Raise each pixel's ``contrast`` to its greatest step in level to a neighbour."""
    for edge in range(EDGES):
        step = np.uint64(neighbour(edge, columns))
        for i in range(start, end - step):
            contrast[i] = max(contrast[i], abs(level[i] - level[i + step]))
        for i in range(start + step, end):
            contrast[i] = max(contrast[i], abs(level[i] - level[i - step]))


@kernel
def build_graph(planes: np.ndarray, boxes: np.ndarray, settings: np.ndarray) -> np.ndarray:
    """Return the (4, pixels) float32 weights of each pixel's edges to its ``neighbour``s in ``Regions``.

    Eq. 9 favours edges along a contour. To fill a region, a walk must also not cross one, so the steps in level and
    in hue are costs too. Each part's ``walk.SETTINGS`` has a β for each of those three terms.
    """
    weights = np.zeros((EDGES, planes.shape[1]), np.float32)
    level, redness, yellowness = planes[LEVEL], planes[REDNESS], planes[YELLOWNESS]
    contrast = np.zeros(len(level), np.float32)
    hue_distance = np.empty_like(level)
    for part in range(len(boxes)):
        box, own = boxes[part], settings[part]
        cost_beta, level_beta, hue_beta = own.cost_beta, own.level_beta, own.hue_beta
        # Indices are unsigned, so that the loops vectorise.
        start, end = np.uint64(box.start), np.uint64(box.start + box.columns * box.rows)
        _raise_to_contrast(level, start, end, box.columns, contrast)
        for i in range(start, end):
            contrast[i] += planes[CHANGE, i]
            hue_distance[i] = abs(redness[i]) + abs(yellowness[i]) + HUE_FLOOR
        for edge in range(EDGES):
            step = np.uint64(neighbour(edge, box.columns))
            # The step in hue waits in the weight's place: one loop over this many arrays would not vectorise.
            for i in range(start, end - step):
                weights[edge, i] = abs(redness[i] - redness[i + step]) + abs(yellowness[i] - yellowness[i + step])
            for i in range(start, end - step):
                j = i + step
                hue_step, level_step = weights[edge, i], abs(level[i] - level[j])
                cost = edge_cost(hue_distance[i] + hue_distance[j], hue_step, contrast[i] + contrast[j])
                weights[edge, i] = edge_weight(cost_beta * cost + level_beta * level_step + hue_beta * hue_step)
    return weights
