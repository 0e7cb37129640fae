"""How exact the masks are, and what each stage of the image pipeline adds to them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import face_rw
from benchmarks import datasets, peers, real_video, sheets
from benchmarks.ablations import ABLATIONS, EQUAL_WEIGHTS, NO_WALK, taken_out
from benchmarks.accuracy import landmark_finders
from benchmarks.datasets import MASK_LABELS, VISIBLE_FACE, Parsed
from benchmarks.found import FAILED, Finder, Found, error, of_face, ours, portrait
from benchmarks.report import OURS, Table, judged, mean, percent
from face_rw.core.face import label_image
from training import hands

_REGIONS = {'outline': VISIBLE_FACE, **MASK_LABELS}
# The label of a pixel under a hand that is laid on.
_HAND = 255
# The clips in which a hand passes: how many, their frames, and the pixels that head and hand move in each.
_CLIPS, _CLIP_FRAMES, _HEAD_STEP, _HAND_STEP = 60, 4, 3, 12
# The real clips' frames that are followed, and those of them that are judged.
_REAL_FRAMES = 60
_JUDGED = range(24, _REAL_FRAMES, 7)


def _region(labels: np.ndarray, indices: list[int]) -> np.ndarray:
    return cv2.LUT(labels, np.isin(np.arange(256), indices).view(np.uint8)).view(bool)


def _mask(face: Found | None, part: str, labels: np.ndarray) -> np.ndarray:
    return face.mask(part, labels.shape) if face else np.zeros(labels.shape, bool)


def _counts(face: Found | None, labels: np.ndarray, parts: Iterable[str]) -> np.ndarray:
    """Return (parts, 2): the pixels on which guess and label agree that they are the part's, and those that differ."""
    pairs = ((_mask(face, part, labels), _region(labels, _REGIONS[part])) for part in parts)
    return np.array([(np.count_nonzero(guess & truth), np.count_nonzero(guess ^ truth)) for guess, truth in pairs])


def _f1(counts: np.ndarray) -> np.ndarray:
    """Return each part's F1 in per cent, from the (photos, parts, 2) of ``_counts``."""
    right, wrong = np.sum(counts, 0).T
    return 200 * right / (2 * right + wrong)


def _has_all_parts(face: Parsed) -> bool:
    return all(_region(face.labels, indices).any() for indices in MASK_LABELS.values())


def _worst(faces: list[Parsed], counts: np.ndarray, parts: list[str]) -> Iterator[sheets.Failure]:
    for k in np.argsort(-counts[..., 1].sum(1)):
        photo, labels = faces[k]
        face, picture = portrait(ours, photo), photo
        for part in parts:
            picture = sheets.tinted(picture, _mask(face, part, labels), _region(labels, _REGIONS[part]))
        yield sheets.Failure(picture[48:-16, 32:-32], f'{counts[k, :, 1].sum()} px wrong')


def parts(data: Path) -> Iterator[Table]:
    """The six parts on CelebAMask-HQ."""
    faces, finders = [*filter(_has_all_parts, datasets.bare_faces(data))], landmark_finders(data)
    counts = [
        np.array([_counts(portrait(find, photo), labels, MASK_LABELS) for photo, labels in faces])
        for find in finders.values()
    ]
    scores = np.array([_f1(column) for column in counts])
    table = Table(
        'Part masks',
        f"""Pixel F1, summed over the {len(faces)} of CelebAMask-HQ's first 300 faces that have all six parts and no
        glasses. The peers' masks are their polygons.""",
        ['Part', *finders, 'Target'],
    )
    for name, row in zip(MASK_LABELS, scores.T):
        table.compare(name, row, '≥')
    table.compare('Mean', scores.mean(1), '≥ 84.5')
    sheets.write('part_masks', _worst(faces, counts[0], list(MASK_LABELS)))
    yield table


class Hand(NamedTuple):
    """A cut-out hand, and where it lies on a face."""

    bgra: np.ndarray
    matrix: np.ndarray  #: (2, 3), from its pixels to the photo's

    def over(self, face: Parsed, shift: float = 0) -> Parsed:
        """Return a face with the hand on it, so many pixels to the right of its place."""
        layer = self.bgra.astype(np.float32)
        layer[..., :3] *= layer[..., 3:] / 255
        layer = cv2.warpAffine(layer, self.matrix + [[0, 0, shift], [0, 0, 0]], face.labels.shape[::-1])
        alpha = layer[..., 3] / 255
        photo = cv2.convertScaleAbs(face.photo * (1 - alpha[..., None]) + layer[..., :3])
        return Parsed(photo, np.where(alpha > 0.5, np.uint8(_HAND), face.labels))


