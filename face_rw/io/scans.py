"""Reads meshes and clouds from PLY, OBJ and PCD files."""

from __future__ import annotations

import codecs
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from face_rw.core.limits import check_point_count

METRES = {'m': 1.0, 'cm': 0.01, 'mm': 0.001}
_MOST_BYTES = 2 << 30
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
        head = file.read(8192)
    for kind, count in re.findall(rb'(?mi)^(element[ \t]+vertex|element[ \t]+face|points|width)[ \t]+(\d+)', head):
        check_point_count(int(count) // (2 if kind.endswith(b'face') else 1))
        if int(count) * 6 > size * (1000 if b'binary_compressed' in head else 1):
            raise ValueError(f'the header promises {int(count):,} elements, but the file has only {size:,} bytes')


def _read_pcd(path: Path) -> Scan:
    from pypcd4 import PointCloud

    file: Any = io.BytesIO(_tidy_header(path.read_bytes(), rb'DATA', rb'#')[0])
    cloud = PointCloud.from_fileobj(file)
    points = cloud.numpy(('x', 'y', 'z'))
    if len(points) != cloud.metadata.points:
        raise ValueError(f'the header promises {cloud.metadata.points:,} points, but the file holds {len(points):,}')
    names = 'normal_x', 'normal_y', 'normal_z'
    normals = cloud.numpy(names) if set(names) <= set(cloud.fields) else None
    return Scan(points, normals=normals, sensor=np.array(cloud.metadata.viewpoint[:3], float))


def _tidy_header(data: bytes, last: bytes, comment: bytes) -> tuple[bytes, int]:
    """Return a file whose header has no comments and single spaces, and the place where its body starts.

    ``last`` starts the header's last line. A body of text loses its empty lines and its tabs.
    """
    data = data.removeprefix(codecs.BOM_UTF8)
    end = re.search(rb'[\r\n][ \t]*' + last + rb'\b[^\r\n]*(\r\n|\r|\n)', data)
    if end is None:
        raise ValueError(f'the header has no line {last.decode()}: the file is cut off, or is not as its name says')
    lines = [b' '.join(line.split()) for line in data[: end.end()].splitlines()]
    header = b''.join(line + b'\n' for line in lines if line and not re.match(comment, line))
    body = data[end.end() :]
    if re.search(rb'(?m)^(format|DATA) ascii', header):
        body = b'\n'.join(filter(None, map(bytes.strip, body.replace(b'\t', b' ').splitlines()))) + b'\n'
    return header + body, len(header)


def _read_ply(path: Path) -> Scan:
    import trimesh

    data, start = _tidy_header(path.read_bytes(), rb'end_header', rb'comment|obj_info')
    counts = {name: int(count) for name, count in re.findall(rb'(?m)^element (\w+) (\d+)', data[:start])}
    if b'format ascii' in data[:start] and (held := data.count(b'\n', start)) < sum(counts.values()):
        raise ValueError(
            f'the file is cut off: its header promises {sum(counts.values()):,} lines, and it has {held:,}'
        )
    try:
        read: dict[str, Any] = trimesh.exchange.ply.load_ply(io.BytesIO(data), fix_texture=False, skip_materials=True)
        points = np.asarray(read.get('vertices', ()), float).reshape(-1, 3)
        faces = read.get('faces')
        triangles = _NO_TRIANGLES if faces is None else trimesh.geometry.triangulate_quads(faces)
    except (ValueError, IndexError, KeyError, TypeError, UnboundLocalError) as error:
        raise ValueError(f'the file is cut off, or does not hold what its header promises ({error})') from error
    if len(points) < counts.get(b'vertex', 0) or len(triangles) < counts.get(b'face', 0):
        raise ValueError('the file is cut off: it holds fewer vertices or faces than its header promises')
    normals = None if len(triangles) else read.get('vertex_normals')
    return Scan(points, np.asarray(triangles, np.int64).reshape(-1, 3), normals)


def _read_obj(path: Path) -> Scan:
    """Read the vertices and faces alone. As all else is passed over, the encoding of names does not matter."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    # Only a corner's first number names its vertex; a backslash joins two lines.
    data = re.sub(rb'#[^\r\n]*|/\S*|\\\r?\n', b' ', data)
    coordinates: list[float] = []
    corners: list[int] = []
    for line in data.splitlines():
        kind, *cells = line.split() or [b'']
        if kind not in (b'v', b'f'):
            continue
        try:
            numbers: list[Any] = list(map(float, cells[:3]) if kind == b'v' else map(int, cells))
        except ValueError:
            numbers = []
        if len(numbers) < 3:
            raise ValueError(f'the line {line[:80].decode("latin-1")!r} lacks its three numbers; is the file cut off?')
        if kind == b'v':
            coordinates += numbers
            continue
        if min(numbers) < 0:
            numbers = [number + (len(coordinates) // 3 + 1) * (number < 0) for number in numbers]
        for k in range(2, len(numbers)):
            corners += numbers[0], numbers[k - 1], numbers[k]
    return Scan(np.array(coordinates).reshape(-1, 3), np.array(corners, np.int64).reshape(-1, 3) - 1)
