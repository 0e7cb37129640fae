"""Makes the 3D head model from ICT-FaceKit, and the 2D face shape model from the model-labelled faces."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from face_rw.core import scheme
from face_rw.image.contours import prior_contours
from face_rw.nn.network import FORMAT_VERSION
from face_rw.shape.measures import expression_measures
from face_rw.shape.model import ShapeModel
from face_rw.shape.pose import fit_pose
from face_rw.shape.procrustes import generalised_mean, register
from training.atlas import Atlas
from training.heads import Heads
from training.places import Places

_HEAD_MODES, _SHAPE_MODES = 26, 40


def _flat(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], -1).astype(float)


def _with_mirrors(shapes: np.ndarray) -> np.ndarray:
    return np.r_[shapes, shapes[:, scheme.MIRROR] * np.r_[-1, np.ones(shapes.shape[2] - 1)]]


def _head(model: Heads, neutral: np.ndarray) -> dict[str, np.ndarray]:
    """Return the (3, 68) mean and (modes, 3, 68) modes in metres, given (n, 68, 2) neutral faces from the front."""
    rng = np.random.default_rng(5)
    to_optical = np.array([1, -1, -1]) / 1000
    mean = model.mean[model.landmarks] * to_optical
    people = _with_mirrors(np.array([model.shape(rng)[model.landmarks] for _ in range(4000)]) * to_optical)
    offsets = register(people, mean).aligned * register(mean, mean).scale - (mean - mean.mean(0))
    _, spread, modes = np.linalg.svd(offsets.transpose(0, 2, 1).reshape(len(offsets), -1), full_matrices=False)
    # ICT's landmarks lie a little elsewhere than ours, which would read as a tilt; so keep only its depths and size.
    ours = register(generalised_mean(_with_mirrors(neutral)), mean[:, :2]).aligned
    mean[:, :2] = ours * np.linalg.norm(mean[45] - mean[36]) / np.linalg.norm(ours[45] - ours[36])
    modes = (modes * spread[:, None] / np.sqrt(len(offsets)))[:_HEAD_MODES].reshape(-1, 3, 68)
    return {'mean': (mean - mean[27]).T.copy(), 'modes': modes - modes[..., 27:28]}


def train(data: Path, work: Path, models: Path) -> None:
    """Write ``head.npz`` and ``face_shape.npz``."""
    places, london = Places(data, work), np.load(work / 'mesh_london.npz')
    neutral = _flat(
        np.array([places.points(mesh)[:68] for name, mesh in zip(london['names'], london['mesh']) if 'neutral' in name])
    )
    head = _head(Heads(data), neutral)
    calm = np.array(
        [expression_measures(fit_pose(points, head=head).frontal @ [1, 1j]) for points in _with_mirrors(neutral)]
    )
    labels = Atlas(work).labels
    points = labels['points'][labels['known'][:, :68].all(1) & ~labels['hidden'].any(1)].astype(complex)
    # A linear guess of the contours, for faces that come as landmarks alone. Rows sum to 1, so it follows any
    # similarity.
    centre = points[:, :68].mean(1, keepdims=True)
    marks, contours = (
        _flat(z - centre).transpose(0, 2, 1).reshape(-1, z.shape[1])
        for z in (points[:, :68], np.array([prior_contours(p) for p in points]))
    )
    guess = np.linalg.solve(marks.T @ marks + 0.5 * len(marks) * np.eye(68), marks.T @ contours).T
    guess += (1 - guess.sum(1, keepdims=True)) / 68
    np.savez_compressed(
        models / 'head.npz',
        format_version=FORMAT_VERSION,
        **head,
        contour_guess=guess,
        neutral_measures=calm.mean(0),
        neutral_spread=calm.std(0),
    )
    # The mean is turned like the first shape, so that one is upright.
    ShapeModel.fit(np.r_[head['mean'].T[None, :, :2], _with_mirrors(_flat(points[:, :68]))], _SHAPE_MODES).save(
        models / 'face_shape.npz'
    )
