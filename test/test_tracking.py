"""Ids, time and the search: an id is one person, whatever the stamps do."""

import itertools

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import noisy

import face_rw
from face_rw.core.window import Window
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.image import detector, settling
from face_rw.image import extractor as extracting
from face_rw.tracking.clock import Clock
from face_rw.tracking.descriptor import describe, descriptor_distance
from face_rw.tracking.history import SAME_PERSON, History
from face_rw.tracking.ids import FIRST_DEPTH_ID, default_prefix, first_id, string_id
from face_rw.tracking.matching import match_greedily
from face_rw.tracking.smoothing import smooth_face, smooth_rotation
from face_rw.tracking.snapshots import Snapshot, compare
from face_rw.tracking.sweep import Sweep
from face_rw.tracking.tracker import Tracker

TRUE_TIMES = 100 + np.arange(60) / 25
FAULTY_STAMPS = {
    'rounded seconds': TRUE_TIMES + (TRUE_TIMES % 1 >= 0.5),
    'bunches': 100 + np.arange(60) // 4 * 0.16 + np.arange(60) % 4 * 1e-4,
    'a step back': TRUE_TIMES - 1.5 * (np.arange(60) >= 30),
    'zero': np.zeros(60),
}


@pytest.fixture(scope='module')
def heads(portrait, clip):
    """Two people, each 160 px square with the eyes and the mouth in the same places."""

    def aligned(image):
        points = face_rw.extract_faces(image)[0].landmarks[[36, 45, 57]]
        matrix, _ = cv2.estimateAffinePartial2D(points, np.array([[55.0, 65], [105, 65], [80, 112]]), method=cv2.LMEDS)
        return cv2.warpAffine(image, matrix, (160, 160), borderMode=cv2.BORDER_REPLICATE)

    return aligned(portrait), aligned(clip[0])


def scene(*placed, shape=(160, 640)):
    canvas = np.full((*shape, 3), 110, np.uint8)
    for head, left in placed:
        canvas[: len(head), left : left + head.shape[1]] = head
    return canvas


def ids_of(frames, stamps):
    extractor = face_rw.FaceExtractor()
    found = [sorted(extractor.process(*each), key=lambda face: face.landmarks[30, 0]) for each in zip(frames, stamps)]
    return [[face.id for face in faces] for faces in found]


@pytest.mark.parametrize('step', [1 / 30, 1.0])
@pytest.mark.parametrize('grey', [False, True])
def test_after_a_cut_another_person_in_the_same_place_gets_another_id(heads, step, grey):
    first, second = (cv2.cvtColor(head, cv2.COLOR_BGR2GRAY) if grey else head for head in heads)
    assert ids_of([first] * 3 + [second] * 3, np.arange(6) * step) == [[1]] * 3 + [[2]] * 3


def test_a_person_is_known_again_after_a_short_cut_away(heads):
    assert ids_of([heads[k] for k in (0, 0, 1, 1, 0, 0)], np.arange(6) / 30) == [[1], [1], [2], [2], [1], [1]]


@pytest.mark.parametrize(
    'change',
    [
        lambda image: image // 4,
        lambda image: cv2.convertScaleAbs(image, alpha=1.3),
        lambda image: (255 * (image[..., 2] / 255) ** 0.6).astype(np.uint8),
        lambda image: (image * np.interp(np.arange(160), [70, 90], [0.25, 1])[:, None]).astype(np.uint8),
        lambda image: cv2.blur(image, (7, 1)),
        lambda image: cv2.rectangle(image.copy(), (45, 95), (115, 140), (140, 160, 210), -1),
    ],
)
def test_light_infrared_blur_and_a_hand_keep_the_id(heads, change):
    assert ids_of([heads[0]] * 2 + [change(heads[0])] * 2 + [heads[0]], np.arange(5) / 30) == [[1]] * 5


@pytest.mark.parametrize('gap, kept', [(1.5, True), (-1.5, True), (2.5, False), (3600, False), (-2, False)])
def test_time_ends_a_track(heads, gap, kept):
    assert ids_of([heads[0]] * 4, [100, 100.04, 100.08, 100.08 + gap])[-1] == [1 if kept else 2]


