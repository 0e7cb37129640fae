"""What the pipeline gives for each person in a frame."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from face_rw.core.face import Face
from face_rw.core.head import Head
from face_rw.core.scheme import POINTS
from face_rw.fusion import HEAD_LANDMARKS, MEASURED, FusedHead, PlacedFace
from face_rw.fusion.transforms import moved
from face_rw.mesh import Mesh, laid_on_mesh
from face_rw.shape.features import ShapeFeatures

# Beyond this many metres, a sensor's noise hides a face's relief.
_MAX_RELIEF_RANGE = 2.0


@dataclass(eq=False)
class Person:
    """One person in one frame. Lengths are metres in the colour camera's optical frame: x right, y down, z forward.

    Attributes
    ----------
    id : int
        The same from frame to frame while the person is followed.
    primary : bool
        Whether this is the nearest person. Another takes over when 15 % nearer.
    position : (3,) ndarray or None
        The point between the eyes. None where only depth sees the person, and too little of them for a pose.
    rotation : (3, 3) ndarray or None
        Its columns point out of the face, to the person's left and up.
    features : ShapeFeatures or None
        The face's features, with those over time. None where only depth sees the person.
    head : Head or None
        The nose tip and the inner eye corners that depth shows, in the depth input's own frame.
    placed : PlacedFace or None
        The face's contours, pupils and gaze in space.
    depth_only : bool
        Whether the colour camera has had time to see this head, and does not.
    """

    id: int
    primary: bool
    position: np.ndarray | None
    rotation: np.ndarray | None
    features: ShapeFeatures | None = None
    head: Head | None = None
    placed: PlacedFace | None = None
    depth_only: bool = False
    to_colour: np.ndarray | None = None  #: the (4, 4) map from the frame of ``head``, if that is another
    beside_depth: bool = False  #: whether this is of a colour frame, and the pipeline is given depth too
    make_mesh: Callable[[], Mesh] | None = field(default=None, repr=False)

    @classmethod
    def of_face(cls, placed: PlacedFace, features: ShapeFeatures | None, head: Head | None) -> Person:
        """Return the person of a face in a colour frame."""
        return cls(placed.face.id, placed.primary, placed.position, placed.rotation, features, head, placed)

    @classmethod
    def of_head(cls, fused: FusedHead, in_colour: Person | None, to_colour: np.ndarray | None) -> Person:
        """Return the person of a head in a depth frame. ``in_colour`` is that person in the last colour frame."""
        head = fused.head
        person = cls(head.id, fused.primary, None, None, head=head, depth_only=fused.depth_only, to_colour=to_colour)
        if in_colour and not fused.depth_only:
            person.features = in_colour.features
            person.placed = in_colour.placed
            person.position, person.rotation = in_colour.position, in_colour.rotation
        if head.pose:
            position, rotation = head.pose
            person.position = person._from_depth(position)
            person.rotation = rotation if to_colour is None else to_colour[:3, :3] @ rotation
        return person

    @property
    def face(self) -> Face | None:
        """The face in the image, in pixels. None where only depth sees the person."""
        return self.placed.face if self.placed else None

    @cached_property
    def refined(self) -> PlacedFace | None:
        """``placed``, with the relief of the mesh where depth has measured a near face. That is fitted on first use."""
        placed = self.placed
        if not (placed and self.beside_depth and placed.depth_source == MEASURED):
            return placed
        is_near = math.hypot(*placed.position) < _MAX_RELIEF_RANGE
        return laid_on_mesh(placed, self.mesh) if is_near and self.mesh else placed

    @property
    def landmarks_3d(self) -> np.ndarray:
        """The (68, 3) landmarks. Where only depth sees the person, all but the head's points are NaN."""
        if self.refined:
            return self.refined.landmarks
        landmarks = np.full((POINTS, 3), np.nan)
        for index, point in zip(HEAD_LANDMARKS, self.head.points if self.head else ()):
            if point is not None:
                landmarks[index] = self._from_depth(point)
        return landmarks

    @cached_property
    def mesh(self) -> Mesh | None:
        """The face's surface, fitted on first use. None where only depth sees the person, and they have no pose."""
        mesh = self.make_mesh() if self.make_mesh else None
        # It holds the frame's depth, which is no longer needed.
        self.make_mesh = None
        return mesh

    @property
    def depth_source(self) -> int:
        """How the metres were found. 0: an average head and a 60° view. 1: an average head. 2: measured by depth."""
        return self.placed.depth_source if self.placed else MEASURED

    def _from_depth(self, point: np.ndarray) -> np.ndarray:
        return point if self.to_colour is None else moved(point, self.to_colour)
