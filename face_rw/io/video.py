"""Opens clips and webcams, and writes clips."""

from __future__ import annotations

from pathlib import Path

import cv2

from face_rw.core.limits import check_image_size


def open_video(source: str | Path) -> cv2.VideoCapture:
    """Return the capture of a clip, a device such as /dev/video0, or a webcam's number."""
    number = isinstance(source, str) and source.isdigit()
    if not number and not Path(source).exists():
        raise ValueError(f'there is no file or device {source}')
    capture = cv2.VideoCapture(int(str(source))) if number else cv2.VideoCapture(str(Path(source).absolute()))
    if not capture.isOpened():
        raise ValueError(f'{source} cannot be opened as a video or a webcam')
    check_image_size(int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)))
    # Phones store a turn beside the frames, and some OpenCV releases ignore it unless asked.
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def frame_rate(capture: cv2.VideoCapture) -> float:
    """Return a capture's frames a second; 30 where it does not say."""
    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if 0 < rate <= 1000 else 30.0


def video_writer(path: Path, rate: float, shape: tuple[int, ...]) -> cv2.VideoWriter:
    """Return a writer of BGR frames of this shape."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*'mp4v'), rate, (shape[1], shape[0]))  # type: ignore[attr-defined]
    if not writer.isOpened():
        raise ValueError(f'cannot write a {path.suffix} video in {path.parent}; .mp4, .avi and .mkv work')
    return writer
