"""``face_rw.Pipeline``, as a library user calls it."""

import threading

import numpy as np
import pytest
from scenes import CAMERA, depth_of, in_vga, nose_of
from scipy.spatial.transform import Rotation
from support import cloud_of, gap

import face_rw
from face_rw.fusion import FacePlacer
from face_rw.shape import Describer

STRANGER = np.array([0.25, 0.0, 0.9])


@pytest.fixture(scope='module')
def image(portrait):
    return in_vga(portrait)


@pytest.mark.parametrize('camera', [None, face_rw.Intrinsics(400, 380, 100, 150, face_rw.Lens('plumb_bob', [-0.2]))])
def test_the_stages_give_exactly_the_pipelines_values(clip, camera):
    pipeline, extractor, placer, describer = face_rw.Pipeline(), face_rw.FaceExtractor(), FacePlacer(), Describer()
    for k, frame in enumerate(clip[:40]):
        (person,) = pipeline.process(frame, k / 30, camera)
        faces = extractor.process(frame, k / 30, camera)
        (placed,) = placer.place(faces, frame.shape, k / 30, camera)
        features = describer.describe(faces, k / 30, camera)[person.id]
        np.testing.assert_array_equal(person.face.landmarks, faces[0].landmarks)
        np.testing.assert_array_equal(person.landmarks_3d, placed.landmarks)
        np.testing.assert_array_equal(np.c_[person.position, person.rotation], np.c_[placed.position, placed.rotation])
        np.testing.assert_array_equal(person.features.vector, features.vector)
        np.testing.assert_equal(person.features.measures, features.measures)
        assert person.primary and person.head is None and person.depth_source == (camera is not None)


def test_a_still_is_read_as_extract_faces_reads_it_and_leaves_a_video_as_it_was(clip, portrait):
    pipeline, undisturbed = face_rw.Pipeline(), face_rw.Pipeline()
    for k, frame in enumerate(clip[:5]):
        (still,) = pipeline.process(portrait)
        (person,), (expected,) = (each.process(frame, k / 30) for each in (pipeline, undisturbed))
        assert person.id == expected.id
        np.testing.assert_array_equal(person.landmarks_3d, expected.landmarks_3d)
    np.testing.assert_array_equal(still.face.landmarks, face_rw.extract_faces(portrait)[0].landmarks)


def test_events_say_when_a_person_comes_and_when_the_video_ends(clip):
    pipeline = face_rw.Pipeline(attention_angle=0.5)
    (person,) = pipeline.process(clip[0], 5.0)
    (came,) = pipeline.events
    assert (came.kind, came.face_id, came.start) == ('present', person.id, 5.0) and np.isnan(came.end)
    pipeline.process(clip[1], 5.04)
    assert not pipeline.events
    assert [(event.kind, event.start, event.end) for event in pipeline.finish()] == [('present', 5.0, 5.04)]
    assert not pipeline.finish() and pipeline.process(clip[2], 5.08)[0].id != person.id


def test_exact_video_is_nearer_to_the_stills_and_keeps_its_id(clip):
    def distance(quality):
        pipeline = face_rw.Pipeline(quality=quality, smoothing=0)
        people = [pipeline.process(frame, k / 30)[0] for k, frame in enumerate(clip[:12])]
        assert {person.id for person in people} == {1}
        return np.mean([gap(person.face.landmarks, still) for person, still in zip(people, stills)])

    stills = [face_rw.extract_faces(frame)[0].landmarks for frame in clip[:12]]
    assert distance('exact') < 0.6 * distance('fast')


@pytest.mark.parametrize('stamp', [None, 3.0])
@pytest.mark.parametrize('metres', [False, True])
def test_registered_depth_measures_a_face_in_its_own_frame(image, stamp, metres):
    nose = nose_of(image, 0.7)
    depth = depth_of(nose, STRANGER)
    (person,) = face_rw.Pipeline().process(image, stamp, CAMERA, np.float32(depth / 1000) if metres else depth)
    assert person.depth_source == 2 and person.head.id == person.id
    np.testing.assert_allclose([person.landmarks_3d[30], person.head.nose_tip], [nose, nose], atol=0.012)


