"""What faces do: expression through a turn, smiles, action units, speaking, blinks, nods and shakes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import av
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import face_rw
from benchmarks import datasets, peers, puppet
from benchmarks.found import Finder, ours, portrait
from benchmarks.report import OURS, Table, judged, percent, verdict
from face_rw.shape import Describer
from face_rw.shape.describer import COUNTS
from training.recipes import RECIPES

_COLUMNS = ['Measure', OURS, "Landmarker's blendshapes", 'Target']
# The units with at least 27 positives in CK+.
_UNITS = 1, 2, 4, 5, 6, 7, 9, 12, 15, 17, 20, 23, 24, 25, 27
# The frame at which the lids are lowest in each of GRID's blinks. Model-labelled, from strips of the eyes.
_GRID_BLINKS = {
    'bbaf2n': (43, 51),
    'brbk7n': (21,),
    'id2_vcd_swwp2s': (27, 44, 72),
    'lbax4n': (28,),
    'lrwp9a': (37,),
    'pwij3p': (35, 49),
    'sbwe5n': (25,),
}
_GRID_RATE, _GIF_RATE = 25, 12
# A frame is voiced within so many decibels of its clip's loudest.
_VOICED = 20


def _blendshape(scores: dict[str, float] | None, name: str) -> float:
    """Return the mean of a blendshape's sides; 0 for a face that was missed, or a blendshape that the peer lacks."""
    sides = [value for key, value in (scores or {}).items() if key.startswith(name)]
    return float(np.mean(sides)) if sides else 0.0


def _features(find: Finder, paths: list[Path]) -> list[face_rw.ShapeFeatures | None]:
    """Return our features of some portraits; None where the face is missed."""
    faces = (portrait(find, datasets.photo(path)) for path in paths)
    return [each and face_rw.shape_features(each.face) for each in faces]


def _read(data: Path, paths: list[Path]) -> tuple[list[face_rw.ShapeFeatures | None], list[dict[str, float] | None]]:
    """Return our features and the peer's blendshapes of some portraits."""
    faces = (portrait(peers.landmarker(data), datasets.photo(path)) for path in paths)
    return _features(ours, paths), [each and dict(each.blendshapes) for each in faces]


def _right_from_the_front(vectors: list[np.ndarray | None], photos: list[datasets.Acted]) -> np.ndarray:
    """Return which photos are classed right by a classifier of other people's frontal photos."""
    labels, people, views = np.array([(photo.expression, photo.person, photo.view) for photo in photos]).T
    found = np.flatnonzero([vector is not None for vector in vectors])
    table, right = np.array([vectors[k] for k in found]), np.zeros(len(photos), bool)
    for train, test in GroupKFold(10).split(found, groups=people[found]):
        train = train[views[found[train]] == 'S']
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.3, max_iter=5000))
        right[found[test]] = (
            classifier.fit(table[train], labels[found[train]]).predict(table[test]) == labels[found[test]]
        )
    return right


def right_at_45_degrees(data: Path, find: Finder) -> float:
    """Return the per cent of KDEF's half profiles that are classed right by our features."""
    photos = datasets.kdef(data, 'S', 'HL', 'HR')
    vectors = [each and each.vector for each in _features(find, [photo.path for photo in photos])]
    return percent(_right_from_the_front(vectors, photos)[[photo.view != 'S' for photo in photos]])


def _unit_auc(peaks: list[datasets.Peak], unit: int, strengths: list[float]) -> float:
    return roc_auc_score([unit in peak.action_units for peak in peaks], np.nan_to_num(strengths))


def _our_auc(peaks: list[datasets.Peak], unit: int, features: list[face_rw.ShapeFeatures | None]) -> float:
    return _unit_auc(peaks, unit, [each.action_units[unit] if each else 0 for each in features])


def mean_unit_auc(data: Path, find: Finder) -> float:
    """Return the mean AUC of our action units on CK+."""
    peaks = datasets.ck_peaks(data)
    features = _features(find, [peak.path for peak in peaks])
    return float(np.mean([_our_auc(peaks, unit, features) for unit in _UNITS]))


def turned_expressions(data: Path) -> Iterator[Table]:
    """KDEF from the front and at 45°."""
    photos = datasets.kdef(data, 'S', 'HL', 'HR')
    features, blendshapes = _read(data, [photo.path for photo in photos])
    rights = [
        _right_from_the_front([each and each.vector for each in features], photos),
        _right_from_the_front([each and np.array(list(each.values())) for each in blendshapes], photos),
    ]
    table = Table(
        'Expression across poses',
        f"""KDEF's people 01 to 15 ({len(photos)} photos), 7 classes; standardised logistic regression (C = 0.3)
        trained on frontal faces alone, over 10 folds split by person. A missed face is wrong, and does not smile.
        No weight is fitted to KDEF, but which lengths `vector` holds was chosen with this score in view.""",
        _COLUMNS,
    )
    frontal = np.array([photo.view == 'S' for photo in photos])
    table.compare('From the front, %', [percent(right[frontal]) for right in rights], '≥ 85')
    table.compare('At 45°, %', [percent(right[~frontal]) for right in rights], '≥ 77')
    smiles = [
        [each.measures['smile'] if each else 0 for each in features],
        [_blendshape(each, 'mouthSmile') for each in blendshapes],
    ]
    kept = [k for k, photo in enumerate(photos) if photo.expression in ('HA', 'NE')]
    happy = [photos[k].expression == 'HA' for k in kept]
    table.compare('`smile`, AUC', [roc_auc_score(happy, np.nan_to_num(s)[kept]) for s in smiles], '≥ 0.98', 3)
    yield table


