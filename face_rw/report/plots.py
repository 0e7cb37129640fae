"""Draws shapes, and the plots that compare groups. A group's colour is the class ``g0``, ``g1`` … of its place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from face_rw.core.scheme import POINTS
from face_rw.report.markup import number, svg, tag, ticks
from face_rw.report.study import Unit

#: A plot shows at most this many of a group's units, evenly chosen.
MAX_DOTS = 500
# The lines of a face, through the iBUG points. A closed one returns to its start.
_FACE_LINES = (
    *(range(0, 17), range(17, 22), range(22, 27), range(27, 31), range(31, 36)),
    *([*range(start, stop), start] for start, stop in ((36, 42), (42, 48), (48, 60), (60, 68))),
)
# A shape's picture is this many units wide, and the reference fills this share of it.
_SHAPE_SIDE = 240
_SHAPE_SHARE = 0.8
# The scatter's size, and the margin for its axes.
_SCATTER_WIDTH = 560
_SCATTER_HEIGHT = 380
_MARGIN = 48
# A dot plot's width, and the height of each group's row.
_DOTS_WIDTH = 330
_ROW_HEIGHT = 26


class Layer(NamedTuple):
    """A shape in a picture."""

    kind: str  #: its classes, with dots between them
    shape: np.ndarray  #: (k, m)
    shows_moves: bool = False  #: whether a line leads to each of its points from the reference's


def _path(points: np.ndarray) -> str:
    return 'M' + 'L'.join(f'{x:.1f} {y:.1f}' for x, y in points.tolist())


def _views(shape: np.ndarray) -> list[np.ndarray]:
    """Return a 2D shape as it is. Return a 3D one as seen along z and along x."""
    return [shape] if shape.shape[1] == 2 else [shape[:, [0, 1]], shape[:, [2, 1]]]


def shape_picture(reference: np.ndarray, layers: Sequence[Layer], description: str) -> Element:
    """Return a picture of aligned shapes, framed to suit a reference. 68 points are drawn as a face."""
    scale = _SHAPE_SHARE * _SHAPE_SIDE / np.ptp(reference, axis=0).max()
    parts = []
    for place, view in enumerate(_views(reference)):
        shift = ((place + 0.5) * _SHAPE_SIDE, _SHAPE_SIDE / 2) - scale * (view.min(0) + view.max(0)) / 2
        for layer in layers:
            points = scale * _views(layer.shape)[place] + shift
            if layer.shows_moves:
                moves = np.stack([scale * view + shift, points], axis=1)
                parts.append(tag(f'path.moves.{layer.kind}', d=''.join(map(_path, moves))))
            if len(points) == POINTS:
                parts.append(tag(f'path.lines.{layer.kind}', d=''.join(_path(points[line]) for line in _FACE_LINES)))
            else:
                parts.append(tag(f'path.points.{layer.kind}', d=''.join(f'{_path(p)}h0' for p in points[:, None])))
    return svg('shape', len(_views(reference)) * _SHAPE_SIDE, _SHAPE_SIDE, description, *parts)


def _shown(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, MAX_DOTS)).round().astype(int)


def _dot(group: int, x: float, y: float, radius: float, name: str) -> Element:
    return tag(f'circle.dot.g{group}', tag('title', name), cx=x, cy=y, r=radius)


def _ellipse(group: int, points: np.ndarray) -> Element:
    """Return the ellipse at two standard deviations of (n, 2) points."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    angles = np.linspace(0, 2 * math.pi, 64)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    return tag(f'path.ellipse.g{group}', d=_path(points.mean(0) + 2 * circle * np.sqrt(variances.clip(0)) @ axes.T))


def scatter(groups: Sequence[list[Unit]], scores: Sequence[np.ndarray], titles: Sequence[str]) -> Element:
    """Return a scatter of each group's (n, 2) scores, in standard deviations, with a title for each axis."""
    reach = max(3.0, 1.08 * max(np.abs(each).max() for each in scores))
    size = np.array([_SCATTER_WIDTH - _MARGIN - 8, _SCATTER_HEIGHT - _MARGIN - 8])
    corner = np.array([_MARGIN, 8])

    def place(values: np.ndarray) -> np.ndarray:
        return corner + (values * (1, -1) / reach + 1) / 2 * size

    (left, top), (right, bottom) = corner, corner + size
    parts = [tag('rect.lane', x=left, y=top, width=right - left, height=bottom - top, rx=4)]
    for tick in ticks(-reach, reach, 8):
        x, y = place(np.array([tick, tick]))
        parts.append(tag('path.grid', d=f'M{x:.1f} {top}V{bottom}M{left} {y:.1f}H{right}'))
        parts.append(tag('text.tick', number(tick), x=x, y=bottom + 16))
        parts.append(tag('text.tick', number(tick), x=left - 14, y=y + 4))
    across, up = titles
    parts.append(tag('text.axis', across, x=(left + right) / 2, y=_SCATTER_HEIGHT - 8))
    parts.append(tag('text.axis', up, transform=f'translate(13 {(top + bottom) / 2}) rotate(-90)'))
    radius = 4.5 if sum(map(len, groups)) < 100 else 3
    for group, (units, own) in enumerate(zip(groups, scores)):
        points = place(own)
        parts.append(_ellipse(group, points))
        parts += [_dot(group, points[k, 0], points[k, 1], radius, units[k].name) for k in _shown(len(units))]
    return svg('plot', _SCATTER_WIDTH, _SCATTER_HEIGHT, 'The first two modes of shape, by group', *parts)


def _dot_row(group: int, named: list[tuple[str, float]], place: Callable[[float], float]) -> Iterator[Element]:
    middle = (group + 0.5) * _ROW_HEIGHT
    for k in _shown(len(named)):
        name, value = named[k]
        # A regular scatter up and down keeps equal values apart.
        yield _dot(group, place(value), middle + (k * 3 % 7 - 3) * 2, 3.2, name)
    mean = place(sum(value for _, value in named) / len(named))
    yield tag('path.mean', d=f'M{mean:.1f} {middle - 10}v20')


def dot_plot(groups: Sequence[list[Unit]], column: str, factor: float, decimals: int) -> Element | None:
    """Return a row of dots for each group, of one of the summaries' numbers times a factor; None if none has it."""
    rows = [
        [(unit.name, factor * value) for unit in units if math.isfinite(value := unit.mean(column))] for units in groups
    ]
    values = [value for row in rows for _, value in row]
    if not values:
        return None
    low = min(values)
    high = max(*values, low + 10**-decimals)
    left, right, bottom = 16, _DOTS_WIDTH - 62, len(rows) * _ROW_HEIGHT

    def place(value: float) -> float:
        return left + (value - low) / (high - low) * (right - left)

    parts = [tag('rect.lane', x=left - 10, y=0, width=right - left + 20, height=bottom, rx=4)]
    for tick in ticks(low, high, 5):
        parts.append(tag('path.grid', d=f'M{place(tick):.1f} 0V{bottom}'))
        parts.append(tag('text.tick', f'{round(tick, 6):g}'.replace('-', '−'), x=place(tick), y=bottom + 15))
    for group, row in enumerate(rows):
        mean = sum(value for _, value in row) / len(row) if row else math.nan
        parts.append(
            tag(f'text.value.g{group}', number(mean, decimals), x=_DOTS_WIDTH, y=(group + 0.5) * _ROW_HEIGHT + 4)
        )
        parts += _dot_row(group, row, place) if row else []
    return svg('plot', _DOTS_WIDTH, bottom + 20, f'{column} by group', *parts)
