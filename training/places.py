"""Settles where each of the prior's points lies on the teacher's mesh: one fixed place a point."""

from __future__ import annotations

import itertools
from pathlib import Path

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.image.layout import CONTROLS, MIRROR, PRIOR_POINTS
from training.teacher import read_points

OVAL = [
    10,
    338,
    297,
    332,
    284,
    251,
    389,
    356,
    454,
    323,
    361,
    288,
    397,
    365,
    379,
    378,
    400,
    377,
    152,
    148,
    176,
    149,
    150,
    136,
    172,
    58,
    132,
    93,
    234,
    127,
    162,
    21,
    54,
    103,
    67,
    109,
]
# Points that are vertices of the mesh. Those of the left side follow by symmetry.
_VERTICES = {
    68: [468],
    70: [162, 21, 54, 103, 67, 10],
    CONTROLS['right_eye'][0]: [33, 161, 159, 157, 133, 154, 145, 163],
    CONTROLS['nose'][0]: [168],
    CONTROLS['nose'][10]: [2, 97, 98, 129, 209, 198, 174, 188, 245, 193],
    CONTROLS['mouth'][0]: [61, 185, 40, 39, 37, 0],
    CONTROLS['mouth'][15]: [17, 84, 181, 91, 146],
}
_LONDON_BROWS = [71, 72, 73, 74, 75, 76, 84, 83], [82, 81, 80, 79, 78, 77, 85, 86]
# How far each jaw point follows the silhouette. The chin's points lie on the face whatever the pose.
_ON_SILHOUETTE = np.array([0.5, 1, 1, 1, 0.8, 0.3, 0, 0, 0, 0, 0, 0.3, 0.8, 1, 1, 1, 0.5])


def place(meshes: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return the (478,) weights of the place among three near vertices that best meets (n, 2) marks."""
    unit = np.linalg.norm(meshes[:, 33] - meshes[:, 263], axis=1)[:, None, None]
    offsets = (meshes[:, :468, :2] - marks[:, None]) / unit
    best, weights = np.inf, np.zeros(478)
    for corners in itertools.combinations(np.argsort(np.median(np.linalg.norm(offsets, axis=2), 0))[:7], 3):
        start = offsets[:, corners[0]]
        edges = (offsets[:, corners[1:]] - start[:, None]).transpose(0, 2, 1)
        errors = np.ones(len(marks))
        for _ in range(3):
            trust = 1 / np.sqrt(errors + 0.01)[:, None]
            along = np.linalg.lstsq((edges * trust[..., None]).reshape(-1, 2), -(start * trust).ravel(), rcond=None)[0]
            errors = np.linalg.norm(start + edges @ along, axis=1)
        mix = np.r_[1 - along.sum(), along]
        if np.abs(mix).sum() < 2.5 and errors.mean() < best:
            best, weights = errors.mean(), np.zeros(478)
            weights[list(corners)] = mix
    return weights


def _evenly(line: np.ndarray) -> np.ndarray:
    length = np.r_[0, np.cumsum(np.abs(np.diff(line)))]
    return np.interp(np.linspace(0, length[-1], len(line)), length, line)


class Places:
    """Turns the teacher's meshes into the prior's points."""

    def __init__(self, data: Path, work: Path) -> None:
        """Place the 68 landmarks by AFW's marks, and the brows' contours by the London set's."""
        afw = np.load(work / 'mesh_afw.npz')
        self.twin = twin = afw['twin']
        meshes = afw['mesh']
        marks = np.array([read_points((data / name).with_suffix('.pts')) for name in afw['names']])
        weights = np.zeros((PRIOR_POINTS, 478))
        both = np.r_[meshes, meshes[:, twin]]
        for k in range(scheme.POINTS):
            weights[k] = place(both, np.r_[marks[:, k], marks[:, scheme.MIRROR[k]]])
        london, brows = self._london(data, work)
        for k, right, left in zip(CONTROLS['right_brow'], *_LONDON_BROWS):
            weights[k] = place(np.r_[london, london[:, twin]], np.r_[brows[:, right], brows[:, left]])
        for first, vertices in _VERTICES.items():
            weights[first + np.arange(len(vertices)), vertices] = 1
        weights += weights[MIRROR][:, twin]
        self.weights = weights / weights.sum(1, keepdims=True)
        self._off_nose = np.argsort(np.linalg.norm(london[0, :468] - london[0, 4], axis=1))[75:]
        # The silhouette lies at a fixed margin from the teacher's surface.
        margins = []
        for mesh, mark in zip(meshes, marks):
            jaw = self.weights[:17] @ mesh[:, :2]
            room, outward = self._room(mesh, jaw)
            margins.append((room - ((mark[:17] - jaw) * outward).sum(1)) / np.linalg.norm(mesh[33] - mesh[263]))
        self._margin = (np.median(margins, 0) + np.median(margins, 0)[::-1]) / 2

    @staticmethod
    def _london(data: Path, work: Path) -> tuple[np.ndarray, np.ndarray]:
        meshes, marks = [], []
        for labels in (np.load(work / 'mesh_london.npz'), np.load(work / 'mesh_canada.npz')):
            for name, mesh in zip(labels['names'], labels['mesh']):
                if (data / name).with_suffix('.tem').exists():
                    meshes.append(mesh)
                    marks.append(np.loadtxt((data / name).with_suffix('.tem'), skiprows=1, max_rows=189))
        return np.array(meshes), np.array(marks)

    def _room(self, mesh: np.ndarray, jaw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far outward of each jaw point the silhouette lies, and the outward directions."""
        hull = cv2.convexHull(mesh[self._off_nose, :2].astype(np.float32))[:, 0]
        outward = np.gradient(jaw, axis=0)[:, ::-1] * [-1, 1]
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
        normals = (np.roll(hull, -1, 0) - hull)[:, ::-1] * [1, -1]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        facing = outward @ normals.T
        room = ((hull - jaw[:, None]) * normals).sum(2) / np.maximum(facing, 0.2)
        return np.where(facing > 0.2, room, np.inf).min(1), outward

    def points(self, mesh: np.ndarray) -> np.ndarray:
        """Return the prior's complex points for a (478, 3) mesh, the jaw's evenly along the silhouette."""
        flat = self.weights @ mesh[:, :2]
        room, outward = self._room(mesh, flat[:17])
        unit = np.linalg.norm(mesh[33] - mesh[263])
        flat[:17] += (np.clip(room - self._margin * unit, -0.1 * unit, 0.4 * unit) * _ON_SILHOUETTE)[:, None] * outward
        points = flat @ [1, 1j]
        points[:9], points[8:17] = _evenly(points[:9]), _evenly(points[8:17])
        return points
