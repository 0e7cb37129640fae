"""Sums up what each person did in each clip, and writes that as a CSV."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TextIO

import numpy as np

from face_rw.behaviour.events import Episode
from face_rw.io.records import as_text
from face_rw.report.clips import Clip, Person
from face_rw.shape import MEASURES
from face_rw.shape.signals import COUNTS, SMILE_BEGINS, SMILE_LASTS, SMILE_TIME


class State(NamedTuple):
    """Something that a person is doing while a measure is above a threshold."""

    name: str
    measure: str
    threshold: float


STATES = (
    State('attending', 'attention', 0.5),
    State('speaking', 'speaking', 0.5),
    State('speaker', 'speaker', 0.5),
    State('smiling', 'smile', SMILE_BEGINS),
)

TEXT_COLUMNS = 'source', 'topic', 'face_id', 'group', 'person', 'table'
_NUMBER_COLUMNS = (
    *('frames', 'first_seen_s', 'last_seen_s', 'in_view_s'),
    *(f'{state.name}_{unit}' for state in STATES for unit in ('s', 'share')),
    *(f'{count}{unit}' for count in COUNTS for unit in ('', '_per_minute')),
    *(f'mean_{name}' for name in MEASURES),
)


@dataclass(eq=False)
class Summary:
    """One person in one clip."""

    clip: Clip
    person: Person
    numbers: dict[str, float]  #: by the CSV's columns; what is unknown is NaN or left out
    group: str = ''
    name: str = ''  #: who the person is across clips, if the user says

    def __getitem__(self, column: str) -> float:
        return self.numbers.get(column, math.nan)


def has_measure(person: Person, measure: str) -> bool:
    """Return whether a person's table has a measure in today's meaning."""
    # Release 0.1.0, which had no action units, measured the smile from the upper lip and on another scale.
    return measure in person.measure_names and (measure != 'smile' or 'au12' in person.measure_names)


def _in_smile_events(smile: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return which frames lie in a smile. They are found from the measure, since older tables have no events."""
    episode = Episode(dwell=SMILE_TIME, patience=SMILE_TIME)
    spans = {}
    for value, now in zip(smile.tolist(), times.tolist()):
        episode.update(value > (SMILE_LASTS if episode.active else SMILE_BEGINS), value, now)
        if episode.active:
            spans[episode.start] = episode.end
    flags = np.zeros(len(times), bool)
    for start, end in spans.items():
        flags[np.searchsorted(times, start) : np.searchsorted(times, end, 'right')] = True
    return flags


def state_of(person: Person, state: State, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return two (n,) flags: whether a state is known in each of a person's frames, and whether it holds.

    ``times`` are those frames' seconds; None for a still.
    """
    values = person.measure(state.measure)
    known = np.isfinite(values) & has_measure(person, state.measure)
    if state.measure == 'smile' and times is not None:
        return known, known & _in_smile_events(values, times)
    return known, known & (values > state.threshold)


def rises(person: Person, count: str) -> np.ndarray:
    """Return by how much a running count rose in each of a person's frames."""
    values = person.measure(count)
    known = np.isfinite(values)
    steps = np.zeros(len(values))
    steps[np.flatnonzero(known)[1:]] = np.diff(values[known]).clip(0)
    return steps


def _means(person: Person) -> dict[str, float]:
    known = np.isfinite(person.values)
    with np.errstate(invalid='ignore'):
        means = np.where(known, person.values, 0).sum(0) / known.sum(0)
    return {f'mean_{name}': mean for name, mean in zip(person.measure_names, means.tolist())}


def summarise(clip: Clip, person: Person) -> Summary:
    """Return a person's times, shares, rates and mean measures. A still has no times and no rates."""
    numbers = {'frames': float(len(person.frames)), **_means(person)}
    starts, durations = clip.clock.spans(person.frames) if clip.clock else (None, np.ones(len(person.frames)))
    if starts is not None:
        in_view = durations.sum()
        numbers.update(first_seen_s=starts[0], last_seen_s=starts[-1], in_view_s=in_view)
        for count in COUNTS:
            if np.isfinite(person.measure(count)).any():
                numbers[count] = rises(person, count).sum()
                numbers[f'{count}_per_minute'] = 60 * numbers[count] / in_view
    for state in STATES:
        if math.isfinite(numbers.get(f'mean_{state.measure}', math.nan)) and has_measure(person, state.measure):
            known, holds = state_of(person, state, starts)
            seconds = durations[holds].sum()
            numbers[f'{state.name}_share'] = seconds / durations[known].sum()
            if clip.clock:
                numbers[f'{state.name}_s'] = seconds
    return Summary(clip, person, numbers)


def _cell(value: float) -> str:
    return f'{round(value, 4) + 0.0:.10g}' if math.isfinite(value) else ''


def write_summaries(file: TextIO, summaries: Iterable[Summary]) -> None:
    """Write a CSV with a row for each person in each clip. What is unknown is empty."""
    writer = csv.writer(file)
    writer.writerow([*TEXT_COLUMNS, *_NUMBER_COLUMNS])
    for summary in summaries:
        clip = summary.clip
        face_id = clip.specimen or summary.person.face_id
        texts = clip.source, clip.topic, '' if face_id is None else face_id, summary.group, summary.name, clip.file
        writer.writerow([*(as_text(str(text)) for text in texts), *(_cell(summary[name]) for name in _NUMBER_COLUMNS)])
