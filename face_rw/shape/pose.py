"""Head pose and the pose-free shape, from a 3D face model fitted to 68 image points.

The model's frame is the optical frame of a camera that it faces, with its origin between the eyes (point 27).
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.camera import AimedView, Intrinsics
from face_rw.core.face import Face
from face_rw.core.planar import as_complex
from face_rw.core.rotations import DOWN, angles_of, look_at
from face_rw.core.scheme import NOSE_TIP, POINTS
from face_rw.jit import kernel
from face_rw.nn.network import model_file
from face_rw.shape.fitting import fit_model

# The error of the networks' rotation in radians, beyond the error that it shares with their landmarks.
_HINT_ERROR = math.radians(1.0)
# The weight that a point of no confidence keeps, so that a wholly hidden face still has a centre.
_MIN_WEIGHT = 1e-6
#: The face's frame (x out, z up) in the model's.
FACING = np.array([[0.0, 1.0, 0.0], [0.0, 0.0, -1.0], [-1.0, 0.0, 0.0]])
_FROM_THE_FRONT = np.eye(3)
_ALL_VISIBLE = np.ones(POINTS)


class HeadModel(NamedTuple):
    """The 68 landmarks in metres, as the image pipeline places them."""

    means: np.ndarray  #: (yaws, 3, 68), evenly from -90° to 90°: some points slide over the face as it turns
    modes: np.ndarray  #: (modes, 3, 68) standard deviations of identity and expression
    fading: float = 0.0  #: the networks shrink a turned face's departure from the mean by this times sin²(yaw)


@cache
def head_model() -> HeadModel:
    """Return the shipped 3D model."""
    arrays = model_file('head')
    return HeadModel(arrays['mean'] + arrays['slides'], arrays['modes'].astype(np.float32), float(arrays['fading']))


class Pose(NamedTuple):
    """A head as seen along the ray to it."""

    rotation: np.ndarray  #: (3, 3), from the model's frame to that of a camera aimed at the head
    scale: float  #: pixels a metre, for a head of average size
    place: complex  #: the pixel between the eyes, in the aimed view if there is one
    frontal: np.ndarray  #: (68, 2) metres: the landmarks as they would be from the front
    turned: np.ndarray  #: (3, 68) metres from the origin to the fitted landmarks, in the aimed camera's frame
    amounts: np.ndarray  #: of the model's modes, in standard deviations
    view: AimedView | None = None  #: where the fit was made; None if in the image itself

    @property
    def angles(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll in radians: positive to the subject's left, down, and with the crown to their right."""
        return angles_of(self.rotation)

    @property
    def origin(self) -> np.ndarray:
        """The image's (2,) pixel between the eyes."""
        return self._in_image(np.zeros(2))

    @property
    def landmarks(self) -> np.ndarray:
        """The image's (68, 2) pixels of the fitted model."""
        return self._in_image(self.turned[:2].T)

    @property
    def depths(self) -> np.ndarray:
        """The (68,) metres by which each landmark lies beyond the origin."""
        return self.turned[2]

    def _in_image(self, metres: np.ndarray) -> np.ndarray:
        pixels = self.scale * metres + (self.place.real, self.place.imag)
        return pixels if self.view is None else self.view.to_image(pixels)

    def in_camera(self, camera: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
        """Return the origin in metres, and the rotation of the face's frame (x out, z up), in the optical frame."""
        if self.view is None:
            rays = camera.rays(_origin_and_middle(self.place, self.scale, self.turned))
            return _along_rays(rays, (camera.fx + camera.fy) / 2 / self.scale, self.rotation)
        origin = self.place.real / self.scale, self.place.imag / self.scale, self.view.focal / self.scale
        return _out_of_view(self.view.rotation, origin, self.rotation)


@kernel
def _out_of_view(view: np.ndarray, origin: tuple[float, ...], rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``view @ origin`` and ``view @ rotation @ FACING``. Between frames, numpy's BLAS is slower to start."""
    position = np.zeros(3)
    axes = np.zeros((3, 3))
    for i in range(3):
        for j in range(3):
            position[i] += view[i, j] * origin[j]
            for k in range(3):
                for n in range(3):
                    axes[i, n] += view[i, j] * rotation[j, k] * FACING[k, n]
    return position, axes


@kernel
def _origin_and_middle(place: complex, scale: float, turned: np.ndarray) -> np.ndarray:
    """Return the (2, 2) pixels of a pose's origin, and of the mean of its landmarks."""
    pixels = np.empty((2, 2))
    for axis in range(2):
        pixels[0, axis] = pixels[1, axis] = place.imag if axis else place.real
        for i in range(POINTS):
            pixels[1, axis] += scale * turned[axis, i] / POINTS
    return pixels


@kernel
def _along_rays(rays: np.ndarray, depth: float, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``in_camera`` of a pose that was fitted in the image, given the (2, 3) rays of its origin and middle."""
    _, axes = _out_of_view(look_at(rays[1], DOWN.copy()).T, (0.0, 0.0, 0.0), rotation)
    # Off the axis, an image stretches a face by its ray's length in one of the two directions, so it seems nearer.
    stretch = (1 + np.sqrt(rays[0, 0] ** 2 + rays[0, 1] ** 2 + 1)) / 2
    position = np.empty(3)
    for axis in range(3):
        position[axis] = rays[0, axis] * depth * stretch
    return position, axes


@kernel
def _checked_centre(pixels: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return the (2,) mean of (68, 2) points, weighted by confidence. Raise ValueError if they are no shape."""
    centre = np.zeros(2)
    total = 0.0
    has_size = False
    for i in range(POINTS):
        if not 0 <= confidence[i] < np.inf:
            raise ValueError('the confidences must be 68 finite numbers, none below 0')
        for axis in range(2):
            if not abs(pixels[i, axis]) < np.inf:
                raise ValueError('the points must be finite, but some are NaN or infinite')
            centre[axis] += pixels[i, axis] * (confidence[i] + _MIN_WEIGHT)
            has_size |= pixels[i, axis] != pixels[0, axis]
        total += confidence[i] + _MIN_WEIGHT
    if not has_size:
        raise ValueError('the points of a shape all coincide, so it has no size')
    for axis in range(2):
        centre[axis] /= total
    return centre


def _as_rotation(matrix: np.ndarray) -> np.ndarray:
    rotation = np.array(matrix, float, order='C')
    if rotation.shape != (3, 3) or not abs(math.hypot(*rotation.ravel().tolist()) ** 2 - 3) < 0.01:
        raise ValueError(f"a head's rotation must be a (3, 3) rotation matrix, not {rotation.tolist()}")
    return rotation


@kernel
def _stretch(in_image: np.ndarray, in_view: np.ndarray) -> float:
    """Return the share by which the image stretches a face along one direction, given its points in both."""
    cross = 0j
    image_squares = view_squares = 0.0
    for i in range(POINTS):
        a, b = in_image[i] - in_image[NOSE_TIP], in_view[i] - in_view[NOSE_TIP]
        cross += a.conjugate() * b
        image_squares += a.real**2 + a.imag**2
        view_squares += b.real**2 + b.imag**2
    return 2 * np.sqrt(max(1 - (cross.real**2 + cross.imag**2) / (image_squares * view_squares), 0.0))


def fit_pose(
    landmarks: ArrayLike,
    confidence: ArrayLike | None = None,
    camera: Intrinsics | None = None,
    hint: np.ndarray | None = None,
    head: HeadModel | None = None,
) -> Pose:
    """Return a head's pose, and its landmarks as they would be from the front.

    Parameters
    ----------
    landmarks
        (68, 2) pixels, in iBUG order.
    confidence
        (68,) from 0 to 1. Points of low confidence count for less, and are filled in by the model.
    camera
        The calibration, if there is one. The fit is then made in a view aimed at the face, which undoes the lens,
        pixels that are not square, and the stretch toward a wide image's edge.
    hint
        A (3, 3) rotation that is known to be near the answer.
    head
        A model in place of the shipped one.

    Examples
    --------
    >>> yaw, pitch, roll = fit_pose(head_model().means[6, :2].T * 1000).angles
    >>> abs(yaw) < 0.01
    True
    """
    pixels = np.array(landmarks, float, order='C')
    weights = _ALL_VISIBLE if confidence is None else np.array(confidence, float)
    if pixels.shape != (POINTS, 2):
        raise ValueError(f'expected a Face or its (68, 2) landmarks, not shape {pixels.shape}')
    if weights.shape != (POINTS,):
        raise ValueError(f'the confidences must be 68 finite numbers, not shape {weights.shape}')
    centre = _checked_centre(pixels, weights)
    view = None if camera is None else Intrinsics.of(camera).checked().aimed_at(centre)
    points = as_complex(pixels if view is None else view.from_image(pixels))
    if hint is None:
        start, precision = _FROM_THE_FRONT, 0.0
    else:
        # The networks saw the stretched picture, and may have taken the stretch for a turn.
        stretch = 0.0 if view is None else _stretch(as_complex(pixels), points)
        start, precision = _as_rotation(hint), math.hypot(_HINT_ERROR, stretch) ** -2
    rotation, scale, place, frontal, turned, amounts = fit_model(
        points, weights, start, precision, *(head or head_model())
    )
    return Pose(rotation, scale, place, frontal, turned, amounts, view)


def head_pose(face: Face, camera: Intrinsics | None = None, head: HeadModel | None = None) -> Pose:
    """Return the pose of a face, from its points and its appearance; see ``fit_pose``."""
    hint = None if face.appearance is None else face.appearance.rotation
    return fit_pose(face.landmarks, face.landmark_confidence, camera, hint, head)
