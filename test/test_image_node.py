"""image_landmarks and shape_features as processes, over real DDS."""

import os
import signal
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from wire import ask, ask_table, call, camera_info, image, message, set_parameters

# isort: split
from command import rows as csv_rows
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState, PointCloud2
from std_srvs.srv import SetBool, Trigger
from support import gap, image_fields, read_clip
from visualization_msgs.msg import MarkerArray

import face_rw
from face_rw.core.scheme import CONTOUR_SIZES
from face_rw.io.image_messages import picture_of
from face_rw.ros import read_table
from face_rw.ros.rig import Rig


@pytest.fixture(scope='module')
def chain():
    with Rig() as rig:
        nodes = [rig.start(name, '-p', 'view_rate:=0') for name in ('image_landmarks', 'shape_features')]
        yield SimpleNamespace(
            rig=rig,
            nodes=nodes,
            camera=rig.node.create_publisher(Image, 'image', 5),
            landmarks=rig.collect(PointCloud2, 'landmarks'),
            shapes=rig.collect(PointCloud2, 'shape'),
        )


def landmarks_of(chain, sent, **options):
    return ask_table(chain.rig, chain.camera, sent, chain.landmarks, **options)


def test_every_output_of_a_face(chain, portrait):
    rig = chain.rig
    kinds = {
        'labels': Image,
        'image_annotated': Image,
        'markers': MarkerArray,
        'head_pose': PoseStamped,
        'measures': JointState,
        'shape_markers': MarkerArray,
        **{f'parts/{name}': PointCloud2 for name in CONTOUR_SIZES},
    }
    before = set(rig.node.subscriptions)
    answers = ask(
        rig,
        chain.camera,
        image(portrait),
        chain.landmarks,
        chain.shapes,
        *(rig.collect(kind, name) for name, kind in kinds.items()),
    )
    for subscription in set(rig.node.subscriptions) - before:
        rig.node.destroy_subscription(subscription)
    rows, (shape,), got = read_table(answers[0]), read_table(answers[1]), dict(zip(kinds, answers[2:]))
    (face,) = face_rw.extract_faces(portrait)
    assert (
        answers[0].header.frame_id == 'camera'
        and rows['index'].tolist() == list(range(68))
        and rows.primary.all()
        and not rows.depth_source.any()
    )
    assert gap(np.c_[rows.u, rows.v], face.landmarks) < 0.015 and 0.15 < rows.z[30] < rows.z[0] < 0.6
    labels = picture_of(got['labels'])[..., 0]
    for label, (name, size) in enumerate(CONTOUR_SIZES.items(), 1):
        part = read_table(got[f'parts/{name}'])
        assert len(part) == size and (part.part == label).all()
        assert np.mean(face.parts[name].full_mask(labels.shape)[labels == label]) > 0.8
    assert (
        (picture_of(got['image_annotated']) != portrait).any()
        and {marker.ns for marker in got['markers'].markers} >= {'face', 'camera', 'head_pose', 'id', 'counts'}
        and [marker.ns for marker in got['shape_markers'].markers] == ['', 'mean', 'aligned', 'id', 'legend']
    )
    assert got['head_pose'].pose.position.z == pytest.approx(rows.z[27], abs=0.005)
    assert (
        shape.face_id == rows.face_id[0]
        and shape.aligned.shape == (136,)
        and shape.smile == pytest.approx(dict(zip(got['measures'].name, got['measures'].position))['smile'])
    )
    assert [each.text for topic in ('markers', 'shape_markers') for each in got[topic].markers if each.ns == 'id'] == [
        '1',
        '1',
    ]
    rig.wait(lambda: 'No camera_info' in chain.nodes[0].log, 'a word on the field of view')
    assert chain.nodes[0].log.count('field of view') == 1


def test_camera_info_sets_the_range(chain, portrait):
    publisher, assumed = (
        chain.rig.node.create_publisher(CameraInfo, 'camera_info', 5),
        landmarks_of(chain, image(portrait)).z[27],
    )
    info = camera_info((443.4, 443.4, 127.5, 127.5), (256, 256))
    chain.rig.wait(
        lambda: publisher.publish(info) or landmarks_of(chain, image(portrait)).depth_source.all(), 'camera_info'
    )
    assert landmarks_of(chain, image(portrait)).z[27] == pytest.approx(2 * assumed, rel=0.03)


