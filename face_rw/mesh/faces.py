"""Makes the mesh of a face that colour shows, or of a head that depth shows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from face_rw.core.head import Head
from face_rw.core.rotations import DOWN, look_at
from face_rw.core.scheme import JAW_POINTS, POINTS
from face_rw.fusion import HEAD_LANDMARKS, MEASURED, PlacedFace
from face_rw.fusion.sightings import SELLION
from face_rw.fusion.surfaces import DepthInput
from face_rw.fusion.transforms import moved
from face_rw.mesh.builds import Build, Builds
from face_rw.mesh.fitting import Constraints, Fit, Prior
from face_rw.mesh.model import Mesh, mesh_model
from face_rw.mesh.surface import surface_constraints
from face_rw.mesh.visibility import confidence_in_depth, confidence_in_image, on_visible_face
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.pose import FACING, head_model

# The metres by which a landmark may miss its vertex. They are wide because neighbouring landmarks err together, and
# wider for the jaw's, which follow the silhouette.
_LANDMARK_ERRORS = np.where(np.arange(POINTS) < JAW_POINTS, 0.009, 0.003)
_HEAD_POINT_ERROR = 0.003
# Without a surface, the mesh is held to the face's range within this many metres, and takes the size that suits it.
_RANGE_ERROR = 0.0005
# The error of the pose that the fit starts from, in radians.
_ROTATION_ERROR = math.radians(3)
# The error of a blendshape that the networks read, and of one that is taken to be 0.
_READ_BLENDSHAPE_ERROR = 0.12
_UNREAD_BLENDSHAPE_ERROR = 0.15
# For each step, the metres by which a depth point may miss the surface.
_TOLERANCES = 0.02, 0.01, 0.008
# With fewer matched points than this, the surface is not used.
_MIN_POINTS = 40
# Points are gathered up to this many metres round the first fit, and at most this many of them.
_MARGIN = 0.02
_MAX_POINTS = 1500
# Yaws within this many radians are one view of a build.
_VIEW_WIDTH = math.radians(20)


class PlacedDepth(NamedTuple):
    """A depth image or cloud, and the (4, 4) map from its frame to the mesh's."""

    depth: DepthInput
    transform: np.ndarray

    def points_near(self, vertices: np.ndarray) -> np.ndarray:
        """Return its (n, 3) points in the box round some vertices."""
        low, high = vertices.min(0) - _MARGIN, vertices.max(0) + _MARGIN
        corners = moved(np.array(list(itertools.product(*zip(low, high)))), np.linalg.inv(self.transform))
        points = moved(self.depth.points_within(corners), self.transform)
        points = points[((points > low) & (points < high)).all(1)]
        return np.ascontiguousarray(points[:: len(points) // _MAX_POINTS + 1])


def blendshape_amounts(features: ShapeFeatures | None) -> np.ndarray:
    """Return the amounts of the model's blendshapes that some features suggest. One that is not known is 0."""
    names = mesh_model().blendshape_names
    amounts = np.array([features.blendshapes[name] for name in names]) if features else np.zeros(len(names))
    return np.where(np.isnan(amounts), 0.0, amounts)


def _prior(rotation: np.ndarray, features: ShapeFeatures | None) -> Prior:
    """Return the prior for a head whose axes point out, left and up."""
    error = _READ_BLENDSHAPE_ERROR if features else _UNREAD_BLENDSHAPE_ERROR
    return Prior(rotation @ FACING.T, _ROTATION_ERROR, blendshape_amounts(features), error)


def _yaw(fit: Fit, viewpoint: np.ndarray) -> float:
    sight = fit.position - viewpoint
    return math.asin(np.clip(sight @ fit.rotation[:, 0] / np.linalg.norm(sight), -1, 1))


def _slides(yaw: float) -> np.ndarray:
    """Return the (68, 3) offsets from the landmarks' vertices to where the networks put them at this yaw."""
    means = head_model().means
    place = (yaw / math.pi + 0.5) * (len(means) - 1)
    shares = np.maximum(1 - np.abs(np.arange(len(means)) - place), 0)
    return np.einsum('y,yan->na', shares, means) - mesh_model().mean[mesh_model().landmark_vertices]


def _on_rays(fit: Fit, placed: PlacedFace) -> Constraints:
    """Return the constraints that put the landmarks' vertices on the rays of their pixels, across and down."""
    rays = placed.camera.rays(placed.face.landmarks)
    directions = np.zeros((2, POINTS, 3))
    for axis in range(2):
        directions[axis, :, axis] = 1
        directions[axis, :, 2] = -rays[:, axis]
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    # Every ray passes through the origin.
    targets = -fit.size * _slides(_yaw(fit, np.zeros(3))) @ fit.rotation.T
    weights = np.sqrt(placed.face.landmark_confidence + 1e-3) / _LANDMARK_ERRORS
    vertices = fit.model.landmark_vertices
    return Constraints(np.tile(vertices, 2), directions.reshape(-1, 3), np.tile(targets, (2, 1)), np.tile(weights, 2))


def _at_range(fit: Fit, placed: PlacedFace) -> Constraints:
    _, _, forward = look_at(placed.position, DOWN)
    vertex = fit.model.landmark_vertices[[SELLION]]
    return Constraints(vertex, forward[None], placed.landmarks[[SELLION]], np.array([1 / _RANGE_ERROR]))


def _finish(
    fit: Fit,
    marks: Callable[[bool], list[Constraints]],
    points: np.ndarray,
    viewpoint: np.ndarray,
    build: Build,
    confidence_of: Callable[[np.ndarray], np.ndarray],
) -> Mesh:
    """Fit to some marks and to the surface, if there is one. ``marks`` is told whether there is."""
    constraints: list[Constraints] = []
    has_surface = False
    for tolerance in _TOLERANCES if len(points) >= _MIN_POINTS else ():
        if constraints:
            fit.step(constraints)
        surface = surface_constraints(fit, points, viewpoint, tolerance)
        has_surface = len(surface.vertices) >= _MIN_POINTS
        constraints = [*marks(True), surface] if has_surface else marks(False)
    fit.step(constraints or marks(False), build, (round(_yaw(fit, viewpoint) / _VIEW_WIDTH), has_surface))
    return Mesh(fit.vertices, fit.model.triangles, fit.model.landmark_vertices, has_surface, confidence_of)


def mesh_of_face(
    placed: PlacedFace, features: ShapeFeatures | None, depth: PlacedDepth | None, builds: Builds, stamp: float | None
) -> Mesh:
    """Return the mesh of a face in its camera's optical frame. Depth is used once it has measured the face's range."""
    fit = Fit(mesh_model(), _prior(placed.rotation, features), placed.position)

    def marks(has_surface: bool) -> list[Constraints]:
        return [_on_rays(fit, placed)] if has_surface else [_on_rays(fit, placed), _at_range(fit, placed)]

    fit.step(marks(False))
    points, viewpoint = np.empty((0, 3)), np.zeros(3)
    if depth and placed.depth_source == MEASURED:
        points = depth.points_near(fit.vertices)
        points = points[points[:, 2] > 0]
        points = points[on_visible_face(points, placed)]
        viewpoint = moved(depth.depth.viewpoint, depth.transform)
    return _finish(
        fit, marks, points, viewpoint, builds.of(placed.face.id, stamp), partial(confidence_in_image, placed)
    )


def laid_on_mesh(placed: PlacedFace, mesh: Mesh) -> PlacedFace:
    """Return a face whose points stay on their pixels' rays, and take their depths from its mesh."""
    _, _, forward = look_at(placed.position, DOWN)
    # The jaw's landmarks follow the silhouette, and so have no vertex.
    landmarks = np.concatenate([placed.landmarks[:JAW_POINTS], mesh.landmarks[JAW_POINTS:]])
    return replace(placed, depths=(landmarks - placed.position) @ forward, slope=np.zeros(2))


def mesh_of_head(
    head: Head, features: ShapeFeatures | None, depth: PlacedDepth, builds: Builds, stamp: float | None
) -> Mesh:
    """Return the mesh of a head that has a pose. Its face's ``features``, if any, suggest the expression."""
    if head.pose is None:
        raise ValueError('a head needs a pose to have a mesh')
    model = mesh_model()
    position, rotation = head.pose
    prior = _prior(depth.transform[:3, :3] @ rotation, features)
    vertices = model.landmark_vertices[list(HEAD_LANDMARKS)]
    _, *corners = model.mean[vertices]
    fit = Fit(model, prior, moved(position, depth.transform) - prior.rotation @ np.mean(corners, axis=0))
    seen = [k for k, point in enumerate(head.points) if point is not None]
    targets = moved(np.array([head.points[k] for k in seen]), depth.transform)
    at_points = Constraints(
        np.repeat(vertices[seen], 3),
        np.tile(np.eye(3), (len(seen), 1)),
        np.repeat(targets, 3, axis=0),
        np.full(3 * len(seen), 1 / _HEAD_POINT_ERROR),
    )
    viewpoint = moved(depth.depth.viewpoint, depth.transform)
    points = depth.points_near(fit.vertices)
    confidence_of = partial(confidence_in_depth, head.confidence, points, viewpoint)
    return _finish(fit, lambda _: [at_points], points, viewpoint, builds.of(head.id, stamp), confidence_of)
