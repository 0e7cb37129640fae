"""Moves a part's prior contour to where the walks' edges and the filled mask put it."""

from __future__ import annotations

import numpy as np

from face_rw.image.contours import SAMPLES, blend, expected_offsets, outward, pooled, profiles
from face_rw.image.fill import fill
from face_rw.nn.jit import inline, kernel

OUTLINE, RIGHT_BROW, LEFT_BROW, RIGHT_EYE, LEFT_EYE, NOSE, MOUTH = range(7)
#: The columns of ``TRUST``. SLACK: how far the prior may be off, in crop pixels. EDGE and MASK: the log odds that
#: a clear edge and a pixel of mask carry. BEYOND: pixels by which the part ends past its steepest edge.
#: POOL: pixels along the contour over which evidence is shared. FOLLOW: how far the landmarks follow the contour.
SLACK, EDGE, MASK, BEYOND, POOL, FOLLOW = range(6)
_BROW, _EYE = [1.3, 6.0, 0.2, 0.5, 3, 0.5], [0.7, 4.0, 0.2, 0.7, 3, 0.5]
TRUST = np.array(
    [[2.0, 3.0, 0, 0, 10, 1.0], _BROW, _BROW, _EYE, _EYE, [1.0, 6.0, 0.2, 0, 3, 0.5], [1.3, 5.0, 1.5, 0.2, 3, 0.5]]
)
# A change of this share of the local grey level is half an edge.
_HALF_EDGE = np.float32(0.12)
# A brow's contour runs along its top up to this point, and back along its underside.
_BROW_TOP = 15

#: The planes of the graph and the walk: grey level, hue, where the walks found a part; and their width.
Planes = tuple[np.ndarray, np.ndarray, np.ndarray, int]


@inline
def _edges(planes: Planes, points: np.ndarray, steps: np.ndarray, redness: float) -> np.ndarray:
    """Return (points, SAMPLES): how clearly it gets lighter, and less red, across each offset, where the walks went."""
    level, hue, support, width = planes
    grey, walked = profiles(level, width, points, steps, SAMPLES + 2), profiles(support, width, points, steps, SAMPLES)
    red = profiles(hue, width, points, steps, SAMPLES + 2) if redness else grey
    for i in range(len(points)):
        for k in range(SAMPLES):
            rise = (grey[i, k + 2] - grey[i, k]) / (grey[i, k + 1] + np.float32(15)) - np.float32(redness) * (
                red[i, k + 2] - red[i, k]
            )
            walked[i, k] = rise / (abs(rise) + _HALF_EDGE) * (np.float32(0.5) + np.float32(0.5) * walked[i, k])
    return walked


@inline
def _carry(planes: Planes, brow: np.ndarray, normals: np.ndarray, gain: float) -> None:
    """Move a brow up or down, in place, to where the walks found both edges of a dark band."""
    edges, scores = _edges(planes, brow, np.full(len(brow), 0.9j), 0.0), np.zeros((3, SAMPLES), np.float32)
    # The two ends and the middle each get a move; the points between follow them.
    shares, totals = np.empty((len(brow), 3)), np.full((2, 3), 1e-3)
    for i in range(len(brow)):
        along = min(max((brow[i].real - brow[0].real) / (abs(brow[_BROW_TOP].real - brow[0].real) + 1e-6), 0.0), 1.0)
        shares[i, 0], shares[i, 1], shares[i, 2] = (1 - along) ** 2, 2 * along * (1 - along), along**2
        for k in range(3):
            totals[int(normals[i].imag > 0), k] += shares[i, k] * abs(normals[i].imag)
    for i in range(len(brow)):
        for k in range(3):
            blend(edges, i, gain * shares[i, k] * normals[i].imag / totals[int(normals[i].imag > 0), k], scores, k)
    moves = expected_offsets(scores, 0.9, 2.2)
    for i in range(len(brow)):
        brow[i] += 1j * (shares[i, 0] * moves[0] + shares[i, 1] * moves[1] + shares[i, 2] * moves[2])


