"""Who is found: in crowds, far off, behind masks and sunglasses, and in each ethnic group."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks import datasets, peers, sheets
from benchmarks.found import Finder, Found, belongs, box_of, error, in_box, ours, portrait
from benchmarks.report import OURS, Table, judged, percent
from benchmarks.sheets import Failure

_EYES = ('right_eye', 'left_eye')
# The glasses' median grey over the skin's.
_DARK, _CLEAR = 0.3, 0.65
# CelebAMask-HQ's files, counted by name, whose glasses only seem dark by that rule.
_SEEM_DARK = (26, 112, 188)


class Search(NamedTuple):
    """What one finder made of a set of photos with boxes."""

    wanted: list[tuple[Path, np.ndarray, Found | None]]  #: each box that counts, and the face that belongs to it
    stray: list[tuple[Path, Found]]  #: the faces that belong to no box


def _detectors(data: Path) -> dict[str, Finder]:
    return {OURS: ours, 'YuNet': peers.yunet(data), 'MediaPipe full range': peers.full_range()}


def _search(finders: dict[str, Finder], photos: list[datasets.Boxed]) -> list[Search]:
    searches = [Search([], []) for _ in finders]
    for path, boxes, counted in photos:
        photo = datasets.photo(path)
        for search, find in zip(searches, finders.values()):
            found = find(photo)
            search.wanted.extend((path, box, in_box(found, box)) for box in boxes[counted])
            search.stray.extend((path, face) for face in found if not any(belongs(face, box) for box in boxes))
    return searches


def _search_faceless(finders: dict[str, Finder], paths: list[Path]) -> list[Search]:
    return _search(finders, [datasets.Boxed(path, np.zeros((0, 2, 2)), np.zeros(0, bool)) for path in paths])


def _photos_with_strays(search: Search) -> int:
    return len({path for path, _ in search.stray})


def _found(search: Search) -> float:
    return percent([face is not None for *_, face in search.wanted])


def percent_found(find: Finder, photos: list[datasets.Boxed]) -> float:
    """Return the share of the boxes that count in which a finder has a face."""
    return _found(_search({'': find}, photos)[0])


def _missed(search: Search) -> Iterator[Failure]:
    return (Failure(path, f'{box[1, 0] - box[0, 0]:.0f} px', None, box) for path, box, f in search.wanted if not f)


def _false(stray: list[tuple[Path, Found]]) -> Iterator[Failure]:
    return (Failure(path, f'{f.face.confidence:.2f}, {f.size:.0f} px', f, box_of(f.landmarks)) for path, f in stray)


def faces(data: Path) -> Iterator[Table]:
    """Crowds, small faces, and rooms and animals with none."""
    finders = {**_detectors(data), 'dlib': peers.dlib_68(upsample=1)}
    crowds, rooms = datasets.crowds(data), datasets.rooms(data)
    frames = [frame for path in datasets.files(data, 'intel/*.mkv') for frame in datasets.clip(path)[::10]]
    searches = _search(finders, crowds)
    in_frames = [[bool(find(frame)) for frame in frames] for find in finders.values()]
    animals = datasets.animals(data)
    in_rooms = _search_faceless(finders, rooms)
    in_animals = _search_faceless(finders, animals)
    table = Table(
        'Finding faces',
        f"""Crowds: {len(crowds)} photos of WIDER FACE's `val`, with {len(searches[0].wanted)} faces that are at least
        {datasets.LEAST_WIDTH} px wide, valid and not heavily covered. Small faces: every tenth frame of the 20 Intel
        signing clips ({len(frames)} stills, faces 55 to 70 px wide). Rooms: {len(rooms)} photos of rooms and streets
        that were not trained on; those that show a face, or a picture of one, are left out by a model-labelled list.
        Animals: {len(animals)} ImageNet photos, one for each kind of dog, wolf, fox and cat, less those with a person.
        dlib is upsampled once.""",
        ['Measure', *finders, 'Target'],
    )
    table.compare('Crowds: found, %', [_found(search) for search in searches], '≥ 91')
    table.compare('Crowds: false faces in 100 photos', [100 * len(s.stray) / len(crowds) for s in searches], '≤ 2')
    table.compare('Small faces: found, %', [percent(flags) for flags in in_frames], '≥ 90')
    false = [100 * _photos_with_strays(search) / len(rooms) for search in in_rooms]
    table.compare('Rooms with a false face, %', false, '≤ 0.5')
    table.compare('Photos of animals with a face', [_photos_with_strays(search) for search in in_animals], '≤ 0', 0)
    sheets.write('crowds_missed', _missed(searches[0]))
    sheets.write('false_faces', _false(in_animals[0].stray + in_rooms[0].stray + searches[0].stray))
    sheets.write('small_faces_missed', (Failure(frame) for frame, found in zip(frames, in_frames[0]) if not found))
    yield table


def _glasses(data: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return CelebAMask-HQ's photos with dark glasses, and those with clear ones."""
    dark, clear = [], []
    for number, (photo, labels) in enumerate(datasets.celebamask(data, 1000)):
        if number not in _SEEM_DARK and (labels == datasets.GLASSES).any():
            grey = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
            ratio = np.median(grey[labels == datasets.GLASSES]) / np.median(grey[labels == datasets.SKIN])
            if not _DARK <= ratio <= _CLEAR:
                (dark if ratio < _DARK else clear).append(photo)
    return dark, clear


