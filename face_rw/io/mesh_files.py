"""Writes a face's mesh as PLY or OBJ."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from face_rw.core.files import replacing
from face_rw.mesh import Mesh

_PLY_HEADER = """ply
format binary_little_endian 1.0
comment face_rw mesh, in metres
element vertex {vertices}
property float x
property float y
property float z
property float confidence
element face {triangles}
property list uchar int vertex_indices
end_header
"""
_PLY_TRIANGLE = np.dtype([('count', 'u1'), ('corners', '<i4', (3,))])


def _ply(mesh: Mesh) -> bytes:
    triangles = np.zeros(len(mesh.triangles), _PLY_TRIANGLE)
    triangles['count'] = 3
    triangles['corners'] = mesh.triangles
    header = _PLY_HEADER.format(vertices=len(mesh.vertices), triangles=len(triangles))
    vertices = np.column_stack([mesh.vertices, mesh.confidence]).astype('<f4')
    return header.encode() + vertices.tobytes() + triangles.tobytes()


def _obj(mesh: Mesh) -> bytes:
    vertices = 'v %.6f %.6f %.6f\n' * len(mesh.vertices) % tuple(mesh.vertices.ravel().tolist())
    # OBJ counts from 1.
    triangles = 'f %d %d %d\n' * len(mesh.triangles) % tuple((mesh.triangles + 1).ravel().tolist())
    return f'# face_rw mesh, in metres\n{vertices}{triangles}'.encode()


_ENCODERS = {'.ply': _ply, '.obj': _obj}
#: The endings that can be written.
MESH_ENDINGS = frozenset(_ENCODERS)


def write_mesh(path: Path, mesh: Mesh) -> None:
    """Write a mesh in the format of the path's ending. Only a PLY has room for each vertex's confidence."""
    with replacing(path) as draft:
        draft.write_bytes(_ENCODERS[path.suffix.lower()](mesh))
