"""The learned prior: where a crop's points lie, how far off each may be, and whether it is in view."""

from __future__ import annotations

import numpy as np

from face_rw.image.layout import (
    CLOSE_UP,
    CROP,
    LEFT_EYE_VIEW,
    MOUTH_VIEW,
    PRIOR_POINTS,
    RIGHT_EYE_VIEW,
    close_up_window,
    face_window,
)
from face_rw.image.sampling import sample, standardise
from face_rw.nn.jit import inline, kernel
from face_rw.nn.network import Network, run

#: The middle of a crop, in its pixels.
MIDDLE = (CROP - 1) / 2 * (1 + 1j)


@kernel
def whole_face(network: Network, levels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the log odds that a grey crop holds a face, and the prior's complex points in its pixels.

    Then, for each of the 68 landmarks, its likely error in those pixels and the chance that it is in view.
    """
    out = run(network, standardise(levels, True))[0, 0]
    points, errors, shown = np.empty(PRIOR_POINTS, np.complex128), np.empty(68), np.empty(68)
    for i in range(PRIOR_POINTS):
        points[i] = MIDDLE + CROP * complex(out[2 * i], out[2 * i + 1])
    rest = out[2 * PRIOR_POINTS :]
    for i in range(68):
        errors[i], shown[i] = CROP * np.exp(rest[i]), 1 / (1 + np.exp(-rest[68 + i]))
    # A look-alike may fool the face output, but then the network is seldom sure where its points are.
    # Nor is it on a turned face, which is forgiven that.
    turned = min(abs((points[30] - (points[0] + points[16]) * 0.5).real) / (0.25 * CROP), 1.0)
    return rest[136] - errors[17:].sum() / 51 + 3 * turned * turned, points, errors, shown


@kernel
def colour_odds(crop: np.ndarray, points: np.ndarray, shown: np.ndarray) -> float:
    """Return the log odds that colour adds. Every skin is redder than it is blue, and a skull on a shirt is not."""
    warmest, tinted = -1.0, False
    for place, seen in ((points[28], shown[28]), ((points[21] + points[22]) * 0.5, shown[21])):
        if seen < 0.7:
            continue
        x, y = int(min(max(place.real, 3), CROP - 4)), int(min(max(place.imag, 3), CROP - 4))
        blue, red = 0.0, 0.0
        for row in range(y - 3, y + 4):
            for column in range(x - 3, x + 4):
                blue, red = blue + crop[row, column, 0], red + crop[row, column, -1]
        warmest, tinted = max(warmest, (red - blue) / (red + 490)), tinted or red != blue
    # A grey camera says nothing, and a real face under blue light is sure enough to bear this.
    return -3.0 if tinted and warmest < 0.07 else 0.0


@inline
def _close_up(
    network: Network,
    levels: np.ndarray,
    view: np.ndarray,
    mirrored: bool,
    face_axis: complex,
    points: np.ndarray,
    errors: np.ndarray,
) -> None:
    centre, axis = close_up_window(points, view, face_axis)
    pixels = np.empty((CLOSE_UP, CLOSE_UP, 1), np.uint8)
    sample(levels, centre, axis, mirrored, pixels)
    out = run(network, standardise(pixels, False))[0, 0]
    near = far = 0.0
    for i in range(len(view)):
        if view[i] < 68:
            near += np.exp(out[2 * len(view) + i]) * abs(axis)
            far += errors[view[i]]
    # The two networks' errors are partly the same, so the better one deserves more than inverse variance gives it.
    share = far**4 / (far**4 + near**4 + 1e-12)
    for i in range(len(view)):
        point = centre + axis * complex(-out[2 * i] if mirrored else out[2 * i], out[2 * i + 1])
        points[view[i]] += share * (point - points[view[i]])
        if view[i] < 68:
            errors[view[i]] = min(errors[view[i]], np.exp(out[2 * len(view) + i]) * abs(axis))


@kernel
def look_closer(eye: Network, mouth: Network, levels: np.ndarray, points: np.ndarray, errors: np.ndarray) -> None:
    """Improve the points and errors of the eyes, brows and mouth from close-ups of a grey crop, in place."""
    axis = face_window(points)[1]
    for k, view in enumerate((RIGHT_EYE_VIEW, LEFT_EYE_VIEW, MOUTH_VIEW)):
        _close_up(mouth if k == 2 else eye, levels, view, k == 1, axis, points, errors)
