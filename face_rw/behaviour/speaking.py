"""Tells speech from how the lips move, with an ensemble of small recurrent networks (GRUs) that look only backward."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.jit import kernel, subroutine
from face_rw.nn.network import model_file, sigmoid

#: The lengths of the pose-free face that the network reads. Speech hardly moves the nose, so its lengths show how much
#: of the lips' movement is noise.
LENGTHS = (
    'mouth_opening',
    'smile',
    'mouth_width',
    'upper_lip_thickness',
    'lower_lip_thickness',
    'nose_length',
    'nose_width',
)
# The first lengths also count as they are. The others differ too much between people, so only their changes count.
_LEVELS = 2
_INPUTS = len(LENGTHS) + _LEVELS + 3
# Seconds between the network's steps, as it was trained: the frames of a faster camera are skipped.
_MIN_STEP = 0.028
_MAX_STEP = 0.12
# After this many seconds without the mouth, the network starts afresh.
_MAX_GAP = 0.4
# The lips cannot be read with fewer pixels between the outer eye corners, or with a jitter that rivals a syllable.
_MIN_EYE_DISTANCE = 14
_MAX_JITTER = 0.03
# Whatever the network says, lips do not speak if their opening has kept within this range, or within this many times
# the jitter, for this many seconds.
_STILL_RANGE = 0.02
_STILL_RANGE_PER_JITTER = 6.0
_MAX_STILL = 0.4
# The network was fitted to short, crisp sentences, and doubts the slurred stretches of free talk. So its logit is
# raised for someone who has spoken for more than a share of the last seconds, as about 2 s of talk gives.
_TALK_TIME = 3.0
_LONG_TALK = 0.5
_LONG_TALK_LOGIT = 2.0


class SpeechNetwork(NamedTuple):
    """Each layer is (members, inputs + 1, outputs), bias last. The gates are PyTorch's: reset, update and new."""

    encoder: np.ndarray
    input_gates: np.ndarray
    state_gates: np.ndarray
    output: np.ndarray


@cache
def speech_network() -> SpeechNetwork:
    """Return the shipped network."""
    arrays = model_file('speech')
    return SpeechNetwork(*(arrays[name].astype(np.float32, order='C') for name in SpeechNetwork._fields))


@kernel
def network_inputs(
    lengths: np.ndarray, before: np.ndarray, yaw: float, eye_distance: float, seconds: float
) -> np.ndarray:
    """Return the network's inputs for a step of some seconds, given the ``LENGTHS`` now and before it."""
    inputs = np.empty(_INPUTS, np.float32)
    for k in range(len(lengths)):
        inputs[k] = lengths[k] - before[k]
    for k in range(_LEVELS):
        inputs[len(lengths) + k] = lengths[k]
    inputs[-3] = abs(yaw)
    inputs[-2] = 1 / eye_distance
    inputs[-1] = seconds
    return inputs


@subroutine
def _dense(layer: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    outputs = np.zeros(layer.shape[1], np.float32)
    for row in range(len(layer)):
        value = inputs[row] if row < len(inputs) else np.float32(1)
        for column in range(len(outputs)):
            outputs[column] += value * layer[row, column]
    return outputs


@subroutine
def _step_member(
    state: np.ndarray,
    inputs: np.ndarray,
    encoder: np.ndarray,
    input_gates: np.ndarray,
    state_gates: np.ndarray,
    output: np.ndarray,
) -> float:
    """Advance one member's state in place, and return its logit of speech."""
    encoded = _dense(encoder, inputs)
    for k in range(len(encoded)):
        encoded[k] = max(encoded[k], 0.0)
    from_input, from_state = _dense(input_gates, encoded), _dense(state_gates, state)
    size = len(state)
    for k in range(size):
        reset = sigmoid(from_input[k] + from_state[k])
        kept = sigmoid(from_input[size + k] + from_state[size + k])
        new = 2 * sigmoid(2 * (from_input[2 * size + k] + reset * from_state[2 * size + k])) - 1
        state[k] = kept * state[k] + (1 - kept) * new
    return _dense(output, state)[0]


@kernel
def _step(
    states: np.ndarray,
    inputs: np.ndarray,
    encoder: np.ndarray,
    input_gates: np.ndarray,
    state_gates: np.ndarray,
    output: np.ndarray,
) -> float:
    """Advance all the members' states in place, and return the mean of their logits."""
    total = 0.0
    for k in range(len(states)):
        total += _step_member(states[k], inputs, encoder[k], input_gates[k], state_gates[k], output[k])
    return total / len(states)


class Speaking:
    """Follows one mouth."""

    def __init__(self) -> None:
        self._network = speech_network()
        self._state = np.zeros_like(self._network.output[:, :-1, 0], order='C')
        self._lengths = np.zeros(len(LENGTHS))
        self._stepped = -math.inf
        self._speaking = 0.0
        self._talk = 0.0  # the share of speech of late
        self._moved = -math.inf  # when the opening last left its range
        self._narrowest = math.inf  # since then
        self._widest = -math.inf

    def update(self, lengths: np.ndarray, yaw: float, eye_distance: float, now: float, jitter: float) -> float:
        """Return the probability that the face speaks; NaN where its lips cannot be read.

        Parameters
        ----------
        lengths
            Those of ``LENGTHS``, in outer eye-corner distances.
        yaw
            The head's, in radians.
        eye_distance
            That unit in pixels.
        now
            Seconds.
        jitter
            How much the face's rigid lengths change from frame to frame.
        """
        if eye_distance < _MIN_EYE_DISTANCE or jitter > _MAX_JITTER:
            return math.nan
        seconds = now - self._stepped
        if seconds < _MIN_STEP:
            return self._speaking
        still = self._lips_are_still(lengths.item(0), now, jitter)
        if seconds > _MAX_GAP:
            self._state.fill(0)
            self._speaking = self._talk = 0.0
        else:
            inputs = network_inputs(lengths, self._lengths, yaw, eye_distance, min(seconds, _MAX_STEP))
            logit = _step(self._state, inputs, *self._network)
            prior = _LONG_TALK_LOGIT if self._talk > _LONG_TALK else 0.0
            self._speaking = 0.0 if still else sigmoid(logit + prior)
            self._talk += (float(self._speaking > 0.5) - self._talk) * seconds / _TALK_TIME
        self._lengths = lengths
        self._stepped = now
        return self._speaking

    def _lips_are_still(self, opening: float, now: float, jitter: float) -> bool:
        self._narrowest = min(self._narrowest, opening)
        self._widest = max(self._widest, opening)
        if self._widest - self._narrowest > max(_STILL_RANGE, _STILL_RANGE_PER_JITTER * jitter):
            self._narrowest = self._widest = opening
            self._moved = now
        return now - self._moved > _MAX_STILL
