"""Takes the jitter out of followed points, without lag when they move."""

from __future__ import annotations

import numpy as np

from face_rw.core.rotations import look_at
from face_rw.jit import kernel, subroutine

# Seconds over which moves as small as the noise are averaged.
_TIME_CONSTANT = 0.3
# How much a point's group, and not the point itself, decides whether it has moved. A group's mean is less noisy.
_GROUP_SHARE = 0.75
# The landmarks that expressions move least: the nose and the eyes' corners.
_RIGID = np.r_[27:37, 39, 42, 45]
# The head's place is held more firmly than its shape, since its velocity makes up for the lag.
_SHIFT_NOISE = 1.4
# The share of each correction of the head's place that is added to its next step.
_VELOCITY_GAIN = 0.85
# A correction of more than about this many times the noise is a jump, and tells nothing of the next step.
_JUMP = 2.8
# Seconds over which the velocity fades.
_COASTING = 0.33


@kernel
def smooth(before: np.ndarray, now: np.ndarray, groups: np.ndarray, noise: float, step: float) -> np.ndarray:
    """Return (n, m) points smoothed over a time step in seconds.

    Moves about as small as ``noise`` are averaged; larger ones are followed at once.
    ``groups`` gives each point a number below n. Each group decides for itself, so a blink does not shake the jaw.
    """
    moves, totals, counts = np.zeros(len(now)), np.zeros(len(now)), np.zeros(len(now))
    for i in range(len(now)):
        for k in range(now.shape[1]):
            moves[i] += (now[i, k] - before[i, k]) ** 2 / noise**2
        totals[groups[i]] += moves[i]
        counts[groups[i]] += 1
    out = np.empty_like(now)
    min_gain = step / (step + _TIME_CONSTANT)
    for i in range(len(now)):
        motion = (_GROUP_SHARE * totals[groups[i]] / counts[groups[i]] + (1 - _GROUP_SHARE) * moves[i]) ** 2
        gain = min_gain + (1 - min_gain) * motion / (1 + motion)
        for k in range(now.shape[1]):
            out[i, k] = before[i, k] + gain * (now[i, k] - before[i, k])
    return out


@subroutine
def _follow_head(
    before: np.ndarray, now: np.ndarray, velocity: np.ndarray, noise: float, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return both sets of (n, 2) points, moved to where an alpha-beta filter puts the head. Updates ``velocity``."""
    shift = 0j
    for i in _RIGID:
        shift += complex(now[i, 0] - before[i, 0], now[i, 1] - before[i, 1]) * (1 / len(_RIGID))
    expected = complex(velocity[0], velocity[1]) * step
    miss = shift - expected
    motion = (miss.real**2 + miss.imag**2) / noise**2
    min_gain = step / (step + _TIME_CONSTANT)
    correction = miss * (min_gain + (1 - min_gain) * motion / (1 + motion))
    next_step = expected + correction * (_VELOCITY_GAIN / (1 + motion / _JUMP**2))
    fading = np.exp(-step / _COASTING) / step
    velocity[0], velocity[1] = next_step.real * fading, next_step.imag * fading
    moved = expected + correction
    carried, held = np.empty_like(before), np.empty_like(now)
    for i in range(len(now)):
        carried[i, 0], carried[i, 1] = before[i, 0] + moved.real, before[i, 1] + moved.imag
        held[i, 0], held[i, 1] = now[i, 0] + (moved - shift).real, now[i, 1] + (moved - shift).imag
    return carried, held


@kernel
def smooth_face(
    before: np.ndarray, now: np.ndarray, groups: np.ndarray, noise: float, step: float, velocity: np.ndarray
) -> np.ndarray:
    """Return (n, 2) points, the 68 landmarks first, with the head's place and the face's shape each smoothed.

    The shape is smoothed as by ``smooth``, so it is also steady while the head moves. ``velocity`` is the head's (2,)
    pixels a second. It starts at 0, and is updated in place.
    """
    carried, held = _follow_head(before, now, velocity, _SHIFT_NOISE * noise, step)
    return smooth(carried, held, groups, noise, step)


@kernel
def smooth_rotation(before: np.ndarray, now: np.ndarray, noise: float, step: float) -> np.ndarray:
    """Return a (3, 3) rotation smoothed as by ``smooth``. ``noise`` is in radians."""
    # A small turn moves the three axes by this share of its angle, as a root mean square.
    rows = smooth(before, now, np.zeros(3, np.int64), noise * (2 / 3) ** 0.5, step)
    return look_at(rows[2], rows[1])
