"""The page's section that compares groups."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from face_rw.core.scheme import POINTS
from face_rw.report.markup import counted, number, tag
from face_rw.report.plots import MAX_DOTS, Layer, dot_plot, scatter, shape_picture
from face_rw.report.study import Contrast, Study
from face_rw.shape import face_model, generalised_mean, register

_SIGNIFICANT = 0.05
# Differences are magnified by the largest of these that moves no point by more than a share of the shape's extent.
_MAGNIFICATIONS = 1, 2, 3, 5, 10, 20
_MAX_MOVE = 0.07
# A mode is shown at this many standard deviations either way.
_MODE_SCORE = 2
# Each dot plot's title, the summaries' column, a factor, and the decimals of the mean.
_DOT_PLOTS = (
    ('Attending, % of the time', 'attending_share', 100, 0),
    ('Speaking, % of the time', 'speaking_share', 100, 0),
    ('Smiling, %', 'smiling_share', 100, 0),
    ('Blinks a minute', 'blinks_per_minute', 1, 1),
    ('Nods a minute', 'nods_per_minute', 1, 1),
    ('Shakes a minute', 'shakes_per_minute', 1, 1),
    ('Mean smile', 'mean_smile', 1, 3),
    ('Mean mouth opening', 'mean_mouth_opening', 1, 3),
    ('Mean mouth width', 'mean_mouth_width', 1, 3),
)


def _p(value: float) -> str:
    return f'{value:.4f}' if value < 0.01 else f'{value:.3f}'


def verdict(study: Study) -> str:
    """Return the comparison's result in a sentence."""
    if len(study.contrasts) > 1:
        count = sum(contrast.adjusted_p <= _SIGNIFICANT for contrast in study.contrasts)
        return f'The mean shapes differ in {count} of {len(study.contrasts)} pairs of groups, at the 5 % level.'
    (contrast,) = study.contrasts
    figures = f"Goodall's F = {contrast.result.statistic:.2f}, p = {_p(contrast.adjusted_p)}"
    if contrast.adjusted_p <= _SIGNIFICANT:
        return f'The mean shapes of {contrast.first} and {contrast.second} differ ({figures}).'
    return f'No difference was found between the mean shapes of {contrast.first} and {contrast.second} ({figures}).'


def group_chip(study: Study | None, group: str) -> Element:
    """Return a group's name, with its colour if it is compared."""
    if study is None or group not in study.groups:
        return tag('span', group)
    return tag(f'span.chip.g{list(study.groups).index(group)}', group)


def _test_row(study: Study, contrast: Contrast) -> Element:
    result = contrast.result
    sizes = f'{len(study.groups[contrast.first]):,} and {len(study.groups[contrast.second]):,}'
    cells = [
        f'{sizes}; {contrast.pairs:,} paired' if contrast.pairs else sizes,
        number(result.distance, 4),
        number(result.statistic, 2),
        number(result.permutations),
        _p(result.p_value),
    ]
    if len(study.contrasts) > 1:
        cells.append(_p(contrast.adjusted_p))
    names = tag('td.text', group_chip(study, contrast.first), group_chip(study, contrast.second))
    return tag('tr.found' if contrast.adjusted_p <= _SIGNIFICANT else 'tr', names, *(tag('td', cell) for cell in cells))


def _tests(study: Study) -> Element:
    titles = ['Units', 'Distance, radians', "Goodall's F", 'Groupings tried', 'p']
    if len(study.contrasts) > 1:
        titles.append("p, by Holm's method")
    header = tag('tr', tag('th.text', 'Groups'), *(tag('th', title) for title in titles))
    return tag('div.scroll', tag('table', header, *(_test_row(study, contrast) for contrast in study.contrasts)))


def _upright(study: Study) -> np.ndarray:
    """Return the (m, m) matrix that puts the shapes on the page: a face upright, and others as they were digitised."""
    mean = study.model.mean
    if mean.shape == (POINTS, 2):
        return register(mean, face_model().mean, reflect=True).rotation
    first_file = next(iter(study.groups.values()))[0].summaries[0].clip.file
    has_y_up = mean.shape[1] == 3 or first_file.suffix.lower() != '.pts'
    return np.diag([1, -1 if has_y_up else 1, 1][: mean.shape[1]])


