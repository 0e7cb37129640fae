"""Lays things over a scene's face: real hands, masks, glasses, hair, hats and odd objects."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from face_rw.image.layout import CONTROLS
from training.photos import Pictures
from training.scene import PER_MM, SIDE, WINDOW, Scene, at, blend
from training.skin import hull, polygon, spline

# BGR.
_MASK_COLOURS = np.array(
    [[230, 205, 160], [235, 235, 235], [215, 190, 130], [30, 28, 28], [205, 215, 170], [240, 225, 210]]
)
_HAIR_COLOURS = np.array(
    [[18, 18, 22], [25, 32, 48], [40, 60, 95], [105, 150, 190], [150, 185, 210], [170, 170, 175], [35, 65, 140]]
)


def line(canvas: np.ndarray, points: np.ndarray, colour: object, width: float = 1, closed: bool = False) -> None:
    """Draw a smooth line through complex pixels."""
    path = np.int32(np.array(points * 8, complex).view(float).reshape(-1, 2))
    cv2.polylines(canvas, [path], closed, np.asarray(colour, float).tolist(), max(int(width), 1), cv2.LINE_AA, 3)


def _blank() -> np.ndarray:
    return np.zeros((SIDE, SIDE), np.uint8)


def skin_colour(scene: Scene) -> np.ndarray:
    """Return the BGR of a scene's nose and cheeks."""
    cheeks = (scene.points[[3, 13]] + 2 * scene.points[[31, 35]]) / 3
    return np.median(at(scene.image, np.r_[scene.points[27:31], cheeks]), 0)


