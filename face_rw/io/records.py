"""The CSV and JSON Lines files that ``face-rw run`` writes."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Callable
from typing import Any, TextIO

import numpy as np

from face_rw.core.face import Face
from face_rw.core.head import POINT_NAMES, Head
from face_rw.core.scheme import PARTS, POINTS
from face_rw.io.sources import Result
from face_rw.shape import MEASURES, shape_features

_FACE_COLUMNS = [
    *MEASURES,
    *(f'{part}_confidence' for part in PARTS),
    *(f'{axis}{k}' for k in range(POINTS) for axis in 'uvc'),
]
_COLUMNS = [
    'source',
    'topic',
    'frame',
    'stamp',
    'face_id',
    'confidence',
    *(f'{name}_{axis}' for name in POINT_NAMES for axis in 'xyz'),
    *_FACE_COLUMNS,
]


def _rounded(values: Any, digits: int) -> Any:
    return np.round(values, digits).tolist()


def _measures(face: Face) -> dict[str, float | None]:
    return {
        name: None if math.isnan(value) else round(value, 4) for name, value in shape_features(face).measures.items()
    }


def _face(face: Face) -> dict[str, Any]:
    return {
        'id': face.id,
        'confidence': round(face.confidence, 3),
        'landmarks': _rounded(face.landmarks, 2),
        'landmark_confidence': _rounded(face.landmark_confidence, 3),
        'measures': _measures(face),
        'parts': {
            name: {'confidence': round(part.confidence, 3), 'contour': _rounded(part.contour, 2)}
            for name, part in face.parts.items()
        },
    }


def _head(head: Head) -> dict[str, Any]:
    return {
        'id': head.id,
        'confidence': round(head.confidence, 3),
        **{name: None if point is None else _rounded(point, 5) for name, point in zip(POINT_NAMES, head.points)},
    }


def json_lines(file: TextIO) -> Callable[[str, Result], None]:
    """Return a writer of one line for each frame."""

    def write(source: str, result: Result) -> None:
        record = {
            'source': source,
            'topic': result.topic,
            'frame': result.frame,
            'stamp': result.stamp,
            'faces': list(map(_face, result.faces)),
            'heads': list(map(_head, result.heads)),
        }
        file.write(json.dumps(record, ensure_ascii=False, separators=(',', ':')) + '\n')

    return write


def _as_text(text: str) -> str:
    """Return text that a spreadsheet will not run as a formula; as a path it still names the same file."""
    return f'./{text}' if text.lstrip()[:1] in ('=', '+', '-', '@') else text


def comma_separated(file: TextIO) -> Callable[[str, Result], None]:
    """Return a writer of one row for each face or head."""
    rows = csv.writer(file)
    rows.writerow(_COLUMNS)

    def write(source: str, result: Result) -> None:
        start = _as_text(source), _as_text(result.topic), result.frame, result.stamp
        for face in result.faces:
            rows.writerow(
                [
                    *start,
                    face.id,
                    round(face.confidence, 3),
                    *[None] * 9,
                    *_measures(face).values(),
                    *(round(part.confidence, 3) for part in face.parts.values()),
                    *_rounded(np.column_stack([face.landmarks, face.landmark_confidence]).ravel(), 2),
                ]
            )
        for head in result.heads:
            points = [value for point in head.points for value in ([None] * 3 if point is None else _rounded(point, 5))]
            rows.writerow([*start, head.id, round(head.confidence, 3), *points, *[None] * len(_FACE_COLUMNS)])

    return write


WRITERS = {'.csv': comma_separated, '.jsonl': json_lines, '.ndjson': json_lines}
