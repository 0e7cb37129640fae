"""Finds and follows the faces of a picture or a video."""

from __future__ import annotations

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Face, Part, label_image
from face_rw.core.limits import check_image_size
from face_rw.core.window import Window
from face_rw.image import pipeline
from face_rw.image.detector import Candidate, Detector
from face_rw.image.layout import CROP
from face_rw.image.prior import Networks, Prior, look_closer, networks, whole_face, with_other_readings
from face_rw.image.sampling import Picture
from face_rw.nn.network import sigmoid
from face_rw.tracking.descriptor import Descriptor, describe, unlikeness
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.smoothing import smooth_face
from face_rw.tracking.tracker import Track, Tracker

# Moves up to about this share of the window's side are taken for noise.
_NOISE = 0.0035
# The log odds that a face which was there a frame ago still is, and one that has been missed since.
_FOLLOWED, _MISSED = 2.0, -1.0
# How far a window may be off, as a share of its side: to stay where it is in the next frame, to be good enough for a
# new face, and for one that is followed. Past those the face is read again, through the better window.
_HELD, _NEW_TOLERANCE, _FOLLOWED_TOLERANCE = 0.02, 0.035, 0.07
_MOST_READINGS = 3
# Log odds under which a reading is not worth another, nor the thorough network's time.
_HOPELESS = -5.0
# Log odds over which no other way up is tried.
_LIKELY = 2.0
# Log odds over which a video's new face needs no further reading.
_CERTAIN = 7.0
# The smallest window, in pixels, that can hold a face.
_LEAST_SIDE = 16
# Two faces' windows lie at least this share of a side apart. Cheek to cheek is 0.6.
_SAME_FACE = 0.22
# The proposals that get a second look in a frame: while all known faces are followed, and while none is or one is lost.
_RELAXED_LOOKS, _URGENT_LOOKS = 3, 8
# When one is lost all may have moved, so there are more for each face allowed, up to a number of faces.
_LOOKS_PER_LOST, _MOST_LOST = 2, 16
# Those of a whole search: some in any case, and more for each face allowed and for each tile.
_FRESH_LOOKS, _LOOKS_PER_FACE, _LOOKS_PER_TILE = 40, 4, 14


class _Found(NamedTuple):
    """A face of this frame, before its close-ups."""

    confidence: float
    prior: Prior
    descriptor: Descriptor | None = None  #: where following it has needed one


class _Memory(NamedTuple):
    """What a track keeps of its last frame."""

    found: _Found
    fitted: pipeline.Fitted
    points: np.ndarray  #: as they were given out, after smoothing


def _checked(image: Picture) -> Picture:
    if not hasattr(image, 'shape'):
        raise TypeError(f'expected an image as a numpy array, not {type(image).__name__}')
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8:
            raise ValueError(f'expected a uint8 image, not {image.dtype}')
        if image.ndim != 2 and (image.ndim != 3 or image.shape[2] not in (1, 3, 4)):
            raise ValueError(f'expected a BGR (h, w, 3) or grey (h, w) image, not shape {image.shape}')
        if image.shape[2:] == (4,):
            image = image[..., :3]
    check_image_size(*image.shape[:2])
    return image


