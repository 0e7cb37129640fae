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


def stated_size(data: Any) -> tuple[int, int]:
    """Return the height and width that the header of a JPEG, PNG or the like states."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            width, height = Image.open(io.BytesIO(data)).size
    except Image.DecompressionBombError as error:
        raise ValueError(f'the image is past the limit: {error}') from error
    except (OSError, ValueError) as error:
        raise ValueError('the data is not an image in a known format') from error
    return height, width


def decode_image(data: Any, flags: int = cv2.IMREAD_UNCHANGED, floats: bool = False) -> np.ndarray:
    """Return the (h, w, c) uint8 or uint16 pixels of a JPEG, PNG or the like; with ``floats``, also float32 ones."""
    check_image_size(*stated_size(data))
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None or not (pixels.dtype.kind == 'u' or (floats and pixels.dtype == np.float32)):
        raise ValueError('the compressed image is damaged, or is not of 8 or 16 bits')
    return pixels.reshape(*pixels.shape[:2], -1)


@kernel
def _next_number(stream: np.ndarray, nibble: int) -> tuple[int, int]:
    """Return the number that starts at a nibble of an RVL stream, or -1 if there is none, and the nibble after it.

    The stream is 32-bit little-endian words, each filled from its top. A nibble holds three bits and a flag for more.
    """
    number = 0
    for shift in range(0, 33, 3):
        if nibble >= len(stream) // 4 * 8:
            break
        byte = stream[nibble // 8 * 4 + 3 - nibble % 8 // 2]
        bits = byte >> (0 if nibble % 2 else 4)
        nibble += 1
        number |= (bits & 7) << shift
        if not bits & 8:
            return number, nibble
    return -1, nibble


@kernel
def _run_lengths(stream: np.ndarray, out: np.ndarray) -> bool:
    """Decode RVL (Wilson 2017): a count of zeros, a count of values, and each value's step, over and over."""
    nibble = filled = value = np.int64(0)
    while filled < len(out):
        zeros, nibble = _next_number(stream, nibble)
        count, nibble = _next_number(stream, nibble)
        if zeros < 0 or count < 0 or filled + zeros + count > len(out):
            return False
        filled += zeros
        for _ in range(count):
            step, nibble = _next_number(stream, nibble)
            if step < 0:
                return False
            # The lowest bit is the sign.
            value += (step >> 1) ^ -(step & 1)
            out[filled] = value
            filled += 1
    return True


def decode_rvl(data: np.ndarray) -> np.ndarray:
    """Return the (h, w, 1) uint16 pixels of a width, a height and an RVL stream."""
    width, height = data[:8].copy().view('<u4').tolist()
    check_image_size(height, width)
    pixels = np.zeros(height * width, np.uint16)
    if not _run_lengths(data[8:].copy(), pixels):
        raise ValueError(f'the RVL data is damaged, or does not hold {width}×{height} pixels')
    return pixels.reshape(height, width, 1)
