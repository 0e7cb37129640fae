"""Reads an MCAP file, whether it is whole, was never closed, or has holes. The format is at https://mcap.dev/spec."""

from __future__ import annotations

import heapq
import io
import itertools
import re
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from face_rw.io.compression import MAX_UNPACKED_BYTES, unpack

_MAGIC = b'\x89MCAP0\r\n'
_SCHEMA = 3
_CHANNEL = 4
_MESSAGE = 5
_CHUNK = 6
_CHUNK_INDEX = 8
_STATISTICS = 11

_RECORD_HEAD = struct.Struct('<BQ')  # opcode, size of the body
_MESSAGE_HEAD = struct.Struct('<H4xQ8x')  # channel, time of recording
_CHUNK_HEAD = struct.Struct('<16xQII')  # unpacked size, CRC, length of the codec's name
_CHUNK_INDEX_HEAD = struct.Struct('<QQQQI')  # first and last time, offset, size, size of the table of channels
_STATISTICS_HEAD = struct.Struct('<42xI')  # size of the table of counts
_CHANNEL_ENTRY = struct.Struct('<HQ')  # a channel, and its count or its offset
_FOOTER = struct.Struct('<9xQ8xI8s')  # where the summary starts, its CRC, the magic

# After a hole, reading goes on at the next thing that starts as a message in CDR does, or as a compressed chunk does.
_RECORD_START = re.compile(
    rb'\x05.{4}\0{4}.{22}\0\x01\0[\0-\x03]|\x06.{4}\0{4}.{20}\0{4}.{4}(?:\x03\0\0\0lz4|\x04\0\0\0zstd)', re.DOTALL
)
_MAX_START_BYTES = 64
_SPAN_BYTES = 1 << 20


class _Record(NamedTuple):
    opcode: int
    body: bytes
    end: int  # where it ends in the file, or where its chunk does


@dataclass
class _Span:
    """A chunk, or a run of records, that is read at once."""

    start: int
    end: int = 0
    first_time: int = 2**64
    last_time: int = 0
    channels: set[int] = field(default_factory=set)


