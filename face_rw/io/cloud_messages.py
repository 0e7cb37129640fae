"""Reads PointCloud2 messages. It needs only their fields, so bags read alike."""

from __future__ import annotations

from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from face_rw.core.limits import check_point_count

#: numpy's name for each PointField datatype, from 1.
DATATYPES = ('i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8')
_FIELD = attrgetter('name', 'offset', 'datatype', 'count')


@lru_cache(maxsize=32)
def _row_type(fields: tuple[tuple[str, int, int, int], ...], size: int, order: str) -> np.dtype:
    formats, fields = [], tuple(field for field in fields if field[0].strip('_'))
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
    return _rows(message).view(np.recarray)


def _rows(message: Any) -> np.ndarray:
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
    fields = tuple(map(_FIELD, message.fields))
    row = _row_type(fields, size, '>' if message.is_bigendian else '<')
    if not height * width:
        return np.empty(0, row)
    return np.ndarray((height, width), row, message.data, strides=(step, size)).reshape(-1)


@lru_cache(maxsize=32)
def _lacking(row: np.dtype, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in (row.names or ()) or row[name].shape)


def columns(message: Any, *names: str) -> np.ndarray:
    """Return a table's rows, or raise ValueError if it lacks a single value under one of the names."""
    rows = _rows(message)
    lacking = _lacking(rows.dtype, names)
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
