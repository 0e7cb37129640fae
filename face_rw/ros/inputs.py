"""A subscription that follows its publisher: its reliability, its message type, and a compressed twin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.subscription import SubscriptionEventCallbacks

from face_rw.ros.cdr import READERS


def type_name(kind: type) -> str:
    """Return a message class's name as the ROS graph gives it."""
    return f'{kind.__module__.split(".")[0]}/msg/{kind.__name__}'


class Input:
    """One input of a node.

    Best effort loses nearly every large frame under Fast DDS's defaults, and a reliable subscription hears
    nothing from a best-effort publisher. So this is reliable unless a publisher is not.

    ``kinds`` are the message classes that the topic may carry, the usual one first. ``suffix`` names a sibling
    topic of the last kind, which is used when the topic itself has no publisher. With a ``depth`` of 1,
    a node that falls behind gets the newest message. ``callback`` gets each message's bytes, for ``read``.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: list[type],
        callback: Callable[[bytes], None],
        depth: int = 1,
        suffix: str = '',
        latched: bool = False,
    ) -> None:
        self._node, self._callback, self._depth, self._suffix, self._latched = node, callback, depth, suffix, latched
        self.kinds = {type_name(kind): kind for kind in kinds}
        self.topic = self._base = node.resolve_topic_name(topic)
        self.prefer_compressed = False
        self.published = self.best_effort = False
        self._subscription: Any = None
        self._choice: tuple[Any, ...] = ()
        self._kind = type_name(kinds[0])

    def _publishers(self, topic: str) -> list[Any]:
        return [info for info in self._node.get_publishers_info_by_topic(topic) if info.topic_type in self.kinds]

    def connect(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed."""
        topic, publishers = self._base, self._publishers(self._base)
        if (
            self._suffix
            and (self.prefer_compressed or not publishers)
            and (twins := self._publishers(topic + self._suffix))
        ):
            topic, publishers = topic + self._suffix, twins
        self.published = bool(publishers)
        if self._subscription and not publishers:
            return
        kind = publishers[0].topic_type if publishers else next(iter(self.kinds))
        profiles = [info.qos_profile for info in publishers]
        best_effort = any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in profiles)
        latched = (
            self._latched
            and bool(profiles)
            and all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        )
        if self._subscription and self._choice == (topic, kind, best_effort, latched):
            return
        self.disconnect()
        self.topic, self._kind, self.best_effort = topic, kind, best_effort
        self._choice = topic, kind, best_effort, latched
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        # rclpy's warning about a mismatch would be untrue a moment later.
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._subscription = self._node.create_subscription(
            self.kinds[kind], topic, self._callback, qos, event_callbacks=quiet, raw=True
        )

    def read(self, data: bytes) -> Any:
        """Return a message that the callback got, as an object with its fields."""
        return READERS[self._kind](data) if self._kind in READERS else deserialize_message(data, self.kinds[self._kind])

    def disconnect(self) -> None:
        """Stop receiving, so that the publisher stops sending."""
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None
