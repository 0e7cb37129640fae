"""``face-rw fit-shapes``: landmark files in, a shape model out."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np

from face_rw.cli import say
from face_rw.io.inputs import ENDINGS
from face_rw.io.shape_files import ending_of, read_shapes
from face_rw.shape import ShapeModel

# A point of this confidence is plainly in view, and counts in full.
_IN_VIEW = 0.5
# A hidden point still has an estimate, which counts this much. A missing one has none.
_MIN_WEIGHT = 0.01


def _check_output(path: Path) -> None:
    """Refuse to write over anything but a shape model."""
    if ending_of(path) or path.suffix.lower() in ENDINGS:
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
    is_missing = ~np.isfinite(points).all(2)
    if is_missing.all(0).any():
        raise ValueError(f'landmark number {is_missing.all(0).argmax() + 1} is missing from every shape')
    if (is_bare := (~is_missing).sum(1) < 3).any():
        raise ValueError(f'shape number {is_bare.argmax() + 1} of the inputs has fewer than three landmarks')
    if is_missing.any():
        say(f'{is_missing.sum()} landmark(s) are missing from their shapes; the mean shape stands in for them')
    weights = np.where(is_missing, 0, np.clip(confidence / _IN_VIEW, _MIN_WEIGHT, 1))
    model = ShapeModel.fit(points, options.modes, None if (weights == 1).all() else weights)
    model.save(options.output)
    print(
        f'Fitted {len(shapes)} shapes: {len(model.variances)} modes hold '
        f'{100 * model.explained_variance_ratio.sum():.1f} % '
        f'of the variance; wrote {options.output}'
    )
    return 0
