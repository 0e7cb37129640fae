"""The 3D face: its model, its kernels, and its fit to real faces and to known surfaces."""

import dataclasses
import math
import pickle
from collections import Counter

import cv2
import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import face_rw.pipeline
from face_rw import Intrinsics, Pipeline
from face_rw.core.scheme import MIRROR
from face_rw.depth.raster import rasterise
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.fusion import MEASURED, DepthImage
from face_rw.mesh import Builds, PlacedDepth, mesh_of_face
from face_rw.mesh.fitting import vertex_equations
from face_rw.mesh.model import mesh_model
from face_rw.mesh.surface import nearest_vertices, vertex_normals
from face_rw.shape import procrustes_distance

PORTRAIT_CAMERA = Intrinsics(450, 450, 127.5, 127.5)
# The nose's bridge and base and the eyes' corners, which no expression moves.
RIGID = [27, 28, 29, 30, 31, 33, 35, 36, 39, 42, 45]


def depth_of(vertices, camera=PORTRAIT_CAMERA, shape=(256, 256)):
    depth = np.full((*shape, 1), 3, np.float32)
    rasterise(np.c_[camera.project(vertices), vertices[:, 2]].astype('f4'), mesh_model().triangles.copy(), depth)
    return depth[..., 0]


def central(vertices):
    return np.linalg.norm(vertices - vertices[mesh_model().landmark_vertices[29]], axis=1) < 0.055


def gap(vertices, depth, camera=PORTRAIT_CAMERA):
    """Return the median mm between the middle of a mesh and a depth image in metres."""
    column, row = camera.project(vertices).round().astype(int).T
    return 1000 * np.median(np.abs(depth[row, column] - vertices[:, 2])[central(vertices)])


@pytest.fixture(scope='module')
def person(portrait):
    return Pipeline().process(portrait, None, PORTRAIT_CAMERA)[0]


@pytest.fixture(scope='module')
def fuller(person):
    """The depth image of the portrait's face, 10 % larger and farther, with a bolder nose and cheeks."""
    vertices = 1.1 * person.mesh.vertices
    bulge = np.exp(-((np.linalg.norm(vertices - vertices[mesh_model().landmark_vertices[30]], axis=1) / 0.05) ** 2))
    return depth_of(vertices * (1 - 0.012 * bulge / vertices[:, 2])[:, None])


def test_the_model_is_one_symmetric_outward_surface_with_a_hole_for_the_mouth():
    model = mesh_model()
    edges = Counter(map(tuple, np.c_[model.triangles.ravel(), np.roll(model.triangles, 1, 1).ravel()].tolist()))
    assert set(edges.values()) == {1} and 950 < len(model.mean) < 1050
    assert len(model.mean) - len(set(map(frozenset, edges))) + len(model.triangles) == 0
    assert {a for a, b in edges if (b, a) not in edges} == set(np.flatnonzero(model.on_rim))
    assert cKDTree(model.mean).query(model.mean * (-1, 1, 1))[0].max() < 2e-4
    landmarks = model.mean[model.landmark_vertices]
    np.testing.assert_allclose(landmarks[MIRROR] * (-1, 1, 1), landmarks, atol=2e-4)
    assert vertex_normals(model.mean, model.triangles)[model.landmark_vertices[30], 2] < 0


def test_the_kernels_agree_with_numpy_and_scipy():
    rng, model = np.random.default_rng(0), mesh_model()
    points = rng.normal(0, 0.05, (200, 3))
    vertices = nearest_vertices(points.T.copy(), model.mean)
    assert np.array_equal(vertices, cKDTree(model.mean).query(points)[1])
    directions, misses = rng.normal(size=(200, 3)), rng.normal(size=200)

    def along(unknowns):
        shape = model.mean + model.modes @ unknowns[7:]
        moved = np.exp(unknowns[6]) * Rotation.from_rotvec(unknowns[:3]).apply(shape) + unknowns[3:6]
        return (moved[vertices] * directions).sum(1)

    rows = np.array(
        [*((along(step) - along(-step)) / 2e-5 for step in 1e-5 * np.eye(7 + model.modes.shape[2])), misses]
    )
    found = vertex_equations(model.mean, model.modes, vertices, directions, misses)
    np.testing.assert_allclose(found, rows @ rows[:-1].T, rtol=1e-3, atol=1e-5)


def test_a_real_faces_mesh_lies_on_its_landmarks_and_at_its_place(person):
    mesh, pixels = person.mesh, person.face.landmarks
    misses = np.linalg.norm(PORTRAIT_CAMERA.project(mesh.landmarks) - pixels, axis=1)[17:]
    assert misses.mean() < 0.04 * np.linalg.norm(pixels[36] - pixels[45]) and not mesh.fitted_to_depth
    assert np.linalg.norm(mesh.landmarks[27] - person.position) < 0.005
    out, left, _ = person.rotation.T
    assert (mesh.landmarks[30] - mesh.landmarks[[39, 42]].mean(0)) @ out > 0.02
    assert 0.08 < (mesh.landmarks[45] - mesh.landmarks[36]) @ left < 0.1


