"""Learns your expressions from a few seconds of each, and publishes which one you wear.

    python3 examples/expression_node.py --ros-args -r __ns:=/face_rw
    ros2 topic pub --once /face_rw/teach std_msgs/msg/String 'data: happy'    # then hold it for 3 s
    ros2 topic echo /face_rw/expression

What it learns stays in memory, and is gone when it stops.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from face_rw.ros import read_table


class ExpressionNode(Node):
    """Gives the primary face the label of the taught expression whose mean vector is nearest."""

    def __init__(self) -> None:
        super().__init__('expression')
        self.seconds = self.declare_parameter('teach_seconds', 3.0).value
        self.examples: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=300))
        self.lesson: str | None = None
        self.lesson_start: float | None = None
        self.publisher = self.create_publisher(String, 'expression', 10)
        self.create_subscription(String, 'teach', self.on_teach, 10)
        self.create_subscription(PointCloud2, 'shape', self.on_shape, 10)

    def on_teach(self, message: String) -> None:
        """Begin a lesson at the next frame that shows a face."""
        self.lesson, self.lesson_start = message.data, None
        self.get_logger().info(f'Hold {message.data!r} for {self.seconds:g} s')

    def on_shape(self, message: PointCloud2) -> None:
        """Learn from the primary face, or label it."""
        faces = read_table(message)
        for vector in faces.vector[faces.primary == 1]:
            if self.lesson is not None:
                self.learn(self.lesson, vector, message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec)
            elif len(self.examples) > 1:
                self.publisher.publish(String(data=self.classify(vector)))

    def learn(self, label: str, vector: np.ndarray, stamp: float) -> None:
        """Keep an example, and end the lesson when its time is up."""
        self.examples[label].append(vector)
        self.lesson_start = stamp if self.lesson_start is None else self.lesson_start
        if abs(stamp - self.lesson_start) >= self.seconds:
            self.get_logger().info(f'Learned {label!r} from {len(self.examples[label])} frames')
            self.lesson = None

    def classify(self, vector: np.ndarray) -> str:
        """Return the nearest label. A feature counts for less the more it wavers while an expression is held."""
        taught = {label: np.array(examples) for label, examples in self.examples.items()}
        wavering = np.mean([examples.var(0) for examples in taught.values()], 0) + 1e-5
        return min(taught, key=lambda label: ((vector - taught[label].mean(0)) ** 2 / wavering).sum())


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(ExpressionNode())
    rclpy.try_shutdown()
