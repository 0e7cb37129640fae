"""A node that does no work: it answers each image with a table as large as ``shape``. It shows what ROS costs."""

from __future__ import annotations

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2

from face_rw.ros import cdr, messages, tables
from face_rw.ros.process import spin
from face_rw.shape import face_model


class IdleNode(Node):
    """Stands in for the three nodes, on the same executor."""

    def __init__(self) -> None:
        super().__init__('idle')
        self._rows = np.zeros(1, tables.shape_type(len(face_model().variances)))
        self._publisher = self.create_publisher(PointCloud2, 'shape', 30)
        self.create_subscription(Image, 'image', self._answer, 1, raw=True)
        # Signals are handled between two waits.
        self.create_timer(0.2, lambda: None)

    def _answer(self, data: bytes) -> None:
        self._publisher.publish(messages.table(cdr.Reader(data).header(), self._rows))


if __name__ == '__main__':
    spin(IdleNode)
