"""The node ``image_landmarks``: camera images in; landmarks, contours and head poses out."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from face_rw.core import scheme
from face_rw.core.camera import Intrinsics
from face_rw.core.face import HIDDEN, Face, label_image
from face_rw.image import drawing
from face_rw.image.extractor import FaceExtractor
from face_rw.image.sampling import Picture
from face_rw.io.cloud_messages import columns, stacked
from face_rw.io.image_messages import intrinsics_of, picture_of, seconds
from face_rw.nn.network import model_file
from face_rw.ros import messages, tables
from face_rw.ros.frames import Frames
from face_rw.ros.humans import Humans, Person, declare_prefix
from face_rw.ros.node import FaceNode, spin, wanted
from face_rw.shape.pose import Pose, fit_pose
from face_rw.tracking.primary import Primary

_VIEWS = {'parts': drawing.draw_parts, 'walk': drawing.draw_walk}
# A face's rows hold its landmarks, then each part's contour.
_SIZES = [scheme.POINTS, *scheme.CONTOUR_SIZES.values()]
_ROWS = [slice(end - size, end) for size, end in zip(_SIZES, np.cumsum(_SIZES).tolist())]
_BLANK = np.zeros(sum(_SIZES), tables.POINTS)
_BLANK['index'] = np.concatenate([np.arange(size) for size in _SIZES])
_BLANK['part'] = np.r_[scheme.POINT_LABELS, np.repeat(np.arange(1, 8), _SIZES[1:])]
# Seconds for which a measured range holds.
_RANGE_AGE = 0.25


class _Placed(NamedTuple):
    """A face in space."""

    face: Face
    pose: Pose  # its scale is the measured one where there is depth
    source: int

    def distance(self, camera: Intrinsics) -> float:
        """Return the z of the point between the eyes."""
        return (camera.fx + camera.fy) / 2 / self.pose.scale


class ImageLandmarks(FaceNode):
    """Finds the faces of one camera."""

    def __init__(self) -> None:
        super().__init__('image_landmarks')
        self.setting('max_faces', 16, 'The most faces given for a frame; the largest are kept.', 1, 100)
        self.setting('min_face_size', 40, 'The width in pixels of the smallest face to look for.', 16, 2000)
        self.setting('min_confidence', 0.9, 'The confidence that a new face needs.', 0.05, 0.999)
        self.setting(
            'smoothing', 1.0, 'Scales the size of the moves that are taken for noise; 0 turns smoothing off.', 0, 10
        )
        self.setting(
            'view', 'parts', "What image_annotated shows: 'parts', or 'walk' for seeds (red) and reached pixels (blue)."
        )
        self.setting('compressed', False, 'Take <image>/compressed even where the raw topic has a publisher.')
        self.setting('publish_humans', True, 'Publish /humans/faces (where hri_msgs is installed) and the face frames.')
        self._prefix = declare_prefix(self)
        self._extractor, self._primary = FaceExtractor(), Primary()
        self._frames, self._humans = Frames(self), Humans(self)
        self._info: CameraInfo | None = None
        self._measured: tuple[Any, np.ndarray] | None = None
        # Each contour point takes its depth from the landmarks that predict it.
        self._depth_weights = np.vstack([np.eye(scheme.POINTS), model_file('head')['contour_guess']])
        self._tables = [
            self.create_publisher(PointCloud2, name, 30)
            for name in ('landmarks', *(f'parts/{part}' for part in scheme.PARTS))
        ]
        self._labels, self._annotated = (
            self.create_publisher(Image, name, 2) for name in ('labels', 'image_annotated')
        )
        self._markers = self.create_publisher(MarkerArray, 'markers', 5)
        self._head_pose = self.create_publisher(PoseStamped, 'head_pose', 10)
        self._image = self.listen('image', [Image, CompressedImage], self._on_image, source=True, suffix='/compressed')
        self.listen('camera_info', [CameraInfo], lambda info: setattr(self, '_info', info), depth=5, latched=True)
        self.listen('landmarks_3d', [PointCloud2], self._on_depth)
        self.start(lambda: fit_pose(self._extractor.compile().landmarks))

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings."""
        if settings['view'] not in _VIEWS:
            raise ValueError(f"view must be 'parts' or 'walk', not {settings['view']!r}")
        for name in ('max_faces', 'min_face_size', 'min_confidence', 'smoothing'):
            setattr(self._extractor, name, settings[name])
        self._image.prefer_compressed = settings['compressed']

    def watch(self) -> None:
        """Follow the graph."""
        super().watch()
        self._humans.watch(self.settings['publish_humans'])

    def forget(self) -> None:
        """Drop every face."""
        self._extractor.reset()
        self._humans.publish(None, {})

    def _on_depth(self, message: PointCloud2) -> None:
        self._measured = message.header, columns(message, 'x', 'y', 'z', 'face_id', 'index')

    def _camera(self, shape: tuple[int, ...]) -> tuple[Intrinsics, int]:
        cause = 'No camera_info has arrived'
        if self._info is not None:
            try:
                return intrinsics_of(self._info, shape), tables.CALIBRATED
            except ValueError as error:
                cause = str(error)
        if self.due(cause, math.inf):
            self.get_logger().info(f'{cause}, so x, y and z assume a 60° field of view and a head of average size.')
        return Intrinsics.assumed(*shape[:2]), tables.ASSUMED

    def _place(self, face: Face, header: Any, camera: Intrinsics, source: int) -> _Placed:
        placed = _Placed(face, fit_pose(face.landmarks, face.landmark_confidence), source)
        if (
            self._measured is None
            or abs(seconds(header) - seconds(self._measured[0])) > _RANGE_AGE
            or not len(self._measured[1])
        ):
            return placed
        other, rows = self._measured
        transform = self._frames.between(header.frame_id, other.frame_id)
        rows = rows[(rows['face_id'] == face.id) & (rows['index'] < scheme.POINTS)]
        if transform is None or not len(rows):
            return placed
        z = (
            stacked(rows, 'x', 'y', 'z') @ transform[2, :3] + transform[2, 3] - placed.pose.depths[rows['index']]
        ).mean()
        return (
            _Placed(face, placed.pose._replace(scale=placed.pose.scale * placed.distance(camera) / z), tables.MEASURED)
            if 0.1 < z < 20
            else placed
        )

    def _rows(self, placed: _Placed, camera: Intrinsics, primary: int | None) -> np.ndarray:
        face, rows = placed.face, _BLANK.view(np.uint8).copy().view(tables.POINTS)
        u, v = np.concatenate([face.landmarks, *(part.contour for part in face.parts.values())]).T
        z = np.maximum(np.einsum('ij,j->i', self._depth_weights, placed.pose.depths) + placed.distance(camera), 0.01)
        rows['u'], rows['v'], rows['z'] = u, v, z
        rows['x'], rows['y'] = (u - camera.cx) * z / camera.fx, (v - camera.cy) * z / camera.fy
        rows['face_id'], rows['primary'], rows['depth_source'] = face.id, face.id == primary, placed.source
        for where, value in zip(_ROWS, (face.landmark_confidence, *(part.confidence for part in face.parts.values()))):
            rows['confidence'][where] = value
        return rows

    def _on_image(self, message: Image | CompressedImage) -> None:
        started, header, picture = time.perf_counter(), message.header, picture_of(message)
        faces = self._extractor.process(picture, seconds(header))
        camera, source = self._camera(picture.shape)
        placed = [self._place(face, header, camera, source) for face in faces]
        primary = self._primary.choose(
            {
                each.face.id: each.distance(camera) * math.hypot(*camera.rays(each.pose.origin[None])[0])
                for each in placed
            }
        )
        listened = [(publisher, where) for publisher, where in zip(self._tables, _ROWS) if wanted(publisher)]
        rows = [self._rows(each, camera, primary) for each in placed] if listened or wanted(self._markers) else []
        # The landmarks go last, so that whoever has them has the parts too.
        for publisher, where in reversed(listened):
            messages.publish_table(
                publisher, header, np.frombuffer(b''.join(own[where].data for own in rows), tables.POINTS)
            )
        if wanted(self._head_pose):
            for each in placed:
                if each.face.id == primary:
                    self._head_pose.publish(messages.pose(header, each.pose.in_camera(camera)))
        if self.settings['publish_humans']:
            self._publish_humans(header, placed, camera, picture)
        self._show(header, picture, faces, rows)
        self.done(header, started, len(faces))

    def _publish_humans(self, header: Any, placed: list[_Placed], camera: Intrinsics, picture: Picture) -> None:
        if self._frames.wanted:
            self._frames.publish(
                header, {f'{self._prefix}{each.face.id}': each.pose.in_camera(camera) for each in placed}
            )
        if self._humans.active:
            self._humans.publish(
                header, {f'{self._prefix}{each.face.id}': _person(each.face) for each in placed}, picture.shape, picture
            )

    def _show(self, header: Any, picture: Picture, faces: list[Face], rows: list[np.ndarray]) -> None:
        if wanted(self._labels):
            self._labels.publish(messages.image(header, label_image(faces, picture.shape)))
        if wanted(self._annotated):
            self._annotated.publish(
                messages.image(header, _VIEWS[self.settings['view']](drawing.canvas_of(picture), faces))
            )
        if wanted(self._markers):
            markers = messages.Markers(header)
            for face, own in zip(faces, rows):
                xyz = stacked(own, 'x', 'y', 'z')
                for (name, part), where in zip(face.parts.items(), _ROWS[1:]):
                    if part.confidence >= HIDDEN:
                        markers.add(
                            name,
                            face.id,
                            Marker.LINE_STRIP,
                            np.r_[xyz[where], xyz[where][:1]],
                            0.002,
                            drawing.COLOURS[name],
                        )
                markers.add(
                    'id',
                    face.id,
                    Marker.TEXT_VIEW_FACING,
                    xyz[27:28] - [0, 0.09, 0],
                    0.03,
                    (255, 255, 255),
                    text=str(face.id),
                )
            self._markers.publish(markers.message)


def _person(face: Face) -> Person:
    outline, eyes = face.parts['outline'].contour, [face.parts[name].confidence for name in ('right_eye', 'left_eye')]
    return Person(
        face.confidence,
        np.array([outline.min(0), outline.max(0)]),
        np.column_stack(
            [np.concatenate([face.landmarks, face.pupils]), np.concatenate([face.landmark_confidence, eyes])]
        ),
    )


def main() -> None:
    """Run the node."""
    spin(ImageLandmarks)


if __name__ == '__main__':
    main()
