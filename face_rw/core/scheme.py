"""The iBUG 68-point scheme and the seven parts. Left and right are the subject's."""

from __future__ import annotations

import numpy as np

POINTS = 68
NOSE_TIP = 30
RIGHT_INNER_EYE, LEFT_INNER_EYE = 39, 42
RIGHT_OUTER_EYE, LEFT_OUTER_EYE = 36, 45
RIGHT_NOSTRIL = 31
UNDER_NOSE = 33
RIGHT_MOUTH_CORNER = 48
MENTON = 8
#: The landmarks of the jaw come first; the rest are the inner points.
JAW_POINTS = 17

#: Groups of landmarks, for indexing. Those of the right side run from the outside in; ``MIRROR`` gives their twins.
RIGHT_BROW = np.arange(17, 22)
RIGHT_UPPER_LID, RIGHT_LOWER_LID = np.array([37, 38]), np.array([41, 40])
RIGHT_EYE_CORNERS = np.array([RIGHT_OUTER_EYE, RIGHT_INNER_EYE])
INNER_EYE_CORNERS = np.array([RIGHT_INNER_EYE, LEFT_INNER_EYE])
NOSE_BRIDGE = np.arange(27, 31)
#: The middle three points of each edge of the lips, from the subject's right.
UPPER_LIP_TOP, UPPER_LIP_BOTTOM = np.array([50, 51, 52]), np.array([61, 62, 63])
LOWER_LIP_TOP, LOWER_LIP_BOTTOM = np.array([67, 66, 65]), np.array([58, 57, 56])

#: The landmarks of each part. A part's label is its place here, counted from 1.
PART_POINTS = {
    'outline': slice(0, 17),
    'right_brow': slice(17, 22),
    'left_brow': slice(22, 27),
    'right_eye': slice(36, 42),
    'left_eye': slice(42, 48),
    'nose': slice(27, 36),
    'mouth': slice(48, 68),
}
PARTS = tuple(PART_POINTS)
PART_COUNT = len(PARTS)

#: The label of the part that each landmark belongs to.
POINT_LABELS = np.zeros(POINTS, np.uint8)
for _label, _points in enumerate(PART_POINTS.values(), 1):
    POINT_LABELS[_points] = _label

#: The points in each part's closed contour.
CONTOUR_SIZES = dict(zip(PARTS, (56, 24, 24, 24, 24, 40, 40)))
#: Part ``p`` holds the points from ``CONTOUR_BOUNDS[p]`` to ``CONTOUR_BOUNDS[p + 1]`` of all the contours in a row.
CONTOUR_BOUNDS = np.cumsum([0, *CONTOUR_SIZES.values()])

#: Each landmark's twin on the other side of the face.
MIRROR = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40, 54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1
]

#: The entries of ``Appearance.expression``: ICT-FaceKit's blendshapes, with left and right as one.
EXPRESSIONS = (
    'browDown', 'browInnerUp', 'browOuterUp', 'cheekPuff', 'cheekSquint', 'eyeBlink', 'eyeSquint', 'eyeWide',
    'jawOpen', 'mouthClose', 'mouthDimple', 'mouthFrown', 'mouthFunnel', 'mouthLowerDown', 'mouthPress',
    'mouthPucker', 'mouthRollLower', 'mouthRollUpper', 'mouthShrugLower', 'mouthShrugUpper', 'mouthSmile',
    'mouthStretch', 'mouthUpperUp', 'noseSneer',
)  # fmt: skip

#: ARKit's blendshapes, less ``tongueOut``. Left and right are the subject's.
BLENDSHAPES = (
    'browDownLeft', 'browDownRight', 'browInnerUp', 'browOuterUpLeft', 'browOuterUpRight', 'cheekPuff',
    'cheekSquintLeft', 'cheekSquintRight', 'eyeBlinkLeft', 'eyeBlinkRight', 'eyeLookDownLeft', 'eyeLookDownRight',
    'eyeLookInLeft', 'eyeLookInRight', 'eyeLookOutLeft', 'eyeLookOutRight', 'eyeLookUpLeft', 'eyeLookUpRight',
    'eyeSquintLeft', 'eyeSquintRight', 'eyeWideLeft', 'eyeWideRight', 'jawForward', 'jawLeft', 'jawOpen', 'jawRight',
    'mouthClose', 'mouthDimpleLeft', 'mouthDimpleRight', 'mouthFrownLeft', 'mouthFrownRight', 'mouthFunnel',
    'mouthLeft', 'mouthLowerDownLeft', 'mouthLowerDownRight', 'mouthPressLeft', 'mouthPressRight', 'mouthPucker',
    'mouthRight', 'mouthRollLower', 'mouthRollUpper', 'mouthShrugLower', 'mouthShrugUpper', 'mouthSmileLeft',
    'mouthSmileRight', 'mouthStretchLeft', 'mouthStretchRight', 'mouthUpperUpLeft', 'mouthUpperUpRight',
    'noseSneerLeft', 'noseSneerRight',
)  # fmt: skip
#: Each one's twin on the other side of the face.
BLENDSHAPE_MIRROR = np.array(
    [
        BLENDSHAPES.index(name.replace('Left', 'Right') if name.endswith('Left') else name.replace('Right', 'Left'))
        for name in BLENDSHAPES
    ]
)