def test_encodings_sizes_and_empty_frames(chain, portrait):
    for encoding in ('yuv422_yuy2', 'yuv422', 'yuyv', 'uyvy', 'nv21', 'nv24', 'bgra8', 'mono16', 'bayer_grbg8', 'rgb8'):
        assert len(landmarks_of(chain, image(portrait, encoding, padding=32))) == 68
    assert len(landmarks_of(chain, image(cv2.resize(portrait, (1080, 1080))))) == 68
    assert [
        len(read_table(table))
        for table in ask(chain.rig, chain.camera, image(portrait * 0), chain.landmarks, chain.shapes)
    ] == [0, 0]


def test_the_overlay_at_1080p(chain, portrait):
    rig, drawn = chain.rig, []
    subscription = rig.node.create_subscription(Image, 'image_annotated', drawn.append, 2)
    large = np.pad(cv2.resize(portrait, (1080, 1080)), ((0, 0), (420, 420), (0, 0)))
    changed = (picture_of(ask(rig, chain.camera, image(large, 'rgb8'), drawn)) != large[::3, ::3]).any(2)
    rig.node.destroy_subscription(subscription)
    assert 0.005 < changed.mean() < 0.3


def test_a_malformed_frame_is_named_once_and_the_next_works(chain, portrait):
    for _ in range(5):
        chain.camera.publish(message({**image_fields(portrait, 'bgr8'), 'step': 5}))
        chain.rig.spin(0.05)
    assert len(landmarks_of(chain, image(portrait))) == 68 and chain.nodes[0].log.count('with step 5') == 1


def play(chain, frames):
    landmarks_of(chain, image(frames[0]))
    chain.rig.spin(0.3)
    del chain.landmarks[:], chain.shapes[:]
    for sent in map(image, frames):
        sent.header, count = chain.rig.header(), len(chain.landmarks)
        chain.camera.publish(sent)
        chain.rig.spin(2, lambda count=count: len(chain.landmarks) > count)
    chain.rig.spin(2, lambda: len(chain.shapes) >= len(frames))
    assert len(chain.shapes) == len(chain.landmarks)
    return np.sum([table.width == 68 for table in chain.landmarks]) / len(frames)


def test_a_real_clip(chain, clip):
    assert play(chain, clip) >= 0.95


def test_the_grid_clips(chain, shared):
    assert min(play(chain, read_clip(path)) for path in (shared / 'video' / 'grid').glob('*.mpg')) >= 0.95


def test_time_that_jumps_back(chain, portrait):
    first = landmarks_of(chain, image(portrait)).face_id[0]
    (shape,) = ask_table(
        chain.rig, chain.camera, image(portrait), chain.shapes, before=lambda header: setattr(header.stamp, 'sec', 5)
    )
    assert shape.face_id > first and np.abs(shape.from_neutral).max() < 0.002


def test_set_neutral(chain, clip):
    for frame in (clip[0] * 0, clip[0] * 0):
        ask(chain.rig, chain.camera, image(frame), chain.shapes)
    assert not call(chain.rig, Trigger, 'shape_features/set_neutral').success
    play(chain, [clip[10]] * 20)
    assert call(chain.rig, Trigger, 'shape_features/set_neutral').success
    same, other = (
        np.abs(ask_table(chain.rig, chain.camera, image(clip[k]), chain.shapes).from_neutral).max() for k in (10, 20)
    )
    assert same < other / 5


def test_every_parameter_changes_while_running(chain, portrait, tmp_path):
    rig = chain.rig
    face_rw.ShapeModel.fit(face_rw.shape.face_model().shape(np.random.default_rng(0).normal(size=(20, 9))), 4).save(
        tmp_path / 'own.npz'
    )
    assert all(
        set_parameters(
            rig,
            'image_landmarks',
            max_faces=1,
            min_face_size=60,
            min_confidence=0.6,
            smoothing=0.0,
            view='walk',
            compressed=True,
            publish_humans=False,
        )
    )
    assert all(set_parameters(rig, 'shape_features', model=str(tmp_path / 'own.npz'), learn_neutral=False))
    assert not any(
        set_parameters(rig, 'image_landmarks', view='x', max_faces=0, smoothing=float('nan'), id_prefix='g')
        + set_parameters(rig, 'shape_features', model='none')
    )
    drawn, shapes = ask(
        rig, chain.camera, image(np.hstack([portrait] * 2)), rig.collect(Image, 'image_annotated'), chain.shapes
    )
    assert read_table(shapes).modes.shape == (1, 4) and all(
        (picture_of(drawn) == colour).all(2).sum() > 50 for colour in ((0, 0, 255), (255, 0, 0))
    )


