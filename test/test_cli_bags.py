"""``face-rw run`` on bags."""

from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest
from command import Recording, records, rows, run
from scipy.spatial.transform import Rotation
from support import cloud_fields, cloud_of, image_fields, read_clip

from face_rw.core.camera import Intrinsics
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.io import topics

NOSE = 0, 0, 0.7


@pytest.fixture(scope='module')
def depth():
    return render(mean_face(NOSE)[0])


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'out.jsonl'


def counts(path):
    return [(len(record['faces']), len(record['heads'])) for record in records(path)]


@pytest.mark.parametrize('storage', ['SQLITE3', 'MCAP'])
def test_a_bad_message_is_reported_and_the_rest_are_read(clip, depth, tmp_path, out, capsys, storage):
    bag = Recording()
    for k, frame in enumerate(clip[:4]):
        bag.colour('/color/image_raw', 1 + k / 30, frame)
    bag.add('/color/image_raw', 'Image', 1.2, {**image_fields(clip[0], 'rgb8'), 'step': 1})
    bag.grey_16('/depth/image_raw', 1.3, depth)
    bag.info('/depth/camera_info', 1.4, depth.shape, CAMERA)
    bag.colour('/face_rw/image_annotated', 1.5, clip[0])
    folder = bag.save(tmp_path / 'bag #1', storage) if storage == 'MCAP' else bag.save(tmp_path / 'bag', storage)
    for given in (folder, next(folder.glob('bag*'))):
        assert run(given, '-o', out, '--annotate', tmp_path / 'drawn') == 1 and 'step 1' in capsys.readouterr().err
        assert counts(out) == [(1, 0)] * 4 + [(0, 1)]
    assert run(folder, '-o', out, '--topic', 'color/image') == 1 and '/color/image_raw' in capsys.readouterr().err


@pytest.mark.parametrize('compression', [None, 'STORAGE'])
@pytest.mark.parametrize('keep_metadata', [False, True])
def test_an_unfinished_mcap_gives_what_it_holds(clip, tmp_path, out, capsys, compression, keep_metadata):
    bag = Recording()
    for k, frame in enumerate(clip[:16]):
        bag.colour('/image', 1 + k / 30, frame)
    folder = bag.save(tmp_path / 'bag', compression=compression)
    assert run(folder, '-o', out) == 0
    whole, file = records(out), next(folder.glob('*.mcap'))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    if not keep_metadata:
        (folder / 'metadata.yaml').unlink()
    assert run(folder, '-o', out) == 1 and 'unfinished' in capsys.readouterr().err
    found = records(out)
    assert 8 <= len(found) < 16 and [each['faces'] for each in found] == [each['faces'] for each in whole[: len(found)]]


def test_the_files_of_a_killed_recording_are_one_bag(clip, tmp_path, out):
    (tmp_path / 'walk').mkdir()
    for number in (2, 10):
        part = Recording()
        part.colour('/image', number / 30, clip[number])
        next(part.save(tmp_path / f'{number}', 'SQLITE3').glob('*.db3')).rename(tmp_path / f'walk/walk_{number}.db3')
    assert run(tmp_path / 'walk', '-o', out) == 0
    assert [(record['frame'], round(30 * record['stamp'])) for record in records(out)] == [(0, 2), (1, 10)]


@pytest.mark.parametrize(
    'topic, is_depth',
    [
        ('/camera/ir/image_raw', False),
        ('/depth_camera/infra1/image_rect_raw', False),
        ('/kinect2/sd/image_ir_rect', False),
        ('/tof/depth/amplitudeImage', False),
        ('/camera/aligned_depth_to_infra1/image_raw', True),
        ('/ir_camera/depth/image', True),
        ('/depth_to_rgb/image_raw', True),
    ],
)
@pytest.mark.parametrize('encoding', ['16UC1', 'mono16'])
def test_a_topics_name_tells_depth_from_infrared(topic, is_depth, encoding):
    message = Message(height=2, width=2, step=4, is_bigendian=0, encoding=encoding, data=bytes(8))
    assert topics.holds_depth(topic, message) == (is_depth, True)


