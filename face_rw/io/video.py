"""Opens clips and webcams, and writes clips."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from face_rw.core.files import replacing
from face_rw.core.limits import check_image_size

# These releases give memory that they never filled in place of each interlaced frame.
_FAILS_ON_INTERLACING = cv2.__version__.startswith(('4.13.', '4.14.', '5.0.'))


def _name(path: str | Path) -> str:
    """Return a path as OpenCV needs it: absolute, lest it pass for a URL. One that is no UTF-8 would crash it."""
    name = str(Path(path).absolute())
    if any('\ud800' <= letter <= '\udfff' for letter in name):
        raise ValueError('OpenCV cannot open a video whose path is not UTF-8; rename it')
    return name


def _open_file(path: str | Path) -> cv2.VideoCapture:
    # Older releases have no such setting, and decode on every core.
    one_core = [cv2.CAP_PROP_N_THREADS, 1] if hasattr(cv2, 'CAP_PROP_N_THREADS') else []
    return cv2.VideoCapture(_name(path), cv2.CAP_FFMPEG, one_core)


def _check_interlacing(path: str | Path) -> None:
    """Raise ValueError if a clip's frames are memory that was never filled: black, or different for two readers."""
    captures = _open_file(path), _open_file(path)
    first, second = (capture.read()[1] for capture in captures)
    if first is None:
        return
    while first is not None and np.array_equal(first, second):
        if first.any():
            return
        first, second = (capture.read()[1] for capture in captures)
    raise ValueError(
        f'the video is interlaced (or wholly black), and OpenCV {cv2.__version__} cannot read interlaced video; '
        "install 4.12 or older, or 5.1 or newer, as with `pip install 'opencv-python-headless>=5.1'`"
    )


def open_video(source: str | Path) -> cv2.VideoCapture:
    """Return the capture of a clip, a device such as /dev/video0, or a webcam's number."""
    is_number = isinstance(source, str) and source.isdigit()
    if not is_number and not Path(source).exists():
        raise ValueError(f'there is no file or device {source}')
    if is_number:
        capture = cv2.VideoCapture(int(str(source)))
    elif Path(source).is_file():
        if _FAILS_ON_INTERLACING:
            _check_interlacing(source)
        capture = _open_file(source)
    else:
        capture = cv2.VideoCapture(_name(source))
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


@contextmanager
def writing_video(path: Path, rate: float, shape: tuple[int, ...]) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a writer of BGR frames, which it scales to ``shape``. The clip takes its name only if it reads back whole.

    OpenCV does not say when a write fails, as on a full disk.
    """
    size = shape[1], shape[0]
    written = 0

    def write(frame: np.ndarray) -> None:
        nonlocal written
        writer.write(frame if frame.shape[1::-1] == size else cv2.resize(frame, size))
        written += 1

    with replacing(path) as draft:
        writer = cv2.VideoWriter(_name(draft), cv2.VideoWriter_fourcc(*'mp4v'), rate, size)  # type: ignore[attr-defined]
        if not writer.isOpened():
            raise ValueError(f'cannot write {path}; its folder needs room, and .mp4, .avi and .mkv work')
        try:
            yield write
        finally:
            writer.release()
        _check_room(draft)
        if (found := _packet_count(draft)) != written:
            raise OSError(f'{path} was not written: only {found} of its {written} frames reached the disk. Is it full?')


def _check_room(path: Path) -> None:
    """Raise OSError if a file cannot grow, in which case its last bytes may be missing too."""
    with path.open('r+b') as file:
        size = file.seek(0, 2)
        file.write(bytes(4096))
        file.truncate(size)


def _packet_count(path: Path) -> int:
    capture = _open_file(path)
    count = 0
    # This format leaves the packets undecoded.
    capture.set(cv2.CAP_PROP_FORMAT, -1)
    while capture.grab():
        count += 1
    return count
