"""The features of one face in one frame: its place, shape, pose-free shape, measures and a vector for classifiers."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.behaviour.action_units import ACTION_UNITS, MUSCLE_NAMES, UNIT_NAMES, read_muscles
from face_rw.behaviour.blendshapes import read_blendshapes
from face_rw.behaviour.gaze import GAZE, gaze_measures
from face_rw.behaviour.visibility import part_confidence
from face_rw.core.camera import Intrinsics
from face_rw.core.face import HIDDEN, Face
from face_rw.core.planar import Alignment, align, as_complex
from face_rw.core.scheme import CONTOUR_BOUNDS, PARTS, POINTS
from face_rw.jit import kernel, subroutine
from face_rw.nn.network import MODELS, model_file
from face_rw.shape.measures import EXPRESSION, SPANS, measure
from face_rw.shape.model import ShapeModel
from face_rw.shape.pose import Pose, head_pose

#: The named measures of a single frame.
MEASURES = (*EXPRESSION, 'yaw', 'pitch', 'roll', *GAZE, *UNIT_NAMES)
_OTHER_SPANS = np.array([k for k, name in enumerate(SPANS) if name not in EXPRESSION])
#: The entries of ``ShapeFeatures.vector``.
FEATURE_NAMES = (*EXPRESSION, *(SPANS[k] for k in _OTHER_SPANS), *MUSCLE_NAMES)
_LIPS = [FEATURE_NAMES.index(f'{lip}_lip_thickness') for lip in ('upper', 'lower')]
_CONTOUR_POINTS = int(CONTOUR_BOUNDS[-1])
# With fewer points than this in view, the 3D model predicts the hidden ones no better than the networks do.
_MIN_VISIBLE_POINTS = 10


@dataclass(frozen=True, eq=False)
class ShapeFeatures:
    """One face's features. Shapes are (68, 2), centred, of size 1, and turned to meet the model's mean."""

    center: np.ndarray  #: (2,) pixels
    scale: float  #: the centroid size in pixels
    rotation: float  #: radians, clockwise on the screen, from the aligned shape to the image
    aligned: np.ndarray
    pose_free: np.ndarray  #: the shape with the head's turn taken out
    from_neutral: np.ndarray  #: ``pose_free`` less the neutral shape; zeros with none given
    modes: np.ndarray  #: scores on the model's modes, in standard deviations
    distance: float  #: Riemannian, from the model's mean
    part_distances: dict[str, float]  #: the same for each part's contour; NaN for a hidden part
    measures: dict[str, float]  #: by the names in ``MEASURES``; NaN where the part is hidden
    vector: np.ndarray  #: for a classifier, named by ``FEATURE_NAMES``; always finite
    pose: Pose
    blendshapes: dict[str, float]  #: ARKit's but ``tongueOut``, from 0 to 1; the subject's sides; NaN where hidden

    @property
    def action_units(self) -> dict[int, float]:
        """Each action unit's strength from 0 to 1 by its FACS number; NaN where its part is hidden."""
        return {unit: self.measures[name] for unit, name in zip(ACTION_UNITS, UNIT_NAMES)}

    @property
    def mouth_height(self) -> float:
        """The mouth's opening with both lips, which shows speech best; NaN where it is hidden."""
        return self.measures['mouth_opening'] + self.vector.item(_LIPS[0]) + self.vector.item(_LIPS[1])


@cache
def face_model() -> ShapeModel:
    """Return the shipped model of the 68 landmarks."""
    return ShapeModel.load(MODELS / 'face_shape.npz')


def _guessed_contours(landmarks: np.ndarray) -> np.ndarray:
    return model_file('head')['contour_guess'].dot(landmarks)


class _Reference(NamedTuple):
    """What a face is compared with, prepared once for each shape model."""

    mean: np.ndarray  #: (68,) complex
    contours: np.ndarray  #: the mean's contours, end to end, as complex points
    scoring: np.ndarray  #: (modes, 136), which turns an aligned shape into its scores


@lru_cache(maxsize=4)
def _reference(model: ShapeModel) -> _Reference:
    if model.mean.shape != (POINTS, 2):
        raise ValueError(f'the model must be of (68, 2) landmarks, not {model.mean.shape}')
    # The modes are orthogonal to the mean, so the aligned shape serves as its own tangent coordinates.
    scoring = np.ascontiguousarray(model.components / np.sqrt(model.variances)[:, None], float)
    return _Reference(as_complex(model.mean), as_complex(_guessed_contours(model.mean)), scoring)


@subroutine
def _aligned(points: np.ndarray, alignment: Alignment) -> np.ndarray:
    """Return complex points as (68, 2), with their alignment's shift, size and rotation taken out."""
    inverse = alignment.axis.conjugate() * (1 / (alignment.axis.real**2 + alignment.axis.imag**2))
    aligned = np.empty((POINTS, 2))
    for i in range(POINTS):
        point = (points[i] - alignment.centre) * inverse
        aligned[i, 0], aligned[i, 1] = point.real, point.imag
    return aligned


@subroutine
def _complex_points(points: np.ndarray) -> np.ndarray:
    return points.view(np.complex128).ravel()


