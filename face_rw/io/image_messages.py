"""Reads Image and CompressedImage messages. It needs only their fields, so bags read alike."""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import numpy as np

from face_rw.core.limits import check_image_size
from face_rw.io.compression import unpack
from face_rw.io.decoding import decode_image, decode_rvl, stated_size
from face_rw.io.frame import CameraFrame


class _Encoding(NamedTuple):
    dtype: str
    channels: int
    conversion: int | None = None  # OpenCV's code to BGR


_BAYER = {
    'rggb': cv2.COLOR_BayerBG2BGR,
    'bggr': cv2.COLOR_BayerRG2BGR,
    'gbrg': cv2.COLOR_BayerGR2BGR,
    'grbg': cv2.COLOR_BayerGB2BGR,
}
_PLAIN = {
    'mono': (1, None),
    'bgr': (3, None),
    'rgb': (3, cv2.COLOR_RGB2BGR),
    'bgra': (4, cv2.COLOR_BGRA2BGR),
    'rgba': (4, cv2.COLOR_RGBA2BGR),
    **{f'bayer_{name}': (1, code) for name, code in _BAYER.items()},
}
ENCODINGS = {
    **{f'{name}{bits}': _Encoding(f'u{bits // 8}', *rest) for name, rest in _PLAIN.items() for bits in (8, 16)},
    **{
        f'{bits}uc{_PLAIN[name][0]}': _Encoding(f'u{bits // 8}', *_PLAIN[name])
        for name in ('mono', 'bgr', 'bgra')
        for bits in (8, 16)
    },
    **dict.fromkeys(('yuv422', 'uyvy'), _Encoding('u1', 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(('yuv422_yuy2', 'yuyv'), _Encoding('u1', 2, cv2.COLOR_YUV2BGR_YUY2)),
    'nv21': _Encoding('u1', 1, cv2.COLOR_YUV2BGR_NV21),
    **dict.fromkeys(('nv12', 'nv24'), _Encoding('u1', 1, cv2.COLOR_YUV2BGR_NV12)),
}
_DEPTH_TYPES = {'16uc1': 'u2', 'mono16': 'u2', '32fc1': 'f4'}
_SEMI_PLANAR = 'nv21', 'nv12', 'nv24'
# compressedDepth starts with a format's number and the two floats that undo the quantising.
_DEPTH_HEADER = struct.Struct('<4xff')
_RVL_SIZE_BYTES = 8
# The transports that pack an Image whole, and their header: height, width, is_bigendian, step, the encoding's length.
_PACKED_FORMATS = 'zstd', 'zlib'
_PACKED_HEADER = struct.Struct('<IIBII')
# No encoding has more bytes to a pixel, nor any driver more padding to a row.
_MAX_PIXEL_BYTES = 8
_MAX_PADDING_BYTES = 4096
_JPEG_START = re.compile(rb'\xff\xd8\xff[\xc0-\xfe]')
# image_transport's format: the camera's encoding, the codec, and what it converted to first, if anything.
_TRANSPORT_FORMAT = re.compile(r'(?P<source>\w*); *(?P<codec>\w+)(?: compressed *(?P<target>\w*))?')


def _plane(message: Any, dtype: str, channels: int, rows: int | None = None) -> np.ndarray:
    """Return a (rows, width, channels) view of an Image's data, once its sizes are found to agree."""
    height, width, step = int(message.height), int(message.width), int(message.step)
    check_image_size(height, width)
    kind = np.dtype(('>' if message.is_bigendian else '<') + dtype)
    line = width * channels * kind.itemsize
    rows = rows or height
    if step < line or not (rows - 1) * step + line <= len(message.data) < 2 * rows * step:
        raise ValueError(
            f'the image has {len(message.data)} bytes of data, '
            f'which contradicts {width}×{height} {message.encoding} with step {step}'
        )
    return np.ndarray(
        (rows, width, channels), kind, message.data, strides=(step, channels * kind.itemsize, kind.itemsize)
    )


def _unpacked(message: Any) -> Any:
    """Return the fields of the Image in a message of the ``zstd`` transport. Any other message is returned as it is."""
    if getattr(message, 'format', '') not in _PACKED_FORMATS:
        return message
    data = memoryview(message.data)
    if len(data) < _PACKED_HEADER.size:
        raise ValueError(f'the {message.format} image has only {len(data)} bytes')
    height, width, is_bigendian, step, name_bytes = _PACKED_HEADER.unpack_from(data)
    check_image_size(height, width)
    start = _PACKED_HEADER.size + name_bytes
    encoding = str(data[_PACKED_HEADER.size : start], 'ascii', 'replace')
    try:
        pixels = unpack(data[start:], height * (width * _MAX_PIXEL_BYTES + _MAX_PADDING_BYTES))
    except ModuleNotFoundError as error:
        raise ValueError(f'the {message.format} image cannot be unpacked: {error}') from error
    return SimpleNamespace(
        height=height, width=width, encoding=encoding, is_bigendian=is_bigendian, step=step, data=pixels
    )


def _holds_jpeg(message: Any) -> bool:
    """Return whether an Image's data is a JPEG, whatever its encoding says. usb_cam's ``raw_mjpeg`` sends such."""
    if _JPEG_START.match(bytes(message.data[:4])):
        with suppress(ValueError):
            # Raw pixels may start with the same bytes.
            return stated_size(message.data) == (message.height, message.width)
    return False


def _decoded(data: Any, label: str) -> CameraFrame:
    """Return the picture of a JPEG, PNG or TIFF, which a CompressedImage's ``format`` may say more about."""
    if 'compressedDepth' in label:
        raise ValueError(f'{label!r} is a depth image, not a camera image')
    try:
        pixels = decode_image(data)
    except ValueError as error:
        raise ValueError(f'{error} (format {label!r}, {len(data)} bytes)') from error
    encoding = ENCODINGS.get(_stored_encoding(label.lower()))
    if encoding is None or encoding.channels != pixels.shape[2] or encoding.conversion is None:
        return CameraFrame(pixels, cv2.COLOR_BGRA2BGR if pixels.shape[2] == 4 else None)
    return CameraFrame(pixels, encoding.conversion)


def _stored_encoding(label: str) -> str:
    """Return the encoding of the array that was compressed, if it is RGB or a mosaic and not OpenCV's own."""
    parts = _TRANSPORT_FORMAT.match(label)
    if parts is None:
        return ''
    # The transport converts colour to BGR, but for a TIFF. It leaves a mosaic as it is, unless it names a target.
    unconverted = parts['codec'] == 'tiff' or parts['source'].startswith('bayer')
    stored = parts['target'] or (parts['source'] if unconverted else '')
    return stored if stored.startswith(('rgb', 'bayer')) else ''


def _semi_planar(message: Any, name: str) -> CameraFrame:
    """Return a frame whose luma is followed by a plane of chroma: a pair for each square, or in nv24 each pixel."""
    height, width = int(message.height), int(message.width)
    if name == 'nv24':
        rows = _plane(message, 'u1', 1, 3 * height)
        # Every other pair of every other row is taken. A row of pairs is as long as two of luma.
        row_bytes, pair_bytes = 4 * rows.strides[0], 4
    else:
        rows = _plane(message, 'u1', 1, 3 * height // 2)
        row_bytes, pair_bytes = rows.strides[0], 2
    shape = height // 2, width // 2, pair_bytes
    chroma = np.lib.stride_tricks.as_strided(rows[height:], shape, (row_bytes, pair_bytes, 1))
    return CameraFrame(rows[:height], ENCODINGS[name].conversion, chroma)


def picture_of(message: Any) -> CameraFrame | np.ndarray:
    """Return what ``FaceExtractor`` takes, for an Image or a CompressedImage."""
    message = _unpacked(message)
    if hasattr(message, 'format'):
        return _decoded(message.data, message.format)
    if _holds_jpeg(message):
        return _decoded(message.data, 'jpeg')
    name = message.encoding.lower()
    if name not in ENCODINGS:
        raise ValueError(f'the image encoding {message.encoding!r} is not supported; these are: {", ".join(ENCODINGS)}')
    dtype, channels, conversion = ENCODINGS[name]
    height, width = int(message.height), int(message.width)
    if (name in _SEMI_PLANAR and (height % 2 or width % 2)) or (channels == 2 and width % 2):
        raise ValueError(f'a {message.encoding} image needs an even size, not {width}×{height}')
    if name in _SEMI_PLANAR:
        return _semi_planar(message, name)
    pixels = _plane(message, dtype, channels)
    is_plain = conversion is None and dtype == 'u1' and pixels.flags.c_contiguous
    return pixels if is_plain else CameraFrame(pixels, conversion)


def depth_of(message: Any) -> np.ndarray:
    """Return (h, w) uint16 millimetres or float32 metres, for a depth Image or a CompressedImage of one."""
    message = _unpacked(message)
    if hasattr(message, 'format'):
        return _decoded_depth(np.frombuffer(message.data, np.uint8), message.format)
    if message.encoding.lower() not in _DEPTH_TYPES:
        raise ValueError(f'the depth encoding {message.encoding!r} is not supported; these are: 16UC1, mono16, 32FC1')
    return _plane(message, _DEPTH_TYPES[message.encoding.lower()], 1)[..., 0]


def _decoded_depth(data: np.ndarray, label: str) -> np.ndarray:
    # The plain transport carries depth too, as a PNG or a TIFF with no header before it.
    start = _DEPTH_HEADER.size if 'compressedDepth' in label else 0
    if len(data) < _DEPTH_HEADER.size + _RVL_SIZE_BYTES:
        raise ValueError(f'expected compressedDepth, but got {len(data)} bytes of format {label!r}')
    values = decode_rvl(data[start:]) if 'rvl' in label else decode_image(data[start:], floats=not start)
    if values.itemsize == 1 or values.shape[2] != 1 or label.startswith('bayer'):
        raise ValueError(f'compressed depth must be a 16-bit grey image, unlike this one of format {label!r}')
    if not (start and label.startswith('32FC1')):
        return values[..., 0]
    gain, offset = np.array(_DEPTH_HEADER.unpack_from(data.data), np.float32)
    with np.errstate(all='ignore'):
        return np.where(values, gain / (values - offset), np.float32(0))[..., 0]


def seconds(header: Any) -> float:
    """Return a header's stamp."""
    return header.stamp.sec + 1e-9 * header.stamp.nanosec
