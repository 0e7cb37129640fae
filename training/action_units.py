"""Trains the readers of action units on made-up faces: real people at rest, moved by ICT-FaceKit's blendshapes.

No open set of photos has FACS codes, so what a unit looks like comes from the kit, and what differs between people
and views at rest comes from the London set. The networks' blendshapes then join as a second, equal witness.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from face_rw.behaviour.action_units import ACTION_UNITS, UnitReader, half_logits
from face_rw.core import scheme
from face_rw.core.face import HIDDEN
from face_rw.core.planar import as_complex
from face_rw.nn.network import FORMAT_VERSION
from face_rw.shape.measures import measure
from face_rw.shape.pose import HeadModel, head_pose
from training.job import Job
from training.landmark_faces import Kit, RealFaces, mirrored
from training.recipes import RECIPES

# Units that commonly act together. Half of the faces start from one of these, and half have units drawn one by one.
_TOGETHER = (
    (6, 12, 25),
    (12,),
    (14,),
    (1, 4, 15, 17),
    (1, 2, 5, 25, 26),
    (1, 2, 5, 25, 27),
    (1, 2, 4, 5, 7, 20, 25),
    (4, 5, 7, 17, 23, 24),
    (4, 5, 7, 10, 23, 25),
    (4, 7, 9, 17),
    (6, 9, 10, 25),
)
_FACES = 40_000
_WIDTH = 48
_STEPS = 3000
_BATCH = 512
# Noise on the inputs, in standard deviations. A real muscle does not move the points just as the kit's does, so the
# readers must not lean on fine detail.
_BLUR = 0.6
# Metres by which a point wavers; and the gaps at which lips begin to part and are fully apart.
_WAVER = 0.00036
_LIPS_PART = (0.001, 0.007)
# The most that a unit reads for the usual face at rest, and for all but one in twenty; and the least that it reads for
# one face in a hundred in the wild, as far as the former allows.
_AT_REST = 0.03
_RESTLESS = 0.25
_STRONG = 0.8
# Open lips and jaws and shut eyes measure the same on a real face as on the kit's, and need no such scaling.
_PLAIN = 25, 26, 27, 43
_LIDS_AND_LIPS = (
    np.r_[scheme.RIGHT_UPPER_LID, scheme.MIRROR[scheme.RIGHT_UPPER_LID], scheme.UPPER_LIP_BOTTOM],
    np.r_[scheme.RIGHT_LOWER_LID, scheme.MIRROR[scheme.RIGHT_LOWER_LID], scheme.LOWER_LIP_TOP],
)


class Samples(NamedTuple):
    """Faces as the readers take them."""

    spans: np.ndarray
    roots: np.ndarray | None  #: of the blendshapes' weights


def _columns(*units: int) -> list[int]:
    return [ACTION_UNITS.index(unit) for unit in units]


def draw_strengths(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, units) strengths that a face can have at once."""
    active = rng.random((count, len(ACTION_UNITS))) < 0.1
    for row in active[: count // 2]:
        together = _columns(*_TOGETHER[rng.integers(len(_TOGETHER))])
        row &= rng.random(len(row)) < 0.4
        row[together] |= rng.random(len(together)) < 0.8
    for causes, ruled_out in (((10, 25, 26, 27), (17, 24)), ((43,), (5,)), ((27,), (26,))):
        active[np.ix_(active[:, _columns(*causes)].any(1), _columns(*ruled_out))] = False
    return active * rng.uniform(0.3, 1, active.shape)


def _spans(shapes: np.ndarray) -> np.ndarray:
    return np.array([measure(as_complex(shape)).spans for shape in shapes])


def _made_up(kit: Kit, calm: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths and the strengths of new faces, given (n, 68, 2) real ones at rest."""
    strengths = draw_strengths(count, rng)
    weights = {name: np.zeros(count) for name in kit.blendshapes}
    for unit, strength in zip(ACTION_UNITS, strengths.T):
        for name, weight in RECIPES[unit].items():
            weights[name] += weight * strength * rng.uniform(0.6, 1.2, count)
    moves = np.tensordot(np.transpose(list(weights.values())), [s.sum(0)[:, :2] for s in kit.blendshapes.values()], 1)
    # New people, with the real ones' mean and a little more than their spread.
    blends = rng.normal(0, 1.1 / np.sqrt(len(calm)), (count, len(calm)))
    shapes = calm.mean(0) + np.tensordot(blends, calm - calm.mean(0), 1) + moves
    upper, lower = _LIDS_AND_LIPS
    overlap = np.maximum(shapes[:, upper, 1] - shapes[:, lower, 1], 0) / 2
    shapes[:, upper, 1] -= overlap
    shapes[:, lower, 1] += overlap
    parted, dropped, stretched = _columns(25, 26, 27)
    strengths[:, parted] = np.interp(moves[:, lower[-2], 1] - moves[:, upper[-2], 1], _LIPS_PART, (0, 1))
    strengths[strengths[:, stretched] > 0, dropped] = 1
    return _spans(shapes + rng.normal(0, _WAVER, shapes.shape)), strengths


def _fit(inputs: np.ndarray, strengths: np.ndarray, steps: int) -> UnitReader:
    """Return a reader of (n, inputs) measurements, with their standardising folded into its first layer."""
    mean, spread = inputs.mean(0), inputs.std(0) + 1e-3
    given, wanted = torch.tensor((inputs - mean) / spread).float(), torch.tensor(strengths).float()
    torch.manual_seed(0)
    first, last = torch.nn.Linear(len(mean), _WIDTH), torch.nn.Linear(_WIDTH, len(ACTION_UNITS))
    network = torch.nn.Sequential(first, torch.nn.ReLU(), last)
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for rows in torch.randint(len(given), (steps, _BATCH)):
        logits = network(given[rows] + _BLUR * torch.randn(_BATCH, len(mean)))
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted[rows]).backward()
        optimiser.step()
        schedule.step()
    hidden, bias, output, output_bias = (values.detach().double().numpy() for values in network.parameters())
    unset = np.zeros((len(ACTION_UNITS), 0)), np.zeros(len(ACTION_UNITS))
    return UnitReader(hidden / spread, bias - hidden @ (mean / spread), output / 2, output_bias / 2, *unset)


def _half_logits(reader: UnitReader, samples: Samples) -> np.ndarray:
    spans, roots = samples
    return np.array([half_logits(*face, *reader[:-1]) for face in zip(spans, spans[:, :0] if roots is None else roots)])


def _reach(values: np.ndarray) -> np.ndarray:
    """Return how far each column's highest hundredth lies above its median."""
    return np.percentile(values, 99, axis=0) - np.median(values, 0)


def _with_appearance(reader: UnitReader, spans: np.ndarray, roots: np.ndarray) -> UnitReader:
    """Return a reader in which each unit's blendshapes count as much as its shape does, over some real faces."""
    by_shape = _half_logits(reader, Samples(spans, None))
    evidence = np.array([[RECIPES[unit].get(name, 0) for name in scheme.EXPRESSIONS] for unit in ACTION_UNITS])
    evidence = evidence / roots.std(0)
    evidence *= (_reach(by_shape) / _reach(roots @ evidence.T))[:, None]
    bias = reader.output_bias - np.median(roots @ evidence.T, 0) + np.median(by_shape, 0)
    return reader._replace(output=reader.output / 2, output_bias=bias / 2, evidence=evidence / 2)


def _scaled(reader: UnitReader, calm: Samples, wild: Samples, resting_roots: np.ndarray) -> UnitReader:
    """Return a reader whose units span 0 to 1 on real faces, which move their points less than the kit does."""
    at_rest, in_the_wild = _half_logits(reader, calm), _half_logits(reader, wild)
    usual = np.median(at_rest, 0)
    rest, restless, strong = (np.arctanh(2 * level - 1) for level in (_AT_REST, _RESTLESS, _STRONG))
    rest = np.minimum(usual, rest)
    gain = np.minimum(
        np.maximum((strong - rest) / (np.percentile(in_the_wild, 99, axis=0) - usual), 1),
        (restless - rest) / (np.percentile(at_rest, 95, axis=0) - usual),
    )
    gain[_columns(*_PLAIN)] = 1
    return reader._replace(
        output=gain[:, None] * reader.output,
        output_bias=rest + gain * (reader.output_bias - usual),
        evidence=gain[:, None] * reader.evidence,
        resting=np.r_[0.5 + 0.5 * np.tanh(rest), resting_roots],
    )


def write_readers(kit: Kit, real: RealFaces, head: HeadModel, job: Job) -> None:
    """Write the reader of shape alone, and that of both shape and appearance."""
    calm = [f for photo, f in real.london.items() if photo.expression == 'neutral' and 'profile' not in photo.view]
    wild = [face for face in real.wild if face.landmark_confidence.min() > HIDDEN]
    shapes, wild_shapes = (np.array([head_pose(face, head=head).frontal for face in faces]) for faces in (calm, wild))
    at_rest, in_the_wild = (
        np.sqrt([face.appearance.expression for face in faces if face.appearance]) for faces in (calm, wild)
    )
    calm_spans, wild_spans = _spans(shapes), _spans(wild_shapes)
    shape = _fit(
        *_made_up(kit, mirrored(shapes), job.scaled(_FACES, _BATCH), np.random.default_rng(0)), job.scaled(_STEPS)
    )
    both = _with_appearance(shape, wild_spans, in_the_wild)
    readers = {
        'shape': _scaled(shape, Samples(calm_spans, None), Samples(wild_spans, None), np.median(at_rest, 0)),
        'both': _scaled(both, Samples(calm_spans, at_rest), Samples(wild_spans, in_the_wild), np.median(at_rest, 0)),
    }
    arrays = {f'{kind}.{name}': values for kind, reader in readers.items() for name, values in reader._asdict().items()}
    np.savez_compressed(
        job.models / 'action_units.npz',
        format_version=FORMAT_VERSION,
        **{k: v.astype(np.float32) for k, v in arrays.items()},
    )
