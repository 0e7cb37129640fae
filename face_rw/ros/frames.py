"""TF: the frames that the nodes publish, and the links that they read. Every ROS install has its tf2_msgs."""

from __future__ import annotations

import threading
import time
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from face_rw.core.rotations import look_at
from face_rw.ros import messages
from face_rw.ros.markers import UNNAMED_FRAME
from face_rw.ros.messages import Placement
from face_rw.ros.node import FaceNode, latched, wanted
from face_rw.ros.spinning import Spinner

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

# The axes of an upright frame (x forward, y left, z up) in an optical one.
_UPRIGHT = np.array([[0.0, -1.0, 0.0], [0.0, 0.0, -1.0], [1.0, 0.0, 0.0]])
_ORIGIN = np.zeros(3)
# Down, in a face's frame.
_TO_THE_CHIN = np.array([0.0, 0.0, -1.0])
_QUEUE = 100  # as in tf2_ros
# Seconds for which a link is missed before /tf is read too.
_STATIC_WAIT = 0.5
# Seconds for which it is missed before the log says so, and between two such warnings.
_WARNING_WAIT = 3.0
_WARN_EVERY = 30.0


def view_frame(namespace: str) -> str:
    """Return the name of a namespace's upright frame for RViz."""
    return f'{namespace.strip("/") or "face_rw"}_view'


def gaze_axes(direction: np.ndarray) -> np.ndarray:
    """Return, in a face's frame, the optical axes whose z is a (3,) unit direction and whose x is level."""
    return look_at(direction, _TO_THE_CHIN).T


class Frames:
    """Publishes each face's frames, and the frame from which RViz looks."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._publisher: Any = node.output(TFMessage, '/tf', _QUEUE) if TFMessage else None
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
                messages.transform(header, header.frame_id, f'face_{name}', placement),
                messages.transform(header, f'face_{name}', f'gaze_{name}', (_ORIGIN, axes)),
            ]
        if links and header.frame_id:
            self._publisher.publish(TFMessage(transforms=links))

    def latch_view(self, header: Any, sensor: Placement | None = None, sure: bool = True) -> None:
        """Latch an upright frame at the sensor, whose optical frame is the header's or lies so within it.

        RViz orbits about its fixed frame's z, which in an optical frame would spin the face like a wheel.
        The link is sent again only for another frame, or once a guessed place has become ``sure``.
        """
        parent = header.frame_id or UNNAMED_FRAME
        if TFMessage and self._view_of not in ((parent, True), (parent, sure)):
            self._view = self._view or self._node.output(TFMessage, '/tf_static', latched(1))
            placement = (sensor[0], sensor[1] @ _UPRIGHT) if sensor else (_ORIGIN, _UPRIGHT)
            link = messages.transform(header, parent, view_frame(self._node.get_namespace()), placement)
            self._view.publish(TFMessage(transforms=[link]))
            self._view_of = parent, sure

    def release_view(self) -> None:
        """Leave the upright frame to another node."""
        if self._view:
            self._node.destroy_publisher(self._view)
        self._view = self._view_of = None


class Links:
    """Fills a node's pipeline from TF. /tf is busy on a robot, so it is read only once the fixed links fall short."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._missed_since: dict[str, float] = {}
        self._listener: _Listener | None = None
        if TFMessage:
            node.create_subscription(TFMessage, '/tf_static', self._take_static, latched(_QUEUE))

    def _take_static(self, message: Any) -> None:
        for refusal in self._node.pipeline.transforms.add(message.transforms, static=True):
            self._node.refuse('/tf_static', refusal)

    def note(self, need: str, missed: bool) -> bool:
        """Note whether TF has failed a need. Returns whether it has for so long that the log should say so."""
        if not missed:
            self._missed_since.pop(need, None)
            return False
        waited = time.monotonic() - self._missed_since.setdefault(need, time.monotonic())
        if TFMessage and waited > _STATIC_WAIT and not self._listener:
            self._listener = _Listener(self._node)
        return waited > _WARNING_WAIT and self._node.due(need, _WARN_EVERY)

    def close(self) -> None:
        """Stop reading /tf until it is needed again."""
        if self._listener:
            self._listener.close()
        self._listener = None
        self._missed_since.clear()


class _Listener(Node):
    """Reads /tf on a thread of its own, as tf2_ros does.

    An executor takes one message of each topic in a turn, so beside slow frames /tf would fall a whole queue behind.
    """

    def __init__(self, owner: FaceNode) -> None:
        super().__init__(
            f'_{owner.get_name()}_tf',
            namespace=owner.get_namespace(),
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._owner = owner
        # Best effort hears publishers of either kind, and a lost sample is interpolated over.
        qos = QoSProfile(depth=_QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(TFMessage, owner.resolve_topic_name('/tf'), self._take, qos)
        self._spinner = Spinner([self])
        self._thread = threading.Thread(target=self._spinner.spin, daemon=True)
        self._thread.start()

    def _take(self, message: Any) -> None:
        for refusal in self._owner.pipeline.transforms.add(message.transforms, static=False):
            self._owner.refuse('/tf', refusal)

    def close(self) -> None:
        """End the thread and the node."""
        self._spinner.stop()
        self._thread.join()
        self.destroy_node()
