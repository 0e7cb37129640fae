"""Trains the depth model on rendered scenes: the SVMs, the shape maps, and the three networks."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from torch import nn
from torch.nn import functional

from face_rw.depth import search
from face_rw.depth.candidates import DOWN, MOST_CURVEDNESS, PIECE, candidates, surface
from face_rw.depth.patch import aim, cut
from face_rw.depth.proposals import propose
from face_rw.depth.refinement import CLOSE_UP, GLANCE, OVERVIEW, network_input
from face_rw.depth.shape_map import map_at, standardised
from face_rw.nn.jit import kernel
from face_rw.nn.network import pack
from training.fitting import fit
from training.heads import Heads, Mesh
from training.networks import Network, conv, dense
from training.quantise import save
from training.raster import rasterise
from training.scenes import Scene, random_scene

_SCENES, _GRID = 44_000, 96
# A face counts up to this many degrees from the camera, and must be refused past the second.
_FACING, _AVERTED = 102, 114
_PARTS = {'nose': (0,), 'eye': (1, 2)}


def _scenes(data: Path, work: Path) -> list[Scene]:
    """Return the scenes, rendering them on the first call."""
    if not (work / 'scenes.npz').exists():
        model, rng = Heads(data), np.random.default_rng(3)
        depths, *truth = zip(*(random_scene(model, rng) for _ in range(_SCENES)))
        np.save(work / 'scene_pixels.npy', np.concatenate([depth.ravel() for depth in depths]))
        np.savez(work / 'scenes.npz', [len(depth) for depth in depths], *truth)
    sides, *truth = np.load(work / 'scenes.npz').values()
    pixels = np.split(np.asarray(np.load(work / 'scene_pixels.npy', mmap_mode='r')), np.cumsum(sides**2)[:-1])
    return [Scene(depth.reshape(side, side), *rest) for depth, side, *rest in zip(pixels, sides, *truth)]


def _svm(faces: list[Scene], marks: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the decision values, on a grid of S and C, of an SVM that tells a landmark from the rest of a head."""
    near, rest = [], []
    for scene in faces[:2500]:
        mark = rng.choice(marks)
        shape = surface(scene.image, scene.marks[mark], 31)[2][..., :2]
        middle = shape[14:17, 14:17].reshape(-1, 2)
        if scene.seen[mark] and middle[:, 1].any():
            near.append(middle[np.argmax(middle[:, 0] * middle[:, 1] * (-1 if mark else 1))])
            rest.append(rng.choice(shape[shape[..., 1] > 0]))
    # A landmark that is lost here is lost for good, while a false candidate only costs time.
    svm = SVC(gamma=6, class_weight={0: 1, 1: 6}).fit(
        np.r_[near, rest] / [1, MOST_CURVEDNESS / 2], np.repeat([1, 0], len(near))
    )
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, _GRID), np.linspace(0, 2, _GRID), indexing='ij'), -1)
    return svm.decision_function(grid.reshape(-1, 2)).reshape(_GRID, _GRID).astype(np.float32)


def _maps(faces: list[Scene], marks: tuple[int, ...], svm: np.ndarray, divisor: float) -> tuple[np.ndarray, float]:
    """Return a landmark's maps for several views and those of its look-alikes, and the margin that 99 % reach."""
    right, wrong = [], []
    for count, scene in enumerate(faces[:6000]):
        image = scene.image
        for mark in np.array(marks)[scene.seen[list(marks)]]:
            found = candidates(image, scene.marks[mark], PIECE if count < 600 else search.EYE_SQUARE, svm)
            gaps = np.linalg.norm(found[:, None, :3] - scene.marks[list(marks)], axis=2).min(1)
            maps = np.array(
                [standardised(map_at(image, row[:3], aim(row[:3], DOWN), row[3:], divisor)) for row in found]
            )
            right += list(maps[np.argsort(gaps)[:1]][np.sort(gaps)[:1] < 0.016])
            wrong += list(maps[gaps > 0.04])
    views, others = (
        np.array(
            [
                standardised(centre)
                for centre in KMeans(count, n_init=2, random_state=0).fit(maps).cluster_centers_.astype('f4')
            ]
        )
        for maps, count in ((right, search.VIEWS), (wrong, 3 * search.VIEWS))
    )
    return np.r_[views, others], np.percentile((right @ views.T).max(1) - (right @ others.T).max(1), 1)


def _paper_model(faces: list[Scene], rng: np.random.Generator) -> dict[str, np.ndarray]:
    model = {}
    for part, marks in _PARTS.items():
        model[f'{part}_svm'] = svm = _svm(faces, marks, rng)
        views, least = zip(*(_maps(faces, marks, svm, float(divisor)) for divisor in search.DIVISORS))
        model[f'{part}_maps'] = np.array(views)
        if part == 'nose':
            model['nose_threshold'] = np.array(least)
    return model


