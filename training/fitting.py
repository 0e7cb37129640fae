"""How the networks are fitted, on a CPU or a GPU."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

Losses = Callable[[], dict[str, torch.Tensor]]
_CHECKPOINT_SECONDS = 45


def _orthogonal(matrices: torch.Tensor) -> torch.Tensor:
    """Return about the nearest orthogonal ones of (n, rows, columns) wide matrices, by Newton-Schulz steps."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    x = x.bfloat16() if x.is_cuda or torch.cpu._is_avx512_bf16_supported() else x
    for _ in range(5):
        square = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class _Optimiser:
    """Muon (Jordan et al. 2024) for the hidden layers' weights, and Adam for the rest."""

    def __init__(self, networks: nn.ModuleDict, rate: float) -> None:
        self._hidden = [weight for network in networks.values() for weight in network.hidden_weights()]
        self._rest = [p for p in networks.parameters() if all(p is not weight for weight in self._hidden)]
        device = self._rest[0].device
        #: The share of the full rate. It is a tensor, so that a recorded step follows it.
        self.pace, self._rate = torch.zeros((), device=device), rate
        self._adam_rate = torch.zeros((), device=device)
        self.adam = torch.optim.AdamW(
            self._rest, self._adam_rate, (0.9, 0.99), weight_decay=0.01, fused=True, capturable=device.type == 'cuda'
        )
        self.momenta = [torch.zeros_like(weight) for weight in self._hidden]
        # On a GPU, matrices of about one size are padded with zeros, which changes nothing, and treated at once.
        self._groups = defaultdict(list)
        for index, weight in enumerate(self._hidden):
            sides = sorted((len(weight), weight[0].numel()))
            self._groups[tuple(2 ** math.ceil(math.log2(n)) if weight.is_cuda else n for n in sides)].append(index)

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights against their gradients."""
        for parameter in self._hidden + self._rest:
            parameter.grad.nan_to_num_(0, 0, 0)
        self._adam_rate.copy_(1e-3 * self.pace)
        self.adam.step()
        gradients, rate = [weight.grad for weight in self._hidden], self._rate * self.pace
        torch._foreach_lerp_(self.momenta, gradients, 0.06)
        torch._foreach_lerp_(gradients, self.momenta, 0.94)
        torch._foreach_mul_(self._hidden, 1 - 0.03 * rate)
        for sides, indices in self._groups.items():
            stack = torch.zeros(len(indices), *sides, device=rate.device)
            for padded, matrix in zip(stack, (_wide(gradients[index]) for index in indices)):
                padded[: len(matrix), : matrix.shape[1]] = matrix
            for padded, matrix in zip(_orthogonal(stack).float() * rate, (_wide(self._hidden[i]) for i in indices)):
                matrix -= padded[: len(matrix), : matrix.shape[1]]


def _wide(weight: torch.Tensor) -> torch.Tensor:
    """Return a view of a channels-last weight as a matrix with no more rows than columns."""
    matrix = weight.permute(0, 2, 3, 1).view(len(weight), -1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def _recorded(step: Losses) -> Losses:
    """Return a step that the GPU replays whole: launching its thousands of small kernels takes longer than they do."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        named = step()

    def replay() -> dict[str, torch.Tensor]:
        graph.replay()
        return named

    return replay


def fit(
    networks: nn.ModuleDict,
    losses: Losses,
    steps: int,
    checkpoint: Path,
    rate: float = 0.008,
    between: Callable[[], None] = lambda: None,
) -> None:
    """Lower the sum of the named losses, going on from the checkpoint where there is one.

    ``between`` is called before each step.
    """
    optimiser, done = _Optimiser(networks, rate), 0
    if checkpoint.exists():
        weights, moments, momenta, done = torch.load(checkpoint, optimiser.pace.device)
        networks.load_state_dict(weights)
        optimiser.adam.state.update(zip(optimiser.adam.param_groups[0]['params'], moments))
        torch._foreach_copy_(optimiser.momenta, momenta)

    def step() -> dict[str, torch.Tensor]:
        networks.zero_grad()
        named = losses()
        sum(named.values()).backward()
        optimiser.step()
        return {name: loss.detach() for name, loss in named.items()}

    started = saved = time.monotonic()
    step, totals, progress = _recorded(step) if optimiser.pace.is_cuda else step, [], done / steps
    while progress < 1:
        between()
        optimiser.pace.fill_(min((done + 1) / 200, 1, (1 - progress) / 0.8 + 0.003))
        named = step()
        totals.append(torch.stack(list(named.values())).cpu())
        done, now = done + 1, time.monotonic()
        progress = done / steps
        if now - saved > _CHECKPOINT_SECONDS or progress >= 1:
            moments = [optimiser.adam.state[p] for p in optimiser.adam.param_groups[0]['params']]
            state = networks.state_dict(), moments, optimiser.momenta, done
            torch.save(state, checkpoint.with_suffix('.new'))
            checkpoint.with_suffix('.new').replace(checkpoint)
            means = ', '.join(f'{name} {mean:.3f}' for name, mean in zip(named, torch.stack(totals).mean(0)))
            print(f'{checkpoint.stem} {done}/{steps}, {now - started:.0f} s: {means}', flush=True)
            saved, totals = now, []
