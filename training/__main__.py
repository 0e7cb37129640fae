"""Makes every file in face_rw/models from the open data sets. Run it again to go on from its checkpoints."""

from __future__ import annotations

import argparse
from pathlib import Path

import cv2
import torch

from face_rw.nn.network import MODELS
from training import atlas, depth, detector, prior, shape, teacher


def main() -> None:
    """Run from the command line."""
    stages = {
        'labels': lambda: teacher.label_all(options.data, options.work),
        'backgrounds': lambda: atlas.gather_backgrounds(options.data, options.work),
        'faces': lambda: atlas.gather_faces(options.data, options.work),
        'detector': lambda: detector.train(options.work, options.models, 6_000),
        'prior': lambda: prior.train(options.work, options.models, 52_000),
        'shape': lambda: shape.train(options.data, options.work, options.models),
        'depth': lambda: depth.train(options.data, options.work, options.models, 24_000),
    }
    parser = argparse.ArgumentParser('python -m training', description=__doc__)
    parser.add_argument('--data', type=Path, required=True, help='the data folder; docs/training.md gives its layout')
    parser.add_argument('--work', type=Path, required=True, help='a folder for labels, scenes and checkpoints (8 GB)')
    parser.add_argument(
        '--models', type=Path, default=MODELS, help="where to write the models (default: the package's own folder)"
    )
    parser.add_argument('--only', nargs='+', choices=list(stages), help='run these stages, even if they are done')
    options = parser.parse_args()
    cv2.setNumThreads(1)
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
