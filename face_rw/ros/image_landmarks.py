"""The node ``image_landmarks``: camera images in; landmarks, contours, head poses and gaze out."""

from __future__ import annotations

import math
import time
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from face_rw import warm_up
from face_rw.core.camera import Intrinsics
from face_rw.core.face import label_image
from face_rw.fusion import RANGES, FacePlacer, PlacedFace
from face_rw.image import drawing
from face_rw.image.extractor import FaceExtractor
from face_rw.image.sampling import Picture
from face_rw.io.cloud_messages import columns
from face_rw.io.image_messages import picture_of, seconds
from face_rw.io.point_tables import POINT_TOPICS, joined, point_rows
from face_rw.ros import figures, messages, tables
from face_rw.ros.calibration import Calibration
from face_rw.ros.frames import Frames
from face_rw.ros.hri_messages import Person
from face_rw.ros.humans import ID_PREFIX, Humans, id_prefix
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.process import spin
from face_rw.ros.views import VIEW_RATE, VIEW_SIZE, ViewTimer, view_step
from face_rw.tracking.ids import first_id, string_id

_EXTRACTOR_SETTINGS = {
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


class ImageLandmarks(FaceNode):
    """Finds the faces of one camera."""

    WARM_UPS = warm_up.finding, warm_up.image, warm_up.placing

    def __init__(self) -> None:
        super().__init__('image_landmarks', _SETTINGS)
        self._prefix = id_prefix(self)
        self._extractor, self._placer = FaceExtractor(first_id=first_id(self.get_namespace())), FacePlacer()
        self._frames, self._humans, self._view_timer = Frames(self), Humans(self), ViewTimer(self)
        self._appearance = self.output(PointCloud2, 'appearance', 30)
        # The landmarks go last, so that whoever has them has the other tables too.
        self._tables = {topic: self.output(PointCloud2, topic, 30) for topic in reversed(POINT_TOPICS)}
        self._head_pose = self.output(PoseStamped, 'head_pose', 10)
        self._labels = self.output(Image, 'labels', 2)
        self._annotated = self.output(Image, 'image_annotated', 2)
        self._markers = self.output(MarkerArray, 'markers', 5)
        self._image = self.listen('image', [Image, CompressedImage], self._on_image, source=True, suffix='/compressed')
        self._calibration = Calibration(self, 'camera_info', self._image)
        self.listen('face_ranges', [PointCloud2], self._on_ranges, depth=10)

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        if settings['view'] not in ('parts', 'walk'):
            raise ValueError(f"view must be 'parts' or 'walk', not {settings['view']!r}")
        for name in _EXTRACTOR_SETTINGS:
            setattr(self._extractor, name, settings[name])
        self._image.prefer_compressed = settings['compressed']

    def watch(self) -> None:
        """Follow the graph."""
        super().watch()
        self._humans.watch(self.settings['publish_humans'])
        if self._calibration.overdue:
            self._say_assumed(f'No camera_info has arrived on {self._calibration.topic}')

    def forget(self) -> None:
        """Drop every face."""
        self._extractor.reset()
        self._placer.reset()
        self._humans.clear()

    def _on_ranges(self, message: Any) -> None:
        self._placer.take(columns(message, *RANGES.names or ()))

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
        started, header, picture = time.perf_counter(), message.header, picture_of(message)
        camera, stamp = self._camera(picture.shape), seconds(header)
        placed = self._placer.place(self._extractor.process(picture, stamp), picture.shape, stamp, camera)
        names = {each.face.id: string_id(each.face.id, self._prefix) for each in placed}
        self._publish_tables(header, placed, names, camera)
        if self.settings['publish_humans']:
            self._publish_humans(header, placed, names, picture)
        if wanted(self._labels):
            self._labels.publish(messages.image(header, label_image([each.face for each in placed], picture.shape)))
        self._show(header, placed, names, picture)
        self.done(header, started, len(placed))

    def _publish_tables(
        self, header: Any, placed: list[PlacedFace], names: dict[int, str], camera: Intrinsics | None
    ) -> None:
        if wanted(self._appearance):
            appearances = tables.appearance_rows(placed, camera, names, self._humans.active)
            self._appearance.publish(messages.table(header, appearances))
        listened = [topic for topic, publisher in self._tables.items() if wanted(publisher)]
        rows = [point_rows(each) for each in placed] if listened else []
        for topic in listened:
            self._tables[topic].publish(messages.table(header, joined(rows, POINT_TOPICS[topic])))
        for each in placed:
            if each.primary and wanted(self._head_pose):
                self._head_pose.publish(messages.pose(header, each.pose))

    def _publish_humans(self, header: Any, placed: list[PlacedFace], names: dict[int, str], picture: Picture) -> None:
        if self._frames.wanted:
            self._frames.publish(header, {names[each.face.id]: (each.pose, each.gaze) for each in placed})
        if self._humans.active:
            people = {names[each.face.id]: Person(each.face) for each in placed}
            self._humans.publish(header, people, picture.shape, picture)

    def _show(self, header: Any, placed: list[PlacedFace], names: dict[int, str], picture: Picture) -> None:
        self._frames.latch_view(header)
        overlay, markers = wanted(self._annotated), wanted(self._markers)
        if not ((overlay or markers) and self._view_timer.due(names)):
            return
        if overlay:
            faces, step = [each.face for each in placed], view_step(picture.shape, self.settings['view_size'])
            canvas = drawing.canvas_of(picture, step)
            if self.settings['view'] == 'walk':
                drawing.draw_walk(canvas, faces, step)
            else:
                drawing.draw_parts(canvas, faces, step, names)
            self._annotated.publish(messages.image(header, canvas))
        if markers:
            self._markers.publish(figures.faces(header, placed, names))


def main() -> None:
    """Run the node."""
    spin(ImageLandmarks)


if __name__ == '__main__':
    main()
