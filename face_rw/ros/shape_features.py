"""The node ``shape_features``: landmarks, contours and appearance in; shape features and behaviour out."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from sensor_msgs.msg import JointState, PointCloud2
from std_srvs.srv import Trigger

from face_rw import warm_up
from face_rw.behaviour.attention import ATTENTION_ANGLE
from face_rw.behaviour.events import Event
from face_rw.io.image_messages import seconds
from face_rw.pipeline import landmark_model
from face_rw.ros import figures, messages, tables
from face_rw.ros.cdr import Header
from face_rw.ros.gathering import COMPANIONS, QUEUE, Gatherer
from face_rw.ros.humans import ActionUnits
from face_rw.ros.image_landmarks import ImageLandmarks, ProcessedImage
from face_rw.ros.inputs import Input
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.process import spin
from face_rw.ros.views import FACES_BANDWIDTH, SLOW_BANDWIDTH, VIEW_RATE, MarkerView, PictureView
from face_rw.shape import Describer, ShapeFeatures
from face_rw.shape.fields import MEASURE_FIELDS
from face_rw.view import board
from face_rw.view.identity import Numbering

_SETTINGS = {
    'model': Setting('', 'A file from `face-rw fit-shapes`, to use in place of the shipped mean and modes.'),
    'learn_neutral': Setting(
        True, "Learn each face's neutral shape as it goes. If not, it is the first frame's until ~/set_neutral."
    ),
    'attention_angle': Setting(
        ATTENTION_ANGLE, 'Radians from the camera within which a face must look for its attention to begin.', 0.01, 1.57
    ),
    'view_rate': VIEW_RATE,
}
_MEASURES = tuple(field.name for field in MEASURE_FIELDS)
# Seconds between the empty shape boards that are sent while no frame comes.
_IDLE = 2.0


class ShapeNode(FaceNode):
    """Describes every face of every frame: from a joined image node's pipeline, or else from the tables."""

    WARM_UPS = warm_up.shape, warm_up.drawing

    def __init__(self) -> None:
        super().__init__('shape_features', _SETTINGS)
        self._model_path = self._frame_id = ''
        self._numbering = Numbering()
        self._table = self.output(PointCloud2, 'shape', QUEUE)
        self._measures = self.output(JointState, 'measures', 30)
        self._blendshapes = self.output(JointState, 'blendshapes', 30)
        self._events = self.output(PointCloud2, 'events', QUEUE)
        self._markers = MarkerView(self, 'shape_markers', SLOW_BANDWIDTH)
        self._board = PictureView(self, 'shape_board', FACES_BANDWIDTH)
        self._action_units = ActionUnits(self)
        self.create_service(Trigger, '~/set_neutral', self._set_neutral)
        self._gatherer = Gatherer(lambda topic: self._companions[topic].published, self._on_tables)
        self._companions = {
            topic: self.listen(topic, [PointCloud2], partial(self._gatherer.add_companion, topic), depth=QUEUE)
            for topic in COMPANIONS
        }
        self._landmarks = self.listen(
            'landmarks', [PointCloud2], self._gatherer.add_landmarks, source=True, depth=QUEUE
        )

    def join(self, neighbours: list[FaceNode]) -> None:
        """Share the pipeline of an image node whose tables this node would read."""
        inputs = {'landmarks': self._landmarks, **self._companions}
        for image in neighbours:
            if isinstance(image, ImageLandmarks) and all(image.publishes(*each) for each in inputs.items()):
                self.pipeline = image.pipeline
                self.joined = image.has_shape_node = True
                image.followers.append(partial(self.guarded, self._landmarks.topic, self._on_image))
        self.pipeline.on_error = self.refuse_face

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        if settings['model'] != self._model_path:
            describer = Describer(landmark_model(settings['model']))
            self._end_events()
            self.pipeline.describer = describer
            self._model_path = settings['model']
        self.pipeline.describer.learn_neutral = settings['learn_neutral']
        self.pipeline.describer.attention_angle = settings['attention_angle']

    def unneeded_inputs(self) -> list[Input]:
        """Return all of them while the pipeline describes the faces as it finds them."""
        return self.inputs if self.pipeline.describes else []

    def watch(self) -> None:
        """Follow the graph, and go on without tables that have not come."""
        self.pipeline.describes = self.comes_from_neighbour(self._landmarks)
        super().watch()
        self._gatherer.release(give_up=True)
        # Beside a depth camera alone, a viewer's panel would otherwise show that no image has come.
        idle = time.monotonic() - max(self.health.last_message, self._board.timer.drawn_at)
        if idle > _IDLE and self._board.due(()):
            self._board.publish(self._header_now(), board.draw_board([], {}))

    def could_read(self, topic: str, publishers: list[Any]) -> bool:
        """Return whether a topic is some image node's landmarks."""
        return bool(publishers) and topic.endswith('/landmarks')

    def pause(self) -> None:
        """Stop describing."""
        self.pipeline.describes = False
        super().pause()

    def forget(self) -> None:
        """Drop every face."""
        self._end_events()
        self.pipeline.describer.reset()
        self._action_units.clear()
        self._gatherer.clear()

    def _end_events(self) -> None:
        self._publish_events(self._header_now(), self.pipeline.describer.finish())

    def _header_now(self) -> Header:
        return Header(self.get_clock().now().to_msg(), self._frame_id)

    def _publish_events(self, header: Any, events: list[Event]) -> None:
        # Empty tables would push the events out of a slow subscriber's queue.
        if events and wanted(self._events):
            self._events.publish(messages.table(header, tables.event_rows(events)))

    def _on_image(self, image: ProcessedImage) -> None:
        if not self.pipeline.describes:
            return
        started = time.perf_counter()
        self.health.last_message = time.monotonic()
        faces = [each.face for each in image.placed]
        primary = {person.id for person in image.people if person.primary}
        frame = tables.FaceFrame(faces, primary, image.camera, image.names, image.on_humans, image.numbers)
        described = {person.id: person.features for person in image.people if person.features}
        self._publish(image.header, frame, described, started)

    def _on_tables(self, landmarks: Any, companions: dict[str, Any]) -> None:
        def describe() -> None:
            started = time.perf_counter()
            frame = tables.read_frame(landmarks, companions)
            described = self.pipeline.describe(frame.faces, seconds(landmarks.header), frame.camera)
            self._publish(landmarks.header, frame, described, started)

        self.guarded(self._landmarks.topic, describe)

    def _publish(
        self, header: Any, frame: tables.FaceFrame, described: dict[int, ShapeFeatures], started: float
    ) -> None:
        self._frame_id = header.frame_id
        self._publish_events(header, self.pipeline.events)
        model = self.pipeline.describer.model
        if wanted(self._table):
            self._table.publish(messages.table(header, tables.shape_rows(frame, described, len(model.variances))))
        if primary := frame.primary & described.keys():
            self._publish_primary(header, described[min(primary)])
        listed = described.keys() & frame.names if frame.on_humans else ()
        self._action_units.publish(header, {frame.names[face]: described[face].action_units for face in listed})
        self._show(header, described, frame.numbers)
        self.done(header, started, len(described))

    def _show(self, header: Any, described: dict[int, ShapeFeatures], numbers: dict[int, int]) -> None:
        if not numbers.keys() >= described.keys():
            numbers = self._numbering.assign(described, time.monotonic())
        mean = self.pipeline.describer.model.mean
        if self._board.due(described):
            self._board.publish(header, board.draw_board(board.cells(described, mean), numbers))
        if self._markers.due(described):
            self._markers.publish(figures.shape_board(header, board.cells(described, mean), numbers))

    def _publish_primary(self, header: Any, features: ShapeFeatures) -> None:
        if wanted(self._measures):
            values = [field.read(features) for field in MEASURE_FIELDS]
            self._measures.publish(messages.joint_state(header, _MEASURES, values))
        if wanted(self._blendshapes):
            weights = features.blendshapes
            self._blendshapes.publish(messages.joint_state(header, weights.keys(), weights.values()))

    def _set_neutral(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        faces = ', '.join(map(str, self.pipeline.describer.set_neutral()))
        response.success = bool(faces)
        response.message = f'set the neutral shape of face {faces}' if faces else 'no face is in view'
        return response


def main() -> None:
    """Run the node."""
    spin(ShapeNode)


if __name__ == '__main__':
    main()
