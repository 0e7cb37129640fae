"""Reads landmarks back: from the CSV and JSON lines of ``face-rw run``, and from .pts files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from face_rw.io.inputs import files_under
from face_rw.io.run_tables import TABLE_READERS

#: A shape's (k, m) points and its (k,) weights.
Weighted = tuple[np.ndarray, np.ndarray]


def _numbers(cells: Sequence[str], line: int) -> np.ndarray:
    try:
        return np.array(list(map(float, '\0'.join(cells).replace(',', '.').split('\0'))))
    except ValueError as error:
        raise ValueError(f'line {line}: {error}') from error


def _from_table(ending: str, file: TextIO) -> Iterator[Weighted]:
    for row in TABLE_READERS[ending](file, ()):
        if row.landmarks is not None and row.confidence is not None:
            yield row.landmarks, row.confidence


def _from_pts(file: TextIO) -> Iterator[Weighted]:
    rows: list[np.ndarray] = []
    promised = None
    for number, line in enumerate(file, 1):
        if found := re.match(r'(?i)\s*n_points\s*:\s*(\d+)', line):
            promised = int(found[1])
        elif re.match(r'\s*[-+.\d]', line) or (rows and line.strip(' \t\r\n}')):
            # A comma is a decimal point where something else parts the numbers.
            cells = re.split(r',?[\s;]+', line.strip(' \t\r\n};,'))
            rows.append(_numbers(cells if len(cells) > 1 else cells[0].split(','), number))
            if not np.isfinite(rows[-1]).all():
                raise ValueError(f'line {number}: a point is not finite')
    if not rows or {len(row) for row in rows} not in ({2}, {3}) or promised not in (None, len(rows)):
        raise ValueError(
            f'expected {promised or "some"} lines of two or three numbers as UTF-8 text, '
            f'and found {len(rows)} lines of numbers'
        )
    yield np.array(rows), np.ones(len(rows))


READERS: dict[str, Callable[[TextIO], Iterator[Weighted]]] = {
    **{ending: partial(_from_table, ending) for ending in TABLE_READERS},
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
            except ValueError as error:
                raise ValueError(f'{path}: {error}') from error
    return shapes
