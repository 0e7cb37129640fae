"""Writes a MarkerArray as serialised bytes.

rclpy's classes make a Python object of every point. They would take longer for one face's markers than the whole
pipeline takes for its frame, and a tenth of a second for a depth camera's surface.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from visualization_msgs.msg import Marker

from face_rw.core.rotations import quaternion
from face_rw.ros.cdr import Header, Writer
from face_rw.ros.messages import Placement
from face_rw.view.identity import WHITE, Colour

#: The frame of the markers of a camera that names none, so that RViz can still show them.
UNNAMED_FRAME = 'camera_optical_frame'
_NO_TURN = 0, 0, 0, 1
_NO_POSE = 0, 0, 0, *_NO_TURN
# A space's width over the text's height. Left to itself, RViz makes a space most of a metre wide.
_SPACE_WIDTH = 0.5


class Markers:
    """One frame's MarkerArray. Its markers replace the last frame's, and fade if no other follows."""

    _LIFETIME = 1  # seconds
    # An empty texture_resource, texture (header, format, data) and uv_coordinates.
    _NO_TEXTURE = Writer().text('').numbers('iI', 0, 0).text('').text('').numbers('II', 0, 0).body()
    # An empty mesh_resource and mesh_file (filename, data), and mesh_use_embedded_materials.
    _NO_MESH = Writer().text('').text('').numbers('I?', 0, False).body()

    def __init__(self, header: Any) -> None:
        self._header = Writer().header(Header(header.stamp, header.frame_id or UNNAMED_FRAME)).body()
        self._count = bytearray(4)
        self._writer = Writer().raw(self._count)
        self._added = 0
        self._add('', 0, 0, (0, 0, 0), (0, 0, 0), action=Marker.DELETEALL)

    def _add(
        self,
        name: str,
        number: int,
        kind: int,
        scale: Sequence[float],
        bgr: Any,
        points: Any = (),
        pose: Sequence[float] = _NO_POSE,
        text: str = '',
        action: int = Marker.ADD,
        order: np.ndarray | None = None,
    ) -> None:
        per_point = isinstance(bgr, np.ndarray)
        blue, green, red = WHITE if per_point else bgr
        colours: Any = ()
        if per_point:
            colours = np.ones((len(bgr), 4), np.float32)
            colours[:, :3] = bgr[:, ::-1] / 255
        if order is not None:
            points = points.take(order, axis=0)
            colours = colours.take(order, axis=0)
        writer = self._writer.raw(self._header, 4).text(name).numbers('iii', number % (1 << 31), kind, action)
        writer.numbers('ddddddddddffffiI?', *pose, *scale, red / 255, green / 255, blue / 255, 1, self._LIFETIME, 0, 0)
        writer.sequence(points, 'd').sequence(colours, 'f').raw(self._NO_TEXTURE, 4).text(text).raw(self._NO_MESH, 4)
        self._added += 1

    def line(self, name: str, number: int, points: np.ndarray, width: float, bgr: Any) -> None:
        """Add a line through (n, 3) points. Here and below, ``bgr`` is one colour, or an (n, 3) array of them."""
        self._add(name, number, Marker.LINE_STRIP, (width, 0, 0), bgr, points)

    def segments(self, name: str, number: int, ends: np.ndarray, width: float, bgr: Any) -> None:
        """Add a line between each pair of (2 n, 3) points."""
        self._add(name, number, Marker.LINE_LIST, (width, 0, 0), bgr, ends)

    def spheres(self, name: str, number: int, centres: np.ndarray, size: float, bgr: Any) -> None:
        """Add a sphere at each of (n, 3) points, if there is any."""
        if len(centres):
            self._add(name, number, Marker.SPHERE_LIST, (size, size, size), bgr, centres)

    def triangles(
        self, name: str, number: int, points: np.ndarray, bgr: np.ndarray, order: np.ndarray | None = None
    ) -> None:
        """Add a triangle for each three of (n, 3) points, if there is any. They are taken in an ``order`` if given."""
        if len(points):
            self._add(name, number, Marker.TRIANGLE_LIST, (1, 1, 1), bgr, points, order=order)

    def box(self, name: str, number: int, placement: Placement, size: Sequence[float], bgr: Colour) -> None:
        """Add a box."""
        position, rotation = placement
        self._add(name, number, Marker.CUBE, size, bgr, pose=(*position.tolist(), *quaternion(rotation)))

    def cloud(self, name: str, points: np.ndarray, size: float, bgr: Any) -> None:
        """Add a small square at each of (n, 3) points, if there is any."""
        if len(points):
            self._add(name, 0, Marker.POINTS, (size, size, 0), bgr, points)

    def label(self, name: str, number: int, text: str, position: np.ndarray, height: float, bgr: Colour) -> None:
        """Add text that faces the viewer, centred on a position."""
        scale = _SPACE_WIDTH * height, 0, height
        self._add(name, number, Marker.TEXT_VIEW_FACING, scale, bgr, pose=(*position.tolist(), *_NO_TURN), text=text)

    def done(self) -> bytes:
        """Return the message."""
        self._count[:] = self._added.to_bytes(4, 'little')
        return self._writer.done()
