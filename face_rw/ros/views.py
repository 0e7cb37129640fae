"""What is published for people to look at is drawn only as often, and as large, as they can see."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

from face_rw.ros.node import FaceNode
from face_rw.ros.parameters import Setting

VIEW_RATE = Setting(
    15.0, 'About how many times a second the overlay and the markers are drawn; 0 for every frame.', 0, 1000
)
VIEW_SIZE = Setting(1280, 'The most pixels along a side of image_annotated; 0 for no limit.', 0, 16384)
# A frame that comes this much of a period after the last view is drawn, so that jitter skips none that is due.
_MIN_WAIT = 0.8


def view_step(shape: tuple[int, ...], max_side: int) -> int:
    """Return the least odd step that takes at most ``max_side`` pixels along a side. Odd suits every encoding."""
    return math.ceil(max(shape) / max_side) | 1 if max_side else 1


class ViewTimer:
    """Says which frames are drawn, by the node's ``view_rate``."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._last = -math.inf
        self._drawn_ids: set[int] = set()

    def due(self, ids: Iterable[int]) -> bool:
        """Return whether to draw a frame with these faces. One in which a face has come or gone always is."""
        now = time.monotonic()
        rate = self._node.settings['view_rate']
        ids = set(ids)
        if rate and now - self._last < _MIN_WAIT / rate and ids == self._drawn_ids:
            return False
        self._last = now
        self._drawn_ids = ids
        return True
