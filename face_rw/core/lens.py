"""Lens distortion, in the three models that ROS names, with OpenCV's order of coefficients."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval

from face_rw.jit import inlined, kernel

# The most coefficients of each model. Drivers give plumb_bob's name to the rational model's eight too.
_COEFFICIENTS = {'plumb_bob': 8, 'rational_polynomial': 8, 'equidistant': 4}
# The angles off axis at which the radial law is tabulated: close enough for a thousandth of a pixel, and a power of
# two of them, for the search.
_ANGLES = np.linspace(0, math.radians(89.5), 4096)
# A polynomial folds back outside the field that it was fitted on. It is trusted while the radius grows by at least
# this much a radian, and goes on straight from there, so that every pixel has one ray.
_MIN_GROWTH = 0.2
# The tangential term is a small correction within about 70° of the axis, and is held from there on.
_TANGENTIAL_RADIUS = 3.0
# Each pass cuts the error of undoing the tangential term some thirty times.
_TANGENTIAL_PASSES = 3


@dataclass(frozen=True, init=False)
class Lens:
    """How a lens bends rays.

    Parameters
    ----------
    model
        ``'plumb_bob'`` (k1, k2, p1, p2, k3), ``'rational_polynomial'`` (those, then k4, k5, k6),
        or ``'equidistant'``, the fisheye (k1 to k4).
    coefficients
        As in ``CameraInfo.d``. Those left out are 0.

    Examples
    --------
    >>> from face_rw import Intrinsics
    >>> camera = Intrinsics(438.8, 437.3, 305.6, 243.7, Lens('plumb_bob', [-0.36, 0.11, 0.001, 0.0005]))
    """

    model: str
    coefficients: tuple[float, ...]

    def __init__(self, model: str, coefficients: Iterable[float] = ()) -> None:
        if model not in _COEFFICIENTS:
            raise ValueError(f'the distortion model {model!r} is not one of {", ".join(_COEFFICIENTS)}')
        given = tuple(map(float, coefficients))
        count = _COEFFICIENTS[model]
        if any(given[count:]) or not all(map(math.isfinite, given)):
            raise ValueError(f'the {model} model takes up to {count} finite coefficients, not {list(given)}')
        object.__setattr__(self, 'model', model)
        object.__setattr__(self, 'coefficients', (given + (0.0,) * count)[:count])

    def distort(self, points: np.ndarray) -> None:
        """Move contiguous float64 (n, 2 or 3) points of the plane z = 1, in place, to where the lens puts them."""
        _bend(points, *_radial_law(self), self._decentring, False)

    def undistort(self, points: np.ndarray) -> None:
        """Undo ``distort``, in place."""
        _bend(points, *_radial_law(self)[::-1], self._decentring, True)

    @property
    def _decentring(self) -> complex:
        return 0j if self.model == 'equidistant' else complex(self.coefficients[3], self.coefficients[2])


@inlined
def _tangential(ideal: complex, p: complex) -> complex:
    """Return Brown's decentring term, which in complex numbers is 2 p |z|² + p̄ z² with p = p2 + i p1."""
    held = ideal * (_TANGENTIAL_RADIUS / max(np.sqrt(ideal.real**2 + ideal.imag**2), _TANGENTIAL_RADIUS))
    return held * (2 * p * held.conjugate() + p.conjugate() * held)


@inlined
def _rescaled(point: complex, old_radii: np.ndarray, new_radii: np.ndarray) -> complex:
    """Return a point with its radius looked up in a table of ``_ANGLES``, and held past the table's end."""
    radius = np.sqrt(point.real**2 + point.imag**2) + 1e-300
    below = 0
    reach = len(old_radii) // 2
    while reach:
        below += reach if old_radii[below + reach] < radius else 0
        reach //= 2
    below = min(below, len(old_radii) - 2)
    share = min((radius - old_radii[below]) / (old_radii[below + 1] - old_radii[below]), 1.0)
    return point * ((new_radii[below] + share * (new_radii[below + 1] - new_radii[below])) / radius)


@kernel
def _bend(points: np.ndarray, old_radii: np.ndarray, new_radii: np.ndarray, decentring: complex, back: bool) -> None:
    passes = 1 + _TANGENTIAL_PASSES if back and decentring != 0 else 1
    for i in range(len(points)):
        given = complex(points[i, 0], points[i, 1])
        moved = ideal = 0j if back else given
        for _ in range(passes):
            term = _tangential(ideal, decentring)
            ideal = _rescaled(given - term if back else given, old_radii, new_radii)
            moved = ideal if back else ideal + term
        points[i, 0], points[i, 1] = moved.real, moved.imag


@lru_cache(maxsize=16)
def _radial_law(lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """Return rising radii on the plane z = 1, and the rising radii to which a lens moves them."""
    radii = np.tan(_ANGLES)
    k = lens.coefficients
    with np.errstate(all='ignore'):
        if lens.model == 'equidistant':
            bent = _ANGLES * polyval(_ANGLES**2, (1, *k))
        else:
            bent = radii * polyval(radii**2, (1, k[0], k[1], k[4])) / polyval(radii**2, (1, *k[5:]))
        (folds,) = np.nonzero(~(np.diff(bent) > _MIN_GROWTH * _ANGLES[1]))
    if len(folds):
        # Going on at the mean growth so far keeps the image's corners near where the calibration ends.
        last = max(folds[0], 1)
        bent[last:] = radii[last:] * (bent[last] / radii[last])
    return radii, bent
