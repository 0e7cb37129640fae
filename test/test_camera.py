"""The camera and its lens, against OpenCV's projections."""

import pickle
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from face_rw import Intrinsics, Lens
from face_rw.core.camera import is_rectified

K = np.array([[438.8, 0, 305.6], [0, 437.3, 243.7], [0, 0, 1]])
LENSES = [
    ('plumb_bob', [-0.362, 0.1105, 0.001, 0.0005, 0], 0.9),
    ('plumb_bob', [0.12, -0.2, -0.004, 0.006, 0.08], 0.9),
    ('rational_polynomial', [4.72, 3.21, 1e-4, -1e-4, 0.171, 5.06, 4.78, 0.886], 1.2),
    ('equidistant', [-0.007, 0.04, -0.04, 0.007], 3.0),
    ('equidistant', [0, 0, 0, 0], 3.0),
]


def camera_info(model='plumb_bob', d=(), **more):
    fields = dict(
        k=K.ravel(),
        p=[300, 0, 310, 0, 0, 350, 240, 0, 0, 0, 1, 0],
        d=np.array(d, float),
        distortion_model=model,
        height=480,
        width=640,
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    )
    return SimpleNamespace(**{**fields, **more})


@pytest.mark.parametrize('model, d, reach', LENSES)
def test_a_lens_bends_rays_as_opencv_does(model, d, reach):
    rng = np.random.default_rng(0)
    rays = np.c_[rng.uniform(-0.7, 0.7, (500, 2)) * reach, np.ones(500)]
    rays[0, :2] = 0
    project = cv2.fisheye.projectPoints if model == 'equidistant' else cv2.projectPoints
    pixels = project(rays[:, None].copy(), np.zeros(3), np.zeros(3), K, np.array(d, float))[0][:, 0]
    camera = Intrinsics.from_camera_info(camera_info(model, d), (480, 640))
    assert np.abs(camera.project(rays * rng.uniform(0.3, 5, (500, 1))) - pixels).max() < 0.002
    assert np.abs(camera.rays(pixels) - rays).max() < 1e-5
    assert np.allclose(camera.rays(pixels[7]), rays[7], atol=1e-5)
    assert camera.rays(pixels.reshape(20, 25, 2)).shape == (20, 25, 3)


def test_a_polynomial_that_folds_back_still_gives_each_pixel_one_ray():
    camera = Intrinsics(400, 400, 320, 240, Lens('plumb_bob', [-0.4, 0, 0.001, 0.001]))
    pixels = np.mgrid[0:640:20, 0:480:20].reshape(2, -1).T
    assert np.abs(camera.project(camera.rays(pixels)) - pixels).max() < 0.01
    assert camera.project(np.array([1.5, 0, 1]))[0] > 640


def test_a_rectified_image_is_described_by_p_and_a_raw_one_by_k_and_d():
    info = camera_info(d=LENSES[0][1])
    assert Intrinsics.from_camera_info(info, (480, 640), rectified=True) == (300, 350, 310, 240)
    assert Intrinsics.from_camera_info(info, (480, 640)) == Intrinsics(438.8, 437.3, 305.6, 243.7, Lens(*LENSES[0][:2]))
    assert Intrinsics.from_camera_info(camera_info('', [0] * 5), (480, 640)).lens is None


def test_binning_and_a_region_keep_each_ray():
    whole = Intrinsics.from_camera_info(camera_info(d=LENSES[0][1]), (480, 640))
    roi = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=300)
    info = camera_info(d=LENSES[0][1], binning_x=2, binning_y=3, roi=roi)
    assert np.allclose(Intrinsics.from_camera_info(info, (100, 200)).rays([10, 20]), whole.rays([120, 100]))


@pytest.mark.parametrize(
    'info, cause',
    [
        (camera_info(k=np.zeros(9)), 'uncalibrated'),
        (camera_info(width=1280), '1280×480 image, but'),
        (camera_info('double_sphere', [0.1, 0.5]), 'double_sphere'),
        (camera_info(d=[np.nan] * 5), 'finite'),
    ],
)
def test_a_useless_camera_info_names_its_fault(info, cause):
    with pytest.raises(ValueError, match=cause):
        Intrinsics.from_camera_info(info, (480, 640))


def test_topics_tell_raw_from_rectified():
    for topic in '/image_rect', '/c/depth/image_rect_raw', '/zed/rgb/color/rect/image', '/image_rect_color/compressed':
        assert is_rectified(topic)
    for topic in '/image_raw', '/c/aligned_depth_to_color/image_raw', '/direct/image_color', '/rectangle/image':
        assert not is_rectified(topic)


def test_intrinsics_stay_four_numbers_and_keep_their_lens():
    camera = Intrinsics(1, 2, 3, 4, Lens('equidistant'))
    assert [*camera] == [1, 2, 3, 4] and camera != Intrinsics(*camera) == Intrinsics.of([1, 2, 3, 4])
    assert pickle.loads(pickle.dumps(camera)) == Intrinsics.of(camera) == camera._replace(fx=1) == camera


@pytest.mark.parametrize('lens', [None, Lens(*LENSES[0][:2]), Lens(*LENSES[3][:2])])
def test_a_shape_looks_the_same_in_the_aimed_view_wherever_it_is(lens):
    camera = Intrinsics(400, 500, 320, 240, lens)
    shape = np.random.default_rng(0).normal(0, 0.05, (30, 3)) + (0, 0, 0.7)
    turn = cv2.Rodrigues(np.array([0, 0.6, 0]))[0] @ cv2.Rodrigues(np.array([0.3, 0, 0]))[0]
    pixels, view = camera.project(shape @ turn.T), camera.aimed_at(camera.project(turn[:, 2]))
    assert np.allclose(view.rotation, turn, atol=1e-5)
    assert np.allclose(view.from_image(pixels), 450 * shape[:, :2] / shape[:, 2:], atol=0.01)
    assert np.allclose(view.to_image(view.from_image(pixels)), pixels, atol=0.01)
