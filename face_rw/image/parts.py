"""Gives each pixel to a part, or not, by a Bayes network over the prior and the walks."""

from __future__ import annotations

import numpy as np

from face_rw.core.mask import Mask
from face_rw.image.regions import Regions
from face_rw.image.walk import Seeds
from face_rw.jit import kernel

# Log odds by which a part may be likelier than the face that it lies on, whose graph is the coarser one.
_FACE_SLACK = np.float32(1.5)


@kernel
def assign_parts(
    odds: np.ndarray, boxes: np.ndarray, frames: np.ndarray, arrivals: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """Return each pixel's posterior log odds of being its box's part.

    Given the part, the prior's odds and where the walks end are taken as independent, so their log odds add.
    ``trust`` (7, 3) holds for each part the weight of each, and a constant.
    The face is the parent of the other parts: where it is not in view, they are not.
    """
    logits = np.empty_like(odds)
    for part in range(len(boxes)):
        start, columns, rows = boxes[part]
        for i in range(np.uint64(start), np.uint64(start + columns * rows)):
            logits[i] = trust[part, 0] * odds[i] + trust[part, 1] * arrivals[i] + trust[part, 2]
    first, wide, tall = boxes[0]
    for part in range(1, len(boxes)):
        (start, columns, rows), (origin, across, down) = boxes[part], frames[part]
        corner, across, down = (origin - frames[0, 0]) / frames[0, 1], across / frames[0, 1], down / frames[0, 1]
        for y in range(rows):
            for x in range(columns):
                if logits[start + y * columns + x] > 0:
                    place = corner + x * across + y * down
                    row, column = (
                        min(max(int(place.imag + 0.5), 0), tall - 1),
                        min(max(int(place.real + 0.5), 0), wide - 1),
                    )
                    bound = logits[first + row * wide + column] + _FACE_SLACK
                    logits[start + y * columns + x] = min(logits[start + y * columns + x], bound)
    return logits


def masks_of(regions: Regions, seeds: Seeds, logits: np.ndarray) -> list[Mask]:
    """Return the seven parts' masks."""
    masks = []
    for (start, columns, rows), frame in zip(regions.boxes.tolist(), regions.frames.tolist()):
        own = slice(start, start + columns * rows)
        masks.append(Mask(logits[own].reshape(rows, columns), seeds.sure[own].reshape(rows, columns), *frame))
    return masks
