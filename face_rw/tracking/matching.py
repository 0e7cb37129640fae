"""Pairs the members of two sets: detections with tracks, or heads with faces."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from operator import itemgetter
from typing import TypeVar

Left = TypeVar('Left', bound=Hashable)
Right = TypeVar('Right', bound=Hashable)


def match_greedily(candidates: Iterable[tuple[float, Left, Right]]) -> dict[Left, Right]:
    """Return one-to-one pairs from (cost, left, right) candidates, taking the cheapest that is still free."""
    pairs: dict[Left, Right] = {}
    taken: set[Right] = set()
    for _, left, right in sorted(candidates, key=itemgetter(0)):
        if left not in pairs and right not in taken:
            pairs[left] = right
            taken.add(right)
    return pairs
