"""Signs and sides, on a real face that turns, blinks and looks aside. Each is also tried in the mirror, and as video.

The subject's left is on the picture's right.
"""

import cv2
import numpy as np
import pytest

import face_rw
from face_rw.core import scheme

# Frames of the sample clip, chosen by eye.
AT_THE_CAMERA, TURNED_RIGHT, OPEN, SHUT, STARING, TURNED_LEFT, LOOKING_LEFT = 3, 32, 40, 42, 60, 89, 118


@pytest.fixture(params=['still', 'video'])
def route(request):
    return request.param


@pytest.fixture(params=[1, -1], ids=['plain', 'mirrored'])
def sign(request):
    return request.param


@pytest.fixture
def read(route, sign):
    """Gives a picture's face and its measures."""

    def read(picture):
        picture = picture[:, ::sign]
        if route == 'still':
            (face,) = face_rw.extract_faces(picture)
        else:
            extractor = face_rw.FaceExtractor()
            # The fourth frame is the first that the thorough network has corrected.
            (face,) = [extractor.process(picture, k / 30) for k in range(4)][-1]
        return face, face_rw.shape_features(face).measures

    return read


def patch_round(picture, centre, width, height):
    """Weights that are 1 at a place and fade out at about those distances from it."""
    y, x = np.indices(picture.shape[:2])
    return np.exp(-((((x - centre[0]) / width) ** 2 + ((y - centre[1]) / height) ** 2) ** 2))


def moved_up(picture, pixels):
    """A picture with each pixel moved up by its own amount."""
    y, x = np.indices(picture.shape[:2], np.float32)
    return cv2.remap(picture, x, np.float32(y + pixels), cv2.INTER_CUBIC)


def centre_of(picture, part):
    return face_rw.extract_faces(picture)[0].landmarks[scheme.PART_POINTS[part]].mean(0)


def test_a_head_that_turns_to_its_left_has_a_positive_yaw(clip, read, sign):
    for frame, to_the_left in (TURNED_LEFT, sign), (TURNED_RIGHT, -sign):
        face, measures = read(clip[frame])
        out_of_the_face = -face.appearance.rotation[:, 2]
        assert to_the_left * measures['yaw'] > np.radians(4) and to_the_left * out_of_the_face[0] > 0.05


def test_a_head_that_is_thrown_back_has_a_negative_pitch(clip, read):
    face, measures = read(clip[STARING])
    assert measures['pitch'] < read(clip[TURNED_RIGHT])[1]['pitch'] - np.radians(8)
    assert -face.appearance.rotation[1, 2] < -0.1


def test_eyes_that_look_to_their_left_have_a_positive_gaze_yaw_and_make_no_contact(clip, read, sign):
    (face, aside), (_, ahead) = read(clip[LOOKING_LEFT]), read(clip[AT_THE_CAMERA])
    assert (sign * face.appearance.gaze[:, 0] > 0.2).all()
    assert sign * aside['gaze_yaw'] > np.radians(15) > abs(ahead['gaze_yaw'])
    assert sign * (aside['gaze_yaw'] - aside['yaw']) > np.radians(5)
    assert aside['eye_contact'] < min(0.3, ahead['eye_contact'])


@pytest.fixture(scope='module')
def wink(clip):
    """The open-eyed face, with the eye on the picture's left taken from his blink."""
    share = patch_round(clip[OPEN], centre_of(clip[OPEN], 'right_eye'), 17, 11)[..., None]
    return np.uint8(share * clip[SHUT] + (1 - share) * clip[OPEN])


def test_a_wink_narrows_the_eye_on_its_own_side(wink, read, sign):
    shut, other = ('right', 'left')[::sign]
    measures = read(wink)[1]
    assert measures[f'{shut}_eye_openness'] < 0.75 * measures[f'{other}_eye_openness']


