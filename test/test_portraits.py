"""The pictures of /humans/faces."""

import cv2
import numpy as np
import pytest

import face_rw
from face_rw.core.face import Appearance, Face
from face_rw.nn.network import model_file
from face_rw.ros.portraits import level_direction


def degrees(face):
    return np.angle(level_direction(face), deg=True)


@pytest.mark.parametrize('yaw', [-100, -90, -80, -45, 0, 20, 60, 85, 90, 95])
@pytest.mark.parametrize('roll', [-120, 0, 25])
def test_a_head_is_set_upright_at_any_yaw(yaw, roll):
    rotation = cv2.Rodrigues(np.radians([0.0, 0, roll]))[0] @ cv2.Rodrigues(np.radians([0.0, yaw, 0]))[0]
    points = (model_file('head')['mean'].T @ rotation.T)[:, :2] * 700 + np.random.default_rng(0).normal(0, 1, (68, 2))
    seen = Appearance._make([None] * len(Appearance._fields))._replace(rotation=rotation)
    assert degrees(Face(1, 1.0, points, np.ones(68), points[:2], {}, seen)) == pytest.approx(roll, abs=12)


def test_real_profiles_stay_upright(shared):
    photos = map(cv2.imread, map(str, sorted(shared.glob('faces/fairface_wide/*.jpg'))[:300]))
    faces = [face for photo in photos for face in face_rw.extract_faces(photo, max_faces=1)]
    turned = np.abs([degrees(face) for face in faces if abs(face.appearance.rotation[2, 0]) > 0.95])
    assert len(turned) >= 3 and turned.max() < 45
