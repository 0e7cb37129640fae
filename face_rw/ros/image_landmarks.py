"""The node ``image_landmarks``: camera images in; landmarks, contours, head poses and gaze out."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

from face_rw import warm_up
from face_rw.core.camera import Intrinsics
from face_rw.core.face import label_image
from face_rw.core.scheme import NOSE_TIP
from face_rw.fusion import RANGES, PlacedFace
from face_rw.image import drawing
from face_rw.image.sampling import Picture
from face_rw.io.cloud_messages import columns
from face_rw.io.image_messages import picture_of, seconds
from face_rw.io.point_tables import POINT_TOPICS, joined, point_rows
from face_rw.person import Person
from face_rw.ros import figures, messages, tables
from face_rw.ros.calibration import Calibration
from face_rw.ros.frames import Frames
from face_rw.ros.humans import ID_PREFIX, Humans, id_prefix
from face_rw.ros.inputs import Input
from face_rw.ros.meshes import Meshes
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.portraits import FaceSubject
from face_rw.ros.process import spin
from face_rw.ros.scenery import Sensor
from face_rw.ros.views import FACES_BANDWIDTH, VIEW_RATE, VIEW_SIZE, MarkerView, PictureView, view_step
from face_rw.tracking.ids import string_id
from face_rw.view.identity import Numbering
from face_rw.view.overlay import draw_people
from face_rw.view.solids import Solids

_EXTRACTOR_SETTINGS = {
    'quality': Setting('fast', "'fast', or 'exact', which reads each frame as a still is read."),
    'max_faces': Setting(16, 'The most faces given for a frame; the largest are kept.', 1, 100),
    'min_face_size': Setting(40, 'The width in pixels of the smallest face to look for.', 16, 2000),
    'min_confidence': Setting(0.9, 'The confidence that a new face needs.', 0.05, 0.999),
    'smoothing': Setting(1.0, 'Scales the size of the moves that are taken for noise; 0 turns smoothing off.', 0, 10),
}
_SETTINGS = _EXTRACTOR_SETTINGS | {
    'view': Setting(
        'parts', "What image_annotated shows: 'parts', or 'walk' for seeds (red) and reached pixels (blue)."
    ),
    'view_rate': VIEW_RATE,
    'view_size': VIEW_SIZE,
    'compressed': Setting(False, 'Take <image>/compressed even where the raw topic has a publisher.'),
    'publish_humans': Setting(True, 'Publish /humans/faces (where hri_msgs is installed) and the face frames.'),
    'id_prefix': ID_PREFIX,
}


class ProcessedImage(NamedTuple):
    """A frame and its people, as the image node hands them to the nodes that have joined it."""

    header: Any
    picture: Picture
    camera: Intrinsics | None  #: None where it is not calibrated
    people: list[Person]
    names: dict[int, str]  #: each face's string id
    on_humans: bool
    numbers: dict[int, int]  #: each face's number in the views

    @property
    def placed(self) -> list[PlacedFace]:
        """The faces in space."""
        return [person.placed for person in self.people if person.placed]


class ImageLandmarks(FaceNode):
    """Finds the faces of one camera."""

    WARM_UPS = warm_up.finding, warm_up.image, warm_up.drawing, warm_up.placing, warm_up.shape, warm_up.mesh

    def __init__(self) -> None:
        super().__init__('image_landmarks', _SETTINGS)
        self._prefix = id_prefix(self)
        self._frames = Frames(self)
        self._humans = Humans(self)
        self._solids = Solids()
        #: A joined depth node shares it.
        self.numbering = Numbering()
        #: Each is called with every frame, on this node's thread.
        self.followers: list[Callable[[ProcessedImage], None]] = []
        #: Whether a shape node shares the pipeline, and so decides when it describes the faces.
        self.has_shape_node = False
        self.pipeline.on_error = self.refuse_face
        self._meshes = Meshes(self)
        self._appearance = self.output(PointCloud2, 'appearance', 30)
        # The landmarks go last, so that whoever has them has the other tables too.
        self._tables = {topic: self.output(PointCloud2, topic, 30) for topic in reversed(POINT_TOPICS)}
        self._head_pose = self.output(PoseStamped, 'head_pose', 10)
        self._labels = self.output(Image, 'labels', 2)
        self._overlay = PictureView(self, 'image_annotated')
        self._markers = MarkerView(self, 'markers', FACES_BANDWIDTH)
        self._image = self.listen('image', [Image, CompressedImage], self._on_image, source=True, suffix='/compressed')
        self._calibration = Calibration(self, 'camera_info', self._image)
        self.ranges = self.listen('face_ranges', [PointCloud2], self._on_ranges, depth=10)

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        if settings['view'] not in ('parts', 'walk'):
            raise ValueError(f"view must be 'parts' or 'walk', not {settings['view']!r}")
        if settings['quality'] not in ('fast', 'exact'):
            raise ValueError(f"quality must be 'fast' or 'exact', not {settings['quality']!r}")
        for name in _EXTRACTOR_SETTINGS:
            setattr(self.pipeline.extractor, name, settings[name])
        self._image.prefer_compressed = settings['compressed']

    def publishes(self, topic: str, reader: Input) -> bool:
        """Return whether another node's input reads one of this node's topics, whatever the remappings."""
        return self.resolve_topic_name(topic) == reader.topic

    def unneeded_inputs(self) -> list[Input]:
        """Return ``face_ranges`` while the depth node measures in this node's own pipeline."""
        return [self.ranges] if self.comes_from_neighbour(self.ranges) else []

    def watch(self) -> None:
        """Follow the graph."""
        super().watch()
        self._humans.watch(self.settings['publish_humans'])
        if self._calibration.overdue:
            self._say_assumed(f'No camera_info has arrived on {self._calibration.topic}')

    def forget(self) -> None:
        """Drop every face."""
        self.pipeline.forget_faces()
        self._humans.clear()

    def _on_ranges(self, message: Any) -> None:
        self.pipeline.add_ranges(columns(message, *RANGES.names or ()))

    def _say_assumed(self, cause: str) -> None:
        if self.due(cause, math.inf):
            self.get_logger().info(f'{cause}, so x, y and z assume a 60° field of view and a head of average size.')

    def _camera(self, shape: tuple[int, ...]) -> Intrinsics | None:
        try:
            return self._calibration.intrinsics(shape)
        except ValueError as error:
            self._say_assumed(str(error))
            return None

    def _on_image(self, message: Any) -> None:
        started = time.perf_counter()
        header = message.header
        picture = picture_of(message)
        camera = self._camera(picture.shape)
        if not self.has_shape_node:
            # The mesh takes its expression from the features, and the views show them.
            self.pipeline.describes = self._meshes.wanted or self._overlay.wanted or self._markers.wanted
        people = self.pipeline.process(picture, seconds(header), camera, frame_id=header.frame_id)
        names = {person.id: string_id(person.id, self._prefix) for person in people}
        from_left = sorted(
            (person.face for person in people if person.face), key=lambda face: face.landmarks[NOSE_TIP, 0]
        )
        numbers = self.numbering.assign([face.id for face in from_left], time.monotonic())
        frame = ProcessedImage(header, picture, camera, people, names, self._humans.active, numbers)
        self._publish_tables(frame)
        for follower in self.followers:
            follower(frame)
        if self.settings['publish_humans']:
            self._publish_humans(frame)
        if wanted(self._labels):
            labels = label_image([each.face for each in frame.placed], picture.shape)
            self._labels.publish(messages.image(header, labels))
        self._show(frame)
        self.done(header, started, len(people))

    def _publish_tables(self, frame: ProcessedImage) -> None:
        header, placed = frame.header, frame.placed
        if wanted(self._appearance):
            appearances = tables.appearance_rows(placed, frame.camera, frame.names, frame.on_humans, frame.numbers)
            self._appearance.publish(messages.table(header, appearances))
        self._meshes.publish(header, frame.people)
        listened = [topic for topic, publisher in self._tables.items() if wanted(publisher)]
        rows = [point_rows(person.refined) for person in frame.people if listened and person.refined]
        for topic in listened:
            self._tables[topic].publish(messages.table(header, joined(rows, POINT_TOPICS[topic])))
        for each in placed:
            if each.primary and wanted(self._head_pose):
                self._head_pose.publish(messages.pose(header, each.pose))

    def _publish_humans(self, frame: ProcessedImage) -> None:
        named = {frame.names[each.face.id]: each for each in frame.placed}
        if self._frames.wanted:
            self._frames.publish(frame.header, {name: (each.pose, each.gaze) for name, each in named.items()})
        if self._humans.active:
            subjects = {name: FaceSubject(each.face, frame.picture) for name, each in named.items()}
            self._humans.publish(frame.header, subjects, aligned=True)

    def _show(self, frame: ProcessedImage) -> None:
        self._frames.latch_view(frame.header)
        if self._overlay.due(frame.numbers):
            self._overlay.publish(frame.header, self._annotated(frame))
        if self._markers.due(frame.numbers):
            shape = frame.picture.shape
            sensor = Sensor(frame.camera or Intrinsics.assumed(*shape[:2]), shape)
            self._markers.publish(figures.faces(frame.header, sensor, frame.people, frame.numbers, self._solids))

    def _annotated(self, frame: ProcessedImage) -> np.ndarray:
        step = view_step(frame.picture.shape, self.settings['view_size'])
        canvas = drawing.canvas_of(frame.picture, step)
        if self.settings['view'] == 'walk':
            return drawing.draw_walk(canvas, [each.face for each in frame.placed], step)
        return draw_people(canvas, frame.people, frame.numbers, step)


def main() -> None:
    """Run the node."""
    spin(ImageLandmarks)


if __name__ == '__main__':
    main()
