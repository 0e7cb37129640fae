"""Pupils, and eye contact on photos."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import face_rw
from benchmarks import datasets, intel_gaze, peers, sheets
from benchmarks.found import Found, nearest, ours, portrait
from benchmarks.report import OURS, Table, percent, verdict
from benchmarks.sheets import Failure

_AT_THE_CAMERA = np.array([0, 0, -1])
# Eye contact: the least yaw and the width of the bands in which it is matched, in degrees; the faces' size in pixels.
_TURNED = 25
_BAND = 5
_SIZE = 100


def _pupil_error(face: Found | None, truth: np.ndarray) -> float:
    """Return the worse pupil's error in per cent of the distance between the two."""
    gap = np.linalg.norm(face.pupils - truth, axis=1).max() if face else math.inf
    return 100 * gap / np.linalg.norm(truth[1] - truth[0])


def pupils(data: Path) -> Iterator[Table]:
    """BioID."""
    finders = {OURS: ours, 'Face Mesh': peers.face_mesh(data), 'Landmarker': peers.landmarker(data)}
    photos = list(datasets.bioid(data))
    found = [[nearest(find(photo), truth.mean(0)) for photo, truth in photos] for find in finders.values()]
    errors = np.array([[_pupil_error(face, truth) for face, (_, truth) in zip(faces, photos)] for faces in found])
    table = Table(
        'Pupils',
        f"""{len(photos)} grey BioID photos. The worse pupil's error is taken in per cent of the distance between the
        two. A miss counts against.""",
        ['Measure', *finders, 'Target'],
    )
    table.compare('Within 5 %, %', [percent(row <= 5) for row in errors], '≥ 93')
    table.compare('Median error, %', np.median(errors, 1), '≤')
    worst = ((*photos[k], found[0][k], errors[0, k]) for k in np.argsort(-errors[0]))
    sheets.write('pupils', (Failure(photo, f'{off:.1f} %', face, truth) for photo, truth, face, off in worst))
    yield table


def _degrees_between(one: np.ndarray, other: np.ndarray) -> float:
    return math.degrees(math.atan2(np.linalg.norm(np.cross(one, other)), one @ other))


class Turned(NamedTuple):
    """A turned head at the common size."""

    photo: np.ndarray
    peer: Found  #: as the Landmarker finds it there
    band: int  #: of yaw


def _turned(data: Path, photos: Iterable[np.ndarray]) -> Iterator[Turned]:
    find = peers.landmarker(data)
    for photo in photos:
        if (face := portrait(find, photo)) and abs(face.yaw) >= _TURNED:
            crop = datasets.square(photo, face.landmarks, round(2 * face.size), 2 * _SIZE).photo
            if small := portrait(find, crop):
                yield Turned(crop, small, int(abs(face.yaw) // _BAND))


def _matched_weights(bands: np.ndarray, looking: np.ndarray) -> np.ndarray:
    """Return weights under which both kinds of face have the same spread of yaw."""
    counts = np.zeros((bands.max() + 1, 2))
    np.add.at(counts, (bands, looking), 1)
    return counts.min(1)[bands] / counts[bands, looking]


def eye_contact(data: Path) -> Iterator[Table]:
    """Turned heads that look at the camera, against those that do not."""
    ahead = [*datasets.london_held_out(data, '*_3quarter'), *(label.path for label in datasets.kdef(data, 'HL', 'HR'))]
    at_camera = list(_turned(data, (face.photo for face in datasets.celebamask(data, 500))))
    heads = at_camera + list(_turned(data, map(datasets.photo, ahead)))
    looking = (np.arange(len(heads)) < len(at_camera)).astype(int)
    weights = _matched_weights(np.array([head.band for head in heads]), looking)
    found = [portrait(ours, head.photo) for head in heads]
    contact = np.nan_to_num([face_rw.shape_features(f.face).measures['eye_contact'] if f else 0 for f in found])
    angles = [_degrees_between(intel_gaze.direction(data, head.photo, head.peer), _AT_THE_CAMERA) for head in heads]
    areas = [roc_auc_score(looking, score, sample_weight=weights) for score in (contact, -np.array(angles))]
    table = Table(
        'Eye contact',
        f"""Heads turned by {_TURNED}° or more, as the Landmarker reads them, all scaled to {_SIZE} px:
        {np.count_nonzero(weights * looking)} of CelebAMask-HQ's first 500 portraits, many of which look at the camera,
        against {np.count_nonzero(weights * (1 - looking))} three-quarter views of KDEF and of London people who were
        not trained on, which look along their nose. The two kinds are weighted to match in each {_BAND}° of yaw. Our
        score is `eye_contact`, or 0 where there is none; Intel's is the angle of its gaze from the camera.
        The portraits are few and not labelled one by one, so no method can come near 1, and small gaps mean little.""",
        ['Measure', OURS, 'Intel', 'Target'],
    )
    table.compare('AUC', areas, '≥', 3)
    table.rows[-1][-1] = verdict("at least Intel's", areas[0] >= areas[1])
    for name, kind, order in (('missed', 1, np.argsort(contact)), ('false', 0, np.argsort(-contact))):
        cases = (Failure(heads[k].photo, f'{contact[k]:.2f}') for k in order if looking[k] == kind)
        sheets.write(f'eye_contact_{name}', cases)
    yield table
