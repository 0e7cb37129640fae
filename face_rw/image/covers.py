"""Checks a doubtful mouth for a cover. The face's network learned from drawn covers, and half believes a real one."""

from __future__ import annotations

from face_rw.core import scheme
from face_rw.image.layout import FACE, MOUTH
from face_rw.image.prior import Prior
from face_rw.image.reading import read_outputs
from face_rw.nn.network import shipped, sigmoid

_POINTS = scheme.PART_POINTS['mouth']
# A mouth whose points are all more visible than this is not checked, which spares most frames the time.
_PLAIN = 0.98
# Covers are far rarer than in the network's training, where nearly half of the mouths had one.
_PRIOR_LOGIT = -2.0


def is_doubtful(prior: Prior) -> bool:
    """Return whether the face's network leaves any doubt that the whole mouth is in view."""
    return min(prior.visibility[_POINTS].tolist()) <= _PLAIN


def with_mouth_checked(prior: Prior, last: Prior | None) -> Prior:
    """Return a prior that has its close-ups with a covered mouth's visibility lowered. ``last`` is the last frame's."""
    if not is_doubtful(prior):
        return prior
    visibility = prior.visibility.copy()
    if last and all(prior.readings[view] is last.readings[view] for view in (FACE, MOUTH)):
        visibility[_POINTS] = last.visibility[_POINTS]
    else:
        covered = read_outputs(shipped('mouth_cover', 'mouth'), prior.readings[MOUTH].crop).item()
        visibility[_POINTS] *= sigmoid(-covered - _PRIOR_LOGIT)
    return prior._replace(visibility=visibility)
