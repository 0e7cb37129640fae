"""Matches the points that a depth camera measured with the vertices of a fit."""

from __future__ import annotations

import numpy as np

from face_rw.jit import kernel
from face_rw.mesh.fitting import Constraints, Fit

# A sensor's error along the surface's normal, in metres. It is wide because neighbouring points err together.
_POINT_ERROR = 0.002
# A point is matched with a vertex within this many metres, beyond the step's own tolerance.
_REACH = 0.008
# A sensor is unreliable where the cosine between the surface's normal and its ray is below this.
_MIN_FACING = 0.25


@kernel
def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return (n, 3) outward normals, not of unit length: the sum of each vertex's triangles', by their areas."""
    normals = np.zeros((len(vertices), 3))
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            cross -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            for corner in range(3):
                normals[triangles[t, corner], axis] += cross
    return normals


@kernel
def nearest_vertices(columns: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Return, for each point, the index of the nearest of (m, 3) vertices. ``columns`` holds the points as (3, n)."""
    nearest = np.zeros(columns.shape[1], np.int64)
    best = np.full(columns.shape[1], np.inf)
    # With the points in the inner loop no turn waits for the last, so it runs on the processor's vectors.
    for k in range(len(vertices)):
        x, y, z = vertices[k, 0], vertices[k, 1], vertices[k, 2]
        for i in range(columns.shape[1]):
            gap = (columns[0, i] - x) ** 2 + (columns[1, i] - y) ** 2 + (columns[2, i] - z) ** 2
            nearest[i] = k if gap < best[i] else nearest[i]
            best[i] = min(gap, best[i])
    return nearest


def surface_constraints(fit: Fit, points: np.ndarray, viewpoint: np.ndarray, tolerance: float) -> Constraints:
    """Return constraints that draw a fit along its normals to (n, 3) points, which a sensor saw from a viewpoint.

    A point that misses by ``tolerance`` metres or more counts for nothing: it is hair, a hand or a flying pixel.
    """
    normals = vertex_normals(fit.vertices, fit.model.triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    to_sensor = viewpoint - fit.vertices
    facing = np.einsum('ni,ni->n', normals, to_sensor) / np.linalg.norm(to_sensor, axis=1)
    candidates = np.flatnonzero((facing > 0) | fit.model.on_rim)
    vertices = candidates[nearest_vertices(np.ascontiguousarray(points.T), fit.vertices[candidates])]
    offsets = points - fit.vertices[vertices]
    misses = np.einsum('ni,ni->n', offsets, normals[vertices])
    # What is nearest to the rim lies mostly beyond the model's edge.
    kept = (facing[vertices] > _MIN_FACING) & ~fit.model.on_rim[vertices] & (np.abs(misses) < tolerance)
    kept &= np.linalg.norm(offsets, axis=1) < tolerance + _REACH
    # These are the roots of Tukey's biweights.
    weights = (1 - (misses[kept] / tolerance) ** 2) / _POINT_ERROR
    return Constraints(vertices[kept], normals[vertices[kept]], points[kept], weights)
