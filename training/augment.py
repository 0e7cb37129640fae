"""Puts an atlas face into a harder scene: another background, things in front of it, bad light, a poor camera."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.image.layout import CONTROLS, CROP, MIRROR
from face_rw.nn.jit import kernel
from training.atlas import BACKGROUND, SIDE, Atlas


def _matrix(turn: complex, shift: complex) -> np.ndarray:
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def _pixels(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], -1).round().astype(np.int32)


def _hand(rng: np.random.Generator) -> np.ndarray:
    """Return a (160, 160, 2) hand with its forearm: shading (128 is plain skin) and cover."""
    sprite = np.zeros((160, 160, 2), np.uint8)

    def limb(start: complex, end: complex, radius: float) -> None:
        level, edge = rng.uniform(115, 140), rng.uniform(0.45, 0.9)
        for share in (1, 0.8, 0.55, 0.3):
            shade = level * (edge + (1 - edge) * np.sqrt(1 - share**2))
            cv2.line(
                sprite,
                *map(tuple, _pixels(np.array([start, end])).tolist()),
                (shade, 255),
                max(int(2 * radius * share), 1),
            )

    limb(80 + 110j, 80 + rng.normal(0, 12) + 175j, 15)
    fan, fist = rng.uniform(0, 0.25) * (rng.random() < 0.6), rng.random() < 0.2
    cv2.ellipse(sprite, (80, 92), (22, 27), 0, 0, 360, (128, 255), -1)
    limb(68 + 104j, 68 + 104j - 42j * np.exp(-1j * rng.uniform(0.2, 1.2)), 6.5)
    for finger in rng.permutation(4):
        base = 80 + (finger - 1.5) * 11 + 76j
        length = rng.uniform(8, 22) if fist or rng.random() < 0.15 else rng.uniform(42, 54)
        limb(base, base - 1j * length * np.exp(1j * (finger - 1.5) * fan), 5.8)
    sprite[..., 0] = np.where(sprite[..., 1], sprite[..., 0] + cv2.resize(rng.normal(0, 7, (12, 12)), (160, 160)), 100)
    return cv2.GaussianBlur(sprite[:, :: rng.choice([-1, 1])].copy(), (0, 0), 0.7)


@kernel
def _blend(image: np.ndarray, other: np.ndarray, gain: float, cover: np.ndarray) -> None:
    flat, new, alpha = image.ravel(), other.ravel(), cover.ravel()
    for i in range(flat.size):
        value = min(np.float32(new[i]) * np.float32(gain), np.float32(255))
        flat[i] = np.int32(np.float32(flat[i]) + (value - np.float32(flat[i])) * np.float32(alpha[i]) / np.float32(255))


@kernel
def _expose(image: np.ndarray, light: np.ndarray, noise: np.ndarray) -> None:
    """Apply a tone curve, a shadow's edge, a gain and noise, in place."""
    bend, gain, dark, slope_x, slope_y, edge, sigma, floor = light
    one, half = np.float32(1), np.float32(0.5)
    for y in range(image.shape[0]):
        row, grain, start = image[y], noise[y * image.shape[1] :], np.float32(y) * slope_y + edge
        for x in range(image.shape[1]):
            value = np.float32(row[x]) / np.float32(255)
            value += bend * value * (one - value)
            across = np.float32(x) * slope_x + start
            value *= gain * (dark + (one - dark) * (half + half * across / np.sqrt(one + across * across)))
            row[x] = np.int32(min(max(value + floor + sigma * grain[x], np.float32(0)), np.float32(255)))


