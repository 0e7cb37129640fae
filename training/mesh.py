"""Makes ``mesh.npz``: ICT-FaceKit's face, thinned to about a thousand of its vertices, with its modes."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter

import numpy as np
from scipy.spatial import cKDTree

from face_rw.core.rotations import DOWN, look_at
from face_rw.core.scheme import BLENDSHAPES, NOSE_BRIDGE, PART_POINTS
from face_rw.depth.raster import rasterise
from face_rw.nn.network import FORMAT_VERSION
from face_rw.shape.pose import head_model
from training.job import Job

# The kit's first vertices are its face, from the hairline to under the chin.
_FACE_VERTICES = 6706
# Its throat is cut off at a plane: this many millimetres along this direction.
_TOWARD_NECK = np.array([0, 1, 0.5])
_NECK = 137
# ``vertex_part``'s values for the eyeballs.
_EYEBALLS = 5, 6
_TO_OPTICAL = np.array([1, -1, -1])
_IDENTITY_MODES = 40
# The right half keeps this many vertices, the midline's among them. The left is its mirror image.
_HALF_VERTICES = 520
# A collapse costs the surface's quadric error, plus this times the edge's length⁴, which keeps triangles even.
_LENGTH_COST = 0.01
# In that length, how differently the edge's ends move in the blendshapes counts by this share: lids and lips stay fine.
_MOTION_SHARE = 0.5
# A collapse may turn no triangle's normal by more than the angle of this cosine.
_MIN_COSINE = 0.5
# A vertex that shows from less than this share of the directions in front is inside a nostril, a lid or the mouth.
# Those go first, whatever that does to the surface there.
_MIN_EXPOSURE = 0.2
# The jaw is opened this far for that test, so that the lips' inner edges show.
_PARTED = 0.3
# The mouth lies between these heights, in millimetres down from between the eyes.
_ABOVE_LIPS = 55
_BELOW_LIPS = 92
# No cavity reaches farther back than this many millimetres.
_CAVITY_DEPTH = 40


def _normals(corners: np.ndarray) -> np.ndarray:
    """Return the normals of (..., 3, 3) triangles, with a length of twice their area."""
    return np.cross(corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :])


def rim_edges(triangles: np.ndarray) -> np.ndarray:
    """Return the (n, 2) edges that only one triangle has, in its direction."""
    edges = np.c_[triangles.ravel(), np.roll(triangles, -1, 1).ravel()].tolist()
    counts = Counter(frozenset(edge) for edge in edges)
    return np.array([edge for edge in edges if counts[frozenset(edge)] == 1])


def _exposure(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return, for each of (n, 3) points in mm, the share of the directions in front from which the surface shows it."""
    steps = np.tan(np.radians(np.arange(-60, 61, 20)))
    seen = []
    for x, y in itertools.product(steps, steps):
        # Half a millimetre a pixel.
        view = np.float32(points @ look_at(np.array([x, y, 1.0]), DOWN).T * (2, 2, 1) + (400, 400, 0))
        depth = np.full((800, 800, 1), np.inf, np.float32)
        rasterise(view, triangles, depth)
        column, row = view[:, :2].round().clip(0, 799).astype(int).T
        seen.append(view[:, 2] < depth[row, column, 0] + 1)
    return np.mean(seen, axis=0)


