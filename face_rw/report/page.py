"""Lays out the report as one HTML page, which holds no script and loads nothing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from face_rw.report.clips import MAX_SHAPE_FRAMES, Clip
from face_rw.report.findings import findings, group_chip
from face_rw.report.markup import UNKNOWN, counted, duration, number, percent, tag
from face_rw.report.plots import Layer, shape_picture
from face_rw.report.study import Study
from face_rw.report.summary import STATES, Summary, has_measure
from face_rw.report.timeline import timeline
from face_rw.shape.signals import COUNTS

#: How every report starts.
OPENING = '<!DOCTYPE html>\n<!-- face-rw report -->\n'
# The page lists and draws at most this many people, which a browser opens at once. The CSV has them all.
_MAX_PEOPLE = 1000
# Clips are folded shut once this many timelines are open.
_OPEN_TIMELINES = 6
_NAMED_FILES = 4


def missing_measures(summaries: list[Summary]) -> Iterator[str]:
    """Yield a sentence for each set of tables that lack some of the report's measures."""
    wanted = {**{state.name: state.measure for state in STATES}, **{count: count for count in COUNTS}}
    files: dict[tuple[str, ...], dict[Path, None]] = defaultdict(dict)
    for summary in summaries:
        if summary.clip.is_from_table and summary.person.landmarks is not None and summary.person.measure_names:
            lacking = tuple(name for name, measure in wanted.items() if not has_measure(summary.person, measure))
            files[lacking][summary.clip.file] = None
    for lacking, own in files.items():
        if lacking:
            yield (
                f'Not recorded in {_listed(list(own))}: {", ".join(lacking)}. '
                'Earlier releases did not measure these; make the table anew to get them.'
            )
    if len(files) > 1:
        yield 'The tables come from different releases, whose landmarks and measures differ a little.'


def _listed(files: list[Path]) -> str:
    names = ', '.join(file.name for file in files[:_NAMED_FILES])
    return f'{names} and {len(files) - _NAMED_FILES:,} more' if len(files) > _NAMED_FILES else names


def _tile(value: str, meaning: str, kind: str = 'plain') -> Element:
    return tag(f'div.tile.{kind}', tag('b', value), tag('span', meaning))


def _overview(clips: list[Clip], summaries: list[Summary], study: Study | None) -> Element:
    clocks = [clip.clock for clip in clips if clip.clock]
    stills = sum(clip.is_from_table for clip in clips) - len(clocks)
    faces = sum(summary.clip.is_from_table for summary in summaries)
    counts = (
        (len(clocks), 'clip', 'clips'),
        (stills, 'picture', 'pictures'),
        (faces, 'face', 'faces'),
        (len(summaries) - faces, 'shape', 'shapes'),
        (len(study.groups) if study else 0, 'group', 'groups'),
    )
    tiles = [_tile(number(count), one if count == 1 else many) for count, one, many in counts if count]
    if clocks:
        tiles.append(_tile(duration(sum(clock.length for clock in clocks)), 'recorded'))
        tiles.append(_tile(number(sum(len(clock.frames) for clock in clocks)), 'frames'))
    return tag('div.tiles', *tiles)


def _who(summary: Summary) -> str:
    face_id = summary.person.face_id
    kind = 'Head' if summary.person.landmarks is None else 'Face'
    return summary.name or (kind if face_id is None else f'{kind} {face_id}')


def _share_cell(kind: str, share: float) -> Element:
    if math.isnan(share):
        return tag('td', UNKNOWN)
    return tag(
        'td', tag('span.bar', tag(f'i.{kind}', style=f'width:{100 * share:.0f}%')), tag('span.share', percent(share))
    )


def _people_table(summaries: list[Summary], study: Study | None, anchors: dict[Clip, str]) -> Element:
    def is_known(column: str) -> bool:
        return any(math.isfinite(summary[column]) for summary in summaries)

    states = [state.name for state in STATES if is_known(f'{state.name}_share')]
    counts = list(filter(is_known, COUNTS))
    has_groups = len({summary.group for summary in summaries}) > 1
    has_time = is_known('in_view_s')

    def row(summary: Summary) -> Element:
        clip = summary.clip
        return tag(
            'tr',
            tag('td.text', tag('a', clip.name, href=f'#{anchors[clip]}') if clip in anchors else clip.name),
            tag('td.text.short', _who(summary)),
            tag('td.text.short', group_chip(study, summary.group)) if has_groups else None,
            tag('td', duration(summary['in_view_s'])) if has_time else None,
            *(_share_cell(state, summary[f'{state}_share']) for state in states),
            *(tag('td', number(summary[f'{count}_per_minute'], 1)) for count in counts),
        )

    header = tag(
        'tr',
        tag('th.text', 'Source'),
        tag('th.text', 'Person'),
        tag('th.text', 'Group') if has_groups else None,
        tag('th', 'In view') if has_time else None,
        *(tag('th', state.capitalize()) for state in states),
        *(tag('th', f'{count.capitalize()}/min') for count in counts),
    )
    return tag('div.card.scroll', tag('table', header, *map(row, summaries)))


