"""The markers that RViz shows. They are markers, not clouds or poses, because those stay after their face has gone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from face_rw.core.face import HIDDEN, Face
from face_rw.core.head import POINT_NAMES
from face_rw.depth.view import View
from face_rw.io.cloud_messages import stacked
from face_rw.io.image_messages import seconds
from face_rw.mesh.model import mesh_model
from face_rw.person import Person
from face_rw.ros.cards import add_cards
from face_rw.ros.markers import Markers
from face_rw.ros.scenery import Sensor, add_camera
from face_rw.view import board, captions
from face_rw.view.decimation import coarse_triangles
from face_rw.view.heads import POINT_COLOURS
from face_rw.view.identity import GREY, GROUND, WHITE, colour_of
from face_rw.view.overlay import open_eyes
from face_rw.view.solids import Solids, shades
from face_rw.view.strokes import links, loop
from face_rw.view.surface import Pose, surface_dots

# Lengths are metres, and colours are BGR.
# A triangle takes 120 bytes. Each face gets the most of these counts that keeps a message's faces within the budget.
_TRIANGLE_COUNTS = 1100, 600, 300, 160
_TRIANGLE_BUDGET = 2000
_AXIS = 0.05
_AXIS_COLOURS = np.repeat([(0, 0, 255), (0, 255, 0), (255, 0, 0)], 2, axis=0)
_GAZE_RAY = 0.25
_RAY_WIDTH = 0.002
_HEAD_POINT = 0.009
# What is drawn on a solid face stands this far out from it.
_RELIEF = 0.0015
_EYE_WHITE = 225
_IRIS = 0.009
# The distance from the eyeball's centre to the iris.
_EYEBALL = 0.009
_FEATURE_LINKS = {
    'right_brow': links(range(17, 22)).ravel(),
    'left_brow': links(range(22, 27)).ravel(),
    'right_eye': links(loop(36, 42)).ravel(),
    'left_eye': links(loop(42, 48)).ravel(),
    'mouth': links(loop(48, 60)).ravel(),
}
# The landmarks of the right and the left eye, and the corners of the triangles that fill one.
_EYE_POINTS = np.arange(36, 48).reshape(2, 6)
_EYE_TRIANGLES = [0, 5, 1, 1, 5, 4, 1, 4, 2, 2, 4, 3]
_FACE_LEGEND = 'A ray is a gaze. It reaches the camera while the person attends to it.'
_HEAD_LEGEND = 'Dots: the nose tip and inner eye corners. Grey: the measured surface.'
# The 3D shape board's top left corner and the metres of its pixels: above the field of a webcam.
_BOARD_PIXEL = 0.0018
_BOARD_CORNER = np.array([-_BOARD_PIXEL * board.WIDTH / 2, -0.75, 1.0])
_BODY_DOT = 0.011
_ROOM_DOT = 0.016
# The room is dimmer and bluer than the people.
_ROOM_TINT = 0.85, 0.72, 0.6


def _add_features(markers: Markers, person: Person, face: Face, marks: np.ndarray, out: np.ndarray) -> None:
    """Add the brows, eyes and lips that are in view, at a solid's (68, 3) landmarks. ``out`` is the way it faces."""
    seen = [ends for name, ends in _FEATURE_LINKS.items() if face.parts[name].confidence >= HIDDEN]
    marks = marks + _RELIEF * out
    if seen:
        markers.segments('features', person.id, marks[np.concatenate(seen)], 0.0013, GROUND)
    gaze = person.placed.gaze if person.placed else None
    if gaze is not None:
        eyes = marks[_EYE_POINTS[open_eyes(face)]]
        corners = eyes[:, _EYE_TRIANGLES].reshape(-1, 3)
        markers.triangles('eyes', person.id, corners, np.full((len(corners), 3), _EYE_WHITE))
        # An iris stands out from the white, or that would cut it.
        irises = eyes.mean(1) + _EYEBALL * (gaze - out) + _IRIS / 2 * out
        markers.spheres('pupils', person.id, irises, _IRIS, GROUND)


def _add_solids(
    markers: Markers, sensor: Sensor, people: list[Person], numbers: Mapping[int, int], solids: dict[int, np.ndarray]
) -> None:
    fitting = (count for count in _TRIANGLE_COUNTS if count * len(solids) <= _TRIANGLE_BUDGET)
    count = next(fitting, _TRIANGLE_COUNTS[-1])
    for person in people:
        if (vertices := solids.get(person.id)) is None:
            continue
        colours = shades(vertices, colour_of(numbers[person.id]), sensor.axes)
        markers.triangles('face', person.id, vertices, colours, coarse_triangles(count).ravel())
        if person.face and person.rotation is not None and not person.depth_only:
            _add_features(markers, person, person.face, vertices[mesh_model().landmark_vertices], person.rotation[:, 0])


