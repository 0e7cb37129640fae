"""Reads the measuring sets from a data folder laid out as docs/training.md describes."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from training.teacher import read_points

#: CelebAMask-HQ's palette indices for each part.
MASK_LABELS = {
    'right_brow': [7],
    'left_brow': [6],
    'right_eye': [5],
    'left_eye': [4],
    'nose': [2],
    'mouth': [10, 11, 12],
}


def files(data: Path, pattern: str) -> list[Path]:
    """Return the sorted files that match, or say which set is missing."""
    found = sorted(data.glob(pattern))
    if not found:
        raise FileNotFoundError(f'nothing matches {pattern} in {data}')
    return found


def clip(path: Path, size: tuple[int, int] | None = None) -> list[np.ndarray]:
    """Return a video's BGR frames, resized to (width, height) if asked."""
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.resize(frame, size) if size else frame)
    return frames


@cache
def labelled_crops(data: Path, *folders: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return 300-W faces as 256 px crops of twice the labelled box, with their (68, 2) points."""
    crops = []
    for path in (path for folder in folders for path in files(data, f'{folder}/*.pts')):
        points = read_points(path)
        photo = cv2.imread(str(path.with_suffix('.jpg' if path.with_suffix('.jpg').exists() else '.png')))
        side = round(2 * np.ptp(points, axis=0).max())
        corner = np.round((points.min(0) + points.max(0) - side) / 2)
        square = cv2.warpAffine(photo, np.c_[np.eye(2), -corner], (side, side))
        crops.append(
            (
                cv2.resize(square, (256, 256), interpolation=cv2.INTER_AREA if side > 256 else cv2.INTER_LINEAR),
                (points - corner + 0.5) * 256 / side - 0.5,
            )
        )
    return crops


def common_300w(data: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the 554 faces of 300-W's common subset."""
    return labelled_crops(data, 'helen/testset', 'lfpw/testset')


def masked_faces(data: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, of CelebAMask-HQ's first 300, the photos and masks with all six parts and no glasses."""
    pairs = [
        (cv2.imread(str(path)), np.array(Image.open(data / 'celebamask' / 'masks' / f'{path.stem}.png')))
        for path in files(data, 'celebamask/images/*')[:300]
    ]
    return [
        (photo, mask)
        for photo, mask in pairs
        if not (mask == 3).any() and all(np.isin(mask, labels).any() for labels in MASK_LABELS.values())
    ]


def rooms(data: Path) -> list[Path]:
    """Return the photos of rooms that were not trained on, less those that show a face."""
    lines = Path(__file__).with_name('rooms_with_faces.txt').read_text().splitlines()
    return [path for path in files(data, 'rooms/[89a-f]*.jpg') if path.stem not in lines]


def kinect_heads(data: Path) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return Kinect v2 crops, their cameras, and the (3, 3) nose tip and inner eye corners in metres, 0 where
    unknown."""
    heads = []
    for line in files(data, 'kinect2_heads/labels.txt')[0].read_text().splitlines():
        name, *numbers = line.split()
        depth = cv2.imread(str(data / 'kinect2_heads' / f'{name}_depth.png'), cv2.IMREAD_UNCHANGED)
        pixels = np.array(numbers[4:], int).reshape(-1, 2)[[8, 2, 4]]
        centre = (np.array(depth.shape[::-1]) - 1) / 2
        marks = np.c_[(pixels - centre) / 365, np.ones(3)] * depth[pixels[:, 1], pixels[:, 0], None] / 1000
        if marks[0, 2]:
            heads.append((depth, np.r_[365, 365, centre], marks))
    return heads
