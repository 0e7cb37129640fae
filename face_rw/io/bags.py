"""Reads the messages of a rosbag2, whole or unfinished, with no ROS."""

from __future__ import annotations

import itertools
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from face_rw.io.inputs import bag_files
from face_rw.io.mcap import UnfinishedMcap, is_unfinished


class Recorded(NamedTuple):
    """A message as a bag holds it."""

    topic: str
    time: float  #: seconds on the recorder's clock
    kind: str  #: such as 'sensor_msgs/msg/Image'
    data: bytes

    def read(self) -> Any:
        """Return the message, or raise ValueError if its bytes are not one."""
        from rosbags.serde import SerdeError

        try:
            return _types().deserialize_cdr(self.data, self.kind)
        except (SerdeError, AssertionError, IndexError, ValueError, struct.error) as error:
            raise ValueError(f'a message is damaged, or is no {self.kind}') from error


@cache
def _types() -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_HUMBLE)


class _Finished:
    """A folder or a file that was closed well, with the attributes of ``UnfinishedMcap``."""

    def __init__(self, reader: Any) -> None:
        self._reader, self.duration = reader, reader.duration
        self.types = {each.topic: each.msgtype for each in reader.connections}
        self.counts: Counter[str] = Counter()
        for each in reader.connections:
            self.counts[each.topic] += each.msgcount

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        # The reader takes an empty choice for all.
        if chosen := [each for each in self._reader.connections if each.topic in topics]:
            for connection, time, data in self._reader.messages(chosen):
                yield connection.topic, time, data


class Bag(ExitStack):
    """A rosbag2 folder, or one .mcap or .db3 file. It is a context manager.

    ``on_loss`` is told of each part of the bag that cannot be read, on opening or later. The rest is read all the same.
    """

    def __init__(self, path: Path, on_loss: Callable[[str], object]) -> None:
        super().__init__()
        self._parts: list[_Finished | UnfinishedMcap] = []
        self._on_loss = on_loss
        files = bag_files(path) if path.is_dir() else [path]
        unfinished = [file for file in files if file.suffix.lower() == '.mcap' and is_unfinished(file)]
        whole = (path / 'metadata.yaml').is_file() and (path / 'metadata.yaml').stat().st_size and not unfinished
        for part in [path] if whole else files:
            self._open(part, part in unfinished)
        for journal in (file.with_name(f'{file.name}-wal') for file in files):
            if journal.is_file() and journal.stat().st_size:
                self._on_loss(
                    f'the messages in {journal.name} were not read; '
                    f'merge them with `sqlite3 {journal.name[:-4]} "pragma wal_checkpoint"`'
                )
        self.types = {topic: kind for part in self._parts for topic, kind in part.types.items()}  #: by topic
        self.counts = sum((part.counts for part in self._parts), Counter[str]())  #: by topic
        self.duration = 1e-9 * sum(part.duration for part in self._parts)  #: seconds

    def _open(self, path: Path, unfinished: bool) -> None:
        from rosbags.rosbag2 import Reader

        if unfinished:
            self._parts.append(UnfinishedMcap(path))
            self._on_loss(f'{path.name} is unfinished or cut off; it was read as far as it goes')
        else:
            self._parts.append(_Finished(self.enter_context(Reader(path))))

    def topics_of(self, *kinds: str) -> list[str]:
        """Return the topics of some message types that are not empty."""
        return sorted(topic for topic, kind in self.types.items() if kind in kinds and self.counts[topic])

    def messages(self, topics: Collection[str]) -> Iterator[Recorded]:
        """Give the messages of some topics in the order of recording."""
        for part in self._parts:
            for topic, time, data in part.messages(topics):
                yield Recorded(topic, time / 1e9, self.types[topic], data)

    def first(self, topic: str, count: int = 1) -> Iterator[Any]:
        """Give those of a topic's first messages that can be read."""
        for recorded in itertools.islice(self.messages([topic]), min(count, self.counts[topic])):
            try:
                yield recorded.read()
            except ValueError:
                continue
