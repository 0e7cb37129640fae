"""ICT-FaceKit's head, fitted to the teacher's meshes. Millimetres, in the optical frame of a camera that it faces."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.interpolate import RBFInterpolator
from scipy.sparse.linalg import splu
from scipy.spatial import cKDTree

from face_rw.depth.raster import rasterise
from training.places import head_axes, load_places

#: ``vertex_part``'s values for the face, the rest of the head, the mouth's inside, and the right and left eyeball.
FACE = 0
SCALP = 1
MOUTH = 2
EYEBALLS = (6, 5)
_TO_OPTICAL = np.array([1, -1, -1], np.float32)
_IDENTITY_MODES = 40
# Millimetres by which the teacher's points may miss the model across the image and in depth, which it only guesses.
# They are wide because neighbouring points err together.
_MISS = np.array([3.0, 3.0, 9.0], np.float32)
_EXPRESSION_SPREAD = 0.3
# The directions of view, in degrees of yaw and pitch, for which the table of landmarks in view is drawn.
_YAWS = np.arange(-120, 121, 5)
_PITCHES = np.arange(-80, 81, 10)
# Degrees of yaw past which the far eye and brow, and the far side of the jaw, count as hidden though a sliver shows.
_FAR_EYE_YAW = 64
_FAR_JAW_YAW = 62


class HeadFit(NamedTuple):
    """A head's points are ``scale * shape @ rotation.T + shift`` pixels."""

    scale: float
    rotation: np.ndarray
    shift: np.ndarray
    amounts: np.ndarray  #: of the identity's modes, and then of the blendshapes


def turned(yaw: float, pitch: float) -> np.ndarray:
    """Return the rotation of a head that looks to its left by ``yaw`` and down by ``pitch``, in radians."""
    return cv2.Rodrigues(np.array([0, -yaw, 0], float))[0] @ cv2.Rodrigues(np.array([pitch, 0, 0], float))[0]


def yaw_and_pitch(rotation: np.ndarray) -> tuple[float, float]:
    """Return the degrees of the turn that shows a head from the same side, whatever its roll."""
    x, y, z = rotation[2]
    # Seen from the head: how far round its upright axis the camera lies, and how far above its level.
    return np.degrees(np.arctan2(x, z)), np.degrees(np.arcsin(np.clip(y, -1, 1)))


def _solve(mean: np.ndarray, modes: np.ndarray, target: np.ndarray, miss: np.ndarray, start: np.ndarray) -> HeadFit:
    """Fit (n, 3) points with (modes, n, 3) modes of unit spread, by Gauss-Newton steps from a rotation."""
    scale = np.sqrt(target.var(0).sum() / mean.var(0).sum())
    rotation, amounts = start.astype(np.float32), np.zeros(len(modes), np.float32)
    shift = target.mean(0) - scale * rotation @ mean.mean(0)
    for _ in range(3):
        shape = (mean + np.tensordot(amounts, modes, 1)) @ rotation.T
        axes = np.eye(3, dtype=np.float32)[:, None]
        rigid = np.concatenate([np.cross(axes, shape), np.broadcast_to(axes, (3, *shape.shape)), shape[None]])
        slopes = (np.concatenate([rigid, modes @ rotation.T]) / miss).reshape(7 + len(modes), -1)
        residuals = (((target - shift) / scale - shape) / miss).ravel()
        prior = np.r_[np.zeros(7), np.ones(len(modes))]
        step = np.linalg.solve(slopes @ slopes.T + np.diag(prior), slopes @ residuals - np.r_[np.zeros(7), amounts])
        rotation = (cv2.Rodrigues(step[:3])[0] @ rotation).astype(np.float32)
        shift, scale = shift + scale * step[3:6], scale * np.exp(step[6])
        amounts += step[7:].astype(np.float32)
    return HeadFit(float(scale), rotation, shift, amounts)


def _in_view(vertices: np.ndarray, triangles: np.ndarray, points: np.ndarray, slack: float) -> np.ndarray:
    """Return which (n, 3) points lie no more than ``slack`` mm behind a surface, seen along z."""
    depth = np.full((400, 400, 1), np.inf, np.float32)
    rasterise((vertices + [200, 200, 0]).astype(np.float32), triangles, depth)
    column, row = np.clip(np.round(points[:, :2] + 200).astype(int), 0, 399).T
    # A point on the outline is in view if it is so anywhere within a pixel.
    return points[:, 2] < cv2.dilate(depth, np.ones((3, 3), np.uint8))[row, column] + slack


