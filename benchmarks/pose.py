"""Turned and rolled heads, and whether a confident point is right."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import changes, datasets, peers, sheets, videos
from benchmarks.accuracy import landmark_errors, landmark_finders
from benchmarks.datasets import Labelled, Posed
from benchmarks.found import FAILED, INNER, Finder, Found, box_of, box_size, error, in_box, nearest, ours, portrait
from benchmarks.report import OURS, Table, judged, mean, percent
from benchmarks.sheets import Failure
from face_rw.core.face import HIDDEN

# Degrees of yaw from which a view is a side view, and past which the far eye cannot be seen.
_SIDE, _FAR_EYE_GONE = 60, 78
_YAW_BANDS = ((0, 30, '≤ 2.5'), (30, _SIDE, '≤ 3.5'), (_SIDE, 90, '≤ 7'))
# Shares of the face's size: a fit that is wrong, and a point that is right.
_WRONG, _RIGHT = 0.08, 0.05
_SURE = 0.9


class View(NamedTuple):
    """A labelled face, and what was found there."""

    label: Posed
    face: Found | None

    def failure(self) -> Failure:
        """Return its tile."""
        read = f', read as {self.face.yaw:.0f}' if self.face else ''
        return Failure(self.label.path, f'yaw {self.label.yaw:.0f}{read}', self.face, self.label.points)


def _finders(data: Path) -> dict[str, Finder]:
    return {
        OURS: ours,
        'Landmarker': peers.landmarker(data),
        'YuNet': peers.yunet(data),
        'MediaPipe full range': peers.full_range(),
    }


@cache
def _views(data: Path, find: Finder, min_yaw: float) -> list[View]:
    labels = (label for label in datasets.aflw2000(data) if abs(label.yaw) >= min_yaw)
    return [View(label, in_box(find(datasets.photo(label.path)), box_of(label.points))) for label in labels]


def _found(views: Iterable[View], low: float, high: float = 90) -> list[View]:
    return [view for view in views if view.face and low <= abs(view.label.yaw) < high]


def _yaw_error(view: View) -> float:
    return abs(view.face.yaw - view.label.yaw)


def _offsets(face: Found, truth: np.ndarray) -> np.ndarray:
    """Return each point's error as a share of the labelled face's size."""
    return np.linalg.norm(face.landmarks - truth, axis=1) / box_size(truth)


def _sure_but_wrong(view: View) -> bool:
    return mean(_offsets(view.face, view.label.points)[INNER][view.face.confidence[INNER] >= HIDDEN]) > _WRONG


def _near_side_shows(face: Found, yaw: float) -> bool:
    return all(face.shows(part) for part in ('right_eye' if yaw > 0 else 'left_eye', 'nose', 'mouth'))


def _far_eye_shows(view: View) -> bool:
    return view.face.shows('left_eye' if view.label.yaw > 0 else 'right_eye')


def side_view_scores(data: Path, find: Finder) -> tuple[float, float]:
    """Return the per cent of the side views that a finder finds, and its mean yaw error on those."""
    views = _views(data, find, _SIDE)
    found = _found(views, _SIDE)
    return 100 * len(found) / len(views), mean([_yaw_error(view) for view in found])


def side_views(data: Path) -> Iterator[Table]:
    """AFLW2000-3D."""
    finders = _finders(data)
    # Only the first two give a pose.
    views = [_views(data, find, 0 if k < 2 else _SIDE) for k, find in enumerate(finders.values())]
    table = Table(
        'Turned heads',
        f"""AFLW2000-3D. Yaw is the arcsine of the depth component of the unit line from point 36 to 45; the
        {len(views[-1])} side views have {_SIDE}° or more. Every row but the first is over the faces that each one
        found, which for a finder that misses many are the easier ones. Sure but wrong: the inner points of confidence
        {HIDDEN} or more are on average over {_WRONG:.0%} of the face's size off. The near side is the near eye, the
        nose and the mouth, all three.""",
        ['Measure', *finders, 'Target'],
    )
    sides = [_found(column, _SIDE) for column in views]
    table.compare('Side views found, %', [100 * len(found) / len(views[-1]) for found in sides], '≥ 90')
    for low, high, target in _YAW_BANDS:
        errors = [mean([_yaw_error(view) for view in _found(column, low, high)]) for column in views[:2]]
        table.compare(f'Mean yaw error at {low}° to {high}°', errors, target)
    table.compare('Side views sure but wrong, %', [percent([*map(_sure_but_wrong, s)]) for s in sides[:2]], '≤ 3')
    far = [_found(column, _FAR_EYE_GONE) for column in views[:2]]
    table.compare(
        f'Far eye called visible past {_FAR_EYE_GONE}°, %', [percent([*map(_far_eye_shows, f)]) for f in far], '≤ 5'
    )
    hidden = [view for view in sides[0] if not _near_side_shows(view.face, view.label.yaw)]
    table.compare('Side views whose near side is called visible, %', [100 - 100 * len(hidden) / len(sides[0])], '≥ 90')
    for name, cases in {
        'side_views_missed': (view for view in views[0] if not view.face and abs(view.label.yaw) >= _SIDE),
        'side_views_sure_but_wrong': filter(_sure_but_wrong, sides[0]),
        'side_views_far_eye_visible': filter(_far_eye_shows, far[0]),
        'side_views_near_side_hidden': hidden,
        'yaw_worst': sorted(_found(views[0], 0), key=_yaw_error, reverse=True),
    }.items():
        sheets.write(name, map(View.failure, cases))
    yield table


def profiles(data: Path) -> Iterator[Table]:
    """KDEF's full profiles."""
    finders, labels = _finders(data), datasets.kdef(data, 'FL', 'FR')
    rows = [
        [portrait(find, photo) for find in finders.values()]
        for photo in (datasets.photo(label.path) for label in labels)
    ]
    found = [[face for face in column if face] for column in zip(*rows)]
    table = Table(
        'Full profiles',
        f'The {len(labels)} profiles of KDEF people 01 to 15. Every row but the first is over the faces found.',
        ['Measure', *finders, 'Target'],
    )
    table.compare('Found, %', [100 * len(faces) / len(labels) for faces in found], '≥ 97')
    table.compare('Median yaw, degrees', [np.median([abs(face.yaw) for face in faces]) for faces in found[:2]], '≥ 75')
    both = [[face.shows('right_eye') and face.shows('left_eye') for face in faces] for faces in found[:2]]
    table.compare('Both eyes called visible, %', [percent(flags) for flags in both], '≤ 5')
    # In an FR photo the face points to the picture's right, which is the subject's left.
    own = [(label, row[0]) for label, row in zip(labels, rows) if row[0]]
    near = [_near_side_shows(face, 90 if label.view == 'FR' else -90) for label, face in own]
    table.compare('The near side called visible, %', [percent(near)], '≥ 90')
    cases = [Failure(label.path, f'{label.path.stem} {face.yaw:.0f}', face) for label, face in own]
    sheets.write('profiles_missed', (Failure(label.path) for label, row in zip(labels, rows) if not row[0]))
    sheets.write('profiles_both_eyes_visible', itertools.compress(cases, both[0]))
    sheets.write('profiles_near_side_hidden', itertools.compress(cases, np.logical_not(near)))
    yield table


