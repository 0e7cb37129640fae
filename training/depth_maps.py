"""Trains the depth paper's own method on rendered scenes: the SVMs and the shape maps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.svm import SVC
from torch.nn import functional

from face_rw.depth import matching
from face_rw.depth.candidates import MAX_CURVEDNESS
from face_rw.depth.corners import MAX_PEAKS, eye_region
from face_rw.depth.curvature import SPACING, SurfaceSamples, sample_surface
from face_rw.depth.matching import COARSE, DIVISORS, LOCAL_SHARE, USUAL_DIVISOR, VIEWS, Landmark, TrainedMaps
from face_rw.depth.patch import RangeImage
from face_rw.depth.proposals import PROPOSAL_RADIUS, propose
from face_rw.nn.network import FORMAT_VERSION
from training.heads import Heads
from training.job import Job
from training.scenes import FACING_UP_TO, Scene, random_scene

# The wide maps see all the scenes. The SVM and a first local map, and the local maps, need fewer.
_SCENES = 18_000
_FEW = 3000
_SOME = 10_000
_FIRST_STEPS = 800
_LOCAL_STEPS = 3000
_WIDE_STEPS = 3500
_GRID = 96
_LOOK_ALIKES = 40
_BATCH = 512
# In metres: a match this near a landmark is right, and one this far from it is wrong; between, it teaches nothing.
_RIGHT = {'nose': 0.013, 'eye': 0.009}
_WRONG = {'nose': 0.02, 'eye': 0.011}
# A local map's label falls off with this spread, in metres, from the candidate that is nearest to the landmark.
_SPREAD = 0.004
# Each face is also shown this many times, stretched along the camera's axes by a factor of this spread.
_STRETCHES = 2
_STRETCH = 0.05
# Noise on the correlations keeps a margin between views and look-alikes, and a pull to the clusters' means keeps the
# maps like real ones. Without them, the fit learns the renders by heart.
_NOISE = 0.012
_PULL = 0.0007


class _Case(NamedTuple):
    """A scene as the search for one landmark meets it."""

    image: RangeImage
    marks: np.ndarray  #: (m, 3) the landmark's true places that are in view
    searched: SurfaceSamples  #: the coarse samples

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """Return how far each of (n, 3) points is from a mark, in metres."""
        return np.linalg.norm(points[:, None] - self.marks, axis=2).min(1, initial=1.0)

    @property
    def close(self) -> SurfaceSamples:
        """Every sample near a mark."""
        return sample_surface(self.image, self.marks, COARSE * SPACING)


def _cases(scenes: Iterable[Scene], name: str, stretches: int, rng: np.random.Generator) -> Iterator[_Case]:
    """Give each scene, and for a face its stretched copies, in which a nose is looked for only nearby."""
    for scene in scenes:
        image, is_face = scene.image, scene.facing < FACING_UP_TO
        shown = np.flatnonzero(scene.seen & is_face & ((np.arange(3) == 0) == (name == 'nose')))
        proposals = propose(image)
        if name == 'nose':
            yield _Case(image, scene.marks[shown], sample_surface(image, proposals, PROPOSAL_RADIUS, COARSE))
        elif is_face or len(proposals):
            yield _Case(image, scene.marks[shown], eye_region(image, scene.marks[0] if is_face else proposals[0]))
        for factors in rng.normal(1, _STRETCH, (stretches * (is_face and scene.seen[0]), 3)):
            camera = image.camera * np.r_[factors[2] / factors[:2], 1, 1]
            copy, marks = RangeImage(image.depth * np.float32(factors[2]), camera), scene.marks * factors
            nose = marks[0] + rng.normal(0, 0.003, 3)
            searched = sample_surface(copy, nose[None], 0.016, COARSE) if name == 'nose' else eye_region(copy, nose)
            yield _Case(copy, marks[shown], searched)


def _svm(cases: list[_Case], rng: np.random.Generator) -> np.ndarray:
    """Return the decision values, on a grid of S and C, of an SVM that tells a landmark from the surface round it."""
    near, rest = [], []
    for case in cases:
        close, searched = case.close, case.searched
        gaps = case.gaps(close.points)
        if gaps.min(initial=1) < _SPREAD and len(searched.points):
            best, other = gaps.argmin(), rng.integers(len(searched.points))
            near.append((close.shape_index[best], close.curvedness[best]))
            rest.append((searched.shape_index[other], searched.curvedness[other]))
    # A landmark that is lost here is lost for good, while a false candidate only costs time.
    svm = SVC(gamma=6, class_weight={0: 1, 1: 3})
    svm.fit(np.r_[near, rest] / [1, MAX_CURVEDNESS / 2], np.repeat([1, 0], len(near)))
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, _GRID), np.linspace(0, 2, _GRID), indexing='ij'), -1)
    return svm.decision_function(grid.reshape(-1, 2)).reshape(_GRID, _GRID).astype(np.float32)


def _standardised(maps: torch.Tensor) -> torch.Tensor:
    return functional.normalize(maps - maps.mean(-1, keepdim=True), dim=-1)


def _fit(maps: np.ndarray, labels: np.ndarray, known: np.ndarray, steps: int, rng: np.random.Generator) -> TrainedMaps:
    """Return the trained maps whose logits, added to the ``known`` ones, best give the labels of some maps.

    They start as the means of clusters. The best correlation is softened at first, so that every map learns.
    """
    units = _standardised(torch.from_numpy(maps).sqrt())
    targets, given = torch.tensor(labels).float(), torch.tensor(known).float()
    clusters = [
        KMeans(count, n_init=1, random_state=0).fit(units[rng.permutation(np.flatnonzero(chosen))[:3000]])
        for chosen, count in ((labels > 0.5, VIEWS), (labels < 0.01, _LOOK_ALIKES))
    ]
    start = torch.tensor(np.concatenate([each.cluster_centers_ for each in clusters])).float()
    trained, scale = start.clone().requires_grad_(), torch.tensor([4.5, 0.0], requires_grad=True)
    optimiser = torch.optim.Adam([trained, scale], lr=0.004)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, steps)
    for step in range(steps):
        batch, sharpness = rng.integers(len(units), size=_BATCH), 10 ** (step / steps) / 2
        table = units[batch] @ _standardised(trained).T + _NOISE * torch.randn(_BATCH, len(trained))
        table = table * (sharpness * scale[0].exp())
        logits = (table[:, :VIEWS].logsumexp(1) - table[:, VIEWS:].logsumexp(1)) / sharpness + scale[1] + given[batch]
        loss = functional.binary_cross_entropy_with_logits(logits, targets[batch])
        optimiser.zero_grad()
        (loss + _PULL * (trained - start).square().sum()).backward()
        optimiser.step()
        schedule.step()
    return TrainedMaps(_standardised(trained).detach().numpy(), scale[0].exp().item(), scale[1].item())


def _local(
    cases: Iterable[_Case], svm: np.ndarray, first: TrainedMaps | None, steps: int, rng: np.random.Generator
) -> dict[int, TrainedMaps]:
    """Return the local maps for each radius, trained on the look-alikes that a ``first`` set likes best.

    With no such set they are trained briefly, on any look-alikes, for the paper's radius alone.
    """
    maps: dict[int, list[np.ndarray]] = {divisor: [] for divisor in (DIVISORS if first else [USUAL_DIVISOR])}
    labels = []
    for case in cases:
        close, others = matching.select(case.close, svm), matching.select(case.searched, svm)
        others = others.where(rng.permutation(np.flatnonzero(case.gaps(others.points) > 0.01))[: 150 if first else 20])
        if first:
            hardest = np.argsort(-first.logits(matching.local_maps(case.image, others, USUAL_DIVISOR)))[:14]
            others = others.where(np.union1d(hardest, np.arange(len(others.points))[:6]))
        gaps = case.gaps(close.points)
        nearest = min(gaps.min(initial=1), 0.007)
        labels += [np.exp((nearest**2 - gaps**2) / (2 * _SPREAD**2)), np.zeros(len(others.points))]
        for divisor, gathered in maps.items():
            gathered += [matching.local_maps(case.image, each, divisor) for each in (close, others)]
    targets = np.concatenate(labels)
    return {divisor: _fit(np.concatenate(maps[divisor]), targets, 0 * targets, steps, rng) for divisor in maps}


def _shifts(maps: np.ndarray, axes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the two maps whose correlations, as lengths along (n, 2, 3) axes, best give (n, 3) offsets."""
    units = _standardised(torch.from_numpy(maps).sqrt()).double().numpy()
    products = np.einsum('nai,nbi->abn', axes, axes)
    normal = np.block([[(units.T * weights) @ units for weights in row] for row in products])
    right = np.einsum('nai,ni->an', axes, offsets) @ units
    return np.linalg.solve(normal + np.eye(len(normal)), right.ravel()).reshape(2, -1).astype(np.float32)