@pytest.mark.parametrize('stamps', FAULTY_STAMPS.values(), ids=FAULTY_STAMPS)
def test_faulty_stamps_keep_a_walkers_id(stamps):
    tracker, ids = Tracker(), set()
    for frame, stamp in enumerate(stamps):
        tracker.advance(stamp)
        seen = [] if frame % 12 == 0 else [(15.0 * frame, 0.0)]
        ids |= {track.id for track in tracker.assign(seen, [100.0] * len(seen))}
    assert ids == {1}


@pytest.mark.parametrize('stamps', FAULTY_STAMPS.values(), ids=FAULTY_STAMPS)
def test_the_clock_runs_evenly_through_faulty_stamps(stamps):
    clock, steps = Clock(), []
    for stamp in stamps:
        assert clock.advance(stamp) == (not steps)
        steps.append(clock.step)
    # The first slip forward cannot be told from a pause.
    assert min(steps) > 0.03 and sorted(steps)[-2] < 0.065


def test_the_clock_counts_dropped_frames():
    clock = Clock()
    for stamp in 5, 5.1, 5.2, 5.3, 5.9:
        clock.advance(stamp)
    assert (clock.step, clock.period) == pytest.approx((0.6, 0.1))


def test_walkers_in_file_keep_their_own_ids_at_one_frame_a_second(heads):
    frames = [scene((heads[0], left), (heads[1], left + 160)) for left in (0, 160, 320)]
    first, *later = ids_of(frames, range(3))
    assert len(set(first)) == 2 and later == [first, first]


def test_an_unseen_face_expires_after_a_second():
    for unseen, kept in (29, True), (33, False):
        tracker = Tracker()
        for frame in range(unseen + 2):
            tracker.advance(frame / 30)
            tracks = tracker.assign(*(([(0.0, 0.0)], [1.0]) if frame in (0, unseen + 1) else ([], [])))
        assert (tracks[0].id == 1) == kept


def test_a_known_face_needs_less_confidence_and_its_loss_widens_the_search():
    tracker, asked, budgets = Tracker(), [], []

    def frame(stamp, there):
        found = tracker.find(
            stamp,
            0.8,
            lambda track, least, found: asked.append(least) or ('face' if there else None),
            lambda budget, found: budgets.append(budget) or ['face'] * (there and not found),
        )
        tracker.assign([(0.0, 0.0)] * len(found), [1.0] * len(found))

    for number, there in enumerate([True, True, False, True]):
        frame(number / 10, there)
    assert asked == [0.4, 0.4, 0.8] and [budget.fresh for budget in budgets] == [True, False, False, False]
    assert [budget.allow(1, 10) for budget in budgets] == [10, 3, 30, 3]


def test_the_descriptor_leaves_out_what_is_hidden(heads):
    points = face_rw.extract_faces(heads[0])[0].landmarks @ (1, 1j)
    covered, left = heads[0].copy(), points.real < 80
    covered[:, 84:] = np.random.default_rng(0).integers(0, 256, covered[:, 84:].shape)
    whole = describe(heads[0], points, np.ones(68))
    assert descriptor_distance(whole, describe(covered, points, left)) < 0.02
    assert descriptor_distance(whole, describe(covered, points, np.ones(68))) > 0.1
    assert descriptor_distance(whole, describe(heads[1], points, np.ones(68))) > SAME_PERSON
    assert descriptor_distance(whole, describe(covered, points, np.zeros(68))) is None
    assert np.isfinite(describe(covered, points * 50 - 900j, np.ones(68)).blocks).all()


@pytest.mark.parametrize('apart, ids', [(50.0, [1, 2]), (120.0, [3, 2])])
def test_a_face_that_another_half_covers_is_not_taken_for_a_stranger(heads, apart, ids):
    first, second = (describe(head, face_rw.extract_faces(head)[0].landmarks @ (1, 1j), np.ones(68)) for head in heads)
    tracker, covered = Tracker(), first._replace(blocks=first.blocks[::-1])
    for stamp, behind in (0, first), (0.03, covered):
        tracker.advance(stamp)
        tracks = tracker.assign([(0.0, 0.0), (apart, 0.0)], [100.0] * 2, [behind, second])
    assert [track.id for track in tracks] == ids


