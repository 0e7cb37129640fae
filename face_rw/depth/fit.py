"""The records that the depth pipeline's last stages pass on, and what a human face's three points can be."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.depth.view import View

#: In metres, from a child's to an adult's: between the inner eye corners, and from the nose tip to either.
EYE_TO_EYE, NOSE_TO_EYE = (0.02, 0.05), (0.028, 0.075)
#: In metres: how much the two corners' distances from the nose tip may differ.
MOST_ASYMMETRY = 0.01
#: Two people's noses are never nearer than this, in metres.
NOSES_APART = 0.09
#: The visibility logit of a point that has no surface or no candidate.
ABSENT = -50.0


class Guess(NamedTuple):
    """Where a head may be, in the camera's frame."""

    nose: np.ndarray  #: (3,) metres
    down: np.ndarray  #: (3,) about down the face
    logit: float  #: what the stages so far add to the face's logit


class HeadFit(NamedTuple):
    """A head's points and axes, with the evidence for them."""

    points: np.ndarray  #: (3, 3) metres: nose tip, right and left inner eye corner. A hidden one is only a guess
    axes: np.ndarray | None  #: (2, 3) unit vectors out of the face and down it, if they are known
    visibility_logits: np.ndarray  #: (3,) that each point is in view and rightly placed
    face_logit: float

    @property
    def nose(self) -> np.ndarray:
        """The nose tip."""
        return self.points[0]

    def in_input_frame(self, view: View) -> HeadFit:
        """Return the fit, which is in a view's camera frame, in the frame of its input."""
        axes = None if self.axes is None else self.axes @ view.frame
        return HeadFit(view.to_input(self.points), axes, self.visibility_logits, self.face_logit)


def is_human(points: np.ndarray) -> bool:
    """Return whether (3, 3) points lie as a child's or an adult's nose tip and inner eye corners do."""
    nose, right, left = points.tolist()
    shorter, longer = sorted((math.dist(nose, right), math.dist(nose, left)))
    return (
        EYE_TO_EYE[0] < math.dist(right, left) < EYE_TO_EYE[1]
        and NOSE_TO_EYE[0] < shorter
        and longer < NOSE_TO_EYE[1]
        and longer - shorter < MOST_ASYMMETRY
    )


def is_apart(nose: np.ndarray, fits: list[HeadFit], gap: float = NOSES_APART) -> bool:
    """Return whether a nose is more than a gap, in metres, from those of some fits."""
    return all(math.dist(nose, fit.nose) > gap for fit in fits)
