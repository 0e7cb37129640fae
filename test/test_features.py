"""A face's pose, measures, action units and gaze in one frame."""

import dataclasses
import itertools

import numpy as np
import pytest
from model_faces import CAMERA, appearance_of, face_at, landmarks, rotation_of

import face_rw
from face_rw import Intrinsics, procrustes_distance, shape_features
from face_rw.core.lens import Lens
from face_rw.core.rotations import DOWN, angles_of, look_at
from face_rw.shape import FEATURE_NAMES, face_model, fit_pose, head_pose, register
from face_rw.shape.fields import APPEARANCE_FIELDS, appearance_values, read_appearance, shape_fields
from face_rw.shape.pose import head_model


@pytest.mark.parametrize('angles', [(25, 0, 0), (0, -20, 0), (-15, 10, 40), (55, 20, 170), (-85, 0, -90), (0, 50, 0)])
def test_pose_angles(angles):
    np.testing.assert_allclose(np.degrees(fit_pose(landmarks(*angles)).angles), angles, atol=3.5)


@pytest.mark.parametrize('camera', [None, CAMERA])
def test_a_head_is_placed_before_the_camera(camera):
    pose = fit_pose(landmarks(20), camera=camera)
    position, rotation = pose.in_camera(CAMERA)
    np.testing.assert_allclose(position, [0, 0, 2], atol=0.06)
    np.testing.assert_allclose(rotation[:, 0], rotation_of(20) @ (0, 0, -1), atol=0.04)
    assert np.abs(pose.landmarks - landmarks(20))[17:].max() < 1


@pytest.mark.parametrize('pitch, roll', [(0, 0), (15, 30), (-25, -170)])
def test_angles_run_smoothly_through_a_profile(pitch, roll):
    turns = [rotation_of(0, pitch, roll) @ rotation_of(yaw) for yaw in range(-110, 111)]
    angles = np.degrees(np.unwrap([angles_of(turn) for turn in turns], axis=0))
    assert np.abs(np.diff(angles, axis=0)).max() < 8
    assert (np.diff(angles[:, 0]) > 0).all() and angles[-1, 0] > 90


def test_the_networks_rotation_holds_the_fit_and_the_landmarks_give_the_roll():
    pose = head_pose(face_at(landmarks(30, 0, 25), appearance=appearance_of(rotation_of(36))))
    yaw, _, roll = np.degrees(pose.angles)
    assert 32 < yaw < 36 and roll == pytest.approx(25, abs=2)


@pytest.mark.parametrize('person, turn', list(itertools.product(range(3), [(45, 0), (-45, 10), (0, -25)])))
def test_a_turn_moves_the_features_far_less_than_a_smile(person, turn):
    front, turned, smiling = (
        shape_features(landmarks(*angles, person=person, smile=smile))
        for angles, smile in [((), 0), (turn, 0), ((), 1)]
    )
    for name in ('pose_free', 'vector'):
        rest = getattr(front, name)
        assert np.abs(getattr(turned, name) - rest).max() < 0.5 * np.abs(getattr(smiling, name) - rest).max(), name


@pytest.mark.parametrize(
    'camera, ray',
    [
        (Intrinsics(900, 900, 1000, 600), (0.9, 0.4, 1)),
        (Intrinsics(1500, 1190, 300, 300), (0, 0, 1)),
        (Intrinsics(900, 900, 1000, 600, Lens('plumb_bob', [-0.3, 0.08])), (-0.6, 0.3, 1)),
        (Intrinsics(900, 900, 1000, 600, Lens('equidistant')), (2, -0.5, 1)),
    ],
)
def test_the_lens_and_the_place_in_the_image_change_nothing(camera, ray):
    pose = {'yaw': 15, 'pitch': -10, 'smile': 0.5, 'open': 0.3}
    truth, points = shape_features(landmarks(**pose), camera=CAMERA), landmarks(**pose, camera=camera, ray=ray)
    aimed = shape_features(points, camera=camera)
    np.testing.assert_allclose(aimed.vector, truth.vector, atol=0.003)
    np.testing.assert_allclose(aimed.pose.angles, truth.pose.angles, atol=0.015)
    np.testing.assert_allclose(aimed.pose.in_camera(camera)[0], 2 * np.array(ray) / np.linalg.norm(ray), atol=0.06)
    assert np.abs(shape_features(points).vector - truth.vector).max() > 0.03


