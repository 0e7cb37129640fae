"""TF: publishes the face and gaze frames, and relates two cameras. It needs tf2_msgs, which every ROS install has."""

from __future__ import annotations

from typing import Any

import numpy as np
from geometry_msgs.msg import Transform, TransformStamped, Vector3
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation

from face_rw.ros.messages import Placement, quaternion
from face_rw.ros.node import FaceNode, wanted

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

# With no estimate of the gaze, REP-155 has its optical z along the face's x.
_GAZE = Transform(rotation=quaternion(np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])))


class Frames:
    """A node's use of TF."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._publisher: Any = node.create_publisher(TFMessage, '/tf', 100) if TFMessage else None
        self._links: dict[str, tuple[str, Transform]] = {}
        self._static: Any = None
        self._moving = False
        self._misses = 0
        if not TFMessage:
            node.get_logger().info('tf2_msgs is not installed, so no TF is published.')

    @property
    def wanted(self) -> bool:
        """Whether anyone listens to TF."""
        return self._publisher is not None and wanted(self._publisher)

    def publish(self, header: Any, faces: dict[str, Placement]) -> None:
        """Publish ``face_<id>`` and ``gaze_<id>`` for faces placed in the header's frame."""
        if not (faces and header.frame_id):
            return
        transforms = []
        for name, (position, rotation) in faces.items():
            x, y, z = position.tolist()
            face = TransformStamped(
                header=header,
                child_frame_id=f'face_{name}',
                transform=Transform(translation=Vector3(x=x, y=y, z=z), rotation=quaternion(rotation)),
            )
            gaze = TransformStamped(child_frame_id=f'gaze_{name}', transform=_GAZE)
            gaze.header.stamp, gaze.header.frame_id = header.stamp, face.child_frame_id
            transforms += [face, gaze]
        self._publisher.publish(TFMessage(transforms=transforms))

    def between(self, target: str, source: str) -> np.ndarray | None:
        """Return the newest (4, 4) map from one frame's points to another's, or None, saying why in the log."""
        if target == source:
            return np.eye(4)
        if TFMessage and not self._static:
            latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._static = self._node.create_subscription(TFMessage, '/tf_static', self._learn, latched)
        (root, from_source), (other, from_target) = self._to_root(source), self._to_root(target)
        if root == other:
            return np.linalg.solve(from_target, from_source)
        self._misses += 1
        # /tf is busy on a robot, so it is read only when the fixed links turn out not to be enough.
        if TFMessage and self._misses > 10 and not self._moving:
            self._node.listen('/tf', [TFMessage], self._learn, depth=100)
            self._moving = True
        if (self._misses > 15 or not TFMessage) and self._node.due('tf', 30):
            self._node.get_logger().warning(
                f'Colour and depth are not fused: no TF relates {source!r} to {target!r}'
                + ('.' if TFMessage else ', since tf2_msgs is not installed.')
            )
        return None

    def _learn(self, message: Any) -> None:
        for link in message.transforms:
            if not link.child_frame_id.startswith(('face_', 'gaze_')):
                self._links[link.child_frame_id] = link.header.frame_id, link.transform

    def _to_root(self, frame: str) -> tuple[str, np.ndarray]:
        total = np.eye(4)
        for _ in range(len(self._links)):
            if frame not in self._links:
                break
            frame, link = self._links[frame]
            step, turn, shift = np.eye(4), link.rotation, link.translation
            step[:3] = np.c_[
                Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix(), [shift.x, shift.y, shift.z]
            ]
            total = step @ total
        return frame, total