class _Thinning:
    """Removes vertices by moving each onto a neighbour, cheapest first, so that the rest stay the kit's own."""

    def __init__(
        self, points: np.ndarray, motions: np.ndarray, triangles: np.ndarray, locked: set[int], inside: np.ndarray
    ) -> None:
        self._points = points
        self._inside = inside
        self._features = np.c_[points, _MOTION_SHARE * motions]
        self._locked = locked
        self._rim = set(rim_edges(triangles).ravel().tolist())
        self._fans: dict[int, set[tuple[int, ...]]] = {}
        for triangle in map(tuple, triangles.tolist()):
            for vertex in triangle:
                self._fans.setdefault(vertex, set()).add(triangle)
        normals = _normals(points[triangles])
        planes = np.c_[normals, -(normals * points[triangles[:, 0]]).sum(1)]
        planes /= np.sqrt(2 * np.linalg.norm(normals, axis=1, keepdims=True))
        planes[inside[triangles].any(1)] = 0
        self._quadrics = np.zeros((len(points), 4, 4))
        np.add.at(self._quadrics, triangles, (planes[:, :, None] * planes[:, None])[:, None])

    def _neighbours(self, vertex: int) -> set[int]:
        return {other for triangle in self._fans[vertex] for other in triangle} - {vertex}

    def _cost(self, source: int, target: int) -> float:
        place = np.append(self._points[target], 1)
        edge = self._features[source] - self._features[target]
        if self._inside[source]:
            return -1 / (1 + edge @ edge)
        return float(place @ self._quadrics[source] @ place + _LENGTH_COST * (edge @ edge) ** 2)

    def _is_allowed(self, source: int, target: int) -> bool:
        """Return whether a collapse keeps the surface a manifold, with its rim, and folds no triangle over."""
        shared = [triangle for triangle in self._fans[source] if target in triangle]
        if not shared or source in self._locked or (source in self._rim and len(shared) > 1):
            return False
        if len(self._neighbours(source) & self._neighbours(target)) != len(shared):
            return False
        if self._inside[source]:
            return True
        moved = np.array([triangle for triangle in self._fans[source] if target not in triangle], int).reshape(-1, 3)
        before, after = (_normals(self._points[each]) for each in (moved, np.where(moved == source, target, moved)))
        lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
        return bool(((before * after).sum(1) > _MIN_COSINE * lengths).all())

    def _collapse(self, source: int, target: int) -> None:
        for triangle in self._fans.pop(source):
            for vertex in set(triangle) - {source}:
                self._fans[vertex].remove(triangle)
            if target not in triangle:
                new = tuple(target if vertex == source else vertex for vertex in triangle)
                for vertex in new:
                    self._fans[vertex].add(new)
        self._quadrics[target] += self._quadrics[source]

    def thinned(self, count: int) -> np.ndarray:
        """Return the (n, 3) triangles that are left when ``count`` vertices are, or no more can go."""
        queue = sorted((self._cost(a, b), a, b) for a in self._fans for b in self._neighbours(a))
        while queue and len(self._fans) > count:
            cost, source, target = heapq.heappop(queue)
            is_current = source in self._fans and target in self._fans and cost == self._cost(source, target)
            if is_current and self._is_allowed(source, target):
                self._collapse(source, target)
                for other in self._neighbours(target):
                    heapq.heappush(queue, (self._cost(other, target), other, target))
                    heapq.heappush(queue, (self._cost(target, other), target, other))
        return np.array(sorted(set().union(*self._fans.values())))


