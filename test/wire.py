"""Real messages, and conversations with a node, for the tests over DDS."""

import array
from pathlib import Path

import pytest

pytest.importorskip('rclpy')

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2, PointField
from support import image_fields

from face_rw.ros import read_table


def message(fields):
    """The Image, CompressedImage or PointCloud2 that has these fields."""
    fields = {**fields, 'data': array.array('B', fields['data'])}
    if 'fields' in fields:
        return PointCloud2(**{**fields, 'fields': [PointField(**vars(field)) for field in fields['fields']]})
    return (CompressedImage if 'format' in fields else Image)(**fields)


def image(bgr, encoding='bgr8', **options):
    return message(image_fields(bgr, encoding, **options))


def depth_image(pixels, encoding='16UC1'):
    return message(
        {
            'height': len(pixels),
            'width': pixels.shape[1],
            'step': pixels.strides[0],
            'encoding': encoding,
            'data': pixels.tobytes(),
        }
    )


def camera_info(camera, shape=(480, 640), **more):
    fx, fy, cx, cy = map(float, camera)
    return CameraInfo(height=shape[0], width=shape[1], k=[fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0], **more)


def ask(rig, publisher, sent, *answers, frame='camera', before=lambda header: None):
    """Publish until every list of answers holds one for the same frame, and return those."""
    found = []

    def attempt():
        sent.header = rig.header(frame)
        for received in answers:
            received.clear()
        before(sent.header)
        publisher.publish(sent)

        def complete():
            found[:] = [
                each
                for received in answers
                for each in received
                if getattr(each, 'markers', [each])[0].header.stamp == sent.header.stamp
            ]
            return len(found) == len(answers)

        return rig.spin(0.5, complete)

    rig.wait(attempt, f'an answer to {publisher.topic_name}')
    return found if len(answers) > 1 else found[0]


def ask_table(*arguments, **options):
    return read_table(ask(*arguments, **options))


def call(rig, kind, name, **fields):
    client = rig.node.create_client(kind, name)
    rig.wait(client.service_is_ready, name)
    # A reply is lost if the server has not found its client yet.
    rig.spin(0.3)
    future = client.call_async(kind.Request(**fields))
    rig.wait(future.done, name)
    rig.node.destroy_client(client)
    return future.result()


def set_parameters(rig, node, **values):
    """Whether each value was accepted."""
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    return [
        result.successful
        for result in call(rig, SetParameters, f'{node}/set_parameters', parameters=parameters).results
    ]


def status(process, name):
    """A number from the kernel's status of a process, such as VmRSS in kB."""
    return int(Path(f'/proc/{process.pid}/status').read_text().split(f'{name}:')[1].split()[0])
