"""Runs the pipelines on a bag, wired as the nodes are: calibrations, TF, and colour with depth."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from face_rw.cli.streams import ImageStream, Job, result_of_heads
from face_rw.core.camera import Intrinsics, is_rectified
from face_rw.core.head import Head
from face_rw.fusion import Cloud, DepthFusion, DepthImage, FacePlacer, TransformBuffer, sensor_pose
from face_rw.io import topics
from face_rw.io.bags import Bag, Recorded
from face_rw.io.cloud_messages import points_of
from face_rw.io.image_messages import depth_of, picture_of, seconds
from face_rw.io.results import Result
from face_rw.tracking.ids import FIRST_DEPTH_ID

# A topic whose first so many messages have one stamp has a driver that does not stamp. No bunch is this long.
_SAME_STAMPS = 40
# The rates that an annotated video may have.
_SLOWEST, _FASTEST = 1.0, 120.0


class _Context:
    """What the cameras of a bag share."""

    def __init__(self, bag: Bag, job: Job) -> None:
        self.bag, self.job, self.transforms = bag, job, TransformBuffer()
        self.cloud_scale: float | None = None  #: metres a unit
        # A recording may start between an image and its camera_info.
        self.infos = {topic: info for topic in bag.topics_of(topics.CAMERA_INFO) for info in bag.first(topic)}

    def take(self, recorded: Recorded) -> None:
        """Take a camera_info or a message of TF."""
        message = recorded.read()
        if recorded.kind == topics.CAMERA_INFO:
            self.infos[recorded.topic] = message
            return
        for refusal in self.transforms.add(message.transforms, recorded.topic.endswith('tf_static'))[:1]:
            self.job.note(f'{recorded.topic}: {refusal.partition(": ")[0]}')


class _Topic:
    """A topic of images or clouds."""

    def __init__(self, name: str, context: _Context) -> None:
        self.name, self._context, self._job, self._frame = name, context, context.job, -1
        self._info_topic = topics.camera_info_for(name, context.infos)
        count = context.bag.counts[name]
        self._rate = min(max(round((count - 1) / max(context.bag.duration, 1e-3), 2), _SLOWEST), _FASTEST)
        stamps = (seconds(message.header) for message in context.bag.first(name, _SAME_STAMPS))
        first = next(stamps, 0.0)
        self._unstamped = all(stamp == first for stamp in stamps) and (first == 0 or count >= _SAME_STAMPS)
        if self._unstamped:
            self._job.note(f'{name} has no stamps of its own, so the times of recording stand for them')

    def take(self, recorded: Recorded) -> Result:
        """Return the result of the topic's next message."""
        self._frame += 1
        message = recorded.read()
        stamp = recorded.time if self._unstamped else seconds(message.header)
        result = self._process(message, stamp, message.header.frame_id)
        result.topic, result.frame, result.frame_id = self.name, self._frame, message.header.frame_id
        result.stamp, result.recorded, result.rate = stamp, recorded.time, self._rate
        return result

    def _process(self, message: Any, stamp: float, frame_id: str) -> Result:
        raise NotImplementedError

    def _camera(self, shape: tuple[int, ...]) -> Intrinsics:
        info = self._context.infos.get(self._info_topic, self._job.calibration)
        if info is None:
            raise ValueError(f'the bag has no {self._info_topic}')
        return Intrinsics.from_camera_info(info, shape, is_rectified(self.name))


class _Colour(_Topic):
    """What the image node and the shape node do."""

    def __init__(self, name: str, context: _Context) -> None:
        super().__init__(name, context)
        self.stream = ImageStream(context.job)
        #: Those of the depth topics that go with this one. The first gives the faces their ranges.
        self.fusions: list[DepthFusion] = []

    def _process(self, message: Any, stamp: float, frame_id: str) -> Result:
        picture, camera = picture_of(message), None
        try:
            camera = self._camera(picture.shape)
        except ValueError as error:
            self._job.note(f'{self.name}: {error}, so x, y and z assume a 60° field of view')
        result = self.stream.process(picture, stamp, camera)
        for fusion in self.fusions:
            ranges = fusion.add_faces([found.placed.sighting for found in result.faces], frame_id, stamp)
            if fusion is self.fusions[0]:
                self.stream.placer.take(ranges)
        return result


