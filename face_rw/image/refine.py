"""Runs the paper's stages on one crop: graph, seeds, walks, parts, contours, and the landmarks' posterior."""

from __future__ import annotations

import numpy as np

from face_rw.image.contours import at, expected_offsets, outward, pooled, prior_contours, signed_distance
from face_rw.image.graph import edge_costs, hue_plane, skin_hue
from face_rw.image.layout import CROP
from face_rw.image.parts import REACHED, diffuse, gaussian_weights, group
from face_rw.image.walk import choose_seeds, edge_weights, walk
from face_rw.jit import inline, kernel
from face_rw.shape.scheme import CONTOUR_BOUNDS as BOUNDS
from face_rw.shape.scheme import POINT_LABELS

SLACK, MASK, EDGE, LEVEL, FOLLOW, BIAS, HUE, POOL = range(8)
TRUST = np.array([
    [2.0, 0.0, 3.0, 0.5, 1.0, 0, 0, 10],  # outline
    [1.3, 0.2, 3.0, 0.4, 0.5, 0.4, 0, 5],  # brows
    [1.3, 0.2, 3.0, 0.4, 0.5, 0.4, 0, 5],
    [0.6, 0.2, 2.0, 0.5, 0.5, 0, 0, 4],  # eyes
    [0.6, 0.2, 2.0, 0.5, 0.5, 0, 0, 4],
    [1.0, 0.1, 1.0, 0.5, 0.5, 0, 0, 4],  # nose
    [1.0, 0.5, 3.0, 0.5, 0.5, 0, 3, 4],  # mouth
    [2.0, 2.0, 0.5, 0.5, 0.12, 2, 0.3, 0],
])
_OUTLINE, _NOSE, _MOUTH = 0, 5, 6
# The contrast that a face is scaled to, in eq. 9's grey levels, so that dim light changes nothing.
_SKIN_LEVEL = 140.0
_BETA = 1.5
_SAMPLES = 16