def cover(data: Path) -> Iterator[Table]:
    """Masks and sunglasses."""
    finders = _detectors(data)
    searches, (dark, clear) = _search(finders, datasets.face_masks(data)), _glasses(data)
    numbers = datasets.listed('fairface_sunglasses.txt')
    wild = [datasets.padded(data / 'fairface' / 'val' / f'{number}.jpg') for number in numbers]
    table = Table(
        'Masks and sunglasses',
        f"""Masks: the {len(searches[0].wanted)} masked faces of at least {datasets.LEAST_WIDTH} px in 426 photos.
        Glasses: of CelebAMask-HQ's 1,000 faces, the {len(dark)} whose glasses' median grey is under {_DARK} of the
        skin's, and the {len(clear)} over {_CLEAR}; and a model-labelled list of {len(wild)} faces of FairFace's `val/`
        whose eyes cannot be seen through their sunglasses. The shares called hidden are of the faces found. No peer
        says what is hidden.""",
        ['Measure', *finders, 'Target'],
    )
    table.compare('Masked faces found, %', [_found(search) for search in searches], '≥ 87')
    masked = [Failure(path, '', face, box) for path, box, face in searches[0].wanted if face]
    table.compare('Masked mouths called hidden, %', [percent([not m.found.shows('mouth') for m in masked])], '≥ 95')
    sheets.write('masks_missed', _missed(searches[0]))
    sheets.write('masks_mouth_visible', (case for case in masked if case.found.shows('mouth')))
    wrong = []
    for name, photos, hides, target in (
        ('dark glasses', dark, True, '≥ 85'),
        ("FairFace's sunglasses", wild, True, '≥ 85'),
        ('clear glasses', clear, False, '≤ 5'),
    ):
        cases = [Failure(photo, name, face) for photo in photos if (face := portrait(ours, photo))]
        hidden = np.array([[not case.found.shows(eye) for eye in _EYES] for case in cases])
        table.compare(f'Eyes called hidden behind {name}, %', [percent(hidden)], target)
        wrong.append([case for case, eyes in zip(cases, hidden) if (eyes != hides).any()])
    sheets.write('sunglasses_eyes_visible', wrong[0] + wrong[1])
    sheets.write('clear_glasses_eyes_hidden', wrong[2])
    yield table


def fairness(data: Path) -> Iterator[Table]:
    """FairFace, by group."""
    finders = {**_detectors(data), 'Face Mesh': peers.face_mesh(data), 'dlib': peers.dlib_68()}
    groups, mesh = datasets.fairface(data), list(finders).index('Face Mesh')
    table = Table(
        'Everyone',
        f"""The {sum(map(len, groups.values())):,} crops of FairFace's `val/`, which nothing was trained on, padded with
        black to twice their size: the per cent in which a face is found. Agreement is the median distance between our
        landmarks and Face Mesh's, in per cent of the eye-corner distance.""",
        ['Group', *finders, 'Agreement', 'Target'],
    )
    shares, missed = [], []
    for name, paths in groups.items():
        flags, gaps = [], []
        for path in paths:
            photo = datasets.padded(path)
            found = [find(photo) for find in finders.values()]
            flags.append([bool(faces) for faces in found])
            if not found[0]:
                missed.append(Failure(path, f'{path.stem} {name}'))
            elif found[mesh]:
                gaps.append(error(found[0], found[mesh][0].landmarks))
        shares.append(100 * np.mean(flags, 0))
        table.compare(f'{name} ({len(paths)})', shares[-1], '≥')
        table.rows[-1][-2] = f'{np.median(gaps):.2f}'
    table.compare('The lowest group', np.min(shares, 0), '≥ 97.5')
    table.compare('Highest less lowest', np.ptp(shares, axis=0), '≤ 1.5')
    table.add('Most below Face Mesh', judged(max(row[mesh] - row[0] for row in shares), '≤ 2'))
    sheets.write('everyone_missed', sorted(missed, key=lambda case: case.photo))
    yield table
