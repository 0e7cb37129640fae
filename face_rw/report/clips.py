"""Gathers the rows of tables, and the shapes of landmark files, into clips and the people in them."""

from __future__ import annotations

import heapq
import math
import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from face_rw.io.run_tables import TABLE_READERS, Landmarks, Row
from face_rw.io.shape_files import read_shapes
from face_rw.shape import MEASURES, fit_pose
from face_rw.shape.signals import OVER_TIME

#: The measures that are read from a table, where it has them.
READ_MEASURES = (*MEASURES, *OVER_TIME)
#: A person's mean shape is taken over at most this many frames.
MAX_SHAPE_FRAMES = 50
# Multiples of this, modulo 1, put any run of frames in an order whose first few are evenly spread.
_GOLDEN_RATIO = 0.6180339887498949
# Past this yaw, in radians, half of the frontal shape is inferred. Such frames count only if there are no others.
_MAX_YAW = math.radians(45)
# A frame lasts until the next one, but for no more than this many usual periods: a longer wait is a pause.
_MAX_PERIODS = 5
# Landmarks are parsed late, since most frames' are not needed. This many people may hold their rows' text meanwhile.
_MAX_UNREAD = 100


class _Candidate(NamedTuple):
    """A frame that may count toward a person's mean shape. In a heap, the least is the first to be dropped."""

    is_frontal: bool
    rank: float
    row_number: int  # so that the last field is never compared
    read: Callable[[], Landmarks]


def _already_read(landmarks: Landmarks) -> Callable[[], Landmarks]:
    return lambda: landmarks


class Person:
    """One face id in one clip, or one specimen of a landmark file."""

    def __init__(self, face_id: int | None, measure_names: Iterable[str] = ()) -> None:
        self.face_id = face_id
        self.measure_names = tuple(measure_names)  #: those that the person's table has
        self._frames: list[int] = []
        self._values = array('d')
        self._candidates: list[_Candidate] = []

    def add(self, frame: int, measures: dict[str, float], read_landmarks: Callable[[], Landmarks] | None) -> None:
        """Take the person's values in one more frame. Call ``read_samples`` after the last."""
        self._frames.append(frame)
        self._values.extend([measures.get(name, math.nan) for name in self.measure_names])
        if read_landmarks:
            is_frontal = not abs(measures.get('yaw', 0.0)) > _MAX_YAW
            candidate = _Candidate(is_frontal, frame * _GOLDEN_RATIO % 1, len(self._frames), read_landmarks)
            push = heapq.heappush if len(self._candidates) < MAX_SHAPE_FRAMES else heapq.heappushpop
            push(self._candidates, candidate)

    def read_samples(self) -> None:
        """Parse the landmarks of the frames chosen so far, and let go of their rows' text."""
        for place, candidate in enumerate(self._candidates):
            self._candidates[place] = candidate._replace(read=_already_read(candidate.read()))

    @cached_property
    def frames(self) -> np.ndarray:
        """The (n,) numbers of the frames that show the person, in order."""
        return np.array(sorted(self._frames))

    @cached_property
    def values(self) -> np.ndarray:
        """The (n, measures) values in those frames."""
        return np.array(self._values).reshape(len(self._frames), -1)[np.argsort(self._frames)]

    def measure(self, name: str) -> np.ndarray:
        """Return a measure's (n,) values. They are all NaN if the table does not have it."""
        if name not in self.measure_names:
            return np.full(len(self._frames), np.nan)
        return self.values[:, self.measure_names.index(name)]

    @cached_property
    def landmarks(self) -> np.ndarray | None:
        """The (k, m) points of one frame, as they were read; None for a head in depth."""
        return max(self._candidates).read()[0] if self._candidates else None

    @cached_property
    def frontal_shape(self) -> np.ndarray:
        """The mean (68, 2) landmarks with the head's turn taken out."""
        chosen = [candidate for candidate in self._candidates if candidate.is_frontal] or self._candidates
        return np.mean([fit_pose(*candidate.read()).frontal for candidate in sorted(chosen)], axis=0)


