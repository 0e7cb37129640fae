"""Which of a mesh's vertices a sensor saw. The others lie where the model expects them."""

from __future__ import annotations

import numpy as np

from face_rw.fusion import PlacedFace
from face_rw.mesh.model import mesh_model
from face_rw.mesh.surface import nearest_vertices, vertex_normals

# Depth shows a vertex if it measured a point within this many metres of it.
_MAX_GAP = 0.012


def on_visible_face(points: np.ndarray, placed: PlacedFace) -> np.ndarray:
    """Return whether each of (n, 3) points, ahead of the camera, lies on the visible face by its mask."""
    mask = placed.face.parts['outline'].mask
    return np.ones(len(points), bool) if mask is None else mask.contains(placed.camera.project(points) @ (1, 1j))


def _facing(vertices: np.ndarray, viewpoint: np.ndarray) -> np.ndarray:
    return np.einsum('ni,ni->n', vertex_normals(vertices, mesh_model().triangles), viewpoint - vertices) > 0


def confidence_in_image(placed: PlacedFace, vertices: np.ndarray) -> np.ndarray:
    """Return (n,): the face's confidence for each vertex that is turned to its camera and uncovered, else 0."""
    return placed.face.confidence * (_facing(vertices, np.zeros(3)) & on_visible_face(vertices, placed))


def confidence_in_depth(of_head: float, points: np.ndarray, viewpoint: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Return (n,): the head's confidence for each vertex that faces the sensor beside a measured point, else 0."""
    if not len(points):
        return np.zeros(len(vertices))
    nearest = points[nearest_vertices(np.ascontiguousarray(vertices.T), points)]
    return of_head * (_facing(vertices, viewpoint) & (np.linalg.norm(nearest - vertices, axis=1) < _MAX_GAP))
