"""The learned prior: where a face's points lie, how far off each may be, what is in view, and coarse masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.window import Window
from face_rw.image import layout
from face_rw.image.layout import CELLS, CLOSE_UP, CROP, FACE_OUTPUTS, PRIOR_POINTS
from face_rw.image.quality import Quality
from face_rw.image.reading import Correction, Reading, read
from face_rw.image.sampling import Source
from face_rw.jit import inlined, kernel, subroutine
from face_rw.nn.network import Network, shipped, sigmoid

# A close-up stays where it was while it is within this share of its side of where it should be, so that it adds no
# jitter of its own. The networks were trained on windows that far off.
_CLOSE_UP_SLACK = 0.03
# The inner points' mean expected error, as a share of the window, that speaks neither for a face nor against it.
_USUAL_ERROR = 0.011
# What each unit of error below that adds to the face's logit.
_LOW_ERROR_GAIN = 400
# What each unit above takes off. It is less, because a masked face's points are uncertain too.
_HIGH_ERROR_GAIN = 150
# A point of the jaw is in view only if the face's mask holds the place this share of the way from it to the nose.
_INSIDE_THE_JAW = 0.16
# The quick network is the less exact, but it makes other mistakes than the thorough one. So in an ensemble it has this
# share in the masks, the visibility and the face's logit.
_QUICK_SHARE = 0.35
_IS_LOGIT = np.isin(np.arange(FACE_OUTPUTS['face'].stop), np.r_[FACE_OUTPUTS['visibility'], FACE_OUTPUTS['face']])
# The log of the most by which one reading changes a window's size.
_MAX_LOG_ZOOM = 1.0
_FLIP = np.array([-1.0, 1.0, 1.0])
# Where each of the face network's outputs starts. Kernels cannot read a dict.
_POINTS = FACE_OUTPUTS['points'].start
_ERRORS = FACE_OUTPUTS['errors'].start
_VISIBILITY = FACE_OUTPUTS['visibility'].start
_WINDOW = FACE_OUTPUTS['window'].start
_FACE = FACE_OUTPUTS['face'].start


class _CloseUp(NamedTuple):
    network: str
    points: np.ndarray  #: the indices of the prior's points that it gives
    span: float  #: its side, as a share of the face's window
    mirrored: bool = False


_CLOSE_UPS = (
    _CloseUp('eye', layout.RIGHT_EYE_VIEW, layout.EYE_SPAN),
    _CloseUp('eye', layout.LEFT_EYE_VIEW, layout.EYE_SPAN, mirrored=True),
    _CloseUp('mouth', layout.MOUTH_VIEW, layout.MOUTH_SPAN),
)


class EyeState(NamedTuple):
    """What was read in the tight view of one eye."""

    outputs: np.ndarray  #: float32, as ``layout.EYE_STATE_OUTPUTS`` names them
    axis: complex  #: of its window
    pupil: complex  #: the prior's, from the window's middle and in its sides
    lid_gap: float  #: the prior's, in those sides
    reused: bool = False  #: whether it was read a frame ago


class Views(NamedTuple):
    """A face's four readings, field by field, as kernels take them."""

    crops: tuple[np.ndarray, ...] = ()
    outputs: tuple[np.ndarray, ...] = ()
    logits: tuple[np.ndarray, ...] = ()
    centres: tuple[complex, ...] = ()
    axes: tuple[complex, ...] = ()


class Prior(NamedTuple):
    """What the networks make of a face. Points are complex pixels of the image."""

    readings: tuple[Reading, ...]  #: the face, and after ``with_close_ups`` the right eye, the left eye and the mouth
    settled: Window  #: where the face's window should be
    logit: float  #: that this is a face
    points: np.ndarray  #: (PRIOR_POINTS,)
    errors: np.ndarray  #: (68,) the pixels by which each landmark is expected to be off
    visibility: np.ndarray  #: (68,) the probability that each is in view
    views: Views = Views()  #: after ``with_close_ups``
    eyes: tuple[EyeState, ...] = ()  #: right and left, after ``eyes.with_eye_states``


@inlined
def _face_logit(outputs: np.ndarray, inner_error: float) -> float:
    """Return the logit of a face. A look-alike may pass for a covered face, but its points stay uncertain."""
    margin = _USUAL_ERROR - inner_error
    return outputs[_FACE] + margin * (_LOW_ERROR_GAIN if margin > 0 else _HIGH_ERROR_GAIN)


