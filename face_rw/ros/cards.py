"""The markers beside each face: its number, range, state, counts and strongest action units."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from face_rw.person import Person
from face_rw.ros.markers import Markers
from face_rw.ros.scenery import Sensor, text_height
from face_rw.view import captions
from face_rw.view.identity import WHITE, colour_of

# These are metres from the point between the eyes: to the top of the hair and of the face, and to its side.
_TO_CROWN = 0.095
_TO_TOP = 0.075
_TO_SIDE = 0.095
# A card would hide a neighbour who is no more than this above it, or this below.
_REACH_UP = 0.15
_REACH_DOWN = 0.3
# In a crowd a card shrinks to the room that it has, down to lines of this height. A zoom then shows it.
_MIN_LINE = 0.008
# These are in lines of text.
_NUMBER_HEIGHT = 1.9
_CARD_WIDTH = 7.5
_CARD_HEIGHT = 11
_BAR_WIDTH = 5.5
_BAR_THICKNESS = 0.25
_LINE_PITCH = 1.05
_UNIT_HEIGHT = 0.85
_UNIT_PITCH = 1.5
_DIM = 105, 96, 90


def _line_that_fits(place: np.ndarray, places: np.ndarray) -> float:
    """Return the height of the lines of a card that meets no neighbour, given all the faces' (n, 3) places."""
    across, down, _ = (places * (place[2] / places[:, 2:]) - place).T
    beside = across[(across > _TO_SIDE) & (down > -_REACH_UP) & (down < _REACH_DOWN)]
    under = down[(np.abs(across) <= _TO_SIDE) & (down > _TO_TOP)]
    widest = (beside.min(initial=math.inf) - 2 * _TO_SIDE) / _CARD_WIDTH
    return max(min(widest, under.min(initial=math.inf) / _CARD_HEIGHT), _MIN_LINE)


def _add_card(markers: Markers, sensor: Sensor, person: Person, number: int, place: np.ndarray, line: float) -> None:
    """Add a column of centred rows. Text always faces the viewer, so only a column stays whole when the view turns."""
    colour = colour_of(number)
    top = sensor.placed(place + np.array([_TO_SIDE + _CARD_WIDTH / 2 * line, -_TO_TOP, 0]))
    right, down, _ = line * sensor.axes
    markers.label('range', person.id, f'{math.hypot(*place):.2f} m', top, line, colour)
    rows = {word: WHITE if holds else _DIM for word, holds in captions.states(person.features).items()}
    for row, (word, ink) in enumerate(rows.items(), 1):
        markers.label(word, person.id, word, top + _LINE_PITCH * row * down, line, ink)
    cursor = top + _LINE_PITCH * (len(rows) + 1) * down
    if counts := captions.counts(person.features):
        markers.label('counts', person.id, '  '.join(counts), cursor, _UNIT_HEIGHT * line, WHITE)
    ends = []
    for row, (name, strength) in enumerate(captions.strongest_units(person.features).items(), 1):
        middle = cursor + _UNIT_PITCH * row * down
        markers.label(f'unit_{row}', person.id, name, middle - 0.2 * down, _UNIT_HEIGHT * line, WHITE)
        start = middle + 0.45 * down - _BAR_WIDTH / 2 * right
        reached = start + strength * _BAR_WIDTH * right
        ends += [start, reached, reached, start + _BAR_WIDTH * right]
    if ends:
        inks = np.array([colour, colour, _DIM, _DIM] * (len(ends) // 4))
        markers.segments('unit_bars', person.id, np.array(ends), _BAR_THICKNESS * line, inks)


def add_cards(markers: Markers, sensor: Sensor, people: list[Person], numbers: Mapping[int, int]) -> None:
    """Add each person's number above their face, and their card to its right."""
    places = sensor.seen(np.array([anchor(person) for person in people]).reshape(-1, 3))
    for person, place in zip(people, places):
        number = numbers[person.id]
        readable = text_height(place[2])
        height = _NUMBER_HEIGHT * readable
        above = sensor.placed(place - (0, _TO_CROWN + height / 2, 0))
        markers.label('id', person.id, str(number), above, height, colour_of(number))
        line = min(readable, _line_that_fits(place, places)) if len(places) > 1 else readable
        _add_card(markers, sensor, person, number, place, line)


def anchor(person: Person) -> np.ndarray:
    """Return the (3,) point between a person's eyes or, for a head with no pose, a point that is seen."""
    return np.nanmean(person.landmarks_3d, axis=0) if person.position is None else person.position
