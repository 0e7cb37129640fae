"""Procrustes analysis of labelled points in 2D or 3D. Shapes are (..., k, m) arrays, and batches broadcast."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# The mean is iterated until no coordinate moves by more than the tolerance.
_TOLERANCE = 1e-12
_MAX_ITERATIONS = 500


class Registration(NamedTuple):
    """Where a shape lies: ``points = scale * aligned @ rotation.T + translation``."""

    translation: np.ndarray  #: (..., m)
    scale: np.ndarray  #: (...) the centroid size
    rotation: np.ndarray  #: (..., m, m)
    aligned: np.ndarray  #: (..., k, m), centred and of size 1


def as_shapes(points: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
    """Return points as floats, or raise ValueError if they are no shape. Those of weight 0 may be NaN, and become 0."""
    shapes = np.asarray(points, float)
    if shapes.ndim < 2 or shapes.shape[-1] not in (2, 3) or shapes.shape[-2] < 2:
        raise ValueError(f'a shape is two or more points in 2D or 3D, as (k, 2) or (k, 3); got {shapes.shape}')
    if not np.isfinite(shapes).all():
        if weights is not None:
            shapes = np.where(as_weights(weights, shapes.shape[-2])[..., None] > 0, shapes, 0)
        if not np.isfinite(shapes).all():
            raise ValueError('the points must be finite, but some are NaN or infinite; give missing ones the weight 0')
    return shapes


def as_weights(weights: ArrayLike, count: int) -> np.ndarray:
    """Return (..., k) weights as floats, or raise ValueError if they cannot fix a shape."""
    values = np.asarray(weights, float)
    if values.shape[-1:] != (count,):
        raise ValueError(f'expected a weight for each of {count} points, got shape {values.shape}')
    if not (np.isfinite(values).all() and (values >= 0).all() and (np.count_nonzero(values, axis=-1) >= 2).all()):
        raise ValueError('weights must be finite and not negative, with at least two above zero')
    return values


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum('...km,...km->...', a, b)


def _preshape(shapes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return shapes centred and of size 1, with their centres and sizes, under (..., k, 1) weights of mean 1."""
    centre = weights.swapaxes(-1, -2) @ shapes / shapes.shape[-2]
    centred = shapes - centre
    size = np.sqrt(np.einsum('...km,...km,...k->...', centred, centred, weights[..., 0]))
    if (size <= 1e-13 * np.abs(centre).max((-1, -2))).any():
        raise ValueError('the points of a shape all coincide, so it has no size')
    return centred / size[..., None, None], centre[..., 0, :], size


def _best_rotation(cross: np.ndarray, reflect: bool) -> np.ndarray:
    """Return the (..., m, m) rotation R that maximises trace(Rᵀ cross)."""
    if cross.shape[-1] == 2 and not reflect:
        angle = np.arctan2(cross[..., 1, 0] - cross[..., 0, 1], cross[..., 0, 0] + cross[..., 1, 1])
        cos, sin = np.cos(angle), np.sin(angle)
        return np.stack([cos, -sin, sin, cos], -1).reshape(cross.shape)
    left, _, right = np.linalg.svd(cross)
    if not reflect:
        left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def _register(
    points: ArrayLike, reference: ArrayLike, weights: ArrayLike | None, reflect: bool
) -> tuple[Registration, np.ndarray, np.ndarray]:
    """Return the registration, the reference centred and of size 1, and the (..., k, 1) weights scaled to mean 1."""
    shapes, target = as_shapes(points, weights), as_shapes(reference, weights)
    if shapes.shape[-2:] != target.shape[-2:]:
        raise ValueError(f'the shapes do not match: {shapes.shape[-2:]} and {target.shape[-2:]} points and dimensions')
    share = np.ones(shapes.shape[-2]) if weights is None else as_weights(weights, shapes.shape[-2])
    share = (share / share.mean(-1, keepdims=True))[..., None]
    unit, centre, size = _preshape(shapes, share)
    target, _, _ = _preshape(target, share)
    rotation = _best_rotation(unit.swapaxes(-1, -2) @ (target * share), reflect)
    return Registration(centre, size, rotation, unit @ rotation), target, share


