"""Describes the faces of a stream, frame by frame, remembering what each has done."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from face_rw.behaviour.blinks import Blinks
from face_rw.behaviour.gestures import Gestures
from face_rw.behaviour.speaking import Speaking
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Appearance, Face, Part
from face_rw.core.lens import Lens
from face_rw.core.scheme import CONTOUR_SIZES, EXPRESSIONS, POINTS
from face_rw.shape.features import ShapeFeatures, face_model, shape_features
from face_rw.shape.model import ShapeModel
from face_rw.shape.neutral import Neutral
from face_rw.tracking.clock import Clock

COUNTS = 'blinks', 'nods', 'shakes'
#: The measures that only a followed face has.
OVER_TIME = ('speaking', *COUNTS)
# Seconds for which a lost face is remembered: longer than its track waits for it.
_MEMORY = 3.0
# Lost faces that are remembered, however fast ids come and go.
_MOST_LOST = 200
# The height over the width of a usual open eye.
_OPEN_EYE = 0.3
#: A camera with a lens, which uses every kernel of cameras.
WEBCAM = Intrinsics(500, 500, 320, 240, Lens('plumb_bob', [-0.1]))


def average_face() -> Face:
    """Return a face that has every field, and so uses every kernel."""
    parts = {name: Part(np.zeros((size, 2)), 1.0) for name, size in CONTOUR_SIZES.items()}
    appearance = Appearance(np.eye(3), np.zeros(len(EXPRESSIONS)), np.zeros((2, 3)), np.zeros(2))
    return Face(0, 1.0, face_model().mean * 400 + 200, np.ones(POINTS), np.zeros((2, 2)), parts, appearance)


def _closure(features: ShapeFeatures) -> float:
    """Return the closure of the more open eye in view, so that a wink is no blink; NaN if both are hidden.

    The lids' points show a half-closed eye better than ``Appearance.eye_closure`` does.
    """
    eyes = features.measures['right_eye_openness'], features.measures['left_eye_openness']
    return 1 - max((value for value in eyes if not math.isnan(value)), default=math.nan) / _OPEN_EYE


class _Followed:
    """What is remembered of one face."""

    def __init__(self) -> None:
        self.neutral, self.seen = Neutral(), -math.inf
        self._speaking, self._blinks, self._gestures = Speaking(), Blinks(), Gestures()

    def update(self, features: ShapeFeatures, now: float) -> None:
        """Add what takes time to see to a frame's features."""
        self.seen, measures = now, features.measures
        features.from_neutral[:] = self.neutral.update(features, now)
        measures['speaking'] = self._speaking.update(features.mouth_height, now, features.pose.scale)
        measures['blinks'] = self._blinks.update(_closure(features), now)
        measures['nods'], measures['shakes'] = self._gestures.update(features.pose.rotation, now)


class Describer:
    """Gives the features of followed faces, with each one's neutral shape and its measures over time.

    Use one for each video or camera. To ``shape_features`` it adds ``from_neutral`` and, among the measures,
    ``speaking`` (0 to 1) and the counts ``blinks``, ``nods`` and ``shakes`` since the face appeared.

    Parameters
    ----------
    model
        Replaces the shipped mean and modes.
    learn_neutral
        If false, a face's first frame is its neutral shape until ``set_neutral``.

    Examples
    --------
    >>> face = Face(7, 1.0, face_model().mean * 400 + 200, np.ones(68), np.full((2, 2), np.nan), {})
    >>> Describer().describe([face], stamp=0.0)[7].measures['blinks']
    0
    """

    def __init__(self, model: ShapeModel | None = None, learn_neutral: bool = True) -> None:
        self.model, self.learn_neutral = model or face_model(), learn_neutral
        self._clock = Clock()
        self._followed: dict[int, _Followed] = {}
        self._latest: dict[int, ShapeFeatures] = {}

    def describe(
        self,
        faces: Iterable[Face],
        stamp: float | None,
        camera: Intrinsics | None = None,
        on_error: Callable[[Face, ValueError], None] | None = None,
    ) -> dict[int, ShapeFeatures]:
        """Return the features of one frame's faces by their ids. Call it for every frame, with faces or without.

        Parameters
        ----------
        faces
            As an extractor gave them.
        stamp
            The frame's time in seconds; None for a still, of which nothing is remembered.
        camera
            As for ``shape_features``.
        on_error
            Is told of a face that cannot be described, which is then left out. Without it the error is raised.
        """
        if stamp is not None:
            self._advance(stamp)
        described = {}
        for face in faces:
            try:
                described[face.id] = features = shape_features(face, model=self.model, camera=camera)
            except ValueError as error:
                if on_error is None:
                    raise
                on_error(face, error)
                continue
            if stamp is not None:
                self._follow(face.id, features)
        return described

    def _advance(self, stamp: float) -> None:
        if self._clock.advance(stamp):
            self._followed = {}
        # A face of the last frame is kept however slow the camera, since its id says that it is the same.
        kept = [
            (face_id, followed)
            for face_id, followed in self._followed.items()
            if face_id in self._latest or self._clock.now - followed.seen <= _MEMORY
        ]
        self._followed, self._latest = dict(kept[-len(self._latest) - _MOST_LOST :]), {}

    def _follow(self, face_id: int, features: ShapeFeatures) -> None:
        # Put last, so that the faces lost longest come first.
        self._followed[face_id] = followed = self._followed.pop(face_id, None) or _Followed()
        if followed.neutral.shape is None and not self.learn_neutral:
            followed.neutral.set(features)
        followed.update(features, self._clock.now)
        self._latest[face_id] = features

    def set_neutral(self) -> list[int]:
        """Take each face of the last frame as neutral, stop learning for it, and return the ids."""
        for face_id, features in self._latest.items():
            self._followed[face_id].neutral.set(features)
        return list(self._latest)

    def reset(self) -> None:
        """Forget every face."""
        self._followed, self._latest = {}, {}
        self._clock.reset()

    def compile(self) -> None:
        """Compile the kernels now, and not at the first face."""
        shape_features(average_face(), model=self.model, camera=WEBCAM)
