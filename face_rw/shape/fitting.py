"""Fits a 3D face model to 68 image points, under a scaled orthographic camera, by Gauss-Newton steps.

The unknowns are three turns about the camera's axes, two shifts, the log of the scale, and the amounts of the modes.
"""

from __future__ import annotations

import numpy as np

from face_rw.core.linear import dot_of_rows, solve
from face_rw.core.planar import align
from face_rw.core.scheme import JAW_POINTS, POINTS
from face_rw.jit import kernel, subroutine

_RIGID = 6
# The pose settles first, so that the modes do not stand in for a turn. From the front, four steps reach a profile.
# From a hint, what is left is nearly linear. Each pair is the steps of the pose alone, and then of all the unknowns.
_STEPS, _STEPS_FROM_HINT = (4, 2), (1, 1)
# The largest turn (radians) and change of log scale in one step: the linearisation holds no farther.
_MOST_TURN, _MOST_ZOOM = 0.7, 0.5
# What a point of no confidence still counts for, so that a face that is wholly hidden has a fit.
_LEAST_TRUST = 1e-4
# The squared sine of 50°. Past that yaw, undoing the fading would mostly enlarge errors.
_MOST_FADED = 0.6
# Metres by which a point may miss the model. The sides of the jaw follow the silhouette, which differs by person.
_MISS = np.r_[np.full(6, 0.012), np.full(5, 0.004), np.full(6, 0.012), np.full(10, 0.003), np.full(41, 0.0015)]


@subroutine
def _turn(rotation: np.ndarray, axis: int, angle: float) -> None:
    i, j, cos, sin = (axis + 1) % 3, (axis + 2) % 3, np.cos(angle), np.sin(angle)
    for k in range(3):
        rotation[i, k], rotation[j, k] = (
            cos * rotation[i, k] - sin * rotation[j, k],
            sin * rotation[i, k] + cos * rotation[j, k],
        )


@subroutine
def posed(means: np.ndarray, change: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the (3, 68) mean for this yaw, plus a (3, 68) change of shape, turned to the camera's frame."""
    place = (np.arcsin(min(max(rotation[2, 0], -1.0), 1.0)) / np.pi + 0.5) * (len(means) - 1)
    below = min(int(place), len(means) - 2) if place > 0 else 0
    share, turned = place - below, np.zeros((3, POINTS))
    for b in range(3):
        for a in range(3):
            for i in range(POINTS):
                mean = (1 - share) * means[below, b, i] + share * means[below + 1, b, i]
                turned[a, i] += rotation[a, b] * (mean + change[b, i])
    return turned


@subroutine
def residuals(points: np.ndarray, turned: np.ndarray, origin: complex, scale: float) -> np.ndarray:
    """Return the (2, 68) metres by which complex points miss the model."""
    misses = np.empty((2, POINTS))
    for i in range(POINTS):
        seen = (points[i] - origin) * (1 / scale)
        misses[0, i], misses[1, i] = seen.real - turned[0, i], seen.imag - turned[1, i]
    return misses


@subroutine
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


@subroutine
def gauss_newton_step(
    rows: np.ndarray, misses: np.ndarray, weights: np.ndarray, departures: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Return the change of the unknowns, given how far each has departed from its prior and that prior's precision."""
    count = len(rows) - 1
    for a in range(2):
        for i in range(POINTS):
            rows[count, POINTS * a + i] = misses[a, i] * weights[i]
    normal = np.empty((count + 1, count))
    for k in range(count):
        for n in range(k, count + 1):
            normal[n, k] = total = dot_of_rows(rows, k, rows, n)
            if n < count:
                normal[k, n] = total
        normal[k, k] += precisions[k]
        normal[count, k] -= precisions[k] * departures[k]
    solve(normal[:count], normal[count])
    return normal[count]


@subroutine
def frontalise(
    mean: np.ndarray, change: np.ndarray, rotation: np.ndarray, misses: np.ndarray, trust: np.ndarray, fading: float
) -> np.ndarray:
    """Return the (68, 2) fitted shape from the front, with what the model leaves unexplained turned back too.

    Along an axis that points away from the camera that rest is mostly error, and counts for less. The points of
    a turned face lie nearer the mean than they should, by ``fading`` times the yaw's squared sine, which is undone.
    """
    frontal, gain = np.empty((POINTS, 2)), 1 + fading * min(rotation[2, 0] ** 2, _MOST_FADED)
    for a in range(2):
        for i in range(POINTS):
            rest = rotation[0, a] * misses[0, i] + rotation[1, a] * misses[1, i]
            own = min(2 * trust[i], 1.0) * (1 - rotation[2, a] ** 2)
            frontal[i, a] = mean[a, i] + gain * (change[a, i] + own * rest)
    return frontal


@kernel
def fit(
    points: np.ndarray,
    trust: np.ndarray,
    hint: np.ndarray,
    hint_precision: float,
    means: np.ndarray,
    modes: np.ndarray,
    fading: float,
) -> tuple[np.ndarray, float, complex, np.ndarray, np.ndarray, np.ndarray]:
    """Return the rotation, scale, origin, frontal points, turned (3, 68) shape and amounts that explain complex points.

    The fit starts at the rotation ``hint``, and is held to its yaw and pitch with a precision in 1/radian².
    ``means`` is (yaws, 3, 68), evenly from -90° to 90°, and ``modes`` is (modes, 3, 68) standard deviations;
    ``frontalise`` explains ``fading``.
    """
    rotation, change = hint.copy(), np.zeros((3, POINTS))
    turned, flat, weights = posed(means, change, rotation), np.empty(POINTS, np.complex128), np.empty(POINTS)
    for i in range(POINTS):
        flat[i], weights[i] = complex(turned[0, i], turned[1, i]), np.sqrt(trust[i] + _LEAST_TRUST) / _MISS[i]
    start = align(points[JAW_POINTS:], flat[JAW_POINTS:])
    origin, scale = start.shift, abs(start.factor) + 1e-12
    _turn(rotation, 2, np.arctan2(start.factor.imag, start.factor.real))
    departures, precisions = np.zeros(_RIGID + len(modes)), np.empty(_RIGID + len(modes))
    for k in range(len(precisions)):
        precisions[k] = 1 + hint_precision * (k < 2)
    rigid_steps, full_steps = _STEPS_FROM_HINT if hint_precision else _STEPS
    for step in range(-rigid_steps, full_steps):
        turned, free = posed(means, change, rotation), modes[: 0 if step < 0 else len(modes)]
        misses = residuals(points, turned, origin, scale)
        move = gauss_newton_step(jacobian(turned, rotation, free, weights), misses, weights, departures, precisions)
        for a in range(3):
            angle = min(max(move[a], -_MOST_TURN), _MOST_TURN)
            _turn(rotation, a, angle)
            departures[a] += angle if hint_precision else 0.0
        origin += scale * complex(move[3], move[4])
        scale *= np.exp(min(max(move[5], -_MOST_ZOOM), _MOST_ZOOM))
        for k in range(len(free)):
            departures[_RIGID + k] += move[_RIGID + k]
            for a in range(3):
                for i in range(POINTS):
                    change[a, i] += move[_RIGID + k] * modes[k, a, i]
    turned = posed(means, change, rotation)
    frontal = frontalise(
        means[len(means) // 2], change, rotation, residuals(points, turned, origin, scale), trust, fading
    )
    return rotation, scale, origin, frontal, turned, departures[_RIGID:]
