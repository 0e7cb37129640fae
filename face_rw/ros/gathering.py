"""Puts a frame together again from the image node's tables, which arrive on nine topics in any order."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from face_rw.core.scheme import PARTS

#: The tables that go with a frame's landmarks.
COMPANIONS = *(f'parts/{part}' for part in PARTS), 'appearance'
#: The messages of a topic that may queue up.
QUEUE = 1000
# Seconds for which landmarks wait for their companions.
_MAX_WAIT = 0.1


class _Waiting(NamedTuple):
    landmarks: Any
    since: float


class Gatherer:
    """Calls ``deliver`` with each ``landmarks`` message, in order, and its companions by their topics.

    It waits only for the companions of which ``is_published`` says so.
    """

    def __init__(self, is_published: Callable[[str], bool], deliver: Callable[[Any, dict[str, Any]], None]) -> None:
        self._is_published = is_published
        self._deliver = deliver
        self._waiting: deque[_Waiting] = deque()
        self._queues: dict[str, deque[Any]] = {topic: deque(maxlen=QUEUE) for topic in COMPANIONS}

    def add_landmarks(self, message: Any) -> None:
        """Take a frame's landmarks."""
        self._waiting.append(_Waiting(message, time.monotonic()))
        self.release(give_up=True)

    def add_companion(self, topic: str, message: Any) -> None:
        """Take another of a frame's tables."""
        self._queues[topic].append(message)
        self.release(give_up=False)

    def clear(self) -> None:
        """Drop all that waits."""
        for queue in (self._waiting, *self._queues.values()):
            queue.clear()

    def release(self, give_up: bool) -> None:
        """Deliver the waiting landmarks as far as their companions are here or, with ``give_up``, overdue."""
        while self._waiting:
            landmarks, since = self._waiting[0]
            places = {topic: self._place(queue, landmarks.header.stamp) for topic, queue in self._queues.items()}
            lacking = any(place is None and self._is_published(topic) for topic, place in places.items())
            if lacking and not (give_up and time.monotonic() - since > _MAX_WAIT):
                return
            self._waiting.popleft()
            companions = {}
            for topic, place in places.items():
                # Older tables, whose landmarks never came, are dropped on the way.
                for _ in range(0 if place is None else place + 1):
                    companions[topic] = self._queues[topic].popleft()
            self._deliver(landmarks, companions)

    def _place(self, queue: deque[Any], stamp: Any) -> int | None:
        """Return where in a companion's queue the message for the oldest waiting landmarks is."""
        matches = [k for k, message in enumerate(queue) if message.header.stamp == stamp]
        # Some drivers give every frame one stamp. Then the newest tables belong to the waiting landmarks.
        return matches[max(len(matches) - len(self._waiting), 0)] if matches else None
