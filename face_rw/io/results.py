"""What is found in one frame, and the one list of its values from which the CSV and the JSON lines follow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from face_rw.behaviour.events import Event
from face_rw.core.head import POINT_NAMES, Head
from face_rw.core.rotations import DOWN, angles_of, look_at, quaternion
from face_rw.core.scheme import BLENDSHAPES, PARTS, POINTS
from face_rw.depth.view import View
from face_rw.fusion import PlacedFace
from face_rw.person import Person
from face_rw.shape import FEATURE_NAMES
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.fields import FeatureField, shape_fields

# Metres. A face's angles are taken from the ray to its landmarks' middle.
_MIDDLE_BELOW_EYES = 0.04
_UNKNOWN = math.nan, math.nan, math.nan


class FoundFace(NamedTuple):
    """A face in an image."""

    placed: PlacedFace
    features: ShapeFeatures


class FoundHead(NamedTuple):
    """A head in depth."""

    head: Head
    primary: bool
    view: View  #: from where it was seen


class CameraEvent(NamedTuple):
    """An event, and the topic of the camera that saw it."""

    topic: str
    event: Event


@dataclass
class Result:
    """What was found in one frame."""

    #: Gives the frame as BGR, with what was found drawn on it. The next frame's may overwrite it.
    draw: Callable[[], np.ndarray]
    faces: list[FoundFace] = field(default_factory=list)
    heads: list[FoundHead] = field(default_factory=list)
    people: list[Person] = field(default_factory=list)  #: those of the faces or of the heads
    events: list[CameraEvent] = field(default_factory=list)  #: those since the result that was written before
    image_size: tuple[int, int] | None = None  #: height and width; None for depth
    frame: int = 0
    stamp: float | None = None  #: seconds; None for a still
    recorded: float | None = None  #: seconds on the clock of a bag's recorder
    topic: str = ''
    frame_id: str = ''  #: the TF frame of the metres
    rate: float = 30.0  #: frames a second
    pixel_aspect: float = 1.0  #: a pixel's width over its height
    total: int | None = None  #: frames in the input, where known


class Output(NamedTuple):
    """A value of a face or a head. NaN stands for not known."""

    key: str  #: its name in the JSON lines; '' where they hold it in another form
    columns: Sequence[str]  #: in the CSV, one for each number; none where it is left out
    read: Callable[[Any], Any]  #: gives a number or an array, from a ``FoundFace`` or a ``FoundHead``
    digits: int  #: decimals worth writing
    measure: bool = False  #: whether the JSON lines have it under ``measures``
    names: Sequence[str] = ()  #: of its numbers, where the JSON lines have them in an object


def _single(name: str, read: Callable[[Any], Any], digits: int, measure: bool = False) -> Output:
    return Output(name, [name], read, digits, measure)


def _axes(name: str, axes: Sequence[str] = 'xyz') -> list[str]:
    return [f'{name}_{axis}' for axis in axes]


def _of_field(own: FeatureField) -> Output:
    names = {'vector': FEATURE_NAMES, 'blendshapes': BLENDSHAPES}.get(own.name, range(own.count))
    columns = [f'{own.name}_{name}' for name in names] if own.count > 1 else [own.name]
    keys = BLENDSHAPES if own.name == 'blendshapes' else ()
    return Output(own.name, columns, lambda found: own.read(found.features), own.digits, own.measure, keys)


def _gaze(found: FoundFace) -> Any:
    """Return the unit vector along which a face looks, in the camera's frame."""
    direction = found.placed.gaze
    return _UNKNOWN if direction is None else direction


def _part_confidence(name: str) -> Output:
    return Output('', [f'{name}_confidence'], lambda found: found.placed.face.parts[name].confidence, 3)


def _landmarks(axes: str) -> list[str]:
    return [f'{axis}{k}' for k in range(POINTS) for axis in axes]


@cache
def face_outputs(modes: int) -> tuple[Output, ...]:
    """Return a face's values, for a shape model of ``modes`` modes."""
    fields = [_of_field(own) for own in shape_fields(modes)]
    pupils = 'right_pupil', 'left_pupil'
    return (
        Output('id', ['face_id'], lambda found: found.placed.face.id, 0),
        _single('confidence', lambda found: found.placed.face.confidence, 3),
        _single('primary', lambda found: found.placed.primary, 0),
        Output('position', _axes('position'), lambda found: found.placed.position, 5),
        Output('orientation', _axes('orientation', 'xyzw'), lambda found: quaternion(found.placed.rotation), 5),
        _single('depth_source', lambda found: found.placed.depth_source, 0),
        *(output for output in fields if output.measure),
        Output('gaze', _axes('gaze'), _gaze, 4),
        *map(_part_confidence, PARTS),
        Output('landmarks', _landmarks('uv'), lambda found: found.placed.face.landmarks, 2),
        Output('landmark_confidence', _landmarks('c'), lambda found: found.placed.face.landmark_confidence, 3),
        Output('landmarks_3d', _landmarks('xyz'), lambda found: found.placed.landmarks, 5),
        Output('pupils', [f'{p}_{axis}' for p in pupils for axis in 'uv'], lambda found: found.placed.face.pupils, 2),
        Output('pupils_3d', [c for p in pupils for c in _axes(p)], lambda found: found.placed.points[-2:], 5),
        *(output for output in fields if not output.measure),
    )


def _head_angles(found: FoundHead) -> tuple[float, float, float]:
    """Return a head's yaw, pitch and roll as a face has them: from the ray between the sensor and it."""
    if found.head.pose is None:
        return _UNKNOWN
    position, rotation = found.head.pose
    middle = position - _MIDDLE_BELOW_EYES * rotation[:, 2]
    out, left, up = (look_at(found.view.to_camera(middle), DOWN) @ found.view.frame @ rotation).T
    return angles_of(np.column_stack([left, -up, -out]))


def _head_point(index: int) -> Output:
    def read(found: FoundHead) -> Any:
        point = found.head.points[index]
        return _UNKNOWN if point is None else point

    return Output(POINT_NAMES[index], _axes(POINT_NAMES[index]), read, 5)


def _head_angle(index: int, name: str) -> Output:
    return _single(name, lambda found: _head_angles(found)[index], 4, measure=True)


#: A head's values.
HEAD_OUTPUTS = (
    Output('id', ['face_id'], lambda found: found.head.id, 0),
    _single('confidence', lambda found: found.head.confidence, 3),
    *map(_head_point, range(len(POINT_NAMES))),
    Output('point_confidence', [f'{n}_confidence' for n in POINT_NAMES], lambda found: found.head.point_confidence, 3),
    _single('primary', lambda found: found.primary, 0),
    Output('position', _axes('position'), lambda found: found.head.pose[0] if found.head.pose else _UNKNOWN, 5),
    Output(
        'orientation',
        _axes('orientation', 'xyzw'),
        lambda found: quaternion(found.head.pose[1]) if found.head.pose else (math.nan,) * 4,
        5,
    ),
    *(_head_angle(*each) for each in enumerate(('yaw', 'pitch', 'roll'))),
)
