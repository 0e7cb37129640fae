"""Unpacks the zstd, LZ4 and gzip data of bags and transports, with a bound on what is allocated."""

from __future__ import annotations

import importlib
import sys
import zlib
from types import ModuleType
from typing import Any

ZSTD_MAGIC = b'\x28\xb5\x2f\xfd'
_LZ4_MAGIC = b'\x04\x22\x4d\x18'
# zlib's code for the largest window, under a gzip or a zlib header.
_ANY_HEADER = zlib.MAX_WBITS + 32
#: No message and no chunk of a bag is larger.
MAX_UNPACKED_BYTES = (2 << 30) - 1


def zstd() -> ModuleType:
    """Return the zstd module, which is part of Python from 3.14 on."""
    return importlib.import_module('compression.zstd' if sys.version_info >= (3, 14) else 'backports.zstd')


def unpack(data: Any, max_bytes: int = MAX_UNPACKED_BYTES) -> bytes:
    """Return what compressed data holds, up to ``max_bytes`` or to where it is cut off. Damage raises ValueError.

    The data's first bytes tell the codec, as labels do not: image_transport's ``zstd`` plug-in writes gzip.
    """
    magic = bytes(data[:4])
    if magic == ZSTD_MAGIC:
        decompressor, failure = zstd().ZstdDecompressor(), zstd().ZstdError
    elif magic == _LZ4_MAGIC:
        import lz4.frame

        decompressor, failure = lz4.frame.LZ4FrameDecompressor(), RuntimeError
    else:
        decompressor, failure = zlib.decompressobj(_ANY_HEADER), zlib.error
    try:
        # To zlib, a bound of 0 is no bound.
        return decompressor.decompress(data, min(max(max_bytes, 1), MAX_UNPACKED_BYTES))
    except failure as error:
        raise ValueError(f'the compressed data is damaged ({error})') from error
