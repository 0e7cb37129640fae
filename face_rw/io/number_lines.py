"""Reads the millions of lines of numbers in a mesh that is saved as text, with no Python object for each."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np


class NumberLines(NamedTuple):
    """The numbers of a text, and those of its lines that are not empty."""

    values: np.ndarray  #: (n,) float64
    starts: np.ndarray  #: (lines,) the index of each line's first value
    counts: np.ndarray  #: (lines,) how many it has


def read_number_lines(text: bytes) -> NumberLines:
    """Return a text's numbers, or raise ValueError with the first line that holds anything else."""
    letters = np.frombuffer(b'\n' + text + b'\n', np.uint8)
    blank = letters <= ord(' ')
    before_words = np.flatnonzero(blank[:-1] > blank[1:])
    edges = np.searchsorted(before_words, np.flatnonzero((letters == ord('\n')) | (letters == ord('\r'))))
    counts, values = np.diff(edges), np.empty(0)
    # At a word that is no number, older releases of numpy only warn.
    with warnings.catch_warnings(), suppress(ValueError, DeprecationWarning):
        warnings.simplefilter('error')
        values = np.fromstring(text, sep=' ') if len(before_words) else values  # type: ignore[call-overload]
    if len(values) != len(before_words):
        line = next((line for line in text.splitlines() if not _is_numbers(line)), b'')
        raise ValueError(f'expected only numbers in {line.strip()[:80].decode("latin-1")!r}; is the file cut off?')
    return NumberLines(values, edges[:-1][counts > 0], counts[counts > 0])


def _is_numbers(line: bytes) -> bool:
    try:
        list(map(float, line.split()))
    except ValueError:
        return False
    return True
