"""Turns trained networks into the 8-bit ones that the package runs.

Layer by layer, the weights are fitted anew to give the float network's values from the bytes that the layers before
really give, and each weight's rounding error is made up for by those not yet rounded (GPTQ; Frantar et al. 2022).
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from face_rw.nn import network as engine
from face_rw.nn.layers import Node
from face_rw.nn.weights import FINE_BITS, MAX_GROUP_SUM, in_groups, largest_group
from training.networks import Network

# A layer is fitted on at most this many places; more change nothing.
_MAX_PLACES = 40_000
# A channel's peak is its largest value in this many inputs, on average, so that one wild input does not set it.
_BATCH = 250
# Ranges to try, as shares of the peaks, each on this many inputs.
_RANGES = (2.2, 1.7, 1.3, 1.0, 0.77, 0.6, 0.45, 0.35, 0.27, 0.2)
_TRIALS = 500
# A channel that calibration seldom wakes still gets this share of its layer's median range.
_MIN_RANGE = 0.5
# How firmly weights are held to their trained values, against the inputs' mean variance.
_DAMPING = 0.1
# Weight scales to try, as shares of the one at which the largest group just fits.
_SCALES = (1.2, 1.1, 1.0, 0.9)


def save(
    path: Path,
    networks: Any,
    calibration: Mapping[str, np.ndarray],
    fine: Container[str] = (),
    all_fine: Container[str] = (),
    **more: np.ndarray,
) -> None:
    """Write a mapping of names to networks, and any further arrays, as a model file.

    ``calibration`` holds for each name (n, h, w, c) inputs of all the kinds that the network will meet: 2,000 or more.
    The networks named in ``fine`` keep 12 bits of their first layer's weights, which doubles that layer's time.
    Those in ``all_fine`` do so in every layer.
    """
    arrays: dict[str, Any] = {}
    for name, network in networks.items():
        fine_layers = len(network.layers) if name in all_fine else int(name in fine)
        arrays |= quantise(network, calibration[name], name, fine_layers)
    np.savez_compressed(path, format_version=engine.FORMAT_VERSION, **arrays, **more)


def packed(network: Network, calibration: np.ndarray) -> engine.Network:
    """Return a network as the package's ``run`` takes it."""
    return engine.pack(quantise(network, calibration, 'network'), 'network')


@torch.no_grad()
def quantise(network: Network, calibration: np.ndarray, name: str, fine_layers: int = 0) -> dict[str, Any]:
    """Return the arrays that ``face_rw.nn.network.pack`` reads, with 12-bit weights in the first ``fine_layers``."""
    given = torch.as_tensor(calibration, dtype=torch.float32).cpu()
    given = given[np.random.default_rng(0).permutation(len(given))]
    plain = _Plain(network)
    ranges = _ranges(plain, given)
    low, high = (end.item() for end in ranges[0])
    gain = np.float32(255 / (high - low))
    zero = round(-low * gain)
    arrays = {
        'format': engine.NETWORK_FORMAT,
        'input': np.array(network.input_shape),
        'gain': gain,
        'zero': zero,
        'layers': engine.stored_layers(network.layers),
    }
    # For each tensor: the float network's values, the engine's bytes less their zero, and a byte's worth by channel.
    exact, coarse = {0: given}, {0: (given * gain).round().clamp(-zero, 255 - zero)}
    units = {0: torch.full(given.shape[3:], 1 / gain)}
    for i, node in enumerate(network.nodes):
        layer, x, added_unit = node.layer, coarse[node.source], torch.zeros(node.writes[2])
        target = plain.sums(i, exact[node.source])
        if layer.kind == 'upsample':
            sums, scale, bias, weight_sums = _doubled(x), units[node.source], torch.zeros(node.writes[2]), 0
        else:
            trained = plain.weights[i][0] * units[node.source][:, None]
            whole, scale, bias = _fitted(x, target, trained, node, i < fine_layers)
            arrays[f'weight{i}'] = whole.to(torch.int16 if i < fine_layers else torch.int8).numpy()
            sums, weight_sums = _convolved(x, whole, node), whole.sum((0, 1, 2))
        found = sums.mul_(scale).add_(bias)
        if node.add is not None:
            added_unit = units[node.add]
            target, found = target.add_(exact[node.add]), found.addcmul_(coarse[node.add], added_unit)
        factors = torch.stack([scale, bias - scale * weight_sums * (zero if i == 0 else 0), added_unit])
        if layer.relu:
            units[i + 1] = ranges[i + 1][1] / 255
            exact[i + 1], coarse[i + 1] = target.relu_(), found.div_(units[i + 1]).round_().clamp_(0, 255)
            # The engine rounds down.
            factors = factors / units[i + 1] + torch.tensor([[0], [0.5], [0]])
        arrays[f'factors{i}'] = factors.numpy()
        for done in exact.keys() - {t for later in network.nodes[i + 1 :] for t in (later.source, later.add)}:
            del exact[done], coarse[done]
    return {f'{name}.{key}': np.asarray(value) for key, value in arrays.items()}


