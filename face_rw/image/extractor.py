"""Finds and follows the faces of a picture or a video."""

from __future__ import annotations

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face, Part, label_image
from face_rw.core.limits import check_image_size
from face_rw.core.window import Window
from face_rw.image import pipeline
from face_rw.image.aiming import aimed, in_image
from face_rw.image.correction import CALLS_A_ROUND, Corrections
from face_rw.image.covers import with_mouth_checked
from face_rw.image.detector import Detector
from face_rw.image.eyes import with_eye_states
from face_rw.image.finding import MIN_SIDE, Found, descriptor_of, is_another, new_faces
from face_rw.image.keyframes import Keyframe
from face_rw.image.layout import CROP, FACE
from face_rw.image.prior import Prior, read_face, with_close_ups, with_ensemble
from face_rw.image.quality import FAST, HOPELESS_LOGIT, Quality, quality_named
from face_rw.image.sampling import Picture
from face_rw.image.settling import next_window, read_settled, settled_prior
from face_rw.nn.network import sigmoid
from face_rw.tracking.descriptor import Descriptor, descriptor_distance
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.smoothing import smooth_face, smooth_rotation
from face_rw.tracking.tracker import Track, Tracker

# Moves up to about this share of the window's side are taken for noise.
_NOISE = 0.0038
# The same for turns of the head, in radians.
_TURN_NOISE = 0.045
# The most by which that grows in a frame that is harder to read than the last.
_MAX_NOISE_GAIN = 4.0
# The prior logit that a face which was there a frame ago still is.
_FOLLOWED_LOGIT = 2.0
# The same for one that has been missed since.
_MISSED_LOGIT = -1.0


