"""Reads the millions of lines of numbers in a mesh that is saved as text, with no Python object for each."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np

# Parsing takes many times a text's size, so it is done in blocks of this size.
_BLOCK_BYTES = 1 << 22


class NumberLines(NamedTuple):
    """The numbers of a text's lines that are not empty."""

    values: np.ndarray  #: (n,) float64
    counts: np.ndarray  #: (lines,) how many values each line has

    @property
    def starts(self) -> np.ndarray:
        """The index of each line's first value."""
        return np.cumsum(self.counts) - self.counts


def blocks_of_lines(file: BinaryIO) -> Iterator[bytes]:
    """Give the rest of a file in blocks of whole lines, which end in LF. A line that ends in a backslash goes on."""
    with io.TextIOWrapper(file, 'latin-1') as text:
        while block := text.read(_BLOCK_BYTES):
            while (not block.endswith('\n') or block.endswith('\\\n')) and (rest := text.readline(_BLOCK_BYTES)):
                block += rest
                if len(block) > 2 * _BLOCK_BYTES:
                    raise ValueError('a line is past the limit of 4 MiB; is the file text?')
            yield block.encode('latin-1')


def read_number_lines(text: bytes) -> NumberLines:
    """Return a text's numbers, or raise ValueError with the first line that holds anything else."""
    letters = np.frombuffer(b'\n' + text + b'\n', np.uint8)
    blank = letters <= ord(' ')
    before_words = np.flatnonzero(blank[:-1] > blank[1:])
    counts = np.diff(np.searchsorted(before_words, np.flatnonzero(letters == ord('\n'))))
    values = np.empty(0)
    # At a word that is no number, older releases of numpy only warn.
    with warnings.catch_warnings(), suppress(ValueError, DeprecationWarning):
        warnings.simplefilter('error')
        values = np.fromstring(text, sep=' ') if len(before_words) else values  # type: ignore[call-overload]
    if len(values) != len(before_words):
        line = next((line for line in text.splitlines() if not _is_numbers(line)), b'')
        raise ValueError(f'expected only numbers in {line.strip()[:80].decode("latin-1")!r}; is the file cut off?')
    return NumberLines(values, counts[counts > 0])


def _is_numbers(line: bytes) -> bool:
    try:
        list(map(float, line.split()))
    except ValueError:
        return False
    return True


def runs(starts: np.ndarray, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """Return runs of evenly spaced integers, end to end: for each start, as many as its length."""
    return np.repeat(starts - step * (np.cumsum(lengths) - lengths), lengths) + step * np.arange(lengths.sum())
