"""Takes the jitter out of followed points, without lag when they move."""

from __future__ import annotations

import numpy as np

from face_rw.jit import kernel

# Seconds over which moves as small as the noise are averaged.
_TIME_CONSTANT = 0.3
# How much a point's group, and not the point itself, decides whether it has moved. A group's mean is less noisy.
_GROUP_SHARE = 0.75
# The landmarks that no expression moves: the nose's ridge and the eyes' corners.
_RIGID = np.array([27, 28, 29, 30, 36, 39, 42, 45])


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


@kernel
def _carried(before: np.ndarray, now: np.ndarray, noise: float) -> np.ndarray:
    """Return the (n, 2) points ``before``, moved as the head has, unless that is only noise."""
    x = y = 0.0
    for i in _RIGID:
        x += (now[i, 0] - before[i, 0]) / len(_RIGID)
        y += (now[i, 1] - before[i, 1]) / len(_RIGID)
    motion = ((x * x + y * y) / noise**2) ** 2
    out = np.empty_like(before)
    for i in range(len(out)):
        out[i, 0], out[i, 1] = before[i, 0] + x * motion / (1 + motion), before[i, 1] + y * motion / (1 + motion)
    return out


def smooth_face(before: np.ndarray, now: np.ndarray, groups: np.ndarray, noise: float, step: float) -> np.ndarray:
    """Return (n, 2) points, the 68 landmarks first, smoothed as by ``smooth`` after the head's own move is taken out.

    What is left is noise or expression, so that the points are also steady while the head moves.
    """
    return smooth(_carried(before, now, noise), now, groups, noise, step)
