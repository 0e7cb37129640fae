"""Finds the faces in each kind of input file, frame by frame."""

from __future__ import annotations

import itertools
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.core.head import Head
from face_rw.depth.drawing import draw_heads
from face_rw.depth.locator import DepthLocator
from face_rw.image.drawing import canvas_of, draw_parts
from face_rw.image.extractor import FaceExtractor, extract_faces
from face_rw.image.sampling import Picture
from face_rw.io import scans
from face_rw.io.cloud_messages import points_of
from face_rw.io.decoding import decode_image
from face_rw.io.frame import Frame
from face_rw.io.image_messages import depth_of, intrinsics_of, picture_of, seconds
from face_rw.io.video import frame_rate, open_video

PICTURES = {'.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.pgm', '.ppm'}
VIDEOS = {'.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv', '.ogv', '.mts', '.3gp', '.gif'}
_BAGS = {'.mcap', '.db3'}
_MOST_PICTURE_BYTES = 1 << 30


@dataclass
class Result:
    """What was found in one frame."""

    draw: Callable[[], np.ndarray]
    faces: list[Face] = field(default_factory=list)
    heads: list[Head] = field(default_factory=list)
    frame: int = 0
    stamp: float | None = None  #: seconds; None for a still
    topic: str = ''
    rate: float = 30.0  #: frames a second
    total: int | None = None  #: frames in the input, where known


#: A reader gives results, and an error for each frame that it had to skip.
Reader = Callable[[Path, Namespace], Iterator[Result | ValueError]]


def _of_faces(picture: Picture, faces: list[Face], **more: Any) -> Result:
    return Result(lambda: draw_parts(canvas_of(picture), faces), faces, **more)


def _of_heads(locator: DepthLocator, heads: list[Head], **more: Any) -> Result:
    view = locator.view
    return Result(lambda: draw_heads(view, heads) if view else np.zeros((240, 320, 3), np.uint8), heads=heads, **more)


