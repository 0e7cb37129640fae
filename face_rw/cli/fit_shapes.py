"""``face-rw fit-shapes``: landmark files in, a shape model out."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np

from face_rw.io.inputs import ENDINGS
from face_rw.io.shape_files import READERS, read_shapes
from face_rw.shape import ShapeModel


def _check_output(path: Path) -> None:
    """Refuse to write over anything but a shape model."""
    if path.suffix.lower() in {*READERS, *ENDINGS}:
        raise ValueError(f'--output is the model, an .npz file, and {path} is named like an input')
    if path.is_file() and path.stat().st_size:
        try:
            ShapeModel.load(path)
        except ValueError as error:
            raise ValueError(f'--output would write over {path}, which is not a shape model') from error


def main(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    _check_output(options.output)
    shapes = read_shapes(options.inputs)
    if len(shapes) < 2:
        raise ValueError(f'a model needs at least two shapes, and the inputs hold {len(shapes)}')
    points, weights = map(np.array, zip(*shapes))
    # A point that is plainly in view counts in full.
    model = ShapeModel.fit(points, options.modes, None if (weights > 0.5).all() else np.clip(2 * weights, 0.01, 1))
    model.save(options.output)
    print(
        f'Fitted {len(shapes)} shapes: {len(model.variances)} modes hold '
        f'{100 * model.explained_variance_ratio.sum():.1f} % '
        f'of the variance; wrote {options.output}'
    )
    return 0
