"""Normals, principal curvatures, shape index and curvedness of the surface (eq. 1 and 2)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.patch import RangeImage, height_patch, length, slopes, to_sensor
from face_rw.jit import inlined, kernel, subroutine

#: Metres between samples, across the line of sight.
SPACING = 0.004
# A quadric is fitted over a ball of this radius in metres: a nose tip fills it, and a sensor's noise averages out.
_BALL = 0.013
_MARGIN = int(_BALL / SPACING)
# The terms of a quadric: 1, u, v, u², uv and v². Its fit also needs each neighbour's height.
_ONE, _U, _V, _UU, _UV, _VV, _HEIGHT = range(7)
_TERMS = 6
_MIN_NEIGHBOURS = _TERMS + 1
_MAX_NEIGHBOURS = (2 * _MARGIN + 1) ** 2
# Surface farther than this before or behind a centre, in metres, is not the same head's.
_DEPTH_SPAN = 0.16
# A ridge term keeps the fit stable where a silhouette leaves only a strip of the ball.
_RIDGE = 1e-3


class SurfaceSamples(NamedTuple):
    """Samples of the surface and its shape there, in the camera's frame."""

    points: np.ndarray  #: (n, 3) metres
    normals: np.ndarray  #: (n, 3), facing the sensor
    shape_index: np.ndarray  #: (n,) S
    curvedness: np.ndarray  #: (n,) C, in 1/m
    centres: np.ndarray  #: (n,) the index of the centre that each was sampled round

    def where(self, chosen: np.ndarray) -> SurfaceSamples:
        """Return the samples that a mask or some indices choose."""
        return SurfaceSamples(*(field[chosen] for field in self))


def shape_index(k1: np.ndarray, k2: np.ndarray) -> np.ndarray:
    """Return S (eq. 1), from -1 for a cup to 1 for a cap, of principal curvatures k1 ≥ k2."""
    return 2 / np.pi * np.arctan2(k1 + k2, k1 - k2)


def curvedness(k1: np.ndarray, k2: np.ndarray) -> np.ndarray:
    """Return C (eq. 2), which is 0 for a plane."""
    return np.hypot(k1, k2) * 0.5**0.5


@inlined
def _gather_ball(
    heights: np.ndarray, row: int, column: int, step: float, ball: np.ndarray
) -> tuple[int, tuple[float, float, float]]:
    """Write the offsets of a sample's neighbours into the (3, n) ``ball``, in units of the ball's radius.

    Returns their number and the unit normal of their mean slope, which weighs each neighbour by its area.
    """
    here = heights[row, column]
    count = 0
    slope_x = slope_y = 0.0
    for i in range(-_MARGIN, _MARGIN + 1):
        for j in range(-_MARGIN, _MARGIN + 1):
            x, y, z = j * step / _BALL, i * step / _BALL, (heights[row + i, column + j] - here) / _BALL
            if x * x + y * y + z * z < 1:
                ball[0, count], ball[1, count], ball[2, count] = x, y, z
                count += 1
                across, down = slopes(heights, row + i, column + j, step)
                slope_x += across
                slope_y += down
    scale = 1 / np.sqrt(slope_x * slope_x + slope_y * slope_y + count * count)
    return count, (slope_x * scale, slope_y * scale, -count * scale)


@inlined
def _quadric_terms(ball: np.ndarray, count: int, normal: tuple[float, float, float], terms: np.ndarray) -> None:
    """Write each neighbour's terms and height, in the tangent plane's frame, into the (7, n) ``terms``."""
    nx, ny, nz = normal
    level = 1 / np.sqrt(nx * nx + nz * nz)
    ux, uz = -nz * level, nx * level
    vx, vy, vz = ny * uz, nz * ux - nx * uz, -ny * ux
    for k in range(count):
        x, y, z = ball[0, k], ball[1, k], ball[2, k]
        u, v = x * ux + z * uz, x * vx + y * vy + z * vz
        terms[_ONE, k], terms[_U, k], terms[_V, k] = 1, u, v
        terms[_UU, k], terms[_UV, k], terms[_VV, k] = u * u, u * v, v * v
        terms[_HEIGHT, k] = x * nx + y * ny + z * nz


@inlined
def _normal_equations(terms: np.ndarray, count: int, system: np.ndarray) -> None:
    """Write the upper half of the symmetric normal equations, and their right side, into the (6, 7) ``system``."""
    for i in range(_TERMS):
        for j in range(i, _TERMS + 1):
            total = np.float32(_RIDGE if i == j else 0)
            for k in range(count):
                total += terms[i, k] * terms[j, k]
            system[i, j] = total


