"""A camera, and turns in its optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from face_rw.core.lens import Lens
from face_rw.core.rotations import DOWN, look_at
from face_rw.jit import kernel

# image_proc, RealSense and ZED all put such a word in a rectified image's topic. Depth that a driver has aligned
# with a raw colour image has none, and is indeed as distorted as that image.
_RECTIFIED_TOPIC = re.compile(r'(?<![a-z])(rect|rectified|undistorted)(?![a-z])', re.IGNORECASE)


class _Pinhole(NamedTuple):
    fx: float
    fy: float
    cx: float
    cy: float


class Intrinsics(_Pinhole):
    """A camera's calibration. It unpacks into ``fx, fy, cx, cy``.

    Parameters
    ----------
    fx, fy, cx, cy
        Focal lengths and principal point, in pixels.
    lens
        The distortion of a raw image; None for a rectified one.

    Examples
    --------
    >>> camera = Intrinsics(525, 525, 319.5, 239.5)
    >>> camera.project(np.array([0.2, 0.0, 1.0]))
    array([424.5, 239.5])
    """

    lens: Lens | None = None

    def __new__(cls, fx: float, fy: float, cx: float, cy: float, lens: Lens | None = None) -> Intrinsics:
        """Keep the lens beside the tuple, which stays four numbers long."""
        camera = super().__new__(cls, fx, fy, cx, cy)
        camera.lens = lens
        return camera

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and tuple(self) == tuple(other) and self.lens == getattr(other, 'lens', None)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return super().__repr__() if self.lens is None else f'{super().__repr__()[:-1]}, lens={self.lens})'

    def _replace(self, **changes: Any) -> Intrinsics:  # type: ignore[misc, override]
        return Intrinsics(**{**self._asdict(), 'lens': self.lens, **changes})

    @classmethod
    def of(cls, camera: Sequence[float]) -> Intrinsics:
        """Return Intrinsics as they are, with their lens, or those that four numbers make."""
        return camera if isinstance(camera, Intrinsics) else cls(*camera)  # type: ignore[arg-type]

    @classmethod
    def assumed(cls, height: int, width: int) -> Intrinsics:
        """Return those of a usual webcam, with 60° across its longer side."""
        focal = max(height, width) / 2 / math.tan(math.radians(30))
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_camera_info(cls, info: Any, shape: tuple[int, ...], rectified: bool = False) -> Intrinsics:
        """Return the intrinsics of an image, with the binning and region of its CameraInfo applied.

        Parameters
        ----------
        info
            A ``sensor_msgs/CameraInfo``, or any object with its fields.
        shape
            The image's height and width, which must be those that ``info`` describes.
        rectified
            Whether P describes the image; otherwise K and D do. ``is_rectified`` tells from the topic's name.
            As everywhere in ROS, either is taken to project points of the header's frame, so R is not applied.

        Raises
        ------
        ValueError
            If the camera is uncalibrated, of another size, or has a lens of an unknown model.
        """
        k, p, roi = info.k, info.p, info.roi
        if not k[0]:
            raise ValueError('camera_info is uncalibrated (k[0] is 0)')
        fx, fy, cx, cy = map(float, (p[0], p[5], p[2], p[6]) if rectified and p[0] else (k[0], k[4], k[2], k[5]))
        across, down = int(info.binning_x) or 1, int(info.binning_y) or 1
        height, width = (roi.height or info.height) // down, (roi.width or info.width) // across
        if height and width and (height, width) != tuple(shape[:2]):
            raise ValueError(f'camera_info describes a {width}×{height} image, but the image is {shape[1]}×{shape[0]}')
        lens = None if rectified else _lens_of(info.distortion_model, info.d)
        return cls(fx / across, fy / down, (cx - roi.x_offset) / across, (cy - roi.y_offset) / down, lens).checked()

    def checked(self) -> Intrinsics:
        """Return itself, or raise ValueError if it is not a calibration."""
        if not (all(map(math.isfinite, self)) and self.fx > 0 and self.fy > 0):
            raise ValueError(
                f'the camera is not calibrated: fx, fy, cx, cy = {", ".join(f"{value:g}" for value in self)}'
            )
        return self

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (..., 3) points at z = 1 that (..., 2) pixels see."""
        pixels = np.array(pixels, float, order='C')
        rays = _pinhole_rays(pixels.reshape(-1, 2), *map(float, self))
        if self.lens is not None:
            self.lens.undistort(rays)
        return rays.reshape(*pixels.shape[:-1], 3)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) pixels of (..., 3) points."""
        plane = np.ascontiguousarray(points[..., :2] / points[..., 2:], float)
        if self.lens is not None:
            self.lens.distort(plane.reshape(-1, 2))
        return plane * (self.fx, self.fy) + (self.cx, self.cy)

    def aimed_at(self, pixel: np.ndarray) -> AimedView:
        """Return the view from this camera's place toward what a (2,) pixel sees."""
        return AimedView(self, look_at(self.rays(pixel), DOWN).T, float(self.fx + self.fy) / 2)


