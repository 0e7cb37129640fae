"""The headline: how fast the pipeline is on real, unscripted video, beside MediaPipe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import real_video
from benchmarks.report import Table, judged
from benchmarks.timing import RUNS, best_of_runs, face_mesh_times, landmarker_times, on_one_core, pipeline_times

_FRAMES = 150
# The larger networks, ours and theirs, see only the first of those.
_FEW_FRAMES = 25


def _one_run(data: Path, frames: Sequence[np.ndarray], period: float) -> dict[str, tuple[float, float]]:
    few = frames[:_FEW_FRAMES]
    run = {
        'fast': pipeline_times(frames, period),
        'Face Mesh': face_mesh_times(frames),
        'exact': pipeline_times(few, period, quality='exact'),
        'Landmarker': landmarker_times(data, few),
    }
    return {contender: (times[:, 1].mean(), np.percentile(times[:, 1], 99)) for contender, times in run.items()}


def clip_times(data: Path) -> dict[str, dict[str, list[float]]]:
    """Return, for each clip and contender, the mean and the 99th percentile of a frame's CPU milliseconds."""
    results = {}
    for name in real_video.ONE_FACE:
        stamps, frames = zip(*islice(real_video.frames(real_video.path(data, name)), _FRAMES))
        results[name] = best_of_runs(partial(_one_run, data, frames, stamps[1]))
    return results


def _rows(clips: dict[str, dict[str, list[float]]]) -> dict[str, object]:
    mean, slowest = (
        {name: np.array([clip[name][k] for clip in clips.values()]) for name in next(iter(clips.values()))}
        for k in range(2)
    )
    ratios = mean['fast'] / mean['Face Mesh']
    return {
        'Over Face Mesh, the median clip': judged(np.median(ratios), '≤ 0.5'),
        'Over Face Mesh, the worst clip': judged(ratios.max(), '≤ 0.65'),
        'The same at the 99th percentile, the median clip': judged(
            np.median(slowest['fast'] / slowest['Face Mesh']), '≤ 1'
        ),
        'Over the Landmarker, the median clip': float(np.median(mean['fast'] / mean['Landmarker'])),
        "With `quality='exact'`, over the Landmarker": judged(np.median(mean['exact'] / mean['Landmarker']), '≤ 1.1'),
        'face_rw, ms': float(np.median(mean['fast'])),
        "With `quality='exact'`, ms": float(np.median(mean['exact'])),
        'Face Mesh, ms': float(np.median(mean['Face Mesh'])),
        'Landmarker, ms': float(np.median(mean['Landmarker'])),
    }


def headline(data: Path) -> Iterator[Table]:
    """A frame of real video beside the peers."""
    columns = {heading: _rows(clips) for heading, clips in on_one_core(clip_times, data).items()}
    table = Table(
        'Speed on real video',
        f"""CPU time of a frame through `Pipeline`, with `label_image`: contours, painted masks, the place in metres,
        and all features and signals. The first {_FRAMES} frames of {len(real_video.ONE_FACE)} real clips with one face,
        at their own sizes; `exact` and the Landmarker see the first {_FEW_FRAMES}. Both sides are on one core and take
        turns, and the best of {RUNS} runs counts. Each clip starts afresh, so the first detection counts. Face Mesh is
        in its faster mode, and MediaPipe is not charged for converting to RGB. Milliseconds are the median clip's.""",
        ['Measure', *columns],
    )
    for name in columns['Native']:
        table.add(name, *(rows[name] for rows in columns.values()))
    yield table