def _doubled(x: torch.Tensor) -> torch.Tensor:
    return x.repeat_interleave(2, 1).repeat_interleave(2, 2)


def _convolved(x: torch.Tensor, weight: torch.Tensor, node: Node) -> torch.Tensor:
    y = functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(3, 2, 0, 1), None, node.layer.stride, node.layer.pad)
    return y.permute(0, 2, 3, 1)


class _Plain:
    """A network in float32, a layer at a time."""

    def __init__(self, network: Network) -> None:
        self.nodes = network.nodes
        self.weights = {
            i: [torch.tensor(values) for values in network.plain_weights(i)]
            for i, layer in enumerate(network.layers)
            if layer.kind != 'upsample'
        }

    def sums(self, i: int, x: torch.Tensor) -> torch.Tensor:
        """Return layer i's values before anything is added."""
        if i not in self.weights:
            return _doubled(x)
        return _convolved(x, self.weights[i][0], self.nodes[i]).add_(self.weights[i][1])

    def finished(self, *first: torch.Tensor) -> list[torch.Tensor]:
        """Return all tensors, given the input and any that follow it."""
        tensors = list(first)
        for i, node in list(enumerate(self.nodes))[len(first) - 1 :]:
            y = self.sums(i, tensors[node.source])
            y = y if node.add is None else y.add_(tensors[node.add])
            tensors.append(y.relu_() if node.layer.relu else y)
        return tensors


