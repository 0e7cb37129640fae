"""Reads meshes and clouds from PLY, OBJ and PCD files."""

from __future__ import annotations

import codecs
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from face_rw.core.limits import check_point_count
from face_rw.io.number_lines import NumberLines, read_number_lines

METRES = {'m': 1.0, 'cm': 0.01, 'mm': 0.001}
_MOST_BYTES = 2 << 30
# The header of any real file is shorter than this, and the shortest point or face takes the second.
_HEADER_BYTES, _LEAST_ELEMENT_BYTES = 8192, 6
# LZF shrinks a cloud of holes by less than this.
_MOST_COMPRESSION = 1000
_NO_TRIANGLES = np.zeros((0, 3), np.int64)


class Scan(NamedTuple):
    """A mesh or a cloud."""

    points: np.ndarray  #: (n, 3) float64; NaN where a point is a hole
    triangles: np.ndarray = _NO_TRIANGLES  #: (m, 3) int64 rows of ``points``, wound either way; none in a cloud
    normals: np.ndarray | None = None  #: (n, 3) for a cloud that has them
    sensor: np.ndarray = np.zeros(3)  #: where the file says that it was taken from


def read_scan(path: Path, unit: str = 'm') -> Scan:
    """Return a file's scan in metres. ``unit`` is the file's own: 'm', 'cm' or 'mm'."""
    _check_header(path)
    scan = {'.ply': _read_ply, '.obj': _read_obj, '.pcd': _read_pcd}[path.suffix.lower()](path)
    check_point_count(len(scan.points))
    if len(scan.triangles) and not 0 <= scan.triangles.min() <= scan.triangles.max() < len(scan.points):
        raise ValueError(f'a face names a vertex that is not among the {len(scan.points):,} of the file')
    points = scan.points.astype(float) * METRES[unit]
    # Sensors put their holes at the origin, but a mesh may have a true vertex there.
    points[~np.isfinite(points).all(1) | (~points.any(1) & (not len(scan.triangles)))] = np.nan
    if np.isnan(points).all():
        raise ValueError('the file holds no points')
    return scan._replace(points=points, sensor=scan.sensor * METRES[unit])


