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
_EARLIEST = 0.8


def view_step(shape: tuple[int, ...], most: int) -> int:
    """Return the least odd step that takes at most so many pixels along a side. Only odd ones suit every encoding."""
    return math.ceil(max(shape) / most) | 1 if most else 1


class ViewTimer:
    """Says which frames are drawn, by the node's ``view_rate``."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._last = -math.inf
        self._shown: set[int] = set()

    def due(self, ids: Iterable[int]) -> bool:
        """Return whether to draw a frame with these faces. One in which a face has come or gone always is."""
        now, rate, ids = time.monotonic(), self._node.settings['view_rate'], set(ids)
        if rate and now - self._last < _EARLIEST / rate and ids == self._shown:
            return False
        self._last, self._shown = now, ids
        return True
