"""Writes the generated part of docs/benchmarks.md. Its opening screen is read from its own tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import overview
from benchmarks.report import Table

MARK = '<!-- What follows is written by `python -m benchmarks --write`. -->\n'
END = '<!-- The end of what it writes. -->\n'
_SECTION = re.compile(r'^<!-- section: (\S+) -->\n', re.MULTILINE)
_TABLE = re.compile(r'^### (.*)\n\n(.*)\n\n((?:\|.*\n)+)', re.MULTILINE)


def tables_of(text: str) -> list[Table]:
    """Return the tables that ``Table.markdown`` wrote."""
    tables = []
    for title, method, body in _TABLE.findall(text):
        columns, _, *rows = (line[2:-2].split(' | ') for line in body.splitlines())
        tables.append(Table(title, method, columns, rows))
    return tables


def _peers_ahead(table: Table) -> Iterator[str]:
    for row in table.rows:
        ahead = [name for name, cell in zip(table.columns[1:], row[1:]) if re.fullmatch(r'\*\*[-\d.]+\*\*', cell)]
        if ahead:
            yield f'{row[0]} ({", ".join(ahead)})'


def summary(tables: list[Table]) -> str:
    """Return the page's opening: the headline figures, and the rows in which a peer is ahead."""
    ahead = [f'- {table.link()}: {"; ".join(rows)}\n' for table in tables if (rows := list(_peers_ahead(table)))]
    listed = ''.join(ahead) or 'In none of the tables below.\n'
    return f'## At a glance\n\n{overview.markdown(tables)}\n## Where a peer is ahead\n\n{listed}\n'


def write(page: Path, order: Sequence[str], name: str, text: str) -> None:
    """Replace one section's text, and keep that of the others in ``order``. Targets are left out of the manual."""
    opening, _, rest = page.read_text(encoding='utf-8').partition(MARK)
    generated, _, closing = rest.partition(END)
    pieces = _SECTION.split(generated)[1:]
    sections = {**dict(zip(pieces[::2], pieces[1::2])), name: text}
    body = '\n'.join(f'<!-- section: {key} -->\n{sections[key].strip()}\n' for key in order if key in sections)
    body = _TABLE.sub(lambda found: tables_of(found[0])[0].without_targets().markdown(), body)
    page.write_text(
        f'{opening}{MARK}\n{summary(tables_of(body))}## Figures\n\n{body}\n{END}{closing}', encoding='utf-8'
    )
