"""Hears what the decoders inside OpenCV say. They report damage only by printing it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_STANDARD_ERROR = 2


class Complaints:
    """Collects the lines that C libraries print. It diverts the whole process's standard error while it listens."""

    def __init__(self) -> None:
        # In memory where the system allows, so that a full disk does not silence them.
        in_memory = hasattr(os, 'memfd_create')
        self._file = open(os.memfd_create('complaints'), 'r+b', 0) if in_memory else tempfile.TemporaryFile('r+b', 0)  # noqa: SIM115

    def __del__(self) -> None:
        self._file.close()

    @contextmanager
    def listening(self) -> Iterator[list[str]]:
        """Give a list, which at the block's end holds the lines printed in it."""
        lines: list[str] = []
        usual = os.dup(_STANDARD_ERROR)
        try:
            os.dup2(self._file.fileno(), _STANDARD_ERROR)
            yield lines
        finally:
            os.dup2(usual, _STANDARD_ERROR)
            os.close(usual)
            if self._file.tell():
                self._file.seek(0)
                lines += filter(str.strip, self._file.read().decode(errors='replace').splitlines())
                self._file.seek(0)
                self._file.truncate()
