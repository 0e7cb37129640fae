"""Seeds, and the exact expectation of bounded self-avoiding walks from them (eq. 4 to 6).

A walk takes two steps, so it avoids itself by not stepping back. The sum over its paths then factorises:
spread along the edges twice, and take away the paths that return. No random number is drawn.
"""

from __future__ import annotations

import numpy as np

from face_rw.image.graph import decay, steps
from face_rw.jit import kernel

#: A seed stays if at least this share of its walks end on other seeds.
LEAST_COMPANY = np.float32(0.3)


@kernel
def edge_weights(costs: np.ndarray, beta: float) -> np.ndarray:
    """Return exp(-β c) for (4, pixels) costs."""
    weights = np.empty_like(costs)
    source, target, scale = costs.ravel(), weights.ravel(), np.float32(beta)
    for i in range(len(source)):
        target[i] = decay(scale * source[i])
    return weights


@kernel
def spread(weights: np.ndarray, plane: np.ndarray, width: int) -> np.ndarray:
    """Return, for each pixel, the sum over its 8 neighbours of the edge's weight times the plane there."""
    first = width + 1
    out = np.zeros(len(plane), np.float32)
    inner, above, beside, below = out[first:], plane, plane[width:], plane[2 * width:]
    right, down_left, down, down_right = weights[0, first:], weights[1, first:], weights[2, first:], weights[3, first:]
    left, up_right, up, up_left = weights[0, width:], weights[1, 2:], weights[2, 1:], weights[3]
    for i in range(len(plane) - 2 * first):
        inner[i] = (up_left[i] * above[i] + up[i] * above[i + 1] + up_right[i] * above[i + 2] + left[i] * beside[i]
                    + right[i] * beside[i + 2] + down_left[i] * below[i] + down[i] * below[i + 1] + down_right[i] * below[i + 2])
    return out


@kernel
def returning(weights: np.ndarray, width: int) -> np.ndarray:
    """Return, for each pixel, the weight of the two-step paths that come back to it."""
    out = np.zeros(weights.shape[1], np.float32)
    for k, step in enumerate(steps(width)):
        later, own, earlier = out[step:], weights[k, step:], weights[k]
        for i in range(len(later)):
            later[i] += own[i] * own[i] + earlier[i] * earlier[i]
    return out


@kernel
def path_sums(weights: np.ndarray, back: np.ndarray, plane: np.ndarray, width: int) -> np.ndarray:
    """Return, for each pixel, the sum over its self-avoiding paths of their weight times the plane at their end."""
    sums = spread(weights, spread(weights, plane, width), width)
    for i in range(len(sums)):
        sums[i] = max(sums[i] - back[i] * plane[i], np.float32(0))
    return sums


@kernel
def walk(weights: np.ndarray, seeds: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Drop the lone seeds of a plane of 0 and 1, in place, and walk from the rest.

    Returns eq. 6 of the seeds' plane, and the expected number of walks that end on each pixel.
    """
    back = returning(weights, width)
    total = path_sums(weights, back, np.ones(len(seeds), np.float32), width)
    company = path_sums(weights, back, seeds, width)
    for i in range(len(seeds)):
        share = np.float32(1) / total[i] if total[i] > np.float32(1e-4) * back[i] + np.float32(1e-20) else np.float32(0)
        company[i] *= share
        seeds[i] = seeds[i] if company[i] >= LEAST_COMPANY else np.float32(0)
        total[i] = seeds[i] * share
    # A path weighs the same in both directions, so the same sums carry the walkers outward.
    return company, path_sums(weights, back, total, width)


@kernel
def choose_seeds(costs: np.ndarray, allowed: np.ndarray, width: int) -> tuple[np.ndarray, float]:
    """Return the plane of seeds, and their typical cost.

    ``allowed`` holds a part's label where the prior allows it. Seeds are the ends of the edges that are
    cheaper than is usual for their part, so that a faint brow gets seeds beside a dark eye.
    """
    size, first = len(allowed), width + 1
    ease = np.zeros(size, np.float32)
    inner = ease[first:]
    right, down_left, down, down_right = costs[0, first:], costs[1, first:], costs[2, first:], costs[3, first:]
    left, up_right, up, up_left = costs[0, width:], costs[1, 2:], costs[2, 1:], costs[3]
    for i in range(size - first):
        inner[i] = np.float32(1) / min(min(min(right[i], left[i]), min(down[i], up[i])),
                                       min(min(down_left[i], up_right[i]), min(down_right[i], up_left[i])))
    seeds, typical = np.zeros(size, np.float32), np.float32(0)
    for label in range(1, 8):
        total = count = np.float32(0)
        for i in range(size):
            total += ease[i] if allowed[i] == label else np.float32(0)
            count += np.float32(1) if allowed[i] == label else np.float32(0)
        usual = total / (count + np.float32(1))
        typical += usual
        for i in range(size):
            seeds[i] = np.float32(1) if (allowed[i] == label) & (ease[i] > usual) else seeds[i]
    return seeds, 7 / (typical + 1e-6)
