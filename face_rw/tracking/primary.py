"""Chooses the one face that single-face outputs describe."""

from __future__ import annotations

from collections.abc import Mapping

# Another face takes over at this share of the primary's distance, so that two side by side do not alternate.
_CLEARLY_NEARER = 0.85
# Frames for which a primary face that is not seen keeps its claim.
_FRAMES_KEPT = 5


class Primary:
    """Picks the nearest face, and stays with it until another is clearly nearer."""

    def __init__(self) -> None:
        self.id: int | None = None
        self._missed = 0

    def choose(self, ranges: Mapping[int, float]) -> int | None:
        """Return the primary id, given each face's distance from the camera."""
        if not ranges:
            return None
        nearest = min(ranges, key=ranges.__getitem__)
        if self.id is None or self.id not in ranges:
            # Another face stands in, but one that was lost for a moment gets its place back.
            self._missed += 1
            if self.id is None or self._missed > _FRAMES_KEPT:
                self.id = nearest
                self._missed = 0
            return nearest
        self._missed = 0
        if ranges[nearest] < _CLEARLY_NEARER * ranges[self.id]:
            self.id = nearest
        return self.id
