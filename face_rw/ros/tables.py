"""The tables that the nodes exchange as PointCloud2 messages, as numpy records."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Face, Part
from face_rw.core.limits import MOST_FACES, check_point_count
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.measures import MEASURES, VECTOR_SIZE

#: numpy's name for each PointField datatype, from 1.
DATATYPES = ('i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8')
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
    arrays = ('aligned', 136), ('pose_free', 136), ('from_neutral', 136), ('modes', modes), ('vector', VECTOR_SIZE)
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


@lru_cache(maxsize=32)
def _row_type(fields: tuple[tuple[str, int, int, int], ...], size: int, order: str) -> np.dtype:
    formats = []
    for name, offset, datatype, count in fields:
        if not 1 <= datatype <= len(DATATYPES):
            raise ValueError(f"the cloud's field {name!r} has the unknown datatype {datatype}")
        if offset + max(count, 1) * int(DATATYPES[datatype - 1][1]) > size:
            raise ValueError(f"the cloud's field {name!r} ends beyond its point_step of {size}")
        formats.append((order + DATATYPES[datatype - 1], (count,) if count > 1 else ()))
    names = [field[0] for field in fields]
    if len(set(names)) < len(names):
        raise ValueError(f'the cloud names a field twice: {", ".join(names)}')
    return np.dtype({'names': names, 'formats': formats, 'offsets': [field[1] for field in fields], 'itemsize': size})


def read_table(message: Any) -> np.recarray:
    """Return a PointCloud2's rows as a record array that shares its data. A field of several values is a subarray."""
    height, width, size = int(message.height), int(message.width), int(message.point_step)
    check_point_count(height * width)
    # Some drivers leave row_step at 0 in a cloud of one row.
    step = int(message.row_step) if height > 1 else width * size
    if height * width and (not size or step < width * size or len(message.data) < (height - 1) * step + width * size):
        raise ValueError(
            f'the cloud has {len(message.data)} bytes, which contradicts its {width}×{height} points, '
            f'point_step {size} and row_step {message.row_step}'
        )
    if size >= 1 << 24:
        raise ValueError(f"the cloud's point_step of {size} bytes is past the limit of 16 MiB")
    fields = tuple(
        (field.name, field.offset, field.datatype, field.count) for field in message.fields if field.name.strip('_')
    )
    row = _row_type(fields, size, '>' if message.is_bigendian else '<')
    if not height * width:
        return np.empty(0, row).view(np.recarray)
    return np.ndarray((height, width), row, message.data, strides=(step, size)).reshape(-1).view(np.recarray)


def columns(message: Any, *names: str) -> np.ndarray:
    """Return a table's rows, or raise ValueError if it lacks a single value under one of the names."""
    rows = np.asarray(read_table(message))
    lacking = [name for name in names if name not in (rows.dtype.names or ()) or rows.dtype[name].shape]
    if lacking and len(rows):
        raise ValueError(
            f'the cloud has no field {", ".join(lacking)}; it has {", ".join(rows.dtype.names or ()) or "none"}'
        )
    return np.zeros(0, [(name, 'f4') for name in names]) if lacking else rows


def stacked(rows: np.ndarray, *names: str) -> np.ndarray:
    """Return some fields side by side, as (n, len(names)) floats."""
    out = np.empty((len(rows), len(names)))
    for k, name in enumerate(names):
        out[:, k] = rows[name]
    return out


def points_of(message: Any) -> np.ndarray:
    """Return a cloud's (n, 3) points; without a copy where x, y and z lie side by side."""
    rows = columns(message, 'x', 'y', 'z')
    (kind, start), y, z = (rows.dtype.fields[name][:2] for name in 'xyz')  # type: ignore[index]
    if kind.kind != 'f':
        raise ValueError(f"the cloud's x, y and z must be floats in metres, not {kind.name}")
    if y == (kind, start + kind.itemsize) and z == (kind, start + 2 * kind.itemsize):
        return np.lib.stride_tricks.as_strided(rows['x'], (len(rows), 3), (rows.strides[0], kind.itemsize))
    return stacked(rows, 'x', 'y', 'z')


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
