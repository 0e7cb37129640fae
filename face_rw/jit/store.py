"""Keeps compiled kernels on disk, a file each, so that only the first start compiles.

A file's name says all that its content depends on, and a checksum inside shows whether it is whole. So processes may
write at the same time, and what a power cut leaves is compiled again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from face_rw.jit.sources import ROOT, checksum

# Files for another Python, numba or processor may be in use elsewhere, so they stay this long, in seconds.
_KEPT_FOR_OTHERS = 30 * 24 * 3600
_NAME = re.compile(r'([\w.]+)-\w+-(\w{8})-(\w{8})-\w{16}\.kernel')


class Key(NamedTuple):
    """What a compiled kernel depends on."""

    module: str
    function: str
    sources: str  # their checksum
    platform: str  # Python, the libraries, and the processor with its features
    signature: str

    @property
    def name(self) -> str:
        """The name of its file."""
        hashes = _digest(self.platform.encode())[:8], _digest(self.signature.encode())[:16]
        return '-'.join([self.module, self.function, self.sources, *hashes]) + '.kernel'


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _folders() -> Iterator[Path]:
    """Yield where kernels may be, best first. A read-only one, as in a container's image, still serves to load."""
    own = f'face_rw-{_digest(os.fsencode(ROOT))[:8]}'
    chosen = os.environ.get('NUMBA_CACHE_DIR')
    yield Path(chosen, own) if chosen else ROOT / 'face_rw' / '__pycache__' / 'kernels'
    home = Path(os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache'), own)
    if home.is_absolute() and not chosen:
        yield home
    with contextlib.suppress(OSError):
        shared = Path(tempfile.gettempdir(), f'face_rw-{os.getuid()}')
        shared.mkdir(mode=0o700, exist_ok=True)
        # The files hold code, so nobody else may be able to write them.
        status = shared.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield shared / own


def load(key: Key) -> bytes | None:
    """Return what was saved, or None if it is missing or damaged."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            digest, _, data = (folder / key.name).read_bytes().partition(b'\n')
            if digest == _digest(data).encode():
                return data
    return None


def save(key: Key, data: bytes) -> None:
    """Save a kernel in the first folder that takes it. If none does, the next start compiles it again."""
    for folder in _folders():
        unfinished = folder / f'{key.name}.{os.urandom(4).hex()}'
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _remove_stale(folder, key.name.split('-')[3])
            unfinished.write_bytes(_digest(data).encode() + b'\n' + data)
            unfinished.replace(folder / key.name)
            return
        except OSError:
            with contextlib.suppress(OSError):
                unfinished.unlink()


@cache
def _remove_stale(folder: Path, platform: str) -> None:
    """Remove, once in a process, the kernels of sources that have changed, and old ones of other platforms."""
    for file in folder.glob('*.kernel*'):
        with contextlib.suppress(OSError):
            stale = time.time() - file.stat().st_mtime > _KEPT_FOR_OTHERS
            if match := _NAME.fullmatch(file.name):
                source = ROOT.joinpath(*match[1].split('.')).with_suffix('.py')
                stale = (stale and match[3] != platform) or not source.is_file() or checksum(source) != match[2]
            if stale:
                file.unlink()
