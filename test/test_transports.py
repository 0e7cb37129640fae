"""Images and clouds as drivers and the transports' plug-ins publish them, and the choice among them in a bag."""

import gzip
import struct
from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest
from command import Recording
from support import cloud_fields, compressed_depth_fields, image_fields

from face_rw.io import topics
from face_rw.io.bags import Bag
from face_rw.io.cloud_messages import points_of, read_table
from face_rw.io.compression import zstd
from face_rw.io.image_messages import depth_of, picture_of

BGR = cv2.resize(np.random.default_rng(0).integers(40, 250, (3, 4, 3), np.uint8), (96, 64))
DEPTH = np.full((64, 96), 900, np.uint16)
DEPTH_FIELDS = {'height': 64, 'width': 96, 'encoding': '16UC1', 'is_bigendian': 0, 'step': 192, 'data': DEPTH.tobytes()}
POINTS = np.random.default_rng(0).random((2, 5, 3), np.float32)


def encoded(label, pixels, ending):
    return {'format': label, 'data': cv2.imencode(ending, pixels)[1].tobytes()}


def packed(fields, compress=gzip.compress):
    """The fields of an Image's twin on the zstd transport."""
    name = fields['encoding'].encode()
    header = struct.pack('<IIBII', fields['height'], fields['width'], fields['is_bigendian'], fields['step'], len(name))
    return {'format': 'zstd', 'data': header + name + compress(fields['data'])}


def error_of(fields, expected=BGR):
    return np.abs(picture_of(Message(**fields))[:, :].astype(int) - expected).mean()


@pytest.mark.parametrize('label, size', [('yuv422', 2), ('nv21', 1.5), ('rgb8', 3), ('mono8', 1), ('unknown', 0)])
def test_a_jpeg_in_an_image_is_decoded_whatever_its_label(label, size):
    jpeg = encoded('', BGR, '.jpg')['data']
    data = jpeg.ljust(int(size * 64 * 96), b'\x55')
    assert error_of({**image_fields(BGR, 'yuv422'), 'encoding': label, 'data': data}) < 3


def test_pixels_that_start_as_a_jpeg_does_are_pixels():
    pixels = BGR.copy()
    pixels.flat[:4] = 0xFF, 0xD8, 0xFF, 0xE0
    assert error_of(image_fields(pixels, 'bgr8'), pixels) == 0


@pytest.mark.parametrize('pattern', ['rggb', 'bggr', 'gbrg', 'grbg'])
@pytest.mark.parametrize(
    'label, ending',
    [
        ('{}8; png compressed ', '.png'),
        ('{}16; png compressed ', '.png'),
        ('{}8; tiff compressed ', '.tiff'),
        ('{0}8; jpeg compressed {0}8', '.jpg'),
    ],
)
def test_a_compressed_mosaic_gets_its_colours(pattern, label, ending):
    label = label.format(f'bayer_{pattern}')
    data = image_fields(BGR, label.partition(';')[0])['data']
    mosaic = np.frombuffer(data, '<u2' if '16' in label else 'u1').reshape(64, 96)
    assert error_of(encoded(label, mosaic, ending)) < 4


def test_a_compressed_image_is_converted_once():
    assert error_of(encoded('rgb8; png compressed bgr8', BGR, '.png')) == 0
    assert error_of(encoded('rgb8; tiff compressed ', BGR[..., ::-1], '.tiff')) == 0
    assert error_of(encoded('bayer_rggb8; png compressed mono8', BGR[..., 1], '.png'), BGR[..., 1:2]) == 0


def test_float_depth_as_tiff():
    metres = (DEPTH / 1000).astype(np.float32)
    assert np.array_equal(depth_of(Message(**encoded('32FC1; tiff compressed ', metres, '.tiff'))), metres)


def test_the_zstd_transport_holds_gzip_or_zstd():
    pytest.importorskip('rosbags')
    for compress in (gzip.compress, zstd().compress):
        assert error_of(packed(image_fields(BGR, 'rgb8', 8), compress)) == 0
        assert np.array_equal(depth_of(Message(**packed(DEPTH_FIELDS, compress))), DEPTH)
        for size in (5, 30, 200):
            with pytest.raises(ValueError, match='bytes'):
                picture_of(Message(format='zstd', data=packed(image_fields(BGR, 'rgb8'), compress)['data'][:size]))


@pytest.mark.parametrize('datatype, kind', [(9, np.int64), (10, np.uint64), (11, np.bool_)])
def test_a_cloud_with_the_newer_datatypes(datatype, kind):
    fields = cloud_fields(POINTS, size=24)
    fields['fields'].append(Message(name='extra', offset=16, datatype=datatype, count=1))
    assert np.array_equal(points_of(Message(**fields)), POINTS.reshape(-1, 3))
    assert read_table(Message(**fields)).extra.dtype == kind


