"""``face-rw fit-shapes``: landmark files in, a shape model out."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np

from face_rw.io.inputs import ENDINGS
from face_rw.io.shape_files import READERS, read_shapes
from face_rw.shape import ShapeModel

# A point of this confidence is plainly in view, and counts in full. One that is hidden keeps the least weight.
_IN_VIEW, _LEAST_WEIGHT = 0.5, 0.01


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
    points, confidence = map(np.array, zip(*shapes))
    weights = None if (confidence > _IN_VIEW).all() else np.clip(confidence / _IN_VIEW, _LEAST_WEIGHT, 1)
    model = ShapeModel.fit(points, options.modes, weights)
    model.save(options.output)
    print(
        f'Fitted {len(shapes)} shapes: {len(model.variances)} modes hold '
        f'{100 * model.explained_variance_ratio.sum():.1f} % '
        f'of the variance; wrote {options.output}'
    )
    return 0