class _Depth(_Topic):
    """What the depth node does."""

    def __init__(self, name: str, context: _Context, colour: _Colour | None) -> None:
        super().__init__(name, context)
        self._locator = context.job.locator(FIRST_DEPTH_ID if colour else 1)
        self._fusion, self._frame_id = DepthFusion(context.transforms), ''
        self._placer: FacePlacer | None = None
        if colour:
            self._placer = None if colour.fusions else colour.stream.placer
            colour.fusions.append(self._fusion)

    def _process(self, message: Any, stamp: float, frame_id: str) -> Result:
        if frame_id != self._frame_id:
            self._locator.reset()
            self._frame_id = frame_id
        surface, heads = (self._of_cloud if hasattr(message, 'fields') else self._of_image)(message, stamp)
        fused, ranges = self._fusion.add_depth(surface, heads, frame_id, stamp)
        if self._placer:
            self._placer.take(ranges)
        if self._fusion.unrelated:
            self._job.note('TF does not relate {!r} and {!r}, so depth is not fused'.format(*self._fusion.unrelated))
        primary = next((each.head.id for each in fused if each.primary), None)
        return result_of_heads(self._job, self._locator, [each.head for each in fused], primary)

    def _of_image(self, message: Any, stamp: float) -> tuple[DepthImage | Cloud, list[Head]]:
        depth, scale = depth_of(message), self._job.options.depth_scale
        try:
            camera = self._job.intrinsics or self._camera(depth.shape)
        except ValueError as error:
            raise ValueError(f'{error}; give the camera with --intrinsics FX FY CX CY') from error
        return DepthImage(depth, camera, scale), self._locator.from_depth(depth, camera, stamp, scale)

    def _of_cloud(self, message: Any, stamp: float) -> tuple[DepthImage | Cloud, list[Head]]:
        points = points_of(message)
        if self._context.cloud_scale:
            points = points * np.float32(self._context.cloud_scale)
        viewpoint, up = self._sensor(stamp)
        cloud = Cloud(points) if viewpoint is None else Cloud(points, viewpoint)
        return cloud, self._locator.from_points(points, stamp, viewpoint, up)

    def _sensor(self, stamp: float) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return where the sensor is in a cloud's frame and which way is up for it, as far as they are known."""
        if self._job.options.viewpoint:
            return np.array(self._job.options.viewpoint) * (self._context.cloud_scale or 1), None
        info = self._context.infos.get(self._info_topic)
        cameras = info.header.frame_id if info else '', self._fusion.colour_frame
        pose = sensor_pose(self._context.transforms, self._frame_id, stamp, *cameras)
        return (None, None) if pose is None else (pose[:3, 3], -pose[:3, 1])


def _cameras(context: _Context) -> dict[str, _Topic]:
    own = context.job.options
    chosen = topics.choose(context.bag, context.job.note, own.topic, own.image_topic, own.depth_topic)
    colours = {topic: _Colour(topic, context) for topic, is_depth in chosen.items() if not is_depth}
    # A depth image comes before a cloud of the same camera: it is denser under a far face.
    depths = sorted(chosen.keys() - colours, key=lambda topic: (context.bag.types[topic] == topics.CLOUD, topic))
    # A driver's clouds are in metres whatever its images' unit, so a scale is theirs only where they stand alone.
    if all(context.bag.types[topic] == topics.CLOUD for topic in depths):
        context.cloud_scale = context.job.options.depth_scale
    paired = {name: _Depth(name, context, colours.get(topics.colour_for(name, list(colours)) or '')) for name in depths}
    return {**colours, **paired}


def bag(path: Path, job: Job) -> Iterator[Result]:
    """Give the result of each image and cloud of a bag, in the order of recording."""
    with Bag(path, job.error) as opened:
        context = _Context(opened, job)
        cameras = _cameras(context)
        total, wanted = sum(opened.counts[topic] for topic in cameras), [*cameras, *context.infos]
        links = opened.topics_of(topics.TRANSFORMS) * any(isinstance(each, _Depth) for each in cameras.values())
        fixed = [topic for topic in links if topic.endswith('tf_static')]
        # The fixed links held before the recording began, though they may be written after its first frames.
        for recorded in itertools.chain(opened.messages(fixed), opened.messages(wanted + links)):
            try:
                if recorded.topic not in cameras:
                    context.take(recorded)
                    continue
                result = cameras[recorded.topic].take(recorded)
            except ValueError as error:
                job.error(f'{recorded.topic}: {error}')
                continue
            result.total = total
            yield result
