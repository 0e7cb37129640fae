"""Finds out whether a JPEG lacks part of its data. Its decoder fills in grey for that, and does not fail."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

START = b'\xff\xd8'
END = b'\xff\xd9'
_START_OF_SCAN = 0xDA
# Any marker but the restart markers, which stand within a scan's data and count from 0 to 7.
_MARKER = re.compile(rb'\xff([^\0\xd0-\xd7\xff])')
_RESTART = re.compile(rb'\xff([\xd0-\xd7])')
_GREY = 128
_FILLER = bytes(range(1, 255)) * 4


class _Scan(NamedTuple):
    """One pass over the picture. A progressive JPEG has several, each with some bits of some coefficients."""

    data: slice
    coefficients: int  # of a block, over all its components
    refines: bool  # whether it adds one bit to coefficients that an earlier scan has begun
    bits_left: int  # of each, for later scans


def lacks_data(data: bytes, pixels: np.ndarray) -> bool:
    """Return whether a JPEG, which decodes to these (h, w, c) pixels, is cut off or has lost bytes in between."""
    scans = list(_scans(data))
    if not _is_complete(scans):
        return True
    for scan in scans:
        numbers = np.frombuffer(b''.join(_RESTART.findall(data[scan.data])), np.uint8) % 8
        if (numbers != np.arange(len(numbers)) % 8).any():
            return True
    # A single scan that ends too early leaves its last corner grey, wherever the EXIF data has turned it.
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    has_grey_corner = (corners == _GREY).all(1).any()
    if not scans or (len(scans) == 1 and scans[0].data.stop < len(data) and not has_grey_corner):
        return False
    # Bytes after a scan's end change the picture only if the decoder was still in need of some.
    ends = [scan.data.stop for scan in scans]
    pieces = [data[start:end] for start, end in zip([0, *ends], ends)]
    try:
        return _decoded(b''.join(pieces) + END) != _decoded(_FILLER.join([*pieces, END]))
    except OSError:
        return True


def _is_complete(scans: list[_Scan]) -> bool:
    """Return whether every coefficient that a scan begins gets all its bits from the others."""
    begun = [scan for scan in scans if not scan.refines]
    promised_bits = sum(scan.coefficients * scan.bits_left for scan in begun)
    given_bits = sum(scan.coefficients for scan in scans if scan.refines)
    return promised_bits == given_bits


def _scans(data: bytes) -> Iterator[_Scan]:
    """Give the scans of the main picture, and not those of its thumbnail."""
    at = len(START)
    while (marker := _MARKER.search(data, at)) and marker[0] != END:
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], 'big')
        header = data[marker.end() + 2 : at]
        if marker[1][0] == _START_OF_SCAN and len(header) > 3:
            components = header[0]
            first, last, bits = header[-3:]
            following = _MARKER.search(data, at)
            end = following.start() if following else len(data)
            yield _Scan(slice(at, end), components * (last - first + 1), bits >> 4 > 0, bits & 15)


def _decoded(data: bytes) -> bytes:
    # Unlike OpenCV, Pillow prints no warning about the filler.
    with Image.open(io.BytesIO(data)) as image:
        image.draft('L', image.size)
        return image.tobytes()
