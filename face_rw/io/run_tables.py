"""Reads back the CSV and the JSON lines that any release of ``face-rw run`` wrote."""

from __future__ import annotations

import csv
import itertools
import json
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from face_rw.core.scheme import POINTS

_LANDMARK_COLUMNS = [f'{axis}{k}' for axis in 'uvc' for k in range(POINTS)]
_FRAME_COLUMNS = 'source', 'topic', 'label', 'frame', 'stamp', 'face_id'
# An unknown value is an empty cell, which R writes back as NA.
_EMPTY = {'', 'NA'}
# What the CSV's writer puts before text that a spreadsheet would take for a formula.
_FORMULA_GUARD = re.compile(r'^\./(?=\s*[-=+@])')
# These arrays are four fifths of a JSON line, and are cut out before it is parsed. The pattern cannot match inside a
# string, where a quote has a backslash before it.
_UNUSED_ARRAYS = re.compile(r',"(?:contour|contour_3d|landmarks_3d|aligned|pose_free|from_neutral)":\[[^"}]*\]')


class Row(NamedTuple):
    """A face or a head in one frame, or a frame that has neither."""

    source: str  #: the picture, video or bag; '' if the table does not say
    topic: str
    label: str  #: the table's label, or else the name of the source's folder
    frame: int
    stamp: float  #: seconds; NaN for a still
    face_id: int | None  #: None for a frame with no face, and in a table without ids
    measures: dict[str, float]  #: those that were asked for and that the table has; NaN where unknown
    landmarks: np.ndarray | None  #: (68, 2) pixels; None unless it is a face in an image
    confidence: np.ndarray | None  #: (68,)


def _folder_name(source: str) -> str:
    return posixpath.basename(posixpath.dirname(source.replace('\\', '/')))


def _number(cell: str) -> float:
    return math.nan if cell.strip() in _EMPTY else float(cell.replace(',', '.'))


def _numbers(cells: Sequence[str]) -> list[float]:
    try:
        return list(map(float, cells))
    except ValueError:
        return list(map(_number, cells))


def _whole(value: float, name: str) -> int:
    if not float(value).is_integer():
        raise ValueError(f'the {name} {value} is not a whole number')
    return int(value)


def _check_landmarks(points: np.ndarray, confidence: np.ndarray) -> None:
    if not math.isfinite(points.sum()):
        raise ValueError('a point is missing or not finite')
    if not (confidence.min() >= 0 and confidence.max() <= 1):
        odd = confidence[~((confidence >= 0) & (confidence <= 1))]
        raise ValueError(f'the confidence {odd[0]:g} is not between 0 and 1')


def split_cells(line: str, more: Iterator[str], separator: str) -> list[str]:
    """Return the cells of a CSV row that starts with ``line``. A quoted cell may go on into ``more`` lines."""
    if '"' not in line:
        # Three times as fast as the csv module, on rows of a thousand cells.
        return line.rstrip('\r\n').split(separator)
    return next(csv.reader(itertools.chain([line], more), delimiter=separator, skipinitialspace=True))