class AimedView(NamedTuple):
    """A pinhole camera with square pixels, at a real one's place but turned toward a face.

    Its principal point is the pixel (0, 0). A face looks the same in it wherever it is in the real image,
    and whatever the real lens, so pose and measures are taken here.
    """

    camera: Intrinsics  #: the real one
    rotation: np.ndarray  #: (3, 3), from the view's frame to the real camera's; its last column is the view's axis
    focal: float  #: in pixels

    def from_image(self, pixels: np.ndarray) -> np.ndarray:
        """Return the view's (..., 2) pixels for the real image's."""
        rays = self.camera.rays(pixels)
        return _seen_in(rays.reshape(-1, 3), self.rotation, self.focal).reshape(*rays.shape[:-1], 2)

    def to_image(self, pixels: np.ndarray) -> np.ndarray:
        """Return the real image's (..., 2) pixels for the view's."""
        return self.camera.project(pixels @ self.rotation.T[:2] + self.focal * self.rotation[:, 2])


def is_rectified(topic: str) -> bool:
    """Return whether an image topic's name says that it is rectified, as ``/camera/image_rect_color`` does.

    Any other is taken as raw. A driver that rectifies without saying so publishes no distortion, so that is right too.
    """
    return bool(_RECTIFIED_TOPIC.search(topic))


def _lens_of(model: str, coefficients: Sequence[float]) -> Lens | None:
    # A fisheye whose coefficients are all 0 is still far from a pinhole.
    if model in ('equidistant', 'fisheye'):
        return Lens('equidistant', coefficients)
    return Lens(model or 'plumb_bob', coefficients) if any(coefficients) else None


@kernel
def _pinhole_rays(pixels: np.ndarray, fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    rays = np.empty((len(pixels), 3))
    for i in range(len(pixels)):
        rays[i, 0], rays[i, 1], rays[i, 2] = (pixels[i, 0] - cx) / fx, (pixels[i, 1] - cy) / fy, 1.0
    return rays


@kernel
def _seen_in(rays: np.ndarray, rotation: np.ndarray, focal: float) -> np.ndarray:
    pixels = np.empty((len(rays), 2))
    for i in range(len(rays)):
        x, y, z = rays[i, 0], rays[i, 1], rays[i, 2]
        zoom = focal / (x * rotation[0, 2] + y * rotation[1, 2] + z * rotation[2, 2])
        for a in range(2):
            pixels[i, a] = zoom * (x * rotation[0, a] + y * rotation[1, a] + z * rotation[2, a])
    return pixels


def face_frame(forward: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the rotation whose columns are x out of the face, y to its left and z to the scalp."""
    right, below, out = look_at(forward, down)
    return np.array([out, -right, -below]).T