def _mean_shapes(study: Study) -> Element:
    own = [generalised_mean([unit.shape for unit in units]) for units in study.groups.values()]
    means = register(own, study.model.mean).aligned @ _upright(study)
    middle = np.mean(means, axis=0)
    move = np.linalg.norm(means - middle, axis=2).max() / np.ptp(middle, axis=0).max()
    times = max((each for each in _MAGNIFICATIONS if each * move <= _MAX_MOVE), default=1)
    together = shape_picture(middle, [Layer(f'g{k}', mean) for k, mean in enumerate(means)], 'All the mean shapes')
    figures = [tag('figure', together, tag('figcaption', 'Together, true to scale'))]
    for k, (group, mean) in enumerate(zip(study.groups, means)):
        layers = [Layer('reference', middle), Layer(f'g{k}', middle + times * (mean - middle), shows_moves=True)]
        caption = tag('figcaption', group_chip(study, group), f'× {times}')
        figures.append(tag('figure', shape_picture(middle, layers, f'The mean shape of {group}'), caption))
    legend = f"Grey is the average of the groups. Each group's departure from it is magnified {times} times."
    if times == 1:
        legend = 'Grey is the average of the groups. The differences are large enough to need no magnifying.'
    if middle.shape[1] == 3:
        legend += ' Each shape is seen along z and along x.'
    return tag(
        'div.card', tag('h3', 'Mean shapes'), tag('p.hint', legend), tag(f'div.figures.in{middle.shape[1]}d', *figures)
    )


def _mode(study: Study, mode: int) -> Element:
    rotation = _upright(study)
    scores = _MODE_SCORE * np.eye(mode + 1)[mode]
    low, high = study.model.shape([-scores, scores]) @ rotation
    layers = [Layer('reference', low), Layer('mode', high)]
    caption = f'Mode {mode + 1}: grey at −{_MODE_SCORE}, black at +{_MODE_SCORE}'
    return tag('figure', shape_picture(study.model.mean @ rotation, layers, caption), tag('figcaption', caption))


def _modes(study: Study) -> Element | None:
    count = len(study.model.variances)
    if not count:
        return None
    groups = list(study.groups.values())
    scores = [np.pad(study.model.scores([unit.shape for unit in units]), ((0, 0), (0, 2 - count))) for units in groups]
    shares = np.pad(study.model.explained_variance_ratio, (0, 2 - count))
    titles = [f'Mode {k}: {100 * share:.0f} % of the variance' for k, share in enumerate(shares, 1)]
    legend = 'A dot is one unit, in standard deviations. An ellipse spans two standard deviations of its group.'
    if max(map(len, groups)) > MAX_DOTS:
        legend += f' At most {MAX_DOTS} dots of a group are drawn.'
    pictures = tag(f'div.modes.in{len(_upright(study))}d', *(_mode(study, mode) for mode in range(count)))
    body = tag('div.beside', scatter(groups, scores, titles), pictures)
    return tag('div.card', tag('h3', 'The first modes of shape'), tag('p.hint', legend), body)


def _measures(study: Study) -> Element | None:
    figures = [
        tag('figure', tag('figcaption', title), plot)
        for title, column, factor, decimals in _DOT_PLOTS
        if (plot := dot_plot(list(study.groups.values()), column, factor, decimals)) is not None
    ]
    if not figures:
        return None
    chips = [group_chip(study, group) for group in study.groups]
    legend = tag('p.hint', *chips, 'A dot is one unit, and the bar and the number are the mean. These are not tested.')
    return tag('div.card', tag('h3', 'Measures by group'), legend, tag('div.dots', *figures))


def _caveats(study: Study) -> Iterator[str]:
    units = [unit for units in study.groups.values() for unit in units]
    named = sum(bool(unit.summaries[0].name) for unit in units)
    if named == len(units):
        yield "The test's unit is a person, with all their clips or shapes in a group averaged."
    else:
        kind = 'a clip or a picture, with all its frames and faces averaged' if study.is_frontal else 'one shape'
        yield f"The test's unit is {'a named person, or else ' if named else ''}{kind}."
        yield 'If one individual gave several, name them in the person column of --groups, or p will be too small.'
    if study.is_frontal:
        yield "The head's turn is taken out of every shape."
    fewest = min(contrast.result.permutations for contrast in study.contrasts)
    if 2 * len(study.contrasts) / fewest > _SIGNIFICANT:
        yield f'With only {counted(fewest, "possible grouping")}, the test can find little or nothing: add more units.'


def findings(study: Study) -> Element:
    """Return the section: the test's result, the mean shapes, the modes and the measures."""
    result = tag('div.card', tag('p.verdict', verdict(study)), _tests(study), tag('p.hint', ' '.join(_caveats(study))))
    return tag('section', tag('h2', 'Groups'), result, _mean_shapes(study), _modes(study), _measures(study))
