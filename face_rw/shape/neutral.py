"""Learns a followed face's neutral shape as it goes."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from face_rw.nn.network import model_file
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.measures import EXPRESSION
from face_rw.tracking.clock import USUAL_PERIOD

# How far one person's measures wander at rest, in the order of EXPRESSION.
_WANDER = 0.04, 0.04, 0.012, 0.012, 0.012, 0.018, 0.015
# By how much a frame that departs from the mean must be less strained than it, in squared standard deviations.
_CLEARLY_CALMER = 2.0
# The log weight that a frame loses for each squared radian of turn, since the front shows a shape best.
_TURN_COST = 4.0
# The lips are at rest when the mouth's height has stayed within this many eye-corner distances for this many seconds,
# which is longer than a syllable.
_LIP_MOVE = 0.018
_LIP_REST = 0.25
# Seconds between the frames that are learned from. Frames closer together tell nothing new.
_INTERVAL = 0.09


class Neutral:
    """A weighted mean of one face's pose-free shapes, in which a frame weighs more the more it looks at rest.

    A frame that departs from the mean so far counts only if it is more like people at rest than that mean is.
    So a smile that is held is never absorbed, and one worn on arrival is dropped as soon as the face relaxes.
    Nothing is learned while the lips move or the face speaks.

    Examples
    --------
    >>> from face_rw.shape import face_model, shape_features
    >>> Neutral().update(shape_features(face_model().mean)).any().item()
    False
    """

    def __init__(self) -> None:
        self.shape: np.ndarray | None = None
        self._measures = [0.0] * len(EXPRESSION)
        self._log_weight = -math.inf
        self._now = 0.0
        self._next_time = -math.inf  # from which a frame may be learned from
        self._mouth_height = math.nan  # when the lips last moved

    def set(self, features: ShapeFeatures) -> None:
        """Take this frame as the neutral shape, and stop learning."""
        self.shape = features.pose_free
        self._log_weight = math.inf

    def update(self, features: ShapeFeatures, now: float | None = None) -> np.ndarray:
        """Learn from a frame, and return its (68, 2) change from the neutral shape.

        ``now`` is the frame's time in seconds, which must rise; without it frames are taken to come 30 a second.
        """
        self._now = self._now + USUAL_PERIOD if now is None else now
        height = features.mouth_height
        if self.shape is None:
            self.shape = features.pose_free
            self._mouth_height = height
        if not abs(height - self._mouth_height) < _LIP_MOVE or features.measures.get('speaking', 0) > 0.5:
            self._mouth_height = height
            self._next_time = self._now + _LIP_REST
        if self._now >= self._next_time and self._log_weight < math.inf:
            self.shape = self._learned(self.shape, features)
            self._next_time = self._now + _INTERVAL
        return features.pose_free - self.shape

    def _learned(self, shape: np.ndarray, features: ShapeFeatures) -> np.ndarray:
        measures = [features.measures[name] for name in EXPRESSION]
        strain = _strain(measures)
        if math.isnan(strain) or not self._accepts(measures, strain):
            return shape
        log_weight = -strain / 2 - _TURN_COST * (features.measures['yaw'] ** 2 + features.measures['pitch'] ** 2)
        self._log_weight = float(np.logaddexp(self._log_weight, log_weight))
        share = math.exp(log_weight - self._log_weight)
        self._measures = [old + share * (new - old) for new, old in zip(measures, self._measures)]
        return shape + share * (features.pose_free - shape)

    def _accepts(self, measures: list[float], strain: float) -> bool:
        """Return whether a frame is the first, is like the mean so far, or is clearly calmer."""
        return (
            self._log_weight == -math.inf
            or all(abs(new - old) < wander for new, old, wander in zip(measures, self._measures, _WANDER))
            or strain < _strain(self._measures) - _CLEARLY_CALMER
        )


@cache
def _at_rest() -> list[tuple[float, float]]:
    """Return each measure's mean and spread over people at rest."""
    head = model_file('head')
    return list(zip(head['neutral_measures'].tolist(), np.hypot(head['neutral_spread'], _WANDER).tolist()))


def _strain(measures: list[float]) -> float:
    """Return the squared distance of measures from those of people at rest, in standard deviations."""
    return sum(((value - mean) / spread) ** 2 for value, (mean, spread) in zip(measures, _at_rest()))
