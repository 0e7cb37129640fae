"""A statistical shape model: the Procrustes mean, and the principal modes of its tangent space."""

from __future__ import annotations

import itertools
import os
import zipfile
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.files import replacing
from face_rw.shape.procrustes import as_shapes, as_weights, generalised_mean, register, tangent_coordinates

FORMAT_VERSION = 1
_FIELDS = 'mean', 'components', 'variances', 'total_variance'
_MAX_BYTES = 1 << 30
# In ``posterior``, the standard deviation of shift, size and turn: large enough to leave them free.
_FREE = 10.0


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """The spread of a family of shapes of k points in m dimensions.

    Examples
    --------
    >>> triangles = np.array([[0, 0], [1, 0], [0, 1]]) + np.random.default_rng(0).normal(0, 0.05, (50, 3, 2))
    >>> model = ShapeModel.fit(triangles)
    >>> model.scores(triangles).shape
    (50, 2)
    >>> model.shape([2.0]).shape  # two standard deviations along the first mode
    (3, 2)
    """

    mean: np.ndarray  #: (k, m), centred and of size 1
    components: np.ndarray  #: (modes, k·m), orthonormal, the largest first
    variances: np.ndarray  #: (modes,)
    total_variance: float  #: with that of the modes that were not kept

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """Each mode's share of the variance."""
        return self.variances / self.total_variance

    @classmethod
    def fit(cls, shapes: ArrayLike, modes: int | None = None, weights: ArrayLike | None = None) -> ShapeModel:
        """Return the model of (n, k, m) shapes, with all the modes that vary or the first ``modes``.

        With (n, k) ``weights`` from 0 to 1, a point of low weight is drawn toward where the mean has it.
        One of weight 0 may be NaN.
        """
        batch = as_shapes(shapes, weights)
        if batch.ndim != 3 or len(batch) < 2:
            raise ValueError(f'a model needs two or more shapes as (n, k, m), got {batch.shape}')
        if modes is not None and modes < 1:
            raise ValueError(f'a model needs at least one mode, not {modes}')
        mean = generalised_mean(batch, weights)
        if weights is not None:
            share = np.minimum(as_weights(weights, batch.shape[1]), 1)[..., None]
            aligned = register(batch, mean, weights).aligned
            batch = share * aligned + (1 - share) * register(mean, aligned, weights).aligned
        tangent = tangent_coordinates(register(batch, mean).aligned, mean)
        tangent -= tangent.mean(0)
        # The triangular factor has the same singular values, and is small however many shapes there are.
        _, singular, components = np.linalg.svd(_triangular(tangent), full_matrices=False)
        variances = singular**2 / (len(batch) - 1)
        varying = np.count_nonzero(variances > max(variances[0] * 1e-12, 1e-26))
        kept = min(varying, modes or varying)
        components = components[:kept]
        # A mode's sign is arbitrary. Making its largest entry positive gives the same model on every machine.
        components *= np.sign(components[np.arange(kept), np.abs(components).argmax(1)])[:, None]
        return cls(mean, components, variances[:kept], float(variances.sum()))

    def tangent(self, shapes: ArrayLike) -> np.ndarray:
        """Return the (..., k·m) tangent coordinates of shapes."""
        return tangent_coordinates(register(shapes, self.mean).aligned, self.mean)

    def scores(self, shapes: ArrayLike) -> np.ndarray:
        """Return the (..., modes) scores of shapes, in standard deviations."""
        return self.tangent(shapes) @ self.components.T / np.sqrt(self.variances)

    def shape(self, scores: ArrayLike) -> np.ndarray:
        """Return the aligned (..., k, m) shapes that have these scores on the first modes."""
        values = np.asarray(scores, float)
        tangent = (values * np.sqrt(self.variances[: values.shape[-1]])) @ self.components[: values.shape[-1]]
        along = np.sqrt(np.maximum(1 - (tangent**2).sum(-1, keepdims=True), 0))
        return (tangent + along * self.mean.ravel()).reshape(*values.shape[:-1], *self.mean.shape)

    def posterior(self, points: ArrayLike, weights: ArrayLike, noise: float = 0.002) -> np.ndarray:
        """Return the most probable (k, m) points, in their own frame, given the model and each point's (k,) weight.

        A point of weight 1 is off by about ``noise`` of the shape's size. One of weight 0 is filled in, and may be NaN.
        """
        count, dimensions = self.mean.shape
        weights = as_weights(weights, count)
        given = np.asarray(points, float)
        if given.shape != self.mean.shape or weights.ndim != 1:
            raise ValueError(
                f'the shapes do not match: the model has {self.mean.shape} points and dimensions, not {given.shape}'
            )
        found = register(np.where(weights[:, None] > 0, given, 0), self.mean, weights)
        # Part of a shape has another centre, size and turn than the whole, so those are free too.
        basis = np.vstack([_FREE * _similarities(self.mean), self.components * np.sqrt(self.variances)[:, None]])
        weighted = basis * np.repeat(weights, dimensions) / noise**2
        # einsum, since a matrix product of this size would wake BLAS's threads.
        normal = np.einsum('ik,jk->ij', weighted, basis) + np.eye(len(basis))
        amounts = np.linalg.solve(normal, np.einsum('ik,k->i', weighted, (found.aligned - self.mean).ravel()))
        shape = self.mean + (amounts @ basis).reshape(count, dimensions)
        return found.scale * shape @ found.rotation.T + found.translation

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as an npz file. A file that is already there stays whole until the new one is."""
        with replacing(path) as draft, draft.open('wb') as file:
            np.savez(file, format_version=FORMAT_VERSION, **{name: getattr(self, name) for name in _FIELDS})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> ShapeModel:
        """Read a saved model. Nothing is unpickled."""
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                    raise ValueError('it holds more than 1 GiB')
            with np.load(path, allow_pickle=False) as file:
                version = int(file['format_version'])
                if version != FORMAT_VERSION:
                    raise ValueError(f'it has format version {version}, and this release reads {FORMAT_VERSION}')
                mean, components, variances, total = (file[name].astype(float) for name in _FIELDS)
            if (
                as_shapes(mean).ndim != 2
                or components.shape != (*variances.shape, mean.size)
                or total.ndim
                or not np.isfinite(components).all()
                or not (variances > 0).all()
            ):
                raise ValueError('its arrays do not fit each other')
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError, MemoryError) as error:
            raise ValueError(f'{path} cannot be read as a shape model: {error}') from error
        return cls(mean, components, variances, float(total))


def _similarities(shape: np.ndarray) -> np.ndarray:
    """Return how scaling, each shift and each small turn move a (k, m) shape, as rows of length k·m."""
    count, dimensions = shape.shape
    axes = np.eye(dimensions)
    turns = [shape @ (np.outer(a, b) - np.outer(b, a)) for a, b in itertools.combinations(axes, 2)]
    return np.vstack([shape.ravel(), np.tile(axes, count), *(turn.ravel() for turn in turns)])


def _triangular(rows: np.ndarray) -> np.ndarray:
    """Return R of a tall matrix's QR, a block at a time so that the work stays in the cache."""
    block = max(2048, 4 * rows.shape[1])
    factors = [np.asarray(np.linalg.qr(rows[i : i + block], 'r')) for i in range(0, len(rows), block)]
    return np.asarray(np.linalg.qr(np.vstack(factors), 'r'))
