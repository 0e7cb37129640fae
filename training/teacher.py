"""Model-labels photos: a mesh and blendshapes by MediaPipe's Face Landmarker, and gaze by Intel's model."""

from __future__ import annotations

import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from face_rw.core import scheme

#: Each set's files, and the number of crops that the teacher sees of each photo, every second one mirrored.
SETS = {
    'london': ('london_views/*/[!.]*.jpg', 6),
    'afw': ('afw/*.jpg', 6),
    'canada': ('london/canada/[!.]*.jpg', 6),
    'wide': ('fairface_wide/*.jpg', 6),
    'congress': ('congress/*.jpg', 6),
    'tight': ('fairface/train/*.jpg', 2),
}
#: The teacher's blendshapes, in its order.
BLENDSHAPES = 'neutral', *scheme.BLENDSHAPES
FOREHEAD = 10
CHIN = 152
RIGHT_EYE = (33, 133)
LEFT_EYE = (263, 362)
# The sides in pixels of the mesh's and the gaze model's inputs, and their margins, as their makers give them.
_VIEW = 256
_VIEW_MARGIN = 1.5
_EYE_VIEW = 60
_EYE_MARGIN = 1.8
_RECORD = np.dtype([('mesh', 'f4', (478, 3)), ('presence', 'f4'), ('blendshapes', 'f4', 52), ('gaze', 'f4', 3)])


def read_points(path: Path) -> np.ndarray:
    """Return the (68, 2) zero-based pixels of a 300-W ``.pts`` file."""
    rows = [line.split() for line in path.read_text().splitlines()]
    return np.array([row for row in rows if len(row) == 2 and ':' not in row[0]], float) - 1


