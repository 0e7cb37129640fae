"""Trains the three depth networks on rendered scenes. The shape maps choose what they must tell from a nose."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.finding import nose_peaks
from face_rw.depth.matching import USUAL_DIVISOR
from face_rw.depth.patch import RangeImage, height_patch
from face_rw.depth.proposals import PROPOSAL_RADIUS, propose
from face_rw.depth.raster import rasterise
from face_rw.depth.refinement import (
    CLOSE_UP,
    DOWN_IN_PATCH,
    FACE,
    LOGIT,
    OVERVIEW,
    TO_NOSE,
    VECTORS,
    VERIFIER,
    VISIBILITY,
    PatchNetwork,
    guess_heads,
    network_input,
)
from face_rw.depth.synthetic import GRID_MM, NOSE_CELL
from face_rw.jit import kernel
from training.fitting import fit
from training.heads import Heads, Mesh
from training.job import Job
from training.networks import Network, conv, dense
from training.quantise import packed, save
from training.scenes import AVERTED, FACING_UP_TO, Scene, random_scene

_SCENES = 44_000
# The close-up's steps. The other two networks take half.
_STEPS = 24_000
# Batches of a lesson that set the ranges of its 8-bit network.
_CALIBRATION_BATCHES = 24
# How far off each network's patch is centred, in metres, in the steady samples and in the others.
_MISSES = {OVERVIEW: (0.02, 0.012), VERIFIER: (0.006, 0.012), CLOSE_UP: (0.002, 0.0065)}
# In metres: a candidate this far from a nose is a decoy, and stays one if the verifier leaves it past the second.
_DECOY_GAP = 0.045
_VERIFIED_GAP = 0.035
# The close-up learns from this many of the decoys that fool the verifier most.
_HARD_DECOYS = 60_000


def _scenes(data: Path, work: Path, count: int) -> list[Scene]:
    """Return the scenes, rendering them on the first call."""
    if not (work / 'scenes.npz').exists():
        model, rng = Heads(data), np.random.default_rng(3)
        depths, *truth = zip(*(random_scene(model, rng) for _ in range(count)))
        np.save(work / 'scene_pixels.npy', np.concatenate([depth.ravel() for depth in depths]))
        np.savez(work / 'scenes.npz', [len(depth) for depth in depths], *truth)
    sides, *truth = np.load(work / 'scenes.npz').values()
    pixels = np.split(np.asarray(np.load(work / 'scene_pixels.npy', mmap_mode='r')), np.cumsum(sides**2)[:-1])
    return [Scene(depth.reshape(side, side), *rest) for depth, side, *rest in zip(pixels, sides, *truth)]


def _decoys(scenes: list[Scene], rng: np.random.Generator) -> np.ndarray:
    """Return (n, 7): the scene, place and a downward direction of candidates that are no nose."""
    rows = []
    for index, scene in enumerate(scenes):
        image = scene.image
        found = nose_peaks(image, rng.permutation(propose(image))[:4], PROPOSAL_RADIUS, USUAL_DIVISOR, 40)
        if scene.facing < AVERTED:
            found = found[np.linalg.norm(found - scene.marks[0], axis=1) > _DECOY_GAP]
        found = rng.permutation(found)[:16]
        rows.append(np.c_[np.full(len(found), index), found, np.tile(DOWN, (len(found), 1))])
    return np.concatenate(rows)


@kernel
def _view(
    depth: np.ndarray,
    camera: np.ndarray,
    centre: np.ndarray,
    down: np.ndarray,
    roll: float,
    mirrored: bool,
    side: int,
    spacing: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a network's input, rolled and perhaps mirrored, and its frame."""
    frame = look_at(centre, down)
    frame = look_at(centre, np.cos(roll) * frame[1] + np.sin(roll) * frame[0])
    if mirrored:
        frame[0] *= -1
    image = RangeImage(depth * np.float32(0.001), camera)
    return network_input(height_patch(image, centre, frame, side, side, spacing), spacing), frame