@pytest.mark.parametrize('encoding', ['16UC1', 'mono16'])
def test_where_the_name_is_silent_the_pixels_tell_or_the_user(portrait, depth, tmp_path, out, capsys, encoding):
    bag = Recording()
    bag.grey_16('/a/image', 1, portrait[..., 1].astype(np.uint16) * 4, encoding)
    bag.grey_16('/b/image', 2, depth, encoding)
    bag.info('/b/camera_info', 2, depth.shape, CAMERA)
    folder = bag.save(tmp_path / 'bag')
    assert run(folder, '-o', out) == 0 and counts(out) == [(1, 0), (0, 1)]
    assert 'looks like infrared' in capsys.readouterr().err
    assert run(folder, '-o', out, '--image-topic', '/b/image') == 0 and not records(out)[0]['heads']
    assert run(folder, '-o', out, '--depth-topic', '/a/image') == 1 and '/a/camera_info' in capsys.readouterr().err


def test_depth_in_another_unit_and_as_a_plain_png(depth, tmp_path, out):
    bag = Recording()
    fields = {'format': '16UC1; png compressed ', 'data': cv2.imencode('.png', depth * 5)[1].tobytes()}
    bag.add('/depth/image/compressed', 'CompressedImage', 1, fields)
    bag.info('/depth/camera_info', 1, depth.shape, CAMERA)
    assert run(bag.save(tmp_path / 'bag'), '-o', out, '--depth-scale', 1 / 5000) == 0
    np.testing.assert_allclose(records(out)[0]['heads'][0]['nose_tip'], NOSE, atol=0.004)


