"""Reads an MCAP file that was never closed, and so has no index: record by record, as far as it goes."""

from __future__ import annotations

import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

_MAGIC = b'\x89MCAP0\r\n'
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6
_MOST_CHUNK_BYTES = 2 << 30


def is_unfinished(path: Path) -> bool:
    """Return whether a file starts as MCAP does, but does not end so."""
    with path.open('rb') as file:
        start, size = file.read(len(_MAGIC)), file.seek(0, 2)
        file.seek(max(size - len(_MAGIC), len(_MAGIC)))
        return _MAGIC.startswith(start) and file.read() != _MAGIC


def _text(body: bytes, at: int) -> tuple[str, int]:
    """Return the string at a place in a record, and the place after it."""
    end = at + 4 + struct.unpack_from('<I', body, at)[0]
    return body[at + 4 : end].decode(), end


def _records(file: BinaryIO, end: int) -> Iterator[tuple[int, bytes]]:
    """Give the kind and body of each whole record, with those of a chunk in its place."""
    from rosbags.rosbag2.storage_mcap import DECOMPRESSORS

    # A power cut may leave zeros, and no record is of kind 0.
    while len(head := file.read(9)) == 9 and head[0]:
        kind, size = struct.unpack('<BQ', head)
        body = file.read(min(size, end - file.tell(), _MOST_CHUNK_BYTES))
        if kind != _CHUNK:
            if len(body) == size:
                yield kind, body
        elif len(body) >= 40:
            (unpacked,), (compression, at) = struct.unpack_from('<Q', body, 16), _text(body, 28)
            if compression and (len(body) < size or unpacked > _MOST_CHUNK_BYTES):
                return
            try:
                inner = DECOMPRESSORS[compression](body[at + 8 :], unpacked)
            except Exception:  # noqa: BLE001 - each codec has errors of its own, and the file ends here either way
                return
            yield from _records(io.BytesIO(inner), len(inner))


class UnfinishedMcap:
    """The messages of such a file, in the order in which they were written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._topics: dict[int, str] = {}
        self.types: dict[str, str] = {}  #: by topic
        self.counts: Counter[str] = Counter()  #: by topic
        schemas, times = {}, []
        for kind, body in self._all():
            if kind == _SCHEMA:
                schemas[body[:2]] = _text(body, 2)[0]
            elif kind == _CHANNEL:
                topic = self._topics[struct.unpack_from('<H', body)[0]] = _text(body, 4)[0]
                self.types[topic] = schemas.get(body[2:4], '')
            elif kind == _MESSAGE:
                channel, _, time = struct.unpack_from('<HIQ', body)
                self.counts[self._topics.get(channel, '')] += 1
                times.append(time)
        self.duration = max(times, default=0) - min(times, default=0)  #: nanoseconds

    def _all(self) -> Iterator[tuple[int, bytes]]:
        with self._path.open('rb') as file:
            file.seek(len(_MAGIC))
            yield from _records(file, self._path.stat().st_size)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Give the topic, the time of recording in nanoseconds, and the bytes of each message of some topics."""
        for kind, body in self._all():
            if kind == _MESSAGE:
                channel, _, time = struct.unpack_from('<HIQ', body)
                if self._topics.get(channel) in topics:
                    yield self._topics[channel], time, body[22:]