def _hands(data: Path, faces: list[Parsed]) -> Iterator[Hand]:
    """Yield a hand for each face: 0.8 to 1.1 of its height long, at any angle, about a random pixel of it."""
    rng, cutouts = np.random.default_rng(3), hands.cutouts(data, held_out=True)
    for face in faces:
        bgra, pixels = cutouts[rng.integers(len(cutouts))], np.argwhere(_region(face.labels, VISIBLE_FACE))[:, ::-1]
        solid = np.argwhere(bgra[..., 3] > 127)[:, ::-1]
        scale = rng.uniform(0.8, 1.1) * np.ptp(pixels[:, 1]) / np.ptp(solid, axis=0).max()
        matrix = cv2.getRotationMatrix2D(solid.mean(0).tolist(), rng.uniform(0, 360), scale)
        matrix[:, 2] += rng.choice(pixels) - solid.mean(0)
        yield Hand(bgra, matrix)


def _cover_rows(table: Table, data: Path, faces: list[Parsed]) -> None:
    finders, cases = (ours, peers.landmarker(data)), []
    counts, painted = [[] for _ in finders], [[] for _ in finders]
    for face, hand in zip(faces, _hands(data, faces)):
        photo, labels = hand.over(face)
        covered = (labels == _HAND) & _region(face.labels, VISIBLE_FACE)
        for find, own_counts, own_painted in zip(finders, counts, painted):
            found = portrait(find, photo)
            own_counts.append(_counts(found, labels, ['outline']))
            if found:
                drawn = label_image([found.face], labels.shape) > 0 if found.face else _mask(found, 'outline', labels)
                own_painted.append((np.count_nonzero(drawn & covered), np.count_nonzero(covered)))
        cases.append(Parsed(photo, labels))
    table.compare('Under a hand: faces found, %', [100 * len(rows) / len(faces) for rows in painted], '≥')
    table.compare('Under a hand: F1', [_f1(column)[0] for column in counts], '≥')
    shares = [100 * np.divide(*np.sum(rows, 0)) for rows in painted]
    table.compare('Under a hand: covered pixels that `labels` calls face, %', shares, '≤ 10')
    sheets.write('visible_face_under_a_hand', _worst(cases, np.array(counts[0]), ['outline']))


def visible_face(data: Path) -> Iterator[Table]:
    """The whole face that is in view, on CelebAMask-HQ."""
    faces, finders = datasets.bare_faces(data), {OURS: ours, 'Landmarker': peers.landmarker(data)}
    table = Table(
        'The visible face',
        f"""The {len(faces)} of CelebAMask-HQ's first 300 faces that wear no glasses: the outline's mask against the
        labels of the skin and the six parts. The Landmarker's mask is its oval. Then a photo of a real hand that was
        not trained on is laid over each face, about as long as the face is high. The last row is over the faces found,
        so that a lost face does not count as a hand left out.""",
        ['Measure', *finders, 'Target'],
    )
    counts, hair = [], []
    for find in finders.values():
        found = [(portrait(find, photo), labels) for photo, labels in faces]
        counts.append(np.array([_counts(face, labels, ['outline']) for face, labels in found]))
        inside = np.concatenate([labels[_mask(face, 'outline', labels)] for face, labels in found])
        hair.append(percent(_region(inside, datasets.HAIR_AND_HAT)))
    table.compare('F1', [_f1(column)[0] for column in counts], '≥ 96.8')
    table.compare('Of the mask, hair or hat, %', hair, '≤ 1.6')
    sheets.write('visible_face', _worst(faces, counts[0], ['outline']))
    _cover_rows(table, data, faces)
    yield table


class Scores(NamedTuple):
    """What one form of the pipeline reaches."""

    visible_face: float
    six_parts: np.ndarray  #: (6,) F1
    wrong_pixels: int
    under_a_hand: float  #: the visible face's F1
    wrong_under_a_hand: int
    wrong_in_real_video: int
    landmark_error: float


def _passing_hand(face: Parsed, hand: Hand) -> list[Parsed]:
    """Return a short clip in which the head drifts one way and a hand crosses it the other."""
    return [
        hand.over(Parsed(*(np.roll(plane, left * _HEAD_STEP, 1) for plane in face)), -left * _HAND_STEP)
        for left in range(_CLIP_FRAMES - 1, -1, -1)
    ]


def _last_face(clip: list[Parsed]) -> Found | None:
    pipeline = face_rw.Pipeline()
    people = [pipeline.process(frame.photo, k / 30) for k, frame in enumerate(clip)][-1]
    return of_face(people[0].face) if people else None


class _RealClip(NamedTuple):
    frames: list[tuple[float, np.ndarray]]  #: stamps and pictures
    stills: dict[int, np.ndarray]  #: the label images that a still's reading gives of some of them


