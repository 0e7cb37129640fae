"""Turns a point cloud into the range image of a camera at its viewpoint, so that one pipeline serves both."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.limits import check_point_count
from face_rw.core.rotations import look_at
from face_rw.depth.patch import FARTHEST, NEAREST, RangeImage, to_patch
from face_rw.depth.view import MAX_TANGENT, View
from face_rw.jit import kernel

# The image is at most this many pixels a side, and a pixel covers at least this many metres.
_MAX_SIDE = 1280
_MIN_PIXEL_SIZE = 0.0014
# The camera is chosen from a sample of this many points.
_SAMPLE_SIZE = 3000
# A cloud with fewer valid points holds no face.
_MIN_POINTS = 30
# Points in one pixel whose depths differ by less than this, in metres, lie on one surface.
_ONE_SURFACE = 0.015
# A gap in a row is closed if the depths at its ends differ by less than this, in metres.
_MAX_GAP_STEP = 0.03
# The widest gap that is closed: in metres at the nearest points, and in pixels.
_MAX_GAP = 0.009
_MAX_GAP_PIXELS = 6
# ``up`` sets the camera's roll only if the sine of its angle to the line of sight is at least this.
_MIN_TILT = 0.05
# The sample may miss the outermost points, so the image has a margin: a share of its side, plus some pixels.
_MARGIN = 0.04
_MARGIN_PIXELS = 3
# A sensor's cloud is at most twice its range across, while a face in millimetres spans 150.
_MAX_SPAN = 2 * FARTHEST
# A float32 of this many metres still resolves a tenth of a millimetre.
_EXACT_IN_FLOAT32 = 1000.0
# Two points are in line if their directions differ by less than this, in radians.
_IN_LINE = 0.006
# One of them hides the other if their ranges differ by this factor.
_HIDING_RATIO = 1.15
# A sensor sees nothing behind what it sees, though the edges of objects make up to 2 % of pairs seem to.
_MAX_HIDDEN_SHARE = 0.06
_GOLDEN_RATIO = 0.6180339887498949


class Sample(NamedTuple):
    """Some of a cloud's valid points."""

    offsets: np.ndarray  #: (n, 3) metres from the viewpoint
    ranges: np.ndarray  #: (n,) their lengths
    stands_for: float  #: how many of the cloud's points each one stands for


@kernel
def _splat(
    values: np.ndarray, stride: int, origin: np.ndarray, frame: np.ndarray, camera: np.ndarray, height: int, width: int
) -> np.ndarray:
    """Return the mean depth of the nearest surface in each pixel, and 0 where no point falls.

    A point's x, y and z start at every ``stride``-th of ``values``. Unsigned indices are faster in numba.
    """
    depth = np.zeros(height * width, np.float32)
    counts = np.zeros(height * width, np.uint8)
    focal, _, cx, cy = camera
    origin_x, origin_y, origin_z = origin
    for k in range(0, len(values), stride):
        at = np.uint64(k)
        px, py, pz = values[at], values[at + np.uint64(1)], values[at + np.uint64(2)]
        x, y, z = to_patch(frame, px - origin_x, py - origin_y, pz - origin_z)
        if not NEAREST < z < FARTHEST or (px == 0 and py == 0 and pz == 0):
            continue
        zoom = focal / z
        u, v = x * zoom + (cx + 0.5), y * zoom + (cy + 0.5)
        if 0 <= u < width and 0 <= v < height:
            pixel = np.uint64(int(v) * width + int(u))
            if counts[pixel] == 0 or z < depth[pixel] - _ONE_SURFACE:
                depth[pixel] = z
                counts[pixel] = 1
            elif z < depth[pixel] + _ONE_SURFACE and counts[pixel] < 255:
                counts[pixel] += 1
                depth[pixel] += (z - depth[pixel]) / counts[pixel]
    return depth.reshape(height, width)