class _Memory(NamedTuple):
    """What a track keeps of its last frame."""

    prior: Prior  #: before its close-ups
    descriptor: Descriptor
    fitted: pipeline.Fitted
    smoothed: pipeline.Fitted  #: as it was given out
    velocity: np.ndarray  #: that of ``smooth_face``
    corrections: Corrections
    keyframe: Keyframe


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
        Scales the size of the moves that are taken for noise; 0 turns smoothing off, and reads each frame on its own.
    walk
        Whether the walks decide the masks. Without them the prior's coarse masks are used.
    first_id
        The id of the first face.
    quality
        ``'fast'``, or ``'exact'``, which reads each frame as ``extract_faces`` reads a still and takes several times
        as long. Faces are followed and smoothed alike in both.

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
        quality: str = 'fast',
    ) -> None:
        if max_faces < 1 or not min_face_size >= MIN_SIDE or not 0 < min_confidence < 1 or not smoothing >= 0:
            raise ValueError(
                'need max_faces ≥ 1, min_face_size ≥ 16, min_confidence between 0 and 1, and smoothing ≥ 0'
            )
        quality_named(quality)
        self.max_faces = max_faces
        self.min_face_size = min_face_size
        self.min_confidence = min_confidence
        self.smoothing = smoothing
        self.walk = walk
        self.quality = quality
        self._tracker = Tracker(first_id)
        self._detector: Detector | None = None

    def reset(self) -> None:
        """Forget the faces seen so far."""
        self._tracker.reset()

    def compile(self) -> Face:
        """Compile the kernels now, so that the first frame is not late. Returns a face made of a blank image."""
        blank = np.zeros((CROP, CROP, 3), np.uint8)
        window = Window(CROP * (0.5 + 0.5j), complex(CROP))
        detector = Detector(CROP, CROP, 40)
        detector.verify(blank, window)
        detector.next_tiles(blank, SearchBudget(fresh=False, following=True, lost=False, step=1.0), [])
        detector.search(blank, detector.whole, [], 0)
        track = Track(0, (0, 0), 1.0, (0, 0))
        for networks in ('thorough', 'quick'):
            prior = read_face(blank, networks, window)
            found = Found(0.0, prior, descriptor_of(prior), blank)
            descriptor_distance(found.descriptor, found.descriptor)
            # Twice, so that the second is compared with the first.
            for _ in range(2):
                face = self._finish(blank.shape, found, track, FAST)
        track.state.keyframe.compile()
        # This loads the thorough networks of all the views.
        for _ in range(CALLS_A_ROUND):
            self._renew_a_correction([track])
        label_image([face], blank.shape)
        return face

    def process(self, image: Picture, stamp: float | None = None, camera: Intrinsics | None = None) -> list[Face]:
        """Return the faces of the next frame, largest first.

        Parameters
        ----------
        image
            uint8, BGR (h, w, 3) or grey (h, w).
        stamp
            Its time in seconds, by default now. One more than 1.5 s from the last, or a new size, starts afresh.
        camera
            Its calibration. With one, each face is read as a camera that is aimed at it would see it.
        """
        stamp = time.monotonic() if stamp is None else float(stamp)
        picture = _checked(image)
        camera = None if camera is None else Intrinsics.of(camera).checked()
        quality = quality_named(self.quality)
        height, width = picture.shape[:2]
        if min(height, width) < MIN_SIDE:
            return []
        if self._detector is None or self._detector.key != (height, width, self.min_face_size):
            self._detector = Detector(height, width, self.min_face_size)
            self.reset()
        follow = partial(self._follow, picture, camera, quality)
        search = partial(new_faces, picture, camera, quality, self._detector, self.max_faces, self.min_confidence)
        faces = self._tracker.find(stamp, self.min_confidence, follow, search)
        faces = sorted(faces, key=lambda face: -face.prior.settled.side)[: self.max_faces]
        windows = [face.prior.settled for face in faces]
        tracks = self._tracker.assign(
            [(window.centre.real, window.centre.imag) for window in windows],
            [window.side for window in windows],
            [face.descriptor for face in faces],
        )
        finished = [self._finish(picture.shape, face, track, quality) for face, track in zip(faces, tracks)]
        if tracks and self.smoothing and quality.uses_last_frame:
            self._renew_a_correction(tracks, busy=self._detector.has_searched)
        return finished

    def _renew_a_correction(self, tracks: list[Track], busy: bool = False) -> None:
        """Give the face that has waited longest at most one pass of a thorough network, if it is due."""
        memory: _Memory = min((track.state for track in tracks), key=lambda memory: memory.corrections.due)
        if memory.corrections.is_due(self._tracker.now, busy):
            memory.corrections.renew(memory.keyframe.prior, self._tracker.now)

    def _follow(
        self,
        picture: Picture,
        camera: Intrinsics | None,
        quality: Quality,
        track: Track,
        min_confidence: float,
        found: list[Found],
    ) -> Found | None:
        """Return a known face, if it is still about where it is expected."""
        memory: _Memory = track.state
        window = next_window(memory.prior, complex(*track.expected))
        view = aimed(picture, camera, window.centre)
        if self.smoothing and quality.uses_last_frame:
            correction = memory.corrections.of_views[FACE]
            prior = memory.keyframe.follow(view, window, memory.prior, correction, self._tracker.now)
            prior = settled_prior(view, quality.networks, prior, correction)
        else:
            prior = read_settled(view, quality.networks, window)
        if quality.ensemble and prior.logit > HOPELESS_LOGIT:
            prior = with_ensemble(view, prior)
        looks_the_same = prior is memory.prior or prior.readings[FACE].carried
        descriptor = memory.descriptor if looks_the_same else descriptor_of(prior)
        # What passes only because it is followed, such as the back of a turning head, must also look the same.
        if sigmoid(prior.logit) < self.min_confidence and track.rules_out(descriptor):
            return None
        confidence = sigmoid(prior.logit + (_MISSED_LOGIT if track.missed else _FOLLOWED_LOGIT))
        if confidence < min_confidence or not is_another(prior, found):
            return None
        return Found(confidence, prior, descriptor, view)

    def _finish(self, shape: tuple[int, ...], found: Found, track: Track, quality: Quality) -> Face:
        """Read a face's close-ups, fit its parts, smooth its points, and leave all that with its track."""
        memory: _Memory | None = track.state
        last = memory.fitted if memory and quality.uses_last_frame else None
        reusable = last.prior if last and self.smoothing else None
        corrections = memory.corrections if memory and reusable else Corrections(self._tracker.now)
        prior = with_close_ups(found.view, found.prior, reusable, quality, corrections.of_views)
        if memory and prior.readings[FACE].carried:
            keyframe = memory.keyframe
            prior = keyframe.with_close_ups_followed(found.prior, prior)
        else:
            keyframe = Keyframe(prior, self._tracker.now)
        prior = with_eye_states(found.view, prior, reusable, quality)
        prior = with_mouth_checked(prior, reusable)
        fitted = pipeline.fit_parts(found.view, prior, last, quality, self.walk)
        shown = in_image(fitted, found.view)
        velocity = memory.velocity if memory else np.zeros(2)
        if memory and self.smoothing:
            shown = self._smooth(shown, memory, track.size)
        track.state = _Memory(found.prior, found.descriptor, fitted, shown, velocity, corrections, keyframe)
        return _face(track.id, found.confidence, shown, (shape[0], shape[1]))

    def _smooth(self, fitted: pipeline.Fitted, memory: _Memory, size: float) -> pipeline.Fitted:
        prior, points, masks, appearance = fitted
        last, step = memory.smoothed, self._tracker.step
        points = smooth_face(
            last.points, points, pipeline.GROUPS, _NOISE * self.smoothing * size, step, memory.velocity
        )
        turn_noise = _TURN_NOISE * self.smoothing * _noise_gain(prior, last.prior)
        rotation = smooth_rotation(last.appearance.rotation, appearance.rotation, turn_noise, step)
        return pipeline.Fitted(prior, points, masks, appearance._replace(rotation=rotation))


