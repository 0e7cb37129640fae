"""Runs the benchmarks, prints their tables, and with --write puts them in docs/benchmarks.md."""

from __future__ import annotations

import argparse
import importlib
import os
import platform
import re
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from benchmarks import options, page

SECTIONS = [
    'speed.headline',
    'speed.newcomers',
    'speed.breadth',
    'speed.command',
    'runtimes.engines',
    'nodes.cpu',
    'nodes.latency',
    'nodes.memory',
    'accuracy.landmarks',
    'finding.faces',
    'finding.cover',
    'finding.fairness',
    'pose.side_views',
    'pose.profiles',
    'pose.roll',
    'pose.confidence',
    'masks.parts',
    'masks.visible_face',
    'masks.in_video',
    'masks.ablation',
    'robustness.conditions',
    'robustness.occlusion',
    'robustness.steadiness',
    'eyes.pupils',
    'eyes.gaze',
    'eyes.eye_contact',
    'accuracy.expression',
    'behaviour.turned_expressions',
    'behaviour.action_units',
    'behaviour.speaking',
    'behaviour.counts',
    'depth.real_frames',
    'depth.poses',
    'depth.maps_alone',
    'depth.reach',
    'depth.ablation',
]
# The modules whose figures depend on the machine.
_TIMED = ('speed', 'runtimes', 'nodes')
_PAGE = Path(__file__).parent.parent / 'docs' / 'benchmarks.md'


def _machine() -> str:
    cpuinfo = Path('/proc/cpuinfo').read_text()
    processor = (re.findall(r'model name\s*: (.*)', cpuinfo) or [platform.machine()])[0]
    packages = ', '.join(f'{name} {version(name)}' for name in ('numpy', 'numba', 'mediapipe', 'dlib-bin'))
    return (
        f'Timed on {processor}{" with AVX-512" * ("avx512f" in cpuinfo)}, {os.cpu_count()} cores; '
        f'Python {platform.python_version()}, {packages}, OpenCV {cv2.__version__}.'
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('python -m benchmarks', description=__doc__)
    parser.add_argument('--data', type=Path, required=True, help='the data folder; docs/training.md gives its layout')
    parser.add_argument(
        '--only',
        nargs='+',
        choices=[*SECTIONS, *dict.fromkeys(section.split('.')[0] for section in SECTIONS)],
        metavar='SECTION',
        help=f'sections, or what comes before their dot: {" ".join(SECTIONS)}',
    )
    parser.add_argument('--write', action='store_true', help="rewrite those sections' tables, and the plot, in docs/")
    parser.add_argument('--avx2', type=Path, metavar='PROGRAM', help='runs its arguments with no more than AVX2')
    parser.add_argument('--failures', type=Path, metavar='FOLDER', help='write contact sheets of the failures there')
    return parser


def _run(section: str, data: Path, write: bool) -> None:
    module, name = section.split('.')
    measure, text = getattr(importlib.import_module(f'benchmarks.{module}'), name), []
    with threadpool_limits(1):
        for table in measure(data):
            text.append(table.markdown())
            print(text[-1], flush=True)
    if write:
        page.write(_PAGE, ['machine', *SECTIONS], section, '\n'.join(text))
        if module in _TIMED:
            page.write(_PAGE, ['machine', *SECTIONS], 'machine', _machine())


def main() -> None:
    """Run from the command line. A section that fails keeps its old tables, and the others go on."""
    arguments = _parser().parse_args()
    options.avx2_wrapper, options.failures = arguments.avx2 and arguments.avx2.resolve(), arguments.failures
    cv2.setNumThreads(1)
    failed = []
    for section in SECTIONS:
        if arguments.only and not {section, section.split('.')[0]} & set(arguments.only):
            continue
        started = time.perf_counter()
        try:
            _run(section, arguments.data.resolve(), arguments.write)
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            failed.append(section)
        print(f'{section}: {time.perf_counter() - started:.0f} s', file=sys.stderr)
    if arguments.write:
        page.plot(_PAGE, _PAGE.with_name('images') / 'benchmarks.png')
    if failed:
        sys.exit(f'failed: {" ".join(failed)}')


if __name__ == '__main__':
    main()
