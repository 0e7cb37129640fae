"""Fits the 3D face model by Gauss-Newton steps.

Whatever is observed becomes the same kind of constraint: along some direction, a vertex should lie at a target.
The unknowns are a turn, a shift, the log of the size, the blendshapes and the build.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.linear import normal_equations
from face_rw.jit import inlined, kernel
from face_rw.mesh.builds import Build, Evidence
from face_rw.mesh.model import MeshModel

_TURN = slice(0, 3)
_SHIFT = slice(3, 6)
_LOG_SIZE = 6
_RIGID = 7
# The standard deviation of the log of a head's size. It takes in children.
_SIZE_SPREAD = 0.1
# A shift is all but free: this is its standard deviation in metres.
_SHIFT_SPREAD = 1.0


class Constraints(NamedTuple):
    """Along each direction, a vertex should lie at a target. All is in metres, in the camera's frame."""

    vertices: np.ndarray  #: (n,) indices
    directions: np.ndarray  #: (n, 3) unit vectors
    targets: np.ndarray  #: (n, 3)
    weights: np.ndarray  #: (n,) one over each one's standard error


class Prior(NamedTuple):
    """What is expected before the constraints are seen."""

    rotation: np.ndarray  #: (3, 3), from the model's frame to the camera's
    rotation_error: float  #: radians
    blendshapes: np.ndarray
    blendshape_error: float


@inlined
def _jacobian(
    shape: np.ndarray, modes: np.ndarray, vertices: np.ndarray, directions: np.ndarray, misses: np.ndarray
) -> np.ndarray:
    """Return how each unknown moves each vertex along its direction, with the misses as a last row."""
    rows = np.empty((_RIGID + modes.shape[2] + 1, len(vertices)), np.float32)
    for i in range(len(vertices)):
        vertex = vertices[i]
        x, y, z = shape[vertex, 0], shape[vertex, 1], shape[vertex, 2]
        dx, dy, dz = directions[i, 0], directions[i, 1], directions[i, 2]
        rows[0, i], rows[1, i], rows[2, i] = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
        rows[3, i], rows[4, i], rows[5, i] = dx, dy, dz
        rows[_LOG_SIZE, i] = x * dx + y * dy + z * dz
        for k in range(modes.shape[2]):
            rows[_RIGID + k, i] = modes[vertex, 0, k] * dx + modes[vertex, 1, k] * dy + modes[vertex, 2, k] * dz
        rows[-1, i] = misses[i]
    return rows


@kernel
def vertex_equations(
    shape: np.ndarray, modes: np.ndarray, vertices: np.ndarray, directions: np.ndarray, misses: np.ndarray
) -> np.ndarray:
    """Return JᵀJ, with Jᵀr as a last row. The directions are in the model's frame, and hold the weights."""
    return normal_equations(_jacobian(shape, modes, vertices, directions, misses))


@dataclass
class Fit:
    """The model in the camera's frame: its points are ``position + size * shape @ rotation.T``."""

    model: MeshModel
    prior: Prior
    position: np.ndarray
    size: float = 1.0

    def __post_init__(self) -> None:
        self.rotation = self.prior.rotation
        self._blendshapes = slice(_RIGID, _RIGID + len(self.prior.blendshapes))
        self._build = slice(self._blendshapes.stop, None)
        self._amounts = np.zeros(self.model.modes.shape[2])
        self._amounts[: len(self.prior.blendshapes)] = self.prior.blendshapes
        self._shape = self.model.shape(self._amounts)
        self.vertices = self._placed()

    def _placed(self) -> np.ndarray:
        return self.position + self._shape @ (self.size * self.rotation.T)

    def _linearised(self, constraints: list[Constraints]) -> tuple[np.ndarray, np.ndarray]:
        """Return the normal equations of a step, with every prior but the build's."""
        vertices, directions, targets, weights = map(np.concatenate, zip(*constraints))
        misses = weights * np.einsum('ni,ni->n', directions, targets - self.vertices[vertices])
        in_model = (directions * (self.size * weights)[:, None]) @ self.rotation
        products = vertex_equations(self._shape, self.model.modes, vertices, in_model, misses)
        precisions, departures = np.zeros((2, products.shape[1]))
        precisions[_TURN] = self.prior.rotation_error**-2
        departures[_TURN] = cv2.Rodrigues(self.prior.rotation.T @ self.rotation)[0].ravel()
        precisions[_SHIFT] = _SHIFT_SPREAD**-2
        precisions[_LOG_SIZE] = _SIZE_SPREAD**-2
        departures[_LOG_SIZE] = np.log(self.size)
        precisions[self._blendshapes] = self.prior.blendshape_error**-2
        departures[self._blendshapes] = self._amounts[: len(self.prior.blendshapes)] - self.prior.blendshapes
        return products[:-1] + np.diag(precisions), products[-1] - precisions * departures

    def step(self, constraints: list[Constraints], build: Build | None = None, view: Hashable = None) -> None:
        """Move toward the constraints. With a ``build``, it learns from them, and gives the fit what it knows."""
        matrix, right = self._linearised(constraints)
        rest = slice(self._build.start)
        amounts = self._amounts[len(self.prior.blendshapes) :]
        # Eliminating the frame's own unknowns leaves what it says of the build, whatever the pose and the expression.
        coupling = matrix[rest, self._build]
        solved = np.linalg.solve(matrix[rest, rest], np.column_stack([coupling, right[rest]]))
        response, alone = solved[:, :-1], solved[:, -1]
        precision = matrix[self._build, self._build] - coupling.T @ response
        evidence = Evidence(precision, right[self._build] - coupling.T @ alone + precision @ amounts)
        if build:
            evidence = build.learn(view, evidence)
        change = np.linalg.solve(evidence.precision + np.eye(len(amounts)), evidence.pull) - amounts
        self._move(np.concatenate([alone - response @ change, change]))

    def _move(self, move: np.ndarray) -> None:
        self.position = self.position + self.size * self.rotation @ move[_SHIFT]
        self.rotation = self.rotation @ cv2.Rodrigues(move[_TURN])[0]
        self.size *= np.exp(move[_LOG_SIZE])
        self._amounts += move[_RIGID:]
        self._shape = self.model.shape(self._amounts)
        self.vertices = self._placed()
