"""Gives a scene's person a fringe of their own hair, or fair hair. Both are rare in the photos, and look like skin."""

from __future__ import annotations

import cv2
import numpy as np

from training.covers import Covers, skin_colour
from training.scene import SIDE, WINDOW, Scene, at, blend

_FRINGE_SHARE = 0.3
_BLEACHED_SHARE = 0.25
_ROWS, _COLUMNS = np.indices((SIDE, SIDE), np.float32)


def _strands(rng: np.random.Generator, slant: float) -> np.ndarray:
    """Return (SIDE, SIDE) normal noise in long streaks, which run ``slant`` pixels across for each one down."""
    noise = np.float32(rng.normal(0, 1, (int(rng.integers(3, 9)), int(rng.integers(40, 170)))))
    upright = cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return cv2.remap(upright, _COLUMNS - slant * (_ROWS - SIDE / 3), _ROWS, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


def _fringe(covers: Covers, scene: Scene) -> None:
    """Draw the hair above the forehead down over it, straight or swept to one side."""
    rng, brows = covers.rng, scene.points[17:27].mean()
    hairline = np.argmax(scene.face[:, int(np.clip(brows.real, 0, SIDE - 1))] > 127)
    # A tight crop shows no hair there.
    if hairline > brows.imag - 10 or at(scene.known, np.array([complex(brows.real, hairline - 18)]))[0] < 255:
        return
    crown, slant = hairline - rng.uniform(14, 24), rng.normal(0, 0.6)
    sweep = (slant * 2 * (_COLUMNS - brows.real) / WINDOW).clip(-0.9, 0.4)
    length = (brows.imag - hairline) * (rng.uniform(0.4, 1.2) + sweep + rng.uniform(0, 0.13) * _strands(rng, slant))
    stretch = 1 + length.clip(0) / (hairline - crown)
    below = (_ROWS - crown).clip(0)
    source = np.float32(_COLUMNS - 0.3 * slant * below * (1 - 1 / stretch)), np.float32(_ROWS - below + below / stretch)
    hair, face = (cv2.remap(plane, *source, cv2.INTER_LINEAR) for plane in (scene.image, scene.face))
    hair = cv2.convertScaleAbs(hair * (1 + rng.uniform(0.02, 0.1) * _strands(rng, slant))[..., None])
    ends = brows.imag + rng.uniform(-4, 8) + 40 * ((_COLUMNS - brows.real) / WINDOW) ** 2 + 3 * _strands(rng, slant)
    near = cv2.blur(cv2.dilate(scene.face, np.ones((9, 9), np.uint8)) * (ends > _ROWS), (3, 3))
    covers.lay(scene, hair, cv2.subtract(near, face))


def _bleach(covers: Covers, scene: Scene) -> None:
    """Give all that is dark round the face about the skin's colour."""
    rng, skin = covers.rng, skin_colour(scene)
    levels = np.float32(scene.image[..., 2]) + 12
    darkness = ((0.85 - levels / (skin[2] + 12)) * 3).clip(0, 1) * (scene.points[8].imag > _ROWS)
    off_face = np.maximum(255 - cv2.erode(scene.face, np.ones((3, 3), np.uint8)), scene.cover)
    streaks = (levels / cv2.blur(levels, (15, 15))) ** rng.uniform(0.2, 0.6) * covers.field(8, 0.1)
    streaks *= 1 + rng.uniform(0.03, 0.13) * _strands(rng, rng.normal(0, 0.5))
    colour = skin * rng.uniform(0.6, 1.15) * [rng.uniform(0.6, 1.05), rng.uniform(0.85, 1.1), 1]
    hair = cv2.convertScaleAbs(streaks[..., None] * np.float32(colour))
    scene.image = blend(scene.image, hair, cv2.convertScaleAbs(darkness * off_face))


def restyle(covers: Covers, scene: Scene) -> None:
    """Change a scene's hair, now and then."""
    for change, share in (_fringe, _FRINGE_SHARE), (_bleach, _BLEACHED_SHARE):
        if covers.rng.random() < share:
            change(covers, scene)
