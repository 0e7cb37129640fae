"""Reads the depth under a face: how far it is, how it is tilted, and whether it is a head or a picture of one.

All is worked out in the view aimed at the face, where z is depth and x and y are metres across the face.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.core.face import HIDDEN
from face_rw.core.rotations import DOWN, look_at
from face_rw.fusion.sightings import SELLION, Sighting
from face_rw.fusion.surfaces import DepthInput
from face_rw.fusion.transforms import inverse, moved

#: A row for each face that was measured: the stamp of its colour frame, then the numbers of its ``Measurement``.
RANGES = np.dtype(
    [
        ('stamp', 'f8'),
        ('face_id', 'u4'),
        ('distance', 'f4'),
        ('slope_x', 'f4'),
        ('slope_y', 'f4'),
        ('slope_error', 'f4'),
    ],
    align=True,
)

# The sizes that a head may seem to have, as shares of the size that it was placed with: from an infant's, to
# a large one seen through a lens that is wider than was assumed. Anything else is a picture, or not the face at all.
_MIN_SIZE = 0.45
_MAX_SIZE = 1.7
# Depth is averaged in a square grid that holds a head with room round it.
_CELL = 0.01  # metres
_CELLS = 41
# Metres before and behind the face within which depth is kept. Farther things are background, or cover.
_SLAB = 0.2
# The jaw's landmarks lie on the silhouette, so the cheeks are read these shares of the way in toward the nose.
_INSETS = 0.2, 0.5
# Fewer points on the face than this measure nothing.
_MIN_POINTS = 12
# Metres by which a point may miss the fitted face before it is taken for cover or background.
_OUTLIER = 0.03
# A poor sensor's noise in metres, at 1 m. It grows with the square of the range.
_NOISE = 0.004
# The least scatter that is believed, in metres: faces differ from the model by that much.
_MIN_SCATTER = 0.003
# A sensor's blur and steps falsify a slope without showing in the scatter: by this much at 1 m, growing as its noise.
_SLOPE_BIAS = 0.01
# Neighbouring landmarks share cells and a sensor's blur, so they count as this many times fewer.
_CORRELATION = 4
# Pairs of opposite places, just clear of a head. On a poster, the face lies midway between the two of a pair.
_RING = 0.16 * np.exp(1j * np.pi * np.arange(12).reshape(2, 6) / 6)
# Hair and chest make up to three such pairs by chance.
_MIN_COPLANAR = 4
# A face's curvature in 1/m. Most have three times this.
_MIN_CURVATURE = 3.0
# Sensors flatten a far face, so a lack of curvature counts only within this range in metres.
_CURVATURE_RANGE = 1.5

# Each place where depth is read, as weights on the landmarks: the cheeks, then the brows, nose, eyes and outer lips.
_JAW, _FEATURES = np.split(np.eye(scheme.POINTS)[:60], [17])
_PLACES = np.vstack([*(_JAW + inset * (np.eye(scheme.POINTS)[scheme.NOSE_TIP] - _JAW) for inset in _INSETS), _FEATURES])
# The landmark that says whether each place is in view.
_JUDGES = np.r_[0:17, 0:60]
_CORNERS = np.array([(x, y) for x in (-1, 1) for y in (-1, 1)]) * _CELL * _CELLS / 2


class Measurement(NamedTuple):
    """What depth says of a face as the colour camera placed it."""

    distance: float  #: metres from the colour camera to the landmark between the eyes
    slope: tuple[float, float]  #: the depth to add to the face's, for each metre right and down in the aimed view
    slope_error: float  #: its standard error
    solid: bool  #: False for a picture


class _Fit(NamedTuple):
    """A least-squares fit of depths: a constant, slopes along x and y, and perhaps more."""

    coefficients: np.ndarray
    errors: np.ndarray
    inliers: np.ndarray


def measure(face: Sighting, surface: DepthInput, to_colour: np.ndarray) -> Measurement | None:
    """Return what the depth under a face says, or None if nothing of a head's size is there.

    ``to_colour`` is the (4, 4) map from the surface's frame to the colour camera's.
    """
    origin = face.points[SELLION]
    distance = float(np.linalg.norm(origin))
    to_view = np.eye(4)
    to_view[:3, :3] = look_at(origin, DOWN)
    places = moved(_PLACES[face.confidence[_JUDGES] >= HIDDEN] @ face.points, to_view)
    if len(places) < _MIN_POINTS:
        return None
    across = places[:, :2] * (distance / places[:, 2:])
    middle = (across.min(0) + across.max(0)) / 2
    cells, depths = _cells_under(surface, to_view @ to_colour, middle, distance)
    own_cells = _cell_of(across - middle)
    front = _frontmost(cells, depths)[own_cells]
    if np.isfinite(front).sum() < _MIN_POINTS / 3:
        return None
    size = float(np.nanmedian(front / places[:, 2]))
    near = np.abs(depths - size * distance) < _SLAB
    tolerance = _tolerance(size * distance)
    grid = _averaged(cells[near], depths[near], tolerance)
    measured = grid[own_cells]
    known = np.isfinite(measured)
    plane = np.column_stack([np.ones(len(places)), size * across])[known]
    tilt = _robust_fit(plane, (measured - size * places[:, 2])[known], tolerance)
    if tilt is None:
        return None
    solid = _is_solid(grid, plane[tilt.inliers], measured[known][tilt.inliers])
    slope_error = math.hypot(tilt.errors[1:].max(), _SLOPE_BIAS * (size * distance) ** 2)
    offset, slope_x, slope_y = tilt.coefficients.tolist()
    return Measurement(size * distance + offset, (slope_x, slope_y), slope_error, solid)


def _tolerance(depth: float) -> float:
    """Return the metres by which a point of a surface at some depth may seem to be off it."""
    return max(_OUTLIER, _NOISE * depth**2)


def _cells_under(
    surface: DepthInput, to_view: np.ndarray, middle: np.ndarray, distance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell and the depth of each point that lies about the face's ray, where a head could be."""
    corners = np.column_stack([_CORNERS + middle, np.full(4, distance)])
    frustum = np.concatenate([_MIN_SIZE * corners, _MAX_SIZE * corners])
    points = moved(surface.points_within(moved(frustum, inverse(to_view))), to_view)
    points = points[(points[:, 2] > _MIN_SIZE * distance) & (points[:, 2] < _MAX_SIZE * distance)]
    across = points[:, :2] * (distance / points[:, 2:]) - middle
    inside = np.maximum(np.abs(across[:, 0]), np.abs(across[:, 1])) < _CELL * _CELLS / 2
    return _cell_of(across[inside]), points[inside, 2]


