"""Gives a photographed face another expression and pose, by moving its mesh and drawing it again."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

from training.places import OVAL
from training.raster import rasterise

_UPPER_LID, _LOWER_LID = [246, 161, 160, 159, 158, 157, 173], [7, 163, 144, 145, 153, 154, 155]
_LID_FOLD = [247, 30, 29, 27, 28, 56, 190]
_UPPER_LIP = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
_LOWER_LIP = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308]


def head_axes(mesh: np.ndarray) -> np.ndarray:
    """Return the rows: to the subject's left, down, and into the face; each one eye-corner distance long."""
    left, down = mesh[263] - mesh[33], mesh[152] - mesh[10]
    down = down - left * (down @ left) / (left @ left)
    down *= np.linalg.norm(left) / np.linalg.norm(down)
    return np.array([left, down, np.cross(left, down) / np.linalg.norm(left)])


def _with_rings(mesh: np.ndarray) -> np.ndarray:
    """Return the 468 surface vertices, a ring for hair and ears, and a far ring that holds the background."""
    oval = mesh[OVAL]
    centre, unit = oval.mean(0), np.linalg.norm(mesh[263] - mesh[33])
    near = centre + (oval - centre) * [1.45, 1.45, 1] + [0, 0, 0.4 * unit]
    turn = np.arange(len(OVAL)) * 2 * np.pi / len(OVAL)
    return np.r_[mesh[:468], near, centre + 4 * unit * np.c_[np.sin(turn), -np.cos(turn), np.ones(len(OVAL))]]