class FaceExtractor:
    """Follows the faces of one video. The arguments are attributes too, and may be changed between frames.

    Parameters
    ----------
    max_faces
        The most faces given for a frame; the largest are kept.
    min_face_size
        The width in pixels of the smallest face to look for.
    min_confidence
        The confidence that a new face needs. One that is followed needs half of it.
    smoothing
        Scales the size of the moves that are taken for noise; 0 turns smoothing off.
    walk
        Whether the walks decide the masks. Without them the prior's coarse odds do.
    first_id
        The id of the first face.

    Examples
    --------
    >>> import cv2
    >>> extractor, video = FaceExtractor(), cv2.VideoCapture('clip.mp4')
    >>> while (frame := video.read()[1]) is not None:
    ...     masks = {face.id: face.parts['outline'].full_mask(frame.shape) for face in extractor.process(frame)}
    """

    def __init__(
        self,
        max_faces: int = 16,
        min_face_size: float = 40,
        min_confidence: float = 0.9,
        smoothing: float = 1.0,
        walk: bool = True,
        first_id: int = 1,
    ) -> None:
        if max_faces < 1 or not min_face_size >= 16 or not 0 < min_confidence < 1 or not smoothing >= 0:
            raise ValueError(
                'need max_faces ≥ 1, min_face_size ≥ 16, min_confidence between 0 and 1, and smoothing ≥ 0'
            )
        self.max_faces, self.min_face_size, self.min_confidence = max_faces, min_face_size, min_confidence
        self.smoothing, self.walk = smoothing, walk
        self._tracker = Tracker(first_id)
        self._detector: Detector | None = None

    def reset(self) -> None:
        """Forget the faces seen so far."""
        self._tracker.reset()

    def compile(self) -> Face:
        """Compile the kernels now, so that the first frame is not late. Returns a face made of a blank image."""
        blank, track = np.zeros((CROP, CROP, 3), np.uint8), Track(0, (0, 0), 1.0, (0, 0))
        window, detector = Window(CROP * (0.5 + 0.5j), complex(CROP)), Detector(CROP, CROP, 40)
        detector.look(blank, window)
        detector.next_tiles(blank, SearchBudget(fresh=False, following=True, lost=False, step=1.0), [])
        detector.search(blank, detector.whole, [], 0)
        for kind in ('thorough', 'quick'):
            found = _Found(0.0, whole_face(blank, networks(kind), window))
            unlikeness(_descriptor(found.prior), _descriptor(found.prior))
            # Twice, so that the second is compared with the first.
            for _ in range(2):
                face = self._finish(blank, found, track, False)
        label_image([face], blank.shape)
        return face

    def process(self, image: Picture, stamp: float | None = None) -> list[Face]:
        """Return the faces of the next frame, largest first.

        Parameters
        ----------
        image
            uint8, BGR (h, w, 3) or grey (h, w).
        stamp
            Its time in seconds, by default now. One more than 1.5 s from the last, or a new size, starts afresh.
        """
        return self._process(image, time.monotonic() if stamp is None else float(stamp), False)

    def _process(self, image: Picture, stamp: float, still: bool) -> list[Face]:
        picture = _checked(image)
        height, width = picture.shape[:2]
        if min(height, width) < _LEAST_SIDE:
            return []
        if self._detector is None or self._detector.key != (height, width, self.min_face_size):
            self._detector = Detector(height, width, self.min_face_size)
            self.reset()
        search = partial(self._search, picture, self._detector, still)
        faces = self._tracker.find(stamp, self.min_confidence, partial(self._follow, picture), search)
        faces = sorted(faces, key=lambda face: -face.prior.settled.side)[: self.max_faces]
        windows = [face.prior.settled for face in faces]
        tracks = self._tracker.assign(
            [(window.centre.real, window.centre.imag) for window in windows],
            [window.side for window in windows],
            None if still else [face.descriptor or _descriptor(face.prior) for face in faces],
        )
        return [self._finish(picture, face, track, still) for face, track in zip(faces, tracks)]

    def _follow(self, picture: Picture, track: Track, least_confidence: float, found: list[_Found]) -> _Found | None:
        """Return a known face, if it is still about where it is expected."""
        last: _Found = track.state.found
        window, settled, expected = last.prior.views[0].window, last.prior.settled, complex(*track.expected)
        if abs(expected - settled.centre) > 2 * _HELD * settled.side:
            window = Window(expected, settled.axis)
        elif window.offset(settled) > _HELD:
            window = settled
        prior = _read(picture, networks('quick'), window, _FOLLOWED_TOLERANCE, last.prior if self.smoothing else None)
        descriptor = last.descriptor if last.descriptor and prior is last.prior else _descriptor(prior)
        # What passes only because it is followed, such as the back of a turning head, must also look the same.
        if sigmoid(prior.logit) < self.min_confidence and track.rules_out(descriptor):
            return None
        face = _Found(sigmoid(prior.logit + (_MISSED if track.missed else _FOLLOWED)), prior, descriptor)
        return face if face.confidence >= least_confidence and _is_another(prior, found) else None

    def _search(
        self, picture: Picture, detector: Detector, still: bool, budget: SearchBudget, found: list[_Found]
    ) -> list[_Found]:
        """Return new faces. While faces are followed, only a small share of the image is searched."""
        faces = list(found)
        known = [face.prior.settled for face in faces]
        tiles = detector.next_tiles(picture, budget, known)
        if not tiles:
            return []
        if budget.fresh:
            looks = _FRESH_LOOKS + _LOOKS_PER_FACE * self.max_faces + _LOOKS_PER_TILE * detector.tile_count
        else:
            looks = budget.allow(_RELAXED_LOOKS, _URGENT_LOOKS)
            looks += _LOOKS_PER_LOST * min(self.max_faces, _MOST_LOST) * budget.lost
        for candidate in detector.search(picture, tiles, known, looks, still):
            if not candidate.window.overlaps((face.prior.settled for face in faces), _SAME_FACE):
                face = _confirmed(picture, candidate, faces, still)
                if face.confidence >= self.min_confidence and _is_another(face.prior, faces):
                    faces.append(face)
        return faces[len(found) :]

    def _finish(self, picture: Picture, found: _Found, track: Track, still: bool) -> Face:
        memory: _Memory | None = track.state
        last = memory.fitted if memory else None
        kept = last.prior if last and self.smoothing else None
        prior = look_closer(picture, found.prior, kept, still)
        fitted = pipeline.fit_parts(picture, prior, last, still, self.walk)
        points = fitted.points
        if memory and self.smoothing:
            noise = _NOISE * self.smoothing * track.size
            points = smooth_face(memory.points, points, pipeline.GROUPS, noise, self._tracker.step)
        track.state, points = _Memory(found, fitted, points), points.copy()
        confidence, of_parts = pipeline.confidences(
            points,
            prior.errors,
            prior.settled.side,
            prior.shown,
            fitted.appearance.rotation[2, 2],
            found.confidence,
            (picture.shape[0], picture.shape[1]),
        )
        parts = zip(scheme.PARTS, pipeline.CONTOURS, of_parts.tolist(), fitted.masks)
        return Face(
            track.id,
            found.confidence,
            points[: scheme.POINTS],
            confidence,
            points[pipeline.PUPILS],
            {name: Part(points[rows], value, mask) for name, rows, value, mask in parts},
            fitted.appearance,
        )


