"""Shows each face to the networks as a camera that is aimed at it would see it.

Pixels that are not square stretch every face, and a wide lens stretches those near its edge. The networks would take
that for a turn of the head, or for narrow eyes.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.core.mask import Mask
from face_rw.image.pipeline import Fitted
from face_rw.image.sampling import Picture, Skewed, Source
from face_rw.nn.network import ramp

# The skew is worked out once for each square of this many pixels a side.
_CELL = 8
# The networks hardly notice a skew below the first, a stretch of 6 %. From the second on, all of it is undone.
_UNNOTICED = 0.03
_NOTICED = 0.045
# A lens's model may fail in the image's corners. No face could be found that is stretched more than threefold.
_MAX_SKEW = 0.5


@lru_cache(maxsize=4096)
def _skew_at(camera: Intrinsics, column: int, row: int) -> complex:
    """Return the skew of a ``Skewed`` picture for the face in a cell."""
    view = camera.aimed_at((np.array([column, row]) + 0.5) * _CELL)
    middle, right, below = view.to_image(np.array([(0.0, 0.0), (1, 0), (0, 1)])) @ np.array([1, 1j])
    across, down = complex(right - middle), complex(below - middle)
    # A step v in the view is the step a v + b conj(v) in the image. Windows take care of a, which only turns and zooms.
    skew = (across + 1j * down) / (across - 1j * down).conjugate()
    if not abs(skew) < _MAX_SKEW:
        return 0j
    return skew * ramp(abs(skew), _UNNOTICED, _NOTICED)


def aimed(picture: Picture, camera: Intrinsics | None, centre: complex) -> Source:
    """Return a picture without the stretch that it has round a complex pixel, which stays where it is."""
    skew = _skew_at(camera, int(centre.real // _CELL), int(centre.imag // _CELL)) if camera else 0j
    return Skewed(picture, centre, skew) if skew else picture


def _mask_in_image(mask: Mask, view: Skewed) -> Mask:
    return Mask(mask.logits, mask.seeds, view.pixel(mask.origin), view.step(mask.across), view.step(mask.down))


def in_image(fitted: Fitted, view: Source) -> Fitted:
    """Return a face that was fitted in an ``aimed`` picture, with its points and masks in the image's own pixels."""
    if not isinstance(view, Skewed):
        return fitted
    points = view.pixel(fitted.points.view(complex)).view(float)
    return Fitted(fitted.prior, points, [_mask_in_image(mask, view) for mask in fitted.masks], fitted.appearance)
