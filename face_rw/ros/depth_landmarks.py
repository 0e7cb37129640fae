"""The node ``depth_landmarks``: depth images or clouds in; nose tips, inner eye corners and the faces' ranges out."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from face_rw import warm_up
from face_rw.core.head import POINT_NAMES, Head
from face_rw.depth.locator import DepthLocator
from face_rw.depth.matching import DIVISORS, USUAL_DIVISOR
from face_rw.fusion import Cloud, DepthFusion, DepthImage, FusedHead, sensor_pose, sightings_of
from face_rw.io.cloud_messages import columns, points_of
from face_rw.io.image_messages import depth_of, seconds
from face_rw.ros import figures, messages, tables
from face_rw.ros.calibration import Calibration
from face_rw.ros.frames import Frames, Links
from face_rw.ros.hri_messages import Person
from face_rw.ros.humans import ID_PREFIX, Humans, id_prefix
from face_rw.ros.node import FaceNode, wanted
from face_rw.ros.parameters import Setting
from face_rw.ros.process import spin
from face_rw.ros.views import VIEW_RATE, ViewTimer
from face_rw.tracking.ids import FIRST_DEPTH_ID, first_id, string_id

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


class DepthLandmarks(FaceNode):
    """Finds the heads of one depth camera, and measures the faces of the colour camera beside it."""

    WARM_UPS = (warm_up.depth,)

    def __init__(self) -> None:
        super().__init__('depth_landmarks', _SETTINGS)
        self._prefix = id_prefix(self)
        self._locator = DepthLocator(first_id=FIRST_DEPTH_ID + first_id(self.get_namespace()))
        self._frames, self._links, self._humans = Frames(self), Links(self), Humans(self)
        self._fusion, self._view_timer = DepthFusion(self._links.buffer), ViewTimer(self)
        self._early: Any = None
        self._frame_id = ''
        self._table = self.output(PointCloud2, 'landmarks_3d', 30)
        self._ranges = self.output(PointCloud2, 'face_ranges', 10)
        self._points = [self.output(PointStamped, name, 10) for name in POINT_NAMES]
        self._head_pose = self.output(PoseStamped, 'head_pose_3d', 10)
        self._curvature = self.output(PointCloud2, 'curvature', 2)
        self._markers = self.output(MarkerArray, 'markers_3d', 5)
        self._surface_markers = self.output(MarkerArray, 'surface_markers', 2)
        self._curvature_markers = self.output(MarkerArray, 'curvature_markers', 2)
        kinds = [Image, CompressedImage]
        self._depth = self.listen('depth', kinds, self._on_depth, source=True, suffix='/compressedDepth')
        self.listen('points', [PointCloud2], self._on_points, source=True)
        self._calibration = Calibration(self, 'depth_camera_info', self._depth, self._on_calibration)
        self._colour = self.listen('landmarks', [PointCloud2], self._on_faces, depth=5)

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        for name in _LOCATOR_SETTINGS:
            setattr(self._locator, name, settings[name])
        self._depth.prefer_compressed = settings['compressed']

    def watch(self) -> None:
        """Follow the graph, and say what is lacking."""
        super().watch()
        self._humans.watch(self.settings['publish_humans'])
        if self._colour.published:
            self._frames.release_view()
        if self._early is not None and self._calibration.overdue:
            self._early = None
            cause = f'no camera_info has arrived on {self._calibration.topic}, and depth cannot be read without it'
            self.refuse(self._depth.topic, cause)

    def forget(self) -> None:
        """Drop every head."""
        self._locator.reset()
        self._fusion.reset()
        self._humans.clear()
        self._early = None

    def _on_faces(self, message: Any) -> None:
        rows = columns(message, 'x', 'y', 'z', 'confidence', 'face_id', 'index', 'depth_source')
        header = message.header
        self._publish_ranges(header, self._fusion.add_faces(sightings_of(rows), header.frame_id, seconds(header)))

    def _on_calibration(self) -> None:
        early, self._early = self._early, None
        if early is not None:
            self.guarded(self._depth.topic, self._on_depth, early)

    def _on_depth(self, message: Any) -> None:
        started, header, depth = time.perf_counter(), message.header, depth_of(message)
        camera, scale = self._calibration.intrinsics(depth.shape), self.settings['depth_scale'] or None
        if camera is None:
            # Its camera_info may be next in line, so the frame is kept, and `watch` says so if none comes.
            self._early = message
            return
        heads = self._locator.from_depth(depth, camera, self._stamp(header), scale)
        self._publish(header, DepthImage(depth, camera, scale), heads, started)

    def _on_points(self, message: Any) -> None:
        started, header, xyz = time.perf_counter(), message.header, points_of(message)
        if scale := self.settings['depth_scale']:
            xyz = xyz * np.float32(scale)
        viewpoint, up = self._sensor(header)
        heads = self._locator.from_points(xyz, self._stamp(header), viewpoint, up)
        self._publish(header, Cloud(xyz) if viewpoint is None else Cloud(xyz, viewpoint), heads, started)

    def _sensor(self, header: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return where the sensor is in a cloud's frame and which way is up for it, as far as they are known."""
        if any(self.settings['viewpoint']):
            return np.array(self.settings['viewpoint']), None
        cameras = self._calibration.frame_id, self._fusion.colour_frame
        pose = sensor_pose(self._links.buffer, header.frame_id, seconds(header), *cameras)
        # The locator says so if it turns out to need the viewpoint.
        self._links.note('viewpoint', pose is None and 'optical' not in header.frame_id)
        return (None, None) if pose is None else (pose[:3, 3], -pose[:3, 1])

    def _stamp(self, header: Any) -> float:
        """Return a frame's time, having dropped the tracks if they were in another frame."""
        if header.frame_id != self._frame_id:
            self._locator.reset()
            self._frame_id = header.frame_id
        return seconds(header)

    def _publish_ranges(self, header: Any, ranges: np.ndarray) -> None:
        if len(ranges):
            self._ranges.publish(messages.table(header, ranges))
        if self._links.note('fusion', self._fusion.unrelated is not None) and self._fusion.unrelated:
            colour, depth = self._fusion.unrelated
            self.get_logger().warning(f'Colour and depth are not fused: no TF relates {depth!r} to {colour!r}.')

    def _publish(self, header: Any, surface: DepthImage | Cloud, found: list[Head], started: float) -> None:
        fused, ranges = self._fusion.add_depth(surface, found, header.frame_id, seconds(header))
        self._publish_ranges(header, ranges)
        if wanted(self._table):
            self._table.publish(messages.table(header, tables.head_rows(fused)))
        for head in (each.head for each in fused if each.primary):
            for publisher, point in zip(self._points, head.points):
                if point is not None and wanted(publisher):
                    publisher.publish(messages.point(header, point))
            if head.pose and wanted(self._head_pose):
                self._head_pose.publish(messages.pose(header, head.pose))
        if self.settings['publish_humans']:
            self._publish_humans(header, surface, fused)
        self._show(header, [each.head for each in fused])
        self.done(header, started, len(fused))

    def _publish_humans(self, header: Any, surface: DepthImage | Cloud, fused: list[FusedHead]) -> None:
        heads = {string_id(each.head.id, self._prefix): each.head for each in fused if each.depth_only}
        if self._frames.wanted:
            self._frames.publish(header, {name: (head.pose, None) for name, head in heads.items() if head.pose})
        if self._humans.active:
            camera, shape = (surface.camera, surface.depth.shape) if isinstance(surface, DepthImage) else (None, (1, 1))
            self._humans.publish(header, {name: Person(head, camera) for name, head in heads.items()}, shape)

    def _show(self, header: Any, heads: list[Head]) -> None:
        view, due = self._locator.view, self._view_timer.due(head.id for head in heads)
        if view is not None and not self._colour.published:
            self._frames.latch_view(header, (view.origin, view.frame.T), sure=bool(view.origin.any()))
        if due and wanted(self._markers):
            self._markers.publish(figures.heads(header, heads))
        if due and wanted(self._surface_markers):
            self._surface_markers.publish(figures.surface(header, view))
        drawn = due and wanted(self._curvature_markers)
        if drawn or wanted(self._curvature):
            rows = tables.curvature_rows(self._locator.curvature())
            self._curvature.publish(messages.table(header, rows))
            if drawn:
                self._curvature_markers.publish(figures.curvature(header, rows))


def main() -> None:
    """Run the node."""
    spin(DepthLandmarks)


if __name__ == '__main__':
    main()
