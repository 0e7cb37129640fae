"""Seeds, and the exact expectation of bounded self-avoiding walks from them (eq. 4 to 6).

A walk takes two steps, so it avoids itself by not stepping back. The sum over its paths then factorises:
spread along the edges twice, and take away the paths that return. No random number is drawn.
"""

from __future__ import annotations

import numpy as np

from face_rw.image.graph import decay
from face_rw.nn.jit import inline, kernel

#: A seed stays if at least this share of its walks end on other seeds.
LEAST_COMPANY = np.float32(0.3)
# A seed's edge is so many times as easy as is usual for its part.
_STANDOUT = np.float32(1.4)


@kernel
def to_weights(costs: np.ndarray, beta: float) -> np.ndarray:
    """Turn (4, pixels) costs into exp(-β c), in place, and return them."""
    flat, scale = costs.ravel(), np.float32(beta)
    for i in range(len(flat)):
        flat[i] = decay(scale * flat[i])
    return costs


@inline
def _edges_at(edges: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Return the planes of a pixel's 8 edges in reading order, each starting at the first pixel off the border."""
    first = width + 1
    return (
        edges[3],
        edges[2, 1:],
        edges[1, 2:],
        edges[0, width:],
        edges[0, first:],
        edges[1, first:],
        edges[2, first:],
        edges[3, first:],
    )


@kernel
def spread(weights: np.ndarray, plane: np.ndarray, width: int) -> np.ndarray:
    """Return, for each pixel, the sum over its 8 neighbours of the edge's weight times the plane there."""
    first = width + 1
    out = np.empty(len(plane), np.float32)
    out[:first] = out[-first:] = 0
    inner, above, beside, below = out[first:], plane, plane[width:], plane[2 * width :]
    up_left, up, up_right, left, right, down_left, down, down_right = _edges_at(weights, width)
    for i in range(len(plane) - 2 * first):
        inner[i] = (
            up_left[i] * above[i]
            + up[i] * above[i + 1]
            + up_right[i] * above[i + 2]
            + left[i] * beside[i]
            + right[i] * beside[i + 2]
            + down_left[i] * below[i]
            + down[i] * below[i + 1]
            + down_right[i] * below[i + 2]
        )
    return out


@inline
def _degrees(weights: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each pixel, the weight of its edges, and that of the two-step paths that come back to it."""
    size, first = weights.shape[1], width + 1
    total, back = np.zeros(size, np.float32), np.zeros(size, np.float32)
    inner_total, inner_back = total[first:], back[first:]
    a, b, c, d, e, f, g, h = _edges_at(weights, width)
    for i in range(size - 2 * first):
        inner_total[i] = a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i]
    for i in range(size - 2 * first):
        inner_back[i] = (
            a[i] * a[i]
            + b[i] * b[i]
            + c[i] * c[i]
            + d[i] * d[i]
            + e[i] * e[i]
            + f[i] * f[i]
            + g[i] * g[i]
            + h[i] * h[i]
        )
    return total, back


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
    degree, back = _degrees(weights, width)
    total = spread(weights, degree, width)
    company = path_sums(weights, back, seeds, width)
    for i in range(len(seeds)):
        paths = total[i] - back[i]
        share = np.float32(1) / paths if paths > np.float32(1e-4) * back[i] + np.float32(1e-20) else np.float32(0)
        company[i] *= share
        seeds[i] = seeds[i] if company[i] >= LEAST_COMPANY else np.float32(0)
        total[i] = seeds[i] * share
    # A path weighs the same in both directions, so the same sums carry the walkers outward.
    return company, path_sums(weights, back, total, width)


@kernel
def choose_seeds(costs: np.ndarray, allowed: np.ndarray, width: int) -> tuple[np.ndarray, float]:
    """Return the plane of seeds, and their typical cost.

    ``allowed`` holds a part's label where the prior allows it. Seeds are the ends of the edges that are
    much cheaper than is usual for their part, so that a faint brow gets seeds beside a dark eye.
    """
    size, first = len(allowed), width + 1
    ease = np.zeros(size, np.float32)
    inner = ease[first:]
    a, b, c, d, e, f, g, h = _edges_at(costs, width)
    for i in range(size - first):
        inner[i] = np.float32(1) / min(min(min(a[i], b[i]), min(c[i], d[i])), min(min(e[i], f[i]), min(g[i], h[i])))
    usual, counts = np.zeros(8, np.float32), np.full(8, 1e-3, np.float32)
    for i in range(0, size, 5):
        usual[allowed[i]] += ease[i]
        counts[allowed[i]] += 1
    for label in range(8):
        usual[label] /= counts[label]
    typical, usual[0] = 7 / (usual[1:].sum() + 1e-6), np.inf
    none, u1, u2, u3, u4, u5, u6, u7 = usual
    for i in range(size):
        # Selects vectorise, and a table lookup would not.
        label = allowed[i]
        low = (u3 if label & 1 else u2) if label & 2 else (u1 if label & 1 else none)
        least = ((u7 if label & 1 else u6) if label & 2 else (u5 if label & 1 else u4)) if label & 4 else low
        ease[i] = np.float32(ease[i] > _STANDOUT * least)
    return ease, typical
