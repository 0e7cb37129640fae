"""Reads and writes picture files."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from face_rw.core.files import replacing
from face_rw.io import jpeg
from face_rw.io.decoding import decode_image

_MAX_BYTES = 1 << 30
_ORIENTATION = next(tag for tag, name in ExifTags.TAGS.items() if name == 'Orientation')


class Photo(NamedTuple):
    """A picture file's first page."""

    pixels: np.ndarray  #: (h, w, 1 or 3) uint8 or uint16, grey or BGR, turned as its EXIF data says
    pages: int
    damage: str  #: why the decoder had to make pixels up, or ''


def read_picture(path: Path) -> Photo:
    """Return a picture, or raise ValueError if none can be decoded."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError('the file is past the limit of 1 GiB for a picture')
    data = path.read_bytes()
    # OpenCV turns the other formats, and these two only in its later releases.
    turn_here = data[8:12] == b'WEBP' or data[1:4] == b'PNG'
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    pixels = decode_image(data, flags | cv2.IMREAD_IGNORE_ORIENTATION if turn_here else flags)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')
        with Image.open(path) as image:
            # The further pictures in a camera's JPEG are previews and gain maps.
            pages = 1 if image.format == 'MPO' else getattr(image, 'n_frames', 1)
            if turn_here and 'exif' in image.info:
                pixels = _upright(pixels, image.getexif().get(_ORIENTATION, 1))
        is_short = data.startswith(jpeg.START) and jpeg.lacks_data(data, pixels)
    return Photo(pixels, pages, 'the JPEG is cut off or has a hole' if is_short else '')


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return pixels as they are to be shown, for an EXIF orientation from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Write uint8 BGR or grey pixels in the format that the path's ending names."""
    ending = path.suffix.lower().replace('jfif', 'jpg')
    try:
        done, data = cv2.imencode(ending, pixels)
    except cv2.error:
        done = False
    if not done:
        raise ValueError(f'cannot write this picture as {path.suffix}; .png and .jpg work')
    with replacing(path) as draft:
        draft.write_bytes(data.tobytes())
