"""Reads landmarks: from the CSV and JSON lines of ``face-rw run``, and from the files of ``landmark_files``."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from face_rw.io import landmark_files
from face_rw.io.inputs import files_under
from face_rw.io.run_tables import TABLE_READERS


class Shape(NamedTuple):
    """One face's or specimen's landmarks."""

    points: np.ndarray  #: (k, 2 or 3); NaN where a landmark is missing
    confidence: np.ndarray  #: (k,) from 0 to 1


def _from_table(ending: str, file: TextIO) -> Iterator[Shape]:
    for row in TABLE_READERS[ending](file, ()):
        if row.read_landmarks:
            yield Shape(*row.read_landmarks())


def _digitised(read: Callable[[TextIO], Iterator[np.ndarray]]) -> Callable[[TextIO], Iterator[Shape]]:
    """Return a reader of shapes, for one of points that were placed by hand or are missing."""
    return lambda file: (Shape(points, np.isfinite(points).all(1).astype(float)) for points in read(file))


#: The reader for each ending.
READERS: dict[str, Callable[[TextIO], Iterator[Shape]]] = {
    **{ending: partial(_from_table, ending) for ending in TABLE_READERS},
    '.pts': _digitised(landmark_files.read_pts),
    '.tps': _digitised(landmark_files.read_tps),
    '.nts': _digitised(landmark_files.read_ntsys),
    '.dta': _digitised(landmark_files.read_ntsys),
    '.fcsv': _digitised(landmark_files.read_fcsv),
    '.mrk.json': _digitised(landmark_files.read_markups),
}


def ending_of(path: Path) -> str | None:
    """Return the ending in ``READERS`` that a file has, if any."""
    return next(filter(path.name.lower().endswith, READERS), None)


def _raise(error: OSError) -> None:
    raise error


def read_shapes(inputs: list[Path]) -> list[Shape]:
    """Return the shapes of files, and of the files in folders."""
    shapes: list[Shape] = []
    for given in inputs:
        for path in filter(ending_of, files_under(given, _raise)) if given.is_dir() else [given]:
            if (ending := ending_of(path)) is None:
                raise ValueError(f'{path} has an ending that is not known; these are: {" ".join(READERS)}')
            try:
                with path.open(encoding='utf-8-sig', errors='replace', newline='') as file:
                    for number, shape in enumerate(READERS[ending](file), 1):
                        _check_alike(shape, number, shapes[0] if shapes else shape)
                        shapes.append(shape)
            except (ValueError, csv.Error) as error:
                raise ValueError(f'{path}: {error}') from error
    return shapes


def _check_alike(shape: Shape, number: int, first: Shape) -> None:
    if shape.points.shape != first.points.shape:
        raise ValueError(
            f'its shape number {number} has {shape.points.shape} points and dimensions, '
            f'and the shapes before it {first.points.shape}'
        )
