"""Draws triangle meshes with a depth buffer."""

from __future__ import annotations

import numpy as np

from face_rw.jit import kernel


@kernel
def rasterise(vertices: np.ndarray, triangles: np.ndarray, out: np.ndarray) -> None:
    """Draw (n, 2 + c) vertices into ``out`` (h, w, c).

    A vertex is a column, a row, and c values that are interpolated. The lowest first value is in front.
    """
    height, width, channels = out.shape
    for t in range(len(triangles)):
        i, j, k = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, ay = vertices[i, 0], vertices[i, 1]
        bx, by = vertices[j, 0], vertices[j, 1]
        cx, cy = vertices[k, 0], vertices[k, 1]
        left, right = max(int(np.ceil(min(ax, bx, cx))), 0), min(int(np.floor(max(ax, bx, cx))), width - 1)
        top, bottom = max(int(np.ceil(min(ay, by, cy))), 0), min(int(np.floor(max(ay, by, cy))), height - 1)
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if area == 0:
            continue
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                b = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
                c = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
                a = 1 - b - c
                if min(a, b, c) < -1e-6 or a * vertices[i, 2] + b * vertices[j, 2] + c * vertices[k, 2] >= out[y, x, 0]:
                    continue
                for n in range(channels):
                    out[y, x, n] = a * vertices[i, 2 + n] + b * vertices[j, 2 + n] + c * vertices[k, 2 + n]
