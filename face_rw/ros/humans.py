"""ROS4HRI (REP-155): the /humans/faces topics, where hri_msgs is installed."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from sensor_msgs.msg import Image

from face_rw.ros import hri_messages, messages
from face_rw.ros.cdr import Header
from face_rw.ros.hri_messages import hri
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.portraits import Subject
from face_rw.tracking.ids import default_prefix

ID_PREFIX = Setting(
    '',
    "The letter that starts this camera's face ids in TF and /humans. Empty: f, or one made from the namespace where "
    'that is not / or /face_rw.',
    fixed=True,
)
# Each node says here whom it sees, and one of them publishes them all as `tracked`.
_SHARED = '/humans/faces/_by_camera'
_SHARED_EVERY = 0.5  # seconds after which a node repeats a list that has not changed
_SHARED_AGE = 2.0  # seconds for which such a list holds
# The frames that a face may miss and keep its topics, as in hri_face_detect: subscribers are slow to find new ones.
_MAX_MISSED = 4


def id_prefix(node: FaceNode) -> str:
    """Return the letter that starts a node's string ids."""
    prefix = node.settings['id_prefix'] or default_prefix(node.get_namespace())
    if not (len(prefix) == 1 and prefix.isascii() and prefix.isalpha()):
        raise ValueError(f'id_prefix must be one letter, not {prefix!r}')
    return prefix


def _precedence(node: str) -> tuple[bool, str]:
    """The first by this key publishes ``tracked``: an image node if there is one, so that it has an image's header."""
    return 'depth' in node.rpartition('/')[2], node


class _Topics(NamedTuple):
    publishers: dict[str, Any]
    last_frame: int


class _IdList(NamedTuple):
    ids: list[str]
    at: float  #: ``time.monotonic()``


class FaceTopics:
    """The publishers under ``/humans/faces/<id>/`` of the faces that are in view, or were a moment ago."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._faces: dict[str, _Topics] = {}
        self._frame = 0

    @property
    def ids(self) -> list[str]:
        """The faces that have topics."""
        return list(self._faces)

    def next_frame(self, seen: Collection[str]) -> None:
        """Remove the topics of the faces that have been missed for too long."""
        self._frame += 1
        for name, topics in list(self._faces.items()):
            if name not in seen and self._frame - topics.last_frame > _MAX_MISSED:
                self._remove(name)

    def of(self, name: str, kinds: dict[str, type]) -> Iterable[tuple[str, Any]]:
        """Return those of a face's topics that someone listens to, with their publishers, having made any it lacks."""
        publishers = self._faces[name].publishers if name in self._faces else {}
        self._faces[name] = _Topics(publishers, self._frame)
        for topic in [topic for topic in kinds if topic not in publishers]:
            publishers[topic] = self._node.output(kinds[topic], f'/humans/faces/{name}/{topic}', 1)
        return [(topic, publishers[topic]) for topic in kinds if wanted(publishers[topic])]

    def clear(self) -> None:
        """Remove every topic."""
        for name in self.ids:
            self._remove(name)

    def _remove(self, name: str) -> None:
        for publisher in self._faces.pop(name).publishers.values():
            self._node.destroy_publisher(publisher)


class ActionUnits(FaceTopics):
    """The topic ``facs`` of each face."""

    def publish(self, header: Any, faces: dict[str, dict[int, float]]) -> None:
        """Publish one frame's action units."""
        self.next_frame(faces)
        for name, units in faces.items() if hri else ():
            for _, publisher in self.of(name, {'facs': hri.FacialActionUnits}):
                publisher.publish(hri_messages.action_units(header, units))


class Humans:
    """One camera's faces on /humans/faces."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._name = node.get_fully_qualified_name()
        self._topics = FaceTopics(node)
        self._others: dict[str, _IdList] = {}
        self._told = _IdList([], -math.inf)
        self._shared: Any = None
        self._tracked: Any = None
        self._listener: Any = None

    @property
    def active(self) -> bool:
        """Whether this node publishes faces."""
        return self._shared is not None

    def watch(self, active: bool) -> None:
        """Join or leave the cameras that publish here, and settle which of them publishes ``tracked``."""
        node = self._node
        active = active and hri is not None
        if active and not self._shared:
            self._shared = node.output(hri.IdsList, _SHARED, 1)
        publishers = node.get_publishers_info_by_topic(_SHARED) if active else []
        names = [f'{info.node_namespace.rstrip("/")}/{info.node_name}' for info in publishers]
        leads = active and all(_precedence(self._name) <= _precedence(name) for name in names if 'UNKNOWN' not in name)
        if leads and not self._tracked:
            self._tracked = node.output(hri.IdsList, '/humans/faces/tracked', 1)
        if leads and len(names) > 1 and not self._listener:
            self._listener = node.create_subscription(hri.IdsList, _SHARED, self._hear, 10)
        if self._shared and not active:
            self.clear()
            node.destroy_publisher(self._shared)
            self._shared = None
        if self._tracked and not leads:
            node.destroy_publisher(self._tracked)
            self._tracked = None

    def publish(self, header: Any, subjects: Mapping[str, Subject], aligned: bool) -> None:
        """Publish a frame's faces by their string ids, with or without the topic ``aligned``."""
        kinds = {'roi': hri.NormalizedRegionOfInterest2D, 'landmarks': hri.FacialLandmarks, 'cropped': Image}
        if aligned:
            kinds['aligned'] = Image
        self._topics.next_frame(subjects)
        for name, subject in subjects.items():
            for topic, publisher in self._topics.of(name, kinds):
                if topic == 'roi':
                    publisher.publish(hri_messages.region(header, subject))
                elif topic == 'landmarks':
                    publisher.publish(hri_messages.landmarks(header, subject))
                else:
                    publisher.publish(messages.image(header, subject.portrait(aligned=topic == 'aligned')))
        self._announce(header)

    def clear(self) -> None:
        """Say that every face has gone."""
        if self.active:
            self._topics.clear()
            self._announce(self._now())

    def _now(self) -> Any:
        return Header(self._node.get_clock().now().to_msg(), '')

    def _announce(self, header: Any) -> None:
        self._publish_tracked(header)
        now = time.monotonic()
        ids = self._topics.ids
        if not self._tracked and (ids != self._told.ids or now - self._told.at > _SHARED_EVERY):
            self._shared.publish(hri_messages.ids(Header(header.stamp, self._name), ids))
            self._told = _IdList(ids, now)

    def _publish_tracked(self, header: Any) -> None:
        now = time.monotonic()
        self._others = {camera: seen for camera, seen in self._others.items() if now - seen.at < _SHARED_AGE}
        if self._tracked and wanted(self._tracked):
            others = [name for seen in self._others.values() for name in seen.ids]
            self._tracked.publish(hri_messages.ids(header, list(dict.fromkeys(self._topics.ids + others))))

    def _hear(self, message: Any) -> None:
        camera = message.header.frame_id
        ids = list(message.ids)
        # Within a namespace, an id passes between the image node and the depth node as its person turns.
        elsewhere = camera.rpartition('/')[0] != self._name.rpartition('/')[0]
        if elsewhere and set(ids) & set(self._topics.ids) and self._node.due('prefix'):
            self._node.get_logger().error(
                f'{camera} gives the same face ids as this node: set id_prefix on one of them.'
            )
        changed = camera not in self._others or self._others[camera].ids != ids
        self._others[camera] = _IdList(ids, time.monotonic())
        if changed or not self._topics.ids:
            self._publish_tracked(self._now())
