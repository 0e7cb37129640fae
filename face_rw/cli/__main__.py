"""Parses the command line."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
from pathlib import Path

import cv2

from face_rw.cli import explain, interrupted


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('face-rw', description='Face parts, 3D landmarks and shape features.')
    commands = parser.add_subparsers(dest='command', required=True)
    run = commands.add_parser('run', help='find the faces in files, with no running ROS')
    run.add_argument(
        'input', type=Path, help='a picture, a folder, a video, a depth PNG, a PLY, PCD or OBJ, or a rosbag2'
    )
    run.add_argument('-o', '--output', type=Path, required=True, help='a .csv or .jsonl file')
    run.add_argument(
        '--annotate',
        type=Path,
        metavar='PATH',
        help='also draw the results: into a folder, or for one input a picture or video file',
    )
    run.add_argument(
        '--min-face-size', type=float, default=40, metavar='PIXELS', help='the smallest face to look for (default: 40)'
    )
    run.add_argument(
        '--intrinsics',
        type=float,
        nargs=4,
        metavar=('FX', 'FY', 'CX', 'CY'),
        help='read 16-bit grey pictures as depth in mm, from this camera',
    )
    run.add_argument(
        '--unit',
        choices=['m', 'cm', 'mm'],
        default='m',
        help='the unit of a mesh or cloud file (default: m); results are in metres',
    )
    run.add_argument(
        '--viewpoint',
        type=float,
        nargs=3,
        metavar=('X', 'Y', 'Z'),
        help="where a mesh or cloud is seen from, in the file's unit",
    )
    run.add_argument(
        '--topic', action='append', help="a bag's topic to read; may be repeated (default: every image and cloud)"
    )
    fit = commands.add_parser('fit-shapes', help='fit a shape model to landmarks')
    fit.add_argument('inputs', type=Path, nargs='+', help='what `face-rw run` wrote, .pts files, or folders of them')
    fit.add_argument('-o', '--output', type=Path, required=True, help='the model file (.npz)')
    fit.add_argument('--modes', type=int, default=40, help='the most modes to keep (default: 40)')
    demo = commands.add_parser('demo', help='run the three nodes on a video, and save what they publish')
    demo.add_argument('--source', help="a clip, a device or a webcam's number (default: a sample clip)")
    demo.add_argument('--seconds', type=float, help='how long to run (default: the whole clip, or 10 for a webcam)')
    demo.add_argument(
        '-o', '--output', type=Path, default=Path('demo_output'), help='the folder to write in (default: demo_output)'
    )
    return parser


def _interrupt(*_: object) -> None:
    interrupted.set()
    raise KeyboardInterrupt


def main(arguments: list[str] | None = None) -> int:
    """Run a command. The status is 0 when all went well, 1 when an input failed, and 130 when interrupted."""
    options = _parser().parse_args(arguments)
    cv2.setNumThreads(1)
    # Unwinding removes the unfinished files.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        return importlib.import_module(f'face_rw.cli.{options.command.replace("-", "_")}').main(options)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f'face-rw: {explain(error)}', file=sys.stderr)
    except (KeyboardInterrupt, SystemError):
        if not interrupted.is_set():
            raise
        print('face-rw: interrupted; unfinished files were not written', file=sys.stderr)
        return 130
    return 1


if __name__ == '__main__':
    sys.exit(main())
