"""Solid, shaded faces for a 3D view. A fit costs as much as a frame, so each is carried along for a while."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.mesh.faces import blendshape_amounts
from face_rw.mesh.model import mesh_model
from face_rw.mesh.surface import vertex_normals
from face_rw.person import Person
from face_rw.shape.pose import FACING
from face_rw.view.identity import Colour

# Seconds for which a fit is carried. Only one is renewed for a view, so in a crowd it is longer.
_MAX_AGE = 1.0
# The way to the light, in an optical frame: from above and to the left of the camera.
_LIGHT = np.array([-0.4, -0.5, -0.77])
# The shares of a surface's brightness that it has anyway, from that light, and from facing the camera.
_AMBIENT = 0.3
_KEY = 0.55
_FILL = 0.25
# A solid's colour is its person's, with this share of white.
_WHITENESS = 0.3


class _Fitted(NamedTuple):
    stamp: float
    depth_source: int
    shape: np.ndarray  #: (n, 3) metres from the person's position, in the model's axes
    blendshapes: np.ndarray


class Solids:
    """Gives people's vertices: their last fit, moved with their pose and their blendshapes."""

    def __init__(self) -> None:
        self._fits: dict[int, _Fitted] = {}

    def vertices(self, people: list[Person], stamp: float) -> dict[int, np.ndarray]:
        """Return the (n, 3) vertices of those who can have a mesh, by id. The stamp is the frame's, in seconds."""
        fits = {person.id: self._fits[person.id] for person in people if person.id in self._fits}
        ages = {person_id: abs(stamp - fit.stamp) for person_id, fit in fits.items()}
        oldest = max(ages, key=ages.__getitem__, default=None)
        self._fits = {}
        placed = {}
        for person in people:
            if person.position is None or person.rotation is None:
                continue
            axes = person.rotation @ FACING.T
            blendshapes = blendshape_amounts(person.features)
            fit = fits.get(person.id)
            is_stale = person.id == oldest and ages[person.id] > _MAX_AGE
            # With no way to make it, the mesh has been fitted already, and costs nothing more.
            if fit and person.make_mesh and not is_stale and fit.depth_source == person.depth_source:
                placed[person.id] = person.position + _with_expression(fit, blendshapes) @ axes.T
                self._fits[person.id] = fit
            elif person.mesh:
                placed[person.id] = person.mesh.vertices
                shape = (person.mesh.vertices - person.position) @ axes
                self._fits[person.id] = _Fitted(stamp, person.depth_source, shape, blendshapes)
        return placed


def _with_expression(fit: _Fitted, blendshapes: np.ndarray) -> np.ndarray:
    modes = mesh_model().modes[:, :, : len(blendshapes)]
    return fit.shape + np.einsum('nak,k->na', modes, (blendshapes - fit.blendshapes).astype(np.float32))


def shades(vertices: np.ndarray, colour: Colour, axes: np.ndarray) -> np.ndarray:
    """Return the (n, 3) BGR of a face's vertices, lit from a camera whose right, down and forward are ``axes``' rows.

    A viewer lights only whole triangles, which shows their edges.
    """
    normals = vertex_normals(vertices, mesh_model().triangles)
    cosines = (normals @ (axes.T @ np.c_[_LIGHT, (0, 0, -1)])).clip(0)
    lit = cosines @ (_KEY, _FILL) / np.sqrt(np.einsum('ni,ni->n', normals, normals) + 1e-30)
    tint = np.add(colour, _WHITENESS * np.subtract(255, colour))
    return np.minimum(_AMBIENT + lit, 1)[:, None] * tint
