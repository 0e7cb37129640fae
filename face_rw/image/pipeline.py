"""The paper's stages, from a face's prior to its masks, contours and landmarks."""

from __future__ import annotations

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Appearance
from face_rw.core.mask import Mask
from face_rw.core.window import Window
from face_rw.image.appearance import appearance
from face_rw.image.contours import follow_masks, posterior_points, prior_contours
from face_rw.image.graph import build_graph
from face_rw.image.layout import CROP, LEFT_EYE_CLOSE_UP
from face_rw.image.parts import assign_parts, masks_of
from face_rw.image.prior import Prior
from face_rw.image.regions import ODDS, Regions, cut_regions
from face_rw.image.sampling import Picture, crop_window
from face_rw.image.walk import random_walk, select_seeds
from face_rw.jit import kernel
from face_rw.nn.network import model_file

#: A face's points are kept in one array: the landmarks, the pupils, then the contours.
PUPILS = slice(scheme.POINTS, scheme.POINTS + 2)
CONTOURS = [
    slice(PUPILS.stop + start, PUPILS.stop + end) for start, end in itertools.pairwise(scheme.CONTOUR_BOUNDS.tolist())
]
#: The label of the part that each of those belongs to.
GROUPS = np.r_[scheme.POINT_LABELS, 4, 5, np.repeat(np.arange(1, 8), np.diff(scheme.CONTOUR_BOUNDS))].astype(np.int64)
# A still's graph has twice the views' resolution, if the face's window has this many pixels.
_FINE_SIDE = 1.5 * CROP
# A face that has moved by less than this share of its window, half a pixel of its crop, needs no aligning.
_AT_REST = 0.5 / CROP
# People who mark a face disagree most along the jaw and the brows. These errors, as shares of the face's window, add to
# those that the networks expect against their own labels.
_MARKING_ERRORS = np.r_[np.full(17, 0.018), np.full(10, 0.013), np.full(9, 0.007), np.full(32, 0.004)]
# So does this, in profile, where the labels themselves are a model's guess.
_TURNED_ERROR = 0.018
# The error at which a point's confidence is halved. At 0.9 it is a third of this, and seldom 5 % of the face's size.
_HALVING_ERROR = 0.042


class WalkSettings(NamedTuple):
    """What ``training/walk.py`` settled. Each has a row for each part."""

    betas: np.ndarray  #: for ``build_graph``
    rests: np.ndarray  #: for ``random_walk``
    trust: np.ndarray  #: for ``assign_parts``
    steps: int


class Fitted(NamedTuple):
    """One face in one frame."""

    prior: Prior
    points: np.ndarray  #: (n, 2) pixels
    masks: list[Mask]
    appearance: Appearance


@cache
def walk_settings(fine: bool) -> WalkSettings:
    """Return the settings for a graph at the views' resolution, or at twice that."""
    betas, rests, trust, steps = (model_file('walk')[name][int(fine)] for name in WalkSettings._fields)
    return WalkSettings(betas, rests, trust, int(steps))


def fit_parts(picture: Picture, prior: Prior, last: Fitted | None, still: bool, walk: bool) -> Fitted:
    """Return a face's masks and points, from a prior that has its close-ups. ``last`` is the face a frame ago."""
    if last and all(view is before for view, before in zip(prior.views, last.prior.views)):
        return last
    fine = still and prior.settled.side > _FINE_SIDE
    contours, settings = prior_contours(prior.points), walk_settings(fine)
    regions = _regions(picture, prior, last.prior if last else None, contours, fine)
    logits = regions.planes[ODDS]
    seeds = select_seeds(logits)
    if walk:
        weights = build_graph(regions.planes, regions.boxes, settings.betas)
        arrivals = random_walk(weights, regions.boxes, *seeds, settings.rests, settings.steps)
        logits = assign_parts(logits, regions.boxes, regions.frames, arrivals, settings.trust)
    moves = follow_masks(contours, prior.points, prior.errors, prior.shown, logits, regions.boxes, regions.frames)
    points = posterior_points(prior.points, prior.errors, prior.settled.side, contours, moves)
    return Fitted(prior, points, masks_of(regions, seeds, logits), appearance(prior))


def _regions(picture: Picture, prior: Prior, last: Prior | None, contours: np.ndarray, fine: bool) -> Regions:
    windows, crops, _, odds, _ = zip(*prior.views)
    if fine:
        crops = tuple(
            crop_window(picture, windows[k], 2 * len(crop), k == LEFT_EYE_CLOSE_UP) for k, crop in enumerate(crops)
        )
    earlier, (centres, axes) = aligned_crops(last, prior) if last else crops, zip(*windows)
    return Regions(*cut_regions(crops, earlier, odds, centres, axes, contours))


def aligned_crops(last: Prior, prior: Prior) -> tuple[np.ndarray, ...]:
    """Return the last frame's crops with the face where it is in this frame's, so that only other things have moved.

    The close-ups follow their points and need nothing; the whole face's window lags a frame behind.
    """
    if last.views[0].window == prior.views[0].window and last.settled.offset(prior.settled) < _AT_REST:
        return tuple(view.crop for view in last.views)
    then, now, change = last.views[0].window, prior.views[0].window, last.settled.axis / prior.settled.axis
    centre, scale = last.settled.centre + (now.centre - prior.settled.centre) * change, CROP / then.axis
    window = Window((centre - then.centre) * scale + (CROP - 1) * (0.5 + 0.5j), now.axis * change * scale)
    return crop_window(last.views[0].crop, window, CROP), *(view.crop for view in last.views[1:])


@kernel
def confidences(
    points: np.ndarray,
    errors: np.ndarray,
    side: float,
    shown: np.ndarray,
    facing: float,
    of_face: float,
    size: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each landmark's confidence, and each part's.

    ``errors`` and ``side``, that of the face's window, are pixels. ``facing`` is the cosine of the head's turn from
    the camera, and ``size`` is the image's height and width.
    """
    confidence, parts, counts = np.zeros(scheme.POINTS), np.zeros(7), np.zeros(7)
    for i in range(scheme.POINTS):
        if -0.5 <= points[i, 0] < size[1] - 0.5 and -0.5 <= points[i, 1] < size[0] - 0.5:
            variance = (errors[i] / side) ** 2 + _MARKING_ERRORS[i] ** 2 + _TURNED_ERROR**2 * (1 - facing**2)
            # Squared, so that a point which is as likely hidden as not counts as hidden.
            confidence[i] = of_face * shown[i] ** 2 / (1 + variance / _HALVING_ERROR**2)
        parts[GROUPS[i] - 1] += confidence[i]
        counts[GROUPS[i] - 1] += 1
    for part in range(7):
        parts[part] /= counts[part]
    return confidence, parts
