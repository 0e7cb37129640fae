"""Fits a 3D face model to 68 image points, under a scaled orthographic camera, by Gauss-Newton steps.

The unknowns are three turns about the camera's axes, two shifts, the log of the scale, and the amounts of the modes.
"""

from __future__ import annotations

import numpy as np

from face_rw.core.linear import normal_equations, solve
from face_rw.core.planar import align
from face_rw.core.scheme import JAW_POINTS, MENTON, PART_POINTS, POINTS
from face_rw.jit import inlined, kernel, subroutine

# The order of the unknowns. The modes' amounts follow these six.
_PITCH, _YAW, _ROLL, _SHIFT_X, _SHIFT_Y, _LOG_SCALE = range(6)
_RIGID = 6
# The pose settles first, so that the modes do not stand in for a turn. Each pair is the number of steps for the pose
# alone, and then for all the unknowns. From the front, four steps reach a profile; from a hint, the fit is near linear.
_STEPS = 4, 2
_STEPS_FROM_HINT = 1, 1
# The linearisation holds for steps up to this turn, in radians, and this change of log scale.
_MAX_TURN = 0.7
_MAX_ZOOM = 0.5
# The confidence that every point is given, so that a wholly hidden face has a fit.
_MIN_CONFIDENCE = 1e-4
# sin²(50°). Past that yaw, undoing the fading would mostly enlarge errors.
_MAX_FADED = 0.6
# The metres by which each landmark may miss the model. The jaw's sides follow the silhouette, which differs by person.
_POINT_ERRORS = np.full(POINTS, 0.0015)
_POINT_ERRORS[:JAW_POINTS] = 0.012
_POINT_ERRORS[MENTON - 2 : MENTON + 3] = 0.004
_POINT_ERRORS[PART_POINTS['right_brow']] = _POINT_ERRORS[PART_POINTS['left_brow']] = 0.003


@subroutine
def _turn(rotation: np.ndarray, axis: int, angle: float) -> None:
    """Turn a rotation further about one of the camera's axes, in place."""
    i, j = (axis + 1) % 3, (axis + 2) % 3
    cos, sin = np.cos(angle), np.sin(angle)
    for k in range(3):
        rotation[i, k], rotation[j, k] = (
            cos * rotation[i, k] - sin * rotation[j, k],
            sin * rotation[i, k] + cos * rotation[j, k],
        )


