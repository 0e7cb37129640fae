"""Nodes that do no work: they answer each message with tables as large as ours. The baseline for the nodes' times."""

from __future__ import annotations

import sys
from functools import partial

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2

from face_rw.io.point_tables import POINT_TOPICS, POINTS
from face_rw.ros import cdr, messages, tables
from face_rw.ros.node import wanted
from face_rw.ros.process import spin

_IMAGE_OUTPUTS = {
    'appearance': np.zeros(1, tables.APPEARANCE),
    **{topic: np.zeros(rows.stop - rows.start, POINTS) for topic, rows in POINT_TOPICS.items()},
}


class Relay(Node):
    """Stands in for one of our nodes, with the same topics."""

    def __init__(self, name: str, inputs: dict[str, type], outputs: dict[str, np.ndarray]) -> None:
        super().__init__(name)
        self._outputs = [(self.create_publisher(PointCloud2, topic, 30), rows) for topic, rows in outputs.items()]
        self._heard: dict[cdr.Header, int] = {}
        self._needed = len(inputs)
        for topic, kind in inputs.items():
            self.create_subscription(kind, topic, self._answer, 30, raw=True)

    def _answer(self, data: bytes) -> None:
        header = cdr.Reader(data).header()
        self._heard[header] = self._heard.get(header, 0) + 1
        if self._heard[header] == self._needed:
            del self._heard[header]
            for publisher, rows in self._outputs:
                if wanted(publisher):
                    publisher.publish(messages.table(header, rows))


if __name__ == '__main__':
    shape = {'shape': np.zeros(1, tables.shape_type(40))}
    relays = {
        'image': partial(Relay, 'relay_image', {'image': Image}, _IMAGE_OUTPUTS),
        'shape': partial(Relay, 'relay_shape', dict.fromkeys(_IMAGE_OUTPUTS, PointCloud2), shape),
    }
    spin(*(relay for name, relay in relays.items() if name in sys.argv))
