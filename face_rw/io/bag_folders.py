"""Works out which files make up a rosbag2, and what its metadata.yaml states."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

METADATA = 'metadata.yaml'
#: The ending of a storage file. With ``--compression-mode file``, that of zstd follows.
STORAGE_ENDING = re.compile(r'\.(?P<storage>mcap|db3)(?P<packed>\.zstd?)?$', re.IGNORECASE)
_TIME = r'\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d'
# How rosbag2 names a recording's files: from Lyrical on, and before.
_NEW_NAME = re.compile(rf'(?P<number>\d+)_(?P<prefix>.*)_{_TIME}')
_OLD_NAME = re.compile(r'(?P<prefix>.*)_(?P<number>\d+)')


class Metadata(NamedTuple):
    """What a bag states of itself."""

    stems: list[str]  #: its files' names in order, without their endings
    counts: Counter[str]  #: messages by topic


def read_metadata(folder: Path) -> Metadata:
    """Return a folder's metadata. It is empty if the file is missing or damaged: a bag can do without."""
    import yaml

    try:
        stated = yaml.load((folder / METADATA).read_bytes(), yaml.BaseLoader)['rosbag2_bagfile_information']
        # Old releases put the folder's name before a file's, with either kind of slash.
        stems = [stem_of(PureWindowsPath(name).name) for name in stated['relative_file_paths']]
        counts: Counter[str] = Counter()
        for topic in stated['topics_with_message_count']:
            counts[topic['topic_metadata']['name']] += int(topic['message_count'])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return Metadata([], Counter())
    return Metadata(stems, counts)


def stem_of(name: str) -> str:
    """Return a storage file's name without its endings."""
    return STORAGE_ENDING.sub('', name)


def bag_files(folder: Path) -> list[Path]:
    """Return the storage files of a rosbag2 folder in order; none for any other folder.

    A recording that was killed has no metadata.yaml, and is known by its files' names.
    """
    # Playing a compressed bag leaves each file unpacked beside it. That one sorts first, and so is the one kept.
    names = sorted(filter(STORAGE_ENDING.search, os.listdir(folder)), reverse=True)
    files = {stem_of(name): folder / name for name in names if not name.startswith('.')}
    if not files:
        return []
    if (folder / METADATA).exists():
        stems = [stem for stem in read_metadata(folder).stems if stem in files] or sorted(files, key=_by_numbers)
    else:
        stems = _recording(sorted(files, key=_by_numbers), folder.resolve().name)
    return [files[stem] for stem in dict.fromkeys(stems)]


def _by_numbers(stem: str) -> list[str]:
    """Return a key by which walk_2 sorts before walk_10."""
    return [part.zfill(20) for part in re.split(r'(\d+)', stem)]


def _recording(stems: list[str], folder_name: str) -> list[str]:
    """Return those of a folder's stems that rosbag2 wrote as one recording, if there is just one."""
    series = defaultdict(list)
    for stem in stems:
        if name := _NEW_NAME.fullmatch(stem) or _OLD_NAME.fullmatch(stem):
            series[name['prefix']].append(name)
    recordings = []
    for prefix, names in series.items():
        numbers = [int(name['number']) for name in names]
        # People number their own files too, such as person_1 and person_2, but seldom from 0.
        by_rosbag2 = names[0].re is _NEW_NAME or re.search(_TIME, prefix) or numbers[0] == 0
        if len(set(numbers)) == len(numbers) and (prefix == folder_name or (by_rosbag2 and len(names) > 1)):
            recordings.append([name.string for name in names])
    return recordings[0] if len(recordings) == 1 else []
