"""Reads back the CSV and the JSON lines that any release of ``face-rw run`` wrote.

A face has a thousand numbers or more, and a reader wants few. So rows are taken apart only as far as they are needed.
"""

from __future__ import annotations

import csv
import itertools
import json
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from face_rw.core.scheme import POINTS

_LANDMARK_COLUMNS = [f'{axis}{k}' for axis in 'uvc' for k in range(POINTS)]
_FRAME_COLUMNS = 'source', 'topic', 'label', 'frame', 'stamp', 'face_id'
# An unknown value is an empty cell, which R writes back as NA.
_EMPTY = {'', 'NA'}
# A frame's events stand in one cell, which for a crowd is longer than the csv module allows by default.
csv.field_size_limit(1 << 24)
_JSON = json.JSONDecoder()

#: A face's (68, 2) pixels and their (68,) confidences.
Landmarks = tuple[np.ndarray, np.ndarray]


class Row(NamedTuple):
    """A face or a head in one frame, or a frame that has neither."""

    source: str  #: the picture, video or bag; '' if the table does not say
    topic: str
    label: str  #: the table's label, or else the name of the source's folder
    frame: int
    stamp: float  #: seconds; NaN for a still
    face_id: int | None  #: None for a frame with no face, and in a table without ids
    measures: dict[str, float]  #: those that were asked for and that the table has; NaN where unknown
    read_landmarks: Callable[[], Landmarks] | None  #: None unless it is a face in an image


def without_guard(text: str) -> str:
    """Return a CSV's text as it was before ``records.as_text`` made it safe for a spreadsheet."""
    return re.sub(r'^\./(?=\s*[-=+@])', '', text) if text.startswith('./') else text


def _folder_name(source: str) -> str:
    return posixpath.basename(posixpath.dirname(source.replace('\\', '/')))


def _number(cell: str) -> float:
    return math.nan if cell.strip() in _EMPTY else float(cell.replace(',', '.'))


def _numbers(cells: Sequence[str]) -> list[float]:
    try:
        return [float(cell) if cell else math.nan for cell in cells]
    except ValueError:
        return list(map(_number, cells))


def _whole(value: float, name: str) -> int:
    if not float(value).is_integer():
        raise ValueError(f'the {name} {value} is not a whole number')
    return int(value)


def _checked(points: np.ndarray, confidence: np.ndarray) -> Landmarks:
    if not np.isfinite(points).all():
        raise ValueError('a point is missing or not finite')
    if len(odd := confidence[~((confidence >= 0) & (confidence <= 1))]):
        raise ValueError(f'the confidence {odd[0]:g} is not between 0 and 1')
    return points, confidence


@contextmanager
def _in_line(number: int) -> Iterator[None]:
    """Turn what a malformed row raises into a ValueError that names its line."""
    try:
        yield
    except (ValueError, csv.Error) as error:
        raise ValueError(f'line {number}: {error}') from error
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f'line {number} is not as `face-rw run` writes it ({error!r})') from error


def column_names(header: list[str]) -> list[str]:
    """Return a header's names in lower case, with underscores for spaces."""
    return ['_'.join(cell.lower().split()) for cell in header]


def split_cells(line: str, more: Iterator[str], separator: str) -> list[str]:
    """Return the cells of a CSV row that starts with ``line``. A quoted cell may go on into ``more`` lines."""
    if '"' not in line:
        return line.rstrip('\r\n').split(separator)
    return next(csv.reader(itertools.chain([line], more), delimiter=separator, skipinitialspace=True))


class _Columns:
    """Reads the rows under a CSV's header."""

    def __init__(self, header: list[str], separator: str, measures: Sequence[str]) -> None:
        for name in (*_LANDMARK_COLUMNS, *_FRAME_COLUMNS, *measures):
            if header.count(name) > 1 or (name in _LANDMARK_COLUMNS and name not in header):
                raise ValueError(f'the header needs exactly one column {name}')
        self._separator = separator
        self._width = len(header)
        self._landmarks = [header.index(name) for name in _LANDMARK_COLUMNS]
        # A spreadsheet may drop the empty cells at a row's end. No row has these empty, unless it is cut off.
        self._min_width = 1 + header.index('face_count') if 'face_count' in header else 0
        self._face_width = 1 + max(self._landmarks)
        # The columns that every row needs lie at its two ends. Those in the right half are counted from the end.
        places = {
            name: place if place < self._width / 2 else place - self._width
            for place, name in enumerate(header)
            if name in (*_FRAME_COLUMNS, *measures, 'u0')
        }
        self._front = max(1 + max(places.values()), 0)
        self._back = max(-min(places.values()), 0)
        self._u0 = places['u0']
        self._frame = {name: places[name] for name in _FRAME_COLUMNS if name in places}
        self._measures = {name: places[name] for name in measures if name in places}

    def _ends(self, line: str) -> list[str] | None:
        """Return the cells at both ends of a face's row, if it is whole and has no quotes."""
        if '"' in line or line.count(self._separator) != self._width - 1:
            return None
        cells = line.split(self._separator, self._front)[: self._front]
        cells += line.rsplit(self._separator, self._back)[-self._back :] if self._back else []
        return None if cells[self._u0].strip() in _EMPTY else cells

    def _all_cells(self, line: str, more: Iterator[str]) -> tuple[list[str], bool]:
        """Return a cell for each column, and whether the row is a face's."""
        cells = split_cells(line, more, self._separator)
        count = len(cells)
        cells += [''] * (self._width - count)
        is_face = any(cells[place].strip() not in _EMPTY for place in self._landmarks)
        if count < max(self._min_width, self._face_width if is_face else 0) or ''.join(cells[self._width :]).strip():
            raise ValueError(f'it has {count} cells, but the header has {self._width}')
        return cells[: self._width], is_face

    def _read_landmarks(self, row: str | list[str], number: int) -> Landmarks:
        cells = row.split(self._separator, self._face_width) if isinstance(row, str) else row
        with _in_line(number):
            values = np.array(_numbers([cells[place] for place in self._landmarks])).reshape(3, POINTS)
            return _checked(values[:2].T, values[2])

    def read(self, line: str, number: int, more: Iterator[str]) -> Row:
        """Return the row that starts with a line of some number."""
        read_landmarks = None
        if cells := self._ends(line):
            read_landmarks = partial(self._read_landmarks, line, number)
        else:
            cells, is_face = self._all_cells(line, more)
            if is_face:
                read_landmarks = partial(self._read_landmarks, cells, number)
        text = {name: cells[place].strip() for name, place in self._frame.items()}
        source = without_guard(text.get('source', ''))
        face_id = _number(text.get('face_id', ''))
        return Row(
            source=source,
            topic=without_guard(text.get('topic', '')),
            label=without_guard(text['label']) if 'label' in text else _folder_name(source),
            frame=_whole(_number(text.get('frame', '0')), 'frame'),
            stamp=_number(text.get('stamp', '')),
            face_id=None if math.isnan(face_id) else _whole(face_id, 'face_id'),
            measures=dict(zip(self._measures, _numbers([cells[place] for place in self._measures.values()]))),
            read_landmarks=read_landmarks,
        )


