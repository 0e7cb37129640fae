"""Procrustes analysis of one 2D shape as complex points (eq. 7), in a form that kernels can call."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.jit import subroutine


class Alignment(NamedTuple):
    """Where a shape lies: ``points = centre + axis * aligned``, with ``aligned`` of size 1 and turned to a reference.

    The least-squares similarity is ``points ≈ shift + factor * reference``.
    """

    centre: complex
    axis: complex  #: its modulus is the centroid size, and its argument the turn from the reference
    shift: complex
    factor: complex
    distance: float  #: Riemannian, in radians


@subroutine
def align(points: np.ndarray, reference: np.ndarray) -> Alignment:
    """Return how (n,) complex points lie with respect to a reference. A mirror image is not allowed."""
    count, centre, middle = len(points), 0j, 0j
    for i in range(count):
        centre, middle = centre + points[i] * (1 / count), middle + reference[i] * (1 / count)
    cross, own, other = 0j, 1e-300, 1e-300
    for i in range(count):
        a, b = points[i] - centre, reference[i] - middle
        cross, own, other = cross + a * b.conjugate(), own + a.real**2 + a.imag**2, other + b.real**2 + b.imag**2
    turn = cross * (1 / abs(cross)) if cross else 1 + 0j
    # The arccos of eq. 7 would lose half the digits between near shapes, so the gap is summed.
    back, shrink, gap = turn.conjugate() * (1 / np.sqrt(own)), 1 / np.sqrt(other), 0.0
    for i in range(count):
        miss = (points[i] - centre) * back - (reference[i] - middle) * shrink
        gap += miss.real**2 + miss.imag**2
    factor = cross * (1 / other)
    return Alignment(centre, turn * np.sqrt(own), centre - factor * middle, factor, 2 * np.arcsin(np.sqrt(gap) / 2))