def register(
    points: ArrayLike, reference: ArrayLike, weights: ArrayLike | None = None, reflect: bool = False
) -> Registration:
    """Split points into their translation, scale and rotation, and their shape turned to meet a reference.

    Parameters
    ----------
    points, reference
        (..., k, m) labelled points, with m = 2 or 3.
    weights
        (..., k), not negative: how much each point counts. A point of weight 0 may be NaN, and stays so.
    reflect
        Whether the rotation may mirror the shape.

    Returns
    -------
    Registration
        ``translation``, ``scale``, ``rotation`` and the ``aligned`` shape.

    Examples
    --------
    >>> found = register([[1, 1], [1, 3], [-1, 1]], [[0, 0], [1, 0], [0, 1]])
    >>> found.rotation.round().astype(int).tolist()
    [[0, -1], [1, 0]]
    """
    found, _, _ = _register(points, reference, weights, reflect)
    if weights is None:
        return found
    known = np.isfinite(np.asarray(points, float)).all(-1, keepdims=True)
    return found._replace(aligned=np.where(known, found.aligned, np.nan))


def procrustes_distance(
    a: ArrayLike,
    b: ArrayLike,
    kind: Literal['riemannian', 'partial', 'full'] = 'riemannian',
    weights: ArrayLike | None = None,
    reflect: bool = False,
) -> np.ndarray:
    """Return the distance between two shapes, or between batches of them.

    Parameters
    ----------
    a, b
        (..., k, m) labelled points, with m = 2 or 3.
    kind
        The Riemannian distance ρ is in radians, from 0 to π/2. The partial one is 2 sin(ρ/2), and the full one sin ρ.
    weights, reflect
        As for ``register``.

    Returns
    -------
    numpy.ndarray
        (...) distances.

    Examples
    --------
    >>> float(procrustes_distance([[0, 0], [1, 0], [0, 1]], [[0, 0], [1, 0], [2, 0]]).round(4))
    0.9117
    """
    if kind not in ('riemannian', 'partial', 'full'):
        raise ValueError(f"kind must be 'riemannian', 'partial' or 'full', not {kind!r}")
    registration, target, share = _register(a, b, weights, reflect)
    gap = registration.aligned - target
    partial = np.sqrt(_product(gap * share, gap))
    # The arccos of eq. 7 would lose half the digits between near shapes.
    angle = 2 * np.arcsin(partial / 2)
    return {'riemannian': angle, 'partial': partial, 'full': np.sin(angle)}[kind]


def generalised_mean(shapes: ArrayLike, weights: ArrayLike | None = None, reflect: bool = False) -> np.ndarray:
    """Return the full Procrustes mean of shapes (eq. 8).

    Parameters
    ----------
    shapes
        (n, k, m) labelled points, with m = 2 or 3.
    weights, reflect
        As for ``register``. Each point needs a weight above 0 in some shape.

    Returns
    -------
    numpy.ndarray
        (k, m), centred, of size 1, and turned like the first shape.

    Examples
    --------
    >>> generalised_mean([[[0, 0], [2, 0]], [[5, 5], [5, 9]]]).round(3)[:, 0].tolist()
    [-0.707, 0.707]
    """
    batch = as_shapes(shapes, weights)
    if batch.ndim != 3 or not len(batch):
        raise ValueError(f'expected one or more shapes as (n, k, m), got {batch.shape}')
    start, _, share = _register(batch, batch[0], weights, reflect)
    unit = start.aligned
    even = np.ones((batch.shape[1], 1))
    weighted = unit * share
    counted = np.broadcast_to(share, (*batch.shape[:2], 1)).sum(0)
    if not counted.all():
        raise ValueError('a point has weight zero in every shape, so it has no mean')
    first = share if share.ndim == 2 else share[0]
    mean, _, _ = _preshape(np.where(first > 0, unit[0], 0), even)
    for _ in range(_MAX_ITERATIONS):
        cross = weighted.swapaxes(1, 2) @ mean
        rotation = _best_rotation(cross, reflect)
        fitted = unit @ (rotation * (_product(cross, rotation) / batch.shape[1])[:, None, None])
        if weights is not None:
            fitted = fitted * batch.shape[1] + share.swapaxes(-1, -2) @ mean / batch.shape[1]
            fitted *= share / counted
        previous = mean
        mean, _, _ = _preshape(fitted.sum(0), even)
        if np.abs(mean - previous).max() < _TOLERANCE:
            break
    return mean @ register(mean, batch[0], first[:, 0]).rotation


def tangent_coordinates(aligned: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the (..., k·m) partial tangent coordinates at a mean of size 1, for shapes aligned to it."""
    flat, pole = aligned.reshape(*aligned.shape[:-2], -1), mean.ravel()
    return flat - (flat @ pole)[..., None] * pole
