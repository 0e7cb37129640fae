"""The short number and the colour by which every view shows a person."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from face_rw.tracking.ids import FIRST_DEPTH_ID

#: Blue, green and red, from 0 to 255.
Colour = tuple[int, int, int]
WHITE: Colour = 255, 255, 255
GREY: Colour = 150, 145, 140
#: The ground of labels, of the shape board and of RViz's layout.
GROUND: Colour = 34, 28, 24
#: Heads that are numbered apart from the faces start here, past the most faces that a node follows.
FIRST_HEAD_NUMBER = 101
# Light enough to carry dark text. Neighbours differ in hue and in lightness.
_PALETTE: tuple[Colour, ...] = (
    (255, 200, 70),
    (70, 175, 255),
    (130, 225, 110),
    (200, 130, 255),
    (90, 235, 250),
    (255, 150, 175),
    (110, 110, 255),
    (210, 230, 70),
    (60, 225, 180),
    (255, 150, 110),
    (170, 200, 235),
    (255, 120, 235),
)
# Seconds for which a lost person keeps their number: longer than their track waits for them.
_HOLD = 4.0


def colour_of(number: int) -> Colour:
    """Return the colour that goes with a person's number."""
    return _PALETTE[(number - 1) % len(_PALETTE)]


def number_in_file(person_id: int) -> int:
    """Return the number of a person in a file. Its ids start at 1, so they serve, and lead to the table's rows."""
    return person_id if person_id < FIRST_DEPTH_ID else person_id - FIRST_DEPTH_ID + FIRST_HEAD_NUMBER


class _Held(NamedTuple):
    number: int
    seen_at: float


class Numbering:
    """Gives each person of a live camera the lowest number that is free. Two threads may share it."""

    def __init__(self) -> None:
        self._held: dict[int, _Held] = {}
        self._lock = threading.Lock()

    def adopt(self, numbers: Mapping[int, int], now: float) -> None:
        """Take the numbers that were given elsewhere, by id. ``now`` is in seconds, on a clock that never goes back."""
        with self._lock:
            self._expire(now)
            self._held.update({person_id: _Held(number, now) for person_id, number in numbers.items()})

    def assign(self, ids: Iterable[int], now: float, first: int = 1) -> dict[int, int]:
        """Return the numbers of a frame's people by id. Newcomers get theirs in the order given, from ``first`` on."""
        numbers = {}
        with self._lock:
            for person_id in ids:
                held = self._held.get(person_id)
                numbers[person_id] = held.number if held else self._lowest_free(first, now)
                self._held[person_id] = _Held(numbers[person_id], now)
            self._expire(now)
        return numbers

    def _expire(self, now: float) -> None:
        self._held = {person_id: held for person_id, held in self._held.items() if now - held.seen_at < _HOLD}

    def _lowest_free(self, first: int, now: float) -> int:
        taken = {held.number for held in self._held.values() if now - held.seen_at < _HOLD}
        return next(number for number in itertools.count(first) if number not in taken)
