"""The table of a face's landmarks and contours, in the image and in space, as numpy records."""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.fusion import PlacedFace
from face_rw.jit import kernel

#: The fields that other tables share.
XYZ = [('x', 'f4'), ('y', 'f4'), ('z', 'f4')]
WHO = [('confidence', 'f4'), ('face_id', 'u4')]
PRIMARY = 'primary', 'u1'
POINTS = np.dtype(
    [*XYZ, ('u', 'f4'), ('v', 'f4'), *WHO, ('index', 'u2'), PRIMARY, ('part', 'u1'), ('depth_source', 'u1')],
    align=True,
)

_SIZES = [scheme.POINTS, *scheme.CONTOUR_SIZES.values()]
#: Where each topic's rows lie among all of a face's: the landmarks, then each part's contour.
POINT_TOPICS = {
    topic: slice(end - size, end)
    for topic, size, end in zip(
        ('landmarks', *(f'parts/{part}' for part in scheme.PARTS)), _SIZES, np.cumsum(_SIZES).tolist()
    )
}
_INDEX = np.concatenate([np.arange(size, dtype=np.uint8) for size in _SIZES])
_PART = np.r_[scheme.POINT_LABELS, np.repeat(np.arange(1, len(_SIZES)), _SIZES[1:])].astype(np.uint8)


@kernel
def _fill(
    rows: np.ndarray,
    points: np.ndarray,
    pixels: np.ndarray,
    of_landmarks: np.ndarray,
    of_parts: np.ndarray,
    face_id: int,
    primary: bool,
    depth_source: int,
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        row.x, row.y, row.z = points[i, 0], points[i, 1], points[i, 2]
        row.u, row.v = pixels[i, 0], pixels[i, 1]
        row.confidence = of_landmarks[i] if i < scheme.POINTS else of_parts[_PART[i] - 1]
        row.face_id = face_id
        row.index = _INDEX[i]
        row.part = _PART[i]
        row.primary = primary
        row.depth_source = depth_source


def point_rows(placed: PlacedFace) -> np.ndarray:
    """Return a face's rows for all of ``POINT_TOPICS``."""
    face = placed.face
    rows = np.zeros(len(_INDEX), POINTS)
    confidences = face.landmark_confidence, np.array([part.confidence for part in face.parts.values()])
    _fill(rows, placed.points, placed.pixels, *confidences, face.id, placed.primary, placed.depth_source)
    return rows


def joined(rows: list[np.ndarray], where: slice) -> np.ndarray:
    """Return one topic's rows of several faces."""
    # numpy would copy records a field at a time.
    return rows[0][where] if len(rows) == 1 else np.frombuffer(b''.join([own[where].tobytes() for own in rows]), POINTS)
