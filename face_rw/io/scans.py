"""Reads meshes and clouds from PLY, OBJ and PCD files."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from face_rw.core.limits import MAX_POINTS, check_point_count
from face_rw.io.number_lines import NumberLines, blocks_of_lines, read_number_lines, runs
from face_rw.io.ply import read_ply

METRES = {'m': 1.0, 'cm': 0.01, 'mm': 0.001}
_MAX_BYTES = 2 << 30
_MAX_HEADER_BYTES = 1 << 20
# A closed surface has twice as many triangles as vertices.
_MAX_TRIANGLES = 2 * MAX_POINTS
# The shortest point, such as '0 0 0' and its line's end.
_MIN_POINT_BYTES = 6
# LZF shrinks a cloud of holes by less than this.
_MAX_COMPRESSION = 1000
_NO_TRIANGLES = np.zeros((0, 3), np.int64)


class Scan(NamedTuple):
    """A mesh or a cloud."""

    points: np.ndarray  #: (n, 3) float64; NaN where a point is a hole
    triangles: np.ndarray = _NO_TRIANGLES  #: (m, 3) int64 rows of ``points``, wound either way; none in a cloud
    normals: np.ndarray | None = None  #: (n, 3) for a cloud that has them
    sensor: np.ndarray = np.zeros(3)  #: where the file says that it was taken from


def read_scan(path: Path, unit: str = 'm') -> Scan:
    """Return a file's scan in metres. ``unit`` is the file's own: 'm', 'cm' or 'mm'."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError('the file is past the limit of 2 GiB for a mesh or cloud')
    scan = {'.ply': _read_ply, '.obj': _read_obj, '.pcd': _read_pcd}[path.suffix.lower()](path)
    if len(scan.triangles) and not 0 <= scan.triangles.min() <= scan.triangles.max() < len(scan.points):
        raise ValueError(f'a face names a vertex that is not among the {len(scan.points):,} of the file')
    points = scan.points.astype(float) * METRES[unit]
    points[~np.isfinite(points).all(1)] = np.nan
    # Sensors put their holes at the origin, but a mesh may have a true vertex there.
    if not len(scan.triangles):
        points[~points.any(1)] = np.nan
    if np.isnan(points).all():
        raise ValueError('the file holds no points')
    return scan._replace(points=points, sensor=scan.sensor * METRES[unit])


def _open(path: Path) -> BinaryIO:
    """Open a file, after the byte order mark that an editor may have given it."""
    file = path.open('rb')
    if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        file.seek(0)
    return file


def _read_header(file: BinaryIO, last: str, comment: str) -> str:
    """Read a header, and return it with single spaces and no comments. ``last`` starts its last line."""
    start = file.tell()
    head = file.read(_MAX_HEADER_BYTES)
    end = re.search(rb'[\r\n][ \t]*' + last.encode() + rb'\b[^\r\n]*(\r\n|\r|\n)', head)
    if end is None:
        raise ValueError(f'the header has no line {last}: the file is cut off, or is not as its name says')
    file.seek(start + end.end())
    lines = [b' '.join(line.split()).decode('latin-1') for line in head[: end.end()].splitlines()]
    return ''.join(f'{line}\n' for line in lines if line and not re.match(comment, line))


def _check_triangle_count(count: int) -> None:
    if count > _MAX_TRIANGLES:
        raise ValueError(f'a mesh of {count:,} triangles or more is past the limit of {_MAX_TRIANGLES:,}')


def _triangles(faces: NumberLines) -> np.ndarray:
    """Return the (m, 3) triangles of polygons, as a fan round each one's first corner."""
    counts = np.maximum(faces.counts - 2, 0)
    _check_triangle_count(counts.sum())
    first = np.repeat(faces.starts, counts)
    second = runs(faces.starts + 1, counts)
    with np.errstate(invalid='ignore'):
        return np.column_stack([faces.values[corner].astype(np.int64) for corner in (first, second, second + 1)])


