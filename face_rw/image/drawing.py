"""Draws faces in the paper's colours."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.face import HIDDEN, Face
from face_rw.image.sampling import Picture

#: BGR.
COLOURS = {
    'outline': (255, 90, 0),
    'right_brow': (0, 0, 150),
    'left_brow': (130, 60, 190),
    'right_eye': (0, 0, 255),
    'left_eye': (200, 150, 255),
    'nose': (0, 235, 255),
    'mouth': (0, 210, 0),
}


def canvas_of(picture: Picture) -> np.ndarray:
    """Return a BGR copy of a picture."""
    pixels = picture[:, :]
    return pixels.copy() if pixels.shape[2:] == (3,) else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def draw_parts(canvas: np.ndarray, faces: list[Face]) -> np.ndarray:
    """Draw each face's id, and the contours and landmarks that are in view, on a BGR image, and return it."""
    for face in faces:
        outline = face.parts['outline'].contour
        weight = max(round(np.ptp(outline[:, 1]) / 170), 1)
        for name, part in face.parts.items():
            if part.confidence >= HIDDEN:
                cv2.polylines(
                    canvas, [np.round(part.contour * 16).astype(np.int32)], True, COLOURS[name], weight, cv2.LINE_AA, 4
                )
        for x, y in np.round(face.landmarks[face.landmark_confidence >= HIDDEN] * 16).astype(int).tolist():
            cv2.circle(canvas, (x, y), 9 * weight, (255, 255, 255), -1, cv2.LINE_AA, 4)
        left, top = outline.min(0).astype(int).tolist()
        cv2.putText(
            canvas,
            str(face.id),
            (left, top),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.45 * weight,
            (255, 255, 255),
            weight,
            cv2.LINE_AA,
        )
    return canvas


def draw_walk(canvas: np.ndarray, faces: list[Face]) -> np.ndarray:
    """Draw the seeds in red and the pixels that their walks reached in blue, and return the image."""
    for face in faces:
        if face.trace is not None:
            trace, to_image = face.trace
            corners = np.array([(x, y, 1) for x in (0, trace.shape[1]) for y in (0, trace.shape[0])]) @ to_image.T
            (left, top), (right, bottom) = (
                np.clip([corners.min(0), corners.max(0) + 1], 0, canvas.shape[1::-1]).astype(int).tolist()
            )
            if right > left and bottom > top:
                marks = cv2.warpAffine(
                    trace, to_image - [[0, 0, left], [0, 0, top]], (right - left, bottom - top), flags=cv2.INTER_NEAREST
                )
                canvas[top:bottom, left:right][marks == 1] = 255, 0, 0
                canvas[top:bottom, left:right][marks == 2] = 0, 0, 255
    return canvas
