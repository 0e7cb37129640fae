"""How near the 3D face lies to measured surfaces, and to 3D landmarks from colour alone."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat

from benchmarks import datasets, peers
from benchmarks.found import belongs, box_of, of_face
from benchmarks.report import OURS, Table, judged, verdict
from face_rw import Intrinsics, Person, Pipeline
from face_rw.core.face import HIDDEN
from face_rw.core.scheme import JAW_POINTS, LEFT_OUTER_EYE, POINTS, RIGHT_OUTER_EYE
from face_rw.fusion import HEAD_LANDMARKS
from face_rw.io.frame import CameraFrame
from face_rw.mesh.model import mesh_model
from face_rw.shape import register

# The vertices that count lie within this many metres of the middle of the nose tip and the eye corners.
_RADIUS = 0.055
# A frame in which fewer of them have a measured depth counts as missed.
_MIN_VERTICES = 100
# The blanked cheek is a disc of this radius. Its centre is this far aside and down from the eye corner, in metres.
_CHEEK_RADIUS = 0.02
_CHEEK_OFFSET = 0.02, 0.035


def gaps(vertices: np.ndarray, depth: np.ndarray, camera: Intrinsics) -> np.ndarray:
    """Return each vertex's distance in mm, along its ray, from a uint16 depth image's surface; NaN at a hole."""
    column, row = np.clip(camera.project(vertices).round(), 0, np.subtract(depth.shape[::-1], 1)).astype(int).T
    measured = np.where(depth[row, column] > 0, depth[row, column], np.nan)
    return np.abs(measured - 1000 * vertices[:, 2]) * np.linalg.norm(vertices, axis=1) / vertices[:, 2]


def median_gap(vertices: np.ndarray | None, depth: np.ndarray, camera: Intrinsics, marks: np.ndarray) -> float:
    """Return the median gap in the middle of a face; infinity for a miss."""
    if vertices is None:
        return np.inf
    own = gaps(vertices[np.linalg.norm(vertices - marks.mean(0), axis=1) < _RADIUS], depth, camera)
    return float(np.nanmedian(own)) if np.isfinite(own).sum() >= _MIN_VERTICES else np.inf


def cheek(depth: np.ndarray, camera: Intrinsics, marks: np.ndarray) -> np.ndarray:
    """Return a (h, w) mask of the cheek that is turned more toward the camera."""
    nose, right, left = marks
    is_left = camera.project(nose)[0] < camera.project((right + left) / 2)[0]
    aside, down = _CHEEK_OFFSET
    centre = left + (aside, down, 0) if is_left else right + (-aside, down, 0)
    pixels = np.stack(np.indices(depth.shape)[::-1], axis=-1)
    return np.linalg.norm(pixels - camera.project(centre), axis=-1) < _CHEEK_RADIUS * camera.fx / centre[2]


def cheek_gap(vertices: np.ndarray | None, depth: np.ndarray, camera: Intrinsics, marks: np.ndarray) -> float:
    """Return the median gap of the vertices that lie in the cheek; infinity for a miss."""
    if vertices is None:
        return np.inf
    near = vertices[np.linalg.norm(vertices - marks.mean(0), axis=1) < _RADIUS]
    own = gaps(near, np.where(cheek(depth, camera, marks), depth, 0), camera)
    return float(np.nanmedian(own)) if np.isfinite(own).any() else np.inf


def _vertices(people: list[Person]) -> np.ndarray | None:
    return people[0].mesh.vertices if people and people[0].mesh else None


def _mean_head(people: list[Person]) -> np.ndarray | None:
    """Return the model's mean face, laid on the fitted one by a similarity."""
    if (vertices := _vertices(people)) is None:
        return None
    return laid_on(mesh_model().mean, vertices)


