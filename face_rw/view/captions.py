"""A person's state, in the words that the views show."""

from __future__ import annotations

from face_rw.shape.features import ShapeFeatures

# Each state, and the measure that is above one half while it holds.
_STATES = {'attending': 'attention', 'speaking': 'speaking'}
_UNIT_WORDS = {
    1: 'inner brow up',
    2: 'outer brow up',
    4: 'brow down',
    5: 'lid up',
    6: 'cheek up',
    7: 'lid tight',
    9: 'nose wrinkle',
    10: 'lip up',
    12: 'smile',
    14: 'dimple',
    15: 'corners down',
    17: 'chin up',
    20: 'lip stretch',
    23: 'lip tight',
    24: 'lip press',
    25: 'lips part',
    26: 'jaw drop',
    27: 'mouth wide',
    43: 'eyes shut',
}
_MAX_UNITS = 3
_MIN_UNIT_STRENGTH = 0.15


def states(features: ShapeFeatures | None) -> dict[str, bool]:
    """Return whether each state holds. A still has none, and nor has a head that only depth sees."""
    measures = features.measures if features else {}
    return {word: measures[name] > 0.5 for word, name in _STATES.items() if name in measures}


def counts(features: ShapeFeatures | None) -> list[str]:
    """Return how often a followed face has blinked and nodded."""
    measures = features.measures if features else {}
    return [f'{name} {measures[name]:.0f}' for name in ('blinks', 'nods') if name in measures]


def strongest_units(features: ShapeFeatures | None) -> dict[str, float]:
    """Return the names and strengths of the few strongest action units, by their numbers so that they keep places."""
    units = features.action_units if features else {}
    active = [unit for unit, strength in units.items() if strength >= _MIN_UNIT_STRENGTH]
    strongest = sorted(active, key=units.__getitem__)[-_MAX_UNITS:]
    return {f'AU{unit} {_UNIT_WORDS[unit]}': units[unit] for unit in sorted(strongest)}
