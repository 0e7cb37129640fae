"""What the shape maps and the measured surface add to a head that the networks have placed."""

from __future__ import annotations

import numpy as np

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.fit import ABSENT, CORNERS, NOSE, HeadFit
from face_rw.depth.matching import Landmark, match
from face_rw.depth.patch import MAX_SLOPE, RangeImage, height_patch

#: Past these ranges, in metres, a sensor's depth steps alone can look like a face.
FAR_FOR_NETWORKS = 1.5
FAR_FOR_MAPS = 1.2
# A face's logit falls by this for each metre past that range.
_FAR_COST = 5.0
# A match's logit is clipped to this, since a hole or a hand can spoil a map.
_MAX_EVIDENCE = 8.0
# The weights of the nose's maps, and of a corner's network and maps. They were set on held-out rendered scenes.
_NOSE_WEIGHT = 0.7
_NETWORK_WEIGHT = 0.7
_EYE_WEIGHT = 0.15
# When the networks' logits are past these, the maps could not change the decision, and are not made.
_SURE_FACE = 8.0
_SURE_CORNER = _EYE_WEIGHT * _MAX_EVIDENCE / _NETWORK_WEIGHT
# Samples of the surface at a point lie this many metres apart.
_SPACING = 0.003
# A point is absent if no sample of a square with this side comes within this many metres of it.
_SEARCH_SIDE = 7
_MAX_SURFACE_GAP = 0.016
# Surface within this many metres along the line of sight is the point's own.
_OWN_SURFACE = 0.008
# The point moves this share of the way there: the networks know the usual face, and the sensor knows this one.
_SURFACE_SHARE = 0.75


def far_penalty(nose: np.ndarray, far: float) -> float:
    """Return what a face's logit loses for lying past a range."""
    return _FAR_COST * max(nose[2] - far, 0.0)


def _evidence(image: RangeImage, points: np.ndarray, landmark: Landmark) -> np.ndarray:
    """Return the logits that a landmark is at or beside each of (n, 3) points."""
    return match(image, points, landmark).logits.clip(-_MAX_EVIDENCE, _MAX_EVIDENCE)


def with_nose_map(image: RangeImage, fit: HeadFit, nose: Landmark) -> HeadFit:
    """Return a head whose logit includes the nose's maps, which tell a nose from an ear or clutter."""
    if fit.face_logit > _SURE_FACE:
        return fit
    (logit,) = _evidence(image, fit.points[[NOSE]], nose)
    return fit._replace(face_logit=fit.face_logit + _NOSE_WEIGHT * logit)


def with_eye_maps(image: RangeImage, fit: HeadFit, eye: Landmark) -> HeadFit:
    """Return a head with the corners' maps as evidence of which of them are in view."""
    visibility = fit.visibility_logits * (1, _NETWORK_WEIGHT, _NETWORK_WEIGHT)
    if uncertain := [k for k in CORNERS if abs(fit.visibility_logits[k]) < _SURE_CORNER]:
        visibility[uncertain] += _EYE_WEIGHT * _evidence(image, fit.points[uncertain], eye)
    return fit._replace(visibility_logits=visibility)


def _mean_slope(rises: np.ndarray) -> float:
    """Return the mean slope of three rises over two samples each. A silhouette's rise is clamped."""
    return sum(max(min(slope, MAX_SLOPE), -MAX_SLOPE) for slope in (rises / (2 * _SPACING)).tolist()) / 3


def on_surface(image: RangeImage, fit: HeadFit) -> HeadFit:
    """Return a head whose points are drawn toward the measured surface, or are absent where there is none."""
    points = fit.points.copy()
    visibility = fit.visibility_logits.copy()
    for k, point in enumerate(points):
        frame = look_at(point, DOWN)
        heights = height_patch(image, point, frame, 3, 3, _SPACING)
        if abs(behind := float(heights[1, 1])) < _OWN_SURFACE:
            p, q = _mean_slope(heights[:, 2] - heights[:, 0]), _mean_slope(heights[2] - heights[0])
            # The shortest way is along the normal. Along the line of sight, the point would slide over a turned face.
            point += np.dot((-p, -q, 1), frame) * (_SURFACE_SHARE * behind / (1 + p * p + q * q))
        elif np.abs(height_patch(image, point, frame, _SEARCH_SIDE, _SEARCH_SIDE, _SPACING)).min() > _MAX_SURFACE_GAP:
            visibility[k] = ABSENT
    return HeadFit(points, fit.axes, visibility, fit.face_logit)
