"""What is published for people to look at is drawn only as often, and as large, as they can see."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from visualization_msgs.msg import MarkerArray

from face_rw.ros import messages
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting

VIEW_RATE = Setting(
    10.0, 'About the most times a second that the overlay and the markers are drawn; 0 for every frame.', 0, 1000
)
VIEW_SIZE = Setting(1280, 'The most pixels along a side of image_annotated; 0 for no limit.', 0, 16384)
#: The bytes a second that a topic of faces may take, and one that changes slowly. Together they suit Wi-Fi.
FACES_BANDWIDTH = 1.0e6
SLOW_BANDWIDTH = 0.6e6
# A frame that comes this much of a period after the last view is drawn, so that jitter skips none that is due.
_MIN_WAIT = 0.8
# However large a view is, the next follows within this many seconds, well before its markers fade.
_MAX_WAIT = 0.5


def view_step(shape: tuple[int, ...], max_side: int) -> int:
    """Return the least odd step that takes at most ``max_side`` pixels along a side. Odd suits every encoding."""
    return math.ceil(max(shape) / max_side) | 1 if max_side else 1


class ViewTimer:
    """Says which frames are drawn, by the node's ``view_rate`` and by a bandwidth in bytes a second."""

    def __init__(self, node: FaceNode, bandwidth: float = math.inf) -> None:
        self._node = node
        self._bandwidth = bandwidth
        #: The bytes of the last view, and when it was drawn.
        self.size = 0
        self.drawn_at = -math.inf
        self._drawn_ids: set[int] = set()

    def due(self, ids: Iterable[int]) -> bool:
        """Return whether to draw a frame with these faces. One in which a face has come or gone always is."""
        now = time.monotonic()
        rate = self._node.settings['view_rate']
        wait = max(_MIN_WAIT / rate, min(self.size / self._bandwidth, _MAX_WAIT)) if rate else 0
        ids = set(ids)
        if now - self.drawn_at < wait and ids == self._drawn_ids:
            return False
        self.drawn_at = now
        self._drawn_ids = ids
        return True


class _View:
    """Some topics that show one thing, which is drawn while any of them has a subscriber."""

    def __init__(self, timer: ViewTimer, *publishers: Any) -> None:
        self.timer = timer
        self._publishers = publishers

    @property
    def wanted(self) -> bool:
        """Whether anyone subscribes."""
        return any(map(wanted, self._publishers))

    def due(self, ids: Iterable[int]) -> bool:
        """Return whether to draw a frame with these faces."""
        return self.wanted and self.timer.due(ids)


class MarkerView(_View):
    """A topic of markers."""

    def __init__(self, node: FaceNode, topic: str, bandwidth: float) -> None:
        self._publisher = node.output(MarkerArray, topic, 2)
        super().__init__(ViewTimer(node, bandwidth), self._publisher)

    def publish(self, markers: bytes) -> None:
        """Publish a serialised MarkerArray."""
        self.timer.size = len(markers)
        self._publisher.publish(markers)


class PictureView(_View):
    """A topic of pictures, and its JPEGs where image_transport looks for them."""

    def __init__(self, node: FaceNode, topic: str, bandwidth: float = math.inf) -> None:
        self._raw = node.output(Image, topic, 2)
        self._compressed = node.output(CompressedImage, f'{node.resolve_topic_name(topic)}/compressed', 2)
        super().__init__(ViewTimer(node, bandwidth), self._raw, self._compressed)

    def publish(self, header: Any, bgr: np.ndarray) -> None:
        """Publish a picture in each form that has a subscriber."""
        self.timer.size = 0
        for publisher, serialise in ((self._raw, messages.image), (self._compressed, messages.jpeg)):
            if wanted(publisher):
                message = serialise(header, bgr)
                self.timer.size += len(message)
                publisher.publish(message)
