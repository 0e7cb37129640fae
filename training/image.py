"""Trains the image networks in rounds, and writes them for the package."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import nn

from training.architectures import image_networks
from training.fitting import fit
from training.lesson import Lesson
from training.quantise import save
from training.samples import Sampler
from training.store import Store

# The faces in a batch, and the chunks of samples in stock: 40 GB on a GPU, 5 GB without one.
_BATCH, _CHUNKS = {'cuda': 256, 'cpu': 48}, {'cuda': 1750, 'cpu': 220}
# Each round's learning rate. The last only refines.
_RATES = 0.01, 0.01, 0.004
# The batches whose inputs set each network's rounding.
_CALIBRATION_BATCHES = 40


def load_round(work: Path, number: int) -> nn.ModuleDict:
    """Return the networks as a round left them."""
    networks = image_networks()
    networks.load_state_dict(torch.load(work / f'round_{number}.pt', 'cpu')[0])
    return networks


def train_round(data: Path, work: Path, number: int, steps: int, device: str) -> None:
    """Write ``round_<number>.pt``. Each round goes on from the one before."""
    torch.manual_seed(number)
    networks = load_round(work, number - 1) if number > 1 else image_networks()
    store = Store(Sampler(data, work), number, _CHUNKS[device], device)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision('high')
    lesson = Lesson(networks.to(device), store, _BATCH[device], device)
    if number == 1:
        lesson.start_from_means()
    fit(networks, lesson, steps, work / f'round_{number}.pt', _RATES[min(number, len(_RATES)) - 1], store.renew)
    print(f'{store.taken} chunks of samples were drawn')
    store.close()


def _calibration(data: Path, work: Path, networks: nn.ModuleDict) -> dict[str, np.ndarray]:
    """Return inputs of all the kinds that each network met in training. They are kept in the work folder."""
    path = work / 'calibration.npz'
    if not path.exists():
        torch.manual_seed(0)
        store = Store(Sampler(data, work), 0, _CALIBRATION_BATCHES, 'cpu')
        lesson, batches = Lesson(networks, store, _BATCH['cpu'], 'cpu'), []
        store.fill(_CALIBRATION_BATCHES)
        store.close()
        for _ in range(_CALIBRATION_BATCHES):
            with torch.no_grad():
                lesson()
            batches.append({name.rpartition('_')[2]: inputs.half() for name, inputs in lesson.inputs.items()})
        np.savez(path, **{name: torch.cat([batch[name] for batch in batches]) for name in batches[0]})
    return dict(np.load(path))


def write(data: Path, work: Path, models: Path, number: int) -> None:
    """Write a round's networks in 8 bits, as ``detector.npz``, ``quick.npz`` and ``thorough.npz``."""
    networks = load_round(work, number)
    calibration = _calibration(data, work, networks)
    save(models / 'detector.npz', {name: networks[name] for name in ('proposal', 'glance')}, calibration)
    for kind in ('quick', 'thorough'):
        own = {part: networks[f'{kind}_{part}'] for part in ('face', 'eye', 'mouth')}
        save(models / f'{kind}.npz', own, calibration, fine=own if kind == 'thorough' else ())
