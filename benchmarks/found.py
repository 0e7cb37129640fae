"""A face as face_rw or a peer found it, and how it is held against a label."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

import face_rw
from face_rw.core.face import HIDDEN

#: The brows, nose, eyes and mouth among the 68 points.
INNER = slice(17, 68)
#: A mean point error above this, in per cent of the eye-corner distance, is a failure.
FAILED = 10
#: A photo becomes video by drifting into place over this many frames, at this rate.
DRIFT_FRAMES = 8
DRIFT_RATE = 15


@dataclass(frozen=True, eq=False)
class Found:
    """One face, in pixels. What a finder does not give is None or empty."""

    centre: np.ndarray  #: (2,) the mean of its inner points
    size: float  #: the root of its box's area
    landmarks: np.ndarray | None = None  #: (68, 2)
    pupils: np.ndarray | None = None  #: (2, 2) right, left
    polygons: Mapping[str, np.ndarray] = field(default_factory=dict)  #: a peer's parts
    mesh_yaw: float | None = None  #: a peer's yaw, in degrees to the subject's left
    blendshapes: Mapping[str, float] = field(default_factory=dict)
    face: face_rw.Face | None = None  #: ours

    @classmethod
    def at(cls, landmarks: np.ndarray, **more: object) -> Found:
        """Return the face that has these (68, 2) landmarks."""
        return cls(landmarks[INNER].mean(0), box_size(landmarks), landmarks, **more)

    @property
    def yaw(self) -> float:
        """Degrees to the subject's left."""
        return float(np.degrees(face_rw.shape_features(self.face).measures['yaw'])) if self.face else self.mesh_yaw

    @property
    def confidence(self) -> np.ndarray:
        """(68,) from 0 to 1. No peer doubts a point."""
        return self.face.landmark_confidence if self.face else np.ones(68)

    def shows(self, part: str) -> bool:
        """Return whether a part is called visible. A peer calls every part so."""
        return not self.face or self.face.parts[part].confidence >= HIDDEN

    def mask(self, part: str, shape: tuple[int, ...]) -> np.ndarray:
        """Return a part's boolean (height, width) mask. A peer's is its filled polygon."""
        return (self.face.parts[part] if self.face else face_rw.Part(self.polygons[part], 1.0)).full_mask(shape)


#: Takes a BGR picture.
Finder = Callable[[np.ndarray], list[Found]]


def of_face(face: face_rw.Face) -> Found:
    """Return one of our faces as the peers' are given."""
    return Found.at(face.landmarks, pupils=face.pupils, face=face)


def ours(bgr: np.ndarray) -> list[Found]:
    """Return what face_rw finds in a still, with its defaults."""
    return [of_face(person.face) for person in face_rw.Pipeline(max_faces=100).process(bgr)]


def ours_in_video(bgr: np.ndarray) -> list[Found]:
    """Return what face_rw finds in a photo that drifts into place from the right, a pixel a frame."""
    pipeline = face_rw.Pipeline(max_faces=100)
    padded = cv2.copyMakeBorder(bgr, 0, 0, DRIFT_FRAMES - 1, 0, cv2.BORDER_REPLICATE)
    for k in range(DRIFT_FRAMES):
        people = pipeline.process(np.ascontiguousarray(padded[:, k : k + bgr.shape[1]]), k / DRIFT_RATE)
    return [of_face(person.face) for person in people]


def box_of(points: np.ndarray) -> np.ndarray:
    """Return the (2, 2) least and greatest corner round (n, 2) points."""
    return np.array([points.min(0), points.max(0)])


def box_size(points: np.ndarray) -> float:
    """Return the root of the area of the box round (n, 2) points."""
    return float(np.sqrt(np.ptp(points, axis=0).prod()))


def belongs(face: Found, box: np.ndarray) -> bool:
    """Return whether a face lies in a labelled (2, 2) box and is 0.45 to 2 times its size."""
    return bool(((box[0] <= face.centre) & (face.centre <= box[1])).all() and 0.45 <= face.size / box_size(box) <= 2)


def nearest(faces: list[Found], point: np.ndarray) -> Found | None:
    """Return the face nearest to a pixel."""
    return min(faces, key=lambda face: np.linalg.norm(face.centre - point), default=None)


def in_box(faces: list[Found], box: np.ndarray) -> Found | None:
    """Return the face that belongs to a labelled (2, 2) box."""
    return nearest([face for face in faces if belongs(face, box)], box.mean(0))


def portrait(find: Finder, photo: np.ndarray) -> Found | None:
    """Return the face nearest to a photo's middle."""
    return nearest(find(photo), np.array(photo.shape[1::-1]) / 2)


def eye_distance(landmarks: np.ndarray) -> float:
    """Return the distance between the outer eye corners."""
    return float(np.linalg.norm(landmarks[45] - landmarks[36]))


def error(faces: list[Found], truth: np.ndarray) -> float:
    """Return the best face's mean point error in per cent of the outer eye-corner distance; infinity with none."""
    gaps = (np.linalg.norm(face.landmarks - truth, axis=1).mean() for face in faces)
    return float(100 * min(gaps, default=np.inf) / eye_distance(truth))
