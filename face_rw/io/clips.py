"""Reads a clip's frames with their own times, and finds out whether any were lost."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from face_rw.io.containers import DAMAGED, examine
from face_rw.io.video import frame_rate, open_video

# A step in time that is this many times the median one is a gap. Film shown at 30 Hz has steps of 1.5.
_GAP_RATIO = 1.8
# A failed read is a packet that the decoder refused, or the end. The end is assumed after this many in a row;
# in a damaged file, after as many as frames are still to come, up to the second.
_MIN_ATTEMPTS = 1000
_MAX_ATTEMPTS = 100_000
_CODECS = {'av01': 'AV1'}


class Clip:
    """A video file. Iterating gives each frame's time in seconds from the first, and its BGR pixels.

    All that can be decoded is given. After that, a clip that was cut off or has holes raises ValueError.
    """

    def __init__(self, path: Path) -> None:
        self._structure = examine(path)
        try:
            self._capture = capture = open_video(path)
        except ValueError as error:
            if self._structure.flaw:
                raise ValueError(f'the video is {self._structure.flaw}: {error}') from error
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
        frame, _ = self._read(0)
        if frame is None:
            raise ValueError(self._why_empty())
        origin = self._position()
        stamp = 0.0
        steps: list[float] = []
        refused = False
        while True:
            yield stamp, frame
            frame, failures = self._read(len(steps) + 1)
            if frame is None:
                break
            refused |= failures > 0
            usual_step = statistics.median_low(steps[-3:] or [1 / self.rate])
            later = _next_stamp(stamp, self._position() - origin, usual_step)
            steps.append(later - stamp)
            stamp = later
        self._check_complete(steps, refused)

    def _position(self) -> float:
        return self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def _read(self, given: int) -> tuple[np.ndarray | None, int]:
        """Return the next frame that can be decoded, or None at the end, and the reads that failed before it."""
        is_incomplete = self._structure.flaw or given < self._structure.min_frames
        outstanding = min(self.total - given, _MAX_ATTEMPTS) if is_incomplete else 0
        for failures in range(max(outstanding, _MIN_ATTEMPTS)):
            if (frame := self._capture.read()[1]) is not None:
                return frame, failures
        return None, 0

    def _check_complete(self, steps: list[float], refused: bool) -> None:
        """Raise ValueError if frames were lost, given the steps in time between those that were read."""
        flaw, min_frames, gaps_are_losses = self._structure
        count = len(steps) + 1
        has_gap = bool(steps) and max(steps) > _GAP_RATIO * statistics.median(steps)
        # An index may count each field of an interlaced frame.
        counts_fields = not has_gap and not refused and min_frames in (2 * count - 1, 2 * count)
        if count < min_frames and (flaw or not counts_fields):
            raise ValueError(f'the video is {flaw or DAMAGED}; {count} of its {min_frames} frames could be read')
        if flaw or refused or (has_gap and gaps_are_losses):
            raise ValueError(f'the video is {flaw or DAMAGED}; {count} frames could be read')

    def _why_empty(self) -> str:
        if self._structure.flaw:
            return f'the video is {self._structure.flaw} before its first frame'
        code = (int(self._capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, 'little').decode('latin-1').strip('\0')
        return (
            f'this OpenCV decodes no frame of the codec {_CODECS.get(code.lower(), repr(code))}; '
            'convert the clip, as with `ffmpeg -i clip.mp4 -c:v libx264 new.mp4`'
        )


def _next_stamp(last: float, stated: float, usual_step: float) -> float:
    """Return a frame's time. Some files state none for their last frames, and joined ones start again from 0."""
    if stated > last:
        return round(stated, 6)
    is_repeated = stated == last > 0
    return round(last + (1e-3 if is_repeated else usual_step), 6)
