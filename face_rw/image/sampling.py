"""Cuts turned and scaled windows out of an image, at a cost that depends on the window alone."""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from face_rw.core.window import Window
from face_rw.image.layout import MAX_DEVIATIONS, VARIANCE_FLOOR
from face_rw.jit import exact_kernel, kernel, subroutine
from face_rw.jit.simd import load_word, touch

# Square roots are summed in fixed point, with this many steps to 1.
_ROOT_STEPS = 1 << 20
# This many of those fit 32 bits, in which they add up twice as fast.
_ROOTS_A_SUM = 128
# The proposal network sees the logarithm, which makes a change of light a mere offset.
_LOG = (np.log(np.arange(256) + 10.0) * 2 - 9).astype(np.float32)
# The rows of a window that are sampled together.
_STRIP = 4
# Places in the image are in fixed point, with this many bits below a pixel.
_FRACTION_BITS = 6
_SUBPIXELS = 1 << _FRACTION_BITS
# The first and the third channel of a packed pixel.
_OUTER = 0xFF00FF
# A window whose pixels lie closer than this in the image reads most of the cache lines under it.
_DENSE_STEP = 6
# One whose pixels lie farther apart than this averages four spread pixels, which keeps out more noise.
_COARSE_STEP = 3
_CACHE_LINE = 64

Points = TypeVar('Points', complex, np.ndarray)


class Picture(Protocol):
    """A uint8 BGR or grey image. An array is one; so is a camera frame that converts only the region asked for."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Height, width, and perhaps channels."""

    def __getitem__(self, region: tuple[slice, slice], /) -> np.ndarray:
        """Return the pixels of some rows and columns. Both slices have the same step, which is odd."""


class Skewed(NamedTuple):
    """A picture in other coordinates, whose complex point p is the pixel ``p + skew * conj(p - centre)``."""

    picture: Picture
    centre: complex
    skew: complex

    def step(self, offset: Points) -> Points:
        """Return the step in pixels that one in these coordinates is."""
        return offset + self.skew * offset.conjugate()

    def pixel(self, point: Points) -> Points:
        """Return the pixels of points."""
        return self.centre + self.step(point - self.centre)


#: What windows can be cut from.
Source = Picture | Skewed


def crop_window(picture: Source, window: Window, columns: int, mirrored: bool = False, rows: int = 0) -> np.ndarray:
    """Return a window of a picture as (rows, columns, 3) uint8 BGR, by default square. Only what it needs is read."""
    centre, axis = window
    rows = rows or columns
    skew = 0j
    if isinstance(picture, Skewed):
        centre, skew = picture.pixel(centre), picture.skew
        picture = picture.picture
    pixels, red_first = _packed(picture)
    if pixels is None:
        pixels, corner, step = _region_under(picture, centre, axis, abs(skew), rows, columns)
        centre, axis = (centre - corner) / step, axis / step
    # Messages give read-only arrays; marking a view of all so saves compiling a second kernel.
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels[:]
    pixels.setflags(False)
    out = np.empty((rows, columns, 3), np.uint8)
    sample(pixels, centre, axis, skew, mirrored, red_first, out)
    return out


def _packed(picture: Picture) -> tuple[np.ndarray | None, bool]:
    """Return a picture's pixels, if they can be sampled as they lie, and whether red comes first."""
    if not isinstance(picture, np.ndarray):
        return getattr(picture, 'packed', None) or (None, False)
    if picture.flags.c_contiguous:
        return picture, False
    # ``rgb[..., ::-1]`` is how most programs make BGR.
    return (picture[..., ::-1], True) if picture.ndim == 3 and picture[..., ::-1].flags.c_contiguous else (None, False)


def _region_under(
    picture: Picture, centre: complex, axis: complex, skew: float, rows: int, columns: int
) -> tuple[np.ndarray, complex, int]:
    """Return the pixels under a window, the place of the first, and the step: a coarse window needs only a few."""
    height, width = picture.shape[:2]
    shrink = abs(axis) / columns
    # The largest odd step that leaves a pixel or more for each of the window's, and a region that can be converted.
    step = max(int(min(shrink, height / 8, width / 8) + 1e-6) - 1 | 1, 1)
    tall = rows / columns
    margin = shrink + 2 * step + skew * abs(axis) * (1 + tall) / 2
    half_x = (abs(axis.real) + tall * abs(axis.imag)) / 2 + margin
    half_y = (abs(axis.imag) + tall * abs(axis.real)) / 2 + margin
    left = max(min(int(centre.real - half_x), width - 4 * step), 0) & ~1
    top = max(min(int(centre.imag - half_y), height - 4 * step), 0) & ~1
    right, bottom = max(int(centre.real + half_x), left + 4 * step), max(int(centre.imag + half_y), top + 4 * step)
    return np.ascontiguousarray(picture[top:bottom:step, left:right:step]), complex(left, top), step


