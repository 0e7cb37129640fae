"""How fast the library and the command are.

The functions that return a dict are run by ``timing.on_one_core``, each in a process of its own.
"""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

import face_rw
from benchmarks import changes, datasets, peers, videos
from benchmarks.depth_sets import scene
from benchmarks.found import box_of, in_box
from benchmarks.report import OURS, Table, judged, timed
from benchmarks.timing import RUNS, best_of_runs, face_mesh_times, landmarker_times, on_one_core, pipeline_times
from face_rw.io.image_messages import ENCODINGS, picture_of
from face_rw.shape import face_model

_VGA = 640, 480
_FULL_HD = 1920, 1080
# The slower peers see only this many clips, as their time does not depend on the face.
_FEW_CLIPS = 2
# Where a newcomer appears, as shares of the way across and down. The face that is followed is in the middle.
_ENTRANCES = list(itertools.product((0, 0.15, 0.85, 1), (0, 0.5, 1)))
_PAN = 4
# Pixels to either side, about once a second.
_SWAY = 30


def _following_times(frames: list[Any], read: Callable[[Any], Any] = lambda frame: frame) -> np.ndarray:
    """Return the times of a fresh pipeline over some frames, without painting the masks."""
    pipeline = face_rw.Pipeline()
    return timed(lambda k: pipeline.process(read(frames[k]), k / 30), range(len(frames)))


def frame_times(data: Path) -> dict[str, list[float]]:
    """Return each contender's mean wall, mean CPU and 99th percentile wall ms for a VGA frame."""
    clips = datasets.grid_clips(data)
    depth, camera = scene(data, 'person.png')
    swaying = [np.roll(depth, round(_SWAY * np.sin(k / 5)), 1) for k in range(len(clips[0]))]
    pipeline = face_rw.Pipeline()
    on_all = {OURS: pipeline_times, 'Face Mesh': face_mesh_times}
    on_a_few = {
        'Face Mesh, refined': lambda frames: face_mesh_times(frames, refine_landmarks=True),
        'Landmarker': lambda frames: landmarker_times(data, frames),
        'dlib': lambda frames: timed(peers.dlib_points, frames[::15]),
        'depth following': lambda _: timed(
            lambda k: pipeline.process_depth(swaying[k], k / 30, camera), range(len(swaying))
        ),
        'depth searching': lambda _: timed(lambda each: pipeline.process_depth(each, None, camera), swaying[::5]),
    }

    def one_run() -> dict[str, tuple[float, float, float]]:
        run = {name: [] for name in {**on_all, **on_a_few}}
        for number, frames in enumerate(clips):
            for name, time_it in ({**on_all, **on_a_few} if number < _FEW_CLIPS else on_all).items():
                run[name].append(time_it(frames))
        figures = {}
        for name, times in run.items():
            wall, cpu = np.concatenate(times).T
            figures[name] = wall.mean(), cpu.mean(), np.percentile(wall, 99)
        return figures

    return best_of_runs(one_run)


def _to_and_fro(frames: list[Any], count: int) -> list[Any]:
    return list(itertools.islice(itertools.cycle(frames + frames[::-1]), count))


