"""Model-labels photos with MediaPipe's 478-point mesh, averaged over mirrored and shifted crops."""

from __future__ import annotations

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

# Folder pattern and the number of crops that the teacher sees of each photo.
SETS = {
    'afw': ('afw/*.jpg', 6),
    'london': ('london/*_front/[!.]*.jpg', 6),
    'canada': ('london/canada/[!.]*.jpg', 6),
    'wide': ('fairface_wide/*.jpg', 6),
    'congress': ('congress/*.jpg', 6),
    'tight': ('fairface/train/*.jpg', 2),
    # Those of the tight crops that were missed, mostly profiles, tried again from farther off on black.
    'hard': ('', 4),
}
_VIEW = 288
_FOREHEAD, _CHIN, _RIGHT_EYE, _LEFT_EYE = 10, 152, 33, 263


def read_points(path: Path) -> np.ndarray:
    """Return the (68, 2) zero-based pixels of a 300-W ``.pts`` file."""
    rows = [line.split() for line in path.read_text().splitlines()]
    return np.array([row for row in rows if len(row) == 2 and ':' not in row[0]], float) - 1


def _view(centre: np.ndarray, side: float, roll: float, mirrored: bool) -> np.ndarray:
    """Return the (2, 3) map from the pixels of a square view to those of the photo."""
    cos, sin = np.cos(roll), np.sin(roll)
    linear = np.array([[cos, -sin], [sin, cos]]) * side / _VIEW * [-1 if mirrored else 1, 1]
    return np.c_[linear, centre - linear @ np.full(2, (_VIEW - 1) / 2)]


def _look(network: object, photo: np.ndarray, view: np.ndarray, border: int) -> np.ndarray:
    """Return the (478, 3) mesh in the photo's pixels, or NaN where the teacher sees no face."""
    step = np.hypot(*view[:, 0])
    if step > 1.5:
        photo = cv2.blur(photo, (int(step / 2) * 2 + 1,) * 2)
    crop = cv2.warpAffine(photo, view, (_VIEW, _VIEW), borderMode=border, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    found = network.process(crop).multi_face_landmarks  # type: ignore[attr-defined]
    if not found:
        return np.full((478, 3), np.nan)
    mesh = np.array([(p.x, p.y, p.z) for p in found[0].landmark]) * _VIEW
    return np.c_[(mesh[:, :2] - 0.5) @ view[:, :2].T + view[:, 2], mesh[:, 2] * step]


def _label(job: tuple[list[Path], int, bool]) -> np.ndarray:
    """Return (photos, 1 + views, 478, 3) meshes; the odd views are numbered as if mirrored."""
    from mediapipe.python.solutions.face_mesh import FaceMesh

    paths, views, again = job
    border = cv2.BORDER_CONSTANT if again else cv2.BORDER_REPLICATE
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    meshes = np.full((len(paths), 1 + views, 478, 3), np.nan, np.float32)
    # Every view puts its face in the same place, so the tracker's region fits from photo to photo.
    with FaceMesh(True, refine_landmarks=True) as finder, FaceMesh(refine_landmarks=True) as tracker:
        for path, out in zip(paths, meshes):
            photo = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
            low, high = np.zeros(2), np.array(photo.shape[1::-1], float)
            margin = (2.0 if again else 1.5) if high.max() <= 224 else 1.0
            if path.with_suffix('.pts').exists():
                points = read_points(path.with_suffix('.pts'))
                low, high, margin = points.min(0), points.max(0), 2.0
            out[0] = _look(finder, photo, _view((low + high) / 2, (high - low).max() * margin, 0, False), border)
            if np.isnan(out[0, 0, 0]):
                continue
            flat = out[0, :, :2]
            across, size = flat[_LEFT_EYE] - flat[_RIGHT_EYE], np.linalg.norm(flat[_CHIN] - flat[_FOREHEAD])
            for k in range(1, 1 + views):
                centre = (flat.min(0) + flat.max(0)) / 2 + rng.normal(0, 0.01 * size, 2)
                view = _view(centre, 1.7 * size, np.arctan2(across[1], across[0]), k % 2 == 1)
                out[k] = _look(tracker, photo, view, border)
    return meshes


def mirror_order(plain: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Return each vertex's twin on the other side, from (n, 478, 3) meshes of the same faces."""
    a, b = (np.nanmedian(m - m.mean(1, keepdims=True), 0) for m in (plain, mirrored))
    return linear_sum_assignment(((a[:, None] - b[None]) ** 2).sum(-1))[1]


def label_all(data: Path, work: Path) -> None:
    """Write ``mesh_<set>.npz`` for each set: names, mean meshes, and how far the views disagree."""
    with ProcessPoolExecutor(2) as pool:

        def run(name: str) -> tuple[list[Path], np.ndarray]:
            again = name == 'hard'
            paths = (
                [data / file for file in np.load(work / 'mesh_tight.npz')['missed']]
                if again
                else sorted(data.glob(SETS[name][0]))
            )
            size = min(1000, (len(paths) + 1) // 2)
            jobs = [(paths[i : i + size], SETS[name][1], again) for i in range(0, len(paths), size)]
            return paths, np.concatenate(list(pool.map(_label, jobs)))

        london = run('london')[1]
        twin = mirror_order(london[:, 2], london[:, 1])
        for name in SETS:
            if (work / f'mesh_{name}.npz').exists():
                continue
            paths, meshes = run(name)
            meshes[:, 1::2] = meshes[:, 1::2][:, :, twin]
            keep = np.isfinite(meshes[:, :3, 0, 0]).all(1)
            meshes = meshes[keep]
            mesh = (np.nanmean(meshes[:, 1::2], 1) + np.nanmean(meshes[:, 0::2], 1)) / 2
            size = np.linalg.norm(mesh[:, _CHIN] - mesh[:, _FOREHEAD], axis=1)
            doubt = np.nanmean(np.linalg.norm((meshes - mesh[:, None])[..., :2], axis=-1), (1, 2)) / size
            names = np.array([str(path.relative_to(data)) for path in paths])
            np.savez(
                work / f'mesh_{name}.npz', names=names[keep], mesh=mesh, doubt=doubt, twin=twin, missed=names[~keep]
            )
            print(f'{name}: {keep.sum()} of {len(paths)} labelled', flush=True)
