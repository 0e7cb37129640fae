"""Makes the depth scenes to train on: a person at any pose, or clutter alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from face_rw.depth.patch import RangeImage
from training import heads
from training.heads import Heads, Mesh
from training.sensor import Faults, in_view, sense

#: From the head model's axes to those of a camera that it faces.
FACING = np.diag([1.0, -1.0, -1.0])
#: A face counts up to this many degrees from the camera, and must be refused past the second.
FACING_UP_TO = 102
AVERTED = 114


class Scene(NamedTuple):
    """A depth image and its truth, in metres in the optical frame."""

    depth: np.ndarray  # uint16 mm
    camera: np.ndarray
    marks: np.ndarray  # (3, 3): nose tip, right and left inner eye corner
    seen: np.ndarray  # (3,)
    axes: np.ndarray  # (2, 3): out of the face, and down it
    facing: float  # degrees between the face's direction and the camera; 180 for no face

    @property
    def image(self) -> RangeImage:
        """The range image."""
        return RangeImage(self.depth * np.float32(0.001), self.camera)


def head_turn(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """Return the rotation of a head turned to its left, up, and with its crown to its right, in degrees."""
    return Rotation.from_euler('YXZ', [yaw, -pitch, roll], degrees=True).as_matrix()


def random_scene(model: Heads, rng: np.random.Generator) -> Scene:
    """Return a square of about 0.4 m round a head, or round things that are no head."""
    person, alone = rng.random() < 0.7, rng.random() < 0.14
    distance = (
        np.exp(rng.uniform(np.log(420), np.log(1500)))
        if rng.random() < (0.85 if person else 0.6)
        else rng.uniform(1500, 2600)
    )
    focal = min(rng.uniform(330, 650), distance / 1.5)
    side = int(400 * focal / distance)
    camera = np.array([focal, focal, side / 2, side / 2])
    kind = rng.random()
    yaw = rng.normal(0, 25) if kind < 0.35 else rng.uniform(-102, 102) if kind < 0.92 else rng.uniform(110, 250)
    turn = FACING @ head_turn(yaw, np.clip(rng.normal(0, 22), -62, 62), rng.normal(0, 12))
    vertices = model.varied(model.shape(rng), rng)
    marks = model.marks(vertices)
    shift = np.array([0, 0, distance]) - turn @ (0.7 * marks[0])
    solid: list[Mesh] = []
    worn: list[Mesh] = []
    if person:
        solid = [part.moved(turn, shift) for part in (model.cut_out if alone else model.with_hair)(vertices, rng)]
        if rng.random() < 0.25:
            worn = [part.moved(turn, shift) for part in heads.glasses(vertices[model.landmarks], rng)]
    marks = marks @ turn.T + shift
    if person and not alone:
        body = FACING @ head_turn(yaw * rng.uniform(0.3, 1), rng.normal(0, 8), 0)
        solid += [part.moved(body, shift) for part in heads.shoulders(rng)]
    if rng.random() < 0.22:
        solid += heads.hand(marks[0] + turn @ rng.normal([0, -40, 50], [75, 60, 25]), rng)
    for _ in range(rng.integers(3) * (not alone) if person else rng.integers(2, 12)):
        solid += heads.clutter(
            rng.normal([0, 0, distance + 330 * person], [170, 170, 40] if person else [90, 90, 60]), rng
        )
    if rng.random() < 0.55 and not (person and alone):
        corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * 450.0
        wall = Mesh(corners, np.array([[0, 1, 2], [0, 2, 3]], np.int32))
        solid.append(
            wall.moved(head_turn(*rng.normal(0, 15, 3)), np.array([0, 0, distance + 130 + rng.exponential(300)]))
        )
    faults = Faults.random(rng)
    # A far face under a poor sensor's full noise cannot be learned; far clutter must be.
    ease = min(1500 / distance, 1) ** 1.5 if person else 1
    depth = sense(
        solid + worn, camera, (side, side), faults._replace(noise=faults.noise * ease, step=faults.step * ease), rng
    )
    if rng.random() < 0.2:
        # The image, or a crop of it, ends close to the face.
        column, row = marks[0, :2] / marks[0, 2] * focal + side / 2
        left, right, top, bottom = rng.uniform([45, 45, 60, 40], 130) * focal / distance
        depth[: max(int(row - top), 0)] = depth[int(row + bottom) :] = 0
        depth[:, : max(int(column - left), 0)] = depth[:, int(column + right) :] = 0
    axes = np.array([turn[:, 2], -turn[:, 1]])
    facing = np.degrees(np.arccos(-axes[0] @ marks[0] / np.linalg.norm(marks[0]))) if person else 180.0
    seen = np.r_[in_view(solid, marks[:1], 14), in_view(solid, marks[1:])]
    return Scene(depth, camera, marks / 1000, seen, axes, facing)
