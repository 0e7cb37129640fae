"""The learned prior: where a face's points lie, how far off each may be, what is in view, and coarse masks."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.window import Window
from face_rw.image import layout
from face_rw.image.layout import CELLS, CLOSE_UP, CROP, FACE_OUTPUTS, PRIOR_POINTS
from face_rw.image.sampling import Picture, crop_window, standardise
from face_rw.jit import kernel, subroutine
from face_rw.nn.network import Network, run_all, shipped, sigmoid

# A close-up stays where it was while it is within this share of its side of where it should be: one that stays put
# adds no jitter of its own. The networks were trained on windows so far off.
_HELD = 0.03
# A view has not changed while no block of 4 × 4 pixels has, by this share of the mean level. That is above a camera's
# noise, and is what a quarter of a pixel's move does at the edge of an iris.
_UNCHANGED = 0.045
_CLOSE_UPS = (
    (layout.RIGHT_EYE_VIEW, layout.EYE_SPAN, False),
    (layout.LEFT_EYE_VIEW, layout.EYE_SPAN, True),
    (layout.MOUTH_VIEW, layout.MOUTH_SPAN, False),
)
# The inner points' expected error, as a share of the window, that speaks neither for a face nor against it; and the log
# odds for each unit below and above. Above counts for less, since a masked face's points are unsure too.
_USUAL_ERROR, _FOR_SURE, _AGAINST_UNSURE = 0.011, 400, 150
# The face must show this share of the way from a point of the jaw to the nose.
_INSIDE_THE_JAW = 0.16
# A still's close-ups are also read at these zooms.
_ZOOMS = 0.93, 1.07
# The quick network is the less exact, but what it wrongly takes for face is partly other things. So it has this share
# in the masks, and in the outputs that judge what is there.
_QUICK_SHARE = 0.35
_JUDGEMENTS = np.isin(np.arange(FACE_OUTPUTS['face'].stop), np.r_[FACE_OUTPUTS['shown'], FACE_OUTPUTS['face']])
_FLIP = np.array([-1.0, 1.0, 1.0])
_POINTS, _ERRORS, _SHOWN, _WINDOW, _FACE = (
    FACE_OUTPUTS[name].start for name in ('points', 'errors', 'shown', 'window', 'face')
)
# The log of the most by which one reading changes a window's size.
_MOST_ZOOM = 1.0


class Networks(NamedTuple):
    """The networks that read a whole face, an eye with its brow, and a mouth."""

    face: Network
    eye: Network
    mouth: Network


@cache
def networks(kind: str) -> Networks:
    """Return the ``'quick'`` networks, which follow a face, or the ``'thorough'`` ones, five times as costly."""
    return Networks(*(shipped(kind, part) for part in Networks._fields))


class Reading(NamedTuple):
    """A window of the image, and what a network read there."""

    window: Window
    crop: np.ndarray  #: (side, side, 3) uint8, mirrored for the left eye
    outputs: np.ndarray  #: float32, as ``layout`` names them
    odds: np.ndarray  #: (masks, CELLS, CELLS) float32 log odds
    network: Network


class Prior(NamedTuple):
    """What the networks make of a face. Points are complex pixels of the image."""

    views: tuple[Reading, ...]  #: the whole face, and after ``look_closer`` the right eye, the left eye and the mouth
    settled: Window  #: where the face's window should be
    logit: float  #: that this is a face
    points: np.ndarray  #: (PRIOR_POINTS,)
    errors: np.ndarray  #: (68,) the pixels by which each landmark is expected to be off
    shown: np.ndarray  #: (68,) the chance that each is in view


@subroutine
def _add_change(sums: np.ndarray, now: np.ndarray, then: np.ndarray, start: np.uint64) -> None:
    for i in range(np.uint64(len(sums))):
        sums[i] += np.int32(now[start + i]) - np.int32(then[start + i])


@kernel
def _changed(crop: np.ndarray, before: np.ndarray) -> bool:
    """Return whether some block of a crop has changed by more than noise."""
    now, then, width = crop.ravel(), before.ravel(), 3 * len(crop)
    sums, total = np.empty(width, np.int32), 0
    for top in range(0, len(crop), 4):
        for left in range(0, len(crop), 4):
            total += crop[top, left, 1]
    for top in range(0, len(crop), 4):
        sums[:], most = 0, 0
        for row in range(top, top + 4):
            _add_change(sums, now, then, np.uint64(row * width))
        for block in range(0, width, 12):
            for i in range(np.uint64(block), np.uint64(block + 3)):
                most = max(most, abs(sums[i] + sums[i + 3] + sums[i + 6] + sums[i + 9]))
        if most > _UNCHANGED * total * (16 / len(crop)) ** 2:
            return True
    return False


@kernel
def _read(network: Network, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a view's outputs and odds. A close-up's network gives 2 × 2 odds of each mask in each of its cells."""
    found = run_all(network, levels)
    cells, split = found[1], CELLS // len(found[1])
    odds = np.empty((cells.shape[2] // split**2, CELLS, CELLS), np.float32)
    for channel in range(cells.shape[2]):
        mask, down, across = channel // split**2, channel // split % split, channel % split
        for row in range(len(cells)):
            for column in range(len(cells)):
                odds[mask, row * split + down, column * split + across] = cells[row, column, channel]
    return found[0][0, 0], odds


def _view(
    picture: Picture, network: Network, window: Window, side: int, mirrored: bool, kept: Reading | None
) -> Reading:
    """Return a view; the one ``kept`` from an earlier frame, if it shows the same to the same network."""
    crop = crop_window(picture, window, side, mirrored)
    if kept and kept.network is network and kept.window == window and not _changed(crop, kept.crop):
        return kept
    outputs, odds = _read(network, standardise(crop))
    return Reading(window, crop, outputs, odds, network)


@kernel
def _decoded(
    outputs: np.ndarray, centre: complex, axis: complex
) -> tuple[complex, complex, float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the shift and the change that settle a whole face's window, then the rest of its ``Prior``'s fields."""
    points, errors, shown = np.empty(PRIOR_POINTS, np.complex128), np.empty(scheme.POINTS), np.empty(scheme.POINTS)
    for i in range(PRIOR_POINTS):
        points[i] = centre + axis * complex(outputs[_POINTS + 2 * i], outputs[_POINTS + 2 * i + 1])
    # A look-alike may pass for a face behind a cover, but then the network is seldom sure where its points are.
    sureness, side = _USUAL_ERROR, abs(axis)
    for i in range(scheme.POINTS):
        error = np.exp(np.float64(outputs[_ERRORS + i]))
        errors[i], shown[i] = side * error, sigmoid(outputs[_SHOWN + i])
        sureness -= (i >= scheme.JAW_POINTS) * error / (scheme.POINTS - scheme.JAW_POINTS)
    logit = outputs[_FACE] + sureness * (_FOR_SURE if sureness > 0 else _AGAINST_UNSURE)
    shift, turn = complex(outputs[_WINDOW], outputs[_WINDOW + 1]), np.float64(outputs[_WINDOW + 3])
    zoom = np.exp(min(max(outputs[_WINDOW + 2], -_MOST_ZOOM), _MOST_ZOOM))
    return shift, zoom * complex(np.cos(turn), np.sin(turn)), logit, points, errors, shown


def _prior_of(view: Reading) -> Prior:
    shift, change, *rest = _decoded(view.outputs, *view.window)
    return Prior((view,), view.window.moved(shift, change), *rest)


def whole_face(picture: Picture, nets: Networks, window: Window, kept: Prior | None = None) -> Prior:
    """Return the prior of the face about a window. ``kept`` is the last frame's, before its close-ups."""
    view = _view(picture, nets.face, window, CROP, False, kept.views[0] if kept else None)
    return kept if kept and view is kept.views[0] else _prior_of(view)


def _unmirrored(view: Reading) -> Reading:
    """Return what was read in the mirror image of a whole face's window, as it holds for the window itself."""
    outputs = view.outputs.copy()

    def part(name: str) -> np.ndarray:
        return outputs[FACE_OUTPUTS[name]]

    part('points')[:] = (part('points').reshape(-1, 2)[layout.MIRROR] * _FLIP[:2]).ravel()
    part('errors')[:], part('shown')[:] = part('errors')[scheme.MIRROR], part('shown')[scheme.MIRROR]
    part('rotation')[:] *= np.outer(_FLIP, _FLIP).ravel()
    part('window')[[0, 3]] *= -1
    return view._replace(outputs=outputs, odds=view.odds[..., ::-1])


def with_other_readings(picture: Picture, prior: Prior) -> Prior:
    """Return the mean of the thorough network's prior, of that of the mirror image, and of the quick network's two."""
    own = prior.views[0]
    quick, thorough = networks('quick').face, networks('thorough').face
    views = [own, _view(picture, quick, own.window, CROP, False, None)]
    views += [_unmirrored(_view(picture, network, own.window, CROP, True, None)) for network in (thorough, quick)]
    shares = [(1 - _QUICK_SHARE) / 2, _QUICK_SHARE / 2] * 2
    readings = np.array([view.outputs for view in views])
    outputs = np.where(_JUDGEMENTS, np.average(readings, 0, shares), readings[::2].mean(0)).astype(np.float32)
    odds = np.average([view.odds for view in views], 0, shares).astype(np.float32)
    return _prior_of(own._replace(outputs=outputs, odds=odds))


@kernel
def _middle(points: np.ndarray, which: np.ndarray) -> complex:
    total = 0j
    for k in which:
        total += points[k]
    return total * (1 / len(which))


@kernel
def _merge(
    points: np.ndarray,
    errors: np.ndarray,
    which: np.ndarray,
    outputs: np.ndarray,
    centre: complex,
    across: complex,
    down: complex,
) -> None:
    """Move some points toward a close-up's, in place, as far as it is surer of them than the whole face's network."""
    near = far = 0.0
    for k in range(len(which)):
        if which[k] < scheme.POINTS:
            error = np.exp(outputs[2 * len(which) + k]) * abs(across)
            near, far = near + error, far + errors[which[k]]
            errors[which[k]] = min(errors[which[k]], error)
    # The two networks' errors are partly the same, so the better one deserves more than inverse variance gives it.
    share = far**4 / (far**4 + near**4 + 1e-12)
    for k in range(len(which)):
        points[which[k]] += share * (centre + across * outputs[2 * k] + down * outputs[2 * k + 1] - points[which[k]])


@kernel
def _borne_out(
    shown: np.ndarray, points: np.ndarray, centre: complex, axis: complex, face: np.ndarray, lips: np.ndarray
) -> np.ndarray:
    """Return the chances that the landmarks are in view, lowered where the coarse odds of the face or lips deny it.

    The photos' labels call a jaw under hair visible, and a plain light cover may pass for an overexposed chin.
    """
    out, most = shown.copy(), lips[0, 0]
    for i in range(scheme.JAW_POINTS):
        inside = (points[i] + _INSIDE_THE_JAW * (points[scheme.NOSE_TIP] - points[i]) - centre) * (CELLS / axis)
        row, column = int(inside.imag + CELLS / 2), int(inside.real + CELLS / 2)
        out[i] *= sigmoid(face[min(max(row, 0), CELLS - 1), min(max(column, 0), CELLS - 1)] + layout.SURE / 2)
    for logit in lips.ravel():
        most = max(most, logit)
    for i in range(48, scheme.POINTS):
        out[i] *= sigmoid(most + layout.SURE / 2)
    return out


def _with_zooms(picture: Picture, network: Network, view: Reading, mirrored: bool, count: int) -> Reading:
    """Return a close-up of so many points whose dense outputs are the mean over a few zooms."""
    readings = [view.outputs]
    for zoom in _ZOOMS:
        readings.append(_view(picture, network, view.window.moved(0, zoom), CLOSE_UP, mirrored, None).outputs)
        readings[-1][: 2 * count] *= zoom
    return view._replace(outputs=np.mean(readings, 0))


def look_closer(picture: Picture, prior: Prior, kept: Prior | None, still: bool) -> Prior:
    """Return a prior improved by close-ups of the eyes, brows and mouth. ``kept`` is the last frame's."""
    nets = networks('thorough' if still else 'quick')
    points, errors, views = prior.points.copy(), prior.errors.copy(), [prior.views[0]]
    for (which, span, mirrored), network in zip(_CLOSE_UPS, (nets.eye, nets.eye, nets.mouth)):
        window = Window(_middle(prior.points, which), prior.settled.axis * span)
        before = kept.views[len(views)] if kept else None
        if before and before.window.offset(window) < _HELD:
            window = before.window
        views.append(_view(picture, network, window, CLOSE_UP, mirrored, before))
        if still:
            views[-1] = _with_zooms(picture, network, views[-1], mirrored, len(which))
        _merge(
            points,
            errors,
            which,
            views[-1].outputs,
            window.centre,
            -window.axis if mirrored else window.axis,
            1j * window.axis,
        )
    shown = _borne_out(prior.shown, points, *views[0].window, views[0].odds[0], views[-1].odds[0])
    return Prior(tuple(views), prior.settled, prior.logit, points, errors, shown)
