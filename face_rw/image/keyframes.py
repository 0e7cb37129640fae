"""Carries a face's last reading over the next frames, so that its network runs only when there is something new to see.

The head's place and turn follow the pixels. The eyes, the brows and the lips follow their close-ups, which are still
read in every frame. The walks fit the moved masks to each frame's own edges.
"""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from face_rw.core import scheme
from face_rw.core.window import Window
from face_rw.image import layout
from face_rw.image.alignment import align, interpolate, make_template, relief
from face_rw.image.layout import CELLS, CROP, EXPRESSION_STARTS, FACE, FACE_OUTPUTS, MOUTH, PRIOR_POINTS
from face_rw.image.prior import Prior, prior_of
from face_rw.image.reading import Correction, Reading, read_crop
from face_rw.image.sampling import Source, crop_window
from face_rw.jit import inlined, kernel, subroutine
from face_rw.nn.network import model_file, shipped

# A reading is carried for at most this many seconds.
_MAX_AGE = 0.15
# The alignment's residual must be below this. Up to there, on real video, it errs no more than the network does.
_MAX_CARRIED_RESIDUAL = 0.1
# Only a face with this logit is carried.
_MIN_LOGIT = 2.0
# The alignment makes other mistakes than the network. So up to this residual it has a share in a new reading.
_MAX_BLENDED_RESIDUAL = 0.25
_BLENDED_SHARE = np.float32(0.4)
# The side of an average head's window in metres.
_WINDOW_SIDE = 0.23
# The share of the lower lip's own move that each of the prior's points makes with it: the chin goes with the jaw.
_WITH_THE_LIP = np.zeros(PRIOR_POINTS)
_WITH_THE_LIP[scheme.MENTON - 4 : scheme.MENTON + 5] = 0.1, 0.25, 0.45, 0.6, 0.65, 0.6, 0.45, 0.25, 0.1
_LOWER_LIP = scheme.LOWER_LIP_BOTTOM[1]
# The face's coarse masks are the whole face and the nose. Their edges lie about as deep as these points.
_MASK_POINTS = np.array([scheme.MENTON - 4, scheme.RIGHT_NOSTRIL])
# The outputs that are blended: the head's rotation, and the points that no expression moves.
_RIGID_POINTS = np.setdiff1d(np.flatnonzero(_WITH_THE_LIP == 0), layout.VIEW_POINTS)
_BLENDED = np.r_[2 * _RIGID_POINTS, 2 * _RIGID_POINTS + 1, FACE_OUTPUTS['rotation']]
# Where each output starts. Kernels cannot read a dict.
_ROTATION = FACE_OUTPUTS['rotation'].start
_WINDOW = FACE_OUTPUTS['window'].start


@cache
def _mean_head() -> np.ndarray:
    """Return the (3, 68) landmarks about their mean, in the sides of a window."""
    mean = model_file('head')['mean'].astype(float)
    return np.ascontiguousarray(mean - mean.mean(1, keepdims=True)) / _WINDOW_SIDE


