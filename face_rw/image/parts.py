"""Gives connected groups of reached pixels to parts by a Bayes network."""

from __future__ import annotations

import numpy as np

from face_rw.nn.jit import inline, kernel

#: A pixel counts as reached where at least so many walks are expected to end.
REACHED = np.float32(0.15)
# A group that is no part (hair, a wrinkle, a shadow) is as likely as a part's at this many standard deviations.
_CLUTTER = 2.6
# Fewer pixels than this are a speck.
_SMALLEST = 4
# Pixels by which a group on the true edge spreads to each side.
_EDGE_WIDTH = 1.5


@inline
def _misfit(pixels: np.ndarray, width: int, xs: np.ndarray, ys: np.ndarray, slack: float) -> float:
    """Return -2 log likelihood of a group under a part with this contour, less a constant.

    Given the part, two things are observed and independent: how far the group's centre lies from the
    part's contour, and how widely the group spreads about that.
    """
    total = square = count = 0.0
    for k in range(0, len(pixels), len(pixels) // 8 + 1):
        y, x, nearest = np.int32(pixels[k] // width), np.int32(pixels[k] % width), np.int32(1 << 30)
        for j in range(len(xs)):
            nearest = min(
                nearest, np.int32(np.int32(xs[j] - x) * np.int32(xs[j] - x) + np.int32(ys[j] - y) * np.int32(ys[j] - y))
            )
        total, square, count = total + np.sqrt(nearest), square + float(nearest), count + 1
    centre = total / count
    return (centre * centre + 0.5 * (square / count - centre * centre)) / slack**2


@kernel
def group(
    arrivals: np.ndarray,
    allowed: np.ndarray,
    width: int,
    contours: np.ndarray,
    bounds: np.ndarray,
    slack: np.ndarray,
    shown: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's most probable part (0 for none), and the plane of that posterior.

    Part ``p`` has the prior contour ``contours[bounds[p]:bounds[p + 1]]``, may lie ``slack[p]`` pixels from it,
    and is in view with chance ``shown[p]``. A group stays within one part's allowed region.
    """
    free = np.empty(len(arrivals), np.uint8)
    for i in range(len(free)):
        free[i] = allowed[i] if arrivals[i] >= REACHED else 0
    labels, belief = np.zeros(len(free), np.uint8), np.zeros(len(free), np.float32)
    queue = np.empty(len(free) + 1, np.int32)
    xs, ys = np.empty(len(contours), np.int32), np.empty(len(contours), np.int32)
    for j in range(len(contours)):
        xs[j], ys[j] = contours[j].real + 0.5, contours[j].imag + 0.5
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
                # No branch, as it could not be foretold.
                joins = free[other] == region
                queue[np.uint64(count)] = other
                free[other] *= not joins
                count += joins
        if count < _SMALLEST:
            continue
        evidence, best, label = np.exp(-0.5 * _CLUTTER**2), 0.0, 0
        for p in range(len(slack)):
            joint = shown[p] * np.exp(
                -0.5
                * _misfit(
                    queue[:count],
                    width,
                    xs[bounds[p] : bounds[p + 1]],
                    ys[bounds[p] : bounds[p + 1]],
                    slack[p] + _EDGE_WIDTH,
                )
            )
            evidence += joint
            if joint > best:
                best, label = joint, p + 1
        if best > 0.5 * evidence:
            for k in range(count):
                labels[queue[k]], belief[queue[k]] = label, best / evidence
    return labels, belief