def test_nothing_is_fitted_until_it_is_asked_for_and_then_once(portrait, monkeypatch):
    calls = []
    (sent,) = pickle.loads(pickle.dumps(Pipeline().process(portrait, 0.0)))
    monkeypatch.setattr(face_rw.pipeline, 'mesh_of_face', lambda *given: calls.append(1) or mesh_of_face(*given))
    (person,) = Pipeline().process(portrait, 0.0)
    assert not calls
    assert person.mesh is person.mesh and calls == [1] and np.array_equal(sent.mesh.vertices, person.mesh.vertices)


def test_the_mouth_follows_a_talking_face_while_the_build_holds(clip):
    pipeline = Pipeline()
    people = [pipeline.process(frame, k / 30)[0] for k, frame in enumerate(clip)]
    learned = np.array([person.mesh.landmarks for person in people])
    openings = np.linalg.norm(learned[:, 62] - learned[:, 66], axis=1) / 0.09
    measured = [person.features.measures['mouth_opening'] for person in people]
    assert np.corrcoef(openings, measured)[0, 1] > 0.9 and np.polyfit(measured, openings, 1)[0] > 0.6
    alone = np.array(
        [mesh_of_face(person.placed, person.features, None, Builds(), None).landmarks for person in people]
    )
    wobble, wobble_alone = (
        procrustes_distance(each[41:, RIGID], each[40:-1, RIGID]).mean() for each in (learned, alone)
    )
    assert wobble < 0.8 * wobble_alone


@pytest.mark.parametrize('side, own, other', [('Right', [37, 41], [44, 46]), ('Left', [44, 46], [37, 41])])
def test_a_blendshape_moves_the_subjects_own_side(person, side, own, other):
    winking = dataclasses.replace(person.features, blendshapes={**person.features.blendshapes, f'eyeBlink{side}': 1.0})
    landmarks = mesh_of_face(person.placed, winking, None, Builds(), None).landmarks
    assert math.dist(*landmarks[own]) < 0.6 * math.dist(*landmarks[other])


def test_registered_depth_gives_the_size_and_the_relief(portrait, person, fuller):
    mesh = Pipeline().process(portrait, None, PORTRAIT_CAMERA, fuller)[0].mesh
    assert mesh.fitted_to_depth and gap(mesh.vertices, fuller) < 1 and gap(1.1 * person.mesh.vertices, fuller) > 4
    eyes, eyes_before = (np.linalg.norm(each.landmarks[45] - each.landmarks[36]) for each in (mesh, person.mesh))
    assert eyes / eyes_before == pytest.approx(1.1, abs=0.04)


def test_the_relief_that_depth_taught_stays_when_depth_stops(portrait, fuller):
    taught, untaught = Pipeline(), Pipeline()
    truth = taught.process(portrait, 0.0, PORTRAIT_CAMERA, fuller)[0].mesh.vertices
    untaught.process(portrait, 0.0, PORTRAIT_CAMERA, fuller)
    with_build, without = (each.process(portrait, 0.2, PORTRAIT_CAMERA)[0].mesh for each in (taught, untaught))
    errors = [procrustes_distance(mesh.vertices, truth) for mesh in (with_build, without)]
    assert not with_build.fitted_to_depth and errors[0] < 0.7 * errors[1]


def test_a_depth_camera_beside_the_colour_one_serves_too(portrait, person):
    truth = 1.1 * person.mesh.vertices
    to_colour = np.eye(4)
    to_colour[:3] = np.c_[Rotation.from_euler('y', -5, degrees=True).as_matrix(), (0.08, 0, 0)]
    depth = depth_of((truth - to_colour[:3, 3]) @ to_colour[:3, :3], CAMERA, (480, 640))
    pipeline = Pipeline()
    for stamp in (0.0, 0.1, 0.2):
        pipeline.process_depth(depth, stamp, CAMERA, to_colour)
        mesh = pipeline.process(portrait, stamp + 0.01, PORTRAIT_CAMERA)[0].mesh
    assert mesh.fitted_to_depth and np.median(np.linalg.norm(mesh.vertices - truth, axis=1)) < 0.003
    assert not pipeline.process(portrait, 0.4, PORTRAIT_CAMERA)[0].mesh.fitted_to_depth


