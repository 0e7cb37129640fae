"""Learns a tracked face's neutral shape as it goes."""

from __future__ import annotations

import numpy as np

from face_rw.nn.network import model_file
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.measures import EXPRESSION

# How far one person's measures wander at rest, in the order of EXPRESSION.
_RESTLESS = np.array([0.04, 0.04, 0.012, 0.012, 0.012, 0.018, 0.01])


class Neutral:
    """A mean of one face's pose-free shapes, in which a frame counts by how much it looks like a face at rest.

    A frame that departs from the mean so far counts only if it is more like people at rest than that mean is.
    So a smile that is held is never absorbed, and one worn on arrival is dropped as soon as the face relaxes.
    """

    def __init__(self) -> None:
        self.shape: np.ndarray | None = None
        self._measures = np.zeros(len(EXPRESSION))
        self._log_weight = -np.inf

    def set(self, features: ShapeFeatures) -> None:
        """Take this frame as the neutral shape, and stop learning."""
        self.shape, self._log_weight = features.pose_free, np.inf

    def update(self, features: ShapeFeatures) -> np.ndarray:
        """Learn from a frame, and return its (68, 2) change from the neutral shape."""
        measures = np.array([features.measures[name] for name in EXPRESSION])
        if self.shape is None:
            self.shape = features.pose_free
        if self._log_weight < np.inf and not np.isnan(measures.sum()):
            strain = _strain(measures)
            if (
                self._log_weight == -np.inf
                or np.abs((measures - self._measures) / _RESTLESS).max() < 1
                or strain < _strain(self._measures) - 2
            ):
                log_weight = -strain / 2 - 4 * (features.measures['yaw'] ** 2 + features.measures['pitch'] ** 2)
                self._log_weight = float(np.logaddexp(self._log_weight, log_weight))
                share = np.exp(log_weight - self._log_weight)
                self.shape = self.shape + share * (features.pose_free - self.shape)
                self._measures += share * (measures - self._measures)
        return features.pose_free - self.shape


def _strain(measures: np.ndarray) -> float:
    """Return the squared distance of measures from those of people at rest, in standard deviations."""
    head = model_file('head')
    return float(((measures - head['neutral_measures']) ** 2 / (head['neutral_spread'] ** 2 + _RESTLESS**2)).sum())
