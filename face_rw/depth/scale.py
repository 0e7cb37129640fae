"""Tells when a depth image is being read in the wrong unit. A head's size is the only ruler in a scene."""

from __future__ import annotations

import math

import numpy as np

from face_rw.depth.finding import Settings, find_heads
from face_rw.depth.patch import RangeImage
from face_rw.depth.proposals import REACH, propose
from face_rw.nn.network import sigmoid

# Metres a unit: millimetres, the L515's quarters, the TUM and ICL sets' fifths, the D405's tenths, and centimetres.
_KNOWN_SCALES = 0.001, 0.00025, 0.0002, 0.0001, 0.01
# The scale is plausible if the nearest surface lies between these, in metres. Sensors see from about 0.3 m, so in a
# unit four times too large nothing is nearer than 1.2 m.
_MIN_NEAREST = 0.15
_MAX_NEAREST = 1.2
# A head at another scale needs this confidence, since a wrong message costs more than a missed head.
_SURE = 0.995


def check_scale_by_heads(image: RangeImage, scale: float, settings: Settings) -> None:
    """Raise ValueError if an image that shows no head at ``scale`` metres a unit shows one at another known scale."""
    sample = image.depth[::8, ::8]
    sample = sample[(sample > 0) & (sample < math.inf)]
    if not len(sample):
        return
    nearest = float(np.partition(sample, len(sample) // 100)[len(sample) // 100])
    if _MIN_NEAREST < nearest < _MAX_NEAREST:
        return
    heads = []
    for other in _KNOWN_SCALES:
        if not math.isclose(other, scale, rel_tol=0.5) and _MIN_NEAREST < nearest * other / scale < REACH:
            with np.errstate(over='ignore'):
                rescaled = RangeImage(image.depth * np.float32(other / scale), image.camera)
            fits = find_heads(rescaled, propose(rescaled), [], settings._replace(networks=True))
            heads += [(fit.face_logit, other) for fit in fits]
    logit, likeliest = max(heads, default=(0.0, scale))
    if sigmoid(logit) > _SURE:
        raise ValueError(
            f'the depth scale seems wrong: at {scale:g} m a unit nothing is nearer than {nearest:.2g} m and there is '
            f"no head, but at {likeliest:g} there is one; give the sensor's depth scale"
        )
