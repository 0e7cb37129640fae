"""Finds the inner eye corners that go with a nose tip, by their shape maps alone, and tells right from left."""

from __future__ import annotations

import itertools
import math

import numpy as np

from face_rw.depth.curvature import Surface, describe
from face_rw.depth.fit import ABSENT, NOSE_TO_EYE, HeadFit, is_human
from face_rw.depth.matching import COARSE, Landmark, Matches, match, peaks
from face_rw.depth.patch import RangeImage

# Across the line of sight a corner lies within this of the nose tip, in metres.
_REGION = 0.064
#: The two inner corners compete with the outer ones and with the creases beside the nostrils.
MOST_PEAKS = 5
# A corner too faint to report still tells which side its partner is on, if it has this logit.
_LEAST_PARTNER = -2.0
# A pair is preferred to a lone corner if its better one is in view, or is within this logit of the best.
_PAIR_PREFERENCE = 1.0
# On the mean head, the line from the nose tip to the middle of the corners leans back by this from the upright.
_LEAN = math.radians(51.5)


def eye_region(image: RangeImage, nose: np.ndarray) -> Surface:
    """Return the coarse samples that are as far from a nose tip as an inner eye corner can be."""
    surface = describe(image, nose[None], _REGION, COARSE)
    gaps = np.linalg.norm(surface.points - nose, axis=1)
    return surface.where((gaps > NOSE_TO_EYE[0]) & (gaps < NOSE_TO_EYE[1]))


def _axes(points: np.ndarray) -> np.ndarray:
    """Return the (2, 3) directions out of a face and down it, from its (3, 3) points."""
    nose, right, left = points
    bridge = (right + left) / 2 - nose
    across = np.cross(left - right, bridge)
    lean = np.array([[-math.sin(_LEAN), math.cos(_LEAN)], [-math.cos(_LEAN), -math.sin(_LEAN)]])
    return lean @ [bridge / math.hypot(*bridge), across / math.hypot(*across)]


def _best_pair(nose: np.ndarray, corners: Matches, behind: np.ndarray) -> list[int] | None:
    """Return the indices of the likeliest right and left corner that make a human face with a nose tip."""
    likely = np.flatnonzero(corners.logits > _LEAST_PARTNER)
    for pair in sorted(map(list, itertools.combinations(likely, 2)), key=lambda pair: -corners.logits[pair].sum()):
        points = np.vstack([nose, corners.points[pair]])
        if is_human(points):
            # Seen from in front, the right corner, the tip and the left corner run anticlockwise.
            front = corners.normals[pair].mean(0) - behind
            return pair if np.cross(points[2] - nose, points[1] - nose) @ front > 0 else pair[::-1]
    return None


def _is_left(nose: np.ndarray, corner: np.ndarray, normal: np.ndarray, behind: np.ndarray) -> bool:
    """Return whether a lone corner is the left one.

    The way up to the corner and the way back to the face span about the head's plane of symmetry. The corner's
    normal and the sensor are both on the corner's side of it.
    """
    outward = normal - corner / math.hypot(*corner)
    return bool(np.cross(behind, corner - nose) @ outward > 0)


def with_corners(image: RangeImage, nose: np.ndarray, nose_logit: float, eye: Landmark) -> HeadFit:
    """Return the head of a nose tip. Each corner that is found adds to the evidence that it is a face."""
    region = eye_region(image, nose)
    corners = match(image, peaks(image, region, eye, MOST_PEAKS), eye)
    points, logits, axes = np.array([nose] * 3), np.array([math.inf, ABSENT, ABSENT]), None
    if not len(corners.points):
        return HeadFit(points, axes, logits, nose_logit)
    # The face lies behind the tip of its nose.
    behind = region.points.mean(0) - nose
    behind /= math.hypot(*behind)
    pair = _best_pair(nose, corners, behind)
    if pair and corners.logits[pair].max() > min(corners.logits.max() - _PAIR_PREFERENCE, 0):
        points[1:], logits[1:] = corners.points[pair], corners.logits[pair]
        axes = _axes(points) if logits.min() > 0 else None
    elif corners.logits.max() > ABSENT:
        best = corners.logits.argmax()
        side = 2 if _is_left(nose, corners.points[best], corners.normals[best], behind) else 1
        points[side], logits[side] = corners.points[best], corners.logits[best]
    return HeadFit(points, axes, logits, nose_logit + float(np.logaddexp(0, logits[1:]).sum()))
