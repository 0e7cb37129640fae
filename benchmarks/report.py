"""Tables of results, and the clock that times everything."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Table:
    """A titled table with the method that made it."""

    title: str
    method: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        """Append a row. Floats get two decimals."""
        self.rows.append([f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in cells])

    def markdown(self) -> str:
        """Return the table under its heading."""
        lines = ['| ' + ' | '.join(row) + ' |' for row in (self.columns, ['---'] * len(self.columns), *self.rows)]
        return f'### {self.title}\n\n{" ".join(self.method.split())}\n\n' + '\n'.join(lines) + '\n'


def verdict(target: str, met: object) -> str:
    """Return a target with whether it is met."""
    return f'{target}: met' if met else f'{target}: **missed**'


def percent(flags: Any) -> float:
    """Return the share of true values in per cent; NaN for none."""
    return 100 * float(np.mean(flags)) if len(flags) else float('nan')


def timed(call: Callable[[Any], object], inputs: Iterable[Any]) -> np.ndarray:
    """Return (n, 2): the wall and the CPU milliseconds of each call, over all the process's threads."""
    times = []
    for item in inputs:
        wall, cpu = time.perf_counter(), time.process_time()
        call(item)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return 1000 * np.array(times)
