"""The stages of the image pipeline, each with the constant that stands in for it when it is taken out."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from face_rw.image.layout import SURE
from face_rw.image.regions import RIM_LOGIT


class Ablation(NamedTuple):
    """One stage taken out."""

    stage: str  #: the function's dotted name, in the module that calls it
    stand_in: Callable[..., Any]  #: is given the real function, then that function's arguments


def _stage(name: str, stand_in: Callable[..., Any]) -> Ablation:
    return Ablation(f'face_rw.image.pipeline.{name}', stand_in)


def _without_cost(build: Callable[..., np.ndarray], planes: np.ndarray, boxes: np.ndarray, settings: np.ndarray) -> Any:
    settings = settings.copy()
    settings['cost_beta'] = 0
    return build(planes, boxes, settings)


def _equal_weights(
    build: Callable[..., np.ndarray], planes: np.ndarray, boxes: np.ndarray, settings: np.ndarray
) -> Any:
    """Each edge gets its box's mean weight, so that the walks go as far as before."""
    weights = build(planes, boxes, settings)
    for start, columns, rows in boxes[['start', 'columns', 'rows']]:
        own = weights[:, start : start + columns * rows]
        own[:] = own.mean()
    return weights


def _rim_seeds(select: Callable[..., Any], logits: np.ndarray) -> Any:
    """Only the rim of each box, which the walks need, is left as seeds."""
    return select(logits)._replace(sure=logits == RIM_LOGIT)


#: The two rows against which the graph's own share is measured.
EQUAL_WEIGHTS, NO_WALK = 'Graph: all edge weights equal', 'Walks: the odds alone'

ABLATIONS = {
    EQUAL_WEIGHTS: _stage('build_graph', _equal_weights),
    "Graph: no cost of eq. 9, only the steps' terms": _stage('build_graph', _without_cost),
    'Graph: no motion term': _stage(
        'aligned_crops', lambda _, last, prior: tuple(each.crop for each in prior.readings)
    ),
    'Seeds: no walk ends early': _stage('select_seeds', _rim_seeds),
    NO_WALK: _stage('assign_parts', lambda _, prior, *rest: prior),
    'Bayes network: the walks alone': _stage(
        'assign_parts', lambda _, prior, boxes, arrivals, settings: SURE * arrivals
    ),
    "Contours: the prior's": _stage('follow_masks', lambda _, contours, *rest: np.zeros_like(contours)),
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