@kernel
def _register(
    landmarks: np.ndarray,
    frontal: np.ndarray,
    contours: np.ndarray,
    mean: np.ndarray,
    mean_contours: np.ndarray,
    scoring: np.ndarray,
) -> tuple[complex, complex, float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Align a face's (n, 2) landmarks, complex frontal points and (m, 2) contours with the fields of ``_Reference``.

    Returns their centre, axis and distance, the aligned points, the aligned frontal points, the modes' scores, and
    each part's distance.
    """
    for value in contours.ravel():
        if not abs(value) < np.inf:
            raise ValueError('the contours must be finite, but some points are NaN or infinite')
    points, outlines = _complex_points(landmarks), _complex_points(contours)
    found = align(points, mean)
    aligned, pose_free = _aligned(points, found), _aligned(frontal, align(frontal, mean))
    scores, flat = np.zeros(len(scoring)), aligned.ravel()
    for mode in range(len(scores)):
        for k in range(len(flat)):
            scores[mode] += scoring[mode, k] * flat[k]
    distances = np.empty(len(CONTOUR_BOUNDS) - 1)
    for part in range(len(distances)):
        start, stop = CONTOUR_BOUNDS[part], CONTOUR_BOUNDS[part + 1]
        distances[part] = align(outlines[start:stop], mean_contours[start:stop]).distance
    return found.centre, found.axis, found.distance, aligned, pose_free, scores, distances


def _filled(face: Face, pose: Pose) -> np.ndarray:
    """Return a copy of a face's landmarks, with the hidden ones where the fitted model has them."""
    landmarks = np.array(face.landmarks, float, order='C')
    hidden = np.less(face.landmark_confidence, HIDDEN)
    if 0 < np.count_nonzero(hidden) <= POINTS - _MIN_VISIBLE_POINTS:
        np.copyto(landmarks, pose.landmarks, where=hidden[:, None])
    return landmarks


def _contours(face: Face, landmarks: np.ndarray) -> np.ndarray:
    if len(face.parts) < len(PARTS):
        return _guessed_contours(landmarks)
    contours = np.concatenate([face.parts[name].contour for name in PARTS], dtype=float)
    if contours.shape != (_CONTOUR_POINTS, 2):
        raise ValueError(f"the face's contours have {len(contours)} points in all, not {_CONTOUR_POINTS}")
    return np.ascontiguousarray(contours)


def _as_face(landmarks: ArrayLike) -> Face:
    return Face(0, 1.0, np.asarray(landmarks, float), np.ones(POINTS), np.full((2, 2), np.nan), {})


def shape_features(
    face: Face | ArrayLike,
    neutral: Face | ShapeFeatures | ArrayLike | None = None,
    model: ShapeModel | None = None,
    camera: Intrinsics | None = None,
) -> ShapeFeatures:
    """Return the features of one face in one frame.

    Parameters
    ----------
    face
        A Face, or (68, 2) landmarks in pixels. Points of low confidence are filled in from the others.
        Bare landmarks have no gaze, and their action units come from shape alone.
    neutral
        The same person at rest: a Face, landmarks, or their features. It changes ``from_neutral`` alone.
    model
        Replaces the shipped mean and modes.
    camera
        The calibration, if there is one. The pose, ``pose_free``, the measures and ``vector`` are then taken in
        a view aimed at the face, so that neither the lens nor the face's place in the image changes them.

    Returns
    -------
    ShapeFeatures

    Examples
    --------
    >>> features = shape_features(face_model().mean * 400 + 200)
    >>> round(features.scale), len(features.vector) == len(FEATURE_NAMES)
    (400, True)
    >>> features.action_units[43] < 0.5
    True
    """
    face = face if isinstance(face, Face) else _as_face(face)
    reference = _reference(model or face_model())
    pose = head_pose(face, camera)
    visible = {part: part_confidence(face, part) >= HIDDEN for part in PARTS}
    landmarks = _filled(face, pose)
    frontal = pose.frontal.view(complex)[:, 0]
    centre, axis, distance, aligned, pose_free, modes, distances = _register(
        landmarks, frontal, _contours(face, landmarks), *reference
    )
    lengths = measure(frontal, float(model_file('head')['resting_smile']))
    blendshapes = read_blendshapes(frontal, pose.rotation, face.appearance, visible)
    muscles = read_muscles(lengths.spans, face.appearance, blendshapes, visible)
    expression = [value if visible[part] else math.nan for value, part in zip(lengths.expression, EXPRESSION.values())]
    if neutral is not None and not isinstance(neutral, ShapeFeatures):
        neutral = shape_features(neutral, model=model, camera=camera)
    return ShapeFeatures(
        center=np.array((centre.real, centre.imag)),
        scale=abs(axis),
        rotation=cmath.phase(axis),
        aligned=aligned,
        pose_free=pose_free,
        from_neutral=np.zeros((POINTS, 2)) if neutral is None else pose_free - neutral.pose_free,
        modes=modes,
        distance=distance,
        part_distances={part: value if visible[part] else math.nan for part, value in zip(PARTS, distances.tolist())},
        measures=dict(zip(MEASURES, (*expression, *pose.angles, *gaze_measures(face), *muscles.units))),
        vector=np.concatenate((lengths.expression, lengths.spans[_OTHER_SPANS], muscles.features)),
        pose=pose,
        blendshapes=blendshapes,
    )
