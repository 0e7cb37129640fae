"""Makes every file in face_rw/models from the open data sets. Run it again to go on from its checkpoints."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import torch

from face_rw.nn.network import MODELS
from training import depth, depth_maps, descriptor, image, photos, places, relabel, shape, teacher, walk

# Each round's steps.
_ROUNDS = {1: 9_000, 2: 22_000, 3: 19_500}
# Those of the depth close-up. The other two depth networks take half.
_DEPTH_STEPS = 24_000


def _apart(stage: Callable[..., None], *arguments: object) -> None:
    """Run a stage in a fresh process: one that has used the GPU cannot fork the next round's workers."""
    with ProcessPoolExecutor(1, get_context('spawn')) as pool:
        pool.submit(stage, *arguments).result()


def main() -> None:
    """Run from the command line."""

    def train_round(number: int) -> None:
        if number > 1:
            _apart(relabel.relabel, work, number - 1, options.device)
        _apart(image.train_round, data, work, number, _ROUNDS[number], options.device)

    stages = {
        'labels': lambda: teacher.label_all(data, work),
        'places': lambda: places.settle(data, work),
        'backgrounds': lambda: photos.pack_backgrounds(data, work),
        'photos': lambda: photos.pack_photos(data, work),
        **{f'round{number}': partial(train_round, number) for number in _ROUNDS},
        'networks': lambda: image.write(data, work, models, max(_ROUNDS)),
        'walk': lambda: walk.train(data, work, models, max(_ROUNDS)),
        'descriptor': lambda: descriptor.train(data, models),
        'shape': lambda: shape.train(data, work, models),
        'depth_maps': lambda: depth_maps.train(data, models),
        'depth': lambda: depth.train(data, work, models, _DEPTH_STEPS),
    }
    parser = argparse.ArgumentParser('python -m training', description=__doc__)
    parser.add_argument('--data', type=Path, required=True, help='the data folder; docs/training.md gives its layout')
    parser.add_argument('--work', type=Path, required=True, help='a folder for labels, scenes and checkpoints (8 GB)')
    parser.add_argument(
        '--models', type=Path, default=MODELS, help="where to write the models (default: the package's own folder)"
    )
    parser.add_argument('--only', nargs='+', choices=list(stages), help='run these stages, even if they are done')
    parser.add_argument('--device', choices=['cpu', 'cuda'], default='cpu', help='where the image networks train')
    options = parser.parse_args()
    data, work, models = options.data, options.work, options.models
    cv2.setNumThreads(1)
    # The rounds' workers each take a core.
    os.environ.update(OMP_NUM_THREADS='1', OPENBLAS_NUM_THREADS='1')
    # Sums split over threads would come out differently on another machine.
    torch.set_num_threads(1)
    for folder in (options.work, options.models):
        folder.mkdir(parents=True, exist_ok=True)
    for name, stage in stages.items():
        done = options.work / f'{name}.done'
        if name in options.only if options.only else not done.exists():
            stage()
            done.touch()


if __name__ == '__main__':
    main()
