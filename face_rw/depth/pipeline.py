"""The depth pipeline, from proposals to heads: by the shape maps alone, or with the networks round them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from face_rw.depth.corners import with_corners
from face_rw.depth.curvature import describe
from face_rw.depth.evidence import FAR_FOR_MAPS, FAR_FOR_NETWORKS, far_penalty, on_surface, with_eye_maps, with_nose_map
from face_rw.depth.fit import NOSES_APART, Guess, HeadFit, is_apart, is_human
from face_rw.depth.matching import COARSE, match, peaks, shipped_landmark
from face_rw.depth.patch import RangeImage
from face_rw.depth.proposals import PROPOSAL_RADIUS
from face_rw.depth.refinement import glance, refine, screen
from face_rw.nn.network import sigmoid

# In metres: how far a nose may be from where the overview puts it, and from where a track expects it.
_SCREENED_RADIUS, _FOLLOWED_RADIUS = 0.032, 0.04
# Peaks of the nose's map that are looked at for each place searched; lips, chin and ears give some too.
_PEAKS_A_PROPOSAL, _PEAKS_A_NOSE = 5, 2
# A nose with a lower logit would not make a head even with both eye corners.
_LEAST_NOSE = -3.0
# Added to the maps' evidence, so that the default confidence lets a nose in profile through, with no eye corner.
_MAPS_PRIOR = 0.9
# Within this of a nose, in metres, lie the same person's ears, hair and chin, which the maps may take for a nose in
# profile. A further head there must show both eye corners.
_ONE_HEAD = 0.25
# The overview may keep so many more places than there are heads to give.
_SPARE_NOSES = 8
# The glance's logit that earns a close-up. It tells much the same as the close-up, so it counts by half, less a bias.
_LEAST_GLANCE, _GLANCE_SHARE, _GLANCE_BIAS = -1.5, 0.5, -1.8
# Guesses this close, in metres, would settle on the same place.
_SAME_GUESS = 0.012


class Settings(NamedTuple):
    """The arguments of ``DepthLocator`` that bear on a frame."""

    max_heads: int
    min_confidence: float
    radius_divisor: int
    networks: bool


def find_heads(image: RangeImage, proposals: np.ndarray, known: list[HeadFit], settings: Settings) -> list[HeadFit]:
    """Return the heads at some (n, 3) proposals, other than the known ones."""
    fits = list(known)
    if settings.networks:
        found = _by_networks(image, proposals, fits, settings)
    else:
        found = _by_maps(image, proposals, PROPOSAL_RADIUS, settings.radius_divisor)
    for fit in found:
        if sigmoid(fit.face_logit) >= settings.min_confidence and is_further(fit, fits):
            fits.append(fit)
    return fits[len(known) :]


def is_further(fit: HeadFit, fits: list[HeadFit]) -> bool:
    """Return whether a fit is another person's than those found."""
    return is_apart(fit.nose, fits, _ONE_HEAD if fit.axes is None else NOSES_APART)


def follow_head(image: RangeImage, guess: Guess, settings: Settings) -> HeadFit | None:
    """Return the head that is near a guess, however unlikely; None if there is nothing like one."""
    if settings.networks:
        return _confirm(image, guess, settings.radius_divisor)
    fit = next(_by_maps(image, guess.nose[None], _FOLLOWED_RADIUS, settings.radius_divisor), None)
    return fit and fit._replace(face_logit=fit.face_logit + guess.logit)


def nose_peaks(image: RangeImage, centres: np.ndarray, radius: float, divisor: int, most: int) -> np.ndarray:
    """Return the (n, 3) places near some centres that S and C, the SVM and the local maps take for a nose tip."""
    return peaks(image, describe(image, centres, radius, COARSE), shipped_landmark('nose', divisor), most)


def _by_maps(image: RangeImage, centres: np.ndarray, radius: float, divisor: int) -> Iterator[HeadFit]:
    """Give the heads that the paper's method finds near some centres, likeliest first."""
    starts = nose_peaks(image, centres, radius, divisor, _PEAKS_A_PROPOSAL * len(centres))
    noses = match(image, starts, shipped_landmark('nose', divisor))
    logits = [logit - far_penalty(point, FAR_FOR_MAPS) for point, logit in zip(noses.points, noses.logits)]
    fits = [
        with_corners(image, point, logit + _MAPS_PRIOR, shipped_landmark('eye', divisor))
        for point, logit in zip(noses.points, logits)
        if logit > _LEAST_NOSE
    ]
    return iter(sorted(fits, key=lambda fit: -fit.face_logit))


def _by_networks(
    image: RangeImage, proposals: np.ndarray, found: list[HeadFit], settings: Settings
) -> Iterator[HeadFit]:
    """Give the heads that the networks confirm, starting from the maps' noses. ``found`` may grow meanwhile."""
    centres = screen(image, proposals, settings.max_heads + _SPARE_NOSES)
    centres = centres[[is_apart(centre, found) for centre in centres]]
    if not len(centres):
        return
    starts = nose_peaks(image, centres, _SCREENED_RADIUS, settings.radius_divisor, _PEAKS_A_NOSE * len(centres))
    # A far or covered nose may have no peak. There the overview's own place is the start.
    bare = np.abs(centres[:, None] - starts).max(2).min(1, initial=math.inf) > _SAME_GUESS
    guesses = sorted(glance(image, np.concatenate([starts, centres[bare]])), key=lambda guess: -guess.logit)
    tried: list[np.ndarray] = []
    for nose, down, logit in guesses:
        if logit > _LEAST_GLANCE and is_apart(nose, found) and all(math.dist(nose, at) > _SAME_GUESS for at in tried):
            tried.append(nose)
            if fit := _confirm(image, Guess(nose, down, _GLANCE_SHARE * logit + _GLANCE_BIAS), settings.radius_divisor):
                yield fit


def _confirm(image: RangeImage, guess: Guess, divisor: int) -> HeadFit | None:
    """Return the close-up's head at a guess, with the evidence of the maps and of the measured surface."""
    fit = refine(image, guess)
    if fit is None or not is_human(fit.points):
        return None
    fit = fit._replace(face_logit=fit.face_logit + guess.logit - far_penalty(fit.nose, FAR_FOR_NETWORKS))
    fit = with_nose_map(image, fit, shipped_landmark('nose', divisor))
    fit = with_eye_maps(image, fit, shipped_landmark('eye', divisor))
    return on_surface(image, fit)
