"""TF: the frames that the nodes publish, and the links that they read. Every ROS install has its tf2_msgs."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile

from face_rw.fusion import TransformBuffer
from face_rw.ros import messages
from face_rw.ros.messages import Link, Placement
from face_rw.ros.node import FaceNode, wanted

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

# The axes of an upright frame (x forward, y left, z up) in an optical one.
_UPRIGHT = np.array([[0.0, -1.0, 0.0], [0.0, 0.0, -1.0], [1.0, 0.0, 0.0]])
_ORIGIN = np.zeros(3)
# Seconds for which a link is missed before /tf is read too, and before the log says so.
_STATIC_WAIT, _WARNING_WAIT = 0.5, 3.0


def _latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def view_frame(namespace: str) -> str:
    """Return the name of a namespace's upright frame for RViz."""
    return f'{namespace.strip("/") or "face_rw"}_view'


def gaze_axes(direction: np.ndarray) -> np.ndarray:
    """Return, in a face's frame, the optical axes whose z is a (3,) unit direction and whose x is level."""
    x, y, z = direction.tolist()
    level = math.hypot(x, y) or 1.0
    return np.array([[y / level, x * z / level, x], [-x / level, y * z / level, y], [0.0, -level, z]])


class Frames:
    """Publishes each face's frames, and the frame from which RViz looks."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._publisher: Any = node.output(TFMessage, '/tf', 100) if TFMessage else None
        self._view: Any = None
        self._view_of: tuple[str, bool] | None = None
        if not TFMessage:
            node.get_logger().info('tf2_msgs is not installed, so no TF is published or read.')

    @property
    def wanted(self) -> bool:
        """Whether anyone listens to TF."""
        return self._publisher is not None and wanted(self._publisher)

    def publish(self, header: Any, faces: dict[str, tuple[Placement, np.ndarray | None]]) -> None:
        """Publish ``face_<id>`` and ``gaze_<id>``, given each face's placement and gaze in the header's frame."""
        links = []
        for name, (placement, gaze) in faces.items():
            # Where the eyes are not seen, REP-155 has the gaze along the face's x.
            axes = _UPRIGHT.T if gaze is None else gaze_axes(gaze @ placement[1])
            links += [
                Link(header.frame_id, f'face_{name}', placement),
                Link(f'face_{name}', f'gaze_{name}', (_ORIGIN, axes)),
            ]
        if links and header.frame_id:
            self._publisher.publish(messages.transforms(header.stamp, links))

    def latch_view(self, header: Any, sensor: Placement | None = None, sure: bool = True) -> None:
        """Latch an upright frame at the sensor, whose optical frame is the header's or lies so within it.

        RViz orbits about its fixed frame's z, which in an optical frame would spin the face like a wheel.
        The link is sent again only for another frame, or once a guessed place has become ``sure``.
        """
        parent = header.frame_id or messages.UNNAMED_FRAME
        if TFMessage and self._view_of not in ((parent, True), (parent, sure)):
            self._view = self._view or self._node.output(TFMessage, '/tf_static', _latched(1))
            placement = (sensor[0], sensor[1] @ _UPRIGHT) if sensor else (_ORIGIN, _UPRIGHT)
            link = Link(parent, view_frame(self._node.get_namespace()), placement)
            self._view.publish(messages.transforms(header.stamp, [link]))
            self._view_of = parent, sure

    def release_view(self) -> None:
        """Leave the upright frame to another node."""
        if self._view:
            self._node.destroy_publisher(self._view)
        self._view = self._view_of = None


class Links:
    """Fills a buffer from TF. /tf is busy on a robot, so it is read only once the fixed links have not been enough."""

    def __init__(self, node: FaceNode) -> None:
        self._node, self.buffer = node, TransformBuffer()
        self._missed_since: dict[str, float] = {}
        self._reads_moving = False
        if TFMessage:
            node.create_subscription(TFMessage, '/tf_static', partial(self._take, static=True), _latched(100))

    def _take(self, message: Any, static: bool = False) -> None:
        for refusal in self.buffer.add(message.transforms, static):
            self._node.refuse('/tf_static' if static else '/tf', refusal)

    def note(self, need: str, missed: bool) -> bool:
        """Note whether TF has failed a need. Returns whether it has for so long that the log should say so."""
        if not missed:
            self._missed_since.pop(need, None)
            return False
        waited = time.monotonic() - self._missed_since.setdefault(need, time.monotonic())
        if TFMessage and waited > _STATIC_WAIT and not self._reads_moving:
            # The node's next watch connects it.
            self._node.listen('/tf', [TFMessage], self._take, depth=100)
            self._reads_moving = True
        return waited > _WARNING_WAIT and self._node.due(need, 30)
