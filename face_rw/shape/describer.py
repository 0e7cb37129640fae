"""Describes the faces of a stream, frame by frame, with what each does over time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from face_rw.behaviour.attention import ATTENTION_ANGLE
from face_rw.behaviour.events import Event
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Appearance, Face, Part
from face_rw.core.lens import Lens
from face_rw.core.scheme import CONTOUR_SIZES, EXPRESSIONS, POINTS
from face_rw.shape.features import ShapeFeatures, face_model, shape_features
from face_rw.shape.model import ShapeModel
from face_rw.shape.neutral import Neutral
from face_rw.shape.signals import Signals
from face_rw.tracking.clock import Clock

# Seconds for which a lost face is remembered: longer than its track waits for it.
_MEMORY = 3.0
# Lost faces that are remembered, however fast ids come and go.
_MAX_LOST = 200
# While the speaker speaks, another face takes over only if its share of recent speech is this much larger.
_SPEAKER_MARGIN = 0.2
#: A camera with a lens, which uses every kernel of cameras.
WEBCAM = Intrinsics(500, 500, 320, 240, Lens('plumb_bob', [-0.1]))


def average_face() -> Face:
    """Return a face that has every field, and so uses every kernel."""
    parts = {name: Part(np.zeros((size, 2)), 1.0) for name, size in CONTOUR_SIZES.items()}
    appearance = Appearance(np.eye(3), np.zeros(len(EXPRESSIONS)), np.zeros((2, 3)), np.zeros(2))
    return Face(0, 1.0, face_model().mean * 400 + 200, np.ones(POINTS), np.zeros((2, 2)), parts, appearance)


class _Followed(NamedTuple):
    """What is remembered of one face."""

    neutral: Neutral
    signals: Signals


class Describer:
    """Gives the features of followed faces, with each one's neutral shape, its measures over time and its events.

    Use one for each video or camera. To ``shape_features`` it adds ``from_neutral`` and these measures: ``speaking``
    (0 to 1), the counts ``blinks``, ``nods`` and ``shakes`` since the face appeared, and ``attention`` and
    ``speaker`` (0 or 1).

    Parameters
    ----------
    model
        Replaces the shipped mean and modes.
    learn_neutral
        If false, a face's first frame is its neutral shape until ``set_neutral``.
    attention_angle
        Radians from the camera within which a face must look for its ``attention`` to begin.

    Attributes
    ----------
    events
        The events that began or ended in the last call of ``describe``.

    Examples
    --------
    >>> face = Face(7, 1.0, face_model().mean * 400 + 200, np.ones(68), np.full((2, 2), np.nan), {})
    >>> describer = Describer()
    >>> describer.describe([face], stamp=2.0)[7].measures['blinks']
    0
    >>> describer.events
    [Event(kind='present', face_id=7, start=2.0, end=nan, amplitude=1.0)]
    """

    def __init__(
        self, model: ShapeModel | None = None, learn_neutral: bool = True, attention_angle: float = ATTENTION_ANGLE
    ) -> None:
        self.model = model or face_model()
        self.learn_neutral = learn_neutral
        self.attention_angle = attention_angle
        self.events: list[Event] = []
        self._clock = Clock()
        self._followed: dict[int, _Followed] = {}
        self._latest: dict[int, ShapeFeatures] = {}
        self._speaker: int | None = None

    @property
    def attention_angle(self) -> float:
        """The half-angle of the cone of attention in radians. It may be changed between frames."""
        return self._attention_angle

    @attention_angle.setter
    def attention_angle(self, angle: float) -> None:
        if not 0 < angle <= math.pi / 2:
            raise ValueError(f'attention_angle is in radians, above 0 and at most 1.57, not {angle}')
        self._attention_angle = angle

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
            The frame's time in seconds; None for a still, of which nothing is remembered and which has no events.
        camera
            As for ``shape_features``.
        on_error
            Is told of a face that cannot be described, which is then left out. Without it the error is raised.
        """
        self.events = []
        described, faces_by_id = {}, {}
        for face in faces:
            try:
                described[face.id] = shape_features(face, model=self.model, camera=camera)
                faces_by_id[face.id] = face
            except ValueError as error:
                if on_error is None:
                    raise
                on_error(face, error)
        if stamp is not None:
            self._advance(stamp, described)
            for face_id, features in described.items():
                self._follow(faces_by_id[face_id], features, stamp)
            self._choose_speaker()
        return described

    def _advance(self, stamp: float, described: dict[int, ShapeFeatures]) -> None:
        """Move on to a frame: end what the faces that it lacks were doing, and forget those lost for long."""
        if self._clock.advance(stamp):
            self.events += self.finish()
            self._followed = {}
        now = self._clock.now
        excess = len(self._followed) - len(self._latest) - _MAX_LOST
        for rank, (face_id, (_, signals)) in enumerate(list(self._followed.items())):
            # A face of the last frame is kept however slow the camera, since its id says that it is the same.
            if face_id not in self._latest and (now - signals.seen > _MEMORY or rank < excess):
                self.events += self._followed.pop(face_id).signals.finish()
            elif face_id not in described:
                self.events += signals.miss(now)
        self._latest = described.copy()

    def _follow(self, face: Face, features: ShapeFeatures, stamp: float) -> None:
        # Put last, so that the faces lost longest come first.
        followed = self._followed.pop(face.id, None) or _Followed(Neutral(), Signals(face.id))
        self._followed[face.id] = followed
        neutral, signals = followed
        self.events += signals.update(face, features, self._clock.now, stamp, self._attention_angle)
        if neutral.shape is None and not self.learn_neutral:
            neutral.set(features)
        features.from_neutral[:] = neutral.update(features, self._clock.now)

    def _choose_speaker(self) -> None:
        """Of the faces that speak, mark the one that has spoken most of late."""
        speaker, best = None, -math.inf
        for face_id, features in self._latest.items():
            if features.measures['speaking'] > 0.5:
                score = self._followed[face_id].signals.talk + (_SPEAKER_MARGIN if face_id == self._speaker else 0)
                if score > best:
                    speaker, best = face_id, score
        if speaker is not None:
            self._speaker = speaker
            self._latest[speaker].measures['speaker'] = 1

    def finish(self) -> list[Event]:
        """End the events that are under way and return them. Call it at a clip's end, and before ``reset``."""
        return [event for followed in self._followed.values() for event in followed.signals.finish()]

    def set_neutral(self) -> list[int]:
        """Take each face of the last frame as neutral, stop learning for it, and return the ids."""
        for face_id, features in self._latest.items():
            self._followed[face_id].neutral.set(features)
        return list(self._latest)

    def reset(self) -> None:
        """Forget every face."""
        self.events = []
        self._followed = {}
        self._latest = {}
        self._speaker = None
        self._clock.reset()

    def compile(self) -> None:
        """Compile the kernels now, and not at the first face."""
        describer = Describer(self.model)
        for stamp in (0.0, 0.1):
            describer.describe([average_face()], stamp, WEBCAM)
