"""Brings the quick networks' readings of a followed face close to the thorough networks'.

Much of the difference between the two belongs to the person and the light, and changes slowly. So now and then a
thorough network reads one view again, and the difference is added to the quick network's outputs from then on.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.image.layout import FACE, LEFT_EYE, MOUTH, RIGHT_EYE, VIEW_OUTPUTS
from face_rw.image.prior import Prior, unmirrored
from face_rw.image.reading import Correction, Reading, begin_reading, read_crop
from face_rw.nn.network import NOT_BEGUN, shipped

_NETWORKS = 'face', 'eye', 'eye', 'mouth'
# The order in which the views are read again. A new face has each read at once, frame after frame.
_TURNS = FACE, MOUTH, RIGHT_EYE, LEFT_EYE
# After that, the seconds from one to the next.
_PERIOD = 0.4
#: The calls of ``renew`` in which all the views are read.
CALLS_A_ROUND = len(_TURNS) + 1
# The seconds for which the face waits for a frame with no search. At a low frame rate, every frame has one.
_MAX_WAIT = 0.09
# A correction is the mean of the differences so far and of a zero with this weight, since one alone is partly noise.
# That of the expression is mostly a steady bias. Outputs not named say what is in view, or where the next window goes.
_ZERO_WEIGHTS = {'points': 0.4, 'rotation': 0.4, 'gaze': 0.4, 'expression': 0.1, 'masks': 0.4}
# Masks are compared only where their logits are within this, which is near their edges.
_EDGE_LOGIT = 4.0
# The newest difference has at least this share, so that the correction follows the pose and the light.
_MIN_GAIN = 0.3


class _Begun(NamedTuple):
    """A quick reading whose crop the thorough network has half read. All at once, it would double a frame's time."""

    reading: Reading
    memory: np.ndarray


class Corrections:
    """What is added to the outputs of one face's four views."""

    def __init__(self, now: float) -> None:
        self.of_views: list[Correction | None] = [None] * len(_TURNS)  #: None until a view has been read again
        self.due = now  #: the time in seconds from which the next view should be
        self._turn = 0
        self._begun: _Begun | None = None

    def is_due(self, now: float, busy: bool) -> bool:
        """Return whether to ``renew`` now. The whole face, which costs most, avoids a busy frame."""
        waits = busy and _TURNS[self._turn % len(_TURNS)] == FACE
        return now >= self.due + (_MAX_WAIT if waits else 0)

    def renew(self, prior: Prior, now: float) -> None:
        """Read the next view of a prior again, and mend its correction. The whole face takes two calls."""
        rounds, place = divmod(self._turn, len(_TURNS))
        view = _TURNS[place]
        reading, begun = self._begun or _Begun(prior.readings[view], NOT_BEGUN)
        network = shipped('thorough', _NETWORKS[view])
        if reading.network is network:
            return
        # A still's face is read in the mirror too.
        mirrored = view == FACE and rounds % 2 == 1
        crop = np.ascontiguousarray(reading.crop[:, ::-1]) if mirrored else reading.crop
        if view == FACE and not self._begun:
            self._begun = _Begun(reading, begin_reading(network, crop))
            self.due = now
            return
        outputs, logits = read_crop(network, crop, begun=begun)
        if mirrored:
            outputs, logits = unmirrored(outputs), logits[..., ::-1]
        self.of_views[view] = _mended(view, reading, outputs, logits, rounds)
        self._begun = None
        self._turn += 1
        self.due = now if self._turn < len(_TURNS) else now + _PERIOD


def _mended(view: int, reading: Reading, outputs: np.ndarray, logits: np.ndarray, rounds: int) -> Correction:
    """Return a quick reading's correction, moved toward the thorough network's outputs and logits for its crop."""
    last = reading.correction or Correction(np.zeros_like(outputs), np.zeros_like(logits))
    of_outputs = last.outputs.copy()
    for name, where in VIEW_OUTPUTS[view].items():
        if name in _ZERO_WEIGHTS:
            of_outputs[where] += _gain(name, rounds) * (outputs[where] - reading.outputs[where])
    uncorrected = reading.logits - last.logits
    difference = logits.clip(-_EDGE_LOGIT, _EDGE_LOGIT) - uncorrected.clip(-_EDGE_LOGIT, _EDGE_LOGIT)
    of_logits = last.logits + _gain('masks', rounds) * (difference - last.logits)
    return Correction(of_outputs, of_logits)


def _gain(name: str, rounds: int) -> float:
    return max(1 / (rounds + 1 + _ZERO_WEIGHTS[name]), _MIN_GAIN)
