"""A real face through pixels that are not square, and at the edge of a wide lens."""

import cv2
import numpy as np
import pytest

import face_rw
from face_rw.core.lens import Lens
from face_rw.core.window import Window
from face_rw.image.sampling import Skewed, crop_window

WIDE = face_rw.Intrinsics(500, 500, 639.5, 359.5)
CASES = {
    'tall pixels': (WIDE._replace(fy=660), (0, 0)),
    '45° to the side': (WIDE, (1, 0)),
    'a corner': (WIDE, (-0.75, 0.4)),
    'a fisheye': (WIDE._replace(lens=Lens('equidistant', [0, 0, 0, 0])), (1.5, 0)),
}


def seen_by(portrait, camera, slopes):
    """Return the image in which a camera that is aimed along the ray sees the portrait, and that view."""
    view = camera.aimed_at(camera.project(np.array([*slopes, 1.0])))
    pixels = np.dstack(np.meshgrid(np.arange(1280.0), np.arange(720.0)))
    places = np.float32(view.from_image(pixels) + (128, 115))
    return cv2.remap(portrait, places, None, cv2.INTER_CUBIC, borderValue=(180, 180, 180)), view


def measures(person):
    named = person.features.measures
    openness = np.log(named['left_eye_openness'] + named['right_eye_openness'])
    return np.array([named['pitch'], named['gaze_pitch'], openness])


@pytest.mark.parametrize('case', CASES)
@pytest.mark.parametrize('stamps', [[None], np.arange(6) / 15], ids=['still', 'video'])
def test_a_face_reads_the_same_however_the_camera_stretches_it(portrait, case, stamps):
    people, in_view = [], []
    for camera, slopes in (WIDE, (0, 0)), CASES[case]:
        (image, view), pipeline = seen_by(portrait, camera, slopes), face_rw.Pipeline()
        people.append([pipeline.process(image, stamp, camera) for stamp in stamps][-1][0])
        mouth = np.argwhere(people[-1].face.parts['mouth'].full_mask(image.shape))[:, ::-1]
        mouth = view.from_image(np.float64(mouth))
        in_view.append(np.r_[view.from_image(people[-1].face.landmarks[17:]), [mouth.min(0), mouth.max(0)]])
    assert (np.abs(measures(people[1]) - measures(people[0])) < (np.radians(2), np.radians(2.5), 0.05)).all()
    misses = np.linalg.norm(in_view[1] - in_view[0], axis=1)
    assert misses[:-2].mean() < 0.8 and misses[-2:].max() < 3


def test_the_stages_give_the_pipelines_face_when_they_have_its_camera(portrait):
    camera, slopes = CASES['a corner']
    image = seen_by(portrait, camera, slopes)[0]
    (person,) = face_rw.Pipeline().process(image, 0.0, camera)
    (face,) = face_rw.FaceExtractor().process(image, 0.0, camera)
    assert np.array_equal(face.landmarks, person.face.landmarks)


@pytest.mark.parametrize('packed', [True, False])
def test_a_skewed_crop_equals_opencvs_affine_warp(portrait, packed):
    smooth = cv2.GaussianBlur(portrait, (0, 0), 1.5)
    picture = smooth if packed else np.dstack([smooth, smooth])[..., :3]
    view, window = Skewed(picture, 120 + 130j, 0.2 - 0.1j), Window(128 + 122j, 90 + 30j)
    steps = (np.arange(48) + 0.5) / 48 - 0.5
    pixels = view.pixel(window.centre + window.axis * (steps + 1j * steps[:, None]))
    expected = cv2.remap(smooth, np.float32(pixels.real), np.float32(pixels.imag), cv2.INTER_LINEAR)
    assert np.abs(np.int16(crop_window(view, window, 48)) - expected).max() <= 2
