"""The stages of the image pipeline, each with the constant that stands in for it when it is taken out."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np


class Ablation(NamedTuple):
    """One stage taken out."""

    stage: str  #: the function's dotted name, in the module that calls it
    stand_in: Callable[..., Any]  #: is given the real function, then that function's arguments


def _no_motion(refine: Callable[..., Any], crop: np.ndarray, levels: np.ndarray, _: np.ndarray, *rest: Any) -> Any:
    return refine(crop, levels, levels, *rest)


#: The two rows against which the graph's own share is measured.
EQUAL_WEIGHTS, NO_WALK = 'Graph: all edge weights equal', 'Walks: the odds alone'

ABLATIONS = {
    'Graph: no motion term': Ablation('face_rw.image.extractor.refine', _no_motion),
}


@contextmanager
def taken_out(ablation: Ablation) -> Iterator[None]:
    """Replace a stage for a while. One that is then never called would seem to add nothing, so that is an error."""
    stage, calls = pkgutil.resolve_name(ablation.stage), 0

    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        nonlocal calls
        calls += 1
        return ablation.stand_in(stage, *arguments, **keywords)

    with mock.patch(ablation.stage, stand_in):
        yield
    if not calls:
        raise RuntimeError(f'the pipeline never called {ablation.stage}')