@pytest.mark.parametrize(
    'stamp', [lambda time: 0, lambda time: time + (time % 1 >= 0.5), lambda time: time // 0.2 * 0.2 + 1e-4 * time]
)
def test_odd_stamps_lose_neither_the_track_nor_the_timing(clip, tmp_path, out, stamp):
    bag, times = Recording(), 100 + np.arange(30) / 20
    for time, frame in zip(times.tolist(), clip):
        bag.colour('/image', stamp(time), frame, recorded=time)
    assert run(bag.save(tmp_path / 'bag'), '-o', out, '--annotate', tmp_path / 'drawn.mp4') == 0
    found = records(out)
    assert {record['faces'][0]['id'] for record in found} == {1}
    np.testing.assert_allclose([record['recorded'] for record in found], times, rtol=0, atol=1e-6)
    np.testing.assert_allclose([r['stamp'] for r in found], [stamp(t) or t for t in times], rtol=0, atol=1e-6)
    assert cv2.VideoCapture(str(tmp_path / 'drawn.mp4')).get(cv2.CAP_PROP_FPS) == pytest.approx(20, abs=0.1)
    assert len(read_clip(tmp_path / 'drawn.mp4')) == 30


def test_a_raw_images_lens_counts_and_a_rectified_ones_does_not(portrait, tmp_path, out):
    bag, camera, d = Recording(), (400, 400, 400, 300), np.array([-0.3, 0.1, 0, 0, 0])
    frame = np.pad(portrait, ((0, 344), (0, 544), (0, 0)), 'edge')
    bag.info('/camera_info', 1, frame.shape, camera, d)
    bag.colour('/image_raw', 1, frame)
    bag.colour('/image_rect', 2, frame)
    assert run(bag.save(tmp_path / 'bag'), '-o', out) == 0
    k = np.array([[400, 0, 400], [0, 400, 300], [0, 0, 1.0]])
    for record, lens in zip(records(out), (d, 0 * d), strict=True):
        (face,) = record['faces']
        pixels = cv2.projectPoints(np.array(face['landmarks_3d']), np.zeros(3), np.zeros(3), k, lens)[0][:, 0]
        assert face['depth_source'] == 1 and np.abs(pixels - face['landmarks']).max() < 0.2


def test_a_calibration_file_gives_a_rectified_topic_its_projection(portrait, tmp_path, out):
    (tmp_path / 'camera.yaml').write_text(
        'image_width: 256\nimage_height: 256\ncamera_matrix: {data: [400, 0, 128, 0, 400, 128, 0, 0, 1]}\n'
        'distortion_coefficients: {data: [-0.3, 0, 0, 0, 0]}\n'
        'projection_matrix: {data: [330, 0, 120, 0, 0, 330, 135, 0, 0, 0, 1, 0]}\n'
    )
    bag = Recording()
    bag.colour('/image_rect', 1, portrait)
    assert run(bag.save(tmp_path / 'bag'), '-o', out, '--calibration', tmp_path / 'camera.yaml') == 0
    (face,) = records(out)[0]['faces']
    pixels = Intrinsics(330, 330, 120, 135).project(np.array(face['landmarks_3d']))
    np.testing.assert_allclose(pixels, face['landmarks'], atol=0.05)


def test_a_clouds_viewpoint_is_in_the_clouds_own_unit(depth, tmp_path, out):
    bag, sensor = Recording(), np.array([0.5, -1.0, -3.0])
    bag.add('/points', 'PointCloud2', 1, cloud_fields(1000 * (cloud_of(depth, CAMERA) + sensor)))
    assert run(bag.save(tmp_path / 'bag'), '-o', out, '--depth-scale', 0.001, '--viewpoint', *1000 * sensor) == 0
    np.testing.assert_allclose(records(out)[0]['heads'][0]['nose_tip'], NOSE + sensor, atol=0.004)


def test_a_cloud_in_the_maps_frame_is_seen_from_where_tf_has_the_sensor(depth, tmp_path, out):
    turn, place = Rotation.from_euler('zxz', [0, -90, 70], degrees=True), np.array([30.0, -20.0, 1.2])
    points = cloud_of(depth, CAMERA).reshape(-1, 3)
    bag = Recording()
    bag.link('/tf', 0.9, 'map', 'base_link', place - [0, 0, 1])
    in_map = turn.apply(points[points.any(1)]) + place
    bag.add('/points', 'PointCloud2', 1, cloud_fields(in_map[None]), frame='map')
    bag.link('/tf_static', 1.1, 'base_link', 'depth_optical_frame', (0, 0, 1), turn.as_quat())
    assert run(bag.save(tmp_path / 'bag'), '-o', out) == 0
    (record,) = records(out)
    np.testing.assert_allclose(record['heads'][0]['nose_tip'], turn.apply(NOSE) + place, atol=0.004)
    assert record['frame_id'] == 'map'


def test_colour_and_depth_are_fused_through_tf(portrait, tmp_path, out, capsys):
    cv2.imwrite(str(tmp_path / 'still.png'), portrait)
    run(tmp_path / 'still.png', '-o', out)
    # A small head, on the ray to the portrait's nose, seen by a depth camera 10 cm beside the colour one.
    guess, beside = np.array(records(out)[0]['faces'][0]['landmarks_3d'][30]), np.array([0.1, 0, 0])
    zoom = 0.8 / guess[2]
    assumed = Intrinsics.assumed(256, 256)
    camera, nose = assumed._replace(fx=assumed.fx * zoom, fy=assumed.fy * zoom), 0.9 * guess * (1, 1, zoom)
    depth = render(mean_face(nose - beside)[0])
    for related in (True, False):
        bag = Recording()
        bag.link('/tf_static', 1, 'colour', 'depth' if related else 'other', beside)
        bag.info('/camera/color/camera_info', 1, portrait.shape, camera)
        bag.info('/camera/depth/camera_info', 1, depth.shape, CAMERA)
        for stamp in 1 + np.arange(4) / 10:
            bag.colour('/camera/color/image_raw', stamp, portrait, frame='colour')
            bag.grey_16('/camera/depth/image_raw', stamp, depth, frame='depth', recorded=stamp + 0.01)
        assert run(bag.save(tmp_path / f'{related}'), '-o', out.with_suffix('.csv')) == 0
        face, head = rows(out.with_suffix('.csv'))[-2:]
        assert (face['face_id'] == head['face_id']) == (face['depth_source'] == '2') == related
        assert (abs(float(face['z30']) - nose[2]) < 0.02) == related
        assert ('TF does not relate' in capsys.readouterr().err) != related


def test_a_recording_of_all_topics_gives_each_frame_once(clip, depth, tmp_path, out):
    bag = Recording()
    bag.info('/depth/camera_info', 1, depth.shape, CAMERA)
    for stamp, frame in zip((1, 1.1), clip):
        jpeg = {'format': 'rgb8; jpeg compressed bgr8', 'data': cv2.imencode('.jpg', frame)[1].tobytes()}
        bag.colour('/color/image_raw', stamp, frame)
        bag.add('/color/image_raw/compressed', 'CompressedImage', stamp, jpeg)
        bag.grey_16('/depth/image_raw', stamp, depth)
        bag.add('/depth/image_raw/compressed', 'CompressedImage', stamp, {'format': '16UC1; jpeg', 'data': b''})
    assert run(bag.save(tmp_path / 'bag'), '-o', out) == 0 and counts(out) == [(1, 0), (0, 1)] * 2


def test_each_depth_topic_goes_with_its_own_cameras_colour():
    images = ['/a/color/image_raw', '/a/infra1/image_raw', '/b/infra1/image_raw', '/b/rgb/image_raw']
    assert [topics.colour_for(f'/{name}/depth/points', images) for name in 'ab'] == [images[0], images[3]]
