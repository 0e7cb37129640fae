"""The image networks' layers. The quick ones follow a face from frame to frame; the thorough ones do the rest."""

from __future__ import annotations

from itertools import takewhile
from operator import attrgetter

import numpy as np
from torch import nn

from face_rw.image.layout import (
    CLOSE_UP,
    CROP,
    EYE_OUTPUTS,
    EYE_STATE,
    EYE_STATE_OUTPUTS,
    FACE_OUTPUTS,
    MOUTH_OUTPUTS,
    PROPOSAL_WINDOW,
    VERIFIER_CROP,
)
from training.networks import Layer, Network, conv, dense, upsample

# Each kind of output starts at the first number, and moves by about the second.
_RANGES = {
    'points': (0, 0.06),
    'errors': (-3.5, 0.5),
    'expression': (-2.5, 1.5),
    'visibility': (2, 2),
    'rotation': (0, 0.3),
    'window': (0, 0.08),
    'face': (2, 2),
    'gaze': (0, 0.3),
    'closure': (-2, 2),
    'head_share': (0.3, 0.2),
    'visible': (2, 2),
}


def _stage(width: int, blocks: int) -> list[Layer]:
    """Return a halving of the picture, and some residual blocks of two layers."""
    return [conv(width, stride=2), *[conv(width), conv(width, add=-2)] * blocks]


def _ranges(outputs: dict[str, slice]) -> np.ndarray:
    """Return the (2, outputs) offsets and scales of a dense output layer."""
    return np.concatenate([[_RANGES[name]] * (run.stop - run.start) for name, run in outputs.items()]).T


def _with_masks(side: int, layers: list[Layer], outputs: dict[str, slice], decoder: list[Layer]) -> Network:
    """Return a network with dense outputs, and then coarse logits of masks."""
    offsets, scales = _ranges(outputs)
    return Network((side, side, 3), [*layers, dense(len(offsets), relu=False), *decoder], [offsets, 0], [scales, 3])


def _face(widths: tuple[int, ...], blocks: tuple[int, ...], flat: int) -> Network:
    """Return a whole face's network. Its masks, 4 pixels to a cell, are the visible face and the nose."""
    fine, middle, coarse, last = widths
    layers = [conv(fine, 8, 4, 2), *[conv(fine), conv(fine, add=-2)] * blocks[0]]
    ends = [len(layers) - 1]
    for width, count in zip((middle, coarse), blocks[1:]):
        layers += _stage(width, count)
        ends.append(len(layers) - 1)
    decoder = [
        conv(middle, 1, 1, 0, source=ends[2]),
        upsample(add=ends[1]),
        conv(fine),
        upsample(add=ends[0]),
        conv(fine // 2),
        conv(2, 1, 1, 0, relu=False),
    ]
    return _with_masks(CROP, [*layers, conv(last, stride=2), dense(flat), dense(flat, add=-1)], FACE_OUTPUTS, decoder)


def _close_up(widths: tuple[int, ...], blocks: int, outputs: dict[str, slice], masks: int) -> Network:
    """Return a close-up's network. Each cell of 4 pixels gives 2 × 2 logits of each mask."""
    fine, middle, last, flat = widths
    layers = [
        conv(fine, 8, 4, 2),
        *[conv(fine, add=-1)] * blocks,
        conv(middle, stride=2),
        *[conv(middle, add=-1)] * blocks,
    ]
    decoder = [
        conv(fine, 1, 1, 0, source=len(layers) - 1),
        upsample(add=blocks),
        conv(16 * blocks),
        conv(4 * masks, 1, 1, 0, relu=False),
    ]
    return _with_masks(CLOSE_UP, [*layers, conv(last, stride=2), dense(flat)], outputs, decoder)


def image_networks() -> nn.ModuleDict:
    """Return all the image networks, untrained. The detector's give a logit, a shift, a zoom's log, and a turn."""
    window = conv(6, 1, 1, 0, relu=False), [-3, 0, 0, 0, 0.5, 0], [3, 0.2, 0.2, 0.4, 0.7, 0.7]
    proposal = [conv(32, 8, 4, 0), conv(32, pad=0), conv(32, pad=0), conv(32, pad=0), conv(32, 1, 1, 0), window[0]]
    glance = [conv(32, 8, 4, 2), conv(32, add=-1), *_stage(64, 1), conv(96, stride=2), dense(128), dense(6, relu=False)]
    return nn.ModuleDict(
        {
            'proposal': Network((PROPOSAL_WINDOW, PROPOSAL_WINDOW, 3), proposal, [window[1]], [window[2]]),
            'glance': Network((VERIFIER_CROP, VERIFIER_CROP, 3), glance, [window[1]], [window[2]]),
            'thorough_face': _face((64, 128, 192, 224), (1, 2, 1), 384),
            'thorough_eye': _close_up((64, 96, 128, 256), 3, EYE_OUTPUTS, 2),
            'thorough_mouth': _close_up((64, 96, 128, 256), 3, MOUTH_OUTPUTS, 1),
            'quick_face': _face((32, 64, 96, 128), (0, 1, 2), 256),
            'quick_eye': _close_up((32, 64, 80, 160), 1, EYE_OUTPUTS, 2),
            'quick_mouth': _close_up((32, 64, 80, 160), 1, MOUTH_OUTPUTS, 1),
        }
    )


def eye_state_network() -> Network:
    """Return the untrained network of one eye's gaze and closure."""
    offsets, scales = _ranges(EYE_STATE_OUTPUTS)
    layers = [conv(32, 8, 4, 2), conv(32, add=-1), conv(64, stride=2), conv(64, add=-1), dense(128)]
    return Network((EYE_STATE, EYE_STATE, 3), [*layers, dense(len(offsets), relu=False)], [offsets], [scales])


def mouth_cover_network() -> Network:
    """Return the untrained network of the logit that a mouth is covered. Its hidden layers are the quick close-up's."""
    hidden = takewhile(attrgetter('relu'), image_networks()['quick_mouth'].layers)
    return Network((CLOSE_UP, CLOSE_UP, 3), [*hidden, dense(1, relu=False)], [0], [2])