def _cell_of(across: np.ndarray) -> np.ndarray:
    index = np.clip((across * (1 / _CELL) + _CELLS / 2).astype(np.intp), 0, _CELLS - 1)
    return index[..., 1] * _CELLS + index[..., 0]


def _frontmost(cells: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return each cell's least depth, or NaN. A sensor beside the colour camera also sees what the face hides."""
    grid = np.full(_CELLS**2, np.nan)
    order = np.argsort(-depths)
    grid[cells[order]] = depths[order]
    return grid


def _averaged(cells: np.ndarray, depths: np.ndarray, tolerance: float) -> np.ndarray:
    """Return each cell's mean depth on the nearest surface. An empty cell takes its neighbours', or else is NaN."""
    front = depths < _frontmost(cells, depths)[cells] + 2 * tolerance
    sums = np.column_stack([np.bincount(cells[front], weights, _CELLS**2) for weights in (depths[front], None)])
    around = cv2.blur(sums.astype(float).reshape(_CELLS, _CELLS, 2), (3, 3)).reshape(-1, 2)
    total, count = np.where(sums[:, 1:] > 0, sums, around).T
    return total / np.where(count > 1e-6, count, np.nan)


def _robust_fit(design: np.ndarray, values: np.ndarray, tolerance: float) -> _Fit | None:
    """Return the fit to the values that lie near it, or None if they are too few."""
    misses = values - np.median(values) if len(values) else values
    for limit in (2 * tolerance, tolerance):
        inliers = np.abs(misses) < limit
        if inliers.sum() < max(_MIN_POINTS, len(values) / 2):
            return None
        coefficients, errors, _ = _least_squares(design[inliers], values[inliers])
        misses = values - design @ coefficients
    return _Fit(coefficients, errors, inliers)


def _least_squares(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the coefficients, their standard errors, and the values' scatter about the fit."""
    covariance = cv2.invert(design.T @ design + 1e-9 * np.eye(design.shape[1]), flags=cv2.DECOMP_SVD)[1]
    coefficients = covariance @ (values @ design)
    misses = values - design @ coefficients
    scatter = max(math.sqrt(misses @ misses / len(misses)), _MIN_SCATTER)
    return coefficients, scatter * np.sqrt(_CORRELATION * np.abs(covariance.diagonal())), scatter


def _is_solid(grid: np.ndarray, plane: np.ndarray, depths: np.ndarray) -> bool:
    """Return whether a face bulges or, where the sensor could not show that, stands clear of its setting.

    ``plane`` holds 1, x and y for each of the face's ``depths``.
    """
    coefficients, errors, scatter = _least_squares(np.column_stack([plane, (plane[:, 1:] ** 2).sum(1) / 2]), depths)
    curvature = coefficients[-1]
    depth = depths.mean()
    if curvature - 2 * errors[-1] > _MIN_CURVATURE:
        return True
    # A turned head may bulge little, but is rougher than noise makes a plane.
    smooth = scatter < _MIN_SCATTER + _NOISE / 2 * depth**2
    if curvature < _MIN_CURVATURE and smooth and depth < _CURVATURE_RANGE:
        return False
    # On a plane it is the inverse of depth that is linear across the view.
    midway = 2 / (1 / grid[_cell_of(_RING[..., None].view(float))]).sum(0)
    return bool((np.abs(midway - depth) < _tolerance(depth)).sum() < _MIN_COPLANAR)
