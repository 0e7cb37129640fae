"""Draws the head of a dog or a cat. It has a face's layout, and its muzzle may pass for a mask."""

from __future__ import annotations

import cv2
import numpy as np

from training.covers import Covers, line
from training.scene import SIDE, WINDOW, Scene, blend
from training.skin import polygon, spline

# BGR: black, dark brown, rust, tan, cream, white and grey.
_COATS = np.array(
    [[25, 24, 26], [35, 50, 75], [55, 100, 175], [95, 140, 185], [160, 195, 220], [225, 228, 230], [120, 120, 125]]
)
_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 16, endpoint=False))


def _oval(centre: complex, width: float, height: float, blur: float = 0.7) -> np.ndarray:
    """Return the mask of an oval, given its half axes in pixels."""
    return cv2.GaussianBlur(polygon(centre + _CIRCLE.real * width + 1j * _CIRCLE.imag * height, SIDE), (0, 0), blur)


def _tinted(image: np.ndarray, colour: np.ndarray | float, mask: np.ndarray, share: float = 1.0) -> np.ndarray:
    return blend(image, np.full_like(image, np.clip(colour, 0, 255)), cv2.convertScaleAbs(mask, alpha=share))


def _fur(rng: np.random.Generator, nose: complex) -> np.ndarray:
    """Return a (SIDE, SIDE) gain about 1, in streaks that run out from the nose."""
    streaks = np.float32(rng.normal(0, 1, (int(rng.integers(90, 500)), int(rng.integers(5, 50)))))
    polar = cv2.resize(streaks, (SIDE, 3 * SIDE), interpolation=cv2.INTER_CUBIC)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS
    return 1 + 0.25 * rng.random() ** 2 * cv2.warpPolar(polar, (SIDE, SIDE), (nose.real, nose.imag), SIDE, flags)


def _coat(covers: Covers, scene: Scene, eyes: np.ndarray, nose: complex) -> np.ndarray:
    """Return the fur all over a square, with its markings, and shaded as the scene's face is."""
    rng = covers.rng
    main, marking, muzzle = _COATS[rng.integers(len(_COATS), size=3)] * rng.uniform(0.8, 1.15, (3, 1))
    coat = np.full_like(scene.image, main.clip(0, 255))
    blaze = _oval((eyes.mean() + nose) / 2 - 10j, rng.uniform(3, 12), rng.uniform(25, 60), rng.uniform(1, 5))
    coat = _tinted(coat, marking, blaze, float(rng.random() < 0.4))
    snout = _oval(nose + 10j, rng.uniform(20, 36), rng.uniform(18, 32), rng.uniform(1.5, 7))
    coat = _tinted(coat, muzzle if rng.random() < 0.6 else main * rng.uniform(0.8, 1.3), snout)
    for eye in eyes:
        coat = _tinted(coat, main * 0.3, _oval(eye, 12, 10, 5), rng.uniform(0, 0.8))
    # The sides of the muzzle shade the cheeks.
    coat = _tinted(coat, 0, cv2.subtract(cv2.GaussianBlur(cv2.dilate(snout, np.ones((9, 9))), (0, 0), 3), snout), 0.6)
    # Blurred so far that no human feature is left, or the networks would learn to doubt people.
    levels = cv2.GaussianBlur(np.float32(scene.image[..., 2]) + 15, (0, 0), rng.uniform(2, 4))
    shade = (levels / levels[scene.face > 127].mean()) ** rng.uniform(0.5, 1.3) if scene.face.max() > 127 else 1
    return cv2.convertScaleAbs(coat * (shade * _fur(rng, nose) * covers.field(9, 0.1))[..., None])


def _draw_features(rng: np.random.Generator, image: np.ndarray, eyes: np.ndarray, nose: complex) -> np.ndarray:
    radius, iris = rng.uniform(3.5, 7), rng.uniform(10, 60) * rng.choice([1, 1, 2.5]) * np.array([0.5, 0.8, 1.1])
    glint = complex(*rng.uniform(-2.5, 2.5, 2))
    for eye in eyes:
        image = _tinted(image, 15, _oval(eye, rng.uniform(1.3, 1.9) * radius, radius, 1.3))
        image = _tinted(image, iris, _oval(eye, 0.85 * radius, 0.75 * radius))
        image = _tinted(image, 8, _oval(eye, 0.45 * radius, 0.5 * radius))
        image = _tinted(image, 240, _oval(eye + glint, 1.2, 1.1), rng.random())
    width = rng.uniform(7, 19)
    lip = nose + 1j * (width + rng.uniform(3, 10))
    if rng.random() < 0.4:
        gape = rng.uniform(6, 18)
        image = _tinted(image, 20, _oval(lip + 1j * gape, rng.uniform(13, 26), gape, 1.2))
        tongue = _oval(lip + 1.4j * gape, rng.uniform(8, 13), gape)
        image = _tinted(image, np.array([140, 125, 205]) * rng.uniform(0.7, 1.1), tongue)
    flew, creases = complex(rng.uniform(16, 30), rng.uniform(0, 14)), np.zeros((SIDE, SIDE), np.uint8)
    for end in flew, -flew.conjugate():
        line(creases, np.r_[nose, spline(lip + np.array([0, end / 2 + 3j, end]), 4)[:9]], 255, rng.integers(1, 4))
    image = _tinted(image, 20, cv2.blur(creases, (3, 3)), rng.uniform(0.3, 0.9))
    leather = rng.uniform(15, 50) if rng.random() < 0.7 else np.array([85, 100, 160]) * rng.uniform(0.6, 1.3)
    image = _tinted(image, leather, _oval(nose, width, 0.75 * width, 1))
    image = _tinted(image, 170, _oval(nose - 0.4j * width, 0.5 * width, 0.2 * width, 2), rng.uniform(0, 0.6))
    for side in -1, 1:
        image = _tinted(image, 4, _oval(nose + width * (0.45 * side + 0.1j), 0.24 * width, 0.2 * width))
    return image


def animal(covers: Covers, scene: Scene) -> np.ndarray:
    """Return a picture in which an animal's head takes the place of a scene's."""
    rng, points = covers.rng, scene.points
    eyes = np.array([points[36:42].mean(), points[42:48].mean()])
    nose = points[30] + (points[30] - points[27]).real * rng.uniform(0, 0.7) + 1j * rng.uniform(-6, 16)
    middle = points[:17].mean().real + 1j * (eyes.mean().imag + 8)
    width, height = WINDOW * rng.uniform(0.3, 0.42), WINDOW * rng.uniform(0.38, 0.48)
    drop = rng.uniform(-0.9, 0.3) * height
    ears = [_oval(middle + side * width + 1j * drop, rng.uniform(12, 20), rng.uniform(22, 45)) for side in (-1, 1)]
    chest = _oval(middle + 1.7j * height, width * rng.uniform(0.7, 1.3), height)
    coat = _coat(covers, scene, eyes, nose)
    image = blend(covers.background(), coat // 3 * 2, np.maximum.reduce([*ears, chest]))
    head = np.maximum(_oval(middle, width, height, rng.uniform(0.7, 4)), _oval(nose + 12j, 30, 30))
    return _draw_features(rng, blend(image, coat, head), eyes, nose)
