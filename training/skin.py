"""Model-labels which pixels of a photo are face and which are brow, from its points and its own colours."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.image.contours import CATMULL_ROM
from face_rw.image.layout import CONTROLS

_BINS = 20
# These settings were chosen on 200 CelebAMask-HQ faces that the benchmarks do not use.
# Logits of face before colour counts: between the eyes and the chin, on the cheeks, and on the forehead.
_CORE = 6.0
_CHEEK = 1.5
_FOREHEAD = 0.9
# A brow, in 90ths of the way from the nose's top to the chin: how far its middle and its half thickness may differ
# from the teacher's, and how far its top, which fades out, lies above its steepest edge.
_BROW_SHIFT = 1.5
_BROW_THICKNESS = 1.0
_BROW_FADE = 0.55
# The logit of a clear edge, and the change of log level that is half of one.
_EDGE_LOGIT = 4.0
_HALF_EDGE = 0.1


def polygon(points: np.ndarray, side: int) -> np.ndarray:
    """Return the share, from 0 to 255, of each pixel of a square that a complex polygon covers."""
    out = np.zeros((side, side), np.uint8)
    left, top = (int(np.clip(np.floor(v.min()), 0, side - 1)) for v in (points.real, points.imag))
    right, bottom = (
        int(np.clip(np.ceil(v.max()) + 1, low + 1, side)) for v, low in ((points.real, left), (points.imag, top))
    )
    # OpenCV fills every pixel that an edge touches, so small polygons are drawn finely.
    fine = int(np.clip(220 / max(right - left, bottom - top), 2, 8))
    canvas = np.zeros(((bottom - top) * fine, (right - left) * fine), np.uint8)
    corners = (np.c_[points.real - left, points.imag - top] + 0.5) * fine - 0.5
    cv2.fillPoly(canvas, [np.round(corners * 8).astype(np.int32)], 255, shift=3)
    out[top:bottom, left:right] = cv2.resize(canvas, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
    return out


def hull(points: np.ndarray) -> np.ndarray:
    """Return the convex hull of complex points."""
    return cv2.convexHull(np.c_[points.real, points.imag].astype(np.float32))[:, 0] @ [1, 1j]


def face_region(points: np.ndarray, side: int, reach: float = 0.0) -> np.ndarray:
    """Return the mask of a face's outline, nose and lips, its forehead raised by a share of its height."""
    forehead, brows = points[70:81], points[17:27]
    rise = (points[75] - brows.mean()) * reach * np.sin(np.linspace(0.25, np.pi - 0.25, 11))
    outline = hull(np.r_[points[:27], points[36:48], forehead, forehead + rise])
    return np.maximum.reduce([polygon(p, side) for p in (outline, hull(points[CONTROLS['nose']]), hull(points[48:60]))])


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from a mask's edge, positive inside."""
    inside = (mask > 127).view(np.uint8)
    distance = cv2.distanceTransform(inside, cv2.DIST_L2, 3) - cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3)
    return np.where(np.abs(distance) < 1.1, mask * np.float32(1 / 255) - 0.5, distance - 0.5 * np.sign(distance))


def largest_piece(mask: np.ndarray) -> np.ndarray:
    """Return a uint8 mask's largest piece as 255, with its holes filled."""
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(np.zeros_like(mask), sorted(pieces, key=cv2.contourArea)[-1:], -1, 255, -1)


def _guided(guide: np.ndarray, values: np.ndarray, radius: int, floor: float) -> np.ndarray:
    """Return values smoothed within the regions of a grey guide (He et al. 2010)."""

    def mean(plane: np.ndarray) -> np.ndarray:
        return cv2.blur(plane, (2 * radius + 1,) * 2)

    level, value = mean(guide), mean(values)
    slope = (mean(guide * values) - level * value) / (mean(guide * guide) - level * level + floor)
    return mean(slope) * guide + mean(value - slope * level)


