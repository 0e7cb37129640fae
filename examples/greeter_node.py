"""Greets each person once, when they have attended to the robot's camera for longer than a glance."""

import contextlib
import time

import rclpy.executors
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from face_rw.ros import read_table
from face_rw.shape import EVENT_KINDS

GLANCE = 1.5  # seconds
attending_since: dict[int, float] = {}  # by face id
greeted: set[int] = set()


def on_events(message: PointCloud2) -> None:
    """Note who begins to attend, and who stops. While an event lasts, its end is NaN."""
    for event in read_table(message):
        if EVENT_KINDS[event.kind] == 'attention':
            attending_since[event.face_id] = float('inf') if event.end >= event.start else time.monotonic()


def greet() -> None:
    """Publish greetings for a speech synthesiser to say."""
    for face_id, since in attending_since.items():
        if time.monotonic() - since > GLANCE and face_id not in greeted:
            greeted.add(face_id)
            publisher.publish(String(data=f'Hello, person {face_id}!'))


rclpy.init()
node = rclpy.create_node('greeter')
publisher = node.create_publisher(String, 'greeter', 10)
node.create_subscription(PointCloud2, 'events', on_events, 100)
node.create_timer(0.1, greet)
with contextlib.suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
    rclpy.spin(node)
