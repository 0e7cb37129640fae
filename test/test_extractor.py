"""The image pipeline on real faces."""

import itertools
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy import ndimage
from support import gap, noisy, read_clip

import face_rw
from face_rw.core import scheme
from face_rw.core.face import label_image
from face_rw.image import correction, drawing, pipeline


@pytest.fixture(scope='module')
def face(portrait):
    (found,) = face_rw.extract_faces(portrait)
    return found


def test_the_library_imports_without_ros():
    code = 'import sys; sys.modules["rclpy"] = sys.modules["sensor_msgs"] = None; import face_rw.ros, face_rw.cli.run'
    subprocess.run([sys.executable, '-c', code], check=True)


def test_parts_lie_where_they_should(face, portrait):
    assert face.landmarks.shape == (68, 2) and face.landmarks[36, 0] < face.landmarks[45, 0] and face.confidence > 0.95
    np.testing.assert_allclose(face.pupils, [[107.5, 101], [151, 103.5]], atol=2.5)
    for name, part in face.parts.items():
        assert len(part.contour) == scheme.CONTOUR_SIZES[name] and part.confidence > 0.7
        assert cv2.contourArea(part.contour.astype('f4'), oriented=True) > 0
        column, row = face.landmarks[scheme.PART_POINTS[name]].mean(0).round().astype(int)
        assert part.full_mask(portrait.shape)[row : row + 4, column].any()


def test_a_mirror_swaps_left_and_right(face, portrait):
    (mirrored,) = face_rw.extract_faces(portrait[:, ::-1])
    assert gap(mirrored.landmarks[scheme.MIRROR] * [-1, 1] + [255, 0], face.landmarks) < 0.015


def test_the_same_input_gives_the_same_output(face, portrait):
    assert (face_rw.extract_faces(portrait)[0].parts['mouth'].contour == face.parts['mouth'].contour).all()


@pytest.mark.parametrize('degrees, zoom', [(-45, 1), (45, 1), (90, 1), (180, 1), (-120, 1), (0, 0.45), (10, 6)])
def test_roll_and_scale(face, portrait, degrees, zoom):
    matrix = cv2.getRotationMatrix2D((128, 128), degrees, 1) * zoom
    (found,) = face_rw.extract_faces(cv2.warpAffine(portrait, matrix, (int(300 * zoom), int(260 * zoom))))
    assert gap(found.landmarks, face.landmarks @ matrix[:, :2].T + matrix[:, 2]) < 0.03


@pytest.mark.parametrize(
    'change',
    [
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
        lambda image: image[..., 2],
        lambda image: noisy(image / 9, 2, np.random.default_rng(0)),
        lambda image: (image * np.interp(np.arange(256), [115, 140], [0.2, 1])[:, None]).astype(np.uint8),
    ],
)
def test_grey_infrared_dim_and_side_light(face, portrait, change):
    assert gap(face_rw.extract_faces(change(portrait))[0].landmarks, face.landmarks) < 0.035


@pytest.fixture(scope='module')
def barred(portrait):
    """The portrait with a slanted bar across one cheek, and the bar's mask."""
    bar = cv2.line(np.zeros(portrait.shape[:2], np.uint8), (70, 165), (112, 122), 1, 13).view(bool)
    return np.where(bar[..., None], np.uint8([150, 70, 20]), portrait), bar


def wrong_about_the_bar(face, barred, **options):
    """The pixels near the bar that the outline's mask gets wrong, judged by the uncovered face."""
    picture, bar = barred
    cheek = cv2.erode(face.parts['outline'].full_mask(bar.shape).view(np.uint8), np.ones((7, 7))).view(bool)
    mask = face_rw.extract_faces(picture, **options)[0].parts['outline'].full_mask(bar.shape)
    return np.count_nonzero((mask == bar) & cheek & (cv2.blur(bar * 1.0, (13, 13)) > 1e-6))


