"""Builds model people and clutter as triangle meshes, in millimetres.

The axes: x to the subject's left, y up, z out of the face.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from face_rw.core.scheme import LEFT_INNER_EYE, NOSE_TIP, RIGHT_INNER_EYE

SKIN, HAIR, EYE, LENS = range(4)


class Mesh(NamedTuple):
    """Vertices (n, 3), triangles (m, 3), and each vertex's material."""

    vertices: np.ndarray
    triangles: np.ndarray
    material: np.ndarray | int = SKIN

    def moved(self, turn: np.ndarray, shift: np.ndarray | float = 0.0) -> Mesh:
        """Return the mesh under a (3, 3) linear map and then a shift."""
        return self._replace(vertices=self.vertices @ turn.T + shift)


def _sphere(count: int) -> Mesh:
    height, turn = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    points = np.c_[np.sqrt(1 - height**2) * np.cos(turn), height, np.sqrt(1 - height**2) * np.sin(turn)]
    return Mesh(points, ConvexHull(points).simplices.astype(np.int32))


_COARSE = _sphere(60)
_FINE = _sphere(1200)


def _waves(points: np.ndarray, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """Return a smooth random field of spread about 1."""
    phases = points.astype(np.float32) @ rng.normal(0, 3.6 / wavelength, (3, 6)).astype(np.float32)
    return np.sin(phases + rng.uniform(0, 7, 6).astype(np.float32)) @ np.full(6, 0.58, np.float32)


def _blob(centre: object, radii: object, rng: np.random.Generator, squareness: float = 1, rough: float = 0) -> Mesh:
    points = np.sign(_FINE.vertices) * np.abs(_FINE.vertices) ** squareness * radii
    return Mesh(
        points + rough * _waves(points, rng.uniform(35, 130), rng)[:, None] * _FINE.vertices + centre, _FINE.triangles
    )


def _rod(start: np.ndarray, end: np.ndarray, radius: float) -> Mesh:
    ends = np.where((_COARSE.vertices @ (end - start) > 0)[:, None], end, start)
    return Mesh(ends + radius * _COARSE.vertices, _COARSE.triangles)


def hand(centre: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return a hand and forearm, turned any way."""
    parts = [_blob(0, [42, 50, 16], rng, 0.7), _rod(np.array([0, -55, 0]), np.array([0, -280, 0]), 29)]
    fan, curl = rng.uniform(0, 0.25), rng.uniform(0, 1.5)
    for finger in range(5):
        point, spread = (
            (np.array([20.0 * finger - 30, 45, 0]), (finger - 1.5) * fan)
            if finger < 4
            else (np.array([38.0, -15, 5]), 0.8)
        )
        bend = curl * (rng.random() < 0.8)
        for joint in (1, 2):
            end = point + 40 * np.array([np.sin(spread), np.cos(spread) * np.cos(bend * joint), np.sin(bend * joint)])
            parts.append(_rod(point, end, 9))
            point = end
    turn = Rotation.random(random_state=rng.integers(1 << 31)).as_matrix()
    return [part.moved(turn, centre) for part in parts]


def clutter(centre: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return one thing: a box, a ball, a crumpled lump, a lump with knobs, or a bundle of rods."""
    kind, radii = rng.random(), np.exp(rng.uniform(np.log(25), np.log(150), 3))
    if kind < 0.35:
        parts = [_blob(0, radii, rng, rng.choice([0.15, 0.4, 1, 1.5]))]
    elif kind < 0.65:
        parts = [_blob(0, radii + 40, rng, rng.uniform(0.5, 1), rng.uniform(2, 14))]
    elif kind < 0.85:
        radii = rng.uniform(55, 120, 3)
        parts = [_blob(0, radii, rng, rng.uniform(0.5, 1), rng.uniform(0, 4))]
        parts += [_blob(rng.choice(parts[0].vertices), rng.uniform(8, 30, 3), rng) for _ in range(rng.integers(2, 9))]
    else:
        parts = [_rod(*rng.normal(0, 90, (2, 3)), rng.uniform(4, 30)) for _ in range(rng.integers(2, 7))]
    turn = Rotation.random(random_state=rng.integers(1 << 31)).as_matrix()
    return [part.moved(turn, centre) for part in parts]


def shoulders(rng: np.random.Generator) -> list[Mesh]:
    """Return a clothed chest, and sometimes a collar or scarf."""
    parts = [
        _blob(
            [0, rng.uniform(-370, -320), -20],
            rng.uniform(0.85, 1.15, 3) * [220, 220, 115],
            rng,
            0.65,
            rng.uniform(0, 5),
        )
    ]
    if rng.random() < 0.3:
        parts.append(_blob([0, rng.uniform(-140, -105), 0], rng.uniform(0.8, 1.15, 3) * [85, 40, 90], rng, 1, 4))
    return parts


def glasses(marks: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return the rims, bridge, arms and lenses of spectacles on a head with these 68 landmarks."""
    width, height, thickness = rng.uniform(23, 29), rng.uniform(14, 24), rng.uniform(0.8, 3.2)
    turn, squareness = np.linspace(0, 2 * np.pi, 13), rng.uniform(0.5, 1)
    x, y = (np.sign(v) * np.abs(v) ** squareness for v in (np.cos(turn), np.sin(turn)))
    bridge = np.array([marks[27, 0], marks[36:48, 1].mean() - rng.uniform(0, 7), marks[27, 2] + rng.uniform(3, 10)])
    parts = [_rod(bridge + [-9, 6, 0], bridge + [9, 6, 0], thickness)]
    for side in (-1, 1):
        rim = bridge + np.c_[side * (8 + width * (1 + x)), height * y, -5 * (1 + x)]
        parts += [_rod(a, b, thickness) for a, b in zip(rim, rim[1:])]
        parts.append(_rod(rim[1], rim[1] * [0, 1, 1] + [side * 80, 0, -105], thickness))
        parts.append(Mesh(rim, np.c_[np.zeros(10), 1:11, 2:12].astype(np.int32), LENS))
    return parts


class Heads:
    """ICT-FaceKit's heads."""

    def __init__(self, data: Path) -> None:
        kit = np.load(data / 'ict_facekit' / 'ict_facekit.npz')
        self.mean, self.triangles = kit['mean'].astype(np.float32), kit['triangles'].astype(np.int32)
        self.identity, self.expression = kit['identity'].astype(np.float32), kit['expression'].astype(np.float32)
        self.expression_names, self.landmarks = [str(name) for name in kit['expression_names']], kit['landmarks68']
        part = kit['vertex_part']
        self.material = np.where(part >= 5, EYE, SKIN)
        self._face = part == 0
        # ICT's point 30 lies above the tip. The vertices that stand out most are the tip that people mark.
        self._tip = np.argsort(-self.mean[:, 2])[:4]
        marks = self.mean[self.landmarks]
        self._outward = self.mean - [0, 20, 0]
        self._outward /= np.linalg.norm(self._outward, axis=1, keepdims=True)
        self._brow = marks[19, 1]
        self._nose = marks[NOSE_TIP]

    def shape(self, rng: np.random.Generator) -> np.ndarray:
        """Return the vertices of a random person."""
        vertices = self.mean + np.tensordot(rng.normal(0, 1, 50).astype(np.float32), self.identity[:50], 1)
        for _ in range(rng.integers(6)):
            name, amount = rng.choice(self.expression_names), np.float32(rng.random())
            for twin in {name, name.replace('_L', '_R'), name.replace('_R', '_L')} & set(self.expression_names):
                vertices += amount * self.expression[self.expression_names.index(twin)]
        return vertices

    def marks(self, vertices: np.ndarray) -> np.ndarray:
        """Return the nose tip and the right and left inner eye corners, (3, 3)."""
        return np.vstack([vertices[self._tip].mean(0), vertices[self.landmarks[[RIGHT_INNER_EYE, LEFT_INNER_EYE]]]])

    def varied(self, vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a head with more variety than the model has: size, proportions, and the nose's height."""
        nose = np.exp(-(((self.mean - self._nose - [0, 8, 0]) / [17, 32, 32]) ** 2).sum(1))
        vertices = vertices + np.outer(nose, [0, rng.normal(0, 1.2), rng.normal(-1, 2.5)])
        vertices += 0.8 * _waves(self.mean, 60, rng)[:, None] * self._outward
        return vertices * rng.uniform(0.86, 1.05) * rng.normal(1, 0.025, 3)

    def cut_out(self, vertices: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
        """Return the face alone, as a scanner's software would trim it."""
        kept = np.linalg.norm((self.mean - self._nose - [0, 8, 0]) * [1, 0.9, 0.7], axis=1) < rng.uniform(75, 125)
        return [Mesh(vertices, self.triangles[kept[self.triangles].all(1)], self.material)]

    def with_hair(self, vertices: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
        """Return a head with hair, and perhaps a beard, long tresses, a bun or a cap's peak."""
        x, y, z = self.mean.T
        line = np.interp(
            z, [-40, 15, 60, 95], [-50, -10 + rng.uniform(-50, 35), self._brow + 5, self._brow + rng.uniform(-5, 55)]
        )
        scalp = np.clip((y - line + rng.normal(0, 0.15) * x) / rng.uniform(4, 25), 0, 1)
        beard = np.clip((self._nose[1] - 45 + 0.6 * np.abs(x) - y) / 15, 0, 1) * self._face * (rng.random() < 0.12)
        thickness = (scalp * rng.uniform(0, 30) + beard * rng.uniform(2, 18)) * (1 + 0.2 * _waves(self.mean, 45, rng))
        parts = [
            Mesh(
                vertices + thickness[:, None] * self._outward,
                self.triangles,
                np.where(thickness > 2, HAIR, self.material),
            )
        ]
        if rng.random() < 0.4:
            drop, front = rng.uniform(70, 170), rng.uniform(5, 45)
            parts += [
                _blob(
                    [side * rng.uniform(62, 80), 65 - drop, front - 15], [rng.uniform(16, 32), drop, 65], rng, 0.8, 3
                )._replace(material=HAIR)
                for side in (-1, 1)
            ]
            parts.append(_blob([0, 65 - drop, -55], [80, drop, 50], rng, 0.8, 4)._replace(material=HAIR))
        if rng.random() < 0.15:
            parts.append(
                _blob([0, rng.uniform(-10, 110), -100], rng.uniform(15, 45, 3), rng, 1, 3)._replace(material=HAIR)
            )
        if rng.random() < 0.06:
            parts.append(_blob([0, self._brow + rng.uniform(15, 35), 85], [85, 7, rng.uniform(60, 95)], rng))
        return parts