@inlined
def _window_change(outputs: np.ndarray) -> tuple[complex, complex]:
    """Return the arguments of ``Window.moved`` that settle the face's window."""
    zoom = np.exp(min(max(outputs[_WINDOW + 2], -_MAX_LOG_ZOOM), _MAX_LOG_ZOOM))
    turn = np.float64(outputs[_WINDOW + 3])
    return complex(outputs[_WINDOW], outputs[_WINDOW + 1]), zoom * complex(np.cos(turn), np.sin(turn))


@kernel
def _decode(
    outputs: np.ndarray, centre: complex, axis: complex
) -> tuple[complex, complex, float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the shift and the change that settle a face's window, then the rest of its ``Prior``'s fields."""
    points = np.empty(PRIOR_POINTS, np.complex128)
    for i in range(PRIOR_POINTS):
        points[i] = centre + axis * complex(outputs[_POINTS + 2 * i], outputs[_POINTS + 2 * i + 1])
    errors, visibility = np.empty(scheme.POINTS), np.empty(scheme.POINTS)
    side = abs(axis)
    for i in range(scheme.POINTS):
        errors[i] = side * np.exp(np.float64(outputs[_ERRORS + i]))
        visibility[i] = sigmoid(outputs[_VISIBILITY + i])
    inner_error = 0.0
    for i in range(scheme.JAW_POINTS, scheme.POINTS):
        inner_error += errors[i] / (side * (scheme.POINTS - scheme.JAW_POINTS))
    shift, change = _window_change(outputs)
    return shift, change, _face_logit(outputs, inner_error), points, errors, visibility


def prior_of(face: Reading) -> Prior:
    """Return the prior that a reading of a whole face gives."""
    shift, change, *rest = _decode(face.outputs, *face.window)
    return Prior((face,), face.window.moved(shift, change), *rest)


def read_face(picture: Source, networks: str, window: Window, correction: Correction | None = None) -> Prior:
    """Return the prior of the face about a window, by the ``'quick'`` network or the ``'thorough'`` one."""
    return prior_of(read(picture, shipped(networks, 'face'), window, CROP, correction=correction))


def unmirrored(mirrored: np.ndarray) -> np.ndarray:
    """Return a face network's outputs for the mirror image of a window, as they hold for the window itself."""
    outputs = mirrored.copy()
    named = {name: outputs[where] for name, where in FACE_OUTPUTS.items()}
    named['points'][:] = (named['points'].reshape(-1, 2)[layout.MIRROR] * _FLIP[:2]).ravel()
    named['errors'][:] = named['errors'][scheme.MIRROR]
    named['visibility'][:] = named['visibility'][scheme.MIRROR]
    named['rotation'] *= np.outer(_FLIP, _FLIP).ravel()
    # The shift across, and the turn.
    named['window'][[0, 3]] *= -1
    return outputs


def _read_mirrored(picture: Source, network: Network, window: Window) -> Reading:
    reading = read(picture, network, window, CROP, mirrored=True)
    return reading._replace(outputs=unmirrored(reading.outputs), logits=reading.logits[..., ::-1])


def with_ensemble(picture: Source, prior: Prior) -> Prior:
    """Return the thorough network's prior, averaged with that of the mirror image and with the quick network's two."""
    own, quick = prior.readings[0], shipped('quick', 'face')
    readings = [
        own,
        read(picture, quick, own.window, CROP),
        _read_mirrored(picture, own.network, own.window),
        _read_mirrored(picture, quick, own.window),
    ]
    shares = [(1 - _QUICK_SHARE) / 2, _QUICK_SHARE / 2] * 2
    each = np.array([reading.outputs for reading in readings])
    outputs = np.where(_IS_LOGIT, np.average(each, 0, shares), each[::2].mean(0))
    logits = np.average([reading.logits for reading in readings], 0, shares)
    return prior_of(own._replace(outputs=outputs.astype(np.float32), logits=logits.astype(np.float32)))


@subroutine
def _view_points(view: int) -> np.ndarray:
    return layout.VIEW_POINTS[layout.VIEW_BOUNDS[view] : layout.VIEW_BOUNDS[view + 1]]


@subroutine
def _centroid(points: np.ndarray, which: np.ndarray) -> complex:
    total = 0j
    for k in which:
        total += points[k]
    return total * (1 / len(which))


@kernel
def _close_up_centres(points: np.ndarray) -> tuple[complex, complex, complex]:
    return (
        _centroid(points, _view_points(np.int64(layout.RIGHT_EYE))),
        _centroid(points, _view_points(np.int64(layout.LEFT_EYE))),
        _centroid(points, _view_points(np.int64(layout.MOUTH))),
    )


@subroutine
def _merge(
    points: np.ndarray,
    errors: np.ndarray,
    which: np.ndarray,
    outputs: np.ndarray,
    centre: complex,
    axis: complex,
    mirrored: bool,
) -> None:
    """Move some points toward a close-up's, in place, as far as it expects a smaller error than the face's network."""
    close_up_error = face_error = 0.0
    for k in range(len(which)):
        if which[k] < scheme.POINTS:
            error = np.exp(outputs[2 * len(which) + k]) * abs(axis)
            close_up_error += error
            face_error += errors[which[k]]
            errors[which[k]] = min(errors[which[k]], error)
    # The two networks' errors are partly the same, so the better one deserves more than inverse variance gives it.
    share = face_error**4 / (face_error**4 + close_up_error**4 + 1e-12)
    across, down = -axis if mirrored else axis, 1j * axis
    for k in range(len(which)):
        points[which[k]] += share * (centre + across * outputs[2 * k] + down * outputs[2 * k + 1] - points[which[k]])


@subroutine
def _checked_visibility(
    visibility: np.ndarray, points: np.ndarray, centre: complex, axis: complex, face: np.ndarray, lips: np.ndarray
) -> np.ndarray:
    """Return the landmarks' visibility, lowered where the coarse mask of the face or of the lips denies it.

    The photos' labels call a jaw under hair visible, and a plain light cover may pass for an overexposed chin.
    """
    out = visibility.copy()
    for i in range(scheme.JAW_POINTS):
        inside = (points[i] + _INSIDE_THE_JAW * (points[scheme.NOSE_TIP] - points[i]) - centre) * (CELLS / axis)
        row = min(max(int(inside.imag + CELLS / 2), 0), CELLS - 1)
        column = min(max(int(inside.real + CELLS / 2), 0), CELLS - 1)
        out[i] *= sigmoid(face[row, column] + layout.SURE / 2)
    peak = lips[0, 0]
    for logit in lips.ravel():
        peak = max(peak, logit)
    for i in range(scheme.RIGHT_MOUTH_CORNER, scheme.POINTS):
        out[i] *= sigmoid(peak + layout.SURE / 2)
    return out


@kernel
def _joined(
    face_points: np.ndarray,
    face_errors: np.ndarray,
    visibility: np.ndarray,
    outputs: tuple[np.ndarray, ...],
    logits: tuple[np.ndarray, ...],
    centres: tuple[complex, ...],
    axes: tuple[complex, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a prior's points, errors and visibility, as the fields of its ``Views`` change them."""
    points, errors = face_points.copy(), face_errors.copy()
    for view in range(layout.RIGHT_EYE, len(outputs)):
        _merge(points, errors, _view_points(view), outputs[view], centres[view], axes[view], view == layout.LEFT_EYE)
    face, lips = logits[layout.FACE][0], logits[layout.MOUTH][0]
    return points, errors, _checked_visibility(visibility, points, centres[layout.FACE], axes[layout.FACE], face, lips)


def _read_close_up(
    picture: Source,
    window: Window,
    close_up: _CloseUp,
    last: Reading | None,
    quality: Quality,
    correction: Correction | None,
) -> Reading:
    """Return the reading of an eye or of the mouth. Its dense outputs are the mean over the quality's zooms."""
    if last and last.window.offset(window) < _CLOSE_UP_SLACK:
        window = last.window
    network = shipped(quality.networks, close_up.network)
    reading = read(picture, network, window, CLOSE_UP, close_up.mirrored, last, correction)
    if not quality.zooms:
        return reading
    each = [reading.outputs]
    for zoom in quality.zooms:
        outputs = read(picture, network, window.moved(0, zoom), CLOSE_UP, close_up.mirrored).outputs
        outputs[: 2 * len(close_up.points)] *= zoom
        each.append(outputs)
    return reading._replace(outputs=np.mean(each, 0))


def with_close_ups(
    picture: Source,
    prior: Prior,
    last: Prior | None,
    quality: Quality,
    corrections: Sequence[Correction | None] = (None,) * 4,
) -> Prior:
    """Return a prior improved by close-ups of the eyes, brows and mouth. ``last`` is the last frame's."""
    readings = [prior.readings[0]]
    for view, (close_up, centre) in enumerate(zip(_CLOSE_UPS, _close_up_centres(prior.points)), 1):
        window = Window(centre, prior.settled.axis * close_up.span)
        before = last.readings[view] if last else None
        readings.append(_read_close_up(picture, window, close_up, before, quality, corrections[view]))
    windows, crops, outputs, logits, *_ = zip(*readings)
    views = Views(crops, outputs, logits, *zip(*windows))
    points, errors, visibility = _joined(
        prior.points, prior.errors, prior.visibility, outputs, logits, views.centres, views.axes
    )
    return Prior(tuple(readings), prior.settled, prior.logit, points, errors, visibility, views)
