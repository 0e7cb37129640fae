"""A camera's frame as it was stored, which becomes 8-bit BGR or grey only where it is read."""

from __future__ import annotations

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from face_rw.jit import kernel

# The pixels between the samples that find a region's brightest patch. A glint is narrower, and a face is wider.
_PATCH_STEP = 6
_PATCH = np.ones((2, 2), np.uint8)
# A region that is darker than its frame by no more than this keeps the frame's scale, which is the steadier.
_SPARE_BITS = 2
# The conversions that at most reorder or drop channels, and whether red comes first.
_RED_FIRST = {None: False, cv2.COLOR_RGB2BGR: True, cv2.COLOR_BGRA2BGR: False, cv2.COLOR_RGBA2BGR: True}
# The row and the column of the red pixel in each mosaic's first square.
_RED_AT = {
    cv2.COLOR_BayerBG2BGR: (0, 0),
    cv2.COLOR_BayerGB2BGR: (0, 1),
    cv2.COLOR_BayerGR2BGR: (1, 0),
    cv2.COLOR_BayerRG2BGR: (1, 1),
}


@lru_cache(maxsize=16)
def _tone_curve(usual_bits: int, peak_bits: int) -> np.ndarray:
    """Return the uint8 level of each 16-bit one: straight among the usual levels, and logarithmic above."""
    knee = 2.0 ** (usual_bits - 2)
    curve = np.log1p(np.arange(1 << 16) / knee) / np.log1p(2**peak_bits / knee)
    return np.minimum(255 * curve + 0.5, 255).astype(np.uint8)


