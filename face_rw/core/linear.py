"""Small linear systems, solved without LAPACK, whose threads would wake and spin."""

from __future__ import annotations

import numpy as np

from face_rw.nn.jit import inline, kernel


@inline
def _subtract_row(matrix: np.ndarray, target: int, factor: float, source: int) -> None:
    for k in range(matrix.shape[1]):
        matrix[target, k] -= factor * matrix[source, k]


@kernel
def solve(matrix: np.ndarray, right: np.ndarray) -> None:
    """Solve a positive definite system in place: ``right`` becomes the answer."""
    size = len(right)
    for i in range(size):
        for j in range(i + 1, size):
            factor = matrix[j, i] / matrix[i, i]
            right[j] -= factor * right[i]
            _subtract_row(matrix, j, factor, i)
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            right[i] -= matrix[i, k] * right[k]
        right[i] /= matrix[i, i]
