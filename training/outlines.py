"""Model-labels the visible face with Segment Anything, on the photos where the networks are least sure of it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from face_rw.core.window import Window
from face_rw.image.layout import CELLS, FACE
from face_rw.image.prior import read_face
from training import segmenter, skin
from training.job import Job
from training.photos import SETS, Photos, packed
from training.places import Places, load_places
from training.scene import MIDDLE, SIDE, WINDOW, upright, warped, window_of
from training.segmenter import VIEW, VIEWS

# The tight crops that are labelled, beside the photos of whole heads.
_TIGHT_PHOTOS = 3300
# The people of the London set all sit alike, so one in so many of its photos is enough.
_LONDON_EVERY = 3
# The network is unsure of a cell whose logit is nearer to 0 than this.
_UNSURE_LOGIT = 2.5
# A view's side in the face's windows, and its pixels to one of a scene's.
_VIEW_SPAN = 1.25
_ZOOM = VIEW / (_VIEW_SPAN * WINDOW)
_VIEW_MIDDLE = (VIEW - 1) / 2 * (1 + 1j)
# The model stops short of the hairline, so skin starts below a logit of 0.
_SKIN_LOGIT = -1.2
# A label is dropped if it lacks more than this share of the middle of the face: the model then took a patch of light.
_MAX_MISSING = 0.06
_FEATURES = np.r_[36:42], np.r_[42:48], np.r_[48:60]


class _View(NamedTuple):
    image: np.ndarray  #: (VIEW, VIEW, 3)
    points: np.ndarray  #: the prior's, as complex pixels


def _doubt(photos: Photos, places: Places, index: int) -> int:
    """Return the number of cells, within a photo, of which the thorough network is unsure."""
    photo = photos.photo(index, False)
    window = window_of(photo.mesh, places)
    logits = read_face(photo.image, 'thorough', Window(*window)).readings[FACE].logits[0]
    known = warped(np.ones(photo.image.shape[:2], np.uint8), upright(*window))
    margin = (SIDE - WINDOW) // 2
    in_photo = cv2.resize(known[margin:-margin, margin:-margin], (CELLS, CELLS)) > 0
    return np.count_nonzero(in_photo & (np.abs(logits) < _UNSURE_LOGIT))


def _chosen(photos: Photos, places: Places, tight_photos: int) -> list[int]:
    """Return the indices of the photos to label."""
    whole, names = photos.labels['whole'], photos.labels['names']
    is_spared = np.char.startswith(names, 'london_views') & (np.arange(len(names)) % _LONDON_EVERY > 0)
    tight = sorted(np.flatnonzero(photos.sound & ~whole), key=lambda index: -_doubt(photos, places, index))
    return [*np.flatnonzero(photos.sound & whole & ~is_spared), *tight[:tight_photos]]


def _view(photo: np.ndarray, mesh: np.ndarray, places: Places) -> _View:
    """Return the middle of a photo's scene, finer than the scene is."""
    similarity = upright(*window_of(mesh, places)) * _ZOOM
    similarity[:2, 3] += (_VIEW_MIDDLE - MIDDLE * _ZOOM).real
    if similarity[2, 2] < 0.6:
        photo = cv2.GaussianBlur(photo, (0, 0), 0.4 / similarity[2, 2])
    image = cv2.warpAffine(photo, similarity[:2, [0, 1, 3]], (VIEW, VIEW), flags=cv2.INTER_CUBIC)
    return _View(image, places.points(mesh @ similarity[:, :3].T + similarity[:, 3]))


def _prompt(points: np.ndarray) -> np.ndarray:
    """Return the corners of the box round a face, then a point on its nose and one on each cheek."""
    x, y = points.real, points.imag
    cheeks = (points[[41, 46]] + points[[48, 54]]) / 2
    return np.r_[complex(x.min(), y.min()), complex(x.max(), y.max()), points[29], cheeks]


def visible_face(logits: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Return a view's uint8 mask: the skin with its holes filled, less the ears and the neck. None if it is no use."""
    mask = np.uint8(logits > _SKIN_LOGIT)
    for feature in _FEATURES:
        mask |= cv2.dilate(skin.polygon(skin.hull(points[feature]), VIEW), np.ones((9, 9), np.uint8)) > 127
    above_brows = np.arange(VIEW)[:, None] < points[17:27].imag.mean()
    mask &= (skin.face_region(points, VIEW, 1.0) > 127) | above_brows
    filled = skin.largest_piece(mask)
    middle = skin.polygon(skin.hull(points[np.r_[36:60, 27, 8]]), VIEW) > 127
    return filled if np.mean(filled[middle] == 0) < _MAX_MISSING else None


def _in_scene(mask: np.ndarray) -> np.ndarray:
    shift = (MIDDLE - _VIEW_MIDDLE / _ZOOM).real
    return cv2.warpAffine(cv2.blur(mask, (3, 3)), np.c_[np.eye(2) / _ZOOM, [shift, shift]], (SIDE, SIDE))


def _masks(data: Path, work: Path, chosen: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index of each photo that could be labelled, and the mask in its scene."""
    places, model = load_places(work), segmenter.Segmenter()
    sets = [np.load(work / f'mesh_{name}.npz') for name in SETS]
    names, meshes = (np.concatenate([each[key] for each in sets]) for key in ('names', 'mesh'))
    for start in tqdm(range(0, len(chosen), VIEWS), 'Outlines', mininterval=30):
        indices = chosen[start : start + VIEWS]
        views = [_view(cv2.imread(str(data / names[index])), meshes[index], places) for index in indices]
        answers = model.logits([view.image for view in views], [_prompt(view.points) for view in views])
        for index, view, logits in zip(indices, views, answers):
            if (mask := visible_face(logits, view.points)) is not None:
                yield index, _in_scene(mask)


def label(job: Job) -> None:
    """Write ``outlines.npz``: packed masks, and the ``index`` of each one's photo."""
    chosen = _chosen(Photos(job.work), load_places(job.work), job.scaled(_TIGHT_PHOTOS))
    indices, masks = zip(*_masks(job.data, job.work, chosen))
    np.savez(job.work / 'outlines.npz', index=indices, **packed(masks, 101))
