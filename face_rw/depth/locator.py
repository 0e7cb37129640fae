"""Locates and follows the nose tip and the inner eye corners of every head in depth images or clouds."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from face_rw.core.camera import Intrinsics, face_frame
from face_rw.core.head import Head
from face_rw.depth import patch, search, synthetic
from face_rw.depth.candidates import PIECE, SPACING, pieces, surface
from face_rw.depth.cloud import check_seen_from_origin, view_of_points
from face_rw.depth.patch import RangeImage, aim, cut
from face_rw.depth.view import View, view_of_depth
from face_rw.nn.network import chance, model_file, shipped
from face_rw.tracking.tracker import Track, Tracker, smooth

# The log odds that a piece and a candidate need to be looked at further.
_LEAST_PIECE, _LEAST_GLANCE = -2.5, -1.5
_PIECES_WHILE_FOLLOWING = 6
# Side in samples of the square in which a nose's candidates are looked for.
_NOSE_SQUARE = 19
# Two noses are never nearer than this, and a head is about this large, in metres.
_APART, _HEAD = 0.09, 0.2
_ONE_GROUP = np.zeros(3, np.int64)


def _fits_one_face(look: np.ndarray) -> bool:
    """Return whether three points lie as a child's or an adult's nose tip and inner eye corners do."""
    nose, right, left = look[:3].tolist()
    to_right, to_left = math.dist(nose, right), math.dist(nose, left)
    return (
        0.02 < math.dist(right, left) < 0.05
        and min(to_right, to_left) > 0.028
        and max(to_right, to_left) < 0.075
        and abs(to_right - to_left) < 0.01
    )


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
        self._model = model_file('depth')
        self._overview, self._glance, self._close_up = (
            shipped('depth', name) for name in ('overview', 'glance', 'close_up')
        )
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
            for centre in pieces(image):
                frame, heights, shape = surface(image, centre, PIECE)
                row, column = np.nonzero(shape[..., 1])
                height, (index, curvedness) = heights[row, column], shape[row, column, :2].T
                across = (np.c_[column, row] - (PIECE - 1) / 2) * (SPACING * (1 + height / np.linalg.norm(centre)))[
                    :, None
                ]
                nose, eye = (
                    search.accepted(self._model[f'{part}_svm'], index.copy(), curvedness.copy())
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
        if not self.networks:
            noses = self.nose_candidates(view.image, pieces(view.image))[:1] @ view.frame + view.origin
            tracks = tracker.assign(noses.tolist(), [_HEAD] * len(noses))
            return [Head(t.id, 0.5, nose, None, None, np.array([0.5, 0, 0]), None) for t, nose in zip(tracks, noses)]
        looks: list[np.ndarray] = []
        followed = [track for track in tracker.tracks if track.missed <= 3]
        for track in followed:
            nose, down = view.frame @ (np.array(track.expected) - view.origin), view.frame @ track.state[4]
            self._try(
                view.image,
                nose,
                down,
                0 if track.missed else 1,
                self.min_confidence / (1 if track.missed else 2),
                looks,
            )
        self._search(
            view.image, looks, not looks or len(looks) < sum(not track.missed for track in followed), tracker.pace
        )
        looks = sorted(looks, key=lambda look: -look[6, 0])[: self.max_heads]
        odds = [self._in_view(view.image, look) for look in looks]
        for look in looks:
            look[:5] = look[:5] @ view.frame
            look[:3] += view.origin
        tracks = tracker.assign([look[0].tolist() for look in looks], [_HEAD] * len(looks))
        heads = [self._head(look, seen, track, tracker.step) for look, seen, track in zip(looks, odds, tracks)]
        return [head for head, seen in zip(heads, odds) if max(seen) > 0]

    def likely_pieces(self, image: RangeImage, centres: np.ndarray) -> np.ndarray:
        """Return about where the noses are, as (n, 3), on those of some pieces that look like a head."""
        for least in (_LEAST_PIECE, _LEAST_PIECE + 1):
            looks = search.glance(image, self._overview, centres, patch.OVERVIEW, patch.OVERVIEW_SPACING)
            kept: list[list[float]] = []
            for odds, *nose in sorted(looks[:, :4].tolist(), reverse=True):
                if (
                    odds > least
                    and len(kept) < 8 + self.max_heads
                    and all(math.dist(nose, other) > 0.025 for other in kept)
                ):
                    kept.append(nose)
            centres = np.array(kept).reshape(-1, 3)
        return centres

    def nose_candidates(self, image: RangeImage, centres: np.ndarray) -> np.ndarray:
        """Return the (n, 3) places near some centres that pass the SVM and the shape maps, likeliest first."""
        k = search.DIVISORS.index(self.radius_divisor)
        found = search.scored(
            image,
            centres,
            _NOSE_SQUARE,
            self._model['nose_svm'],
            self._model['nose_maps'][k],
            float(self.radius_divisor),
        )
        found = found[found[:, 4] > self._model['nose_threshold'][k]]
        return found[np.argsort(-found[:, 4]), :3]

    def _search(self, image: RangeImage, looks: list[np.ndarray], whole: bool, pace: int) -> None:
        """Add the heads not yet among the looks. While heads are followed, the pieces take turns."""
        centres = pieces(image)
        for look in looks:
            centres = centres[np.abs(centres - look[0]).max(1) > _HEAD / 2]
        if not whole:
            count = _PIECES_WHILE_FOLLOWING * pace
            centres = np.roll(centres, -self._frames * count, 0)[:count]
        centres = self.likely_pieces(image, centres)
        for look in looks:
            centres = centres[np.linalg.norm(centres - look[0], axis=1) > _APART]
        if not len(centres):
            return
        glances = search.glance(
            image,
            self._glance,
            np.ascontiguousarray(self.nose_candidates(image, centres)),
            patch.GLANCE,
            patch.GLANCE_SPACING,
        )
        tried: list[list[float]] = []
        for row in glances[np.argsort(-glances[:, 0])]:
            nose = row[1:4].tolist()
            if row[0] < _LEAST_GLANCE or len(tried) >= (2 * self.max_heads if whole else 1):
                break
            if all(math.dist(nose, look[0]) > _APART for look in looks) and all(
                math.dist(nose, other) > 0.012 for other in tried
            ):
                tried.append(nose)
                self._try(image, row[1:4], row[4:], row[0] / 2 - 1.8, self.min_confidence, looks)

    def _try(
        self,
        image: RangeImage,
        nose: np.ndarray,
        down: np.ndarray,
        belief: float,
        least: float,
        looks: list[np.ndarray],
    ) -> None:
        """Refine a guess that has log odds ``belief``, and add it to the looks if it is a further face."""
        for _ in range(4):
            look = search.close_up(image, self._close_up, nose, down, False)
            if not look[6, 0] > -3:
                return
            moved, nose, down = math.dist(nose, look[0]), look[0], look[4]
            if moved < 0.003:
                break
        look = (look + search.close_up(image, self._close_up, nose, down, True)) / 2
        # Far off, a sensor's steps alone can make a face, so it takes more evidence.
        look[6] += belief - 5 * max(look[0, 2] - 1.5, 0)
        if (
            chance(look[6, 0]) >= least
            and _fits_one_face(look)
            and all(math.dist(look[0], other[0]) > _APART for other in looks)
        ):
            looks.append(look)

    def _in_view(self, image: RangeImage, look: np.ndarray) -> list[float]:
        """Return the log odds that each point is seen, and draw each toward the measured surface."""
        k, model = search.DIVISORS.index(self.radius_divisor), self._model
        odds = look[5].tolist()
        for i in range(3):
            heights = cut(image, look[i], aim(look[i], look[4]), 7, 7, 0.003)
            if np.abs(heights).min() > 0.016:
                odds[i] = -50.0
            elif i:
                match = search.eye_correlation(
                    image, look[i], model['eye_svm'], model['eye_maps'][k], float(self.radius_divisor)
                )
                odds[i] = float(model['eye_rule'] @ (odds[i], match, 1))
            # The network's depth and the measured one err in different ways; take the middle.
            if abs(heights[3, 3]) < 0.008:
                look[i] *= 1 + 0.5 * heights[3, 3] / math.hypot(*look[i])
        return odds

    @staticmethod
    def _head(look: np.ndarray, odds: list[float], track: Track, step: float) -> Head:
        if track.state is not None:
            look[:3] = smooth(track.state[:3], look[:3], _ONE_GROUP, 0.002, step)
        track.state = look.copy()
        nose, right, left = (look[i] if odds[i] > 0 else None for i in range(3))
        pose = ((look[1] + look[2]) / 2, face_frame(look[3], look[4])) if odds[0] > 0 and max(odds[1:]) > 0 else None
        confidence = chance(look[6, 0])
        return Head(
            track.id, confidence, nose, right, left, np.array([confidence * chance(value) for value in odds]), pose
        )