def test_the_outline_ends_at_the_hairline_and_leaves_out_what_covers_it(face, barred):
    picture, bar = barred
    mask = face.parts['outline'].full_mask(bar.shape)
    assert mask[82, 130] and not mask[45, 130] and not mask[100, 72]
    labels = label_image(face_rw.extract_faces(picture), bar.shape)
    assert set(np.unique(labels)) == set(range(8)) and (labels[bar & mask] > 0).mean() < 0.1


def test_the_walk_finds_a_covers_edge_better_than_the_prior_alone(face, barred):
    assert wrong_about_the_bar(face, barred) < 0.8 * wrong_about_the_bar(face, barred, walk=False)


def test_it_is_the_graphs_weights_that_do_it(face, barred, monkeypatch):
    weighted = wrong_about_the_bar(face, barred)
    monkeypatch.setattr(pipeline, 'build_graph', lambda planes, *_: np.full((4, planes.shape[1]), 0.3, 'f4'))
    assert weighted < 0.8 * wrong_about_the_bar(face, barred)


def test_contours_lie_on_their_masks_edges(face, portrait, monkeypatch):
    def misfit(face):
        pairs = ((part, face_rw.Part(part.contour, 1.0)) for part in face.parts.values())
        return sum((own.full_mask(portrait.shape) ^ filled.full_mask(portrait.shape)).sum() for own, filled in pairs)

    monkeypatch.setattr(pipeline, 'follow_masks', lambda contours, *_: np.zeros_like(contours))
    assert misfit(face) < 0.6 * misfit(face_rw.extract_faces(portrait)[0])


def test_the_motion_term_sees_what_moves_against_a_moving_head(portrait, barred, monkeypatch):
    changes, build_graph = [], pipeline.build_graph

    def spy(planes, boxes, settings):
        changes.append(planes[3, : boxes['start'][1]].mean())
        return build_graph(planes, boxes, settings)

    def change(second):
        extractor = face_rw.FaceExtractor()
        for k, picture in enumerate((portrait, portrait, np.roll(second, 5, 1))):
            extractor.process(picture, k / 30)
        return changes[-1]

    monkeypatch.setattr(pipeline, 'build_graph', spy)
    aligned = change(portrait)
    assert change(barred[0]) > 1.25 * aligned > 0
    monkeypatch.setattr(pipeline, 'aligned_crops', lambda last, prior: tuple(each.crop for each in last.readings))
    assert aligned < 0.6 * change(portrait)


def test_the_walk_view_shows_seeds_and_what_they_won(face, portrait):
    canvas = drawing.draw_walk(np.zeros_like(portrait), [face])
    seeds, won = ((canvas == colour).all(2) for colour in ((0, 0, 255), (255, 0, 0)))
    assert seeds.sum() > 150 and won.sum() > 300 and face.parts['outline'].full_mask(portrait.shape)[won].mean() > 0.95


def test_appearance_turns_with_the_picture(face, portrait):
    (turned,) = face_rw.extract_faces(np.rot90(portrait))
    quarter = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    assert np.linalg.det(face.appearance.rotation) == pytest.approx(1) and face.appearance.rotation[2, 2] > 0.9
    np.testing.assert_allclose(turned.appearance.rotation, quarter @ face.appearance.rotation, atol=0.05)
    np.testing.assert_allclose(turned.appearance.gaze, face.appearance.gaze @ quarter.T, atol=0.1)
    assert face.appearance.expression[scheme.EXPRESSIONS.index('mouthSmile')] > 0.5 > face.appearance.eye_closure.max()


def test_a_rolled_face_is_found_in_video_too(portrait):
    extractor = face_rw.FaceExtractor()
    frames = [np.full_like(portrait, 90), *[portrait[::-1, ::-1]] * 30]
    assert len([extractor.process(frame, k / 30) for k, frame in enumerate(frames)][-1]) == 1


def test_masks_are_steady_on_a_still_face(portrait):
    rng, extractor = np.random.default_rng(0), face_rw.FaceExtractor()
    labels = [label_image(extractor.process(noisy(portrait, 4, rng), k / 30), portrait.shape) for k in range(12)][2:]
    assert np.mean([(a != b).sum() / (a > 0).sum() for a, b in zip(labels, labels[1:])]) < 0.01


