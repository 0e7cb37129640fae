"""The learned prior: where a face's points lie, how far off each may be, what is in view, and coarse masks."""

from __future__ import annotations

import cmath
from functools import cache
from typing import NamedTuple

import numpy as np

from face_rw.core import scheme
from face_rw.core.window import Window
from face_rw.image import layout
from face_rw.image.layout import CELLS, CLOSE_UP, CROP, FACE_OUTPUTS, PRIOR_POINTS
from face_rw.image.sampling import Picture, cut_colour, standardise
from face_rw.nn.jit import kernel
from face_rw.nn.network import Network, run_all, shipped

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
_MEANS = np.array([np.isin(np.arange(PRIOR_POINTS), view) / len(view) for view, _, _ in _CLOSE_UPS])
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


class Networks(NamedTuple):
    """The networks that read a whole face, an eye with its brow, and a mouth."""

    face: Network
    eye: Network
    mouth: Network


@cache
def networks(kind: str) -> Networks:
    """Return the ``'quick'`` networks, which follow a face, or the ``'thorough'`` ones, five times as costly."""
    return Networks(*(shipped(kind, part) for part in Networks._fields))


class View(NamedTuple):
    """A window of the image, and what a network read there."""

    window: Window
    crop: np.ndarray  #: (side, side, 3) uint8, mirrored for the left eye
    outputs: np.ndarray  #: float32, as ``layout`` names them
    odds: np.ndarray  #: (masks, CELLS, CELLS) float32 log odds


class Prior(NamedTuple):
    """What the networks make of a face. Points are complex pixels of the image."""

    views: tuple[View, ...]  #: the whole face, and after ``look_closer`` the right eye, the left eye and the mouth
    settled: Window  #: where the face's window should be
    logit: float  #: that this is a face
    points: np.ndarray  #: (PRIOR_POINTS,)
    errors: np.ndarray  #: (68,) the pixels by which each landmark is expected to be off
    shown: np.ndarray  #: (68,) the chance that each is in view


@kernel
def _changed(crop: np.ndarray, before: np.ndarray) -> bool:
    """Return whether some block of a crop has changed by more than noise."""
    now, then, width = crop.ravel(), before.ravel(), 3 * len(crop)
    sums, total, most = np.empty(width, np.int32), 0, 0
    for top in range(0, len(crop), 4):
        a, b = now[top * width :], then[top * width :]
        sums[:] = 0
        for row in range(4):
            for i in range(width):
                at = np.uint64(row * width + i)
                sums[i] += np.int32(a[at]) - np.int32(b[at])
        for block in range(0, width, 12):
            total += a[block + 1]
            for i in range(block, block + 3):
                most = max(most, abs(sums[i] + sums[i + 3] + sums[i + 6] + sums[i + 9]))
    return most > _UNCHANGED * total * (16 / len(crop)) ** 2


def _view(picture: Picture, network: Network, window: Window, side: int, mirrored: bool, kept: View | None) -> View:
    """Return a view; the one ``kept`` from an earlier frame, if it shows the same."""
    crop = cut_colour(picture, window, side, mirrored)
    if kept and kept.window == window and not _changed(crop, kept.crop):
        return kept
    outputs, cells = run_all(network, standardise(crop))
    # A close-up's cell holds 2 × 2 values of each mask.
    count, split = len(cells), CELLS // len(cells)
    odds = np.ascontiguousarray(cells.reshape(count, count, -1, split, split).transpose(2, 0, 3, 1, 4))
    return View(window, crop, outputs.ravel(), odds.reshape(-1, CELLS, CELLS))


def _prior_of(view: View) -> Prior:
    outputs, window = view.outputs.astype(float), view.window
    x, y, zoom, turn = outputs[FACE_OUTPUTS['window']].tolist()
    errors = np.exp(outputs[FACE_OUTPUTS['errors']])
    # A look-alike may pass for a face behind a cover, but then the network is seldom sure where its points are.
    sureness = _USUAL_ERROR - float(errors[17:].sum()) / (scheme.POINTS - 17)
    return Prior(
        (view,),
        window.moved(complex(x, y), cmath.exp(complex(min(max(zoom, -1), 1), turn))),
        float(outputs[FACE_OUTPUTS['face']][0]) + sureness * (_FOR_SURE if sureness > 0 else _AGAINST_UNSURE),
        window.centre + window.axis * outputs[FACE_OUTPUTS['points']].view(complex),
        window.side * errors,
        _chances(outputs[FACE_OUTPUTS['shown']]),
    )


def _chances(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def whole_face(picture: Picture, nets: Networks, window: Window, kept: Prior | None = None) -> Prior:
    """Return the prior of the face about a window. ``kept`` is the last frame's."""
    return _prior_of(_view(picture, nets.face, window, CROP, False, kept.views[0] if kept else None))


def _unmirrored(view: View) -> View:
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
    for i in range(17):
        inside = (points[i] + _INSIDE_THE_JAW * (points[scheme.NOSE_TIP] - points[i]) - centre) * (CELLS / axis)
        row, column = int(inside.imag + CELLS / 2), int(inside.real + CELLS / 2)
        out[i] /= 1 + np.exp(-face[min(max(row, 0), CELLS - 1), min(max(column, 0), CELLS - 1)] - layout.SURE / 2)
    for logit in lips.ravel():
        most = max(most, logit)
    for i in range(48, scheme.POINTS):
        out[i] /= 1 + np.exp(-most - layout.SURE / 2)
    return out


def _with_zooms(picture: Picture, network: Network, view: View, mirrored: bool, count: int) -> View:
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
    centres = np.einsum('vp,p->v', _MEANS, prior.points).tolist()
    for (which, span, mirrored), network, centre in zip(_CLOSE_UPS, (nets.eye, nets.eye, nets.mouth), centres):
        window, before = Window(centre, prior.settled.axis * span), kept.views[len(views)] if kept else None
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
    return prior._replace(views=tuple(views), points=points, errors=errors, shown=shown)
