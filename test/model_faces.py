"""Faces drawn from the shipped 3D model, whose pose and expression are known."""

import numpy as np
from scipy.spatial.transform import Rotation

from face_rw import Face, Intrinsics
from face_rw.core.face import Appearance
from face_rw.core.rotations import DOWN, look_at
from face_rw.core.scheme import EXPRESSIONS, MIRROR, PART_POINTS
from face_rw.shape.pose import head_model

CAMERA = Intrinsics(1500, 1500, 300, 300)
FACING = np.eye(3)
# Metres by which each act moves points of the right side and the middle; the left side mirrors them.
ACTS = {
    'smile': {48: (-0.008, -0.007), 60: (-0.008, -0.006), 49: (-0.004, -0.004), 59: (-0.004, -0.003)},
    'frown': {48: (0, 0.005), 60: (0, 0.004), 49: (0, 0.001), 59: (0, 0.002)},
    'brows': dict.fromkeys(range(17, 22), (0, -0.008)),
    'shut': {37: (0, 0.007), 38: (0, 0.007), 40: (0, -0.001), 41: (0, -0.001)},
    'open': {**dict.fromkeys((6, 7, 8, 57, 58, 59, 66, 67), (0, 0.02)), 48: (0, 0.008), 60: (0, 0.008)},
    'pucker': {48: (0.006, 0), 60: (0.006, 0), 49: (0.003, 0), 59: (0.003, 0)},
}


def rotation_of(yaw=0, pitch=0, roll=0):
    return Rotation.from_euler('xyz', [pitch, -yaw, -roll], degrees=True).as_matrix()


def landmarks(yaw=0, pitch=0, roll=0, person=None, camera=CAMERA, ray=(0, 0, 1), **acts):
    """The pixels of a head 2 m along a ray, turned by degrees from facing the camera. ``person`` is a seed."""
    model = head_model()
    yaws = np.linspace(-90, 90, len(model.means))
    points = np.apply_along_axis(lambda values: np.interp(yaw, yaws, values), 0, model.means).T.copy()
    if person is not None:
        points += np.tensordot(np.random.default_rng(person).normal(0, 0.5, len(model.modes)), model.modes, 1).T
    for act, amount in acts.items():
        for point, (x, y) in ACTS[act].items():
            for index, sign in {point: 1, MIRROR[point]: -1}.items():
                points[index, :2] += amount * np.array([sign * x, y])
    return camera.project((points @ rotation_of(yaw, pitch, roll).T + (0, 0, 2)) @ look_at(np.array(ray, float), DOWN))


def face_at(points, hidden=(), appearance=None, face_id=1):
    confidence = np.ones(68)
    for part in hidden:
        confidence[PART_POINTS[part]] = 0
    return Face(face_id, 1.0, points, confidence, np.full((2, 2), np.nan), {}, appearance=appearance)


def appearance_of(rotation=FACING, gaze=(0, 0, -1), closure=(0, 0), **expression):
    weights = np.array([expression.get(name, 0.0) for name in EXPRESSIONS])
    return Appearance(rotation, weights, np.broadcast_to(gaze, (2, 3)).astype(float), np.array(closure, float))


def dips(time, start, period, count=1):
    return np.sin(np.pi * np.clip((time - start) / period, 0, count)) ** 2


def waves(time, start, period, count=1):
    return np.sin(2 * np.pi * np.clip((time - start) / period, 0, count))


def ramp(time, start, seconds):
    return np.clip((time - start) / seconds, 0, 1)
