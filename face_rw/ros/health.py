"""Counts what a node has done, for /diagnostics."""

from __future__ import annotations

import statistics
import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

# Seconds without a message that count as a break in the stream, and not as dropped frames.
_BREAK = 2.0


class Health:
    """Rate, latency, drops, errors and faces."""

    def __init__(self) -> None:
        self.faces = self.frames = self.dropped = self.errors = 0
        self.last_message = self._since = time.monotonic()
        self._error = ''
        self._stamp = 0.0
        self._steps: deque[float] = deque(maxlen=15)
        self._recent: list[tuple[float, float]] = []

    def record(self, stamp: float, latency: float, work: float, faces: int) -> None:
        """Count a frame. Times are in seconds. Gaps in the stamps are taken for dropped frames."""
        step = stamp - self._stamp
        self._stamp = stamp
        if 0 < step < _BREAK:
            self._steps.append(step)
            self.dropped += max(round(step / statistics.median_low(self._steps)) - 1, 0)
        self.frames += 1
        self.faces = faces
        self._recent.append((latency, work))

    def fail(self, cause: str) -> None:
        """Count a message that could not be used."""
        self.errors += 1
        self._error = cause

    def status(self, name: str, enabled: bool) -> DiagnosticStatus:
        """Return the status since the last call."""
        now = time.monotonic()
        recent = self._recent
        if not enabled:
            level, text = DiagnosticStatus.OK, 'paused'
        elif self._error:
            level, text = DiagnosticStatus.WARN, self._error
        elif now - self.last_message > _BREAK:
            level, text = DiagnosticStatus.WARN, 'no input'
        else:
            level, text = DiagnosticStatus.OK, 'running'
        latency, work = (1000 * statistics.median(column) for column in zip(*recent or [(0, 0)]))
        values = {
            'rate_hz': f'{len(recent) / max(now - self._since, 1e-3):.1f}',
            'latency_ms': f'{latency:.1f}',
            'processing_ms': f'{work:.2f}',
            'faces': self.faces if recent else 0,
            'frames': self.frames,
            'dropped_frames': self.dropped,
            'errors': self.errors,
        }
        self._since = now
        self._recent = []
        self._error = ''
        return DiagnosticStatus(
            level=level,
            name=name,
            message=text,
            hardware_id='face_rw',
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
