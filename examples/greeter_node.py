"""Greets each person once, when they first attend to the robot's camera.

python3 examples/greeter_node.py --ros-args -r __ns:=/face_rw
ros2 topic echo /face_rw/greeter
"""

import contextlib

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from face_rw.ros import read_table
from face_rw.shape import EVENT_KINDS


class Greeter(Node):
    """Publishes a greeting for a speech synthesiser to say."""

    def __init__(self) -> None:
        super().__init__('greeter')
        self.greeted: set[int] = set()
        self.publisher = self.create_publisher(String, 'greeter', 10)
        self.create_subscription(PointCloud2, 'events', self.on_events, 100)

    def on_events(self, message: PointCloud2) -> None:
        """Greet those whose attention has begun."""
        for event in read_table(message):
            if EVENT_KINDS[event.kind] == 'attention' and event.face_id not in self.greeted:
                self.greeted.add(event.face_id)
                self.publisher.publish(String(data=f'Hello, person {event.face_id}!'))


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Greeter())
