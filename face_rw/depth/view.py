"""Turns every depth input into one form: the range image of a pinhole camera, and where that camera is."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.core.limits import check_image_size
from face_rw.depth.patch import FARTHEST, NEAREST, RangeImage

# Metres per unit: REP 118 has integer depth in millimetres, and float depth in metres.
_USUAL_SCALE = {'u': 0.001, 'f': 1.0}
#: The tangent of the widest half angle that a view takes in: 65°.
MAX_TANGENT = 2.2
# Straightening a fisheye's image stretches its rim. It may grow by this factor, and to this many pixels a side.
_MAX_GROWTH = 2.0
_MAX_SIDE = 4096


class View(NamedTuple):
    """A range image, and where its camera is in the input's frame."""

    image: RangeImage
    origin: np.ndarray  #: (3,) metres
    frame: np.ndarray  #: (3, 3): the rows are the camera's right, down and forward

    def to_input(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) points of the camera's frame in the input's."""
        return self.origin + np.einsum('...i,ij->...j', points, self.frame)

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) points of the input's frame in the camera's."""
        return np.einsum('...j,ij->...i', points - self.origin, self.frame)


def scale_of(depth: np.ndarray, scale: float | None) -> float:
    """Return the metres for each unit of a depth image: the given scale, or else the usual one of its type."""
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f'the depth scale must be a positive number of metres a unit, not {scale!r}')
    return _USUAL_SCALE[depth.dtype.kind] if scale is None else float(scale)


def _check_scale(depth: np.ndarray, scale: float) -> None:
    """Raise ValueError for depth that holds values, none of which a sensor could measure at this scale."""
    sample = depth[::8, ::8]
    if ((sample > NEAREST / scale) & (sample < FARTHEST / scale)).any():
        return
    # The largest integer is what some sensors give for a hole.
    values = sample[(sample > 0) & (sample < np.iinfo(np.uint16).max)]
    if len(values) > sample.size / 20 and (middle := float(np.median(values)) * scale) > FARTHEST:
        raise ValueError(
            f'at a depth scale of {scale:g} m a unit the scene is about {middle:.0f} m away: '
            'give the right scale, such as 0.001 for millimetres'
        )


@lru_cache(maxsize=2)
def _rectification(camera: Intrinsics, height: int, width: int) -> tuple[Intrinsics, np.ndarray]:
    """Return a pinhole camera that sees all that a real one does, and the real pixel for each of its own."""
    border = np.stack(np.meshgrid(np.linspace(0, width - 1, 17), np.linspace(0, height - 1, 17)), -1).reshape(-1, 2)
    plane = camera.rays(border)[:, :2].clip(-MAX_TANGENT, MAX_TANGENT)
    low = plane.min(0)
    span = np.ptp(plane, axis=0) + 1e-6
    max_size = np.minimum(_MAX_GROWTH * np.array([width, height]), _MAX_SIDE)
    focal = np.minimum((camera.fx, camera.fy), max_size / span)
    pinhole = Intrinsics(*focal, *np.round(-low * focal))
    columns, rows = (np.arange(int(side) + 1) for side in span * focal)
    pixels = np.array([camera.project(pinhole.rays(np.c_[columns, np.full(len(columns), row)])) for row in rows])
    return pinhole, pixels.round().clip(-1, np.iinfo(np.int16).max).astype(np.int16)


def view_of_depth(depth: np.ndarray, intrinsics: Intrinsics, scale: float | None) -> View:
    """Return the view of a (h, w) depth image whose unit is ``scale`` metres; None is the usual unit of its type."""
    camera = Intrinsics.of(intrinsics).checked()
    if depth.ndim != 2 or (depth.dtype.kind != 'f' and depth.dtype.str[1:] != 'u2'):
        raise ValueError(f'expected a (h, w) depth image of uint16 or floats, not {depth.dtype} {depth.shape}')
    check_image_size(*depth.shape)
    scale = scale_of(depth, scale)
    _check_scale(depth, scale)
    with np.errstate(over='ignore', invalid='ignore'):
        metres = np.multiply(depth, np.float32(scale), dtype=np.float32, order='C')
    if camera.lens is not None:
        camera, pixels = _rectification(camera, *depth.shape)
        # Any other interpolation would mix a surface with what lies behind it.
        metres = cv2.remap(metres, pixels, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]
    return View(RangeImage(metres, np.array(camera, float)), np.zeros(3), np.eye(3))
