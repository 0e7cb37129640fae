"""The prior's points, and the square windows through which the networks see a face.

Points are complex numbers, ``u + iv``. Training and the pipeline both read this layout.
"""

from __future__ import annotations

import itertools

import numpy as np

from face_rw.core import scheme

#: The side in pixels of the face's crop.
CROP = 96
#: That of the close-up of an eye or the mouth.
CLOSE_UP = 48
#: That of the crop in which the detector's second network verifies a proposal.
VERIFIER_CROP = 40
#: The side of the verifier's window, as a share of the face's.
VERIFIER_SPAN = 1.2
#: That of an eye's close-up, and of the mouth's.
EYE_SPAN = 0.34
MOUTH_SPAN = 0.4
#: In a pyramid level's pixels: the square that the proposal network sees for one proposal.
PROPOSAL_WINDOW = 32
#: The step from one proposal to the next.
PROPOSAL_STRIDE = 4
#: The window of a typical face at that level.
PROPOSAL_FACE = 27.0
#: A standardised crop is clipped at this many standard deviations, so that its 256 steps are fine ones.
MAX_DEVIATIONS = 3.0
#: Added to the variance of a crop's square-rooted levels, so that the noise of a blank one is not blown up.
VARIANCE_FLOOR = 0.02
#: The cells along each side of a view's coarse masks.
CELLS = 24
#: The logit at which the prior is sure of a pixel.
SURE = 4.0
#: The four views of a face. The left eye's is mirrored.
FACE, RIGHT_EYE, LEFT_EYE, MOUTH = range(4)
#: For each of ``scheme.PARTS``, the view that gives its coarse mask.
PART_VIEWS = np.array([FACE, RIGHT_EYE, LEFT_EYE, RIGHT_EYE, LEFT_EYE, FACE, MOUTH])
#: Which of that view's masks it is.
PART_MASKS = np.array([0, 0, 0, 1, 1, 1, 0])

# After the 68 landmarks come the pupils, the forehead, and the other parts' control points.
_FOREHEAD = np.arange(70, 81)
#: The points that each part's contour passes through, clockwise as the camera sees an upright face.
CONTROLS = {
    'outline': np.r_[0, _FOREHEAD, 16:0:-1],
    'right_brow': np.arange(81, 89),
    'left_brow': np.arange(89, 97),
    'right_eye': np.arange(97, 105),
    'left_eye': np.arange(105, 113),
    'nose': np.arange(113, 133),
    'mouth': np.arange(133, 153),
}
PRIOR_POINTS = 153


def _reflected(part: str, first: int) -> np.ndarray:
    return np.roll(CONTROLS[part][::-1], first + 1)


#: Each point's twin on the other side of the face.
MIRROR = np.r_[
    scheme.MIRROR,
    69,
    68,
    _FOREHEAD[::-1],
    _reflected('left_brow', 5),
    _reflected('right_brow', 5),
    _reflected('left_eye', 4),
    _reflected('right_eye', 4),
    _reflected('nose', 0),
    _reflected('mouth', 10),
]

#: The points in each close-up. The left eye's is mirrored, so that one network serves both eyes.
RIGHT_EYE_VIEW = np.r_[36:42, 17:22, 68, CONTROLS['right_brow'], CONTROLS['right_eye']]
LEFT_EYE_VIEW = MIRROR[RIGHT_EYE_VIEW]
MOUTH_VIEW = np.r_[48:68, CONTROLS['mouth']]
#: The same end to end, and where each of the four views' begin. The whole face has none here.
VIEW_POINTS = np.r_[RIGHT_EYE_VIEW, LEFT_EYE_VIEW, MOUTH_VIEW]
VIEW_BOUNDS = np.cumsum([0, 0, len(RIGHT_EYE_VIEW), len(LEFT_EYE_VIEW), len(MOUTH_VIEW)])


def consecutive(**sizes: int) -> dict[str, slice]:
    """Return the slices of named runs that follow one another in a row."""
    ends = itertools.accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends)}


#: The networks' dense outputs. Points are offsets from the window's middle, in its sides, and errors are their logs.
#: A window is a shift, the log of a zoom, and a turn. ``visibility``, ``face`` and ``closure`` are logits.
FACE_OUTPUTS = consecutive(
    points=2 * PRIOR_POINTS,
    errors=scheme.POINTS,
    expression=len(scheme.EXPRESSIONS),
    visibility=scheme.POINTS,
    rotation=9,
    window=4,
    face=1,
)
EYE_OUTPUTS, MOUTH_OUTPUTS = (
    consecutive(points=2 * len(view), errors=len(view), expression=len(scheme.EXPRESSIONS), **more)
    for view, more in ((RIGHT_EYE_VIEW, {'gaze': 3, 'closure': 1}), (MOUTH_VIEW, {}))
)

#: The dense outputs of each of the four views, and where the expression starts in them.
VIEW_OUTPUTS = FACE_OUTPUTS, EYE_OUTPUTS, EYE_OUTPUTS, MOUTH_OUTPUTS
EXPRESSION_STARTS = np.array([outputs['expression'].start for outputs in VIEW_OUTPUTS])
#: Which of ``scheme.EXPRESSIONS`` the mouth's close-up shows. The eyes' show the others.
LOWER_FACE = np.array([name.startswith(('mouth', 'jaw', 'cheekPuff')) for name in scheme.EXPRESSIONS])

#: The side of the tight view from which one eye's state is read: in pixels, and as a share of the face's window.
EYE_STATE = 32
EYE_STATE_SPAN = 0.18
#: That network's outputs. The x and y of the unit gaze are ``gaze`` plus ``head_share`` times those of the direction
#: in which the head faces. ``closure`` and ``visible`` are logits.
EYE_STATE_OUTPUTS = consecutive(gaze=2, head_share=2, closure=1, visible=1)
