"""Trains the reader of ARKit's blendshapes on the teacher's weights, and on photos warped to move one side alone."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from face_rw import Face, FaceExtractor
from face_rw.behaviour.blendshapes import SHAPE_INPUTS, network_inputs
from face_rw.core import scheme
from face_rw.core.face import Appearance
from face_rw.core.planar import as_complex
from face_rw.core.scheme import BLENDSHAPE_MIRROR, BLENDSHAPES, EXPRESSIONS
from face_rw.nn.network import FORMAT_VERSION
from face_rw.shape.pose import head_pose
from training.job import Job
from training.landmark_faces import Kit
from training.readings import teacher_labels
from training.teacher import mesh_window, upright_view

# The side of a face's picture in pixels, and in sides of the teacher's window.
_SIDE = 224
_MARGIN = 1.2
# Moves of the left side, as ICT-FaceKit's blendshapes. The first leads, and the others join it at random.
_BROW_MOVES = (
    (),
    *[('browOuterUpLeft', 'browInnerUpLeft')] * 2,
    *[('browOuterUpLeft', 'browInnerUpLeft', 'browDownRight')] * 2,
    ('browDownLeft',),
)
_MOUTH_MOVES = (
    (),
    *[('mouthSmileLeft', 'mouthDimpleLeft', 'cheekSquintLeft')] * 7,
    ('mouthUpperUpLeft', 'noseSneerLeft'),
    ('noseSneerLeft', 'mouthUpperUpLeft', 'cheekSquintLeft'),
    ('mouthFrownLeft',),
    ('mouthStretchLeft', 'mouthLowerDownLeft'),
    ('mouthLowerDownLeft',),
    ('mouthDimpleLeft', 'mouthPressLeft'),
    ('mouthLeft',),
    ('mouthLeft', 'mouthPucker'),
    ('mouthLeft', 'jawLeft'),
    ('mouthLeft', 'mouthUpperUpLeft'),
    ('jawLeft', 'mouthLeft'),
)
_OPPOSITES = {'browOuterUp': 'browDown', 'browDown': 'browOuterUp', 'mouthFrown': 'mouthSmile'}
# The teacher always gives 0 for these, so they are taught by the image networks, which learned them from renders.
_DEAD = [k for k, name in enumerate(BLENDSHAPES) if name.startswith(('cheek', 'noseSneer'))]
_DEAD_SOURCES = [EXPRESSIONS.index(BLENDSHAPES[k].removesuffix('Left').removesuffix('Right')) for k in _DEAD]
# The shares of pictures that are read as stills are, and of samples that lose their appearance.
_EXACT_SHARE = 0.1
_SHAPE_ONLY_SHARE = 0.08
_STEPS = 12_000
_WIDTH = 128
_BATCH = 256
# The inputs are whitened, with this variance added to each direction, and get noise of this spread.
_VARIANCE_FLOOR = 0.01
_NOISE = 0.15
_FLIP = np.array([-1.0, 1, 1])


def _read(picture: np.ndarray, rng: np.random.Generator) -> Face | None:
    """Return the face in a picture, which is first made smaller, grey or noisy at random."""
    side = round(_SIDE * min(rng.uniform(0.45, 1.5), 1))
    picture = cv2.resize(cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA), (_SIDE, _SIDE))
    if rng.random() < 0.15:
        picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    quality = 'exact' if rng.random() < _EXACT_SHARE else 'fast'
    faces = FaceExtractor(1, _SIDE / 2.5, quality=quality).process(picture, 0.0)
    return faces[0] if faces else None


def _other_side(name: str) -> str:
    return name.replace('Left', 'Right') if name.endswith('Left') else name.replace('Right', 'Left')


def _add_move(kit: Kit, name: str, amount: float, moves: np.ndarray, weights: np.ndarray) -> None:
    """Add a blendshape to the (68, 3) metres by which a face's points move and to its weights, in place."""
    kind = name.removesuffix('Left').removesuffix('Right')
    side = name.removeprefix(kind)
    # The kit has the left side first.
    moves += amount * (
        kit.blendshapes[name][0] if name in kit.blendshapes else kit.blendshapes[kind][int(side == 'Right')]
    )
    # ARKit has one weight for both inner brows.
    index, share = (BLENDSHAPES.index(name), 1.0) if name in BLENDSHAPES else (BLENDSHAPES.index(kind), 0.5)
    added = min(amount, 1) * share
    weights[index] += added * (1 - weights[index])
    if kind in _OPPOSITES:
        weights[BLENDSHAPES.index(_OPPOSITES[kind] + side)] *= 1 - added


