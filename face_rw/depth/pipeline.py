"""The depth pipeline: from proposals to heads."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.depth import search
from face_rw.depth.fit import Guess, HeadFit, is_apart, is_human
from face_rw.depth.patch import RangeImage, aim, cut
from face_rw.depth.refinement import glance, refine, screen
from face_rw.nn.network import chance, model_file


class Settings(NamedTuple):
    """The arguments of ``DepthLocator`` that bear on a frame."""

    max_heads: int
    min_confidence: float
    radius_divisor: int
    networks: bool


def nose_candidates(image: RangeImage, centres: np.ndarray, divisor: int) -> np.ndarray:
    """Return the (n, 3) places near some centres that pass the SVM and the shape maps, likeliest first."""
    k, model = search.DIVISORS.index(divisor), model_file('depth')
    found = search.scored(image, centres, 19, model['nose_svm'], model['nose_maps'][k], float(divisor))
    found = found[found[:, 4] > model['nose_threshold'][k]]
    return np.ascontiguousarray(found[np.argsort(-found[:, 4]), :3])


def find_heads(
    image: RangeImage, proposals: np.ndarray, known: list[HeadFit], tries: int, settings: Settings
) -> list[HeadFit]:
    """Return the heads at some proposals, but for those that are known."""
    centres = screen(image, proposals, 8 + settings.max_heads)
    centres = centres[[is_apart(centre, known) for centre in centres]]
    if not len(centres):
        return []
    guesses = glance(image, nose_candidates(image, centres, settings.radius_divisor))
    fits: list[HeadFit] = []
    tried: list[np.ndarray] = []
    for guess in sorted(guesses, key=lambda guess: -guess.logit):
        if guess.logit < -1.5 or len(tried) >= tries:
            break
        if is_apart(guess.nose, known + fits) and all(math.dist(guess.nose, other) > 0.012 for other in tried):
            tried.append(guess.nose)
            fit = confirm(image, guess._replace(logit=guess.logit / 2 - 1.8), settings.min_confidence, settings)
            if fit and is_apart(fit.nose, known + fits):
                fits.append(fit)
    return fits


def confirm(image: RangeImage, guess: Guess, least: float, settings: Settings) -> HeadFit | None:
    """Return the head at a guess, if its confidence is at least ``least``."""
    fit = refine(image, guess)
    if fit is None:
        return None
    fit = fit._replace(face_logit=fit.face_logit + (guess.logit - 5 * max(fit.nose[2] - 1.5, 0)))
    if chance(fit.face_logit) < least or not is_human(fit.points):
        return None
    k, model = search.DIVISORS.index(settings.radius_divisor), model_file('depth')
    points, logits = fit.points, fit.visibility_logits
    for i in range(3):
        heights = cut(image, points[i], aim(points[i], fit.axes[1]), 7, 7, 0.003)
        if np.abs(heights).min() > 0.016:
            logits[i] = -50.0
        elif i:
            match = search.eye_correlation(
                image, points[i], model['eye_svm'], model['eye_maps'][k], float(settings.radius_divisor)
            )
            logits[i] = float(model['eye_rule'] @ (logits[i], match, 1))
        if abs(heights[3, 3]) < 0.008:
            points[i] *= 1 + 0.5 * heights[3, 3] / math.hypot(*points[i])
    return fit
