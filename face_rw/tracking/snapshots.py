"""Tells a cut from an unbroken shot, by comparing two coarse pictures of a head with its surroundings.

The descriptor reads fine detail, which glare, noise, blur and a blink all change. These measures do not, but neither do
they tell similar people apart as well. They are only computed when the descriptor has changed.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.window import Window

# The side of a thumbnail. Each of its pixels averages 16 of the crop's, which takes out most noise.
_SIDE = 24
# The share of the head's window that a thumbnail spans, so that it stays inside a crop that is a little off.
_SPAN = 0.9
# The thumbnail's pixels from the brows to the mouth, between the cheeks.
_SKIN = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)[7:20, 7:17].ravel()
# Added to a level before its logarithm is taken, so that noise in the dark does not count.
_DARK_LEVEL = 8


class Snapshot(NamedTuple):
    """A head in one frame."""

    crop: np.ndarray  #: (side, side, 3) uint8
    window: Window  #: where the crop lies in the image
    head: Window  #: where the head does

    @property
    def is_enlarged(self) -> bool:
        """Whether the crop has more pixels than the image has there."""
        return self.window.side < len(self.crop)

    def thumbnail(self) -> np.ndarray:
        """Return the (pixels, 3) float32 levels of a small upright picture of the head."""
        side = len(self.crop)
        step = _SPAN * self.head.axis / self.window.axis
        middle = (side - 1) * (0.5 + 0.5j)
        corner = (self.head.centre - self.window.centre) * side / self.window.axis + middle - step * middle
        to_crop = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        upright = cv2.warpAffine(self.crop, to_crop, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(upright.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).reshape(-1, 3)


class Difference(NamedTuple):
    """How two snapshots differ. Each measure is 0 for the same picture."""

    #: Between the histograms, as the mean log ratio of levels. A move of the head leaves it small.
    colours: float
    #: The same for the middle of the face alone.
    skin: float
    #: What no change of exposure explains, as a share of the picture's contrast.
    layout: float


def _unexplained(source: np.ndarray, target: np.ndarray) -> float:
    """Return the share of a thumbnail's contrast that is left when another is given its histogram, and subtracted."""
    in_source_order = np.take_along_axis(target, source.argsort(0), 0)
    left = np.abs(in_source_order - np.sort(target, 0)).sum()
    return float((left + 1) / (np.abs(target - target.mean(0)).sum() + 1))


def _histogram_gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(np.log((np.sort(first, 0) + _DARK_LEVEL) / (np.sort(second, 0) + _DARK_LEVEL))).mean())


def compare(first: Snapshot, second: Snapshot) -> Difference:
    """Return the difference between two snapshots."""
    a, b = first.thumbnail(), second.thumbnail()
    # A well exposed picture explains a burnt-out one, but not the other way round.
    layout = min(_unexplained(a, b), _unexplained(b, a))
    return Difference(_histogram_gap(a, b), _histogram_gap(a[_SKIN], b[_SKIN]), layout)
