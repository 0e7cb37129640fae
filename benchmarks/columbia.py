"""Gaze and eye contact against true angles: Columbia Gaze's eye strips, laid on whole faces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.io import loadmat
from sklearn.metrics import roc_auc_score

from benchmarks import datasets, intel_gaze, peers
from benchmarks.found import Finder, Found, ours_in_video, portrait
from benchmarks.report import OURS, Table, percent, verdict
from face_rw import shape_features
from face_rw.behaviour.gaze import gaze_direction

# Pixels along a picture's side, and between the outer eye corners of a frontal face, which is then about 110 wide.
_SIDE = 256
_EYE_SPAN = 70
# Degrees by which a host face's yaw may differ from the strip's, and its pitch from level.
_YAW_TOLERANCE = 3
_PITCH_TOLERANCE = 6
# About where the outer eye corners lie in a strip, as shares of its width and height. The Landmarker refines them.
_USUAL_CORNERS = np.array([(0.22, 0.5), (0.78, 0.5)])
_REFINEMENTS = 2
# The share of a strip's height over which its edge fades.
_FEATHER = 0.18
# Intel's model gives no eye contact, so it is taken to report one within this many degrees of the camera.
_INTEL_CONTACT = 12


class Look(NamedTuple):
    """A picture with its true angles, in degrees from the camera."""

    photo: np.ndarray
    yaw: float  #: of the head, to the image's right
    across: float  #: of the gaze, to the image's right
    up: float


def _outer_corners(face: Found) -> np.ndarray:
    """Return the Landmarker's outer eye corners as complex pixels, the image's left first."""
    corners = np.concatenate([face.polygons[eye][[0, 8]] for eye in ('right_eye', 'left_eye')]) @ [1, 1j]
    return np.sort(corners)[[0, -1]]


def _warped(picture: np.ndarray, scale: complex, shift: complex) -> np.ndarray:
    """Return a float picture with each complex pixel z moved to ``scale * z + shift``."""
    smooth = cv2.GaussianBlur(np.float32(picture), (0, 0), 0.35 / abs(scale))
    matrix = np.array([[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag]])
    return cv2.warpAffine(smooth, matrix, (_SIDE, _SIDE))


def _laid_on(host: datasets.Posed, strip: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, float, complex]:
    """Return a BGR picture of a strip on a host, and the strip's scale and shift. Only the host is turned."""
    scale = _EYE_SPAN * np.cos(np.radians(host.yaw)) / abs(corners[1] - corners[0])
    shift = _SIDE * (0.5 + 0.42j) - scale * corners.mean()
    host_corners = host.points[[36, 45]] @ [1, 1j]
    turn = scale * (corners[1] - corners[0]) / (host_corners[1] - host_corners[0])
    grey = cv2.cvtColor(datasets.photo(host.path), cv2.COLOR_BGR2GRAY)
    under = _warped(grey, turn, scale * corners.mean() + shift - turn * host_corners.mean())
    inside = cv2.distanceTransform(np.pad(np.ones_like(strip[2:, 2:]), 1), cv2.DIST_L2, 3)
    alpha = _warped(np.minimum(inside / (_FEATHER * len(strip)), 1), scale, shift)
    over = _warped(strip, scale, shift)
    under *= np.average(over, weights=alpha) / np.average(under, weights=alpha)
    picture = cv2.convertScaleAbs(under + alpha * (over - under))
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR), scale, shift


def _aligned(find: Finder, host: datasets.Posed, strip: np.ndarray) -> np.ndarray:
    corners = _USUAL_CORNERS * strip.shape[::-1] @ [1, 1j]
    for _ in range(_REFINEMENTS):
        picture, scale, shift = _laid_on(host, strip, corners)
        if face := portrait(find, picture):
            corners = (_outer_corners(face) - shift) / scale
    return _laid_on(host, strip, corners)[0]


@cache
def _hosts(data: Path, yaw: int) -> list[datasets.Posed]:
    """Return the level AFLW2000 faces of about this yaw whose points the Landmarker confirms."""
    find, hosts = peers.landmarker(data), []
    for host in datasets.aflw2000(data):
        if abs(host.yaw - yaw) < _YAW_TOLERANCE:
            pitch = loadmat(host.path.with_suffix('.mat'), variable_names=['Pose_Para'])['Pose_Para'][0, 0]
            if abs(np.degrees(pitch)) < _PITCH_TOLERANCE and portrait(find, datasets.photo(host.path)):
                hosts.append(host)
    return hosts


