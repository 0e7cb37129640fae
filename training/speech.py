"""Fits the network that tells speech from the lips.

It sees a few lengths of the pose-free face. Its sequences are sums of three things that are measured by the image
pipeline: sentences of GRID's speaker 1, the London set's smiles, and the noise on photos that are filmed badly. The
sentences are scaled and retimed, and the mouth's other moves and the head's are simulated.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from torch import nn

from face_rw import FaceExtractor, shape_features
from face_rw.behaviour.speaking import LENGTHS, SpeechNetwork, network_inputs
from face_rw.io.video import open_video
from face_rw.nn.network import FORMAT_VERSION
from face_rw.shape import FEATURE_NAMES
from face_rw.shape.signals import EYE_DISTANCE
from training.grid import grid_speaker, word_times
from training.job import Job

_OPENING, _SMILE, _WIDTH, _UPPER_LIP, _LOWER_LIP = range(5)
_COLUMNS = [FEATURE_NAMES.index(name) for name in LENGTHS]
# GRID's frames a second, at which the sequences are put together.
_RATE = 25
_TAKE_FRAMES = 40
# The share of a London photo that is cut off at each edge, and the side of the rest in eye-corner distances.
_LONDON_MARGIN = 1 / 6
_LONDON_EYES = 3.1
# Seconds after speech starts before it is to be reported.
_DELAY = 0.16
# Silence within this many seconds of speech is rare and hard to tell, so it weighs more.
_NEAR_SPEECH = 0.6
_PAUSE_WEIGHT = 2.5
_SEQUENCES = 6000
_STEPS = 120
_UPDATES = 1500
_BATCH = 64
_ENCODED = 24
_STATE = 16
# One network alone errs in ways that change with its seed, so several are averaged. Each has its own sequences.
_MEMBERS = 5


class _Take(NamedTuple):
    """What the pipeline read of a face that stood still but for the camera."""

    lengths: np.ndarray  #: (frames, len(LENGTHS))
    yaw: float
    eye_distance: float  #: pixels


class _Sentence(NamedTuple):
    lengths: np.ndarray  #: (frames, len(LENGTHS)), less those at rest
    spoken: np.ndarray  #: (frames,) 1 from the first word to the last


class Material(NamedTuple):
    """The real parts of the sequences."""

    sentences: list[_Sentence]
    takes: list[_Take]
    smiles: np.ndarray  #: (people, len(LENGTHS)) changes from rest


def _read(images: Iterable[np.ndarray]) -> _Take | None:
    """Return what is read of the face in some frames, or None if one of them misses it."""
    extractor, read = FaceExtractor(max_faces=1), []
    for index, image in enumerate(images):
        faces = extractor.process(image, index / _RATE)
        if not faces:
            return None
        read.append(shape_features(faces[0]))
    if not read:
        return None
    lengths = np.array([features.vector[_COLUMNS] for features in read])
    return _Take(lengths, read[-1].measures['yaw'], EYE_DISTANCE * read[-1].pose.scale)


def _sentences(data: Path) -> list[_Sentence]:
    sentences = []
    # The very first is among the 11 clips that are measured on.
    for path in grid_speaker(data, kept_out=False)[4::4]:
        capture = open_video(path)
        frames = (capture.read()[1] for _ in range(round(capture.get(cv2.CAP_PROP_FRAME_COUNT))))
        if take := _read(frame for frame in frames if frame is not None):
            start, end = word_times(path)
            times = (np.arange(len(take.lengths)) + 0.5) / _RATE
            sentences.append(_Sentence(take.lengths, ((start <= times) & (times < end)).astype(float)))
    silent = np.concatenate([lengths[spoken == 0] for lengths, spoken in sentences])
    rest = silent[silent[:, _OPENING] <= np.median(silent[:, _OPENING])].mean(0)
    return [_Sentence(lengths - rest, spoken) for lengths, spoken in sentences if spoken.any()]


def _wander(rng: np.random.Generator, frames: int, smoothness: float, channels: int = 1) -> np.ndarray:
    """Return (frames, channels) of smooth noise with a standard deviation of about 1. ``smoothness`` is in frames."""
    noise = gaussian_filter1d(rng.normal(size=(frames, channels)), smoothness, axis=0)
    return noise * math.sqrt(2 * math.sqrt(math.pi) * smoothness)


def _filmed(path: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield frames of a London photo as a poor camera takes it: small, shaking, in changing light and compressed."""
    photo = cv2.imread(str(path))
    margin = round(_LONDON_MARGIN * len(photo))
    side = round(_LONDON_EYES * math.exp(rng.uniform(math.log(28), math.log(90))))
    photo = cv2.resize(photo[margin:-margin, margin:-margin], (side, side), interpolation=cv2.INTER_AREA)
    harshness = rng.random()
    photo = cv2.GaussianBlur(photo, (0, 0), 0.1 + 2 * harshness * rng.random())
    light = 1 - 0.8 * harshness * rng.random()
    flicker = rng.choice([0, 0.4], p=[0.85, 0.15])
    quality = round(90 * (1 - harshness) ** 2 + 8)
    noise = rng.normal(0, 1 + 7 * harshness * rng.random(), (side + _TAKE_FRAMES, side, 3)).astype(np.float32)
    for index, (right, down, turn, zoom) in enumerate(_wander(rng, _TAKE_FRAMES, 4, 4) * rng.random()):
        motion = cv2.getRotationMatrix2D((side / 2, side / 2), 5 * turn, 1 + 0.04 * zoom)
        motion[:, 2] += 0.05 * side * right, 0.05 * side * down
        frame = cv2.warpAffine(photo, motion, (side, side), borderMode=cv2.BORDER_REPLICATE)
        gain = light * (1 - flicker * rng.integers(2))
        frame = cv2.addWeighted(frame, gain, noise[index : index + side], 1, 0, dtype=cv2.CV_8U)
        yield cv2.imdecode(cv2.imencode('.jpg', frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)


def gather(data: Path, rng: np.random.Generator) -> Material:
    """Run the image pipeline over the sentences, and over the London people who are not kept out."""
    views = {folder.name: sorted(folder.glob('*.jpg')) for folder in sorted((data / 'london_views').iterdir())}
    turned = [name for name in views if 'front' not in name]
    takes, smiles = [], []
    for person in range(len(views['neutral_front'])):
        if person % 5 == 4:
            continue
        chosen = 'neutral_front', 'smiling_front', rng.choice(turned)
        neutral, smiling, side = (_read(_filmed(views[name][person], rng)) for name in chosen)
        takes += [take for take in (neutral, smiling, side) if take]
        if neutral and smiling:
            smiles.append(smiling.lengths.mean(0) - neutral.lengths.mean(0))
    return Material(_sentences(data), takes, np.array(smiles))


def _retimed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return (frames, channels) values at fractional frames."""
    before = np.minimum(places.astype(int), len(values) - 2)
    share = (places - before)[:, None]
    return values[before] * (1 - share) + values[before + 1] * share


def _after_a_breath(sentence: _Sentence, rng: np.random.Generator) -> _Sentence:
    """Return a sentence before which the mouth opens and waits, as many do to breathe in."""
    until_speech = sentence.spoken.argmax() - np.arange(len(sentence.spoken))
    opening = np.clip((rng.uniform(6, 20) - until_speech) / rng.uniform(2, 6), 0, 1)
    closing = np.clip((until_speech + rng.uniform(-1, 6)) / rng.uniform(2, 5), 0, 1)
    # The mouth takes one of the wider shapes that it has in speech.
    spoken = sentence.lengths[sentence.spoken > 0]
    shape = spoken[np.argsort(-spoken[:, _OPENING])[rng.integers(len(spoken) // 2)]]
    share = (opening * closing)[:, None]
    return _Sentence(sentence.lengths + share * (shape - sentence.lengths), sentence.spoken)


def _words(sentence: _Sentence, rng: np.random.Generator) -> _Sentence:
    """Return a sentence without its silences, and with one sound drawn out."""
    lengths = sentence.lengths[sentence.spoken > 0]
    held = np.where(np.arange(len(lengths)) == rng.integers(len(lengths)), rng.integers(1, 9), 1)
    return _Sentence(np.repeat(lengths, held, 0), np.ones(held.sum()))


def _talk(sentences: list[_Sentence], rng: np.random.Generator, frames: int) -> _Sentence:
    """Return silences, lone sentences and sentences that run on, for at least some frames."""
    lengths = [np.zeros((1, len(LENGTHS)))]
    spoken = [np.zeros(1)]
    # The chances of a silence and of a lone sentence: some say nothing, some a little, and some hardly stop.
    silence, lone = [(1.0, 0.0), (0.3, 0.7), (0.1, 0.1)][rng.choice(3, p=[0.4, 0.3, 0.3])]
    while sum(map(len, spoken)) < frames:
        kind, sentence = rng.random(), sentences[rng.integers(len(sentences))]
        if kind < silence:
            pause = rng.integers(8, 50)
            piece = _Sentence(np.tile(lengths[-1][-1], (pause, 1)), np.zeros(pause))
        elif kind < silence + lone:
            piece = _after_a_breath(sentence, rng) if rng.random() < 0.6 else sentence
        else:
            piece = _words(sentence, rng)
        fading = np.exp(-np.arange(1, len(piece.spoken) + 1) / 2.5)[:, None]
        lengths.append(piece.lengths + fading * (lengths[-1][-1] - piece.lengths[0]))
        spoken.append(piece.spoken)
    return _Sentence(np.concatenate(lengths), np.concatenate(spoken))


def _mouth_pose(smiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the change from rest of a mouth that is at rest, smiles, is pursed or pressed, or hangs open."""
    pose = np.zeros(len(LENGTHS))
    kind = rng.choice(['rest', 'smile', 'closed smile', 'pursed', 'open'], p=[0.35, 0.3, 0.1, 0.15, 0.1])
    if kind in ('smile', 'closed smile'):
        pose = smiles[rng.integers(len(smiles))] * rng.uniform(0.4, 1.5)
        pose[_OPENING] = 0 if kind == 'closed smile' else pose[_OPENING] + rng.uniform(0, 0.06)
    elif kind == 'pursed':
        pose = rng.normal(0, 0.015, len(LENGTHS))
        pose[[_SMILE, _WIDTH]] += rng.normal(-0.02, 0.05)
        pose[[_UPPER_LIP, _LOWER_LIP]] += rng.normal(0, 0.025)
        pose[_OPENING] = rng.uniform(0, 0.02)
    elif kind == 'open':
        pose[_OPENING] = rng.exponential(0.1)
        pose[[_SMILE, _WIDTH]] = -pose[_OPENING] * rng.uniform(0, 0.5, 2)
    return pose


def _expressions(smiles: np.ndarray, rng: np.random.Generator, frames: int) -> np.ndarray:
    """Return a mouth that moves from pose to pose, and holds each."""
    lengths = np.tile(_mouth_pose(smiles, rng), (frames, 1))
    hold = rng.choice([10, 30, 100])
    start = rng.uniform(0, hold)
    while start < frames:
        duration = rng.uniform(3, 16)
        progress = np.sin(np.pi / 2 * np.clip((np.arange(frames) - start) / duration, 0, 1)) ** 2
        lengths += progress[:, None] * (_mouth_pose(smiles, rng) - lengths[-1])
        start += duration + 6 + rng.exponential(hold)
    return lengths


def _slack_lips(rng: np.random.Generator, frames: int) -> np.ndarray:
    """Return lips that hang a little apart, and drift with the breath or with the errors of reading them."""
    lengths = _wander(rng, frames, rng.uniform(1, 6), len(LENGTHS)) * rng.uniform(0.002, 0.014)
    lengths[:, _OPENING] = lengths[:, _OPENING] * rng.uniform(1, 1.6) + rng.uniform(0.02, 0.08)
    return lengths


def _targets(spoken: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Return what the network should say at each step, and how much that counts."""
    # Lips that have only just opened may be smiling or breathing in, so the network is to wait.
    targets = spoken * np.pad(spoken, (round(_DELAY / period), 0))[: len(spoken)]
    near_speech = maximum_filter1d(spoken, round(2 * _NEAR_SPEECH / period))
    weights = np.where(near_speech > spoken, _PAUSE_WEIGHT, 1.0)
    return targets.astype(np.float32), weights.astype(np.float32)


def _sequence(material: Material, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the network's (steps, inputs) for one simulated face, and each step's target and weight."""
    period = rng.choice([1 / 30, 1 / 25, 1 / 20, 1 / 15, 1 / 10], p=[0.35, 0.35, 0.08, 0.1, 0.12])
    places = np.arange(_STEPS + 1) * period * _RATE * rng.uniform(0.65, 1.25) + rng.uniform(0, 20)
    frames = int(places[-1]) + 2
    talk = _talk(material.sentences, rng, frames)
    gains = math.exp(rng.normal(-0.1, 0.4)) * np.exp(rng.normal(0, 0.3, len(LENGTHS)))
    gains[_OPENING + 1 :] *= rng.uniform(0.8, 2)
    moves = gaussian_filter1d(talk.lengths[:frames], rng.uniform(0.1, 0.9), axis=0) * gains
    # Free talk has slurred stretches, in which the lips move far less than in GRID's crisp sentences.
    moves *= np.exp(_wander(rng, frames, 8) * rng.uniform(0, 0.5) - 0.1).clip(0.3, 1.3)
    if rng.random() < 0.3:
        moves += _slack_lips(rng, frames)
    if rng.random() < (0.4 if talk.spoken.any() else 0.85):
        moves += _expressions(material.smiles, rng, frames) * (0.6 if talk.spoken.any() else 1)
    # What is left of the head's turns, and the face's own small moves, show in all the lengths at once.
    restless = _wander(rng, frames, rng.uniform(1.2, 5), 2) @ rng.normal(0, 1, (2, len(LENGTHS)))
    moves += restless * rng.exponential(0.004)
    take = material.takes[rng.integers(len(material.takes))]
    noise = np.pad(take.lengths - take.lengths.mean(0), ((0, _STEPS + _TAKE_FRAMES), (0, 0)), 'reflect')
    lengths = _retimed(moves, places) + noise[rng.integers(_TAKE_FRAMES) :][: _STEPS + 1] * rng.uniform(0.4, 1.6)
    lengths[:, _SMILE] += rng.normal(0, 0.03)
    lengths[:, _OPENING] = np.maximum(lengths[:, _OPENING] + rng.uniform(0, 0.015), 0)
    size = take.eye_distance * rng.choice([1, 2])
    inputs = [network_inputs(now, before, take.yaw, size, period) for before, now in zip(lengths, lengths[1:])]
    return np.array(inputs, np.float32), *_targets(talk.spoken[places[1:].round().astype(int)], period)


class _Network(nn.Module):
    """``SpeechNetwork``, with its inputs standardised."""

    def __init__(self, inputs: torch.Tensor) -> None:
        super().__init__()
        self.mean = inputs.mean((0, 1))
        self.spread = inputs.std((0, 1))
        self.encoder = nn.Linear(inputs.shape[2], _ENCODED)
        self.memory = nn.GRU(_ENCODED, _STATE, batch_first=True)
        self.output = nn.Linear(_STATE, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the (batch, steps) logits of speech."""
        states, _ = self.memory(self.encoder((inputs - self.mean) / self.spread).relu())
        return self.output(states)[..., 0]

    @torch.no_grad()
    def exported(self) -> SpeechNetwork:
        """Return the weights as the package reads one member's."""

        def layer(weights: torch.Tensor, bias: torch.Tensor) -> np.ndarray:
            return torch.cat([weights.T, bias[None]]).numpy()

        scaled = self.encoder.weight / self.spread
        return SpeechNetwork(
            layer(scaled, self.encoder.bias - scaled @ self.mean),
            layer(self.memory.weight_ih_l0, self.memory.bias_ih_l0),
            layer(self.memory.weight_hh_l0, self.memory.bias_hh_l0),
            layer(self.output.weight, self.output.bias),
        )


def fit(job: Job, material: Material, rng: np.random.Generator) -> SpeechNetwork:
    """Return one member, fitted to sequences that are made of the material."""
    sequences = [_sequence(material, rng) for _ in range(job.scaled(_SEQUENCES))]
    inputs, targets, weights = (torch.from_numpy(np.array(column)) for column in zip(*sequences))
    torch.manual_seed(int(rng.integers(1 << 30)))
    network = _Network(inputs)
    updates = job.scaled(_UPDATES)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=updates)
    for _ in range(updates):
        batch = torch.from_numpy(rng.integers(len(sequences), size=_BATCH))
        loss = nn.functional.binary_cross_entropy_with_logits(network(inputs[batch]), targets[batch], weights[batch])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return network.exported()


def train(job: Job) -> None:
    """Write ``speech.npz``."""
    rng = np.random.default_rng(0)
    material = gather(job.data, rng)
    members = [fit(job, material, rng) for _ in range(_MEMBERS)]
    network = SpeechNetwork(*map(np.stack, zip(*members)))
    np.savez_compressed(job.models / 'speech.npz', format_version=FORMAT_VERSION, **network._asdict())
