"""The node ``shape_features``: landmarks and contours in; Procrustes features and named measures out."""

from __future__ import annotations

import time
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState, PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from face_rw.core.scheme import PARTS, POINTS
from face_rw.io.image_messages import seconds
from face_rw.ros import messages, tables
from face_rw.ros.node import FaceNode, spin, wanted
from face_rw.shape import Neutral, ShapeFeatures, ShapeModel, face_model, shape_features
from face_rw.tracking.tracker import PATIENCE

# Messages that may queue up, and seconds for which landmarks wait for their parts.
_QUEUE, _WAIT = 1000, 0.1
# The runs of landmarks that are drawn as lines.
_LINES = np.concatenate(
    [
        np.c_[run[:-1], run[1:]].ravel()
        for run in (
            np.r_[0:17],
            np.r_[17:22],
            np.r_[22:27],
            np.r_[27:31],
            np.r_[31:36],
            np.r_[36:42, 36],
            np.r_[42:48, 42],
            np.r_[48:60, 48],
            np.r_[60:68, 60],
        )
    ]
)


def _key(message: PointCloud2) -> tuple[int, int]:
    return message.header.stamp.sec, message.header.stamp.nanosec


class ShapeNode(FaceNode):
    """Describes every face of every ``landmarks`` message."""

    def __init__(self) -> None:
        super().__init__('shape_features')
        self.setting('model', '', 'A file from `face-rw fit-shapes`, to use in place of the shipped mean and modes.')
        self.setting(
            'learn_neutral',
            True,
            "Learn each face's neutral shape as it goes. If not, it is the first frame's until ~/set_neutral.",
        )
        self._model, self._model_path = face_model(), ''
        self._waiting: deque[tuple[float, PointCloud2]] = deque()
        self._parts: dict[str, deque[PointCloud2]] = {part: deque(maxlen=_QUEUE) for part in PARTS}
        self._neutrals: dict[int, tuple[Neutral, float]] = {}
        self._latest: dict[int, ShapeFeatures] = {}
        self._stamp = -np.inf
        self._table = self.create_publisher(PointCloud2, 'shape', _QUEUE)
        self._markers = self.create_publisher(MarkerArray, 'shape_markers', 5)
        self._measures = self.create_publisher(JointState, 'measures', 30)
        self.create_service(Trigger, '~/set_neutral', self._set_neutral)
        self._part_inputs = {
            part: self.listen(f'parts/{part}', [PointCloud2], partial(self._on_part, part), depth=_QUEUE)
            for part in PARTS
        }
        self._landmarks = self.listen('landmarks', [PointCloud2], self._on_landmarks, source=True, depth=_QUEUE)
        self.start(lambda: shape_features(self._model.mean))

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        model = self._model
        if settings['model'] != self._model_path:
            model = ShapeModel.load(settings['model']) if settings['model'] else face_model()
            if model.mean.shape != (POINTS, 2) or not len(model.variances):
                raise ValueError(
                    f'the model must be of (68, 2) landmarks that vary; {settings["model"]} is of {model.mean.shape}'
                )
            self._neutrals.clear()
        self._model, self._model_path = model, settings['model']

    def watch(self) -> None:
        """Follow the graph, and go on without parts that have not come."""
        super().watch()
        self._work()

    def forget(self) -> None:
        """Drop every face."""
        self._neutrals, self._latest = {}, {}
        for queue in (self._waiting, *self._parts.values()):
            queue.clear()

    def _on_part(self, part: str, message: PointCloud2) -> None:
        self._parts[part].append(message)
        self._work()

    def _on_landmarks(self, message: PointCloud2) -> None:
        self._waiting.append((time.monotonic(), message))
        self._work()

    def _work(self) -> None:
        """Describe the waiting landmarks, in order, as far as their parts are here or overdue."""
        while self._waiting:
            arrived, landmarks = self._waiting[0]
            places = {part: self._place(queue, _key(landmarks)) for part, queue in self._parts.items()}
            if time.monotonic() - arrived < _WAIT and any(
                place is None and self._part_inputs[part].published for part, place in places.items()
            ):
                return
            self._waiting.popleft()
            parts = {
                part: [self._parts[part].popleft() for _ in range(place + 1)][-1]
                for part, place in places.items()
                if place is not None
            }
            self.guarded(self._landmarks.topic, self._describe, landmarks, parts)

    def _place(self, queue: deque[PointCloud2], key: tuple[int, int]) -> int | None:
        """Return where in a part's queue the message for the oldest waiting landmarks is."""
        matches = [k for k, message in enumerate(queue) if _key(message) == key]
        if len(matches) > 1:
            # Some drivers give every frame one stamp. Parts whose landmarks never came are passed over.
            return matches[max(len(matches) - len(self._waiting), 0)]
        return matches[0] if matches else None

    def _describe(self, landmarks: PointCloud2, parts: dict[str, PointCloud2]) -> None:
        started, header, stamp = time.perf_counter(), landmarks.header, seconds(landmarks.header)
        faces = tables.faces_of(landmarks, parts)
        if stamp < self._stamp:
            self._neutrals.clear()
        self._stamp, self._latest, rows, main = stamp, {}, [], None
        for face, primary in faces:
            try:
                features = self._latest[face.id] = shape_features(face, model=self._model)
            except ValueError as error:
                self.refuse(self._landmarks.topic, f'face {face.id}: {error}')
                continue
            neutral = self._neutrals.get(face.id, (Neutral(),))[0]
            if neutral.shape is None and not self.settings['learn_neutral']:
                neutral.set(features)
            self._neutrals[face.id] = neutral, stamp
            rows.append(tables.shape_row(face, primary, features, neutral.update(features)))
            main = features if primary else main
        # The image node keeps a lost face's id for a while, and so is its neutral shape kept. The count bounds it where
        # time stands still.
        self._neutrals = dict(
            [item for item in self._neutrals.items() if stamp - item[1][1] <= PATIENCE][-len(faces) - 200 :]
        )
        if wanted(self._table):
            messages.publish_table(self._table, header, np.array(rows, tables.shape_type(len(self._model.variances))))
        if main and wanted(self._measures):
            self._measures.publish(
                JointState(header=header, name=list(main.measures), position=list(main.measures.values()))
            )
        if wanted(self._markers):
            self._markers.publish(self._figure(header))
        self.done(header, started, len(rows))

    def _figure(self, header: Any) -> MarkerArray:
        """Return each aligned shape over the mean, side by side on a board half a metre before the camera."""
        markers = messages.Markers(header)
        for place, (face_id, features) in enumerate(self._latest.items()):
            for name, shape, colour in (
                ('mean', self._model.mean, (160, 160, 160)),
                ('aligned', features.aligned, (0, 0, 255)),
            ):
                points = np.c_[0.4 * shape[_LINES], np.zeros(len(_LINES))] + [-0.2 + 0.18 * place, 0.22, 0.5]
                markers.add(name, face_id, Marker.LINE_LIST, points, 0.0015, colour)
        return markers.message

    def _set_neutral(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        faces = [face_id for face_id in self._latest if face_id in self._neutrals]
        for face_id in faces:
            self._neutrals[face_id][0].set(self._latest[face_id])
        response.success = bool(faces)
        response.message = (
            f'set the neutral shape of face {", ".join(map(str, faces))}' if faces else 'no face is in view'
        )
        return response


def main() -> None:
    """Run the node."""
    spin(ShapeNode)


if __name__ == '__main__':
    main()
