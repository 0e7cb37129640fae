"""The pipelines as ``face-rw run`` sets them up: the calls that the nodes make, for one camera's frames."""

from __future__ import annotations

import math
from argparse import Namespace
from typing import Any

import numpy as np

from face_rw.cli import say
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.core.head import Head
from face_rw.core.scheme import POINTS
from face_rw.depth.drawing import draw_heads
from face_rw.depth.locator import DepthLocator
from face_rw.fusion import FacePlacer
from face_rw.image import drawing
from face_rw.image.extractor import FaceExtractor, extract_faces
from face_rw.image.sampling import Picture
from face_rw.io.calibration import read_calibration
from face_rw.io.results import FoundFace, FoundHead, Result
from face_rw.shape import Describer, ShapeModel, face_model

_VIEWS = {'parts': drawing.draw_parts, 'walk': drawing.draw_walk}
_NOTHING_SEEN = np.zeros((240, 320, 3), np.uint8)


class Job:
    """One run's options, checked, and what it has had to say. Each thing is said once."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.source = ''  #: the input that is being read
        self.errors = 0
        self._said: set[str] = set()
        self.model = ShapeModel.load(options.model) if options.model else face_model()
        if self.model.mean.shape != (POINTS, 2) or not len(self.model.variances):
            raise ValueError(f'--model must be of (68, 2) landmarks that vary, not of {self.model.mean.shape}')
        self.calibration = read_calibration(options.calibration) if options.calibration else None
        self.intrinsics = Intrinsics(*options.intrinsics).checked() if options.intrinsics else None
        # They refuse what is out of range, once and not for each input.
        self.extractor(), self.locator()

    def extractor(self) -> FaceExtractor:
        """Return a new follower of faces."""
        own = self.options
        return FaceExtractor(own.max_faces, own.min_face_size, own.min_confidence, own.smoothing, own.walk)

    def locator(self, first_id: int = 1) -> DepthLocator:
        """Return a new follower of heads."""
        own = self.options
        return DepthLocator(own.max_heads, own.min_confidence, own.radius_divisor, first_id, own.networks)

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

    def check_count(self, found: int, limit: int, option: str) -> None:
        """Say so if a frame is full, as it may then hold more."""
        if found >= limit > 1:
            self.note(f'a frame has reached the limit of {limit}, and any more are left out; raise {option}')


class ImageStream:
    """The frames of one colour or infrared camera, or one still."""

    def __init__(self, job: Job) -> None:
        self._job, self._extractor = job, job.extractor()
        self._describer = Describer(job.model, job.options.learn_neutral)
        self.placer = FacePlacer()
        self._canvas = np.empty(0, np.uint8)

    def process(self, picture: Picture, stamp: float | None, camera: Intrinsics | None, **where: Any) -> Result:
        """Return what a frame holds. A still has no stamp, and ``where`` is the rest of the ``Result``."""
        own = self._job.options
        if stamp is None:
            faces = extract_faces(picture, own.max_faces, own.min_face_size, own.min_confidence, own.walk)
        else:
            faces = self._extractor.process(picture, stamp)
        self._job.check_count(len(faces), own.max_faces, '--max-faces')
        placed = self.placer.place(faces, picture.shape, stamp or 0.0, camera)
        features = self._describer.describe(faces, stamp, camera, self._refuse)
        return Result(
            lambda: _VIEWS[own.view](self._canvas_of(picture), faces),
            [FoundFace(each, features[each.face.id]) for each in placed if each.face.id in features],
            image_size=(picture.shape[0], picture.shape[1]),
            stamp=stamp,
            **where,
        )

    def _canvas_of(self, picture: Picture) -> np.ndarray:
        """Return a BGR copy, in the last one's memory. A new one for each 1080p frame leaves the heap full of holes."""
        if isinstance(picture, np.ndarray) and picture.shape == self._canvas.shape:
            np.copyto(self._canvas, picture)
        else:
            self._canvas = drawing.canvas_of(picture)
        return self._canvas

    def _refuse(self, face: Face, error: ValueError) -> None:
        self._job.error(f'face {face.id} is left out of a frame: {error}')


def result_of_heads(
    job: Job, locator: DepthLocator, heads: list[Head], primary: int | None = None, upright: bool = False, **where: Any
) -> Result:
    """Return the result of a locator's last frame. ``primary`` is a head's id: by default, the nearest one's."""
    view = locator.view
    if view is None:
        return Result(lambda: _NOTHING_SEEN, **where)
    job.check_count(len(heads), job.options.max_heads, '--max-heads')
    if primary is None and heads:
        ranges = {head.id: math.dist(next(p for p in head.points if p is not None), view.origin) for head in heads}
        primary = min(ranges, key=ranges.__getitem__)
    found = [FoundHead(head, head.id == primary, view) for head in heads]
    return Result(lambda: draw_heads(view, heads, upright), heads=found, **where)