def _add_directions(markers: Markers, person: Person, number: int) -> None:
    if person.placed is None:
        return
    origin, rotation = person.placed.pose
    ends = np.zeros((6, 3))
    ends[1::2] = _AXIS * rotation.T
    markers.segments('head_pose', person.id, origin + ends, 0.002, _AXIS_COLOURS)
    if captions.states(person.features).get('attending'):
        markers.line('eye_contact', person.id, np.array([origin, np.zeros(3)]), _RAY_WIDTH, colour_of(number))
    elif (gaze := person.placed.gaze) is not None:
        markers.line('gaze', person.id, np.array([origin, origin + _GAZE_RAY * gaze]), _RAY_WIDTH, colour_of(number))


def faces(header: Any, sensor: Sensor, people: list[Person], numbers: Mapping[int, int], solids: Solids) -> bytes:
    """Return the colour camera, and each person's solid face, gaze and card. ``numbers`` is by id."""
    markers = Markers(header)
    add_camera(markers, sensor, _FACE_LEGEND)
    _add_solids(markers, sensor, people, numbers, solids.vertices(people, seconds(header)))
    for person in people:
        _add_directions(markers, person, numbers[person.id])
    add_cards(markers, sensor, people, numbers)
    return markers.done()


def heads(
    header: Any, sensor: Sensor, people: list[Person], numbers: Mapping[int, int], solids: Solids, alone: bool
) -> bytes:
    """Return each head's points, and a solid face and a card for those that only depth sees.

    A depth camera that is ``alone`` is drawn too.
    """
    markers = Markers(header)
    if alone:
        add_camera(markers, sensor, _HEAD_LEGEND)
    for person in people:
        for name, point, colour in zip(POINT_NAMES, person.head.points if person.head else (), POINT_COLOURS):
            if point is not None:
                markers.spheres(name, person.id, point[None], _HEAD_POINT, colour)
    depth_only = [person for person in people if person.depth_only]
    _add_solids(markers, sensor, depth_only, numbers, solids.vertices(depth_only, seconds(header)))
    add_cards(markers, sensor, depth_only, numbers)
    return markers.done()


def _on_board(pixels: Any) -> np.ndarray:
    """Return (n, 3) places for complex pixels of the shape board."""
    pixels = np.ravel(pixels)
    return _BOARD_CORNER + _BOARD_PIXEL * np.c_[pixels.real, pixels.imag, np.zeros(len(pixels))]


def shape_board(header: Any, cells: list[board.Cell], numbers: Mapping[int, int]) -> bytes:
    """Return the shape board, standing in the scene."""
    markers = Markers(header)
    for cell in cells:
        number = numbers[cell.face_id]
        side = _BOARD_PIXEL * cell.side
        markers.segments('mean', cell.face_id, _on_board(cell.mean), side / 100, GREY)
        markers.segments('aligned', cell.face_id, _on_board(cell.aligned), side / 100, colour_of(number))
        (place,) = _on_board(cell.corner + cell.side * complex(0.1, 0.9))
        markers.label('id', cell.face_id, str(number), place, side / 5, colour_of(number))
    (place,) = _on_board(complex(board.WIDTH / 2, board.HEIGHT - board.LEGEND_HEIGHT / 2))
    markers.label('legend', 0, board.LEGEND, place, _BOARD_PIXEL * board.LEGEND_HEIGHT, WHITE)
    return markers.done()


def surface(header: Any, view: View | None, poses: list[Pose]) -> bytes:
    """Return what a depth sensor sees, shaded, with room left for the solid faces that have these poses."""
    markers = Markers(header)
    if view is not None:
        bodies, room = surface_dots(view, poses)
        markers.spheres('people', 0, bodies.points, _BODY_DOT, np.outer(bodies.shades, (1, 1, 1)))
        markers.spheres('room', 0, room.points, _ROOM_DOT, np.outer(room.shades, _ROOM_TINT))
    return markers.done()


def curvature(header: Any, rows: np.ndarray) -> bytes:
    """Return the rows of the ``curvature`` table in their colours."""
    markers = Markers(header)
    colours = np.ascontiguousarray(rows['rgb']).view(np.uint8).reshape(-1, 4)[:, :3]
    markers.cloud('shape_index', stacked(rows, 'x', 'y', 'z'), 0.004, colours)
    return markers.done()
