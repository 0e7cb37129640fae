"""Which source files a kernel's machine code may come from."""

from __future__ import annotations

import re
import zlib
from functools import cache
from pathlib import Path

#: The folder that holds the package.
ROOT = Path(__file__).parents[2]
# Parsing the sources would take a tenth of a second of every start. A false match only adds a file.
_IMPORT = re.compile(rb'^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|(?:\\\n|.)*)', re.MULTILINE)


@cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """Return a file's text, and the files of this project that it imports."""
    text = path.read_bytes()
    modules = set()
    for dots, source, names in _IMPORT.findall(re.sub(rb'#.*', b'', text)):
        base = (path.parents[len(dots) - 1] if dots else ROOT).joinpath(*source.decode().split('.'))
        if base.is_dir() or base.with_suffix('.py').is_file():
            modules |= {base, *(base.joinpath(*name.split('.')) for name in re.findall(r'\w[\w.]*', names.decode()))}
    files = (file for module in modules - {ROOT} for file in (module.with_suffix('.py'), module / '__init__.py'))
    return text, {file for file in files if file.is_file()}


@cache
def checksum(path: Path) -> str:
    """Return a checksum of a source file and of all that it imports from this project, however indirectly.

    A kernel holds the code of those that it calls, and the values of the constants that it reads.
    """
    files: set[Path] = set()
    waiting = {path}
    while waiting:
        files |= waiting
        waiting = {other for file in waiting for other in _read(file)[1]} - files
    return f'{zlib.crc32(b"".join(_read(file)[0] for file in sorted(files))):08x}'
