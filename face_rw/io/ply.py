"""Reads the vertices and faces of a PLY file, of text or binary."""

from __future__ import annotations

import array
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from face_rw.io.number_lines import NumberLines, blocks_of_lines, read_number_lines, runs

_TYPES = {
    **{'char': 'i1', 'uchar': 'u1', 'short': 'i2', 'ushort': 'u2', 'int': 'i4', 'uint': 'u4'},
    **{'float': 'f4', 'double': 'f8', 'float16': 'f2', 'float32': 'f4', 'float64': 'f8'},
    **{f'{sign}int{bits}': f'{sign or "i"}{bits // 8}' for sign in ('', 'u') for bits in (8, 16, 32, 64)},
}
_CORNERS = 'vertex_indices', 'vertex_index'
_WANTED = {'vertex': ('x', 'y', 'z', 'nx', 'ny', 'nz'), 'face': _CORNERS}
# In a file of text, each number is read as this.
_TEXT_TYPE = np.dtype(np.float64)


class _Property(NamedTuple):
    name: str
    kind: np.dtype
    length_kind: np.dtype | None  # that of the number with which a list starts


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


class _Rows(NamedTuple):
    """An element, and where each of its rows starts and ends in the file's body."""

    element: _Element
    starts: np.ndarray
    ends: np.ndarray


class Contents(NamedTuple):
    """What is read of a PLY file."""

    points: np.ndarray  #: (n, 3)
    normals: np.ndarray | None  #: (n, 3)
    faces: NumberLines  #: each face's vertices


def read_ply(header: str, file: BinaryIO) -> Contents:
    """Return the contents of a file, given its header with single spaces and no comments, and the rest of it."""
    elements = _elements(header)
    if 'format ascii' in header:
        lines = _text_lines(file, sum(element.rows for element in elements))
        body = lines.values.view(np.uint8)
        all_rows = _text_rows(elements, lines)
    else:
        body = np.frombuffer(file.read(), np.uint8)
        all_rows = _binary_rows(elements, body)
    found: dict[str, NumberLines] = {}
    for rows in all_rows:
        found |= _wanted_properties(body, rows)

    def vectors(*names: str) -> np.ndarray | None:
        return np.column_stack([found[name].values for name in names]) if set(names) <= set(found) else None

    if (points := vectors('x', 'y', 'z')) is None:
        raise ValueError('the header names no vertices with x, y and z')
    no_faces = NumberLines(np.zeros(0), np.zeros(0, int))
    faces = next((found[name] for name in _CORNERS if name in found), no_faces)
    if faces is no_faces and any(element.name == 'face' and element.rows for element in elements):
        raise ValueError('the header gives its faces no list vertex_indices')
    return Contents(points, vectors('nx', 'ny', 'nz'), faces)


def _elements(header: str) -> list[_Element]:
    def kind_of(name: str) -> np.dtype:
        if name not in _TYPES:
            raise ValueError(f'the header has a property of the unknown type {name!r}')
        if 'format ascii' in header:
            return _TEXT_TYPE
        return np.dtype(('>' if 'format binary_big_endian' in header else '<') + _TYPES[name])

    elements = []
    for name, rows, lines in re.findall(r'(?m)^element (\S+) (\d+)\n((?:property .*\n)*)', header):
        properties = [
            _Property(own_name, kind_of(kind), kind_of(length_kind) if length_kind else None)
            for length_kind, kind, own_name in re.findall(r'property (?:list (\S+) )?(\S+) (.*)', lines)
        ]
        if properties:
            elements.append(_Element(name, int(rows), properties))
    return elements


def _text_lines(file: BinaryIO, promised: int) -> NumberLines:
    blocks = [read_number_lines(b'')]
    count = 0
    for block in blocks_of_lines(file):
        blocks.append(read_number_lines(block))
        count += len(blocks[-1].counts)
        if count >= promised:
            break
    if count < promised:
        raise ValueError(f'the file is cut off: its header promises {promised:,} lines, and it has {count:,}')
    return NumberLines(*map(np.concatenate, zip(*blocks)))


