"""The photos that the teachers labelled, and what the package's quick networks read in them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from face_rw.core.window import Window
from face_rw.image.prior import Prior, read_face, with_close_ups
from face_rw.image.quality import FAST
from training.photos import SETS, believable, held_out
from training.teacher import mesh_window

# The side of our window over that of the teacher's.
_WINDOW_RATIO = 0.87


def teacher_labels(work: Path) -> dict[str, np.ndarray]:
    """Return the columns of ``mesh_<set>.npz`` for the training photos whose mesh is believable, with ``held_out``."""
    sets = [dict(np.load(path)) for name in SETS if (path := work / f'mesh_{name}.npz').exists()]
    labels = {key: np.concatenate([each[key] for each in sets]) for key in sets[0]}
    labels['held_out'] = held_out(labels['names'].tolist())
    kept = believable(labels)
    return {key: values[kept] for key, values in labels.items()}


def settled_window(photo: np.ndarray, mesh: np.ndarray) -> Window:
    """Return the window through which video would follow the face that has this (478, 3) mesh."""
    centre, across = mesh_window(mesh)
    return read_face(photo, 'quick', Window(complex(*centre), _WINDOW_RATIO * complex(*across))).settled


def quick_prior(photo: np.ndarray, window: Window) -> Prior:
    """Return the prior, with its close-ups, of the face in a window of a BGR photo."""
    return with_close_ups(photo, read_face(photo, 'quick', window), None, FAST)
