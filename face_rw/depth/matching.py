"""Finds a landmark as the candidate whose shape maps correlate best with the trained ones."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.depth.candidates import is_candidate
from face_rw.depth.curvature import SPACING, SurfaceSamples, sample_surface
from face_rw.depth.patch import RangeImage
from face_rw.depth.shape_map import correlations, head_widths, local_shape_maps
from face_rw.nn.network import model_file

#: There are trained maps for radii of L over each of these.
DIVISORS = 5, 6, 7
#: The paper's divisor.
USUAL_DIVISOR = 6
#: The first ``VIEWS`` trained maps show the landmark. The rest show decoys, such as lips and ears.
VIEWS = 16
#: A search first takes every second sample, since a landmark's peak is wider than that.
COARSE = 2
#: The radii of the wide maps, in metres. They take in the face round a landmark, which tells a nose from a knuckle.
WIDE_RADII = {'nose': (0.04, 0.07, 0.12), 'eye': (0.035, 0.07)}
#: The share of the local map's logit in a match's. The wide maps are trained to add the rest.
LOCAL_SHARE = 0.5
# Samples from a map's middle to its rim; in the local map they are about 5 mm apart.
_LOCAL_STEPS = 5
_WIDE_STEPS = 8
# Candidates this close, in metres, are one peak.
_ONE_PEAK = 0.014
# A coarse candidate with a lower logit is dropped.
_MIN_COARSE_LOGIT = -4.0
# A peak's top lies within a coarse step of its best coarse candidate.
_SETTLING_RADIUS = COARSE * SPACING
_TINY = 1e-30


class TrainedMaps(NamedTuple):
    """Maps of a landmark from several sides and of decoys that resemble it, fitted to tell the two apart."""

    maps: np.ndarray  #: (m, bins) float32, each with mean 0 and length 1
    gain: float
    bias: float

    def logits(self, maps: np.ndarray) -> np.ndarray:
        """Return a logit for each of (n, bins) maps, by how much better it correlates with a view than a decoy."""
        table = correlations(maps, self.maps)
        return self.gain * (table[:, :VIEWS].max(1) - table[:, VIEWS:].max(1)) + self.bias


class Landmark(NamedTuple):
    """What is known of the nose tip, or of an inner eye corner."""

    name: str  #: 'nose' or 'eye'
    svm: np.ndarray
    divisor: int  #: the local maps' radius is L over this
    local: TrainedMaps
    wide: TrainedMaps
    #: (2, bins) float32. The wide maps' correlations with these are the metres from a match to the landmark, along
    #: the normal and the line of sight: in profile the tip is on the silhouette, past the last candidate.
    shifts: np.ndarray


class Matches(NamedTuple):
    """Places that match a landmark, in the camera's frame."""

    points: np.ndarray  #: (n, 3) metres
    normals: np.ndarray  #: (n, 3)
    logits: np.ndarray  #: (n,) that each is the landmark; minus infinity where there was no candidate


@cache
def shipped_landmark(name: str, divisor: int) -> Landmark:
    """Return the ``'nose'`` or the ``'eye'`` of the shipped model."""
    model = model_file('depth_maps')
    local, wide = (
        TrainedMaps(model[f'{name}.{kind}.maps'], *model[f'{name}.{kind}.logit'].tolist()) for kind in (divisor, 'wide')
    )
    return Landmark(name, model[f'{name}.svm'], divisor, local, wide, model[f'{name}.shifts'])


def select(surface: SurfaceSamples, svm: np.ndarray) -> SurfaceSamples:
    """Return the samples that an SVM takes for candidates."""
    return surface.where(is_candidate(surface, svm))


def local_maps(image: RangeImage, candidates: SurfaceSamples, divisor: int) -> np.ndarray:
    """Return the candidates' maps of radius L / ``divisor``."""
    radii = head_widths(image, candidates.points)[:, None] / divisor
    return local_shape_maps(image, candidates.points, candidates.normals, radii, _LOCAL_STEPS, False)


def wide_maps(image: RangeImage, matches: Matches, name: str) -> np.ndarray:
    """Return the maps that take in the face round some places."""
    radii = np.full((len(matches.points), len(WIDE_RADII[name])), WIDE_RADII[name])
    return local_shape_maps(image, matches.points, matches.normals, radii, _WIDE_STEPS, True)


def peaks(image: RangeImage, surface: SurfaceSamples, landmark: Landmark, max_peaks: int) -> np.ndarray:
    """Return up to ``max_peaks`` (n, 3) candidates whose local maps match better than their neighbours', best first."""
    candidates = select(surface, landmark.svm)
    logits = landmark.local.logits(local_maps(image, candidates, landmark.divisor))
    points = candidates.points[np.argsort(-logits)[: np.count_nonzero(logits > _MIN_COARSE_LOGIT)]]
    kept: list[np.ndarray] = []
    while len(points) and len(kept) < max_peaks:
        kept.append(points[0])
        points = points[np.abs(points - points[0]).max(1) > _ONE_PEAK]
    return np.array(kept).reshape(-1, 3)


def settle(image: RangeImage, starts: np.ndarray, landmark: Landmark) -> Matches:
    """Return, for each of (n, 3) starts, the mean of the candidates round it, weighed by their local maps."""
    surface = sample_surface(image, starts, _SETTLING_RADIUS)
    level = np.abs(surface.points[:, 2] - starts[surface.centres, 2]) < 2 * _SETTLING_RADIUS
    candidates = surface.where(level & is_candidate(surface, landmark.svm))
    logits = landmark.local.logits(local_maps(image, candidates, landmark.divisor))
    best = np.full(len(starts), -np.inf)
    # With these first terms, a start that has no candidate stays where it is and faces the sensor.
    totals = np.full(len(starts), _TINY)
    points = _TINY * starts
    normals = -_TINY * starts
    # Squared, the probabilities single out a peak's top.
    weights = (1 + np.exp(-logits.astype(float))) ** -2
    np.maximum.at(best, candidates.centres, logits)
    np.add.at(totals, candidates.centres, weights)
    np.add.at(points, candidates.centres, weights[:, None] * candidates.points)
    np.add.at(normals, candidates.centres, weights[:, None] * candidates.normals)
    return Matches(points / totals[:, None], _unit(normals), best)


def shift_axes(matches: Matches) -> np.ndarray:
    """Return (n, 2, 3): each match's normal and line of sight."""
    return np.concatenate([matches.normals, _unit(matches.points)], 1).reshape(-1, 2, 3)


def match(image: RangeImage, starts: np.ndarray, landmark: Landmark) -> Matches:
    """Return the landmark's place near each of (n, 3) starts, with the evidence of its local and its wide maps."""
    matches = settle(image, starts, landmark)
    maps = wide_maps(image, matches, landmark.name)
    shifts = np.einsum('na,nai->ni', correlations(maps, landmark.shifts), shift_axes(matches))
    return Matches(matches.points + shifts, matches.normals, LOCAL_SHARE * matches.logits + landmark.wide.logits(maps))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum('ni,ni->n', vectors, vectors))[:, None]
