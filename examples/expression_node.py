"""Learns your expressions from a few seconds of each, and publishes which one you wear.

    python3 examples/expression_node.py --ros-args -r __ns:=/face_rw
    ros2 topic pub --once /face_rw/teach std_msgs/msg/String 'data: happy'    # then hold it for 3 s
    ros2 topic echo /face_rw/expression

What it learns stays in memory, and is gone when it stops. With ``-p classifier:=FILE`` it needs no teaching, and uses
a scikit-learn classifier of ``vector`` that you have saved with ``joblib.dump``.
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

# Seconds of frames over which the vector is averaged. A syllable is much shorter, and an expression longer.
WINDOW = 0.7


class ExpressionNode(Node):
    """Gives the primary face the label of the taught expression whose mean vector is nearest."""

    def __init__(self) -> None:
        super().__init__('expression')
        self.seconds = self.declare_parameter('teach_seconds', 3.0).value
        self.classifier = None
        if path := self.declare_parameter('classifier', '').value:
            import joblib

            # Loading runs code from the file, so give it only one of your own.
            self.classifier = joblib.load(path)
        self.examples: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=300))
        self.lesson: str | None = None
        self.lesson_start: float | None = None
        self.face_id = -1
        self.recent: deque[tuple[float, np.ndarray]] = deque(maxlen=100)
        self.publisher = self.create_publisher(String, 'expression', 10)
        self.create_subscription(String, 'teach', self.on_teach, 10)
        self.create_subscription(PointCloud2, 'shape', self.on_shape, 10)

    def on_teach(self, message: String) -> None:
        """Begin a lesson at the next frame that shows a face."""
        self.lesson = message.data
        self.lesson_start = None
        self.get_logger().info(f'Hold {message.data!r} for {self.seconds:g} s')

    def on_shape(self, message: PointCloud2) -> None:
        """Learn from the primary face, or label it."""
        faces = read_table(message)
        stamp = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
        for face in faces[faces.primary == 1]:
            self.remember(face.face_id, face.vector, stamp)
            if self.lesson is not None:
                self.learn(self.lesson, face.vector, stamp)
            elif self.classifier is not None or len(self.examples) > 1:
                self.publisher.publish(String(data=self.classify(np.array([vector for _, vector in self.recent]))))

    def remember(self, face_id: int, vector: np.ndarray, stamp: float) -> None:
        """Keep one face's vectors of the last ``WINDOW`` seconds."""
        if face_id != self.face_id:
            self.face_id = face_id
            self.recent.clear()
        self.recent.append((stamp, vector))
        while abs(stamp - self.recent[0][0]) > WINDOW:
            self.recent.popleft()

    def learn(self, label: str, vector: np.ndarray, stamp: float) -> None:
        """Keep an example, and end the lesson when its time is up."""
        self.examples[label].append(vector)
        self.lesson_start = stamp if self.lesson_start is None else self.lesson_start
        if abs(stamp - self.lesson_start) >= self.seconds:
            self.get_logger().info(f'Learned {label!r} from {len(self.examples[label])} frames')
            self.lesson = None

    def classify(self, recent: np.ndarray) -> str:
        """Return the label of some frames' mean vector."""
        vector = recent.mean(0)
        if self.classifier is not None:
            return str(self.classifier.predict(vector[None])[0])
        taught = {label: np.array(examples) for label, examples in self.examples.items()}
        # A feature counts for less the more it varies: in the lessons, or now, as the mouth's do in talk.
        variance = np.mean([examples.var(0) for examples in taught.values()], 0) + recent.var(0) + 1e-5
        return min(taught, key=lambda label: ((vector - taught[label].mean(0)) ** 2 / variance).sum())


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(ExpressionNode())
    rclpy.try_shutdown()
