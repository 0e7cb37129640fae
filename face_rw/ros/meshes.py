"""The topics ``mesh`` and ``mesh_triangles``, which the image node and the depth node share."""

from __future__ import annotations

from typing import Any

from sensor_msgs.msg import PointCloud2

from face_rw.person import Person
from face_rw.ros import messages, tables
from face_rw.ros.cdr import Header, Stamp
from face_rw.ros.node import FaceNode, latched, wanted


class Meshes:
    """Publishes people's meshes, which are fitted only while someone subscribes."""

    def __init__(self, node: FaceNode) -> None:
        self._vertices = node.output(PointCloud2, 'mesh', 10)
        self._triangles = node.output(PointCloud2, 'mesh_triangles', latched(1))
        self._triangles.publish(messages.table(Header(Stamp(0, 0), ''), tables.triangle_rows()))

    @property
    def wanted(self) -> bool:
        """Whether anyone subscribes."""
        return wanted(self._vertices)

    def publish(self, header: Any, people: list[Person]) -> None:
        """Publish the meshes of a frame's people."""
        if self.wanted:
            self._vertices.publish(messages.table(header, tables.mesh_rows(people)))
