"""How close video comes to stills, how steady it is, and how well it keeps ids."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import face_rw
from benchmarks import datasets, peers, real_video
from benchmarks.cache import remembered
from benchmarks.found import box_size, eye_distance, nearest, of_face, ours, ours_in_video, portrait
from benchmarks.report import OURS, Table, percent
from face_rw.core.scheme import PART_POINTS

_SECONDS = 6
# Stills are compared from this time on, at every fifth frame.
_SETTLED = 1.0
_EVERY = 5
# The Landmarker's vertices along the nose's ridge and under it.
_MESH_NOSE = [168, 6, 197, 195, 5, 4, 1, 98, 97, 2, 326, 327]
# The man in ``dark_to_light`` is not found in its first seconds.
_CLIPS = [name for name in real_video.ONE_FACE if name != 'dark_to_light']
_ID_SECONDS = 30
# A face stayed in view if another id was at its place at most this many seconds ago.
_MAX_BREAK = 0.2
_CUT_SIDE = 338


class _Run(NamedTuple):
    """One face in each frame of a clip; NaN where it was not found."""

    pitch: np.ndarray  #: (frames,) radians
    nose: np.ndarray  #: (frames, points, 2) pixels


def _followed(stamps: Sequence[float], frames: Sequence[np.ndarray], **options: float) -> list[face_rw.Face | None]:
    extractor = face_rw.FaceExtractor(**options)
    return [next(iter(extractor.process(frame, stamp)), None) for stamp, frame in zip(stamps, frames)]


def _run_of(faces: list[face_rw.Face | None]) -> _Run:
    pitch = [face_rw.shape_features(face).measures['pitch'] if face else np.nan for face in faces]
    points = np.array([face.landmarks if face else np.full((68, 2), np.nan) for face in faces])
    return _Run(np.array(pitch), points[:, PART_POINTS['nose']])


def _landmarker_run(data: Path, stamps: Sequence[float], frames: Sequence[np.ndarray]) -> _Run:
    def run(*_: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pitch, nose = np.full(len(frames), np.nan), np.full((len(frames), len(_MESH_NOSE), 2), np.nan)
        with peers.open_landmarker(data, video=True) as network:
            for k, frame in enumerate(frames):
                result = network.detect_for_video(peers.landmarker_image(frame), round(1000 * stamps[k]))
                for points, matrix in zip(result.face_landmarks, result.facial_transformation_matrixes):
                    pitch[k] = np.arctan2(matrix[2, 1], matrix[2, 2])
                    nose[k] = [(points[i].x * frame.shape[1], points[i].y * frame.shape[0]) for i in _MESH_NOSE]
        return pitch, nose

    name = f'mediapipe {version("mediapipe")} pitch and nose'
    return _Run(*remembered(name, run, np.array(stamps), np.array(frames[::_EVERY])))


def _wobble(run: _Run) -> np.ndarray:
    """Return the median second difference of the pitch, and of the nose's points."""
    pitch, nose = (np.diff(values, 2, axis=0) for values in run)
    return np.array([np.nanmedian(np.abs(pitch)), np.nanmedian(np.linalg.norm(nose, axis=-1))])


def _beside_stills(
    stamps: Sequence[float], frames: Sequence[np.ndarray], faces: list[face_rw.Face | None]
) -> list[tuple[face_rw.Face, face_rw.Face]]:
    """Return some followed faces, each with a still's reading of the same frame."""
    pairs = []
    for stamp, frame, face in list(zip(stamps, frames, faces))[::_EVERY]:
        if stamp >= _SETTLED and face and (still := nearest(ours(frame), of_face(face).centre)):
            pairs.append((face, still.face))
    return pairs


def _landmark_gap(face: face_rw.Face, still: face_rw.Face) -> float:
    return 100 * np.linalg.norm(face.landmarks - still.landmarks, axis=1).mean() / eye_distance(still.landmarks)


def _swing_and_lag(data: Path) -> tuple[float, float]:
    """Return the per cent of real nods' swing that smoothing keeps, and the frames by which it delays them."""
    clip = tuple(zip(*real_video.frames(real_video.path(data, 'head_nodding'))))
    smoothed, raw = (_run_of(_followed(*clip, smoothing=smoothing)).pitch for smoothing in (1, 0))
    # A signal that lags by d frames is, to first order, itself less d times its slope.
    gain, lag = np.linalg.lstsq(np.c_[raw - raw.mean(), -np.gradient(raw)], smoothed - smoothed.mean(), rcond=None)[0]
    return 100 * smoothed.std() / raw.std(), lag / gain