def _person_tiles(summary: Summary) -> Iterator[Element]:
    def unknown(name: str, measure: str) -> Element:
        reason = 'never readable' if has_measure(summary.person, measure) else 'not recorded'
        return _tile(UNKNOWN, f'{name}: {reason}')

    yield _tile(duration(summary['in_view_s']), 'in view', 'in_view')
    if summary.person.landmarks is None:
        return
    for state in STATES:
        share, seconds = summary[f'{state.name}_share'], summary[f'{state.name}_s']
        known = _tile(percent(share), f'{state.name}, {duration(seconds)}', state.name)
        yield known if math.isfinite(share) else unknown(state.name, state.measure)
    for count in COUNTS:
        known = _tile(number(summary[f'{count}_per_minute'], 1, '/min'), f'{count}: {number(summary[count])}', count)
        yield known if math.isfinite(summary[count]) else unknown(count, count)


def _person(summary: Summary) -> Element:
    portrait = None
    if summary.person.landmarks is not None:
        shape = summary.person.frontal_shape
        portrait = shape_picture(shape, [Layer('mode', shape)], 'The mean shape')
    heading = tag('div.person', tag('div.who', portrait, tag('h4', _who(summary))), *_person_tiles(summary))
    return tag(
        'article', heading, summary.clip.clock and tag('div.scroll', timeline(summary.clip.clock, summary.person))
    )


def _longest_first(summaries: list[Summary]) -> list[Summary]:
    return sorted(summaries, key=lambda summary: -summary['frames'])


def _timelines(by_clip: dict[Clip, list[Summary]], study: Study | None, anchors: dict[Clip, str]) -> Iterator[Element]:
    drawn = 0
    for clip, summaries in by_clip.items():
        length = duration(clip.clock.length) if clip.clock else ''
        chips = [group_chip(study, group) for group in dict.fromkeys(each.group for each in summaries)] if study else []
        about = tag('span.hint', f'{length} · {counted(len(summaries), "face")}')
        body = tag('div', *map(_person, _longest_first(summaries)), id=anchors[clip])
        details = tag('details.card', tag('summary', tag('b', clip.name), *chips, about), body)
        if drawn < _OPEN_TIMELINES:
            details.set('open', '')
        drawn += len(summaries)
        yield details


def _people(summaries: list[Summary], study: Study | None) -> Iterator[Element]:
    faces = [summary for summary in summaries if summary.clip.is_from_table and summary.person.face_id is not None]
    longest = set(_longest_first(faces)[:_MAX_PEOPLE])
    shown = [summary for summary in faces if summary in longest]
    by_clip = defaultdict(list)
    for summary in shown:
        if summary.clip.clock:
            by_clip[summary.clip].append(summary)
    anchors = {clip: f'clip-{k}' for k, clip in enumerate(by_clip, 1)}
    if len(shown) > 1 or (shown and not by_clip):
        cut = f'These are the {len(shown):,} longest seen of {len(faces):,}. The CSV of summaries has them all.'
        hint = tag('p.hint', cut) if len(shown) < len(faces) else None
        yield tag('section', tag('h2', 'People'), hint, _people_table(shown, study, anchors))
    if by_clip:
        yield tag('section', tag('h2', 'Timelines'), *_timelines(by_clip, study, anchors))


def _method(summaries: list[Summary], study: Study | None) -> Element:
    of_tables = (
        'A face is one id in one clip. Someone who leaves and comes back may get a new id. '
        'Attending is looking at the camera, and the speaker is the one face likeliest to be speaking. '
        'A smile counts if it lasts. A share is of the time in which its measure could be read, '
        'which is grey on the timeline. A rate is for each minute in view. '
        f"A face's shape is its mean over up to {MAX_SHAPE_FRAMES} frames, turned to the front."
    )
    of_groups = (
        'Shapes are compared after Procrustes alignment, which takes out place, size and rotation. '
        "The distance is the Riemannian one between two mean shapes. Goodall's F is the variation between the groups "
        'over that within them. The p-value is the share of regroupings of the units that differ at least as much. '
        'A unit that is in both groups is only swapped with itself.'
    )
    has_tables = any(summary.clip.is_from_table for summary in summaries)
    return tag('footer', tag('p', of_tables) if has_tables else None, tag('p', of_groups) if study else None)


def page(title: str, clips: list[Clip], summaries: list[Summary], study: Study | None, notes: list[str]) -> str:
    """Return the report's HTML."""
    head = tag(
        'head',
        tag('meta', charset='utf-8'),
        tag('meta', name='viewport', content='width=device-width, initial-scale=1'),
        tag('meta', http_equiv='Content-Security-Policy', content="default-src 'none'; style-src 'unsafe-inline'"),
        tag('title', title),
        tag('style', Path(__file__).with_name('style.css').read_text(encoding='utf-8')),
    )
    files = _listed(list(dict.fromkeys(clip.file for clip in clips)))
    header = tag('header', tag('h1', title), tag('p', f'From {files}'), _overview(clips, summaries, study))
    main = tag(
        'main',
        tag('ul.notes', *(tag('li', note) for note in notes)) if notes else None,
        findings(study) if study else None,
        *_people(summaries, study),
        _method(summaries, study),
    )
    return OPENING + tostring(tag('html', head, tag('body', header, main), lang='en'), 'unicode', method='html')
