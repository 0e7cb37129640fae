"""Takes timings in a process of their own on one core: as the machine is, and as if it had only AVX2."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2

from benchmarks import datasets, options, peers
from benchmarks.report import timed

#: A time is the best of so many runs.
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


def face_mesh_ms(data: Path) -> float:
    """Return the CPU milliseconds of a VGA frame of Face Mesh's faster mode, in a plain loop over a BGR clip."""
    frames = datasets.grid_clips(data, 1)[0]
    with peers.open_face_mesh() as network:
        runs = [timed(lambda bgr: network.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), frames) for _ in range(RUNS)]
    return min(float(run[:, 1].mean()) for run in runs)


if __name__ == '__main__':
    module, name, folder, output = sys.argv[1:]
    cv2.setNumThreads(1)
    Path(output).write_text(json.dumps(getattr(importlib.import_module(module), name)(Path(folder))))