@pytest.mark.parametrize('as_cloud', [False, True])
def test_a_depth_camera_at_its_own_rate_and_place(image, as_cloud):
    to_colour = np.eye(4)
    to_colour[:3] = np.c_[Rotation.from_euler('y', -0.1).as_matrix(), (0.12, 0.02, 0)]
    nose = nose_of(image)
    in_depth = (np.array([nose, STRANGER]) - to_colour[:3, 3]) @ to_colour[:3, :3]
    depth, pipeline = depth_of(*in_depth), face_rw.Pipeline()
    given = (cloud_of(depth, CAMERA), None) if as_cloud else (depth, CAMERA)
    for k in range(16):
        (person,) = pipeline.process(image, k / 30, CAMERA)
        if k % 3 == 0:
            people = pipeline.process_depth(given[0], k / 30 + 0.01, given[1], to_colour)
            known, stranger = sorted(people, key=lambda each: each.id)
            assert known.id == person.id and known.face is person.face and known.features is person.features
    assert person.depth_source == 2 and np.linalg.norm(person.landmarks_3d[30] - nose) < 0.012
    assert np.linalg.norm(known.position - person.position) < 0.03
    assert stranger.face is None and stranger.features is None and stranger.depth_only and stranger.id >= 10**9
    assert np.linalg.norm(stranger.head.nose_tip - in_depth[1]) < 0.005
    assert np.linalg.norm(stranger.landmarks_3d[30] - STRANGER) < 0.005
    assert np.flatnonzero(np.isfinite(stranger.landmarks_3d).all(1)).tolist() == [30, 39, 42]
    np.testing.assert_allclose(stranger.rotation[:, 0], -to_colour[:3, 2], atol=0.2)


def test_colour_and_depth_from_two_threads(image):
    depth, pipeline, step, heads = depth_of(nose_of(image)), face_rw.Pipeline(), threading.Barrier(2, timeout=300), []

    def feed_depth():
        for k in range(30):
            step.wait()
            heads.extend(pipeline.process_depth(depth, k / 30, CAMERA))

    thread = threading.Thread(target=feed_depth)
    thread.start()
    for k in range(30):
        step.wait()
        (person,) = pipeline.process(image, k / 30, CAMERA)
    thread.join()
    assert len(heads) == 30 and heads[-1].id == person.id and person.depth_source == 2


def test_options_go_by_the_nodes_names(image, tmp_path):
    shapes = face_rw.shape.face_model().shape(np.random.default_rng(0).normal(size=(20, 9)))
    face_rw.ShapeModel.fit(shapes, 4).save(tmp_path / 'own.npz')
    pipeline = face_rw.Pipeline(max_faces=1, model=str(tmp_path / 'own.npz'), depth_scale=0.00025, networks=False)
    (person,) = pipeline.process(np.hstack([image, image]), 0.0)
    (head,) = pipeline.process_depth(depth_of(STRANGER) * 4, 0.0, CAMERA)
    assert len(person.features.modes) == 4 and np.linalg.norm(head.head.nose_tip - STRANGER) < 0.01


def test_bad_input_is_named_and_the_video_goes_on(image):
    pipeline, depth = face_rw.Pipeline(), depth_of(STRANGER)
    (first,) = pipeline.process(image, 0.0)
    for cause, call in {
        'registered': lambda: pipeline.process(image, 0.1, CAMERA, depth[::2, ::2]),
        'uint16 or floats': lambda: pipeline.process(image, 0.1, CAMERA, depth.astype(np.uint8)),
        'not calibrated': lambda: pipeline.process(image, 0.1, (0, 0, 0, 0)),
        'with its camera': lambda: pipeline.process_depth(depth, 0.1, None),
        'finite time': lambda: pipeline.process_depth(depth, np.nan, CAMERA),
        r'\(4, 4\)': lambda: pipeline.process_depth(depth, 0.1, CAMERA, np.eye(3)),
        'last column': lambda: pipeline.process_depth(depth, 0.1, CAMERA, np.eye(4) + np.eye(4, k=-3)),
        'quality': lambda: face_rw.Pipeline(quality='best'),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    assert pipeline.process(image, 0.1)[0].id == first.id