def _one_sided(kit: Kit, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (68, 3) metres of random moves of one brow and one side of the mouth, and the weights after them."""
    moves, weights = np.zeros((scheme.POINTS, 3)), weights.copy()
    for choices in _BROW_MOVES, _MOUTH_MOVES:
        strength = rng.uniform(0.35, 1.5)
        mirrored = rng.random() < 0.5
        for place, name in enumerate(choices[rng.integers(len(choices))]):
            amount = strength * (rng.uniform(0, 0.7) if place else 1)
            _add_move(kit, _other_side(name) if mirrored else name, amount, moves, weights)
    return moves, weights


def _warped(picture: np.ndarray, points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return a picture in which (n, 2) points have moved by (n, 2) pixels, and the skin between them with them."""
    coarse = np.stack(np.meshgrid(*[np.arange(1.5, _SIDE, 4)] * 2), -1)
    nearness = (np.square(coarse[:, :, None] - (points + shifts)).sum(-1) + 9) ** -2
    field = nearness @ shifts / (nearness.sum(-1, keepdims=True) + 25.0**-4)
    return cv2.remap(picture, cv2.resize(np.float32(coarse - field), (_SIDE, _SIDE)), None, cv2.INTER_LINEAR)


def _both_ways(face: Face, weights: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a face's inputs followed by its weights, and the same for its mirror image."""
    assert isinstance(face.appearance, Appearance)
    pose, (_, expression, gaze, closure) = head_pose(face), face.appearance
    frontal = as_complex(pose.frontal)
    yield np.r_[network_inputs(frontal, pose.rotation, expression, gaze, closure), weights]
    rotation = pose.rotation * np.outer(_FLIP, _FLIP)
    inputs = network_inputs(
        -frontal[scheme.MIRROR].conj(), rotation, expression, gaze[::-1] * _FLIP, closure[::-1].copy()
    )
    yield np.r_[inputs, weights[BLENDSHAPE_MIRROR]]


def _samples(
    kit: Kit, photo: np.ndarray, mesh: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the samples of a photo, of its mirror image, and of one of those with single sides moved."""
    centre, across = mesh_window(mesh)
    picture = upright_view(photo, centre, _MARGIN * across, _SIDE)[0]
    views = [(picture, weights), (cv2.flip(picture, 1), weights[BLENDSHAPE_MIRROR])]
    for view in rng.permutation(2):
        picture, weights = views[view]
        face = _read(picture, rng)
        if not face or not face.appearance:
            return
        weights[_DEAD] = face.appearance.expression[_DEAD_SOURCES]
        yield from _both_ways(face, weights)
    moves, weights = _one_sided(kit, weights, rng)
    pose = head_pose(face)
    if moved := _read(_warped(picture, face.landmarks, pose.scale * moves @ pose.rotation[:2].T), rng):
        yield from _both_ways(moved, weights)


def draw_samples(data: Path, work: Path) -> None:
    """Write ``blendshape_samples.npz``: rows of inputs and weights, for training and held out."""
    kit, labels, rng = Kit.load(data), teacher_labels(work), np.random.default_rng(0)
    rows: dict[str, list[np.ndarray]] = {'train': [], 'held_out': []}
    for name, mesh, weights, held_out in zip(*(labels[key] for key in ('names', 'mesh', 'blendshapes', 'held_out'))):
        # The teacher's first weight is that of a neutral face.
        rows['held_out' if held_out else 'train'] += _samples(kit, cv2.imread(str(data / name)), mesh, weights[1:], rng)
    np.savez(work / 'blendshape_samples.npz', **{name: np.float32(values) for name, values in rows.items()})


def _whitening(inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean of (n, inputs) rows, and the matrix that evens out their variances."""
    mean, spread = inputs.mean(0), inputs.std(0) + 0.01
    variances, axes = torch.linalg.eigh(torch.cov(((inputs - mean) / spread).T))
    return mean, axes / spread[:, None] / (variances + _VARIANCE_FLOOR).sqrt()


def fit_reader(rows: np.ndarray, steps: int) -> dict[str, np.ndarray]:
    """Return the (inputs + 1, outputs) weights of the three layers, each with its bias as the last row."""
    torch.manual_seed(0)
    inputs, wanted = torch.tensor(rows).tensor_split([-len(BLENDSHAPES)], 1)
    inputs[torch.rand(len(rows)) < _SHAPE_ONLY_SHARE, SHAPE_INPUTS:] = 0
    mean, whitening = _whitening(inputs)
    given = (inputs - mean) @ whitening
    layers = nn.Linear(len(mean), _WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, len(BLENDSHAPES))
    layers[2].bias.data = wanted.mean(0).logit(1e-4)
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), 0.004, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in torch.randint(len(given), (steps, _BATCH)):
        logits = network(given[batch] + _NOISE * torch.randn(_BATCH, len(mean)))
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, wanted[batch]).backward()
        optimiser.step()
        schedule.step()
    first, second, last = (torch.vstack([layer.weight.T, layer.bias]).detach() for layer in layers)
    first[:-1] = whitening @ first[:-1]
    first[-1] -= mean @ first[:-1]
    return {'first': first.numpy(), 'second': second.numpy(), 'last': last.numpy()}


def train(job: Job) -> None:
    """Write ``blendshapes.npz``."""
    draw_samples(job.data, job.work)
    layers = fit_reader(np.load(job.work / 'blendshape_samples.npz')['train'], job.scaled(_STEPS))
    np.savez_compressed(job.models / 'blendshapes.npz', format_version=FORMAT_VERSION, **layers)