def _check_header(path: Path) -> None:
    """Refuse a file that is too large, or that promises more than it holds, before a reader allocates for it."""
    size = path.stat().st_size
    if size > _MOST_BYTES:
        raise ValueError('the file is past the limit of 2 GiB for a mesh or cloud')
    with path.open('rb') as file:
        head = file.read(_HEADER_BYTES)
    for kind, count in re.findall(rb'(?mi)^(element[ \t]+vertex|element[ \t]+face|points|width)[ \t]+(\d+)', head):
        check_point_count(int(count) // (2 if kind.endswith(b'face') else 1))
        if int(count) * _LEAST_ELEMENT_BYTES > size * (_MOST_COMPRESSION if b'binary_compressed' in head else 1):
            raise ValueError(f'the header promises {int(count):,} elements, but the file has only {size:,} bytes')


def _read_pcd(path: Path) -> Scan:
    from pypcd4 import PointCloud

    header, body = _header_and_body(path.read_bytes(), rb'DATA', rb'#')
    if b'DATA ascii' in header:
        body = b'\n'.join(filter(None, map(bytes.strip, body.replace(b'\t', b' ').splitlines()))) + b'\n'
    file: Any = io.BytesIO(header + body)
    cloud = PointCloud.from_fileobj(file)
    points = cloud.numpy(('x', 'y', 'z'))
    if len(points) != cloud.metadata.points:
        raise ValueError(f'the header promises {cloud.metadata.points:,} points, but the file holds {len(points):,}')
    names = 'normal_x', 'normal_y', 'normal_z'
    normals = cloud.numpy(names) if set(names) <= set(cloud.fields) else None
    return Scan(points, normals=normals, sensor=np.array(cloud.metadata.viewpoint[:3], float))


def _header_and_body(data: bytes, last: bytes, comment: bytes) -> tuple[bytes, bytes]:
    """Return a file's header, with single spaces and no comments, and the rest. ``last`` starts its last line."""
    data = data.removeprefix(codecs.BOM_UTF8)
    end = re.search(rb'[\r\n][ \t]*' + last + rb'\b[^\r\n]*(\r\n|\r|\n)', data)
    if end is None:
        raise ValueError(f'the header has no line {last.decode()}: the file is cut off, or is not as its name says')
    lines = [b' '.join(line.split()) for line in data[: end.end()].splitlines()]
    return b''.join(line + b'\n' for line in lines if line and not re.match(comment, line)), data[end.end() :]


def _read_ply(path: Path) -> Scan:
    header, body = _header_and_body(path.read_bytes(), rb'end_header', rb'comment|obj_info')
    return _text_ply(header, read_number_lines(body)) if b'format ascii' in header else _binary_ply(header, body)


def _binary_ply(header: bytes, body: bytes) -> Scan:
    import trimesh

    counts = {name: int(count) for name, count in re.findall(rb'(?m)^element (\w+) (\d+)', header)}
    try:
        file = io.BytesIO(header + body)
        read: dict[str, Any] = trimesh.exchange.ply.load_ply(file, fix_texture=False, skip_materials=True)
        points = np.asarray(read.get('vertices', ()), float).reshape(-1, 3)
        faces = read.get('faces')
        triangles = _NO_TRIANGLES if faces is None else trimesh.geometry.triangulate_quads(faces)
    except (ValueError, IndexError, KeyError, TypeError, UnboundLocalError) as error:
        raise ValueError(f'the file is cut off, or does not hold what its header promises ({error})') from error
    if len(points) < counts.get(b'vertex', 0) or len(triangles) < counts.get(b'face', 0):
        raise ValueError('the file is cut off: it holds fewer vertices or faces than its header promises')
    normals = None if len(triangles) else read.get('vertex_normals')
    return Scan(points, np.asarray(triangles, np.int64).reshape(-1, 3), normals)


def _text_ply(header: bytes, lines: NumberLines) -> Scan:
    """Return the scan of a PLY file of text. trimesh would make an array of each line, at twenty times its size."""
    places, values = _property_places(header, lines), lines.values

    def vectors(*names: str) -> np.ndarray | None:
        columns = [values[places['vertex', name]] for name in names if ('vertex', name) in places]
        return np.column_stack(columns) if len(columns) == len(names) else None

    if (points := vectors('x', 'y', 'z')) is None:
        raise ValueError('the header names no vertices with x, y and z')
    faces = places.get(('face', 'vertex_indices'), places.get(('face', 'vertex_index'), np.zeros(0, int)))
    triangles = _fans(values, faces + 1, values[faces].astype(int))
    return Scan(points, triangles, None if len(triangles) else vectors('nx', 'ny', 'nz'))


def _property_places(header: bytes, lines: NumberLines) -> dict[tuple[str, str], np.ndarray]:
    """Return where in a PLY file's values each property of each element is. A list starts with its length."""
    places, first = {}, 0
    elements = re.findall(r'(?m)^element (\S+) (\d+)\n((?:property .*\n)*)', header.decode('latin-1'))
    if len(lines.starts) < (promised := sum(int(count) for _, count, _ in elements)):
        raise ValueError(
            f'the file is cut off: its header promises {promised:,} lines, and it has {len(lines.starts):,}'
        )
    for element, count, properties in elements:
        own = slice(first, first + int(count))
        at, ends, first = lines.starts[own], lines.starts[own] + lines.counts[own], own.stop
        for is_list, name in re.findall(r'property (list )?.* (\S+)', properties):
            places[element, name] = at
            lengths = lines.values.take(at, mode='clip') if is_list else 0
            at = at + 1 + np.nan_to_num(lengths).clip(0, len(lines.values)).astype(int)
        if (at != ends).any():
            number = (at != ends).argmax() + 1
            raise ValueError(f'{element} number {number:,} is cut off, or lacks the layout that the header promises')
    return places


def _fans(corners: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the (m, 3) triangles of polygons, each of which is so many corners from a start."""
    each = np.maximum(counts - 2, 0)
    first = np.repeat(starts, each)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(each) - each, each)
    with np.errstate(invalid='ignore'):
        return np.column_stack([corners[first], corners[second], corners[second + 1]]).astype(np.int64)


def _read_obj(path: Path) -> Scan:
    """Read the vertices and faces alone. As all else is passed over, the encoding of names does not matter."""
    data = b'\n' + path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b'\r\n', b'\n').replace(b'\r', b'\n')
    # Outside a comment, a backslash joins two lines.
    data = re.sub(rb'#.*', b'', data).replace(b'\\\n', b' ')
    vertices, faces = _obj_lines(data, 'v'), _obj_lines(data, 'f')
    corners = faces.values - 1
    if (faces.values < 0).any():
        # These count back from the last vertex above the face.
        is_vertex = np.array(re.findall(rb'\n[ \t]*([vf])(?!\S)', data)) == b'v'
        corners += (faces.values < 0) * np.repeat(np.cumsum(is_vertex)[~is_vertex] + 1, faces.counts)
    points = vertices.values[vertices.starts[:, None] + np.arange(3)]
    return Scan(points, _fans(corners, faces.starts, faces.counts))


def _obj_lines(data: bytes, kind: str) -> NumberLines:
    """Return the numbers on an OBJ file's lines of one kind. Only a corner's first number names its vertex."""
    found = re.findall(rb'\n[ \t]*' + kind.encode() + rb'(?!\S)(.*)', data)
    lines = read_number_lines(re.sub(rb'/\S*', b'', b'\n'.join(found)))
    if len(lines.counts) < len(found) or (lines.counts < 3).any():
        short = next(line for line in found if len(re.sub(rb'/\S*', b'', line).split()) < 3)
        raise ValueError(
            f"the line '{kind}{short[:80].decode('latin-1')}' lacks its three numbers; is the file cut off?"
        )
    return lines
