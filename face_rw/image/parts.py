"""Gives each pixel to a part, or not, by a Bayes network over the prior and the walks."""

from __future__ import annotations

import numpy as np

from face_rw.core.mask import Mask
from face_rw.image.regions import Regions
from face_rw.image.walk import Seeds
from face_rw.jit import inlined, kernel

# The logit by which a part may be likelier than the face that it lies on, whose graph is the coarser one.
_FACE_SLACK = np.float32(1.5)


@inlined
def _keep_on_face(logits: np.ndarray, box: np.record, face: np.record) -> None:
    """Lower a part's positive logits to about the face's at the same places."""
    corner = (box.origin - face.origin) / face.across
    across, down = box.across / face.across, box.down / face.across
    start, columns = box.start, box.columns
    for y in range(box.rows):
        for x in range(columns):
            i = start + y * columns + x
            if logits[i] > 0:
                place = corner + x * across + y * down
                row = min(max(int(place.imag + 0.5), 0), face.rows - 1)
                column = min(max(int(place.real + 0.5), 0), face.columns - 1)
                logits[i] = min(logits[i], logits[face.start + row * face.columns + column] + _FACE_SLACK)


@kernel
def assign_parts(prior: np.ndarray, boxes: np.ndarray, arrivals: np.ndarray, settings: np.ndarray) -> np.ndarray:
    """Return each pixel's posterior logit of being its box's part, given the prior's logit and the walks' S.

    Given the part, the two are taken as independent, so they add, with the weights of that part's ``walk.SETTINGS``.
    The face is the parent of the other parts: where it is not in view, they are not.
    """
    logits = np.empty_like(prior)
    for part in range(len(boxes)):
        box, own = boxes[part], settings[part]
        prior_weight, walk_weight, bias = own.prior_weight, own.walk_weight, own.bias
        for i in range(np.uint64(box.start), np.uint64(box.start + box.columns * box.rows)):
            logits[i] = prior_weight * prior[i] + walk_weight * arrivals[i] + bias
    for part in range(1, len(boxes)):
        _keep_on_face(logits, boxes[part], boxes[0])
    return logits


def masks_of(regions: Regions, seeds: Seeds, logits: np.ndarray) -> list[Mask]:
    """Return the seven parts' masks."""
    masks = []
    for start, columns, rows, _, _, origin, across, down in regions.boxes.tolist():
        own, shape = slice(start, start + columns * rows), (rows, columns)
        masks.append(Mask(logits[own].reshape(shape), seeds.sure[own].reshape(shape), origin, across, down))
    return masks
