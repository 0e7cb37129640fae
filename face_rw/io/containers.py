"""Finds out from a video file's own structure whether part of it is missing, which OpenCV does not tell.

Most containers are a chain of units, each of which states its length. A hole or an early end breaks the chain.
"""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from face_rw.io import jpeg, mp4

CUT_OFF = 'cut off'
DAMAGED = 'damaged'
# Enough of a unit to tell its length.
_HEAD_BYTES = 256
_MP4_FIRST_BOXES = b'ftyp', b'moov', b'mdat', b'wide', b'free', b'skip', b'styp'
_EBML_SEGMENT = b'\x18\x53\x80\x67'
_EBML_CLUSTER = b'\x1f\x43\xb6\x75'
_START_CODE = b'\0\0\1'
_PACK_START = _START_CODE + b'\xba'
_PADDING_OR_END = re.compile(_START_CODE + b'[\xbe\xb9]')
_SECTOR_BYTES = 2048
_VIDEO_CD_SECTOR_BYTES = 2324
# A writer may fill up its last sector with zeros.
_MAX_PADDING_BYTES = 4096
_REVERSED_BITS = bytes(int(f'{byte:08b}'[::-1], 2) for byte in range(256))
_ASF_HEADER = bytes.fromhex('3026b2758e66cf11')
_ASF_PROPERTIES = bytes.fromhex('a1dcab8c47a9cf11')
# A transport stream's packets: plain, with Blu-ray's time before each, and with error correction after each.
_TRANSPORT_PACKET_BYTES = 188, 192, 204
_SYNC_BYTE = 0x47
_NULL_STREAM = 0x1FFF
_BLOCK_BYTES = 1 << 22


class Structure(NamedTuple):
    """What a video file says of itself."""

    flaw: str = ''  #: ``CUT_OFF``, ``DAMAGED``, or nothing
    min_frames: int = 0  #: the frames that its index promises
    #: Whether a gap in its times means lost frames. Usually it does not: cameras drop frames, and rates vary.
    gaps_are_losses: bool = False


def examine(path: Path) -> Structure:
    """Return a video file's structure. In a format that is not known here, nothing is found amiss."""
    size = path.stat().st_size
    with path.open('rb') as file:
        head = file.read(1024)
        if head[4:8] in _MP4_FIRST_BOXES:
            return _mp4(file, size)
        if head.startswith(b'\x1a\x45\xdf\xa3'):
            return Structure(_matroska(file, size))
        if head.startswith(b'RIFF'):
            return Structure(_avi(file, size))
        if head.startswith(b'FLV'):
            return Structure(_chain(file, int.from_bytes(head[5:9], 'big') + 4, size, _flv_tag))
        if head.startswith(b'OggS'):
            return Structure(_ogg(file))
        if head.startswith(b'GIF8'):
            return Structure(_gif(file))
        if head.startswith(_ASF_HEADER):
            return Structure(_asf(file, size))
        if head.startswith(_PACK_START):
            return Structure(_program_stream(file, size))
        for step in _TRANSPORT_PACKET_BYTES:
            for first in range(step):
                if head[first::step][:5] == bytes([_SYNC_BYTE] * 5):
                    return _transport_stream(file, first, step)
        if head.startswith((_START_CODE, b'\0' + _START_CODE)):
            return Structure(_bare_stream(file))
        if head.startswith(jpeg.START) and jpeg.END not in _tail(file, size, _BLOCK_BYTES).rpartition(jpeg.START)[2]:
            return Structure(CUT_OFF)
    return Structure()


def _read(file: BinaryIO, at: int, size: int = _HEAD_BYTES) -> bytes:
    """Return some bytes, with zeros for those beyond the file's end."""
    file.seek(at)
    return file.read(size).ljust(size, b'\0')


def _tail(file: BinaryIO, size: int, count: int) -> bytes:
    file.seek(max(size - count, 0))
    return file.read()


def _chain(file: BinaryIO, at: int, end: int, length_of: Callable[[bytes], int], padding: int = 0) -> str:
    """Return the flaw in a chain of units, which may stop ``padding`` bytes before its end.

    ``length_of`` gives the length for a unit's start, and 0 for other bytes.
    """
    while at < end - padding:
        length = length_of(_read(file, at))
        if not length:
            return DAMAGED
        at += length
    return CUT_OFF if at > end else ''


