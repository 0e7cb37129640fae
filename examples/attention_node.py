"""Says who is looking at the robot, and who is talking.

    python3 examples/attention_node.py --ros-args -r __ns:=/face_rw
    ros2 topic echo /face_rw/attention

Looking at the robot is looking at its camera.
"""

from __future__ import annotations

import contextlib
import math

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from face_rw.ros import read_table

# Seconds over which eye contact is averaged, so that a glance away does not end it.
MEMORY = 0.3


class AttentionNode(Node):
    """Publishes a sentence for each frame, and logs it when it changes."""

    def __init__(self) -> None:
        super().__init__('attention')
        self.contact: dict[int, float] = {}
        self.stamp, self.said = -math.inf, ''
        self.publisher = self.create_publisher(String, 'attention', 10)
        self.create_subscription(PointCloud2, 'shape', self.on_shape, 10)

    def on_shape(self, message: PointCloud2) -> None:
        """Name the faces that look and those that talk."""
        faces, stamp = read_table(message), message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
        share, self.stamp = 1 - math.exp(-abs(stamp - self.stamp) / MEMORY), stamp
        before, self.contact = self.contact, {}
        for face in faces:
            # Eye contact is NaN while the eyes are shut or hidden, which counts as none: a blink is too short to tell.
            now = 0.0 if math.isnan(face.eye_contact) else float(face.eye_contact)
            self.contact[int(face.face_id)] = share * now + (1 - share) * before.get(int(face.face_id), now)
        looking = [face_id for face_id, contact in self.contact.items() if contact > 0.5]
        talking = faces.face_id[faces.speaking > 0.5].tolist()
        sentence = f'Looking at the robot: {listed(looking)}. Talking: {listed(talking)}.'
        self.publisher.publish(String(data=sentence))
        if sentence != self.said:
            self.said = sentence
            self.get_logger().info(sentence)


def listed(ids: list[int]) -> str:
    """Return face ids in words."""
    return ', '.join(map(str, sorted(ids))) or 'nobody'


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(AttentionNode())
    rclpy.try_shutdown()