def _usual_bits(pixels: np.ndarray) -> int:
    """Return the bits that hold 99 % of some 16-bit pixels; at least 8."""
    sample = pixels[:: len(pixels) // 24 | 1, :: pixels.shape[1] // 24 | 1].ravel()
    rank = len(sample) * 99 // 100
    return max(int(np.partition(sample, rank)[rank]).bit_length(), 8)


def _to_8_bits(region: np.ndarray, frame_bits: int) -> np.ndarray:
    """Return (h, w, c) uint16 pixels as uint8, scaled to the range of their frame or, where that fails, their own.

    Infrared cameras fill only the low 10 or 12 bits, and their light falls with the square of the distance. So a
    small face may be far brighter than the room, or far darker than a lamp, and neither may be lost.
    """
    usual = _usual_bits(region)
    peak = usual
    # A smaller region holds no patch, and OpenCV 4.5 cannot erode its single sample.
    if usual < 16 and max(region.shape[:2]) > _PATCH_STEP:
        peak = max(usual, int(cv2.erode(_every(region, _PATCH_STEP), _PATCH).max()).bit_length())
    if frame_bits - _SPARE_BITS <= usual <= peak <= frame_bits:
        peak = frame_bits
    elif peak > usual + 1:
        return _tone_curve(usual, peak).take(region)
    return cv2.convertScaleAbs(region, alpha=255 / (2**peak - 1)).reshape(region.shape)


def _every(pixels: np.ndarray, step: int) -> np.ndarray:
    """Return ``pixels[::step, ::step]`` of (h, w, c) pixels, copied several times faster than numpy does."""
    if step == 1:
        return pixels
    height, width, channels = pixels.shape
    out = np.empty((math.ceil(height / step), math.ceil(width / step), channels), pixels.dtype)
    # OpenCV copies evenly only whole steps, so the last row and column are numpy's.
    rows, columns = height // step, width // step
    if rows and columns:
        picked = cv2.resize(pixels[: rows * step, : columns * step], (columns, rows), interpolation=cv2.INTER_NEAREST)
        out[:rows, :columns] = picked.reshape(rows, columns, channels)
    out[rows:] = pixels[rows * step :: step, ::step]
    out[:, columns:] = pixels[::step, columns * step :: step]
    return out


@kernel
def _demosaic(
    values: np.ndarray, line: int, ys: np.ndarray, xs: np.ndarray, red: tuple[int, int], out: np.ndarray
) -> None:
    """Fill ``out`` with the BGR at some inner rows and columns of a mosaic whose rows are ``line`` values apart."""
    red_row, red_column = red
    # Unsigned indices spare numba the test for negative ones.
    right = np.uint64(1)
    down = np.uint64(line)
    for row in range(len(ys)):
        # Every other pixel of a row is green. The rest have the row's own colour, which is red or blue.
        is_red_row = ys[row] & 1 == red_row
        own_channel = 2 if is_red_row else 0
        own_parity = red_column if is_red_row else 1 - red_column
        start = ys[row] * line
        for column in range(len(xs)):
            at = np.uint64(start + xs[column])
            above, below = at - down, at + down
            horizontal = np.int64(values[at - right] + values[at + right])
            vertical = np.int64(values[above] + values[below])
            # Each colour is first found as four times its value.
            if xs[column] & 1 == own_parity:
                corners = values[above - right] + values[above + right] + values[below - right] + values[below + right]
                own = 4 * np.int64(values[at])
                green = horizontal + vertical
                other = np.int64(corners)
            else:
                own = 2 * horizontal
                green = 4 * np.int64(values[at])
                other = 2 * vertical
            out[row, column, own_channel] = (own + 2) >> 2
            out[row, column, 1] = (green + 2) >> 2
            out[row, column, 2 - own_channel] = (other + 2) >> 2


class CameraFrame:
    """Pixels of any encoding, which slice as a uint8 BGR or grey array does, with one odd step for both axes.

    Parameters
    ----------
    pixels
        (h, w, c) of 8 or 16 bits, in either byte order.
    conversion
        OpenCV's code from their encoding to BGR.
    chroma
        (h / 2, w / 2, 2), for the encodings that keep it in a plane of its own. Further channels are passed over.
    """

    def __init__(self, pixels: np.ndarray, conversion: int | None = None, chroma: np.ndarray | None = None) -> None:
        pixels = pixels if pixels.flags.aligned else pixels.copy()
        # OpenCV takes every array for native, so the bytes are swapped only once they have been picked.
        self._pixels = pixels.view(pixels.dtype.newbyteorder('='))
        self._swapped = not pixels.dtype.isnative
        self._conversion = conversion
        self._chroma = chroma
        self._bits = _usual_bits(pixels) if pixels.itemsize == 2 else 8
        self.shape = (*pixels.shape[:2], 1 if conversion is None and pixels.shape[2] == 1 else 3)
        #: The pixels and whether red comes first, where they can be sampled as they lie.
        self.packed: tuple[np.ndarray, bool] | None = None
        if pixels.itemsize == 1 and pixels.flags.c_contiguous and conversion in _RED_FIRST:
            self.packed = pixels, _RED_FIRST[conversion]

    def __getitem__(self, region: tuple[slice, slice]) -> np.ndarray:
        top, bottom, step = region[0].indices(self.shape[0])
        left, right, _ = region[1].indices(self.shape[1])
        if step > 1 and self._conversion in _RED_AT and min(self.shape[:2]) > 2:
            return self._demosaiced(
                np.arange(top, bottom, step), np.arange(left, right, step), _RED_AT[self._conversion]
            )
        rows, columns = len(range(top, bottom, step)), len(range(left, right, step))
        # Mosaics and shared chroma need an even corner, and neighbours round the region.
        y, x = _even_start(top, step), _even_start(left, step)
        pixels = self._converted(y, _even_end(y, bottom, step), x, _even_end(x, right, step), step)
        down, across = round((top - y) / step), round((left - x) / step)
        return pixels[down : down + rows, across : across + columns]

    def _demosaiced(self, ys: np.ndarray, xs: np.ndarray, red: tuple[int, int]) -> np.ndarray:
        """Return a mosaic's colours at a few pixels, each from its true neighbours. OpenCV would convert them all."""
        if self._swapped:
            self._pixels = self._pixels.byteswap()
            self._swapped = False
        pixels = self._pixels
        height, width, _ = self.shape
        line = pixels.strides[0] // pixels.itemsize
        out = np.empty((len(ys), len(xs), 3), pixels.dtype)
        values = as_strided(pixels, ((height - 1) * line + width,), (pixels.itemsize,), writeable=False)
        _demosaic(values, line, ys.clip(1, height - 2), xs.clip(1, width - 2), red, out)
        return _to_8_bits(out, self._bits) if pixels.itemsize == 2 else out

    def _converted(self, top: int, bottom: int, left: int, right: int, step: int) -> np.ndarray:
        pixels = _every(self._pixels[top:bottom, left:right], step)
        if pixels.itemsize == 2:
            pixels = _to_8_bits(pixels.byteswap() if self._swapped else pixels, self._bits)
        if self._conversion is None:
            return pixels
        if self._chroma is None:
            return cv2.cvtColor(pixels[:, : pixels.shape[1] & ~1] if pixels.shape[2] == 2 else pixels, self._conversion)
        rows, columns = len(pixels) // 2, pixels.shape[1] // 2
        chroma = _every(self._chroma[top // 2 : bottom // 2, left // 2 : right // 2], step)[:rows, :columns]
        pairs = np.ascontiguousarray(chroma).view(f'<u{chroma.shape[2]}').astype('<u2', copy=False).view(np.uint8)
        return cv2.cvtColorTwoPlane(np.ascontiguousarray(pixels[: 2 * rows, : 2 * columns]), pairs, self._conversion)


def _even_start(start: int, step: int) -> int:
    """Return an even place from which steps lead to ``start``, two or three of them where the frame has room."""
    places = (start - count * step for count in (2, 3, 0, 1))
    return next((place for place in places if place >= 0 and place % 2 == 0), start - 1)


def _even_end(start: int, end: int, step: int) -> int:
    """Return the place two or three steps past ``end`` that is an even number of steps from ``start``."""
    steps = math.ceil((end - start) / step) + 2
    return start + (steps + steps % 2) * step
