"""Rotations as ROS gives them, and as a head's angles."""

from __future__ import annotations

import math

import numpy as np

from face_rw.jit import kernel

#: Down, in an optical frame.
DOWN = np.array([0.0, 1.0, 0.0])
# Euler's pitch and roll are one and the same turn at a full profile. So pitch gives way there to the head's tilt toward
# the camera, by this power of the yaw's sine: 3 % of the way at 60°, and half at 76°.
_PROFILE_POWER = 24


@kernel
def look_at(target: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the (3, 3) rotation into the optical frame of a camera at the origin that looks at a (3,) point.

    Its rows are that camera's right, down and forward. The second is as near to the (3,) ``down`` as it can be.
    """
    frame = np.empty((3, 3))
    distance = np.sqrt(target[0] ** 2 + target[1] ** 2 + target[2] ** 2)
    along = (down[0] * target[0] + down[1] * target[1] + down[2] * target[2]) / distance
    for i in range(3):
        frame[2, i] = target[i] / distance
        frame[1, i] = down[i] - along * frame[2, i]
    length = np.sqrt(frame[1, 0] ** 2 + frame[1, 1] ** 2 + frame[1, 2] ** 2) + 1e-12
    for i in range(3):
        frame[1, i] /= length
    for i in range(3):
        frame[0, i] = frame[1, (i + 1) % 3] * frame[2, (i + 2) % 3] - frame[1, (i + 2) % 3] * frame[2, (i + 1) % 3]
    return frame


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


def angles_of(rotation: np.ndarray) -> tuple[float, float, float]:
    """Return a head's yaw, pitch and roll in radians, given its (3, 3) rotation from facing the camera upright.

    They are positive to the subject's left, down, and with the crown to their right. Roll comes last, as the turn of
    the picture, so that a tilted camera changes nothing else. Yaw is the arcsine of the depth of the line from ear
    to ear, and runs on past a profile. All three are continuous there, where a nod reads as roll.
    """
    return _angles(np.array(rotation, float, order='C'))  # type: ignore[no-any-return]


@kernel
def _angles(rotation: np.ndarray) -> tuple[float, float, float]:
    xy, xz, yy, yz = rotation[0, 1], rotation[0, 2], rotation[1, 1], rotation[1, 2]
    zx, zy, zz = rotation[2, 0], rotation[2, 1], rotation[2, 2]
    past_profile = math.atan2(max(-zz, 0.0), abs(zx))
    yaw = math.copysign(math.asin(min(abs(zx), 1.0)) + 2 * past_profile, zx)
    profile = math.sin(math.atan2(zx, zz)) ** _PROFILE_POWER
    pitch = math.atan2(zy, math.sqrt(zz * zz + profile * zx * zx))
    undone = pitch * math.copysign(1 - profile, zz)
    cos, sin = math.cos(undone), math.sin(undone)
    return yaw, pitch, math.atan2(xy * cos - xz * sin, yy * cos - yz * sin)
