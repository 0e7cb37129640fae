"""Finds the inner eye corners that go with a nose tip, by their shape maps alone, and tells right from left."""

from __future__ import annotations

import itertools
import math

import numpy as np

from face_rw.depth.curvature import SurfaceSamples, sample_surface
from face_rw.depth.fit import ABSENT, CORNERS, LEFT, NOSE_TO_EYE, RIGHT, HeadFit, is_human
from face_rw.depth.matching import COARSE, Landmark, Matches, match, peaks
from face_rw.depth.patch import RangeImage

# Across the line of sight a corner lies within this of the nose tip, in metres.
_REGION = 0.064
#: The number of peaks that are tried. The outer corners and the creases beside the nostrils give peaks too.
MAX_PEAKS = 5
# A corner too faint to report still tells which side its partner is on, if it has this logit.
_MIN_PARTNER = -2.0
# A pair is preferred to a lone corner if its better one is in view, or is within this logit of the best.
_PAIR_PREFERENCE = 1.0
# On the mean head, the line from the nose tip to the middle of the corners leans back by this from the upright.
_LEAN = math.radians(51.5)


def eye_region(image: RangeImage, nose: np.ndarray) -> SurfaceSamples:
    """Return the coarse samples that are as far from a nose tip as an inner eye corner can be."""
    surface = sample_surface(image, nose[None], _REGION, COARSE)
    gaps = np.linalg.norm(surface.points - nose, axis=1)
    shortest, longest = NOSE_TO_EYE
    return surface.where((gaps > shortest) & (gaps < longest))


def _axes(points: np.ndarray) -> np.ndarray:
    """Return the (2, 3) directions out of a face and down it, from its (3, 3) points."""
    nose, right, left = points
    bridge = (right + left) / 2 - nose
    across = np.cross(left - right, bridge)
    lean = np.array([[-math.sin(_LEAN), math.cos(_LEAN)], [-math.cos(_LEAN), -math.sin(_LEAN)]])
    return lean @ [bridge / math.hypot(*bridge), across / math.hypot(*across)]


def _best_pair(nose: np.ndarray, corners: Matches, behind: np.ndarray) -> list[int] | None:
    """Return the indices of the likeliest right and left corner that make a human face with a nose tip."""
    likely = np.flatnonzero(corners.logits > _MIN_PARTNER)
    for pair in sorted(map(list, itertools.combinations(likely, 2)), key=lambda pair: -corners.logits[pair].sum()):
        first, second = corners.points[pair]
        if is_human(np.array([nose, first, second])):
            # Seen from in front, the right corner, the tip and the left corner run anticlockwise.
            front = corners.normals[pair].mean(0) - behind
            return pair if np.cross(second - nose, first - nose) @ front > 0 else pair[::-1]
    return None


def _is_left(nose: np.ndarray, corner: np.ndarray, normal: np.ndarray, behind: np.ndarray) -> bool:
    """Return whether a lone corner is the left one.

    The line from the nose to the corner and the direction ``behind`` the nose roughly span the head's plane of
    symmetry. The corner's normal and the sensor both lie on the corner's side of that plane.
    """
    outward = normal - corner / math.hypot(*corner)
    return bool(np.cross(behind, corner - nose) @ outward > 0)


def with_corners(image: RangeImage, nose: np.ndarray, nose_logit: float, eye: Landmark) -> HeadFit:
    """Return the head of a nose tip. Each corner that is found adds to the evidence that it is a face."""
    region = eye_region(image, nose)
    corners = match(image, peaks(image, region, eye, MAX_PEAKS), eye)
    points = np.array([nose] * 3)
    logits = np.array([math.inf, ABSENT, ABSENT])
    axes = None
    if not len(corners.points):
        return HeadFit(points, axes, logits, nose_logit)
    # The face lies behind the tip of its nose.
    behind = region.points.mean(0) - nose
    behind /= math.hypot(*behind)
    pair = _best_pair(nose, corners, behind)
    if pair and corners.logits[pair].max() > min(corners.logits.max() - _PAIR_PREFERENCE, 0):
        points[CORNERS] = corners.points[pair]
        logits[CORNERS] = corners.logits[pair]
        axes = _axes(points) if logits.min() > 0 else None
    elif corners.logits.max() > ABSENT:
        best = corners.logits.argmax()
        side = LEFT if _is_left(nose, corners.points[best], corners.normals[best], behind) else RIGHT
        points[side] = corners.points[best]
        logits[side] = corners.logits[best]
    return HeadFit(points, axes, logits, nose_logit + float(np.logaddexp(0, logits[CORNERS]).sum()))
