"""Blendshapes and their sides, shut eyes, and covered mouths, all read as video."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks import datasets, peers, real_video
from benchmarks.found import Finder, Found, ours, ours_in_video, portrait
from benchmarks.report import OURS, Table, percent
from face_rw import FaceExtractor, shape_features
from face_rw.core.scheme import BLENDSHAPE_MIRROR, BLENDSHAPES
from face_rw.io.video import frame_rate, open_video

_CLIPS = (*real_video.TALKERS, *real_video.GRIMACES, *real_video.EXPRESSIONS)
_SECONDS = 8
_MAX_SIDE = 640
# A blendshape moves in a clip if the Landmarker's has at least this standard deviation there.
_MOVING = 0.05
# The side that moved must be stronger by this much. It is read after this many frames of its clip.
_SIDE_MARGIN = 0.2
_LEAD_IN = 8
_WINKS = 200
_PLAIN_MOUTHS = 600
_UNSEEN = dict.fromkeys(BLENDSHAPES, np.nan)


def _frames(clip: Path, seconds: float) -> Iterator[np.ndarray]:
    for _, frame in real_video.frames(clip, seconds):
        scale = min(_MAX_SIDE / max(frame.shape), 1)
        yield cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _table_of(weights: Iterable[dict[str, float]]) -> np.ndarray:
    return np.array([[each[name] for name in BLENDSHAPES] for each in weights])


def our_blendshapes(frames: list[np.ndarray], rate: float) -> np.ndarray:
    """Return the (frames, 51) weights of a clip's largest face; NaN where there is none."""
    extractor = FaceExtractor()
    found = (extractor.process(frame, k / rate) for k, frame in enumerate(frames))
    return _table_of(shape_features(faces[0]).blendshapes if faces else _UNSEEN for faces in found)


def _peer_blendshapes(data: Path, frames: list[np.ndarray], rate: float) -> np.ndarray:
    return _table_of(
        faces[0].blendshapes if faces else _UNSEEN for faces in peers.landmarker(data).follow(frames, rate)
    )


def _correlations(own: np.ndarray, peer: np.ndarray) -> Iterator[float]:
    """Yield the correlation of each blendshape that moves. Where we give none, ours counts as 0."""
    own, peer = (weights[np.isfinite(peer[:, 0])] for weights in (np.nan_to_num(own), peer))
    for column in np.flatnonzero(peer.std(0) > _MOVING):
        yield np.corrcoef(own[:, column], peer[:, column])[0, 1]


def _one_sided(data: Path) -> Iterator[tuple[int, list[np.ndarray], float]]:
    """Yield the blendshape of each listed move, the frames up to it, and their rate; and the same mirrored."""
    for clip, name, *numbers in map(str.split, datasets.listed('one_sided.txt')):
        path, moved = real_video.path(data, clip), BLENDSHAPES.index(name)
        rate = frame_rate(open_video(path))
        frames = list(_frames(path, (max(map(int, numbers)) + 1) / rate))
        for number in map(int, numbers):
            lead_in = frames[max(number - _LEAD_IN, 0) : number + 1]
            yield moved, lead_in, rate
            yield BLENDSHAPE_MIRROR[moved], [cv2.flip(frame, 1) for frame in lead_in], rate


def blendshapes(data: Path) -> Iterator[Table]:
    """Real video, against the Landmarker and against listed moves of one side."""
    correlations: list[float] = []
    for path in (real_video.path(data, name) for name in _CLIPS):
        frames, rate = list(_frames(path, _SECONDS)), frame_rate(open_video(path))
        correlations += _correlations(our_blendshapes(frames, rate), _peer_blendshapes(data, frames, rate))
    stronger = []
    for moved, frames, rate in _one_sided(data):
        last = np.array([our_blendshapes(frames, rate)[-1], _peer_blendshapes(data, frames, rate)[-1]])
        stronger.append(last[:, moved] - last[:, BLENDSHAPE_MIRROR[moved]] > _SIDE_MARGIN)
    table = Table(
        'Blendshapes',
        f"""The first {_SECONDS} s of {len(_CLIPS)} real clips of people who talk and pull faces. A correlation is taken
        for each clip and each blendshape whose standard deviation there is above {_MOVING} by the Landmarker, which
        taught ours. The moves of one side are {len(stronger) // 2} model-labelled frames of five people with a wink,
        one raised brow or the mouth drawn aside, each also mirrored.""",
        ['Measure', OURS, 'Landmarker', 'Target'],
    )
    table.compare("Median correlation with the Landmarker's", [np.median(correlations), None], '≥ 0.88')
    table.compare(f'The side that moved is stronger by {_SIDE_MARGIN}, %', 100 * np.mean(stronger, 0), '≥ 90', 0)
    yield table


