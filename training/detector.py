"""Trains the two detector networks: one proposes faces all over an image, the other takes a second look."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from face_rw.image.layout import GLANCE, GLANCE_SPAN, PROPOSAL_FACE, PROPOSAL_STRIDE, PROPOSAL_WINDOW
from face_rw.image.sampling import logarithm, sample, standardise
from face_rw.nn.jit import kernel
from face_rw.nn.network import pack, run
from training.atlas import SIDE, Atlas
from training.augment import Augmenter
from training.fitting import fit
from training.networks import Layer, Network, dense
from training.quantise import save

_FACE = 112.0
_MIDDLE = (SIDE - 1) / 2 * (1 + 1j)
_FACES, _EMPTY = 50_000, 14_000


def _scenes(atlas: Atlas, rng: np.random.Generator) -> np.ndarray:
    """Return scenes with an upright face in the middle, followed by scenes with no face."""
    augmenter = Augmenter(atlas, rng)
    scenes = np.empty((_FACES + _EMPTY, SIDE, SIDE, 1), np.uint8)
    odds = atlas.rarity * np.where(atlas.labels['whole'], 2.0, 1.0) * np.where(atlas.labels['redrawn'], 0.5, 1.0)
    for scene, index in zip(scenes, rng.choice(len(odds), _FACES, p=odds / odds.sum())):
        shown = np.zeros(68)
        while shown.mean() < 0.5:
            scene[..., 0], points, _, shown = augmenter.face(index, SIDE, _MIDDLE, complex(_FACE), True)
    for scene in scenes[_FACES:]:
        image = np.rot90(augmenter.background(SIDE), rng.integers(4) * (rng.random() < 0.3)).copy()
        for _ in range(rng.integers(3) * (rng.random() < 0.4)):
            augmenter.cover(image, points + complex(*rng.normal(0, 40, 2)), complex(_FACE))
        scene[..., 0] = augmenter.spoil(image, _MIDDLE, _FACE)
    return scenes


@kernel
def _cut(scenes: np.ndarray, index: np.ndarray, centre: np.ndarray, axis: np.ndarray, glance: bool) -> np.ndarray:
    """Return what one of the networks sees of the faces that these windows would hold."""
    side = GLANCE if glance else PROPOSAL_WINDOW
    out = np.empty((len(index), side, side, 1), np.float32)
    window = np.empty((side * (1 + glance), side * (1 + glance), 1), np.uint8)
    for i in range(len(index)):
        sample(scenes[index[i]], centre[i], axis[i] * (GLANCE_SPAN if glance else side / PROPOSAL_FACE), False, window)
        out[i] = standardise(window, True) if glance else logarithm(window)
    return out


def _anywhere(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return random windows that hold no face: scene, centre and axis."""
    index = np.where(
        rng.random(count) < 0.75, _FACES + rng.integers(_EMPTY, size=count), rng.integers(_FACES, size=count)
    )
    axis = np.exp(rng.uniform(np.log(25), np.log(200), count)) + 0j
    centre = _MIDDLE + (SIDE - 0.7 * axis) * (rng.uniform(-0.5, 0.5, (count, 2)) @ [1, 1j])
    keep = _is_wrong(index, centre, axis)
    return index[keep], centre[keep], axis[keep]


def _is_wrong(index: np.ndarray, centre: np.ndarray, axis: np.ndarray) -> np.ndarray:
    return (index >= _FACES) | (np.abs(centre - _MIDDLE) > 0.42 * _FACE) | (np.abs(np.log(np.abs(axis) / _FACE)) > 0.85)


def _mistakes(scenes: np.ndarray, proposer: Network, count: int) -> tuple[np.ndarray, ...]:
    """Return the wrong windows that the proposal network likes best."""
    network, found = pack(proposer.arrays('p'), 'p'), []
    for index in [*range(_FACES, len(scenes)), *range(0, _FACES, 8)]:
        for side in (160, 80, 40):
            level = np.empty((side, side, 1), np.uint8)
            sample(scenes[index], _MIDDLE, complex(SIDE), False, level)
            out = run(network, logarithm(level))
            row, column = np.nonzero(out[..., 0] > -2.5)
            score, x, y, size = out[row, column, :4].T
            corner = (column + 1j * row) * PROPOSAL_STRIDE + PROPOSAL_WINDOW / 2 * (1 + 1j)
            found.append(
                (
                    np.full(len(row), index),
                    (corner + PROPOSAL_FACE * (x + 1j * y)) * SIDE / side,
                    PROPOSAL_FACE * np.exp(size) * SIDE / side + 0j,
                    score,
                )
            )
    index, centre, axis, score = map(np.concatenate, zip(*found))
    best = np.argsort(-np.where(_is_wrong(index, centre, axis), score, -np.inf))[
        : min(count, _is_wrong(index, centre, axis).sum())
    ]
    return index[best], centre[best], axis[best].astype(complex)


