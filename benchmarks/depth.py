"""How exact the depth pipeline is: on real frames, by pose, by radius, by distance, and on scenes with no face."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import trimesh

import face_rw
from benchmarks import datasets
from benchmarks.report import Table, percent, verdict
from face_rw.depth import search
from face_rw.depth.candidates import PIECE
from face_rw.depth.patch import RangeImage
from face_rw.depth.proposals import propose
from face_rw.nn.network import model_file
from training import heads
from training.heads import Heads, Mesh
from training.scenes import FACING, head_turn
from training.sensor import Faults, in_view, sense

# The rows of the paper's Table 3: ranges of yaw, pitch and roll in degrees, and its nose tip rate.
_POSES = {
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


class Render(NamedTuple):
    """A depth image, and its three marks in metres with whether each is in view."""

    depth: np.ndarray
    camera: face_rw.Intrinsics
    marks: np.ndarray
    seen: np.ndarray


def scene(data: Path, name: str) -> tuple[np.ndarray, face_rw.Intrinsics]:
    """Return a real scene and its camera."""
    cameras = json.loads((data / 'scenes' / 'intrinsics.json').read_text())
    return cv2.imread(str(data / 'scenes' / name), cv2.IMREAD_UNCHANGED), face_rw.Intrinsics(**cameras[name])


class Studio:
    """Renders real scans, and model heads drawn with another seed than those of training."""

    def __init__(self, data: Path) -> None:
        self.model, self.rng = Heads(data), np.random.default_rng(2027)
        demo, rvcg = (
            trimesh.load(data / 'scans' / 'DemoFace_10K.obj', process=False),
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
    ) -> Render:
        """Return a head before a wall, seen by a Kinect v1."""
        rng, turn = self.rng, FACING @ head_turn(*angles)
        if scan is None:
            vertices = self.model.shape(rng)
            solid, marks, outline = (
                self.model.with_hair(vertices, rng),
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
        return Render(
            sense(solid + worn, np.array(camera), (400, 400), Faults(), rng),
            camera,
            marks / 1000,
            in_view(solid, marks),
        )


def _errors(found: list[face_rw.Head], marks: np.ndarray) -> np.ndarray:
    """Return the best head's three errors in mm; infinity for a point that is not reported."""
    points = found[0].points if found else (None,) * 3
    return np.array(
        [np.inf if point is None else 1000 * np.linalg.norm(point - mark) for point, mark in zip(points, marks)]
    )


def _nearest_point_error(depth: np.ndarray, camera: face_rw.Intrinsics, nose: np.ndarray) -> float:
    row, column = np.unravel_index(np.where(depth > 0, depth, 65535).argmin(), depth.shape)
    return float(np.linalg.norm(camera.rays(np.array([[column, row]]))[0] * depth[row, column] - 1000 * nose))


def real_frames(data: Path) -> Iterator[Table]:
    """Kinect v2 heads, and scenes with no face."""
    locator = face_rw.DepthLocator()
    frames = [(depth, face_rw.Intrinsics(*camera), marks) for depth, camera, marks in datasets.kinect_heads(data)]
    errors = np.array([_errors(locator.from_depth(depth, camera), marks) for depth, camera, marks in frames])
    nose, eyes = errors[:, 0], errors[:, 1:][np.array([marks[1:, 2] > 0 for *_, marks in frames])]
    nearest = np.array([_nearest_point_error(depth, camera, marks[0]) for depth, camera, marks in frames])
    table = Table(
        'Real depth frames',
        f"""{len(frames)} Kinect v2 head crops of 11 people, from depth alone. A label is lifted with the depth
        at its pixel, taking fx = fy = 365 and the crop's centre. A miss counts against. The baseline is the paper's:
        the nearest point.""",
        ['Measure', 'face_rw', 'Nearest point', 'Target'],
    )
    table.add('Nose tip, median mm', np.median(nose), np.median(nearest), verdict('≤ 3.5', np.median(nose) <= 3.5))
    table.add(
        'Nose tip within 10 mm, %',
        percent(nose <= 10),
        percent(nearest <= 10),
        verdict('≥ 97', percent(nose <= 10) >= 97),
    )
    table.add('Nose tip within 20 mm, %', percent(nose <= 20), percent(nearest <= 20), '')
    table.add('Eye corners, median mm', np.median(eyes), 'none', verdict('≤ 4.5', np.median(eyes) <= 4.5))
    table.add('Eye corners within 10 mm, %', percent(eyes <= 10), 'none', verdict('≥ 95', percent(eyes <= 10) >= 95))
    empty = datasets.files(data, 'scenes/no_face_*.png')
    false = sum(len(locator.from_depth(*scene(data, path.name))) for path in empty)
    table.add(f'False heads in {len(empty)} scenes with no face', false, 'one a scene', verdict('none', not false))
    yield table


