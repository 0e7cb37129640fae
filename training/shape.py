"""Makes the 3D head model and the 2D shape model, and then the readers of action units.

All three describe the points as the image networks place them, so they are made after those.
"""

from __future__ import annotations

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import HIDDEN, Face
from face_rw.core.planar import as_complex
from face_rw.nn.network import FORMAT_VERSION
from face_rw.shape.measures import measure
from face_rw.shape.model import ShapeModel
from face_rw.shape.pose import HeadModel, Pose, head_pose
from face_rw.shape.procrustes import generalised_mean, register
from training import action_units, descriptor
from training.job import Job
from training.landmark_faces import Kit, RealFaces, mirrored, real_faces

_HEAD_MODES = 32
_SHAPE_MODES = 40
_YAWS = 13
_ROUNDS = 4
_FRONT = _YAWS // 2
_SELLION = scheme.NOSE_BRIDGE[0]
# Points that expressions leave in place.
_ANCHORS = np.r_[scheme.NOSE_BRIDGE[:2], scheme.RIGHT_EYE_CORNERS, scheme.MIRROR[scheme.RIGHT_EYE_CORNERS]]
_ON_JAW = np.arange(scheme.POINTS) < scheme.JAW_POINTS
# The jaw varies most and says least, so it gets fewer of the modes.
_WORTH = np.where(_ON_JAW, 0.3, 1.0)[:, None]
# The share of the kit's faces in the modes, against real ones: they bring depth, and strong expressions.
_KIT_SHARE = 0.5
# People in the wild who turn away wear other expressions than those who face the camera, which would pass for a slide.
# So they teach only the jaw's; London's people, each seen from all sides, teach the rest.
_WILD_WEIGHT = np.where(_ON_JAW, 0.1, 0.002)
# Penalties on a slide's bend and slope over yaw, and on its size in x, y and z, in units of one sighting. Depths
# stay near the kit's, since they also place the points in metres.
_BEND = 30.0
_SLOPE = 1.0
_SIZE = (0.01, 0.01, 60.0)


def _kit_changes(kit: Kit, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, 68, 3) departures from the mean, of people of one size with a few muscles at work."""
    faces = kit.mean + np.tensordot(rng.normal(size=(count, len(kit.identity))), kit.identity, 1)
    sizes = np.linalg.norm(faces[:, ~_ON_JAW].std(1), axis=1) / np.linalg.norm(kit.mean[~_ON_JAW].std(0))
    faces /= sizes[:, None, None]
    for name, sides in kit.blendshapes.items():
        # Moves to one side are rare, and in a turned face would be taken for the turn. mouthClose only undoes jawOpen.
        most = 0.3 if name.endswith(('Left', 'Right', 'Forward', 'Close')) else 1.0
        weights = (rng.random((count, 1)) < 0.15) * rng.uniform(0, most, (count, 1))
        faces += np.tensordot(weights * rng.uniform(0.8, 1.2, (count, len(sides))), sides, 1)
    return faces - kit.mean


def _modes(*families: tuple[np.ndarray, float]) -> np.ndarray:
    """Return the (modes, 3, 68) principal departures of some families of (n, 68, 3) departures, each with its share."""
    changes = mirrored(np.concatenate([family * np.sqrt(share / len(family) / 2) for family, share in families]))
    flat = ((changes - changes[:, _ANCHORS].mean(1, keepdims=True)) * _WORTH).reshape(len(changes), -1)
    variances, axes = np.linalg.eigh(flat.T @ flat)
    modes = (axes * np.sqrt(np.abs(variances))).T[::-1][:_HEAD_MODES].reshape(-1, scheme.POINTS, 3) / _WORTH
    return np.ascontiguousarray((modes - modes[:, [_SELLION]]).transpose(0, 2, 1), np.float32)


def _change(pose: Pose, head: HeadModel) -> np.ndarray:
    """Return a fitted face's (68, 3) departure from the mean."""
    return np.c_[pose.frontal - head.means[_FRONT, :2].T, pose.amounts @ head.modes[:, 2]]


