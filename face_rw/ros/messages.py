"""Writes outgoing messages as the serialised bytes that a publisher takes. A header is any object with its fields."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from face_rw.core.rotations import quaternion
from face_rw.io.cloud_messages import DATATYPES
from face_rw.ros.cdr import Header, Writer, stamped

#: A position in metres and a (3, 3) rotation.
Placement = tuple[np.ndarray, np.ndarray]
#: The frame of the markers of a camera that names none, so that RViz can still show them.
UNNAMED_FRAME = 'camera_optical_frame'
_ENCODINGS = {('u1', 1): 'mono8', ('u1', 3): 'bgr8', ('u2', 1): '16UC1'}


class Link(NamedTuple):
    """One transform of TF."""

    parent: str
    child: str
    placement: Placement  #: of the child in the parent


def _placed(writer: Writer, placement: Placement) -> Writer:
    return writer.numbers('ddddddd', *placement[0].tolist(), *quaternion(placement[1]))


@lru_cache(maxsize=256)
def _layout(frame_id: str, row: np.dtype, count: int) -> bytes:
    """Return what a PointCloud2 of so many records has between its stamp and its data."""
    fields: Any = row.fields
    writer = Writer().text(frame_id).numbers('III', 1, count, len(fields))
    for name, (kind, offset) in fields.items():
        writer.text(name).numbers('IB', offset, DATATYPES.index(kind.base.str[1:]) + 1)
        writer.numbers('I', kind.itemsize // kind.base.itemsize)
    return writer.numbers('?', False).numbers('III', row.itemsize, *[count * row.itemsize] * 2).body()


def table(header: Any, rows: np.ndarray) -> bytes:
    """Return records as a PointCloud2. Only one of points is marked dense: the others may hold NaN."""
    dense = 'x' in (rows.dtype.names or ())
    return stamped(header.stamp, _layout(header.frame_id, rows.dtype, len(rows)), rows.tobytes(), bytes([dense]))


def image(header: Any, pixels: np.ndarray) -> bytes:
    """Return uint8 BGR or grey, or uint16 depth, as an Image."""
    height, width = pixels.shape[:2]
    encoding = _ENCODINGS[pixels.dtype.str[1:], pixels.size // (height * width)]
    writer = Writer().header(header).numbers('II', height, width).text(encoding).numbers('B', 0)
    return writer.numbers('II', pixels.nbytes // height, pixels.nbytes).array(pixels, pixels.dtype.char).done()


def point(header: Any, xyz: np.ndarray) -> bytes:
    """Return (3,) metres as a PointStamped."""
    return Writer().header(header).array(xyz, 'd').done()


def pose(header: Any, placement: Placement) -> bytes:
    """Return a placement as a PoseStamped."""
    return _placed(Writer().header(header), placement).done()


@cache
def _names(names: tuple[str, ...]) -> bytes:
    return Writer().texts(names).body()


def joint_state(header: Any, names: tuple[str, ...], positions: Sequence[float]) -> bytes:
    """Return named values as a JointState with no velocities and no efforts."""
    return Writer().header(header).raw(_names(names), 4).sequence(positions, 'd').numbers('II', 0, 0).done()


def transforms(stamp: Any, links: Iterable[Link]) -> bytes:
    """Return links as a TFMessage."""
    links = list(links)
    writer = Writer().numbers('I', len(links))
    for link in links:
        _placed(writer.numbers('iI', stamp.sec, stamp.nanosec).text(link.parent).text(link.child), link.placement)
    return writer.done()


class Markers:
    """One frame's MarkerArray. Its markers replace the last frame's, and fade if no other follows."""

    _SPHERE_LIST, _LINE_STRIP, _LINE_LIST, _POINTS, _TEXT = 7, 4, 5, 8, 9
    _ADD, _DELETE_ALL = 0, 3
    _LIFETIME = 1  # seconds
    # An empty texture_resource, texture (header, format, data) and uv_coordinates.
    _NO_TEXTURE = Writer().text('').numbers('iI', 0, 0).text('').text('').numbers('II', 0, 0).body()
    # An empty mesh_resource and mesh_file (filename, data), and mesh_use_embedded_materials.
    _NO_MESH = Writer().text('').text('').numbers('I?', 0, False).body()

    def __init__(self, header: Any) -> None:
        self._header = Writer().header(Header(header.stamp, header.frame_id or UNNAMED_FRAME)).body()
        self._count = bytearray(4)
        self._writer, self._added = Writer().raw(self._count), 0
        self._add('', 0, 0, (0, 0, 0), (0, 0, 0), action=self._DELETE_ALL)

    def _add(
        self,
        name: str,
        number: int,
        kind: int,
        scale: Sequence[float],
        bgr: Any,
        points: Any = (),
        position: Sequence[float] = (0, 0, 0),
        text: str = '',
        alpha: float = 1.0,
        action: int = _ADD,
    ) -> None:
        each = isinstance(bgr, np.ndarray)
        blue, green, red = (255, 255, 255) if each else bgr
        writer = self._writer.raw(self._header, 4).text(name).numbers('iii', number % (1 << 31), kind, action)
        pose_and_scale, colour = (*position, 0, 0, 0, 1, *scale), (red / 255, green / 255, blue / 255, alpha)
        writer.numbers('d' * 10 + 'ffffiI?', *pose_and_scale, *colour, self._LIFETIME, 0, False).sequence(points, 'd')
        colours: Any = ()
        if each:
            colours = np.full((len(bgr), 4), alpha, np.float32)
            colours[:, :3] = bgr[:, ::-1] / np.float32(255)
        writer.sequence(colours, 'f').raw(self._NO_TEXTURE, 4).text(text).raw(self._NO_MESH, 4)
        self._added += 1

    def line(self, name: str, number: int, points: np.ndarray, width: float, bgr: Any) -> None:
        """Add a line through (n, 3) points. Here and below, ``bgr`` is one colour, or an (n, 3) array of them."""
        self._add(name, number, self._LINE_STRIP, (width, 0, 0), bgr, points)

    def segments(self, name: str, number: int, ends: np.ndarray, width: float, bgr: Any) -> None:
        """Add a line between each pair of (2 n, 3) points."""
        self._add(name, number, self._LINE_LIST, (width, 0, 0), bgr, ends)

    def spheres(self, name: str, number: int, centres: np.ndarray, size: float, bgr: Any) -> None:
        """Add a sphere at each of (n, 3) points, if there is any."""
        if len(centres):
            self._add(name, number, self._SPHERE_LIST, (size, size, size), bgr, centres)

    def cloud(self, name: str, points: np.ndarray, size: float, bgr: Any, alpha: float = 1.0) -> None:
        """Add a small square at each of (n, 3) points, if there is any."""
        if len(points):
            self._add(name, 0, self._POINTS, (size, size, 0), bgr, points, alpha=alpha)

    def label(self, name: str, number: int, text: str, position: np.ndarray, height: float) -> None:
        """Add white text that faces the viewer."""
        self._add(name, number, self._TEXT, (0, 0, height), (255, 255, 255), position=position.tolist(), text=text)

    def done(self) -> bytes:
        """Return the message."""
        self._count[:] = self._added.to_bytes(4, 'little')
        return self._writer.done()
