"""Pictures of depth and of what was found in it."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.depth.cloud import View
from face_rw.depth.locator import Head

#: BGR for the nose tip, and the right and the left inner eye corner.
COLOURS = (0, 235, 255), (0, 0, 255), (200, 150, 255)


def draw_heads(view: View, heads: list[Head]) -> np.ndarray:
    """Return a shaded BGR picture of a range image, with each head's points and the way that it faces."""
    (depth, camera), origin, frame = view
    valid = np.isfinite(depth) & (depth > 0)
    z = cv2.bilateralFilter(np.where(valid, depth, 0).astype(np.float32), 5, 0.02, 2)
    slope = (
        np.hypot(cv2.Sobel(z, cv2.CV_32F, 1, 0), cv2.Sobel(z, cv2.CV_32F, 0, 1)) / 8 * camera[0] / np.maximum(z, 0.1)
    )
    shade = valid * (40 + 200 / np.sqrt(1 + slope**2)) / (1 + 0.15 * z)
    canvas = cv2.cvtColor(shade.astype(np.uint8), cv2.COLOR_GRAY2BGR)

    def pixel(point: np.ndarray) -> list[int]:
        return Intrinsics(*camera).project(frame @ (point - origin)).round().astype(int).tolist()

    for head in heads:
        if head.pose and head.nose_tip is not None:
            cv2.line(
                canvas,
                pixel(head.nose_tip),
                pixel(head.nose_tip + 0.06 * head.pose[1][:, 0]),
                (255, 160, 0),
                1,
                cv2.LINE_AA,
            )
        for point, colour in zip(head.points, COLOURS):
            if point is not None:
                cv2.circle(
                    canvas,
                    pixel(point),
                    max(round(0.004 * camera[0] / np.linalg.norm(point - origin)), 2),
                    colour,
                    -1,
                    cv2.LINE_AA,
                )
    return canvas


def curvature_colours(index: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Return (n, 3) uint8 BGR: the shape index from dark (cup) to light (cap).

    Nose candidates are red, and eye candidates blue.
    """
    grey = (140 + 100 * index)[:, None] * np.array([[1, 1, 1], [0.2, 0.2, 1], [1, 0.4, 0.2]])[candidate.astype(int)]
    return grey.astype(np.uint8)
