"""Learns a tracked face's neutral shape as it goes."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from face_rw.behaviour.speaking import Speaking
from face_rw.nn.network import model_file
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.measures import EXPRESSION
from face_rw.tracking.clock import USUAL_PERIOD

# How far one person's measures wander at rest, in the order of EXPRESSION.
_RESTLESS = 0.04, 0.04, 0.012, 0.012, 0.012, 0.018, 0.015
# By how much a frame that departs from the mean must be less strained than it, in squared standard deviations.
_CLEARLY_CALMER = 2.0
# The log weight that a frame loses for each squared radian of turn, since the front shows a shape best.
_TURN_COST = 4.0


class Neutral:
    """A mean of one face's pose-free shapes, in which a frame counts by how much it looks like a face at rest.

    A frame that departs from the mean so far counts only if it is more like people at rest than that mean is.
    So a smile that is held is never absorbed, and one worn on arrival is dropped as soon as the face relaxes.
    Nothing is learned while the face talks.

    Examples
    --------
    >>> from face_rw.shape import face_model, shape_features
    >>> Neutral().update(shape_features(face_model().mean)).any().item()
    False
    """

    def __init__(self) -> None:
        self.shape: np.ndarray | None = None
        self._measures, self._log_weight = [0.0] * len(EXPRESSION), -math.inf
        self._speaking, self._now = Speaking(), 0.0

    def set(self, features: ShapeFeatures) -> None:
        """Take this frame as the neutral shape, and stop learning."""
        self.shape, self._log_weight = features.pose_free, math.inf

    def update(self, features: ShapeFeatures, now: float | None = None) -> np.ndarray:
        """Learn from a frame, and return its (68, 2) change from the neutral shape.

        ``now`` is the frame's time in seconds, which must rise; without it frames are taken to come 30 a second.
        """
        self._now = self._now + USUAL_PERIOD if now is None else now
        self._speaking.update(features.mouth_height, self._now, features.pose.scale)
        if self.shape is None:
            self.shape = features.pose_free
        if self._log_weight < math.inf and self._speaking.silent(self._now):
            self.shape = self._learned(self.shape, features)
        return features.pose_free - self.shape

    def _learned(self, shape: np.ndarray, features: ShapeFeatures) -> np.ndarray:
        measures = [features.measures[name] for name in EXPRESSION]
        strain = _strain(measures)
        if math.isnan(strain) or not (
            self._log_weight == -math.inf
            or all(abs(new - old) < wander for new, old, wander in zip(measures, self._measures, _RESTLESS))
            or strain < _strain(self._measures) - _CLEARLY_CALMER
        ):
            return shape
        log_weight = -strain / 2 - _TURN_COST * (features.measures['yaw'] ** 2 + features.measures['pitch'] ** 2)
        self._log_weight = float(np.logaddexp(self._log_weight, log_weight))
        share = math.exp(log_weight - self._log_weight)
        self._measures = [old + share * (new - old) for new, old in zip(measures, self._measures)]
        return shape + share * (features.pose_free - shape)


@cache
def _at_rest() -> list[tuple[float, float]]:
    """Return each measure's mean and spread over people at rest."""
    head = model_file('head')
    return list(zip(head['neutral_measures'].tolist(), np.hypot(head['neutral_spread'], _RESTLESS).tolist()))


def _strain(measures: list[float]) -> float:
    """Return the squared distance of measures from those of people at rest, in standard deviations."""
    return sum(((value - mean) / spread) ** 2 for value, (mean, spread) in zip(measures, _at_rest()))
