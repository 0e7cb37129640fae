"""Trains the image networks in rounds, and writes them for the package."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import nn

from training.architectures import image_networks
from training.fitting import fit
from training.job import Job
from training.lesson import Lesson
from training.quantise import save
from training.samples import Sampler
from training.shipped import load_image_networks
from training.store import Store

#: The faces in a batch.
BATCH = {'cuda': 256, 'cpu': 48}
# The chunks of samples in stock: 40 GB on a GPU, 5 GB without one.
_CHUNKS = {'cuda': 1750, 'cpu': 220}
# Each round's steps and learning rate. The last only refines, as do all that go on from the shipped weights.
_STEPS = 9_000, 22_000, 19_500
_RATES = 0.01, 0.01, 0.004
# The batches whose inputs set each network's rounding.
_CALIBRATION_BATCHES = 40


def load_round(work: Path, number: int = len(_STEPS)) -> nn.ModuleDict:
    """Return the networks as a round left them, by default the last."""
    networks = image_networks()
    networks.load_state_dict(torch.load(work / f'round_{number}.pt', 'cpu')[0])
    return networks


def train_round(job: Job, number: int) -> None:
    """Write ``round_<number>.pt``. Each round goes on from the one before."""
    torch.manual_seed(number)
    networks = load_round(job.work, number - 1) if number > 1 else image_networks()
    store = Store(Sampler(job.data, job.work), number, job.scaled(_CHUNKS[job.device]), job.device)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision('high')
    lesson = Lesson(networks.to(job.device), store, BATCH[job.device], job.device)
    if number == 1 and job.from_shipped:
        load_image_networks(networks)
    elif number == 1:
        lesson.start_from_means()
    rate = _RATES[-1 if job.from_shipped else number - 1]
    fit(networks, lesson, job.scaled(_STEPS[number - 1], 1), job.work / f'round_{number}.pt', rate, store.renew)
    print(f'{store.taken} chunks of samples were drawn')
    store.close()


def _calibration(job: Job, networks: nn.ModuleDict) -> dict[str, np.ndarray]:
    """Return inputs of all the kinds that each network met in training. They are kept in the work folder."""
    path, count = job.work / 'calibration.npz', job.scaled(_CALIBRATION_BATCHES, 1)
    if not path.exists():
        torch.manual_seed(0)
        store = Store(Sampler(job.data, job.work), 0, count, 'cpu')
        lesson, batches = Lesson(networks, store, BATCH['cpu'], 'cpu'), []
        store.fill(count)
        store.close()
        for _ in range(count):
            with torch.no_grad():
                lesson()
            batches.append({name.rpartition('_')[2]: inputs.half() for name, inputs in lesson.inputs.items()})
        np.savez(path, **{name: torch.cat([batch[name] for batch in batches]) for name in batches[0]})
    return dict(np.load(path))


def write(job: Job) -> None:
    """Write the last round's networks in 8 bits, as ``detector.npz``, ``quick.npz`` and ``thorough.npz``."""
    networks = load_round(job.work)
    calibration = _calibration(job, networks)
    save(job.models / 'detector.npz', {name: networks[name] for name in ('proposal', 'glance')}, calibration)
    for kind in ('quick', 'thorough'):
        own = {part: networks[f'{kind}_{part}'] for part in ('face', 'eye', 'mouth')}
        save(job.models / f'{kind}.npz', own, calibration, fine=own if kind == 'thorough' else ())
