"""The node ``depth_landmarks``: depth images or clouds in; nose tips, inner eye corners and the faces' ranges out."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

from face_rw import warm_up
from face_rw.core.camera import Intrinsics
from face_rw.core.head import POINT_NAMES, Head
from face_rw.depth.matching import DIVISORS, USUAL_DIVISOR
from face_rw.fusion import ColourFrame, sightings_of
from face_rw.io.cloud_messages import columns, points_of
from face_rw.io.image_messages import depth_of, seconds
from face_rw.person import Person
from face_rw.ros import figures, messages, tables
from face_rw.ros.calibration import Calibration
from face_rw.ros.depth_views import DepthViews
from face_rw.ros.frames import Frames, Links
from face_rw.ros.humans import ID_PREFIX, Humans, id_prefix
from face_rw.ros.image_landmarks import ImageLandmarks, ProcessedImage
from face_rw.ros.inputs import Input
from face_rw.ros.meshes import Meshes
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.portraits import HeadSubject, ImageGeometry
from face_rw.ros.process import spin
from face_rw.ros.views import SLOW_BANDWIDTH, VIEW_RATE, MarkerView
from face_rw.tracking.ids import string_id

_LOCATOR_SETTINGS = {
    'max_heads': Setting(16, 'The most heads given for a frame.', 1, 100),
    'min_confidence': Setting(0.9, 'The confidence that a new head needs.', 0.05, 0.999),
    'radius_divisor': Setting(
        USUAL_DIVISOR, "A local shape map's radius is the head's width over this.", min(DIVISORS), max(DIVISORS)
    ),
    'networks': Setting(True, 'false finds the points by curvature, the SVM and the shape maps alone.'),
}
_SETTINGS = _LOCATOR_SETTINGS | {
    'depth_scale': Setting(0.0, 'Metres in a unit of the input. 0: 0.001 for integers, and 1 for floats.', 0, 1000),
    'viewpoint': Setting([0.0, 0.0, 0.0], "Where the sensor is in a cloud's frame, in metres. All 0: where TF has it."),
    'view_rate': VIEW_RATE,
    'compressed': Setting(False, 'Take <depth>/compressedDepth even where the raw topic has a publisher.'),
    'publish_humans': Setting(True, 'Put the heads that no image node sees on /humans/faces and TF.'),
    'id_prefix': ID_PREFIX,
}
# Seconds between two warnings that the cameras' clocks differ.
_CLOCKS_WARNING_EVERY = 60.0


class DepthLandmarks(FaceNode):
    """Finds the heads of one depth camera, and measures the faces of the colour camera beside it."""

    WARM_UPS = warm_up.depth, warm_up.portraits, warm_up.drawing, warm_up.mesh
    OWN_THREAD = True

    def __init__(self) -> None:
        super().__init__('depth_landmarks', _SETTINGS)
        self._prefix = id_prefix(self)
        self._frames = Frames(self)
        self._links = Links(self)
        self._humans = Humans(self)
        self._views = DepthViews(self)
        self._early: Any = None
        self._last_image: ProcessedImage | None = None
        self._table = self.output(PointCloud2, 'landmarks_3d', 30)
        self._meshes = Meshes(self)
        self._ranges = self.output(PointCloud2, 'face_ranges', 10)
        self._points = [self.output(PointStamped, name, 10) for name in POINT_NAMES]
        self._head_pose = self.output(PoseStamped, 'head_pose_3d', 10)
        self._curvature = self.output(PointCloud2, 'curvature', 2)
        self._curvature_markers = MarkerView(self, 'curvature_markers', SLOW_BANDWIDTH)
        kinds = [Image, CompressedImage]
        self._depth = self.listen('depth', kinds, self._on_depth, source=True, suffix='/compressedDepth')
        self.listen('points', [PointCloud2], self._on_points, source=True)
        self._calibration = Calibration(self, 'depth_camera_info', self._depth, self._on_calibration)
        self._faces = self.listen('landmarks', [PointCloud2], self._on_faces, depth=5)
        self._appearance = self.listen('appearance', [PointCloud2], self._on_appearance)
        self._colour_calibration = Calibration(self, 'camera_info', None)

    def join(self, neighbours: list[FaceNode]) -> None:
        """Share the pipeline of an image node whose faces this node would measure."""
        for image in neighbours:
            if (
                isinstance(image, ImageLandmarks)
                and image.publishes('landmarks', self._faces)
                and image.ranges.topic == self.resolve_topic_name('face_ranges')
            ):
                self.pipeline = image.pipeline
                self._views.numbering = image.numbering
                self.joined = image.joined = True
                image.followers.append(self._on_image)

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        for name in _LOCATOR_SETTINGS:
            setattr(self.pipeline.locator, name, settings[name])
        self.pipeline.depth_scale = settings['depth_scale']
        self.pipeline.viewpoint = settings['viewpoint'] if any(settings['viewpoint']) else None
        self._depth.prefer_compressed = settings['compressed']

    def unneeded_inputs(self) -> list[Input]:
        """Return those of the colour camera, as far as the pipeline has their content or there is no use for it."""
        if self.pipeline.fuses:
            return [self._faces, self._appearance, self._colour_calibration.input]
        needs = {self._appearance: self._views.heads.wanted, self._colour_calibration.input: self._humans.active}
        return [each for each, needed in needs.items() if not (needed and self._faces.published)]

    @property
    def _has_image_node(self) -> bool:
        return self.joined or self._faces.published

    @property
    def _image_node_has_view(self) -> bool:
        """Whether an image node has had a frame, and so has latched the frame from which RViz looks."""
        fusion = self.pipeline.fusion
        return self._has_image_node and bool(fusion.colour_frame or fusion.has_colour)

    def watch(self) -> None:
        """Follow the graph, and say what is lacking."""
        self.pipeline.fuses = self.comes_from_neighbour(self._faces)
        super().watch()
        self._humans.watch(self.settings['publish_humans'])
        if self._image_node_has_view:
            self._frames.release_view()
        if self._early is not None and self._calibration.overdue:
            self._early = None
            cause = f'no camera_info has arrived on {self._calibration.topic}, and depth cannot be read without it'
            self.refuse(self._depth.topic, cause)

    def pause(self) -> None:
        """Stop reading TF too."""
        self.pipeline.fuses = False
        self._links.close()
        super().pause()

    def forget(self) -> None:
        """Drop every head."""
        self.pipeline.forget_heads()
        self._humans.clear()
        self._early = self._last_image = None

    def _on_image(self, image: ProcessedImage) -> None:
        # This is the image node's thread.
        self._last_image = image if self.pipeline.fuses else None

    def _on_faces(self, message: Any) -> None:
        rows = columns(message, 'x', 'y', 'z', 'confidence', 'face_id', 'index', 'depth_source')
        header = message.header
        self.pipeline.add_faces(ColourFrame(seconds(header), header.frame_id, sightings_of(rows)))
        self._publish_ranges(header)

    def _on_appearance(self, message: Any) -> None:
        self._views.numbering.adopt(tables.read_numbers(message), time.monotonic())

    def _on_calibration(self) -> None:
        early, self._early = self._early, None
        if early is not None:
            self.guarded(self._depth.topic, self._on_depth, early)

    def _on_depth(self, message: Any) -> None:
        started = time.perf_counter()
        header = message.header
        depth = depth_of(message)
        camera = self._calibration.intrinsics(depth.shape)
        if camera is None:
            # Its camera_info may be next in line, so the frame is kept, and `watch` says so if none comes.
            self._early = message
            return
        people = self.pipeline.process_depth(depth, seconds(header), camera, frame_id=header.frame_id)
        self._publish(header, people, ImageGeometry(camera, depth.shape, np.eye(4)))
        self.done(header, started, len(people))

    def _on_points(self, message: Any) -> None:
        started = time.perf_counter()
        header = message.header
        sensor = self._calibration.frame_id
        try:
            people = self.pipeline.process_depth(
                points_of(message), seconds(header), frame_id=header.frame_id, sensor_frame_id=sensor
            )
        finally:
            # The pipeline raises an error if it turns out to need the viewpoint.
            self._links.note('viewpoint', self.pipeline.lacks_viewpoint)
        self._publish(header, people, None)
        self.done(header, started, len(people))

    def _publish_ranges(self, header: Any) -> None:
        ranges = self.pipeline.new_ranges()
        if len(ranges) and wanted(self._ranges):
            self._ranges.publish(messages.table(header, ranges))
        unrelated = self.pipeline.fusion.unrelated
        if self._links.note('fusion', unrelated is not None) and unrelated:
            colour, depth = unrelated
            self.get_logger().warning(f'Colour and depth are not fused: no TF relates {depth!r} to {colour!r}.')
        offset = self.pipeline.fusion.offset
        if offset.seconds and self.due('clocks', _CLOCKS_WARNING_EVERY):
            self.get_logger().warning(f'{offset.explanation}. Give both drivers one clock for exact pairs.')

    def _publish(self, header: Any, people: list[Person], depth_image: ImageGeometry | None) -> None:
        self._publish_ranges(header)
        depth_only = [person for person in people if person.depth_only]
        # Beside an image node's meshes, an empty table would say that its faces had gone.
        if depth_only or not self.pipeline.fusion.has_colour:
            self._meshes.publish(header, depth_only)
        if wanted(self._table):
            self._table.publish(messages.table(header, tables.head_rows(people)))
        for head in (person.head for person in people if person.primary and person.head):
            for publisher, point in zip(self._points, head.points):
                if point is not None and wanted(publisher):
                    publisher.publish(messages.point(header, point))
            if head.pose and wanted(self._head_pose):
                self._head_pose.publish(messages.pose(header, head.pose))
        if self.settings['publish_humans']:
            self._publish_humans(header, [each.head for each in depth_only if each.head], depth_image)
        self._show(header, people)

    def _publish_humans(self, header: Any, heads: list[Head], depth_image: ImageGeometry | None) -> None:
        named = {string_id(head.id, self._prefix): head for head in heads}
        if self._frames.wanted:
            self._frames.publish(header, {name: (head.pose, None) for name, head in named.items() if head.pose})
        if self._humans.active:
            # ROS4HRI's viewers draw over the colour image, so where there is one, the pixels are its own.
            image = self._colour_image() if heads and self.pipeline.fusion.has_colour else depth_image
            view = self.pipeline.locator.view
            subjects = {name: HeadSubject(head, image, view) for name, head in named.items() if view}
            self._humans.publish(header, subjects, aligned=False)

    def _colour_image(self) -> ImageGeometry | None:
        """Return how the heads lie in the colour image, if that is known."""
        from_depth = self.pipeline.depth_to_colour()
        self._links.note('colour image', from_depth is None)
        if from_depth is None:
            return None
        if image := self._last_image:
            shape = image.picture.shape
            return ImageGeometry(image.camera or Intrinsics.assumed(*shape[:2]), shape, from_depth, image.picture)
        size = self._colour_calibration.shape
        try:
            camera = self._colour_calibration.intrinsics(size) if size else None
        except ValueError:
            camera = None
        return ImageGeometry(camera or Intrinsics.assumed(*size), size, from_depth) if size else None

    def _show(self, header: Any, people: list[Person]) -> None:
        locator = self.pipeline.locator
        view = locator.view
        alone = self._views.is_alone(self._has_image_node)
        if view is not None and alone and not self._image_node_has_view:
            self._frames.latch_view(header, (view.origin, view.frame.T), sure=bool(view.origin.any()))
        image = self._last_image
        self._views.show(header, people, image.people if image and self.pipeline.fusion.has_colour else [], alone)
        drawn = self._curvature_markers.due(person.id for person in people)
        if drawn or wanted(self._curvature):
            rows = tables.curvature_rows(locator.curvature())
            self._curvature.publish(messages.table(header, rows))
            if drawn:
                self._curvature_markers.publish(figures.curvature(header, rows))


def main() -> None:
    """Run the node."""
    spin(DepthLandmarks)


if __name__ == '__main__':
    main()
