"""A turned square of an image, such as the one round a face. Points are complex pixels, ``u + iv``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

# Two windows hold the same face only while the ratio of their sizes is below this.
_MAX_ZOOM = 2.5
# A change of zoom or turn moves a window's typical point by this share of what an equal shift does.
_TYPICAL_RADIUS = 0.4


class Window(NamedTuple):
    """The point at ``(a, b)`` of a window, each from -0.5 to 0.5, lies at ``centre + axis * (a + ib)``."""

    centre: complex
    axis: complex  #: its top edge, from left to right

    @property
    def side(self) -> float:
        """Its width in pixels."""
        return abs(self.axis)

    def moved(self, shift: complex, change: complex) -> Window:
        """Return the window shifted in its own terms, and with its axis multiplied by ``change``."""
        return Window(self.centre + self.axis * shift, self.axis * change)

    def offset(self, other: Window) -> float:
        """Return how far off another window is, as a share of this one's side."""
        return (abs(other.centre - self.centre) + _TYPICAL_RADIUS * abs(other.axis - self.axis)) / abs(self.axis)

    def overlaps(self, others: Iterable[Window], share: float = 0.25) -> bool:
        """Return whether one of the others is of about this size, with its centre within a share of the larger side."""
        own, side = self.centre, abs(self.axis)
        farthest = share * side * _MAX_ZOOM
        for centre, axis in others:
            gap = abs(own - centre)
            if gap < farthest and gap < share * max(side, abs(axis)) and 1 / _MAX_ZOOM < side / abs(axis) < _MAX_ZOOM:
                return True
        return False
