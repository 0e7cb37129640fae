"""ARKit's blendshapes, each side on its own, from a face's pose-free shape and its appearance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from face_rw.core.face import Appearance
from face_rw.core.scheme import BLENDSHAPES, EXPRESSIONS, LEFT_OUTER_EYE, POINTS, RIGHT_OUTER_EYE
from face_rw.jit import kernel, subroutine
from face_rw.nn.network import model_file, sigmoid

#: The network's inputs: the points, the direction of the camera from the head, and then what the appearance gives.
SHAPE_INPUTS = 2 * POINTS + 2
INPUTS = SHAPE_INPUTS + len(EXPRESSIONS) + 7
_BLINKS = BLENDSHAPES.index('eyeBlinkRight'), BLENDSHAPES.index('eyeBlinkLeft')
_LOOKS = [name for name in BLENDSHAPES if name.startswith('eyeLook')]
_NO_APPEARANCE = np.zeros(0), np.zeros((0, 3)), np.zeros(0)


def _parts_of(name: str) -> tuple[str, ...]:
    """Return the parts of which one must be in view for a blendshape."""
    if name.startswith(('brow', 'eye', 'cheekSquint')):
        part = 'brow' if name.startswith('brow') else 'eye'
        sides = [side for side in ('right', 'left') if name.endswith(side.title())] or ['right', 'left']
        return tuple(f'{side}_{part}' for side in sides)
    return ('nose',) if name.startswith('nose') else ('mouth',)


_PARTS = {name: _parts_of(name) for name in BLENDSHAPES}


@kernel
def network_inputs(
    frontal: np.ndarray, rotation: np.ndarray, expression: np.ndarray, gaze: np.ndarray, closure: np.ndarray
) -> np.ndarray:
    """Return the (INPUTS,) inputs, given 68 complex pose-free points. With no appearance, its arrays are empty."""
    inputs = np.zeros(INPUTS, np.float32)
    middle = (frontal[LEFT_OUTER_EYE] + frontal[RIGHT_OUTER_EYE]) / 2
    level = 1 / (frontal[LEFT_OUTER_EYE] - frontal[RIGHT_OUTER_EYE] + 1e-12)
    for i in range(POINTS):
        point = (frontal[i] - middle) * level
        inputs[2 * i], inputs[2 * i + 1] = point.real, point.imag
    inputs[2 * POINTS], inputs[2 * POINTS + 1] = rotation[2, 0], rotation[2, 1]
    for k in range(len(expression)):
        inputs[SHAPE_INPUTS + k] = np.sqrt(max(expression[k], 0.0))
    for eye in range(len(closure)):
        start = SHAPE_INPUTS + len(expression) + 3 * eye
        # The gaze is taken in the head's frame.
        for axis in range(2):
            for k in range(3):
                inputs[start + axis] += rotation[k, axis] * gaze[eye, k]
        inputs[start + 2] = closure[eye]
        inputs[-1] = 1
    return inputs


@subroutine
def _layer(inputs: np.ndarray, weights: np.ndarray, rectified: bool) -> np.ndarray:
    """Return a dense layer's values. The last row of its (inputs + 1, outputs) weights is the bias."""
    values = weights[-1].copy()
    for row in range(len(inputs)):
        value = inputs[row]
        if value > 0 or not rectified:
            for column in range(len(values)):
                values[column] += value * weights[row, column]
    return values


@kernel
def _weights(
    frontal: np.ndarray,
    rotation: np.ndarray,
    expression: np.ndarray,
    gaze: np.ndarray,
    closure: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    """Return the blendshapes' weights, given the arguments of ``network_inputs`` and the three layers."""
    inputs = network_inputs(frontal, rotation, expression, gaze, closure)
    logits = _layer(_layer(_layer(inputs, first, False), second, True), last, True)
    weights = np.empty(len(logits))
    for k in range(len(logits)):
        weights[k] = sigmoid(logits[k])
    for eye in range(len(closure)):
        weights[_BLINKS[eye]] = closure[eye]
    return weights


@cache
def _layers() -> tuple[np.ndarray, ...]:
    return tuple(model_file('blendshapes')[name] for name in ('first', 'second', 'last'))


def read_blendshapes(
    frontal: np.ndarray, rotation: np.ndarray, appearance: Appearance | None, seen: Mapping[str, bool]
) -> dict[str, float]:
    """Return the weights of ``BLENDSHAPES`` from 0 to 1, or NaN where their part is not ``seen``.

    ``frontal`` holds 68 complex pose-free points, and ``rotation`` is the head's. Without an appearance, the weights
    come from the shape alone, and where the eyes look is not known.
    """
    read = _NO_APPEARANCE if appearance is None else [np.ascontiguousarray(each, float) for each in appearance[1:]]
    named = dict(zip(BLENDSHAPES, _weights(frontal, rotation, *read, *_layers()).tolist()))
    if appearance is None:
        named.update(dict.fromkeys(_LOOKS, math.nan))
    if not all(seen.values()):
        named.update({name: math.nan for name, parts in _PARTS.items() if not (seen[parts[0]] or seen[parts[-1]])})
    return named