class Covers:
    """Draws covers, with a random generator that is set for each batch of scenes."""

    rng: np.random.Generator

    def __init__(self, hands: Pictures, background: Callable[[], np.ndarray], head: Callable[[], Scene]) -> None:
        self._hands, self.background, self._head = hands, background, head

    def lay(self, scene: Scene, picture: np.ndarray, alpha: np.ndarray, hides: bool = True) -> None:
        """Lay a picture over a scene, with its shadow."""
        rng = self.rng
        if rng.random() < 0.7:
            shadow = np.roll(cv2.blur(alpha, (int(rng.integers(3, 12)),) * 2), rng.integers([-1, -3], [6, 4]), (0, 1))
            scene.image = blend(scene.image, cv2.convertScaleAbs(scene.image, alpha=rng.uniform(0.45, 0.9)), shadow)
        scene.image = blend(scene.image, picture, alpha)
        if hides:
            scene.cover = np.maximum(scene.cover, alpha)

    def field(self, cells: int, spread: float) -> np.ndarray:
        """Return a smooth random (SIDE, SIDE) gain about 1."""
        return cv2.resize(
            np.float32(self.rng.normal(1, spread, (cells, cells))), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
        )

    def _cloth(self, colour: np.ndarray, pattern: float) -> np.ndarray:
        """Return a shaded sheet of one colour, with some share of a background's pattern."""
        sheet = cv2.merge([self.field(1, 0) * float(level) for level in colour])
        if pattern:
            sheet = sheet * (1 - pattern) + np.float32(pattern) * self.background()
        return cv2.convertScaleAbs(sheet * (self.field(6, 0.09) * self.field(28, 0.025))[..., None])

    def _target(self, scene: Scene) -> complex:
        return scene.points[self.rng.integers(68)] + WINDOW * complex(*self.rng.normal(0, 0.09, 2))

    def hand(self, scene: Scene) -> None:
        """Lay a real hand, mostly of the face's own colour, with a forearm."""
        rng = self.rng
        hand = self._hands[rng.integers(len(self._hands))][:-2, :: rng.choice([-1, 1])]
        own = hand[hand[..., 3] > 200][:, :3].mean(0)
        wanted = skin_colour(scene) * rng.uniform(0.75, 1.25) * rng.normal(1, 0.04, 3) if rng.random() < 0.85 else own
        turn = WINDOW / 100 * rng.uniform(0.85, 1.7) * np.exp(1j * rng.normal(0, 1.1))
        shift = self._target(scene) - turn * (50 + 1j * rng.uniform(20, 65))
        matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
        laid = cv2.warpAffine(
            np.pad(hand, ((0, 150), (0, 0), (0, 0)), 'edge'), matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE
        )
        shading = (laid[..., :3] / np.float32(own) + 0.01) ** np.float32(rng.uniform(0.6, 1.2))
        self.lay(scene, cv2.convertScaleAbs(shading * np.float32(wanted)), laid[..., 3].copy())

    def mask(self, scene: Scene) -> None:
        """Lay a surgical, cloth or cupped mask with its straps."""
        rng, points = self.rng, scene.points
        top = points[rng.choice([27, 28, 29, 33], p=[0.15, 0.45, 0.3, 0.1])] + 1j * rng.uniform(0, 4)
        first = rng.integers(1, 4)
        forward = -complex(*scene.rotation[:2, 2]) * PER_MM * rng.uniform(3, 22)
        jaw = points[first : 17 - first]
        jaw = jaw + rng.uniform(-0.03, 0.1) * (jaw - points[33])
        nose = points[30] + 0.4 * forward if top.imag < points[30].imag else top
        outline = hull(np.r_[jaw, top - 4, top + 4, nose, points[57] + forward, points[8] + 0.5 * forward])
        colour = _MASK_COLOURS[rng.integers(len(_MASK_COLOURS))] if rng.random() < 0.8 else rng.uniform(0, 255, 3)
        colour = (
            colour * np.clip(skin_colour(scene).max() / 190, 0.45, 1) * rng.uniform(0.8, 1.1) * rng.normal(1, 0.03, 3)
        )
        cloth, alpha = self._cloth(colour, rng.uniform(0.2, 0.9) * (rng.random() < 0.2)), polygon(outline, SIDE)
        folds = _blank()
        for share in np.linspace(0.15, 0.85, rng.integers(5)):
            middle = nose + share * (points[8] - nose) + 0.5 * forward
            ends = jaw[[0, -1]] + 0.6 * share * (jaw[[3, -4]] - jaw[[0, -1]])
            line(folds, spline(np.array([ends[0], middle, ends[1]]), 6)[:13], rng.uniform(40, 130), rng.integers(1, 4))
        rim = cv2.blur(255 - alpha, (int(rng.integers(5, 25)),) * 2)
        cloth = blend(cloth, cloth // 2, cv2.add(cv2.blur(folds, (3, 3)), rim // 2))
        for ear, below, corner, seen in ((0, 2, 0, scene.visibility[0]), (16, 14, -1, scene.visibility[16])):
            if seen != 0:
                line(scene.image, np.array([jaw[corner], points[ear]]), colour)
                line(scene.image, np.array([jaw[3 if corner == 0 else -4], points[below]]), colour)
        self.lay(scene, cloth, alpha)

    def glasses(self, scene: Scene, dark: bool) -> None:
        """Lay glasses that stand before the eyes in 3D. Only dark lenses hide anything."""
        rng, points = self.rng, scene.points
        across, down, back = scene.rotation[:2].T @ [1, 1j] * PER_MM
        turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        squareness, droop = rng.uniform(0.5, 1), rng.uniform(0, 0.35)
        x, y = (np.sign(v) * np.abs(v) ** squareness for v in (np.cos(turn), np.sin(turn)))
        x, y = x * rng.uniform(24, 30), y * rng.uniform(15 if dark else 12, 24) * (1 + droop * np.sin(turn)) + 2
        lenses, frame, width = _blank(), _blank(), rng.choice([1, 1, 2, 2, 3])
        bridge, wrap = [], rng.uniform(0, 0.25)
        for side, eye, ear in ((-1, points[36:42], points[0]), (1, points[42:48], points[16])):
            rim = eye.mean() + side * (x + 2) * across + y * down + (wrap * x - 16) * back
            lenses = np.maximum(lenses, polygon(rim, SIDE))
            line(frame, rim, 255, width, True)
            bridge.append(rim[14])
            if side * scene.rotation[2, 0] < 0.15:
                line(frame, np.array([rim[22], ear]), 255, width + dark * rng.integers(2))
        line(frame, np.array(bridge), 255, width)
        mirror = rng.uniform(0.15, 0.8) * (rng.random() < 0.3)
        if dark:
            tint = self._cloth(rng.uniform(3, 38) * rng.uniform(0.6, 1.4, 3), mirror)
            self.lay(
                scene, cv2.addWeighted(tint, 1, scene.image, rng.uniform(0, 0.17) * (rng.random() < 0.6), 0), lenses
            )
        else:
            glare = cv2.addWeighted(scene.image, rng.uniform(0.75, 1), self.background(), 0.35 * mirror, 0)
            scene.image = blend(scene.image, glare, lenses)
        colour = rng.uniform(5, 50, 3) if rng.random() < 0.7 else rng.uniform(40, 230) * rng.uniform(0.7, 1.1, 3)
        self.lay(scene, self._cloth(colour, 0), frame, hides=False)

    def hair(self, scene: Scene) -> None:
        """Lay a fringe, or locks that fall from a parting."""
        rng, points = self.rng, scene.points
        colour = _HAIR_COLOURS[rng.integers(len(_HAIR_COLOURS))] * np.clip(skin_colour(scene).max() / 190, 0.4, 1.1)
        colour = skin_colour(scene) * rng.uniform(0.6, 1.1) * [0.85, 1, 1] if rng.random() < 0.3 else colour
        strands, alpha = np.full((SIDE, SIDE, 3), colour * 0.7, np.uint8), _blank()
        forehead, steps = points[np.r_[0, CONTROLS['outline'][1:12], 16]], np.linspace(0, 1, 8)[:, None]
        parting = forehead[rng.integers(3, 10)] - 1j * rng.uniform(10, 30)
        if rng.random() < 0.5:
            sweep, reach = rng.normal(0, 8), points[17:27].mean().imag + rng.normal(-2, 7)
            columns = rng.uniform(forehead.real.min(), forehead.real.max(), 260)
            ends = (
                columns
                + sweep
                + 1j * (reach + rng.normal(0, 0.25) * (columns - parting.real) - rng.exponential(4, 260))
            )
            roots = parting + 0.45 * (columns - parting.real)
            bends = columns + 1j * (parting.imag + 8)
        else:
            jaw = np.array(
                [rng.choice([0, 16]) if side is None else side for side in ([None], [0, 16])[rng.integers(2)]]
            )
            side, inward = np.repeat(jaw, 260 // len(jaw)), rng.uniform(-0.45, rng.uniform(0, 0.55), 260)
            temple = points[side] + inward * (points[27] - points[side])
            roots = parting + rng.normal(0, 3, 260)
            bends, ends = (
                temple - 35j + 0.15 * (temple - points[27]),
                temple + 1j * rng.uniform(15, 90) * rng.uniform(0.7, 1, 260),
            )
        curves = (1 - steps) ** 2 * roots + 2 * steps * (1 - steps) * bends + steps**2 * ends
        curves += rng.uniform(0, 1.5) * rng.normal(0, 1, curves.shape) * steps
        for curve, level in zip(curves.T, rng.normal(1, rng.uniform(0.08, 0.25), 260)):
            line(strands, curve, colour * level)
            line(alpha, curve, 255)
        self.lay(scene, cv2.blur(strands, (2, 2)), cv2.GaussianBlur(alpha, (3, 3), 0.6))

    def real_hair(self, scene: Scene) -> None:
        """Lay the hair of another photo, a little too far in: over the forehead, or over a cheek."""
        rng, other = self.rng, self._head()
        rim = cv2.dilate(other.face, np.ones((111, 55), np.uint8)) & ~cv2.dilate(
            other.face | ~other.decided, np.ones((5, 5), np.uint8)
        )
        rim[int(other.points[rng.choice([36, 33, 8])].imag) :] = 0
        hair = other.image
        if rng.random() < 0.5 and rim.max() == 255:
            # Fair hair is rare in the photos, and hardest to tell from skin.
            levels = cv2.cvtColor(hair, cv2.COLOR_BGR2GRAY).astype(np.float32) + 12
            streaks = (levels / cv2.blur(levels, (21, 21))) ** np.float32(rng.uniform(0.35, 0.9))
            colour = skin_colour(scene) * rng.uniform(0.55, 1.15) * [rng.uniform(0.6, 1.05), rng.uniform(0.85, 1.08), 1]
            hair = cv2.convertScaleAbs(streaks[..., None] * np.float32(colour))
        matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.normal(0, 14), rng.uniform(0.85, 1.1))
        matrix[:, 2] += scene.points[27].real - other.points[27].real + rng.normal(0, 8), rng.uniform(2, 34)
        alpha = cv2.blur(cv2.warpAffine(rim, matrix, (SIDE, SIDE)), (3, 3))
        self.lay(scene, cv2.warpAffine(hair, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT), alpha)

    def neighbour(self, scene: Scene) -> None:
        """Lay another head beside or below the face, as in a crowd."""
        rng, other = self.rng, self._head()
        shift = WINDOW * rng.uniform(0.5, 0.85) * np.exp(1j * rng.uniform(-0.3, np.pi + 0.3))
        matrix = np.array([[1, 0, shift.real], [0, 1, shift.imag]])
        alpha = cv2.blur(cv2.dilate(other.face, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 27))), (3, 3))
        self.lay(scene, *(cv2.warpAffine(plane, matrix, (SIDE, SIDE)) for plane in (other.image, alpha)))

    def hat(self, scene: Scene) -> None:
        """Lay a hat over the forehead, or a scarf all round the face."""
        rng, points = self.rng, scene.points
        cloth = self._cloth(rng.uniform(10, 230) * rng.uniform(0.5, 1.1, 3), rng.uniform(0, 0.8))
        outline = points[CONTROLS['outline']]
        middle = outline.mean() + complex(*scene.rotation[:2, 2]) * 18
        if rng.random() < 0.3:
            opening = hull(np.r_[outline.mean() + (outline - outline.mean()) * rng.uniform(0.82, 1), points[27:60]])
            alpha = cv2.subtract(
                polygon(middle + (hull(outline) - middle) * rng.uniform(1.4, 1.8), SIDE), polygon(opening, SIDE)
            )
        else:
            turn, level = np.linspace(0, np.pi, 14), points[17:27].mean().imag - rng.uniform(0, 18)
            width, brim = WINDOW * rng.uniform(0.35, 0.44), rng.uniform(1, 1.7) ** (rng.random() < 0.4)
            edge = -width * brim * np.cos(turn) + 1j * rng.normal(-5, 7) * (np.sin(turn) - 1)
            crown = width * np.cos(turn) - 1j * (np.sin(turn) * rng.uniform(45, 70) + 5)
            alpha = polygon(middle.real + 1j * level + np.r_[edge, crown] * np.exp(1j * rng.normal(0, 0.12)), SIDE)
        self.lay(scene, cloth, cv2.GaussianBlur(alpha, (3, 3), 0.7))

    def thing(self, scene: Scene) -> None:
        """Lay an object of any shape: a blob, a box or a rod."""
        rng = self.rng
        blob = spline(np.exp(1j * np.linspace(0, 2 * np.pi, 7)[:6]) * rng.uniform(0.6, 1.2, 6), 4)
        shape = blob if rng.random() < 0.5 else np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
        length, width = (
            (rng.uniform(0.3, 0.8), rng.uniform(0.01, 0.06)) if rng.random() < 0.25 else rng.uniform(0.06, 0.3, 2)
        )
        shape = (shape.real * length + 1j * shape.imag * width) * WINDOW * np.exp(1j * rng.uniform(0, np.pi))
        cloth = self._cloth(rng.uniform(0, 240) * rng.uniform(0.5, 1.05, 3), min(rng.uniform(0, 1.6), 1))
        self.lay(
            scene, cloth, cv2.GaussianBlur(polygon(self._target(scene) + shape, SIDE), (5, 5), rng.uniform(0.4, 1.3))
        )

    def emblem(self, scene: Scene) -> np.ndarray:
        """Return a print with a face's layout that is nobody: a skull, a smiley, a cartoon."""
        rng, points = self.rng, scene.points
        ground = rng.uniform(0, 70, 3) if rng.random() < 0.6 else rng.uniform(0, 255, 3)
        paint = rng.uniform(120, 255) * (rng.uniform(0.85, 1, 3) if rng.random() < 0.6 else rng.uniform(0, 1, 3))
        circle, shape, holes = np.exp(1j * np.linspace(0, 2 * np.pi, 13)[:12]), points[CONTROLS['outline']], _blank()
        # Often narrow in the jaw, or else round.
        narrow = 1 - rng.uniform(0, 0.45) * np.clip((shape.imag - points[30].imag) / 12, 0, 1)
        shape = points[30].real + (shape.real - points[30].real) * narrow + 1j * shape.imag
        shape = np.r_[shape[:1], shape[1:12] - 1j * rng.uniform(0, 22), shape[12:]]
        shape = shape if rng.random() < 0.75 else points[29] + circle * WINDOW * rng.uniform(0.33, 0.45)
        socket, slant = circle * rng.uniform(4, 15) * rng.uniform(0.8, 1.2, 12), np.exp(1j * rng.normal(0.1, 0.3))
        socket = (socket.real + 1j * socket.imag * rng.uniform(0.55, 1.1)) * slant
        nose = points[30] + np.array([-1.6j, 1 + 0.7j, -1 + 0.7j]) * rng.uniform(0, 8)
        for hole in (points[36:42].mean() + socket, points[42:48].mean() - socket.conj(), nose):
            holes |= polygon(hole, SIDE)
        grin = spline(points[[48, 66, 54]] + [0, 1j * rng.uniform(-2, 8), 0], 4)[:9]
        line(holes, grin, 255, rng.integers(1, 5))
        for tooth in grin[: 9 * (rng.random() < 0.65)]:
            line(holes, tooth + 1j * rng.uniform(4, 10) * np.array([-1, 1]), 255, rng.integers(1, 3))
        alpha = cv2.blur(cv2.subtract(polygon(shape, SIDE), holes), (int(rng.integers(1, 7)),) * 2)
        alpha = cv2.convertScaleAbs(alpha * np.clip(self.field(int(rng.integers(8, 50)), rng.uniform(0, 0.5)), 0, 1))
        return blend(self._cloth(ground, rng.uniform(0, 0.4)), self._cloth(paint, rng.uniform(0, 0.4)), alpha)

    def frame_edge(self, scene: Scene) -> None:
        """End the picture at a line, past which sampling repeats its last pixels."""
        rng, cover = self.rng, _blank()
        turns, edge = rng.integers(4), int(SIDE / 2 - WINDOW * rng.uniform(0.08, 0.45))
        image = np.rot90(scene.image, turns)
        image[:edge], np.rot90(cover, turns)[:edge] = image[edge] * (rng.random() < 0.75), 255
        scene.cover = np.maximum(scene.cover, cover)

    def some(self, scene: Scene, new_glasses: bool = True) -> None:
        """Lay none, one or a few covers, each as often as it is worth learning."""
        glasses = self.rng.random()
        for cover, share in (
            (self.hair, 0.06),
            (self.real_hair, 0.1),
            (lambda scene: self.glasses(scene, glasses < 0.52), 0.12 * new_glasses),
            (self.mask, 0.075),
            (self.hat, 0.05),
            (self.hand, 0.14),
            (self.thing, 0.06),
            (self.neighbour, 0.02),
            (self.frame_edge, 0.04),
        ):
            if self.rng.random() < share:
                cover(scene)
