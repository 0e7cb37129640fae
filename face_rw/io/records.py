"""Writes the CSV and the JSON lines of ``face-rw run``."""

from __future__ import annotations

import csv
import io
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from face_rw.core.scheme import POINTS
from face_rw.io.results import HEAD_OUTPUTS, FoundFace, Output, Result, face_outputs

#: Takes an input's path and one of its frames.
Writer = Callable[[Path, Result], None]


def _label(source: Path) -> str:
    """Return the name of the folder that holds an input."""
    return os.path.basename(os.path.dirname(os.path.abspath(source)))


def _rounded(value: Any, digits: int) -> Any:
    """Return a number or nested lists for JSON: None for NaN, and for an array that is all NaN."""
    if not isinstance(value, (np.ndarray, list, tuple)):
        return round(float(value), digits or None) if math.isfinite(value) else None
    values = np.asarray(value, float).round(digits)
    known = np.isfinite(values)
    if known.all():
        return values.tolist()
    return np.where(known, values.astype(object), np.array(None)).tolist() if known.any() else None


def _record(outputs: Sequence[Output], found: Any) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for output in outputs:
        if output.key:
            place = record.setdefault('measures', {}) if output.measure else record
            value = _rounded(output.read(found), output.digits)
            place[output.key] = dict(itertools.zip_longest(output.names, value or ())) if output.names else value
    return record


def _parts(found: FoundFace) -> dict[str, Any]:
    parts = found.placed.face.parts
    starts = itertools.accumulate((len(part.contour) for part in parts.values()), initial=POINTS)
    return {
        name: {
            'confidence': _rounded(part.confidence, 3),
            'contour': _rounded(part.contour, 2),
            'contour_3d': _rounded(found.placed.points[start : start + len(part.contour)], 5),
        }
        for (name, part), start in zip(parts.items(), starts)
    }


def _events(result: Result) -> list[dict[str, Any]]:
    return [
        {
            'kind': event.kind,
            'face_id': event.face_id,
            'start': _rounded(event.start, 6),
            'end': _rounded(event.end, 6),
            'amplitude': _rounded(event.amplitude, 4),
            'topic': topic,
        }
        for topic, event in result.events
    ]


def json_lines(file: TextIO, modes: int) -> Writer:
    """Return a writer of one line for each frame. ``modes`` is the shape model's count."""
    outputs = face_outputs(modes)

    def write(source: Path, result: Result) -> None:
        record = {
            'source': str(source),
            'topic': result.topic,
            'frame': result.frame,
            'stamp': result.stamp,
            'recorded': result.recorded,
            'frame_id': result.frame_id,
            'label': _label(source),
            'faces': [{**_record(outputs, found), 'parts': _parts(found)} for found in result.faces],
            'heads': [_record(HEAD_OUTPUTS, found) for found in result.heads],
            'events': _events(result),
        }
        file.write(json.dumps(record, ensure_ascii=False, separators=(',', ':'), check_circular=False) + '\n')

    return write


def as_text(text: str) -> str:
    """Return text that a spreadsheet will not run as a formula; as a path it still names the same file."""
    return f'./{text}' if re.match(r'\s*[-=+@]', text) and not re.fullmatch(r'[-+]\d+', text) else text


class _Cells:
    """Writes the values of a face or of a head under a CSV's columns. One format does a row's thousand numbers."""

    def __init__(self, outputs: Sequence[Output], columns: list[str]) -> None:
        self._outputs = outputs
        digits = {column: output.digits for output in outputs for column in output.columns}
        places = {column: place for place, column in enumerate(digits)}
        self._order = np.array([places[column] for column in columns if column in places])
        self._format = ','.join(f'%.{digits[column]}f' if column in digits else '' for column in columns)

    def of(self, found: Any) -> str:
        """Return the cells with their commas. What is not known is empty."""
        values = np.concatenate([output.read(found) for output in self._outputs], None)
        return (self._format % tuple(values[self._order].tolist())).replace('nan', '')


def _line(cells: Sequence[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix('\r\n')


def comma_separated(file: TextIO, modes: int) -> Writer:
    """Return a writer of one row for each face or head, and one for a frame that has none."""
    outputs = face_outputs(modes)
    first = [
        *(c for output in HEAD_OUTPUTS for c in output.columns),
        *(c for output in outputs for c in output.columns),
    ]
    # A landmark's u, v and c stand side by side.
    start = first.index('u0')
    first[start:start] = [f'{axis}{k}' for k in range(POINTS) for axis in 'uvc']
    columns = list(dict.fromkeys(first))
    faces = _Cells(outputs, columns)
    heads = _Cells(HEAD_OUTPUTS, columns)
    before = ['source', 'topic', 'frame', 'stamp']
    after = ['face_count', 'label', 'frame_id', 'recorded', 'events']
    file.write(_line([*before, *columns, *after]) + '\r\n')

    def write(source: Path, result: Result) -> None:
        rows = [*map(faces.of, result.faces), *map(heads.of, result.heads)]
        opening = _line([as_text(str(source)), as_text(result.topic), result.frame, result.stamp])
        closing = _line([len(rows), as_text(_label(source)), as_text(result.frame_id), result.recorded])
        events = _line([json.dumps(_events(result))]) if result.events else ''
        for row in rows or [',' * (len(columns) - 1)]:
            file.write(f'{opening},{row},{closing},{events}\r\n')
            events = ''

    return write


WRITERS = {'.csv': comma_separated, '.jsonl': json_lines, '.ndjson': json_lines}
