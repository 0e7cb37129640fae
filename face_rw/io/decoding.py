"""Compressed images to arrays, with their size checked before anything is allocated."""

from __future__ import annotations

import io
import warnings
from typing import Any

import cv2
import numpy as np
from PIL import Image

from face_rw.core.limits import check_image_size
from face_rw.jit import kernel


def decode_image(data: Any, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """Return the (h, w, c) uint8 or uint16 pixels of a JPEG, PNG or the like."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            width, height = Image.open(io.BytesIO(data)).size
    except Image.DecompressionBombError as error:
        raise ValueError(f'the image is past the limit: {error}') from error
    except (OSError, ValueError) as error:
        raise ValueError('the data is not an image in a known format') from error
    check_image_size(height, width)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None or pixels.dtype.kind != 'u':
        raise ValueError('the compressed image is damaged, or is not of 8 or 16 bits')
    return pixels.reshape(*pixels.shape[:2], -1)


@kernel
def _run_lengths(stream: np.ndarray, out: np.ndarray) -> bool:
    """Decode RVL (Wilson 2017): counts of zeros, counts of values, and the values' steps, 3 bits to a nibble."""
    filled = previous = number = shift = 0
    left = -2  # values still to come in this run; -2 and -1 while its two counts are read
    for nibble in range(len(stream) // 4 * 8):
        bits = stream[nibble // 8 * 4 + 3 - nibble % 8 // 2] >> (0 if nibble % 2 else 4)
        number |= (bits & 7) << shift
        shift += 3
        if bits & 8:
            if shift > 30:
                return False
            continue
        if left == -2:
            filled, left = filled + number, -1
        elif left == -1:
            left = number or -2
        elif filled < len(out):
            previous += (number >> 1) ^ -(number & 1)
            out[filled] = previous
            filled, left = filled + 1, left - 1 or -2
        else:
            return False
        if filled >= len(out) and left == -2:
            return filled == len(out)
        number = shift = 0
    return False


def decode_rvl(data: np.ndarray) -> np.ndarray:
    """Return the (h, w, 1) uint16 pixels of a width, a height and an RVL stream."""
    width, height = data[:8].copy().view('<u4').tolist()
    check_image_size(height, width)
    pixels = np.zeros(height * width, np.uint16)
    if not _run_lengths(data[8:].copy(), pixels):
        raise ValueError(f'the RVL data is damaged, or does not hold {width}×{height} pixels')
    return pixels.reshape(height, width, 1)
