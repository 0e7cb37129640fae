"""JPEG files that are whole, and ones that have lost data."""

import cv2
import numpy as np
import pytest

from face_rw.io.pictures import read_picture

FORMS = [[], [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], [cv2.IMWRITE_JPEG_RST_INTERVAL, 4], [cv2.IMWRITE_JPEG_OPTIMIZE, 1]]


def damage_of(path, data):
    path.write_bytes(data)
    try:
        return read_picture(path).damage
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize('form', FORMS)
def test_a_whole_jpeg_is_sound_even_with_grey_corners_or_a_trailer(portrait, tmp_path, capfd, form):
    for pixels in (portrait, portrait[..., 1], np.pad(portrait, ((32, 32), (32, 32), (0, 0)), constant_values=128)):
        data = cv2.imencode('.jpg', pixels, form)[1].tobytes()
        assert not damage_of(tmp_path / 'a.jpg', data) and not damage_of(tmp_path / 'a.jpg', data + data[:5000])
    assert not capfd.readouterr().err


@pytest.mark.parametrize('form', FORMS)
def test_a_jpeg_that_is_cut_off_or_has_a_hole_says_so(portrait, tmp_path, form):
    data = cv2.imencode('.jpg', portrait, form)[1].tobytes()
    for start in range(len(data) // 5, len(data) - 4000, 2000):
        assert damage_of(tmp_path / 'a.jpg', data[:start])
        assert damage_of(tmp_path / 'a.jpg', data[:start] + data[start + 2000 :])