class McapFile:
    """The messages of an open MCAP file. ``on_loss`` is told what is amiss, in words that follow the file's name."""

    def __init__(self, file: BinaryIO, on_loss: Callable[[str], object]) -> None:
        self._file = file
        self._on_loss = on_loss
        self._size = file.seek(0, io.SEEK_END)
        self._schemas: dict[int, str] = {}
        self._topics: dict[int, str] = {}
        self._stated: Counter[int] = Counter()
        self._spans: list[_Span] = []
        self.types: dict[str, str] = {}  #: by topic
        self._is_closed = _read(file, max(self._size - len(_MAGIC), len(_MAGIC)), len(_MAGIC)) == _MAGIC
        if not self._is_closed:
            if not _MAGIC.startswith(_read(file, 0, len(_MAGIC))):
                raise ValueError('it is no MCAP file')
            on_loss('is unfinished or cut off; it was read as far as it goes')
        if not (self._is_closed and self._read_summary()):
            self._scan()
        self.counts: Counter[str] = Counter()  #: by topic: what the file states, or else what it holds
        for channel, topic in self._topics.items():
            self.counts[topic] += self._stated[channel]
        self._spans.sort(key=lambda span: span.first_time)
        #: Nanoseconds from the first message to the last.
        self.duration = max(span.last_time for span in self._spans) - self._spans[0].first_time if self._spans else 0

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, memoryview]]:
        """Give the topic, the time of recording in nanoseconds, and the bytes of some topics' messages, by time."""
        wanted = {channel for channel, topic in self._topics.items() if topic in topics}
        spans = [span for span in self._spans if span.channels & wanted]
        # A file need not be in order of time, so a message waits until no unread span can hold an earlier one.
        waiting: list[tuple[int, int, str, memoryview]] = []
        order = itertools.count()
        for span, following in itertools.zip_longest(spans, spans[1:]):
            for opcode, body, _ in self._records(self._file, span.start, span.end):
                if opcode == _MESSAGE:
                    channel, time = _MESSAGE_HEAD.unpack_from(body)
                    if channel in wanted:
                        data = memoryview(body)[_MESSAGE_HEAD.size :]
                        heapq.heappush(waiting, (time, next(order), self._topics[channel], data))
            while waiting and (following is None or waiting[0][0] <= following.first_time):
                time, _, topic, data = heapq.heappop(waiting)
                yield topic, time, data

    def _read_summary(self) -> bool:
        """Learn the topics, their counts and their chunks from the file's end. Returns whether all are there."""
        footer = self._size - _FOOTER.size
        if footer < len(_MAGIC):
            return False
        start, crc, _ = _FOOTER.unpack(_read(self._file, footer, _FOOTER.size))
        if not 0 < start < footer:
            return False
        # The CRC covers all up to its own four bytes.
        if crc and crc != zlib.crc32(_read(self._file, start, self._size - len(_MAGIC) - 4 - start)):
            return False
        for record in self._records(self._file, start, footer):
            self._learn(record)
        in_chunks = set().union(*(span.channels for span in self._spans))
        return bool(in_chunks) and in_chunks == set(+self._stated) and in_chunks <= set(self._topics)

    def _scan(self) -> None:
        """Learn the same from every record, as the summary is missing, damaged or incomplete."""
        spans = [_Span(len(_MAGIC))]
        found: Counter[int] = Counter()
        end = self._size - len(_MAGIC) if self._is_closed else self._size
        for record in self._records(self._file, len(_MAGIC), end):
            span = spans[-1]
            if record.end > span.end > span.start + _SPAN_BYTES:
                span = _Span(span.end)
                spans.append(span)
            span.end = record.end
            if record.opcode == _MESSAGE:
                channel, time = _MESSAGE_HEAD.unpack_from(record.body)
                found[channel] += 1
                span.channels.add(channel)
                span.first_time = min(span.first_time, time)
                span.last_time = max(span.last_time, time)
            else:
                self._learn(record)
        self._spans = [span for span in spans if span.channels]
        self._stated |= found

    def _learn(self, record: _Record) -> None:
        """Take in what a record says of the file's contents."""
        opcode, body, _ = record
        with suppress(struct.error):
            if opcode == _SCHEMA:
                # Some writers leave out the 'msg' of 'sensor_msgs/msg/Image'.
                name = re.sub(r'^(\w+)/(\w+)$', r'\1/msg/\2', _text(body, 2))
                self._schemas[struct.unpack_from('<H', body)[0]] = name
            elif opcode == _CHANNEL:
                channel, schema, topic_bytes = struct.unpack_from('<HHI', body)
                topic, encoding = _text(body, 4), _text(body, 8 + topic_bytes)
                self._topics[channel] = topic
                self.types[topic] = self._schemas.get(schema, '') if encoding == 'cdr' else encoding
            elif opcode == _STATISTICS:
                (size,) = _STATISTICS_HEAD.unpack_from(body)
                self._stated = Counter(_table(body, _STATISTICS_HEAD.size, size))
            elif opcode == _CHUNK_INDEX:
                first_time, last_time, start, length, size = _CHUNK_INDEX_HEAD.unpack_from(body)
                if channels := set(_table(body, _CHUNK_INDEX_HEAD.size, size)):
                    self._spans.append(_Span(start, min(start + length, self._size), first_time, last_time, channels))

    def _records(self, file: BinaryIO, at: int, end: int) -> Iterator[_Record]:
        """Give the whole records between two places, with those of a chunk in its stead."""
        while at + _RECORD_HEAD.size <= end:
            opcode, size = _RECORD_HEAD.unpack(_read(file, at, _RECORD_HEAD.size))
            start = at + _RECORD_HEAD.size
            if opcode == _CHUNK and file is self._file and _CHUNK_HEAD.size < size <= MAX_UNPACKED_BYTES:
                at = min(start + size, end)
                inner = self._unpacked(start, at)
                for record in self._records(io.BytesIO(inner), 0, len(inner)):
                    yield _Record(record.opcode, record.body, at)
            elif opcode and start + size <= end and (opcode != _MESSAGE or size >= _MESSAGE_HEAD.size):
                at = start + size
                yield _Record(opcode, _read(file, start, size), at)
            else:
                at = _next_record(file, at + 1, end)
                self._report_damage()

    def _unpacked(self, start: int, end: int) -> bytes:
        """Return the records of the chunk between two places; of one that is cut off, as many as it has."""
        try:
            size, crc, name_bytes = _CHUNK_HEAD.unpack(_read(self._file, start, _CHUNK_HEAD.size))
            # The codec's name and the records' length stand between.
            start += _CHUNK_HEAD.size + name_bytes + 8
            records = _read(self._file, start, max(end - start, 0))
            if name_bytes:
                records = unpack(records, size)
        except (ValueError, struct.error):
            self._report_damage()
            return b''
        if len(records) != size or (crc and crc != zlib.crc32(records)):
            self._report_damage()
        return records

    def _report_damage(self) -> None:
        # A file that was not closed has been reported, and usually ends in the middle of a record.
        if self._is_closed:
            self._on_loss('is damaged; what is left of it was read')


def _read(file: BinaryIO, at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)


def _text(body: bytes, at: int) -> str:
    (size,) = struct.unpack_from('<I', body, at)
    return body[at + 4 : at + 4 + size].decode(errors='replace')


def _table(body: bytes, at: int, size: int) -> dict[int, int]:
    """Return a record's number for each channel."""
    return dict(_CHANNEL_ENTRY.iter_unpack(body[at : at + size]))


def _next_record(file: BinaryIO, at: int, end: int) -> int:
    """Return the first place from ``at`` on where a record seems to start, or ``end``."""
    for start in range(at, end, _SPAN_BYTES):
        if found := _RECORD_START.search(_read(file, start, min(_SPAN_BYTES + _MAX_START_BYTES, end - start))):
            return start + found.start()
    return end
