"""Makes outgoing messages: images and tables as serialised bytes, which saves rclpy's copies, and the rest as usual.

A header is any object with the fields of one.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PointStamped, Pose, PoseStamped, Quaternion, Transform, TransformStamped, Vector3
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from face_rw.core.rotations import quaternion
from face_rw.io.cloud_messages import DATATYPES
from face_rw.ros.cdr import Writer, stamped

#: A position in metres and a (3, 3) rotation.
Placement = tuple[np.ndarray, np.ndarray]
_ENCODINGS = {('u1', 1): 'mono8', ('u1', 3): 'bgr8', ('u2', 1): '16UC1'}
# Thin lines stay clean down to about this quality.
_JPEG_QUALITY = 85


@lru_cache(maxsize=256)
def _layout(frame_id: str, row: np.dtype, count: int) -> bytes:
    """Return what a PointCloud2 of ``count`` records has between its stamp and its data."""
    fields: Any = row.fields
    writer = Writer().text(frame_id).numbers('III', 1, count, len(fields))
    for name, (kind, offset) in fields.items():
        writer.text(name).numbers('IB', offset, DATATYPES.index(kind.base.str[1:]) + 1)
        writer.numbers('I', kind.itemsize // kind.base.itemsize)
    return writer.numbers('?', False).numbers('III', row.itemsize, *[count * row.itemsize] * 2).body()


def table(header: Any, rows: np.ndarray) -> bytes:
    """Return records as a PointCloud2. Only one of points is marked dense: the others may hold NaN."""
    dense = 'x' in (rows.dtype.names or ())
    return stamped(header.stamp, _layout(header.frame_id, rows.dtype, len(rows)), rows.tobytes(), bytes([dense]))


def image(header: Any, pixels: np.ndarray) -> bytes:
    """Return uint8 BGR or grey, or uint16 depth, as an Image."""
    height, width = pixels.shape[:2]
    encoding = _ENCODINGS[pixels.dtype.str[1:], pixels.size // (height * width)]
    writer = Writer().header(header).numbers('II', height, width).text(encoding).numbers('B', 0)
    return writer.numbers('II', pixels.nbytes // height, pixels.nbytes).array(pixels, pixels.dtype.char).done()


def jpeg(header: Any, bgr: np.ndarray) -> bytes:
    """Return uint8 BGR as a CompressedImage, labelled as image_transport labels its own."""
    _, data = cv2.imencode('.jpg', bgr, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
    return Writer().header(header).text('bgr8; jpeg compressed bgr8').sequence(data.ravel(), 'B').done()


def header_message(header: Any, frame_id: str | None = None) -> Header:
    """Return a header as ROS's class, in another frame if one is given."""
    stamp = Time(sec=header.stamp.sec, nanosec=header.stamp.nanosec)
    return Header(stamp=stamp, frame_id=header.frame_id if frame_id is None else frame_id)


def _vector(kind: type, xyz: np.ndarray) -> Any:
    x, y, z = map(float, xyz)
    return kind(x=x, y=y, z=z)


def _quaternion(rotation: np.ndarray) -> Quaternion:
    x, y, z, w = quaternion(rotation)
    return Quaternion(x=x, y=y, z=z, w=w)


def point(header: Any, xyz: np.ndarray) -> PointStamped:
    """Return (3,) metres as a message."""
    return PointStamped(header=header_message(header), point=_vector(Point, xyz))


def pose(header: Any, placement: Placement) -> PoseStamped:
    """Return a placement as a message."""
    position, rotation = placement
    placed = Pose(position=_vector(Point, position), orientation=_quaternion(rotation))
    return PoseStamped(header=header_message(header), pose=placed)


def transform(header: Any, parent: str, child: str, placement: Placement) -> TransformStamped:
    """Return a child frame's placement in its parent, at a header's stamp."""
    position, rotation = placement
    moved = Transform(translation=_vector(Vector3, position), rotation=_quaternion(rotation))
    return TransformStamped(header=header_message(header, parent), child_frame_id=child, transform=moved)


def joint_state(header: Any, names: Iterable[str], positions: Iterable[float]) -> JointState:
    """Return named values as a JointState with no velocities and no efforts."""
    return JointState(header=header_message(header), name=list(names), position=list(map(float, positions)))
