"""Reads a clip's frames with their own times, and finds out whether any were lost."""

from __future__ import annotations

import re
import statistics
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from face_rw.io.complaints import Complaints
from face_rw.io.video import frame_rate, open_video

# What FFmpeg says of sound clips too: of their metadata, and of the references that a trim without re-encoding cuts.
_HARMLESS = re.compile(r'APP fields|overread|\bSEI\b|swscaler|EOI missing|Last message repeated|WARN:')
_LACKS_REFERENCE = re.compile(r'(?i)mmco|\bPOCs?\b|\bref(erence)?\b|\b[PS]PS\b|no frame!|decode_slice_header')
_CUT_OFF = re.compile(r'prematurely|partial file')
# A trim without re-encoding leaves frames that lack their references for no longer than this.
_TRIMMED_SECONDS = 1.0
# A step in time of more than so many frames is a gap. Alone it is no damage: cameras drop frames.
_GAP = 2.5
# A reader gives up after so many failures in a row: with no complaint, as at the end; and with one.
_SILENT_FAILURES, _FAILURES = 8, 100_000
# A clip that has given no frame after so many tries has a codec that cannot be decoded.
_FIRST_TRIES = 1000
# Each packet of a transport stream has this byte. Where it stands, and the packets' size, depend on the variant.
_SYNC, _TRANSPORT_PACKETS = 0x47, ((0, 188), (4, 192), (0, 204))
_CODECS = {'av01': 'AV1'}


class Clip:
    """A video file. Iterating gives each frame's time in seconds from the first, and its BGR pixels.

    All that can be decoded is given. After that, a clip that was cut off or has holes raises ValueError.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._complaints = path, Complaints()
        try:
            with self._complaints.listening() as self._on_opening:
                self._capture = capture = open_video(path)
        except ValueError as error:
            if any('moov atom not found' in line for line in self._on_opening):
                raise ValueError('it cannot be opened: it has no index, so it is cut off or is no video') from error
            raise
        self.rate = frame_rate(capture)  #: frames a second, on average
        #: The frames that the file states or lets one estimate; 0 where it does neither.
        self.total = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        wide, tall = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
        if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90:
            wide, tall = tall, wide
        #: A pixel's width over its height, as it is to be shown.
        self.pixel_aspect = wide / tall if wide > 0 and tall > 0 else 1.0

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        count, first, stamp, longest = 0, 0.0, 0.0, 0.0
        steps = deque([1 / self.rate], 3)
        damage = [(0.0, line) for line in self._on_opening if _CUT_OFF.search(line)]
        doubts = [(0.0, line) for line in self._on_opening if not _HARMLESS.search(line)]
        while True:
            frame, said = self._read(_FAILURES if count else _FIRST_TRIES)
            for line in said:
                if not _LACKS_REFERENCE.search(line):
                    damage = damage or [(stamp, line)]
                elif stamp > _TRIMMED_SECONDS:
                    doubts = doubts or [(stamp, line)]
            if frame is None:
                break
            stated = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if count:
                later = _next_stamp(stamp, stated - first, statistics.median_low(steps))
                steps.append(later - stamp)
                stamp, longest = later, max(longest, later - stamp)
            else:
                first = stated
            count += 1
            yield stamp, frame
        if not count:
            raise ValueError(self._why_empty([line for _, line in damage]))
        if longest * self.rate > _GAP:
            damage = damage or doubts
        if damage:
            when, line = damage[0]
            where = 'cut off' if _CUT_OFF.search(line) else 'damaged' + f' from about {when:.1f} s on' * (when > 0)
            raise ValueError(f'the video is {where} ({_cause(line)}); {count} frames could be read')
        if not self._is_whole(first + stamp + longest):
            raise ValueError(f'the video is cut off or has holes; {count} frames could be read')

    def _read(self, tries: int) -> tuple[np.ndarray | None, list[str]]:
        """Return the next frame that can be decoded, or None at the end, and what the decoder said on the way."""
        heard: dict[str, None] = {}
        silent = 0
        for _ in range(tries):
            with self._complaints.listening() as said:
                frame = self._capture.read()[1]
            heard.update((line, None) for line in said if not _HARMLESS.search(line))
            silent = 0 if said else silent + 1
            if frame is not None or silent == _SILENT_FAILURES:
                break
        return frame, list(heard)

    def _why_empty(self, damage: list[str]) -> str:
        if damage and any(map(_CUT_OFF.search, damage)):
            return 'the video is cut off before its first frame'
        code = (int(self._capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, 'little').decode('latin-1').strip('\0')
        return (
            f'this OpenCV decodes no frame of the codec {_CODECS.get(code.lower(), repr(code))}; '
            'convert the clip, as with `ffmpeg -i clip.mp4 -c:v libx264 new.mp4`'
        )

    def _is_whole(self, end: float) -> bool:
        """Return whether the file ends as its format must, for those whose reader in FFmpeg does not say."""
        with self._path.open('rb') as file:
            head, size = file.read(12), file.seek(0, 2)
            # An Ogg page has at most 64 KiB.
            file.seek(max(size - (1 << 16), 0))
            tail = file.read()
        if head.endswith(b'AVI '):
            # Its count is exact, and takes in the frames that the camera dropped.
            return end * self.rate > self.total - _GAP and int.from_bytes(head[4:8], 'little') <= size
        if head.startswith(b'GIF'):
            # An empty block, and the trailer.
            return b'\0;' in tail[-64:]
        if head.startswith(b'OggS'):
            # The last page must have the end-of-stream flag, and all the bytes that its table of segments promises.
            page = tail[tail.rfind(b'OggS\0') :]
            return len(page) > 27 and bool(page[5] & 4) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
        if self._path.suffix.lower() in ('.ts', '.mts', '.m2ts'):
            data = np.memmap(self._path, np.uint8, 'r')
            return any(size % step == 0 and (data[at::step] == _SYNC).all() for at, step in _TRANSPORT_PACKETS)
        return True


def _next_stamp(last: float, stated: float, step: float) -> float:
    """Return a frame's time. Some files state none for their last frames, and joined ones start again from 0."""
    return round(stated if stated > last else last + (1e-3 if stated == last > 0 else step), 6)


def _cause(line: str) -> str:
    """Return FFmpeg's line without the name and address of the part that wrote it."""
    return re.sub(r'^(\[.*?\] *)+', '', line).strip()
