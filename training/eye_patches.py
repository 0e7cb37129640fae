"""Cuts a patch round each eye of the training photos, and labels its lids, iris and gaze.

Places are millimetres of an average head from the middle of the eye's corners, with y down and x toward the nose: a
left eye is mirrored. A direction is the x and y of its unit vector, so (0, 0) is at the camera.
"""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from face_rw.core.window import Window
from face_rw.image.layout import EYE_OUTPUTS, FACE, FACE_OUTPUTS, RIGHT_EYE
from face_rw.image.sampling import crop_window
from training.photos import POSED, held_out, listed
from training.readings import quick_prior, settled_window, teacher_labels
from training.scene import WINDOW_MM

#: The side of a patch, in pixels and in millimetres.
PATCH = 64
PATCH_MM = 57.6
#: Millimetres from an eyeball's pivot to its iris, as London's three-quarter views give it.
PIVOT_TO_IRIS = 11.0
# The teacher's vertices of the right and the left eye. The lids run from the outer corner to the inner one.
_UPPER_LIDS = [33, 246, 161, 160, 159, 158, 157, 173, 133], [263, 466, 388, 387, 386, 385, 384, 398, 362]
_LOWER_LIDS = [33, 7, 163, 144, 145, 153, 154, 155, 133], [263, 249, 390, 373, 374, 380, 381, 382, 362]
_IRISES = 468, 473
# The spread of the measured gaze, across and down, among people who look at the camera and among the others.
_SPREAD_AT_CAMERA = np.array([0.045, 0.08])
_SPREAD_AWAY = np.array([0.28, 0.16])
_SHARE_AT_CAMERA = 0.6
# Few photos are listed, so a larger share of them is kept out than of the others.
_LISTED_HELD_OUT_EVERY = 8
_EYE = np.dtype(
    [
        ('pixels', 'u1', (PATCH, PATCH, 3)),
        ('elsewhere', 'u1', (PATCH // 2, PATCH // 2, 3)),  # a piece of the photo that shows no eye
        ('lids', 'f4', (2, PATCH)),  # y of the upper and the lower lid at each column
        ('corners', 'f4', 2),  # x of the outer and the inner corner
        ('iris', 'f4', 2),
        ('iris_offset', 'f4'),  # x from the middle of the teacher's corners
        ('head', 'f4', 2),  # the direction in which the head faces
        ('gaze', 'f4', 2),
        ('at_camera', 'f4'),  # the probability that the person looks into the lens
        ('visibility', 'f4'),  # as the face network reads it
        ('close_up_logit', 'f4'),  # that the eye is shut, by the quick close-up
        ('shut', 'f4'),  # 1 or 0 for the photos that are listed, and NaN for the others
        ('held_out', '?'),
    ]
)


def _shrunk(photo: np.ndarray, window: Window, side: int, mirrored: bool) -> np.ndarray:
    """Return a window of a photo without aliasing."""
    fine = side * max(round(window.side / side), 1)
    return cv2.resize(crop_window(photo, window, fine, mirrored), (side, side), interpolation=cv2.INTER_AREA)


def _both_eyes(photo: np.ndarray, mesh: np.ndarray, intel_gaze: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the records of the right and the left eye, with Intel's gaze."""
    prior = quick_prior(photo, settled_window(photo, mesh))
    axis, face = prior.settled.axis, prior.readings[FACE]
    backward = face.outputs[FACE_OUTPUTS['rotation']][2::3]
    facing = -complex(*backward[:2]) / np.linalg.norm(backward) * face.window.axis / face.window.side
    columns = ((np.arange(PATCH) + 0.5) / PATCH - 0.5) * PATCH_MM
    eyes = np.zeros(2, _EYE)
    for side, eye in enumerate(eyes):
        first, flip = 36 + 6 * side, (1 - 2 * side, 1)
        window = Window(prior.points[[first, first + 3]].mean(), axis * PATCH_MM / WINDOW_MM)
        eye['pixels'] = _shrunk(photo, window, PATCH, side == 1)
        away = rng.uniform(-0.35, 0.35) + 1j * rng.choice([rng.uniform(0.1, 0.4), rng.uniform(-0.45, -0.3)])
        eye['elsewhere'] = _shrunk(photo, Window(prior.settled.centre + axis * away, window.axis), PATCH // 2, False)
        places = ((mesh[:, :2] @ [1, 1j] - window.centre) * WINDOW_MM / axis)[:, None].view(float) * flip
        upper, lower = places[_UPPER_LIDS[side]], places[_LOWER_LIDS[side]]
        eye['lids'] = [np.interp(columns, np.maximum.accumulate(lid[:, 0]), lid[:, 1]) for lid in (upper, lower)]
        eye['corners'] = upper[[0, -1], 0]
        eye['iris'] = places[_IRISES[side]]
        eye['iris_offset'] = eye['iris'][0] - eye['corners'].mean()
        for name, direction in (('head', facing), ('gaze', complex(*intel_gaze[:2]))):
            upright = direction * abs(axis) / axis
            eye[name] = np.multiply((upright.real, upright.imag), flip)
        eye['visibility'] = prior.visibility[first : first + 6].mean()
        eye['close_up_logit'] = prior.readings[RIGHT_EYE + side].outputs[EYE_OUTPUTS['closure']].item()
    return eyes


def _less_head(values: np.ndarray, head: np.ndarray, posed: np.ndarray) -> np.ndarray:
    """Return values less the linear part of them that the head's direction explains in the posed portraits."""
    design = np.c_[head, np.ones(len(head))]
    return values - design @ np.linalg.lstsq(design[posed], values[posed], rcond=None)[0]


def _density(gaze: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.square(gaze / spread).sum(1)) / spread.prod()


def _settle_gaze(eyes: np.ndarray, posed: np.ndarray) -> None:
    """Replace Intel's gaze of (n, 2) eyes by a better one, calibrated on the portraits, which look into the lens.

    Across, the irises' offsets measure it about twice as exactly as Intel's model does. Up and down they do not.
    """
    offset = (eyes['iris_offset'][:, 0] - eyes['iris_offset'][:, 1]) / 2
    head = eyes['head'][:, 0]
    across = _less_head(offset / PIVOT_TO_IRIS, head[:, 0], posed)
    down = _less_head(eyes['gaze'][:, 0, 1], head[:, 1], posed)
    gaze = np.c_[across, down].clip(-0.95, 0.95)
    at_camera = _SHARE_AT_CAMERA * _density(gaze, _SPREAD_AT_CAMERA)
    probability = np.where(posed, 1, at_camera / (at_camera + (1 - _SHARE_AT_CAMERA) * _density(gaze, _SPREAD_AWAY)))
    eyes['at_camera'] = probability[:, None]
    eyes['gaze'] = (gaze * (1 - probability[:, None]))[:, None] * [(1, 1), (-1, 1)]


def pack_eyes(data: Path, work: Path) -> None:
    """Write ``eyes.npy``: (photos, 2) records of the right and the left eye."""
    labels, rng = teacher_labels(work), np.random.default_rng(0)
    photos = (cv2.imread(str(data / name)) for name in labels['names'])
    eyes = np.array([_both_eyes(*each, rng) for each in zip(photos, labels['mesh'], labels['gaze'])])
    shut = {name: label == 'shut' for name, label in listed('fairface_lids.txt').items()}
    eyes['shut'] = [[shut.get(name, np.nan)] for name in labels['names']]
    eyes['held_out'] = np.isfinite(eyes['shut']) & held_out(labels['names'].tolist(), _LISTED_HELD_OUT_EVERY)[:, None]
    eyes['held_out'] |= labels['held_out'][:, None]
    _settle_gaze(eyes, np.array([name.startswith(POSED) for name in labels['names']]))
    np.save(work / 'eyes.npy', eyes)