def _csv_rows(lines: Iterable[str], measures: Sequence[str]) -> Iterator[Row]:
    numbered = enumerate(lines, 1)
    more = (line for _, line in numbered)
    # A title may stand above the header, and a spreadsheet may have changed the separator.
    for start, line in numbered:  # noqa: B007
        if found := re.search(r'(?i)\bu0[" ]*([,;\t|])', line):
            break
    else:
        raise ValueError(
            'no header with the columns u0, v0, c0 … was found; expected UTF-8 text as `face-rw run` writes it'
        )
    separator = found[1]
    with _in_line(start):
        header = column_names(split_cells(line, more, separator))
    columns = _Columns(header, separator, measures)
    for number, line in numbered:
        if line.lstrip(f' "\r\n{separator}'):
            with _in_line(number):
                row = columns.read(line, number, more)
            yield row


class _FaceText:
    """A face's JSON object as text, whose values are parsed when they are asked for.

    A key in quotes with its colon cannot stand inside a string, where each quote has a backslash before it.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    def __contains__(self, key: str) -> bool:
        return f'"{key}":' in self._text

    def __getitem__(self, key: str) -> Any:
        if (place := self._text.find(f'"{key}":')) < 0:
            raise KeyError(key)
        value, _ = _JSON.raw_decode(self._text, place + len(f'"{key}":'))
        return value


def _parsed(line: str) -> dict[str, Any]:
    """Return a line's record. If it is laid out as ``face-rw run`` writes it, its faces are left as text."""
    opening, _, rest = line.partition(',"faces":[{"id":')
    faces, found, heads = rest.rpartition('}],"heads":')
    if not found or '"faces":' in faces:
        return json.loads(line)
    record = json.loads(f'{opening},"heads":{heads}')
    return {**record, 'faces': [_FaceText(f'"id":{text}') for text in faces.split('},{"id":')]}


def _json_landmarks(face: Any, number: int) -> Landmarks:
    with _in_line(number):
        points = np.array(face['landmarks'], float).reshape(POINTS, 2)
        return _checked(points, np.array(face['landmark_confidence'], float).reshape(POINTS))


def _json_frame(record: dict[str, Any], number: int, measures: Sequence[str]) -> list[Row]:
    source = str(record.get('source', ''))
    stamp = record.get('stamp')
    empty = Row(
        source=source,
        topic=str(record.get('topic') or ''),
        label=str(record['label'] or '') if 'label' in record else _folder_name(source),
        frame=_whole(record.get('frame', 0), 'frame'),
        stamp=math.nan if stamp is None else float(stamp),
        face_id=None,
        measures={},
        read_landmarks=None,
    )

    def row(found: Any, read_landmarks: Callable[[], Landmarks] | None) -> Row:
        given = found['measures'] if measures and 'measures' in found else {}
        values = {name: math.nan if given[name] is None else float(given[name]) for name in measures if name in given}
        face_id = _whole(found['id'], 'id') if 'id' in found else None
        return empty._replace(face_id=face_id, measures=values, read_landmarks=read_landmarks)

    faces = [row(face, partial(_json_landmarks, face, number)) for face in record['faces']]
    heads = [row(head, None) for head in record.get('heads', ())]
    return faces + heads or [empty]


def _json_rows(lines: Iterable[str], measures: Sequence[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            with _in_line(number):
                rows = _json_frame(_parsed(line), number, measures)
            yield from rows


#: For each ending, a function of a table's lines and the names of the measures to read.
TABLE_READERS: dict[str, Callable[[Iterable[str], Sequence[str]], Iterator[Row]]] = {
    '.csv': _csv_rows,
    '.tsv': _csv_rows,
    '.jsonl': _json_rows,
    '.ndjson': _json_rows,
}
