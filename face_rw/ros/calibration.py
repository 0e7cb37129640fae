"""A node's ``camera_info`` input."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo

from face_rw.core.camera import Intrinsics, is_rectified
from face_rw.ros.cdr import AFTER_STAMP
from face_rw.ros.inputs import Input
from face_rw.ros.node import FaceNode

# Seconds by which the first camera_info may follow the first image, as each is discovered on its own.
_MAX_DELAY = 2.0


class Calibration:
    """The intrinsics of the images on an input, or without one, of those that the image node reads.

    ``on_change`` is called when a different camera_info arrives.
    """

    def __init__(
        self, node: FaceNode, topic: str, images: Input | None, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self._node = node
        self._images = images
        self._on_change = on_change
        self.input = node.listen(topic, [CameraInfo], self._hear, raw=True, depth=5, latched=True)
        self._content = b''
        self._info: Any = None
        self._known: dict[tuple[int, ...], Intrinsics] = {}
        self._first_asked = math.inf

    @property
    def topic(self) -> str:
        """Where camera_info is awaited."""
        return self.input.topic

    @property
    def frame_id(self) -> str:
        """The camera's optical frame, or '' before any camera_info."""
        return '' if self._info is None else self._info.header.frame_id

    @property
    def shape(self) -> tuple[int, int] | None:
        """The height and width of the images that camera_info describes, or None before any has."""
        info = self._info
        if info is None or not (info.height and info.width):
            return None
        height = (info.roi.height or info.height) // (info.binning_y or 1)
        return height, (info.roi.width or info.width) // (info.binning_x or 1)

    @property
    def overdue(self) -> bool:
        """Whether images have come for a while, and no camera_info has."""
        return self._info is None and time.monotonic() - self._first_asked > _MAX_DELAY

    def _hear(self, data: bytes) -> None:
        if self._images:
            self._node.infos += 1
        # Drivers repeat it with every frame.
        if data[AFTER_STAMP:] != self._content:
            self._info = self.input.read(data)
            self._content = data[AFTER_STAMP:]
            self._known = {}
            self._on_change()

    def intrinsics(self, shape: tuple[int, ...]) -> Intrinsics | None:
        """Return those of an image of this shape, or None before any camera_info. Raises ValueError for a wrong one."""
        if self._info is None:
            self._first_asked = min(self._first_asked, time.monotonic())
            return None
        if shape not in self._known:
            topic = self._images.topic if self._images else self._node.resolve_topic_name('image')
            self._known = {shape: Intrinsics.from_camera_info(self._info, shape, is_rectified(topic))}
        return self._known[shape]