class _Columns:
    """Knows where a CSV's header has each value."""

    def __init__(self, header: list[str], measures: Sequence[str]) -> None:
        for name in (*_LANDMARK_COLUMNS, *_FRAME_COLUMNS, *measures):
            if header.count(name) > 1 or (name in _LANDMARK_COLUMNS and name not in header):
                raise ValueError(f'the header needs exactly one column {name}')
        self._width = len(header)
        self._landmarks = itemgetter(*map(header.index, _LANDMARK_COLUMNS))
        self._frame = {name: header.index(name) for name in _FRAME_COLUMNS if name in header}
        self._measures = {name: header.index(name) for name in measures if name in header}
        # A spreadsheet may drop the empty cells at a row's end. No row has these empty, unless it is cut off.
        self._min_width = 1 + header.index('face_count') if 'face_count' in header else 0
        self._face_width = 1 + max(map(header.index, _LANDMARK_COLUMNS))

    def read(self, cells: list[str]) -> Row:
        """Return a row's values."""
        count = len(cells)
        cells += [''] * (self._width - count)
        landmarks = self._landmarks(cells)
        is_face = any(cell.strip() not in _EMPTY for cell in landmarks)
        if count < max(self._min_width, self._face_width if is_face else 0) or ''.join(cells[self._width :]).strip():
            raise ValueError(f'it has {count} cells, but the header has {self._width}')
        points = confidence = None
        if is_face:
            values = np.array(_numbers(landmarks)).reshape(3, POINTS)
            points, confidence = values[:2].T, values[2]
            _check_landmarks(points, confidence)
        text = {name: cells[place].strip() for name, place in self._frame.items()}
        source = _FORMULA_GUARD.sub('', text.get('source', ''))
        face_id = _number(text.get('face_id', ''))
        return Row(
            source=source,
            topic=_FORMULA_GUARD.sub('', text.get('topic', '')),
            label=_FORMULA_GUARD.sub('', text['label']) if 'label' in text else _folder_name(source),
            frame=_whole(_number(text.get('frame', '0')), 'frame'),
            stamp=_number(text.get('stamp', '')),
            face_id=None if math.isnan(face_id) else _whole(face_id, 'face_id'),
            measures=dict(zip(self._measures, _numbers([cells[place] for place in self._measures.values()]))),
            landmarks=points,
            confidence=confidence,
        )


def _csv_rows(lines: Iterable[str], measures: Sequence[str]) -> Iterator[Row]:
    numbered = enumerate(lines, 1)
    more = (line for _, line in numbered)
    # A title may stand above the header, and a spreadsheet may have changed the separator.
    for line in more:
        if found := re.search(r'(?i)\bu0[" ]*([,;\t|])', line):
            break
    else:
        raise ValueError(
            'no header with the columns u0, v0, c0 … was found; expected UTF-8 text as `face-rw run` writes it'
        )
    separator = found[1]
    columns = _Columns([cell.strip().lower() for cell in split_cells(line, more, separator)], measures)
    for number, line in numbered:
        try:
            if line.strip(f' "\r\n{separator}'):
                yield columns.read(split_cells(line, more, separator))
        except (ValueError, csv.Error) as error:
            raise ValueError(f'line {number}: {error}') from error


def _json_frame(record: dict[str, Any], measures: Sequence[str]) -> list[Row]:
    source = str(record.get('source', ''))
    stamp = record.get('stamp')
    empty = Row(
        source=source,
        topic=str(record.get('topic') or ''),
        label=str(record.get('label', _folder_name(source)) or ''),
        frame=_whole(record.get('frame', 0), 'frame'),
        stamp=math.nan if stamp is None else float(stamp),
        face_id=None,
        measures={},
        landmarks=None,
        confidence=None,
    )

    def row(found: dict[str, Any], is_face: bool) -> Row:
        points = confidence = None
        if is_face:
            points = np.array(found['landmarks'], float).reshape(POINTS, 2)
            confidence = np.array(found['landmark_confidence'], float).reshape(POINTS)
            _check_landmarks(points, confidence)
        given = found.get('measures', {})
        values = {name: math.nan if given[name] is None else float(given[name]) for name in measures if name in given}
        face_id = _whole(found['id'], 'id') if 'id' in found else None
        return empty._replace(face_id=face_id, measures=values, landmarks=points, confidence=confidence)

    faces = [row(face, is_face=True) for face in record['faces']]
    heads = [row(head, is_face=False) for head in record.get('heads', ())]
    return faces + heads or [empty]


def _json_rows(lines: Iterable[str], measures: Sequence[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        try:
            if not line.isspace():
                yield from _json_frame(json.loads(_UNUSED_ARRAYS.sub('', line)), measures)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise ValueError(
                f'line {number} is not as `face-rw run` writes it ({type(error).__name__}: {error})'
            ) from error


#: For each ending, a function of a table's lines and the names of the measures to read.
TABLE_READERS: dict[str, Callable[[Iterable[str], Sequence[str]], Iterator[Row]]] = {
    '.csv': _csv_rows,
    '.tsv': _csv_rows,
    '.jsonl': _json_rows,
    '.ndjson': _json_rows,
}
