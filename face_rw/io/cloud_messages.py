"""Reads PointCloud2 messages. It needs only their fields, so bags read alike."""

from __future__ import annotations

from functools import lru_cache
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from face_rw.core.limits import check_point_count
from face_rw.io.compression import unpack

#: numpy's name for each PointField datatype, from 1.
DATATYPES = ('i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8', 'i8', 'u8', 'b1')
_FIELD = attrgetter('name', 'offset', 'datatype', 'count')
_MAX_POINT_BYTES = 1 << 24


@lru_cache(maxsize=32)
def _row_type(fields: tuple[tuple[str, int, int, int], ...], size: int, order: str) -> np.dtype:
    """Return the record of a point. A field that cannot be read is left out, which matters only if it is asked for."""
    layout: dict[str, tuple[Any, int]] = {}
    for name, offset, datatype, count in fields:
        # PCL names its padding '_'.
        if not name.strip('_') or not 1 <= datatype <= len(DATATYPES):
            continue
        kind = np.dtype(order + DATATYPES[datatype - 1])
        if offset + max(count, 1) * kind.itemsize <= size:
            layout.setdefault(name, ((kind, (count,)) if count > 1 else kind, offset))
    formats = [kind for kind, _ in layout.values()]
    offsets = [offset for _, offset in layout.values()]
    return np.dtype({'names': list(layout), 'formats': formats, 'offsets': offsets, 'itemsize': size})


def unpack_cloud(message: Any) -> SimpleNamespace:
    """Return the fields of a PointCloud2, for a CompressedPointCloud2 of point_cloud_transport."""
    if message.format not in ('zlib', 'zstd'):
        raise ValueError(f'clouds compressed as {message.format!r} are not supported; zlib and zstd are')
    check_point_count(message.height * message.width)
    size = message.height * max(message.row_step, message.width * message.point_step)
    return SimpleNamespace(**vars(message), data=unpack(message.compressed_data, size))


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
    if size >= _MAX_POINT_BYTES:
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
        stated = [
            f'{name} (datatype {datatype}, count {count}, offset {offset})' if name in lacking else name
            for name, offset, datatype, count in map(_FIELD, message.fields)
        ]
        raise ValueError(
            f'the cloud has no field {", ".join(lacking)} that is one number within its point_step of '
            f'{message.point_step}; it has {", ".join(stated) or "none"}'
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
