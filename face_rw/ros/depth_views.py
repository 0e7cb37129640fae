"""What the depth node publishes for people to look at."""

from __future__ import annotations

import math
import time
from typing import Any

from face_rw.fusion.transforms import inverse, moved
from face_rw.person import Person
from face_rw.ros import figures
from face_rw.ros.cards import anchor
from face_rw.ros.node import FaceNode
from face_rw.ros.scenery import Sensor
from face_rw.ros.views import FACES_BANDWIDTH, SLOW_BANDWIDTH, MarkerView, PictureView
from face_rw.view.heads import draw_heads
from face_rw.view.identity import FIRST_HEAD_NUMBER, Numbering
from face_rw.view.solids import Solids
from face_rw.view.surface import Pose

# Seconds of depth for which an image node's first frame is awaited, before the depth camera counts as alone.
_COLOUR_WAIT = 2.0


class DepthViews:
    """The heads, the surface, and the picture of a depth camera that has no colour camera beside it."""

    def __init__(self, node: FaceNode) -> None:
        self._node = node
        self._solids = Solids()
        self._first_frame_at = math.inf
        self._first_number = 1
        #: That of a joined image node takes its place.
        self.numbering = Numbering()
        self.heads = MarkerView(node, 'markers_3d', FACES_BANDWIDTH)
        self._surface = MarkerView(node, 'surface_markers', SLOW_BANDWIDTH)
        self._picture = PictureView(node, 'image_annotated')

    def is_alone(self, has_image_node: bool) -> bool:
        """Return, for a depth frame, whether no colour camera is running or about to."""
        now = time.monotonic()
        self._first_frame_at = min(self._first_frame_at, now)
        awaited = has_image_node and now - self._first_frame_at < _COLOUR_WAIT
        return not (awaited or self._node.pipeline.fusion.has_colour)

    def show(self, header: Any, people: list[Person], in_colour: list[Person], alone: bool) -> None:
        """Draw the pipeline's last depth frame. ``in_colour`` are the people of its last colour frame."""
        pipeline = self._node.pipeline
        view = pipeline.locator.view
        ids = [person.id for person in people]
        if self._surface.due(ids):
            self._surface.publish(figures.surface(header, view, self._poses(people, in_colour)))
        if view is None:
            return
        if not (alone or pipeline.fusion.has_colour):
            # The heads may yet turn out to be faces, which have numbers of their own.
            people = []
        sensor = Sensor.of_view(view)
        depth_only = [person for person in people if person.depth_only]
        depth_only.sort(key=lambda person: sensor.bearing(anchor(person)))
        # An image node in another process gives out the low numbers.
        first = 1 if alone or self._node.joined else FIRST_HEAD_NUMBER
        if first != self._first_number:
            self.numbering = Numbering()
            self._first_number = first
        numbers = self.numbering.assign([person.id for person in depth_only], time.monotonic(), first)
        if self.heads.due(ids):
            self.heads.publish(figures.heads(header, sensor, people, numbers, self._solids, alone))
        if alone and self._picture.due(ids):
            self._picture.publish(header, draw_heads(view, [each.head for each in depth_only if each.head], numbers))

    def _poses(self, people: list[Person], in_colour: list[Person]) -> list[Pose]:
        """Return the poses of all who have a solid face, in the depth input's frame."""
        poses = {person.id: person.head.pose for person in people if person.head and person.head.pose}
        to_colour = self._node.pipeline.depth_to_colour() if in_colour else None
        if to_colour is not None:
            to_depth = inverse(to_colour)
            for placed in (person.placed for person in in_colour if person.placed):
                poses[placed.face.id] = moved(placed.position, to_depth), to_depth[:3, :3] @ placed.rotation
        return list(poses.values())