def _read(picture: Picture, nets: Networks, window: Window, tolerance: float, kept: Prior | None = None) -> Prior:
    """Return the prior of the face about there, reading again while the window is more than ``tolerance`` off."""
    for _ in range(_MOST_READINGS):
        prior = whole_face(picture, nets, window, kept)
        if prior.logit < _HOPELESS or window.offset(prior.settled) < tolerance:
            break
        window = prior.settled
    return prior


def _confirmed(picture: Picture, candidate: Candidate, faces: list[_Found], still: bool) -> _Found:
    """Return a new face as the thorough network reads it, unless the quick one leaves no doubt."""
    (centre, axis), priors = candidate.window, []
    # The detector sometimes has a likely face upside down; in a still there is also time for an upright one askew.
    axes = [axis]
    if candidate.logit > 0:
        axes += [-axis, complex(abs(axis))] if still else [-axis]
    for start in axes:
        priors.append(_read(picture, networks('quick'), Window(centre, start), _FOLLOWED_TOLERANCE))
        if priors[-1].logit > _LIKELY:
            break
    prior = max(priors, key=lambda each: each.logit)
    if prior.logit < (_HOPELESS if still else 0) or not _is_another(prior, faces):
        return _Found(0.0, prior)
    certain = np.inf if still else _CERTAIN
    if prior.logit > certain:
        return _Found(sigmoid(prior.logit), prior)
    prior = _read(picture, networks('thorough'), prior.settled, _NEW_TOLERANCE)
    if _HOPELESS < prior.logit < certain:
        prior = with_other_readings(picture, prior)
    return _Found(sigmoid(prior.logit), prior)


def _is_another(prior: Prior, faces: list[_Found]) -> bool:
    """Return whether a prior is of a face's size, and of none of these."""
    others = (face.prior.settled for face in faces)
    return prior.settled.side > _LEAST_SIDE and not prior.settled.overlaps(others, _SAME_FACE)


def _descriptor(prior: Prior) -> Descriptor:
    return describe(prior.views[0].crop, prior.points, prior.shown, prior.views[0].window)


def extract_faces(
    image: Picture, max_faces: int = 100, min_face_size: float = 40, min_confidence: float = 0.9, walk: bool = True
) -> list[Face]:
    """Return the faces of one picture, largest first. It is searched whole, and read by the thorough networks.

    Parameters
    ----------
    image
        uint8, BGR (h, w, 3) or grey (h, w).
    max_faces, min_face_size, min_confidence, walk
        As for ``FaceExtractor``.

    Examples
    --------
    >>> import cv2
    >>> for face in extract_faces(cv2.imread('photo.jpg')):  # doctest: +SKIP
    ...     print(face.landmarks[30], face.parts['mouth'].confidence)
    """
    return FaceExtractor(max_faces, min_face_size, min_confidence, walk=walk)._process(image, 0.0, True)
