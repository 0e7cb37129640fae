"""Shades for a range image, and colours for its curvature."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.depth.patch import FARTHEST, NEAREST, RangeImage

# Differences of this much in one over the metres are smoothed away.
_NEARNESS_NOISE = 0.02
# The shade of a surface that is seen edge on, and what facing the camera adds. It fades by a share for each metre.
_STEEP_SHADE = 90
_FACING_GAIN = 190
_FADE = 0.4


def shaded(image: RangeImage) -> np.ndarray:
    """Return a (h, w) uint8 picture of a range image lit from the camera; holes are 0."""
    valid = (image.depth > NEAREST) & (image.depth < FARTHEST)
    z = np.where(valid, image.depth, np.float32(FARTHEST))
    # A sensor's steps grow with the square of the range, so they are all alike in its inverse.
    nearness = cv2.bilateralFilter(1 / z, 7, _NEARNESS_NOISE, 3)
    rise = cv2.magnitude(cv2.Sobel(nearness, cv2.CV_32F, 1, 0), cv2.Sobel(nearness, cv2.CV_32F, 0, 1))
    slope = rise * np.float32(Intrinsics(*image.camera).fx / 8) * z
    brightness = (_STEEP_SHADE + _FACING_GAIN / np.sqrt(1 + slope**2)) / (1 + _FADE * z)
    return np.where(valid, np.minimum(brightness, 255), 0).astype(np.uint8)


def curvature_colours(index: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Return (n, 3) uint8 BGR: the shape index from dark (cup) to light (cap).

    Nose candidates are red, and eye candidates blue.
    """
    grey = (140 + 100 * index)[:, None] * np.array([[1, 1, 1], [0.2, 0.2, 1], [1, 0.4, 0.2]])[candidate.astype(int)]
    return grey.astype(np.uint8)
