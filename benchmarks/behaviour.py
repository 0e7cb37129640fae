"""Expressions in photos: through a turn, smiles and action units."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import face_rw
from benchmarks import datasets, peers
from benchmarks.found import Finder, ours, portrait
from benchmarks.report import OURS, Table, percent
from training.recipes import RECIPES

_COLUMNS = ['Measure', OURS, "Landmarker's blendshapes", 'Target']
# The units with at least 27 positives in CK+.
_UNITS = 1, 2, 4, 5, 6, 7, 9, 12, 15, 17, 20, 23, 24, 25, 27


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
