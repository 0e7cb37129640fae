"""Turns proposals into heads, by the shape maps alone or together with the networks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from face_rw.depth.corners import with_corners
from face_rw.depth.curvature import sample_surface
from face_rw.depth.evidence import FAR_FOR_MAPS, FAR_FOR_NETWORKS, far_penalty, on_surface, with_eye_maps, with_nose_map
from face_rw.depth.fit import NOSES_APART, Guess, HeadFit, is_apart, is_human
from face_rw.depth.matching import COARSE, match, peaks, shipped_landmark
from face_rw.depth.patch import RangeImage
from face_rw.depth.proposals import PROPOSAL_RADIUS
from face_rw.depth.refinement import guess_heads, refine, screen
from face_rw.nn.network import sigmoid

# A nose is searched for within these radii, in metres, of where the overview puts it and where a track expects it.
_SCREENED_RADIUS = 0.032
_FOLLOWED_RADIUS = 0.04
# The peaks of the nose's map that are tried in each place. Lips, chin and ears give peaks too.
_PEAKS_PER_PROPOSAL = 5
_PEAKS_PER_NOSE = 2
# A nose with a lower logit would not make a head even with both eye corners.
_MIN_NOSE_LOGIT = -3.0
# This is added to the maps' logit, so that a nose in profile with no eye corner passes the default confidence.
_MAPS_PRIOR = 0.9
# A person's ears, hair and chin lie within this many metres of their nose, and the maps may take them for a nose in
# profile. So a second head that is this near must show both eye corners.
_ONE_HEAD = 0.25
# The overview keeps up to this many more places than ``max_heads``.
_SPARE_NOSES = 8
# A guess needs this logit from the verifier to go on to the close-up.
_MIN_VERIFIER_LOGIT = -1.5
# The verifier sees much the same as the close-up, so only half of its logit is added, with a bias.
_VERIFIER_SHARE = 0.5
_VERIFIER_BIAS = -1.8
# Guesses this close, in metres, would settle on the same place.
_SAME_GUESS = 0.012


class Settings(NamedTuple):
    """The arguments of ``DepthLocator`` that affect one frame."""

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
        if sigmoid(fit.face_logit) >= settings.min_confidence and is_new_head(fit, fits):
            fits.append(fit)
    return fits[len(known) :]


def is_new_head(fit: HeadFit, fits: list[HeadFit]) -> bool:
    """Return whether a fit is of a different person from all of ``fits``."""
    return is_apart(fit.nose, fits, _ONE_HEAD if fit.axes is None else NOSES_APART)


def follow_head(image: RangeImage, guess: Guess, settings: Settings) -> HeadFit | None:
    """Return the head that is near a guess, however unlikely; None if there is nothing like one."""
    if settings.networks:
        return _confirm(image, guess, settings.radius_divisor)
    fit = next(_by_maps(image, guess.nose[None], _FOLLOWED_RADIUS, settings.radius_divisor), None)
    return fit and fit._replace(face_logit=fit.face_logit + guess.logit)


def nose_peaks(image: RangeImage, centres: np.ndarray, radius: float, divisor: int, max_peaks: int) -> np.ndarray:
    """Return the (n, 3) places near some centres that S and C, the SVM and the local maps take for a nose tip."""
    return peaks(image, sample_surface(image, centres, radius, COARSE), shipped_landmark('nose', divisor), max_peaks)


def _by_maps(image: RangeImage, centres: np.ndarray, radius: float, divisor: int) -> Iterator[HeadFit]:
    """Yield the heads that the paper's method finds near some centres, likeliest first."""
    starts = nose_peaks(image, centres, radius, divisor, _PEAKS_PER_PROPOSAL * len(centres))
    noses = match(image, starts, shipped_landmark('nose', divisor))
    logits = [logit - far_penalty(point, FAR_FOR_MAPS) for point, logit in zip(noses.points, noses.logits)]
    fits = [
        with_corners(image, point, logit + _MAPS_PRIOR, shipped_landmark('eye', divisor))
        for point, logit in zip(noses.points, logits)
        if logit > _MIN_NOSE_LOGIT
    ]
    return iter(sorted(fits, key=lambda fit: -fit.face_logit))


def _by_networks(
    image: RangeImage, proposals: np.ndarray, found: list[HeadFit], settings: Settings
) -> Iterator[HeadFit]:
    """Yield the heads that the networks confirm, starting from the maps' noses. ``found`` may grow meanwhile."""
    centres = screen(image, proposals, settings.max_heads + _SPARE_NOSES)
    centres = centres[[is_apart(centre, found) for centre in centres]]
    if not len(centres):
        return
    starts = nose_peaks(image, centres, _SCREENED_RADIUS, settings.radius_divisor, _PEAKS_PER_NOSE * len(centres))
    # A far or covered nose may have no peak. There the overview's own place is the start.
    bare = np.abs(centres[:, None] - starts).max(2).min(1, initial=math.inf) > _SAME_GUESS
    guesses = sorted(guess_heads(image, np.concatenate([starts, centres[bare]])), key=lambda guess: -guess.logit)
    tried: list[np.ndarray] = []
    for nose, down, logit in guesses:
        is_untried = all(math.dist(nose, other) > _SAME_GUESS for other in tried)
        if logit > _MIN_VERIFIER_LOGIT and is_untried and is_apart(nose, found):
            tried.append(nose)
            guess = Guess(nose, down, _VERIFIER_SHARE * logit + _VERIFIER_BIAS)
            if fit := _confirm(image, guess, settings.radius_divisor):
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
