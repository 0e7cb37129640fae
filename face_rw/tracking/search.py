"""How much of a frame is searched for new faces."""

from __future__ import annotations

from typing import NamedTuple

from face_rw.tracking.clock import USUAL_PERIOD

# A frame stands for at most this many usual ones: a second's worth.
_MAX_PACE = 30


class SearchBudget(NamedTuple):
    """What the search of one frame may spend. Following a face is cheap, and searching is not."""

    fresh: bool  #: the stream starts here, so all is searched
    following: bool  #: some faces were found where they were expected
    lost: bool  #: one of the last frame's was not, and may be anywhere
    step: float  #: seconds since the last frame
    empty: bool = False  #: no face has been seen for a while, so none is awaited

    @property
    def relaxed(self) -> bool:
        """Whether every known face is accounted for, so that the search is only for newcomers."""
        return self.following and not self.lost

    @property
    def pace(self) -> int:
        """How many usual frames this one stands for. A slow camera's frame gets more search."""
        return min(max(round(self.step / USUAL_PERIOD), 1), _MAX_PACE)

    def allow(self, relaxed: int, otherwise: int) -> int:
        """Return how many of something this frame may take, given the counts for a frame at the usual rate."""
        return self.pace * (relaxed if self.relaxed else otherwise)
