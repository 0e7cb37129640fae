"""Frames that are converted only where they are read."""

from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest
from support import image_fields

import face_rw
from face_rw.core.window import Window
from face_rw.image.sampling import crop_window
from face_rw.io import frame
from face_rw.io.image_messages import picture_of

ENCODINGS = ['bgr8', 'rgba8', 'mono16', 'rgb16', 'yuyv', 'uyvy', 'nv21', 'nv24', 'bayer_rggb8', 'bayer_gbrg16']


@pytest.fixture(scope='module')
def scene():
    """Smooth colours, 1280×720."""
    return cv2.resize(np.random.default_rng(0).integers(40, 250, (5, 8, 3), np.uint8), (1280, 720))


def windows(count):
    rng = np.random.default_rng(1)
    for _ in range(count):
        axis = 32 * 2 ** rng.uniform(-1, 6) * np.exp(1j * rng.uniform(-3, 3))
        yield Window(complex(rng.uniform(-50, 1330), rng.uniform(-50, 770)), complex(axis)), 32, False, 24


@pytest.mark.parametrize('encoding', ENCODINGS)
def test_any_window_of_any_encoding_shows_the_scene(scene, encoding):
    picture = picture_of(Message(**image_fields(scene, encoding, 8, True)))
    plain = cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY) if 'mono' in encoding else scene
    errors = [
        np.abs(crop_window(picture, *window) - crop_window(plain, *window).astype(int)).mean() for window in windows(60)
    ]
    assert np.median(errors) < 2.5 and max(errors) < 25


def test_the_order_of_channels_changes_no_pixel(portrait):
    large = cv2.resize(portrait, (1280, 720))
    pictures = [picture_of(Message(**image_fields(large, name))) for name in ('rgb8', 'bgra8', 'rgba8')]
    for picture in (*pictures, large[..., ::-1].copy()[..., ::-1]):
        assert all(np.array_equal(crop_window(picture, *window), crop_window(large, *window)) for window in windows(20))


@pytest.mark.parametrize('encoding', ['yuyv', 'rgb16'])
def test_a_coarse_window_converts_few_pixels(scene, encoding, monkeypatch):
    picture, convert, sizes = picture_of(Message(**image_fields(scene, encoding))), cv2.cvtColor, []
    monkeypatch.setattr(cv2, 'cvtColor', lambda pixels, code: sizes.append(pixels.shape) or convert(pixels, code))
    crop_window(picture, Window(640 + 360j, 1280 + 0j), 100, rows=60)
    assert len(sizes) == 1 and sizes[0][0] * sizes[0][1] < 0.05 * 1280 * 720


@pytest.mark.parametrize('pattern', ['rggb', 'bggr', 'gbrg', 'grbg'])
@pytest.mark.parametrize('bits', [8, 16])
def test_a_few_pixels_of_a_mosaic_are_as_opencv_converts_them(pattern, bits):
    noise = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    picture = picture_of(Message(**image_fields(noise, f'bayer_{pattern}{bits}', 6, True)))
    for start, step in ((0, 3), (1, 3), (4, 7)):
        whole = picture[:, :][start::step, start::step].astype(int)
        assert np.abs(picture[start::step, start::step] - whole).max() <= 1


def test_every_nth_pixel_is_as_numpy_picks_it():
    rng = np.random.default_rng(0)
    for step in range(1, 60):
        pixels = rng.integers(0, 65536, (*rng.integers(1, 300, 2), rng.integers(1, 5)), np.uint16)
        assert np.array_equal(frame._every(pixels, step), pixels[::step, ::step])


@pytest.mark.parametrize('room, gain, lamp', [(150, 120, 0), (20, 16, 0), (300, 3, 65535)])
def test_a_small_face_in_infrared_is_neither_white_nor_black(portrait, room, gain, lamp):
    face = cv2.resize(portrait[30:200, 43:213, 1], (150, 150), interpolation=cv2.INTER_AREA)
    pixels = np.random.default_rng(0).integers(room // 2, room, (1600, 1600), np.uint16)
    pixels[500:650, 300:450] = face.astype(np.uint16) * gain
    pixels[400:430, 480:510] |= lamp
    picture = frame.CameraFrame(pixels[..., None])
    (found,) = face_rw.extract_faces(picture)
    assert np.linalg.norm(found.landmarks[30] - (375, 587)) < 12
    drawn = picture[:, :][500:650, 300:450]
    assert (drawn == 255).mean() < 0.01 and drawn.std() > 10
