"""Tests whether two groups of shapes have the same mean shape."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.shape.procrustes import as_shapes, generalised_mean, procrustes_distance, register, tangent_coordinates

# Shapes that are nearer than this differ by rounding alone.
_SAME_SHAPE = 1e-9
# Regroupings are tried in batches that hold about this many memberships in all.
_BATCH_SIZE = 1 << 20


class GroupComparison(NamedTuple):
    """How two groups' mean shapes differ."""

    distance: float  #: the Riemannian distance between the two means, in radians
    statistic: float  #: Goodall's F
    p_value: float  #: the share of regroupings that differ at least as much as the real groups do
    mean_a: np.ndarray  #: (k, m), centred, of size 1, and turned to meet the mean of all
    mean_b: np.ndarray
    permutations: int  #: the number of groupings that ``p_value`` counts, the real one included


def compare_groups(
    a: ArrayLike, b: ArrayLike, permutations: int = 9999, pairs: int = 0, seed: int = 0
) -> GroupComparison:
    """Compare the mean shapes of two groups, by Goodall's F and a permutation test.

    Each shape must be an independent case, such as one person's mean shape. The frames of a video are not.

    Parameters
    ----------
    a, b
        (n, k, m) labelled points, with m = 2 or 3. Each group needs at least two shapes.
    permutations
        The number of random regroupings. If there are no more groupings than this, each is tried once.
    pairs
        The first ``pairs`` shapes of ``a`` and of ``b`` show the same individuals, in the same order. The two shapes
        of a pair are only ever swapped with each other.
    seed
        For the random regroupings.

    Returns
    -------
    GroupComparison

    Notes
    -----
    With d the full Procrustes distance, and S the sum of d² from each shape to its own group's mean,
    F = (n₁ + n₂ - 2) / (1/n₁ + 1/n₂) · d²(mean₁, mean₂) / S. The p-value does not come from the F distribution, which
    assumes that all points vary alike and independently. The permutations are made in the tangent space of the mean
    of all.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(0, 0.02, (2, 20, 3, 2))
    >>> compare_groups([[0, 0], [1, 0], [0, 1]] + noise[0], [[0, 0], [1, 0], [0, 1.2]] + noise[1]).p_value
    0.0001
    """
    first, second = _as_groups(a, b)
    if permutations < 1:
        raise ValueError(f'permutations must be at least 1, not {permutations}')
    if not 0 <= pairs <= min(len(first), len(second)):
        raise ValueError(f'groups of {len(first)} and {len(second)} shapes cannot hold {pairs} pairs')
    # The pairs come first, as ``_groupings`` has them.
    shapes = np.concatenate([first[:pairs], second[:pairs], first[pairs:], second[pairs:]])
    pole = generalised_mean(shapes)
    mean_a, mean_b = (register(generalised_mean(group), pole).aligned for group in (first, second))
    distance = float(procrustes_distance(mean_a, mean_b))

    between = math.sin(distance) ** 2 / (1 / len(first) + 1 / len(second))
    within = (_sum_of_squares(first, mean_a) + _sum_of_squares(second, mean_b)) / (len(shapes) - 2)
    statistic = 0.0 if distance < _SAME_SHAPE else between / max(within, _SAME_SHAPE**2)

    tangent = tangent_coordinates(register(shapes, pole).aligned, pole)
    tangent -= tangent.mean(0)
    # The total sum of squares is the same for every grouping, so F rises and falls with the length of one group's sum.
    groupings = _groupings(pairs, len(first) - pairs, len(second) - pairs, permutations, seed)
    gaps = np.concatenate([np.linalg.norm(batch @ tangent, axis=1) for batch in groupings])
    p_value = float(np.mean(gaps >= gaps[0] - _SAME_SHAPE))
    return GroupComparison(distance, statistic, p_value, mean_a, mean_b, len(gaps))


def _as_groups(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = as_shapes(a), as_shapes(b)
    for group in (first, second):
        if group.ndim != 3 or len(group) < 2:
            raise ValueError(f'a group needs two or more shapes as (n, k, m), got {group.shape}')
    if first.shape[1:] != second.shape[1:]:
        raise ValueError(f'the groups do not match: {first.shape[1:]} and {second.shape[1:]} points and dimensions')
    return first, second


def _sum_of_squares(shapes: np.ndarray, mean: np.ndarray) -> float:
    return float((procrustes_distance(shapes, mean, 'full') ** 2).sum())


def _groupings(pairs: int, lone_a: int, lone_b: int, permutations: int, seed: int) -> Iterator[np.ndarray]:
    """Yield batches of (groupings, shapes) flags that tell which shapes are in the first group; the real one first.

    The shapes are in this order: the pairs' in ``a``, the pairs' in ``b``, the others in ``a``, the others in ``b``.
    """
    lone = np.arange(lone_a + lone_b) < lone_a

    def flags(kept: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.hstack([kept, ~kept, chosen]).astype(float)

    if 2**pairs * math.comb(len(lone), lone_a) <= permutations + 1:
        swaps = np.array(list(itertools.product((True, False), repeat=pairs)), bool)
        for members in itertools.combinations(range(len(lone)), lone_a):
            yield flags(swaps, np.tile(np.isin(np.arange(len(lone)), members), (len(swaps), 1)))
        return
    yield flags(np.ones((1, pairs), bool), lone[None])
    rng = np.random.default_rng(seed)
    batch = max(_BATCH_SIZE // (2 * pairs + len(lone)), 1)
    for start in range(0, permutations, batch):
        count = min(batch, permutations - start)
        yield flags(rng.random((count, pairs)) < 0.5, rng.permuted(np.tile(lone, (count, 1)), axis=1))
