"""The one place where the stages are wired together. The nodes, the command and the benchmarks all go through it."""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from face_rw.behaviour.attention import ATTENTION_ANGLE
from face_rw.behaviour.events import Event
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.core.scheme import POINTS
from face_rw.depth.locator import DepthLocator
from face_rw.depth.matching import USUAL_DIVISOR
from face_rw.fusion import (
    RANGES,
    Cloud,
    ColourFrame,
    DepthFrame,
    DepthFusion,
    DepthImage,
    FacePlacer,
    PlacedFace,
    TransformBuffer,
    sensor_pose,
)
from face_rw.image.extractor import FaceExtractor, extract_faces
from face_rw.image.sampling import Picture
from face_rw.mesh import Builds, PlacedDepth, mesh_of_face, mesh_of_head
from face_rw.person import Person
from face_rw.shape import Describer, ShapeFeatures, ShapeModel, face_model
from face_rw.tracking.clock import LARGEST_SLIP
from face_rw.tracking.ids import FIRST_DEPTH_ID

# Measurements that wait for ``new_ranges``: a few seconds' worth, since most programs never ask.
_RANGES_KEPT = 128
_SAME_FRAME = np.eye(4)
# A face's mesh is fitted to a depth frame that was taken within this many seconds of its image.
_MAX_MESH_GAP = 0.05


class _LastColour(NamedTuple):
    stamp: float
    frame_id: str
    people: list[Person]


