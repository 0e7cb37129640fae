"""Rotations in the form that ROS gives them."""

from __future__ import annotations

import math

import numpy as np


def quaternion(rotation: np.ndarray) -> list[float]:
    """Return a (3, 3) rotation as x, y, z, w."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    # Each row is the quaternion times one of its components. The largest loses the fewest digits.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    row = rows[max(range(4), key=lambda k: rows[k][k])]
    length = math.hypot(*row)
    return [value / length for value in row]