def _density(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.bincount(cells.ravel(), weights.ravel(), _BINS**3).astype(np.float32).reshape((_BINS,) * 3)
    counts = cv2.GaussianBlur(counts, (0, 0), 1.0)
    counts = cv2.GaussianBlur(counts.reshape(_BINS**2, _BINS), (7, 1), 1.0).ravel()
    return np.log(counts / (counts.sum() + 1e-6) + 1e-5)


def visible_face(image: np.ndarray, points: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 mask of a face without its hair and hat, and that of the pixels that could be decided.

    ``known`` is 255 where the square shows the photo.
    """
    # Half the resolution is enough, and four times as quick.
    image, known = (cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in (image, known))
    points = (points + 0.5 + 0.5j) / 2 - 0.5 - 0.5j
    side, down = len(image), points[8] - points[27]
    unit = abs(down) / 30
    lab = cv2.cvtColor(image, cv2.COLOR_BGR2Lab).astype(np.float32)
    rows, columns = np.ogrid[:side, :side]

    def below(point: complex) -> np.ndarray:
        return np.float32(((columns - point.real) * down.real + (rows - point.imag) * down.imag) / abs(down) / unit)

    core = polygon(hull(points[np.r_[36:60, 27, 8]]), side) > 127
    inner = signed_distance(face_region(points, side)) / unit
    outer = signed_distance(face_region(points, side, 1.0)) / unit
    upper = np.clip(0.5 - below(points[36:48].mean()) / 8, 0, 1)
    # A beard is face, so below the nose colour counts for little.
    lower = np.clip(below(points[33]) / 4 + 0.5, 0, 1)
    prior = (1 - upper) * np.clip(inner * (1.5 + lower), -12, _CHEEK + 3 * lower) + upper * np.minimum(
        np.clip(_FOREHEAD + 0.2 * inner, -1.5, _CHEEK), 3 * outer
    )
    prior[core] = _CORE
    skin = lab[(inner > 2) & (upper < 0.3) & (lower < 0.7) | core]
    middle, spread = np.median(skin, 0), skin.std(0) * 0.5 + np.float32([7, 1.2, 1.5])
    bins = (lab - middle) / spread
    bins = np.clip(np.sign(bins) * np.log1p(np.abs(bins) / 2) * 6 + _BINS / 2, 0, _BINS - 1).astype(np.int32)
    cells = (bins[..., 0] * _BINS + bins[..., 1]) * _BINS + bins[..., 2]
    # Ears and neck are skin but no face, so they teach neither side; nor do eyes and lips.
    near = (known > 127) * np.clip(1.3 + inner / 14, 0, 1)
    features = (
        np.maximum.reduce(
            [polygon(hull(points[p]), side) for p in (np.r_[17:22, 36:42], np.r_[22:27, 42:48], np.r_[48:60])]
        )
        > 0
    )
    face = np.float32((inner > 1.5) & (upper < 0.6) & (lower < 0.8))
    other = np.float32(np.clip(-inner / 4, 0, 1) * upper)
    # Fair hair may have the skin's colour, but it is streaked, and a forehead is smooth.
    streaks = cv2.blur(np.abs(lab[..., 0] - cv2.GaussianBlur(lab[..., 0], (0, 0), 1.0)), (3, 3))
    streaks /= np.median(streaks[(face > 0) & ~features]) + 0.3 if (face * ~features).any() else 1
    prior -= (
        np.clip(streaks - 0.9, 0, 2)
        * np.clip(upper * 2, 0, 1)
        * (cv2.dilate(features.view(np.uint8), np.ones((5, 5), np.uint8)) == 0)
    )
    for _ in range(2):
        colour = np.clip(_density(cells, face * near * ~features) - _density(cells, other * near), -7, 4)[cells]
        colour[features] = np.maximum(colour[features], 0)
        logit = _guided(lab[..., 0], np.float32(np.clip(prior + colour * (1 - 0.6 * lower), -5, 5)), 2, 20.0)
        face = 1 / (1 + np.exp(-logit))
        other = (1 - face) * np.maximum(upper, 0.3 * (1 - lower))
    mask = largest_piece((logit > 0).view(np.uint8))
    logit = cv2.resize(np.where(mask, np.maximum(logit, 0.3), np.minimum(logit, -0.3)), None, fx=2, fy=2)
    # A wide stretch of forehead that colour cannot decide is left to what the networks learn from drawn hair.
    undecided = cv2.morphologyEx(
        ((logit > -1) & (logit < 1.6)).view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)
    )
    return cv2.GaussianBlur((logit > 0).view(np.uint8) * np.uint8(255), (3, 3), 0.6), (1 - undecided) * np.uint8(255)


def _profiles(plane: np.ndarray, points: np.ndarray, steps: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return (points, offsets) values of a plane along a complex step from each point."""
    places = points[:, None] + steps[:, None] * offsets
    return cv2.remap(
        plane, np.float32(places.real), np.float32(places.imag), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )


def _expected(scores: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the posterior mean of values for each row of logits."""
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return (weights * values).sum(1) / weights.sum(1)


def brow(image: np.ndarray, controls: np.ndarray, down: complex) -> np.ndarray:
    """Return the contour of the dark band near the teacher's brow. ``down`` runs from the nose's top to the chin."""
    unit, count = down / 90, 16
    top, bottom = spline(controls, 8)[:41], np.r_[spline(controls, 8)[40:], controls[0]][::-1]
    along = np.linspace(0.02, 0.98, count)
    top, bottom = (np.interp(along, np.linspace(0, 1, len(line)), line) for line in (top, bottom))
    middle, half = (top + bottom) / 2, np.abs(((bottom - top) / unit).real) / 2 * 1.05
    offsets = np.arange(-9, 9.1, 0.5)
    grey = np.log(_profiles(np.float32(image[..., 1]) + image[..., 2], middle, np.full(count, unit), offsets) + 30)
    rise = np.gradient(cv2.GaussianBlur(grey, (5, 1), 1.0), axis=1) * 4
    rise = _EDGE_LOGIT * cv2.GaussianBlur(rise / (np.abs(rise) + _HALF_EDGE), (1, 13), 2.0)
    upper, lower = (v.ravel() for v in np.meshgrid(offsets, offsets, indexing='ij'))
    scores = (rise[:, None] - rise[:, :, None]).reshape(count, -1)
    scores = (
        scores
        - ((upper + lower) / 2 / _BROW_SHIFT) ** 2 / 2
        - (((lower - upper) / 2 - half[:, None]) / _BROW_THICKNESS) ** 2 / 2
    )
    upper, lower = (
        np.convolve(np.pad(_expected(scores, v), 1, 'edge'), [0.25, 0.5, 0.25], 'valid') for v in (upper, lower)
    )
    upper = np.minimum(upper - _BROW_FADE, lower - 0.3)
    # Each end is shortened as far as it is no darker than the skin above and below it.
    levels = np.array([np.interp([a - 2, (a + b) / 2, b + 2], offsets, row) for a, b, row in zip(upper, lower, grey)])
    dark = levels[:, [0, 2]].mean(1) - levels[:, 1]
    evidence = np.clip(3 * (dark / (abs(dark[3:-3].mean()) + 0.03) - 0.3), -1, 1)
    cuts = np.arange(6)
    ends = -np.cumsum(np.c_[np.zeros(2), [evidence[:5], evidence[:-6:-1]]], 1) - (cuts / 2.5) ** 2 / 2
    first, last = _expected(ends, cuts)
    kept = np.linspace(first, count - 1 - last, count)
    top, bottom = (np.interp(kept, np.arange(count), middle + unit * edge) for edge in (upper, lower))
    tips = (top + bottom) / 2
    return np.r_[1.6 * tips[0] - 0.6 * tips[1], top, 1.6 * tips[-1] - 0.6 * tips[-2], bottom[::-1]]


def spline(controls: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` points for each of a closed Catmull-Rom spline's complex controls."""
    weights = np.vander(np.arange(count) / count, 4) @ CATMULL_ROM
    return (np.stack([np.roll(controls, 1 - i) for i in range(4)], 1) @ weights.T).ravel()