def test_what_the_mask_calls_covered_does_not_shape_it(person):
    truth = depth_of(person.mesh.vertices)
    middle = round(person.face.landmarks[30, 0])
    covered = np.where(np.arange(256) > middle, truth - 0.006, truth)
    outline = person.face.parts['outline']
    row, column = np.indices(outline.mask.logits.shape)
    columns = (outline.mask.origin + column * outline.mask.across + row * outline.mask.down).real
    mask = outline.mask._replace(logits=np.where(columns > middle - 2, -5, outline.mask.logits))
    masked = dataclasses.replace(
        person.face, parts={**person.face.parts, 'outline': dataclasses.replace(outline, mask=mask)}
    )
    gaps = []
    for face in (masked, person.face):
        placed = dataclasses.replace(person.placed, face=face, depth_source=MEASURED)
        mesh = mesh_of_face(
            placed, person.features, PlacedDepth(DepthImage(covered, PORTRAIT_CAMERA), np.eye(4)), Builds(), None
        )
        gaps.append(gap(mesh.vertices, truth))
    assert gaps[0] < 1 < 2 < gaps[1]


@pytest.mark.parametrize('fill', [0, np.nan, np.inf, 2.5])
def test_depth_with_no_face_in_it_leaves_the_mesh_from_colour(portrait, person, fill):
    mesh = Pipeline().process(portrait, None, PORTRAIT_CAMERA, np.full((256, 256), fill, np.float32))[0].mesh
    assert np.isfinite(mesh.vertices).all() and procrustes_distance(mesh.vertices, person.mesh.vertices) < 0.06


@pytest.mark.parametrize('yaw, roll, as_cloud', [(0, 0, False), (0.7, 0, False), (-0.5, 2.0, True)])
def test_a_head_that_only_depth_sees_gets_a_mesh_in_the_colour_cameras_frame(yaw, roll, as_cloud):
    points, marks = mean_face((0.05, 0, 0.7), yaw, roll)
    depth = render(points)
    cloud = CAMERA.rays(np.argwhere(depth < 1500)[:, ::-1]) * depth[depth < 1500][:, None] / 1000
    to_colour = np.eye(4)
    to_colour[:3] = np.c_[Rotation.from_euler('x', 0.3).as_matrix(), (0.1, 0, 0)]
    (person,) = Pipeline().process_depth(cloud if as_cloud else depth, None, None if as_cloud else CAMERA, to_colour)
    vertices = (person.mesh.vertices - to_colour[:3, 3]) @ to_colour[:3, :3]
    assert person.mesh.fitted_to_depth and gap(vertices, depth / 1000, CAMERA) < 1
    assert np.linalg.norm(vertices[person.mesh.landmark_vertices[[39, 42]]] - marks[1:], axis=1).max() < 0.003


def test_real_kinect_heads_are_met_within_two_millimetres(shared):
    gaps = []
    for path in sorted((shared / 'depth' / 'kinect2_heads').glob('*/1_depth.png')):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        camera = Intrinsics(365, 365, (depth.shape[1] - 1) / 2, (depth.shape[0] - 1) / 2)
        vertices = Pipeline().process_depth(depth, None, camera)[0].mesh.vertices
        gaps.append(gap(vertices, np.pad(depth, (0, 50)) / 1000, camera))
    assert len(gaps) == 11 and np.median(gaps) < 2


def test_builds_are_kept_apart_and_forgotten():
    builds = Builds()
    first = builds.of(1, 0.0)
    assert builds.of(1, 30.0) is first and builds.of(2, 30.0) is not first and builds.of(1, None) is not first
    assert builds.of(1, 100.0) is not first


def test_landmarks_take_their_depths_from_the_measured_surface_and_keep_their_pixels(portrait, fuller):
    (person,) = Pipeline().process(portrait, None, PORTRAIT_CAMERA, fuller)
    assert 'mesh' not in vars(person)
    errors = []
    for landmarks in (person.landmarks_3d, person.placed.landmarks):
        np.testing.assert_allclose(PORTRAIT_CAMERA.project(landmarks), person.face.landmarks, atol=1e-3)
        column, row = person.face.landmarks[RIGID].round().astype(int).T
        errors.append(np.abs(fuller[row, column] - landmarks[RIGID, 2]).mean())
    assert errors[0] < 0.7 * errors[1]


def test_vertices_that_the_sensor_did_not_see_have_no_confidence(person):
    tip = person.mesh.landmark_vertices[30]
    assert person.mesh.confidence[tip] == person.face.confidence
    depth = render(mean_face((0, 0, 0.7), 0.9)[0])
    mesh = Pipeline().process_depth(depth, None, CAMERA)[0].mesh
    assert mesh.confidence[tip] > 0.5 and sorted(mesh.confidence[mesh.landmark_vertices[[2, 14]]] > 0)[0] == 0
    assert 0.2 < np.mean(mesh.confidence == 0) < 0.7
