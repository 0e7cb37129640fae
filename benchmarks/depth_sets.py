"""The depth frames that are measured on, real and rendered, with their truth."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import trimesh

import face_rw
from benchmarks import datasets
from training import heads
from training.heads import Heads, Mesh
from training.scenes import FACING, FACING_UP_TO, head_turn, random_scene
from training.sensor import Faults, in_view, sense

# The rows of the paper's Table 3: ranges of yaw, pitch and roll in degrees, and its nose tip rate.
POSES = {
    'Frontal, with expressions': ((-5, 5), (-5, 5), (-5, 5), 98.83),
    'Right 20–30°': ((-30, -20), (-5, 5), (-5, 5), 96.25),
    'Right 50–60°': ((-60, -50), (-5, 5), (-5, 5), 94.38),
    'Right 80–90°': ((-90, -80), (-5, 5), (-5, 5), 80.63),
    'Left 20–30°': ((20, 30), (-5, 5), (-5, 5), 97.50),
    'Left 50–60°': ((50, 60), (-5, 5), (-5, 5), 90.00),
    'Left 80–90°': ((80, 90), (-5, 5), (-5, 5), 75.63),
    'Up 20–30°': ((-5, 5), (20, 30), (-5, 5), 90.63),
    'Down 20–30°': ((-5, 5), (-30, -20), (-5, 5), 94.38),
    'Tilted right 20–30°': ((-5, 5), (-5, 5), (20, 30), 96.25),
    'Tilted left 20–30°': ((-5, 5), (-5, 5), (-30, -20), 91.25),
    'Glasses': ((-30, 30), (-10, 10), (-5, 5), 95.56),
}
# 1 mm of noise at 0.7 m and no other fault, but that a spectacle lens leaves some holes.
_SCANNER = Faults(1 / 0.7**2, 0.3, 0, 0, 0, False, 15, 0, 0, 0.25, 0)
# The rows and columns of the full circle's first frame that hold the face.
_FIRST_FACE = np.s_[150:200, 290:350]


class Frame(NamedTuple):
    """A depth image and its truth."""

    depth: np.ndarray
    camera: face_rw.Intrinsics
    marks: np.ndarray  #: (3, 3) metres: nose tip, right and left inner eye corner; NaN where unknown
    seen: np.ndarray  #: (3,) whether each is known to be in view


def scene(data: Path, name: str) -> tuple[np.ndarray, face_rw.Intrinsics]:
    """Return a real scene and its camera."""
    cameras = json.loads((data / 'scenes' / 'intrinsics.json').read_text())
    return cv2.imread(str(data / 'scenes' / name), cv2.IMREAD_UNCHANGED), face_rw.Intrinsics(**cameras[name])


@cache
def kinect_heads(data: Path) -> list[Frame]:
    """Return the Kinect v2 head crops."""
    return [
        Frame(depth, face_rw.Intrinsics(*camera), marks, marks[:, 2] > 0)
        for depth, camera, marks in datasets.kinect_heads(data)
    ]


@cache
def empty_scenes(data: Path) -> list[Frame]:
    """Return the real scenes with no face."""
    paths = datasets.files(data, 'scenes/no_face_*.png')
    return [Frame(*scene(data, path.name), np.full((3, 3), np.nan), np.zeros(3, bool)) for path in paths]


@cache
def full_circle(data: Path) -> list[Frame]:
    """Return a person turning a full circle. The nose counts as in view up to 90° of turn.

    It is the face's nearest point in the first frame, carried to the others by the set's camera poses.
    """
    frames, camera, nose = [], face_rw.Intrinsics(525, 525, 320, 240), None
    for path in datasets.files(data, 'full_circle/*_depth.png'):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        pose = cv2.FileStorage(str(path).replace('_depth.png', '_camera.xml'), cv2.FILE_STORAGE_READ)
        turn, shift = pose.getNode('R').mat(), pose.getNode('t').mat().ravel()
        if nose is None:
            face = np.zeros_like(depth)
            face[_FIRST_FACE] = depth[_FIRST_FACE]
            nose = turn @ nearest_point(face, camera) + shift
        marks = np.vstack([(nose - shift) @ turn, np.full((2, 3), np.nan)])
        frames.append(Frame(depth, camera, marks, np.array([turn[2, 2] > 0, False, False])))
    return frames


def hard_scenes(data: Path, count: int) -> list[Frame]:
    """Return new scenes of the kind that training uses: any pose, range and sensor, with hands and clutter."""
    model, rng = Heads(data), np.random.default_rng(2028)
    return [
        Frame(
            each.depth,
            face_rw.Intrinsics(*each.camera),
            each.marks if each.facing < 180 else np.full((3, 3), np.nan),
            each.seen & (each.facing < FACING_UP_TO),
        )
        for each in (random_scene(model, rng) for _ in range(count))
    ]


def nearest_point(depth: np.ndarray, camera: face_rw.Intrinsics) -> np.ndarray:
    """Return the (3,) point of a uint16 image that has the least depth, in metres."""
    row, column = np.unravel_index(np.where(depth > 0, depth, 65535).argmin(), depth.shape)
    return camera.rays(np.array([column, row])) * depth[row, column] / 1000


class Studio:
    """Frames real scans, and model heads drawn with another seed than those of training."""

    def __init__(self, data: Path, scanner: bool = False) -> None:
        self.model, self.rng, self.scanner = Heads(data), np.random.default_rng(2027), scanner
        demo, rvcg = (
            trimesh.load_mesh(data / 'scans' / 'DemoFace_10K.obj', process=False),
            np.load(data / 'scans' / 'rvcg_humface.npz'),
        )
        scans = (
            (demo.vertices, demo.faces, np.loadtxt(data / 'scans' / 'DemoFaceLandmarks.csv', delimiter=',')[[2, 0, 1]]),
            (rvcg['vertices'], rvcg['triangles'], rvcg['landmarks'][[4, 1, 2]]),
        )
        self.scans = [
            (
                Mesh(np.array(vertices, float), np.array(triangles, np.int32)),
                marks[[0, *(1 + np.argsort(marks[1:, 0]))]],
            )
            for vertices, triangles, marks in scans
        ]

    def render(
        self, angles: np.ndarray, scan: int | None = None, glasses: bool = False, distance: float = 700
    ) -> Frame:
        """Return a head before a wall, seen by a Kinect v1, or with no hair by a scanner."""
        rng, turn = self.rng, FACING @ head_turn(*angles)
        if scan is None:
            vertices = self.model.shape(rng)
            solid, marks, outline = (
                [Mesh(vertices, self.model.triangles)] if self.scanner else self.model.with_hair(vertices, rng),
                self.model.marks(vertices),
                vertices[self.model.landmarks],
            )
        else:
            solid, marks = [self.scans[scan][0]], self.scans[scan][1]
            outline = (
                self.model.mean[self.model.landmarks]
                + marks[1:].mean(0)
                - self.model.marks(self.model.mean)[1:].mean(0)
            )
        shift = np.array([*rng.normal(0, 15, 2), distance]) - turn @ (marks[0] - [0, 0, 60])
        solid, marks = [part.moved(turn, shift) for part in solid], marks @ turn.T + shift
        if scan is None:
            solid += [part.moved(FACING @ head_turn(angles[0] * 0.7, 0, 0), shift) for part in heads.shoulders(rng)]
        corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * 3000.0 + [0, 0, distance + 800]
        solid.append(Mesh(corners, np.array([[0, 1, 2], [0, 2, 3]], np.int32)))
        worn = [part.moved(turn, shift) for part in heads.glasses(outline, rng)] if glasses else []
        camera = face_rw.Intrinsics(525, 525, 199.5, 199.5)
        return Frame(
            sense(solid + worn, np.array(camera), (400, 400), _SCANNER if self.scanner else Faults(), rng),
            camera,
            marks / 1000,
            np.r_[True, in_view(solid, marks[1:])],
        )

    def posed(self, name: str, count: int, glasses: bool = False) -> list[Frame]:
        """Return heads in one of the paper's poses. The first fifth are the real scans."""
        low, high = np.transpose(POSES[name][:3])
        return [
            self.render(self.rng.uniform(low, high), k % 2 if k < count // 5 else None, glasses or name == 'Glasses')
            for k in range(count)
        ]


class Outcome(NamedTuple):
    """What a locator made of some frames."""

    errors: np.ndarray  #: (n, 3) mm from the best head's points to the marks; infinite where none is reported
    seen: np.ndarray  #: (n, 3) whether each mark is in view
    false: int  #: heads that are nobody's

    @property
    def nose(self) -> np.ndarray:
        """The errors of the nose tips that are in view."""
        return self.errors[:, 0][self.seen[:, 0]]

    @property
    def eyes(self) -> np.ndarray:
        """The errors of the eye corners that are in view."""
        return self.errors[:, 1:][self.seen[:, 1:]]

    @property
    def hidden_reported(self) -> np.ndarray:
        """For each hidden corner of a face whose nose is in view, whether it was reported all the same."""
        return np.isfinite(self.errors[:, 1:][~self.seen[:, 1:] & self.seen[:, :1]])


def outcome(pipeline: face_rw.Pipeline, frames: list[Frame], rate: float | None = None) -> Outcome:
    """Run a pipeline on stills, or on video at a rate. A head is false if its points are over 4 cm from the truth."""
    errors, false = np.full((len(frames), 3), np.inf), 0
    for k, (depth, camera, marks, _) in enumerate(frames):
        people = pipeline.process_depth(depth, rate and k / rate, camera)
        for rank, head in enumerate(person.head for person in people):
            gaps = [np.inf if at is None else 1000 * np.linalg.norm(at - mark) for at, mark in zip(head.points, marks)]
            false += not any(gap < 40 for gap in gaps)
            if not rank:
                errors[k] = gaps
    return Outcome(errors, np.array([frame.seen for frame in frames]), false)
