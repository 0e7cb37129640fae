"""The node ``shape_features``: landmarks, contours and appearance in; shape features and behaviour out."""

from __future__ import annotations

import time
from collections import deque
from functools import partial
from typing import Any

from sensor_msgs.msg import JointState, PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from face_rw import warm_up
from face_rw.core.scheme import PARTS, POINTS
from face_rw.io.image_messages import seconds
from face_rw.ros import figures, messages, tables
from face_rw.ros.humans import ActionUnits
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.process import spin
from face_rw.ros.views import VIEW_RATE, ViewTimer
from face_rw.shape import Describer, ShapeModel
from face_rw.shape.fields import MEASURE_FIELDS

_SETTINGS = {
    'model': Setting('', 'A file from `face-rw fit-shapes`, to use in place of the shipped mean and modes.'),
    'learn_neutral': Setting(
        True, "Learn each face's neutral shape as it goes. If not, it is the first frame's until ~/set_neutral."
    ),
    'view_rate': VIEW_RATE,
}
# The tables that go with a frame's landmarks.
_COMPANIONS = *(f'parts/{part}' for part in PARTS), 'appearance'
# Messages that may queue up, and seconds for which landmarks wait for their companions.
_QUEUE, _WAIT = 1000, 0.1
_MEASURES = tuple(field.name for field in MEASURE_FIELDS)


class ShapeNode(FaceNode):
    """Describes every face of every ``landmarks`` message."""

    WARM_UPS = (warm_up.shape,)

    def __init__(self) -> None:
        super().__init__('shape_features', _SETTINGS)
        self._describer, self._model_path = Describer(), ''
        self._waiting: deque[tuple[float, Any]] = deque()
        self._queues: dict[str, deque[Any]] = {topic: deque(maxlen=_QUEUE) for topic in _COMPANIONS}
        self._table = self.output(PointCloud2, 'shape', _QUEUE)
        self._measures = self.output(JointState, 'measures', 30)
        self._markers, self._view_timer = self.output(MarkerArray, 'shape_markers', 5), ViewTimer(self)
        self._action_units = ActionUnits(self)
        self.create_service(Trigger, '~/set_neutral', self._set_neutral)
        self._companions = {
            topic: self.listen(topic, [PointCloud2], partial(self._on_companion, topic), depth=_QUEUE)
            for topic in _COMPANIONS
        }
        self._landmarks = self.listen('landmarks', [PointCloud2], self._on_landmarks, source=True, depth=_QUEUE)

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        if (path := settings['model']) != self._model_path:
            model = ShapeModel.load(path) if path else None
            if model and (model.mean.shape != (POINTS, 2) or not len(model.variances)):
                raise ValueError(f'the model must be of (68, 2) landmarks that vary; {path} is of {model.mean.shape}')
            self._describer, self._model_path = Describer(model), path
        self._describer.learn_neutral = settings['learn_neutral']

    def watch(self) -> None:
        """Follow the graph, and go on without tables that have not come."""
        super().watch()
        self._work(give_up=True)

    def could_read(self, topic: str, publishers: list[Any]) -> bool:
        """Return whether a topic is some image node's landmarks."""
        return bool(publishers) and topic.endswith('/landmarks')

    def forget(self) -> None:
        """Drop every face."""
        self._describer.reset()
        self._action_units.clear()
        for queue in (self._waiting, *self._queues.values()):
            queue.clear()

    def _on_companion(self, topic: str, message: Any) -> None:
        self._queues[topic].append(message)
        self._work()

    def _on_landmarks(self, message: Any) -> None:
        self._waiting.append((time.monotonic(), message))
        self._work(give_up=True)

    def _work(self, give_up: bool = False) -> None:
        """Describe the waiting landmarks, in order, as far as their companions are here or, to give up, overdue."""
        while self._waiting:
            arrived, landmarks = self._waiting[0]
            places = {topic: self._place(queue, landmarks.header.stamp) for topic, queue in self._queues.items()}
            lacking = any(place is None and self._companions[topic].published for topic, place in places.items())
            if lacking and not (give_up and time.monotonic() - arrived > _WAIT):
                return
            self._waiting.popleft()
            companions = {
                topic: [self._queues[topic].popleft() for _ in range(place + 1)][-1]
                for topic, place in places.items()
                if place is not None
            }
            self.guarded(self._landmarks.topic, self._describe, landmarks, companions)

    def _place(self, queue: deque[Any], stamp: Any) -> int | None:
        """Return where in a companion's queue the message for the oldest waiting landmarks is."""
        matches = [k for k, message in enumerate(queue) if message.header.stamp == stamp]
        if len(matches) > 1:
            # Some drivers give every frame one stamp. Tables whose landmarks never came are passed over.
            return matches[max(len(matches) - len(self._waiting), 0)]
        return matches[0] if matches else None

    def _describe(self, landmarks: Any, companions: dict[str, Any]) -> None:
        started, header, model = time.perf_counter(), landmarks.header, self._describer.model
        frame = tables.read_frame(landmarks, companions)
        described = self._describer.describe(
            frame.faces,
            seconds(header),
            frame.camera,
            lambda face, error: self.refuse(self._landmarks.topic, f'face {face.id}: {error}'),
        )
        if wanted(self._table):
            self._table.publish(messages.table(header, tables.shape_rows(frame, described, len(model.variances))))
        if wanted(self._measures) and (primary := frame.primary & described.keys()):
            values = [field.read(described[min(primary)]) for field in MEASURE_FIELDS]
            self._measures.publish(messages.joint_state(header, _MEASURES, values))
        listed = described.keys() & frame.names if frame.on_humans else ()
        self._action_units.publish(header, {frame.names[face]: described[face].action_units for face in listed})
        if wanted(self._markers) and self._view_timer.due(described.keys()):
            aligned = {face_id: features.aligned for face_id, features in described.items()}
            self._markers.publish(figures.shape_board(header, aligned, model.mean, frame.names))
        self.done(header, started, len(described))

    def _set_neutral(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        faces = ', '.join(map(str, self._describer.set_neutral()))
        response.success = bool(faces)
        response.message = f'set the neutral shape of face {faces}' if faces else 'no face is in view'
        return response


def main() -> None:
    """Run the node."""
    spin(ShapeNode)


if __name__ == '__main__':
    main()
