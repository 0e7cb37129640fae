"""face_rw, MediaPipe and dlib behind one interface."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import dlib
import face_recognition_models
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

import face_rw
from benchmarks.datasets import labelled_crops
from training.places import place

_MESH_PARTS = {
    'right_brow': [70, 63, 105, 66, 107, 55, 65, 52, 53, 46],
    'left_brow': [300, 293, 334, 296, 336, 285, 295, 282, 283, 276],
    'right_eye': [33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7],
    'left_eye': [263, 466, 388, 387, 386, 385, 384, 398, 362, 382, 381, 380, 374, 373, 390, 249],
    'nose': [168, 417, 465, 412, 399, 420, 429, 358, 327, 326, 2, 97, 98, 129, 209, 198, 174, 188, 245, 193],
    'mouth': [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146],
}


class Found(NamedTuple):
    """A face's (68, 2) landmarks and its parts' polygons."""

    landmarks: np.ndarray
    polygons: dict[str, np.ndarray]


Finder = Callable[[np.ndarray], list[Found]]


def ours(walk: bool = True) -> Finder:
    """Return face_rw for stills."""
    return lambda bgr: [
        Found(face.landmarks, {name: part.contour for name, part in face.parts.items()})
        for face in face_rw.extract_faces(bgr, walk=walk)
    ]


def meshes(network: Any, bgr: np.ndarray) -> list[np.ndarray]:
    """Return MediaPipe's (478, 3) or (468, 3) meshes in pixels."""
    height, width = bgr.shape[:2]
    found = network.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).multi_face_landmarks or []
    return [np.array([(p.x, p.y, p.z) for p in face.landmark]) * [width, height, width] - 0.5 for face in found]


@cache
def mesh_places(data: Path) -> np.ndarray:
    """Return the (68, 478) weights of one fixed place a landmark on MediaPipe's mesh, settled on AFW as ours are."""
    with FaceMesh(True, refine_landmarks=True) as network:
        pairs = [
            (mesh, points)
            for crop, points in labelled_crops(data, 'afw')
            for mesh in meshes(network, crop)
            if np.linalg.norm(mesh[1, :2] - points[30]) < 20
        ]
    found, marks = map(np.array, zip(*pairs))
    return np.array([place(found, marks[:, k]) for k in range(68)])


def mediapipe(data: Path, still: bool = True, refine: bool = True) -> Finder:
    """Return MediaPipe Face Mesh; by default in its more exact mode."""
    network, places = FaceMesh(still, max_num_faces=4 if still else 1, refine_landmarks=refine), mesh_places(data)
    return lambda bgr: [
        Found(places[:, : len(mesh)] @ mesh[:, :2], {name: mesh[rows, :2] for name, rows in _MESH_PARTS.items()})
        for mesh in meshes(network, bgr)
    ]


@cache
def dlib_68() -> Finder:
    """Return dlib's HOG detector, at the image's own size, and its 68 points."""
    detector = dlib.get_frontal_face_detector()
    predictor = dlib.shape_predictor(face_recognition_models.pose_predictor_model_location())

    def find(bgr: np.ndarray) -> list[Found]:
        grey, found = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), []
        for box in detector(grey, 0):
            z = np.array([(p.x, p.y) for p in predictor(grey, box).parts()], float)
            # dlib's brows are lines, so they get a usual thickness.
            thick = np.array([0, 0.09 * np.linalg.norm(z[45] - z[36])])
            found.append(
                Found(
                    z,
                    {
                        'right_brow': np.r_[z[17:22] - thick / 4, z[21:16:-1] + thick * 3 / 4],
                        'left_brow': np.r_[z[22:27] - thick / 4, z[26:21:-1] + thick * 3 / 4],
                        'right_eye': z[36:42],
                        'left_eye': z[42:48],
                        'mouth': z[48:60],
                        'nose': np.r_[[(2 * z[27] + z[39]) / 3, (2 * z[27] + z[42]) / 3], z[35:30:-1]],
                    },
                )
            )
        return found

    return find


def finders(data: Path) -> dict[str, Finder]:
    """Return the three, for stills."""
    return {'face_rw': ours(), 'MediaPipe': mediapipe(data), 'dlib': dlib_68()}


def error(found: list[Found], truth: np.ndarray) -> float:
    """Return the best face's mean point error in per cent of the outer eye-corner distance; infinity with none."""
    unit = np.linalg.norm(truth[45] - truth[36])
    return min(
        (float(100 * np.linalg.norm(face.landmarks - truth, axis=1).mean() / unit) for face in found), default=np.inf
    )
