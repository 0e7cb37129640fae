"""Gaze, action units and measures over time through the nodes, against what `face-rw run` writes."""

import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from wire import ask, call, camera_info, image

# isort: split
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from std_srvs.srv import SetBool
from support import read_clip
from visualization_msgs.msg import MarkerArray

from face_rw.ros import read_table
from face_rw.ros.rig import Rig
from face_rw.shape import EVENT_KINDS
from face_rw.shape.fields import MEASURE_FIELDS, shape_fields
from face_rw.tracking.ids import string_id

tf2 = pytest.importorskip('tf2_msgs.msg')
hri = pytest.importorskip('hri_msgs.msg')

# Far off the axis of a wide lens, with pixels that are not square, a node that had lost the camera would differ.
CAMERA, LENS = (400.0, 360.0, 40.0, 100.0), [-0.3, 0.1, 0.001, 0.0, 0.0]
CALIBRATION = f"""
image_width: 352
image_height: 288
camera_matrix: {{data: [{CAMERA[0]}, 0, {CAMERA[2]}, 0, {CAMERA[1]}, {CAMERA[3]}, 0, 0, 1]}}
distortion_model: plumb_bob
distortion_coefficients: {{data: {LENS}}}
"""
TOPICS = {
    **dict.fromkeys(('landmarks', 'appearance', 'shape'), PointCloud2),
    'measures': JointState,
    'blendshapes': JointState,
    'markers': MarkerArray,
    '/tf': tf2.TFMessage,
}


@pytest.fixture(scope='module')
def played(clip, tmp_path_factory):
    """A talking face's frames as the command writes them, and as the nodes publish them on each topic."""
    folder = tmp_path_factory.mktemp('played')
    writer = cv2.VideoWriter(str(folder / 'clip.avi'), cv2.VideoWriter_fourcc(*'MJPG'), 25, (352, 288))
    for frame in clip[40:100]:
        writer.write(frame)
    writer.release()
    (folder / 'camera.yaml').write_text(CALIBRATION)
    command = 'run', folder / 'clip.avi', '-o', folder / 'faces.jsonl', '--calibration', folder / 'camera.yaml'
    subprocess.run([sys.executable, '-m', 'face_rw.cli', *command], check=True)
    written = [json.loads(line) for line in (folder / 'faces.jsonl').read_text().splitlines()]
    with Rig() as rig:
        rig.start('face_nodes', '-p', 'view_rate:=0')
        camera, info = (
            rig.node.create_publisher(Image, 'image', 5),
            rig.node.create_publisher(CameraInfo, 'camera_info', 5),
        )
        got = {topic: rig.collect(kind, topic) for topic, kind in TOPICS.items()}

        def connected():
            info.publish(camera_info(CAMERA, (288, 352), distortion_model='plumb_bob', d=LENS))
            rows = read_table(ask(rig, camera, image(clip[0]), got['landmarks'], got['shape'])[0])
            return rows.depth_source.all() and all(got.values())

        rig.wait(connected, 'every topic')
        rig.spin(0.5)
        events = rig.collect(PointCloud2, 'events')
        rig.spin(1)
        for received in got.values():
            received.clear()
        # The clip's stamps lie far back, so the nodes start afresh as the command did.
        for count, (frame, line) in enumerate(zip(read_clip(folder / 'clip.avi'), written), 1):
            sent = image(frame)
            sent.header.frame_id = 'camera'
            sent.header.stamp.sec, sent.header.stamp.nanosec = divmod(round(line['stamp'] * 1e9), 10**9)
            camera.publish(sent)
            rig.wait(lambda count=count: min(map(len, got.values())) >= count, 'a frame', 60)
        name = string_id(read_table(got['shape'][-1]).face_id[0])
        published = {topic: list(received) for topic, received in got.items()}
        units = rig.collect(hri.FacialActionUnits, f'/humans/faces/{name}/facs')

        def with_units():
            sent.header.stamp.nanosec += 1000
            camera.publish(sent)
            return rig.spin(0.3, lambda: units and units[-1].header == got['shape'][-1].header == sent.header)

        rig.wait(with_units, 'facs', 60)
        facs = got['shape'][-1], units[-1]
        call(rig, SetBool, 'shape_features/enable', data=False)
        rig.spin(0.5)
    return SimpleNamespace(
        faces=[line['faces'][0] for line in written],
        written_events=[event for line in written for event in line['events']],
        events=np.concatenate([read_table(table) for table in events]),
        topics=published,
        name=name,
        facs=facs,
    )


