"""Packs ICT-FaceKit's OBJ files into one array file, in millimetres."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

#: The kit's vertices that are kept, by the place of their part in ``vertex_part``: the face, the rest of the head, the
#: mouth's inside, the left and the right eye socket, and the left and the right eyeball.
PARTS = (
    range(9409),
    range(9409, 11248),
    range(11248, 13294),
    range(13294, 13678),
    range(13678, 14062),
    range(21451, 22221),
    range(23021, 23791),
)
_KEPT = np.concatenate(PARTS)
_MM_PER_CM = 10


def _rows(path: Path, kind: str) -> list[str]:
    """Return what follows ``kind`` in those lines of an OBJ file that start with it."""
    return [line[len(kind) :] for line in path.read_text().splitlines() if line.startswith(kind)]


def _vertices(path: Path) -> np.ndarray:
    return np.loadtxt(_rows(path, 'v '), np.float32)[_KEPT] * _MM_PER_CM


def _triangles(path: Path) -> np.ndarray:
    """Return the kept vertices' polygons as (n, 3) triangles of their new numbers."""
    polygons = ([int(corner.partition('/')[0]) - 1 for corner in row.split()] for row in _rows(path, 'f '))
    fans = np.array([(corners[0], *pair) for corners in polygons for pair in zip(corners[1:], corners[2:])])
    return np.searchsorted(_KEPT, fans[np.isin(fans, _KEPT).all(1)]).astype(np.int32)


def pack(data: Path) -> None:
    """Write ``ict_facekit/ict_facekit.npz`` in the data folder from ``ict_facekit/FaceXModel/``, unless it is there."""
    packed, folder = data / 'ict_facekit' / 'ict_facekit.npz', data / 'ict_facekit' / 'FaceXModel'
    if packed.exists():
        return
    neutral, identities = folder / 'generic_neutral_mesh.obj', sorted(folder.glob('identity*.obj'))
    # The blendshapes are all the other meshes, less the two that only widen the pupils.
    expressions = sorted({*folder.glob('*.obj')} - {neutral, *identities, *folder.glob('Pupil*')})
    mean = _vertices(neutral)
    np.savez(
        packed,
        mean=mean,
        triangles=_triangles(neutral),
        identity=np.float16([_vertices(path) - mean for path in identities]),
        expression=np.float16([_vertices(path) - mean for path in expressions]),
        expression_names=[path.stem for path in expressions],
        landmarks68=np.int32(json.loads((folder / 'vertex_indices.json').read_text())['idx_to_landmark_verts']),
        vertex_part=np.repeat(np.uint8(range(len(PARTS))), [len(part) for part in PARTS]),
    )
