"""Picks the samples that may be a landmark, with an SVM on their shape index and curvedness."""

from __future__ import annotations

import numpy as np

from face_rw.depth.curvature import SurfaceSamples

#: An SVM is stored as a square table of decision values. Its rows run over S from -1 to 1, and its columns over C
#: from 0 to this curvedness, in 1/m.
MAX_CURVEDNESS = 200.0


def is_candidate(surface: SurfaceSamples, svm: np.ndarray) -> np.ndarray:
    """Return (n,): whether an SVM accepts each sample."""
    last = len(svm) - 1
    rows = surface.shape_index * (last / 2) + (last / 2 + 0.5)
    columns = np.minimum(surface.curvedness * (last / MAX_CURVEDNESS), last) + 0.5
    return svm[rows.astype(int), columns.astype(int)] > 0