def test_pausing_and_diagnostics(chain, portrait):
    rig, reports = chain.rig, chain.rig.collect(DiagnosticArray, '/diagnostics')

    def says(text):
        return [
            s for report in reports for s in report.status if s.name == '/face_rw/image_landmarks' and s.message == text
        ]

    assert call(rig, SetBool, 'image_landmarks/enable', data=False).success
    rig.wait(lambda: not chain.camera.get_subscription_count() and says('paused'), 'the pause')
    call(rig, SetBool, 'image_landmarks/enable', data=True)
    reports.clear()
    rig.wait(lambda: len(landmarks_of(chain, image(portrait))) and len(says('running')) > 1, 'diagnostics')
    values = {each.key: float(each.value) for each in says('running')[-1].values}
    assert (
        values['faces'] == 1 and values['rate_hz'] > 1 and 0 < values['latency_ms'] < 500 and 'dropped_frames' in values
    )


def test_a_restarted_node_gives_new_ids(rig, portrait):
    camera, landmarks, ids = rig.node.create_publisher(Image, 'image', 5), rig.collect(PointCloud2, 'landmarks'), []
    for _ in range(2):
        node = rig.start('image_landmarks')
        ids.append(ask_table(rig, camera, image(portrait), landmarks).face_id[0])
        node.stop()
    assert ids[0] != ids[1]


def test_a_wrong_topic_then_a_late_best_effort_camera_then_a_compressed_one(rig, portrait):
    node, landmarks = rig.start('image_landmarks'), rig.collect(PointCloud2, 'landmarks')
    for topic in ('/elsewhere/image_raw', '/other/image_annotated', '/humans/faces/a0001/cropped'):
        rig.node.create_publisher(Image, topic, 1)
    rig.wait(
        lambda: node.log.count('No message on /face_rw/image ') > 1 and 'meant: /elsewhere/image_raw.' in node.log,
        'the warning',
    )
    camera = rig.node.create_publisher(Image, 'image', qos_profile_sensor_data)
    assert len(ask_table(rig, camera, image(cv2.resize(portrait, (1280, 1280))), landmarks)) == 68
    rig.node.destroy_publisher(camera)
    jpeg = message(
        {'format': 'yuv422_yuy2; jpeg compressed mono8', 'data': cv2.imencode('.jpg', portrait[..., 1])[1].tobytes()}
    )
    for topic in ('image/compressed', 'image'):
        camera = rig.node.create_publisher(CompressedImage, topic, 1)
        assert len(ask_table(rig, camera, jpeg, landmarks)) == 68
        rig.node.destroy_publisher(camera)


def test_lost_frames_get_a_warning_with_the_cure(rig, portrait):
    node = rig.start('image_landmarks')
    camera, info = (
        rig.node.create_publisher(kind, name, qos_profile_sensor_data)
        for kind, name in ((Image, 'image'), (CameraInfo, 'camera_info'))
    )

    def one_in_ten():
        camera.publish(image(portrait))
        for _ in range(10):
            info.publish(CameraInfo())
            rig.spin(0.02)
        return 'frames arrived' in node.log

    rig.wait(one_in_ten, 'the warning')
    cure = {'rmw_fastrtps_cpp': '_DEFAULT_PROFILES_FILE=', 'rmw_cyclonedds_cpp': 'CYCLONEDDS_URI='}
    assert cure.get(get_rmw_implementation_identifier(), 'publish reliably') in node.log


@pytest.mark.parametrize(
    'name, number',
    [('face_nodes', signal.SIGTERM), ('depth_landmarks', signal.SIGINT)],
)
def test_a_clean_exit_with_no_home(rig, name, number):
    node = rig.start(name, env={**os.environ, 'HOME': '/dev/null/none'})
    rig.wait(lambda: 'Ready' in node.log, name)
    rig.spin(0.2)
    node.send_signal(number)
    assert node.wait(10) == 0 and 'Traceback' not in node.log


def test_the_demo(clip_path, tmp_path, rig):
    pytest.importorskip('matplotlib')
    demo = rig.run(sys.executable, '-m', 'face_rw.cli', 'demo', '--seconds', '1', '-o', str(tmp_path))
    assert demo.wait(600) == 0 and '3 of 3 synthetic heads' in demo.log, demo.log
    assert len(read_clip(tmp_path / 'annotated.mp4')) >= 15 and cv2.imread(str(tmp_path / 'measures.png')).std() > 5
    assert 'carphone' in (tmp_path / 'report.html').read_text() and len(csv_rows(tmp_path / 'report_summary.csv')) == 1