class _Lesson:
    """Batches of faces and of the non-faces that the network finds hardest."""

    def __init__(self, scenes: np.ndarray, network: Network, glance: bool, rng: np.random.Generator) -> None:
        self.scenes, self.network, self.glance, self.rng = scenes, network, glance, rng
        self.mistakes = _anywhere(100_000, rng)

    def __call__(self) -> dict[str, torch.Tensor]:
        rng, count = self.rng, 128 if self.glance else 256
        roll = np.where(rng.random(count) < 0.6, rng.normal(0, 0.2, count), rng.uniform(-1, 1, count))
        zoom = rng.normal(0, 0.14, count) if self.glance else rng.uniform(-0.42, 0.42, count)
        shift = (rng.normal(0, 0.07, (count, 2)) if self.glance else rng.uniform(-0.1, 0.1, (count, 2))) @ [1, 1j]
        axis = _FACE * np.exp(-zoom - 1j * roll)
        faces = _cut(self.scenes, rng.integers(_FACES, size=count), _MIDDLE - shift * axis, axis, self.glance)
        pick = rng.integers(len(self.mistakes[0]), size=2 * count)
        index, centre, axis = (np.r_[a[pick], b] for a, b in zip(self.mistakes, _anywhere(count // 2, rng)))
        wobble = rng.normal(0, 1, (len(index), 4))
        others = torch.from_numpy(
            _cut(
                self.scenes,
                index,
                centre + axis * 0.04 * (wobble[:, :2] @ [1, 1j]),
                axis * np.exp(wobble[:, 2:] @ [0.1, 0.2j]),
                self.glance,
            )
        )
        others[::2] = others[::2].flip(2)
        with torch.no_grad():
            hardest = self.network(others)[:, 0].topk(count).indices
        out = self.network(torch.cat([torch.from_numpy(faces), others[hardest]]))
        target = torch.tensor(np.c_[shift.real * 2, shift.imag * 2, zoom, roll * 0.7], dtype=torch.float32)
        error = (out[:count, 1:] * torch.tensor([2, 2, 1, 0.7]) - target).abs()
        return {
            'missed': functional.softplus(-out[:count, 0]).mean(),
            'false': functional.softplus(out[count:, 0]).mean(),
            'window': 3 * error[:, : 3 + self.glance].sum(1).mean(),
        }


def train(work: Path, models: Path, steps: int) -> None:
    """Write ``detector.npz``, and the hardest non-faces for the prior to learn from."""
    rng = np.random.default_rng(1)
    torch.manual_seed(1)
    scenes = _scenes(Atlas(work, hard=True), rng)
    scale = np.array([3, 0.2, 0.2, 0.4, 0.6])
    networks = nn.ModuleDict(
        {
            'proposal': Network(
                1, [Layer(32, 8, 4, 0), Layer(16, pad=0), Layer(32, pad=0), dense(32), dense(5)], scale=scale
            ),
            'glance': Network(
                1,
                [
                    Layer(16, 6, 2, 2),
                    Layer(32, stride=2),
                    Layer(32, residual=True),
                    Layer(64, stride=2),
                    Layer(64, stride=2),
                    dense(96, 2),
                    dense(5),
                ],
                scale=scale,
            ),
        }
    )
    lesson = _Lesson(scenes, networks['proposal'], False, rng)
    fit(nn.ModuleDict({'proposal': lesson.network}), lesson, steps // 4, work / 'proposal_first.pt')
    lesson.mistakes = _mistakes(scenes, lesson.network, 400_000)
    fit(nn.ModuleDict({'proposal': lesson.network}), lesson, steps, work / 'proposal.pt')
    second = _Lesson(scenes, networks['glance'], True, rng)
    second.mistakes = index, centre, axis = _mistakes(scenes, lesson.network, 300_000)
    fit(nn.ModuleDict({'glance': second.network}), second, steps, work / 'glance.pt')
    save(models / 'detector.npz', networks)
    glance = pack(second.network.arrays('g'), 'g')
    out = np.array(
        [
            run(glance, _cut(scenes, index[i : i + 1], centre[i : i + 1], axis[i : i + 1], True)[0])[0, 0, :5]
            for i in range(len(index))
        ]
    )
    hardest = np.argsort(-np.where(index >= _FACES, out[:, 0], -np.inf))[:20_000]
    crops = np.empty((len(hardest), 200, 200, 1), np.uint8)
    for crop, i in zip(crops, hardest):
        sample(
            scenes[index[i]],
            centre[i] + axis[i] * complex(*out[i, 1:3]),
            axis[i] * np.exp(complex(*out[i, 3:])) * 1.25,
            False,
            crop,
        )
    np.save(work / 'false_faces.npy', crops[..., 0])