@pytest.mark.parametrize(
    'hidden, rows, colour', [('mouth', slice(132, 185), (230, 200, 170)), ('right_eye', slice(93, 113), (10, 10, 10))]
)
def test_a_covered_part_loses_confidence_and_the_rest_holds(face, portrait, hidden, rows, colour):
    covered = portrait.copy()
    covered[rows, 88:170] = colour
    (found,) = face_rw.extract_faces(covered)
    other = 'left_eye' if hidden == 'mouth' else 'mouth'
    assert found.parts[hidden].confidence < 0.3 < 0.7 < found.parts[other].confidence
    assert np.abs(found.parts[other].contour - face.parts[other].contour).mean() < 1


def test_points_outside_the_image_have_no_confidence(portrait):
    (found,) = face_rw.extract_faces(portrait[:160])
    outside = found.landmarks[:, 1] > 159.5
    assert outside.any() and not found.landmark_confidence[outside].any()


def test_no_face_is_found_in_blank_or_noise():
    rng = np.random.default_rng(0)
    for shape in ((1, 1), (15, 400, 3), (16, 16), (480, 640, 3), (17, 3000)):
        assert (
            face_rw.extract_faces(np.zeros(shape, np.uint8))
            == face_rw.extract_faces(rng.integers(0, 256, shape, np.uint8))
            == []
        )