class Pipeline:
    """Finds and follows the people that one camera sees, with or without a depth camera beside it.

    The options are the nodes' parameters of the same names. Colour and depth may each come from a thread of their own.

    Parameters
    ----------
    quality
        ``'fast'``, or ``'exact'``, which reads each frame of a video as a still is read.
    max_faces, max_heads
        The most faces for an image, and the most heads for a depth frame.
    min_face_size
        The width in pixels of the smallest face to look for.
    min_confidence
        The confidence that a new face or head needs. One that is followed needs half of it.
    smoothing
        Scales the size of the moves that are taken for noise; 0 turns smoothing off.
    walk
        False leaves out the random walks, to measure what they add.
    model
        A ``ShapeModel`` or its file, in place of the shipped mean and modes.
    learn_neutral
        If false, a face's first frame is its neutral shape until ``describer.set_neutral()``.
    attention_angle
        Radians from the camera within which a face must look for its ``attention`` to begin.
    radius_divisor, networks
        As for ``DepthLocator``.
    depth_scale
        Metres in a unit of the depth input. By default 0.001 for integers, and 1 for floats.
    viewpoint
        (3,) where the sensor is in a cloud's frame, in metres. By default at its origin, or where TF has it.
    first_id, first_head_id
        The id of the first face, and of the first head that matches no face.
    transforms
        TF, which relates frames that are given with a ``frame_id``.

    Attributes
    ----------
    extractor, placer, describer, locator, fusion
        The stages. The options are their attributes, and may be changed between frames.

    Examples
    --------
    >>> pipeline = Pipeline()
    >>> for person in pipeline.process(bgr, stamp):  # doctest: +SKIP
    ...     print(person.id, person.position, person.features.measures['smile'])
    """

    def __init__(
        self,
        *,
        quality: str = 'fast',
        max_faces: int = 16,
        max_heads: int = 16,
        min_face_size: float = 40,
        min_confidence: float = 0.9,
        smoothing: float = 1.0,
        walk: bool = True,
        model: ShapeModel | str | os.PathLike | None = None,
        learn_neutral: bool = True,
        attention_angle: float = ATTENTION_ANGLE,
        radius_divisor: int = USUAL_DIVISOR,
        networks: bool = True,
        depth_scale: float | None = None,
        viewpoint: Sequence[float] | np.ndarray | None = None,
        first_id: int = 1,
        first_head_id: int = FIRST_DEPTH_ID,
        transforms: TransformBuffer | None = None,
    ) -> None:
        self.extractor = FaceExtractor(max_faces, min_face_size, min_confidence, smoothing, walk, first_id, quality)
        self.placer = FacePlacer()
        self.describer = Describer(landmark_model(model), learn_neutral, attention_angle)
        self.locator = DepthLocator(max_heads, min_confidence, radius_divisor, first_head_id, networks)
        self.transforms = transforms or TransformBuffer()
        self.fusion = DepthFusion(self.transforms)
        self.depth_scale = depth_scale
        self.viewpoint = viewpoint
        #: Whether ``process`` gives features, and whether it shows its faces to the depth side. A node that runs
        #: alone leaves those stages to the others.
        self.describes = self.fuses = True
        #: Is told of a face that cannot be described, which then has no features. Without it the error is raised.
        self.on_error: Callable[[Face, ValueError], None] | None = None
        #: Whether the last cloud was not in an optical frame, and TF did not tell where its sensor is.
        self.lacks_viewpoint = False
        # It guards the placer and the fusion, where the two cameras meet. The costly stages run outside it.
        self._lock = threading.RLock()
        self._last_colour: _LastColour | None = None
        self._last_depth: DepthFrame | None = None
        self._ranges: deque[np.void] = deque(maxlen=_RANGES_KEPT)
        self._builds = Builds()

    @property
    def events(self) -> list[Event]:
        """The events that began or ended in the last image. A depth frame has none, and leaves these as they are."""
        return self.describer.events

    def process(
        self,
        bgr: Picture,
        stamp: float | None = None,
        camera: Intrinsics | None = None,
        depth: np.ndarray | None = None,
        *,
        frame_id: str = '',
    ) -> list[Person]:
        """Return the people whose faces an image shows, largest first.

        Parameters
        ----------
        bgr
            uint8, BGR (h, w, 3) or grey (h, w).
        stamp
            The frame's time in seconds. None makes it a still, which is searched whole and leaves no trace.
        camera
            The image's calibration. Without one, a 60° field of view is assumed.
        depth
            (h, w) depth, registered to the image: uint16 millimetres or float metres.
        frame_id
            The image's frame in ``transforms``.
        """
        camera = None if camera is None else Intrinsics.of(camera).checked()
        registered = None if depth is None else self._locate_registered(depth, bgr.shape[:2], stamp, camera, frame_id)
        faces = self._find_faces(bgr, stamp, camera)
        features = self.describe(faces, stamp, camera) if self.describes else {}
        poses = {face_id: each.pose for face_id, each in features.items()}
        with self._lock:
            placer, fusion = self._stages(stamp)
            placed = placer.place(faces, bgr.shape, stamp or 0.0, camera, poses)
            heads = {}
            if registered:
                fusion.add_depth(registered)
                self._fuse(placer, fusion, _colour_frame(placed, stamp or 0.0, frame_id))
                placed = placer.place_again()
                heads = {fused.head.id: fused.head for fused in fusion.heads()}
            elif self._last_depth and self.fuses and stamp is not None:
                self.add_faces(_colour_frame(placed, stamp, frame_id))
            people = [Person.of_face(each, features.get(each.face.id), heads.get(each.face.id)) for each in placed]
            surface = PlacedDepth(registered.depth, _SAME_FRAME) if registered else self._depth_beside(stamp)
            for person, each in zip(people, placed):
                person.beside_depth = bool(registered or self._last_depth)
                person.make_mesh = partial(mesh_of_face, each, person.features, surface, self._builds, stamp)
            if stamp is not None:
                self._last_colour = _LastColour(stamp, frame_id, people)
                self._last_depth = registered or self._last_depth
        return people

    def process_depth(
        self,
        depth_or_points: ArrayLike,
        stamp: float | None = None,
        camera: Intrinsics | None = None,
        to_colour: ArrayLike | None = None,
        *,
        frame_id: str = '',
        sensor_frame_id: str = '',
    ) -> list[Person]:
        """Return the people whose heads a depth camera shows, best first. It may have its own rate and place.

        A head takes the id of the face on its ray. That face's range is measured, for the images that follow.

        Parameters
        ----------
        depth_or_points
            A (h, w) depth image, or a cloud of (n, 3) or (h, w, 3) points. It is read again when the next images come,
            so do not write over it.
        stamp
            The frame's time in seconds; None for a still.
        camera
            A depth image's calibration.
        to_colour
            The (4, 4) map from the input's points to the colour camera's. By default they are in one frame.
        frame_id
            The input's frame in ``transforms``, which then stands in for ``to_colour`` and ``viewpoint``. Without
            ``to_colour``, the metres that come from depth stay in this frame.
        sensor_frame_id
            The optical frame of the sensor that took a cloud, where that is known.
        """
        to_colour = None if to_colour is None else _checked_transform(to_colour)
        if stamp is not None:
            self._depth_arrives(stamp, frame_id)
        frame = self._locate(depth_or_points, stamp, camera, frame_id, sensor_frame_id)._replace(to_colour=to_colour)
        with self._lock:
            placer, fusion = self._stages(stamp)
            fusion.add_depth(frame)
            self._fuse(placer, fusion)
            in_colour = {}
            if stamp is not None:
                self._last_depth = frame
                in_colour = {person.id: person for person in self._last_colour.people} if self._last_colour else {}
            people = [Person.of_head(fused, in_colour.get(fused.head.id), to_colour) for fused in fusion.heads()]
        surface = PlacedDepth(frame.depth, _SAME_FRAME if to_colour is None else to_colour)
        for person in people:
            if person.head and person.head.pose:
                person.make_mesh = partial(mesh_of_head, person.head, person.features, surface, self._builds, stamp)
            elif person.placed:
                person.make_mesh = partial(mesh_of_face, person.placed, person.features, None, self._builds, stamp)
        return people

    def finish(self) -> list[Event]:
        """End the video. Returns the events that were still under way, now with their ends, and forgets everyone."""
        events = self.describer.finish()
        self.describer.reset()
        self.forget_faces()
        self.forget_heads()
        return events

    def describe(self, faces: list[Face], stamp: float | None, camera: Intrinsics | None) -> dict[int, ShapeFeatures]:
        """Run the last stages alone, on a frame's faces that were found elsewhere. Returns their features by id."""
        return self.describer.describe(faces, stamp, camera, self.on_error)

    def add_faces(self, frame: ColourFrame) -> None:
        """Show the depth side a frame's faces that were found elsewhere."""
        with self._lock:
            self._fuse(self.placer, self.fusion, frame)

    def add_ranges(self, ranges: np.ndarray) -> None:
        """Take the ``RANGES`` rows that another pipeline measured of this one's faces."""
        with self._lock:
            self.placer.take(ranges)

    def new_ranges(self) -> np.ndarray:
        """Return the ``RANGES`` rows that were measured since the last call."""
        with self._lock:
            ranges = np.array(self._ranges, RANGES)
            self._ranges.clear()
        return ranges

    def depth_to_colour(self) -> np.ndarray | None:
        """Return the (4, 4) map from the last depth frame to the last colour frame, or None if it is not known."""
        with self._lock:
            return self.fusion.to_colour()

    def forget_faces(self) -> None:
        """Drop the faces that are being followed."""
        self.extractor.reset()
        with self._lock:
            self.placer.reset()
            self._last_colour = None
            self._builds = Builds()

    def forget_heads(self) -> None:
        """Drop the heads that are being followed."""
        self.locator.reset()
        with self._lock:
            self.fusion.reset()
            self._last_depth = None

    def _find_faces(self, bgr: Picture, stamp: float | None, camera: Intrinsics | None) -> list[Face]:
        extractor = self.extractor
        if stamp is not None:
            return extractor.process(bgr, stamp, camera)
        return extract_faces(
            bgr, extractor.max_faces, extractor.min_face_size, extractor.min_confidence, extractor.walk, camera
        )

    def _depth_beside(self, stamp: float | None) -> PlacedDepth | None:
        """Return the last depth frame, if it was taken with the image of this stamp and its place is known."""
        last = self._last_depth
        if last is None or stamp is None or abs(last.stamp - self.fusion.offset.seconds - stamp) > _MAX_MESH_GAP:
            return None
        to_colour = self.fusion.to_colour()
        return None if to_colour is None else PlacedDepth(last.depth, to_colour)

    def _stages(self, stamp: float | None) -> tuple[FacePlacer, DepthFusion]:
        """Return the video's placer and fusion, or fresh ones for a still."""
        return (FacePlacer(), DepthFusion(self.transforms)) if stamp is None else (self.placer, self.fusion)

    def _fuse(self, placer: FacePlacer, fusion: DepthFusion, faces: ColourFrame | None = None) -> None:
        if faces:
            fusion.add_faces(faces)
        ranges = fusion.fuse()
        placer.take(ranges)
        self._ranges.extend(ranges)

    def _depth_arrives(self, stamp: float, frame_id: str) -> None:
        """Catch up with what has changed since the last depth frame."""
        if not math.isfinite(stamp):
            raise ValueError(f'the stamp must be a finite time in seconds, not {stamp}')
        with self._lock:
            last, colour = self._last_depth, self._last_colour
            if last and last.frame_id != frame_id:
                self.locator.reset()
            if last and stamp < last.stamp - LARGEST_SLIP:
                self.transforms.rewind(stamp)
            if not last and colour and self.fuses:
                # Until there is depth, ``process`` does not spend time on the fusion.
                placed = [person.placed for person in colour.people if person.placed]
                self.fusion.add_faces(_colour_frame(placed, colour.stamp, colour.frame_id))
            self.fusion.offset.depth_arrived(stamp)

    def _locate(
        self, given: ArrayLike, stamp: float | None, camera: Intrinsics | None, frame_id: str, sensor_frame_id: str = ''
    ) -> DepthFrame:
        """Return a depth image or a cloud with its heads."""
        values = np.asarray(given)
        scale = self.depth_scale or None
        if values.shape[-1:] == (3,):
            points = values * np.float32(scale) if scale else values
            viewpoint, up = self._sensor(frame_id, stamp or 0.0, sensor_frame_id)
            heads = self.locator.from_points(points, stamp, viewpoint, up)
            cloud = Cloud(points) if viewpoint is None else Cloud(points, viewpoint)
            return DepthFrame(stamp or 0.0, frame_id, cloud, heads)
        if camera is None:
            raise ValueError(f'expected (n, 3) points, or a depth image with its camera, but got shape {values.shape}')
        heads = self.locator.from_depth(values, camera, stamp, scale)
        return DepthFrame(stamp or 0.0, frame_id, DepthImage(values, Intrinsics.of(camera), scale), heads)

    def _locate_registered(
        self, depth: np.ndarray, size: tuple[int, ...], stamp: float | None, camera: Intrinsics | None, frame_id: str
    ) -> DepthFrame:
        """Return a depth image that shares the pixels of a colour image of this height and width, with its heads."""
        if np.shape(depth) != size:
            raise ValueError(
                f'depth must be registered to the image, whose shape is {size}, not {np.shape(depth)}; '
                'give other depth to process_depth'
            )
        frame = self._locate(depth, stamp, camera or Intrinsics.assumed(*size), frame_id)
        return frame._replace(to_colour=_SAME_FRAME)

    def _sensor(self, frame_id: str, stamp: float, sensor_frame_id: str) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return where the sensor is in a cloud's frame and which way is up for it, as far as they are known."""
        self.lacks_viewpoint = False
        if self.viewpoint is not None:
            return np.array(self.viewpoint, float), None
        with self._lock:
            colour_frame_id = self.fusion.colour_frame
        pose = sensor_pose(self.transforms, frame_id, stamp, sensor_frame_id, colour_frame_id)
        if pose is None:
            self.lacks_viewpoint = 'optical' not in frame_id
            return None, None
        return pose[:3, 3], -pose[:3, 1]


def landmark_model(model: ShapeModel | str | os.PathLike | None) -> ShapeModel:
    """Return a model of the 68 landmarks, given as such or as a file; by default the shipped one."""
    if not model:
        return face_model()
    loaded = model if isinstance(model, ShapeModel) else ShapeModel.load(model)
    if loaded.mean.shape != (POINTS, 2) or not len(loaded.variances):
        raise ValueError(f'the model must be of (68, 2) landmarks that vary, not of {loaded.mean.shape}')
    return loaded


def _colour_frame(placed: list[PlacedFace], stamp: float, frame_id: str) -> ColourFrame:
    return ColourFrame(stamp, frame_id, [each.sighting for each in placed])


def _checked_transform(given: ArrayLike) -> np.ndarray:
    transform = np.array(given, float)
    if transform.shape != (4, 4) or not np.isfinite(transform).all():
        raise ValueError(f'to_colour must be a finite (4, 4) transform, not {given!r}')
    rotation = transform[:3, :3]
    if np.abs(rotation @ rotation.T - np.eye(3)).max() > 0.05 or transform[3, :3].any():
        raise ValueError('to_colour must hold a rotation, with the translation in metres in its last column')
    return transform
