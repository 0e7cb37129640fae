"""The opening screen of docs/benchmarks.md: our figures as video beside the best peer's, from the page's own tables."""

from __future__ import annotations

from typing import NamedTuple

from benchmarks.report import OURS, Table

_VIDEO = 'Stills and video'
_SPEED = 'Speed on real video'


class _Row(NamedTuple):
    """A job, and where the peers' figures for it stand."""

    job: str
    video_row: str  #: its row in the table of stills and video; '' if the peers' table has our figure as video
    table: str
    row: str
    less_is_better: bool = False


_ROWS = (
    _Row('Landmark error on 300-W, %', 'Landmark error, %', 'Landmarks', 'Error, %', less_is_better=True),
    _Row('Mask of the visible face, F1', 'Visible face, F1', 'The visible face', 'F1'),
    _Row('Masks of six parts, F1', 'Six parts, F1', 'Part masks', 'Mean'),
    _Row('Faces found in crowds, %', 'Crowds: found, %', 'Finding faces', 'Crowds: found, %'),
    _Row('Masked faces found, %', 'Masked faces found, %', 'Masks and sunglasses', 'Masked faces found, %'),
    _Row('Side views found, %', 'Side views found, %', 'Turned heads', 'Side views found, %'),
    _Row('Yaw error past 60°', 'Yaw error past 60°', 'Turned heads', 'Mean yaw error at 60° to 90°', True),
    _Row('Action units, mean AUC in %', 'Action units, mean AUC in %', 'Action units', 'Mean AUC, %'),
    _Row('Expressions right at 45°, %', 'Expressions right at 45°, %', 'Expression across poses', 'At 45°, %'),
)


def _cells(table: Table | None, row: str) -> dict[str, float]:
    """Return a row's figures by their columns; none if the page lacks the row."""
    found = [zip(table.columns[1:], cells[1:]) for cells in table.rows if cells[0] == row] if table else []
    return {column: float(cell.strip('*')) for column, cell in (found[0] if found else ()) if cell}


def markdown(tables: list[Table]) -> str:
    """Return a table of the headline figures, with a row for each that the page has."""
    by_title = {table.title: table for table in tables}
    lines = ['| | face_rw on video | The best peer | Method |', '| --- | --- | --- | --- |']
    speed = by_title.get(_SPEED)
    if speed:
        ours, exact, face_mesh, landmarker = (
            _cells(speed, f'{name}, ms')['Native']
            for name in (OURS, "With `quality='exact'`", 'Face Mesh', 'Landmarker')
        )
        lines.append(f'| A frame of real video, ms | {ours:.2f} | Face Mesh {face_mesh:.2f} | {speed.link()} |')
        lines.append(f"| The same with `quality='exact'` | {exact:.2f} | Landmarker {landmarker:.2f} | |")
    for row in _ROWS:
        figures = _cells(by_title.get(row.table), row.row)
        own = figures.pop(OURS, None)
        if row.video_row:
            own = _cells(by_title.get(_VIDEO), row.video_row).get('As video')
        if figures and own is not None:
            peer = (min if row.less_is_better else max)(figures, key=figures.__getitem__)
            lines.append(f'| {row.job} | {own:.2f} | {peer} {figures[peer]:.2f} | {by_title[row.table].link()} |')
    return '\n'.join(lines) + '\n'