@pytest.mark.parametrize('name, offset, datatype', [('a', 12, 0), ('a', 12, 99), ('a', 12, 8), ('z', 12, 7)])
def test_a_field_that_cannot_be_read_matters_only_if_it_is_needed(name, offset, datatype):
    fields = cloud_fields(POINTS)
    fields['fields'].append(Message(name=name, offset=offset, datatype=datatype, count=1))
    assert np.array_equal(points_of(Message(**fields)), POINTS.reshape(-1, 3))
    fields['fields'][0].datatype = 99
    with pytest.raises(ValueError, match='datatype 99'):
        points_of(Message(**fields))


TWINS = {
    '/color/image': image_fields(BGR, 'rgb8'),
    '/color/image/zstd': packed(image_fields(BGR, 'rgb8')),
    '/color/image/compressed': encoded('rgb8; jpeg compressed bgr8', BGR, '.jpg'),
    '/color/image/compressedDepth': {'format': 'rgb8; compressedDepth', 'data': b''},
    '/depth/image': DEPTH_FIELDS,
    '/depth/image/zstd': packed(DEPTH_FIELDS),
    '/depth/image/compressedDepth': compressed_depth_fields(DEPTH, '16UC1; compressedDepth png'),
    '/depth/image/compressed': {'format': '16UC1; jpeg compressed mono8', 'data': b''},
    '/range/image/compressed': encoded('mono16; jpeg compressed mono8', BGR[..., 0], '.jpg'),
    '/confidence/confidence_map': {**DEPTH_FIELDS, 'encoding': '32FC1', 'width': 48},
    '/face_rw/image_annotated/zstd': packed(image_fields(BGR, 'rgb8')),
}


def choice(path, counts, *asked):
    bag, losses = Recording(), []
    for topic, count in counts.items():
        for stamp in range(count):
            bag.add(topic, 'CompressedImage' if 'format' in TWINS[topic] else 'Image', stamp, TWINS[topic])
    with Bag(bag.save(path), losses.append) as opened:
        chosen = topics.choose(opened, print, *asked)
    assert not losses
    return chosen


def test_each_camera_is_read_once_from_its_most_faithful_transport(tmp_path):
    counts = dict.fromkeys(TWINS, 3)
    for colour, depth in (('', ''), ('/zstd', '/zstd'), ('/compressed', '/compressedDepth')):
        expected = {f'/color/image{colour}': False, f'/depth/image{depth}': True}
        assert choice(tmp_path / str(len(counts)), counts) == expected
        counts = {topic: 3 for topic in counts if topic not in expected}


def test_a_transport_that_lost_frames_gives_way(tmp_path):
    for count, topic in ((19, '/color/image'), (12, '/color/image/compressed')):
        assert choice(tmp_path / str(count), {'/color/image': count, '/color/image/compressed': 20}) == {topic: False}


def test_a_named_topic_is_itself_or_else_its_transport(tmp_path):
    counts = {'/color/image': 1, '/color/image/compressed': 1, '/depth/image/compressedDepth': 1}
    chosen = choice(tmp_path / 'bag', counts, ['/color/image/compressed', 'depth/image'])
    assert chosen == {'/color/image/compressed': False, '/depth/image/compressedDepth': True}
    assert topics.camera_info_for('/color/image/zstd', []) == '/color/camera_info'


def test_a_compressed_cloud_is_read_and_draco_is_named(tmp_path):
    bag, fields = Recording(), cloud_fields(POINTS)
    bag.packed_cloud('/a/points/zstd', 1, fields, 'zstd', zstd().compress(fields['data']))
    bag.packed_cloud('/b/points/zlib', 1, fields, 'zlib', gzip.compress(fields['data']))
    bag.packed_cloud('/b/points/draco', 1, fields, 'draco', b'DRACO')
    bag.packed_cloud('/c/points/zlib', 1, fields, 'zlib', gzip.compress(fields['data']))
    bag.add('/c/points', 'PointCloud2', 1, fields)
    with Bag(bag.save(tmp_path / 'bag'), print) as opened:
        chosen = topics.choose(opened, print)
        assert chosen == dict.fromkeys(['/a/points/zstd', '/b/points/zlib', '/c/points'], True)
        assert all(np.array_equal(points_of(each.read()), POINTS.reshape(-1, 3)) for each in opened.messages(chosen))
        with pytest.raises(ValueError, match='draco'):
            next(opened.messages(['/b/points/draco'])).read()
