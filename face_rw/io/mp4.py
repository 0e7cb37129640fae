"""Counts the frames that the index of an MP4 or a QuickTime file promises (ISO/IEC 14496-12)."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

# Four days at 60 Hz. An index that states more is not expanded.
_MAX_SAMPLES = 20_000_000


class Box(NamedTuple):
    """A part of the file, which holds data or further boxes."""

    kind: bytes
    start: int  #: of its contents
    end: int


def boxes(file: BinaryIO, parent: Box) -> Iterator[Box]:
    """Give the boxes in a box, up to the first thing that is none. The last may end beyond its parent."""
    at = parent.start
    while at + 8 <= parent.end:
        file.seek(at)
        size, kind, long_size = struct.unpack('>I4sQ', file.read(16).ljust(16, b'\0'))
        start = at + 8
        if size == 1:
            size = long_size
            start += 8
        elif size == 0:
            size = parent.end - at
        if at + size < start or not kind.replace(b' ', b'').isalnum():
            return
        at += size
        yield Box(kind, start, at)


def stated_frames(file: BinaryIO, whole: Box) -> int:
    """Return the least number of frames that the first video track shows; 0 if its index cannot be read."""
    try:
        tracks = _find(file, whole, b'moov', b'trak')
        track = next(each for each in tracks if _contents(file, each, b'mdia', b'hdlr')[8:12] == b'vide')
        return _shown_samples(file, whole, track) + _samples_in_fragments(file, whole, track)
    except (StopIteration, IndexError, ValueError, ZeroDivisionError, struct.error):
        return 0


def _find(file: BinaryIO, parent: Box, *path: bytes) -> Iterator[Box]:
    """Give the whole boxes at a path of kinds below a box."""
    for box in boxes(file, parent):
        if box.kind == path[0] and box.end <= parent.end:
            yield from _find(file, box, *path[1:]) if path[1:] else [box]


def _contents(file: BinaryIO, parent: Box, *path: bytes) -> bytes:
    """Return the contents of the first box at a path, or nothing."""
    for box in _find(file, parent, *path):
        file.seek(box.start)
        return file.read(box.end - box.start)
    return b''


def _after_dates(header: bytes) -> int:
    """Return the number that follows a header's two dates: its time scale, or a track's id."""
    version = header[0]
    return struct.unpack_from('>I', header, 20 if version else 12)[0]


def _rows(table: bytes, row: str) -> np.ndarray:
    """Return the rows that follow a table's version and count."""
    return np.frombuffer(table, row, int.from_bytes(table[4:8], 'big'), min(len(table), 8))


def _expanded(table: bytes) -> np.ndarray:
    """Return each sample's value, of a table whose rows are a count of samples and their value."""
    counts, values = _rows(table, '>2i4').astype(np.int64).T
    if counts.sum() > _MAX_SAMPLES:
        raise ValueError('the index is too long')
    return np.repeat(values, counts)


def _shown_samples(file: BinaryIO, whole: Box, track: Box) -> int:
    """Return the samples of a track that its edits show. A trim without encoding again keeps more, to decode them."""
    durations, offsets, keys = (
        _contents(file, track, b'mdia', b'minf', b'stbl', kind) for kind in (b'stts', b'ctts', b'stss')
    )
    steps = _expanded(durations)
    if not len(steps):
        return 0
    times = np.cumsum(steps) - steps
    if offsets:
        times += _expanded(offsets)
    # What is shown before the first key frame cannot be decoded.
    first_key = _rows(keys, '>u4')[0] - 1 if keys else 0
    times = np.sort(times[times >= times[first_key]])
    edits = _contents(file, track, b'edts', b'elst')
    if not edits:
        return len(times)
    track_rate = _after_dates(_contents(file, track, b'mdia', b'mdhd'))
    movie_rate = _after_dates(_contents(file, whole, b'moov', b'mvhd'))
    shown = 0
    for duration, start, _ in _rows(edits, '>u8,>i8,>i4' if edits[0] else '>u4,>i4,>i4').tolist():
        # An edit that starts at -1 is a pause. The last tick is left out, as decoders round it either way.
        if start >= 0 and duration:
            first, last = np.searchsorted(times, [start, start + (duration - 1) * track_rate / movie_rate])
            shown += int(last - first)
    return shown


def _samples_in_fragments(file: BinaryIO, whole: Box, track: Box) -> int:
    track_id = _after_dates(_contents(file, track, b'tkhd'))
    count = 0
    for fragment in _find(file, whole, b'moof', b'traf'):
        if int.from_bytes(_contents(file, fragment, b'tfhd')[4:8], 'big') == track_id:
            for run in _find(file, fragment, b'trun'):
                file.seek(run.start + 4)
                count += int.from_bytes(file.read(4), 'big')
    return count