def poses(data: Path) -> Iterator[Table]:
    """The paper's Table 3, and its study of the radius."""
    studio, locator = Studio(data), face_rw.DepthLocator()
    table = Table(
        'Depth by pose',
        """Each row has 100 renders at 0.7 m with a Kinect v1's noise: 80 model heads with hair, shoulders and
        expressions, and 10 of each of two real scans. Rates are per cent within 10 mm. The paper's rates come from
        other data (its own
        scans), under a threshold that has no unit, so they are a mark to pass and not a comparison. The model heads are
        new draws
        from the model that training used.""",
        [
            'Pose',
            'Nose',
            'Nose, real scans',
            'Nose, 20 mm',
            'Nearest point',
            'Paper',
            'Eyes in view',
            'Hidden eyes reported',
            'Target',
        ],
    )
    everything, eyes = [], {False: np.empty((0, 2)), True: np.empty((0, 2))}
    for name, (*ranges, paper) in _POSES.items():
        renders = [
            studio.render(studio.rng.uniform(*np.transpose(ranges)), k % 2 if k < 20 else None, name == 'Glasses')
            for k in range(100)
        ]
        errors, seen = (
            np.array([_errors(locator.from_depth(r.depth, r.camera), r.marks) for r in renders]),
            np.array([r.seen[1:] for r in renders]),
        )
        nose, least = percent(errors[:, 0] <= 10), max(paper, 92 * ('80' in name))
        table.add(
            name,
            nose,
            percent(errors[:20, 0] <= 10),
            percent(errors[:, 0] <= 20),
            percent([_nearest_point_error(r.depth, r.camera, r.marks[0]) <= 10 for r in renders]),
            paper,
            f'{(errors[:, 1:][seen] <= 10).sum()} of {seen.sum()}',
            f'{np.isfinite(errors[:, 1:][~seen]).sum()} of {(~seen).sum()}',
            verdict(f'> {least:g}', nose > least),
        )
        eyes[name == 'Glasses'] = np.r_[eyes[name == 'Glasses'], np.c_[errors[:, 1:].ravel(), seen.ravel()]]
        everything += renders[::3]
    yield table
    worn = [
        studio.render(studio.rng.uniform(*np.transpose(pose[:3])), k % 2 if k < 8 else None, True)
        for pose in _POSES.values()
        for k in range(40)
    ]
    eyes[True] = np.array(
        [pair for r in worn for pair in zip(_errors(locator.from_depth(r.depth, r.camera), r.marks)[1:], r.seen[1:])]
    )
    table = Table(
        'Eye corners over all poses',
        'The same renders, and 40 more for each pose with glasses. Glasses do not count as hiding a corner.',
        ['Glasses', 'In view, within 10 mm, %', 'Hidden but reported, %'],
    )
    for glasses, least in ((False, 90), (True, 80)):
        error, shown = eyes[glasses][:, 0], eyes[glasses][:, 1] > 0
        found, false = percent(error[shown] <= 10), percent(np.isfinite(error[~shown]))
        table.add(
            'With' if glasses else 'Without',
            verdict(f'{found:.1f}, ≥ {least}', found >= least),
            verdict(f'{false:.1f}, ≤ 5', false <= 5),
        )
    yield table
    yield _radii(everything)


def _radii(renders: list[Render]) -> Table:
    table = Table(
        "The shape map's radius",
        """A third of the renders above; per cent of noses found. "Maps alone" takes the candidate whose
        map has the highest margin, with no network after it.""",
        ['Radius', 'Maps alone, 10 mm', 'Maps alone, 20 mm', 'Whole pipeline, 10 mm'],
    )
    model = model_file('depth')
    for maps, divisor in zip(model['nose_maps'], search.DIVISORS):
        locator, alone = face_rw.DepthLocator(radius_divisor=divisor), np.full(len(renders), np.inf)
        for k, render in enumerate(renders):
            image = RangeImage(render.depth * np.float32(0.001), np.array(render.camera, float))
            found = search.scored(image, propose(image), PIECE, model['nose_svm'], maps, float(divisor))
            if len(found):
                alone[k] = 1000 * np.linalg.norm(found[found[:, 4].argmax(), :3] - render.marks[0])
        table.add(
            f'L/{divisor}',
            percent(alone <= 10),
            percent(alone <= 20),
            percent([_errors(locator.from_depth(r.depth, r.camera), r.marks)[0] <= 10 for r in renders]),
        )
    return table


def reach(data: Path) -> Iterator[Table]:
    """How far off a head can be."""
    studio, locator = Studio(data), face_rw.DepthLocator()
    table = Table(
        'Reach',
        "60 model heads at each distance, turned up to 45°, with a Kinect v1's noise and 525 px focal length.",
        ['Distance, m', 'Nose within 10 mm, %', 'Nose within 20 mm, %', 'Reported, but farther off, %'],
    )
    for distance in (400, 700, 1000, 1500, 2000, 2500, 3000):
        renders = [studio.render(studio.rng.uniform(-1, 1, 3) * [45, 15, 10], distance=distance) for _ in range(60)]
        nose = np.array([_errors(locator.from_depth(r.depth, r.camera), r.marks)[0] for r in renders])
        table.add(distance / 1000, percent(nose <= 10), percent(nose <= 20), percent(np.isfinite(nose) & (nose > 20)))
    yield table
