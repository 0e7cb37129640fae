"""Small products and linear systems, without BLAS and LAPACK, whose threads would wake and spin."""

from __future__ import annotations

import numpy as np

from face_rw.jit import kernel, subroutine


@subroutine
def dot_of_rows(first: np.ndarray, i: int, second: np.ndarray, j: int) -> np.float32:
    """Return ``first[i] @ second[j]`` of two float32 matrices, without the cost of slicing them."""
    total = np.float32(0)
    for k in range(first.shape[1]):
        total += first[i, k] * second[j, k]
    return total


@subroutine
def normal_equations(rows: np.ndarray) -> np.ndarray:
    """Return the (n + 1, n) products of a float32 Jacobian's n rows with each other, and with a last row of misses."""
    count = len(rows) - 1
    normal = np.empty((count + 1, count))
    for k in range(count):
        for n in range(k, count + 1):
            normal[n, k] = total = dot_of_rows(rows, k, rows, n)
            if n < count:
                normal[k, n] = total
    return normal


@subroutine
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