class Augmenter:
    """Draws scenes from the atlas."""

    def __init__(self, atlas: Atlas, rng: np.random.Generator) -> None:
        self.atlas, self.rng = atlas, rng
        self._hands = [_hand(rng) for _ in range(600)]
        self._noise = rng.normal(0, 1, 1 << 20).astype(np.float32)

    def background(self, side: int) -> np.ndarray:
        """Return a square of some background."""
        rng = self.rng
        size = int(rng.uniform(70, BACKGROUND))
        y, x = rng.integers(BACKGROUND - size + 1, size=2)
        square = self.atlas.backgrounds[rng.integers(len(self.atlas.backgrounds))][y : y + size, x : x + size]
        return cv2.resize(square, (side, side))

    def face(
        self, index: int, side: int, centre: complex, axis: complex, cut_out: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return a square scene whose face has this window, its points, which are known, and which of 68 show."""
        rng, label, face = self.rng, self.atlas.labels[index], self.atlas.faces[index]
        points, known, hidden = label['points'] - (SIDE - 1) / 2 * (1 + 1j), label['known'], label['hidden']
        if rng.random() < 0.5:
            face = cv2.flip(face, 1)
            points, known, hidden = -points[MIRROR].conj(), known[MIRROR], hidden[scheme.MIRROR]
        stretch, turn = np.exp(rng.normal(0, 0.035)), axis / CROP
        points = centre + turn * (points.real * stretch + 1j * points.imag / stretch)
        matrix = _matrix(turn, centre) * [stretch, 1 / stretch, 1]
        matrix[:, 2] -= matrix[:, :2].sum(1) * (SIDE - 1) / 2
        image = cv2.warpAffine(face, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
        if cut_out:
            self._cut_out(image, points, axis, label['whole'])
        shown = ~hidden
        column, row = np.clip(_pixels(points[:68]), 0, side - 1).T
        if rng.random() < 0.3:
            shown &= self.cover(image, points, axis)[row, column] < 128
        if rng.random() < 0.06:
            shown &= self._leave_frame(image, column, row)
        return self.spoil(image, centre, abs(axis)), points, known, shown

    def _cut_out(self, image: np.ndarray, points: np.ndarray, axis: complex, whole: bool) -> None:
        rng, outline = self.rng, points[CONTROLS['outline']]
        middle = outline.mean()
        outline = middle + (outline - middle) * (rng.uniform(1.15, 2) if whole else rng.uniform(1.02, 1.35))
        outside = np.full(image.shape, 255, np.uint8)
        cv2.fillConvexPoly(
            outside, cv2.convexHull(_pixels(np.r_[outline, points[27:36] + 0.1 * (points[27:36] - middle)])), 0
        )
        soft = int(rng.uniform(0.01, 0.05) * abs(axis)) * 2 + 1
        gain = rng.uniform(0.4, 1.3) if rng.random() < 0.88 else rng.uniform(0, 0.1)
        _blend(image, self.background(len(image)), gain, cv2.blur(outside, (soft, soft)))

    def cover(self, image: np.ndarray, points: np.ndarray, axis: complex) -> np.ndarray:
        """Put a hand, a mask, dark glasses or some object over a face, and return what it covers."""
        rng, side = self.rng, len(image)
        kind, target = rng.random(), points[rng.integers(68)] + axis * complex(*rng.normal(0, 0.1, 2))
        if kind < 0.5:
            turn = axis / 160 * rng.uniform(1.1, 2) * np.exp(1j * rng.normal(0, 1.1))
            sprite = cv2.warpAffine(
                self._hands[rng.integers(600)],
                _matrix(turn, target - turn * (80 + rng.uniform(30, 95) * 1j)),
                (side, side),
            )
            shade, cover = cv2.split(sprite)
            skin = np.median(image[tuple(np.clip(_pixels(points[[28, 29, 30, 31, 35, 8]]), 0, side - 1).T[::-1])])
            _blend(image, shade, (skin + 5) / 128 * rng.uniform(0.7, 1.35), cover)
            return cover
        cover, texture, gain = np.zeros_like(image), self.background(side), rng.uniform(0.5, 1.3)
        if kind < 0.63:
            top = points[rng.choice([28, 29, 33])]
            cv2.fillPoly(cover, [_pixels(np.r_[points[2:15] + 0.06 * (points[2:15] - top), top])], 255)
        elif kind < 0.73:
            for eye in (points[36:42], points[42:48]):
                radii = abs(axis) * rng.uniform(0.11, 0.13), abs(axis) * rng.uniform(0.07, 0.1)
                cv2.ellipse(
                    cover,
                    ((eye.mean().real, eye.mean().imag), (2 * radii[0], 2 * radii[1]), np.angle(axis, True)),
                    255,
                    -1,
                )
            gain = rng.uniform(0.05, 0.3)
        else:
            corners = (
                np.exp(1j * np.sort(rng.uniform(0, 2 * np.pi, 9)))
                if kind < 0.86
                else np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
            )
            corners = corners.real * rng.uniform(0.08, 0.35) + 1j * corners.imag * rng.uniform(0.06, 0.25)
            cv2.fillPoly(cover, [_pixels(target + axis * corners * np.exp(1j * rng.normal(0, 0.6)))], 255)
        if not 0.63 <= kind < 0.73 and rng.random() < 0.6:
            texture = cv2.addWeighted(texture, rng.uniform(0, 0.25), texture, 0, rng.uniform(0, 200))
        _blend(image, texture, gain, cv2.blur(cover, (3, 3)))
        return cover

    def _leave_frame(self, image: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Repeat a line to one side, as sampling does at an image's edge, and return which points stay inside."""
        rng = self.rng
        view, place = (image, row) if rng.random() < 0.5 else (image.T, column)
        if rng.random() < 0.5:
            view, place = view[::-1], len(view) - 1 - place
        edge = int(rng.uniform(0.1, 0.4) * len(view))
        view[:edge] = view[edge] * (rng.random() < 0.7)
        return place >= edge

    def spoil(self, image: np.ndarray, centre: complex, size: float) -> np.ndarray:
        """Return a scene as a camera might give it. ``size`` is the side of the face's window."""
        rng, side = self.rng, len(image)
        chance = rng.random(6)
        dark = rng.uniform(0.1, 0.6) if chance[0] < 0.25 else rng.uniform(0.7, 1)
        slope = np.exp(1j * (rng.normal(0, 0.6) + np.pi * rng.integers(2))) * rng.uniform(3, 25) / size
        edge = -(slope.conjugate() * centre).real + rng.normal(0, 0.15) * size * abs(slope)
        gain, sigma = (
            (rng.uniform(25, 110), rng.uniform(0.5, 4))
            if chance[1] < 0.18
            else (rng.uniform(190, 330), rng.exponential(1.8))
        )
        if chance[2] < 0.22:
            small = int(side * min(rng.uniform(45, 130) / size, 1))
            image = cv2.resize(
                cv2.blur(image, (2 + (small < side // 2),) * 2) if small < side // 2 else image, (small, small)
            )
        elif chance[2] < 0.3:
            image = cv2.blur(image, tuple((rng.integers(0, 4, 2) * 2 + 1).tolist()))
        shrink = len(image) / side
        light = [
            rng.uniform(-0.7, 0.8),
            gain,
            dark,
            slope.real / shrink,
            slope.imag / shrink,
            edge,
            sigma,
            rng.exponential(4),
        ]
        _expose(image, np.float32(light), self._noise[rng.integers(1 << 19) :])
        if chance[3] < 0.06:
            image = cv2.imdecode(
                cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 70))])[1], 0
            )
        return image if len(image) == side else cv2.resize(image, (side, side))