def action_units(data: Path) -> Iterator[Table]:
    """CK+ peaks."""
    peaks = datasets.ck_peaks(data)
    features, blendshapes = _read(data, [peak.path for peak in peaks])
    table = Table(
        'Action units',
        f"""CK+ peak frames ({len(peaks)}); the AUC of each unit with at least 27 positives. A hidden unit counts as 0.
        Nothing is fitted to CK+, but a few settings of the training were chosen with this score in view. Its faces act
        the classic emotions, whose units our made-up training faces also often join; single units will score lower.
        The Landmarker's units are weighted sums of its blendshapes, by the recipes that ours are trained with.""",
        _COLUMNS,
    )
    scores = []
    for unit in _UNITS:
        recipe = RECIPES[unit].items()
        theirs = [sum(weight * _blendshape(each, name) for name, weight in recipe) for each in blendshapes]
        scores.append([_our_auc(peaks, unit, features), _unit_auc(peaks, unit, theirs)])
        table.compare(f'Unit {unit}', scores[-1], '≥ 0.7')
    table.compare('Mean AUC, %', (100 * np.mean(scores, 0)).tolist(), '≥ 88', 1)
    yield table


def _followed(frames: Iterable[np.ndarray], rate: float) -> list[list[dict[str, float]]]:
    """Return the measures of each frame's faces."""
    extractor, describer = face_rw.FaceExtractor(), Describer()
    return [
        [each.measures for each in describer.describe(extractor.process(frame, k / rate), k / rate).values()]
        for k, frame in enumerate(frames)
    ]


def utterance(path: Path) -> tuple[float, float]:
    """Return the seconds at which a clip's first voiced frame begins and its last one ends."""
    with av.open(str(path)) as file:
        blocks = list(file.decode(audio=0))
    sound, size = np.concatenate([b.to_ndarray()[0] for b in blocks]).astype(float), blocks[0].sample_rate // _GRID_RATE
    loudness = sound[: len(sound) // size * size].reshape(-1, size).std(1)
    voiced = np.flatnonzero(loudness > loudness.max() * 10 ** (-_VOICED / 20))
    return voiced[0] / _GRID_RATE, (voiced[-1] + 1) / _GRID_RATE


@cache
def _grid(data: Path, rate: int) -> dict[Path, list[dict[str, float]]]:
    """Return the measures of GRID's clips, retimed to some frames a second."""
    return {
        path: [
            faces[0] if faces else {}
            for faces in _followed(puppet.retimed(datasets.clip(path), _GRID_RATE, rate), rate)
        ]
        for path in datasets.files(data, 'grid/*.mpg')
    }


def speaking(data: Path) -> Iterator[Table]:
    """GRID against its sound, and silent heads."""
    table = Table(
        'Speaking',
        f"""The share of frames in which `speaking` > 0.5 is right. In GRID's 11 clips a person speaks from the first
        to the last frame within {_VOICED} dB of the sound's loudest; other rates than 25 fps are made by dropping or
        blending frames. The people of the three head-turn GIFs are silent. No peer has this output.
        Its few thresholds were chosen on these clips.""",
        ['Clips', 'Frames right, %'],
    )
    for rate in (10, _GRID_RATE, 60):
        right = []
        for path, series in _grid(data, rate).items():
            start, end = utterance(path)
            right += [(m.get('speaking', 0) > 0.5) == (start <= k / rate < end) for k, m in enumerate(series)]
        table.add(f'GRID at {rate} fps', judged(percent(right), '≥ 85'))
    gifs = [_followed(datasets.clip(path), _GIF_RATE) for path in datasets.files(data, 'intel/head-pose*.gif')]
    silent = [not measures['speaking'] > 0.5 for gif in gifs for faces in gif for measures in faces]
    table.add('Head turns', judged(percent(silent), '≥ 85'))
    yield table


def _totals(frames: list[list[dict[str, float]]]) -> np.ndarray:
    """Return the highest of each of the counts."""
    return np.max([[measures[name] for name in COUNTS] for faces in frames for measures in faces], 0)


def _counted(count: float, truth: int) -> str:
    return verdict(f'{count:g} of {truth}' if truth else f'{count:g}', abs(count - truth) <= 0.1 * truth)


def counts(data: Path) -> Iterator[Table]:
    """Scripted heads, and GRID's blinks."""
    rates = 10, 30, 60
    table = Table(
        'Blinks, nods and shakes',
        """Counts, which must be within 10 %. Three GRID speakers' pictures are laid on a smooth face-shaped surface and
        moved by a script, with noise of σ = 3: each one's own blink at several speeds, nods of 8° to 20° and shakes of
        ±7° to ±18° at 1.3 to 2.5 Hz. The last row is GRID's clips as they are, retimed; its blinks are model-labelled.
        No peer has these outputs. Their two main thresholds were chosen with these videos in view.""",
        ['Count', *(f'{rate} fps' for rate in rates)],
    )
    heads = [puppet.Puppet(datasets.clip(data / 'grid' / f'{name}.mpg'), _GRID_BLINKS[name][0]) for name in puppet.CAST]
    found = {
        (script, rate): sum(_totals(_followed(head.play(acts, rate), rate)) for head in heads)
        for script, acts in puppet.SCRIPTS.items()
        for rate in rates
    }
    for column, name in enumerate(COUNTS):
        truth = len(heads) * sum(act.cycles for act in puppet.SCRIPTS['gestures'] if act.kind == name)
        table.add(f'Scripted {name}', *(_counted(found['gestures', rate][column], truth) for rate in rates))
    table.add('All three, from a still head and single turns', *(_counted(found['none', r].sum(), 0) for r in rates))
    real = [sum(series[-1].get('blinks', 0) for series in _grid(data, rate).values()) for rate in rates]
    table.add("GRID's blinks", *(_counted(count, sum(map(len, _GRID_BLINKS.values()))) for count in real))
    yield table
