"""Locates and follows the nose tip and the inner eye corners of every head in depth images or clouds."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.camera import Intrinsics, face_frame
from face_rw.core.head import Head
from face_rw.core.rotations import DOWN
from face_rw.depth import synthetic
from face_rw.depth.candidates import is_candidate
from face_rw.depth.cloud import check_seen_from_origin, view_of_points
from face_rw.depth.curvature import sample_surface
from face_rw.depth.finding import Settings, find_heads, follow_head, is_new_head
from face_rw.depth.fit import LEFT, RIGHT, Guess, HeadFit
from face_rw.depth.matching import COARSE, DIVISORS, USUAL_DIVISOR, shipped_landmark
from face_rw.depth.patch import NEAREST
from face_rw.depth.proposals import PROPOSAL_RADIUS, propose
from face_rw.depth.scale import check_scale_by_heads
from face_rw.depth.view import View, scale_of, view_of_depth
from face_rw.nn.network import sigmoid
from face_rw.tracking.search import SearchBudget
from face_rw.tracking.smoothing import smooth
from face_rw.tracking.tracker import Track, Tracker

# A head's size in metres.
_HEAD = 0.2
# While no head is missing, the search runs once in this many seconds, and takes the next so many proposals.
_SEARCH_PERIOD = 0.06
_PROPOSALS_WITH_NETWORKS = 6
_PROPOSALS_WITH_MAPS = 3
# What having been seen in the last frame adds to a head's logit.
_FOLLOWED_LOGIT = 1.0
# Moves of about this many metres are smoothed as the sensor's noise.
_JITTER = 0.002
# The three points are smoothed as one group.
_ONE_GROUP = np.zeros(3, np.int64)
# In a stream that has shown no head, other depth scales are tried at this interval, in frames.
_SCALE_CHECK_PERIOD = 30
# ``curvature`` gives every sample for the nearest few proposals, and coarse ones for the rest.
_FINE_PROPOSALS = 6
# The values of its last column.
_NOSE_CANDIDATE, _EYE_CANDIDATE = 1, 2


class DepthLocator:
    """Finds and follows the heads of one sensor. The arguments are attributes too, and may be changed between frames.

    Parameters
    ----------
    max_heads
        The largest number of heads given for a frame.
    min_confidence
        The confidence that a new head needs. One that is followed needs half of it.
    radius_divisor
        A local shape map's radius is the head's width over this: 5, 6 or 7.
    first_id
        The id of the first head.
    networks
        False finds the points by shape index and curvedness, an SVM and the shape maps alone. That is slower and less
        exact, reaches less far, and gives a pose only when both eye corners are seen.

    Attributes
    ----------
    view : View or None
        The last input as a range image, for ``face_rw.depth.drawing``.

    Examples
    --------
    >>> from face_rw.depth.synthetic import CAMERA, mean_face, render
    >>> depth = render(mean_face(nose=(0.1, 0.2, 0.8))[0])
    >>> (head,) = DepthLocator().from_depth(depth, CAMERA)
    >>> head.nose_tip.round(2)
    array([0.1, 0.2, 0.8])
    """

    def __init__(
        self,
        max_heads: int = 16,
        min_confidence: float = 0.9,
        radius_divisor: int = USUAL_DIVISOR,
        first_id: int = 1,
        networks: bool = True,
    ) -> None:
        if max_heads < 1 or not 0 < min_confidence < 1 or radius_divisor not in DIVISORS:
            raise ValueError('need max_heads ≥ 1, min_confidence between 0 and 1, and radius_divisor 5, 6 or 7')
        self.max_heads = max_heads
        self.min_confidence = min_confidence
        self.radius_divisor = radius_divisor
        self.networks = networks
        self.view: View | None = None
        self._tracker = Tracker(first_id)
        self._frames = 0
        self._next_proposal = 0
        self._since_search = 0.0
        self._proven_scale: float | None = None

    def reset(self) -> None:
        """Forget the heads seen so far."""
        self._tracker.reset()

    @staticmethod
    def compile() -> None:
        """Compile the kernels now, so that the first frame is not late."""
        locator = DepthLocator()
        surface, _ = synthetic.mean_face((0, 0, 0.6))
        points = surface[::7]
        for stamp in (0.0, 0.1):
            locator.from_points(points, stamp)
        locator.networks = False
        locator.from_points(points)

    def from_depth(
        self, depth: np.ndarray, intrinsics: Intrinsics, stamp: float | None = None, scale: float | None = None
    ) -> list[Head]:
        """Return the heads of a depth image.

        Parameters
        ----------
        depth
            (h, w) uint16 or float: z along the optical axis. 0, NaN and infinities are holes.
        intrinsics
            The image's camera, with its lens unless the image is rectified.
        stamp
            The frame's time in seconds. With one, heads are followed from call to call.
        scale
            Metres for each unit of ``depth``. By default uint16 is millimetres and float is metres.

        Returns
        -------
        list of Head
            Best first, in metres in the camera's optical frame.

        Raises
        ------
        ValueError
            For bad input, which includes values that only make sense at another scale.
        """
        depth = np.asarray(depth)
        view = view_of_depth(depth, intrinsics, scale)
        scale = scale_of(depth, scale)
        heads = self._locate(view, stamp)
        if heads:
            self._proven_scale = scale
        elif scale != self._proven_scale and (stamp is None or self._frames % _SCALE_CHECK_PERIOD == 1):
            check_scale_by_heads(view.image, scale, self._settings)
        return heads

    def from_points(
        self,
        xyz: ArrayLike,
        stamp: float | None = None,
        viewpoint: ArrayLike | None = None,
        up: ArrayLike | None = None,
    ) -> list[Head]:
        """Return the heads of a point cloud.

        Parameters
        ----------
        xyz
            (n, 3) or (h, w, 3) metres. NaN and (0, 0, 0) are holes.
        stamp
            As for ``from_depth``.
        viewpoint
            (3,) where the sensor was, in the cloud's frame. By default it is the origin. For a scan of a face alone,
            take a place about 0.7 m in front of it.
        up
            (3,) the cloud's upward direction, if known. Heads are found without it, at any roll.

        Returns
        -------
        list of Head
            Best first, in metres in the cloud's frame.

        Raises
        ------
        ValueError
            For bad input, which includes millimetres, and a cloud that needs a viewpoint but has none.
        """
        view, sample = view_of_points(xyz, viewpoint, up)
        heads = self._locate(view, stamp)
        if viewpoint is None and not heads:
            check_seen_from_origin(sample)
        return heads

    def curvature(self) -> np.ndarray:
        """Return the shape of the last input's surface, wherever it bulges as a head does.

        Returns
        -------
        (n, 6) ndarray
            x, y, z in the input's frame; S; C in 1/m; and 1 for a nose candidate, 2 for an eye candidate, or else 0.
        """
        rows = [np.empty((0, 6))]
        svms = [shipped_landmark(name, USUAL_DIVISOR).svm for name in ('nose', 'eye')]
        if self.view is not None:
            for centres, stride in zip(np.split(propose(self.view.image), [_FINE_PROPOSALS]), (1, COARSE)):
                surface = sample_surface(self.view.image, centres, PROPOSAL_RADIUS, stride)
                nose, eye = (is_candidate(surface, svm) for svm in svms)
                points = self.view.to_input(surface.points)
                kinds = np.select([nose, eye], [_NOSE_CANDIDATE, _EYE_CANDIDATE])
                rows.append(np.c_[points, surface.shape_index, surface.curvedness, kinds])
        return np.concatenate(rows)

    @property
    def _settings(self) -> Settings:
        return Settings(self.max_heads, self.min_confidence, self.radius_divisor, bool(self.networks))

    def _locate(self, view: View | None, stamp: float | None) -> list[Head]:
        self.view = view
        self._frames += 1
        tracker = Tracker() if stamp is None else self._tracker
        fits = tracker.find(float(stamp or 0), self.min_confidence, self._follow, self._search)
        fits = sorted(fits, key=lambda fit: -fit.face_logit)[: self.max_heads]
        fits = [fit.in_input_frame(view) for fit in fits] if view else []
        tracks = tracker.assign([fit.nose.tolist() for fit in fits], [_HEAD] * len(fits))
        heads = [_head(fit, track, tracker.step) for fit, track in zip(fits, tracks)]
        return [head for head in heads if any(point is not None for point in head.points)]

    def _follow(self, track: Track, min_confidence: float, found: list[HeadFit]) -> HeadFit | None:
        if self.view is None or (nose := self.view.to_camera(np.array(track.expected)))[2] < NEAREST:
            return None
        down = DOWN if track.state.down is None else self.view.frame @ track.state.down
        fit = follow_head(self.view.image, Guess(nose, down, 0.0 if track.missed else _FOLLOWED_LOGIT), self._settings)
        return fit if fit and sigmoid(fit.face_logit) >= min_confidence and is_new_head(fit, found) else None

    def _search(self, budget: SearchBudget, found: list[HeadFit]) -> list[HeadFit]:
        self._since_search += budget.step
        if self.view is None or (budget.relaxed and self._since_search < _SEARCH_PERIOD):
            return []
        turns = round(self._since_search / _SEARCH_PERIOD)
        self._since_search = 0.0
        proposals = propose(self.view.image)
        for fit in found:
            proposals = proposals[np.abs(proposals - fit.nose).max(1) > _HEAD / 2]
        count = turns * (_PROPOSALS_WITH_NETWORKS if self.networks else _PROPOSALS_WITH_MAPS)
        if budget.relaxed and count < len(proposals):
            proposals = proposals.take(range(self._next_proposal, self._next_proposal + count), 0, mode='wrap')
            self._next_proposal += count
        return find_heads(self.view.image, proposals, found, self._settings)


def _head(fit: HeadFit, track: Track, step: float) -> Head:
    """Smooth a fit against its track's last one, store it in the track, and return it as a Head."""
    if track.state is not None:
        # A point that was hidden had no place to be smoothed from.
        before = np.where(track.state.visibility_logits[:, None] > 0, track.state.points, fit.points)
        fit = fit._replace(points=smooth(before, fit.points, _ONE_GROUP, _JITTER, step))
    track.state = fit
    points = fit.points.copy()
    logits = fit.visibility_logits.tolist()
    nose, right, left = (point if logit > 0 else None for point, logit in zip(points, logits))
    pose = None
    if fit.axes is not None and nose is not None and (right is not None or left is not None):
        pose = (points[RIGHT] + points[LEFT]) / 2, face_frame(*fit.axes)
    confidence = sigmoid(fit.face_logit)
    point_confidence = confidence * np.array([sigmoid(logit) for logit in logits])
    return Head(track.id, confidence, nose, right, left, point_confidence, pose)