class HeadModel:
    """The head's mesh and modes, and where the teacher's vertices lie on it."""

    def __init__(self, data: Path, work: Path) -> None:
        ict = np.load(data / 'ict_facekit/ict_facekit.npz')
        self.mean, self.part = ict['mean'] * _TO_OPTICAL, ict['vertex_part']
        # Left out: the films over the eyes, and the shoulders.
        kept = np.isin(self.part, (FACE, SCALP, MOUTH, *EYEBALLS)) & (self.mean[:, 1] < 140)
        self.triangles = ict['triangles'][kept[ict['triangles']].all(1)]
        self.blendshapes = ict['expression'].astype(np.float32) * _TO_OPTICAL
        self.blendshape_names = ict['expression_names'].tolist()
        # The eyeballs are turned apart from the lids.
        self.blendshapes[:, np.isin(self.part, EYEBALLS)] = 0
        identity = ict['identity'][:_IDENTITY_MODES].astype(np.float32) * _TO_OPTICAL
        self.modes = np.concatenate([identity, self.blendshapes * np.float32(_EXPRESSION_SPREAD)])
        self.landmarks = ict['landmarks68']
        self.vertices = self._match(work)
        self._fitted = self.mean[self.vertices[::2]], self.modes[:, self.vertices[::2]].copy()
        self.spread = self._harmonic()
        skin = self.triangles[(self.part[self.triangles] <= SCALP).all(1)]
        self._table = np.array([[self._seen(skin, yaw, pitch) for pitch in _PITCHES] for yaw in _YAWS])

    def _match(self, work: Path) -> np.ndarray:
        """Return the vertex under each of the teacher's 468, from a mean face whose lips are apart."""
        meshes = np.load(work / 'mesh_congress.npz')['mesh']
        local = (meshes - meshes[:, 168, None]) @ np.linalg.inv(head_axes(meshes))
        mesh = local[local[:, 14, 1] - local[:, 13, 1] > 0.05].mean(0) * 90
        mesh = (mesh + mesh[np.load(work / 'twin.npy')] * [-1, 1, 1]) / 2
        used = np.r_[7:10, 27:68]
        marks, own = load_places(work).fixed(mesh)[used], self.landmarks[used]
        fit = _solve(self.mean[own], self.modes[:, own], marks, _MISS / 2, np.eye(3))
        head = self.posed(fit)
        mesh = mesh[:468] + RBFInterpolator(marks, head[own] - marks, kernel='linear', degree=0)(mesh[:468])
        front = np.nonzero((self.part <= SCALP) & _in_view(head, self.triangles, head, 1.0))[0]
        return front[cKDTree(head[front] * [1, 1, 0.3]).query(mesh * [1, 1, 0.3])[1]]

    def _harmonic(self) -> sparse.csr_matrix:
        """Return (vertices, 468) weights that spread moves of the teacher's vertices smoothly along the surface."""
        count, edges = len(self.mean), np.c_[self.triangles.ravel(), np.roll(self.triangles, 1, 1).ravel()]
        links = sparse.coo_matrix((np.ones(len(edges)), edges.T), (count, count)).tocsr()
        pins = sparse.coo_matrix((np.full(468, 300.0), (self.vertices, np.arange(468))), (count, 468)).tocsr()
        # The leak lets the moves fade toward the back of the head.
        degree = np.ravel((links + links.T).sum(1) + pins.sum(1)) + 0.02
        weights = splu(sparse.csc_matrix(sparse.diags(degree) - links - links.T)).solve(pins.toarray())
        kept = np.where(weights > 0.004, weights, 0)
        kept *= weights.sum(1, keepdims=True) / np.maximum(kept.sum(1, keepdims=True), 1e-9)
        return sparse.csr_matrix(kept, dtype=np.float32)

    def _seen(self, skin: np.ndarray, yaw: float, pitch: float) -> np.ndarray:
        head = self.mean @ (turned(0, np.radians(pitch)) @ turned(np.radians(yaw), 0)).T
        seen = _in_view(head, skin, head[self.landmarks], 5.0)
        # The inner lips are in view where the outer ones are, and the jaw's points follow the silhouette.
        seen[60:68], seen[:17] = seen[[48, 50, 51, 52, 54, 56, 57, 58]], True
        far = self.mean[self.landmarks, 0] * np.sign(yaw) > 5
        seen[:17] &= ~(far[:17] & (abs(yaw) > _FAR_JAW_YAW))
        upper = np.r_[17:27, 36:48]
        seen[upper] &= ~(far[upper] & (abs(yaw) > _FAR_EYE_YAW))
        return seen

    def in_view(self, rotation: np.ndarray) -> np.ndarray:
        """Return which of the 68 landmarks a head so turned does not itself hide."""
        yaw, pitch = yaw_and_pitch(rotation)
        return self._table[np.abs(_YAWS - yaw).argmin(), np.abs(_PITCHES - pitch).argmin()].copy()

    def fit(self, mesh: np.ndarray) -> HeadFit:
        """Return the head that best meets a (478, 3) mesh."""
        axes = head_axes(mesh)
        return _solve(*self._fitted, mesh[:468:2].astype(np.float32), _MISS, axes.T / np.linalg.norm(axes[0]))

    def posed(self, fit: HeadFit) -> np.ndarray:
        """Return a fitted head's (n, 3) vertices in pixels."""
        shape = self.mean + np.tensordot(fit.amounts, self.modes, 1)
        return (shape @ (fit.scale * fit.rotation.T) + fit.shift).astype(np.float32)