def _mp4(file: BinaryIO, size: int) -> Structure:
    whole = mp4.Box(b'', 0, size)
    boxes = list(mp4.boxes(file, whole))
    kinds = {box.kind for box in boxes}
    flaw = ''
    if b'moov' not in kinds or (boxes[-1].end > size and boxes[-1].kind in (b'moov', b'moof', b'mdat')):
        flaw = CUT_OFF
    elif b'moof' in kinds and boxes[-1].end != size:
        # Without fragments the index counts all frames, and phones append data of their own.
        flaw = DAMAGED
    return Structure(flaw, mp4.stated_frames(file, whole))


def _ebml_head(head: bytes) -> tuple[int, int | None]:
    """Return the length of an EBML element's id and size, or 0 for other bytes, and the size if it is stated."""
    # The first set bit of each number tells its length.
    id_bytes = 9 - head[0].bit_length()
    size_bytes = 9 - head[id_bytes].bit_length()
    if id_bytes > 4 or size_bytes > 8:
        return 0, None
    unknown = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(head[id_bytes : id_bytes + size_bytes], 'big') & unknown
    return id_bytes + size_bytes, None if size == unknown else size


def _ebml_element(head: bytes) -> int:
    length, size = _ebml_head(head)
    # The chain leads through the elements that hold the frames, and not over them.
    return length if head.startswith((_EBML_SEGMENT, _EBML_CLUSTER)) else length + (size or 0)


def _matroska(file: BinaryIO, size: int) -> str:
    segment = _ebml_element(_read(file, 0))
    if segment > size:
        return DAMAGED
    head = _read(file, segment)
    length, stated = _ebml_head(head)
    # A live recording states no size.
    end = segment + length + stated if stated and head.startswith(_EBML_SEGMENT) else size
    return CUT_OFF if end > size else _chain(file, segment, end, _ebml_element)


def _riff_chunk(head: bytes) -> int:
    kind, size = struct.unpack_from('<4sI', head)
    if kind in (b'RIFF', b'LIST'):
        return 12 if head[8:12] in (b'AVI ', b'AVIX', b'movi', b'rec ') else 8 + size + size % 2
    return 8 + size + size % 2 if kind.replace(b' ', b'').isalnum() else 0


def _avi(file: BinaryIO, size: int) -> str:
    # A long file has several RIFF parts, and cameras leave padding after the last.
    end = 0
    while (head := _read(file, end)).startswith(b'RIFF'):
        stated = int.from_bytes(head[4:8], 'little')
        # A file that was written to a pipe states no size.
        end = size if stated in (0, 0xFFFFFFFF) else end + 8 + stated
    # Some writers leave out the byte that pads the last chunk.
    return CUT_OFF if end > size + 1 else _chain(file, 0, end + end % 2, _riff_chunk)


def _flv_tag(head: bytes) -> int:
    is_tag = head[0] in (8, 9, 18)  # sound, video, script
    return 15 + int.from_bytes(head[1:4], 'big') if is_tag else 0


def _ogg(file: BinaryIO) -> str:
    """Check each page's CRC, as a page holds many frames, and that the last page is marked as such."""
    file.seek(0)
    is_last = False
    while (head := file.read(27)).startswith(b'OggS') and len(head) == 27:
        lengths = file.read(head[26])
        body = file.read(sum(lengths))
        if len(body) < sum(lengths):
            return CUT_OFF
        # Ogg's CRC is zlib's with the bits of each byte reversed, and with no inversion.
        page = (head[:22] + bytes(4) + head[26:] + lengths + body).translate(_REVERSED_BITS)
        crc = zlib.crc32(page, 0xFFFFFFFF) ^ 0xFFFFFFFF
        if crc.to_bytes(4, 'big').translate(_REVERSED_BITS) != head[22:26]:
            return DAMAGED
        is_last = bool(head[5] & 4)
    if is_last:
        return ''
    return DAMAGED if len(head) == 27 else CUT_OFF


