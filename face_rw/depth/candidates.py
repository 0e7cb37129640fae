"""Candidates: the samples whose shape index and curvedness an SVM takes for a landmark's."""

from __future__ import annotations

import numpy as np

from face_rw.depth.curvature import Surface

#: An SVM is stored as its decision values on a square grid over S, from -1 to 1, and C, from 0 to this, in 1/m.
MOST_CURVEDNESS = 200.0


def is_candidate(surface: Surface, svm: np.ndarray) -> np.ndarray:
    """Return (n,): whether an SVM accepts each sample."""
    last = len(svm) - 1
    rows = surface.shape_index * (last / 2) + (last / 2 + 0.5)
    columns = np.minimum(surface.curvedness * (last / MOST_CURVEDNESS), last) + 0.5
    return svm[rows.astype(int), columns.astype(int)] > 0
