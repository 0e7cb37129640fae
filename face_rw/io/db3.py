"""Reads rosbag2's SQLite file, whether it is whole, cut off, or has holes."""

from __future__ import annotations

import itertools
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator

import numpy as np

_ROW = np.dtype([('id', np.int64), ('topic', np.int64), ('time', np.int64)])
_ROWS_AFTER = (
    'select id, topic_id, timestamp from messages not indexed '
    "where id > ? and typeof(topic_id) = 'integer' and typeof(timestamp) = 'integer' order by id limit ?"
)
# The search for rows beyond a hole takes steps that grow by this share, and gives up at this id.
_STEP_GROWTH = 0.02
_MAX_ID = 1 << 40
_DAMAGED = 'is cut off or damaged; what is left of it was read'


class Db3File:
    """The messages of an open database, with the attributes of ``McapFile``."""

    def __init__(self, database: sqlite3.Connection, on_loss: Callable[[str], object]) -> None:
        self._database = database
        self._on_loss = on_loss
        try:
            # Without this, SQLite refuses all of a file that is shorter than its header states.
            database.execute('pragma writable_schema = on')
            topics = database.execute('select id, name, type, serialization_format from topics').fetchall()
        except sqlite3.DatabaseError as error:
            raise ValueError(f'its table of topics cannot be read ({error})') from error
        self._topics = {number: name for number, name, _, _ in topics}
        self.types = {name: kind if encoding == 'cdr' else encoding for _, name, kind, encoding in topics}
        rows = np.fromiter(itertools.chain.from_iterable(self._readable_rows()), np.int64).view(_ROW)
        self._rows = rows[np.argsort(rows['time'], kind='stable')]
        self.counts: Counter[str] = Counter()
        for number, name in self._topics.items():
            self.counts[name] += int((rows['topic'] == number).sum())
        self.duration = int(np.ptp(rows['time'])) if len(rows) else 0

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Give the topic, the time of recording in nanoseconds, and the bytes of some topics' messages, by time."""
        wanted = [number for number, name in self._topics.items() if name in topics]
        for row in self._rows[np.isin(self._rows['topic'], wanted)]:
            number, topic, time = row.item()
            try:
                found = self._database.execute('select data from messages where id = ?', (number,)).fetchone()
            except sqlite3.DatabaseError:
                found = None
            if found and isinstance(found[0], bytes):
                yield self._topics[topic], time, found[0]
            else:
                self._on_loss(_DAMAGED)

    def _readable_rows(self) -> Iterator[tuple[int, int, int]]:
        """Give each message's id, topic and time. A damaged page ends a query, so the next one starts beyond it."""
        last = -1
        step = 0.0
        while last < _MAX_ID:
            try:
                # Beside a hole, one row is asked for: sqlite3 drops the row before an error.
                rows = self._database.execute(_ROWS_AFTER, (last, 1 if step else -1))
                start = last
                for row in rows:
                    last = max(last, row[0])
                    yield row
                if not step or last == start:
                    return
                step = 0
            except sqlite3.DatabaseError:
                self._on_loss(_DAMAGED)
                last += int(step)
                step = max(step * (1 + _STEP_GROWTH), 1)
