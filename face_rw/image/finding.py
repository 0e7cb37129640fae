"""Finds the faces that are not yet followed: the detector proposes them, and the face's networks confirm them."""

from __future__ import annotations

from typing import NamedTuple

from face_rw.core.camera import Intrinsics
from face_rw.core.window import Window
from face_rw.image.aiming import aimed
from face_rw.image.detector import Candidate, Detector
from face_rw.image.layout import FACE
from face_rw.image.prior import Prior, with_ensemble
from face_rw.image.quality import HOPELESS_LOGIT, Quality
from face_rw.image.sampling import Picture, Source
from face_rw.image.settling import read_settled
from face_rw.nn.network import sigmoid
from face_rw.tracking.descriptor import Descriptor, describe
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.snapshots import Snapshot

#: The smallest window, in pixels, that can hold a face.
MIN_SIDE = 16
# Two faces' windows lie at least this share of a side apart. Cheek to cheek is 0.6.
_SAME_FACE = 0.22
# A reading with this logit is the right way up, so no other way is tried.
_UPRIGHT_LOGIT = 2.0


class Found(NamedTuple):
    """A face of this frame, before its close-ups."""

    confidence: float
    prior: Prior
    descriptor: Descriptor
    view: Source  #: the frame as the networks see this face, in whose coordinates the prior is


class _Proposals(NamedTuple):
    """How many of the detector's proposals are verified in a frame."""

    relaxed: int = 3  #: while all known faces are followed
    urgent: int = 8  #: while none is, or one is lost
    per_lost_face: int = 2  #: more when one is lost, for each face allowed, since all may have moved
    max_lost_faces: int = 16
    fresh: int = 40  #: in a search of the whole image
    per_fresh_face: int = 4  #: more in that, for each face allowed
    per_fresh_tile: int = 14  #: and for each tile

    def allowed(self, budget: SearchBudget, max_faces: int, tiles: int) -> int:
        """Return the number for this frame."""
        if budget.fresh:
            return self.fresh + self.per_fresh_face * max_faces + self.per_fresh_tile * tiles
        extra = self.per_lost_face * min(max_faces, self.max_lost_faces) if budget.lost else 0
        return budget.allow(self.relaxed, self.urgent) + extra


_PROPOSALS = _Proposals()


def new_faces(
    picture: Picture,
    camera: Intrinsics | None,
    quality: Quality,
    detector: Detector,
    max_faces: int,
    min_confidence: float,
    budget: SearchBudget,
    found: list[Found],
) -> list[Found]:
    """Return the faces besides those found. While faces are followed, only a small share of the image is searched."""
    known = [face.prior.settled for face in found]
    tiles = detector.next_tiles(picture, budget, known)
    if not tiles:
        return []
    faces = list(found)
    max_proposals = _PROPOSALS.allowed(budget, max_faces, detector.tile_count)
    for candidate in detector.search(picture, tiles, known, max_proposals):
        if candidate.window.overlaps((face.prior.settled for face in faces), _SAME_FACE):
            continue
        view = aimed(picture, camera, candidate.window.centre)
        prior = _confirm(view, candidate, faces, quality)
        if prior and sigmoid(prior.logit) >= min_confidence and is_another(prior, faces):
            faces.append(Found(sigmoid(prior.logit), prior, descriptor_of(prior), view))
    return faces[len(found) :]


def _best_way_up(picture: Source, candidate: Candidate, quality: Quality) -> Prior:
    """Return the quick network's prior of a candidate. The detector sometimes has a likely face upside down."""
    centre, axis = candidate.window
    axes = [axis]
    if candidate.logit > 0:
        axes += [-axis, complex(abs(axis))] if quality.retries_upright else [-axis]
    priors = []
    for start in axes:
        priors.append(read_settled(picture, 'quick', Window(centre, start)))
        if priors[-1].logit > _UPRIGHT_LOGIT:
            break
    return max(priors, key=lambda each: each.logit)


def _confirm(picture: Source, candidate: Candidate, faces: list[Found], quality: Quality) -> Prior | None:
    """Return the prior of a new face, by ever more costly networks until one is certain; None if it is no new face."""
    prior = _best_way_up(picture, candidate, quality)
    if prior.logit < quality.min_quick_logit or not is_another(prior, faces):
        return None
    if prior.logit > quality.certain_logit:
        return prior
    prior = read_settled(picture, 'thorough', prior.settled)
    return with_ensemble(picture, prior) if HOPELESS_LOGIT < prior.logit < quality.certain_logit else prior


def is_another(prior: Prior, faces: list[Found]) -> bool:
    """Return whether a prior is of a face's size, and of none of these."""
    others = (face.prior.settled for face in faces)
    return prior.settled.side > MIN_SIDE and not prior.settled.overlaps(others, _SAME_FACE)


def descriptor_of(prior: Prior) -> Descriptor:
    """Return what a face looks like, by which it is told from others."""
    face = prior.readings[FACE]
    blocks, turn, _ = describe(face.crop, prior.points, prior.visibility, face.window)
    return Descriptor(blocks, turn, Snapshot(face.crop, face.window, prior.settled))