def test_a_face_whose_descriptor_always_changes_much_is_allowed_more_than_one_that_changed_once(heads):
    first, second = (describe(head, face_rw.extract_faces(head)[0].landmarks @ (1, 1j), np.ones(68)) for head in heads)
    distance, mismatches = descriptor_distance(first, second), []
    for changes in [0.0] * 30, [0.0] * 29 + [distance], [distance] * 30:
        history = History(first)
        for change in changes:
            history.update(first, change, 1 / 30)
        mismatches.append(history.mismatch(second, 1 / 30)[0])
    steady, once, always = mismatches
    assert steady > 1 and always < 0.6 < once


def test_a_track_rules_out_another_face(heads):
    own, other = (describe(head, face_rw.extract_faces(head)[0].landmarks @ (1, 1j), np.ones(68)) for head in heads)
    (track,) = Tracker().assign([(0.0, 0.0)], [1.0], [own])
    assert track.rules_out(other) and not track.rules_out(own)


def test_matching_takes_the_cheapest_free_pair():
    assert match_greedily([(3, 'a', 1), (1, 'b', 1), (2, 'b', 2), (4, 'a', 2), (5, 'c', 2)]) == {'b': 1, 'a': 2}


@pytest.mark.parametrize('shape, seconds', [((480, 640), 0.3), ((1080, 1920), 1.0)])
@pytest.mark.parametrize('restless', [False, True])
def test_a_small_newcomer_is_found_soon_while_another_is_followed(heads, shape, seconds, restless):
    small, rng = cv2.resize(heads[0], (84, 84), interpolation=cv2.INTER_AREA), np.random.default_rng(0)
    backdrops = [np.full((*shape, 3), 110 + 40 * k * restless, np.uint8) for k in range(2)]
    for backdrop in backdrops:
        backdrop[:160, :160] = heads[1]
    for _ in range(3):
        extractor, arrival = face_rw.FaceExtractor(), rng.integers(2, 12)
        top, left = rng.integers(170, np.array(shape) - 84)
        frames = [backdrop.copy() for backdrop in backdrops]
        for number in range(arrival + int(seconds * 30) + 1):
            if number >= arrival:
                frames[number % 2][top : top + 84, left : left + 84] = small
            count = len(extractor.process(frames[number % 2], number / 30))
        assert count == 2


@pytest.mark.parametrize('shape', [(480, 640), (1080, 1920)])
def test_an_empty_room_is_searched_little_and_whoever_enters_is_found_at_once(heads, shape, monkeypatch):
    room, extractor, searched, propose = (
        np.full((*shape, 3), 110, np.uint8),
        face_rw.FaceExtractor(),
        [],
        detector._propose,
    )
    monkeypatch.setattr(
        detector, '_propose', lambda *given: searched.append(given[2].rows * given[2].columns) or propose(*given)
    )
    extractor.process(room, 0)
    whole = sum(searched)
    assert not any(extractor.process(room, number / 30) for number in range(1, 21))
    assert sum(searched) - whole < 20 * whole / 3
    room[300:384, 500:584] = cv2.resize(heads[0], (84, 84), interpolation=cv2.INTER_AREA)
    assert len(extractor.process(room, 21 / 30)) == 1


def test_a_face_too_dim_to_count_as_a_change_is_still_searched_for_promptly():
    boxes = np.array([(x, 0, x + 160, 480) for x in range(0, 640, 160)])
    sweep, taken = Sweep(480, 640, boxes, np.full(4, 40.0)), set()
    for _ in range(7):
        sweep.advance(1 / 30)
        taken.update(sweep.take(sweep.urgent(1 / 30)))
    assert taken == {0, 1, 2, 3}


