"""The three networks: the overview screens proposals, the verifier checks noses, and the close-up places points."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.fit import LEFT, NOSE, RIGHT, Guess, HeadFit
from face_rw.depth.patch import MAX_SLOPE, RangeImage, clamp, height_patch
from face_rw.jit import kernel
from face_rw.nn.network import Network, run, shipped


class PatchNetwork(NamedTuple):
    """A network, and the square of surface that it sees."""

    name: str
    side: int  #: samples
    spacing: float  #: metres


OVERVIEW = PatchNetwork('overview', 24, 0.013)
VERIFIER = PatchNetwork('verifier', 32, 0.007)
CLOSE_UP = PatchNetwork('close_up', 48, 0.0035)

#: The outputs of the overview and the verifier.
LOGIT = 0
TO_NOSE = slice(1, 4)
DOWN_IN_PATCH = slice(4, 6)
#: The outputs of the close-up. The five vectors are the offsets to the three points, and the two axes.
VECTORS = slice(0, 15)
VISIBILITY = slice(15, 18)
FACE = 18
_MAX_OUTPUTS = FACE + 1
# In a mirror the eyes change places.
_MIRRORED = [NOSE, LEFT, RIGHT]

# The logit that a proposal needs on the overview's first pass, and on its second, which is centred on the nose.
_MIN_OVERVIEW_LOGITS = -2.5, -1.5
# Noses that the overview puts within this of each other, in metres, are one.
_SAME_NOSE = 0.025
# The close-up is repeated from where it put the nose, until that moves less than ``_SETTLED`` metres.
_MAX_PASSES = 4
_SETTLED = 0.003
# No other evidence could make a head of a lower logit.
_MIN_CLOSE_UP_LOGIT = -3.0
# The networks see heights between these, in metres. A hole is like a far background.
_MIN_HEIGHT = np.float32(-0.12)
_MAX_HEIGHT = np.float32(0.14)


@kernel
def network_input(heights: np.ndarray, spacing: float) -> np.ndarray:
    """Return (n, n, 2) float32: the height, and the fine relief as a Laplacian.

    The factors bring both to a spread of about 1. The networks were trained with them.
    """
    side = len(heights)
    out = np.zeros((side, side, 2), np.float32)
    for y in range(side):
        for x in range(side):
            out[y, x, 0] = min(max(heights[y, x], _MIN_HEIGHT), _MAX_HEIGHT) * np.float32(14) - np.float32(0.8)
    limit = np.float32(MAX_SLOPE * spacing)
    scale = np.float32(1 / (0.7 * spacing))
    for y in range(1, side - 1):
        for x in range(side - 2):
            here = heights[y, x + 1]
            across = clamp(heights[y, x] - here, limit) + clamp(heights[y, x + 2] - here, limit)
            down = clamp(heights[y - 1, x + 1] - here, limit) + clamp(heights[y + 1, x + 1] - here, limit)
            relief = (across + down) * scale if abs(here) < _MAX_HEIGHT else np.float32(0)
            out[y, x + 1, 1] = np.float32(1.5) * relief / (np.float32(1) + abs(relief))
    return out


@kernel
def _infer(
    image: RangeImage, network: Network, centres: np.ndarray, down: np.ndarray, mirror: float, side: int, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a network's outputs for the patches at (n, 3) centres, and the patches' (n, 3, 3) frames."""
    outputs = np.zeros((len(centres), _MAX_OUTPUTS))
    frames = np.empty((len(centres), 3, 3))
    for k in range(len(centres)):
        frame = look_at(centres[k], down)
        for i in range(3):
            frame[0, i] *= mirror
            frames[k, 0, i], frames[k, 1, i], frames[k, 2, i] = frame[0, i], frame[1, i], frame[2, i]
        values = run(network, network_input(height_patch(image, centres[k], frame, side, side, spacing), spacing))[0, 0]
        for i in range(min(len(values), _MAX_OUTPUTS)):
            outputs[k, i] = values[i]
    return outputs, frames


def guess_heads(
    image: RangeImage, centres: np.ndarray, stage: PatchNetwork = VERIFIER, network: Network | None = None
) -> list[Guess]:
    """Return a guess at a head for each of (n, 3) centres, with the network's own logit."""
    network = network or shipped('depth', stage.name)
    outputs, frames = _infer(image, network, centres, DOWN, 1.0, stage.side, stage.spacing)
    noses = centres + (outputs[:, None, TO_NOSE] @ frames)[:, 0]
    downs = (outputs[:, None, DOWN_IN_PATCH] @ frames[:, :2])[:, 0]
    return list(map(Guess, noses, downs, outputs[:, LOGIT].tolist()))


def screen(image: RangeImage, proposals: np.ndarray, max_noses: int) -> np.ndarray:
    """Return the rough (n, 3) places of up to ``max_noses`` noses, at the proposals that look like a head."""
    for min_logit in _MIN_OVERVIEW_LOGITS:
        if not len(proposals):
            break
        noses: list[list[float]] = []
        likely = [guess for guess in guess_heads(image, proposals, OVERVIEW) if guess.logit > min_logit]
        for nose in (guess.nose.tolist() for guess in sorted(likely, key=lambda guess: -guess.logit)):
            if all(math.dist(nose, other) > _SAME_NOSE for other in noses):
                noses.append(nose)
        proposals = np.array(noses[:max_noses]).reshape(-1, 3)
    return proposals


def _close_up(image: RangeImage, nose: np.ndarray, down: np.ndarray, mirrored: bool) -> HeadFit:
    network = shipped('depth', CLOSE_UP.name)
    mirror = -1.0 if mirrored else 1.0
    (outputs,), (frame,) = _infer(image, network, nose[None], down, mirror, CLOSE_UP.side, CLOSE_UP.spacing)
    vectors = outputs[VECTORS].reshape(5, 3) @ frame
    offsets, axes = vectors[:3], vectors[3:]
    for axis in axes:
        axis /= math.hypot(*axis)
    order = _MIRRORED if mirrored else slice(None)
    return HeadFit(nose + offsets[order], axes, outputs[VISIBILITY][order], outputs[FACE])


def refine(image: RangeImage, guess: Guess) -> HeadFit | None:
    """Return the head at a guess, as the mean of a settled close-up and its mirror image; None if it is no face."""
    nose, down, _ = guess
    for _ in range(_MAX_PASSES):
        fit = _close_up(image, nose, down, mirrored=False)
        if fit.down is None or not fit.face_logit > _MIN_CLOSE_UP_LOGIT:
            return None
        moved = math.dist(nose, fit.nose)
        nose, down = fit.nose, fit.down
        if moved < _SETTLED:
            break
    mirror_image = _close_up(image, nose, down, mirrored=True)
    return HeadFit(*(np.add(a, b) / 2 for a, b in zip(fit, mirror_image)))  # type: ignore[arg-type]