def _text_rows(elements: list[_Element], lines: NumberLines) -> Iterator[_Rows]:
    edges = np.r_[0, np.cumsum(lines.counts)] * _TEXT_TYPE.itemsize
    for element in elements:
        yield _Rows(element, edges[: element.rows], edges[1 : element.rows + 1])
        edges = edges[element.rows :]


def _binary_rows(elements: list[_Element], body: np.ndarray) -> Iterator[_Rows]:
    start = 0
    for element in elements:
        # Usually every row is as long as the first. If not, as where triangles and quads mix, each must be visited.
        row_bytes = _walk(body, start, element._replace(rows=min(element.rows, 1)))[-1] - start
        fits = start + int(row_bytes) * element.rows <= len(body)
        edges = start + row_bytes * np.arange(element.rows + 1) if fits else None
        if edges is None or (_row_ends(body, edges[:-1], element) != edges[1:]).any():
            edges = _walk(body, start, element)
        yield _Rows(element, edges[:-1], edges[1:])
        start = int(edges[-1])


def _walk(body: np.ndarray, start: int, element: _Element) -> np.ndarray:
    """Return where each of an element's rows starts, and where the last one ends, by visiting each."""
    data = body.data
    at = start
    edges = array.array('q', [at])
    # For each list: the bytes before its length, and those of its length and of an item.
    lists = []
    fixed_bytes = 0
    is_big_endian = False
    for _, kind, length_kind in element.properties:
        if length_kind is None:
            fixed_bytes += kind.itemsize
        else:
            lists.append((fixed_bytes, length_kind.itemsize, kind.itemsize))
            is_big_endian |= length_kind.str.startswith('>')
            fixed_bytes = 0
    for number in range(1, element.rows + 1):
        for before, length_bytes, item_bytes in lists:
            at += before + length_bytes
            at += item_bytes * int.from_bytes(data[at - length_bytes : at], 'big' if is_big_endian else 'little')
        at += fixed_bytes
        if at > len(data):
            raise _bad_row(element, number)
        edges.append(at)
    return np.array(edges)


def _bad_row(element: _Element, number: int) -> ValueError:
    return ValueError(f'{element.name} number {number:,} is cut off, or lacks the layout that the header promises')


def _numbers(body: np.ndarray, places: np.ndarray, kind: np.dtype) -> np.ndarray:
    """Return the numbers that start at some bytes. For a place beyond the body, any number is returned."""
    if len(body) < kind.itemsize:
        return np.zeros(len(places), kind)
    at_each_byte: np.ndarray = np.ndarray(len(body) - kind.itemsize + 1, kind, body, strides=(1,))
    return at_each_byte[np.minimum(places, len(at_each_byte) - 1)]


def _layout(body: np.ndarray, at: np.ndarray, element: _Element) -> Iterator[tuple[_Property, np.ndarray, np.ndarray]]:
    """Give each property of the rows at some places, with where its values start and how many each row has."""
    for each in element.properties:
        lengths = np.broadcast_to(1, at.shape)
        if each.length_kind is not None:
            lengths = np.nan_to_num(_numbers(body, at, each.length_kind).astype(float)).clip(0, len(body)).astype(int)
            at = at + each.length_kind.itemsize
        yield each, at, lengths
        at = at + lengths * each.kind.itemsize


def _row_ends(body: np.ndarray, starts: np.ndarray, element: _Element) -> np.ndarray:
    ends = starts
    for each, at, lengths in _layout(body, starts, element):
        ends = at + lengths * each.kind.itemsize
    return ends


def _wanted_properties(body: np.ndarray, rows: _Rows) -> dict[str, NumberLines]:
    element, starts, ends = rows
    if (wrong := _row_ends(body, starts, element) != ends).any():
        raise _bad_row(element, wrong.argmax() + 1)
    found = {}
    for each, at, lengths in _layout(body, starts, element):
        if each.name in _WANTED.get(element.name, ()):
            places = at if each.length_kind is None else runs(at, lengths, each.kind.itemsize)
            found[each.name] = NumberLines(_numbers(body, places, each.kind), lengths)
    return found
