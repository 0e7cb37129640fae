"""The list of a face's output fields. The ROS tables, the CSV and the JSON lines are all made from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from face_rw.core.face import Appearance, Face
from face_rw.core.scheme import BLENDSHAPES, EXPRESSIONS, PARTS, POINTS
from face_rw.shape.features import FEATURE_NAMES, MEASURES, ShapeFeatures
from face_rw.shape.signals import OVER_TIME, WHOLE_NUMBERS


@dataclass(frozen=True)
class FeatureField:
    """One output. ``read`` gives a float, or a flat array if ``count`` is above 1; NaN means unknown."""

    name: str
    read: Callable[[ShapeFeatures], Any]
    count: int = 1
    kind: str = 'f4'  #: numpy's name for its type in a table
    digits: int = 5  #: decimals worth writing in a text file; 0 for a whole number
    measure: bool = False  #: whether it is among the named ``measures``


def _measure(name: str) -> FeatureField:
    digits = 0 if name in WHOLE_NUMBERS else 4
    return FeatureField(name, lambda face: face.measures.get(name, math.nan), digits=digits, measure=True)


def _part_distance(part: str) -> FeatureField:
    return FeatureField(f'distance_{part}', lambda face: face.part_distances[part])


def _shape(name: str) -> FeatureField:
    return FeatureField(name, lambda face: getattr(face, name).ravel(), 2 * POINTS, digits=6)


#: The named measures, in the order in which they are published.
MEASURE_FIELDS = tuple(map(_measure, (*MEASURES, *OVER_TIME)))


@cache
def shape_fields(modes: int) -> tuple[FeatureField, ...]:
    """Return the output fields of ``ShapeFeatures``. ``modes`` is the number of modes in the shape model."""
    return (
        FeatureField('center_u', lambda face: float(face.center[0]), digits=2),
        FeatureField('center_v', lambda face: float(face.center[1]), digits=2),
        FeatureField('scale', attrgetter('scale'), digits=2),
        FeatureField('rotation', attrgetter('rotation')),
        FeatureField('distance', attrgetter('distance')),
        *map(_part_distance, PARTS),
        *MEASURE_FIELDS,
        *map(_shape, ('aligned', 'pose_free', 'from_neutral')),
        FeatureField('modes', lambda face: face.modes if modes > 1 else float(face.modes[0]), modes, digits=4),
        FeatureField('vector', attrgetter('vector'), len(FEATURE_NAMES)),
        FeatureField('blendshapes', lambda face: np.array([*face.blendshapes.values()]), len(BLENDSHAPES), digits=3),
    )


_APPEARANCE_SHAPES = {'rotation': (3, 3), 'expression': (len(EXPRESSIONS),), 'gaze': (2, 3), 'eye_closure': (2,)}
#: A face's pupils and ``Appearance`` as the fields of a numpy record.
APPEARANCE_FIELDS = [
    (name, 'f4', (math.prod(shape),)) for name, shape in {'pupils': (2, 2), **_APPEARANCE_SHAPES}.items()
]


def appearance_values(face: Face) -> tuple[np.ndarray, ...]:
    """Return a face's values for ``APPEARANCE_FIELDS``. A face with no appearance has NaN for it."""
    return face.pupils.ravel(), *(
        np.full(shape, np.nan).ravel() if face.appearance is None else getattr(face.appearance, name).ravel()
        for name, shape in _APPEARANCE_SHAPES.items()
    )


def read_appearance(row: np.void) -> tuple[np.ndarray, Appearance | None]:
    """Return the (2, 2) pupils and the appearance in a record that has ``APPEARANCE_FIELDS``."""
    for name, _, count in APPEARANCE_FIELDS:
        if name not in (row.dtype.names or ()) or row.dtype[name].shape != count:
            raise ValueError(f"a face's appearance needs the field {name} with {count[0]} values")
    values = {name: row[name].astype(float).reshape(shape) for name, shape in _APPEARANCE_SHAPES.items()}
    known = math.isfinite(sum(row['rotation'].tolist()))
    return row['pupils'].astype(float).reshape(2, 2), Appearance(**values) if known else None
