"""How fast the library and the command are."""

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
from mediapipe.python.solutions.face_mesh import FaceMesh

import face_rw
from benchmarks import datasets, peers
from benchmarks.depth import scene
from benchmarks.report import Table, timed, verdict
from face_rw.io.image_messages import ENCODINGS, picture_of
from face_rw.shape import face_model


def _tracking(frames: list[Any], count: int = 0, read: Callable[[Any], Any] = lambda frame: frame) -> np.ndarray:
    """Return the times of a fresh extractor over some frames, played to and fro up to ``count``."""
    extractor, order = face_rw.FaceExtractor(), itertools.cycle(frames + frames[::-1])
    return timed(lambda pair: extractor.process(read(pair[1]), pair[0] / 30), zip(range(count or len(frames)), order))


def _mediapipe(frames: list[np.ndarray], **options: Any) -> np.ndarray:
    """Return MediaPipe's times. It is handed RGB frames, and has seen one blank frame, so that it pays for neither."""
    with FaceMesh(**options) as network:
        network.process(np.zeros_like(frames[0]))
        return timed(network.process, [cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in frames])


def headline(data: Path) -> Iterator[Table]:
    """A VGA frame beside the peers, and the other pipelines in MediaPipe's frames."""
    face_rw.FaceExtractor().compile()
    runs: dict[str, list[np.ndarray]] = {'face_rw': [], 'MediaPipe': [], 'MediaPipe, refined': [], 'dlib': []}
    clips = [datasets.clip(path, (640, 480)) for path in datasets.files(data, 'grid/*.mpg')]
    for frames in clips * 3:
        for times, run in zip(
            runs.values(),
            (
                _tracking(frames),
                _mediapipe(frames),
                _mediapipe(frames, refine_landmarks=True),
                timed(peers.dlib_68(), frames[::15]),
            ),
        ):
            times.append(run)
    wall, cpu = ([np.concatenate(times)[:, k] for times in runs.values()] for k in (0, 1))
    table = Table(
        'Time a frame',
        f"""The {len(clips)} GRID clips at 640×480, three times each, taking turns. Each clip starts afresh, so the
        first detection counts. Ours includes all contours. Milliseconds.""",
        ['Measure', *runs, 'Ours over MediaPipe'],
    )
    for name, values, most in (
        ('Mean, wall', map(np.mean, wall), 0.5),
        ('Mean, CPU', map(np.mean, cpu), 0.5),
        ('99th percentile, wall', (np.percentile(times, 99) for times in wall), 1),
    ):
        ours, peer, *rest = map(float, values)
        table.add(name, ours, peer, *rest, verdict(f'{ours / peer:.2f}, ≤ {most}', ours <= most * peer))
    yield table
    unit, locator, (depth, camera) = float(wall[1].mean()), face_rw.DepthLocator(), scene(data, 'person.png')
    locator.compile()
    face = face_rw.extract_faces(clips[0][0])[0]
    face_rw.shape_features(face)
    table = Table(
        'Depth and shape',
        'Depth is `person.png`, 640×480. The unit is the mean MediaPipe frame above.',
        ['Work', 'ms', 'In MediaPipe frames'],
    )
    works: tuple[tuple[str, Callable[[int], object], float], ...] = (
        ('Depth, following a head', lambda k: locator.from_depth(depth, camera, k / 30), 1),
        ('Depth, searching the whole frame', lambda _: locator.from_depth(depth, camera), 8),
        ('Shape features of one face', lambda _: face_rw.shape_features(face), 0.1),
    )
    for name, work, most in works:
        mean = float(timed(work, range(300))[:, 0].mean())
        table.add(name, f'{mean:.3f}', verdict(f'{mean / unit:.2f}, ≤ {most}', mean <= most * unit))
    yield table