def _crowd(frames: list[np.ndarray], size: tuple[int, int], count: int) -> list[np.ndarray]:
    """Return frames of a size with ``count`` copies of a talking face on grey."""
    columns = int(np.ceil(np.sqrt(max(count, 1) * size[0] / size[1]))) if count > 1 else 1
    side = min(size[0] // columns, size[1] // max(-(-count // columns), 1))
    out = [np.full((size[1], size[0], 3), 120, np.uint8) for _ in frames]
    for canvas, frame in zip(out, frames):
        for row, column in (divmod(k, columns) for k in range(count)):
            canvas[row * side : (row + 1) * side, column * side : (column + 1) * side] = cv2.resize(
                frame[40:280, 50:290], (side, side)
            )
    return out


def _message(frame: np.ndarray, encoding: str) -> SimpleNamespace:
    """Return a frame in an encoding's layout. All but RGB and BGR are made grey, as only the time matters."""
    if encoding == 'jpeg':
        return SimpleNamespace(format='jpeg', data=cv2.imencode('.jpg', frame)[1].tobytes())
    dtype, channels, _ = ENCODINGS[encoding]
    frame = frame[..., ::-1] if encoding.startswith('rgb') else frame
    pixels = np.repeat(frame[..., 1:2], channels, 2).astype(dtype) if channels != 3 else frame.astype(dtype)
    if channels == 2:
        pixels[..., 1] = 128
    data = pixels.tobytes() + bytes([128]) * (pixels.size // 2 * (encoding == 'nv21'))
    return SimpleNamespace(
        height=len(frame), width=frame.shape[1], step=pixels.strides[0], encoding=encoding, is_bigendian=0, data=data
    )


def _following(*clips: list[Any], time_it: Callable[[list[Any]], np.ndarray]) -> list[float]:
    """Return the best mean ms of each clip's frames after its first, taking turns."""
    return np.min([[time_it(frames)[1:, 0].mean() for frames in clips] for _ in range(RUNS)], 0).tolist()


def encoding_times(data: Path) -> dict[str, list[float]]:
    """Return the ms from a message to its people at VGA and at 1080p, by encoding."""
    frames = datasets.clip(datasets.files(data, 'grid/*.mpg')[-1])[:10]
    names = ['bgr8', 'rgb8', 'bgra8', 'mono8', 'mono16', 'rgb16', 'yuv422_yuy2', 'nv21', 'bayer_rggb8', 'jpeg']
    crowds = [_crowd(frames, size, 1) for size in (_VGA, _FULL_HD)]
    return {
        name: _following(
            *(_to_and_fro([_message(frame, name) for frame in crowd], 30) for crowd in crowds),
            time_it=lambda messages: _following_times(messages, picture_of),
        )
        for name in names
    }


def _newcomer_wait(data: Path, size: tuple[int, int], pan: int) -> float:
    """Return the longest wait in seconds for a small face that appears while another is followed."""
    (known, newcomer), waits = videos.talking_faces(data, 2), []
    for k, entrance in enumerate(_ENTRANCES):
        stage = videos.Stage(data, size, pan)
        stage.place(changes.resized(known, 140), (0.5, 0.5))
        stage.run(0.5 + k / 10)
        box = box_of(stage.place(changes.resized(newcomer, datasets.LEAST_WIDTH), entrance))
        waits.append(stage.wait(lambda faces, box=box: in_box(faces, box)))
    return max(waits)


def _command_seconds(arguments: list[Any], folder: str, runs: int) -> float:
    """Return the best time of `face-rw run`, whose compiled kernels and output go in a folder."""
    command, times = [sys.executable, '-m', 'face_rw.cli', 'run', *map(str, arguments)], []
    for _ in range(runs):
        started = time.perf_counter()
        result = subprocess.run(
            [*command, '-o', f'{folder}/out.csv'],
            capture_output=True,
            text=True,
            env={**os.environ, 'NUMBA_CACHE_DIR': folder},
        )
        times.append(time.perf_counter() - started)
        if result.returncode:
            raise RuntimeError(f'{" ".join(command)} failed: {result.stderr}')
    return min(times)


def command_times(data: Path) -> dict[str, float]:
    """Return the seconds for each job of the command."""
    picture, clip = datasets.files(data, 'ckplus/Emotions_t/*.png')[0], datasets.files(data, 'grid/*.mpg')[0]
    depth = [data / 'scenes' / 'person.png', '--intrinsics', 525, 525, 319.5, 239.5]
    with tempfile.TemporaryDirectory() as folder:
        jobs = (
            ('A photo, with nothing compiled', [picture], 1),
            ('A photo', [picture], RUNS),
            ('A depth image, with its kernels not compiled', depth, 1),
            ('A depth image', depth, 3),
            ('A clip of 75 frames, annotated', [clip, '--annotate', f'{folder}/out.mp4'], 2),
            ('A folder of 327 VGA photos', [picture.parent], 1),
            ('A mesh of 10,000 vertices', [data / 'scans' / 'DemoFace_10K.obj', '--unit', 'mm'], 2),
        )
        return {name: _command_seconds(arguments, folder, runs) for name, arguments, runs in jobs}


def speed_figures(data: Path) -> dict[str, Any]:
    """Return all that the headline's tables need."""
    upright = datasets.grid_clips(data, 1)[0]
    rolled = [cv2.rotate(frame, cv2.ROTATE_180) for frame in upright]
    # A video in which nobody is found would time something else.
    follows = face_rw.extract_faces(rolled[0])
    return {
        'frames': frame_times(data),
        'encodings': encoding_times(data),
        'rolled': np.divide(*_following(rolled, upright, time_it=pipeline_times)) if follows else np.nan,
    }


def _speed_rows(figures: dict[str, Any]) -> Iterator[tuple[str, float, str | None]]:
    """Yield each row's name, figure and target."""
    frames = {name: np.array(times) for name, times in figures['frames'].items()}
    face_mesh = frames['Face Mesh'][0]
    yield 'A face upside down, over an upright one', figures['rolled'], '≤ 1.1'
    ratios = {name: large / small for name, (small, large) in figures['encodings'].items() if name != 'jpeg'}
    yield '1080p over VGA, in the worst raw encoding', max(ratios.values()), '≤ 1.5'
    yield (
        'Depth, following a head that moves, over Face Mesh',
        frames['depth following'][0] / face_mesh,
        '≤ 0.7',
    )
    yield 'Depth, searching a frame, over Face Mesh', frames['depth searching'][0] / face_mesh, '≤ 8'


def conditions(data: Path) -> Iterator[Table]:
    """A VGA frame beside the peers, and larger frames."""
    results = on_one_core(speed_figures, data)
    table = Table(
        'Speed in other conditions',
        f"""Wall time through `Pipeline`, on one core, the best of {RUNS} runs. Depth is `person.png`, 640×480, swayed
        by {_SWAY} px each way. Face Mesh's time is for a VGA frame of GRID.""",
        ['Measure', *results],
    )
    for cells in zip(*map(_speed_rows, results.values())):
        table.add(
            cells[0][0], *(judged(figure, target, 3) if target else f'{figure:.3f}' for _, figure, target in cells)
        )
    yield table
    peer_names = ['Face Mesh', 'Face Mesh, refined', 'Landmarker', 'dlib']
    table = Table(
        'Time a frame on still heads',
        f"""Milliseconds, taken as on real video, on the 11 GRID clips at 640×480, of which the last three peers see
        {_FEW_CLIPS}. These heads move little, which costs us less.""",
        ['Measure', OURS, *peer_names],
    )
    for heading, figures in results.items():
        for k, measure in enumerate(('Mean, wall', 'Mean, CPU', '99th percentile, wall')):
            times = {name: values[k] for name, values in figures['frames'].items()}
            name = measure if heading == 'Native' else f'{measure}, {heading}'
            table.compare(name, [times[name] for name in (OURS, *peer_names)], '≤')
    yield table
    encodings = results['Native']['encodings']
    table = Table('Encodings', 'Mean ms from a message to its people, following one face.', ['Size', *encodings])
    for k, size in enumerate((_VGA, _FULL_HD)):
        table.add(f'{size[0]}×{size[1]}', *(times[k] for times in encodings.values()))
    yield table


def newcomers(data: Path) -> Iterator[Table]:
    """How soon a small face is found while another is followed."""
    table = Table(
        'Newcomers',
        f"""A face {datasets.LEAST_WIDTH} px wide appears in a room, filmed at {videos.RATE} fps with sensor noise,
        while another face is followed. The longest wait over {len(_ENTRANCES)} places and moments, in seconds of video,
        so it is the same on any processor. When the camera pans, the whole room slides by {_PAN} px a frame.""",
        ['Size', 'Camera at rest', 'Camera panning'],
    )
    for size, target in ((_VGA, '≤ 0.3'), (_FULL_HD, '≤ 1')):
        at_rest, panning = (_newcomer_wait(data, size, pan) for pan in (0, _PAN))
        table.add(f'{size[0]}×{size[1]}', judged(at_rest, target), panning)
    yield table


def command(data: Path) -> Iterator[Table]:
    """The command line, start-up included."""
    results = on_one_core(command_times, data)
    table = Table(
        'The command',
        'Seconds for the whole of `face-rw run` on one core, start-up included. A first start is timed once.',
        ['Input', *results],
    )
    for name, target in itertools.zip_longest(results['Native'], ('≤ 15', '≤ 1', '≤ 30', '≤ 3')):
        table.add(name, *(judged(times[name], target) if target else times[name] for times in results.values()))
    yield table


def _sizes(data: Path) -> Table:
    frames = datasets.clip(datasets.files(data, 'grid/*.mpg')[-1])[:15]
    table = Table(
        'Image sizes and faces',
        """Median ms a video frame, without painting the masks, on all cores. The faces are copies of one clip, as large
        as fits. Face Mesh's `max_num_faces` is set to their count; it has no figure where it misses any. An empty view
        costs us less while it is still, so it is also timed with its brightness changing in every frame.""",
        ['Frame', OURS, 'Face Mesh', 'Ours as a still'],
    )
    views = {'no face': 0, 'no face, changing': 0, '1 face': 1, '4 faces': 4, '10 faces': 10}
    for size, (view, count) in itertools.product(((320, 240), _VGA, _FULL_HD, (3840, 2160)), views.items()):
        crowd = _crowd(frames, size, count)
        if 'changing' in view:
            crowd = [frame + np.uint8(40 * (k % 3)) for k, frame in enumerate(crowd)]
        with peers.open_face_mesh(max_num_faces=max(count, 1)) as network:
            found = network.process(cv2.cvtColor(crowd[0], cv2.COLOR_BGR2RGB)).multi_face_landmarks or []
        video = _to_and_fro(crowd, 45)
        theirs = np.median(face_mesh_times(video, max_num_faces=max(count, 1))[:, 0]) if len(found) == count else None
        name = f'{size[0]}×{size[1]}, {view}'
        table.compare(name, [np.median(_following_times(video)[:, 0]), theirs], '≤')
        table.rows[-1][-1] = f'{np.median(timed(face_rw.Pipeline().process, crowd[:3])[:, 0]):.2f}'
    return table


def _clouds(data: Path) -> Table:
    depth, camera = scene(data, 'person.png')
    table = Table(
        'Cloud sizes',
        '`person.png` resampled, as an unorganised cloud. Median ms.',
        ['Points', 'Whole search', 'Following', 'Heads found'],
    )
    for zoom in (0.2, 0.6, 1.0, 3.3):
        small = cv2.resize(depth, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        row, column = np.nonzero(small)
        points = (camera.rays(np.c_[column, row] / zoom) * small[row, column, None] / 1000).astype(np.float32)
        pipeline = face_rw.Pipeline()
        times = [
            float(np.median(timed(lambda stamp, p=points, own=pipeline: own.process_depth(p, stamp), stamps)[:, 0]))
            for stamps in ([None] * 9, np.arange(15) / 30)
        ]
        table.add(f'{len(points):,}', *times, len(pipeline.process_depth(points)))
    return table


def _batches() -> Table:
    table = Table(
        'Batches of shapes',
        'Milliseconds for random faces of 68 points.',
        ['Shapes', '`ShapeModel.fit`', '`procrustes_distance`', '`scores`'],
    )
    model, rng = face_model(), np.random.default_rng(0)
    for count in (100, 10_000, 100_000):
        shapes = model.shape(rng.normal(0, 1, (count, 40))) + rng.normal(0, 1e-3, (count, 68, 2))
        works = face_rw.ShapeModel.fit, lambda batch: face_rw.procrustes_distance(batch, model.mean), model.scores
        table.add(f'{count:,}', *(float(timed(work, [shapes] * 2)[:, 0].min()) for work in works))
    return table


def breadth(data: Path) -> Iterator[Table]:
    """Other sizes and counts."""
    yield _sizes(data)
    yield _clouds(data)
    yield _batches()
