"""Settles where each of the prior's points lies on the teacher's mesh: one fixed place a point."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.image.layout import CONTROLS, MIRROR, PRIOR_POINTS
from training.teacher import read_points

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
_ON_SILHOUETTE = np.array([1, 1, 1, 1, 1, 0.7, 0.3, 0, 0, 0, 0.3, 0.7, 1, 1, 1, 1, 1])
# The vertices nearest to the tip of the nose, which are no part of the cheek's silhouette.
_NOSE_VERTICES = 75


def head_axes(mesh: np.ndarray) -> np.ndarray:
    """Return (..., 3, 3) rows: to the subject's left, down, and into the face; each one eye-corner distance long."""
    left, down = mesh[..., 263, :] - mesh[..., 33, :], mesh[..., 2, :] - mesh[..., 10, :]
    unit = np.linalg.norm(left, axis=-1, keepdims=True)
    down = down - left * (down * left).sum(-1, keepdims=True) / unit**2
    down *= unit / np.linalg.norm(down, axis=-1, keepdims=True)
    return np.stack([left, down, np.cross(left, down) / unit], -2)


def place(meshes: np.ndarray, marks: np.ndarray, off_surface: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the place that best meets (n, 2) marks: (478,) weights of three near vertices, and a (3,) offset."""
    axes = head_axes(meshes)
    unit = np.linalg.norm(axes[:, 0], axis=1)[:, None, None]
    gaps = (meshes[:, :468, :2] - marks[:, None]) / unit
    best, weights, offset = np.inf, np.zeros(478), np.zeros(3)
    for corners in itertools.combinations(np.argsort(np.median(np.linalg.norm(gaps, axis=2), 0))[:7], 3):
        start = gaps[:, corners[0]]
        edges = np.concatenate([gaps[:, corners[1:]] - start[:, None], axes[..., :2] / unit * off_surface], 1)
        edges, errors = edges.transpose(0, 2, 1), np.ones(len(marks))
        for _ in range(3):
            trust = 1 / np.sqrt(errors + 0.01)[:, None]
            along = np.linalg.lstsq((edges * trust[..., None]).reshape(-1, 5), -(start * trust).ravel(), rcond=None)[0]
            errors = np.linalg.norm(start + edges @ along, axis=1)
        mix = np.r_[1 - along[:2].sum(), along[:2]]
        if np.abs(mix).sum() < 2.5 and errors.mean() < best:
            best, weights, offset = errors.mean(), np.zeros(478), along[2:]
            weights[list(corners)] = mix
    return weights, offset


def _evenly(line: np.ndarray) -> np.ndarray:
    length = np.r_[0, np.cumsum(np.abs(np.diff(line)))]
    return np.interp(np.linspace(0, length[-1], len(line)), length, line)


class Places(NamedTuple):
    """Turns the teacher's meshes into the prior's points."""

    weights: np.ndarray  #: (points, 478) of the mesh's vertices
    offsets: np.ndarray  #: (points, 3) along ``head_axes``
    off_nose: np.ndarray  #: the vertices that may form the cheek's silhouette
    outward: np.ndarray  #: (17,) complex: the jaw's normals in an upright frontal face
    margin: np.ndarray  #: (17,) eye-corner distances from the jaw's points out to the mesh's silhouette
    bias: np.ndarray  #: (17, 2) along the first two ``head_axes``: from the evenly spaced points to the marks

    def fixed(self, mesh: np.ndarray) -> np.ndarray:
        """Return the (points, 3) places on a (478, 3) mesh, whatever the view."""
        return self.weights @ mesh + self.offsets @ head_axes(mesh)

    def room(self, mesh: np.ndarray, jaw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far outward of each complex jaw point the silhouette lies, and the outward directions."""
        left, down = head_axes(mesh)[:2, :2] @ [1, 1j]
        outward = self.outward * np.exp(1j * np.angle(left - 1j * down))
        hull = cv2.convexHull(mesh[self.off_nose, :2].astype(np.float32))[:, 0] @ [1, 1j]
        normals = np.exp(1j * np.angle(-1j * (np.roll(hull, -1) - hull)))
        facing = (outward[:, None] * normals.conj()).real
        room = ((hull - jaw[:, None]) * normals.conj()).real / np.maximum(facing, 0.2)
        return np.where(facing > 0.2, room, np.inf).min(1), outward

    def points(self, mesh: np.ndarray) -> np.ndarray:
        """Return the prior's complex points for a (478, 3) mesh, the jaw's evenly along the silhouette."""
        points = self.fixed(mesh)[:, :2] @ [1, 1j]
        room, outward = self.room(mesh, points[:17])
        unit = np.linalg.norm(mesh[33] - mesh[263])
        points[:17] += np.clip(room - self.margin * unit, 0, 1.5 * unit) * _ON_SILHOUETTE * outward
        points[:9], points[8:17] = _evenly(points[:9]), _evenly(points[8:17])
        points[:17] += self.bias @ head_axes(mesh)[:2, :2] @ [1, 1j]
        return points


def _london(data: Path, work: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the meshes of the photos that their makers marked, and those marks."""
    meshes, marks = [], []
    for labels in (np.load(work / 'mesh_london.npz'), np.load(work / 'mesh_canada.npz')):
        for name, mesh in zip(labels['names'], labels['mesh']):
            if (data / name).with_suffix('.tem').exists():
                meshes.append(mesh)
                marks.append(np.loadtxt((data / name).with_suffix('.tem'), skiprows=1, max_rows=189))
    return np.array(meshes), np.array(marks)


def settle(data: Path, work: Path) -> None:
    """Write ``places.npz``: the 68 landmarks by AFW's marks, and the brows' contours by the London set's."""
    afw, twin = np.load(work / 'mesh_afw.npz'), np.load(work / 'twin.npy')
    meshes = afw['mesh'].astype(float)
    marks = np.array([read_points((data / name).with_suffix('.pts')) for name in afw['names']])
    # Mirrored copies make the places symmetric.
    meshes, marks = np.r_[meshes, meshes[:, twin] * [-1, 1, 1]], np.r_[marks, marks[:, scheme.MIRROR] * [-1, 1]]
    weights, offsets = np.zeros((PRIOR_POINTS, 478)), np.zeros((PRIOR_POINTS, 3))
    axes = head_axes(meshes)
    turn = axes[:, 0, 2] / np.linalg.norm(axes[:, 0], axis=1)
    for k in range(scheme.POINTS):
        # On the far side, the jaw's marks lie on the silhouette and not at a fixed place.
        seen = turn * np.sign(k - 8) < 0.08 if k < 17 and _ON_SILHOUETTE[k] else slice(None)
        weights[k], offsets[k] = place(meshes[seen], marks[seen, k], k < 36)
    london, brows = _london(data, work)
    for k, right, left in zip(CONTROLS['right_brow'], *_LONDON_BROWS):
        weights[k] = place(np.r_[london, london[:, twin]], np.r_[brows[:, right], brows[:, left]])[0]
    for first, vertices in _VERTICES.items():
        weights[first + np.arange(len(vertices)), vertices] = 1
    weights += weights[MIRROR][:, twin]
    offsets = (offsets + offsets[MIRROR] * [-1, 1, 1]) / 2
    weights /= weights.sum(1, keepdims=True)
    jaw = weights[:17] @ london[:, :, :2].mean(0) @ [1, 1j]
    off_nose = np.argsort(np.linalg.norm(london[0, :468] - london[0, 4], axis=1))[_NOSE_VERTICES:]
    places = Places(
        weights, offsets, off_nose, np.exp(1j * np.angle(1j * np.gradient(jaw))), np.zeros(17), np.zeros((17, 2))
    )
    margins = []
    for mesh, mark in zip(meshes, marks):
        room, _ = places.room(mesh, mark[:17] @ [1, 1j])
        margins.append(room / np.linalg.norm(mesh[33] - mesh[263]))
    far = turn[:, None] * np.sign(np.arange(17) - 8) >= 0
    margin = np.nanmedian(np.where(far, margins, np.nan), 0)
    places = places._replace(margin=margin)
    gaps = marks[:, :17] @ [1, 1j] - [places.points(mesh)[:17] for mesh in meshes]
    bias = np.median(np.stack([gaps.real, gaps.imag], 2) @ np.linalg.inv(axes[:, :2, :2]), 0)
    np.savez(work / 'places.npz', **places._replace(bias=bias)._asdict())


def load_places(work: Path) -> Places:
    """Return the places that ``settle`` wrote."""
    return Places(**np.load(work / 'places.npz'))
