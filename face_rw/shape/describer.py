"""Describes the faces of a stream, frame by frame, remembering what each has done."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable

from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.shape.features import ShapeFeatures, face_model, shape_features
from face_rw.shape.model import ShapeModel
from face_rw.shape.neutral import Neutral

COUNTS = 'blinks', 'nods', 'shakes'
#: The measures that only a followed face has.
OVER_TIME = ('speaking', *COUNTS)
# Seconds for which a lost face is remembered, and by which a stamp may step back: no less than a track survives.
_MEMORY = 3.0
# Lost faces that are remembered. This bounds them where time stands still.
_MOST_LOST = 200


class Describer:
    """Gives the features of followed faces, with each one's neutral shape and its measures over time."""

    def __init__(self, model: ShapeModel | None = None, learn_neutral: bool = True) -> None:
        self.model, self.learn_neutral = model or face_model(), learn_neutral
        self._followed: dict[int, tuple[Neutral, float]] = {}
        self._latest: dict[int, ShapeFeatures] = {}

    def describe(
        self,
        faces: Iterable[Face],
        stamp: float | None,
        camera: Intrinsics | None = None,
        on_error: Callable[[Face, ValueError], None] | None = None,
    ) -> dict[int, ShapeFeatures]:
        """Return the features of one frame's faces by their ids."""
        described = {}
        for face in faces:
            try:
                described[face.id] = shape_features(face, model=self.model)
            except ValueError as error:
                if on_error is None:
                    raise
                on_error(face, error)
        if stamp is None:
            return described
        kept = [item for item in self._followed.items() if abs(stamp - item[1][1]) <= _MEMORY]
        self._followed, self._latest = dict(kept[-len(described) - _MOST_LOST :]), described
        for face_id, features in described.items():
            neutral = self._followed.pop(face_id, (Neutral(),))[0]
            if neutral.shape is None and not self.learn_neutral:
                neutral.set(features)
            self._followed[face_id] = neutral, stamp
            features.measures.update(dict.fromkeys(OVER_TIME, math.nan))
            described[face_id] = dataclasses.replace(features, from_neutral=neutral.update(features))
        return described

    def set_neutral(self) -> list[int]:
        """Take each face of the last frame as neutral, stop learning for it, and return the ids."""
        for face_id, features in self._latest.items():
            self._followed[face_id][0].set(features)
        return list(self._latest)

    def reset(self) -> None:
        """Forget every face."""
        self._followed, self._latest = {}, {}

    def compile(self) -> None:
        """Compile the kernels now, and not at the first face."""
        shape_features(self.model.mean, model=self.model)
