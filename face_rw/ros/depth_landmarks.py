"""The node ``depth_landmarks``: depth images or clouds in; nose tips and inner eye corners out."""

from __future__ import annotations

import dataclasses
import time
from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from face_rw.core.camera import Intrinsics
from face_rw.core.head import POINT_NAMES, Head
from face_rw.core.scheme import NOSE_TIP
from face_rw.depth import drawing
from face_rw.depth.locator import DepthLocator
from face_rw.io.cloud_messages import columns, points_of, stacked
from face_rw.io.image_messages import depth_of, intrinsics_of, seconds
from face_rw.ros import messages, tables
from face_rw.ros.frames import Frames
from face_rw.ros.humans import Humans, Person, declare_prefix
from face_rw.ros.node import FaceNode, spin, wanted
from face_rw.tracking.primary import Primary

#: Heads that match no face of the image node get ids from here on.
FIRST_OWN_ID = 1_000_000_000
# A 2D face and a head are one person within so many seconds, and metres from the same ray.
_SAME_TIME, _SAME_RAY = 0.1, 0.08


def _first_point(head: Head) -> np.ndarray:
    return next(point for point in head.points if point is not None)


class DepthLandmarks(FaceNode):
    """Finds the heads of one depth camera."""

    def __init__(self) -> None:
        super().__init__('depth_landmarks')
        self.setting('max_heads', 16, 'The most heads given for a frame.', 1, 100)
        self.setting('min_confidence', 0.9, 'The confidence that a new head needs.', 0.05, 0.999)
        self.setting('radius_divisor', 6, "A local shape map's radius is the head's width over this.", 5, 7)
        self.setting('viewpoint', [0.0, 0.0, 0.0], "Where the sensor is in a cloud's frame, in metres.")
        self.setting('compressed', False, 'Take <depth>/compressedDepth even where the raw topic has a publisher.')
        self.setting('publish_humans', True, 'Publish /humans/faces and the face frames while no image node runs.')
        self._prefix = declare_prefix(self)
        self._locator, self._primary = DepthLocator(first_id=FIRST_OWN_ID), Primary()
        self._frames, self._humans = Frames(self), Humans(self)
        self._info: CameraInfo | None = None
        self._early: Image | CompressedImage | None = None
        self._early_since = 0.0
        self._faces: deque[tuple[Any, np.ndarray]] = deque(maxlen=12)
        self._frame_id = ''
        self._table, self._curvature = (
            self.create_publisher(PointCloud2, 'landmarks_3d', 30),
            self.create_publisher(PointCloud2, 'curvature', 2),
        )
        self._markers = self.create_publisher(MarkerArray, 'markers_3d', 5)
        self._points = [self.create_publisher(PointStamped, name, 10) for name in POINT_NAMES]
        self._head_pose = self.create_publisher(PoseStamped, 'head_pose_3d', 10)
        self._depth = self.listen(
            'depth', [Image, CompressedImage], self._on_depth, source=True, suffix='/compressedDepth'
        )
        self.listen('points', [PointCloud2], self._on_points, source=True)
        self._info_input = self.listen('depth_camera_info', [CameraInfo], self._on_info, depth=5, latched=True)
        self._colour = self.listen('landmarks', [PointCloud2], self._on_faces, depth=5)
        self.start(self._locator.compile)

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        if len(settings['viewpoint']) != 3 or not np.isfinite(settings['viewpoint']).all():
            raise ValueError('viewpoint must be three finite numbers')
        for name in ('max_heads', 'min_confidence', 'radius_divisor'):
            setattr(self._locator, name, settings[name])
        self._depth.prefer_compressed = settings['compressed']

    @property
    def _speaks_for_camera(self) -> bool:
        return self.settings['publish_humans'] and not self._colour.published

    def watch(self) -> None:
        """Follow the graph."""
        super().watch()
        self._humans.watch(self._speaks_for_camera)
        if self._early is not None and time.monotonic() - self._early_since > 0.5:
            self._early = None
            cause = f'no camera_info has arrived on {self._info_input.topic}, and depth cannot be read without it'
            self.refuse(self._depth.topic, cause)

    def forget(self) -> None:
        """Drop every head."""
        self._locator.reset()
        self._early = None
        self._humans.publish(None, {})

    def _on_faces(self, message: PointCloud2) -> None:
        rows = columns(message, 'x', 'y', 'z', 'face_id', 'index', 'depth_source')
        self._faces.append((message.header, rows[rows['index'] == NOSE_TIP]))

    def _on_info(self, info: CameraInfo) -> None:
        self._info, early, self._early = info, self._early, None
        if early is not None:
            self.guarded(self._depth.topic, self._on_depth, early)

    def _on_depth(self, message: Image | CompressedImage) -> None:
        started, depth = time.perf_counter(), depth_of(message)
        if self._info is None:
            # Its camera_info may be next in line, so the frame is kept, and `watch` says so if none comes.
            self._early, self._early_since = message, self._early_since or time.monotonic()
            return
        camera = intrinsics_of(self._info, depth.shape, rectified=True)
        self._publish(
            message.header,
            self._locator.from_depth(depth, camera, self._stamp(message.header)),
            started,
            camera,
            depth.shape,
        )

    def _on_points(self, message: PointCloud2) -> None:
        started = time.perf_counter()
        heads = self._locator.from_points(points_of(message), self._stamp(message.header), self.settings['viewpoint'])
        self._publish(message.header, heads, started)

    def _stamp(self, header: Any) -> float:
        """Return a frame's time, having dropped the tracks if they were in another frame."""
        if header.frame_id != self._frame_id:
            self._locator.reset()
            self._frame_id = header.frame_id
        return seconds(header)

    def _with_colour_ids(self, header: Any, heads: list[Head]) -> list[Head]:
        """Return the heads, each with the id of the 2D face that lies along its ray, where there is one."""
        stamp = seconds(header)
        other, noses = min(
            reversed(self._faces), key=lambda entry: abs(seconds(entry[0]) - stamp), default=(None, np.empty(0))
        )
        if not heads or other is None or not len(noses) or abs(seconds(other) - stamp) > _SAME_TIME:
            return heads
        transform = self._frames.between(other.frame_id, header.frame_id)
        if transform is None:
            return heads
        points = np.array([_first_point(head) for head in heads]) @ transform[:3, :3].T + transform[:3, 3]
        guessed = stacked(noses, 'x', 'y', 'z')
        with np.errstate(all='ignore'):
            ratio = points[:, None, 2] / guessed[:, 2]
            gaps = np.linalg.norm(points[:, None] - guessed * ratio[..., None], axis=2)
        # A ray made with an assumed field of view is off by more, the farther it is from the image's centre.
        gaps /= _SAME_RAY + 0.35 * np.hypot(*points[:, :2].T)[:, None] * (noses['depth_source'] == tables.ASSUMED)
        gaps[~((ratio > 0.4) & (ratio < 2.5) & (gaps < 1))] = np.inf
        heads = list(heads)
        while np.isfinite(gaps).any():
            head, face = np.unravel_index(gaps.argmin(), gaps.shape)
            heads[head] = dataclasses.replace(heads[head], id=int(noses['face_id'][face]))
            gaps[head] = gaps[:, face] = np.inf
        return heads

    def _publish(
        self,
        header: Any,
        found: list[Head],
        started: float,
        camera: Intrinsics | None = None,
        shape: tuple[int, ...] = (1, 1),
    ) -> None:
        sensor = np.zeros(3) if camera else np.array(self.settings['viewpoint'])
        nearest = self._primary.choose({head.id: float(np.linalg.norm(_first_point(head) - sensor)) for head in found})
        heads = self._with_colour_ids(header, found)
        primary = next((head for head, own in zip(heads, found) if own.id == nearest), None)
        if wanted(self._table):
            rows = [
                (*point, confidence, head.id, index, head is primary)
                for head in heads
                for point, confidence, index in zip(head.points, head.point_confidence, tables.INDEX_3D)
                if point is not None
            ]
            messages.publish_table(self._table, header, np.array(rows, tables.POINTS_3D))
        if primary:
            for publisher, point in zip(self._points, primary.points):
                if point is not None and wanted(publisher):
                    publisher.publish(PointStamped(header=header, point=messages.point(point)))
            if primary.pose and wanted(self._head_pose):
                self._head_pose.publish(messages.pose(header, primary.pose))
        if self._speaks_for_camera and self._frames.wanted:
            self._frames.publish(header, {f'{self._prefix}{head.id}': head.pose for head in heads if head.pose})
        if self._humans.active:
            self._humans.publish(header, {f'{self._prefix}{head.id}': _person(head, camera) for head in heads}, shape)
        self._show(header, heads)
        self.done(header, started, len(heads))

    def _show(self, header: Any, heads: list[Head]) -> None:
        if wanted(self._markers):
            markers = messages.Markers(header)
            for head in heads:
                for name, point, colour in zip(POINT_NAMES, head.points, drawing.COLOURS):
                    if point is not None:
                        markers.add(name, head.id, Marker.SPHERE_LIST, point[None], 0.012, colour)
                if head.pose:
                    markers.add(
                        'facing',
                        head.id,
                        Marker.LINE_STRIP,
                        head.pose[0] + np.outer([0, 0.12], head.pose[1][:, 0]),
                        0.003,
                        (255, 160, 0),
                    )
            self._markers.publish(markers.message)
        if wanted(self._curvature):
            values = self._locator.curvature()
            rows = np.zeros(len(values), tables.CURVATURE)
            for name, column in zip(('x', 'y', 'z', 'shape_index', 'curvedness', 'candidate'), values.T):
                rows[name] = column
            rows['rgb'] = np.pad(drawing.curvature_colours(values[:, 3], values[:, 5]), ((0, 0), (0, 1))).view(
                np.float32
            )[:, 0]
            messages.publish_table(self._curvature, header, rows)


def _person(head: Head, camera: Intrinsics | None) -> Person:
    """Return a head in the depth image's pixels. A cloud has none, so there every confidence is 0."""
    points = np.zeros((70, 3))
    if camera is None:
        return Person(0.0, np.zeros((2, 2)), points)
    for index, point, confidence in zip(tables.INDEX_3D, head.points, head.point_confidence):
        if point is not None:
            points[index] = *camera.project(point), confidence
    return Person(
        head.confidence, camera.project(_first_point(head) + np.array([[-0.08, -0.11, 0], [0.08, 0.09, 0]])), points
    )


def main() -> None:
    """Run the node."""
    spin(DepthLandmarks)


if __name__ == '__main__':
    main()
