"""What the depth side knows of a face that the colour camera sees."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core import scheme

#: The values of ``depth_source``: an average head and a 60° field of view; an average head and a calibration;
#: the range of a real head, as depth measured it.
ASSUMED, CALIBRATED, MEASURED = range(3)
#: The landmark between the eyes, to which a face's distance is taken.
SELLION = 27
#: The landmarks that a ``Head``'s three points are.
HEAD_LANDMARKS = scheme.NOSE_TIP, scheme.RIGHT_INNER_EYE, scheme.LEFT_INNER_EYE


class Sighting(NamedTuple):
    """A face's landmarks in space, as the ``landmarks`` table has them."""

    id: int
    points: np.ndarray  #: (68, 3) metres in the colour camera's optical frame
    confidence: np.ndarray  #: (68,)
    depth_source: int


def sightings_of(rows: np.ndarray) -> list[Sighting]:
    """Return the faces of a ``landmarks`` table's rows. One without all its landmarks before the camera is left out."""
    sightings = []
    for face_id in dict.fromkeys(rows['face_id'].tolist()):
        own = rows[rows['face_id'] == face_id]
        points = np.column_stack([own['x'], own['y'], own['z']]).astype(float)
        if np.array_equal(own['index'], range(scheme.POINTS)) and np.isfinite(points).all() and points[:, 2].min() > 0:
            sightings.append(Sighting(face_id, points, own['confidence'].astype(float), int(own['depth_source'][0])))
    return sightings
