"""Reads meshes and clouds, and works out from where to look at them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from face_rw.core.limits import check_point_count

ENDINGS = {'.ply', '.pcd', '.obj'}
_METRES = {'m': 1.0, 'cm': 0.01, 'mm': 0.001}
# In metres: the sizes of a face and of a whole person, and how far off a scan is looked at.
_SMALLEST, _LARGEST, _STAND_OFF = 0.08, 3.0, 0.7
_MOST_BYTES = 2 << 30


def _check_header(path: Path) -> None:
    """Refuse a file that is too large, or that promises more than it holds, before a reader allocates for it."""
    size = path.stat().st_size
    if size > _MOST_BYTES:
        raise ValueError('the file is past the limit of 2 GiB for a mesh or cloud')
    with path.open('rb') as file:
        head = file.read(8192)
    for kind, count in re.findall(rb'(?mi)^(element vertex|element face|points|width) +(\d+)', head):
        check_point_count(int(count) // (2 if kind == b'element face' else 1))
        if int(count) * 6 > size * (1000 if b'binary_compressed' in head else 1):
            raise ValueError(f'the header promises {int(count):,} elements, but the file has only {size:,} bytes')


def _read(path: Path) -> tuple[np.ndarray, Any, np.ndarray | None, np.ndarray]:
    """Return a file's (n, 3) points, its mesh and its points' normals if it has them, and its sensor's place."""
    if path.suffix.lower() == '.pcd':
        from pypcd4 import PointCloud

        cloud = PointCloud.from_path(path)
        points = cloud.numpy(('x', 'y', 'z'))
        if len(points) != cloud.metadata.points:
            raise ValueError(
                f'the header promises {cloud.metadata.points:,} points, but the file holds {len(points):,}'
            )
        return points, None, None, np.array(cloud.metadata.viewpoint[:3], float)
    import trimesh

    shape: Any = trimesh.load(path, file_type=path.suffix.lower()[1:], process=False, skip_materials=True)
    if isinstance(shape, trimesh.Scene):
        shape = trimesh.util.concatenate(shape.dump())
    if len(getattr(shape, 'faces', ())):
        return np.asarray(shape.vertices), shape, None, np.zeros(3)
    raw = shape.metadata.get('_ply_raw', {}).get('vertex', {})
    normals = (
        np.column_stack([raw['data'][name] for name in ('nx', 'ny', 'nz')])
        if 'nx' in raw.get('properties', ())
        else None
    )
    return np.asarray(shape.vertices), None, normals, np.zeros(3)


def views(path: Path, unit: str, viewpoint: list[float] | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give a scan's points and a viewpoint, both in metres; several, likeliest first, where the file leaves it open."""
    _check_header(path)
    points, mesh, normals, sensor = _read(path)
    check_point_count(len(points))
    scale, valid = _METRES[unit], points[np.isfinite(points).all(1) & points.any(1)]
    if not len(valid):
        raise ValueError('the file holds no points')
    low, high = valid.min(0) * scale, valid.max(0) * scale
    size, centre = (high - low).max(), (low + high) / 2
    if size < _SMALLEST or (mesh is not None and viewpoint is None and size > _LARGEST) or size > 100:
        raise ValueError(
            f'the scan is {size:.3g} m across if its unit is {unit}, a size that no head has; give the right --unit'
        )
    if mesh is not None:
        # Vertices may lie far apart; the surface between them is what a sensor would see.
        points, faces = _surface_points(mesh)
        normals = mesh.face_normals[faces]
    points = points * scale
    if viewpoint is not None:
        places = [np.array(viewpoint) * scale]
    elif (
        mesh is None
        and (size > 0.6 or np.linalg.norm(centre - sensor * scale) > 0.35)
        and (normals is None or size > 0.6)
    ):
        places, normals = [sensor * scale], None
    else:
        # A face alone has normals that agree. Those of a whole head cancel, so it is tried from each side.
        front = np.nanmean(normals, 0) if normals is not None else np.zeros(3)
        sides = [front / np.linalg.norm(front)] * bool(np.linalg.norm(front) > 0.15) + [
            *np.eye(3)[::-1],
            *-np.eye(3)[::-1],
        ]
        places = [centre + side * (_STAND_OFF + size / 2) for side in sides]
    for place in places:
        yield (points if normals is None else points[np.einsum('ij,ij->i', normals, place - points) >= 0]), place


def _surface_points(mesh: Any) -> tuple[np.ndarray, np.ndarray]:
    import trimesh

    return trimesh.sample.sample_surface(mesh, 400_000, seed=0)[:2]
