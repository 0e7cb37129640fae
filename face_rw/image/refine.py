"""Runs the paper's stages on one crop: graph, seeds, walks, parts, contours, and the landmarks' posterior."""

from __future__ import annotations

import numpy as np

from face_rw.core.scheme import CONTOUR_BOUNDS, POINT_LABELS
from face_rw.image.contours import prior_contours
from face_rw.image.fill import box_round, window_of
from face_rw.image.graph import edge_costs, hue_plane, skin_hue
from face_rw.image.layout import CROP
from face_rw.image.parts import REACHED, group
from face_rw.image.snap import FOLLOW, SLACK, snap
from face_rw.image.walk import choose_seeds, to_weights, walk
from face_rw.nn.jit import inline, kernel

# The grey level that skin is scaled to, so that dim light changes nothing.
_SKIN_LEVEL = 140.0
# β of eq. 9, times the typical cost of a seed's edge.
_BETA = 1.5
# The contours' points from the outline's jaw on. Those before it span the forehead, which has no edge to find.
_JAW = 24


@inline
def _allowed(contours: np.ndarray, slack: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the plane of the label of the part that the prior allows at each pixel."""
    allowed = np.zeros(width * height, np.uint8)
    for p in (0, 5, 1, 2, 3, 4, 6):
        reach = int(2 * slack[p] + 1.9)
        for point in contours[max(CONTOUR_BOUNDS[p], _JAW) : CONTOUR_BOUNDS[p + 1]]:
            x, y = int(point.real + 0.5), int(point.imag + 0.5)
            for row in range(max(y - reach, 1), min(y + reach + 1, height - 1)):
                for column in range(max(x - reach, 1), min(x + reach + 1, width - 1)):
                    allowed[np.uint64(row * width + column)] = p + 1
    return allowed


@inline
def _levels(now: np.ndarray, before: np.ndarray, skin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the planes I and ΔI of eq. 9."""
    level, change, scale = (
        np.empty(len(now), np.float32),
        np.empty(len(now), np.float32),
        np.float32(_SKIN_LEVEL / (skin + 4)),
    )
    for i in range(len(now)):
        level[i] = scale * np.float32(now[i])
        change[i] = scale * abs(np.float32(now[i]) - np.float32(before[i]))
    return level, change


@inline
def _follow(points: np.ndarray, prior: np.ndarray, contours: np.ndarray, trust: np.ndarray) -> None:
    """Move the landmarks, in place, by a share of what the nearby points of their parts' contours moved."""
    for i in range(60):
        p = POINT_LABELS[i] - 1
        total, weight = 0j, 1e-3
        for k in range(CONTOUR_BOUNDS[p], CONTOUR_BOUNDS[p + 1]):
            gap = prior[k] - points[i]
            near = 1 / (1 + (gap.real**2 + gap.imag**2) / 9) ** 2
            total, weight = total + near * (contours[k] - prior[k]), weight + near
        points[i] += total * (trust[p, FOLLOW] / weight)


@kernel
def refine(
    crop: np.ndarray, levels: np.ndarray, previous: np.ndarray, points: np.ndarray, shown: np.ndarray, trust: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, complex]:
    """Return the 68 landmarks and 2 pupils and all the contours, as complex pixels of the crop.

    Then a trace of the walk over the face's box (1 reached, 2 seed), and the box's corner.
    ``levels`` and ``previous`` are the grey crop now and a frame ago.
    ``shown`` is each landmark's chance of being in view.
    """
    prior = prior_contours(points)
    left, top, width, height = box_round(prior[_JAW:], 7, CROP, CROP)
    corner, channels, contours = complex(left, top), crop.shape[2], np.empty_like(prior)
    for k in range(len(prior)):
        contours[k] = prior[k] - corner
    skin, brightness = skin_hue(
        crop, np.array([points[28], points[29], (points[2] + points[31]) * 0.5, (points[14] + points[35]) * 0.5])
    )
    hue = hue_plane(
        window_of(crop.ravel(), CROP * channels, left * channels, top, width * channels, height), channels, skin
    )
    level, change = _levels(
        window_of(levels.ravel(), CROP, left, top, width, height),
        window_of(previous.ravel(), CROP, left, top, width, height),
        brightness,
    )
    in_view, counts, slack = np.zeros(7), np.zeros(7), np.empty(7)
    for i in range(68):
        in_view[POINT_LABELS[i] - 1] += shown[i]
        counts[POINT_LABELS[i] - 1] += 1
    for p in range(7):
        in_view[p], slack[p] = in_view[p] / counts[p], trust[p, SLACK]
    costs, allowed = edge_costs(level, hue, change, width), _allowed(contours, slack, width, height)
    seeds, typical = choose_seeds(costs, allowed, width)
    arrivals = walk(to_weights(costs, _BETA / typical), seeds, width)[1]
    labels, belief = group(arrivals, allowed, width, contours, CONTOUR_BOUNDS, slack, in_view)
    trace, support = np.empty(len(level), np.uint8), np.zeros(len(level), np.float32)
    for i in range(len(level)):
        belief[i] *= min(np.float32(2.5) * arrivals[i], np.float32(1.5))
        trace[i] = 2 if seeds[i] > 0 else np.uint8(arrivals[i] >= REACHED)
    for p in range(7):
        contour = contours[CONTOUR_BOUNDS[p] : CONTOUR_BOUNDS[p + 1]]
        _, first, _, rows = box_round(contour, 14, width, height)
        own, label, value = support[first * width :], labels[first * width :], belief[first * width :]
        for i in range(rows * width):
            own[i] = value[i] * np.float32(label[i] == p + 1)
        snap((level, hue, support, width), p, contour, in_view[p], trust[p])
    for k in range(len(prior)):
        contours[k] = contours[k] + corner if k == 0 or k >= _JAW else prior[k]
    landmarks = points[:70].copy()
    _follow(landmarks, prior, contours, trust)
    return landmarks, contours, trace.reshape(height, width), corner
