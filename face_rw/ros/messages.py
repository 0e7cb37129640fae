"""Builds outgoing messages. Every number goes through float() or tolist(): a numpy scalar would abort rclpy in C."""

from __future__ import annotations

import array
from functools import cache
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from face_rw.io.cloud_messages import DATATYPES

#: A position in metres and a (3, 3) rotation.
Placement = tuple[np.ndarray, np.ndarray]


@cache
def _blank(row: np.dtype) -> PointCloud2:
    fields = [
        PointField(
            name=name,
            offset=offset,
            datatype=DATATYPES.index(kind.base.str[1:]) + 1,
            count=kind.itemsize // kind.base.itemsize,
        )
        for name, (kind, offset, *_) in (row.fields or {}).items()
    ]
    return PointCloud2(height=1, fields=fields, point_step=row.itemsize, is_dense='vector' not in (row.names or ()))


def publish_table(publisher: Any, header: Header, rows: np.ndarray) -> None:
    """Publish records as a PointCloud2. One message is kept for each kind of row, as its fields are slow to build."""
    message, data = _blank(rows.dtype), array.array('B')
    data.frombytes(rows.tobytes())
    message.header, message.width, message.row_step, message.data = header, len(rows), len(data), data
    publisher.publish(message)


def table(header: Header, rows: np.ndarray) -> PointCloud2:
    """Return records as a PointCloud2 of their own."""
    return PointCloud2(
        header=header,
        height=1,
        width=len(rows),
        fields=_blank(rows.dtype).fields,
        point_step=rows.itemsize,
        row_step=rows.nbytes,
        data=array.array('B', rows.tobytes()),
    )


def image(header: Header, pixels: np.ndarray) -> Image:
    """Return a uint8 BGR or grey array as an Image.

    Where rclpy checks fields, as on Humble, it goes through anything but an ``array`` byte by byte: over a second
    for 1080p. Some builds of cv_bridge hand it bytes, so the message is filled here.
    """
    height, width = pixels.shape[:2]
    encoding, data = 'bgr8' if pixels.ndim == 3 else 'mono8', array.array('B', pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def point(xyz: np.ndarray) -> Point:
    """Return (3,) metres as a Point."""
    x, y, z = map(float, xyz)
    return Point(x=x, y=y, z=z)


def quaternion(rotation: np.ndarray) -> Quaternion:
    """Return a (3, 3) rotation as a Quaternion."""
    x, y, z, w = Rotation.from_matrix(rotation).as_quat().tolist()
    return Quaternion(x=x, y=y, z=z, w=w)


def pose(header: Header, placement: Placement) -> PoseStamped:
    """Return a placement as a PoseStamped."""
    return PoseStamped(header=header, pose=Pose(position=point(placement[0]), orientation=quaternion(placement[1])))


class Markers:
    """One frame's markers. They replace the last frame's, and fade if no other follows."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.message = MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL)])

    def add(
        self,
        name: str,
        number: int,
        kind: int,
        points: np.ndarray,
        size: float,
        bgr: tuple[int, int, int],
        text: str = '',
    ) -> None:
        """Add a marker of (n, 3) points; a text stands at the first."""
        blue, green, red = (level / 255 for level in bgr)
        marker = Marker(
            header=self._header,
            ns=name,
            id=number % (1 << 31),
            type=kind,
            lifetime=Duration(sec=1),
            text=text,
            color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
        )
        if kind == Marker.TEXT_VIEW_FACING:
            marker.pose.position, marker.scale.z = point(points[0]), size
        else:
            marker.points, marker.scale.x = [Point(x=x, y=y, z=z) for x, y, z in points.tolist()], size
        if kind == Marker.SPHERE_LIST:
            marker.scale.y = marker.scale.z = size
        self.message.markers.append(marker)
