"""Takes timings in a process of their own on one core: as the machine is, and as if it had only AVX2."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import face_rw
from benchmarks import options, peers
from benchmarks.report import timed

#: A time is the best of this many runs.
RUNS = 7


def on_one_core(measure: Callable[[Path], Any], data: Path) -> dict[str, Any]:
    """Return what a module's function gives, as JSON, under the heading 'Native' and, with a wrapper, 'AVX2'.

    The processes that it starts share its core and its instruction set.
    """
    wrappers = {'Native': [], 'AVX2': [options.avx2_wrapper]} if options.avx2_wrapper else {'Native': []}
    core, results = str(min(os.sched_getaffinity(0))), {}
    for heading, wrapper in wrappers.items():
        with tempfile.NamedTemporaryFile() as file:
            child = [sys.executable, '-m', __name__, measure.__module__, measure.__name__, data, file.name]
            subprocess.run(['taskset', '-c', core, *wrapper, *child], check=True)
            results[heading] = json.load(file)
    return results


def best_of_runs(run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return, by name, the least that ``RUNS`` calls give: of a time, or of each time in a row of them."""
    runs = [run() for _ in range(RUNS)]
    return {name: np.min([each[name] for each in runs], axis=0).tolist() for name in runs[0]}


def pipeline_times(frames: Sequence[np.ndarray], period: float = 1 / 30, **options: Any) -> np.ndarray:
    """Return ``timed``'s times of a fresh pipeline, with the masks painted too."""
    pipeline = face_rw.Pipeline(**options)

    def step(k: int) -> None:
        people = pipeline.process(frames[k], k * period)
        face_rw.label_image([person.face for person in people], frames[k].shape)

    return timed(step, range(len(frames)))


def face_mesh_times(frames: Sequence[np.ndarray], **options: Any) -> np.ndarray:
    """Return Face Mesh's times. It is handed RGB frames, and has seen one blank frame, so that it pays for neither."""
    with peers.open_face_mesh(**options) as network:
        network.process(np.zeros_like(frames[0]))
        return timed(network.process, [cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in frames])


def landmarker_times(data: Path, frames: Sequence[np.ndarray]) -> np.ndarray:
    """Return the Landmarker's times, on the same terms."""
    images = [peers.landmarker_image(frame) for frame in (np.zeros_like(frames[0]), *frames)]
    with peers.open_landmarker(data, video=True) as network:
        return timed(lambda k: network.detect_for_video(images[k], 33 * k), range(len(images)))[1:]


if __name__ == '__main__':
    module, name, folder, output = sys.argv[1:]
    cv2.setNumThreads(1)
    Path(output).write_text(json.dumps(getattr(importlib.import_module(module), name)(Path(folder))))
