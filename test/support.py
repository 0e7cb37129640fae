"""Inputs and checks that several test files share."""

import struct
from types import SimpleNamespace

import cv2
import numpy as np


def read_clip(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


def noisy(image, sigma, rng):
    return np.clip(image + rng.normal(0.5, sigma, image.shape), 0, 255).astype(np.uint8)


def gap(points, others):
    """The mean distance between two sets of 68 landmarks, in eye-corner distances."""
    return np.linalg.norm(points - others, axis=1).mean() / np.linalg.norm(others[45] - others[36])


def _mosaic(bgr, pattern):
    out = np.empty(bgr.shape[:2], bgr.dtype)
    for k, letter in enumerate(pattern):
        out[k // 2 :: 2, k % 2 :: 2] = bgr[k // 2 :: 2, k % 2 :: 2, 'bgr'.index(letter)]
    return out


def image_fields(bgr, encoding, padding=0, big_endian=False):
    """The fields of an Image message, laid out from the encodings' definitions."""
    blue, green, red = np.moveaxis(bgr.astype(float), 2, 0)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    y, u, v = (
        plane.round().astype(np.uint8)
        for plane in (16 + luma * 219 / 255, 128 + (blue - luma) * 0.4957, 128 + (red - luma) * 0.6266)
    )
    name = encoding.removesuffix('16').removesuffix('8')
    shared_chroma = np.stack([u[:, ::2], v[:, ::2]], -1).reshape(y.shape)
    if name.startswith('bayer'):
        pixels = _mosaic(bgr, name[-4:])
    elif name == 'nv21':
        pixels = np.vstack([y, np.stack([v[::2, ::2], u[::2, ::2]], -1).reshape(-1, y.shape[1])])
    elif name == 'nv24':
        chroma = np.pad(np.stack([u, v], -1).reshape(len(y), -1), ((0, 0), (0, 2 * padding)))
        pixels = np.vstack([y, chroma.reshape(2 * len(y), -1)[:, : y.shape[1]]]) if not padding else None
    else:
        alpha = np.full_like(y, 255)
        pixels = {
            'bgr': bgr,
            'rgb': bgr[..., ::-1],
            'bgra': np.dstack([bgr, alpha]),
            'rgba': np.dstack([bgr[..., ::-1], alpha]),
            'mono': luma.round().astype(np.uint8),
            'yuv422': np.dstack([shared_chroma, y]),
            'uyvy': np.dstack([shared_chroma, y]),
            'yuv422_yuy2': np.dstack([y, shared_chroma]),
            'yuyv': np.dstack([y, shared_chroma]),
        }[name]
    if pixels is None:
        data, step = np.pad(y, ((0, 0), (0, padding))).tobytes() + chroma.tobytes(), y.shape[1] + padding
    else:
        if encoding.endswith('16'):
            pixels = (pixels.astype(np.uint16) * 256 + 77).astype('>u2' if big_endian else '<u2')
        rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
        data, step = rows.tobytes(), rows.shape[1]
    return {
        'height': len(y),
        'width': y.shape[1],
        'encoding': encoding,
        'is_bigendian': int(big_endian),
        'step': step,
        'data': data,
    }


def _rvl(depth):
    nibbles, flat, previous = [], depth.ravel().tolist(), 0

    def put(number):
        while True:
            nibbles.append(number & 7 | 8 * (number > 7))
            number >>= 3
            if not number:
                return

    k = 0
    while k < len(flat):
        start = next((i for i in range(k, len(flat)) if flat[i]), len(flat))
        end = next((i for i in range(start, len(flat)) if not flat[i]), len(flat))
        put(start - k)
        put(end - start)
        for value in flat[start:end]:
            put(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        k = end
    words = np.array(nibbles + [0] * (-len(nibbles) % 8)).reshape(-1, 8) @ 16 ** np.arange(7, -1, -1)
    return struct.pack('<II', depth.shape[1], depth.shape[0]) + words.astype('<u4').tobytes()


def compressed_depth_fields(millimetres, form):
    """The fields of a compressedDepth message of a format such as '32FC1; compressedDepth png'."""
    gain, offset, values = 0.0, 0.0, millimetres
    if form.startswith('32FC1'):
        gain, offset = 10100.0, -1009.0
        values = np.where(millimetres, gain / np.maximum(millimetres / 1000, 0.2) + offset, 0).round().astype(np.uint16)
    return {
        'format': form,
        'data': struct.pack('<iff', 0, gain, offset)
        + (_rvl(values) if 'rvl' in form else cv2.imencode('.png', values)[1].tobytes()),
    }


def cloud_of(depth, camera):
    """The organised (h, w, 3) points of a depth image in mm, with holes at the origin."""
    pixels = np.indices(depth.shape)[::-1].reshape(2, -1).T
    return (camera.rays(pixels) * depth.reshape(-1, 1) / 1000).astype(np.float32).reshape(*depth.shape, 3)


def cloud_fields(points, offsets=(0, 4, 8), size=16, kind='<f4', padding=0):
    """The fields of a PointCloud2 of (h, w, 3) points."""
    rows = np.zeros(
        points.shape[:2],
        np.dtype({'names': list('xyz'), 'formats': [kind] * 3, 'offsets': list(offsets), 'itemsize': size}),
    )
    for k, name in enumerate('xyz'):
        rows[name] = points[..., k]
    data = np.pad(rows.view(np.uint8).reshape(len(rows), -1), ((0, 0), (0, padding)))
    fields = [
        SimpleNamespace(name=name, offset=offset, datatype=7 + (kind[-1] == '8'), count=1)
        for name, offset in zip('xyz', offsets)
    ]
    return {
        'height': len(rows),
        'width': rows.shape[1],
        'fields': fields,
        'is_bigendian': kind[0] == '>',
        'point_step': size,
        'row_step': data.shape[1],
        'data': data.tobytes(),
    }


def malformed(fields, rng):
    """A copy of a message's fields with one to three of them spoiled."""
    out = dict(fields)
    for name in rng.choice(sorted(out), rng.integers(1, 4)):
        value = out[name]
        if name == 'data':
            start = rng.integers(len(value) + 1)
            out[name] = [b'', value[:start], value[:start] + rng.bytes(len(value) - start), value * 3][rng.integers(4)]
        elif name == 'fields':
            spoiled = SimpleNamespace(
                name=str(rng.choice(['x', 'u', 'index', 'face_id', '', 'é'])),
                offset=int(rng.choice([0, 3, 12, 2**32 - 1])),
                datatype=int(rng.integers(11)),
                count=int(rng.choice([0, 1, 2, 2**32 - 1])),
            )
            out[name] = [field for field in value if rng.random() < 0.85 and field.name != spoiled.name] + [
                spoiled
            ] * int(rng.integers(3))
        elif isinstance(value, str):
            out[name] = str(
                rng.choice(
                    [
                        '',
                        'rgb9',
                        'nv21',
                        'nv24',
                        'yuyv',
                        '32FC1',
                        'mono16',
                        'bayer_rggb16',
                        'é',
                        '16UC1; compressedDepth rvl',
                        'png',
                    ]
                )
            )
        elif name == 'is_bigendian':
            out[name] = type(value)(not value)
        else:
            out[name] = int(rng.choice([0, 1, 3, max(value - 1, 0), value + 1, value // 2, 70_000, 2**32 - 1])) % 2**32
    return out
