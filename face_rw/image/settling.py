"""Chooses the window through which a face is read. Each reading says where its window should have been."""

from __future__ import annotations

from face_rw.core.window import Window
from face_rw.image.layout import FACE
from face_rw.image.prior import Prior, read_face
from face_rw.image.quality import HOPELESS_LOGIT
from face_rw.image.reading import Correction
from face_rw.image.sampling import Source

# A window stays where it is in the next frame while it is less than this share of its side off.
_WINDOW_SLACK = 0.02
# A face is read again, through the better window, when a network's was off by more than this.
_WINDOW_TOLERANCE = {'quick': 0.07, 'thorough': 0.035}
_MAX_READINGS = 3


def next_window(last: Prior, expected: complex) -> Window:
    """Return the window in which to read a followed face. One that stays put adds no jitter of its own."""
    window, settled = last.readings[FACE].window, last.settled
    if abs(expected - settled.centre) > 2 * _WINDOW_SLACK * settled.side:
        return Window(expected, settled.axis)
    return settled if window.offset(settled) > _WINDOW_SLACK else window


def settled_prior(picture: Source, networks: str, prior: Prior, correction: Correction | None = None) -> Prior:
    """Return a face's prior, read again through a better window while its own turns out to be too far off."""
    for _ in range(_MAX_READINGS - 1):
        offset = prior.readings[FACE].window.offset(prior.settled)
        if prior.logit < HOPELESS_LOGIT or offset < _WINDOW_TOLERANCE[networks]:
            break
        prior = read_face(picture, networks, prior.settled, correction)
    return prior


def read_settled(picture: Source, networks: str, window: Window) -> Prior:
    """Return the settled prior of the face about a window."""
    return settled_prior(picture, networks, read_face(picture, networks, window))
