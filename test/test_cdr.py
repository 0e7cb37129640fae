"""The bytes that the nodes write and read, against rclpy's own serialisation."""

import numpy as np
import pytest
from wire import depth_image, image, message

# isort: split
from geometry_msgs.msg import PointStamped, PoseStamped
from rclpy.serialization import deserialize_message, serialize_message
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, JointState, PointCloud2
from support import cloud_fields
from visualization_msgs.msg import Marker, MarkerArray

from face_rw.io.point_tables import POINTS
from face_rw.ros import cdr, messages, read_table, tables
from face_rw.ros.inputs import type_name
from face_rw.ros.markers import Markers

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(5, 7, 3), dtype=np.uint8)


# Each length of the name leaves what follows at another alignment.
@pytest.fixture(params=['', 'a', 'ab', 'é_', 'four', 'five5', 'sixsix', 'seven77'])
def header(request):
    return cdr.Header(cdr.Stamp(-3, 999_999_999), request.param)


def received(data, kind, header):
    got = deserialize_message(data if isinstance(data, bytes) else serialize_message(data), kind)
    assert (got.header.stamp.sec, got.header.stamp.nanosec, got.header.frame_id) == (*header.stamp, header.frame_id)
    return got


def xyz(point):
    return point.x, point.y, point.z


def test_images(header):
    for pixels, encoding in (
        (PIXELS[::-1], 'bgr8'),
        (PIXELS[..., 0], 'mono8'),
        (PIXELS[..., 1] * np.uint16(257), '16UC1'),
    ):
        got = received(messages.image(header, pixels), Image, header)
        assert (got.height, got.width, got.encoding, got.step) == (5, 7, encoding, pixels.nbytes // 5)
        assert bytes(got.data) == pixels.tobytes()


@pytest.mark.parametrize('count', [0, 3])
def test_tables(header, count):
    for kind in (POINTS, tables.APPEARANCE, tables.shape_type(1), tables.shape_type(40)):
        rows = RNG.integers(100, size=count * kind.itemsize, dtype=np.uint8).view(kind)
        got = received(messages.table(header, rows), PointCloud2, header)
        assert got.row_step == rows.nbytes and got.is_dense == (kind is POINTS)
        assert all(np.array_equal(read_table(got)[name], rows[name]) for name in kind.names)


def test_points_poses_and_measures(header):
    position, turn = RNG.normal(size=3), Rotation.random(random_state=len(header.frame_id))
    assert xyz(received(messages.point(header, position), PointStamped, header).point) == tuple(position)
    pose = received(messages.pose(header, (position, turn.as_matrix())), PoseStamped, header).pose
    assert xyz(pose.position) == tuple(position)
    assert abs(turn.as_quat() @ (*xyz(pose.orientation), pose.orientation.w)) == pytest.approx(1)
    state = received(messages.joint_state(header, ('a', 'bcd'), [0.5, np.float32(2)]), JointState, header)
    assert (list(state.name), list(state.position), len(state.velocity), len(state.effort)) == (
        ['a', 'bcd'],
        [0.5, 2],
        0,
        0,
    )


def test_markers(header):
    markers, points = Markers(header), RNG.normal(size=(2, 3))
    markers.line('a', 2**31 + 5, points, 0.5, (0, 51, 255))
    markers.cloud('bc', points, 0.25, np.array([[255, 0, 0], [0, 0, 255]], np.uint8))
    markers.spheres('none', 1, points[:0], 1, (0, 0, 0))
    markers.label('def', 7, 'f001z', points[0], 0.125, (0, 0, 0))
    markers.segments('g', 1, points, 1, (0, 0, 0))
    markers.spheres('h', 1, points, 1, (0, 0, 0))
    markers.triangles('i', 1, points, np.array([[255, 0, 0], [0, 0, 255]]), np.array([1, 0, 1]))
    markers.box('j', 1, (points[1], np.diag([1.0, -1, -1])), (1, 2, 3), (0, 0, 0))
    clear, line, cloud, label, segments, spheres, solid, box = deserialize_message(markers.done(), MarkerArray).markers
    assert (solid.type, box.type, xyz(box.scale), abs(box.pose.orientation.x)) == (11, 1, (1, 2, 3), 1)
    assert np.array_equal([xyz(point) for point in solid.points], points[[1, 0, 1]])
    assert [each.r for each in solid.colors] == [1, 0, 1]
    kinds = [each.type for each in (line, cloud, label, segments, spheres)]
    assert kinds == [Marker.LINE_STRIP, Marker.POINTS, Marker.TEXT_VIEW_FACING, Marker.LINE_LIST, Marker.SPHERE_LIST]
    assert clear.action == Marker.DELETEALL and (line.ns, line.id, line.action, line.lifetime.sec) == (
        'a',
        5,
        Marker.ADD,
        1,
    )
    assert np.array_equal([xyz(point) for point in line.points], points) and line.pose.orientation.w == 1
    assert (line.scale.x, line.color.r, line.color.g, line.color.a) == pytest.approx((0.5, 1, 0.2, 1))
    assert [(each.r, each.b, each.a) for each in cloud.colors] == [(0, 1, 1), (1, 0, 1)]
    assert (label.text, xyz(label.pose.position), label.scale.z) == ('f001z', tuple(points[0]), 0.125)
    assert spheres.header.frame_id == (header.frame_id or 'camera_optical_frame')


def test_reading_gives_every_field(header):
    cloud = message(cloud_fields(RNG.normal(size=(2, 3, 3)), padding=3))
    for sent in (
        image(PIXELS[:, :6], padding=1),
        depth_image(PIXELS[..., 0].astype('u2')),
        cloud,
        message({'format': 'png', 'data': b'abc'}),
    ):
        sent.header.frame_id, sent.header.stamp.sec, sent.header.stamp.nanosec = header.frame_id, *header.stamp
        read, data = cdr.READERS[type_name(type(sent))], serialize_message(sent)
        # The second is read by the layout of the first.
        first = read(data[:4] + bytes(8) + data[12:])
        got = vars(read(data))
        assert first.header == ((0, 0), header.frame_id) and bytes(first.data) == bytes(sent.data)
        assert got.pop('header') == header and bytes(got.pop('data')) == bytes(sent.data)
        assert list(got.pop('fields', [])) == [
            (f.name, f.offset, f.datatype, f.count) for f in getattr(sent, 'fields', [])
        ]
        assert got == {name: getattr(sent, name) for name in got}
        with pytest.raises(ValueError, match='cut short'):
            read(data[:-6])


def test_a_big_endian_sender():
    data = b'\0\0\0\0' + bytes.fromhex('00000001 00000002 00000002 6100 0000 00000004 706e6700 00000001 07')
    got = cdr.READERS['sensor_msgs/msg/CompressedImage'](data)
    assert (got.header, got.format, bytes(got.data)) == (((1, 2), 'a'), 'png', b'\7')