def looks(data: Path) -> Iterator[Look]:
    """Yield the strips of Columbia's people 1 to 28, each on a random face of its yaw."""
    find, rng = peers.landmarker(data), np.random.default_rng(0)
    for path in datasets.files(data, 'columbia/*.jpg'):
        person, _, pose, up, across = map(int, re.findall(r'-?\d+', path.stem))
        if person <= 28:
            hosts = _hosts(data, pose)
            strip = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            yield Look(_aligned(find, hosts[rng.integers(len(hosts))], strip), pose, across, up)


def _angles(direction: np.ndarray | None) -> tuple[float, float]:
    """Return the degrees across and up of a gaze in the optical frame."""
    x, y, z = np.full(3, np.nan) if direction is None else direction
    return np.degrees(np.arctan2(x, -z)), np.degrees(np.arctan2(-y, np.hypot(x, z)))


def our_reading(photo: np.ndarray) -> tuple[float, float, float]:
    """Return the degrees across and up, and ``eye_contact``; NaN where there is none."""
    found = portrait(ours_in_video, photo)
    if not found:
        return np.nan, np.nan, np.nan
    return *_angles(gaze_direction(found.face)), shape_features(found.face).measures['eye_contact']


def intel_reading(data: Path, photo: np.ndarray) -> tuple[float, float, float]:
    """Return the same of Intel's model."""
    found = portrait(peers.landmarker(data), photo)
    across, up = _angles(intel_gaze.direction(data, photo, found) if found else None)
    return across, up, _INTEL_CONTACT / (_INTEL_CONTACT + np.hypot(across, up))


class Scores(NamedTuple):
    """One method's figures."""

    auc: float
    contact_at_camera: float
    contact_away: float
    gain_across: float
    gain_up: float
    yaw_share: float
    error: float


def scores(truth: np.ndarray, readings: np.ndarray) -> Scores:
    """Score (n, 3) readings against the (n, 3) yaw, across and up. No reading counts as a wrong answer."""
    off = np.hypot(truth[:, 1], truth[:, 2])
    given = np.isfinite(readings).all(1)
    contact = np.where(given, readings[:, 2], np.where(off == 0, 0.0, 1.0))
    judged = (off == 0) | (off >= 10)
    slopes = np.linalg.lstsq(np.c_[truth, np.ones(len(truth))][given], readings[given, :2], rcond=None)[0]
    return Scores(
        auc=roc_auc_score(off[judged] == 0, contact[judged]),
        contact_at_camera=percent(contact[off == 0] > 0.5),
        contact_away=percent(contact[off >= 15] > 0.5),
        gain_across=slopes[1, 0],
        gain_up=slopes[2, 1],
        yaw_share=abs(slopes[0, 0]),
        error=np.linalg.norm(readings[given, :2] - truth[given, 1:], axis=1).mean(),
    )


def gaze(data: Path) -> Iterator[Table]:
    """Columbia Gaze, as video."""
    pictures = list(looks(data))
    truth = np.array([(look.yaw, look.across, look.up) for look in pictures], float)
    ours = scores(truth, np.array([our_reading(look.photo) for look in pictures]))
    intel = scores(truth, np.array([intel_reading(data, look.photo) for look in pictures]))
    table = Table(
        'Gaze',
        f"""{len(pictures)} grey eye strips of Columbia Gaze's people 1 to 28, whose heads turn by up to 30° and who
        look up to 15° across and 10° up or down from the camera. Each is laid by its eye corners on a grey AFLW2000
        face of the same yaw, about 110 px wide, and drifts into place over 8 frames of video. Gains and the share of
        the head's yaw are the slopes of one linear fit. A picture with no gaze counts as a wrong answer on eye contact.
        Intel's model gets its eyes from the Landmarker, and reports contact within {_INTEL_CONTACT}°.""",
        ['Measure', OURS, 'Intel', 'Target'],
    )
    table.compare('Eye contact: AUC of 0° against 10° or more', [ours.auc, intel.auc], '≥ 0.87')
    table.compare('Contact reported at 0°, %', [ours.contact_at_camera, intel.contact_at_camera], '≥ 85', 0)
    table.compare('Contact reported at 15° or more, %', [ours.contact_away, intel.contact_away], '≤ 10', 0)
    for way, gains in (('across', (ours.gain_across, intel.gain_across)), ('up', (ours.gain_up, intel.gain_up))):
        table.add(f'Read angle over true angle, {way}', *gains, verdict('0.85 to 1.15', abs(gains[0] - 1) <= 0.15))
    table.compare("Share of the head's yaw in the reading", [ours.yaw_share, intel.yaw_share], '≤ 0.07')
    table.compare('Mean error, °', [ours.error, intel.error], '≤', 1)
    yield table
