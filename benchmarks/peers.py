"""The peers, each as a function from a BGR still to the faces that it finds.

Their results are kept on disk, and a peer is imported only when one is missing.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from benchmarks import datasets
from benchmarks.cache import digest, remembered
from benchmarks.found import Finder, Found, box_size, eye_distance
from training.places import place

_OVAL = [
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
]  # fmt: skip
_MESH_PARTS = {
    'outline': _OVAL,
    'right_brow': [70, 63, 105, 66, 107, 55, 65, 52, 53, 46],
    'left_brow': [300, 293, 334, 296, 336, 285, 295, 282, 283, 276],
    'right_eye': [33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7],
    'left_eye': [263, 466, 388, 387, 386, 385, 384, 398, 362, 382, 381, 380, 374, 373, 390, 249],
    'nose': [168, 417, 465, 412, 399, 420, 429, 358, 327, 326, 2, 97, 98, 129, 209, 198, 174, 188, 245, 193],
    'mouth': [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146],
}
_NOSE_TIP, _RIGHT_CORNER, _LEFT_CORNER, _PUPILS = 1, 33, 263, [468, 473]
_FACES_IN_A_STILL = 4


class Mesh(NamedTuple):
    """One face from MediaPipe."""

    vertices: np.ndarray  #: (478, 3) pixels, z away from the camera
    blendshapes: dict[str, float]


def _rgb(bgr: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def _vertices(landmarks: Iterable[Any], bgr: np.ndarray) -> np.ndarray:
    height, width = bgr.shape[:2]
    return (np.array([(p.x, p.y, p.z) for p in landmarks]) * [width, height, width] - 0.5).astype(np.float32)


def open_face_mesh(**options: Any) -> Any:
    """Return MediaPipe's own ``FaceMesh``; by default for video, in its faster mode."""
    from mediapipe.python.solutions.face_mesh import FaceMesh

    return FaceMesh(**options)


def _landmarker_file(data: Path) -> Path:
    return datasets.files(data, 'teachers/face_landmarker.task')[0]


def open_landmarker(data: Path, video: bool) -> Any:
    """Return MediaPipe's own ``FaceLandmarker``, with all its outputs."""
    from mediapipe.tasks.python import BaseOptions, vision

    return vision.FaceLandmarker.create_from_options(
        vision.FaceLandmarkerOptions(
            BaseOptions(str(_landmarker_file(data))),
            vision.RunningMode.VIDEO if video else vision.RunningMode.IMAGE,
            num_faces=1 if video else _FACES_IN_A_STILL,
            output_face_blendshapes=True,
            output_facial_transformation_matrixes=True,
        )
    )


def landmarker_image(bgr: np.ndarray) -> Any:
    """Return a picture as the Landmarker takes it."""
    import mediapipe

    return mediapipe.Image(mediapipe.ImageFormat.SRGB, _rgb(bgr))


def _face_mesh_faces(network: Any, bgr: np.ndarray) -> list[Mesh]:
    return [Mesh(_vertices(face.landmark, bgr), {}) for face in network.process(_rgb(bgr)).multi_face_landmarks or []]


def _landmarker_faces(result: Any, bgr: np.ndarray) -> list[Mesh]:
    return [
        Mesh(_vertices(points, bgr), {shape.category_name: shape.score for shape in shapes})
        for points, shapes in zip(result.face_landmarks, result.face_blendshapes)
    ]


class MeshFinder:
    """Face Mesh in its more exact mode, or the Face Landmarker. Calling it finds the faces of a still."""

    def __init__(self, data: Path, tasks: bool) -> None:
        self._data, self._tasks, self._network = data, tasks, None
        self._name = f'mediapipe {version("mediapipe")} {digest(_landmarker_file(data)) if tasks else "refined mesh"}'
        self._places = self._settle_places()

    def __call__(self, bgr: np.ndarray) -> list[Found]:
        """Return the faces of a still."""
        return [self._found(mesh) for mesh in self._meshes(bgr)]

    def in_3d(self, bgr: np.ndarray) -> list[np.ndarray]:
        """Return the (68, 3) landmarks of a still's faces, in the same order."""
        return [self._places @ mesh.vertices for mesh in self._meshes(bgr)]

    def follow(self, frames: list[np.ndarray], rate: float) -> list[list[Found]]:
        """Return the one face of each frame of a video. The Landmarker smooths it; Face Mesh does not."""

        def run(video: np.ndarray) -> list[list[Mesh]]:
            if not self._tasks:
                with open_face_mesh(refine_landmarks=True) as network:
                    return [_face_mesh_faces(network, frame) for frame in video]
            with open_landmarker(self._data, video=True) as network:
                return [
                    _landmarker_faces(network.detect_for_video(landmarker_image(frame), round(1000 * k / rate)), frame)
                    for k, frame in enumerate(video)
                ]

        video = remembered(f'{self._name} at {rate} fps', run, np.array(frames))
        return [[self._found(mesh) for mesh in meshes] for meshes in video]

    def _meshes(self, bgr: np.ndarray) -> list[Mesh]:
        return remembered(self._name, self._run, bgr)

    def _run(self, bgr: np.ndarray) -> list[Mesh]:
        if self._tasks:
            self._network = self._network or open_landmarker(self._data, video=False)
            return _landmarker_faces(self._network.detect(landmarker_image(bgr)), bgr)
        self._network = self._network or open_face_mesh(
            static_image_mode=True, max_num_faces=_FACES_IN_A_STILL, refine_landmarks=True
        )
        return _face_mesh_faces(self._network, bgr)

    def _settle_places(self) -> np.ndarray:
        """Return the (68, 478) weights of one fixed place a landmark on the mesh, settled on AFW as ours are."""

        def settle(_: np.ndarray) -> np.ndarray:
            pairs = [
                (mesh.vertices, points)
                for crop, points in datasets.labelled_crops(self._data, 'afw')
                for mesh in self._meshes(crop)
                if np.linalg.norm(mesh.vertices[_NOSE_TIP, :2] - points[30]) < 20
            ]
            meshes, marks = map(np.array, zip(*pairs))
            return np.array([place(meshes, marks[:, k])[0] for k in range(68)])

        labels = np.array([datasets.read_points(path) for path in datasets.files(self._data, 'afw/*.pts')])
        return remembered(f'{self._name} places', settle, labels)

    def _found(self, mesh: Mesh) -> Found:
        flat, across = mesh.vertices[:, :2].astype(float), mesh.vertices[_LEFT_CORNER] - mesh.vertices[_RIGHT_CORNER]
        return Found.at(
            self._places @ flat,
            pupils=flat[_PUPILS],
            polygons={name: flat[rows] for name, rows in _MESH_PARTS.items()},
            mesh_yaw=float(np.degrees(np.arcsin(across[2] / np.linalg.norm(across)))),
            blendshapes=mesh.blendshapes,
        )