def _wide(
    cases: Iterable[_Case], landmark: Landmark, steps: int, rng: np.random.Generator
) -> tuple[TrainedMaps, np.ndarray]:
    """Return the wide maps and the shifts, trained on the peaks of a landmark's local maps."""
    rows = []
    for case in cases:
        matches = matching.settle(case.image, matching.peaks(case.image, case.searched, landmark, MAX_PEAKS), landmark)
        offsets = np.vstack([case.marks, np.zeros(3)]) - matches.points[:, None]
        nearest = offsets[np.arange(len(offsets)), np.linalg.norm(offsets, axis=2).argmin(1)]
        wide = matching.wide_maps(case.image, matches, landmark.name)
        rows.append((wide, matches.logits, matching.shift_axes(matches), nearest))
    maps, logits, axes, offsets = map(np.concatenate, zip(*rows))
    gaps = np.where(np.isfinite(logits), np.linalg.norm(offsets, axis=1), np.nan)
    right = gaps < _RIGHT[landmark.name]
    used = right | (gaps > _WRONG[landmark.name])
    trained = _fit(maps[used], right[used], LOCAL_SHARE * logits[used], steps, rng)
    return trained, _shifts(maps[right], axes[right], offsets[right])


def fit_maps(scenes: list[Scene], job: Job) -> dict[str, np.ndarray]:
    """Return the arrays of ``depth_maps.npz``."""
    rng = np.random.default_rng(8)
    arrays: dict[str, np.ndarray] = {}
    torch.manual_seed(8)
    for name in matching.WIDE_RADII:
        few = list(_cases(scenes[:_FEW], name, 0, rng))
        svm = _svm(few, rng)
        first = _local(few, svm, None, job.scaled(_FIRST_STEPS), rng)[USUAL_DIVISOR]
        local = _local(_cases(scenes[-_SOME:], name, 0, rng), svm, first, job.scaled(_LOCAL_STEPS), rng)
        unfinished = Landmark(name, svm, USUAL_DIVISOR, local[USUAL_DIVISOR], local[USUAL_DIVISOR], np.empty(0))
        wide, shifts = _wide(_cases(scenes, name, _STRETCHES, rng), unfinished, job.scaled(_WIDE_STEPS), rng)
        arrays |= {f'{name}.svm': svm, f'{name}.shifts': shifts}
        for kind, (maps, *logit) in (*local.items(), ('wide', wide)):
            arrays |= {f'{name}.{kind}.maps': maps, f'{name}.{kind}.logit': np.array(logit)}
    return {'format_version': np.array(FORMAT_VERSION), **arrays}


def train(job: Job) -> None:
    """Write ``depth_maps.npz``."""
    heads, rng = Heads(job.data), np.random.default_rng(8)
    scenes = [random_scene(heads, rng) for _ in range(job.scaled(_SCENES, 150))]
    np.savez_compressed(job.models / 'depth_maps.npz', **fit_maps(scenes, job))