def _read_pcd(path: Path) -> Scan:
    from pypcd4 import PointCloud

    with _open(path) as file:
        header = _read_header(file, 'DATA', '#')
        max_points = path.stat().st_size // _MIN_POINT_BYTES
        if 'binary_compressed' in header:
            max_points *= _MAX_COMPRESSION
        for count in map(int, re.findall(r'(?mi)^(?:points|width) (\d+)', header)):
            check_point_count(count)
            if count > max_points:
                raise ValueError(f'the header promises {count:,} points, but the file is too short for them')
        body = file.read()
    if 'DATA ascii' in header:
        body = b'\n'.join(filter(None, map(bytes.strip, body.replace(b'\t', b' ').splitlines()))) + b'\n'
    tidied: Any = io.BytesIO(header.encode() + body)
    cloud = PointCloud.from_fileobj(tidied)
    points = cloud.numpy(('x', 'y', 'z'))
    if len(points) != cloud.metadata.points:
        raise ValueError(f'the header promises {cloud.metadata.points:,} points, but the file holds {len(points):,}')
    names = 'normal_x', 'normal_y', 'normal_z'
    normals = cloud.numpy(names) if set(names) <= set(cloud.fields) else None
    return Scan(points, normals=normals, sensor=np.array(cloud.metadata.viewpoint[:3], float))


def _read_ply(path: Path) -> Scan:
    with _open(path) as file:
        header = _read_header(file, 'end_header', 'comment|obj_info')
        for element, count in re.findall(r'(?m)^element (vertex|face) (\d+)', header):
            (check_point_count if element == 'vertex' else _check_triangle_count)(int(count))
        points, normals, faces = read_ply(header, file)
    triangles = _triangles(faces)
    return Scan(points, triangles, None if len(triangles) else normals)


def _read_obj(path: Path) -> Scan:
    """Read the vertices and faces alone. As all else is passed over, the encoding of names does not matter."""
    _check_obj_size(path)
    points = [np.zeros((0, 3))]
    triangles = [_NO_TRIANGLES]
    for block in _obj_blocks(path):
        vertices, faces = _obj_lines(block, 'v'), _obj_lines(block, 'f')
        corners = faces.values - 1
        if (is_relative := faces.values < 0).any():
            # These count back from the last vertex above the face.
            is_vertex = np.array(re.findall(rb'\n([vf])(?!\S)', block)) == b'v'
            above = sum(map(len, points)) + np.cumsum(is_vertex)[~is_vertex]
            corners = np.where(is_relative, np.repeat(above, faces.counts) + faces.values, corners)
        points.append(vertices.values[vertices.starts[:, None] + np.arange(3)])
        triangles.append(_triangles(NumberLines(corners, faces.counts)))
    return Scan(np.concatenate(points), np.concatenate(triangles))


def _check_obj_size(path: Path) -> None:
    """Refuse a mesh that is past a limit before any of it is kept. No header states its size."""
    # A further triangle of a fan takes two bytes, and a vertex takes more than twice that.
    if path.stat().st_size < 2 * _MAX_TRIANGLES:
        return
    vertices = triangles = 0
    for block in _obj_blocks(path):
        vertices += block.count(b'\nv ')
        faces = re.findall(rb'\nf (.*)', block)
        triangles += len(b' '.join(faces).split()) - 2 * len(faces)
        check_point_count(vertices)
        _check_triangle_count(triangles)


def _obj_blocks(path: Path) -> Iterator[bytes]:
    """Give an OBJ file's lines in blocks, with no comments, tabs or indents, and with a line's end before each."""
    for block in blocks_of_lines(_open(path)):
        # Outside a comment, a backslash joins two lines.
        joined = re.sub(rb'#.*', b'', block).replace(b'\\\n', b' ')
        yield re.sub(rb'\n  *', b'\n', b'\n' + joined.replace(b'\t', b' '))


def _obj_lines(block: bytes, kind: str) -> NumberLines:
    """Return the numbers on an OBJ file's lines of one kind. Only a corner's first number names its vertex."""
    found = re.findall(rb'\n' + kind.encode() + rb'(?!\S)(.*)', block)
    lines = read_number_lines(re.sub(rb'/\S*', b'', b'\n'.join(found)))
    if len(lines.counts) < len(found) or (lines.counts < 3).any():
        short = next(line for line in found if len(re.sub(rb'/\S*', b'', line).split()) < 3)
        raise ValueError(
            f"the line '{kind}{short[:80].decode('latin-1')}' lacks its three numbers; is the file cut off?"
        )
    return lines