def _ranges(plain: _Plain, given: torch.Tensor) -> dict[int, tuple[torch.Tensor, torch.Tensor]]:
    """Return the least and the most that each tensor's bytes are to hold: the input's as a whole, others by channel.

    A wide range rounds coarsely and a narrow one clips. Each is narrowed for as long as the outputs gain by it.
    """
    # The trials are not among the inputs that set the peaks, so that they are clipped as often as new inputs will be.
    trials = min(_TRIALS, len(given) // 3)
    rest = given[trials:].tensor_split(max((len(given) - trials) // _BATCH, 1))
    batches = [[x.amax((0, 1, 2)) for x in plain.finished(batch)] for batch in rest]
    tensors, ranges = plain.finished(given[:trials]), {}
    outputs = [i + 1 for i, node in enumerate(plain.nodes) if not node.layer.relu]
    spreads = {t: tensors[t].std((0, 1, 2), correction=0) + 1e-9 for t in outputs}
    for t in sorted(set(range(len(tensors))) - set(outputs)):
        peak, least = torch.stack([batch[t] for batch in batches]).mean(0), torch.inf
        peak = peak.clamp(min=_MIN_RANGE * peak[peak > 0].median().nan_to_num(1)) if t else given.abs().max()
        for share in _RANGES:
            low, high = torch.zeros_like(peak), share * peak
            if t == 0:
                low, high = given.min().clamp(-high, low), given.max().clamp(low, high)
            unit = (high - low) / 255
            found = plain.finished(*tensors[:t], tensors[t].clamp(low, high).div_(unit).round_().mul_(unit))
            error = sum(((found[k] - tensors[k]) / spreads[k]).square().mean((1, 2, 3)).sqrt().mean() for k in outputs)
            if error > least or least == 0:
                break
            ranges[t], least = (low, high), error
    return ranges


def _fitted(
    x: torch.Tensor, target: torch.Tensor, trained: torch.Tensor, node: Node, fine: bool
) -> tuple[torch.Tensor, ...]:
    """Return whole-numbered weights of the shape of ``trained``, their scales and a bias that map x near the target."""
    (rows, columns), stride, pad = node.extent, node.layer.stride, node.layer.pad
    windows = functional.pad(x, (0, 0, pad, pad, pad, pad)).unfold(1, rows, stride).unfold(2, columns, stride)
    chosen = np.random.default_rng(0).permutation(target.shape[:3].numel())[:_MAX_PLACES]
    places = np.unravel_index(np.sort(chosen), target.shape[:3])
    inputs, wanted = windows.permute(0, 1, 2, 4, 5, 3)[places].flatten(1), target[places]
    mean, wanted_mean, weight = inputs.mean(0), wanted.mean(0), trained.flatten(0, 2)
    inputs -= mean
    covariance = (inputs.T @ inputs).double() / len(inputs)
    # With few samples for its inputs, a layer would fit their accidents.
    damping = (_DAMPING + len(weight) / len(inputs)) * covariance.diagonal().mean() + 1e-6
    covariance.diagonal().add_(damping)
    missed = (inputs.T @ (wanted - wanted_mean - inputs @ weight)).double() / len(inputs)
    best = (weight + torch.linalg.solve(covariance, missed)).reshape(trained.shape)
    whole, scale = _rounded(best.numpy(), covariance.numpy(), node, fine)
    return whole.reshape(trained.shape), scale, wanted_mean - mean @ whole * scale


def _rounded(weight: np.ndarray, covariance: np.ndarray, node: Node, fine: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (inputs, out) whole numbers whose groups keep their limit, and their scales, that act most like weight."""
    count, outputs, kind = len(covariance), weight.shape[3], (node.source == 0, node.layer.kind == 'dense')
    members = in_groups(np.arange(1, count + 1).reshape(*weight.shape[:3], 1), *kind)[..., 0]
    group_of = np.empty(count + 1, int)
    group_of[members] = np.arange(len(members))[:, None]
    # Each high part of a fine weight may be rounded up by a half.
    limit = (MAX_GROUP_SUM - members.shape[1] // 2) << FINE_BITS if fine else MAX_GROUP_SUM - 1
    scales = np.outer(_SCALES, np.maximum(largest_group(in_groups(weight, *kind)), 1e-20) / limit).ravel()
    wanted = np.tile(weight.reshape(count, outputs), len(_SCALES)) / scales
    # The inputs that vary most go first, while most others are left to make up for them.
    order = np.argsort(-covariance.diagonal())
    spread = np.linalg.cholesky(np.linalg.inv(covariance[np.ix_(order, order)])).astype(np.float32)
    whole, errors = np.zeros((2, *wanted.shape), np.float32)
    above, below = np.full((2, len(members), len(scales)), limit, np.float32)
    for step, k in enumerate(order):
        value, group = wanted[k] - spread[step, :step] @ errors[:step], group_of[k + 1]
        whole[k] = np.clip(np.rint(value), -below[group], above[group])
        above[group] -= np.maximum(whole[k], 0)
        below[group] += np.minimum(whole[k], 0)
        errors[step] = (value - whole[k]) / spread[step, step]
    losses = ((errors**2).sum(0) * scales**2).reshape(len(_SCALES), outputs)
    best = losses.argmin(0) * outputs + np.arange(outputs)
    return torch.tensor(whole[:, best]), torch.tensor(scales[best], dtype=torch.float32)
