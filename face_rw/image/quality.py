"""The two ways to read a frame: quickly, or as exactly as a still."""

from __future__ import annotations

import math
from typing import NamedTuple

from face_rw.image.layout import CROP

#: A reading with a logit below this is no face, and is not worth another.
HOPELESS_LOGIT = -5.0


class Quality(NamedTuple):
    """How much work goes into each face."""

    networks: str  #: the model file whose networks read the close-ups
    min_quick_logit: float  #: what the quick network asks of a new face before the thorough one reads it
    certain_logit: float  #: above this, a new face needs no further reading
    retries_upright: bool  #: whether a likely candidate that fails is also read with no roll at all
    ensemble: bool  #: whether a followed face is read by both face networks, each also in the mirror
    zooms: tuple[float, ...]  #: the further zooms at which each close-up is read
    fine_graph_side: float  #: a face whose window has more pixels a side gets a graph of twice the crops' resolution
    uses_last_frame: bool  #: whether unchanged readings are kept, and the graph has its motion term


#: A video gives a face another chance with every frame, and leaves little time.
FAST = Quality(
    networks='quick',
    min_quick_logit=-2.5,
    certain_logit=7.0,
    retries_upright=False,
    ensemble=False,
    zooms=(),
    fine_graph_side=math.inf,
    uses_last_frame=True,
)
#: A still has one chance.
EXACT = Quality(
    networks='thorough',
    min_quick_logit=HOPELESS_LOGIT,
    certain_logit=math.inf,
    retries_upright=True,
    ensemble=True,
    zooms=(0.93, 1.07),
    fine_graph_side=1.5 * CROP,
    uses_last_frame=False,
)
QUALITIES = {'fast': FAST, 'exact': EXACT}


def quality_named(name: str) -> Quality:
    """Return the settings for ``'fast'`` or ``'exact'``."""
    if name not in QUALITIES:
        raise ValueError(f"quality must be 'fast' or 'exact', not {name!r}")
    return QUALITIES[name]
