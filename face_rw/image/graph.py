"""The weighted graph of a crop: 8-connected, with the edge cost of eq. 9.

A plane is a flat float32 array, row after row. Edges are stored once, at their first pixel, for the four
steps of ``steps(width)``. Loops run over shifted slices of whole planes, which is the form that vectorises.
"""

from __future__ import annotations

import numpy as np

from face_rw.nn.jit import inline, kernel

# Added to the hue distances, so that contrast and motion decide where there is no colour.
HUE_FLOOR = np.float32(0.1)


@inline
def steps(width: int) -> tuple[int, int, int, int]:
    """Return the flat offsets to the right, down left, down and down right."""
    return 1, width - 1, width, width + 1


@kernel
def skin_hue(crop: np.ndarray, places: np.ndarray) -> tuple[complex, float]:
    """Return H0 and the grey level round some complex places.

    H0 is a direction in the plane of red-green and yellow-blue.
    """
    total, level, last = 1e-6 + 0j, 0.0, crop.shape[2] - 1
    for place in places:
        x, y = int(min(max(place.real, 3), crop.shape[1] - 4)), int(min(max(place.imag, 3), crop.shape[0] - 4))
        for row in range(y - 3, y + 4):
            for column in range(x - 3, x + 4):
                blue, green, red = (
                    float(crop[row, column, 0]),
                    float(crop[row, column, last // 2]),
                    float(crop[row, column, last]),
                )
                total, level = total + complex(0.866 * (red - green), (red + green) / 2 - blue), level + green
    return total * (1 / abs(total)), level / (49 * len(places))


@kernel
def hue_plane(flat: np.ndarray, channels: int, skin: complex) -> np.ndarray:
    """Return H - H0 weighed by saturation, for flat BGR pixels.

    For a skin's usual hue, redder is positive. Grey gives zeros.
    """
    hue = np.zeros(len(flat) // channels, np.float32)
    if channels == 3:
        cos, sin = np.float32(skin.real), np.float32(skin.imag)
        for i in range(len(hue)):
            blue, green, red = np.float32(flat[3 * i]), np.float32(flat[3 * i + 1]), np.float32(flat[3 * i + 2])
            a, b = np.float32(0.866) * (red - green), np.float32(0.5) * (red + green) - blue
            across = a * sin - b * cos
            # The sine alone would fall again past a quarter turn.
            size = abs(across) + max(-(a * cos + b * sin), np.float32(0))
            hue[i] = (size if across > 0 else -size) / (max(red, max(green, blue)) + np.float32(24))
    return hue


@kernel
def edge_costs(level: np.ndarray, hue: np.ndarray, change: np.ndarray, width: int) -> np.ndarray:
    """Return the (4, pixels) costs of eq. 9 for planes of I, H - H0 and ΔI. Edges at the border cost infinity."""
    size, first = len(level), width + 1
    count = size - 2 * first
    pull = np.zeros(size, np.float32)
    here, inner, moved = level[first:], pull[first:], change[first:]
    above, beside, below = level, level[width:], level[2 * width :]
    for i in range(count):
        high = max(
            max(max(above[i], above[i + 1]), max(above[i + 2], beside[i])),
            max(max(beside[i + 2], below[i]), max(below[i + 1], below[i + 2])),
        )
        low = min(
            min(min(above[i], above[i + 1]), min(above[i + 2], beside[i])),
            min(min(beside[i + 2], below[i]), min(below[i + 1], below[i + 2])),
        )
        inner[i] = max(high - here[i], here[i] - low) + moved[i]
    costs = np.empty((4, size), np.float32)
    for k, step in enumerate(steps(width)):
        cost, other_hue, other_pull = costs[k], hue[step:], pull[step:]
        for i in range(size - step):
            cost[i] = (HUE_FLOOR + abs(hue[i]) + abs(other_hue[i]) + abs(hue[i] - other_hue[i])) / (
                np.float32(1) + pull[i] + other_pull[i]
            )
        cost[:width] = np.inf
        cost[size - width - step :] = np.inf
        for edge in range(width, size - width + 1, width):
            cost[edge] = cost[edge - 1] = cost[edge - step] = cost[edge - 1 - step] = np.inf
    return costs


@inline
def decay(x: np.float32) -> np.float32:
    """Return exp(-x) for x ≥ 0 to 3 digits, and 0 past 30. Unlike libm's, this vectorises."""
    y = min(x, np.float32(30)) * np.float32(1 / 32)
    y = np.float32(1) / (
        np.float32(1) + y * (np.float32(1) + y * (np.float32(0.5) + y * (np.float32(1 / 6) + y * np.float32(1 / 24))))
    )
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y if x < 30 else np.float32(0)