@pytest.mark.parametrize('yaw', [0, 40])
@pytest.mark.parametrize(
    'act, rising, falling',
    [
        ('smile', ['smile', 'mouth_width', 'au12'], []),
        ('frown', ['au15'], ['smile']),
        ('brows', ['right_brow_raise', 'left_brow_raise', 'au01', 'au02'], []),
        ('shut', ['au43'], ['right_eye_openness', 'left_eye_openness']),
        ('open', ['mouth_opening', 'au25', 'au26', 'au27'], ['smile']),
        ('pucker', [], ['mouth_width', 'smile']),
    ],
)
def test_each_measure_follows_its_name(yaw, act, rising, falling):
    rest, acted = (shape_features(landmarks(yaw, **{act: amount})).measures for amount in (0, 1))
    for name in rising:
        assert acted[name] - rest[name] > (0.1 if name.startswith('au') else 0.04), name
    for name in falling:
        assert rest[name] - acted[name] > 0.04, name
    for name in set(FEATURE_NAMES[:7]) - {*rising, *falling}:
        assert acted[name] == pytest.approx(rest[name], abs=0.03), name


def test_a_face_at_rest_has_no_smile_and_no_unit():
    features = shape_features(landmarks())
    assert abs(features.measures['smile']) < 0.01 and max(features.action_units.values()) < 0.2


def test_appearance_shows_what_the_points_do_not():
    plain, sneering, covered = (
        shape_features(face_at(landmarks(), hidden, appearance_of(noseSneer=weight)))
        for weight, hidden in ((0.01, []), (0.64, []), (0.64, ['nose']))
    )
    assert plain.action_units[9] < 0.1 < 0.5 < sneering.action_units[9] and np.isnan(covered.action_units[9])
    entry = FEATURE_NAMES.index('blendshape_noseSneer')
    assert sneering.vector[entry] == pytest.approx(0.8) and covered.vector[entry] < 0.2


def test_features_ignore_registration_and_agree_with_the_library(portrait):
    (face,) = face_rw.extract_faces(portrait)
    plain, other = (
        shape_features(p) for p in (face.landmarks, 7 * face.landmarks @ rotation_of(roll=130)[:2, :2] - 90)
    )
    np.testing.assert_allclose(plain.vector, other.vector, atol=1e-4)
    np.testing.assert_allclose(plain.aligned, register(face.landmarks, face_model().mean).aligned, atol=1e-12)
    np.testing.assert_allclose(plain.modes, face_model().scores(face.landmarks), atol=1e-6)
    assert plain.distance == pytest.approx(procrustes_distance(face.landmarks, face_model().mean))
    whole = shape_features(face, neutral=landmarks())
    assert len(whole.vector) == len(plain.vector) == len(set(FEATURE_NAMES)) and whole.from_neutral.any()
    assert all(value == whole.measures.get(name, value) for name, value in zip(FEATURE_NAMES, whole.vector))
    assert whole.measures['smile'] > 0.1 and min(whole.action_units[12], whole.action_units[25]) > 0.5


def test_hidden_parts_give_nan_and_leave_the_vector_at_rest():
    points = landmarks(smile=1, brows=1)
    points[48:] += np.random.default_rng(0).normal(0, 10, (20, 2))
    features, calm = shape_features(face_at(points, ['mouth', 'left_eye'])), shape_features(landmarks())
    unknown = {name for name, value in features.measures.items() if np.isnan(value) and name in FEATURE_NAMES}
    lips = {f'au{unit}' for unit in (10, 12, 14, 15, 17, 20, 23, 24, 25, 26, 27)}
    assert unknown == {'left_eye_openness', 'mouth_opening', 'mouth_width', 'smile', *lips}
    assert np.isfinite(features.vector).all() and features.vector[FEATURE_NAMES.index('au12')] < 0.1
    assert features.action_units[2] > calm.action_units[2] + 0.1
    assert procrustes_distance(features.aligned, landmarks(brows=1)) < 0.03


def test_a_wholly_hidden_face_still_has_a_finite_vector():
    face = dataclasses.replace(face_at(landmarks(30)), landmark_confidence=np.zeros(68))
    assert np.isfinite(shape_features(face, camera=CAMERA).vector).all()


