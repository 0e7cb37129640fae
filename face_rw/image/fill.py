"""Fills a part to a mask: its own colour against the skin's, under the prior, spread by bounded diffusion."""

from __future__ import annotations

import numpy as np

from face_rw.image.graph import decay, steps
from face_rw.image.walk import spread
from face_rw.nn.jit import inline, kernel

# β of the Gaussian weight, for grey levels scaled so that skin is about 140.
_BETA = 1 / (2 * 12.0**2)
_ROUNDS = 3
# Pixels round a part in which the skin is sampled, and the log odds that the prior gives a pixel of depth inside it.
_MARGIN, _PULL = 5, 0.25


@kernel
def gaussian_weights(level: np.ndarray, width: int, beta: float) -> np.ndarray:
    """Return the (4, pixels) weights exp(-β (Ii - Ij)²). Edges that leave the plane weigh 0."""
    weights, scale = np.zeros((4, len(level)), np.float32), np.float32(beta)
    for k, step in enumerate(steps(width)):
        weight, other = weights[k], level[step:]
        for i in range(len(other)):
            weight[i] = decay(scale * (level[i] - other[i]) * (level[i] - other[i]))
        if k != 2:
            for i in range(0 if k == 1 else width - 1, len(level), width):
                weight[i] = 0
    return weights


@kernel
def diffuse(weights: np.ndarray, start: np.ndarray, width: int, hold: float, rounds: int) -> np.ndarray:
    """Return where a plane gets to in so many rounds, each pixel held to its start with weight ``hold``.

    In the limit this solves (hold + L) x = hold · start, L being the graph's Laplacian.
    The top and bottom rows keep their start.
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


@inline
def _depths(contour: np.ndarray, normals: np.ndarray, corner: complex, width: int, height: int) -> np.ndarray:
    """Return the plane of about how far each pixel of a box lies inside a contour; outside is negative."""
    xs, ys = np.empty(width * height, np.float32), np.empty(width * height, np.float32)
    for row in range(height):
        for column in range(width):
            xs[np.uint64(row * width + column)], ys[np.uint64(row * width + column)] = column, row
    nearest, depth = np.full(len(xs), 1e9, np.float32), np.zeros(len(xs), np.float32)
    for k in range(0, len(contour), 2):
        px, py = np.float32((contour[k] - corner).real), np.float32((contour[k] - corner).imag)
        nx, ny = np.float32(normals[k].real), np.float32(normals[k].imag)
        for i in range(len(xs)):
            dx, dy = px - xs[i], py - ys[i]
            square = dx * dx + dy * dy
            depth[i] = dx * nx + dy * ny if square < nearest[i] else depth[i]
            nearest[i] = min(square, nearest[i])
    return depth


@inline
def box_round(points: np.ndarray, margin: int, width: int, height: int) -> tuple[int, int, int, int]:
    """Return the left, top, width and height of a box round complex points, inside a plane and at least 4 a side."""
    low_x, low_y, high_x, high_y = float(width), float(height), 0.0, 0.0
    for point in points:
        low_x, high_x, low_y, high_y = (
            min(low_x, point.real),
            max(high_x, point.real),
            min(low_y, point.imag),
            max(high_y, point.imag),
        )
    left, top = int(min(max(low_x - margin, 0), width - 4)), int(min(max(low_y - margin, 0), height - 4))
    return (
        left,
        top,
        int(min(max(high_x + margin + 1 - left, 4), width - left)),
        int(min(max(high_y + margin + 1 - top, 4), height - top)),
    )


@inline
def window_of(plane: np.ndarray, stride: int, left: int, top: int, width: int, height: int) -> np.ndarray:
    """Return a copy of a box of a plane whose rows are ``stride`` long."""
    out = np.empty(width * height, plane.dtype)
    for row in range(height):
        for column in range(width):
            out[np.uint64(row * width + column)] = plane[np.uint64((top + row) * stride + left + column)]
    return out


@kernel
def fill(
    contour: np.ndarray, normals: np.ndarray, feature: np.ndarray, faint: float, level: np.ndarray, stride: int
) -> tuple[np.ndarray, int, complex]:
    """Return a part's mask, from -1 to 1, in a box round its contour, and the box's width and corner.

    ``feature`` is the plane in which the part differs from skin. A difference of ``faint``, whose sign says which way
    it must go, is half trusted.
    """
    left, top, width, height = box_round(contour, _MARGIN, stride, len(level) // stride)
    depth, values = (
        _depths(contour, normals, complex(left, top), width, height),
        window_of(feature, stride, left, top, width, height),
    )
    own = skin = own_count = skin_count = np.float32(1e-6)
    for i in range(len(values)):
        inside, outside = np.float32(depth[i] > 0.5), np.float32((depth[i] < -1) & (depth[i] > -_MARGIN))
        own, own_count, skin, skin_count = (
            own + inside * values[i],
            own_count + inside,
            skin + outside * values[i],
            skin_count + outside,
        )
    gap = own / own_count - skin / skin_count
    middle, gain = (
        np.float32(skin / skin_count + 0.45 * gap),
        np.float32(4 * gap / (gap * gap + faint * faint) * (gap * faint > 0)),
    )
    for i in range(len(values)):
        odds = min(max(gain * (values[i] - middle), np.float32(-2)), np.float32(2)) + np.float32(_PULL) * depth[i]
        values[i] = odds / (np.float32(1) + abs(odds))
    weights = gaussian_weights(window_of(level, stride, left, top, width, height), width, _BETA)
    return diffuse(weights, values, width, 1.0, _ROUNDS), width, complex(left, top)
