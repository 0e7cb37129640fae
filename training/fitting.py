"""How the networks are fitted."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn


def _orthogonal(gradient: torch.Tensor) -> torch.Tensor:
    """Return about the nearest orthogonal matrix, by Newton-Schulz steps (the Muon optimiser; Jordan et al. 2024)."""
    x = gradient.T if len(gradient) > gradient.shape[1] else gradient
    x = (x / (x.norm() + 1e-9)).to(torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32)
    for _ in range(5):
        square = x @ x.T
        x = torch.addmm(x, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if len(gradient) > gradient.shape[1] else x


def fit(
    networks: nn.ModuleDict,
    losses: Callable[[], dict[str, torch.Tensor]],
    steps: int,
    checkpoint: Path,
    rate: float = 0.008,
) -> None:
    """Lower the sum of the named losses, going on from the checkpoint where there is one."""
    hidden = [weight for network in networks.values() for weight in network.hidden_weights()]
    adam = torch.optim.AdamW(
        [p for p in networks.parameters() if all(p is not h for h in hidden)], weight_decay=0.01, fused=True
    )
    momenta, done = [torch.zeros_like(weight) for weight in hidden], 0
    if checkpoint.exists():
        weights, state, momenta, done = torch.load(checkpoint)
        networks.load_state_dict(weights)
        adam.load_state_dict(state)
    started, totals = time.monotonic(), []
    for step in range(done, steps):
        pace = min((step + 1) / 100, 1, (steps - step) / (0.8 * steps) + 0.005)
        named = losses()
        networks.zero_grad()
        sum(named.values()).backward()
        adam.param_groups[0]['lr'] = 1e-3 * pace
        adam.step()
        with torch.no_grad():
            for weight, momentum in zip(hidden, momenta):
                update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.06), 0.94).permute(0, 2, 3, 1)
                update = _orthogonal(update.flatten(1)).reshape(update.shape).permute(0, 3, 1, 2)
                weight.mul_(1 - 0.02 * rate * pace).sub_(update, alpha=rate * pace)
        totals.append([loss.item() for loss in named.values()])
        if (step + 1) % 250 == 0 or step + 1 == steps:
            torch.save((networks.state_dict(), adam.state_dict(), momenta, step + 1), checkpoint.with_suffix('.new'))
            checkpoint.with_suffix('.new').replace(checkpoint)
            means = ', '.join(f'{name} {mean:.4f}' for name, mean in zip(named, np.mean(totals, 0)))
            print(f'{checkpoint.stem} {step + 1}/{steps}, {time.monotonic() - started:.0f} s: {means}', flush=True)
            totals.clear()
