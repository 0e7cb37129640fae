"""Head pose and the pose-free shape, from a 3D face model fitted to 68 image points.

The model's frame is the optical frame of a camera that it faces, with its origin between the eyes (point 27).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.core.camera import Intrinsics, face_frame
from face_rw.core.face import Face
from face_rw.core.linear import solve
from face_rw.nn.jit import inline, kernel
from face_rw.nn.network import model_file

# Metres by which a point may miss the model. The sides of the jaw slide along the cheek as a head turns.
_MISS = np.r_[np.full(6, 0.012), np.full(5, 0.004), np.full(6, 0.012), np.full(10, 0.003), np.full(41, 0.0015)]
_OWN = np.r_[np.full(5, 0.4), 0.7, np.ones(5), 0.7, np.full(5, 0.4), np.ones(51)]


class Pose(NamedTuple):
    """A head as seen along the ray to it."""

    rotation: np.ndarray  #: (3, 3), from the model's frame to that of a camera aimed at the head
    scale: float  #: pixels a metre, for a head of average size
    origin: np.ndarray  #: (2,) the pixel between the eyes
    frontal: np.ndarray  #: (68, 2) metres: the landmarks as they would be from the front
    depths: np.ndarray  #: (68,) metres by which each landmark lies beyond the origin

    @property
    def angles(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll in radians: positive to the subject's left, down, and with the crown to their right."""
        (a, _, _), (d, _, _), (g, h, i) = self.rotation.tolist()
        # Roll comes last, as the turn of the picture, so that a tilted camera changes nothing else.
        return math.asin(max(min(g, 1), -1)), math.atan2(h, i), -math.atan2(d, a)

    def in_camera(self, camera: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
        """Return the origin in metres, and the rotation of the face's frame (x out, z up), in the optical frame."""
        ray = camera.rays(self.origin[None])[0]
        # The frame of the aimed camera, built as a face's is.
        aimed = face_frame(-ray, np.array([0.0, 1.0, 0.0])) @ _FACING.T
        return ray * (camera.fx + camera.fy) / 2 / self.scale, aimed @ self.rotation @ _FACING


_FACING = face_frame(np.array([0.0, 0.0, -1.0]), np.array([0.0, 1.0, 0.0]))


@inline
def _turn(rotation: np.ndarray, axis: int, angle: float) -> None:
    i, j, cos, sin = (axis + 1) % 3, (axis + 2) % 3, np.cos(angle), np.sin(angle)
    for k in range(3):
        rotation[i, k], rotation[j, k] = (
            cos * rotation[i, k] - sin * rotation[j, k],
            sin * rotation[i, k] + cos * rotation[j, k],
        )


@kernel
def _fit(
    points: np.ndarray, trust: np.ndarray, mean: np.ndarray, modes: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray, np.ndarray]:
    """Fit turn, shift, scale and (modes, 3, 68) amounts by Gauss-Newton steps, under a normal prior on the amounts."""
    centre, middle, turn, size = 0j, 0j, 0j, 0.0
    for i in range(17, 68):
        centre += complex(points[i, 0], points[i, 1]) * (1 / 51)
        middle += complex(mean[0, i], mean[1, i]) * (1 / 51)
    for i in range(17, 68):
        model = complex(mean[0, i], mean[1, i]) - middle
        turn += (complex(points[i, 0], points[i, 1]) - centre) * model.conjugate()
        size += model.real**2 + model.imag**2
    scale, rotation, count = abs(turn) / size + 1e-12, np.eye(3), 6 + len(modes)
    _turn(rotation, 2, np.arctan2(turn.imag, turn.real))
    start = centre - middle * turn * (1 / size)
    origin, shape, amounts = np.array([start.real, start.imag]), mean.copy(), np.zeros(count)
    turned, miss, root = np.empty((3, 68)), np.empty((2, 68)), np.empty(68)
    slopes, normal, change = np.zeros((count + 1, 136), np.float32), np.empty((count, count)), np.empty(count)
    for i in range(68):
        root[i] = np.sqrt(trust[i] + 1e-4) / _MISS[i]
    for step in range(6):
        for a in range(3):
            for i in range(68):
                turned[a, i] = (
                    rotation[a, 0] * shape[0, i] + rotation[a, 1] * shape[1, i] + rotation[a, 2] * shape[2, i]
                )
        for a in range(2):
            for i in range(68):
                miss[a, i] = (points[i, a] - origin[a]) / scale - turned[a, i]
        if step == 5:
            break
        # The pose settles first, so that the modes do not stand in for a turn.
        used = 6 if step < 3 else count
        for a in range(2):
            sign = 1 - 2 * a
            for i in range(68):
                j = 68 * a + i
                slopes[1 - a, j], slopes[2, j] = sign * turned[2, i] * root[i], -sign * turned[1 - a, i] * root[i]
                slopes[3 + a, j], slopes[5, j], slopes[count, j] = root[i], turned[a, i] * root[i], miss[a, i] * root[i]
            for k in range(used - 6):
                for i in range(68):
                    slopes[6 + k, 68 * a + i] = (
                        rotation[a, 0] * modes[k, 0, i]
                        + rotation[a, 1] * modes[k, 1, i]
                        + rotation[a, 2] * modes[k, 2, i]
                    ) * root[i]
        for k in range(count):
            for n in range(k + 1):
                normal[k, n] = normal[n, k] = _dot(slopes, k, n) if k < used else 0
            normal[k, k] += 1
            change[k] = (_dot(slopes, k, count) if k < used else 0) - amounts[k]
        solve(normal, change)
        for a in range(3):
            _turn(rotation, a, min(max(change[a], -0.7), 0.7))
        origin[0], origin[1] = origin[0] + scale * change[3], origin[1] + scale * change[4]
        scale *= np.exp(min(max(change[5], -0.5), 0.5))
        for k in range(6, used):
            amounts[k] += change[k]
            for a in range(3):
                for i in range(68):
                    shape[a, i] += change[k] * modes[k - 6, a, i]
    frontal = np.empty((68, 2))
    # What the model leaves unexplained is laid on the face's plane; near profile that would blow up.
    inverse = 1 / max(rotation[0, 0] * rotation[1, 1] - rotation[0, 1] * rotation[1, 0], 0.5)
    for i in range(68):
        own = _OWN[i] * inverse * min(2 * trust[i], 1.0)
        frontal[i, 0] = shape[0, i] + own * (rotation[1, 1] * miss[0, i] - rotation[0, 1] * miss[1, i])
        frontal[i, 1] = shape[1, i] + own * (rotation[0, 0] * miss[1, i] - rotation[1, 0] * miss[0, i])
    return rotation, scale, origin, frontal, turned[2]


@inline
def _dot(rows: np.ndarray, a: int, b: int) -> np.float32:
    total = np.float32(0)
    for j in range(rows.shape[1]):
        total += rows[a, j] * rows[b, j]
    return total


def fit_pose(
    landmarks: np.ndarray, confidence: np.ndarray | None = None, head: dict[str, np.ndarray] | None = None
) -> Pose:
    """Return the pose of (68, 2) pixels.

    Points of low ``confidence`` count for less, and are filled in by the model.
    """
    head = head or model_file('head')
    trust = np.ones(68) if confidence is None else np.array(confidence, float)
    return Pose(*_fit(np.array(landmarks, float, order='C'), trust, head['mean'], head['modes']))


def head_pose(face: Face, camera: Intrinsics | None = None) -> Pose:
    """Return the pose of a face, from its points and its appearance."""
    return fit_pose(face.landmarks, face.landmark_confidence)