class Clock(NamedTuple):
    """The times of a clip's frames, in seconds from its first."""

    frames: np.ndarray
    starts: np.ndarray
    durations: np.ndarray

    @property
    def length(self) -> float:
        """The clip's length."""
        return float(self.starts[-1] + self.durations[-1])

    def spans(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return when some of the frames start, and how long they last."""
        places = np.searchsorted(self.frames, frames)
        return self.starts[places], self.durations[places]


@dataclass(eq=False)
class Clip:
    """A video, a bag's topic, a picture, or one specimen of a landmark file."""

    file: Path  #: the table or landmark file that it was read from
    source: str
    topic: str
    label: str
    specimen: int | None = None  #: its number, from 1, in a file that holds several unnamed shapes
    people: dict[int | None, Person] = field(default_factory=dict)
    stamps: dict[int, float] = field(default_factory=dict)  #: by frame
    common_folder: str = ''  #: the start that all the sources share, which the page leaves out

    @property
    def name(self) -> str:
        """What the page calls it."""
        source = self.source.removeprefix(self.common_folder)
        number = f'#{self.specimen}' if self.specimen else ''
        return ' '.join(filter(None, [source, self.topic, number]))

    @property
    def is_from_table(self) -> bool:
        """Whether it comes from a table, and so shows faces."""
        return self.file.suffix.lower() in TABLE_READERS

    @cached_property
    def clock(self) -> Clock | None:
        """The frames' times; None for a still, and where the stamps never advance."""
        if len(self.stamps) < 2:
            return None
        frames = np.array(sorted(self.stamps))
        steps = np.diff([self.stamps[frame] for frame in frames.tolist()])
        advances = np.isfinite(steps) & (steps > 0)
        if not advances.any():
            return None
        # A table may leave out the frames that have no face, so a step may span several.
        skips = np.diff(frames)
        period = np.median(steps[advances] / skips[advances])
        steps = np.where(advances, steps, period * skips)
        durations = np.minimum(steps / skips, _MAX_PERIODS * period)
        return Clock(frames, np.r_[0, np.cumsum(steps)], np.r_[durations, period])


def _table_clips(path: Path, rows: Iterable[Row]) -> list[Clip]:
    clips: dict[tuple[str, str, str, int | None], Clip] = {}
    unread: dict[Person, None] = {}
    for number, row in enumerate(rows, 1):
        # In a plain table of landmarks, with no source and no time, each row is a specimen.
        specimen = None if row.source or math.isfinite(row.stamp) else number
        key = row.source or str(path), row.topic, row.label, specimen
        if key not in clips:
            clips[key] = Clip(path, *key)
        clip = clips[key]
        clip.stamps[row.frame] = row.stamp
        if row.face_id is None and not row.read_landmarks:
            continue
        if row.face_id not in clip.people:
            clip.people[row.face_id] = Person(row.face_id, row.measures)
        person = clip.people[row.face_id]
        person.add(row.frame, row.measures, row.read_landmarks)
        unread[person] = None
        if len(unread) > _MAX_UNREAD:
            oldest = next(iter(unread))
            oldest.read_samples()
            del unread[oldest]
    for person in unread:
        person.read_samples()
    for clip in clips.values():
        clip.people = dict(sorted(clip.people.items(), key=lambda item: item[0] or 0))
        _check_frames(clip)
    return list(clips.values())


def _check_frames(clip: Clip) -> None:
    for person in clip.people.values():
        if len(person.frames) > 1 and len(twice := person.frames[1:][np.diff(person.frames) == 0]):
            raise ValueError(f'frame {twice[0]} of {clip.name} has two rows with the same face_id')


def _specimens(path: Path) -> Iterator[Clip]:
    shapes = read_shapes([path])
    for number, (points, weights) in enumerate(shapes, 1):
        specimen = number if len(shapes) > 1 else None
        person = Person(specimen)
        person.add(0, {}, _already_read((points, weights)))
        yield Clip(path, str(path), '', path.absolute().parent.name, specimen, {specimen: person}, {0: math.nan})


def _counted(lines: Iterable[str], advance: Callable[[int], object]) -> Iterator[str]:
    for line in lines:
        advance(len(line))
        yield line


def read_clips(path: Path, advance: Callable[[int], object]) -> list[Clip]:
    """Return the clips of a table or a landmark file. ``advance`` is told of each stretch of bytes that is read."""
    if path.suffix.lower() not in TABLE_READERS:
        advance(path.stat().st_size)
        return list(_specimens(path))
    try:
        with path.open(encoding='utf-8-sig', errors='replace', newline='') as file:
            return _table_clips(path, TABLE_READERS[path.suffix.lower()](_counted(file, advance), READ_MEASURES))
    except ValueError as error:
        raise ValueError(f'{path}: {error}') from error


def _is_copy(clip: Clip, other: Clip) -> bool:
    def points(each: Clip) -> np.ndarray:
        shapes = [person.landmarks for person in each.people.values()]
        return np.array([shape for shape in shapes if shape is not None])

    own, others = points(clip), points(other)
    # The CSV and the JSON lines may round a pixel's last digit differently.
    return own.shape == others.shape and np.allclose(own, others, rtol=0, atol=0.02, equal_nan=True)


def shorten_names(clips: list[Clip]) -> None:
    """Leave out of the clips' names the folders that all their sources lie in."""
    start = os.path.commonprefix([clip.source for clip in clips])
    for clip in clips:
        clip.common_folder = start[: start.rfind('/') + 1]


def without_copies(clips: list[Clip]) -> list[Clip]:
    """Return each clip once, though it may stand in two tables, such as the CSV and the JSON lines of one run."""
    namesakes: dict[tuple[str, str], list[Clip]] = {}
    kept = []
    for clip in clips:
        earlier = namesakes.setdefault((clip.name, clip.label), [])
        if not any(_is_copy(clip, other) for other in earlier):
            earlier.append(clip)
            kept.append(clip)
    return kept
