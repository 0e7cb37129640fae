"""What a face's mesh adds to a frame's time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.mesh import infrared_frames
from benchmarks.report import Table, timed
from benchmarks.timing import RUNS, best_of_runs, on_one_core
from face_rw import Person, Pipeline

# One in this many of the Kinect heads is timed, and each is shown for this many frames.
_HEAD_STRIDE = 30
_FRAMES = 10


def _fit_times(people_at: Callable[[float], list[Person]]) -> list[float]:
    """Return the ms that each mesh of a short video takes."""
    times = []
    for frame in range(_FRAMES):
        for wall, _ in timed(lambda person: person.mesh, people_at(frame / 30)):
            times.append(wall)
    return times


def fit_times(data: Path) -> dict[str, float]:
    """Return the median ms of a fit, by what it is fitted to."""
    heads = list(itertools.islice(infrared_frames(data), 0, None, _HEAD_STRIDE))

    def one_run() -> dict[str, float]:
        run = {}
        for infrared, depth, camera, _ in heads:
            videos = {
                'The image alone': partial(Pipeline().process, infrared, camera=camera),
                'The image with depth': partial(Pipeline().process, infrared, camera=camera, depth=depth),
                'Depth alone': partial(Pipeline().process_depth, depth, camera=camera),
            }
            for name, people_at in videos.items():
                run.setdefault(name, []).extend(_fit_times(people_at))
        return {name: np.median(times) for name, times in run.items()}

    return best_of_runs(one_run)


def fits(data: Path) -> Iterator[Table]:
    """The time of a mesh's fit."""
    times = on_one_core(fit_times, data)
    table = Table(
        "A face's mesh",
        f"""Median milliseconds that reading `person.mesh` adds for one face, on one core, the best of {RUNS} runs.
        Every {_HEAD_STRIDE}th Kinect head is shown for {_FRAMES} frames. With depth, `landmarks_3d` needs the same fit
        within 2 m.""",
        ['Fitted to', *times],
    )
    for name in times['Native']:
        table.add(name, *(each[name] for each in times.values()))
    yield table
