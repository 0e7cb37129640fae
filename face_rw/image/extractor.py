"""Finds and follows the faces of a picture or a video."""

from __future__ import annotations

import itertools
import time
from functools import partial
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.face import Face, Part
from face_rw.core.limits import check_image_size
from face_rw.image import prior
from face_rw.image.contours import prior_contours
from face_rw.image.detector import Detector, Window, overlaps
from face_rw.image.layout import CROP, MIRROR, face_window
from face_rw.image.refine import refine
from face_rw.image.sampling import Picture, cut, grey
from face_rw.image.snap import TRUST
from face_rw.nn.jit import kernel
from face_rw.nn.network import chance, shipped
from face_rw.tracking.descriptor import describe
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.smoothing import smooth
from face_rw.tracking.tracker import Track, Tracker

# A face's points are kept in one array: the landmarks, the pupils, then the contours.
_GROUPS = np.r_[scheme.POINT_LABELS, 4, 5, np.repeat(np.arange(1, 8), np.diff(scheme.CONTOUR_BOUNDS))].astype(np.int64)
_CONTOURS = [slice(70 + start, 70 + end) for start, end in itertools.pairwise(scheme.CONTOUR_BOUNDS.tolist())]
# Moves up to about this share of the window's side are taken for noise.
_NOISE = 0.004
# The log odds that a face which was there a frame ago still is.
_FOLLOWED = 3.0


class _Fit(NamedTuple):
    """The prior of one face, in the crop that it was read from."""

    score: float
    window: Window  # of the crop
    settled: Window  # as the points would place it
    crop: np.ndarray
    levels: np.ndarray
    points: np.ndarray
    errors: np.ndarray
    shown: np.ndarray


class _Memory(NamedTuple):
    """What a track keeps of its last frame."""

    window: Window
    levels: np.ndarray
    points: np.ndarray


