"""Reads landmarks back: from the CSV and JSON lines of ``face-rw run``, and from .pts files."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np

from face_rw.core.scheme import POINTS
from face_rw.io.inputs import files_under

#: A shape's (k, m) points and its (k,) weights.
Weighted = tuple[np.ndarray, np.ndarray]


def _numbers(cells: Sequence[str], line: int) -> np.ndarray:
    try:
        return np.array(list(map(float, '\0'.join(cells).replace(',', '.').split('\0'))))
    except ValueError as error:
        raise ValueError(f'line {line}: {error}') from error


def _checked(points: np.ndarray, weights: np.ndarray, line: int) -> Weighted:
    if not np.isfinite(points).all():
        raise ValueError(f'line {line}: a point is not finite')
    if len(odd := weights[~((weights >= 0) & (weights <= 1))]):
        raise ValueError(f'line {line}: the confidence {odd[0]:g} is not between 0 and 1')
    return points, weights


def _from_csv(file: TextIO) -> Iterator[Weighted]:
    names = [f'{axis}{k}' for axis in 'uvc' for k in range(POINTS)]
    # A title may stand above the header, and a spreadsheet may have changed the separator.
    for start, line in enumerate(file, 1):  # noqa: B007
        if found := re.search(r'(?i)\bu0[" ]*([,;\t|])', line):
            break
    else:
        raise ValueError(
            'no header with the columns u0, v0, c0 … was found; expected UTF-8 text as `face-rw run` writes it'
        )
    header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=found[1], skipinitialspace=True))]
    if lacking := [name for name in names if header.count(name) != 1]:
        raise ValueError(f'the header needs exactly one column {lacking[0]}')
    places, rows = [header.index(name) for name in names], csv.reader(file, delimiter=found[1], skipinitialspace=True)
    # A spreadsheet may drop the empty cells at a row's end. No row has these empty, unless it is cut off.
    pick, last = itemgetter(*places), max(*places, header.index('face_count') if 'face_count' in header else 0)
    for row in rows:
        if ''.join(row[len(header) :] if len(row) > last else row).strip():
            raise ValueError(f'line {start + rows.line_num} has {len(row)} cells, but the header has {len(header)}')
        cells = pick(row) if len(row) > last else ()
        # The rows of heads from depth, and of frames with no face, have no landmarks.
        if ''.join(cells).strip():
            values = _numbers(cells, start + rows.line_num).reshape(3, POINTS)
            yield _checked(values[:2].T, values[2], start + rows.line_num)


def _from_json_lines(file: TextIO) -> Iterator[Weighted]:
    for number, line in enumerate(file, 1):
        try:
            shapes = [
                (
                    np.array(face['landmarks'], float).reshape(POINTS, 2),
                    np.array(face['landmark_confidence'], float).reshape(POINTS),
                )
                for face in (json.loads(line)['faces'] if line.strip() else ())
            ]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f'line {number} is not as `face-rw run` writes it ({type(error).__name__}: {error})'
            ) from error
        yield from (_checked(*shape, number) for shape in shapes)


def _from_pts(file: TextIO) -> Iterator[Weighted]:
    rows: list[np.ndarray] = []
    promised = None
    for number, line in enumerate(file, 1):
        if found := re.match(r'(?i)\s*n_points\s*:\s*(\d+)', line):
            promised = int(found[1])
        elif re.match(r'\s*[-+.\d]', line) or (rows and line.strip(' \t\r\n}')):
            # A comma is a decimal point where something else parts the numbers.
            cells = re.split(r',?[\s;]+', line.strip(' \t\r\n};,'))
            rows.append(
                _checked(_numbers(cells if len(cells) > 1 else cells[0].split(','), number), np.ones(1), number)[0]
            )
    if not rows or {len(row) for row in rows} not in ({2}, {3}) or promised not in (None, len(rows)):
        raise ValueError(
            f'expected {promised or "some"} lines of two or three numbers as UTF-8 text, '
            f'and found {len(rows)} lines of numbers'
        )
    yield np.array(rows), np.ones(len(rows))


READERS = {
    '.csv': _from_csv,
    '.tsv': _from_csv,
    '.jsonl': _from_json_lines,
    '.ndjson': _from_json_lines,
    '.pts': _from_pts,
}


def _raise(error: OSError) -> None:
    raise error


def read_shapes(inputs: list[Path]) -> list[Weighted]:
    """Return the shapes of files, and of the files in folders."""
    shapes: list[Weighted] = []
    for given in inputs:
        paths = [p for p in files_under(given, _raise) if p.suffix.lower() in READERS] if given.is_dir() else [given]
        for path in paths:
            if path.suffix.lower() not in READERS:
                raise ValueError(f'{path} is not a .csv, .jsonl or .pts file')
            try:
                with path.open(encoding='utf-8-sig', errors='replace', newline='') as file:
                    for points, weights in READERS[path.suffix.lower()](file):
                        if shapes and points.shape != shapes[0][0].shape:
                            raise ValueError(
                                f'it has {points.shape} points and dimensions, '
                                f'and the shapes before it {shapes[0][0].shape}'
                            )
                        shapes.append((points, weights))
            except (ValueError, csv.Error) as error:
                raise ValueError(f'{path}: {error}') from error
    return shapes