@subroutine
def _prefetch(image: np.ndarray, centre: complex, wide: complex, tall: complex) -> None:
    """Read the box round a window in order. A new frame is in no cache, and a slanted path misses line after line."""
    height, width, channels = image.shape
    half_x, half_y = (abs(wide.real) + abs(tall.real)) / 2, (abs(wide.imag) + abs(tall.imag)) / 2
    left, right = max(int(centre.real - half_x), 0), min(int(centre.real + half_x), width)
    for y in range(max(int(centre.imag - half_y), 0), min(int(centre.imag + half_y), height)):
        for at in range((y * width + left) * channels, (y * width + right) * channels, _CACHE_LINE):
            touch(image, at)


@subroutine
def _strip_offsets(across: complex, down: complex, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and the y of each pixel of a strip from its first, in subpixels of the image."""
    xs, ys = np.empty(_STRIP * columns, np.float32), np.empty(_STRIP * columns, np.float32)
    step_x, step_y = np.float32(across.real * _SUBPIXELS), np.float32(across.imag * _SUBPIXELS)
    for row in range(_STRIP):
        for column in range(columns):
            xs[row * columns + column] = column * step_x + row * down.real * _SUBPIXELS
            ys[row * columns + column] = column * step_y + row * down.imag * _SUBPIXELS
    return xs, ys


@subroutine
def _locate(
    shape: tuple[int, ...],
    start: complex,
    xs: np.ndarray,
    ys: np.ndarray,
    spread: int,
    count: int,
    addresses: np.ndarray,
    shares: np.ndarray,
) -> np.int64:
    """Fill in the byte at which each sample's top left pixel lies, and its fractions across and down, a byte each.

    Returns the highest of those addresses.
    """
    height, width, channels = shape
    last_x, last_y = np.int32((width - spread) * _SUBPIXELS - 1), np.int32((height - spread) * _SUBPIXELS - 1)
    line_bytes, pixel_bytes = np.uint32(width * channels), np.uint32(channels)
    # Spread pixels count alike, so their fraction is always a half.
    kept_bits = np.int32(0 if spread > 1 else _SUBPIXELS - 1)
    set_bits = np.int32(_SUBPIXELS // 2 if spread > 1 else 0)
    highest = np.uint32(0)
    for i in range(count):
        x = min(max(np.int32(np.float32(start.real) + xs[i]), np.int32(0)), last_x)
        y = min(max(np.int32(np.float32(start.imag) + ys[i]), np.int32(0)), last_y)
        row, column = np.uint32(y >> _FRACTION_BITS), np.uint32(x >> _FRACTION_BITS)
        addresses[i] = np.uint32(row * line_bytes) + np.uint32(column * pixel_bytes)
        shares[i] = (x & kept_bits | set_bits) | (y & kept_bits | set_bits) << 8
        highest = max(highest, addresses[i])
    return np.int64(highest)


@subroutine
def _gather(
    image: np.ndarray, addresses: np.ndarray, highest: np.int64, spread: int, count: int, taps: np.ndarray
) -> None:
    """Fill the four rows of ``taps`` with the packed pixels round each sample."""
    beside = spread * image.shape[2]
    below = beside * image.shape[1]
    if highest + below + beside <= image.size - 4:
        for i in range(count):
            at = np.int64(addresses[i])
            taps[0, i], taps[1, i] = load_word(image, at), load_word(image, at + beside)
            taps[2, i], taps[3, i] = load_word(image, at + below), load_word(image, at + below + beside)
    else:
        for i in range(count):
            for tap in range(4):
                taps[tap, i] = _last_word(image, np.int64(addresses[i]) + tap // 2 * below + tap % 2 * beside)


@subroutine
def _interpolate(
    taps: np.ndarray, shares: np.ndarray, count: int, grey: bool, red_first: bool, out: np.ndarray
) -> None:
    """Write the samples between their ``taps`` as flat BGR bytes."""
    for i in range(count):
        first, second, third = _blend(taps[0, i], taps[1, i], taps[2, i], taps[3, i], shares[i])
        out[3 * i] = third if red_first else first
        out[3 * i + 1] = first if grey else second
        out[3 * i + 2] = first if red_first or grey else third


@kernel
def sample(
    image: np.ndarray, centre: complex, axis: complex, skew: complex, mirrored: bool, red_first: bool, out: np.ndarray
) -> None:
    """Fill the BGR ``out`` (rows, columns, 3) with a window of ``image`` (h, w, 1, 3 or 4), less its fourth channel.

    Both are contiguous uint8, with h and w over 1. ``axis`` spans the columns, and ``skew`` is as in ``Skewed``.
    The image's edge is repeated beyond it.
    """
    rows, columns = out.shape[:2]
    height, width, channels = image.shape
    across, down = (-axis if mirrored else axis) / columns, 1j * axis / columns
    across, down = across + skew * across.conjugate(), down + skew * down.conjugate()
    # The distance between the four pixels that make a sample.
    spread = min(int(abs(across) / 2 + 0.5) if abs(across) > _COARSE_STEP else 1, height - 1, width - 1)
    corner = centre - across * (columns - 1) / 2 - down * (rows - 1) / 2
    corner += ((1 - spread) / 2 + 0.5 / _SUBPIXELS) * (1 + 1j)
    if abs(across) < _DENSE_STEP:
        _prefetch(image, centre, across * columns, down * rows)
    xs, ys = _strip_offsets(across, down, columns)
    addresses, shares = np.empty(len(xs), np.uint32), np.empty(len(xs), np.int32)
    taps = np.empty((4, len(xs)), np.uint32)
    # Three passes over each strip: the first and the last vectorise, and the one between only fetches.
    for row in range(0, rows, _STRIP):
        count = min(_STRIP, rows - row) * columns
        highest = _locate(image.shape, (corner + down * row) * _SUBPIXELS, xs, ys, spread, count, addresses, shares)
        _gather(image, addresses, highest, spread, count, taps)
        _interpolate(taps, shares, count, channels == 1, red_first, out[row:].ravel())


@subroutine
def _last_word(image: np.ndarray, at: int) -> np.uint32:
    """Return a packed pixel without reading past the image's end."""
    start = min(at, image.size - 4)
    return np.uint32(load_word(image, start) >> 8 * (at - start))


@subroutine
def _between(first: np.uint32, second: np.uint32, share: np.uint32) -> np.uint32:
    """Return 64 times what lies ``share`` 64ths of the way between two levels, or two pairs that are 16 bits apart."""
    return np.uint32(np.uint32(first << _FRACTION_BITS) + np.uint32(np.uint32(second - first) * share))


@subroutine
def _blend(a: np.uint32, b: np.uint32, c: np.uint32, d: np.uint32, shares: np.int32) -> tuple[np.uint32, ...]:
    """Return the three channels between four packed pixels. Across the rows, each product serves two."""
    along, beneath = np.uint32(shares & 255), np.uint32(shares >> 8)
    top = _between(np.uint32(a & _OUTER), np.uint32(b & _OUTER), along)
    bottom = _between(np.uint32(c & _OUTER), np.uint32(d & _OUTER), along)
    middles = _between(np.uint32(a >> 8 & 255 | (c & 0xFF00) << 8), np.uint32(b >> 8 & 255 | (d & 0xFF00) << 8), along)
    return (
        _rounded(_between(np.uint32(top & 0xFFFF), np.uint32(bottom & 0xFFFF), beneath)),
        _rounded(_between(np.uint32(middles & 0xFFFF), np.uint32(middles >> 16), beneath)),
        _rounded(_between(np.uint32(top >> 16), np.uint32(bottom >> 16), beneath)),
    )


@subroutine
def _rounded(level: np.uint32) -> np.uint32:
    return np.uint32(np.uint32(level + _SUBPIXELS**2 // 2) >> 2 * _FRACTION_BITS)


@exact_kernel
def _take_roots(levels: np.ndarray, roots: np.ndarray, start: np.uint64, end: np.uint64) -> tuple[np.int32, np.int32]:
    """Fill in the roots of up to ``_ROOTS_A_SUM`` levels, and return the sums of both, the roots' in whole steps."""
    total = square = np.int32(0)
    for i in range(start, end):
        roots[i] = np.sqrt(np.float32(levels[i]))
        total = np.int32(total + np.int32(roots[i] * np.float32(_ROOT_STEPS)))
        square = np.int32(square + levels[i])
    return total, square


@exact_kernel
def standardise(crop: np.ndarray) -> np.ndarray:
    """Return a square BGR crop's square roots as float32, with a mean of 0 in its middle and a deviation near 1.

    The middle counts most, so that a dark face against the light keeps its contrast.
    """
    side = len(crop)
    out = np.empty(crop.shape, np.float32)
    flat, source = out.ravel(), crop.ravel()
    # Whole numbers add up the same in any order, so every processor gives the network the same bytes.
    total = square = middle = middle_square = np.int64(0)
    for start in range(0, len(flat), _ROOTS_A_SUM):
        roots, levels = _take_roots(source, flat, np.uint64(start), np.uint64(min(start + _ROOTS_A_SUM, len(flat))))
        total, square = total + roots, square + levels
    for y in range(side // 4, side - side // 4):
        start = 3 * (y * side + side // 4)
        for i in range(np.uint64(start), np.uint64(start + 3 * side // 2)):
            middle += np.int32(flat[i] * np.float32(_ROOT_STEPS))
            middle_square += np.int32(source[i])
    mean, whole_mean = middle * 4 / len(flat) / _ROOT_STEPS, total / len(flat) / _ROOT_STEPS
    variance = (middle_square * 4 / len(flat) - mean**2 + square / len(flat) - whole_mean**2) / 2
    gain = np.float32(1 / np.sqrt(variance + VARIANCE_FLOOR))
    centre, limit = np.float32(mean), np.float32(MAX_DEVIATIONS)
    for i in range(len(flat)):
        flat[i] = min(max((flat[i] - centre) * gain, -limit), limit)
    return out


@subroutine
def logarithm(pixels: np.ndarray) -> np.ndarray:
    """Return contiguous uint8 pixels as float32 log levels, from about -4 to 2."""
    out = np.empty(pixels.shape, np.float32)
    flat, source = out.ravel(), pixels.ravel()
    for i in range(len(flat)):
        flat[i] = _LOG[source[i]]
    return out