@subroutine
def posed(means: np.ndarray, change: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the (3, 68) mean for this yaw, plus a (3, 68) change of shape, turned to the camera's frame."""
    yaw = np.arcsin(min(max(rotation[2, 0], -1.0), 1.0))
    place = (yaw / np.pi + 0.5) * (len(means) - 1)
    below = min(int(place), len(means) - 2) if place > 0 else 0
    share = place - below
    turned = np.zeros((3, POINTS))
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
    for i in range(POINTS):
        x, y, z = turned[0, i] * weights[i], turned[1, i] * weights[i], turned[2, i] * weights[i]
        of_x, of_y = i, POINTS + i
        rows[_PITCH, of_y] = -z
        rows[_YAW, of_x] = z
        rows[_ROLL, of_x], rows[_ROLL, of_y] = -y, x
        rows[_SHIFT_X, of_x] = rows[_SHIFT_Y, of_y] = weights[i]
        rows[_LOG_SCALE, of_x], rows[_LOG_SCALE, of_y] = x, y
    for a in range(2):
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
    """Return the change of the unknowns, given each one's departure from its prior and that prior's precision.

    The weighted misses go in the Jacobian's spare row, so that one loop makes both sides of the normal equations.
    """
    count = len(rows) - 1
    for a in range(2):
        for i in range(POINTS):
            rows[count, POINTS * a + i] = misses[a, i] * weights[i]
    normal = normal_equations(rows)
    for k in range(count):
        normal[k, k] += precisions[k]
        normal[count, k] -= precisions[k] * departures[k]
    solve(normal[:count], normal[count])
    return normal[count]


@subroutine
def frontalise(
    mean: np.ndarray,
    change: np.ndarray,
    rotation: np.ndarray,
    misses: np.ndarray,
    confidence: np.ndarray,
    fading: float,
) -> np.ndarray:
    """Return the (68, 2) fitted shape from the front, plus the residuals turned to the front.

    Along an axis that points away from the camera a residual is mostly error, and counts for less. The networks put
    a turned face's points nearer to the mean than they are, by ``fading`` times sin²(yaw), and that is undone.
    """
    gain = 1 + fading * min(rotation[2, 0] ** 2, _MAX_FADED)
    frontal = np.empty((POINTS, 2))
    for a in range(2):
        for i in range(POINTS):
            residual = rotation[0, a] * misses[0, i] + rotation[1, a] * misses[1, i]
            weight = min(2 * confidence[i], 1.0) * (1 - rotation[2, a] ** 2)
            frontal[i, a] = mean[a, i] + gain * (change[a, i] + weight * residual)
    return frontal


@inlined
def _first_placement(points: np.ndarray, turned: np.ndarray) -> tuple[complex, float, float]:
    """Return the origin, scale and roll that lay the model's inner points on the image's."""
    projected = np.empty(POINTS, np.complex128)
    for i in range(POINTS):
        projected[i] = complex(turned[0, i], turned[1, i])
    found = align(points[JAW_POINTS:], projected[JAW_POINTS:])
    return found.shift, abs(found.factor) + 1e-12, np.arctan2(found.factor.imag, found.factor.real)


@inlined
def _add_modes(change: np.ndarray, departures: np.ndarray, move: np.ndarray, modes: np.ndarray) -> None:
    """Apply a step's amounts of the modes to the change of shape, and count them as departures from the prior."""
    for k in range(len(modes)):
        departures[_RIGID + k] += move[_RIGID + k]
        for a in range(3):
            for i in range(POINTS):
                change[a, i] += move[_RIGID + k] * modes[k, a, i]


@kernel
def fit_model(
    points: np.ndarray,
    confidence: np.ndarray,
    hint: np.ndarray,
    hint_precision: float,
    means: np.ndarray,
    modes: np.ndarray,
    fading: float,
) -> tuple[np.ndarray, float, complex, np.ndarray, np.ndarray, np.ndarray]:
    """Return the rotation, scale, origin, frontal points, turned (3, 68) shape and amounts that explain complex points.

    The fit starts at the rotation ``hint``, and is held to its yaw and pitch with a precision in 1/radian².
    The last three arguments are the fields of ``pose.HeadModel``.
    """
    weights = np.empty(POINTS)
    for i in range(POINTS):
        weights[i] = np.sqrt(confidence[i] + _MIN_CONFIDENCE) / _POINT_ERRORS[i]
    departures = np.zeros(_RIGID + len(modes))
    precisions = np.empty(_RIGID + len(modes))
    for k in range(len(precisions)):
        precisions[k] = 1 + hint_precision if k <= _YAW else 1.0

    rotation = hint.copy()
    change = np.zeros((3, POINTS))
    origin, scale, roll = _first_placement(points, posed(means, change, rotation))
    _turn(rotation, _ROLL, roll)

    rigid_steps, full_steps = _STEPS_FROM_HINT if hint_precision else _STEPS
    for step in range(rigid_steps + full_steps):
        free_modes = modes[: 0 if step < rigid_steps else len(modes)]
        turned = posed(means, change, rotation)
        rows = jacobian(turned, rotation, free_modes, weights)
        move = gauss_newton_step(rows, residuals(points, turned, origin, scale), weights, departures, precisions)
        for axis in range(3):
            angle = min(max(move[axis], -_MAX_TURN), _MAX_TURN)
            _turn(rotation, axis, angle)
            if hint_precision:
                departures[axis] += angle
        origin += scale * complex(move[_SHIFT_X], move[_SHIFT_Y])
        scale *= np.exp(min(max(move[_LOG_SCALE], -_MAX_ZOOM), _MAX_ZOOM))
        _add_modes(change, departures, move, free_modes)

    turned = posed(means, change, rotation)
    misses = residuals(points, turned, origin, scale)
    frontal = frontalise(means[len(means) // 2], change, rotation, misses, confidence, fading)
    return rotation, scale, origin, frontal, turned, departures[_RIGID:]