def _framed(path: Path) -> np.ndarray:
    """Return a tight crop of a face at 224 px, with a black margin."""
    tight = cv2.resize(datasets.photo(path), (224, 224), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(tight, *[48] * 4, cv2.BORDER_CONSTANT)


def _listed(data: Path, name: str) -> list[Path]:
    return [data / 'fairface' / 'val' / f'{number}.jpg' for line in datasets.listed(name) for number in line.split()]


def _eyes_closed(data: Path, photo: np.ndarray) -> tuple[float, float]:
    """Return our unit 43, and the mean of the Landmarker's two blinks; NaN where there is none."""
    own, peer = portrait(ours_in_video, photo), portrait(peers.landmarker(data), photo)
    theirs = (peer.blendshapes['eyeBlinkLeft'] + peer.blendshapes['eyeBlinkRight']) / 2 if peer else np.nan
    return shape_features(own.face).action_units[43] if own else np.nan, theirs


def _with_right_eye_of(photo: np.ndarray, face: Found, other: np.ndarray, other_face: Found) -> np.ndarray:
    """Return a photo with another's right eye blended in, by the outer corners of both eyes."""
    matrix = cv2.estimateAffinePartial2D(other_face.landmarks[[36, 45]], face.landmarks[[36, 45]])[0]
    centre = face.landmarks[[36, 39]].mean(0).round().astype(int).tolist()
    radius = np.linalg.norm(face.landmarks[39] - face.landmarks[36])
    mask = np.zeros(photo.shape[:2], np.uint8)
    cv2.ellipse(mask, centre, (round(0.9 * radius), round(0.6 * radius)), 0, 0, 360, 255, -1)
    return cv2.seamlessClone(cv2.warpAffine(other, matrix, photo.shape[1::-1]), photo, mask, centre, cv2.NORMAL_CLONE)


def _winks(data: Path) -> Iterator[np.ndarray]:
    """Yield CEW's faces with the right eye opened: it is that of a London person who was not trained on."""
    donors = [
        cv2.resize(datasets.photo(path), (450, 450), interpolation=cv2.INTER_AREA)
        for path in datasets.london_held_out(data, 'neutral_front')
    ]
    open_eyed = [(donor, portrait(ours, donor)) for donor in donors]
    for k, photo in enumerate(map(_framed, datasets.files(data, 'cew/*.jpg')[:_WINKS])):
        if face := portrait(ours_in_video, photo):
            yield _with_right_eye_of(photo, face, *open_eyed[k % len(open_eyed)])


def _reads_wink(find: Finder, photo: np.ndarray) -> bool:
    found = portrait(find, photo)
    if not found:
        return False
    weights = shape_features(found.face).blendshapes if found.face else found.blendshapes
    return weights['eyeBlinkLeft'] > 0.5 > weights['eyeBlinkRight']


def shut_eyes(data: Path) -> Iterator[Table]:
    """Shut eyes, narrow ones, and one of each."""
    shut, narrow = (
        np.array([_eyes_closed(data, _framed(path)) for path in paths])
        for paths in (datasets.files(data, 'cew/*.jpg'), _listed(data, 'fairface_narrow_eyes.txt'))
    )
    winks = [[_reads_wink(find, photo) for find in (ours_in_video, peers.landmarker(data))] for photo in _winks(data)]
    table = Table(
        'Shut eyes',
        f"""Eyes are called shut when `au43`, or the mean of the Landmarker's two `eyeBlink` weights, is above 0.5. No
        reading counts as wrong. The shut eyes are CEW's {len(shut)} faces. The narrow ones are {len(narrow)}
        model-labelled faces of FairFace's `val` that look down, smile or squint. A wink is one of {len(winks)} CEW
        faces with a real open eye blended in, and is right if only the shut eye's `eyeBlink` is above 0.5.""",
        ['Measure', OURS, 'Landmarker', 'Target'],
    )
    table.compare('Shut eyes called shut, %', 100 * (shut > 0.5).mean(0), '≥ 95', 0)
    table.compare('Narrow eyes not called open, %', 100 * (~(narrow <= 0.5)).mean(0), '≤ 10', 0)
    table.compare('Winks read right, %', 100 * np.mean(winks, 0), '≥ 95', 0)
    yield table


def covered_mouths(data: Path) -> Iterator[Table]:
    """Real covers of the mouth."""
    covered = _listed(data, 'fairface_covered_mouths.txt')
    plain = [path for path in datasets.files(data, 'fairface/val/*.jpg')[:_PLAIN_MOUTHS] if path not in covered]
    hidden = [
        [not face.shows('mouth') for path in paths if (face := portrait(ours_in_video, _framed(path)))]
        for paths in (covered, plain)
    ]
    table = Table(
        'Covered mouths',
        f"""Faces of FairFace's `val` that are found: {len(hidden[0])} of the {len(covered)} that are model-labelled as
        having most of the mouth behind a hand, a head, cloth or an object, and {len(hidden[1])} others. The covered
        ones were picked among those whose mouths the face's network doubted, which favours us. No peer tells.""",
        ['Measure', OURS, 'Target'],
    )
    table.compare('Covered mouths called hidden, %', [percent(hidden[0])], '≥ 85', 0)
    table.compare('Other mouths called hidden, %', [percent(hidden[1])], '≤ 1', 1)
    yield table
