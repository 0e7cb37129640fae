"""Compares the groups of a study. Its unit is a person or a clip, never a frame."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from face_rw.report.summary import Summary
from face_rw.shape import GroupComparison, ShapeModel, compare_groups, generalised_mean

#: More groups than this are not compared: such labels name clips or people, and their pairs would be too many.
MAX_GROUPS = 8
# A large study gets fewer permutations, to keep their number times that of the units near this.
_PERMUTATION_BUDGET = 20_000_000
_MIN_PERMUTATIONS = 999
_MAX_PERMUTATIONS = 9999


@dataclass(eq=False)
class Unit:
    """One independent case in one group: a named person with all their clips, or else one clip with all its faces."""

    name: str
    summaries: list[Summary]
    shape: np.ndarray  #: (k, m), the mean

    def mean(self, column: str) -> float:
        """Return the mean of one of the summaries' numbers, weighted by their frames; NaN if none has it."""
        known = [each for each in self.summaries if math.isfinite(each[column])]
        frames = sum(each['frames'] for each in known)
        return sum(each[column] * each['frames'] for each in known) / frames if known else math.nan


class Contrast(NamedTuple):
    """The test of one pair of groups."""

    first: str
    second: str
    pairs: int  #: the units that are in both
    result: GroupComparison
    adjusted_p: float  #: by Holm's method, over all the pairs of groups


class Study(NamedTuple):
    """Two or more groups, and how their shapes differ."""

    groups: dict[str, list[Unit]]
    contrasts: list[Contrast]
    model: ShapeModel  #: of all the units' shapes
    is_frontal: bool  #: whether the shapes are faces whose turn was taken out


def holm(p_values: list[float]) -> list[float]:
    """Return p-values adjusted for their number, by Holm's step-down method."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def _identity(summary: Summary) -> Hashable:
    clip = summary.clip
    return summary.name or (clip.file, clip.source, clip.specimen)


def _shape(summary: Summary, is_frontal: bool) -> np.ndarray:
    try:
        return summary.person.frontal_shape if is_frontal else np.asarray(summary.person.landmarks)
    except ValueError as error:
        raise ValueError(f'{summary.clip.name}: {error}') from error


def _unit(summaries: list[Summary], is_frontal: bool) -> Unit:
    shapes = [_shape(summary, is_frontal) for summary in summaries]
    if len(shapes) == 1:
        (shape,) = shapes
    elif is_frontal:
        # Frontal shapes share one frame already. A face that was seen for a moment counts for little.
        shape = np.average(shapes, axis=0, weights=[summary['frames'] for summary in summaries])
    else:
        shape = generalised_mean(shapes)
    return Unit(summaries[0].name or summaries[0].clip.name, summaries, shape)


def _contrast(units: dict[str, dict[Hashable, Unit]], first: str, second: str) -> Contrast:
    shared = [identity for identity in units[first] if identity in units[second]]
    a, b = (
        [group[identity].shape for identity in dict.fromkeys([*shared, *group])]
        for group in (units[first], units[second])
    )
    affordable = _PERMUTATION_BUDGET // (len(a) + len(b))
    result = compare_groups(a, b, min(max(affordable, _MIN_PERMUTATIONS), _MAX_PERMUTATIONS), len(shared))
    return Contrast(first, second, len(shared), result, result.p_value)


def _members(summaries: list[Summary], note: Callable[[str], None]) -> dict[str, dict[Hashable, list[Summary]]]:
    """Return the summaries that can be compared, by group and unit."""
    members: dict[str, dict[Hashable, list[Summary]]] = defaultdict(lambda: defaultdict(list))
    incomplete = []
    for summary in summaries:
        if summary.group and (landmarks := summary.person.landmarks) is not None:
            if np.isfinite(landmarks).all():
                members[summary.group][_identity(summary)].append(summary)
            else:
                incomplete.append(summary.clip.name)
    if len({summary.group for summary in summaries} - {''}) < 2:
        return {}
    if incomplete:
        note(f'The comparison leaves out {len(incomplete)} shape(s) with missing points, such as {incomplete[0]}.')
    if ungrouped := [summary.clip.name for summary in summaries if not summary.group]:
        note(f'The comparison leaves out {len(ungrouped)} face(s) or shape(s) with no group, as in {ungrouped[0]}.')
    large = {group: members[group] for group in sorted(members) if len(members[group]) > 1}
    if len(large) < 2:
        note('The groups are not compared: that needs two groups, each with the landmarks of two clips or people.')
        return {}
    if len(large) > MAX_GROUPS:
        note(f'The {len(large)} groups are not compared: the limit is {MAX_GROUPS}. Assign groups with --groups.')
        return {}
    if small := sorted(members.keys() - large.keys()):
        note(f'The comparison leaves out {len(small)} group(s) of one clip or person, such as {small[0]}.')
    return large


def _check_alike(summaries: list[Summary]) -> None:
    examples = {np.asarray(summary.person.landmarks).shape: summary.clip.name for summary in summaries}
    if len(examples) > 1:
        sizes = ' and '.join(f'{name} has {k} points in {m}D' for (k, m), name in list(examples.items())[:2])
        raise ValueError(f'the groups cannot be compared, since {sizes}')


def compare(summaries: list[Summary], note: Callable[[str], None], advance: Callable[[int], object]) -> Study | None:
    """Return the comparison of the summaries' groups, or None if there is none.

    ``note`` is told what is left out, and ``advance`` of each number of summaries whose shapes are ready.
    """
    members = _members(summaries, note)
    if not members:
        return None
    compared = [summary for group in members.values() for own in group.values() for summary in own]
    _check_alike(compared)
    # A table's faces are seen from any side, and a difference in the camera's place must not pass for one of shape.
    is_frontal = any(summary.clip.is_from_table for summary in compared)
    units: dict[str, dict[Hashable, Unit]] = {group: {} for group in members}
    for group in members:
        for identity, own in members[group].items():
            units[group][identity] = _unit(own, is_frontal)
            advance(len(own))
    shapes = np.array([unit.shape for group in units.values() for unit in group.values()])
    contrasts = [_contrast(units, *pair) for pair in itertools.combinations(units, 2)]
    adjusted = holm([contrast.result.p_value for contrast in contrasts])
    return Study(
        groups={group: list(own.values()) for group, own in units.items()},
        contrasts=[contrast._replace(adjusted_p=p) for contrast, p in zip(contrasts, adjusted)],
        model=ShapeModel.fit(shapes, modes=2),
        is_frontal=is_frontal,
    )
