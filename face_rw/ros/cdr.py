"""CDR, the form in which every ROS 2 middleware sends messages.

rclpy makes a Python object of each point and field, and copies an image twice on its way in or out. It also takes and
gives serialised bytes, so the bulky messages are written and read here: images, clouds, tables and markers.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

# The preamble of little-endian CDR. Each value is then aligned to its own size, counted from the preamble's end.
_LITTLE_ENDIAN = b'\0\1\0\0'
#: Where a message that starts with a header goes on after its stamp.
AFTER_STAMP = len(_LITTLE_ENDIAN) + 8
_STAMP = struct.Struct('<iI')
# Enough for all the tables that one process reads.
_LAYOUTS_KEPT = 24
_SIZES = {'?': 1, 'B': 1, 'i': 4, 'I': 4, 'f': 4, 'd': 8}


class Stamp(NamedTuple):
    """A ``builtin_interfaces/Time``."""

    sec: int
    nanosec: int


class Header(NamedTuple):
    """A ``std_msgs/Header``."""

    stamp: Stamp
    frame_id: str


class PointField(NamedTuple):
    """A ``sensor_msgs/PointField``."""

    name: str
    offset: int
    datatype: int
    count: int  # type: ignore[assignment]


def stamped(stamp: Any, *pieces: Any) -> bytes:
    """Return a message that starts with a header, given all of it that follows the stamp."""
    return b''.join((_LITTLE_ENDIAN, _STAMP.pack(stamp.sec, stamp.nanosec), *pieces))


class Writer:
    """Serialises a message's fields in their order. Each method returns the writer."""

    def __init__(self) -> None:
        self._pieces: list[Any] = [_LITTLE_ENDIAN]
        self._size = 0

    def raw(self, data: Any, alignment: int = 1) -> Writer:
        """Add bytes, or a flat view of them, which must not change before ``done``."""
        if padding := -self._size % alignment:
            self._pieces.append(bytes(padding))
        self._pieces.append(data)
        self._size += padding + len(data)
        return self

    def numbers(self, codes: str, *values: Any) -> Writer:
        """Add numbers by their ``struct`` codes. None may be wider than the one before it."""
        return self.raw(struct.pack('<' + codes, *values), _SIZES[codes[0]])

    def text(self, text: str) -> Writer:
        """Add a string."""
        encoded = text.encode()
        return self.raw(struct.pack('<I', len(encoded) + 1) + encoded + b'\0', 4)

    def header(self, header: Any) -> Writer:
        """Add a header."""
        return self.numbers('iI', header.stamp.sec, header.stamp.nanosec).text(header.frame_id)

    def array(self, values: Any, code: str) -> Writer:
        """Add an array of a fixed length, as numbers of one ``struct`` code."""
        flat = np.ascontiguousarray(values, '<' + code).reshape(-1)
        return self.raw(flat.view(np.uint8).data, flat.itemsize) if flat.size else self

    def sequence(self, values: Any, code: str) -> Writer:
        """Add a sequence with an element for each row, such as a point for each of (n, 3)."""
        self.numbers('I', len(values))
        return self.array(values, code) if len(values) else self

    def body(self) -> bytes:
        """Return what has been written, without the preamble, for ``raw`` to add to other messages."""
        return b''.join(self._pieces[1:])

    def done(self) -> bytes:
        """Return the message, as a publisher takes it."""
        return b''.join(self._pieces)


class Reader:
    """Reads a serialised message's fields in their order."""

    def __init__(self, data: bytes) -> None:
        if data[:2] not in (b'\0\0', b'\0\1'):
            raise ValueError(f'the message is not plain CDR: it starts with {data[:4].hex()}')
        self._data = memoryview(data)
        self._order = '<' if data[1] else '>'
        self.at = len(_LITTLE_ENDIAN)  #: where the next field starts, but for its padding

    def _take(self, size: int, alignment: int = 1) -> memoryview:
        start = self.at + (len(_LITTLE_ENDIAN) - self.at) % alignment
        self.at = start + size
        if self.at > len(self._data):
            raise ValueError(f'the message is cut short at {len(self._data)} bytes')
        return self._data[start : self.at]

    def number(self, code: str = 'I') -> Any:
        """Read a number by its ``struct`` code."""
        return struct.unpack(self._order + code, self._take(_SIZES[code], _SIZES[code]))[0]

    def octets(self) -> memoryview:
        """Read a sequence of bytes, without copying them."""
        return self._take(self.number())

    def text(self) -> str:
        """Read a string."""
        return str(self.octets()[:-1], 'utf-8', 'replace')

    def header(self) -> Header:
        """Read a header."""
        return Header(Stamp(self.number('i'), self.number()), self.text())

    def fields(self) -> tuple[PointField, ...]:
        """Read a cloud's fields."""
        count = self.number()
        return tuple(PointField(self.text(), self.number(), self.number('B'), self.number()) for _ in range(count))


class _Layout(NamedTuple):
    """All of a message between its stamp and its data."""

    serialised: bytes
    frame_id: str
    fields: dict[str, Any]
    data: slice


class _BulkReader:
    """Reads a type of message that is a header, some fields, and ``data``, into an object with those attributes.

    A topic repeats all but the stamp and the data with every message, so the latest layouts are remembered.
    """

    def __init__(self, **fields: Callable[[Reader], Any]) -> None:
        self._fields = fields
        self._known: deque[_Layout] = deque(maxlen=_LAYOUTS_KEPT)

    def __call__(self, data: bytes) -> SimpleNamespace:
        for layout in self._known if data.startswith(_LITTLE_ENDIAN[:2]) else ():
            if data.startswith(layout.serialised, AFTER_STAMP) and len(data) >= layout.data.stop:
                header = Header(Stamp(*_STAMP.unpack_from(data, len(_LITTLE_ENDIAN))), layout.frame_id)
                return SimpleNamespace(header=header, data=memoryview(data)[layout.data], **layout.fields)
        read = Reader(data)
        header = read.header()
        fields = {name: how(read) for name, how in self._fields.items()}
        octets = read.octets()
        start = read.at - len(octets)
        if data.startswith(_LITTLE_ENDIAN[:2]):
            self._known.appendleft(_Layout(data[AFTER_STAMP:start], header.frame_id, fields, slice(start, read.at)))
        return SimpleNamespace(header=header, data=octets, **fields)


#: For each bulky type, what turns its bytes into an object with its fields.
READERS = {
    'sensor_msgs/msg/Image': _BulkReader(
        height=Reader.number,
        width=Reader.number,
        encoding=Reader.text,
        is_bigendian=lambda read: read.number('B'),
        step=Reader.number,
    ),
    'sensor_msgs/msg/CompressedImage': _BulkReader(format=Reader.text),
    'sensor_msgs/msg/PointCloud2': _BulkReader(
        height=Reader.number,
        width=Reader.number,
        fields=Reader.fields,
        is_bigendian=lambda read: read.number('?'),
        point_step=Reader.number,
        row_step=Reader.number,
    ),
}
