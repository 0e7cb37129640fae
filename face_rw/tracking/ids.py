"""Face ids that do not repeat when a node restarts, and their five-character form for TF and REP-155."""

from __future__ import annotations

import string
import time
import zlib
from functools import lru_cache

import numpy as np

#: Heads that match no face of the colour camera have ids from here on.
FIRST_DEPTH_ID = 1_000_000_000
_DIGITS = 4
_NAMES = 36**_DIGITS
# First ids go round in 17 days, below 2²⁴, so that a face's id is exact as a float32 too.
_FIRST_IDS = 9 * _NAMES
# Far more than the new faces that a camera sees in a second, so a later start begins past the ids already given.
_IDS_A_SECOND = 10
_LETTERS = string.ascii_lowercase.replace('f', '')


def first_id(namespace: str = '/', now: float | None = None) -> int:
    """Return the first id for a node that starts now. It counts on from the wall clock, offset for each namespace."""
    ticks = int((time.time() if now is None else now) * _IDS_A_SECOND)
    return 1 + (ticks + zlib.crc32(namespace.encode())) % _FIRST_IDS


def default_prefix(namespace: str) -> str:
    """Return the letter that starts a camera's string ids: f, or in a namespace of the user's own one made from it."""
    # Unlike a hash, a sum never gives one letter to names that differ in a digit, or in left and right.
    return 'f' if namespace in ('/', '/face_rw') else _LETTERS[sum(namespace.encode()) % len(_LETTERS)]


@lru_cache(maxsize=256)
def string_id(face_id: int, prefix: str = 'f') -> str:
    """Return a face's id in TF and under ``/humans``: a letter, then the last four digits of its number in base 36.

    hri_rviz takes the last five characters of a frame's name for the id, so it must be that long.

    Examples
    --------
    >>> string_id(71)
    'f001z'
    """
    return prefix + np.base_repr(face_id % _NAMES, 36).lower().zfill(_DIGITS)