@kernel
def _close_gaps(depth: np.ndarray, reach: int) -> None:
    """Fill, in place, runs of up to ``reach`` pixels along a row that are empty or show through one surface."""
    max_step = np.float32(_MAX_GAP_STEP)
    for row in range(depth.shape[0]):
        column = 0
        while column < depth.shape[1] - 2:
            start = column
            near = depth[row, start]
            column += 1
            if near == 0 or 0 < depth[row, column] < near + max_step:
                continue
            for end in range(column + 1, min(column + reach + 1, depth.shape[1])):
                if 0 < depth[row, end] < near + max_step:
                    if depth[row, end] > near - max_step:
                        for gap in range(column, end):
                            depth[row, gap] = near + (depth[row, end] - near) * (gap - start) / (end - start)
                    column = end
                    break


def _flat(points: np.ndarray) -> tuple[np.ndarray, int]:
    """Return (n, 3) points as read-only float32 values and the step between points; a view if it can be."""
    if points.dtype != np.float32 or points.strides[1] != 4 or points.strides[0] < 12 or not points.flags.aligned:
        with np.errstate(over='ignore', invalid='ignore'):
            points = np.array(points, np.float32, order='C')
    stride = points.strides[0] // 4
    return np.lib.stride_tricks.as_strided(points, ((len(points) - 1) * stride + 3,), (4,), writeable=False), stride


def _vector(value: ArrayLike, name: str) -> np.ndarray:
    vector = np.array(value, float)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise ValueError(f'{name} must be three finite numbers, not {value!r}')
    return vector


def _sample(points: np.ndarray, origin: np.ndarray) -> Sample:
    """Return an even sample of the valid points; a cloud that is mostly holes is sampled again, more densely."""
    for count in (_SAMPLE_SIZE, 100 * _SAMPLE_SIZE):
        picked = points
        if len(points) > count:
            # Steps of the golden ratio never line up with the rows of an organised cloud.
            picked = points[(np.arange(count) * _GOLDEN_RATIO % 1 * len(points)).astype(int)]
        with np.errstate(over='ignore', invalid='ignore'):
            offsets = picked - origin
            ranges = np.sqrt(np.einsum('ij,ij->i', offsets, offsets))
            valid = np.isfinite(ranges) & (ranges > NEAREST) & picked.any(1)
        if valid.sum() > _SAMPLE_SIZE / 5 or picked is points:
            break
    return Sample(offsets[valid], ranges[valid], len(points) / max(len(picked), 1))