def upright_view(photo: np.ndarray, centre: np.ndarray, across: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a square view whose rows run along ``across``, and the (2, 3) map from its pixels to the photo's."""
    linear = np.array([[across[0], -across[1]], [across[1], across[0]]]) / side
    view = np.c_[linear, centre - linear @ np.full(2, (side - 1) / 2)]
    if (step := np.hypot(*across) / side) > 2:
        photo = cv2.blur(photo, (int(step / 2) * 2 + 1,) * 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(photo, view, (side, side), borderMode=cv2.BORDER_REPLICATE, flags=flags), view


class Teachers:
    """The teachers' networks, run directly so that we choose their crops: their own detector misses turned faces."""

    def __init__(self, data: Path, work: Path) -> None:
        import openvino
        from mediapipe.python.solutions import face_detection, face_mesh

        def load(path: Path) -> Any:
            settings = {'INFERENCE_NUM_THREADS': 1, 'INFERENCE_PRECISION_HINT': 'f32', 'ENABLE_CPU_PINNING': False}
            return openvino.Core().compile_model(path, 'CPU', settings)

        self._mesh, self._blend = (load(work / f'face_{name}.tflite') for name in ('landmarks_detector', 'blendshapes'))
        self._gaze = load(data / 'teachers/gaze-estimation-adas-0002.xml')
        self._head = load(data / 'teachers/head-pose-estimation-adas-0001.xml')
        self._detector = face_detection.FaceDetection(0.3, model_selection=1)
        # The blendshapes are read from the contours, the line of the nose and the irises.
        self._subset = sorted({*np.ravel(list(face_mesh.FACEMESH_CONTOURS)), 1, 4, 5, 6, 8, 168, 195, 197})
        self._subset += range(468, 478)

    def first_window(self, path: Path, photo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and the side of a view that holds the photo's main face."""
        size = np.array(photo.shape[1::-1], float)
        if path.with_suffix('.pts').exists():
            points = read_points(path.with_suffix('.pts'))
            return (points.min(0) + points.max(0)) / 2, np.array([1.7 * np.ptp(points, axis=0).max(), 0])
        if 'fairface' in path.parts[-3] + path.parts[-2]:
            return size * (0.5, 0.48), np.array([size[0] * (1.3 if size[0] <= 224 else 0.56), 0])
        found = self._detector.process(photo[..., ::-1].copy()).detections
        if not found:
            return size / 2, np.array([0.65 * size[0], 0])
        box = found[0].location_data.relative_bounding_box
        return size * (box.xmin + box.width / 2, box.ymin + box.height / 2), np.array([1.6 * box.width * size[0], 0])

    def mesh(self, photo: np.ndarray, centre: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the (478, 3) mesh in the photo's pixels, and the logit that there is a face."""
        crop, view = upright_view(photo, centre, across, _VIEW)
        out = self._mesh(crop[None, ..., ::-1] * np.float32(1 / 255))
        mesh = out[0].reshape(478, 3)
        depth = mesh[:, 2] * np.hypot(*across) / _VIEW
        return np.c_[(mesh[:, :2] - 0.5) @ view[:, :2].T + view[:, 2], depth], out[1].item()

    def blendshapes(self, mesh: np.ndarray) -> np.ndarray:
        """Return the weights of ``BLENDSHAPES``."""
        return self._blend(mesh[None, self._subset, :2].astype(np.float32))[0]

    def gaze(self, photo: np.ndarray, mesh: np.ndarray) -> np.ndarray:
        """Return the unit gaze in the photo's optical frame."""

        def view(centre: np.ndarray, across: np.ndarray) -> np.ndarray:
            return upright_view(photo, centre, across, _EYE_VIEW)[0].transpose(2, 0, 1)[None].astype(np.float32)

        centre, across = mesh_window(mesh)
        level = across / np.hypot(*across)
        head = self._head(view(centre, across / _VIEW_MARGIN * 1.15))
        corners = mesh[[RIGHT_EYE, LEFT_EYE], :2]
        width = np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1).max()
        # The model's "left" is the image's. Its x is to the image's right, y up, and z away from the camera.
        eyes = [view(eye.mean(0), level * width * _EYE_MARGIN) for eye in corners]
        angles = np.array([[head['angle_y_fc'].item(), head['angle_p_fc'].item(), 0]], np.float32)
        x, y, z = self._gaze([*eyes, angles])[0][0]
        return np.array([level[0] * x + level[1] * y, level[1] * x - level[0] * y, z]) / np.linalg.norm([x, y, z])


def mesh_window(mesh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the side of the upright view of a mesh."""
    flat = mesh[:, :2] @ [1, 1j]
    turn = flat[LEFT_EYE[0]] - flat[RIGHT_EYE[0]] - 0.5j * (flat[CHIN] - flat[FOREHEAD])
    turn /= abs(turn)
    level = flat / turn
    low, high = complex(level.real.min(), level.imag.min()), complex(level.real.max(), level.imag.max())
    centre, across = (low + high) / 2 * turn, max((high - low).real, (high - low).imag) * _VIEW_MARGIN * turn
    return np.array([centre.real, centre.imag]), np.array([across.real, across.imag])


def _label(job: tuple[Path, Path, list[Path], int]) -> np.ndarray:
    """Return (photos, views) records. The odd views are those of the mirrored photo, in its own pixels less x = 0."""
    data, work, paths, views = job
    cv2.setNumThreads(1)
    rng, teachers = np.random.default_rng(0), Teachers(data, work)
    records = np.zeros((len(paths), views), _RECORD)
    for path, row in zip(paths, records):
        photo = cv2.imread(str(path))
        mesh, last = teachers.mesh(photo, *teachers.first_window(path, photo))[0], photo.shape[1] - 1
        for k in range(views):
            centre, across = mesh_window(mesh)
            centre += rng.normal(0, 0.005 * np.hypot(*across), 2)
            seen = cv2.flip(photo, 1) if k % 2 else photo
            if k % 2:
                centre, across = np.array([last - centre[0], centre[1]]), across * [1, -1]
            found, presence = teachers.mesh(seen, centre, across)
            mesh = mesh if k % 2 else found
            row[k] = found - [last * (k % 2), 0, 0], presence, teachers.blendshapes(found), teachers.gaze(seen, found)
    return records


def _mirror_order(plain: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Return each vertex's twin on the other side, from (n, 478, 3) meshes of the same faces."""
    a, b = (np.median(m - m.mean(1, keepdims=True), 0) for m in (plain, mirrored))
    return linear_sum_assignment(((a[:, None] - b[None]) ** 2).sum(-1))[1]


def label_all(data: Path, work: Path) -> None:
    """Write ``mesh_<set>.npz`` for each set: the views' means, and how far they disagree."""
    with zipfile.ZipFile(data / 'teachers/face_landmarker.task') as task:
        task.extractall(work)
    # Mirroring swaps each left blendshape with its right.
    swapped = [0, *(1 + scheme.BLENDSHAPE_MIRROR)]
    with ProcessPoolExecutor(2) as pool:
        for name, (pattern, views) in SETS.items():
            if (work / f'mesh_{name}.npz').exists():
                continue
            paths = sorted(data.glob(pattern))
            size = min(2000, (len(paths) + 1) // 2)
            jobs = [(data, work, paths[i : i + size], views) for i in range(0, len(paths), size)]
            records = np.concatenate(list(pool.map(_label, jobs)))
            meshes, blendshapes, gaze = records['mesh'], records['blendshapes'], records['gaze']
            meshes[:, 1::2, :, 0] *= -1
            gaze[:, 1::2, 0] *= -1
            front = ['front' in path.parent.name for path in paths]
            twin = _mirror_order(*meshes[front, :2].swapaxes(0, 1)) if any(front) else np.load(work / 'twin.npy')
            np.save(work / 'twin.npy', twin)
            meshes[:, 1::2], blendshapes[:, 1::2] = meshes[:, 1::2][:, :, twin], blendshapes[:, 1::2][:, :, swapped]
            mesh = meshes.mean(1)
            height = np.linalg.norm(mesh[:, CHIN] - mesh[:, FOREHEAD], axis=1)
            np.savez(
                work / f'mesh_{name}.npz',
                names=[str(path.relative_to(data)) for path in paths],
                mesh=mesh,
                disagreement=np.linalg.norm((meshes - mesh[:, None])[..., :2], axis=-1).mean((1, 2)) / height,
                presence=records['presence'].min(1),
                blendshapes=blendshapes.mean(1),
                gaze=gaze.mean(1),
                gaze_disagreement=np.linalg.norm(gaze - gaze.mean(1, keepdims=True), axis=-1).mean(1),
            )
            print(f'{name}: {len(paths)} labelled', flush=True)
