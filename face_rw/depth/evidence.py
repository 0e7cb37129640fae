"""What the shape maps and the measured surface add to a head that the networks have placed."""

from __future__ import annotations

import numpy as np

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.fit import ABSENT, HeadFit
from face_rw.depth.matching import Landmark, match
from face_rw.depth.patch import RangeImage, cut

#: In metres: past these ranges a sensor's depth steps alone can make a face, for the networks and for the maps.
FAR_FOR_NETWORKS, FAR_FOR_MAPS = 1.5, 1.2
# What each further metre costs of a face's logit.
_FAR_COST = 5.0
# A match's logit counts up to this either way: a hole or a hand can spoil a map.
_MOST_EVIDENCE = 8.0
# The logits' weights were chosen on rendered scenes that nothing was trained on.
_NOSE_WEIGHT = 0.7
_NETWORK_WEIGHT, _EYE_WEIGHT = 0.7, 0.15
# Past these logits of the networks', the maps could not turn a decision, and are not made.
_SURE_FACE, _SURE_CORNER = 8.0, _EYE_WEIGHT * _MOST_EVIDENCE / _NETWORK_WEIGHT
# A point needs measured surface within the first of these, in metres, on a square of so many samples so far apart.
_SURFACE_NEEDED, _NEEDED_SIDE, _NEEDED_SPACING = 0.016, 7, 0.003
# Surface this near along the line of sight, in metres, is the point's own. The point goes most of the way to it: the
# networks know the usual face, and the sensor knows this one, but for its noise.
_SURFACE_TRUSTED, _SURFACE_SHARE = 0.008, 0.75
# The surface's slope is taken from samples so many metres apart, and held to this where a silhouette cuts them.
_SLOPE_SPACING, _STEEPEST = 0.003, 3.0


def far_penalty(nose: np.ndarray, far: float) -> float:
    """Return what a face's logit loses for lying past a range."""
    return _FAR_COST * max(nose[2] - far, 0.0)


def _evidence(image: RangeImage, points: np.ndarray, landmark: Landmark) -> np.ndarray:
    """Return the logits that a landmark is at or beside each of (n, 3) points."""
    return match(image, points, landmark).logits.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)


def with_nose_map(image: RangeImage, fit: HeadFit, nose: Landmark) -> HeadFit:
    """Return a head with the nose's maps as evidence for it, or that it is an ear or clutter."""
    if fit.face_logit > _SURE_FACE:
        return fit
    (logit,) = _evidence(image, fit.points[:1], nose)
    return fit._replace(face_logit=fit.face_logit + _NOSE_WEIGHT * logit)


def with_eye_maps(image: RangeImage, fit: HeadFit, eye: Landmark) -> HeadFit:
    """Return a head with the corners' maps as evidence of which of them are in view."""
    visibility = fit.visibility_logits * (1, _NETWORK_WEIGHT, _NETWORK_WEIGHT)
    if doubtful := [k for k in (1, 2) if abs(fit.visibility_logits[k]) < _SURE_CORNER]:
        visibility[doubtful] += _EYE_WEIGHT * _evidence(image, fit.points[doubtful], eye)
    return fit._replace(visibility_logits=visibility)


def on_surface(image: RangeImage, fit: HeadFit) -> HeadFit:
    """Return a head whose points are drawn toward the measured surface, or are absent where there is none."""
    points, visibility = fit.points.copy(), fit.visibility_logits.copy()
    for k, point in enumerate(points):
        frame = look_at(point, DOWN)
        heights = cut(image, point, frame, 3, 3, _SLOPE_SPACING)
        if abs(behind := float(heights[1, 1])) < _SURFACE_TRUSTED:
            rises = np.array([heights[:, 2] - heights[:, 0], heights[2] - heights[0]]) / (2 * _SLOPE_SPACING)
            p, q = (sum(max(min(rise, _STEEPEST), -_STEEPEST) for rise in row) / 3 for row in rises.tolist())
            # The shortest way is along the normal. Along the line of sight, the point would slide over a turned face.
            point += np.dot((-p, -q, 1), frame) * (_SURFACE_SHARE * behind / (1 + p * p + q * q))
        elif np.abs(cut(image, point, frame, _NEEDED_SIDE, _NEEDED_SIDE, _NEEDED_SPACING)).min() > _SURFACE_NEEDED:
            visibility[k] = ABSENT
    return HeadFit(points, fit.axes, visibility, fit.face_logit)
