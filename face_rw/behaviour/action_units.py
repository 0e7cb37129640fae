"""Action units of the Facial Action Coding System, from a face's shape and appearance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.core.face import Appearance
from face_rw.core.scheme import EXPRESSIONS
from face_rw.jit import kernel, subroutine
from face_rw.nn.network import model_file, ramp, sigmoid

_BROWS = ('right_brow', 'left_brow')
_EYES = ('right_eye', 'left_eye')
_NOSE = ('nose',)
_MOUTH = ('mouth',)
#: Each unit's FACS number, and the parts of which one must be in view for it.
UNIT_PARTS = {
    1: _BROWS,  # inner brow raiser
    2: _BROWS,  # outer brow raiser
    4: _BROWS,  # brow lowerer
    5: _EYES,  # upper lid raiser
    6: _EYES,  # cheek raiser
    7: _EYES,  # lid tightener
    9: _NOSE,  # nose wrinkler
    10: _MOUTH,  # upper lip raiser
    12: _MOUTH,  # lip corner puller
    14: _MOUTH,  # dimpler
    15: _MOUTH,  # lip corner depressor
    17: _MOUTH,  # chin raiser
    20: _MOUTH,  # lip stretcher
    23: _MOUTH,  # lip tightener
    24: _MOUTH,  # lip pressor
    25: _MOUTH,  # lips part
    26: _MOUTH,  # jaw drop
    27: _MOUTH,  # mouth stretch
    43: _EYES,  # eyes closed
}
ACTION_UNITS = tuple(UNIT_PARTS)
UNIT_NAMES = tuple(f'au{unit:02}' for unit in ACTION_UNITS)
#: What ``Muscles.features`` holds: the units, and the root of each blendshape's weight.
MUSCLE_NAMES = (*UNIT_NAMES, *(f'blendshape_{name}' for name in EXPRESSIONS))
_REGIONS = {'brow': _BROWS, 'eye': _EYES, 'cheekSquint': _EYES, 'nose': _NOSE, '': _MOUTH}
_MUSCLE_PARTS = (
    *UNIT_PARTS.values(),
    *(next(parts for start, parts in _REGIONS.items() if name.startswith(start)) for name in EXPRESSIONS),
)
_JAW_DROP, _MOUTH_STRETCH, _EYES_CLOSED = map(ACTION_UNITS.index, (26, 27, 43))
# The weights of jawOpen between which the teeth part. Lips alone open as far in a grin as in a small drop of the jaw.
_TEETH_PART = 0.03, 0.12
# What a full grin adds to jawOpen while the teeth stay closed.
_GRIN_JAW = 0.2
# The eyes' closure at which unit 43 starts, and at which it is full.
_LIDS_MEET = 0.25, 0.75


class UnitReader(NamedTuple):
    """A network with one hidden layer over a face's lengths, plus a weighted sum of its blendshapes."""

    hidden: np.ndarray  #: (width, lengths)
    hidden_bias: np.ndarray
    output: np.ndarray  #: (units, width), for half the logits
    output_bias: np.ndarray
    evidence: np.ndarray  #: (units, blendshapes), for the roots of their weights, since most of those stay small
    resting: np.ndarray  #: the features of ``MUSCLE_NAMES`` for people at rest


@subroutine
def _layer(weights: np.ndarray, inputs: np.ndarray, start: np.ndarray) -> np.ndarray:
    values = start.copy()
    for row in range(len(weights)):
        for column in range(weights.shape[1]):
            values[row] += weights[row, column] * inputs[column]
    return values


@kernel
def half_logits(
    spans: np.ndarray,
    roots: np.ndarray,
    hidden: np.ndarray,
    hidden_bias: np.ndarray,
    output: np.ndarray,
    output_bias: np.ndarray,
    evidence: np.ndarray,
) -> np.ndarray:
    """Return the last layer of a ``UnitReader``, given by its fields, for one face. ``roots`` go with ``evidence``."""
    values = _layer(hidden, spans, hidden_bias)
    for k in range(len(values)):
        values[k] = max(values[k], 0.0)
    return _layer(evidence, roots, _layer(output, values, output_bias))


@kernel
def _features(
    spans: np.ndarray,
    expression: np.ndarray,
    hidden: np.ndarray,
    hidden_bias: np.ndarray,
    output: np.ndarray,
    output_bias: np.ndarray,
    evidence: np.ndarray,
    resting: np.ndarray,
) -> np.ndarray:
    """Return the values of ``MUSCLE_NAMES`` by a ``UnitReader``, given by its fields."""
    roots = np.empty_like(expression)
    for k in range(len(roots)):
        if not abs(expression[k]) < np.inf:
            raise ValueError("the expression weights of a face's appearance must be finite")
        roots[k] = np.sqrt(max(expression[k], 0.0))
    halves = half_logits(spans, roots, hidden, hidden_bias, output, output_bias, evidence)
    features = resting.copy()
    for k in range(len(halves) + len(roots)):
        features[k] = sigmoid(2 * halves[k]) if k < len(halves) else roots[k - len(halves)]
    return features


@cache
def _reader(kind: str) -> UnitReader:
    arrays = model_file('action_units')
    return UnitReader(*(arrays[f'{kind}.{name}'].astype(float, order='C') for name in UnitReader._fields))


class Muscles(NamedTuple):
    """What a face's muscles do."""

    units: list[float]  #: in the order of ``ACTION_UNITS``; NaN where hidden
    features: np.ndarray  #: in the order of ``MUSCLE_NAMES``; what is hidden or unknown has its resting value


def _eyes_closed(blendshapes: Mapping[str, float]) -> float:
    """Return unit 43 from the more open of the eyes in view, so that a wink leaves it low."""
    closures = [blendshapes[name] for name in ('eyeBlinkRight', 'eyeBlinkLeft') if not math.isnan(blendshapes[name])]
    return ramp(min(closures), *_LIDS_MEET) if closures else math.nan


def read_muscles(
    spans: np.ndarray, appearance: Appearance | None, blendshapes: Mapping[str, float], seen: Mapping[str, bool]
) -> Muscles:
    """Return the action units of a face's ``shape.measures.SPANS``, given whether each part is in view."""
    reader, count = _reader('shape' if appearance is None else 'both'), len(ACTION_UNITS)
    expression = np.array(() if appearance is None else appearance.expression, float)
    if expression.shape != reader.evidence.shape[1:]:
        raise ValueError(f"a face's appearance needs {len(EXPRESSIONS)} expression weights, not {expression.shape}")
    features = _features(spans, expression, *reader)
    grin = (blendshapes['mouthSmileLeft'] + blendshapes['mouthSmileRight']) / 2
    teeth_apart = ramp(blendshapes['jawOpen'] - _GRIN_JAW * grin, *_TEETH_PART)
    # FACS scores a drop of the jaw or a stretch of the mouth, never both.
    features[_JAW_DROP] *= teeth_apart * (1 - features.item(_MOUTH_STRETCH))
    if appearance is not None:
        features[_EYES_CLOSED] = _eyes_closed(blendshapes)
    if all(seen.values()):
        return Muscles(features[:count].tolist(), features)
    shown = [seen[parts[0]] or seen[parts[-1]] for parts in _MUSCLE_PARTS]
    return Muscles(np.where(shown, features, np.nan)[:count].tolist(), np.where(shown, features, reader.resting))
