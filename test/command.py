"""Runs the face-rw command, and writes the bags that its tests read."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from support import image_fields

from face_rw.cli.__main__ import main
from face_rw.jit.startup import MESSAGE

PACKED_CLOUD = (
    'std_msgs/Header header\nuint32 height\nuint32 width\nsensor_msgs/PointField[] fields\nbool is_bigendian\n'
    'uint32 point_step\nuint32 row_step\nuint8[] compressed_data\nbool is_dense\nstring format'
)


def run(*arguments):
    return main(['run', *map(str, arguments)])


def complaints(capsys):
    """What the command has said, less the notice that depends on which kernels earlier tests have compiled."""
    return [line for line in capsys.readouterr().err.splitlines() if 'face-rw: ' in line and MESSAGE not in line]


def records(path):
    return [json.loads(line) for line in path.read_text(encoding='utf-8').splitlines()]


def rows(path):
    with path.open(encoding='utf-8', newline='') as file:
        return list(csv.DictReader(file))


class Recording:
    """Collects messages, and saves them as a rosbag2. The time of recording is the stamp unless it is given."""

    def __init__(self):
        typesys = pytest.importorskip('rosbags.typesys')
        self._store, self._messages = typesys.get_typestore(typesys.Stores.ROS2_JAZZY), []
        self._types = SimpleNamespace(**{name.rpartition('/')[2]: kind for name, kind in self._store.types.items()})

    def _header(self, stamp, frame):
        return self._types.Header(self._types.Time(*divmod(round(stamp * 1e9), 10**9)), frame)

    def add(self, topic, kind, stamp, fields, frame='camera', recorded=None):
        if 'data' in fields:
            fields = {**fields, 'data': np.frombuffer(fields['data'], np.uint8)}
        if 'fields' in fields:
            fields.update(is_dense=False, fields=[self._types.PointField(**vars(each)) for each in fields['fields']])
        message = getattr(self._types, kind)(self._header(stamp, frame), **fields)
        self._messages.append((stamp if recorded is None else recorded, topic, message))

    def colour(self, topic, stamp, bgr, **more):
        self.add(topic, 'Image', stamp, image_fields(bgr, 'rgb8'), **more)

    def grey_16(self, topic, stamp, pixels, encoding='16UC1', **more):
        fields = {'height': len(pixels), 'width': pixels.shape[1], 'encoding': encoding, 'is_bigendian': 0}
        fields.update(step=2 * pixels.shape[1], data=pixels.astype('<u2').tobytes())
        self.add(topic, 'Image', stamp, fields, **more)

    def info(self, topic, stamp, shape, camera, d=(), **more):
        fx, fy, cx, cy = camera
        k = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])
        fields = {
            'height': shape[0],
            'width': shape[1],
            'distortion_model': 'plumb_bob',
            'binning_x': 0,
            'binning_y': 0,
        }
        fields.update(d=np.array(d, float), k=k.ravel(), r=np.eye(3).ravel(), p=np.c_[k, np.zeros(3)].ravel())
        self.add(topic, 'CameraInfo', stamp, {**fields, 'roi': self._types.RegionOfInterest(0, 0, 0, 0, False)}, **more)

    def packed_cloud(self, topic, stamp, fields, form, data):
        from rosbags.typesys import get_types_from_msg

        name = 'point_cloud_interfaces/msg/CompressedPointCloud2'
        self._store.register(get_types_from_msg(PACKED_CLOUD, name))
        self._types.CompressedPointCloud2 = self._store.types[name]
        fields = {key: value for key, value in fields.items() if key != 'data'}
        fields.update(compressed_data=np.frombuffer(data, np.uint8), format=form)
        self.add(topic, 'CompressedPointCloud2', stamp, fields)

    def link(self, topic, stamp, parent, child, place, turn=(0, 0, 0, 1)):
        types = self._types
        transform = types.Transform(types.Vector3(*place), types.Quaternion(*turn))
        link = types.TransformStamped(self._header(stamp, parent), child, transform)
        self._messages.append((stamp, topic, types.TFMessage([link])))

    def save(self, path, storage='MCAP', compression=None, in_order=True):
        from rosbags import rosbag2

        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer as bag:
            kinds = {topic: message.__msgtype__ for _, topic, message in self._messages}
            ends = {topic: bag.add_connection(topic, kind, typestore=self._store) for topic, kind in kinds.items()}
            for time, topic, message in sorted(self._messages, key=lambda entry: entry[0] if in_order else 0):
                bag.write(ends[topic], round(time * 1e9), self._store.serialize_cdr(message, kinds[topic]))
        return path
