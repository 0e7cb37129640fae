"""Scripted videos of a head: a real face's picture on a smooth surface, turned in 3D and made to blink."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.transform import Rotation

import face_rw
from face_rw.shape import head_pose

#: GRID clips whose first blink is whole and stands alone.
CAST = 'brbk7n', 'lbax4n', 'pwij3p'
# Frames of a blink before and after the lids are lowest.
_CLOSING, _OPENING = 3, 6
# Pixels between the nodes at which the warp is worked out, and metres from between the eyes back to the neck's pivot.
_GRID, _PIVOT = 6, 0.07
_NOISE = 3


class Act(NamedTuple):
    """Something that a head does, followed by a rest."""

    kind: str  #: 'blinks', 'nods' or 'shakes'; or 'yaw' or 'pitch', for a single turn that is then held
    seconds: float  #: of one cycle
    degrees: float = 0.0
    cycles: int = 1
    rest: float = 0.8


SCRIPTS = {
    'gestures': [
        Act('blinks', 0.36, rest=0.43),
        Act('nods', 0.5, 8, 2),
        Act('blinks', 0.25, rest=0.02),
        Act('shakes', 0.4, 7, 3, 0.3),
        Act('blinks', 0.5, rest=0.1),
        Act('nods', 0.75, 20),
        Act('blinks', 0.3, rest=0.06),
        Act('shakes', 0.75, 18, 2, 0.3),
        Act('nods', 0.4, 12, 2, 0.4),
    ],
    'none': [
        Act('yaw', 1.0, 0),
        Act('yaw', 0.4, 22),
        Act('yaw', 0.9, -22, rest=0.2),
        Act('pitch', 0.4, 15, rest=1.0),
        Act('pitch', 0.4, -15),
    ],
}


def between(frames: Sequence[np.ndarray], place: float) -> np.ndarray:
    """Return the blend of the two frames on either side of a place."""
    before = min(int(place), len(frames) - 2)
    return cv2.addWeighted(frames[before], 1 + before - place, frames[before + 1], place - before, 0)


def retimed(frames: Sequence[np.ndarray], rate: float, new_rate: float) -> Iterator[np.ndarray]:
    """Yield a clip at another rate: a slower one by dropping frames, a faster one by blending them."""
    for place in np.arange(0, len(frames) - 1 + 1e-6, rate / new_rate):
        yield frames[int(place + 0.5)] if new_rate <= rate else between(frames, place)


def _state(acts: Sequence[Act], time: float) -> tuple[float, float, float]:
    """Return the yaw and pitch in degrees, and how far a blink has come from 0 to 1."""
    state = {'yaw': 0.0, 'pitch': 0.0, 'blinks': 0.0}
    for act in acts:
        phase = min(max(time / act.seconds, 0), act.cycles)
        if act.kind == 'blinks':
            state['blinks'] += phase % 1
        elif act.kind == 'nods':
            state['pitch'] += act.degrees * np.sin(np.pi * phase) ** 2
        elif act.kind == 'shakes':
            state['yaw'] += act.degrees * np.sin(2 * np.pi * phase)
        else:
            state[act.kind] += act.degrees * np.sin(np.pi * phase / 2) ** 2
        time -= act.seconds * act.cycles + act.rest
    return state['yaw'], state['pitch'], state['blinks']


class Puppet:
    """A head made from a clip and the frame at which its lids are lowest in a blink."""

    def __init__(self, frames: list[np.ndarray], shut: int) -> None:
        still = frames[shut - _CLOSING]
        face = face_rw.extract_faces(still)[0]
        pose, self._size = head_pose(face), still.shape[1::-1]
        eyes = cv2.fillConvexPoly(
            np.zeros(still.shape[:2], np.float32), cv2.convexHull(np.int32(face.landmarks[36:48])), 1
        )
        eyes = cv2.GaussianBlur(cv2.dilate(eyes, np.ones((15, 15))), (0, 0), 3)
        blink = frames[shut - _CLOSING + 1 : shut + _OPENING]
        self._blink = [still, *(cv2.blendLinear(frame, still, eyes, 1 - eyes) for frame in blink), still]
        axes = [(np.arange(side // _GRID) + 0.5) * side / (side // _GRID) - 0.5 for side in self._size]
        self._pivot, self._nodes = pose.origin, np.stack(np.meshgrid(*axes), -1)
        surface = RBFInterpolator(face.landmarks, pose.scale * (pose.depths - _PIVOT), kernel='linear', smoothing=3)
        self._depths = np.minimum(surface(self._nodes.reshape(-1, 2)), 0).reshape(self._nodes.shape[:2])

    def _sources(self, yaw: float, pitch: float) -> np.ndarray:
        """Return the (height, width, 2) pixels of the picture that a turned head shows at each pixel."""
        turn = Rotation.from_euler('xy', [pitch, -yaw], degrees=True).as_matrix()
        back, sources = np.linalg.inv(turn[:2, :2]).T, self._nodes
        for _ in range(6):
            at = np.float32((sources + 0.5) / _GRID - 0.5)
            depths = cv2.remap(self._depths, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            sources = (self._nodes - self._pivot - depths[..., None] * turn[:2, 2]) @ back + self._pivot
        return cv2.resize(np.float32(sources), self._size)

    def play(self, acts: Sequence[Act], rate: float) -> Iterator[np.ndarray]:
        """Yield the frames of a script, which starts after half a second."""
        noise = np.random.default_rng(0).normal(0, _NOISE, (31, *self._blink[0].shape)).round().astype(np.int16)
        for k, time in enumerate(np.arange(-0.5, sum(act.seconds * act.cycles + act.rest for act in acts), 1 / rate)):
            yaw, pitch, blink = _state(acts, time)
            picture = between(self._blink, blink * (len(self._blink) - 1))
            frame = cv2.remap(
                picture, self._sources(yaw, pitch), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
            yield cv2.add(frame, noise[k % len(noise)], dtype=cv2.CV_8U)
