"""Tells each kind of input by its name, and lists those that folders hold."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from face_rw.io.bag_folders import METADATA, STORAGE_ENDING, bag_files

PICTURES = {'.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.pbm', '.pgm', '.ppm', '.pnm'}
VIDEOS = {
    *('.mp4', '.m4v', '.mov', '.3gp', '.avi', '.mkv', '.webm', '.wmv', '.flv', '.ogv', '.gif'),
    *('.mpg', '.mpeg', '.ts', '.mts', '.m2ts', '.h264', '.264', '.h265', '.hevc', '.mjpeg', '.mjpg'),
}
SCANS = {'.ply', '.pcd', '.obj'}
BAGS = {'.mcap', '.db3'}
# Pictures that OpenCV may not read are tried all the same, so that they are not passed over in silence.
_KINDS = {'picture': PICTURES | {'.heic', '.heif', '.avif'}, 'video': VIDEOS, 'scan': SCANS, 'bag': BAGS}
#: The kind of input for each ending.
ENDINGS = {ending: kind for kind, endings in _KINDS.items() for ending in endings}


def kind_of(path: Path) -> str | None:
    """Return 'picture', 'video', 'scan' or 'bag', by a file's ending or a folder's contents."""
    if path.is_dir():
        return 'bag' if bag_files(path) else None
    return _kind_by_name(path)


def _kind_by_name(path: Path) -> str | None:
    return 'bag' if STORAGE_ENDING.search(path.name) else ENDINGS.get(path.suffix.lower())


def files_under(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Give the files of a folder at any depth, by name, following links and leaving out what is hidden.

    A bag's folder is given in place of its files. A folder that two links lead to is read once.
    """
    seen = set()

    def walk(path: Path) -> Iterator[Path]:
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                return
            seen.add((status.st_dev, status.st_ino))
            of_bag = bag_files(path)
            entries = sorted(path.iterdir())
        except OSError as error:
            on_error(error)
            return
        if of_bag:
            yield path
            # Without this file, the folder may be anyone's, and hold other inputs too.
            if path / METADATA in entries:
                return
        # With a storage file go its packed twin and SQLite's log.
        bag_names = tuple(file.name for file in of_bag)
        for entry in entries:
            if not entry.name.startswith(('.', *bag_names)):
                yield from walk(entry) if os.path.isdir(entry) else [entry]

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
        for each in files_under(path, on_error) if path.is_dir() else [path]:
            if _kind_by_name(each) or each.is_dir():
                found.setdefault(os.path.abspath(each), each)
            else:
                others[each.suffix.lower()] += 1
    if not found:
        raise ValueError(f'there is no picture, video, scan or bag in {", ".join(map(str, given))}')
    return list(found.values()), others