def test_a_wink_closes_the_eye_on_its_own_side(wink, read, sign):
    shut, other = read(wink)[0].appearance.eye_closure[::sign]
    assert shut > 0.5 > other + 0.2


def test_one_raised_brow_is_measured_on_its_own_side(clip, read, sign):
    plain = clip[AT_THE_CAMERA]
    raised = moved_up(plain, 4 * patch_round(plain, centre_of(plain, 'right_brow') - (0, 3), 19, 10))
    before, after = read(plain)[1], read(raised)[1]
    moved, other = (after[f'{side}_brow_raise'] - before[f'{side}_brow_raise'] for side in ('right', 'left')[::sign])
    assert moved > abs(other) + 0.02


def test_a_stare_raises_the_upper_lids_and_a_squint_tightens_them(clip, portrait, read):
    squint = portrait
    for eye in 'right_eye', 'left_eye':
        centre = centre_of(portrait, eye)
        from_the_eye = np.arange(len(portrait))[:, None] - centre[1]
        squint = moved_up(squint, 0.7 * from_the_eye * patch_round(portrait, centre, 16, 9))
    staring, squinting = read(clip[STARING])[1], read(squint)[1]
    assert staring['au05'] > max(squinting['au05'], staring['au07']) + 0.2
    assert squinting['au07'] > max(staring['au07'], squinting['au05']) + 0.2


def blendshapes_of(reading):
    return face_rw.shape_features(reading[0]).blendshapes


def test_a_wink_is_a_blink_of_its_own_side_and_leaves_unit_43_low(wink, clip, read, sign):
    shut, other = ('Right', 'Left')[::sign]
    winking = read(wink)
    assert blendshapes_of(winking)[f'eyeBlink{shut}'] > blendshapes_of(winking)[f'eyeBlink{other}'] + 0.2
    assert winking[1]['au43'] < 0.5 < read(clip[SHUT])[1]['au43']


@pytest.mark.parametrize('name, landmark, rise', [('browOuterUp', 18, 5), ('mouthSmile', 48, 6)])
def test_the_side_that_moves_has_the_stronger_blendshape(name, landmark, rise, clip, read, sign):
    plain = clip[AT_THE_CAMERA]
    centre = face_rw.extract_faces(plain)[0].landmarks[landmark] - (0, rise / 2)
    weights = blendshapes_of(read(moved_up(plain, rise * patch_round(plain, centre, 19, 11))))
    moved, other = ('Right', 'Left')[::sign]
    assert weights[name + moved] > weights[name + other] + 0.1


def test_eyes_that_look_to_their_left_turn_the_left_one_out_and_the_right_one_in(clip, read, sign):
    weights = blendshapes_of(read(clip[LOOKING_LEFT]))
    toward, away = ('Left', 'Right')[::sign]
    assert weights[f'eyeLookOut{toward}'] > weights[f'eyeLookIn{toward}'] + 0.1
    assert weights[f'eyeLookIn{away}'] > weights[f'eyeLookOut{away}'] + 0.1


def test_a_patch_hides_one_eye_and_leaves_the_other_its_gaze(portrait, read, sign):
    centre = centre_of(portrait, 'right_eye').round().astype(int).tolist()
    face, measures = reading = read(cv2.ellipse(portrait.copy(), centre, (18, 15), 0, 0, 360, (15, 15, 15), -1))
    covered, free = ('right', 'left')[::sign]
    assert face.parts[covered + '_eye'].confidence < 0.3 < face.parts[free + '_eye'].confidence
    weights = blendshapes_of(reading)
    assert np.isnan(weights['eyeBlink' + covered.title()]) and weights['eyeBlink' + free.title()] < 0.5
    assert np.hypot(measures['gaze_yaw'], measures['gaze_pitch']) < np.radians(15)


def test_a_grin_with_the_teeth_closed_is_no_jaw_drop(portrait, read):
    measures = read(portrait)[1]
    assert measures['au25'] > 0.5 > 0.2 > measures['au26']
