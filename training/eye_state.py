"""Trains the network that reads one eye's gaze and closure, and whether it is in view."""

from __future__ import annotations

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from face_rw.image.layout import EYE_STATE_OUTPUTS
from face_rw.nn.network import model_file
from training.architectures import eye_state_network
from training.eye_samples import BATCH, EyeSamples
from training.fitting import fit
from training.job import Job
from training.networks import Network
from training.quantise import save
from training.shipped import load_shipped, load_weights

_STEPS = 10_000
# The gaze is learned mostly from edited eyes, whose labels are exact.
_EDITED_SHARE = 0.6
# The lids are learned mostly from real ones: an edit does not fold them as a real blink does.
_LID_STEPS = 5000
_LID_EDITED_SHARE = 0.35
_LID_RATE = 0.003
_CALIBRATION_BATCHES = 32

Named = dict[str, Tensor]


def _outputs(network: Network, batch: Named) -> Named:
    """Return a network's outputs by name, with the head's share added to the gaze."""
    row = network(batch['inputs'])[0]
    out = {name: row[:, run] for name, run in EYE_STATE_OUTPUTS.items()}
    return {**out, 'gaze': out['gaze'] + out['head_share'] * batch['head']}


def _gaze_loss(gaze: Tensor, wanted: Tensor, weight: Tensor, tolerance: float) -> Tensor:
    """Return the mean error of (n, 2) directions. Below ``tolerance``, in radians, an error counts for little."""
    return 20 * (((gaze - wanted).square() + tolerance**2).sqrt().mean(1) * weight).mean()


def _lid_losses(out: Named, batch: Named) -> Named:
    cross_entropy = functional.binary_cross_entropy_with_logits
    return {
        'closure': 3 * cross_entropy(out['closure'][:, 0], batch['closure'], batch['closure_weight']),
        'visible': cross_entropy(out['visible'][:, 0], batch['visible']),
    }


@torch.no_grad()
def undo_shrinkage(network: Network, samples: EyeSamples, batches: int) -> None:
    """Rescale a network's gaze so that, on unseen eyes, it follows the true gaze fully and the head not at all.

    A fit to unclear pictures hedges toward the usual gaze, which would report eye contact too often.
    """
    inputs, labels = samples.batch(batches * BATCH)
    out, last = network(inputs)[0], len(network.layers) - 1
    weight, bias = network.plain_weights(last)
    clear = labels['gaze_weight'] > 0.4
    for axis in range(2):
        gaze, share = (EYE_STATE_OUTPUTS[name].start + axis for name in ('gaze', 'head_share'))
        true, head = labels['gaze'][:, axis], labels['head'][:, axis]
        read = out[:, gaze] + out[:, share] * head
        design = torch.stack([true, head, torch.ones_like(head)], 1)
        gain, by_head, offset = torch.linalg.lstsq(design[clear], read[clear]).solution.tolist()
        bias[[gaze, share]] = (bias[[gaze, share]] - [offset, by_head]) / gain
        weight[..., [gaze, share]] /= gain
    network.set_plain_weights(last, weight, bias)


def _write(job: Job, network: Network, samples: EyeSamples) -> None:
    calibration = samples.batch(job.scaled(_CALIBRATION_BATCHES, 8) * BATCH)[0].numpy()
    save(job.models / 'eye_state.npz', {'eye': network}, {'eye': calibration})


def train(job: Job) -> None:
    """Write ``eye_state.npz``."""
    torch.manual_seed(0)
    records = np.load(job.work / 'eyes.npy').ravel()
    samples = EyeSamples(records[~records['held_out']], _EDITED_SHARE)
    network = eye_state_network()
    if job.from_shipped:
        load_shipped(network, 'eye_state', 'eye')

    def losses() -> Named:
        batch = samples.draw()
        out = _outputs(network, batch)
        gaze = _gaze_loss(out['gaze'], batch['gaze'], batch['gaze_weight'], math.radians(2))
        return {'gaze': gaze, **_lid_losses(out, batch)}

    fit(nn.ModuleDict({'eye': network}), losses, job.scaled(_STEPS), job.work / 'eye_state.pt')
    unseen = EyeSamples(records[records['held_out']], _EDITED_SHARE)
    undo_shrinkage(network, unseen, job.scaled(_CALIBRATION_BATCHES, 8))
    _write(job, network, samples)


def train_lids(job: Job) -> None:
    """Teach ``eye_state.npz`` more of real lids, and hold its gaze to what it was."""
    torch.manual_seed(0)
    records = np.load(job.work / 'eyes.npy').ravel()
    samples = EyeSamples(records[~records['held_out']], _LID_EDITED_SHARE)
    network = eye_state_network()
    load_weights(network, model_file('eye_state'), 'eye')
    before = copy.deepcopy(network).requires_grad_(False)

    def losses() -> Named:
        batch = samples.draw()
        out = _outputs(network, batch)
        held = _outputs(before, batch)
        is_open = batch['visible'] * (batch['closure'] < 0.5)
        return {
            'gaze': _gaze_loss(out['gaze'], held['gaze'], is_open, math.radians(1)),
            'head_share': 2 * functional.l1_loss(out['head_share'], held['head_share']),
            **_lid_losses(out, batch),
        }

    fit(nn.ModuleDict({'eye': network}), losses, job.scaled(_LID_STEPS), job.work / 'eye_lids.pt', _LID_RATE)
    _write(job, network, samples)