def _check_reach(sample: Sample, viewpoint_given: bool) -> float:
    """Return the range of the nearest points, or raise ValueError if no sensor could have seen them."""
    ranks = [len(sample.ranges) // 20, len(sample.ranges) // 2]
    near, middle = np.partition(sample.ranges, ranks)[ranks]
    if near > FARTHEST or (middle > _MAX_SPAN and near > FARTHEST / 4):
        span = np.ptp(np.percentile(sample.offsets, [2, 98], axis=0), axis=0).max()
        if span > _MAX_SPAN:
            raise ValueError(
                f'the points span {span:.0f} and lie about {middle:.0f} from the viewpoint: '
                'they seem to be in millimetres, and must be in metres'
            )
        if near > FARTHEST and not viewpoint_given:
            raise ValueError(
                f"the points lie about {middle:.0f} m from their frame's origin: "
                "give the sensor's place as the viewpoint"
            )
    return float(near)


def _camera_frame(sample: Sample, up: np.ndarray | None) -> np.ndarray:
    """Return the frame of a camera that looks at the middle of the points, as level as possible."""
    forward = np.einsum('n,ni->i', 1 / sample.ranges, sample.offsets) + 1e-9
    if up is not None and np.linalg.norm(np.cross(up, forward)) > _MIN_TILT * math.hypot(*up) * math.hypot(*forward):
        return look_at(forward, -up)
    # Optical frames look along z with y down, meshes against z with y up, and robots have z up. A wrong guess costs
    # little: faces are found at any roll.
    along_z = abs(forward[2]) >= np.abs(forward[:2]).max()
    return look_at(forward, np.array([0.0, np.sign(forward[2]), 0.0] if along_z else [0.0, 0.0, -1.0]))


def _pinhole(sample: Sample, frame: np.ndarray, near: float) -> tuple[np.ndarray, int, int] | None:
    """Return the (4,) camera, the height and the width of an image with about one point in each pixel."""
    x, y, z = np.einsum('ij,nj->in', frame, sample.offsets)
    ahead = np.maximum(np.abs(x), np.abs(y)) < MAX_TANGENT * z
    if ahead.sum() < _MIN_POINTS:
        return None
    tangents = np.array([x[ahead], y[ahead]]) / z[ahead]
    low = tangents.min(1)
    span = np.ptp(tangents, axis=1) + 1e-6
    # The points seldom fill their bounding box, so a coarse grid measures the area that they cover.
    cells = int(np.sqrt(ahead.sum() / 8))
    column, row = ((tangents - low[:, None]) * (cells * 0.9999 / span[:, None])).astype(int)
    covered = np.count_nonzero(np.bincount(row * cells + column)) / cells**2 * span.prod()
    focal = min(np.sqrt(sample.stands_for * ahead.sum() / covered), near / _MIN_PIXEL_SIZE, _MAX_SIDE / span.max())
    width, height = ((1 + 2 * _MARGIN) * span * focal + 2 * _MARGIN_PIXELS).astype(int).tolist()
    return np.r_[focal, focal, _MARGIN_PIXELS + (_MARGIN * span - low) * focal], height, width


def view_of_points(xyz: ArrayLike, viewpoint: ArrayLike | None, up: ArrayLike | None) -> tuple[View | None, Sample]:
    """Return what a camera at the viewpoint sees of (n, 3) or (h, w, 3) points in metres, and a sample of them.

    The view is None if too few points are valid.
    """
    points = np.asarray(xyz)
    if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.dtype.kind not in 'fiu':
        raise ValueError(f'expected points as numbers of shape (n, 3) or (h, w, 3), not {points.dtype} {points.shape}')
    origin = np.zeros(3) if viewpoint is None else _vector(viewpoint, 'the viewpoint')
    upward = None if up is None else _vector(up, 'up')
    check_point_count(points.size // 3)
    points = points.reshape(-1, 3)
    sample = _sample(points, origin)
    if len(sample.ranges) < _MIN_POINTS:
        return None, sample
    near = _check_reach(sample, viewpoint is not None)
    frame = _camera_frame(sample, upward)
    if (pinhole := _pinhole(sample, frame, near)) is None:
        return None, sample
    camera, height, width = pinhole
    if np.abs(origin).max() > _EXACT_IN_FLOAT32:
        # Holes at (0, 0, 0) move out of range.
        depth = _splat(*_flat(points - origin), np.zeros(3), frame, camera, height, width)
    else:
        depth = _splat(*_flat(points), origin, frame, camera, height, width)
    focal = camera[0]
    for _ in ('rows', 'columns'):
        _close_gaps(depth, int(min(_MAX_GAP * focal / near, _MAX_GAP_PIXELS)) + 1)
        depth = np.ascontiguousarray(depth.T)
    return View(RangeImage(depth, camera), origin, frame), sample


def _hidden_share(sample: Sample) -> float:
    """Return, of the sampled points that are in line with another, the share that lie well before or behind it."""
    cells = np.floor(sample.offsets / (sample.ranges[:, None] * _IN_LINE)).astype(np.int64)
    keys = (cells[:, 0] * 1024 + cells[:, 1]) * 1024 + cells[:, 2]
    order = np.argsort(keys)
    in_line = np.diff(keys[order]) == 0
    steps = np.abs(np.diff(np.log(sample.ranges[order])))
    return np.count_nonzero(steps[in_line] > np.log(_HIDING_RATIO)) / max(np.count_nonzero(in_line), _MIN_POINTS)


def check_seen_from_origin(sample: Sample) -> None:
    """Raise ValueError for a cloud that a sensor at its frame's origin cannot have taken."""
    if _hidden_share(sample) > _MAX_HIDDEN_SHARE:
        raise ValueError(
            "no head was found, and the cloud was not taken from its frame's origin, since from there its points hide "
            "one another: give the sensor's place as the viewpoint"
        )