@pytest.mark.parametrize(
    'change, cause',
    [
        ({'landmarks': np.ones((68, 2))}, 'coincide'),
        ({'landmarks': np.full((68, 2), np.nan)}, 'finite'),
        ({'landmarks': np.eye(67, 2)}, '68'),
        ({'landmark_confidence': np.full(68, np.nan)}, 'confidences'),
        ({'landmark_confidence': np.ones(5)}, 'confidences'),
        ({'appearance': appearance_of(mouthSmile=np.nan)}, 'appearance'),
        ({'appearance': appearance_of(np.eye(2))}, 'rotation'),
        ({'appearance': appearance_of(np.zeros((3, 3)))}, 'rotation'),
    ],
)
def test_a_bad_face_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        shape_features(dataclasses.replace(face_at(landmarks()), **change))


def gaze_of(angles=(), hidden=(), **appearance):
    face = face_at(landmarks(*angles), hidden, appearance_of(rotation_of(*angles), **appearance))
    return [shape_features(face).measures[name] for name in ('gaze_yaw', 'gaze_pitch', 'eye_contact')]


@pytest.mark.parametrize('angles', [(30, 10, 0), (-20, -15, 100)])
def test_gaze_is_signed_as_the_head_is(angles):
    yaw, pitch, contact = gaze_of(angles, gaze=rotation_of(*angles) @ (0, 0, -1))
    np.testing.assert_allclose(np.degrees([yaw, pitch]), angles[:2], atol=0.1)
    assert contact < 0.1
    np.testing.assert_allclose(gaze_of(angles), [0, 0, 1], atol=1e-9)


def test_gaze_comes_from_the_eyes_that_are_seen_and_open():
    apart = [(0, 0, -1), (0.6, 0, -0.8)]
    assert gaze_of(gaze=apart, hidden=['left_eye'])[0] == gaze_of(gaze=apart, closure=(0, 1))[0] == 0
    assert np.isnan([gaze_of(closure=(1, 1)), gaze_of(hidden=['right_eye'], closure=(0, 1))]).all()
    assert np.isnan(shape_features(landmarks()).measures['eye_contact'])


def test_every_field_has_its_declared_count():
    features = shape_features(landmarks())
    for field in shape_fields(len(features.modes)):
        assert np.size(field.read(features)) == field.count, field.name


def test_appearance_goes_through_a_table():
    look = appearance_of(rotation_of(20, 10, 5), [(0, 0, -1), (0.6, 0, -0.8)], (0.25, 0.5), jawOpen=0.75)
    faces = [dataclasses.replace(face_at(landmarks(), appearance=a), pupils=np.eye(2)) for a in (look, None)]
    rows = np.array([appearance_values(face) for face in faces], APPEARANCE_FIELDS)
    (pupils, read), (_, absent) = map(read_appearance, rows)
    assert absent is None and (pupils == np.eye(2)).all()
    for ours, theirs in zip(read, look, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    with pytest.raises(ValueError, match='rotation'):
        read_appearance(rows[['pupils']][0])


def test_blendshapes_are_arkits_and_unknown_where_their_part_is_hidden():
    weights = shape_features(face_at(landmarks(), ['left_eye', 'left_brow', 'mouth'], appearance_of())).blendshapes
    assert len(weights) == 51 and 'tongueOut' not in weights
    known = {name for name, weight in weights.items() if 0 <= weight <= 1}
    right_side = {name for name in weights if name.startswith(('eye', 'brow', 'cheek')) and name.endswith('Right')}
    assert known == right_side | {'browInnerUp', 'noseSneerLeft', 'noseSneerRight'}


def test_bare_landmarks_have_blendshapes_but_for_where_the_eyes_look():
    weights = shape_features(landmarks()).blendshapes
    assert all(np.isnan(weight) == name.startswith('eyeLook') for name, weight in weights.items())


@pytest.mark.parametrize('across', [-0.5, 0.3])
def test_a_pose_that_was_fitted_in_the_image_is_placed_as_an_aimed_one_is(across):
    ray = np.array([across, 0.2, 1.0])
    seen = CAMERA.project((head_model().means[6].T + (0, 0, 1)) @ look_at(ray, DOWN))
    (position, axes), (aimed, aimed_axes) = (
        fit_pose(seen, None, each, np.eye(3)).in_camera(CAMERA) for each in (None, CAMERA)
    )
    np.testing.assert_allclose(position, aimed, atol=0.03)
    np.testing.assert_allclose(axes, aimed_axes, atol=0.08)
