"""The stages from a face's prior to its masks, contours and landmarks. ``docs/methods.md`` has their equations."""

from __future__ import annotations

import itertools
import operator
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Appearance
from face_rw.core.mask import Mask
from face_rw.core.window import Window
from face_rw.image.appearance import appearance
from face_rw.image.contours import follow_masks, posterior_points, prior_contours
from face_rw.image.graph import build_graph
from face_rw.image.layout import CROP, FACE, LEFT_EYE
from face_rw.image.parts import assign_parts, masks_of
from face_rw.image.prior import Prior
from face_rw.image.quality import Quality
from face_rw.image.regions import LOGIT, Regions, cut_regions
from face_rw.image.sampling import Source, crop_window
from face_rw.image.walk import random_walk, select_seeds, walk_settings
from face_rw.jit import kernel

#: A face's points are kept in one array: the landmarks, the pupils, then the contours.
PUPILS = slice(scheme.POINTS, scheme.POINTS + 2)
CONTOURS = [
    slice(PUPILS.stop + start, PUPILS.stop + end) for start, end in itertools.pairwise(scheme.CONTOUR_BOUNDS.tolist())
]
#: The label of the part that each of those belongs to.
GROUPS = np.r_[
    scheme.POINT_LABELS,
    scheme.POINT_LABELS[scheme.INNER_EYE_CORNERS],
    np.repeat(np.arange(scheme.PART_COUNT) + 1, np.diff(scheme.CONTOUR_BOUNDS)),
].astype(np.int64)
# A face that has moved by less than this share of its window, half a pixel of its crop, needs no aligning.
_AT_REST = 0.5 / CROP
# People who mark a face disagree most along the jaw and the brows. These errors, as shares of the face's window, add to
# those that the networks expect against their own labels.
_MARKING_ERRORS = np.r_[np.full(17, 0.018), np.full(10, 0.013), np.full(9, 0.007), np.full(32, 0.004)]
# So does this, in profile, where the labels themselves are a model's guess.
_TURNED_ERROR = 0.018
# The error at which a point's confidence is halved. At 0.9 it is a third of this, and seldom 5 % of the face's size.
_HALVING_ERROR = 0.042


class Fitted(NamedTuple):
    """One face in one frame."""

    prior: Prior
    points: np.ndarray  #: (n, 2) pixels
    masks: list[Mask]
    appearance: Appearance


def fit_parts(picture: Source, prior: Prior, last: Fitted | None, quality: Quality, walk: bool) -> Fitted:
    """Return a face's masks and points, from a prior that has its close-ups. ``last`` is the face a frame ago."""
    if last and all(map(operator.is_, prior.readings, last.prior.readings)):
        return last
    fine = prior.settled.side > quality.fine_graph_side
    contours = prior_contours(prior.points)
    regions = _regions(picture, prior, last.prior if last else None, contours, fine)
    logits = regions.planes[LOGIT]
    seeds = select_seeds(logits)
    if walk:
        settings, steps = walk_settings(fine)
        weights = build_graph(regions.planes, regions.boxes, settings)
        arrivals = random_walk(weights, regions.boxes, *seeds, settings, steps)
        logits = assign_parts(logits, regions.boxes, arrivals, settings)
    moves = follow_masks(contours, prior.points, prior.errors, prior.visibility, logits, regions.boxes)
    points = posterior_points(prior.points, prior.errors, prior.settled.side, contours, moves)
    return Fitted(prior, points, masks_of(regions, seeds, logits), appearance(prior))


def _regions(picture: Source, prior: Prior, last: Prior | None, contours: np.ndarray, fine: bool) -> Regions:
    crops, _, logits, centres, axes = prior.views
    if fine:
        crops = tuple(
            crop_window(picture, reading.window, 2 * len(reading.crop), view == LEFT_EYE)
            for view, reading in enumerate(prior.readings)
        )
    earlier = aligned_crops(last, prior) if last and not fine else crops
    return Regions(*cut_regions(crops, earlier, logits, centres, axes, contours))


def aligned_crops(last: Prior, prior: Prior) -> tuple[np.ndarray, ...]:
    """Return the last frame's crops with the face where it is in this frame's, so that only other things have moved.

    The close-ups follow their points and need nothing; the whole face's window lags a frame behind.
    """
    face, *close_ups = last.views.crops
    then, now = last.readings[FACE].window, prior.readings[FACE].window
    if then != now or last.settled.offset(prior.settled) >= _AT_REST:
        change = last.settled.axis / prior.settled.axis
        centre = last.settled.centre + (now.centre - prior.settled.centre) * change
        scale = CROP / then.axis
        in_crop = Window((centre - then.centre) * scale + (CROP - 1) * (0.5 + 0.5j), now.axis * change * scale)
        face = crop_window(face, in_crop, CROP)
    return face, *close_ups


@kernel
def confidences(
    points: np.ndarray,
    errors: np.ndarray,
    side: float,
    visibility: np.ndarray,
    facing: float,
    of_face: float,
    size: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each landmark's confidence, and each part's.

    ``errors`` and ``side``, that of the face's window, are pixels. ``facing`` is the cosine of the head's turn from
    the camera, and ``size`` is the image's height and width.
    """
    height, width = size
    confidence = np.zeros(scheme.POINTS)
    parts, counts = np.zeros(scheme.PART_COUNT), np.zeros(scheme.PART_COUNT)
    for i in range(scheme.POINTS):
        if -0.5 <= points[i, 0] < width - 0.5 and -0.5 <= points[i, 1] < height - 0.5:
            variance = (errors[i] / side) ** 2 + _MARKING_ERRORS[i] ** 2 + _TURNED_ERROR**2 * (1 - facing**2)
            # Squared, so that a point which is as likely hidden as not counts as hidden.
            confidence[i] = of_face * visibility[i] ** 2 / (1 + variance / _HALVING_ERROR**2)
        parts[GROUPS[i] - 1] += confidence[i]
        counts[GROUPS[i] - 1] += 1
    for part in range(scheme.PART_COUNT):
        parts[part] /= counts[part]
    return confidence, parts
