"""Reads each eye on its own, from a tight view: where it looks, how far it is shut, and whether it is in view."""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.core.window import Window
from face_rw.image.layout import EYE_STATE, EYE_STATE_OUTPUTS, EYE_STATE_SPAN, RIGHT_EYE
from face_rw.image.prior import EyeState, Prior
from face_rw.image.quality import Quality
from face_rw.image.reading import read_outputs
from face_rw.image.sampling import Source, crop_window
from face_rw.nn.network import shipped

_POINTS = scheme.PART_POINTS['right_eye'], scheme.PART_POINTS['left_eye']
_CORNERS = (scheme.RIGHT_OUTER_EYE, scheme.RIGHT_INNER_EYE), (scheme.LEFT_OUTER_EYE, scheme.LEFT_INNER_EYE)
_LIDS = (37, 41), (44, 46)
_VISIBLE = EYE_STATE_OUTPUTS['visible'].start
# An eye is plainly in view above the first logit, and plainly covered below the second.
_IN_VIEW_LOGIT = 2.0
_COVERED_LOGIT = -2.0
# The visibility of such an eye's points, when the other eye is the opposite.
_IN_VIEW = 0.9
_COVERED = 0.1
# An eye's state serves one more frame if its pupil and lids have moved less than this share of its view: about 0.5 mm.
_STILL = 0.012


def _read_eye(picture: Source, prior: Prior, eye: int, last: EyeState | None, quality: Quality) -> EyeState:
    """Return the state of the right eye (0) or the left one (1), as the mean over the quality's zooms."""
    point, axis = prior.points.item, prior.settled.axis * EYE_STATE_SPAN
    (outer, inner), (upper, lower) = _CORNERS[eye], _LIDS[eye]
    centre = (point(outer) + point(inner)) / 2
    pupil, lid_gap = (point(scheme.POINTS + eye) - centre) / axis, abs((point(lower) - point(upper)) / axis)
    if last and not last.reused and abs(pupil - last.pupil) < _STILL and abs(lid_gap - last.lid_gap) < _STILL:
        return EyeState(last.outputs, last.axis, pupil, lid_gap, reused=True)

    def read(zoom: float) -> np.ndarray:
        crop = crop_window(picture, Window(centre, axis * zoom), EYE_STATE, mirrored=eye == 1)
        return read_outputs(shipped('eye_state', 'eye'), crop)

    outputs = np.mean([read(zoom) for zoom in (1.0, *quality.zooms)], 0) if quality.zooms else read(1.0)
    return EyeState(outputs, axis, pupil, lid_gap)


def _one_eye_covered(visibility: np.ndarray, eyes: list[EyeState]) -> np.ndarray:
    """Return the landmarks' visibility, mended if just one eye is covered, which the face's network misses."""
    logits = eyes[0].outputs.item(_VISIBLE), eyes[1].outputs.item(_VISIBLE)
    for free, covered in (0, 1), (1, 0):
        if logits[free] > _IN_VIEW_LOGIT and logits[covered] < _COVERED_LOGIT:
            visibility = visibility.copy()
            visibility[_POINTS[free]] = np.maximum(visibility[_POINTS[free]], _IN_VIEW)
            visibility[_POINTS[covered]] = np.minimum(visibility[_POINTS[covered]], _COVERED)
    return visibility


def with_eye_states(picture: Source, prior: Prior, last: Prior | None, quality: Quality) -> Prior:
    """Return a prior that has its close-ups with its ``eyes`` added. ``last`` is the last frame's."""
    eyes = []
    for eye in range(2):
        if last and last.readings[RIGHT_EYE + eye] is prior.readings[RIGHT_EYE + eye]:
            eyes.append(last.eyes[eye])
        else:
            eyes.append(_read_eye(picture, prior, eye, last.eyes[eye] if last else None, quality))
    return prior._replace(visibility=_one_eye_covered(prior.visibility, eyes), eyes=tuple(eyes))