@pytest.mark.parametrize(
    'image, cause',
    [
        (np.zeros((9, 9)), 'uint8'),
        (np.zeros((9, 9, 2), np.uint8), 'shape'),
        (np.zeros((0, 9), np.uint8), 'empty'),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), 'limit'),
        (None, 'NoneType'),
    ],
)
def test_bad_input_names_its_cause(image, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        face_rw.extract_faces(image)


def test_a_real_clip_keeps_one_id(clip):
    extractor = face_rw.FaceExtractor()
    assert {tuple(face.id for face in extractor.process(frame, k / 30)) for k, frame in enumerate(clip)} == {(1,)}


def test_exact_quality_reads_each_frame_as_a_still_and_keeps_the_id(clip):
    extractors = [face_rw.FaceExtractor(smoothing=0, quality=quality) for quality in ('fast', 'exact')]
    gaps = []
    for k, frame in enumerate(clip[:20]):
        (still,), (fast,), (exact,) = face_rw.extract_faces(frame), *(e.process(frame, k / 30) for e in extractors)
        assert exact.id == 1 and exact.parts['mouth'].mask.across == pytest.approx(
            still.parts['mouth'].mask.across, 0.1
        )
        gaps.append([gap(face.landmarks, still.landmarks) for face in (fast, exact)])
    assert np.mean(gaps, 0)[1] < 0.6 * np.mean(gaps, 0)[0]


def test_quality_may_change_between_frames_and_a_wrong_one_is_named(portrait):
    extractor, large = face_rw.FaceExtractor(), cv2.resize(portrait, None, fx=2, fy=2)
    for k, quality in enumerate(['fast', 'exact', 'exact', 'fast']):
        extractor.quality = quality
        assert [face.id for face in extractor.process(large, k / 30)] == [1]
    with pytest.raises(ValueError, match="'fast' or 'exact', not 'best'"):
        face_rw.FaceExtractor(quality='best')


def test_every_grid_frame_has_its_face(shared):
    for path in (shared / 'video' / 'grid').glob('*.mpg'):
        extractor = face_rw.FaceExtractor()
        assert np.mean([len(extractor.process(frame, k / 25)) == 1 for k, frame in enumerate(read_clip(path))]) >= 0.95


@pytest.mark.parametrize('shift, zoom', list(itertools.product((8, -16j, 16 + 16j), (0.85, 1.15))))
def test_a_misplaced_start_does_not_ruin_the_fit(face, portrait, shift, zoom):
    extractor, matrix = (
        face_rw.FaceExtractor(),
        cv2.getRotationMatrix2D((128, 120), 0, zoom) + [[0, 0, shift.real], [0, 0, shift.imag]],
    )
    extractor.process(cv2.warpAffine(portrait, matrix, (256, 256)), 0)
    (found,) = extractor.process(portrait, 0.03)
    assert found.id == 1 and gap(found.landmarks, face.landmarks) < 0.025


def test_a_still_face_is_steady_and_a_jump_is_followed(portrait):
    rng, extractor = np.random.default_rng(0), face_rw.FaceExtractor()
    points = [
        extractor.process(noisy(np.roll(portrait, 10 * (k >= 30), 1), 4, rng), k / 30)[0].landmarks for k in range(32)
    ]
    assert np.mean([gap(a, b) for a, b in zip(points[:29], points[1:])]) < 0.001
    assert (points[31] - points[29])[:, 0].mean() > 9


def test_a_sudden_expression_is_not_lagged(clip):
    openings = [
        face_rw.shape_features(face_rw.extract_faces(frame)[0]).measures['mouth_opening'] for frame in clip[::2]
    ]
    extractor = face_rw.FaceExtractor()
    for k in range(10):
        extractor.process(clip[2 * np.argmin(openings)], k / 5)
    (face,) = extractor.process(clip[2 * np.argmax(openings)], 2.0)
    assert face_rw.shape_features(face).measures['mouth_opening'] > 0.85 * max(openings) > 0.08


def test_two_people_cross_leave_and_return(portrait, clip):
    def frame(first, second):
        canvas = np.full((240, 640, 3), 110, np.uint8)
        for left, head in ((first, portrait[40:190, 68:188]), (second, clip[0][50:220, 115:255])):
            if left is not None:
                canvas[30 : 30 + len(head), left : left + head.shape[1]] = head
        return canvas

    extractor, stamps = face_rw.FaceExtractor(), itertools.count(0, 1 / 30)

    def ids(first, second, times=1):
        faces = [extractor.process(frame(first, second), next(stamps)) for _ in range(times)][-1]
        return [face.id for face in sorted(faces, key=lambda face: face.landmarks[30, 0])]

    before = ids(40, 460)
    assert len(before) == 2
    for step in range(0, 421, 7):
        ids(40 + step, 460 - step)
    assert ids(460, 40, 5) == before[::-1]
    assert ids(None, 40, 45) == before[1:]
    returned = ids(460, 40, 45)
    assert returned[0] == before[1] and returned[1] not in before


@pytest.mark.parametrize('stamps', [[5, 5.03, 1, 1.03], [0, 0, 0, 0], [0, 100, 1e9, 2e9]])
def test_any_clock_keeps_the_output_coming(portrait, stamps):
    extractor = face_rw.FaceExtractor()
    assert [len(extractor.process(portrait, stamp)) for stamp in stamps] == [1] * 4


def test_many_faces_and_the_limit_on_them(portrait):
    crowd = np.tile(portrait[30:200, 50:210], (4, 5, 1))
    assert len({face.id for face in face_rw.extract_faces(crowd)}) == 20
    assert len(face_rw.FaceExtractor(max_faces=3).process(crowd, 0)) == 3


def test_a_signer_is_followed_and_the_skull_on_his_shirt_is_not(shared):
    for name in ('again', 'brother', 'yes'):
        extractor = face_rw.FaceExtractor()
        frames = read_clip(shared / 'video' / 'intel' / f'{name}.mkv')
        assert {tuple(face.id for face in extractor.process(f, k / 30)) for k, f in enumerate(frames)} == {(1,)}


def test_the_jaw_is_hidden_where_hair_hangs_over_it(face, portrait):
    covered = portrait.copy()
    covered[70:175, 150:200] = cv2.resize(portrait[20:60, 110:150], (50, 105))
    (found,) = face_rw.extract_faces(covered)
    assert face.landmark_confidence[12:16].min() > 0.3 > found.landmark_confidence[12:16].max()
    assert found.landmark_confidence[2:6].min() > 0.3


def test_the_walks_move_the_edge_of_every_part_toward_the_pictures_own(clip):
    def contrast(frame, face, part):
        """The mean gradient of the picture along the edge of a part's mask."""
        gradient = np.hypot(*np.gradient(cv2.GaussianBlur(frame[..., 1] * 1.0, (0, 0), 0.7)))
        places = face.parts[part].mask.edge().mean(1)
        return ndimage.map_coordinates(gradient, [places.imag, places.real], order=1).mean()

    gains = []
    for frame in clip[::20]:
        (walked,), (plain,) = (face_rw.extract_faces(frame, walk=walk) for walk in (True, False))
        gains.append([contrast(frame, walked, part) / contrast(frame, plain, part) for part in scheme.PARTS[1:]])
    assert np.mean(gains) > 1.01 and np.abs(np.subtract(gains, 1)).max(0).min() > 0.005


def test_smoothing_steadies_a_face_whose_every_frame_is_read_anew(portrait):
    def jitter(smoothing):
        rng, extractor = np.random.default_rng(0), face_rw.FaceExtractor(smoothing=smoothing)
        points = [extractor.process(noisy(portrait, 9, rng), k / 30)[0].landmarks for k in range(20)]
        return np.mean([gap(a, b) for a, b in zip(points[2:], points[3:])])

    # Any smoothing at all also keeps the readings of unchanged views, which is not what this is about.
    assert jitter(1) < 0.7 * jitter(1e-6)


def test_the_heads_pitch_is_steadier_for_smoothing_and_keeps_its_swing(clip):
    def pitches(smoothing):
        extractor = face_rw.FaceExtractor(smoothing=smoothing)
        faces = [extractor.process(frame, k / 30)[0] for k, frame in enumerate(clip)]
        return np.array([face_rw.shape_features(face).measures['pitch'] for face in faces])

    raw, smoothed = pitches(0), pitches(1)
    assert np.median(np.abs(np.diff(smoothed, 2))) < 0.6 * np.median(np.abs(np.diff(raw, 2)))
    assert np.ptp(smoothed) > 0.9 * np.ptp(raw) and abs(smoothed.argmin() - raw.argmin()) <= 1


def test_a_blink_is_seen_in_a_washed_out_picture(clip):
    open_, shut = (np.uint8(170 + 0.08 * clip[k]) for k in (40, 42))
    extractor, frames = face_rw.FaceExtractor(), [clip[40], *[open_] * 5, shut]
    before, after = [extractor.process(frame, k / 30)[0] for k, frame in enumerate(frames)][-2:]
    assert after.appearance.eye_closure.mean() > before.appearance.eye_closure.mean() + 0.2


def test_a_followed_face_comes_closer_to_a_stills_reading_than_the_quick_networks_alone(clip, monkeypatch):
    stills = [face_rw.extract_faces(frame)[0] for frame in clip[8:30:3]]

    def gaps():
        extractor = face_rw.FaceExtractor()
        faces = [extractor.process(frame, k / 30)[0] for k, frame in enumerate(clip[:30])][8::3]
        expression = [
            np.sqrt(a.appearance.expression) - np.sqrt(b.appearance.expression) for a, b in zip(faces, stills)
        ]
        return np.array(
            [np.mean([gap(a.landmarks, b.landmarks) for a, b in zip(faces, stills)]), np.abs(expression).mean()]
        )

    corrected = gaps()
    monkeypatch.setattr(correction.Corrections, 'renew', lambda *_: None)
    assert (corrected < gaps() * (1, 0.8)).all()


def test_a_frame_has_at_most_one_pass_of_a_thorough_network_to_correct_its_faces(portrait, monkeypatch):
    passes = []

    def counted(run):
        return lambda *given, **named: passes.append(number) or run(*given, **named)

    for name in ('begin_reading', 'read_crop'):
        monkeypatch.setattr(correction, name, counted(getattr(correction, name)))
    extractor, crowd = face_rw.FaceExtractor(), np.tile(portrait[30:200, 50:210], (1, 3, 1))
    for number in range(25):
        extractor.process(crowd, number / 30)
    assert len(passes) == len(set(passes)) >= 3 * correction.CALLS_A_ROUND