@inlined
def _solve_quadric(system: np.ndarray, quadric: np.ndarray) -> None:
    """Write the (6,) solution of the normal equations. With its size fixed, this unrolls; ``linear.solve`` cannot."""
    for i in range(_TERMS):
        for j in range(i + 1, _TERMS):
            factor = system[i, j] / system[i, i]
            for k in range(j, _TERMS + 1):
                system[j, k] -= factor * system[i, k]
    for i in range(_TERMS - 1, -1, -1):
        rest = system[i, _HEIGHT]
        for k in range(i + 1, _TERMS):
            rest -= system[i, k] * quadric[k]
        quadric[i] = rest / system[i, i]


@subroutine
def _gap(x: float, y: float, z: float) -> float:
    """Return an offset's largest component, plus a little of the others to break ties."""
    return max(abs(x), abs(y), abs(z)) + 0.01 * (abs(x) + abs(y) + abs(z))


@subroutine
def _is_nearest(centres: np.ndarray, own: int, x: float, y: float, z: float) -> bool:
    """Return whether the point at an offset from the centre ``own`` is nearer to that centre than to any other."""
    gap = _gap(x, y, z)
    x, y, z = x + centres[own, 0], y + centres[own, 1], z + centres[own, 2]
    for k in range(len(centres)):
        if k != own and _gap(x - centres[k, 0], y - centres[k, 1], z - centres[k, 2]) < gap:
            return False
    return True


@kernel
def principal_curvatures(
    image: RangeImage, centres: np.ndarray, steps: int, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the (n, 3) points, (n, 3) normals, (n, 2) curvatures k1 ≥ k2 and (n,) centres' indices of samples.

    Every ``stride``-th sample is taken, up to ``steps`` of them each way from each centre. Where two centres' squares
    overlap, a sample is given only once. A cap's curvatures are positive.
    """
    half = steps * stride + _MARGIN + 1
    capacity = len(centres) * (2 * steps + 1) ** 2
    points, normals, curvatures = np.empty((capacity, 3)), np.empty((capacity, 3)), np.empty((capacity, 2))
    owners = np.empty(capacity, np.int64)
    ball = np.empty((3, _MAX_NEIGHBOURS), np.float32)
    terms = np.empty((_TERMS + 1, _MAX_NEIGHBOURS), np.float32)
    system = np.empty((_TERMS, _TERMS + 1))
    quadric = np.empty(_TERMS)
    n = 0
    for own in range(len(centres)):
        centre = centres[own]
        frame = look_at(centre, DOWN)
        heights = height_patch(image, centre, frame, 2 * half + 1, 2 * half + 1, SPACING)
        growth = SPACING / length(centre)
        for row in range(_MARGIN + 1, 2 * half - _MARGIN, stride):
            for column in range(_MARGIN + 1, 2 * half - _MARGIN, stride):
                z = heights[row, column]
                step = SPACING + growth * z
                x, y = (column - half) * step, (row - half) * step
                if abs(z) > _DEPTH_SPAN or not _is_nearest(centres, own, *to_sensor(frame, x, y, z)):
                    continue
                count, (nx, ny, nz) = _gather_ball(heights, row, column, step, ball)
                if count < _MIN_NEIGHBOURS:
                    continue
                _quadric_terms(ball, count, (nx, ny, nz), terms)
                _normal_equations(terms, count, system)
                _solve_quadric(system, quadric)
                # The sample moves onto the quadric, which has less noise.
                lift = quadric[_ONE] * _BALL
                dx, dy, dz = to_sensor(frame, x + lift * nx, y + lift * ny, z + lift * nz)
                points[n, 0], points[n, 1], points[n, 2] = centre[0] + dx, centre[1] + dy, centre[2] + dz
                normals[n, 0], normals[n, 1], normals[n, 2] = to_sensor(frame, nx, ny, nz)
                mean = -(quadric[_UU] + quadric[_VV]) / _BALL
                spread = np.sqrt((quadric[_UU] - quadric[_VV]) ** 2 + quadric[_UV] ** 2) / _BALL
                curvatures[n, 0], curvatures[n, 1] = mean + spread, mean - spread
                owners[n] = own
                n += 1
    return points[:n], normals[:n], curvatures[:n], owners[:n]


def sample_surface(image: RangeImage, centres: np.ndarray, radius: float, stride: int = 1) -> SurfaceSamples:
    """Return every ``stride``-th sample of the squares that reach ``radius`` metres from (n, 3) centres."""
    steps = round(radius / (SPACING * stride))
    points, normals, curvatures, owners = principal_curvatures(image, centres, steps, stride)
    return SurfaceSamples(points, normals, shape_index(*curvatures.T), curvedness(*curvatures.T), owners)