def _picture(path: Path, options: Namespace) -> Iterator[Result]:
    if path.stat().st_size > _MOST_PICTURE_BYTES:
        raise ValueError('the file is past the limit of 1 GiB for a picture')
    # These flags apply the EXIF rotation and drop the alpha.
    pixels = decode_image(path.read_bytes(), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    may_be_depth = pixels.dtype == np.uint16 and pixels.shape[2] == 1
    if may_be_depth and options.intrinsics:
        locator = DepthLocator()
        yield _of_heads(locator, locator.from_depth(pixels[..., 0], Intrinsics(*options.intrinsics)))
        return
    picture = Frame(pixels)
    faces = extract_faces(picture, min_face_size=options.min_face_size)
    if may_be_depth and not faces:
        raise ValueError(
            'this 16-bit grey picture shows no face; '
            'if it is a depth image, give its camera with --intrinsics FX FY CX CY'
        )
    yield _of_faces(picture, faces)


def _video(path: Path, options: Namespace) -> Iterator[Result]:
    capture, extractor = open_video(path), FaceExtractor(min_face_size=options.min_face_size)
    rate, total = frame_rate(capture), max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    for number in itertools.count():
        frame = capture.read()[1]
        if frame is None:
            break
        yield _of_faces(
            frame,
            extractor.process(frame, number / rate),
            frame=number,
            stamp=number / rate,
            rate=rate,
            total=total or None,
        )
    # Other containers only estimate their length.
    if not number or (path.suffix.lower() in ('.mp4', '.mov', '.avi') and number < 0.8 * total - 10):
        raise ValueError(f'the video is damaged: only {number} of its {total} frames can be read')


def _scan(path: Path, options: Namespace) -> Iterator[Result]:
    best = None
    for points, viewpoint in scans.views(path, options.unit, options.viewpoint):
        locator = DepthLocator()
        result = _of_heads(locator, locator.from_points(points, viewpoint=viewpoint))
        seen = max((head.point_confidence.sum() for head in result.heads), default=0)
        if best is None or seen > best[0]:
            best = seen, result
        if seen > 2.5:
            break
    if best:
        yield best[1]


def _bag(path: Path, options: Namespace) -> Iterator[Result | ValueError]:
    from rosbags.rosbag2 import Reader as BagReader
    from rosbags.typesys import Stores, get_typestore

    types = get_typestore(Stores.ROS2_HUMBLE)
    with BagReader(path) as bag:
        usable = [
            c
            for c in bag.connections
            if c.msgtype in [f'sensor_msgs/msg/{name}' for name in ('Image', 'CompressedImage', 'PointCloud2')]
        ]
        chosen = [
            c
            for c in usable
            if not options.topic or c.topic.lstrip('/') in [name.lstrip('/') for name in options.topic]
        ]
        if len({c.topic for c in chosen}) < len(set(options.topic or [''])):
            raise ValueError(
                f'the bag lacks {" or ".join(options.topic or ["images and clouds"])}; '
                f'its images and clouds: {", ".join(c.topic for c in usable) or "none"}'
            )
        described = [c for c in bag.connections if c.msgtype == 'sensor_msgs/msg/CameraInfo']
        # A recording may start between an image and its camera_info.
        infos = {
            c.topic: types.deserialize_cdr(raw, c.msgtype)
            for c in described
            for *_, raw in itertools.islice(bag.messages([c]), 1)
        }
        streams = {c.topic: _Stream(c.topic, options, c.msgcount / max(bag.duration * 1e-9, 1e-3)) for c in chosen}
        total = sum(c.msgcount for c in chosen)
        for connection, _, raw in bag.messages(chosen + described):
            message = types.deserialize_cdr(raw, connection.msgtype)
            if connection.topic not in streams:
                infos[connection.topic] = message
                continue
            try:
                yield from streams[connection.topic].take(message, infos, total)
            except ValueError as error:
                yield ValueError(f'{connection.topic}: {error}')


class _Stream:
    """One topic of a bag."""

    def __init__(self, topic: str, options: Namespace, rate: float) -> None:
        self._topic, self._rate, self._frame = topic, min(max(round(rate), 1), 120), -1
        self._extractor, self._locator = FaceExtractor(min_face_size=options.min_face_size), DepthLocator()
        self._intrinsics = options.intrinsics

    def take(self, message: Any, infos: dict[str, Any], total: int) -> Iterator[Result]:
        """Give the result of a message; none for one of our own tables."""
        self._frame += 1
        stamp, kind = seconds(message.header), getattr(message, 'encoding', getattr(message, 'format', '')).lower()
        where = {'frame': self._frame, 'stamp': stamp, 'topic': self._topic, 'rate': self._rate, 'total': total}
        if hasattr(message, 'fields'):
            if not any(each.name in ('face_id', 'shape_index') for each in message.fields):
                yield _of_heads(self._locator, self._locator.from_points(points_of(message), stamp), **where)
        elif kind in ('16uc1', '32fc1') or 'compresseddepth' in kind or (kind == 'mono16' and 'depth' in self._topic):
            depth = depth_of(message)
            yield _of_heads(
                self._locator, self._locator.from_depth(depth, self._camera(infos, depth.shape), stamp), **where
            )
        else:
            picture = picture_of(message)
            yield _of_faces(picture, self._extractor.process(picture, stamp), **where)

    def _camera(self, infos: dict[str, Any], shape: tuple[int, ...]) -> Intrinsics:
        if self._intrinsics:
            return Intrinsics(*self._intrinsics)
        base = self._topic.removesuffix('/compressedDepth')
        for name in (f'{base}_camera_info', f'{base.rpartition("/")[0]}/camera_info'):
            if name in infos:
                return intrinsics_of(infos[name], shape, rectified=True)
        raise ValueError(f'the bag has no {name}; give the camera with --intrinsics FX FY CX CY')


def reader_of(path: Path) -> Reader | None:
    """Return the reader for a file's ending, or for a bag's folder."""
    if path.is_dir():
        return (
            _bag
            if os.path.exists(path / 'metadata.yaml')
            and any(file.suffix in (*_BAGS, '.zstd') for file in path.iterdir())
            else None
        )
    kinds: tuple[tuple[set[str], Reader], ...] = (
        (PICTURES | {'.heic', '.heif'}, _picture),
        (VIDEOS, _video),
        (scans.ENDINGS, _scan),
        (_BAGS, _bag),
    )
    return next((reader for endings, reader in kinds if path.suffix.lower() in endings), None)


def inputs_in(path: Path) -> list[Path]:
    """Return the input itself, or those that a folder holds at any depth. Hidden files are left out."""
    if not path.exists():
        raise ValueError(f'there is no file or folder {path}')
    if reader_of(path):
        return [path]
    if not path.is_dir():
        raise ValueError(
            f'{path} has an ending that is not known; '
            f'these are: {" ".join(sorted(PICTURES | VIDEOS | scans.ENDINGS | _BAGS))}'
        )
    found: list[Path] = []
    locked: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=locked.append):
        found += [
            Path(folder, name) for name in folders + names if not name.startswith('.') and reader_of(Path(folder, name))
        ]
        folders[:] = [name for name in folders if not name.startswith('.') and not reader_of(Path(folder, name))]
    found += [Path(error.filename) for error in locked]
    if not found:
        raise ValueError(f'{path} holds no picture, video, scan or bag')
    return sorted(found)
