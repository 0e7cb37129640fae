"""Reads the messages of a rosbag2, whole or damaged, with no ROS."""

from __future__ import annotations

import itertools
import shutil
import sqlite3
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from face_rw.io.bag_folders import STORAGE_ENDING, bag_files, read_metadata, stem_of
from face_rw.io.cloud_messages import unpack_cloud
from face_rw.io.compression import ZSTD_MAGIC, unpack, zstd
from face_rw.io.db3 import Db3File
from face_rw.io.mcap import McapFile

CLOUD = 'sensor_msgs/msg/PointCloud2'
# What point_cloud_transport's plug-ins publish. It is not among the types that rosbags knows.
_PACKED_CLOUD = 'point_cloud_interfaces/msg/CompressedPointCloud2'
_PACKED_CLOUD_FIELDS = """
std_msgs/Header header
uint32 height
uint32 width
sensor_msgs/PointField[] fields
bool is_bigendian
uint32 point_step
uint32 row_step
uint8[] compressed_data
bool is_dense
string format
"""


class Recorded(NamedTuple):
    """A message as a bag holds it."""

    topic: str
    time: float  #: seconds on the recorder's clock
    kind: str  #: such as 'sensor_msgs/msg/Image'
    data: bytes | memoryview

    def read(self) -> Any:
        """Return the message, or raise ValueError if its bytes are not one. A compressed cloud is given unpacked."""
        from rosbags.serde import SerdeError

        # With `--compression-mode message`, each message is packed alone.
        data = unpack(self.data) if self.data[: len(ZSTD_MAGIC)] == ZSTD_MAGIC else self.data
        try:
            message = _types().deserialize_cdr(data, self.kind)
        except (SerdeError, AssertionError, LookupError, ValueError, struct.error) as error:
            raise ValueError(f'a message is damaged, or is no {self.kind}') from error
        return unpack_cloud(message) if self.kind == _PACKED_CLOUD else message


@cache
def _types() -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(_PACKED_CLOUD_FIELDS, _PACKED_CLOUD))
    return store


class Bag(ExitStack):
    """A rosbag2 folder, or one of its storage files. It is a context manager.

    ``on_loss`` is told of each part of the bag that cannot be read, on opening or later. The rest is read all the same.
    """

    def __init__(self, path: Path, on_loss: Callable[[str], object]) -> None:
        super().__init__()
        self.on_loss = on_loss
        files = bag_files(path) if path.is_dir() else [path]
        metadata = read_metadata(path)
        if len(files) < len(metadata.stems):
            missing = set(metadata.stems) - {stem_of(file.name) for file in files}
            on_loss(f'metadata.yaml lists files that are missing: {", ".join(sorted(missing))}')
        self._parts: list[McapFile | Db3File] = []
        for file in files:
            try:
                self._parts.append(self._open(file))
            except (ValueError, OSError, sqlite3.Error) as error:
                on_loss(f'{file.name} was not read: {error}')
        #: By topic, the type of what ``Recorded.read`` gives.
        self.types = {
            topic: CLOUD if kind == _PACKED_CLOUD else kind
            for part in self._parts
            for topic, kind in part.types.items()
        }
        #: By topic, the messages that the bag states.
        self.counts = sum((part.counts for part in self._parts), Counter[str]()) | metadata.counts
        self.duration = 1e-9 * sum(part.duration for part in self._parts)  #: seconds

    def _open(self, file: Path) -> McapFile | Db3File:
        def on_loss(what: str) -> None:
            self.on_loss(f'{file.name} {what}')

        ending = STORAGE_ENDING.search(file.name)
        if ending is None:
            raise ValueError('it is no .mcap or .db3 file')
        plain = self._unpacked(file) if ending['packed'] else file
        if ending['storage'].lower() == 'mcap':
            return McapFile(self.enter_context(plain.open('rb')), on_loss)
        return Db3File(self.enter_context(closing(self._connect(plain))), on_loss)

    def _temporary_folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix='face_rw-')))

    def _unpacked(self, file: Path) -> Path:
        """Return a temporary copy of as much as a zstd file holds. Its own reader tells whether that is all."""
        copy = self._temporary_folder() / file.stem
        with zstd().open(file) as packed, copy.open('wb') as plain, suppress(EOFError, zstd().ZstdError):
            while block := packed.read1():
                plain.write(block)
        return copy

    def _connect(self, file: Path) -> sqlite3.Connection:
        """Open a database, writing nothing beside it."""
        log = file.with_name(f'{file.name}-wal')
        if not (log.is_file() and log.stat().st_size):
            return sqlite3.connect(f'{file.absolute().as_uri()}?immutable=1', uri=True)
        # A recorder that was killed leaves its last messages in this log, and SQLite writes as it reads them.
        folder = self._temporary_folder()
        shutil.copyfile(log, folder / log.name)
        return sqlite3.connect(shutil.copyfile(file, folder / file.name))

    def topics_of(self, *kinds: str) -> list[str]:
        """Return the topics of some message types that are not empty."""
        return sorted(topic for topic, kind in self.types.items() if kind in kinds and self.counts[topic])

    def messages(self, topics: Collection[str]) -> Iterator[Recorded]:
        """Give the messages of some topics in the order of recording. Fewer than the bag states are a loss."""
        found: Counter[str] = Counter()
        for part in self._parts:
            for topic, time, data in part.messages(topics):
                found[topic] += 1
                yield Recorded(topic, time / 1e9, part.types[topic], data)
        for topic in topics:
            if found[topic] < self.counts[topic]:
                self.on_loss(f'{topic}: only {found[topic]} of its {self.counts[topic]} messages could be read')

    def first(self, topic: str, count: int = 1) -> Iterator[Any]:
        """Give those of a topic's first messages that can be read."""
        for recorded in itertools.islice(self.messages([topic]), min(count, self.counts[topic])):
            with suppress(ValueError):
                yield recorded.read()
