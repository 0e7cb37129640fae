"""Tables of results, and the clock that times everything."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

#: The heading of our column.
OURS = 'face_rw'
MISSED = ': **missed**'
# What ``verdict`` and ``judged`` add to a figure.
_VERDICT = re.compile(r'(, [≥≤<>][^:]*)?: (met|\*\*missed\*\*)$')


@dataclass
class Table:
    """A titled table with the method that made it."""

    title: str
    method: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        """Append a row, whose last cells may be left out. Floats get two decimals, and None is blank."""
        self.rows.append([_text(cell) for cell in cells] + [''] * (len(self.columns) - len(cells)))

    def compare(self, name: str, values: Sequence[float | None], target: str, digits: int = 2) -> None:
        """Append a row of our figure and then the peers', in bold where one is ahead.

        ``target`` is like '≥ 91' or '≤ 2', and its verdict goes in the last column. A bare '≥' or '≤' only says
        whether more or less is better.
        """
        sign = 1 if target[0] == '≥' else -1
        ours, *theirs = [math.nan if value is None else sign * round(value, digits) for value in values]
        cells = [_text(None if value is None else float(value), digits) for value in values]
        for column, value in enumerate(theirs, 1):
            if not math.isnan(value) and not ours >= value:
                cells[column] = f'**{cells[column]}**'
        self.add(name, *cells)
        if target[1:]:
            self.rows[-1][-1] = verdict(target, meets(values[0], target))

    def missed(self) -> Iterator[str]:
        """Give the name of each row that misses a target."""
        for row in self.rows:
            columns = [name for name, cell in zip(self.columns, row) if cell.endswith(MISSED)]
            if columns:
                yield row[0] if columns in (['Target'], [OURS]) else f'{row[0]} ({", ".join(columns)})'

    def without_targets(self) -> Table:
        """Return the figures alone."""
        kept = [k for k, name in enumerate(self.columns) if name != 'Target']
        rows = [[_VERDICT.sub('', row[k]) for k in kept] for row in self.rows]
        return Table(self.title, self.method, [self.columns[k] for k in kept], rows)

    def link(self) -> str:
        """Return the title as a link to the table's heading."""
        anchor = re.sub(r'[^\w\- ]', '', self.title.lower()).replace(' ', '-')
        return f'[{self.title}](#{anchor})'

    def markdown(self) -> str:
        """Return the table under its heading."""
        lines = ['| ' + ' | '.join(row) + ' |' for row in (self.columns, ['---'] * len(self.columns), *self.rows)]
        return f'### {self.title}\n\n{" ".join(self.method.split())}\n\n' + '\n'.join(lines) + '\n'


def _text(cell: object, digits: int = 2) -> str:
    if isinstance(cell, float):
        return 'none' if math.isnan(cell) else 'never' if math.isinf(cell) else f'{cell:.{digits}f}'
    return '' if cell is None else str(cell)


def meets(value: float, target: str) -> bool:
    """Return whether a figure meets a target like '≥ 91' or '≤ 2'. NaN meets none."""
    return value >= float(target[1:]) if target[0] == '≥' else value <= float(target[1:])


def verdict(target: str, met: object) -> str:
    """Return a target with whether it is met."""
    return f'{target}: met' if met else target + MISSED


def judged(value: float, target: str, digits: int = 2) -> str:
    """Return a figure, its target and the verdict, for one cell."""
    return verdict(f'{_text(float(value), digits)}, {target}', meets(value, target))


def mean(values: Any) -> float:
    """Return the mean; NaN of nothing."""
    return float(np.mean(values)) if len(values) else math.nan


def percent(flags: Any) -> float:
    """Return the share of true values in per cent; NaN for none."""
    return 100 * mean(flags)


def timed(call: Callable[[Any], object], inputs: Iterable[Any]) -> np.ndarray:
    """Return (n, 2): the wall and the CPU milliseconds of each call, over all the process's threads."""
    times = []
    for item in inputs:
        wall, cpu = time.perf_counter(), time.process_time()
        call(item)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return 1000 * np.array(times)