def motion(data: Path) -> Iterator[Table]:
    """Real video beside stills of its frames, and its steadiness beside the Landmarker's."""
    wobbles, gaps, vectors = [], [], []
    for name in _CLIPS:
        clip = tuple(zip(*real_video.frames(real_video.path(data, name), _SECONDS)))
        faces = _followed(*clip)
        wobbles.append(_wobble(_run_of(faces)) / _wobble(_landmarker_run(data, *clip)))
        pairs = _beside_stills(*clip, faces)
        gaps.append(np.median([_landmark_gap(*pair) for pair in pairs]))
        vectors.append(np.array([[face_rw.shape_features(face).vector for face in pair] for pair in pairs]))
    spread = np.concatenate(vectors)[:, 1].std(0)
    vector_gaps = [np.median((np.abs(each[:, 0] - each[:, 1]) / spread).mean(1)) for each in vectors]
    table = Table(
        'Real video: exactness and steadiness',
        f"""The first {_SECONDS} s of {len(_CLIPS)} real clips of one face; each figure is the median clip's median.
        Distances are from a still's reading of the same frame, from {_SETTLED:.0f} s on, as the mean over the points or
        the entries. SD is each entry's over all those stills. Wobble is the second difference from frame to frame, over
        the Landmarker's in video mode. The nods are those of one real clip, beside `smoothing=0`.""",
        ['Measure', OURS, 'Target'],
    )
    pitch, nose = np.median(wobbles, 0)
    swing, lag = _swing_and_lag(data)
    table.compare("Landmarks' distance, % of the eye-corner distance", [np.median(gaps)], '≤ 0.8')
    table.compare("`vector`'s distance, SD", [np.median(vector_gaps)], '≤ 0.17', 3)
    table.compare('Wobble of pitch', [pitch], '≤ 0.9')
    table.compare("Wobble of the nose's points", [nose], '≤ 0.9')
    table.compare("Of the nods' swing, kept, %", [swing], '≥ 90', 0)
    table.compare("The nods' lag, frames", [lag], '≤ 1')
    yield table


def one_set(data: Path) -> Iterator[Table]:
    """Whether a classifier that was trained on stills works on video."""
    photos = datasets.kdef(data, 'S')
    found = [[portrait(find, datasets.photo(each.path)) for find in (ours, ours_in_video)] for each in photos]
    kept = [k for k, pair in enumerate(found) if all(pair)]
    stills, video = np.array([[face_rw.shape_features(each.face).vector for each in found[k]] for k in kept]).swapaxes(
        0, 1
    )
    labels = np.array([photos[k].expression for k in kept])
    right = np.zeros((2, len(kept)), bool)
    for train, test in GroupKFold(10).split(stills, labels, [photos[k].person for k in kept]):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.3, max_iter=1000))
        classifier.fit(stills[train], labels[train])
        right[:, test] = [classifier.predict(vectors[test]) == labels[test] for vectors in (stills, video)]
    table = Table(
        'One set of features',
        f"""{len(kept)} of KDEF's {len(photos)} frontal photos, those found both as a still and drifting into place.
        The classifier of "Expression across poses" is trained on the stills alone.""",
        ['Measure', OURS, 'Target'],
    )
    table.add('Right on stills, %', percent(right[0]))
    table.compare('Points lost on video', [percent(right[0]) - percent(right[1])], '≤ 1', 1)
    shifts = np.abs((video - stills).mean(0)) / stills.std(0)
    table.compare("The largest shift of an entry's mean, SD", [shifts.max()], '≤ 0.2')
    yield table


def _new_ids(clip: Path) -> int:
    """Return how often a face in a clip takes the place of one that has just lost its id."""
    extractor = face_rw.FaceExtractor()
    last_seen: dict[int, tuple[float, np.ndarray]] = {}
    count = 0
    for stamp, frame in real_video.frames(clip, _ID_SECONDS):
        faces = {face.id: face.landmarks for face in extractor.process(frame, stamp)}
        lost = [points for k, (seen, points) in last_seen.items() if k not in faces and stamp - seen <= _MAX_BREAK]
        for points in (faces[k] for k in faces.keys() - last_seen.keys()):
            count += any(np.linalg.norm((points - other).mean(0)) < box_size(points) / 2 for other in lost)
        last_seen |= {k: (stamp, points) for k, points in faces.items()}
    return count


def _id_passes(first: np.ndarray, second: np.ndarray) -> bool:
    extractor = face_rw.FaceExtractor()
    *_, before, after = (extractor.process(frame, k / 30) for k, frame in enumerate([first] * 4 + [second]))
    return bool({face.id for face in before} & {face.id for face in after})


def ids(data: Path) -> Iterator[Table]:
    """Ids that change when they should not, and that stay when they should not."""
    people = [
        cv2.resize(datasets.photo(path), (_CUT_SIDE, _CUT_SIDE), interpolation=cv2.INTER_AREA)
        for path in datasets.files(data, 'london_views/neutral_front/*.jpg')
    ]
    table = Table(
        'Ids',
        f"""The first {_ID_SECONDS} s of all {len(real_video.ALL)} real clips. A new id counts if it appears where
        another was lost within {_MAX_BREAK} s. Each of the {len(people)} London people is cut to the next, who has the
        same place, backdrop and shirt. The tracker's thresholds were set with both sets in view.""",
        ['Measure', OURS, 'Target'],
    )
    new_ids = sum(_new_ids(real_video.path(data, name)) for name in real_video.ALL)
    table.compare('New ids for a face that stayed in view', [new_ids], '≤ 0', 0)
    table.compare('Ids passed on at a cut', [sum(map(_id_passes, people, people[1:] + people[:1]))], '≤ 1', 0)
    yield table
