"""Normals, principal curvatures, shape index and curvedness of a patch (eq. 1 and 2)."""

from __future__ import annotations

import numpy as np

from face_rw.nn.jit import inline, kernel

REACH = 2


def _stencil() -> np.ndarray:
    """Return the (5, 5, 5) weights that give hx, hy, hxx, hxy, hyy of the least-squares quadric."""
    y, x = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1)
    terms = np.c_[x, y, x * x / 2, x * y, y * y / 2, np.ones_like(x)]
    return np.linalg.pinv(terms)[:5].T.reshape(2 * REACH + 1, 2 * REACH + 1, 5).astype(np.float32, order='C')


_STENCIL = _stencil()


@inline
def shape_index(k1: float, k2: float) -> tuple[float, float]:
    """Return S, from -1 (cup) to 1 (cap), and C, for curvatures k1 ≥ k2."""
    return 2 / np.pi * np.arctan2(k1 + k2, k1 - k2), np.sqrt((k1 * k1 + k2 * k2) / 2)


@kernel
def describe(heights: np.ndarray, spacing: float, distance: float, depth_span: float) -> np.ndarray:
    """Return (n, n, 5) float32: S, C in 1/m, and the normal in the patch's frame, facing the sensor.

    Samples at the patch's edge, or more than ``depth_span`` from its centre's depth, are left 0.
    """
    side = len(heights)
    out = np.zeros((side, side, 5), np.float32)
    for row in range(REACH, side - REACH):
        for column in range(REACH, side - REACH):
            here = heights[row, column]
            if abs(here) > depth_span:
                continue
            hx = hy = hxx = hxy = hyy = np.float32(0)
            # Past a silhouette the surface is taken to fall away steeply, so that a nose in profile is still a cap.
            most = np.float32(4 * spacing)
            for i in range(2 * REACH + 1):
                for j in range(2 * REACH + 1):
                    rise = min(max(heights[row + i - REACH, column + j - REACH] - here, -most), most)
                    hx += rise * _STENCIL[i, j, 0]
                    hy += rise * _STENCIL[i, j, 1]
                    hxx += rise * _STENCIL[i, j, 2]
                    hxy += rise * _STENCIL[i, j, 3]
                    hyy += rise * _STENCIL[i, j, 4]
            step = spacing * (1 + here / distance)
            p, q = hx / step, hy / step
            slant = 1 / np.sqrt(1 + p * p + q * q)
            gaussian = (hxx * hyy - hxy * hxy) * (slant / step) ** 4
            mean = ((1 + q * q) * hxx - 2 * p * q * hxy + (1 + p * p) * hyy) * slant**3 / (2 * step * step)
            gap = np.sqrt(max(mean * mean - gaussian, 0.0))
            out[row, column, 0], out[row, column, 1] = shape_index(mean + gap, mean - gap)
            out[row, column, 2], out[row, column, 3], out[row, column, 4] = p * slant, q * slant, -slant
    return out
