"""A node that does no work: it answers each message with tables as large as ours. The baseline for node latency."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2

from face_rw.core.scheme import CONTOUR_SIZES
from face_rw.ros import messages, tables
from face_rw.ros.node import spin

_IMAGE_OUTPUTS = {**{f'parts/{name}': size for name, size in CONTOUR_SIZES.items()}, 'landmarks': 68}


class Relay(Node):
    """Stands in for the image node or the shape node, with the same topics."""

    def __init__(self, role: str) -> None:
        super().__init__(f'relay_{role}')
        rows = (
            {name: np.zeros(size, tables.POINTS) for name, size in _IMAGE_OUTPUTS.items()}
            if role == 'image'
            else {'shape': np.zeros(1, tables.shape_type(40))}
        )
        self._outputs = [(self.create_publisher(PointCloud2, name, 30), table) for name, table in rows.items()]
        self._heard: dict[int, int] = {}
        self._needed = 1 if role == 'image' else len(_IMAGE_OUTPUTS)
        for topic in ['image'] if role == 'image' else _IMAGE_OUTPUTS:
            self.create_subscription(Image if role == 'image' else PointCloud2, topic, self._answer, 30)
        self.get_logger().info('Ready')

    def _answer(self, message: Any) -> None:
        key = message.header.stamp.nanosec
        self._heard[key] = self._heard.get(key, 0) + 1
        if self._heard[key] == self._needed:
            del self._heard[key]
            for publisher, rows in self._outputs:
                messages.publish_table(publisher, message.header, rows)


if __name__ == '__main__':
    spin(lambda: Relay(sys.argv[1]))