def _crowd(frames: list[np.ndarray], size: tuple[int, int], count: int) -> list[np.ndarray]:
    """Return frames of a size with so many copies of a talking face on grey."""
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
    """Return a frame in an encoding's layout. Its colours are not kept, as only the time matters."""
    if encoding == 'jpeg':
        return SimpleNamespace(format='jpeg', data=cv2.imencode('.jpg', frame)[1].tobytes())
    dtype, channels, _ = ENCODINGS[encoding]
    pixels = np.repeat(frame[..., 1:2], channels, 2).astype(dtype) if channels != 3 else frame.astype(dtype)
    if channels == 2:
        pixels[..., 1] = 128
    data = pixels.tobytes() + bytes([128]) * (pixels.size // 2 * (encoding == 'nv21'))
    return SimpleNamespace(
        height=len(frame), width=frame.shape[1], step=pixels.strides[0], encoding=encoding, is_bigendian=0, data=data
    )


def breadth(data: Path) -> Iterator[Table]:
    """Other sizes, counts and encodings."""
    frames = datasets.clip(datasets.files(data, 'grid/*.mpg')[-1])[:20]
    table = Table(
        'Image sizes and faces',
        """Median ms a video frame, with MediaPipe's in brackets (its `max_num_faces` set to the count), and
        the ms for one still. The faces are copies of one clip, as large as fits.
        MediaPipe finds no face that is small in the frame, which is why some of its times are short.""",
        ['Size', '0 faces', '1', '4', '10', 'A still of 1'],
    )
    single = {}
    for size in ((320, 240), (640, 480), (1920, 1080), (3840, 2160)):
        cells = []
        for count in (0, 1, 4, 10):
            crowd = _crowd(frames, size, count)
            ours = float(np.median(_tracking(crowd, 60)[:, 0]))
            cells.append(f'{ours:.2f} ({np.median(_mediapipe(crowd, max_num_faces=max(count, 1))[:, 0]):.2f})')
            if count == 1:
                single[size[1]], still = ours, float(np.median(timed(face_rw.extract_faces, crowd[:7])[:, 0]))
        table.add(f'{size[0]}×{size[1]}', *cells, still)
    table.add(
        '1080p over VGA',
        '',
        verdict(f'{single[1080] / single[480]:.2f}, ≤ 1.5', single[1080] <= 1.5 * single[480]),
        '',
        '',
        '',
    )
    yield table
    encodings = ['bgr8', 'rgb8', 'bgra8', 'mono8', 'mono16', 'rgb16', 'yuv422_yuy2', 'nv21', 'bayer_rggb8', 'jpeg']
    table = Table('Encodings', 'Mean ms from a message to its faces, following one face.', ['Size', *encodings])
    for size in ((640, 480), (1920, 1080)):
        crowd = _crowd(frames[:10], size, 1)
        table.add(
            f'{size[0]}×{size[1]}',
            *(
                float(_tracking([_message(f, name) for f in crowd], 100, picture_of)[1:, 0].mean())
                for name in encodings
            ),
        )
    yield table
    yield _clouds(data)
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
    yield table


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
        locator = face_rw.DepthLocator()
        times = [
            float(np.median(timed(lambda stamp, p=points, own=locator: own.from_points(p, stamp), stamps)[:, 0]))
            for stamps in ([None] * 9, np.arange(15) / 30)
        ]
        table.add(f'{len(points):,}', *times, len(locator.from_points(points)))
    return table


def command(data: Path) -> Iterator[Table]:
    """The command line, start-up included."""
    table = Table(
        'The command', 'Seconds for the whole of `face-rw run`, start-up included.', ['Input', 'Seconds', 'Target']
    )
    picture, clip = datasets.files(data, 'ckplus/Emotions_t/*.png')[0], datasets.files(data, 'grid/*.mpg')[0]
    depth = [data / 'scenes' / 'person.png', '--intrinsics', 525, 525, 319.5, 239.5]
    with tempfile.TemporaryDirectory() as folder:
        jobs = (
            ('A picture, with nothing compiled', [picture], 'csv', 30),
            ('A picture', [picture], 'csv', 3),
            ('A depth image, with nothing compiled', depth, 'csv', 30),
            ('A depth image', depth, 'csv', 3),
            ('A clip of 75 frames, annotated', [clip, '--annotate', f'{folder}/out.mp4'], 'jsonl', None),
            ('A folder of 327 VGA pictures', [picture.parent], 'csv', None),
            ('A mesh of 10,000 vertices', [data / 'scans' / 'DemoFace_10K.obj', '--unit', 'mm'], 'csv', None),
        )
        for name, arguments, ending, most in jobs:
            for _ in range(1 if most else 2):
                started = time.perf_counter()
                subprocess.run(
                    [sys.executable, '-m', 'face_rw.cli', 'run', *map(str, arguments), '-o', f'{folder}/out.{ending}'],
                    check=True,
                    capture_output=True,
                    env={**os.environ, 'NUMBA_CACHE_DIR': folder},
                )
                seconds = time.perf_counter() - started
            table.add(name, seconds, verdict(f'≤ {most}', seconds <= most) if most else '')
    yield table