def _decoys(scenes: list[Scene], model: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return (n, 7): the scene, place and a downward direction of candidates that are no nose."""
    rows = []
    for index, scene in enumerate(scenes):
        image = scene.image
        found = search.scored(
            image, rng.permutation(propose(image))[:4], PIECE, model['nose_svm'], model['nose_maps'][1], 6.0
        )
        found = found[found[:, 4] > model['nose_threshold'][1], :3]
        if scene.facing < _AVERTED:
            found = found[np.linalg.norm(found - scene.marks[0], axis=1) > 0.045]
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
    frame = aim(centre, down)
    frame = aim(centre, np.cos(roll) * frame[1] + np.sin(roll) * frame[0])
    if mirrored:
        frame[0] *= -1
    return network_input(cut((depth * np.float32(0.001), camera), centre, frame, side, side, spacing), spacing), frame


class _Stage(NamedTuple):
    """What a network sees, and how far off its patch may be centred, in metres, when all goes well and when not."""

    side: int
    spacing: float
    misses: tuple[float, float]


_OVERVIEW = _Stage(OVERVIEW.side, OVERVIEW.spacing, (0.02, 0.012))
_GLANCE = _Stage(GLANCE.side, GLANCE.spacing, (0.006, 0.012))
_CLOSE_UP = _Stage(CLOSE_UP.side, CLOSE_UP.spacing, (0.002, 0.0065))


class _Lesson:
    """Batches of faces, each from a start near its nose, and of decoys.

    A decoy that fools the network is shown more often.
    """

    def __init__(
        self,
        scenes: list[Scene],
        starts: list[tuple[Scene, np.ndarray]],
        decoys: np.ndarray,
        network: Network,
        stage: _Stage,
        rng: np.random.Generator,
    ) -> None:
        self.scenes, self.starts, self.decoys, self.network, self.stage, self.rng = (
            scenes,
            starts,
            decoys,
            network,
            stage,
            rng,
        )
        self.close, self.size = stage is _CLOSE_UP, stage[:2]
        self.hardness = np.full(len(decoys), 0.05)

    def _face(self, scene: Scene, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng = self.rng
        mirrored, steady = rng.random() < 0.5, rng.random() < 0.6
        centre = start + rng.normal(0, self.stage.misses[not steady], 3)
        roll = (
            rng.normal(0, 0.08 if steady else 0.3)
            if self.close
            else rng.normal(0, 0.4)
            if steady
            else rng.uniform(0, 2 * np.pi)
        )
        window, frame = _view(scene.depth, scene.camera, centre, scene.axes[1], roll, mirrored, *self.size)
        order = [0, 2, 1] if mirrored else [0, 1, 2]
        return window, np.r_[(np.r_[scene.marks[order] - centre, scene.axes] @ frame.T).ravel(), scene.seen[order]]

    def __call__(self) -> dict[str, torch.Tensor]:
        rng, count, others = self.rng, *((104, 24) if self.close else (64, 64))
        windows, truth = map(
            list, zip(*(self._face(*self.starts[i]) for i in rng.integers(len(self.starts), size=count)))
        )
        pool = rng.integers(len(self.decoys), size=40 * others)
        picked = rng.choice(pool, others, p=self.hardness[pool] / self.hardness[pool].sum())
        for row in self.decoys[picked]:
            scene = self.scenes[int(row[0])]
            windows.append(
                _view(
                    scene.depth,
                    scene.camera,
                    row[1:4] + rng.normal(0, 0.002, 3),
                    row[4:],
                    rng.normal(0, 0.25 if self.close else 1.0),
                    rng.random() < 0.5,
                    *self.size,
                )[0]
            )
        out, target = (
            self.network(torch.from_numpy(np.array(windows)))[0],
            torch.tensor(np.array(truth), dtype=torch.float32),
        )
        odds, face = out[:, 18 if self.close else 0], out[:count]
        self.hardness[picked] = odds[count:].detach().sigmoid().numpy() + 0.01
        losses = {
            'missed': functional.softplus(-odds[:count]).mean(),
            'false': functional.softplus(odds[count:]).mean(),
        }
        if not self.close:
            return {
                **losses,
                'nose': 0.7 / self.stage.spacing * (face[:, 1:4] - target[:, :3]).norm(dim=1).mean(),
                'down': (face[:, 4:6] - functional.normalize(target[:, 12:14])).norm(dim=1).mean(),
            }
        error = (face[:, :15] - target[:, :15]).view(-1, 5, 3).norm(dim=2)
        weighted = 500 * error[:, :3] * (0.25 + 0.75 * target[:, 15:])
        return {
            **losses,
            'nose': weighted[:, 0].mean(),
            'eyes': weighted[:, 1:].mean(),
            'axes': 4 * error[:, 3:].mean(),
            'seen': 3 * functional.binary_cross_entropy_with_logits(face[:, 15:18], target[:, 15:]),
        }


def _surviving(scenes: list[Scene], decoys: np.ndarray, network: Network) -> np.ndarray:
    """Return the decoys that the first network likes best, moved and turned as it says."""
    packed = pack(network.arrays('n'), 'n')
    groups = np.split(decoys, np.flatnonzero(np.diff(decoys[:, 0])) + 1)
    looks = np.concatenate(
        [search.glance(scenes[int(rows[0, 0])].image, packed, rows[:, 1:4].copy(), *_GLANCE[:2]) for rows in groups]
    )
    index = decoys[:, 0].astype(int)
    noses, facing = (np.array([scene[field] for scene in scenes])[index] for field in (2, 5))
    wrong = (facing > _AVERTED) | (np.linalg.norm(looks[:, 1:4] - noses[:, 0], axis=1) > 0.035)
    return np.c_[index, looks[:, 1:]][np.argsort(-np.where(wrong, looks[:, 0], -np.inf))[:60_000]]


def _eye_rule(faces: list[Scene], network: Network, model: dict[str, np.ndarray]) -> np.ndarray:
    """Return the weights of the network's odds, the map's correlation and 1, in an eye corner's odds."""
    packed, evidence, right = pack(network.arrays('n'), 'n'), [], []
    for scene in faces:
        look = search.close_up(scene.image, packed, scene.marks[0], scene.axes[1], False)
        for k in (1, 2):
            evidence.append(
                [look[5, k], search.eye_correlation(scene.image, look[k], model['eye_svm'], model['eye_maps'][1], 6.0)]
            )
            right.append(scene.seen[k] and np.linalg.norm(look[k] - scene.marks[k]) < 0.01)
    rule = LogisticRegression().fit(evidence, right)
    return np.r_[rule.coef_[0], rule.intercept_]


def _mean_surface(model: Heads) -> dict[str, np.ndarray]:
    """Return the mean head's front as heights in mm on a 2 mm grid centred on the nose tip, and its three marks."""
    marks = model.marks(model.mean)
    head = Mesh((model.mean - marks[0]) * [1, -1, -1], model.triangles)
    heights = np.full((141, 101, 1), np.inf, np.float32)
    rasterise(head.vertices * [0.5, 0.5, 1] + [50, 70, 0], head.triangles, heights)
    return {'mean_surface': heights[..., 0].astype(np.float16), 'mean_marks': (marks - marks[0]) * [1, -1, -1] / 1000}


def _overview(scenes: list[Scene], work: Path, steps: int) -> Network:
    """Return the network that tells which pieces of a scene hold a face, and about where its nose is."""
    rng = np.random.default_rng(6)
    torch.manual_seed(6)
    starts, decoys = [], []
    for index, scene in enumerate(scenes):
        centres = propose(scene.image)
        offsets = centres - scene.marks[0]
        if scene.facing < _FACING and scene.seen[0]:
            near = centres[(np.hypot(*offsets[:, :2].T) < 0.125) & (np.abs(offsets[:, 2]) < 0.14)]
            starts += [(scene, start) for start in (scene.marks[0], *rng.permutation(near)[:2])]
        far = centres[np.linalg.norm(offsets, axis=1) > 0.22] if scene.facing < _AVERTED else centres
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
    fit(
        nn.ModuleDict({'overview': network}),
        _Lesson(scenes, starts, np.array(decoys), network, _OVERVIEW, rng),
        steps,
        work / 'depth_overview.pt',
    )
    return network


def train(data: Path, work: Path, models: Path, steps: int) -> None:
    """Write ``depth.npz``."""
    rng = np.random.default_rng(4)
    torch.manual_seed(4)
    scenes = _scenes(data, work)
    faces = [scene for scene in scenes if scene.facing < _FACING and scene.seen.any()]
    faces, spare = faces[:-1200], faces[-1200:]
    model = _paper_model(faces, rng)
    decoys = _decoys(scenes, model, rng)
    first = Network(
        (GLANCE.side, GLANCE.side, 2),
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
    lesson = _Lesson(scenes, [(scene, scene.marks[0]) for scene in faces if scene.seen[0]], decoys, first, _GLANCE, rng)
    fit(nn.ModuleDict({'glance': first}), lesson, steps // 2, work / 'depth_glance.pt')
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
        scenes, [(scene, scene.marks[0]) for scene in faces], _surviving(scenes, decoys, first), second, _CLOSE_UP, rng
    )
    fit(nn.ModuleDict({'close_up': second}), lesson, steps, work / 'depth_close_up.pt')
    save(
        models / 'depth.npz',
        nn.ModuleDict({'overview': _overview(scenes, work, steps // 2), 'glance': first, 'close_up': second}),
        **model,
        **_mean_surface(Heads(data)),
        eye_rule=_eye_rule(spare, second, model),
    )
