"""Locates and follows the nose tip and the inner eye corners of every head in depth images or clouds."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.camera import Intrinsics, face_frame
from face_rw.core.head import Head
from face_rw.depth import search, synthetic
from face_rw.depth.candidates import PIECE, SPACING, surface
from face_rw.depth.cloud import check_seen_from_origin, view_of_points
from face_rw.depth.fit import Guess, HeadFit, is_apart
from face_rw.depth.pipeline import Settings, confirm, find_heads, nose_candidates
from face_rw.depth.proposals import propose
from face_rw.depth.view import View, view_of_depth
from face_rw.nn.network import chance, model_file
from face_rw.tracking.smoothing import smooth
from face_rw.tracking.tracker import Track, Tracker

# The log odds that a piece and a candidate need to be looked at further.
_LEAST_PIECE, _LEAST_GLANCE = -2.5, -1.5
_PIECES_WHILE_FOLLOWING = 6
# Side in samples of the square in which a nose's candidates are looked for.
_NOSE_SQUARE = 19
# Two noses are never nearer than this, and a head is about this large, in metres.
_APART, _HEAD = 0.09, 0.2
_ONE_GROUP = np.zeros(3, np.int64)


class DepthLocator:
    """Follows the heads of one sensor. The arguments are attributes too, and may be changed between frames.

    Parameters
    ----------
    max_heads
        The most heads given for a frame.
    min_confidence
        The confidence that a new head needs. One that is followed needs half of it.
    radius_divisor
        A local shape map's radius is the head's width over this: 5, 6 or 7.
    first_id
        The id of the first head.
    networks
        False leaves the networks out, and gives the best candidate of the shape maps.
    """

    def __init__(
        self,
        max_heads: int = 16,
        min_confidence: float = 0.9,
        radius_divisor: int = 6,
        first_id: int = 1,
        networks: bool = True,
    ) -> None:
        if max_heads < 1 or not 0 < min_confidence < 1 or radius_divisor not in search.DIVISORS:
            raise ValueError('need max_heads ≥ 1, min_confidence between 0 and 1, and radius_divisor 5, 6 or 7')
        self.max_heads, self.min_confidence, self.radius_divisor = max_heads, min_confidence, radius_divisor
        self.networks = networks
        self._tracker = Tracker(first_id)
        self._frames = 0
        #: The range image of the last input.
        self.view: View | None = None

    def reset(self) -> None:
        """Forget the heads seen so far."""
        self._tracker.reset()

    @staticmethod
    def compile() -> None:
        """Compile the kernels now, so that the first frame is not late."""
        locator, points = DepthLocator(), synthetic.mean_face((0, 0, 0.6))[0][::7]
        for stamp in (0.0, 0.1):
            locator.from_points(points, stamp)
        locator.curvature()

    def from_depth(
        self, depth: np.ndarray, intrinsics: Intrinsics, stamp: float | None = None, scale: float | None = None
    ) -> list[Head]:
        """Return the heads of a (h, w) depth image, best first, in its optical frame."""
        return self._locate(view_of_depth(depth, intrinsics, scale), stamp)

    def from_points(
        self,
        xyz: ArrayLike,
        stamp: float | None = None,
        viewpoint: ArrayLike | None = None,
        up: ArrayLike | None = None,
    ) -> list[Head]:
        """Return the heads of (n, 3) or (h, w, 3) points in metres, best first, in their frame."""
        self.view, sample = view_of_points(xyz, viewpoint, up)
        heads = self._locate(self.view, stamp)
        if viewpoint is None and not heads:
            check_seen_from_origin(sample)
        return heads

    def curvature(self) -> np.ndarray:
        """Return (n, 6) for the pieces of the last input.

        The columns: x, y, z, S, C in 1/m, and 1 or 2 for a nose or eye candidate.
        """
        rows = [np.empty((0, 6))]
        if self.view is not None:
            image, origin, turn = self.view
            for centre in propose(image):
                frame, heights, shape = surface(image, centre, PIECE)
                row, column = np.nonzero(shape[..., 1])
                height, (index, curvedness) = heights[row, column], shape[row, column, :2].T
                across = (np.c_[column, row] - (PIECE - 1) / 2) * (SPACING * (1 + height / np.linalg.norm(centre)))[
                    :, None
                ]
                nose, eye = (
                    search.accepted(model_file('depth')[f'{part}_svm'], index.copy(), curvedness.copy())
                    for part in ('nose', 'eye')
                )
                rows.append(
                    np.c_[
                        origin + (centre + np.c_[across, height] @ frame) @ turn,
                        index,
                        curvedness,
                        np.where(nose, 1, 2 * eye),
                    ]
                )
        return np.concatenate(rows)

    def _locate(self, view: View | None, stamp: float | None) -> list[Head]:
        self.view, self._frames = view, self._frames + 1
        tracker = Tracker() if stamp is None else self._tracker
        tracker.advance(0.0 if stamp is None else float(stamp))
        if view is None:
            tracker.assign([], [])
            return []
        image, settings = view.image, Settings(self.max_heads, self.min_confidence, self.radius_divisor, self.networks)
        if not self.networks:
            noses = view.to_input(nose_candidates(image, propose(image), self.radius_divisor)[:1])
            tracks = tracker.assign(noses.tolist(), [_HEAD] * len(noses))
            return [Head(t.id, 0.5, nose, None, None, np.array([0.5, 0, 0]), None) for t, nose in zip(tracks, noses)]
        fits: list[HeadFit] = []
        followed = [track for track in tracker.tracks if track.missed <= 3]
        for track in followed:
            guess = Guess(view.to_camera(np.array(track.expected)), view.frame @ track.state.axes[1], not track.missed)
            fit = confirm(image, guess, self.min_confidence / (1 if track.missed else 2), settings)
            if fit and is_apart(fit.nose, fits):
                fits.append(fit)
        whole, proposals = not fits or len(fits) < sum(not track.missed for track in followed), propose(image)
        for fit in fits:
            proposals = proposals[np.abs(proposals - fit.nose).max(1) > _HEAD / 2]
        if not whole:
            count = _PIECES_WHILE_FOLLOWING * tracker.pace
            proposals = np.roll(proposals, -self._frames * count, 0)[:count]
        fits += find_heads(image, proposals, fits, 2 * self.max_heads if whole else 1, settings)
        fits = [fit.in_input_frame(view) for fit in sorted(fits, key=lambda fit: -fit.face_logit)[: self.max_heads]]
        tracks = tracker.assign([fit.nose.tolist() for fit in fits], [_HEAD] * len(fits))
        heads = [_head(fit, track, tracker.step) for fit, track in zip(fits, tracks)]
        return [head for head, fit in zip(heads, fits) if fit.visibility_logits.max() > 0]


def _head(fit: HeadFit, track: Track, step: float) -> Head:
    if track.state is not None:
        fit = fit._replace(points=smooth(track.state.points, fit.points, _ONE_GROUP, 0.002, step))
    track.state, points, logits = fit, fit.points.copy(), fit.visibility_logits.tolist()
    nose, right, left = (point if logit > 0 else None for point, logit in zip(points, logits))
    pose = None
    if fit.axes is not None and logits[0] > 0 and max(logits[1:]) > 0:
        pose = (points[1] + points[2]) / 2, face_frame(*fit.axes)
    confidence = chance(fit.face_logit)
    return Head(track.id, confidence, nose, right, left, confidence * np.array([chance(each) for each in logits]), pose)