@cache
def face_mesh(data: Path) -> MeshFinder:
    """Return MediaPipe Face Mesh, in its more exact mode."""
    return MeshFinder(data, tasks=False)


@cache
def landmarker(data: Path) -> MeshFinder:
    """Return MediaPipe's Face Landmarker, which adds 52 blendshapes."""
    return MeshFinder(data, tasks=True)


@cache
def _full_range_network() -> Any:
    from mediapipe.python.solutions.face_detection import FaceDetection

    return FaceDetection(model_selection=1)


@cache
def full_range() -> Finder:
    """Return MediaPipe's full-range detector, which gives boxes."""

    def run(bgr: np.ndarray) -> list[tuple[np.ndarray, float]]:
        faces, pixels = [], np.array(bgr.shape[1::-1])
        for face in _full_range_network().process(_rgb(bgr)).detections or []:
            box, eyes_nose_mouth = face.location_data.relative_bounding_box, face.location_data.relative_keypoints[:4]
            centre = np.mean([(point.x, point.y) for point in eyes_nose_mouth], 0) * pixels
            faces.append((centre, float(np.sqrt(box.width * box.height * pixels.prod()))))
        return faces

    name = f'mediapipe {version("mediapipe")} full range'
    return lambda bgr: [Found(*face) for face in remembered(name, run, bgr)]


@cache
def yunet(data: Path) -> Finder:
    """Return YuNet at the picture's own size with a threshold of 0.8, which gives boxes."""
    model = datasets.files(data, 'peers/yunet_s_640_640.onnx')[0]
    network = cv2.FaceDetectorYN.create(str(model), '', (640, 640), 0.8)

    def run(bgr: np.ndarray) -> np.ndarray:
        network.setInputSize(bgr.shape[1::-1])
        rows = network.detect(bgr)[1]
        return np.zeros((0, 15)) if rows is None else rows

    name = f'YuNet {digest(model)} on OpenCV {cv2.__version__}'
    return lambda bgr: [
        Found(row[4:14].reshape(5, 2).mean(0), box_size(np.array([(0, 0), row[2:4]])))
        for row in remembered(name, run, bgr)
    ]


@cache
def _dlib_models() -> tuple[Any, Any]:
    import dlib

    # Importing the package of models would need pkg_resources, which setuptools has dropped.
    file = distribution('face_recognition_models').locate_file(
        'face_recognition_models/models/shape_predictor_68_face_landmarks.dat'
    )
    return dlib.get_frontal_face_detector(), dlib.shape_predictor(str(file))


def dlib_points(bgr: np.ndarray, upsample: int = 0) -> list[np.ndarray]:
    """Run dlib's HOG detector and its predictor, and return each face's (68, 2) points."""
    (detector, predictor), grey = _dlib_models(), cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    return [np.array([(p.x, p.y) for p in predictor(grey, box).parts()], float) for box in detector(grey, upsample)]


def _dlib_parts(points: np.ndarray) -> dict[str, np.ndarray]:
    # Its brows are lines, so they get a usual thickness.
    thick = np.array([0, 0.09 * eye_distance(points)])
    return {
        'right_brow': np.r_[points[17:22] - thick / 4, points[21:16:-1] + thick * 3 / 4],
        'left_brow': np.r_[points[22:27] - thick / 4, points[26:21:-1] + thick * 3 / 4],
        'right_eye': points[36:42],
        'left_eye': points[42:48],
        'mouth': points[48:60],
        'nose': np.r_[(2 * points[27] + points[[39, 42]]) / 3, points[35:30:-1]],
    }


@cache
def dlib_68(upsample: int = 0) -> Finder:
    """Return dlib. Its docs advise one upsample for faces under 80 px."""
    name = f'dlib {version("dlib-bin")} {version("face_recognition_models")} upsampled {upsample}'
    return lambda bgr: [
        Found.at(points, polygons=_dlib_parts(points))
        for points in remembered(name, lambda picture: dlib_points(picture, upsample), bgr)
    ]
