"""A head as depth shows it: the nose tip, the inner eye corners and the pose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

#: The names of a head's points, in the order of ``Head.points``.
POINT_NAMES = 'nose_tip', 'right_inner_eye', 'left_inner_eye'


@dataclass(frozen=True, eq=False)
class Head:
    """A head's landmarks, in metres in the frame of the depth image or cloud. Left and right are the subject's.

    Attributes
    ----------
    id : int
        The same from frame to frame while the head is followed.
    confidence : float
        That this is a head, from 0 to 1.
    nose_tip, right_inner_eye, left_inner_eye : (3,) ndarray or None
        None where the point is hidden. At least one of them is seen.
    point_confidence : (3,) ndarray
        From 0 to 1, in the order above.
    pose : tuple of a (3,) and a (3, 3) ndarray, or None
        The point between the eyes, and the rotation whose columns point out of the face, to its left and up.
        None unless the nose and an eye corner are seen; without the networks, the nose and both corners.

    Examples
    --------
    >>> head = Head(1, 0.99, np.array([0.0, 0.0, 0.8]), None, None, np.array([0.99, 0.0, 0.0]), None)
    >>> [name for name, point in zip(POINT_NAMES, head.points) if point is not None]
    ['nose_tip']
    """

    id: int
    confidence: float
    nose_tip: np.ndarray | None
    right_inner_eye: np.ndarray | None
    left_inner_eye: np.ndarray | None
    point_confidence: np.ndarray
    pose: tuple[np.ndarray, np.ndarray] | None

    @property
    def points(self) -> tuple[np.ndarray | None, ...]:
        """The nose tip, and the right and the left inner eye corner."""
        return self.nose_tip, self.right_inner_eye, self.left_inner_eye
