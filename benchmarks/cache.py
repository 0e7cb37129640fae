"""Keeps the peers' results on disk, since they never change. Delete the file to measure them afresh."""

from __future__ import annotations

import hashlib
import os
import pickle
import sqlite3
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

Result = TypeVar('Result')


@cache
def _database() -> sqlite3.Connection:
    folder = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache')
    folder.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(folder / 'face_rw_peers.sqlite', timeout=60, isolation_level=None)
    database.executescript(
        """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
        CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB)"""
    )
    return database


@cache
def digest(path: Path) -> str:
    """Return what tells one model file from another."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def remembered(peer: str, compute: Callable[..., Result], *inputs: np.ndarray) -> Result:
    """Return ``compute(*inputs)``, from disk if it is there. ``peer`` must name the version, model and settings."""
    key = hashlib.sha256(f'{peer} {[(array.shape, array.dtype.str) for array in inputs]}'.encode())
    for array in inputs:
        key.update(np.ascontiguousarray(array))
    row = _database().execute('SELECT value FROM results WHERE key = ?', [key.digest()]).fetchone()
    if row:
        return pickle.loads(row[0])
    result = compute(*inputs)
    _database().execute('REPLACE INTO results VALUES (?, ?)', [key.digest(), pickle.dumps(result)])
    return result