def numbers(values):
    """JSON's null is NaN."""
    return np.array(list(values.values()) if isinstance(values, dict) else values, float).ravel()


def test_the_nodes_and_the_file_give_the_same_values(played):
    assert len(played.faces) == len(played.topics['shape']) == 60
    for face, *tables, measures in zip(
        played.faces, *map(played.topics.get, ('landmarks', 'appearance', 'shape', 'measures'))
    ):
        points, (appearance,), (shape,) = map(read_table, tables)
        np.testing.assert_allclose(np.c_[points.u, points.v], face['landmarks'], atol=0.02)
        np.testing.assert_allclose(np.c_[points.x, points.y, points.z], face['landmarks_3d'], atol=2e-4)
        np.testing.assert_allclose(appearance.pupils, numbers(face['pupils']), atol=0.02)
        for field in shape_fields(len(shape.modes)):
            expected = numbers((face['measures'] if field.measure else face)[field.name])
            tolerance = max(10.0**-field.digits, 2e-3) if field.digits else 0
            np.testing.assert_allclose(np.ravel(shape[field.name]), expected, atol=tolerance, err_msg=field.name)
        assert list(measures.name) == [field.name for field in MEASURE_FIELDS]
        np.testing.assert_allclose(measures.position, [shape[name] for name in measures.name], atol=1e-6)


def test_the_blendshapes_are_published_by_their_names(played):
    for face, state in zip(played.faces, played.topics['blendshapes'], strict=True):
        assert list(state.name) == list(face['blendshapes']) and len(state.name) == 51
        np.testing.assert_allclose(state.position, numbers(list(face['blendshapes'].values())), atol=2e-3)


def test_the_nodes_and_the_file_give_the_same_events_and_end_them_all(played):
    own = played.events[played.events['face_id'] == read_table(played.topics['shape'][-1]).face_id[0]]
    assert [EVENT_KINDS[kind] for kind in own['kind']] == [event['kind'] for event in played.written_events]
    for name in ('start', 'end'):
        np.testing.assert_allclose(own[name], numbers([event[name] for event in played.written_events]), atol=0.01)
    for kind in map(EVENT_KINDS.index, ('present', 'speech')):
        lasting = np.isnan(own['end'][own['kind'] == kind])
        assert len(lasting) and lasting.tolist() == [True, False] * (len(lasting) // 2)


def test_every_measure_has_a_value_and_the_face_is_heard_to_speak(played):
    rows = np.concatenate([read_table(table) for table in played.topics['shape']])
    assert [field.name for field in MEASURE_FIELDS if not np.isfinite(rows[field.name]).any()] == []
    assert rows['speaking'].max() > 0.5


def test_the_gaze_frame_and_its_ray_follow_the_eyes(played):
    def turn(link):
        return Rotation.from_quat([getattr(link.transform.rotation, axis) for axis in 'xyzw'])

    seen = [frame for frame in zip(played.faces, played.topics['/tf'], played.topics['markers']) if frame[0]['gaze']]
    assert len(seen) > 30
    for face, links, markers in seen:
        head, gaze = links.transforms
        assert gaze.child_frame_id == f'gaze_{played.name}'
        np.testing.assert_allclose((turn(head) * turn(gaze)).apply([0, 0, 1]), face['gaze'], atol=2e-3)
        (ray,) = [marker for marker in markers.markers if marker.ns in ('gaze', 'eye_contact')]
        start, end = np.array([(p.x, p.y, p.z) for p in ray.points])
        assert (ray.ns == 'eye_contact') == face['measures']['attention']
        np.testing.assert_allclose(
            end, 0 if ray.ns == 'eye_contact' else start + 0.25 * numbers(face['gaze']), atol=1e-3
        )


def test_facs_holds_each_unit_at_its_number(played):
    (shape,), facs = read_table(played.facs[0]), played.facs[1]
    units = {int(field.name[2:]): shape[field.name] for field in MEASURE_FIELDS if field.name.startswith('au')}
    known = [number for number, value in units.items() if np.isfinite(value)]
    assert len(known) >= 15 and np.flatnonzero(facs.confidence).tolist() == sorted(known)
    np.testing.assert_allclose(facs.intensity[known], [units[number] for number in known])