@inline
def _trim(planes: Planes, brow: np.ndarray, shown: float) -> None:
    """Shorten a brow's two ends, in place, as far as it is no darker than the skin above and below."""
    top, bottom = brow[: _BROW_TOP + 1].copy(), np.empty(_BROW_TOP + 1, np.complex128)
    under = np.concatenate((brow[:1], brow[: _BROW_TOP - 1 : -1]))
    middle, reach = np.empty_like(top), np.empty_like(top)
    for i in range(len(top)):
        bottom[i] = _along(under, i / _BROW_TOP)
        middle[i], reach[i] = (top[i] + bottom[i]) * 0.5, (bottom[i] - top[i]) * 0.5 + 2j
    grey, dark = profiles(planes[0], planes[3], middle, reach, 3), np.empty(len(top))
    for i in range(len(top)):
        dark[i] = 1 - 2 * (grey[i, 1] + 15) / (grey[i, 0] + grey[i, 2] + 30)
    usual, scores = abs(dark[3:-3].sum()) / (len(dark) - 6) + 0.03, np.full((2, SAMPLES), -30, np.float32)
    for end in range(2):
        total = 0.0
        for k in range(6):
            scores[end, SAMPLES // 2 + k] = total
            total -= shown * min(max(3 * (dark[_BROW_TOP - 1 - k if end else 1 + k] / usual - 0.3), -1.0), 1.0)
    first, last = expected_offsets(scores, 1.0, 2.5)
    first, span = (first - 0.5) / _BROW_TOP, 1 - (first + last - 1) / _BROW_TOP
    for i in range(len(brow)):
        brow[i] = (
            _along(top, first + span * i / _BROW_TOP)
            if i <= _BROW_TOP
            else _along(under, first + span * (len(brow) - i) / (len(under) - 1))
        )


@inline
def _along(line: np.ndarray, share: float) -> complex:
    """Return the point at a share of the way through a line's points."""
    place = min(max(share, 0.0), 0.999999) * (len(line) - 1)
    return line[int(place)] + (line[int(place) + 1] - line[int(place)]) * (place - int(place))


@kernel
def snap(planes: Planes, part: int, contour: np.ndarray, shown: float, trust: np.ndarray) -> None:
    """Replace a prior contour by its posterior mean, in place. The pixels count as far as the part is ``shown``."""
    normals, step = outward(contour), 1.0 if part == OUTLINE else 0.6
    brow, eye = part in (RIGHT_BROW, LEFT_BROW), part in (RIGHT_EYE, LEFT_EYE)
    if brow:
        _carry(planes, contour, normals, 0.7 * trust[EDGE] * shown)
    steps, starts = np.empty_like(contour), np.empty_like(contour)
    for i in range(len(contour)):
        # The prior is half as sure of an eye's corners as of its lids.
        if eye:
            normals[i] *= 1 + np.cos(2 * np.pi * i / len(contour)) ** 8
        # A brow's top fades out gradually, and its underside does not.
        steps[i], starts[i] = step * normals[i], contour[i] - trust[BEYOND] * (1 - brow * normals[i].imag) * normals[i]
    scores = _edges(planes, starts, steps, 5.0 if part == MOUTH else 0.0)
    for i in range(len(contour)):
        # Past an eye's edge come the dark lashes, thickest above.
        gain = np.float32(trust[EDGE] * shown * (0.5 * min(normals[i].imag, 0.0) - 0.5 if eye else 1.0))
        for k in range(SAMPLES):
            scores[i, k] = gain * (abs(scores[i, k]) if part == OUTLINE else scores[i, k])
    if trust[MASK]:
        mask, width, corner = fill(
            contour,
            normals,
            planes[1] if part == MOUTH else planes[0],
            0.01 if part == MOUTH else -6.0,
            planes[0],
            planes[3],
        )
        for i in range(len(contour)):
            starts[i] = contour[i] - corner - 0.5 * steps[i]
        inside = profiles(mask, width, starts, steps, SAMPLES)
        for i in range(len(contour)):
            enclosed = np.float32(0)
            for k in range(SAMPLES):
                enclosed += inside[i, k]
                scores[i, k] += np.float32(trust[MASK] * shown * step) * enclosed
    moves = expected_offsets(pooled(scores, contour, normals, trust[POOL]), step, trust[SLACK])
    for i in range(len(contour)):
        contour[i] += moves[i] * normals[i]
    if brow:
        _trim(planes, contour, shown)
