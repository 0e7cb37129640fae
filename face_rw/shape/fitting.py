"""Fits a 3D face model to 68 image points, under a scaled orthographic camera, by Gauss-Newton steps.

The unknowns are three turns about the camera's axes, two shifts, the log of the scale, and the amounts of the modes.
"""

from __future__ import annotations

import numpy as np

from face_rw.core.linear import solve
from face_rw.core.planar import align
from face_rw.core.scheme import JAW_POINTS, POINTS
from face_rw.nn.jit import inline, kernel

_RIGID = 6
# The pose settles first, so that the modes do not stand in for a turn.
_RIGID_STEPS, _STEPS = 3, 5
# The largest turn (radians) and change of log scale in one step: the linearisation holds no farther.
_MOST_TURN, _MOST_ZOOM = 0.7, 0.5
# Metres by which a point may miss the model. The sides of the jaw slide along the cheek as a head turns.
_MISS = np.r_[np.full(6, 0.012), np.full(5, 0.004), np.full(6, 0.012), np.full(10, 0.003), np.full(41, 0.0015)]
_OWN = np.r_[np.full(5, 0.4), 0.7, np.ones(5), 0.7, np.full(5, 0.4), np.ones(51)]


@inline
def _turn(rotation: np.ndarray, axis: int, angle: float) -> None:
    i, j, cos, sin = (axis + 1) % 3, (axis + 2) % 3, np.cos(angle), np.sin(angle)
    for k in range(3):
        rotation[i, k], rotation[j, k] = (
            cos * rotation[i, k] - sin * rotation[j, k],
            sin * rotation[i, k] + cos * rotation[j, k],
        )


@inline
def residuals(
    points: np.ndarray, shape: np.ndarray, rotation: np.ndarray, origin: complex, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, 68) metres by which complex points miss a placed (3, 68) shape, and the shape as turned."""
    misses, turned = np.empty((2, POINTS)), np.empty((3, POINTS))
    for a in range(3):
        for i in range(POINTS):
            turned[a, i] = rotation[a, 0] * shape[0, i] + rotation[a, 1] * shape[1, i] + rotation[a, 2] * shape[2, i]
    for i in range(POINTS):
        seen = (points[i] - origin) * (1 / scale)
        misses[0, i], misses[1, i] = seen.real - turned[0, i], seen.imag - turned[1, i]
    return misses, turned


@inline
def jacobian(turned: np.ndarray, rotation: np.ndarray, modes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return how each unknown moves the 68 x and then the 68 y, times their weights, with a spare last row."""
    rows = np.zeros((_RIGID + len(modes) + 1, 2 * POINTS), np.float32)
    for a in range(2):
        sign = 1 - 2 * a
        for i in range(POINTS):
            j = POINTS * a + i
            rows[1 - a, j], rows[2, j] = sign * turned[2, i] * weights[i], -sign * turned[1 - a, i] * weights[i]
            rows[3 + a, j], rows[5, j] = weights[i], turned[a, i] * weights[i]
        for k in range(len(modes)):
            for i in range(POINTS):
                rows[_RIGID + k, POINTS * a + i] = weights[i] * (
                    rotation[a, 0] * modes[k, 0, i] + rotation[a, 1] * modes[k, 1, i] + rotation[a, 2] * modes[k, 2, i]
                )
    return rows


@inline
def gauss_newton_step(rows: np.ndarray, misses: np.ndarray, weights: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return the change of the unknowns, under a standard normal prior on their ``amounts``."""
    count = len(rows) - 1
    for a in range(2):
        for i in range(POINTS):
            rows[count, POINTS * a + i] = misses[a, i] * weights[i]
    normal = np.empty((count + 1, count))
    for k in range(count):
        for n in range(k, count + 1):
            total = np.float32(0)
            for j in range(2 * POINTS):
                total += rows[k, j] * rows[n, j]
            normal[n, k] = total
            if n < count:
                normal[k, n] = total
        normal[k, k] += 1
        normal[count, k] -= amounts[k]
    solve(normal[:count], normal[count])
    return normal[count]


@inline
def frontalise(shape: np.ndarray, rotation: np.ndarray, misses: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the (68, 2) fitted shape from the front, with what the model leaves unexplained laid on its plane."""
    frontal = np.empty((POINTS, 2))
    # Near profile the plane is seen edge on, and this would blow up.
    inverse = 1 / max(rotation[0, 0] * rotation[1, 1] - rotation[0, 1] * rotation[1, 0], 0.5)
    for i in range(POINTS):
        own = _OWN[i] * inverse * min(2 * trust[i], 1.0)
        frontal[i, 0] = shape[0, i] + own * (rotation[1, 1] * misses[0, i] - rotation[0, 1] * misses[1, i])
        frontal[i, 1] = shape[1, i] + own * (rotation[0, 0] * misses[1, i] - rotation[1, 0] * misses[0, i])
    return frontal


@kernel
def fit(
    points: np.ndarray, trust: np.ndarray, mean: np.ndarray, modes: np.ndarray
) -> tuple[np.ndarray, float, complex, np.ndarray, np.ndarray]:
    """Return the rotation, scale, origin, frontal points and depths that explain 68 complex points."""
    flat, weights = np.empty(POINTS, np.complex128), np.empty(POINTS)
    for i in range(POINTS):
        flat[i], weights[i] = complex(mean[0, i], mean[1, i]), np.sqrt(trust[i] + 1e-4) / _MISS[i]
    start = align(points[JAW_POINTS:], flat[JAW_POINTS:])
    origin, scale, rotation = start.shift, abs(start.factor) + 1e-12, np.eye(3)
    _turn(rotation, 2, np.arctan2(start.factor.imag, start.factor.real))
    shape, amounts = mean.copy(), np.zeros(_RIGID + len(modes))
    for step in range(_STEPS):
        misses, turned = residuals(points, shape, rotation, origin, scale)
        used = modes[: 0 if step < _RIGID_STEPS else len(modes)]
        change = gauss_newton_step(jacobian(turned, rotation, used, weights), misses, weights, amounts)
        for a in range(3):
            _turn(rotation, a, min(max(change[a], -_MOST_TURN), _MOST_TURN))
        origin += scale * complex(change[3], change[4])
        scale *= np.exp(min(max(change[5], -_MOST_ZOOM), _MOST_ZOOM))
        for k in range(len(used)):
            amounts[_RIGID + k] += change[_RIGID + k]
            for a in range(3):
                for i in range(POINTS):
                    shape[a, i] += change[_RIGID + k] * modes[k, a, i]
    misses, turned = residuals(points, shape, rotation, origin, scale)
    return rotation, scale, origin, frontalise(shape, rotation, misses, trust), turned[2]