@kernel
def _to_image(
    landmarks: np.ndarray,
    contours: np.ndarray,
    errors: np.ndarray,
    shown: np.ndarray,
    score: float,
    window: Window,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all points as (n, 2) image pixels, each landmark's confidence, and each part's."""
    points = np.empty((len(landmarks) + len(contours), 2))
    for i in range(len(points)):
        point = window[0] + window[1] * (1 / CROP) * ((landmarks[i] if i < 70 else contours[i - 70]) - prior.MIDDLE)
        points[i, 0], points[i, 1] = point.real, point.imag
    confidence, parts, counts = np.zeros(68), np.zeros(7), np.zeros(7)
    for i in range(68):
        if -0.5 <= points[i, 0] < width - 0.5 and -0.5 <= points[i, 1] < height - 0.5:
            confidence[i] = score * shown[i] / (1 + (errors[i] / 6) ** 2)
        parts[_GROUPS[i] - 1] += confidence[i]
        counts[_GROUPS[i] - 1] += 1
    for p in range(7):
        parts[p] /= counts[p]
    return points, confidence, parts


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
        Whether the pixels refine the prior. Turn it off only to measure what they add.
    first_id
        The id of the first face.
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
        self._face, self._close_ups = (
            shipped('prior', 'face'),
            (shipped('close_ups', 'eye'), shipped('close_ups', 'mouth')),
        )
        self._tracker = Tracker(first_id)
        self._detector: Detector | None = None

    def reset(self) -> None:
        """Forget the faces seen so far."""
        self._tracker.reset()

    def compile(self) -> Face:
        """Compile the kernels now, so that the first frame is not late. Returns a face made of a blank image."""
        blank, track = np.zeros((CROP, CROP, 3), np.uint8), Track(0, (0, 0), 1.0, (0, 0))
        detector = Detector(CROP, CROP, 40)
        detector.look(blank, (prior.MIDDLE, complex(CROP)))
        detector.next_tiles(blank, SearchBudget(fresh=False, following=True, lost=False, step=1.0), [])
        extract_faces(blank)
        for _ in range(2):
            fit = self._fit(blank, (prior.MIDDLE, complex(CROP)), np.inf, 0)
            describe(fit.crop, fit.points, fit.shown)
            face = self._finish(blank, fit, track, False)
        return face

    def process(self, image: Picture, stamp: float | None = None) -> list[Face]:
        """Return the faces of the next frame, largest first.

        ``image`` is uint8, BGR (h, w, 3) or grey (h, w). ``stamp`` is its time in seconds, by default now.
        A stamp more than 1.5 s from the last, or a new size, starts afresh.
        """
        return self._process(image, time.monotonic() if stamp is None else float(stamp), False)

    def _process(self, image: Picture, stamp: float, still: bool) -> list[Face]:
        picture = _checked(image)
        height, width = picture.shape[:2]
        if min(height, width) < 16:
            return []
        if self._detector is None or self._detector.key != (height, width, self.min_face_size):
            self._detector = Detector(height, width, self.min_face_size)
            self.reset()
        fits = self._tracker.find(
            stamp, self.min_confidence, partial(self._follow, picture), partial(self._search, picture, self._detector)
        )
        fits = sorted(fits, key=lambda fit: -abs(fit.settled[1]))[: self.max_faces]
        tracks = self._tracker.assign(
            [(fit.settled[0].real, fit.settled[0].imag) for fit in fits],
            [abs(fit.settled[1]) for fit in fits],
            None if still else [describe(fit.crop, fit.points, fit.shown) for fit in fits],
        )
        return [self._finish(picture, fit, track, still) for fit, track in zip(fits, tracks)]

    def _follow(self, picture: Picture, track: Track, least_confidence: float, found: list[_Fit]) -> _Fit | None:
        """Return the fit of a known face, if it is still about where it is expected."""
        centre, axis = track.state.window
        if abs((expected := complex(*track.expected)) - centre) > 0.04 * track.size:
            centre = expected
        fit = self._fit(picture, (centre, axis), 0.07, -1 if track.missed else _FOLLOWED)
        if fit.score < least_confidence or overlaps(fit.settled, [other.settled for other in found], 0.2):
            return None
        return fit

    def _search(self, picture: Picture, detector: Detector, budget: SearchBudget, found: list[_Fit]) -> list[_Fit]:
        """Return the fits of new faces. While faces are followed, only a small share of the image is searched."""
        known, fits = [fit.settled for fit in found], []
        tiles = detector.next_tiles(picture, budget, known)
        if not tiles:
            return []
        looks = budget.allow(3, 8) + 2 * self.max_faces * budget.lost
        if budget.fresh:
            looks = 40 + 4 * self.max_faces + 2 * detector.tile_count
        for odds, window in detector.search(picture, tiles, known, looks):
            if not overlaps(window, known):
                fit = self._fit(picture, window, 0.035, min(odds, 4) / 2 - 3)
                if fit.score >= self.min_confidence and not overlaps(fit.settled, known):
                    fits.append(fit)
                    known.append(fit.settled)
        return fits

    def _fit(self, picture: Picture, window: Window, tolerance: float, belief: float) -> _Fit:
        """Return the prior of the face about there, looking again while the window is more than ``tolerance`` off.

        ``belief`` is the log odds of a face from other evidence.
        """
        for _ in range(3):
            crop = cut(picture, *window, CROP, CROP)
            levels = grey(crop)
            odds, points, errors, shown = prior.whole_face(self._face, levels)
            score = chance(odds + belief + prior.colour_odds(crop, points, shown))
            centre, axis = face_window(points)
            settled = window[0] + window[1] * (centre - prior.MIDDLE) / CROP, window[1] * axis / CROP
            fit = _Fit(score if abs(settled[1]) > 16 else 0.0, window, settled, crop, levels, points, errors, shown)
            if odds < -9 or _offset(window, settled) < tolerance:
                break
            window = settled
        return fit

    def _averaged(self, picture: Picture, fit: _Fit) -> _Fit:
        """Return a fit whose points are the mean over mirrored and zoomed crops, for a still has time to spare."""
        centre, axis = fit.settled
        views = []
        for zoom, mirrored in ((0.97, False), (0.97, True), (1.03, False), (1.03, True)):
            levels = grey(cut(picture, centre, axis * zoom, CROP, CROP, mirrored))
            _, points, errors, _ = prior.whole_face(self._face, levels)
            prior.look_closer(*self._close_ups, levels, points, errors)
            views.append(zoom * (-(points - prior.MIDDLE)[MIRROR].conj() if mirrored else points - prior.MIDDLE))
        crop = cut(picture, centre, axis, CROP, CROP)
        return fit._replace(
            window=fit.settled,
            crop=crop,
            levels=grey(crop),
            points=np.mean(views, 0) + prior.MIDDLE,
            errors=errors[scheme.MIRROR],
        )

    def _finish(self, picture: Picture, fit: _Fit, track: Track, still: bool) -> Face:
        if still:
            fit = self._averaged(picture, fit)
        else:
            prior.look_closer(*self._close_ups, fit.levels, fit.points, fit.errors)
        memory: _Memory | None = track.state
        # Change between frames means something only where the crop has stayed in place.
        previous = memory.levels if memory and memory.window == fit.window and not track.missed else fit.levels
        landmarks, contours, trace, box = refine(fit.crop, fit.levels, previous, fit.points, fit.shown, TRUST)
        if not self.walk:
            landmarks, contours = fit.points[:70], prior_contours(fit.points)
        points, confidence, parts = _to_image(
            landmarks, contours, fit.errors, fit.shown, fit.score, fit.window, *picture.shape[:2]
        )
        if memory and self.smoothing:
            points = smooth(memory.points, points, _GROUPS, _NOISE * self.smoothing * track.size, self._tracker.step)
        # A window that stays put while the face is still adds no jitter of its own.
        track.state = _Memory(
            fit.window if _offset(fit.window, fit.settled) < 0.02 else fit.settled, fit.levels, points.copy()
        )
        step = fit.window[1] / CROP
        corner = fit.window[0] + step * (box - prior.MIDDLE)
        to_image = np.array(((step.real, -step.imag, corner.real), (step.imag, step.real, corner.imag)))
        return Face(
            track.id,
            fit.score,
            points[:68],
            confidence,
            points[68:70],
            {name: Part(points[rows], value) for name, rows, value in zip(scheme.PARTS, _CONTOURS, parts.tolist())},
            (trace, to_image),
        )


def _offset(window: Window, other: Window) -> float:
    """Return how far apart two windows are, as a share of their side."""
    return (abs(other[0] - window[0]) + 0.4 * abs(other[1] - window[1])) / abs(window[1])


def extract_faces(
    image: Picture, max_faces: int = 100, min_face_size: float = 40, min_confidence: float = 0.9, walk: bool = True
) -> list[Face]:
    """Return the faces of one uint8 BGR or grey picture, largest first. The arguments are ``FaceExtractor``'s."""
    return FaceExtractor(max_faces, min_face_size, min_confidence, walk=walk)._process(image, 0.0, True)
