"""Tells each kind of input by its name, and lists those that folders hold."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

PICTURES = {'.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.pbm', '.pgm', '.ppm', '.pnm'}
VIDEOS = {
    *('.mp4', '.m4v', '.mov', '.3gp', '.avi', '.mkv', '.webm', '.wmv', '.flv', '.ogv', '.gif'),
    *('.mpg', '.mpeg', '.ts', '.mts', '.m2ts', '.h264', '.mjpeg'),
}
SCANS = {'.ply', '.pcd', '.obj'}
BAGS = {'.mcap', '.db3'}
# Pictures that OpenCV may not read are tried all the same, so that they are not passed over in silence.
_KINDS = {'picture': PICTURES | {'.heic', '.heif', '.avif'}, 'video': VIDEOS, 'scan': SCANS, 'bag': BAGS}
#: The kind of input for each ending.
ENDINGS = {ending: kind for kind, endings in _KINDS.items() for ending in endings}


def bag_files(folder: Path) -> list[Path]:
    """Return the storage files of a rosbag2 folder in order; none for any other folder.

    A recording that was killed has no metadata.yaml, and is known by its files' names.
    """
    described = (folder / 'metadata.yaml').exists()
    stem = r'.*?' if described else re.escape(folder.resolve().name) + r'(?=_\d)'
    pattern = re.compile(stem + r'(?:_(\d+))?\.(?:mcap|db3)(?:\.zstd)?')
    found = filter(None, map(pattern.fullmatch, os.listdir(folder)))
    return [folder / name for _, name in sorted((int(match[1] or 0), match[0]) for match in found)]


def kind_of(path: Path) -> str | None:
    """Return 'picture', 'video', 'scan' or 'bag', by a file's ending or a folder's contents."""
    if path.is_dir():
        return 'bag' if bag_files(path) else None
    return ENDINGS.get(path.suffix.lower())


def files_under(
    folder: Path, on_error: Callable[[OSError], None], whole: Callable[[Path], object] = lambda _: False
) -> Iterator[Path]:
    """Give the files of a folder at any depth, by name, following links and leaving out what is hidden.

    A folder for which ``whole`` is true is given in place of its files. One that two links lead to is read once.
    """
    seen = set()

    def walk(path: Path) -> Iterator[Path]:
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                return
            seen.add((status.st_dev, status.st_ino))
            if whole(path):
                yield path
                return
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            on_error(error)
            return
        for entry in entries:
            if not entry.name.startswith('.'):
                yield from walk(path / entry.name) if os.path.isdir(entry) else [path / entry.name]

    return walk(folder)


def inputs_in(given: Sequence[Path], on_error: Callable[[OSError], None]) -> tuple[list[Path], Counter[str]]:
    """Return the inputs that are given or lie in the folders given, and how many files of each other ending do."""
    found: dict[str, Path] = {}
    others: Counter[str] = Counter()
    for path in given:
        if not path.exists():
            raise ValueError(f'there is no file or folder {path}')
        if not path.is_dir() and not kind_of(path):
            raise ValueError(f'{path} has an ending that is not known; these are: {" ".join(sorted(ENDINGS))}')
        for each in files_under(path, on_error, bag_files) if path.is_dir() else [path]:
            if each.suffix.lower() in ENDINGS or each.is_dir():
                found.setdefault(os.path.abspath(each), each)
            else:
                others[each.suffix.lower()] += 1
    if not found:
        raise ValueError(f'there is no picture, video, scan or bag in {", ".join(map(str, given))}')
    return list(found.values()), others