@dataclass
class _Lesson:
    """Batches of faces, each from a start near its nose, and of decoys.

    A decoy that fools the network is shown more often.
    """

    scenes: list[Scene]
    starts: list[tuple[Scene, np.ndarray]]
    decoys: np.ndarray  #: as ``_decoys`` gives them
    network: Network
    stage: PatchNetwork
    rng: np.random.Generator
    calibration_batches: int

    def __post_init__(self) -> None:
        self._close = self.stage is CLOSE_UP
        self._hardness = np.full(len(self.decoys), 0.05)

    def _view(
        self, scene: Scene, centre: np.ndarray, down: np.ndarray, roll: float, mirrored: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return _view(scene.depth, scene.camera, centre, down, roll, mirrored, self.stage.side, self.stage.spacing)

    def _face(self, scene: Scene, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an input, and its truth as the close-up's outputs are laid out."""
        rng = self.rng
        mirrored, steady = rng.random() < 0.5, rng.random() < 0.6
        centre = start + rng.normal(0, _MISSES[self.stage][not steady], 3)
        if self._close:
            roll = rng.normal(0, 0.08 if steady else 0.3)
        else:
            roll = rng.normal(0, 0.4) if steady else rng.uniform(0, 2 * np.pi)
        window, frame = self._view(scene, centre, scene.axes[1], roll, mirrored)
        order = [0, 2, 1] if mirrored else [0, 1, 2]
        return window, np.r_[(np.r_[scene.marks[order] - centre, scene.axes] @ frame.T).ravel(), scene.seen[order]]

    def _decoy(self, row: np.ndarray) -> np.ndarray:
        rng = self.rng
        centre, roll = row[1:4] + rng.normal(0, 0.002, 3), rng.normal(0, 0.25 if self._close else 1.0)
        return self._view(self.scenes[int(row[0])], centre, row[4:], roll, rng.random() < 0.5)[0]

    def calibration(self) -> np.ndarray:
        """Return inputs of every kind, for quantising the network."""
        return np.concatenate([self._batch()[0] for _ in range(self.calibration_batches)])

    def _batch(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inputs, faces first; the faces' truth; and which decoys follow them."""
        rng, (faces, decoys) = self.rng, (104, 24) if self._close else (64, 64)
        windows, truth = zip(*(self._face(*self.starts[i]) for i in rng.integers(len(self.starts), size=faces)))
        pool = rng.integers(len(self.decoys), size=40 * decoys)
        picked = rng.choice(pool, decoys, p=self._hardness[pool] / self._hardness[pool].sum())
        return np.array([*windows, *map(self._decoy, self.decoys[picked])]), np.array(truth, np.float32), picked

    def __call__(self) -> dict[str, torch.Tensor]:
        windows, truth, picked = self._batch()
        out, target, count = self.network(torch.from_numpy(windows))[0], torch.from_numpy(truth), len(truth)
        logits, face = out[:, FACE if self._close else LOGIT], out[:count]
        self._hardness[picked] = logits[count:].detach().sigmoid().numpy() + 0.01
        losses = {
            'missed': functional.softplus(-logits[:count]).mean(),
            'false': functional.softplus(logits[count:]).mean(),
        }
        # The ways to the three points, and the axes out of the face and down it.
        vectors, seen = target[:, VECTORS].view(-1, 5, 3), target[:, VISIBILITY]
        if not self._close:
            return {
                **losses,
                'nose': 0.7 / self.stage.spacing * (face[:, TO_NOSE] - vectors[:, 0]).norm(dim=1).mean(),
                'down': (face[:, DOWN_IN_PATCH] - functional.normalize(vectors[:, 4, :2])).norm(dim=1).mean(),
            }
        error = (face[:, VECTORS].view(-1, 5, 3) - vectors).norm(dim=2)
        weighted = 500 * error[:, :3] * (0.25 + 0.75 * seen)
        return {
            **losses,
            'nose': weighted[:, 0].mean(),
            'eyes': weighted[:, 1:].mean(),
            'axes': 4 * error[:, 3:].mean(),
            'seen': 3 * functional.binary_cross_entropy_with_logits(face[:, VISIBILITY], seen),
        }


def _surviving(scenes: list[Scene], decoys: np.ndarray, lesson: _Lesson) -> np.ndarray:
    """Return the decoys that the verifier likes best, moved and turned as it says."""
    network = packed(lesson.network, lesson.calibration())
    groups = np.split(decoys, np.flatnonzero(np.diff(decoys[:, 0])) + 1)
    guesses = [
        guess
        for rows in groups
        for guess in guess_heads(scenes[int(rows[0, 0])].image, rows[:, 1:4].copy(), VERIFIER, network)
    ]
    places, downs, logits = map(np.array, zip(*guesses))
    index = decoys[:, 0].astype(int)
    noses = np.array([scene.marks[0] for scene in scenes])[index]
    facing = np.array([scene.facing for scene in scenes])[index]
    wrong = (facing > AVERTED) | (np.linalg.norm(places - noses, axis=1) > _VERIFIED_GAP)
    return np.c_[index, places, downs][np.argsort(-np.where(wrong, logits, -np.inf))[:_HARD_DECOYS]]


def _mean_surface(model: Heads) -> dict[str, np.ndarray]:
    """Return the mean head's front as heights in mm on a grid centred on the nose tip, and its three marks."""
    marks = model.marks(model.mean)
    head = Mesh((model.mean - marks[0]) * [1, -1, -1], model.triangles)
    heights = np.full((2 * NOSE_CELL[1] + 1, 2 * NOSE_CELL[0] + 1, 1), np.inf, np.float32)
    rasterise(head.vertices * [1 / GRID_MM, 1 / GRID_MM, 1] + [*NOSE_CELL, 0], head.triangles, heights)
    return {'mean_surface': heights[..., 0].astype(np.float16), 'mean_marks': (marks - marks[0]) * [1, -1, -1] / 1000}


def _overview(scenes: list[Scene], work: Path, steps: int, batches: int) -> _Lesson:
    """Return the finished lesson of the network that tells which proposals hold a face, and about where its nose is."""
    rng = np.random.default_rng(6)
    torch.manual_seed(6)
    starts, decoys = [], []
    for index, scene in enumerate(scenes):
        centres = propose(scene.image)
        offsets = centres - scene.marks[0]
        if scene.facing < FACING_UP_TO and scene.seen[0]:
            near = centres[(np.hypot(*offsets[:, :2].T) < 0.125) & (np.abs(offsets[:, 2]) < 0.14)]
            starts += [(scene, start) for start in (scene.marks[0], *rng.permutation(near)[:2])]
        far = centres[np.linalg.norm(offsets, axis=1) > 0.22] if scene.facing < AVERTED else centres
        decoys += [np.r_[index, centre, DOWN] for centre in far]
    network = Network(
        (OVERVIEW.side, OVERVIEW.side, 2),
        [
            conv(16, 6, 2, 2),
            conv(32, stride=2),
            conv(32, add=-1),
            conv(64, stride=2),
            dense(96),
            dense(6, relu=False),
        ],
        scales=[np.array([3, 0.05, 0.05, 0.03, 1, 1])],
    )
    lesson = _Lesson(scenes, starts, np.array(decoys), network, OVERVIEW, rng, batches)
    fit(nn.ModuleDict({'overview': network}), lesson, steps, work / 'depth_overview.pt')
    return lesson


def train(job: Job) -> None:
    """Write ``depth.npz``."""
    rng = np.random.default_rng(4)
    torch.manual_seed(4)
    data, work, steps = job.data, job.work, job.scaled(_STEPS)
    batches = job.scaled(_CALIBRATION_BATCHES, 1)
    scenes = _scenes(data, work, job.scaled(_SCENES, 40))
    faces = [scene for scene in scenes if scene.facing < FACING_UP_TO and scene.seen.any()]
    decoys = _decoys(scenes, rng)
    first = Network(
        (VERIFIER.side, VERIFIER.side, 2),
        [
            conv(16, 6, 2, 2),
            conv(32, stride=2),
            conv(32, add=-1),
            conv(48, stride=2),
            conv(64, stride=2),
            dense(96),
            dense(6, relu=False),
        ],
        scales=[np.array([3, 0.01, 0.01, 0.01, 1, 1])],
    )
    verifying = _Lesson(
        scenes, [(scene, scene.marks[0]) for scene in faces if scene.seen[0]], decoys, first, VERIFIER, rng, batches
    )
    fit(nn.ModuleDict({'verifier': first}), verifying, steps // 2, work / 'depth_verifier.pt')
    second = Network(
        (CLOSE_UP.side, CLOSE_UP.side, 2),
        [
            conv(32, 12, 4, 4),
            conv(32, add=-1),
            conv(64, stride=2),
            conv(64, add=-1),
            conv(96, stride=2),
            conv(96, add=-1),
            dense(160),
            dense(19, relu=False),
        ],
        [np.r_[0, 0, 0, -0.01, -0.03, 0.03, 0.01, -0.03, 0.03, 0, 0, -0.7, 0, 1, 0, np.zeros(4)]],
        [np.r_[np.full(3, 0.005), np.full(6, 0.012), np.full(6, 0.4), np.full(4, 3)]],
    )
    lesson = _Lesson(
        scenes,
        [(scene, scene.marks[0]) for scene in faces],
        _surviving(scenes, decoys, verifying),
        second,
        CLOSE_UP,
        rng,
        batches,
    )
    fit(nn.ModuleDict({'close_up': second}), lesson, steps, work / 'depth_close_up.pt')
    lessons = {'overview': _overview(scenes, work, steps // 2, batches), 'verifier': verifying, 'close_up': lesson}
    networks = {name: each.network for name, each in lessons.items()}
    calibration = {name: each.calibration() for name, each in lessons.items()}
    save(
        job.models / 'depth.npz',
        networks,
        calibration,
        fine=networks,
        all_fine=['close_up'],
        **_mean_surface(Heads(data)),
    )
