"""The 3D face model, and the mesh that a fit of it gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from face_rw.nn.network import model_file


@dataclass(eq=False)
class Mesh:
    """A face's surface. A vertex is the same spot on every face. Those that are hidden are where the model expects."""

    vertices: np.ndarray  #: (n, 3) metres
    triangles: np.ndarray  #: (m, 3) indices, anticlockwise from outside; the same read-only array for every face
    landmark_vertices: np.ndarray  #: (68,) the index of each iBUG landmark; read-only
    fitted_to_depth: bool  #: whether a measured surface shaped it, and not the landmarks alone
    confidence_of: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    @cached_property
    def confidence(self) -> np.ndarray:
        """The (n,) confidence of each vertex: the face's where the sensor saw it, and 0 where it is hidden."""
        return self.confidence_of(self.vertices)

    @property
    def landmarks(self) -> np.ndarray:
        """The (68, 3) landmarks. The jaw's are fixed spots here, and do not follow the silhouette."""
        return self.vertices[self.landmark_vertices]


class MeshModel(NamedTuple):
    """A face in metres, in the optical frame of a camera that it faces, with its origin at landmark 27."""

    mean: np.ndarray  #: (n, 3)
    modes: np.ndarray  #: (n, 3, modes) float32: the blendshapes, and then the identity's standard deviations
    blendshape_names: list[str]  #: the ARKit blendshape that drives each
    triangles: np.ndarray
    landmark_vertices: np.ndarray
    on_rim: np.ndarray  #: (n,) whether a vertex is on the face's edge or the mouth's

    def shape(self, amounts: np.ndarray) -> np.ndarray:
        """Return the (n, 3) vertices for some amounts of the modes."""
        # einsum, since a matrix product of this size would wake BLAS's threads.
        return self.mean + np.einsum('nak,k->na', self.modes, amounts.astype(np.float32))


@cache
def mesh_model() -> MeshModel:
    """Return the shipped model."""
    arrays = model_file('mesh')
    for shared in (arrays['triangles'], arrays['landmarks']):
        shared.flags.writeable = False
    modes = np.concatenate([arrays['blendshapes'], arrays['identity']])
    return MeshModel(
        mean=arrays['mean'].astype(float),
        modes=np.ascontiguousarray(modes.transpose(1, 2, 0), np.float32),
        blendshape_names=arrays['blendshape_names'].tolist(),
        triangles=arrays['triangles'],
        landmark_vertices=arrays['landmarks'],
        on_rim=np.isin(np.arange(len(arrays['mean'])), arrays['rim']),
    )
