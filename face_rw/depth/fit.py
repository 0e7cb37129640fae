"""The records that the last stages pass on, and the limits on how a human face's three points lie."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.depth.view import View

#: The order of a head's points.
NOSE, RIGHT, LEFT = range(3)
CORNERS = [RIGHT, LEFT]
#: From a child's to an adult's, in metres: the distance between the inner eye corners, and from the nose tip to each.
EYE_TO_EYE = 0.02, 0.05
NOSE_TO_EYE = 0.028, 0.075
#: The two corners' distances from the nose tip differ by less than this, in metres.
MAX_ASYMMETRY = 0.01
#: Two people's noses are never nearer than this, in metres.
NOSES_APART = 0.09
#: The visibility logit of a point that has no surface or no candidate.
ABSENT = -50.0


class Guess(NamedTuple):
    """Where a head may be, in the camera's frame."""

    nose: np.ndarray  #: (3,) metres
    down: np.ndarray  #: (3,) roughly down the face
    logit: float  #: what the earlier stages add to the face's logit


class HeadFit(NamedTuple):
    """A head's points and axes, with the evidence for them."""

    points: np.ndarray  #: (3, 3) metres: nose tip, right and left inner eye corner. A hidden one is only a guess
    axes: np.ndarray | None  #: (2, 3) unit vectors out of the face and down it, if they are known
    visibility_logits: np.ndarray  #: (3,) that each point is in view and rightly placed
    face_logit: float

    @property
    def nose(self) -> np.ndarray:
        """The nose tip."""
        return self.points[NOSE]

    @property
    def down(self) -> np.ndarray | None:
        """The direction down the face, if it is known."""
        return None if self.axes is None else self.axes[1]

    def in_input_frame(self, view: View) -> HeadFit:
        """Return the fit moved from a view's camera frame to the frame of its input."""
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
        and longer - shorter < MAX_ASYMMETRY
    )


def is_apart(nose: np.ndarray, fits: list[HeadFit], gap: float = NOSES_APART) -> bool:
    """Return whether a nose is more than ``gap`` metres from the nose of every fit."""
    return all(math.dist(nose, fit.nose) > gap for fit in fits)
