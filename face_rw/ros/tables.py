"""The tables that the nodes exchange as PointCloud2 messages, as numpy records."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Face, Part
from face_rw.core.limits import MOST_FACES
from face_rw.io.cloud_messages import columns, stacked
from face_rw.shape.features import FEATURE_NAMES, MEASURES, ShapeFeatures

_XYZ = [('x', 'f4'), ('y', 'f4'), ('z', 'f4')]
_WHO = [('confidence', 'f4'), ('face_id', 'u4')]
POINTS = np.dtype(
    [
        *_XYZ,
        ('u', 'f4'),
        ('v', 'f4'),
        *_WHO,
        ('index', 'u2'),
        ('primary', 'u1'),
        ('part', 'u1'),
        ('depth_source', 'u1'),
    ],
    align=True,
)
POINTS_3D = np.dtype([*_XYZ, *_WHO, ('index', 'u2'), ('primary', 'u1')], align=True)
CURVATURE = np.dtype(
    [*_XYZ, ('rgb', 'f4'), ('shape_index', 'f4'), ('curvedness', 'f4'), ('candidate', 'u1')], align=True
)
#: The values of ``depth_source``.
ASSUMED, CALIBRATED, MEASURED = range(3)
#: The ``index`` of a head's three points.
INDEX_3D = scheme.NOSE_TIP, scheme.RIGHT_INNER_EYE, scheme.LEFT_INNER_EYE
_SHAPE_SCALARS = (
    'center_u',
    'center_v',
    'scale',
    'rotation',
    'distance',
    *(f'distance_{part}' for part in scheme.PARTS),
    *MEASURES,
)


@cache
def shape_type(modes: int) -> np.dtype:
    """Return the rows of the ``shape`` table for a model of so many modes."""
    arrays = (
        ('aligned', 136),
        ('pose_free', 136),
        ('from_neutral', 136),
        ('modes', modes),
        ('vector', len(FEATURE_NAMES)),
    )
    return np.dtype(
        [
            *_WHO,
            *((name, 'f4') for name in _SHAPE_SCALARS),
            *((name, 'f4', (count,)) for name, count in arrays),
            ('primary', 'u1'),
        ],
        align=True,
    )


def shape_row(face: Face, primary: bool, features: ShapeFeatures, from_neutral: np.ndarray) -> tuple[Any, ...]:
    """Return a face's row of the ``shape`` table."""
    return (
        face.confidence,
        face.id,
        *features.center.tolist(),
        features.scale,
        features.rotation,
        features.distance,
        *features.part_distances.values(),
        *features.measures.values(),
        features.aligned.ravel(),
        features.pose_free.ravel(),
        from_neutral.ravel(),
        features.modes,
        features.vector,
        primary,
    )


def by_face(message: Any, count: int, what: str) -> dict[int, np.ndarray]:
    """Return each face's ``count`` rows of a table of image points, in the order of their index."""
    rows = columns(message, 'face_id', 'index', 'u', 'v', 'confidence', 'primary')
    if len(rows) > MOST_FACES * count:
        raise ValueError(f'a table of {len(rows)} rows is past the limit of {MOST_FACES} faces')
    ids, order = rows['face_id'], list(range(count))
    if len(rows) and ids.dtype.kind != 'u':
        raise ValueError(f'face_id must be an unsigned integer, not {ids.dtype.name}')
    faces = {}
    for face_id in dict.fromkeys(ids.tolist()):
        own = rows if len(rows) == count and ids.min() == ids.max() else rows[ids == face_id]
        if own['index'].tolist() != order:
            own = own[np.argsort(own['index'])]
            if own['index'].tolist() != order:
                raise ValueError(
                    f'face {face_id} has {len(own)} points of {what}; it needs each index from 0 to {count - 1} once'
                )
        faces[face_id] = own
    return faces


def faces_of(landmarks: Any, parts: dict[str, Any]) -> list[tuple[Face, bool]]:
    """Return the faces of a ``landmarks`` message and whether each is primary.

    Parts that have no message get no contour.
    """
    contours = {name: by_face(message, scheme.CONTOUR_SIZES[name], name) for name, message in parts.items()}
    faces = []
    for face_id, rows in by_face(landmarks, scheme.POINTS, 'landmarks').items():
        values = stacked(rows, 'u', 'v', 'confidence')
        own = {
            name: Part(stacked(table[face_id], 'u', 'v'), float(table[face_id]['confidence'][0]))
            for name, table in contours.items()
            if face_id in table
        }
        trust = np.clip(values[:, 2], 0, 1)
        faces.append(
            (
                Face(face_id, float(trust.mean()), values[:, :2], trust, np.full((2, 2), np.nan), own),
                bool(rows['primary'][0]),
            )
        )
    return faces
