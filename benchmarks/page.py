"""Writes the generated part of docs/benchmarks.md. Its two lists and its plot are read from its own tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.report import MISSED, OURS, Table

MARK = '<!-- What follows is written by `python -m benchmarks --write`. -->\n'
_SECTION = re.compile(r'^<!-- section: (\S+) -->\n', re.MULTILINE)
# The table, its row, and the axis label of each bar chart. A row's last cell is not a contender's.
_CHARTS = (
    ('Time a frame', 'Mean, wall', 'ms a frame (less is better)'),
    ('Landmarks', 'Error, %', '300-W error, % (less is better)'),
    ('Part masks', 'Mean', 'Part F1'),
    ('Finding faces', 'Crowds: found, %', 'Faces found in crowds, %'),
)


def tables_of(text: str) -> list[Table]:
    """Return the tables that ``Table.markdown`` wrote."""
    tables = []
    for title, method, body in re.findall(r'^### (.*)\n\n(.*)\n\n((?:\|.*\n)+)', text, re.MULTILINE):
        columns, _, *rows = (line[2:-2].split(' | ') for line in body.splitlines())
        tables.append(Table(title, method, columns, rows))
    return tables


def _link(table: Table) -> str:
    anchor = re.sub(r'[^\w\- ]', '', table.title.lower()).replace(' ', '-')
    return f'[{table.title}](#{anchor})'


def _peers_ahead(table: Table) -> Iterator[str]:
    for row in table.rows:
        ahead = [name for name, cell in zip(table.columns[1:], row[1:]) if re.fullmatch(r'\*\*[-\d.]+\*\*', cell)]
        if ahead:
            yield f'{row[0]} ({", ".join(ahead)})'


def _missed(table: Table) -> Iterator[str]:
    for row in table.rows:
        columns = [name for name, cell in zip(table.columns, row) if cell.endswith(MISSED)]
        if columns:
            yield row[0] if columns in (['Target'], [OURS]) else f'{row[0]} ({", ".join(columns)})'


def summary(tables: list[Table]) -> str:
    """Return the list of the targets that are missed, and that of the rows in which a peer is ahead."""
    text = ''
    for heading, rows_of in (('Targets missed', _missed), ('Where a peer is ahead', _peers_ahead)):
        items = [f'- {_link(table)}: {"; ".join(rows)}\n' for table in tables if (rows := list(rows_of(table)))]
        text += f'## {heading}\n\n' + (''.join(items) or 'None in the tables below.\n') + '\n'
    return text


def write(page: Path, order: Sequence[str], name: str, text: str) -> None:
    """Replace one section's text, and keep that of the others in ``order``."""
    prose, _, generated = page.read_text(encoding='utf-8').partition(MARK)
    pieces = _SECTION.split(generated)[1:]
    sections = {**dict(zip(pieces[::2], pieces[1::2])), name: text}
    body = '\n'.join(f'<!-- section: {key} -->\n{sections[key].strip()}\n' for key in order if key in sections)
    page.write_text(f'{prose}{MARK}\n{summary(tables_of(body))}## Figures\n\n{body}', encoding='utf-8')


def plot(page: Path, picture: Path) -> None:
    """Draw the page's headline rows as bars."""
    from matplotlib.figure import Figure

    tables = tables_of(page.read_text(encoding='utf-8'))
    rows = {(table.title, row[0]): dict(zip(table.columns[1:-1], row[1:])) for table in tables for row in table.rows}
    figure = Figure((12, 2.2), layout='constrained')
    for axes, (title, row, label) in zip(figure.subplots(1, len(_CHARTS)), _CHARTS):
        cells = reversed(rows.get((title, row), {}).items())
        bars = {name: float(cell.strip('*')) for name, cell in cells if re.fullmatch(r'[*\d.]+', cell)}
        colours = ['tab:blue' if name == OURS else '0.7' for name in bars]
        axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), padding=2)
        axes.set_xlabel(label)
        axes.margins(x=0.3)
    figure.savefig(picture)