def laid_on(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return (n, 3) points after the similarity that takes them nearest to a target."""
    aligned = register(points, target).aligned
    return target.mean(0) + aligned * np.vdot(aligned, target - target.mean(0))


def infrared_frames(data: Path) -> Iterator[tuple[CameraFrame, np.ndarray, Intrinsics, np.ndarray]]:
    """Yield each Kinect head whose three points are known: infrared, depth, camera and those (3, 3) points."""
    for name, (depth, camera, marks) in datasets.named_kinect_heads(data).items():
        if marks[:, 2].all():
            raw = cv2.imread(str(data / 'kinect2_heads' / f'{name}_long_exposure_infrared.png'), cv2.IMREAD_UNCHANGED)
            yield CameraFrame(raw[..., None]), depth, Intrinsics(*camera), marks


def with_depth(data: Path) -> Iterator[Table]:
    """The mesh against the surface that a Kinect measured."""
    pipeline = Pipeline()
    rows = []
    for infrared, depth, camera, marks in infrared_frames(data):
        whole, blanked = [], []
        for given, gap, results in (
            (depth, median_gap, whole),
            (np.where(cheek(depth, camera, marks), 0, depth), cheek_gap, blanked),
        ):
            people = pipeline.process(infrared, None, camera, given)
            heads = pipeline.process_depth(given, None, camera)
            results += [
                gap(each, depth, camera, marks) for each in (_vertices(people), _vertices(heads), _mean_head(people))
            ]
        rows.append((whole, blanked))
    whole, blanked = np.median(rows, axis=0)
    table = Table(
        'The 3D face, with depth',
        f"""{len(rows)} Kinect v2 head crops, each as a still. The gap is along the ray, between the measured surface
        and the vertices within 55 mm of the middle of the nose tip and the eye corners, hidden ones included. Each
        figure is the median over the frames of a frame's median, and a miss counts against. For the second row, a disc
        40 mm wide is blanked on the cheek that faces the camera. The mean head is laid on the first column's mesh.""",
        ['Gap, mm', 'Infrared with depth', 'Depth alone', 'Mean head'],
    )
    table.add('The middle of the face', judged(whole[0], '≤ 1.8'), *whole[1:].tolist())
    table.add('A cheek whose depth is missing', judged(blanked[0], '≤ 2.4'), *blanked[1:].tolist())
    table.add('Frames with a mesh, %', *(100 * np.isfinite(np.array(rows)[:, 0, :2]).mean(0)).tolist())
    yield table
    yield _landmarks_with_depth(data)


def _landmarks_with_depth(data: Path) -> Table:
    """Return what the landmarks in metres gain from the mesh."""
    pipeline = Pipeline()
    rows = []
    for infrared, depth, camera, marks in infrared_frames(data):
        for person in pipeline.process(infrared, None, camera, depth)[:1]:
            inner = (person.face.landmark_confidence >= HIDDEN) & (np.arange(POINTS) >= JAW_POINTS)
            rows.append(
                [
                    [
                        *1000 * np.linalg.norm(points[list(HEAD_LANDMARKS)] - marks, axis=1),
                        np.nanmedian(gaps(points[inner], depth, camera)),
                    ]
                    for points in (person.landmarks_3d, person.placed.landmarks)
                ]
            )
    table = Table(
        'Landmarks in metres, with depth',
        f"""The same {len(rows)} heads, from infrared with depth. Medians of the distance from the labelled point,
        and of the visible inner landmarks' gap from the measured surface.""",
        ['Error, mm', 'With depths from the mesh', 'An average head at the measured range'],
    )
    names = 'Nose tip', 'Right inner eye corner', 'Left inner eye corner', 'Gap of the inner landmarks'
    for name, errors in zip(names, np.nanmedian(rows, axis=0).T):
        table.add(name, *errors.tolist())
    return table


def shape_error(points: np.ndarray, truth: np.ndarray) -> float:
    """Return the inner landmarks' mean 3D error after a similarity, in % of the outer eye corners' distance."""
    errors = np.linalg.norm(laid_on(points[JAW_POINTS:], truth[JAW_POINTS:]) - truth[JAW_POINTS:], axis=1)
    return 100 * errors.mean() / np.linalg.norm(truth[LEFT_OUTER_EYE] - truth[RIGHT_OUTER_EYE])


def aflw_truth(path: Path) -> np.ndarray:
    """Return a photo's (68, 3) labels, with z away from the camera."""
    return loadmat(path.with_suffix('.mat'), variable_names=['pt3d_68'])['pt3d_68'].T * (1.0, 1.0, -1.0)


def from_colour(data: Path) -> Iterator[Table]:
    """The mesh's landmarks against 3D labels, beside the Landmarker's."""
    pipeline, landmarker, model = Pipeline(), peers.landmarker(data), mesh_model()
    rows = []
    labels = datasets.aflw2000(data)
    for label in labels:
        photo, truth, box = datasets.photo(label.path), aflw_truth(label.path), box_of(label.points)
        ours = [person.mesh.landmarks for person in pipeline.process(photo) if belongs(of_face(person.face), box)]
        theirs = [points for found, points in zip(landmarker(photo), landmarker.in_3d(photo)) if belongs(found, box)]
        if ours and theirs:
            rows.append(
                [shape_error(each, truth) for each in (ours[0], theirs[0], model.mean[model.landmark_vertices])]
            )
    table = Table(
        'The 3D face, from colour alone',
        f"""AFLW2000-3D, on the {len(rows)} of {len(labels)} faces that both find. The error of the 51 inner points
        after a 3D similarity fit, in % of the distance between the outer eye corners. The labels are themselves a
        model's fit.""",
        ['Error', OURS, 'Face Landmarker', 'Mean head', 'Target'],
    )
    for name, (ours, *others) in (('Mean', np.mean(rows, axis=0)), ('Median', np.median(rows, axis=0))):
        table.add(name, ours, *others, verdict('< both', ours < min(others)))
    yield table
