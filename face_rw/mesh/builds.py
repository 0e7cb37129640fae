"""Learns each followed person's build: the amounts of the model's identity modes."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

# A view's evidence is the mean over about this many of its latest frames.
_MEMORY_FRAMES = 60
# A build is forgotten once no mesh has been asked of it for this many seconds, or when more than this many are kept.
_MAX_IDLE = 60.0
_MAX_BUILDS = 100


class Evidence(NamedTuple):
    """What some frames say of a build b: its cost is ``b @ precision @ b / 2 - pull @ b``."""

    precision: np.ndarray
    pull: np.ndarray


class Build:
    """The evidence of one person's build, from each side that they were seen from.

    The frames of one view share their errors, so they are averaged and not summed. Only a new view adds certainty.
    """

    def __init__(self) -> None:
        self.asked_at = -math.inf
        self._views: dict[Hashable, tuple[int, Evidence]] = {}

    def learn(self, view: Hashable, frame: Evidence) -> Evidence:
        """Take a frame's evidence, and return all that is known."""
        count, known = self._views.get(view, (0, frame))
        share = 1 / min(count + 1, _MEMORY_FRAMES)
        self._views[view] = count + 1, Evidence(*(old + share * (new - old) for old, new in zip(known, frame)))
        views = [evidence for _, evidence in list(self._views.values())]
        # Neighbouring views share some of their errors too.
        return Evidence(*(np.sum(each, axis=0) / math.sqrt(len(views)) for each in zip(*views)))


class Builds:
    """The builds of one camera's people, by their ids. They are kept in memory only."""

    def __init__(self) -> None:
        self._builds: dict[int, Build] = {}

    def of(self, person_id: int, stamp: float | None) -> Build:
        """Return a person's build. A still, which has no stamp, gets a new one."""
        if stamp is None:
            return Build()
        recent = {key: build for key, build in list(self._builds.items()) if abs(stamp - build.asked_at) < _MAX_IDLE}
        build = recent.pop(person_id, None) or Build()
        build.asked_at = stamp
        self._builds = dict([*recent.items(), (person_id, build)][-_MAX_BUILDS:])
        return build
