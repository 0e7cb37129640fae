"""Draws people on their colour image."""

from __future__ import annotations

import cmath
from collections.abc import Mapping

import numpy as np

from face_rw.behaviour.gaze import SHUT, gaze_direction
from face_rw.core.face import HIDDEN, Face
from face_rw.core.planar import as_complex
from face_rw.core.scheme import CONTOUR_BOUNDS, NOSE_TIP, PARTS, POINTS
from face_rw.person import Person
from face_rw.view import captions
from face_rw.view.identity import WHITE, Colour, colour_of
from face_rw.view.labelling import PANEL, Box, Tag, draw_labels
from face_rw.view.strokes import links, loop, stroke

# The outline is a pixel wide for each this many pixels of its face's height, and the parts' lines are thinner.
_FACE_PER_LINE = 120
_PART_LINE = 0.65
# A line is widened to this many pixels of a viewer's panel, but only while its face stays this many lines high.
_PANEL_LINE = 1.25
_MIN_FACE_PER_LINE = 30
_PART_OPACITY = 0.8
# On a face of fewer pixels than this, lines would hide the parts that they mark.
_MIN_DETAILED_HEIGHT = 64
# These are shares of the face's height. The pointers have these lengths when they lie in the picture's plane.
_PUPIL = 0.018
_GAZE_POINTER = 0.5
_HEAD_POINTER = 0.6
_BARB = 0.05
_BARB_TURN = cmath.rect(1, 0.45)
_EYES = 'right_eye', 'left_eye'


def _part_links() -> dict[str, np.ndarray]:
    """Return each part's pieces, as indices into the landmarks followed by the contours."""
    bounds = (POINTS + CONTOUR_BOUNDS).tolist()
    loops = {name: loop(start, stop) for name, start, stop in zip(PARTS, bounds, bounds[1:])}
    # The nose has an edge only round its wings, which are the middle half of its contour.
    quarter = len(loops['nose']) // 4
    runs = {name: [run] for name, run in loops.items()} | {'nose': [loops['nose'][quarter:-quarter]]}
    runs['mouth'].append(loop(60, 68))
    return {name: links(*own) for name, own in runs.items()}


_LINKS = _part_links()


def _uncovered(face: Face, pieces: np.ndarray) -> np.ndarray:
    """Return those of (n, 2) pieces that start on the visible face, so that lines end at a hand."""
    mask = face.parts['outline'].mask
    return pieces if mask is None else pieces[mask.contains(pieces[:, 0])]


def _draw_outline(canvas: np.ndarray, face: Face, points: np.ndarray, step: int, line: float, colour: Colour) -> None:
    outline = face.parts['outline']
    if outline.mask or outline.confidence >= HIDDEN:
        pieces = (outline.mask.edge() if outline.mask else points[_LINKS['outline']]) / step
        stroke(canvas, pieces, line, colour)


def _draw_parts(canvas: np.ndarray, face: Face, points: np.ndarray, step: int, line: float) -> None:
    seen = [_LINKS[name] for name in PARTS[1:] if face.parts[name].confidence >= HIDDEN]
    if seen:
        stroke(canvas, _uncovered(face, points[np.concatenate(seen)]) / step, _PART_LINE * line, WHITE, _PART_OPACITY)


def open_eyes(face: Face) -> list[int]:
    """Return those of 0 (right) and 1 (left) whose pupils can be seen."""
    closures = face.appearance.eye_closure.tolist() if face.appearance else (0.0, 0.0)
    return [k for k, eye in enumerate(_EYES) if face.parts[eye].confidence >= HIDDEN and closures[k] < SHUT]


def _draw_eyes(canvas: np.ndarray, face: Face, step: int, height: float, line: float, colour: Colour) -> None:
    pupils = as_complex(face.pupils)[open_eyes(face), None] / step
    if (gaze := gaze_direction(face)) is not None:
        stroke(canvas, pupils + np.array([0, _GAZE_POINTER * height * complex(*gaze[:2])]), 0.8 * line, colour)
    stroke(canvas, pupils.repeat(2, 1), _PUPIL * height, colour)


def _draw_direction(canvas: np.ndarray, face: Face, step: int, height: float, line: float) -> None:
    """Draw an arrow from the nose tip, which shrinks to nothing as the head faces the camera."""
    if face.appearance is None:
        return
    # The rotation's last column points into the head.
    reach = -_HEAD_POINTER * height * complex(*face.appearance.rotation[:2, 2])
    start = complex(*face.landmarks[NOSE_TIP]) / step
    tip = start + reach
    barb = cmath.rect(min(_BARB * height, abs(reach) / 3), cmath.phase(reach))
    pieces = np.array([(start, tip), (tip, tip - barb * _BARB_TURN), (tip, tip - barb / _BARB_TURN)])
    stroke(canvas, pieces, 0.8 * line, WHITE)


def draw_face(canvas: np.ndarray, face: Face, colour: Colour, step: int = 1) -> Box:
    """Draw what is in view of a face on a BGR image of every ``step``-th pixel, and return its box there."""
    points = as_complex(np.concatenate([face.landmarks, *(part.contour for part in face.parts.values())]))
    box = Box.around(points[POINTS:] / step)
    height = max(box.bottom - box.top, box.right - box.left)
    survives = min(_PANEL_LINE * max(canvas.shape) / PANEL, height / _MIN_FACE_PER_LINE)
    line = max(height / _FACE_PER_LINE, survives, 1.0)
    _draw_outline(canvas, face, points, step, line, colour)
    if height >= _MIN_DETAILED_HEIGHT:
        _draw_parts(canvas, face, points, step, line)
        _draw_eyes(canvas, face, step, height, line, colour)
        _draw_direction(canvas, face, step, height, line)
    return box


def draw_people(canvas: np.ndarray, people: list[Person], numbers: Mapping[int, int], step: int = 1) -> np.ndarray:
    """Draw each face and its label on a BGR image of every ``step``-th pixel, and return that. ``numbers`` is by id."""
    tags = []
    for person in people:
        if person.face:
            number = numbers[person.id]
            caption = ', '.join(word for word, holds in captions.states(person.features).items() if holds)
            tags.append(Tag(number, caption, draw_face(canvas, person.face, colour_of(number), step)))
    draw_labels(canvas, tags)
    return canvas
