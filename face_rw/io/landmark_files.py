"""Reads the files in which people who study shapes keep their landmarks.

Each reader gives a (k, 2 or 3) array for each specimen, in the file's own axes, with NaN for a missing landmark.
"""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np

# What Landmark Editor writes for each coordinate of a missing landmark.
_MISSING = 9999
_NUMBER = re.compile(r'(?i)[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan?)')


def numbers(cells: Sequence[str], line: int) -> np.ndarray:
    """Return cells as floats. A comma is a decimal point, and R's NA is NaN."""
    try:
        return np.array([np.nan if cell == 'NA' else float(cell.replace(',', '.')) for cell in cells])
    except ValueError as error:
        raise ValueError(f'line {line}: {error}') from error


def _cells(line: str) -> list[str]:
    """Return a line's cells. Commas part them only where nothing else does."""
    cells = re.split(r',?[\s;]+', line.replace('"', '').strip(' \t\r\n{};,'))
    return list(filter(None, cells if len(cells) > 1 else cells[0].split(',')))


def _with_missing(points: np.ndarray, marker: float) -> np.ndarray:
    is_missing = (points == marker).all(1) | ~np.isfinite(points).all(1)
    return np.where(is_missing[:, None], np.nan, points)


def read_pts(file: TextIO) -> Iterator[np.ndarray]:
    """Read a line for each point: bare, under iBUG's header, or named and under Landmark Editor's header."""
    rows: list[np.ndarray] = []
    promised = None
    for number, line in enumerate(file, 1):
        cells = _cells(line)
        if not rows and (found := re.fullmatch(r'(?i)(?:n_points ?: ?)?(\d+)', ' '.join(cells))):
            promised = int(found[1])
            continue
        is_named = len(cells) > 2 and not _NUMBER.fullmatch(cells[0]) and all(map(_NUMBER.fullmatch, cells[1:]))
        # Above the first point, any other line is a header or a title.
        if is_named and promised is not None:
            rows.append(numbers(cells[1:], number))
        elif cells and (rows or _NUMBER.fullmatch(cells[0])):
            rows.append(numbers(cells, number))
    if not rows or {len(row) for row in rows} not in ({2}, {3}) or promised not in (None, len(rows)):
        raise ValueError(
            f'expected {promised or "some"} lines of two or three numbers as UTF-8 text, '
            f'and found {len(rows)} lines of numbers'
        )
    yield _with_missing(np.array(rows), _MISSING)


class _Section(NamedTuple):
    """A line of a TPS file such as LM=12 or POINTS=20, and the numbers below it."""

    line: int
    promised: int
    values: list[float]

    def points(self) -> np.ndarray:
        """Return the numbers as points. They are counted, as not every writer says LM3 for three dimensions."""
        if not self.promised or len(self.values) not in (2 * self.promised, 3 * self.promised):
            raise ValueError(f'line {self.line} promises {self.promised} points, and {len(self.values)} numbers follow')
        return np.reshape(self.values, (self.promised, -1))


def read_tps(file: TextIO) -> Iterator[np.ndarray]:
    """Read the specimens of tpsDig's format. Their curves are read only where they have no landmarks."""
    specimens: list[list[_Section]] = []
    section = None
    for number, line in enumerate(file, 1):
        if found := re.match(r'(?i)[\s"]*(LM3?|POINTS)\s*=\s*(\d+)', line):
            if found[1].upper() != 'POINTS' or not specimens:
                specimens.append([])
            section = _Section(number, int(found[2]), [])
            specimens[-1].append(section)
        elif '=' in line:
            section = None
        elif section:
            section.values.extend(numbers(_cells(line), number))
    if not specimens:
        raise ValueError('it has no line such as LM=12; expected a TPS file as UTF-8 text')
    for landmarks, *curves in specimens:
        sections = curves if curves and not landmarks.promised else [landmarks]
        points = np.concatenate([section.points() for section in sections])
        # tpsDig marks a missing landmark with -1, which is no place in an image. Aligned shapes have such places.
        is_in_image = not ((points < 0) & (points != -1)).any()
        yield _with_missing(points, -1 if is_in_image else _MISSING)


def read_ntsys(file: TextIO) -> Iterator[np.ndarray]:
    """Read an NTSYS matrix: a row for each specimen if its header ends in DIM=2 or 3, and else for each landmark."""
    lines = [(number, line) for number, line in enumerate(file, 1) if line.strip() and line.lstrip()[0] not in '"\'']
    header = re.match(
        r'(?i)\s*1\s+(?P<rows>\d+)(?P<row_labels>L?)\s+(?P<columns>\d+)(?P<column_labels>L?)\s+'
        r'(?:1\s+(?P<missing>\S+)|0)(?:.*DIM\s*=\s*(?P<dimensions>[23]))?',
        lines[0][1] if lines else '',
    )
    if header is None:
        raise ValueError('expected an NTSYS header such as `1 20L 90 1 9999 DIM=3`, as UTF-8 text')
    rows, columns = int(header['rows']), int(header['columns'])
    labels = (rows if header['row_labels'] else 0) + (columns if header['column_labels'] else 0)
    words = [(number, word) for number, line in lines[1:] for word in line.split()]
    if labels and len(words) != labels + rows * columns:
        # Landmark Editor gives each label a line, in which it may hold spaces.
        words = [(number, word) for number, line in lines[1 + labels :] for word in line.split()]
        labels = 0
    if not rows * columns or len(words) != labels + rows * columns:
        raise ValueError(f'its header promises {rows * columns} numbers, and {len(words)} follow its labels')
    values = np.concatenate([numbers([word], number) for number, word in words[labels:]])
    if not header['dimensions'] and columns not in (2, 3):
        raise ValueError('its header must end in DIM=2 or DIM=3')
    shape = (rows, -1, int(header['dimensions'])) if columns > 3 else (1, rows, columns)
    marker = numbers([header['missing'] or 'NA'], lines[0][0])[0]
    yield from (_with_missing(points, marker) for points in values.reshape(shape))


def read_fcsv(file: TextIO) -> Iterator[np.ndarray]:
    """Read 3D Slicer's table of fiducials, whose rows start with an id, x, y and z."""
    rows = csv.reader(file)
    points = []
    for row in rows:
        if ''.join(row).strip() and not row[0].startswith('#'):
            if len(row) < 4:
                raise ValueError(f'line {rows.line_num} lacks an id, x, y and z with commas between them')
            points.append(numbers([cell.strip() or 'NA' for cell in row[1:4]], rows.line_num))
    if not points:
        raise ValueError('it holds no landmarks')
    yield _with_missing(np.array(points), _MISSING)


def read_markups(file: TextIO) -> Iterator[np.ndarray]:
    """Read 3D Slicer's .mrk.json. A point that was skipped or never placed is missing."""
    try:
        points = [
            [np.nan] * 3 if point.get('positionStatus') in ('missing', 'undefined', 'preview') else point['position']
            for markup in json.load(file)['markups']
            for point in markup['controlPoints']
        ]
        yield np.array(points, float).reshape(len(points), 3)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not 3D Slicer's markups ({type(error).__name__}: {error})") from error
