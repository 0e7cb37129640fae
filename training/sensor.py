"""Renders meshes as a depth camera would see them, faults included."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.depth.raster import rasterise
from training.heads import EYE, HAIR, LENS, Mesh


class Faults(NamedTuple):
    """A sensor's faults. The defaults are those of a structured-light camera such as the Kinect v1."""

    noise: float = 1.4  # mm at 1 m; grows with the square of the distance
    grain: float = 0.7  # pixels over which the noise is alike
    step: float = 2.85  # mm between disparity steps at 1 m
    wobble: float = 0.5  # pixels by which samples stray sideways
    blur: float = 0.8  # pixels
    flying: bool = False  # whether pixels at an edge mix the near and the far surface
    steepest: float = 7.0  # slope past which nothing is measured
    eye_holes: float = 0.15
    hair_holes: float = 0.1
    lens_holes: float = 0.25
    lens_returns: float = 0.05
    speckle: float = 0.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> Faults:
        """Return anything from a scanner to a poor stereo camera."""

        def sometimes(chance: float, most: float) -> float:
            return rng.uniform(0, most) * (rng.random() < chance)

        return cls(
            sometimes(0.92, 3.2),
            rng.choice([0.3, 0.3, 0.7, 1.5, 3]),
            sometimes(0.5, 4),
            sometimes(0.6, 0.8),
            sometimes(0.75, 1.6),
            rng.random() < 0.4,
            rng.uniform(3, 15),
            sometimes(0.35, 1.3),
            sometimes(0.5, 1),
            sometimes(0.6, 1.2),
            sometimes(0.3, 1.2),
            sometimes(0.25, 0.12),
        )


def draw(meshes: list[Mesh], camera: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return (h, w, 2): z in mm, infinite where there is nothing, and the material. Meshes are in the optical frame."""
    out = np.zeros((*shape, 2), np.float32)
    for mesh in meshes:
        vertices = np.empty((len(mesh.vertices), 4))
        inverse = 1 / np.maximum(mesh.vertices[:, 2], 50)
        vertices[:, 0] = mesh.vertices[:, 0] * inverse * camera[0] + camera[2]
        vertices[:, 1] = mesh.vertices[:, 1] * inverse * camera[1] + camera[3]
        # The inverse of depth is what varies linearly across a triangle's image.
        vertices[:, 2], vertices[:, 3] = -inverse, mesh.material
        rasterise(vertices, mesh.triangles, out)
    with np.errstate(divide='ignore'):
        out[..., 0] = 1 / np.abs(out[..., 0])
    return out


def _field(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of spread about 1 that is alike over ``grain`` pixels."""
    coarse = rng.standard_normal([int(side / max(2 * grain, 1)) + 1 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def sense(
    meshes: list[Mesh], camera: np.ndarray, shape: tuple[int, int], faults: Faults, rng: np.random.Generator
) -> np.ndarray:
    """Return a uint16 depth image in mm, 0 where nothing is measured."""
    lenses = [mesh for mesh in meshes if mesh.material is LENS]
    z, material = cv2.split(draw([mesh for mesh in meshes if mesh.material is not LENS], camera, shape))
    chance = 0.5 + 0.29 * _field(shape, rng.uniform(1, 5), rng)
    hair = np.abs(material - HAIR) < 0.01
    eyes = cv2.dilate((material > EYE - 0.3).astype(np.uint8), np.ones((rng.integers(1, 8),) * 2)) > 0
    lost = (
        np.isinf(z)
        | (hair & (chance < faults.hair_holes - 0.1))
        | (eyes & (chance < faults.eye_holes) & (faults.eye_holes > 0))
    )
    z = np.minimum(z, 9000) + hair * _field(shape, 1, rng) * np.float32(faults.noise)
    if lenses:
        lens = draw(lenses, camera, shape)[..., 0]
        behind = lens < z
        lost |= behind & (chance < faults.lens_holes) & (faults.lens_holes > 0)
        z = np.where(behind & (1 - chance < faults.lens_returns) & (faults.lens_returns > 0), lens, z)
    if faults.blur:
        weight = (~lost).astype(np.float32)
        smooth = cv2.GaussianBlur(z * weight, (0, 0), faults.blur) / (
            cv2.GaussianBlur(weight, (0, 0), faults.blur) + 1e-6
        )
        z = np.where(np.abs(smooth - z) < 8, smooth, z)
    slope = np.hypot(*np.gradient(z)) * np.float32(camera[0]) / z
    if faults.flying:
        z = np.where((slope > faults.steepest) & (rng.random(shape) < 0.4), cv2.blur(z, (2, 2)), z)
    lost |= (slope > faults.steepest) & (chance < (0.4 if faults.flying else 0.8))
    if faults.speckle:
        lost |= rng.random(shape) < faults.speckle
    z += (
        _field(shape, faults.grain, rng)
        * faults.noise
        * np.maximum(z / 1000, 0.7) ** 2
        * (1 + 0.25 * np.minimum(slope, 4))
    )
    if faults.step:
        z = 1e6 / faults.step / np.maximum(np.round(1e6 / faults.step / z), 1)
    depth = np.where(lost, 0, z.clip(0, 60000) + 0.5).astype(np.uint16)
    rows, columns = np.indices(shape, np.float32)
    return cv2.remap(
        depth,
        columns + np.float32(faults.wobble) * _field(shape, 1, rng),
        rows + np.float32(faults.wobble) * _field(shape, 1, rng),
        cv2.INTER_NEAREST,
    )


def in_view(meshes: list[Mesh], points: np.ndarray, slack: float = 4.0) -> np.ndarray:
    """Return which (n, 3) points have nothing more than ``slack`` mm in front of them."""
    return np.array(
        [
            draw(meshes, np.r_[1000, 1000, -1000 * point[:2] / point[2]], (1, 1))[0, 0, 0] > point[2] - slack
            for point in points
        ]
    )
