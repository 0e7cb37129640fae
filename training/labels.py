"""What the networks are taught of a scene: planes of masks, and a row of numbers."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.image.layout import CONTROLS, PRIOR_POINTS, consecutive
from training import skin
from training.scene import MIDDLE, SIDE, WINDOW, Scene, at

#: After B, G and R, a sample's planes: what is in view of each part, and where the first of these can be believed.
FACE, NOSE, BROWS, EYES_AND_MOUTH, KNOWN = range(3, 8)
PLANES = 8
#: A sample's labels, as slices of one float32 row. Points are offsets from the middle, in windows.
LABELS = consecutive(
    points=2 * PRIOR_POINTS,
    point_weight=PRIOR_POINTS,
    visibility=scheme.POINTS,
    visibility_weight=scheme.POINTS,
    rotation=9,
    pose_weight=1,
    expression=len(scheme.EXPRESSIONS),
    expression_weight=len(scheme.EXPRESSIONS),
    gaze=3,
    gaze_weight=1,
    closure=2,
)
LABEL_SIZE = LABELS['closure'].stop

# The teacher's nose ends at the base of the nostrils, a little below where it is seen to. In face heights.
_NOSE_RAISED = 0.006


def part_planes(scene: Scene) -> list[np.ndarray]:
    """Return the masks of the face, the nose, the brows, and the eyes and mouth, before anything is laid over them."""
    points, down = scene.points, scene.points[8] - scene.points[27]
    brows, eyes = np.zeros((2, SIDE, SIDE), np.uint8)
    nose = skin.spline(points[CONTROLS['nose']], 2) - _NOSE_RAISED * down
    nose = skin.polygon(nose, SIDE)
    if abs(scene.rotation[2, 0]) > 0.3:
        # From the side, the nose's ridge and tip stand out of its frontal outline.
        nose = skin.polygon(skin.hull(np.r_[points[CONTROLS['nose']] - _NOSE_RAISED * down, points[27:31]]), SIDE)
    for side, sign in (('right', -1), ('left', 1)):
        behind = nose * (sign * scene.rotation[2, 0] > 0.4)
        if np.nan_to_num(scene.visibility[scheme.PART_POINTS[f'{side}_brow']], nan=1).max() > 0:
            brows |= skin.polygon(skin.brow(scene.image, points[CONTROLS[f'{side}_brow']], down), SIDE)
        if np.nan_to_num(scene.visibility[scheme.PART_POINTS[f'{side}_eye']], nan=1).max() > 0:
            eyes |= cv2.subtract(skin.polygon(skin.spline(points[CONTROLS[f'{side}_eye']], 3), SIDE), behind)
    lips = points[CONTROLS['mouth']]
    mouth = skin.polygon(skin.hull(lips) if abs(scene.rotation[2, 0]) > 0.8 else skin.spline(lips, 2), SIDE)
    face = np.maximum.reduce([scene.face, nose, mouth, eyes])
    return [face, nose, np.minimum(brows, face), eyes | mouth]


def label_row(scene: Scene) -> np.ndarray:
    """Return a scene's row of labels."""
    points = scene.points
    visibility = np.where(at(scene.cover, points[:68]) > 128, 0, scene.visibility)
    seen = np.nan_to_num(visibility, nan=0.5)
    nearest = np.abs(points[:, None] - points[:68]).argmin(1)
    eyes, mouth = seen[36:48].reshape(2, 6).mean(1), seen[48:60].mean()
    lower = np.array([name.startswith(('mouth', 'jaw')) for name in scheme.EXPRESSIONS])
    values = {
        'points': ((points - MIDDLE) / WINDOW).astype(np.complex64).view(np.float32),
        'point_weight': np.where(np.arange(len(points)) < 17, scene.jaw_weight, 1)
        * scene.point_weight
        * np.where(at(scene.known, points) > 127, 1, 0.4)
        * (0.3 + 0.7 * seen[nearest]),
        'visibility': seen,
        'visibility_weight': ~np.isnan(visibility),
        'rotation': scene.rotation.ravel(),
        'pose_weight': [scene.pose_weight],
        'expression': scene.expression,
        'expression_weight': scene.expression_weight * np.where(lower, mouth > 0.3, eyes.max() > 0.5),
        'gaze': scene.gaze,
        'gaze_weight': [scene.gaze_weight],
        'closure': np.nan_to_num(scene.closure, nan=-1),
    }
    return np.concatenate([values[name] for name in LABELS]).astype(np.float32)
