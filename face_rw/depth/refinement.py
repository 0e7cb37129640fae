"""The three networks: one screens proposals, one glances at nose candidates, and one places a head's points."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.fit import Guess, HeadFit
from face_rw.depth.patch import RangeImage, cut, held
from face_rw.jit import kernel
from face_rw.nn.network import Network, run, shipped


class Sight(NamedTuple):
    """A network, and the square of surface that it sees."""

    name: str
    side: int  #: samples
    spacing: float  #: metres


OVERVIEW, GLANCE, CLOSE_UP = Sight('overview', 24, 0.013), Sight('glance', 32, 0.007), Sight('close_up', 48, 0.0035)
#: The outputs of the first two: the face's logit, the way to the nose tip, and which way is down in the patch.
LOGIT, TO_NOSE, DOWN_IN_PATCH = 0, slice(1, 4), slice(4, 6)
#: The close-up's outputs: the ways to the three points and the two axes, the points' logits, and the face's.
VECTORS, VISIBILITY, FACE = slice(0, 15), slice(15, 18), 18
_MOST_OUTPUTS = FACE + 1
# In a mirror the eyes change places.
_MIRRORED = [0, 2, 1, 3, 4]

# The logit that a proposal needs on the overview's first pass, and on its second, which is centred on the nose.
_LEAST_OVERVIEWS = -2.5, -1.5
# Noses that the overview puts within this of each other, in metres, are one.
_SAME_NOSE = 0.025
# The close-up is repeated from where it put the nose, until that moves less than this, in metres. It gives up on a
# face whose logit no other evidence could make good.
_MOST_PASSES, _SETTLED, _HOPELESS = 4, 0.003, -3.0


@kernel
def network_input(heights: np.ndarray, spacing: float) -> np.ndarray:
    """Return (n, n, 2) float32: the height, in which a hole is like a far background, and the fine relief.

    The numbers bring both to a spread of about 1; the networks were trained with them.
    """
    side = len(heights)
    out = np.zeros((side, side, 2), np.float32)
    most, scale = np.float32(3 * spacing), np.float32(1 / (0.7 * spacing))
    for y in range(side):
        for x in range(side):
            height = min(max(heights[y, x], np.float32(-0.12)), np.float32(0.14))
            out[y, x, 0] = height * np.float32(14) - np.float32(0.8)
    for y in range(1, side - 1):
        for x in range(side - 2):
            here = heights[y, x + 1]
            across = held(heights[y, x] - here, most) + held(heights[y, x + 2] - here, most)
            down = held(heights[y - 1, x + 1] - here, most) + held(heights[y + 1, x + 1] - here, most)
            relief = (across + down) * scale * np.float32(abs(here) < np.float32(0.14))
            out[y, x + 1, 1] = np.float32(1.5) * relief / (np.float32(1) + abs(relief))
    return out


@kernel
def _infer(
    image: RangeImage, network: Network, centres: np.ndarray, down: np.ndarray, mirror: float, side: int, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a network's outputs for the patches at (n, 3) centres, and the patches' (n, 3, 3) frames."""
    outputs, frames = np.zeros((len(centres), _MOST_OUTPUTS)), np.empty((len(centres), 3, 3))
    for k in range(len(centres)):
        frame = look_at(centres[k], down)
        for i in range(3):
            frame[0, i] *= mirror
            frames[k, 0, i], frames[k, 1, i], frames[k, 2, i] = frame[0, i], frame[1, i], frame[2, i]
        values = run(network, network_input(cut(image, centres[k], frame, side, side, spacing), spacing))[0, 0]
        for i in range(min(len(values), _MOST_OUTPUTS)):
            outputs[k, i] = values[i]
    return outputs, frames


def glance(
    image: RangeImage, centres: np.ndarray, sight: Sight = GLANCE, network: Network | None = None
) -> list[Guess]:
    """Return a guess at a head for each of (n, 3) centres, with the network's own logit."""
    network = network or shipped('depth', sight.name)
    outputs, frames = _infer(image, network, centres, DOWN, 1.0, sight.side, sight.spacing)
    noses = centres + (outputs[:, None, TO_NOSE] @ frames)[:, 0]
    downs = (outputs[:, None, DOWN_IN_PATCH] @ frames[:, :2])[:, 0]
    return list(map(Guess, noses, downs, outputs[:, LOGIT].tolist()))


def screen(image: RangeImage, proposals: np.ndarray, most: int) -> np.ndarray:
    """Return about where the noses are, as (n, 3), for up to ``most`` proposals that look like a head."""
    for least in _LEAST_OVERVIEWS:
        if not len(proposals):
            break
        noses: list[list[float]] = []
        likely = [guess for guess in glance(image, proposals, OVERVIEW) if guess.logit > least]
        for nose in (guess.nose.tolist() for guess in sorted(likely, key=lambda guess: -guess.logit)):
            if all(math.dist(nose, other) > _SAME_NOSE for other in noses):
                noses.append(nose)
        proposals = np.array(noses[:most]).reshape(-1, 3)
    return proposals


def _close_up(image: RangeImage, nose: np.ndarray, down: np.ndarray, mirrored: bool) -> HeadFit:
    network, mirror = shipped('depth', CLOSE_UP.name), -1.0 if mirrored else 1.0
    (outputs,), (frame,) = _infer(image, network, nose[None], down, mirror, CLOSE_UP.side, CLOSE_UP.spacing)
    vectors, logits = outputs[VECTORS].reshape(5, 3) @ frame, outputs[VISIBILITY]
    if mirrored:
        vectors, logits = vectors[_MIRRORED], logits[_MIRRORED[:3]]
    for axis in vectors[3:]:
        axis /= math.hypot(*axis)
    return HeadFit(nose + vectors[:3], vectors[3:], logits, outputs[FACE])


def refine(image: RangeImage, guess: Guess) -> HeadFit | None:
    """Return the head at a guess, as the mean of a settled close-up and its mirror image; None if it is no face."""
    nose, down = guess.nose, guess.down
    for _ in range(_MOST_PASSES):
        fit = _close_up(image, nose, down, False)
        if fit.axes is None or not fit.face_logit > _HOPELESS:
            return None
        moved, nose, down = math.dist(nose, fit.nose), fit.nose, fit.axes[1]
        if moved < _SETTLED:
            break
    return HeadFit(*((np.add(a, b) / 2) for a, b in zip(fit, _close_up(image, nose, down, True))))  # type: ignore[arg-type]
