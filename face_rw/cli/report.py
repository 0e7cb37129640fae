"""``face-rw report``: tables and landmark files in, an HTML page and a CSV of summaries out."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from face_rw.cli import say
from face_rw.core.files import replacing
from face_rw.io.inputs import files_under
from face_rw.io.shape_files import READERS, ending_of
from face_rw.report.clips import Clip, read_clips, shorten_names, without_copies
from face_rw.report.findings import verdict
from face_rw.report.labels import apply_labels, read_labels, unify_spellings
from face_rw.report.markup import counted
from face_rw.report.page import OPENING, missing_measures, page
from face_rw.report.study import compare
from face_rw.report.summary import TEXT_COLUMNS, Summary, summarise, write_summaries

_SUMMARY_OPENING = ','.join(TEXT_COLUMNS)


def _starts_with(path: Path, opening: str) -> bool:
    with path.open(encoding='utf-8-sig', errors='replace') as file:
        return file.read(len(opening)) == opening


def _check_output(path: Path, opening: str, groups: Path | None) -> None:
    """Refuse to write over anything but what an earlier report wrote."""
    if not path.is_file() or not path.stat().st_size:
        return
    if groups and path.samefile(groups):
        raise ValueError(f'the report would write over {path}, which is --groups: give it or --output another name')
    if not _starts_with(path, opening):
        raise ValueError(f'the report would write over {path}, which no report wrote: give --output another name')


def _raise(error: OSError) -> None:
    raise error


def _input_files(inputs: list[Path], groups: Path | None) -> list[Path]:
    """Return each table and landmark file once. In a folder, the list of groups and any summaries are passed over."""
    found: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise ValueError(f'there is no file or folder {given}')
        if not given.is_dir():
            if not ending_of(given):
                raise ValueError(f'{given} is not a table of `face-rw run` or a landmark file: {" ".join(READERS)}')
            found.setdefault(given.resolve(), given)
            continue
        for path in files_under(given, _raise):
            is_input = ending_of(path) and path.is_file() and not (groups and path.samefile(groups))
            if is_input and not _starts_with(path, _SUMMARY_OPENING):
                found.setdefault(path.resolve(), path)
    if not found:
        raise ValueError(f'there is no table or landmark file in {", ".join(map(str, inputs))}')
    return list(found.values())


def _progress(stage: str, total: int, unit: str) -> tqdm:
    """Return a bar that shows once a stage has taken a second. In a log it is renewed seldom."""
    interval = 0.1 if sys.stderr.isatty() else 2
    return tqdm(desc=stage, total=total, unit=unit, unit_scale=True, delay=1, mininterval=interval)


def _read(paths: list[Path], note: Callable[[str], None]) -> list[Clip]:
    size = sum(path.stat().st_size for path in paths)
    with _progress('Reading', size, 'B') as progress:
        read = [clip for path in paths for clip in read_clips(path, progress.update)]
    clips = without_copies(read)
    shorten_names(clips)
    if len(clips) < len(read):
        note(f'{counted(len(read) - len(clips), "source")} stood in more than one table, and each counts once.')
    if empty := [clip.name for clip in clips if not clip.people]:
        note(f'No face was found in {counted(len(empty), "source")}, such as {empty[0]}.')
    return clips


def _summaries(clips: list[Clip]) -> list[Summary]:
    summaries: list[Summary] = []
    with _progress('Summing up', len(clips), ' clips') as progress:
        for clip in clips:
            summaries += [summarise(clip, person) for person in clip.people.values()]
            progress.update()
    return summaries


def _assign_groups(summaries: list[Summary], options: Namespace, note: Callable[[str], None]) -> None:
    for summary in summaries:
        clip = summary.clip
        summary.group = {'label': clip.label, 'file': clip.file.stem, 'none': ''}[options.group_by]
    if options.groups:
        labels = read_labels(options.groups)
        try:
            unused = apply_labels(summaries, labels)
        except ValueError as error:
            raise ValueError(f'{options.groups}: {error}') from error
        if unused:
            first = f'line {unused[0].line}, {unused[0].source}'
            note(f'Nobody was found for {counted(len(unused), "line")} of {options.groups.name}; the first is {first}.')
    unify_spellings(summaries)


def main(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    if options.output.suffix.lower() not in ('.html', '.htm'):
        raise ValueError(f'--output must end in .html, unlike {options.output}')
    table = options.output.with_name(f'{options.output.stem}_summary.csv')
    _check_output(options.output, OPENING, options.groups)
    _check_output(table, _SUMMARY_OPENING, options.groups)
    notes = []

    def note(text: str) -> None:
        notes.append(text)
        say(text)

    with replacing(options.output) as page_draft, replacing(table) as table_draft:
        clips = _read(_input_files(options.inputs, options.groups), note)
        if not clips:
            raise ValueError('the inputs hold no rows')
        summaries = _summaries(clips)
        for text in missing_measures(summaries):
            note(text)
        _assign_groups(summaries, options, note)
        with _progress('Comparing', len(summaries), ' faces') as progress:
            study = compare(summaries, note, progress.update)
        page_draft.write_text(page(options.title, clips, summaries, study, notes), 'utf-8', 'backslashreplace')
        with table_draft.open('w', encoding='utf-8', errors='backslashreplace', newline='') as file:
            write_summaries(file, summaries)
    if study:
        print(verdict(study))
    print(f'Summed up {len(summaries)} face(s) or shape(s); wrote {options.output} and {table}')
    return 0