def test_a_few_changed_samples_call_for_a_search_for_small_faces_alone():
    sweep = Sweep(480, 640, np.tile([0, 0, 640, 480], (2, 1)), np.array([40.0, 320.0]))
    thumbnail = np.zeros((*sweep.thumbnail_shape, 1), np.uint8)
    thumbnail[5:7, 5:7] = 200
    sweep.notice(thumbnail, [])
    assert sweep.advance(0.25) and sweep.take() == [0]
    thumbnail[8:20, 8:20] = 200
    sweep.notice(thumbnail, [])
    assert sweep.advance(0.25) and set(sweep.take()) == {0, 1}


def test_a_still_image_is_searched_seldom_but_wholly():
    boxes = np.array([(x, y, x + 160, y + 120) for x, y in itertools.product(range(0, 640, 160), range(0, 480, 120))])
    sweep = Sweep(480, 640, boxes, np.full(16, 40.0))
    thumbnail, taken = np.full((*sweep.thumbnail_shape, 1), 90, np.uint8), []
    sweep.restart(thumbnail)
    for frame in range(60):
        thumbnail = thumbnail.copy()
        thumbnail[11:13, 15:17] = 200 * (frame % 2)
        if sweep.advance(1 / 30):
            sweep.notice(thumbnail, [(320 + 240j, 100)])
            taken += sweep.take()
    assert set(taken) == set(range(16)) and len(taken) < 20
    thumbnail = thumbnail.copy()
    thumbnail[21, 29] = 130
    sweep.notice(thumbnail, [(320 + 240j, 100)])
    assert 15 in [region for _ in range(3) if sweep.advance(0.1) for region in sweep.take()]


def test_ids_go_on_after_a_restart_and_differ_between_cameras():
    assert first_id('/a', 1_800_000_060) == first_id('/a', 1_800_000_000) + 600 < 2**24
    assert string_id(71) == 'f001z' and default_prefix('/') == default_prefix('/face_rw') == 'f'
    for names in (
        [f'/{side}_camera' for side in ('left', 'right', 'front', 'rear')],
        [f'/cam{number}/face_rw' for number in range(10)],
    ):
        assert len({default_prefix(name) for name in names} - {'f'}) == len(names)
    start = first_id()
    names = {string_id(base + start + k, 'a') for base in (0, FIRST_DEPTH_ID) for k in range(2000)}
    assert len(names) == 4000 and all(len(name) == 5 and name.isalnum() for name in names)


@pytest.mark.parametrize('second, ids', [(0, [1]), (1, [])])
def test_a_weak_fit_is_kept_only_if_it_looks_like_the_face_that_was_followed(heads, second, ids, monkeypatch):
    """Such is the back of a turning head. Here the networks are made unsure of a real face."""
    follower, read_face = face_rw.FaceExtractor(smoothing=0), settling.read_face
    follower.process(heads[0], 0)
    monkeypatch.setattr(settling, 'read_face', lambda *given: read_face(*given)._replace(logit=-1.0))
    # A search would find the other face, rightly, and hide whether the weak fit was dropped.
    monkeypatch.setattr(extracting, 'new_faces', lambda *given: [])
    assert [face.id for face in follower.process(heads[second], 1 / 30)] == ids


def test_a_resting_heads_points_in_depth_are_steadier_than_each_frames_own():
    rng, scene = np.random.default_rng(0), render(mean_face((0, 0, 0.8))[0])
    frames = [np.where(scene > 0, scene + rng.normal(0, 3, scene.shape), 0).astype(scene.dtype) for _ in range(12)]
    locator = face_rw.DepthLocator()
    followed = [locator.from_depth(frame, CAMERA, k / 30)[0].points for k, frame in enumerate(frames)]
    alone = [face_rw.DepthLocator().from_depth(frame, CAMERA)[0].points for frame in frames]
    assert np.abs(np.diff(followed, axis=0)).mean() < 0.8 * np.abs(np.diff(alone, axis=0)).mean()


