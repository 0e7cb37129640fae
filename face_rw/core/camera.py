"""A pinhole camera, and turns in its optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Intrinsics(NamedTuple):
    """Focal lengths and principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def assumed(cls, height: int, width: int) -> Intrinsics:
        """Return those of a usual webcam, with 60° across its longer side."""
        focal = max(height, width) / 2 / math.tan(math.radians(30))
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    def checked(self) -> Intrinsics:
        """Return itself, or raise ValueError if it is not a calibration."""
        if not (all(map(math.isfinite, self)) and self.fx > 0 and self.fy > 0):
            raise ValueError(
                f'the camera is not calibrated: fx, fy, cx, cy = {", ".join(f"{value:g}" for value in self)}'
            )
        return self

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n, 3) points at z = 1 that (n, 2) pixels see."""
        rays = np.ones((len(pixels), 3))
        rays[:, :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) pixels of (..., 3) points."""
        return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)


def face_frame(forward: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the rotation whose columns are x out of the face, y to its left and z to the scalp."""
    out = forward / np.linalg.norm(forward)
    up = out * (down @ out) - down
    up /= np.linalg.norm(up)
    return np.array([out, up[[1, 2, 0]] * out[[2, 0, 1]] - up[[2, 0, 1]] * out[[1, 2, 0]], up]).T
