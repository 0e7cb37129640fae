"""Lens distortion, in the three models that ROS names, with OpenCV's order of coefficients."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval

# The most coefficients of each model. Drivers give plumb_bob's name to the rational model's eight too.
_COEFFICIENTS = {'plumb_bob': 8, 'rational_polynomial': 8, 'equidistant': 4}
# The angles off axis at which the radial law is tabulated: close enough for a thousandth of a pixel.
_ANGLES = np.linspace(0, math.radians(89.5), 4096)
# A polynomial folds back outside the field that it was fitted on. It is trusted while the radius grows by at least
# this much a radian, and goes on straight from there, so that every pixel has one ray.
_LEAST_GROWTH = 0.2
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
    >>> camera = Intrinsics(438.8, 437.3, 305.6, 243.7, Lens('plumb_bob', [-0.36, 0.11, 0.001, 0.0005]))
    """

    model: str
    coefficients: tuple[float, ...]

    def __init__(self, model: str, coefficients: Iterable[float] = ()) -> None:
        if model not in _COEFFICIENTS:
            raise ValueError(f'the distortion model {model!r} is not one of {", ".join(_COEFFICIENTS)}')
        given, count = tuple(map(float, coefficients)), _COEFFICIENTS[model]
        if any(given[count:]) or not all(map(math.isfinite, given)):
            raise ValueError(f'the {model} model takes up to {count} finite coefficients, not {list(given)}')
        object.__setattr__(self, 'model', model)
        object.__setattr__(self, 'coefficients', (given + (0.0,) * count)[:count])

    def distort(self, ideal: np.ndarray) -> np.ndarray:
        """Return where the lens puts points of the plane z = 1. Both are complex, x + iy."""
        radii, bent = _radial_law(self)
        seen = _rescaled(ideal, radii, bent)
        return seen + self._tangential(ideal) if self._decentred else seen

    def undistort(self, seen: np.ndarray) -> np.ndarray:
        """Return the points that ``distort`` puts at these."""
        radii, bent = _radial_law(self)
        ideal = _rescaled(seen, bent, radii)
        for _ in range(_TANGENTIAL_PASSES if self._decentred else 0):
            ideal = _rescaled(seen - self._tangential(ideal), bent, radii)
        return ideal

    @property
    def _decentred(self) -> bool:
        return self.model != 'equidistant' and any(self.coefficients[2:4])

    def _tangential(self, ideal: np.ndarray) -> np.ndarray:
        """Return Brown's decentring term, which in complex numbers is 2 p |z|² + p̄ z² with p = p2 + i p1."""
        p = complex(self.coefficients[3], self.coefficients[2])
        held = ideal * (_TANGENTIAL_RADIUS / np.maximum(np.abs(ideal), _TANGENTIAL_RADIUS))
        return held * (2 * p * held.conjugate() + p.conjugate() * held)


def _rescaled(points: np.ndarray, old_radii: np.ndarray, new_radii: np.ndarray) -> np.ndarray:
    radius = np.abs(points) + 1e-300
    return points * (np.interp(radius, old_radii, new_radii) / radius)


@lru_cache(maxsize=16)
def _radial_law(lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """Return rising radii on the plane z = 1, and the rising radii to which a lens moves them."""
    radii, k = np.tan(_ANGLES), lens.coefficients
    with np.errstate(all='ignore'):
        if lens.model == 'equidistant':
            bent = _ANGLES * polyval(_ANGLES**2, (1, *k))
        else:
            bent = radii * polyval(radii**2, (1, k[0], k[1], k[4])) / polyval(radii**2, (1, *k[5:]))
        (folds,) = np.nonzero(~(np.diff(bent) > _LEAST_GROWTH * _ANGLES[1]))
    if len(folds):
        # Going on at the mean growth so far keeps the image's corners near where the calibration ends.
        last = max(folds[0], 1)
        bent[last:] = radii[last:] * (bent[last] / radii[last])
    return radii, bent
