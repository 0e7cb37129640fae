"""Draws what one person did over a clip: bands for states, marks for events, and lines for measures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from face_rw.report.clips import Clock, Person
from face_rw.report.markup import number, svg, tag, ticks
from face_rw.report.summary import STATES, rises, state_of
from face_rw.shape.signals import COUNTS

# The layout, in the picture's units, which are about pixels.
_WIDTH = 1000
_LEFT = 104
_RIGHT = 952
_BAND_HEIGHT = 19
_TRACE_HEIGHT = 40
_AXIS_HEIGHT = 24
# A gap narrower than this is not drawn, which bounds the size of a long clip's picture.
_MIN_GAP = 0.5


class Trace(NamedTuple):
    """A line on the timeline: the mean of some measures."""

    title: str
    measures: tuple[str, ...]
    usual: tuple[float, float]  #: the axis covers at least this range, so that noise looks small
    is_angle: bool = False


_TRACES = (
    Trace('Smile', ('smile',), (-0.05, 0.2)),
    Trace('Mouth opening', ('mouth_opening',), (0, 0.25)),
    Trace('Eye openness', ('right_eye_openness', 'left_eye_openness'), (0.05, 0.4)),
    Trace('Brow raise', ('right_brow_raise', 'left_brow_raise'), (0.2, 0.35)),
    Trace('Head yaw', ('yaw',), (-20, 20), is_angle=True),
    Trace('Head pitch', ('pitch',), (-15, 15), is_angle=True),
)


def _title(text: str, y: float) -> Element:
    return tag('text.name', text, x=_LEFT - 10, y=y + 4)


def _band(kind: str, left: np.ndarray, right: np.ndarray, top: float) -> Element | None:
    """Return the boxes that cover some frames, given each frame's edges."""
    if not len(left):
        return None
    breaks = left[1:] - right[:-1] > _MIN_GAP
    runs = zip(left[np.r_[True, breaks]], right[np.r_[breaks, True]])
    boxes = (
        f'M{start:.1f} {top + 3}H{max(end, start + _MIN_GAP):.1f}v{_BAND_HEIGHT - 6}H{start:.1f}z'
        for start, end in runs
    )
    return tag(f'path.{kind}', d=''.join(boxes))


def _bands(
    person: Person, times: np.ndarray, left: np.ndarray, right: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each band's name, the frames in which it is known, and the edges of what is marked on it."""
    yield 'in_view', np.ones(len(left), bool), left, right
    for state in STATES:
        known, holds = state_of(person, state, times)
        yield state.name, known, left[holds], right[holds]
    for count in COUNTS:
        places = left[rises(person, count) > 0]
        yield count, np.isfinite(person.measure(count)), places - 1.5, places + 1.5


def _trace(trace: Trace, person: Person, left: np.ndarray, right: np.ndarray, top: float) -> list[Element]:
    """Return a measure's line. Where several frames share a column, it is their mean, with their range behind it."""
    sides = np.array([person.measure(name) for name in trace.measures])
    counts = np.isfinite(sides).sum(0)
    known = counts > 0
    if not known.any():
        return []
    values = np.where(np.isfinite(sides), sides, 0).sum(0)[known] / counts[known]
    if trace.is_angle:
        values = np.degrees(values)
    low, high = min(trace.usual[0], values.min()), max(trace.usual[1], values.max())
    heights = top + _TRACE_HEIGHT - 4 - (values - low) / (high - low) * (_TRACE_HEIGHT - 8)

    left, right = left[known], right[known]
    middles = (left + right) / 2
    firsts = np.flatnonzero(np.diff(middles.astype(int), prepend=-1))
    sizes = np.diff(firsts, append=len(middles))
    x, y = (np.add.reduceat(each, firsts) / sizes for each in (middles, heights))
    resumes = np.r_[True, left[1:] - right[:-1] > _MIN_GAP][firsts]
    line = ''.join(f'M{a:.1f} {b:.1f}h0' if resume else f'L{a:.1f} {b:.1f}' for resume, a, b in zip(resumes, x, y))
    ranges = zip(x, np.minimum.reduceat(heights, firsts), np.maximum.reduceat(heights, firsts))
    spread = ''.join(f'M{a:.0f} {upper:.0f}V{lower:.0f}' for a, upper, lower in ranges if lower - upper > 1)

    decimals, unit = (0, '°') if trace.is_angle else (2, '')
    return [
        tag('rect.lane', x=_LEFT, y=top + 2, width=_RIGHT - _LEFT, height=_TRACE_HEIGHT - 4, rx=3),
        _title(trace.title, top + _TRACE_HEIGHT / 2),
        tag('path.spread', d=spread),
        tag('path.trace', d=line),
        tag('text.limit', number(high, decimals, unit), x=_RIGHT + 6, y=top + 12),
        tag('text.limit', number(low, decimals, unit), x=_RIGHT + 6, y=top + _TRACE_HEIGHT - 4),
    ]


def _axis(length: float, bottom: float) -> Iterator[Element]:
    seconds, unit = (60, 'min') if length > 300 else (1, 's')
    for tick in ticks(0, length / seconds, 12):
        x = _LEFT + tick * seconds / length * (_RIGHT - _LEFT)
        yield tag('path.grid', d=f'M{x:.1f} 0V{bottom + 4}')
        yield tag('text.tick', f'{tick:g} {unit}', x=x, y=bottom + 17)


def timeline(clock: Clock, person: Person) -> Element:
    """Return a person's timeline. A state or a measure that is never known has no lane."""
    starts, durations = clock.spans(person.frames)
    scale = (_RIGHT - _LEFT) / clock.length
    left = _LEFT + starts * scale
    right = left + durations * scale
    parts: list[Element | None] = []
    top = 0
    for name, known, marked_left, marked_right in _bands(person, starts, left, right):
        if known.any():
            parts.append(_title(name.replace('_', ' ').capitalize(), top + _BAND_HEIGHT / 2))
            parts.append(_band('lane', left[known], right[known], top))
            parts.append(_band(f'band.{name}', marked_left, marked_right, top))
            top += _BAND_HEIGHT
    top += 6
    for trace in _TRACES:
        if drawn := _trace(trace, person, left, right, top):
            parts += drawn
            top += _TRACE_HEIGHT
    return svg('timeline', _WIDTH, top + _AXIS_HEIGHT, 'Timeline of the measures', *parts, *_axis(clock.length, top))
