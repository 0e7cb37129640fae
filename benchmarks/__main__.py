"""Runs the benchmarks, prints their tables, and with --write puts them in docs/benchmarks.md."""

from __future__ import annotations

import argparse
import importlib
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import cv2
from matplotlib.figure import Figure

from benchmarks.report import Table

SECTIONS = [
    'speed.headline',
    'speed.breadth',
    'speed.command',
    'nodes.nodes',
    'accuracy.landmarks',
    'accuracy.parts',
    'accuracy.detection',
    'accuracy.fairness',
    'accuracy.expression',
    'robustness.conditions',
    'robustness.occlusion',
    'robustness.steadiness',
    'depth.real_frames',
    'depth.poses',
    'depth.reach',
]
_PAGE = Path(__file__).parent.parent / 'docs' / 'benchmarks.md'
_MARK = '<!-- What follows is written by `python -m benchmarks --write`. -->\n'
# The table, its row, and the axis label of each bar chart.
_CHARTS = (
    ('Time a frame', 'Mean, wall', 'ms a frame (less is better)'),
    ('Landmarks', 'Error, %', '300-W error, % (less is better)'),
    ('Part masks', 'Mean', 'Part F1'),
    ('Expression', 'Accuracy, %', 'CK+ accuracy, %'),
)


def _hardware() -> str:
    processor = re.findall(r'model name\s*: (.*)', Path('/proc/cpuinfo').read_text()) or [platform.machine()]
    wide = ' with AVX-512' * ('avx512f' in Path('/proc/cpuinfo').read_text())
    packages = ', '.join(f'{name} {version(name)}' for name in ('numpy', 'numba', 'mediapipe', 'dlib-bin'))
    machine = f'{os.cpu_count()} cores of an {processor[0]}{wide}'
    return f'Measured on {machine}; Python {platform.python_version()}, {packages}.\n'


def _plot(tables: list[Table], path: Path) -> None:
    figure, names = Figure((11, 2.2), layout='constrained'), ['dlib', 'MediaPipe', 'face_rw']
    for axes, (title, row_name, label) in zip(figure.subplots(1, len(_CHARTS), sharey=True), _CHARTS):
        table = next(table for table in tables if table.title == title)
        row = next(row for row in table.rows if row[0] == row_name)
        axes.bar_label(
            axes.barh(
                names, [float(row[table.columns.index(name)]) for name in names], color=['0.7', '0.7', 'tab:blue']
            ),
            padding=2,
        )
        axes.set_xlabel(label)
        axes.margins(x=0.25)
    figure.savefig(path)


def main() -> None:
    """Run from the command line."""
    parser = argparse.ArgumentParser('python -m benchmarks', description=__doc__)
    parser.add_argument('--data', type=Path, required=True, help='the data folder; docs/training.md gives its layout')
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        '--only', nargs='+', choices=SECTIONS, default=SECTIONS, metavar='SECTION', help=' '.join(SECTIONS)
    )
    choice.add_argument(
        '--write', action='store_true', help='run everything, and rewrite the tables and the plot in docs/'
    )
    options = parser.parse_args()
    cv2.setNumThreads(1)
    tables = []
    for module, name in (section.split('.') for section in options.only):
        for table in getattr(importlib.import_module(f'benchmarks.{module}'), name)(options.data):
            print(table.markdown(), flush=True)
            tables.append(table)
    if options.write:
        _plot(tables, _PAGE.with_name('images') / 'benchmarks.png')
        _PAGE.write_text(
            _PAGE.read_text().split(_MARK)[0]
            + _MARK
            + '\n'
            + '\n'.join([_hardware(), *(table.markdown() for table in tables)])
        )


if __name__ == '__main__':
    main()