def _real_clips(data: Path) -> Iterator[_RealClip]:
    for name in real_video.ONE_FACE[::2]:
        frames = list(islice(real_video.frames(real_video.path(data, name)), _REAL_FRAMES))
        judged = {k: frames[k][1] for k in _JUDGED if k < len(frames)}
        yield _RealClip(frames, {k: label_image(face_rw.extract_faces(bgr), bgr.shape) for k, bgr in judged.items()})


def _unlike_stills(clip: _RealClip) -> int:
    """Return the number of pixels whose label in video is not a still's."""
    pipeline, wrong = face_rw.Pipeline(), 0
    for k, (stamp, bgr) in enumerate(clip.frames):
        faces = [person.face for person in pipeline.process(bgr, stamp)]
        if k in clip.stills:
            wrong += np.count_nonzero(label_image(faces, bgr.shape) != clip.stills[k])
    return wrong


def _scores(data: Path, clips: list[list[Parsed]], real_clips: list[_RealClip]) -> Scores:
    faces = datasets.bare_faces(data)
    counts = np.array([_counts(portrait(ours, photo), labels, _REGIONS) for photo, labels in faces])
    errors = np.array([error(ours(photo), truth) for photo, truth in datasets.common_300w(data)[::2]])
    crossed = np.array([_counts(_last_face(clip), clip[-1].labels, ['outline']) for clip in clips])
    return Scores(
        float(_f1(counts)[0]),
        _f1(counts[[*map(_has_all_parts, faces)]])[1:],
        int(counts[..., 1].sum()),
        float(_f1(crossed)[0]),
        int(crossed[..., 1].sum()),
        sum(map(_unlike_stills, real_clips)),
        mean(errors[errors <= FAILED]),
    )


def f1_scores(data: Path, find: Finder) -> tuple[float, float]:
    """Return a finder's F1 for the visible face, and its mean over the six parts."""
    faces = datasets.bare_faces(data)
    counts = np.array([_counts(portrait(find, photo), labels, _REGIONS) for photo, labels in faces])
    return float(_f1(counts)[0]), mean(_f1(counts[[*map(_has_all_parts, faces)]])[1:])


def ablation(data: Path) -> Iterator[Table]:
    """Each stage of the image pipeline, taken out alone."""
    faces = datasets.bare_faces(data)[:_CLIPS]
    clips, scores = [_passing_hand(face, hand) for face, hand in zip(faces, _hands(data, faces))], {}
    real_clips = list(_real_clips(data))
    for name, stage in {'None': None, **ABLATIONS}.items():
        with taken_out(stage) if stage else nullcontext():
            scores[name] = _scores(data, clips, real_clips)
    whole = scores['None']
    table = Table(
        'What each image stage adds',
        f"""One stage alone is replaced by a constant; `benchmarks/ablations.py` says by which. The F1s are those of the
        two tables above, and wrong pixels are summed over the visible face and the six parts. "Hand" is the visible
        face's F1 in the last of {_CLIP_FRAMES} frames in which a hand crosses a drifting head, over {_CLIPS} faces.
        Real video has no labels, so that column counts the pixels that differ from a still's reading, in
        {len(_JUDGED)} frames of each of {len(real_clips)} real clips; the stills keep all their stages. The landmark
        error is on every second face of 300-W common.""",
        [
            'Taken out',
            'Visible face, F1',
            'Six parts, F1',
            'More wrong pixels, %',
            'Hand, F1',
            'Real video: more pixels unlike a still, %',
            'Landmark error, %',
        ],
    )
    for name, row in scores.items():
        more = 100 * (row.wrong_pixels / whole.wrong_pixels - 1)
        more_in_video = 100 * (row.wrong_in_real_video / whole.wrong_in_real_video - 1)
        table.add(
            name, row.visible_face, mean(row.six_parts), more, row.under_a_hand, more_in_video, row.landmark_error
        )
    yield table
    table = Table("The graph's own share", 'From the same runs.', ['Measure', OURS])
    for name, against in ((EQUAL_WEIGHTS, 'with all edge weights equal'), (NO_WALK, 'from the odds with no walk')):
        fewer = 100 * (1 - whole.wrong_pixels / scores[name].wrong_pixels) if name in scores else math.nan
        table.add(f'Fewer wrong pixels than {against}, %', judged(fewer, '≥ 15'))
    gain = (whole.six_parts - scores[NO_WALK].six_parts).min() if NO_WALK in scores else math.nan
    table.add("The least that a part's F1 gains by the walk", judged(gain, '≥ 0'))
    table.add("A hand crossing: the visible face's F1", judged(whole.under_a_hand, '≥ 91'))
    saved = 100 * (1 - whole.wrong_under_a_hand / scores[NO_WALK].wrong_under_a_hand)
    table.add('A hand crossing: wrong pixels that the walks save, %', judged(saved, '≥ 12'))
    yield table
