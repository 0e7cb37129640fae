"""Runs the pipeline on a picture, a video or a scan."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from face_rw.cli.job import Job
from face_rw.core.camera import Intrinsics
from face_rw.fusion import ASSUMED
from face_rw.io import scan_views
from face_rw.io.clips import Clip
from face_rw.io.frame import CameraFrame
from face_rw.io.pictures import read_picture
from face_rw.io.results import Result
from face_rw.io.scans import METRES, read_scan
from face_rw.io.topics import looks_like_depth

# The sum of a head's three confidences that ends the search for a better side of a scan.
_PLAINLY_SEEN = 2.5


def _camera(job: Job, shape: tuple[int, ...]) -> Intrinsics | None:
    return Intrinsics.from_camera_info(job.calibration, shape) if job.calibration else None


def picture(path: Path, job: Job) -> Iterator[Result]:
    """Give the faces of a photo, or the heads of a depth image."""
    pixels, pages, damage = read_picture(path)
    if damage:
        job.error(f'part of the picture is lost ({damage})')
    if pages > 1:
        job.note(f'only the first of its {pages} pages or frames is read')
    may_be_depth = pixels.dtype == np.uint16 and pixels.shape[2] == 1
    scale = job.options.depth_scale
    if may_be_depth and (job.intrinsics or scale):
        camera = job.intrinsics or _camera(job, pixels.shape)
        if camera is None:
            raise ValueError('a depth image needs its camera: give --intrinsics FX FY CX CY or --calibration')
        pipeline = job.pipeline(depth_scale=scale)
        yield job.depth_result(pipeline, pipeline.process_depth(pixels[..., 0], None, camera))
        return
    image = CameraFrame(pixels)
    result = job.image_result(image, job.pipeline().process(image, None, _camera(job, pixels.shape)))
    if may_be_depth and not result.faces and looks_like_depth(pixels[..., 0]):
        raise ValueError(
            'this 16-bit grey picture shows no face; '
            'if it is a depth image, give its camera with --intrinsics FX FY CX CY'
        )
    yield result


def video(path: Path, job: Job) -> Iterator[Result]:
    """Give the faces of each frame of a clip."""
    clip = Clip(path)
    where = {'rate': clip.rate, 'total': clip.total or None, 'pixel_aspect': clip.pixel_aspect}
    with job.following() as pipeline:
        for number, (stamp, frame) in enumerate(clip):
            camera = _camera(job, frame.shape)
            if assumed := camera is None and clip.pixel_aspect != 1:
                camera = _stretched(frame.shape, clip.pixel_aspect)
            result = job.image_result(frame, pipeline.process(frame, stamp, camera), frame=number, stamp=stamp, **where)
            job.add_events(pipeline.events)
            if assumed:
                for found in result.faces:
                    found.placed.depth_source = ASSUMED
            yield result


def _stretched(shape: tuple[int, ...], pixel_aspect: float) -> Intrinsics:
    """Return the camera that is assumed for an image whose pixels are ``pixel_aspect`` times as wide as high."""
    square = Intrinsics.assumed(shape[0], round(shape[1] * pixel_aspect))
    return Intrinsics(square.fx / pixel_aspect, square.fy, (shape[1] - 1) / 2, square.cy)


def scan(path: Path, job: Job) -> Iterator[Result]:
    """Give the heads of a mesh or a cloud, from the side that shows one best."""
    unit = job.options.unit
    given = job.options.viewpoint
    surface = read_scan(path, unit)
    size = scan_views.extent_of(surface).sides.max()
    odd_size = f'the scan is {size:.3g} m across if its unit is {unit}, a size that no head has; give the right --unit'
    if not scan_views.SMALLEST < size < scan_views.LARGEST:
        raise ValueError(odd_size)
    best: tuple[float, Result] | None = None
    for viewpoint in [np.array(given) * METRES[unit]] if given else scan_views.viewpoints(surface):
        pipeline = job.pipeline(viewpoint=viewpoint)
        result = job.depth_result(pipeline, pipeline.process_depth(scan_views.seen_from(surface, viewpoint)), True)
        seen = max((found.head.point_confidence.sum() for found in result.heads), default=0)
        if best is None or seen > best[0]:
            best = seen, result
        if seen > _PLAINLY_SEEN:
            break
    rightly_seen = given or size < scan_views.PERSON or scan_views.from_sensor(surface)
    if best is None or not (best[1].heads or rightly_seen):
        raise ValueError(f"no head was found, and {odd_size}, or for a room the sensor's place as --viewpoint")
    yield best[1]
