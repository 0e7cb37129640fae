"""Reads a user's list of who is in which group, and applies it to the summaries."""

from __future__ import annotations

import csv
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from face_rw.io.run_tables import column_names, split_cells, without_guard
from face_rw.report.summary import Summary

_ALIASES = {'clip': 'source', 'file': 'source', 'label': 'group', 'subject': 'person', 'participant': 'person'}
_SEPARATORS = ',;\t|'


class Label(NamedTuple):
    """One line of the list."""

    line: int
    source: str
    face_id: int | None  #: None for every face of the clip
    group: str | None  #: None if the list has no such column
    person: str


def _header(line: str) -> tuple[list[str], str] | None:
    """Return a line's column names and its separator, if it is the header."""
    for separator in _SEPARATORS:
        cells = column_names(split_cells(line, iter(()), separator))
        names = [cell if _ALIASES.get(cell) in cells else _ALIASES.get(cell, cell) for cell in cells]
        if 'source' in names and {'group', 'person'} & set(names):
            for name in Label._fields:
                if names.count(name) > 1:
                    raise ValueError(f'the header has two columns for the {name}')
            return names, separator
    return None


def _labels(lines: Iterator[str]) -> Iterator[Label]:
    numbered = enumerate(lines, 1)
    more = (line for _, line in numbered)
    header = next(filter(None, map(_header, more)), None)
    if header is None:
        raise ValueError('expected UTF-8 text with a header that has the column source, and group or person')
    names, separator = header
    for number, line in numbered:
        cells = [without_guard(' '.join(cell.split())) for cell in split_cells(line, more, separator)]
        if any(cells[len(names) :]):
            raise ValueError(f'line {number} has {len(cells)} cells, but the header has {len(names)}')
        if not any(cells):
            continue
        row = dict(zip(names, cells + [''] * len(names)))
        face_id = re.fullmatch(r'(\d*)(?:[.,]0+)?', row.get('face_id', ''))
        if face_id is None:
            raise ValueError(f'line {number}: the face_id {row["face_id"]!r} is not a whole number')
        yield Label(
            number, row['source'], int(face_id[1]) if face_id[1] else None, row.get('group'), row.get('person', '')
        )


def read_labels(path: Path) -> list[Label]:
    """Return the lines of a CSV with the columns ``source``, and any of ``group``, ``person`` and ``face_id``."""
    try:
        with path.open(encoding='utf-8-sig', newline='') as file:
            return list(_labels(file))
    except (ValueError, csv.Error) as error:
        raise ValueError(f'{path}: {error}') from error


def _parts(source: str) -> tuple[str, ...]:
    path = unicodedata.normalize('NFC', ' '.join(source.split())).replace('\\', '/')
    return tuple(posixpath.normpath(path).split('/'))


def _names_of(source: str) -> set[tuple[str, ...]]:
    """Return all that a list may call a source: each tail of its path, with the ending and without."""
    paths = _parts(source), _parts(posixpath.splitext(source)[0])
    return {parts[start:] for parts in paths for start in range(len(parts))}


def unify_spellings(summaries: list[Summary]) -> None:
    """Give the groups and people whose names differ only in case, spacing or encoding their first spelling."""
    spellings: dict[str, str] = {}

    def first(name: str) -> str:
        return spellings.setdefault(' '.join(unicodedata.normalize('NFKC', name).casefold().split()), name.strip())

    for summary in summaries:
        summary.group = first(summary.group)
        summary.name = first(summary.name)


def apply_labels(summaries: list[Summary], labels: list[Label]) -> list[Label]:
    """Set each summary's group and name, and return the lines that name nobody.

    If the list has groups, a person whom it leaves out is in none. A line for one face overrides one for its clip.
    """
    by_name = defaultdict(list)
    for summary in summaries:
        for name in _names_of(summary.clip.source):
            by_name[name].append(summary)
    chosen: dict[tuple[Summary, bool], Label] = {}
    unused = []
    for label in labels:
        named = by_name.get(_parts(label.source), [])
        named = [each for each in named if _parts(each.clip.source) == _parts(label.source)] or named
        if len(sources := sorted({each.clip.source for each in named})) > 1:
            raise ValueError(f'line {label.line}: {label.source} could be {sources[0]} or {sources[1]}; add its folder')
        named = [each for each in named if label.face_id in (None, each.clip.specimen or each.person.face_id)]
        if not named:
            unused.append(label)
        for summary in named:
            earlier = chosen.setdefault((summary, label.face_id is not None), label)
            if (earlier.group, earlier.person) != (label.group, label.person):
                raise ValueError(f'lines {earlier.line} and {label.line} disagree about {label.source}')
    if not chosen:
        raise ValueError('none of its lines names a clip or a file of the inputs')
    has_groups = labels[0].group is not None
    for summary in summaries:
        own = chosen.get((summary, True)) or chosen.get((summary, False))
        summary.name = own.person if own else ''
        if has_groups:
            summary.group = (own and own.group) or ''
    return unused
