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
    'real_speed.headline',
    'as_video.photos',
    'video_quality.motion',
    'video_quality.one_set',
    'video_quality.ids',
    'speed.conditions',
    'speed.newcomers',
    'speed.breadth',
    'mesh_speed.fits',
    'speed.command',
    'runtimes.engines',
    'nodes.cpu',
    'nodes.latency',
    'nodes.memory',
    'serialising.bulky_messages',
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
    'masks.ablation',
    'robustness.conditions',
    'robustness.occlusion',
    'robustness.steadiness',
    'eyes.pupils',
    'columbia.gaze',
    'eyes.eye_contact',
    'face_states.shut_eyes',
    'face_states.covered_mouths',
    'face_states.blendshapes',
    'accuracy.expression',
    'behaviour.turned_expressions',
    'behaviour.action_units',
    'signals.speaking',
    'signals.attention',
    'signals.gestures',
    'signals.blinks',
    'signals.scripted',
    'depth.real_frames',
    'depth.poses',
    'depth.maps_alone',
    'depth.reach',
    'depth.ablation',
    'mesh.with_depth',
    'mesh.from_colour',
]
# The modules whose figures depend on the machine.
_TIMED = ('real_speed', 'speed', 'mesh_speed', 'runtimes', 'nodes', 'serialising')
_PAGE = Path(__file__).parent.parent / 'docs' / 'benchmarks.md'


def _machine() -> str:
    cpuinfo = Path('/proc/cpuinfo').read_text()
    processor = (re.findall(r'model name\s*: (.*)', cpuinfo) or [platform.machine()])[0]
    packages = ', '.join(f'{name} {version(name)}' for name in ('numpy', 'numba', 'mediapipe', 'dlib-bin'))
    return (
        f'Timed on {processor} {"with" if "avx512f" in cpuinfo else "without"} AVX-512, {os.cpu_count()} cores; '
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
    parser.add_argument('--write', action='store_true', help="rewrite those sections' tables in docs/")
    parser.add_argument('--avx2', type=Path, metavar='PROGRAM', help='runs its arguments with no more than AVX2')
    parser.add_argument('--failures', type=Path, metavar='FOLDER', help='write contact sheets of the failures there')
    return parser


def _run(section: str, data: Path, write: bool) -> list[str]:
    """Run a section, and return the rows that miss their targets."""
    module, name = section.split('.')
    measure = getattr(importlib.import_module(f'benchmarks.{module}'), name)
    tables = []
    with threadpool_limits(1):
        for table in measure(data):
            tables.append(table)
            print(table.markdown(), flush=True)
    if write:
        page.write(_PAGE, ['machine', *SECTIONS], section, '\n'.join(table.markdown() for table in tables))
        if module in _TIMED:
            page.write(_PAGE, ['machine', *SECTIONS], 'machine', _machine())
    return [f'{table.title}: {row}' for table in tables for row in table.missed()]


def main() -> None:
    """Run from the command line. A section that fails keeps its old tables, and the others go on."""
    arguments = _parser().parse_args()
    options.avx2_wrapper, options.failures = arguments.avx2 and arguments.avx2.resolve(), arguments.failures
    cv2.setNumThreads(1)
    failed = []
    missed = []
    for section in SECTIONS:
        if arguments.only and not {section, section.split('.')[0]} & set(arguments.only):
            continue
        started = time.perf_counter()
        try:
            missed += _run(section, arguments.data.resolve(), arguments.write)
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            failed.append(section)
        print(f'{section}: {time.perf_counter() - started:.0f} s', file=sys.stderr)
    print('Targets missed:', *missed or ['none'], sep='\n- ')
    if failed:
        sys.exit(f'failed: {" ".join(failed)}')


if __name__ == '__main__':
    main()
