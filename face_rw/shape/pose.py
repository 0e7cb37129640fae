"""Head pose and the pose-free shape, from a 3D face model fitted to 68 image points.

The model's frame is the optical frame of a camera that it faces, with its origin between the eyes (point 27).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.core.camera import Intrinsics, face_frame
from face_rw.core.face import Face
from face_rw.nn.network import model_file
from face_rw.shape.fitting import fit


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


def fit_pose(
    landmarks: np.ndarray, confidence: np.ndarray | None = None, head: dict[str, np.ndarray] | None = None
) -> Pose:
    """Return the pose of (68, 2) pixels.

    Points of low ``confidence`` count for less, and are filled in by the model.
    """
    head = head or model_file('head')
    trust = np.ones(68) if confidence is None else np.array(confidence, float)
    points = np.array(landmarks, float, order='C').view(complex)[:, 0]
    rotation, scale, origin, frontal, depths = fit(points, trust, head['mean'], head['modes'])
    return Pose(rotation, scale, np.array((origin.real, origin.imag)), frontal, depths)


def head_pose(face: Face, camera: Intrinsics | None = None) -> Pose:
    """Return the pose of a face, from its points and its appearance."""
    return fit_pose(face.landmarks, face.landmark_confidence)
