"""Fewer triangles for the same vertices: edges are collapsed by Garland and Heckbert's quadric error (1997)."""

from __future__ import annotations

from functools import cache

import numpy as np

from face_rw.mesh.model import mesh_model

# The rim's planes and the landmarks' count this many times a triangle's, to keep the outline, the lids and the lips.
_RIM_WEIGHT = 4.0
_LANDMARK_WEIGHT = 4.0
# A round tries this share of the edges, the cheapest.
_TRIED_SHARE = 0.15
# A collapse may turn no triangle's normal to a cosine below this.
_MIN_COSINE = 0.5


def _normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = (vertices[triangles[..., corner]] for corner in range(3))
    normals = np.cross(b - a, c - a)
    return normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-30)


def _edges(triangles: np.ndarray) -> np.ndarray:
    """Return (3 m, 2): each triangle's three edges, anticlockwise."""
    return np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=-1).reshape(-1, 2)


def _quadrics(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return (n, 4, 4) forms that give a point's squared distances from the planes that meet at each vertex."""
    edges = _edges(triangles)
    normals = _normals(vertices, triangles).repeat(3, axis=0)
    on_rim = ~np.isin(edges @ (len(vertices), 1), edges @ (1, len(vertices)))
    rim = edges[on_rim]
    outward = np.cross(vertices[rim[:, 1]] - vertices[rim[:, 0]], normals[on_rim])
    outward *= np.sqrt(_RIM_WEIGHT) / np.linalg.norm(outward, axis=1, keepdims=True)
    owners = np.r_[edges[:, 0], rim[:, 0], rim[:, 1]]
    directions = np.r_[normals, outward, outward]
    planes = np.c_[directions, -np.einsum('ni,ni->n', directions, vertices[owners])]
    quadrics = np.zeros((len(vertices), 4, 4))
    np.add.at(quadrics, owners, planes[:, :, None] * planes[:, None])
    return quadrics


def _cheap_collapses(vertices: np.ndarray, triangles: np.ndarray, quadrics: np.ndarray) -> np.ndarray:
    """Return (k, 2) vertices that could go and the neighbours that would take their places, cheapest first."""
    edges = _edges(triangles)
    targets = np.c_[vertices[edges[:, 1]], np.ones(len(edges))]
    costs = np.einsum('ni,nij,nj->n', targets, quadrics[edges[:, 0]], targets)
    cheapest = edges[np.argsort(costs, kind='stable')[: int(_TRIED_SHARE * len(edges))]]
    touches = np.zeros((len(vertices), len(triangles)), bool)
    touches[triangles, np.arange(len(triangles))[:, None]] = True
    collapse, moved = np.nonzero(touches[cheapest[:, 0]] & ~touches[cheapest[:, 1]])
    before = triangles[moved]
    after = np.where(before == cheapest[collapse, :1], cheapest[collapse, 1:], before)
    folds = np.einsum('ni,ni->n', _normals(vertices, before), _normals(vertices, after)) < _MIN_COSINE
    return np.delete(cheapest, collapse[folds], axis=0)


def _collapsed(vertices: np.ndarray, triangles: np.ndarray, quadrics: np.ndarray, surplus: int) -> np.ndarray:
    """Collapse edges that share no triangle, until ``surplus`` triangles have gone or none is left to try."""
    successor = np.arange(len(vertices))
    neighbours: list[set[int]] = [set() for _ in vertices]
    for corners in triangles.tolist():
        for vertex in corners:
            neighbours[vertex].update(corners)
    locked: set[int] = set()
    for gone, kept in _cheap_collapses(vertices, triangles, quadrics).tolist():
        if surplus > 0 and gone not in locked and kept not in locked:
            successor[gone] = kept
            quadrics[kept] += quadrics[gone]
            locked |= neighbours[gone]
            surplus -= 2
    moved = successor[triangles]
    return moved[(moved != np.roll(moved, 1, axis=1)).all(1)]


@cache
def coarse_triangles(count: int) -> np.ndarray:
    """Return about ``count`` triangles for the 3D face, as (m, 3) indices of its own vertices."""
    model = mesh_model()
    triangles = model.triangles
    quadrics = _quadrics(model.mean, triangles)
    quadrics[model.landmark_vertices] *= _LANDMARK_WEIGHT
    while len(triangles) > count:
        fewer = _collapsed(model.mean, triangles, quadrics, len(triangles) - count)
        if len(fewer) == len(triangles):
            break
        triangles = fewer
    return triangles
