"""Reading messages, which needs no ROS."""

import contextlib
from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest
from support import cloud_fields, compressed_depth_fields, image_fields, malformed

import face_rw
from face_rw.depth.synthetic import CAMERA
from face_rw.io.cloud_messages import points_of
from face_rw.io.image_messages import depth_of, picture_of

NAMES = [
    f'{name}{bits}'
    for name in ('bgr', 'rgb', 'bgra', 'rgba', 'mono', 'bayer_rggb', 'bayer_bggr', 'bayer_gbrg', 'bayer_grbg')
    for bits in (8, 16)
]
YUV = ['yuv422', 'uyvy', 'yuv422_yuy2', 'yuyv', 'nv21', 'nv24']


@pytest.mark.parametrize('padding, big_endian', [(0, False), (32, True)])
@pytest.mark.parametrize('encoding', NAMES + YUV)
def test_every_encoding_gives_the_picture_back(portrait, encoding, padding, big_endian):
    smooth = cv2.GaussianBlur(portrait, (0, 0), 1.5)
    picture = picture_of(Message(**image_fields(smooth, encoding, padding, big_endian)))
    expected = cv2.cvtColor(smooth, cv2.COLOR_BGR2GRAY)[..., None] if 'mono' in encoding else smooth
    assert np.abs(picture[:, :] - expected.astype(int)).mean() < 1.5
    assert (picture[31:100, 57:200] == picture[:, :][31:100, 57:200]).all()
    assert len(face_rw.extract_faces(picture)) == 1


@pytest.mark.parametrize(
    'encoding', ['bgr8', 'rgb8', 'bgra8', 'rgba8', 'rgb16', 'bayer_rggb8', 'bayer_grbg8', 'yuv422']
)
def test_the_real_cv_bridge_agrees(portrait, encoding):
    if pytest.importorskip('cv_bridge.boost.cv_bridge_boost').__file__.endswith('.py'):
        pytest.skip("needs the real cv_bridge; PyPI's is an old port")
    from cv_bridge import CvBridge

    message = Message(**image_fields(portrait, encoding))
    assert np.abs(picture_of(message)[:, :] - CvBridge().imgmsg_to_cv2(message, 'bgr8').astype(int)).max() <= 1


def test_infrared_of_ten_bits_is_not_black(portrait):
    fields = {**image_fields(portrait, 'mono16'), 'data': (portrait[..., 2].astype('<u2') * 4).tobytes()}
    assert np.abs(picture_of(Message(**fields))[:, :][..., 0] - portrait[..., 2].astype(int)).max() <= 1


def test_a_grey_jpeg_under_a_colour_label(portrait):
    message = Message(
        format='yuv422_yuy2; jpeg compressed mono8', data=cv2.imencode('.jpg', portrait[..., 1])[1].tobytes()
    )
    assert len(face_rw.extract_faces(picture_of(message))) == 1


@pytest.mark.parametrize(
    'form',
    [
        '16UC1; compressedDepth',
        '16UC1; compressedDepth png',
        '16UC1; compressedDepth rvl',
        '32FC1; compressedDepth',
        '32FC1; compressedDepth rvl',
    ],
)
def test_compressed_depth(form):
    rng = np.random.default_rng(0)
    depth = (rng.integers(400, 2600, (30, 41)) * (rng.random((30, 41)) < 0.7)).astype(np.uint16)
    found = depth_of(Message(**compressed_depth_fields(depth, form)))
    np.testing.assert_allclose(found * (1000 if form[0] == '3' else 1), depth, atol=0.6)


@pytest.mark.parametrize(
    'layout',
    [
        {},
        {'size': 32, 'padding': 8},
        {'offsets': (13, 1, 5), 'size': 19},
        {'offsets': (0, 8, 16), 'size': 24, 'kind': '>f8'},
    ],
)
def test_cloud_layouts(layout):
    points = np.random.default_rng(0).normal(size=(4, 5, 3)).astype('f4')
    assert (points_of(Message(**cloud_fields(points, **layout))) == points.reshape(-1, 3)).all()


def test_camera_info_with_binning_and_a_region():
    info = Message(
        k=[1000, 0, 640, 0, 1000, 480, 0, 0, 1],
        p=[0] * 12,
        distortion_model='',
        d=[],
        height=960,
        width=1280,
        binning_x=2,
        binning_y=2,
        roi=Message(x_offset=100, y_offset=40, width=800, height=600),
    )
    assert face_rw.Intrinsics.from_camera_info(info, (300, 400), rectified=True) == (500, 500, 270, 220)
    with pytest.raises(ValueError, match='400×300 image, but'):
        face_rw.Intrinsics.from_camera_info(info, (480, 640))
    info.k[0] = 0
    with pytest.raises(ValueError, match='uncalibrated'):
        face_rw.Intrinsics.from_camera_info(info, (300, 400))


def test_a_small_file_that_claims_a_huge_image_is_refused():
    png = bytearray(cv2.imencode('.png', np.zeros((1, 20_000), np.uint8))[1].tobytes())
    with pytest.raises(ValueError, match='limit'):
        picture_of(Message(format='png', data=png))


def test_malformed_messages_raise_nothing_but_value_errors(portrait):
    rng, small, depth = np.random.default_rng(0), cv2.resize(portrait, (48, 40)), np.full((20, 24), 900, np.uint16)
    extractor, locator, refused = face_rw.FaceExtractor(), face_rw.DepthLocator(), 0
    cases = [
        (image_fields(small, name), lambda message: extractor.process(picture_of(message), 0))
        for name in ('rgb8', 'nv21', 'bayer_rggb16', 'yuyv')
    ]
    cases += [
        ({'format': 'jpeg', 'data': cv2.imencode('.jpg', small)[1].tobytes()}, cases[0][1]),
        (cloud_fields(rng.normal(1, 0.1, (9, 9, 3))), lambda message: locator.from_points(points_of(message), 0)),
    ]
    cases += [
        (fields, lambda message: locator.from_depth(depth_of(message), CAMERA, 0))
        for fields in (
            image_fields(small, 'mono16'),
            *(compressed_depth_fields(depth, f'32FC1; compressedDepth {kind}') for kind in ('png', 'rvl')),
        )
    ]
    for fields, use in cases * 600:
        refused += 1
        with contextlib.suppress(ValueError):
            use(Message(**malformed(fields, rng)))
            refused -= 1
    assert refused > 3000