def _landmarks(mean: np.ndarray, kits: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Return the 68 landmarks' vertices. The kit has its brows' along their upper edge, and the networks do not."""
    means = head_model().means
    ours = 1000 * means[len(means) // 2].T
    landmarks = kits.copy()
    right = cKDTree(mean[:_FACE_VERTICES] * (1, 1, 0.2)).query(ours[PART_POINTS['right_brow']] * (1, 1, 0.2))[1]
    landmarks[PART_POINTS['right_brow']] = right
    landmarks[PART_POINTS['left_brow']] = twins[right][::-1]
    return landmarks


def _eye_fans(mean: np.ndarray, triangles: np.ndarray, apex: int) -> np.ndarray:
    """Return the triangles that close an eye's hole, from its rim to the front of the eyeball."""
    rim = rim_edges(triangles)
    own = rim[np.linalg.norm(mean[rim[:, 0]] - mean[apex], axis=1) < 25]
    return np.c_[own[:, ::-1], np.full(len(own), apex)]


def _surface(
    mean: np.ndarray, blendshapes: dict[str, np.ndarray], full: np.ndarray, kept: np.ndarray, twins: np.ndarray
) -> np.ndarray:
    """Return the thinned face's triangles, which are symmetric and use all the ``kept`` vertices."""
    on_face = (np.arange(len(mean)) < _FACE_VERTICES) & (mean @ _TOWARD_NECK < _NECK)
    face = full[on_face[full].all(1)]
    inside = _exposure(mean + _PARTED * blendshapes['jawOpen'], face) < _MIN_EXPOSURE
    # The underside and the back of the jaw are hidden from the front too, but are no cavity.
    inside &= (mean[:, 1] < _BELOW_LIPS) & (mean[:, 2] < _CAVITY_DEPTH)
    inside[kept] = False
    # The lips' backs are cut away, so that the mouth stays a hole.
    in_mouth = inside & (mean[:, 1] > _ABOVE_LIPS)
    face = face[~in_mouth[face].any(1)]
    on_midline = twins == np.arange(len(twins))
    half = face[((mean[:, 0] < 0) | on_midline)[face].all(1)]
    # Where the midline meets the face's own rim, the half has a corner.
    corners = [vertex for vertex in np.unique(rim_edges(face)).tolist() if on_midline[vertex]]
    locked = {*kept.tolist(), *twins[kept].tolist(), *corners}
    motions = np.hstack(list(blendshapes.values()))
    half = _Thinning(mean, motions, half, locked, inside).thinned(_HALF_VERTICES)
    return np.vstack([half, twins[half][:, ::-1]])


def _arkit_name(name: str) -> str:
    """Return the ARKit blendshape that drives one of the kit's. Two of ARKit's drive both sides."""
    whole, _, side = name.partition('_')
    return whole if whole in BLENDSHAPES else whole + {'L': 'Left', 'R': 'Right'}[side]


def train(job: Job) -> None:
    """Write ``mesh.npz``. It is in metres, in the frame of ``head.npz``."""
    kit = dict(np.load(job.data / 'ict_facekit' / 'ict_facekit.npz'))
    mean = (kit['mean'] - kit['mean'][kit['landmarks68'][NOSE_BRIDGE[0]]]) * _TO_OPTICAL
    # The eyeballs stand still, and cheekRaiser is none of ARKit's.
    used = [not name.startswith(('eyeLook', 'cheekRaiser')) for name in kit['expression_names']]
    names = kit['expression_names'][used]
    blendshapes = kit['expression'][used] * np.float32(_TO_OPTICAL)
    blendshapes[:, np.isin(kit['vertex_part'], _EYEBALLS)] = 0
    twins = cKDTree(mean).query(mean * (-1, 1, 1))[1]
    landmarks = _landmarks(mean, kit['landmarks68'], twins)

    triangles = _surface(mean, dict(zip(names, blendshapes)), kit['triangles'], landmarks, twins)
    apexes = [np.where(kit['vertex_part'] == part, mean[:, 2], np.inf).argmin() for part in _EYEBALLS]
    triangles = np.vstack([triangles, *(_eye_fans(mean, triangles, apex) for apex in apexes)])
    kept = np.unique(triangles)
    np.savez_compressed(
        job.models / 'mesh.npz',
        format_version=FORMAT_VERSION,
        mean=np.float32(mean[kept] / 1000),
        triangles=np.int32(np.searchsorted(kept, triangles)),
        landmarks=np.searchsorted(kept, landmarks),
        rim=np.searchsorted(kept, np.unique(rim_edges(triangles))),
        identity=np.float16(kit['identity'][:_IDENTITY_MODES, kept] * _TO_OPTICAL / 1000),
        blendshapes=np.float16(blendshapes[:, kept] / 1000),
        blendshape_names=[_arkit_name(name) for name in names],
    )
