"""Reads Image and CompressedImage messages. It needs only their fields, so bags read alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np

from face_rw.core.limits import check_image_size
from face_rw.io.decoding import decode_image, decode_rvl
from face_rw.io.frame import Frame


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
# compressedDepth starts with a format's number and the two floats that undo the quantising. RVL adds its image's size.
_DEPTH_HEADER_BYTES, _RVL_SIZE_BYTES = 12, 8


def _plane(message: Any, dtype: str, channels: int, rows: int | None = None) -> np.ndarray:
    """Return a (rows, width, channels) view of an Image's data, once its sizes are found to agree."""
    height, width, step = int(message.height), int(message.width), int(message.step)
    check_image_size(height, width)
    kind = np.dtype(('>' if message.is_bigendian else '<') + dtype)
    line, rows = width * channels * kind.itemsize, rows or height
    if step < line or not (rows - 1) * step + line <= len(message.data) < 2 * rows * step:
        raise ValueError(
            f'the image has {len(message.data)} bytes of data, '
            f'which contradicts {width}×{height} {message.encoding} with step {step}'
        )
    return np.ndarray(
        (rows, width, channels), kind, message.data, strides=(step, channels * kind.itemsize, kind.itemsize)
    )


def picture_of(message: Any) -> Frame | np.ndarray:
    """Return what ``FaceExtractor`` takes, for an Image or a CompressedImage."""
    if hasattr(message, 'format'):
        if 'compressedDepth' in message.format:
            raise ValueError(f'{message.format!r} is a depth image, not a camera image')
        # The label before the semicolon is the camera's encoding, and says nothing of what was compressed.
        pixels = decode_image(message.data)
        layout = {1: 'mono', 3: 'bgr', 4: 'bgra'}[pixels.shape[2]]
        swapped = layout != 'mono' and 'compressed rgb' in message.format
        return Frame(pixels, _PLAIN[layout.replace('bgr', 'rgb') if swapped else layout][1])
    name = message.encoding.lower()
    if name not in ENCODINGS:
        raise ValueError(f'the image encoding {message.encoding!r} is not supported; these are: {", ".join(ENCODINGS)}')
    dtype, channels, conversion = ENCODINGS[name]
    height, width = int(message.height), int(message.width)
    if (name.startswith('nv') and height % 2) or (name.startswith(('nv', 'y', 'u')) and width % 2):
        raise ValueError(f'a {message.encoding} image needs an even size, not {width}×{height}')
    if name.startswith('nv'):
        full = name == 'nv24'
        rows = _plane(message, dtype, 1, height * 3 if full else height * 3 // 2)
        chroma = np.lib.stride_tricks.as_strided(
            rows[height:], (height // 2, width // 2, 2 + 2 * full), (rows.strides[0] * (1 + 3 * full), 2 + 2 * full, 1)
        )
        return Frame(rows[:height], conversion, chroma)
    pixels = _plane(message, dtype, channels)
    return pixels if conversion is None and dtype == 'u1' and pixels.flags.c_contiguous else Frame(pixels, conversion)


def depth_of(message: Any) -> np.ndarray:
    """Return (h, w) uint16 millimetres or float32 metres, for a depth Image or a compressedDepth message."""
    if not hasattr(message, 'format'):
        if message.encoding.lower() not in _DEPTH_TYPES:
            raise ValueError(
                f'the depth encoding {message.encoding!r} is not supported; these are: 16UC1, mono16, 32FC1'
            )
        return _plane(message, _DEPTH_TYPES[message.encoding.lower()], 1)[..., 0]
    data = np.frombuffer(message.data, np.uint8)
    # The plain transport carries 16-bit depth too, as a PNG with no header before it.
    start = _DEPTH_HEADER_BYTES if 'compressedDepth' in message.format else 0
    if len(data) < _DEPTH_HEADER_BYTES + _RVL_SIZE_BYTES:
        raise ValueError(f'expected compressedDepth, but got {len(data)} bytes of format {message.format!r}')
    values = decode_rvl(data[start:]) if 'rvl' in message.format else decode_image(data[start:])
    if values.dtype != np.uint16 or values.shape[2] != 1:
        raise ValueError(f'compressed depth must be a 16-bit grey image, unlike this one of format {message.format!r}')
    if not (start and message.format.startswith('32FC1')):
        return values[..., 0]
    gain, offset = data[4:start].view('<f4')
    with np.errstate(all='ignore'):
        return np.where(values, gain / (values - offset), np.float32(0))[..., 0]


def seconds(header: Any) -> float:
    """Return a header's stamp."""
    return header.stamp.sec + 1e-9 * header.stamp.nanosec
