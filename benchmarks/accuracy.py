"""How exact the landmarks are, and how well they tell expressions apart."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import face_rw
from benchmarks import datasets, peers, sheets
from benchmarks.datasets import Labelled
from benchmarks.found import FAILED, Finder, error, nearest, ours, portrait
from benchmarks.report import OURS, Table, mean, percent
from face_rw.shape import generalised_mean, register

_SPLITS, _FOLDS = 6, 10


def landmark_finders(data: Path, upsample: int = 0) -> dict[str, Finder]:
    """Return all that give 68 points, by their columns' headings."""
    return {
        OURS: ours,
        'Face Mesh': peers.face_mesh(data),
        'Landmarker': peers.landmarker(data),
        'dlib': peers.dlib_68(upsample),
    }


def landmark_errors(finders: dict[str, Finder], faces: list[Labelled], sheet: str) -> list[np.ndarray]:
    """Return each finder's error on each face, and write the sheet of the first one's worst."""
    errors = [np.array([error(find(photo), truth) for photo, truth in faces]) for find in finders.values()]
    worst = ((*faces[k], errors[0][k]) for k in np.argsort(-errors[0]))
    sheets.write(
        sheet,
        (sheets.Failure(photo, f'{off:.1f} %', nearest(ours(photo), z.mean(0)), z) for photo, z, off in worst),
    )
    return errors


def landmarks(data: Path) -> Iterator[Table]:
    """300-W common."""
    faces, finders = datasets.common_300w(data), landmark_finders(data)
    errors = landmark_errors(finders, faces, 'landmarks')
    table = Table(
        'Landmarks',
        f"""300-W common ({len(faces)} faces), each a 256 px crop of twice the labelled box. The error is the mean point
        error in per cent of the outer eye-corner distance, over faces with at most {FAILED}. A failure is a miss or an
        error above that. MediaPipe's points are fixed places on its mesh, settled on AFW as ours are. dlib's model
        seems to have been trained on these faces.""",
        ['Measure', *finders, 'Target'],
    )
    table.compare('Error, %', [mean(e[e <= FAILED]) for e in errors], '≤ 3.4')
    table.compare('Failures, %', [percent(e > FAILED) for e in errors], '≤ 1')
    yield table


def _right(vectors: list[np.ndarray | None], peaks: list[datasets.Peak]) -> float:
    """Return the per cent right over several splits by person. A face that was not found is wrong."""
    found = np.array([vector is not None for vector in vectors])
    features, labels = np.array([v for v in vectors if v is not None]), np.array([p.emotion for p in peaks])[found]
    people, person = np.unique([peak.person for peak in peaks], return_inverse=True)
    classifier, right = make_pipeline(StandardScaler(), LogisticRegression(C=0.3, max_iter=5000)), 0
    for seed in range(_SPLITS):
        folds = np.random.default_rng(seed).permutation(len(people))[person[found]] % _FOLDS
        right += (cross_val_predict(classifier, features, labels, cv=PredefinedSplit(folds)) == labels).sum()
    return 100 * float(right) / len(peaks) / _SPLITS


def expression(data: Path) -> Iterator[Table]:
    """CK+ peaks."""
    peaks, finders = datasets.ck_peaks(data), landmark_finders(data)
    photos = [datasets.photo(peak.path) for peak in peaks]
    columns = [[portrait(find, photo) for photo in photos] for find in finders.values()]
    table = Table(
        'Expression',
        f"""CK+ peak frames ({len(peaks)}), 7 classes, no neutral frame; standardised logistic regression (C = 0.3).
        Per cent right, the mean of {_SPLITS} splits of the people into {_FOLDS} folds. The peers' points go through our
        own `shape_features`; ours bring their appearance too. The vector's kinds of feature were chosen with this score
        in view, so it may flatter every figure of that row a little.""",
        ['Features', *finders, 'Target'],
    )
    vectors = [[f and face_rw.shape_features(f.face or f.landmarks).vector for f in faces] for faces in columns]
    table.compare('`shape_features(face).vector`', [_right(column, peaks) for column in vectors], '≥ 92')
    scores = []
    for faces in columns:
        average = generalised_mean([face.landmarks for face in faces if face])
        scores.append(_right([face and register(face.landmarks, average).aligned.ravel() for face in faces], peaks))
    table.compare('The 68 points, Procrustes-aligned', scores, '≥')
    yield table