@kernel
def _prepare(
    crop: np.ndarray,
    outputs: np.ndarray,
    logits: np.ndarray,
    pixels: np.ndarray,
    centre: complex,
    axis: complex,
    head: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return a face's template, and the (n, 2) places and (n,) depths in its window of the prior's complex pixels."""
    points = np.empty((PRIOR_POINTS, 2), np.float32)
    for i in range(PRIOR_POINTS):
        place = (pixels[i] - centre) / axis
        points[i, 0], points[i, 1] = place.real, place.imag
    depths = np.zeros(scheme.POINTS)
    for k in range(3):
        for i in range(scheme.POINTS):
            depths[i] += outputs[_ROTATION + 6 + k] * head[k, i]
    template = make_template(crop, points, depths, logits[0])
    return template, points, relief(points[:, 0].copy(), points[:, 1].copy(), points, depths)


@inlined
def _turn_rotation(outputs: np.ndarray, factor: complex, parallax: complex) -> None:
    """Turn the columns of the head's rotation by a motion that ``align`` gave."""
    roll = factor / abs(factor)
    for k in range(_ROTATION, _ROTATION + 3):
        flat, depth = complex(outputs[k], outputs[k + 3]) * roll, outputs[k + 6]
        outputs[k], outputs[k + 3] = flat.real + parallax.real * depth, flat.imag + parallax.imag * depth
        outputs[k + 6] = depth - parallax.real * flat.real - parallax.imag * flat.imag


@inlined
def _move_window(outputs: np.ndarray, shift: complex, factor: complex) -> None:
    centre = complex(outputs[_WINDOW], outputs[_WINDOW + 1]) * factor + shift
    outputs[_WINDOW], outputs[_WINDOW + 1] = centre.real, centre.imag
    outputs[_WINDOW + 2] += np.log(abs(factor))
    outputs[_WINDOW + 3] += np.arctan2(factor.imag, factor.real)


@inlined
def _move_mask(logits: np.ndarray, shift: complex, factor: complex, out: np.ndarray) -> None:
    middle = (CELLS - 1) * (0.5 + 0.5j)
    step = np.complex64(1 / factor)
    corner = np.complex64(middle - (middle + shift * CELLS) / factor)
    xs, ys = np.empty(CELLS**2, np.float32), np.empty(CELLS**2, np.float32)
    for row in range(CELLS):
        for column in range(CELLS):
            xs[row * CELLS + column] = corner.real + step.real * np.float32(column) - step.imag * np.float32(row)
            ys[row * CELLS + column] = corner.imag + step.imag * np.float32(column) + step.real * np.float32(row)
    values, flat = interpolate(logits, xs, ys), out.ravel()
    for i in range(len(flat)):
        flat[i] = values[i]


@subroutine
def _moved_outputs(
    outputs: np.ndarray, points: np.ndarray, depths: np.ndarray, shift: complex, factor: complex, parallax: complex
) -> np.ndarray:
    moved = outputs.copy()
    for i in range(PRIOR_POINTS):
        place = complex(points[i, 0], points[i, 1]) * factor + shift + parallax * depths[i]
        moved[2 * i], moved[2 * i + 1] = place.real, place.imag
    _turn_rotation(moved, factor, parallax)
    _move_window(moved, shift, factor)
    return moved


@kernel
def _carry(
    outputs: np.ndarray,
    logits: np.ndarray,
    points: np.ndarray,
    depths: np.ndarray,
    shift: complex,
    factor: complex,
    parallax: complex,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a face's outputs and coarse masks after a motion that ``align`` gave."""
    masks = np.empty_like(logits)
    for mask in range(len(masks)):
        _move_mask(logits[mask], shift + parallax * depths[_MASK_POINTS[mask]], factor, masks[mask])
    return _moved_outputs(outputs, points, depths, shift, factor, parallax), masks


@kernel
def _blend(
    new: np.ndarray,
    outputs: np.ndarray,
    points: np.ndarray,
    depths: np.ndarray,
    shift: complex,
    factor: complex,
    parallax: complex,
) -> None:
    """Move a new reading's outputs, in place, toward a keyframe's after such a motion."""
    carried = _moved_outputs(outputs, points, depths, shift, factor, parallax)
    for k in _BLENDED:
        new[k] += _BLENDED_SHARE * (carried[k] - new[k])


@inlined
def _close_up_point(outputs: np.ndarray, k: int, centre: complex, axis: complex, mirrored: bool) -> complex:
    return centre + axis * complex(-outputs[2 * k] if mirrored else outputs[2 * k], outputs[2 * k + 1])


@kernel
def _follow_close_ups(
    carried: np.ndarray,
    now: tuple[np.ndarray, ...],
    centres_now: tuple[complex, ...],
    axes_now: tuple[complex, ...],
    points_then: np.ndarray,
    then: tuple[np.ndarray, ...],
    centres_then: tuple[complex, ...],
    axes_then: tuple[complex, ...],
) -> np.ndarray:
    """Return the carried points with each close-up's changed as it has, and change the face's expression likewise.

    ``now`` and ``then`` are the four views' outputs, and each is followed by their windows.
    """
    points = carried.copy()
    for view in range(1, len(now)):
        mirrored = view == layout.LEFT_EYE
        for k in range(layout.VIEW_BOUNDS[view + 1] - layout.VIEW_BOUNDS[view]):
            i = layout.VIEW_POINTS[layout.VIEW_BOUNDS[view] + k]
            offset = points_then[i] - _close_up_point(then[view], k, centres_then[view], axes_then[view], mirrored)
            points[i] = _close_up_point(now[view], k, centres_now[view], axes_now[view], mirrored) + offset
    lip_move = points[_LOWER_LIP] - carried[_LOWER_LIP]
    for i in range(scheme.JAW_POINTS):
        points[i] += _WITH_THE_LIP[i] * lip_move
    for k in range(len(layout.LOWER_FACE)):
        logit = then[FACE][EXPRESSION_STARTS[FACE] + k]
        for view in range(1, len(now)):
            if layout.LOWER_FACE[k] == (view == MOUTH):
                change = now[view][EXPRESSION_STARTS[view] + k] - then[view][EXPRESSION_STARTS[view] + k]
                logit += change if view == MOUTH else change / 2
        now[FACE][EXPRESSION_STARTS[FACE] + k] = logit
    return points


class Keyframe:
    """A frame in which the face's network ran. ``prior`` has its close-ups, and ``time`` is in seconds."""

    def __init__(self, prior: Prior, time: float) -> None:
        self.prior = prior
        self.time = time

    def compile(self) -> None:
        """Compile the kernels now, whatever the keyframe shows."""
        key = self.prior.readings[FACE]
        template, points, depths = self._prepared
        *motion, _ = align(template, key.crop, 0j, 1 + 0j)
        outputs, _ = _carry(key.outputs, key.logits, points, depths, *motion)
        _blend(outputs, key.outputs, points, depths, *motion)
        self.with_close_ups_followed(self.prior, self.prior)

    @cached_property
    def _prepared(self) -> tuple[np.ndarray, ...]:
        key = self.prior.readings[FACE]
        return _prepare(key.crop, key.outputs, key.logits, self.prior.points, *key.window, _mean_head())

    def follow(self, picture: Source, window: Window, last: Prior, correction: Correction | None, now: float) -> Prior:
        """Return the face's prior in a window of a later frame. ``last`` is the last frame's, before its close-ups."""
        network = shipped('quick', 'face')
        crop = crop_window(picture, window, CROP)
        up_to_date = last.readings[FACE].is_by(network, correction)
        if up_to_date and last.readings[FACE].shows(window, crop):
            return last
        key = self.prior.readings[FACE]
        template, points, depths = self._prepared
        unmoved = (key.window.centre - window.centre) / window.axis, key.window.axis / window.axis
        *motion, residual = align(template, crop, *unmoved)
        recent = now - self.time <= _MAX_AGE
        if up_to_date and recent and residual < _MAX_CARRIED_RESIDUAL and self.prior.logit > _MIN_LOGIT:
            outputs, logits = _carry(key.outputs, key.logits, points, depths, *motion)
            return prior_of(Reading(window, crop, outputs, logits, network, correction, carried=True))
        outputs, logits = read_crop(network, crop, correction)
        if residual < _MAX_BLENDED_RESIDUAL:
            _blend(outputs, key.outputs, points, depths, *motion)
        return prior_of(Reading(window, crop, outputs, logits, network, correction))

    def with_close_ups_followed(self, carried: Prior, prior: Prior) -> Prior:
        """Return ``prior``, which is ``carried`` with its close-ups, with no trace of the keyframe's expression."""
        now, then = prior.views, self.prior.views
        points = _follow_close_ups(
            carried.points, now.outputs, now.centres, now.axes, self.prior.points, then.outputs, then.centres, then.axes
        )
        return prior._replace(points=points)
