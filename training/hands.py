"""Cuts real hands out of their photos, to be laid over faces."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

_SIDE = 100
# The shares of a photo that a well cut hand fills.
_MIN_FILL = 0.1
_MAX_FILL = 0.36


def _cut_out(photo: np.ndarray) -> np.ndarray | None:
    """Return a hand on a plain ground as BGRA, or None if it does not part cleanly from the ground."""
    levels = np.log(cv2.GaussianBlur(photo, (0, 0), 0.6).astype(np.float32) + 8)
    # Skin is redder than the wall, even where the wall is shaded.
    redness = levels[..., 2] - levels[..., 0]
    rim = np.r_[redness[:3].ravel(), redness[:70, :3].ravel(), redness[:70, -3:].ravel()]
    redness = np.uint8(np.clip((redness - np.median(rim)) * 400, 0, 255))
    threshold, mask = cv2.threshold(redness, 0, 255, cv2.THRESH_OTSU)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(np.uint8(redness > 0.8 * threshold))
    if count < 2 or threshold < 35:
        return None
    mask = np.uint8(labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())
    if not _MIN_FILL < mask.mean() < _MAX_FILL or mask[0].any() or mask[:70, [0, -1]].any() or mask[-3].sum() < 10:
        return None
    # The rim's pixels are part wall, and would give the hand away by a halo.
    inside = cv2.erode(mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))[..., None].astype(np.float32)
    spread = cv2.blur(photo * inside, (7, 7)) / (cv2.blur(inside, (7, 7))[..., None] + 1e-4)
    alpha = np.clip(cv2.GaussianBlur(mask * np.float32(255), (0, 0), 0.8) * 2 - 190, 0, 255)
    return np.dstack([np.where(inside, photo, spread), alpha]).astype(np.uint8)


def cutouts(data: Path, held_out: bool = False) -> list[np.ndarray]:
    """Return uint8 BGRA hands, fingers up and wrist at the bottom. Every fifth photo is held out of training."""
    hands = []
    for folder in sorted((data / 'hands').iterdir()):
        for index, path in enumerate(sorted(folder.iterdir())):
            if (index % 5 == 4) == held_out:
                photo = cv2.resize(cv2.imread(str(path)), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
                hands.append(_cut_out(photo))
    return [hand for hand in hands if hand is not None]