def _rolled_in_video(data: Path, company: bool) -> tuple[float, float]:
    """Return the longest wait in seconds for a rolled face, and the per cent of the frames after it that fit it."""
    known, *others = videos.talking_faces(data, 8)
    waits, fitted = [], []
    for face, degrees in zip(others, range(45, 360, 45)):
        stage = videos.Stage(data, (640, 480))
        if company:
            stage.place(changes.resized(known, 100), (0, 0.5))
        stage.run(0.5)
        truth = stage.place(changes.rolled(changes.resized(face, 100), degrees), (1, degrees / 360))
        waits.append(stage.wait(lambda faces, truth=truth: error(faces, truth) <= FAILED))
        if math.isfinite(waits[-1]):
            fitted += [error(faces, truth) <= FAILED for faces in stage.run(1)]
    return max(waits), percent(fitted)


def roll(data: Path) -> Iterator[Table]:
    """A camera on its side or upside down."""
    finders = landmark_finders(data)
    faces = [changes.rolled(face, degrees) for face in datasets.common_300w(data) for degrees in (90, 180, 270)]
    table = Table(
        'Any roll',
        f"""A face is fitted when its error is at most {FAILED} %. Stills: 300-W common turned by 90°, 180° and 270°.
        Video: a GRID face 100 px wide, turned by each multiple of 45°, appears in a running VGA video at
        {videos.RATE} fps. The wait is the longest of the seven, and is given up after {videos.PATIENCE} s.""",
        ['Measure', *finders, 'Target'],
    )
    table.compare('Stills fitted, %', [percent(e <= FAILED) for e in landmark_errors(finders, faces, 'roll')], '≥ 95')
    for name, company in (('alone', False), ('beside an upright face', True)):
        wait, fitted = _rolled_in_video(data, company)
        table.compare(f'Video, {name}: seconds until fitted', [wait], '≤ 2')
        table.compare(f'Video, {name}: frames fitted from then on, %', [fitted], '≥')
    yield table


def _fits(faces: list[Labelled]) -> Iterator[Failure]:
    return (Failure(photo, '', nearest(ours(photo), z[INNER].mean(0)), z) for photo, z in faces)


def confidence(data: Path) -> Iterator[Table]:
    """Whether the points that are called sure are right."""
    hard = {**changes.hard_sets(data), 'As they are': datasets.common_300w(data)}
    hard['On its side or upside down'] = [
        changes.rolled(face, 90 * (1 + k % 3)) for k, face in enumerate(datasets.common_300w(data)[::2])
    ]
    sets = {f'300-W. {name}': (_fits(faces), slice(None)) for name, faces in hard.items()}
    for low, high, _ in _YAW_BANDS:
        sets[f'AFLW2000-3D at {low}° to {high}°'] = map(View.failure, _found(_views(data, ours, 0), low, high)), INNER
    table = Table(
        'Confidence',
        f"""Of the points whose confidence is above {_SURE}, the per cent that lie within {_RIGHT:.0%} of the face's
        size of their label. AFLW2000-3D's jaw is not the silhouette, so only its inner points count. No peer gives a
        confidence for a point.""",
        ['Set', f'Points above {_SURE}, %', 'Of those, right, %'],
    )
    wrong = []
    for name, (cases, rows) in sets.items():
        sure, right = [], []
        for case in (case for case in cases if case.found):
            sure.append(case.found.confidence[rows] > _SURE)
            right.append(_offsets(case.found, case.truth)[rows][sure[-1]] <= _RIGHT)
            wrong.append(((~right[-1]).sum(), case._replace(caption=f'{(~right[-1]).sum()} wrong; {name}')))
        right = np.concatenate([[], *right])
        table.add(name, percent(sure), judged(percent(right), '≥ 95') if len(right) else 'no point is so sure')
    sheets.write('confident_but_wrong', (case for count, case in sorted(wrong, key=lambda pair: -pair[0]) if count))
    yield table
