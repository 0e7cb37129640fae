"""The command line's options."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from face_rw.behaviour.attention import ATTENTION_ANGLE
from face_rw.core.limits import MAX_FACES
from face_rw.depth.matching import DIVISORS, USUAL_DIVISOR
from face_rw.io.scans import METRES


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f'{text} is not a positive number')
    return value


def _switch(group: argparse._ArgumentGroup, name: str, meaning: str) -> None:
    group.add_argument(f'--no-{name}', dest=name.replace('-', '_'), action='store_false', help=meaning)


def _run_options(run: argparse.ArgumentParser) -> None:
    add = run.add_argument
    add('inputs', type=Path, nargs='+', help='pictures, videos, depth PNGs, PLY, PCD or OBJ files, bags, or folders')
    add('-o', '--output', type=Path, help='the table: a .csv or .jsonl file')
    add('--faces-only', action='store_true', help='write nothing for a frame with no face')
    add('--annotate', type=Path, metavar='PATH', help='draw the results: into a folder, or one picture or video')
    add('--view', choices=['parts', 'walk'], default='parts', help='what --annotate shows of a face (default: parts)')
    add('--labels', type=Path, metavar='FOLDER', help="write each frame's part labels, as PNG")
    add('--mesh', type=Path, metavar='PATH', help="write each face's mesh: into a folder, or a still's as .ply or .obj")
    add('--mesh-format', choices=['ply', 'obj'], default='ply', help='that of the meshes in a folder (default: ply)')

    group = run.add_argument_group('faces in images')
    add = group.add_argument
    add('--quality', choices=['fast', 'exact'], default='fast', help='exact reads video as stills (default: fast)')
    add('--max-faces', type=int, default=MAX_FACES, metavar='N', help='the most for a frame (default: %(default)s)')
    add('--min-face-size', type=_positive, default=40, metavar='PIXELS', help='the least width (default: 40)')
    add('--min-confidence', type=float, default=0.9, metavar='C', help='what a new face or head needs (default: 0.9)')
    add('--smoothing', type=float, default=1.0, metavar='S', help='0 turns it off (default: 1)')
    add(
        '--attention-angle',
        type=_positive,
        default=ATTENTION_ANGLE,
        metavar='RADIANS',
        help='how near to the camera a face must look to attend (default: %(default).2f)',
    )
    add('--calibration', type=Path, metavar='YAML', help="the camera's, as ROS's camera_calibration writes it")
    add('--model', type=Path, metavar='NPZ', help='a shape model from fit-shapes')
    _switch(group, 'learn-neutral', "take each face's first frame for its neutral shape")
    _switch(group, 'walk', 'leave out the random walks, to measure what they add')

    group = run.add_argument_group('heads in depth')
    add = group.add_argument
    add('--max-heads', type=int, default=100, metavar='N', help='the most for a frame (default: %(default)s)')
    _switch(group, 'networks', 'use curvature, the SVM and the local shape maps alone')
    add(
        '--radius-divisor',
        type=int,
        choices=DIVISORS,
        default=USUAL_DIVISOR,
        help="head width over a map's radius (default: %(default)s)",
    )
    add('--intrinsics', type=float, nargs=4, metavar=('FX', 'FY', 'CX', 'CY'), help='16-bit pictures are depth of this')
    add('--depth-scale', type=_positive, metavar='METRES', help='the unit of depth (default: 0.001, and 1 for floats)')
    add('--unit', choices=list(METRES), default='m', help='the unit of a mesh or cloud file (default: m)')
    add('--viewpoint', type=float, nargs=3, metavar=('X', 'Y', 'Z'), help='where a mesh or cloud is seen from')

    add = run.add_argument_group('bags', 'Each may be repeated. By default every image and cloud is read.').add_argument
    add('--topic', action='append', help='a topic to read')
    add('--image-topic', action='append', metavar='TOPIC', help='one to read as colour or infrared')
    add('--depth-topic', action='append', metavar='TOPIC', help='one to read as depth')


def _report_options(report: argparse.ArgumentParser) -> None:
    add = report.add_argument
    add('inputs', type=Path, nargs='+', help='what `face-rw run` wrote, landmark files, or folders of them')
    add('-o', '--output', type=Path, default=Path('report.html'), help='the page; NAME_summary.csv is put beside it')
    add('--title', default='Face report', help="the page's heading")
    add(
        '--group-by',
        choices=['label', 'file', 'none'],
        default='label',
        help="a clip's group: its label, which is its folder's name (default), or the name of its table or file",
    )
    add('--groups', type=Path, metavar='CSV', help='a list with the columns source, and group, person or face_id')


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of every command."""
    parser = argparse.ArgumentParser('face-rw', description='Face parts, 3D landmarks and shape features.')
    commands = parser.add_subparsers(dest='command', required=True)
    _run_options(commands.add_parser('run', help='find the faces in files, with no running ROS'))
    fit = commands.add_parser('fit-shapes', help='fit a shape model to landmarks')
    fit.add_argument('inputs', type=Path, nargs='+', help='what `face-rw run` wrote, landmark files, or folders')
    fit.add_argument('-o', '--output', type=Path, required=True, help='the model file (.npz)')
    fit.add_argument('--modes', type=int, default=40, help='the most modes to keep (default: 40)')
    _report_options(commands.add_parser('report', help='sum up tables and compare groups, as an HTML page and a CSV'))
    commands.add_parser('compile', help='compile every kernel now, as in a Dockerfile, and not at the first start')
    demo = commands.add_parser('demo', help='run the three nodes on a video, and save what they publish')
    demo.add_argument('--source', help="a clip, a device or a webcam's number (default: a sample clip)")
    demo.add_argument('--seconds', type=_positive, help='how long to run (default: the whole clip, or 10 for a webcam)')
    demo.add_argument(
        '-o', '--output', type=Path, default=Path('demo_output'), help='the folder to write in (default: demo_output)'
    )
    return parser
