"""Procrustes analysis of one 2D shape as complex points (eq. 7), in a form that kernels can call."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.jit import inlined, subroutine


class Alignment(NamedTuple):
    """Where a shape lies: ``points = centre + axis * aligned``, with ``aligned`` of size 1 and turned to a reference.

    The least-squares similarity is ``points ≈ shift + factor * reference``.
    """

    centre: complex
    axis: complex  #: its modulus is the centroid size, and its argument the turn from the reference
    shift: complex
    factor: complex
    distance: float  #: Riemannian, in radians


def as_complex(points: ArrayLike) -> np.ndarray:
    """Return a copy of (n, 2) points as (n,) complex numbers."""
    return np.array(points, float, order='C').view(complex).ravel()


@inlined
def _centroid(points: np.ndarray) -> complex:
    total = 0j
    for point in points:
        total += point
    return total * (1 / len(points))


@subroutine
def align(points: np.ndarray, reference: np.ndarray) -> Alignment:
    """Return how (n,) complex points lie with respect to a reference. A mirror image is not allowed."""
    centre, middle = _centroid(points), _centroid(reference)
    cross = 0j
    own = other = 1e-300
    for i in range(len(points)):
        a, b = points[i] - centre, reference[i] - middle
        cross += a * b.conjugate()
        own += a.real**2 + a.imag**2
        other += b.real**2 + b.imag**2
    turn = cross * (1 / abs(cross)) if cross else 1 + 0j
    # The arccos of eq. 7 would lose half the digits between near shapes, so the gap is summed.
    back = turn.conjugate() * (1 / np.sqrt(own))
    shrink = 1 / np.sqrt(other)
    gap = 0.0
    for i in range(len(points)):
        miss = (points[i] - centre) * back - (reference[i] - middle) * shrink
        gap += miss.real**2 + miss.imag**2
    factor = cross * (1 / other)
    return Alignment(centre, turn * np.sqrt(own), centre - factor * middle, factor, 2 * np.arcsin(np.sqrt(gap) / 2))
