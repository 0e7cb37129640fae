"""One run of ``face-rw run``: its options as a pipeline, what it has had to say, and each frame's result."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from face_rw.behaviour.events import Event
from face_rw.cli import say
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.image import drawing
from face_rw.image.sampling import Picture
from face_rw.io.calibration import read_calibration
from face_rw.io.results import CameraEvent, FoundFace, FoundHead, Result
from face_rw.person import Person
from face_rw.pipeline import Pipeline, landmark_model
from face_rw.view.heads import draw_heads
from face_rw.view.identity import number_in_file
from face_rw.view.overlay import draw_people

_NOTHING_SEEN = np.zeros((240, 320, 3), np.uint8)
# The command's options that are the pipeline's too.
_PIPELINE_OPTIONS = (
    'quality',
    'max_faces',
    'max_heads',
    'min_face_size',
    'min_confidence',
    'smoothing',
    'walk',
    'learn_neutral',
    'attention_angle',
    'radius_divisor',
    'networks',
)


def _numbers(people: list[Person]) -> dict[int, int]:
    return {person.id: number_in_file(person.id) for person in people}


class Job:
    """One run's options, checked, and what it has had to say. Each thing is said once."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.source = ''  #: the input that is being read
        self.errors = 0
        #: The events that no written result holds yet.
        self.events: list[CameraEvent] = []
        self._said: set[str] = set()
        self._canvas = np.empty(0, np.uint8)
        self.model = landmark_model(options.model)
        self.calibration = read_calibration(options.calibration) if options.calibration else None
        self.intrinsics = Intrinsics(*options.intrinsics).checked() if options.intrinsics else None
        # It refuses what is out of range, once and not for each input.
        self.pipeline()

    def pipeline(self, **more: Any) -> Pipeline:
        """Return a new pipeline with the run's options, and more of its own."""
        options = {name: getattr(self.options, name) for name in _PIPELINE_OPTIONS}
        pipeline = Pipeline(model=self.model, **options, **more)
        pipeline.on_error = self._refuse
        return pipeline

    @contextmanager
    def following(self, topic: str = '', **more: Any) -> Iterator[Pipeline]:
        """Give a new pipeline for a video, whose open events are ended with the block, however that ends."""
        pipeline = self.pipeline(**more)
        try:
            yield pipeline
        finally:
            self.add_events(pipeline.finish(), topic)

    def add_events(self, events: list[Event], topic: str = '') -> None:
        """Keep a camera's events for the next result that is written."""
        self.events += [CameraEvent(topic, event) for event in events]

    def note(self, text: str) -> bool:
        """Say something of the current input. Returns whether it was new."""
        line = f'{self.source}: {text}' if self.source else text
        if line in self._said:
            return False
        self._said.add(line)
        say(line)
        return True

    def error(self, text: str) -> None:
        """Say that something of the current input is lost, which makes the exit status 1."""
        self.errors += self.note(text)

    def image_result(self, picture: Picture, people: list[Person], **where: Any) -> Result:
        """Return the result of an image. ``where`` is the rest of the ``Result``."""
        self._check_count(len(people), self.options.max_faces, '--max-faces')
        return Result(
            lambda: self._annotated(picture, people),
            [FoundFace(person.refined, person.features) for person in people if person.refined and person.features],
            people=people,
            image_size=(picture.shape[0], picture.shape[1]),
            **where,
        )

    def depth_result(self, pipeline: Pipeline, people: list[Person], upright: bool = False) -> Result:
        """Return the result of a pipeline's last depth frame. ``upright`` turns its drawing to suit a scan."""
        view = pipeline.locator.view
        if view is None:
            return Result(lambda: _NOTHING_SEEN)
        self._check_count(len(people), self.options.max_heads, '--max-heads')
        found = [FoundHead(person.head, person.primary, view) for person in people if person.head]
        heads = [each.head for each in found]
        return Result(lambda: draw_heads(view, heads, _numbers(people), upright), heads=found, people=people)

    def _check_count(self, found: int, limit: int, option: str) -> None:
        """Say so if a frame is full, as it may then hold more."""
        if found >= limit > 1:
            self.note(f'a frame has reached the limit of {limit}, and any more are left out; raise {option}')

    def _annotated(self, picture: Picture, people: list[Person]) -> np.ndarray:
        canvas = self._canvas_of(picture)
        if self.options.view == 'walk':
            return drawing.draw_walk(canvas, [person.face for person in people if person.face])
        return draw_people(canvas, people, _numbers(people))

    def _canvas_of(self, picture: Picture) -> np.ndarray:
        """Return a BGR copy, in the last one's memory. A new one for each 1080p frame leaves the heap full of holes."""
        if isinstance(picture, np.ndarray) and picture.shape == self._canvas.shape:
            np.copyto(self._canvas, picture)
        else:
            self._canvas = drawing.canvas_of(picture)
        return self._canvas

    def _refuse(self, face: Face, error: ValueError) -> None:
        self.error(f'face {face.id} is left out of a frame: {error}')