def _slides(sightings: list[tuple[Face, Pose, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the (yaws, 3, 68) offsets that best explain faces, each with its pose, true (68, 3) shape and weights."""
    rotations = np.array([pose.rotation for _, pose, _, _ in sightings])
    misses = mirrored(
        np.array(
            [
                (face.landmarks - pose.origin) / pose.scale - shape @ pose.rotation[:2].T
                for face, pose, shape, _ in sightings
            ]
        )
    )
    weights = np.array([weight * (face.landmark_confidence + 0.05) for face, _, _, weight in sightings])
    flip = np.diag([-1.0, 1, 1])
    rotations, weights = np.r_[rotations, flip @ rotations @ flip], np.r_[weights, weights[:, scheme.MIRROR]]
    places = (np.arcsin(rotations[:, 2, 0].clip(-1, 1)) / np.pi + 0.5) * (_YAWS - 1)
    shares = np.maximum(1 - np.abs(places[:, None] - np.arange(_YAWS)), 0)
    design = (shares[:, None, :, None] * rotations[:, :2, None]).reshape(-1, 3 * _YAWS)
    slope, bend = (np.diff(np.eye(_YAWS), order, axis=0) for order in (1, 2))
    penalty = np.kron(_BEND * bend.T @ bend + _SLOPE * slope.T @ slope, np.eye(3)) + np.diag(_SIZE * _YAWS)
    slides = np.empty((3 * _YAWS, scheme.POINTS))
    for i in range(scheme.POINTS):
        weighted = design.T * np.repeat(weights[:, i], 2)
        slides[:, i] = np.linalg.solve(weighted @ design + penalty, weighted @ misses[:, i].ravel())
    return slides.reshape(_YAWS, 3, -1)


def _first_mean(kit: Kit, real: RealFaces) -> np.ndarray:
    """Return a (68, 3) mean with the kit's depths and size. Its landmarks lie a little elsewhere than ours."""
    calm = [face.landmarks for photo, face in real.london.items() if photo[1:] == ('neutral', 'front')]
    ours, corners = register(generalised_mean(mirrored(np.array(calm))), kit.mean[:, :2]).aligned, _ANCHORS[2::2]
    size = np.linalg.norm(np.diff(kit.mean[corners], axis=0)) / np.linalg.norm(np.diff(ours[corners], axis=0))
    mean = np.c_[size * ours, kit.mean[:, 2]]
    return mean - mean[_SELLION]


def _facing(face: Face, pose: Pose) -> bool:
    """Return whether all of a face shows, within 20° of the front."""
    return pose.rotation[2, 2] > 0.94 and face.landmark_confidence.min() > HIDDEN


def fit_head(kit: Kit, real: RealFaces) -> HeadModel:
    """Return the 3D model, by turns of fitting it to the real faces and making it from them."""
    synthetic, mean = _kit_changes(kit, 6000, np.random.default_rng(5)), _first_mean(kit, real)
    head = HeadModel(np.tile(mean.T, (_YAWS, 1, 1)).copy(), _modes((synthetic, 1.0)))
    for _ in range(_ROUNDS):
        london = {photo: head_pose(face, head=head) for photo, face in real.london.items()}
        fronts = {photo[:2]: _change(pose, head) for photo, pose in london.items() if photo.view == 'front'}
        wild = [(face, head_pose(face, head=head)) for face in real.wild]
        facing = np.array([_change(pose, head) for face, pose in wild if _facing(face, pose)])
        # The mean is of people at rest.
        calm = mirrored(np.array([change for (_, look), change in fronts.items() if look == 'neutral'])).mean(0)
        usual = mirrored(facing).mean(0)
        sightings = [(face, pose, mean + usual - calm, _WILD_WEIGHT) for face, pose in wild] + [
            (real.london[photo], pose, mean + fronts[photo[:2]] - calm, np.ones(scheme.POINTS))
            for photo, pose in london.items()
            if photo[:2] in fronts
        ]
        # A real face's depths are only inferred, so some of the kit's spread in depth is put back.
        seen = np.r_[facing, list(fronts.values())] - calm
        seen += np.resize(synthetic, seen.shape) * (0, 0, 0.5)
        head = HeadModel(
            np.ascontiguousarray(mean.T + _slides(sightings)), _modes((seen, 1.0), (synthetic, _KIT_SHARE))
        )
    return head._replace(fading=_fading(real, head))


def _fading(real: RealFaces, head: HeadModel) -> float:
    """Return what makes the lengths of three-quarter views vary as much as the same faces' do from the front."""
    pairs = [
        (head_pose(real.london[front], head=head), head_pose(face, head=head))
        for photo, face in real.london.items()
        if '3quarter' in photo.view and (front := photo._replace(view='front')) in real.london
    ]
    front_spread, turned_spread = np.std([[measure(as_complex(p.frontal)).spans for p in pair] for pair in pairs], 0)
    return float(
        (np.median(front_spread / turned_spread) - 1) / np.mean([pose.rotation[2, 0] ** 2 for _, pose in pairs])
    )


def _contour_guess(faces: list[Face]) -> np.ndarray:
    """Return the linear map from landmarks to contours. Its rows sum to 1, so it follows any similarity."""
    points = np.array([np.vstack([face.landmarks, *(face.parts[p].contour for p in scheme.PARTS)]) for face in faces])
    points -= points[:, : scheme.POINTS].mean(1, keepdims=True)
    marks, contours = np.split(points.transpose(0, 2, 1).reshape(-1, points.shape[1]), [scheme.POINTS], 1)
    guess = np.linalg.solve(marks.T @ marks + 0.5 * len(marks) * np.eye(scheme.POINTS), marks.T @ contours).T
    return guess + (1 - guess.sum(1, keepdims=True)) / scheme.POINTS


def write_models(kit: Kit, real: RealFaces, job: Job) -> None:
    """Write ``head.npz``, ``face_shape.npz`` and ``action_units.npz``."""
    head = fit_head(kit, real)
    mean = head.means[_FRONT]
    resting = [face for photo, face in real.london.items() if photo[1:] == ('neutral', 'front')]
    frontal = mirrored(np.array([head_pose(face, head=head).frontal for face in resting]))
    calm = np.array([measure(as_complex(shape)).expression for shape in frontal])
    whole = [face for face in real.wild if face.landmark_confidence.min() > HIDDEN]
    resting_smile = calm[:, -1].mean()
    calm[:, -1] -= resting_smile
    np.savez_compressed(
        job.models / 'head.npz',
        format_version=FORMAT_VERSION,
        mean=mean,
        slides=(head.means - mean).astype(np.float32),
        modes=head.modes,
        fading=head.fading,
        contour_guess=_contour_guess(whole),
        resting_smile=resting_smile,
        neutral_measures=calm.mean(0),
        neutral_spread=calm.std(0),
    )
    # The mean is turned like the first shape, so that one is upright.
    shapes = np.r_[mean.T[None, :, :2], mirrored(np.array([face.landmarks for face in whole]))]
    ShapeModel.fit(shapes, _SHAPE_MODES).save(job.models / 'face_shape.npz')
    action_units.write_readers(kit, real, head, job)


def train(job: Job) -> None:
    """Make the three models, with the job's image networks."""
    kit = Kit.load(job.data)
    descriptor.write_stand_ins(kit.mean - kit.mean[_SELLION], job.models)
    write_models(kit, real_faces(job.data), job)