class Reposer:
    """Redraws upright faces."""

    def __init__(self, meshes: np.ndarray, twin: np.ndarray) -> None:
        """Lay triangles over the mean of those (n, 478, 3) meshes whose lips are apart."""
        local = np.array([(mesh - mesh[168]) @ np.linalg.inv(head_axes(mesh)) for mesh in meshes])
        self._mean = local[local[:, 14, 1] - local[:, 13, 1] > 0.05].mean(0)
        self._triangles = Delaunay(_with_rings(self._mean)[:, :2]).simplices
        self._twin = twin
        x, y = self._mean[:, :2].T
        middle = (self._mean[_UPPER_LIP] + self._mean[_LOWER_LIP]) / 2
        self._below_lips = y - np.interp(x, middle[:, 0], middle[:, 1])
        lens = np.sqrt(np.clip(1 - (x / middle[-1, 0]) ** 2, 0, 1))
        parting = np.sign(self._below_lips) * np.maximum(lens, np.tanh(np.abs(self._below_lips) / 0.15))
        self._jaw = (0.5 + 0.5 * parting) * np.exp(-((x / 0.75) ** 4))
        self._above_eyes = np.clip((self._mean[159, 1] - y) / 0.1, 0, 1)

    def _bump(self, vertex: int, width: float, height: float) -> np.ndarray:
        return np.exp(-(((self._mean[:, :2] - self._mean[vertex, :2]) / [width, height]) ** 2).sum(1))

    def _express(self, mesh: np.ndarray, drop: float, rng: np.random.Generator) -> np.ndarray:
        def amount(low: float, high: float) -> np.ndarray:
            """Return one amount for each side; mostly the same, and often none."""
            pair = rng.uniform(low, high, 2) * (rng.random() < 0.55)
            return pair if rng.random() < 0.12 else pair[[0, 0]]

        move = np.zeros((478, 3))
        brow, inner, frown = amount(-0.04, 0.08), amount(-0.04, 0.05), amount(0, 0.035)
        wide, smile, close = amount(-0.06, 0.05), amount(-0.06, 0.04), amount(-0.45, 1.3).clip(max=1)
        out = mesh.copy()
        for side, (twin, outward) in enumerate(((np.arange(478), -1), (self._twin, 1))):
            head = self._bump(twin[107], 0.14, 0.16) * self._above_eyes
            move[:, 1] -= brow[side] * self._bump(twin[105], 0.25, 0.2) * self._above_eyes + inner[side] * head
            move[:, 0] -= outward * frown[side] * head
            move += np.outer(self._bump(twin[61], 0.15, 0.15), [outward * wide[side], -smile[side], 0])
            gap = close[side] * (mesh[twin[_LOWER_LID]] - mesh[twin[_UPPER_LID]])
            out[twin[_UPPER_LID]] += 0.85 * gap
            out[twin[_LID_FOLD]] += 0.6 * gap
            out[twin[_LOWER_LID]] -= 0.12 * gap
        move[:, 1] -= amount(0, 0.04)[0] * self._bump(164, 0.25, 0.2)
        move[:, 1] += amount(-0.5, 0.25)[0] * self._below_lips * self._bump(13, 0.3, 0.16)
        move[:, 1] += drop * self._jaw
        move[:, 0] -= 0.6 * drop * self._mean[:, 0] * self._bump(14, 0.45, 0.3)
        return out + move @ head_axes(mesh)

    def __call__(self, photo: np.ndarray, mesh: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a changed copy of a grey photo, and its (478, 3) mesh."""
        drop = rng.uniform(0.03, 0.36) * (rng.random() < 0.3)
        moved = self._express(mesh, drop, rng)
        pivot = mesh[OVAL].mean(0)
        if rng.random() < 0.5:
            moved = (
                Rotation.from_euler('yx', rng.uniform(-1, 1, 2) * [24, 16], degrees=True).apply(moved - pivot) + pivot
            )
        before, after = _with_rings(mesh), _with_rings(moved)
        after[468:] = before[468:]
        after[468 : 468 + len(OVAL), :2] += 0.6 * (moved - mesh)[OVAL, :2]
        source = np.zeros((*photo.shape, 3), np.float32)
        source[..., 0] = np.inf
        rasterise(np.c_[after, before[:, :2]], self._triangles, source)
        photo = cv2.remap(photo, source[..., 1:].copy(), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        if drop:
            _paint_open_mouth(photo, moved, rng)
        return photo, moved

    def hidden(self, mesh: np.ndarray, points: np.ndarray, side: int) -> np.ndarray:
        """Return which (n, 3) points of a mesh lie well behind another part of it."""
        front = np.full((side, side, 1), np.inf, np.float32)
        rasterise(mesh[:468].astype(float), self._triangles[self._triangles.max(1) < 468], front)
        column, row = np.clip(np.round(points[:, :2]), 0, side - 1).astype(int).T
        return points[:, 2] - front[row, column, 0] > 0.25 * np.linalg.norm(mesh[263] - mesh[33])


def _paint_open_mouth(photo: np.ndarray, mesh: np.ndarray, rng: np.random.Generator) -> None:
    """Paint a cavity, teeth and a tongue between lips that were pulled apart."""

    def cover(polygon: np.ndarray) -> np.ndarray:
        mask = np.zeros(photo.shape, np.uint8)
        cv2.fillPoly(mask, [np.round(polygon * 16).astype(np.int32)], 255, shift=4)
        return cv2.GaussianBlur(mask, (0, 0), 0.9) / np.float32(255)

    upper, lower = mesh[_UPPER_LIP, :2], mesh[_LOWER_LIP, :2]
    skin = np.percentile(photo[90:150, 90:150], 70)
    inside = np.full(photo.shape, skin * rng.uniform(0.05, 0.35), np.float32)
    bands = (
        (lower, -rng.uniform(0, 0.5), rng.uniform(0.3, 0.7)),
        (upper, rng.uniform(0, 0.4), rng.uniform(0.6, 1.25)),
        (lower, -rng.uniform(0, 0.2), rng.uniform(0.4, 1)),
    )
    for lip, reach, level in bands:
        if rng.random() < 0.6:
            inside += (skin * level - inside) * cover(np.r_[lip[1:-1], (lip + reach * (lower - upper))[-2:0:-1]])
    photo[:] = np.clip(photo + (inside - photo) * cover(np.r_[upper, lower[::-1]]), 0, 255)