@inline
def _allowed(contours: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the plane of the label of the part that the prior allows at each pixel."""
    allowed = np.zeros((CROP, CROP), np.uint8)
    for p in (0, 5, 1, 2, 3, 4, 6):
        reach = int(2 * trust[p, SLACK] + 1.9)
        for point in contours[BOUNDS[p]:BOUNDS[p + 1]]:
            x, y = int(point.real + 0.5), int(point.imag + 0.5)
            for row in range(max(y - reach, 1), min(y + reach + 1, CROP - 1)):
                for column in range(max(x - reach, 1), min(x + reach + 1, CROP - 1)):
                    allowed[np.uint64(row), np.uint64(column)] = p + 1
    return allowed.ravel()


@inline
def _rises(plane: np.ndarray, contour: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return by how much a crop's plane rises over two steps, at each offset from each point, and its mean there."""
    rise, mean = np.empty((len(contour), _SAMPLES), np.float32), np.empty((len(contour), _SAMPLES), np.float32)
    line = np.empty(_SAMPLES + 2, np.float32)
    for i in range(len(contour)):
        for k in range(_SAMPLES + 2):
            line[k] = at(plane, CROP, CROP, contour[i] + (k - (_SAMPLES + 1) / 2) * steps[i])
        for k in range(_SAMPLES):
            rise[i, k], mean[i, k] = line[k + 2] - line[k], line[k + 1]
    return rise, mean


@inline
def _edges(level: np.ndarray, hue: np.ndarray, support: np.ndarray, contour: np.ndarray, steps: np.ndarray, redness: float, trust) -> np.ndarray:
    """Return, from -1 to 1, how much lighter and less red it gets across each offset, where the walks went."""
    rise, mean = _rises(level, contour, steps)
    walked = _rises(support, contour, steps)[1].ravel()
    out, mean = rise.ravel(), mean.ravel()
    for k in range(len(out)):
        out[k] /= mean[k] + np.float32(15)
    if redness:
        other = _rises(hue, contour, steps)[0].ravel()
        for k in range(len(out)):
            out[k] = out[k] - np.float32(redness) * other[k]
    for k in range(len(out)):
        out[k] = out[k] / (abs(out[k]) + np.float32(trust[7, 4])) * (np.float32(trust[7, 2]) + np.float32(trust[7, 3]) * walked[k])
    return rise


@inline
def _carry(brow: np.ndarray, normals: np.ndarray, level: np.ndarray, support: np.ndarray, gain: float, trust) -> None:
    """Move a brow up or down, in place, to where the walks found both edges of a dark band."""
    edges = _edges(level, level, support, brow, np.full(len(brow), 0.9j), 0.0, trust)
    scores = np.zeros_like(edges)
    for i in range(len(brow)):
        above = below = 1e-3
        for j in range(len(brow)):
            near = 1 / (1 + (brow[i].real - brow[j].real) ** 2 / 200) ** 2
            above, below = above + near * max(-normals[j].imag, 0.0), below + near * max(normals[j].imag, 0.0)
        for j in range(len(brow)):
            near = 1 / (1 + (brow[i].real - brow[j].real) ** 2 / 200) ** 2
            weight = np.float32(gain * near * normals[j].imag / (below if normals[j].imag > 0 else above))
            for k in range(_SAMPLES):
                scores[i, k] += weight * edges[j, k]
    moves = expected_offsets(scores, 0.9, trust[7, 1])
    for i in range(len(brow)):
        brow[i] += 1j * moves[i]


@inline
def _fill(contour: np.ndarray, normals: np.ndarray, feature: np.ndarray, level: np.ndarray, slack: float, cut: float,
          darker: bool, trust: np.ndarray) -> tuple[np.ndarray, int, int, complex]:
    """Return a part's mask, from -1 to 1, in a box round its contour, and the box's width, height and corner."""
    low_x = low_y = float(CROP)
    high_x = high_y = 0.0
    for point in contour:
        low_x, high_x, low_y, high_y = min(low_x, point.real), max(high_x, point.real), min(low_y, point.imag), max(high_y, point.imag)
    margin = 2.5 * slack + 2
    left, top = int(min(max(low_x - margin, 0), CROP - 4)), int(min(max(low_y - margin, 0), CROP - 4))
    width, height = int(min(max(high_x + margin + 1 - left, 4), CROP - left)), int(min(max(high_y + margin + 1 - top, 4), CROP - top))
    corner = complex(left, top)
    depth = signed_distance(contour - corner, normals, width, height)
    values, levels = np.empty(len(depth), np.float32), np.empty(len(depth), np.float32)
    for row in range(height):
        start = (top + row) * CROP + left
        source, grey, value_line, level_line = feature[start:], level[start:], values[row * width:], levels[row * width:]
        for column in range(width):
            value_line[column], level_line[column] = source[column], grey[column]
    # The skin's level is fitted as a slope along the part, since light and shadow change from end to end.
    sums = np.zeros((2, width), np.float32)
    weights = np.zeros((2, width), np.float32)
    for row in range(height):
        line, deep = values[row * width:], depth[row * width:]
        for column in range(width):
            inside = np.float32(deep[column] > 0.5)
            outside = np.float32((deep[column] < -1) & (deep[column] > -margin))
            sums[0, column] += inside * line[column]
            weights[0, column] += inside
            sums[1, column] += outside * line[column]
            weights[1, column] += outside
    own, skin = sums[0].sum() / (weights[0].sum() + 1e-3), sums[1].sum() / (weights[1].sum() + 1e-3)
    threshold = np.empty(width, np.float32)
    for column in range(width):
        c = d = np.float32(0)
        for other in range(max(column - 6, 0), min(column + 7, width)):
            c, d = c + sums[1, other], d + weights[1, other]
        threshold[column] = (c + skin) / (d + 1) + cut * (own - skin)
    gap = own - skin
    gain = np.float32(4 * gap / (gap * gap + (36.0 if darker else 1e-4)) * (gap < 0 if darker else gap > 0))
    pull = np.float32(trust[7, 6] / slack)
    for row in range(height):
        line, deep = values[row * width:], depth[row * width:]
        for column in range(width):
            odds = min(max(gain * (line[column] - threshold[column]), np.float32(-2)), np.float32(2)) + pull * deep[column]
            line[column] = odds / (np.float32(1) + abs(odds))
    return diffuse(gaussian_weights(levels, width, 1 / (2 * 12.0 ** 2)), values, width, 1.0, 4), width, height, corner


@kernel
def refine(crop: np.ndarray, levels: np.ndarray, previous: np.ndarray, points: np.ndarray, shown: np.ndarray,
           trust: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the 68 landmarks and 2 pupils, all the contours, and a (CROP, CROP) trace: 1 reached, 2 seed."""
    contours = prior_contours(points)
    if trust[0, 0] == 0:
        return points[:70].copy(), contours, np.zeros((CROP, CROP), np.uint8)
    cheeks = np.array([points[29], (points[2] + points[31]) / 2, (points[14] + points[35]) / 2, points[28]])
    now, before = levels.ravel(), previous.ravel()
    level, change = np.empty(len(now), np.float32), np.empty(len(now), np.float32)
    scale = np.float32(_SKIN_LEVEL / (levels[CROP // 3:CROP * 2 // 3:4, CROP // 3:CROP * 2 // 3:4].mean() + 4))
    for i in range(len(now)):
        level[i] = scale * np.float32(now[i])
        change[i] = scale * abs(np.float32(now[i]) - np.float32(before[i]))
    hue = hue_plane(crop, skin_hue(crop, cheeks))
    costs = edge_costs(level, hue, change, CROP)
    allowed = _allowed(contours, trust)
    seeds, typical = choose_seeds(costs, allowed, CROP)
    arrivals = walk(edge_weights(costs, _BETA / typical), seeds, CROP)[1]
    in_view, counts = np.zeros(7), np.zeros(7)
    for i in range(68):
        in_view[POINT_LABELS[i] - 1] += shown[i]
        counts[POINT_LABELS[i] - 1] += 1
    in_view /= counts
    labels, support = group(arrivals, allowed, CROP, contours, BOUNDS, trust[:7, SLACK] + 1.5, in_view)
    trace = np.empty(len(now), np.uint8)
    for i in range(len(now)):
        support[i] *= min(arrivals[i], np.float32(1.5))
        trace[i] = 2 if seeds[i] > 0 else np.uint8(arrivals[i] >= REACHED)
    prior, landmarks = contours.copy(), points[:70].copy()
    for p in range(7):
        contour, slack = contours[BOUNDS[p]:BOUNDS[p + 1]], trust[p, SLACK]
        normals, step = outward(contour), 1.0 if p == _OUTLINE else 0.6
        if p == 1 or p == 2:
            _carry(contour, normals, level, support, trust[7, 0] * in_view[p], trust)
        scores = _edges(level, hue, support, contour - trust[p, BIAS] * normals, normals * step, trust[p, HUE], trust)
        for i in range(len(contour)):
            gain = trust[p, EDGE] * in_view[p]
            if p == 3 or p == 4:
                gain *= min(normals[i].imag * trust[7, 5] , 0) + trust[7, 7]
            for k in range(_SAMPLES):
                scores[i, k] = gain * (abs(scores[i, k]) if p == _OUTLINE else scores[i, k])
        if trust[p, MASK] > 0:
            mask, width, height, corner = _fill(contour, normals, hue if p == _MOUTH else level, level, slack, trust[p, LEVEL], p != _MOUTH, trust)
            for i in range(len(contour)):
                inside = 0.0
                for k in range(_SAMPLES):
                    inside += at(mask, width, height, contour[i] + (k - _SAMPLES / 2) * step * normals[i] - corner) * step
                    scores[i, k] += trust[p, MASK] * in_view[p] * inside
        moves = expected_offsets(pooled(scores, contour, normals, trust[p, POOL]), step, slack)
        for i in range(len(contour)):
            contour[i] += moves[i] * normals[i]
    for i in range(60):
        p = POINT_LABELS[i] - 1
        total, weight = 0j, 1e-3
        for k in range(BOUNDS[p], BOUNDS[p + 1]):
            gap = prior[k] - points[i]
            near = 1 / (1 + (gap.real ** 2 + gap.imag ** 2) / 9) ** 2
            total += near * (contours[k] - prior[k])
            weight += near
        landmarks[i] += trust[p, FOLLOW] * total * (1 / weight)
    return landmarks, contours, trace.reshape(CROP, CROP)
