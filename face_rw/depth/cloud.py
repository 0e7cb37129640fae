"""Turns a point cloud into the range image of a camera at its viewpoint, so that one pipeline serves both."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.limits import check_point_count
from face_rw.depth.patch import FARTHEST, NEAREST, RangeImage, aim
from face_rw.nn.jit import kernel

# The tangent of the widest half angle that the camera takes in, its most pixels a side, and its finest pixel in metres.
_WIDEST, _MOST_SIDE, _FINEST = 2.2, 1280, 0.0014
_SAMPLE = 3000


class View(NamedTuple):
    """A range image, and where its camera is: ``cloud point = origin + camera point @ frame``."""

    image: RangeImage
    origin: np.ndarray
    frame: np.ndarray


@kernel
def _splat(
    values: np.ndarray, stride: int, origin: np.ndarray, frame: np.ndarray, camera: np.ndarray, height: int, width: int
) -> np.ndarray:
    """Return the mean depth of the nearest surface in each pixel, and 0 where no point falls."""
    depth, counts = np.zeros(height * width, np.float32), np.zeros(height * width, np.uint8)
    (a, b, c), (d, e, f), (g, h, i) = frame[0], frame[1], frame[2]
    ox, oy, oz, focal, cx, cy = origin[0], origin[1], origin[2], camera[0], camera[2] + 0.5, camera[3] + 0.5
    for k in range(0, len(values), stride):
        at = np.uint64(k)
        px, py, pz = values[at], values[at + np.uint64(1)], values[at + np.uint64(2)]
        x, y, z = px - ox, py - oy, pz - oz
        forward = g * x + h * y + i * z
        if not NEAREST < forward < FARTHEST or (px == 0 and py == 0 and pz == 0):
            continue
        inverse = focal / forward
        u, v = (a * x + b * y + c * z) * inverse + cx, (d * x + e * y + f * z) * inverse + cy
        if 0 <= u < width and 0 <= v < height:
            pixel = np.uint64(int(v) * width + int(u))
            if counts[pixel] == 0 or forward < depth[pixel] - 0.015:
                depth[pixel], counts[pixel] = forward, 1
            elif forward < depth[pixel] + 0.015 and counts[pixel] < 255:
                counts[pixel] += 1
                depth[pixel] += (forward - depth[pixel]) / counts[pixel]
    return depth.reshape(height, width)


@kernel
def _close_gaps(depth: np.ndarray, reach: int) -> None:
    """Fill, in place, runs of up to ``reach`` pixels along a row that are empty or show through one surface."""
    for row in range(depth.shape[0]):
        column = 0
        while column < depth.shape[1] - 2:
            near, start = depth[row, column], column
            column += 1
            if near == 0 or 0 < depth[row, column] < near + np.float32(0.03):
                continue
            for end in range(column + 1, min(column + reach + 1, depth.shape[1])):
                if 0 < depth[row, end] < near + np.float32(0.03):
                    if depth[row, end] > near - np.float32(0.03):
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


def view_of(xyz: ArrayLike, viewpoint: ArrayLike) -> View | None:
    """Return what a camera at the viewpoint sees of (n, 3) or (h, w, 3) points in metres; None if too few are valid."""
    points, origin = np.asarray(xyz), np.array(viewpoint, float)
    if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.dtype.kind not in 'fiu':
        raise ValueError(f'expected points as numbers of shape (n, 3) or (h, w, 3), not {points.dtype} {points.shape}')
    if origin.shape != (3,) or not np.isfinite(origin).all():
        raise ValueError(f'the viewpoint must be three finite numbers, not {viewpoint!r}')
    check_point_count(points.size // 3)
    points = points.reshape(-1, 3)
    for count in (_SAMPLE, 100 * _SAMPLE):
        # Steps of the golden ratio cannot fall in with the rows of an organised cloud.
        picked = (
            points
            if len(points) <= count
            else points[(np.arange(count) * 0.6180339887498949 % 1 * len(points)).astype(int)]
        )
        with np.errstate(over='ignore', invalid='ignore'):
            sample = picked - origin
            ranges = np.sqrt(np.einsum('ij,ij->i', sample, sample))
        valid = np.isfinite(ranges) & (ranges > NEAREST) & (ranges != np.linalg.norm(origin))
        if valid.sum() > _SAMPLE / 5 or picked is points:
            break
    sample, ranges = sample[valid], ranges[valid]
    if len(sample) < 30:
        return None
    near, middle = np.partition(ranges, (len(ranges) // 20, len(ranges) // 2))[[len(ranges) // 20, len(ranges) // 2]]
    if near > FARTHEST or (middle > 2 * FARTHEST and near > 5):
        raise ValueError(
            f'the points lie about {middle:.0f} from the viewpoint: '
            'they seem to be in millimetres, and must be in metres'
        )
    forward = np.einsum('n,ni->i', 1 / ranges, sample) + 1e-9
    # Only a guess at which way is down, for optical and for x-forward axes; faces are found at any roll.
    frame = aim(
        forward, np.array([0.0, 1.0, 0.0] if abs(forward[2]) >= np.abs(forward[:2]).max() else [0.0, 0.0, -1.0])
    )
    x, y, z = np.einsum('ij,nj->in', frame, sample)
    ahead = np.maximum(np.abs(x), np.abs(y)) < _WIDEST * z
    if ahead.sum() < 30:
        return None
    tangents = np.array([x[ahead], y[ahead]]) / z[ahead]
    low, span = tangents.min(1), np.ptp(tangents, axis=1) + 1e-6
    cells = int(np.sqrt(ahead.sum() / 8))
    column, row = ((tangents - low[:, None]) * (cells * 0.9999 / span[:, None])).astype(int)
    covered = np.count_nonzero(np.bincount(row * cells + column)) / cells**2 * span.prod()
    # About one point a pixel.
    focal = min(np.sqrt(len(points) * ahead.sum() / len(picked) / covered), near / _FINEST, _MOST_SIDE / span.max())
    width, height = (1.08 * span * focal + 6).astype(int).tolist()
    camera = np.r_[focal, focal, 3 + (0.04 * span - low) * focal]
    values, stride = _flat(points)
    depth = _splat(values, stride, origin, frame, camera, height, width)
    for _ in range(2):
        _close_gaps(depth, int(min(0.009 * focal / near, 6)) + 1)
        depth = np.ascontiguousarray(depth.T)
    return View((depth, camera), origin, frame)