def test_the_id_lasts_when_the_light_goes_on_and_the_exposure_recovers(clip):
    gains = [1] * 3 + [4 ** np.exp(-k / 6) for k in range(12)]
    frames = [cv2.convertScaleAbs(frame, alpha=gain) for frame, gain in zip(clip, gains)]
    assert {face for faces in ids_of(frames, np.arange(15) / 30) for face in faces} == {1}


def test_the_id_lasts_under_infrared_that_lights_every_other_frame_but_not_past_a_cut(heads):
    rng = np.random.default_rng(0)
    frames = [noisy(heads[k // 10][..., 2] * (0.05 if k % 2 else 1) + 4, 2, rng) for k in range(20)]
    ids = ids_of(frames, np.arange(20) / 30)
    assert {face for faces in ids[:10] for face in faces} == {1}
    assert {face for faces in ids[10:] for face in faces} == {2}


def test_a_cut_to_another_person_under_another_light_gives_another_id(heads):
    for gain in 0.2, 2.5:
        frames = [heads[0]] * 3 + [cv2.convertScaleAbs(heads[1], alpha=gain)] * 2
        assert ids_of(frames, np.arange(5) / 30) == [[1]] * 3 + [[2]] * 2


def test_snapshots_tell_a_change_of_exposure_from_a_change_of_layout(heads):
    window = Window(79.5 + 79.5j, 160 + 0j)

    def difference(other, head=window):
        return compare(Snapshot(heads[0], window, window), Snapshot(other, window, head))

    relit, mirrored = difference(np.uint8(255 * (heads[0] / 255) ** 3)), difference(heads[0][:, ::-1].copy())
    assert relit.colours > 0.3 and relit.skin > 0.3 and relit.layout < 0.1
    assert mirrored.colours < 0.001 and mirrored.layout > 0.3
    assert difference(np.rot90(heads[0], -1).copy(), window.moved(0, 1j)).layout < 0.01


def test_a_gliding_head_is_steadied_without_lag_and_a_jump_is_followed_at_once():
    rng, shape, groups = np.random.default_rng(0), np.random.default_rng(1).uniform(0, 99, (68, 2)), np.zeros(68, int)
    places = np.r_[np.arange(80) * 0.4, np.full(5, 60)][:, None, None] * (1, 0)
    read = shape + places + rng.normal(0, 0.15, (85, 1, 2))
    points, velocity = [read[0]], np.zeros(2)
    for now in read[1:]:
        points.append(smooth_face(points[-1], now, groups, 0.5, 1 / 30, velocity))
    errors = (points - shape - places)[:, 0]
    assert np.abs(np.diff(errors[20:80], 2, 0)).mean() < 0.4 * np.abs(np.diff(read[20:80, 0], 2, 0)).mean()
    assert abs(errors[20:80, 0].mean()) < 0.2 and np.abs(errors[80:]).max() < 0.6


def test_a_rotations_noise_is_smoothed_and_a_turn_is_followed_at_once():
    for degrees, (low, high) in (0.5, (0, 0.15)), (10, (0.98, 1)):
        turned = Rotation.from_euler('x', degrees, degrees=True).as_matrix()
        smoothed = smooth_rotation(np.eye(3), turned, np.radians(2.5), 1 / 30)
        np.testing.assert_allclose(smoothed @ smoothed.T, np.eye(3), atol=1e-9)
        assert low < np.degrees(Rotation.from_matrix(smoothed).as_rotvec()[0]) / degrees < high


def test_the_unlit_frames_of_a_strobing_camera_hardly_turn_the_head(heads, monkeypatch):
    def wobble():
        rng, follower = np.random.default_rng(0), face_rw.FaceExtractor()
        frames = [noisy(heads[1][..., 2] * (0.1 if k % 2 else 1) + 4, 6, rng) for k in range(30)]
        found = [follower.process(frame, k / 30) for k, frame in enumerate(frames)]
        return np.abs(np.diff([face.appearance.rotation[2] for faces in found for face in faces], axis=0)).mean()

    weighed = wobble()
    monkeypatch.setattr(extracting, '_MAX_NOISE_GAIN', 1.0)
    assert weighed < 0.7 * wobble()
