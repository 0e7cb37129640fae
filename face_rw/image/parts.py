"""Gives connected groups of reached pixels to parts by a Bayes network, and fills a part by diffusion."""

from __future__ import annotations

import numpy as np

from face_rw.image.graph import decay, steps
from face_rw.image.walk import spread
from face_rw.jit import inline, kernel

#: A pixel counts as reached where at least so many walks are expected to end.
REACHED = np.float32(0.4)
# A group that is no part (hair, a wrinkle, a shadow) is as likely as a part's at this many standard deviations.
_CLUTTER = 2.6


@inline
def _misfit(pixels: np.ndarray, width: int, contour: np.ndarray, slack: float) -> float:
    """Return -2 log likelihood of a group under a part, less a constant.

    Given the part, two things are observed and independent: how far the group's centre lies from the
    part's contour, and how widely the group spreads about that.
    """
    stride = len(pixels) // 12 + 1
    total = square = count = 0.0
    for k in range(0, len(pixels), stride):
        y, x, nearest = pixels[k] // width, pixels[k] % width, 1e9
        for j in range(len(contour)):
            nearest = min(nearest, (contour[j].real - x) ** 2 + (contour[j].imag - y) ** 2)
        total += np.sqrt(nearest)
        square += nearest
        count += 1
    centre = total / count
    return (centre * centre + 0.5 * (square / count - centre * centre)) / slack ** 2


@kernel
def group(arrivals: np.ndarray, allowed: np.ndarray, width: int, contours: np.ndarray, bounds: np.ndarray,
          slack: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's most probable part (0 for none), and the plane of that posterior.

    Part ``p`` has the prior contour ``contours[bounds[p]:bounds[p + 1]]``, may lie ``slack[p]`` pixels from it,
    and is in view with chance ``shown[p]``. A group stays within one part's allowed region.
    """
    free = np.empty(len(arrivals), np.uint8)
    for i in range(len(free)):
        free[i] = allowed[i] if arrivals[i] >= REACHED else 0
    labels, belief = np.zeros(len(free), np.uint8), np.zeros(len(free), np.float32)
    queue = np.empty(len(free), np.int32)
    for start in range(len(free)):
        region = free[start]
        if region == 0:
            continue
        queue[0], free[start], done, count = start, 0, 0, 1
        while done < count:
            pixel = np.int64(queue[done])
            done += 1
            for step in (-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1):
                other = np.uint64(pixel + step)
                joins = free[other] == region
                queue[np.uint64(count)] = other
                free[other] *= not joins
                count += joins
        evidence, best, label = np.exp(-0.5 * _CLUTTER ** 2), 0.0, 0
        for p in range(len(slack)):
            joint = shown[p] * np.exp(-0.5 * _misfit(queue[:count], width, contours[bounds[p]:bounds[p + 1]], slack[p]))
            evidence += joint
            if joint > best:
                best, label = joint, p + 1
        if best > 0.5 * evidence:
            for k in range(count):
                labels[queue[k]], belief[queue[k]] = label, best / evidence
    return labels, belief


@kernel
def gaussian_weights(level: np.ndarray, width: int, beta: float) -> np.ndarray:
    """Return the (4, pixels) weights exp(-β (Ii - Ij)²). Edges that leave the plane weigh 0."""
    weights, scale = np.zeros((4, len(level)), np.float32), np.float32(beta)
    for k, step in enumerate(steps(width)):
        weight, other = weights[k], level[step:]
        for i in range(len(other)):
            weight[i] = decay(scale * (level[i] - other[i]) * (level[i] - other[i]))
        if k != 2:
            weight[0 if k == 1 else width - 1::width] = 0
    return weights


@kernel
def diffuse(weights: np.ndarray, start: np.ndarray, width: int, hold: float, rounds: int) -> np.ndarray:
    """Return where a plane gets to in so many rounds, each pixel held to its start with weight ``hold``.

    In the limit this solves (hold + L) x = hold · start, with L the graph's Laplacian; the border keeps its start.
    """
    share, held = spread(weights, np.ones(len(start), np.float32), width), np.float32(hold)
    for i in range(len(share)):
        share[i] = np.float32(1) / (share[i] + held)
    plane = start
    for _ in range(rounds):
        plane = spread(weights, plane, width)
        for i in range(len(plane)):
            plane[i] = (plane[i] + held * start[i]) * share[i]
    return plane
