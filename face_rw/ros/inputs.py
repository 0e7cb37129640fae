"""A subscription that follows its publisher: its reliability, its message type, and a compressed twin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.subscription import SubscriptionEventCallbacks
from rclpy.utilities import get_rmw_implementation_identifier

from face_rw.ros.cdr import READERS
from face_rw.ros.middleware import delivers_raw_images


def type_name(kind: type) -> str:
    """Return a message class's name as the ROS graph gives it."""
    return f'{kind.__module__.split(".")[0]}/msg/{kind.__name__}'


class _Choice(NamedTuple):
    """What is subscribed to, and how."""

    topic: str
    kind: str
    best_effort: bool = False
    latched: bool = False


class Input:
    """One input of a node.

    Best effort loses nearly every large frame under Fast DDS's defaults, and a reliable subscription hears
    nothing from a best-effort publisher. So this is reliable unless a publisher is not.

    ``kinds`` are the message classes that the topic may carry, the usual one first. ``suffix`` names a sibling
    topic of the last kind, which is used when the topic itself has no publisher. With a ``depth`` of 1,
    a node that falls behind gets the newest message. ``callback`` gets each message for ``read``: as bytes, or,
    for images and clouds where the middleware may not deliver those, as rclpy's message.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: list[type],
        callback: Callable[[Any], None],
        depth: int = 1,
        suffix: str = '',
        latched: bool = False,
    ) -> None:
        self._node = node
        self._callback = callback
        self._depth = depth
        self._suffix = suffix
        self._latched = latched
        self.kinds = {type_name(kind): kind for kind in kinds}
        self.prefer_compressed = False
        self.published = False  #: whether it has a publisher
        self._first_choice = self._choice = _Choice(node.resolve_topic_name(topic), type_name(kinds[0]))
        self._subscription: Any = None

    @property
    def topic(self) -> str:
        """The topic that is read."""
        return self._choice.topic

    @property
    def best_effort(self) -> bool:
        """Whether messages may be lost on the way."""
        return self._choice.best_effort

    def connect(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed. Raises ValueError if their type is wrong."""
        topic = self._first_choice.topic
        everyone = self._node.get_publishers_info_by_topic(topic)
        publishers = self._suitable(everyone)
        if self._suffix and (self.prefer_compressed or not publishers):
            twins = self._suitable(self._node.get_publishers_info_by_topic(topic + self._suffix))
            if twins:
                topic, publishers = topic + self._suffix, twins
        self.published = bool(publishers)
        if everyone and not publishers:
            # A process can hold a topic under one type only, and another input may want this one.
            self.disconnect()
            raise ValueError(f'it carries {everyone[0].topic_type}, not {" or ".join(self.kinds)}')
        choice = self._chosen(topic, publishers) if publishers else self._first_choice
        if not self._subscription or (publishers and choice != self._choice):
            self._subscribe(choice)

    def _suitable(self, publishers: list[Any]) -> list[Any]:
        return [info for info in publishers if info.topic_type in self.kinds]

    def _chosen(self, topic: str, publishers: list[Any]) -> _Choice:
        profiles = [info.qos_profile for info in publishers]
        best_effort = any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in profiles)
        latched = self._latched and all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        return _Choice(topic, publishers[0].topic_type, best_effort, latched)

    def _subscribe(self, choice: _Choice) -> None:
        self.disconnect()
        self._choice = choice
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if choice.best_effort else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if choice.latched else DurabilityPolicy.VOLATILE,
        )
        # rclpy's warning about a mismatch would be untrue a moment later.
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        raw = choice.kind not in READERS or delivers_raw_images(get_rmw_implementation_identifier())
        self._subscription = self._node.create_subscription(
            self.kinds[choice.kind], choice.topic, self._callback, qos, event_callbacks=quiet, raw=raw
        )

    def read(self, data: Any) -> Any:
        """Return a message that the callback got, as an object with its fields."""
        if not isinstance(data, bytes):
            return data
        kind = self._choice.kind
        return READERS[kind](data) if kind in READERS else deserialize_message(data, self.kinds[kind])

    def disconnect(self) -> None:
        """Stop receiving, so that the publisher stops sending."""
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None