def _face(face_id: int, confidence: float, fitted: pipeline.Fitted, size: tuple[int, int]) -> Face:
    prior = fitted.prior
    points = fitted.points.copy()
    facing = fitted.appearance.rotation[2, 2]
    of_points, of_parts = pipeline.confidences(
        points, prior.errors, prior.settled.side, prior.visibility, facing, confidence, size
    )
    parts = {
        name: Part(points[rows], value, mask)
        for name, rows, value, mask in zip(scheme.PARTS, pipeline.CONTOURS, of_parts.tolist(), fitted.masks)
    }
    landmarks, pupils = points[: scheme.POINTS], points[pipeline.PUPILS]
    return Face(face_id, confidence, landmarks, of_points, pupils, parts, fitted.appearance)


def _noise_gain(prior: Prior, last: Prior) -> float:
    """Return how much noisier a frame is than the last, as the unlit one of a strobing camera is; at least 1."""
    ratio = sum(prior.errors.tolist()) / sum(last.errors.tolist())
    return min(max(ratio**2, 1.0), _MAX_NOISE_GAIN)


def extract_faces(
    image: Picture,
    max_faces: int = 100,
    min_face_size: float = 40,
    min_confidence: float = 0.9,
    walk: bool = True,
    camera: Intrinsics | None = None,
) -> list[Face]:
    """Return the faces of one picture, largest first. It is searched whole, and read by the thorough networks.

    Parameters
    ----------
    image
        uint8, BGR (h, w, 3) or grey (h, w).
    max_faces, min_face_size, min_confidence, walk, camera
        As for ``FaceExtractor`` and its ``process``.

    Examples
    --------
    >>> import cv2
    >>> for face in extract_faces(cv2.imread('photo.jpg')):  # doctest: +SKIP
    ...     print(face.landmarks[30], face.parts['mouth'].confidence)
    """
    extractor = FaceExtractor(max_faces, min_face_size, min_confidence, walk=walk, quality='exact')
    return extractor.process(image, 0.0, camera)
