"""Makes every file in face_rw/models from the open data sets. Run it again to go on from its checkpoints."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import torch

from face_rw.nn import network
from training import (
    blendshapes,
    depth,
    depth_maps,
    descriptor,
    eye_patches,
    eye_state,
    face_masks,
    ict_facekit,
    image,
    mesh,
    mouth_cover,
    outlines,
    photos,
    places,
    relabel,
    shape,
    speech,
    teacher,
    walk,
)
from training.job import Job

#: In their order. Each needs only the data folder and what those before it have written.
STAGES: dict[str, Callable[[Job], None]] = {
    'ict_facekit': lambda job: ict_facekit.pack(job.data),
    'labels': lambda job: teacher.label_all(job.data, job.work),
    'places': lambda job: places.settle(job.data, job.work),
    'backgrounds': lambda job: photos.pack_backgrounds(job.data, job.work),
    'photos': lambda job: photos.pack_photos(job.data, job.work),
    'round1': partial(image.train_round, number=1),
    'relabel1': partial(relabel.relabel, number=1),
    'round2': partial(image.train_round, number=2),
    'relabel2': partial(relabel.relabel, number=2),
    'round3': partial(image.train_round, number=3),
    'networks': image.write,
    'outlines': outlines.label,
    'face_masks': face_masks.train,
    'walk': walk.train,
    'eye_patches': lambda job: eye_patches.pack_eyes(job.data, job.work),
    'eye_state': eye_state.train,
    'eye_lids': eye_state.train_lids,
    'mouth_cover': mouth_cover.train,
    'shape': shape.train,
    'descriptor': descriptor.train,
    'blendshapes': blendshapes.train,
    'mesh': mesh.train,
    'speech': speech.train,
    'depth_maps': depth_maps.train,
    'depth': depth.train,
}


def _run_stage(name: str, job: Job) -> None:
    """Run a stage with the package reading the job's models, so that it builds on what the earlier stages made."""
    network.MODELS = job.models
    STAGES[name](job)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('python -m training', description=__doc__)
    add = parser.add_argument
    add('--data', type=Path, required=True, help='the data folder; docs/training.md gives its layout')
    add('--work', type=Path, required=True, help='a folder for labels, scenes and checkpoints (8 GB)')
    add('--models', type=Path, default=network.MODELS, help="where to write the models (default: the package's folder)")
    add('--only', nargs='+', choices=list(STAGES), help='run these stages, even if they are done')
    add('--device', choices=['cpu', 'cuda'], default='cpu', help='where the rounds of the image networks train')
    add('--from-shipped', action='store_true', help="start the image and eye networks from the package's weights")
    add('--fraction', type=float, default=1.0, help='the share of the usual steps and renders to take (default: 1)')
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    options = _parser().parse_args(arguments)
    job = Job(*(getattr(options, name) for name in Job._fields))
    cv2.setNumThreads(1)
    # The rounds' workers each take a core.
    os.environ.update(OMP_NUM_THREADS='1', OPENBLAS_NUM_THREADS='1')
    # Sums split over threads would come out differently on another machine.
    torch.set_num_threads(1)
    for folder in (job.work, job.models):
        folder.mkdir(parents=True, exist_ok=True)
    for name in STAGES:
        done = job.work / f'{name}.done'
        if name in options.only if options.only else not done.exists():
            print(f'Stage {name}', flush=True)
            # A process keeps the models that it has read, and one that has used the GPU cannot fork workers.
            process = get_context('fork').Process(target=_run_stage, args=(name, job))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f'The stage {name} failed.')
            done.touch()


if __name__ == '__main__':
    main()
