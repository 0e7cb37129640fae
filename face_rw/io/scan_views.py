"""Works out from where to look at a scan, and what a sensor there would see of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.rotations import look_at
from face_rw.depth.raster import rasterise
from face_rw.depth.view import MAX_TANGENT
from face_rw.io.scans import Scan

#: Metres across: no face is smaller.
SMALLEST = 0.08
#: Metres across: no whole person is larger.
PERSON = 3.0
#: Metres across: no room is larger.
LARGEST = 100.0
# Metres between a scan's side and the place from which it is looked at.
_STAND_OFF = 0.7
# The distances in metres from which a sensor may have taken a scan.
_MIN_SENSOR_RANGE = 0.25
_MAX_SENSOR_RANGE = 10.0
# The number of points or triangles by which a scan's size and direction are judged.
_SAMPLE_SIZE = 20_000
# The normals of a face alone agree: their mean is longer than this. Those of a whole head cancel.
_MIN_MEAN_NORMAL = 0.15
# An axis within this angle of a scan's front shows nothing new.
_SAME_SIDE = np.radians(20)
# A sensor sees every triangle from the same side, but for this share that noise has turned.
_MAX_TURNED_SHARE = 0.1
# A mesh is drawn with pixels this many metres wide, unless that takes too many to a side.
_PIXEL = 0.001
_MAX_SIDE = 1200
# A cloud is drawn in cells this many metres wide.
_CELL = 0.004
# A cloud's point is hidden if it lies this many metres behind the nearest one of its cell.
_THICKNESS = 0.015


class Extent(NamedTuple):
    """Where a scan lies, leaving out stray points."""

    centre: np.ndarray  #: (3,) metres
    sides: np.ndarray  #: (3,) metres along each axis


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SAMPLE_SIZE + 1]


def _valid_sample(scan: Scan) -> np.ndarray:
    return _sample(scan.points[~np.isnan(scan.points[:, 0])])


def extent_of(scan: Scan) -> Extent:
    """Return the box that holds all but the outermost thousandth of a scan's points on each side."""
    low, high = np.percentile(_valid_sample(scan), [0.1, 99.9], axis=0)
    return Extent((low + high) / 2, high - low)


def _oriented(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, 3) places on a scan, and normals there as long as the area that they stand for; perhaps none."""
    if len(scan.triangles):
        places, second, third = scan.points[_sample(scan.triangles).T]
        normals = np.cross(second - places, third - places)
    elif scan.normals is not None:
        places, normals = _sample(scan.points), _sample(scan.normals)
    else:
        places = normals = np.zeros((0, 3))
    usable = np.isfinite(places + normals).all(1) & normals.any(1)
    return places[usable], normals[usable]


def from_sensor(scan: Scan) -> bool:
    """Return whether a sensor at the file's origin, or at the viewpoint that it states, may have taken a scan."""
    distance = np.median(np.linalg.norm(_valid_sample(scan) - scan.sensor, axis=1))
    if not _MIN_SENSOR_RANGE < distance < _MAX_SENSOR_RANGE:
        return False
    places, normals = _oriented(scan)
    if not len(scan.triangles) or not len(places):
        return True
    facing = (np.einsum('ij,ij->i', normals, scan.sensor - places) > 0).mean()
    return min(facing, 1 - facing) < _MAX_TURNED_SHARE


def viewpoints(scan: Scan) -> Iterator[np.ndarray]:
    """Give the (3,) places from which a scan's face may be seen, likeliest first."""
    centre, sides = extent_of(scan)
    if from_sensor(scan):
        yield scan.sensor
        if sides.max() > PERSON:
            return
    normals = _oriented(scan)[1]
    front = normals.sum(0)
    if not np.linalg.norm(front) > _MIN_MEAN_NORMAL * np.linalg.norm(normals, axis=1).sum():
        # A face alone is thinnest from its front to its back.
        front = np.linalg.eigh(np.cov(_valid_sample(scan).T))[1][:, 0]
    front = front / np.linalg.norm(front)
    # Files wind their triangles either way, so the back is as likely as the front.
    axes = [axis for axis in np.eye(3)[::-1] if abs(axis @ front) < np.cos(_SAME_SIDE)]
    for direction in (sign * axis for axis in (front, *axes) for sign in (1, -1)):
        yield centre + direction * (_STAND_OFF + np.abs(direction) @ sides / 2)


def seen_from(scan: Scan, viewpoint: np.ndarray) -> np.ndarray:
    """Return the (n, 3) points that a sensor at the viewpoint would give of a scan."""
    if not len(scan.triangles) and np.array_equal(viewpoint, scan.sensor):
        return scan.points
    offsets = _valid_sample(scan) - viewpoint
    ranges = np.linalg.norm(offsets, axis=1) + 1e-9
    frame = _looking_along((offsets / ranges[:, None]).mean(0) + 1e-9)
    local = np.einsum('ij,nj->ni', frame, scan.points - viewpoint)
    ahead = local[:, 2] > _PIXEL
    if not ahead.any():
        return np.zeros((0, 3))
    tangents = local[:, :2] / np.where(ahead, local[:, 2], np.nan)[:, None]
    low, high = np.clip([np.nanmin(tangents, 0), np.nanmax(tangents, 0)], -MAX_TANGENT, MAX_TANGENT)
    pixel = _PIXEL if len(scan.triangles) else _CELL
    focal = min(np.percentile(ranges, 5) / pixel, _MAX_SIDE / ((high - low).max() + 1e-9))
    nearness = np.zeros(((high - low) * focal + 2).astype(int)[::-1])
    corners = np.c_[(tangents - low) * focal, 1 / np.maximum(local[:, 2], _PIXEL)]
    if not len(scan.triangles):
        return scan.points[ahead][_in_front(corners[ahead], nearness)]
    # The lowest value is drawn in front, so 1 / z is drawn negated.
    rasterise(corners * (1, 1, -1), scan.triangles[ahead[scan.triangles].all(1)], nearness[..., None])
    row, column = np.nonzero(nearness)
    rays = np.c_[column / focal + low[0], row / focal + low[1], np.ones(len(row))]
    return viewpoint + np.einsum('ni,ij->nj', rays / -nearness[row, column][:, None], frame)


def _looking_along(direction: np.ndarray) -> np.ndarray:
    """Return the rows right, down and forward of a camera with any roll."""
    return look_at(np.array(direction, float), np.eye(3)[np.abs(direction).argmin()])


def _in_front(points: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """Return which points, (n, 3) as column, row and 1 / z, lie on the nearest surface about their cell."""
    cells = tuple(np.clip(points[:, 1::-1], 0, np.subtract(nearness.shape, 1)).astype(int).T)
    np.maximum.at(nearness, cells, points[:, 2])
    # Closing fills the cells in which a sparse front has no point, and leaves its edges where they are.
    front = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))[cells]
    return 1 / points[:, 2] < 1 / front + _THICKNESS
