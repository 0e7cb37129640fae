"""ROS4HRI (REP-155): the /humans/faces topics, where hri_msgs is installed."""

from __future__ import annotations

import string
import time
import zlib
from typing import Any, NamedTuple

import cv2
import numpy as np
from sensor_msgs.msg import Image

from face_rw.image.sampling import Picture, cut
from face_rw.ros import messages
from face_rw.ros.node import FaceNode, wanted

try:
    from hri_msgs import msg as hri
except ImportError:
    hri = None

_SIDE = 128
# Each camera's node says here whom it sees, and the one whose name sorts first publishes them all as `tracked`.
_SHARED = '/humans/faces/_by_camera'


class Person(NamedTuple):
    """A face as REP-155 describes it, in pixels."""

    confidence: float
    box: np.ndarray  #: (2, 2): the least and the greatest corner
    points: np.ndarray  #: (70, 3): u, v and confidence; confidence 0 for a point that is not known


def declare_prefix(node: FaceNode) -> str:
    """Declare ``id_prefix``, and return the letter that starts this camera's face ids."""
    node.setting(
        'id_prefix',
        '',
        "The letter that starts this camera's face ids in TF and /humans. Empty: f, or one "
        'made from the namespace where that is not / or /face_rw.',
        fixed=True,
    )
    prefix, namespace = node.settings['id_prefix'], node.get_namespace()
    # ROS reads the letters y and n as true and false.
    prefix = 'ny'[prefix] if isinstance(prefix, bool) else str(prefix)
    if prefix and not (prefix.isascii() and prefix.isalpha()):
        raise ValueError(f'id_prefix must be a letter, not {prefix!r}')
    return prefix or (
        'f'
        if namespace in ('/', '/face_rw')
        else string.ascii_lowercase.replace('f', '')[zlib.crc32(namespace.encode()) % 25]
    )


class Humans:
    """One camera's faces on /humans/faces."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._faces: dict[str, dict[str, Any]] = {}
        self._others: dict[str, tuple[float, list[str]]] = {}
        self._shared: Any = None
        self._tracked: Any = None
        self._listener: Any = None

    def watch(self, active: bool) -> None:
        """Join or leave the cameras that publish here, and settle which of them publishes ``tracked``."""
        node, active = self._node, active and hri is not None
        if active and not self._shared:
            self._shared = node.create_publisher(hri.IdsList, _SHARED, 1)
        names = (
            [
                f'{info.node_namespace.rstrip("/")}/{info.node_name}'
                for info in node.get_publishers_info_by_topic(_SHARED)
            ]
            if active
            else []
        )
        own = node.get_fully_qualified_name()
        leads = active and own <= min((name for name in names if 'UNKNOWN' not in name), default=own)
        if leads and not self._tracked:
            self._tracked = node.create_publisher(hri.IdsList, '/humans/faces/tracked', 1)
        if leads and len(names) > 1 and not self._listener:
            self._listener = node.create_subscription(hri.IdsList, _SHARED, self._hear, 10)
        if self._shared and not active:
            self.publish(None, {})
            node.destroy_publisher(self._shared)
            self._shared = None
        if self._tracked and not leads:
            node.destroy_publisher(self._tracked)
            self._tracked = None

    @property
    def active(self) -> bool:
        """Whether this node publishes faces."""
        return self._shared is not None

    def _hear(self, message: Any) -> None:
        camera, ids = message.header.frame_id, list(message.ids)
        if camera == self._node.get_fully_qualified_name():
            return
        if set(ids) & set(self._faces) and self._node.due('prefix'):
            self._node.get_logger().error(
                f'{camera} gives the same face ids as this node: set id_prefix on one of them.'
            )
        changed = self._others.get(camera, (0, None))[1] != ids
        self._others[camera] = time.monotonic(), ids
        if changed or not self._faces:
            self._publish_tracked(None)

    def _publish_tracked(self, header: Any) -> None:
        self._others = {camera: seen for camera, seen in self._others.items() if time.monotonic() - seen[0] < 2}
        if self._tracked:
            self._tracked.publish(
                self._list(header, [*self._faces, *(name for _, ids in self._others.values() for name in ids)])
            )

    def _list(self, header: Any, ids: list[str]) -> Any:
        message = hri.IdsList(ids=ids)
        message.header.stamp = header.stamp if header else self._node.get_clock().now().to_msg()
        message.header.frame_id = header.frame_id if header else ''
        return message

    def publish(
        self, header: Any, people: dict[str, Person], shape: tuple[int, ...] = (1, 1), picture: Picture | None = None
    ) -> None:
        """Publish a frame's faces, and remove the topics of those that have gone."""
        if not self.active:
            return
        for name in self._faces.keys() - people.keys():
            for publisher in self._faces.pop(name).values():
                self._node.destroy_publisher(publisher)
        kinds = {'roi': hri.NormalizedRegionOfInterest2D, 'landmarks': hri.FacialLandmarks}
        if picture is not None:
            kinds.update(cropped=Image, aligned=Image)
        for name, person in people.items():
            if name not in self._faces:
                self._faces[name] = {
                    topic: self._node.create_publisher(kind, f'/humans/faces/{name}/{topic}', 1)
                    for topic, kind in kinds.items()
                }
            for topic, publisher in self._faces[name].items():
                if wanted(publisher):
                    publisher.publish(_describe(topic, header, person, shape, picture))
        self._publish_tracked(header)
        if wanted(self._shared):
            own = self._list(header, list(self._faces))
            own.header.frame_id = self._node.get_fully_qualified_name()
            self._shared.publish(own)


def _describe(topic: str, header: Any, person: Person, shape: tuple[int, ...], picture: Picture | None) -> Any:
    size = np.array(shape[1::-1])
    if topic == 'roi':
        (xmin, ymin), (xmax, ymax) = np.clip((person.box + 0.5) / size, 0, 1).tolist()
        return hri.NormalizedRegionOfInterest2D(
            header=header, xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, c=float(person.confidence)
        )
    if topic == 'landmarks':
        # Viewers ignore the confidence and skip only points at (0, 0), so that is where the hidden ones go.
        rows = np.clip(np.c_[(person.points[:, :2] + 0.5) / size, person.points[:, 2]], 0, 1) * (
            person.points[:, 2:] > 0.2
        )
        return hri.FacialLandmarks(
            header=header,
            height=int(shape[0]),
            width=int(shape[1]),
            landmarks=[hri.NormalizedPointOfInterest2D(x=x, y=y, c=c) for x, y, c in rows.tolist()],
        )
    assert picture is not None
    centre, axis = complex(*person.box.mean(0)), complex(np.ptp(person.box, axis=0).max())
    if topic == 'aligned':
        axis *= np.exp(1j * np.angle(complex(*(person.points[45] - person.points[36])[:2])))
    pixels = cut(picture, centre, axis, _SIDE, _SIDE)
    steps = (np.arange(_SIDE) - (_SIDE - 1) / 2) / _SIDE
    where = centre + axis * (steps + 1j * steps[:, None])
    low, high = (
        (np.maximum(person.box[0], 0), np.minimum(person.box[1], size - 1))
        if topic == 'cropped'
        else ((0, 0), size - 1)
    )
    pixels[(where.real < low[0]) | (where.real > high[0]) | (where.imag < low[1]) | (where.imag > high[1])] = 0
    return messages.image(header, pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))
