"""Long runs over real DDS. ``make soak`` runs them."""

import os
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from wire import ask, ask_table, camera_info, image, message, status

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from support import cloud_fields, cloud_of, compressed_depth_fields, image_fields, malformed

from face_rw.depth.synthetic import CAMERA, mean_face, render

pytestmark = pytest.mark.skipif(not os.environ.get('FACE_RW_SOAK'), reason='takes minutes; `make soak` runs it')


def test_ten_thousand_malformed_messages_stop_no_node(rig, portrait):
    rng, small, depth = np.random.default_rng(0), cv2.resize(portrait, (48, 40)), render(mean_face((0, 0, 0.7))[0])
    nodes = [rig.start(name) for name in ('image_landmarks', 'depth_landmarks', 'shape_features')]
    kinds = {
        'image': Image,
        'depth/compressedDepth': CompressedImage,
        'depth_camera_info': CameraInfo,
        **dict.fromkeys(('points', 'landmarks', 'face_ranges', 'parts/nose', 'appearance'), PointCloud2),
    }
    to = {name: rig.node.create_publisher(kind, name, 100) for name, kind in kinds.items()}
    landmarks, shapes, heads = (rig.collect(PointCloud2, name) for name in ('landmarks', 'shape', 'landmarks_3d'))
    reports, cloud = rig.collect(DiagnosticArray, '/diagnostics'), message(cloud_fields(cloud_of(depth, CAMERA)))
    tables = ask(rig, to['image'], image(portrait), landmarks, shapes)[0], ask(rig, to['points'], cloud, heads)
    flat, solid = (
        {
            **{name: getattr(table, name) for name in ('height', 'width', 'point_step', 'row_step', 'is_bigendian')},
            'data': bytes(table.data),
            'fields': [
                SimpleNamespace(name=f.name, offset=f.offset, datatype=f.datatype, count=f.count) for f in table.fields
            ],
        }
        for table in tables
    )
    to['depth_camera_info'].publish(camera_info(CAMERA, (24, 32)))
    cases = [
        ('image', image_fields(small, 'rgb8')),
        ('landmarks', flat),
        ('points', cloud_fields(cloud_of(depth, CAMERA)[::20, ::20])),
        ('face_ranges', solid),
        ('image', image_fields(small, 'nv21')),
        ('depth/compressedDepth', compressed_depth_fields(depth[::20, ::20], '16UC1; compressedDepth rvl')),
        ('appearance', flat),
        ('parts/nose', flat),
    ]
    for topic, fields in cases * 1250:
        to[topic].publish(message(malformed(fields, rng)))
        rig.spin(0.004)
    rig.spin(2)
    errors = {
        s.name: int(each.value)
        for report in reports
        for s in report.status
        for each in s.values
        if each.key == 'errors'
    }
    assert len(errors) == 3 and min(errors.values()) > 1000
    assert (
        len(ask_table(rig, to['image'], image(portrait), shapes)) == 1
        and len(ask_table(rig, to['points'], cloud, heads)) == 3
    )
    assert all(node.poll() is None and node.log.count('\n') < 1000 for node in nodes)


def test_memory_and_topics_stay_flat_as_a_thousand_faces_pass(rig, portrait):
    nodes, camera = (
        [rig.start('image_landmarks'), rig.start('shape_features')],
        rig.node.create_publisher(Image, 'image', 5),
    )
    shapes, face = (
        rig.collect(PointCloud2, 'shape'),
        cv2.resize(portrait[20:220, 30:230], (100, 100), interpolation=cv2.INTER_AREA),
    )
    frames, ids, sizes = [image(face, 'mono8')] * 6 + [image(face * 0, 'mono8')] * 6, set(), []
    ask(rig, camera, frames[0], shapes)
    rig.spin(1)
    for k in range(12_000):
        shapes.clear()
        sent = frames[k % 12]
        # A new person every 3 s.
        sent.header.stamp.sec, sent.header.stamp.nanosec = k // 12 * 3, k % 12 * 40_000_000
        camera.publish(sent)
        rig.wait(lambda: shapes, 'a shape', 60)
        ids.update(np.frombuffer(shapes[0].data, np.uint32)[1:2].tolist())
        if k in (1_199, 11_999):
            rig.spin(1)
            sizes.append([len(rig.node.get_topic_names_and_types()), *(status(node, 'VmRSS') / 1024 for node in nodes)])
    growth = np.subtract(*sizes[::-1])
    assert len(ids) == 1000 and growth[0] <= 0 and growth[1:].max() < 10, sizes
