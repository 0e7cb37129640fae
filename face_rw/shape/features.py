"""What an expression recogniser takes from a face: registration, shape, pose-free shape, measures and one vector."""

from __future__ import annotations

import cmath
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from face_rw.behaviour.action_units import ACTION_UNITS, UNIT_NAMES
from face_rw.behaviour.gaze import GAZE, gaze_direction, gaze_measures
from face_rw.core.camera import Intrinsics
from face_rw.core.face import HIDDEN, Face
from face_rw.core.planar import align
from face_rw.core.scheme import CONTOUR_BOUNDS, PART_POINTS, PARTS, POINTS
from face_rw.nn.jit import kernel
from face_rw.nn.network import MODELS, model_file
from face_rw.shape.measures import EXPRESSION, expression_measures, expression_vector
from face_rw.shape.model import ShapeModel
from face_rw.shape.pose import fit_pose
from face_rw.shape.procrustes import as_shapes

#: The named measures of a single frame.
MEASURES = (*EXPRESSION, 'yaw', 'pitch', 'roll', *GAZE, *UNIT_NAMES)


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
    vector: np.ndarray  #: for a classifier; always finite and of one length

    @property
    def action_units(self) -> dict[int, float]:
        """Each action unit's strength from 0 to 1 by its FACS number; NaN where its part is hidden."""
        return {unit: self.measures[name] for unit, name in zip(ACTION_UNITS, UNIT_NAMES)}


@cache
def face_model() -> ShapeModel:
    """Return the shipped model of the 68 landmarks."""
    return ShapeModel.load(MODELS / 'face_shape.npz')


@kernel
def _align(points: np.ndarray, reference: np.ndarray) -> tuple[complex, complex, np.ndarray, float]:
    """Return the centre, the scale and turn as one number, the aligned points, and the distance from the reference."""
    found = align(points, reference)
    return found.centre, found.axis, (points - found.centre) * (1 / found.axis), found.distance


@kernel
def _guessed(guess: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the contours that 68 complex landmarks suggest."""
    contours, x, y = np.empty(len(guess), np.complex128), points.real.copy(), points.imag.copy()
    for i in range(len(guess)):
        a = b = 0.0
        for k in range(POINTS):
            a, b = a + guess[i, k] * x[k], b + guess[i, k] * y[k]
        contours[i] = complex(a, b)
    return contours


@kernel
def _contour_features(
    guess: np.ndarray, contours: np.ndarray, points: np.ndarray, frontal: np.ndarray, mean: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each part's distance from its mean, and the pose-free contours."""
    expected, usual, free = _guessed(guess, points), _guessed(guess, mean), _guessed(guess, frontal)
    back, distances = _align(frontal, frontal)[1] / _align(points, frontal)[1], np.full(7, np.nan)
    for p in range(7):
        rows = slice(CONTOUR_BOUNDS[p], CONTOUR_BOUNDS[p + 1])
        if seen[p]:
            distances[p] = _align(contours[rows], usual[rows])[3]
            for i in range(rows.start, rows.stop):
                free[i] += (contours[i] - expected[i]) * back
    return distances, free


def _complex(points: np.ndarray) -> np.ndarray:
    return np.array(points, float, order='C').view(complex)[:, 0]


def _pairs(points: np.ndarray) -> np.ndarray:
    return points.view(float).reshape(-1, 2)


def _landmarks(face: Face | ArrayLike) -> np.ndarray:
    points = as_shapes(face.landmarks if isinstance(face, Face) else face)
    if points.shape != (POINTS, 2):
        raise ValueError(f'expected a Face or its (68, 2) landmarks, not shape {points.shape}')
    if not (points != points[0]).any():
        raise ValueError('the points of a shape all coincide, so it has no size')
    return points


def shape_features(
    face: Face | ArrayLike,
    neutral: Face | ShapeFeatures | ArrayLike | None = None,
    model: ShapeModel | None = None,
    camera: Intrinsics | None = None,
) -> ShapeFeatures:
    """Return the features of a Face, or of (68, 2) landmarks.

    ``neutral`` is the same person at rest: a Face, landmarks, or their features. It changes ``from_neutral`` alone.
    ``model`` replaces the shipped mean and modes. Points of low confidence are filled in from the others.
    """
    model, guess = model or face_model(), model_file('head')['contour_guess']
    if model.mean.shape != (POINTS, 2):
        raise ValueError(f'the model must be of (68, 2) landmarks, not {model.mean.shape}')
    landmarks, trust, seen = _landmarks(face), None, [True] * 7
    parts = face.parts if isinstance(face, Face) else {}
    if isinstance(face, Face):
        trust = face.landmark_confidence
        if not np.isfinite(trust).all():
            raise ValueError('the confidences must be finite')
        seen = [
            (parts[name].confidence if name in parts else trust[rows].mean()) >= HIDDEN
            for name, rows in PART_POINTS.items()
        ]
        hidden = trust < HIDDEN
        if hidden.any() and hidden.sum() <= POINTS - 10:
            landmarks = np.where(
                hidden[:, None], face_model().posterior(landmarks, np.where(hidden, 0, trust)), landmarks
            )
    pose, points, mean = fit_pose(landmarks, trust), _complex(landmarks), _complex(model.mean)
    frontal = _complex(pose.frontal)
    whole = len(parts) == len(PARTS)
    contours = (
        _complex(as_shapes(np.concatenate([parts[name].contour for name in PARTS])))
        if whole
        else _guessed(guess, points)
    )
    if len(contours) != len(guess):
        raise ValueError(f"the face's contours have {len(contours)} points in all, not {len(guess)}")
    centre, axis, aligned, distance = _align(points, mean)
    pose_free = _pairs(_align(frontal, mean)[2])
    distances, free_contours = _contour_features(guess, contours, points, frontal, mean, np.array(seen))
    values = [
        value if seen[PARTS.index(part)] else np.nan
        for value, part in zip(expression_measures(frontal).tolist(), EXPRESSION.values())
    ]
    rest = (
        pose_free
        if neutral is None
        else (neutral if isinstance(neutral, ShapeFeatures) else shape_features(neutral, model=model)).pose_free
    )
    gaze = gaze_measures(gaze_direction(face) if isinstance(face, Face) else None)
    # The modes are orthogonal to the mean, so the aligned shape serves as its own tangent coordinates.
    modes = model.components.dot(aligned.view(float)) / np.sqrt(model.variances)
    return ShapeFeatures(
        np.array((centre.real, centre.imag)),
        abs(axis),
        cmath.phase(axis),
        _pairs(aligned),
        pose_free,
        pose_free - rest,
        modes,
        distance,
        dict(zip(PARTS, distances.tolist())),
        dict(zip(MEASURES, (*values, *pose.angles, *gaze, *[np.nan] * len(UNIT_NAMES)))),
        expression_vector(frontal, free_contours),
    )
