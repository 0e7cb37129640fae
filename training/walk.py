"""Learns the graph's β, and how far to trust the walks, by training through them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from face_rw.image import layout
from face_rw.image.graph import CONTRAST_FLOOR, HUE_FLOOR
from face_rw.image.regions import DARK_LEVEL, DARK_SUM
from face_rw.nn.network import FORMAT_VERSION
from training.job import Job
from training.labels import FACE, KNOWN
from training.lesson import fine_logits
from training.samples import Sampler
from training.shipped import written_image_networks
from training.views import cut, exposed, standardised

# The steps of a walk at the views' resolution, and at twice that.
_STEPS = 5, 16
_SAMPLES = 192
_BATCH = 6
_UPDATES = 120
_NEIGHBOURS = [(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]
# Only the visible face has labels that are exact to the pixel. The other parts' are the teacher's polygons, which
# teach the walk to stay out. So theirs were chosen on 200 CelebAMask-HQ faces that the benchmarks do not use: three β,
# the rest, the trust in the prior and in the walks, and a constant, which gives a brow back what walks wear off.
_BROW = (0.1, 50, 25, 0.1, 0.3, 3, 0.7)
_EYE = (0.05, 20, 30, 0.05, 0.3, 3, -0.2)
_OTHER_PARTS = _BROW, _BROW, _EYE, _EYE, (0.1, 25, 25, 0.2, 0.3, 3, 0.4), (0.1, 50, 50, 0.05, 0.3, 3, 0.3)


def _around(plane: Tensor) -> Tensor:
    """Return the (n, 8, h, w) neighbours of an (n, 1, h, w) plane."""
    padded, (height, width) = functional.pad(plane, (1, 1, 1, 1), mode='replicate'), plane.shape[2:]
    return torch.cat([padded[..., y : y + height, x : x + width] for y, x in _NEIGHBOURS], 1)


def _hue_and_level(pixels: Tensor) -> tuple[Tensor, Tensor]:
    blue, green, red = pixels.split(1, 1)
    return torch.cat([red - green, green - blue], 1) / (blue + green + red + DARK_SUM), (
        blue + 2 * green + red
    ) / 4 + DARK_LEVEL


def _costs(pixels: Tensor, skin: Tensor) -> Tensor:
    """Return the (n, 3, 8, h, w) terms of each edge's cost, as ``build_graph`` has them for a still."""
    (hue, level), (own_hue, own_level) = _hue_and_level(pixels), _hue_and_level(skin)
    hue, level = hue - own_hue, (level / own_level).sqrt()
    level_step = (_around(level) - level).abs()
    hue_step = sum((_around(plane) - plane).abs() for plane in hue.split(1, 1))
    distance, contrast = hue.abs().sum(1, keepdim=True) + float(HUE_FLOOR), level_step.amax(1, keepdim=True)
    cost = (distance + _around(distance) + hue_step) / (float(CONTRAST_FLOOR) + contrast + _around(contrast))
    return torch.stack([cost, level_step, hue_step], 1)


def _posterior(costs: Tensor, prior: Tensor, settings: Tensor, steps: int) -> Tensor:
    """Return the logits after the walks. ``settings`` are the logs of three β, of the rest and of two trusts."""
    betas, rest, (by_prior, by_walk) = settings[:3].exp(), settings[3].exp(), settings[4:6].exp()
    weights = (1 - torch.einsum('ntkhw,t->nkhw', costs, betas) / 16).clamp(min=0.05) ** 16
    values = arrivals = (prior / layout.SURE).clamp(-1, 1)
    share = (values.abs() < 1) / (rest + weights.sum(1, keepdim=True))
    for _ in range(steps):
        arrivals = values + share * (weights * (_around(arrivals) - values)).sum(1, keepdim=True)
    return by_prior * prior + by_walk * arrivals


@torch.no_grad()
def _examples(networks: nn.ModuleDict, scenes: Tensor, fine: int) -> tuple[Tensor, ...]:
    """Return faces' pixels, skin, prior, true masks and where those hold. The finer graph is the thorough network's."""
    one = torch.ones(len(scenes), dtype=torch.complex64)
    planes = cut(scenes, 0 * one, one, layout.CROP * fine)
    pixels = exposed(planes[:, :3]).permute(0, 3, 1, 2)
    network = networks['thorough_face' if fine > 1 else 'quick_face']
    cells = network(standardised(functional.avg_pool2d(pixels, fine).permute(0, 2, 3, 1)))[1]
    prior = fine_logits(cells, layout.CROP * fine)[:, :1]
    sure = prior > layout.SURE
    skin = (pixels * sure).sum((2, 3), keepdim=True) / (sure.sum((2, 3), keepdim=True) + 1e-3)
    return pixels, skin, prior, planes[:, [FACE]] / 255, planes[:, [KNOWN]] / 255


def _fit(
    pixels: Tensor, skin: Tensor, prior: Tensor, truth: Tensor, known: Tensor, steps: int, updates: int
) -> np.ndarray:
    """Return the visible face's three β, rest and two trusts."""
    settings = torch.tensor([0.1, 25, 25, 0.2, 0.3, 3]).log().requires_grad_()
    adam = torch.optim.Adam([settings], 0.1)
    for update in range(updates):
        rows = torch.randint(len(pixels), (_BATCH,))
        logits = _posterior(_costs(pixels[rows], skin[rows]), prior[rows], settings, steps)
        # A squared error, which unlike the log loss does not let the labels' own mistakes rule.
        chances = (2 * logits / (settings[4].exp() + settings[5].exp() / layout.SURE)).sigmoid()
        adam.zero_grad()
        ((chances - truth[rows]).square() * known[rows]).mean().backward()
        adam.param_groups[0]['lr'] = 0.1 * (1 - update / updates)
        adam.step()
    values = settings.detach().exp().numpy()
    values[4:] /= values[4] + values[5] / layout.SURE
    return values


def train(job: Job) -> None:
    """Write ``walk.npz``, for the networks in the models' folder."""
    torch.manual_seed(0)
    networks, sampler = written_image_networks(), Sampler(job.data, job.work, outlined_only=True)
    scenes = (
        torch.from_numpy(np.array([sampler.faces()[0][0] for _ in range(job.scaled(_SAMPLES))]))
        .permute(0, 3, 1, 2)
        .float()
    )
    settings = np.empty((2, 7, 7), np.float32)
    for own, fine, steps in zip(settings, (1, 2), _STEPS):
        own[0], own[1:] = (*_fit(*_examples(networks, scenes, fine), steps, job.scaled(_UPDATES)), 0), _OTHER_PARTS
        # Those were chosen on the finer graph, where a step is half as long.
        own[1:, 1:3] *= fine / 2
    np.savez_compressed(
        job.models / 'walk.npz',
        format_version=FORMAT_VERSION,
        betas=settings[..., :3].copy(),
        rests=settings[..., 3].copy(),
        trust=settings[..., 4:].copy(),
        steps=_STEPS,
    )
