"""Gives a bag's images, clouds, calibrations and TF to a pipeline for each camera, as the nodes would."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from face_rw.cli.job import Job
from face_rw.core.camera import Intrinsics, is_rectified
from face_rw.fusion import ColourFrame, TransformBuffer
from face_rw.io import topics
from face_rw.io.bags import Bag, Recorded
from face_rw.io.cloud_messages import points_of
from face_rw.io.image_messages import depth_of, picture_of, seconds
from face_rw.io.results import Result
from face_rw.pipeline import Pipeline

# A topic whose first messages, this many, all have one stamp has a driver that does not stamp. No bunch is this long.
_SAME_STAMPS = 40
# The frames a second that an annotated video may have.
_MIN_RATE = 1.0
_MAX_RATE = 120.0


class _Context(ExitStack):
    """What the cameras of a bag share. Leaving it ends their videos."""

    def __init__(self, bag: Bag, job: Job) -> None:
        super().__init__()
        self.bag = bag
        self.job = job
        self.transforms = TransformBuffer()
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
        self.name = name
        self._context = context
        self._job = context.job
        self._frame = -1
        self._info_topic = topics.camera_info_for(name, context.infos)
        count = context.bag.counts[name]
        self._rate = min(max(round((count - 1) / max(context.bag.duration, 1e-3), 2), _MIN_RATE), _MAX_RATE)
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
        frame_id = message.header.frame_id
        return replace(
            self._process(message, stamp, frame_id),
            topic=self.name,
            frame=self._frame,
            frame_id=frame_id,
            stamp=stamp,
            recorded=recorded.time,
            rate=self._rate,
        )

    def _process(self, message: Any, stamp: float, frame_id: str) -> Result:
        raise NotImplementedError

    def _camera(self, shape: tuple[int, ...]) -> Intrinsics:
        info = self._context.infos.get(self._info_topic, self._job.calibration)
        if info is None:
            raise ValueError(f'the bag has no {self._info_topic}')
        return Intrinsics.from_camera_info(info, shape, is_rectified(self.name))


class _Colour(_Topic):
    """A colour or infrared camera."""

    def __init__(self, name: str, context: _Context) -> None:
        super().__init__(name, context)
        self.pipeline = context.enter_context(context.job.following(name, transforms=context.transforms))
        #: Those of the depth topics that go with this one. The first is this one's own, and gives the faces their
        #: ranges. The others only take the faces' ids.
        self.depth_pipelines: list[Pipeline] = []

    def _process(self, message: Any, stamp: float, frame_id: str) -> Result:
        picture = picture_of(message)
        try:
            camera = self._camera(picture.shape)
        except ValueError as error:
            camera = None
            self._job.note(f'{self.name}: {error}, so x, y and z assume a 60° field of view')
        result = self._job.image_result(picture, self.pipeline.process(picture, stamp, camera, frame_id=frame_id))
        self._job.add_events(self.pipeline.events, self.name)
        for other in self.depth_pipelines[1:]:
            other.add_faces(ColourFrame(stamp, frame_id, [found.placed.sighting for found in result.faces]))
        return result


class _Depth(_Topic):
    """A depth camera, whose values have a unit of ``scale`` metres."""

    def __init__(self, name: str, context: _Context, colour: _Colour | None, scale: float | None) -> None:
        super().__init__(name, context)
        if colour is None:
            self._pipeline = self._job.pipeline(transforms=context.transforms, first_head_id=1)
        else:
            shares = not colour.depth_pipelines
            self._pipeline = colour.pipeline if shares else self._job.pipeline(transforms=context.transforms)
            colour.depth_pipelines.append(self._pipeline)
        self._pipeline.depth_scale = scale
        if self._job.options.viewpoint:
            self._pipeline.viewpoint = np.array(self._job.options.viewpoint) * (scale or 1)
        self._told_of_clocks = False

    def _process(self, message: Any, stamp: float, frame_id: str) -> Result:
        pipeline = self._pipeline
        if hasattr(message, 'fields'):
            info = self._context.infos.get(self._info_topic)
            sensor = info.header.frame_id if info else ''
            people = pipeline.process_depth(points_of(message), stamp, frame_id=frame_id, sensor_frame_id=sensor)
        else:
            depth = depth_of(message)
            people = pipeline.process_depth(depth, stamp, self._depth_camera(depth.shape), frame_id=frame_id)
        if pipeline.fusion.unrelated:
            self._job.note('TF does not relate {!r} and {!r}, so depth is not fused'.format(*pipeline.fusion.unrelated))
        if pipeline.fusion.offset.seconds and not self._told_of_clocks:
            self._told_of_clocks = self._job.note(f'{self.name}: {pipeline.fusion.offset.explanation}')
        return self._job.depth_result(pipeline, people)

    def _depth_camera(self, shape: tuple[int, ...]) -> Intrinsics:
        try:
            return self._job.intrinsics or self._camera(shape)
        except ValueError as error:
            raise ValueError(f'{error}; give the camera with --intrinsics FX FY CX CY') from error


def _cameras(context: _Context) -> dict[str, _Topic]:
    options = context.job.options
    chosen = topics.choose(context.bag, context.job.note, options.topic, options.image_topic, options.depth_topic)
    colours = {topic: _Colour(topic, context) for topic, is_depth in chosen.items() if not is_depth}
    depths = chosen.keys() - colours
    clouds = {topic for topic in depths if context.bag.types[topic] == topics.CLOUD}
    cameras: dict[str, _Topic] = dict(colours)
    # A depth image comes before a cloud of the same camera: it is denser under a far face.
    for topic in [*sorted(depths - clouds), *sorted(clouds)]:
        # A driver's clouds are in metres whatever its images' unit, so a scale is theirs only where they stand alone.
        scale = None if topic in clouds and clouds != depths else options.depth_scale
        cameras[topic] = _Depth(topic, context, colours.get(topics.colour_for(topic, list(colours)) or ''), scale)
    return cameras


def bag(path: Path, job: Job) -> Iterator[Result]:
    """Give the result of each image and cloud of a bag, in the order of recording."""
    with Bag(path, job.error) as opened, _Context(opened, job) as context:
        cameras = _cameras(context)
        total = sum(opened.counts[topic] for topic in cameras)
        wanted = [*cameras, *context.infos]
        has_depth = any(isinstance(each, _Depth) for each in cameras.values())
        links = opened.topics_of(topics.TRANSFORMS) if has_depth else []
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