def _gif(file: BinaryIO) -> str:
    def skip_palette(flags: int) -> None:
        if flags & 0x80:
            file.read(6 << (flags & 7))

    skip_palette(_read(file, 0, 13)[10])
    # A block is an extension or an image, and a semicolon ends the file.
    while (introducer := file.read(1)) in (b'!', b','):
        if introducer == b',':
            skip_palette(file.read(9).ljust(9, b'\0')[8])
        file.read(1)
        while length := int.from_bytes(file.read(1), 'little'):
            file.read(length)
    return {b';': '', b'': CUT_OFF}.get(introducer, DAMAGED)


def _asf(file: BinaryIO, size: int) -> str:
    header_bytes = int.from_bytes(_read(file, 16, 8), 'little')
    header = _read(file, 0, min(header_bytes, _BLOCK_BYTES))
    properties = header.partition(_ASF_PROPERTIES)[2].ljust(88, b'\0')
    packets, flags, packet_bytes = struct.unpack_from('<48xQ24xII', properties)
    is_broadcast = flags & 1
    start = header_bytes + 50
    end = start + packets * packet_bytes
    if is_broadcast or end > size:
        return '' if is_broadcast else CUT_OFF
    # Every packet starts with the same flags of error correction, if it has any.
    first = _read(file, start)[0]
    return _chain(file, start, end, lambda head: packet_bytes if head[0] == first else 0) if first & 0x80 else ''


def _program_stream(file: BinaryIO, size: int) -> str:
    # Only a Video CD has blank sectors.
    blank_bytes = _HEAD_BYTES - len(_START_CODE) if size % _VIDEO_CD_SECTOR_BYTES == 0 else 0

    def unit(head: bytes) -> int:
        if head.startswith(_PACK_START):
            is_mpeg_2 = head[4] >> 6 == 1
            return 14 + (head[13] & 7) if is_mpeg_2 else 12
        if head.startswith(_START_CODE) and head[3] >= 0xB9:
            is_end_code = head[3] == 0xB9
            return 4 if is_end_code else 6 + int.from_bytes(head[4:6], 'big')
        # Zeros may stand before a start code, which has two of its own.
        zeros = len(head) - len(head.lstrip(b'\0'))
        return blank_bytes if zeros == len(head) else max(zeros - 2, 0)

    tail = _tail(file, size, _MAX_PADDING_BYTES)
    zeros = len(tail) - len(tail.rstrip(b'\0'))
    flaw = _chain(file, 0, size, unit, padding=zeros if zeros >= len(_START_CODE) else 0)
    # A copy that breaks off does so between two sectors. A writer that ends must fill up its last ones.
    last = tail[-_SECTOR_BYTES:]
    if not flaw and size % _SECTOR_BYTES == 0 and last.startswith(_START_CODE):
        is_stuffed = b'\xff\xff' in last[:48] or last.endswith(bytes(3))
        return '' if is_stuffed or _PADDING_OR_END.search(tail) else CUT_OFF
    return flaw


def _transport_stream(file: BinaryIO, first: int, step: int) -> Structure:
    """Check each packet's first byte, and the counter that numbers each stream's packets from 0 to 15."""
    counter_jumps = False
    file.seek(first)
    while block := file.read(_BLOCK_BYTES // step * step):
        data = np.frombuffer(block, np.uint8)
        if (data[::step] != _SYNC_BYTE).any():
            return Structure(DAMAGED)
        if 0 < len(data) % step < _TRANSPORT_PACKET_BYTES[0]:
            return Structure(CUT_OFF)
        streams = (data[1::step].astype(int) << 8 | data[2::step]) & _NULL_STREAM
        for stream in set(streams.tolist()) - {_NULL_STREAM}:
            # A packet with no payload repeats the last number.
            counter_jumps |= bool((np.diff(data[3::step][streams == stream]) % 16 > 1).any())
    # The counters of files that were joined jump too, but their times have no gap.
    return Structure(gaps_are_losses=counter_jumps)


def _bare_stream(file: BinaryIO) -> str:
    """Look for a blank sector in H.264 or H.265 with no container, whose units never hold three zeros in a row."""
    file.seek(0)
    while block := file.read(_BLOCK_BYTES):
        if bytes(512) in block:
            return DAMAGED
    return ''
