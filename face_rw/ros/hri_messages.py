"""Makes the messages of hri_msgs 2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from face_rw.core.face import HIDDEN
from face_rw.ros.messages import header_message
from face_rw.ros.portraits import Subject

try:
    from hri_msgs import msg as hri
except ImportError:
    hri = None

# The length of FacialActionUnits' arrays, which FACS numbers index.
_UNITS = 99


def ids(header: Any, names: Sequence[str]) -> Any:
    """Return an IdsList."""
    return hri.IdsList(header=header_message(header), ids=names)


def region(header: Any, subject: Subject) -> Any:
    """Return a NormalizedRegionOfInterest2D. That of a face outside the image has a confidence of 0."""
    box = subject.box()
    corners = np.zeros((2, 2)) if box is None else ((box + 0.5) / subject.shape[1::-1]).clip(0, 1)
    (xmin, ymin), (xmax, ymax) = corners.tolist()
    confidence = float(subject.confidence) if xmin < xmax and ymin < ymax else 0.0
    return hri.NormalizedRegionOfInterest2D(
        header=header_message(header), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, c=confidence
    )


def landmarks(header: Any, subject: Subject) -> Any:
    """Return FacialLandmarks."""
    height, width = subject.shape[:2]
    rows = ((subject.points() + (0.5, 0.5, 0)) / (width, height, 1)).clip(0, 1)
    # Viewers ignore the confidence and skip only points at (0, 0), so that is where the hidden ones go.
    rows[~(rows[:, 2] >= HIDDEN) | np.isnan(rows[:, 0])] = 0
    points = [hri.NormalizedPointOfInterest2D(x=x, y=y, c=c) for x, y, c in rows.tolist()]
    return hri.FacialLandmarks(header=header_message(header), landmarks=points, height=height, width=width)


def action_units(header: Any, units: dict[int, float]) -> Any:
    """Return FacialActionUnits. Those that are not estimated, or are hidden, have a confidence of 0."""
    intensities, confidences = np.zeros((2, _UNITS), np.float32)
    for number, intensity in units.items():
        if not math.isnan(intensity):
            intensities[number] = intensity
            confidences[number] = 1
    return hri.FacialActionUnits(header=header_message(header), intensity=intensities, confidence=confidences)
