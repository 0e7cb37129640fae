"""Intel's gaze-estimation-adas-0002, fed as its demo feeds it, with the Landmarker's eye corners."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.cache import digest, remembered
from benchmarks.found import Found

_GAZE = 'gaze-estimation-adas-0002'
_HEAD_POSE = 'head-pose-estimation-adas-0001'
# The side of each input in pixels; of an eye's crop in eye widths; and of the head's in face sizes.
_INPUT = 60
_EYE_CROP = 1.8
_HEAD_CROP = 1.2


@cache
def _network(data: Path, name: str) -> Any:
    import openvino

    settings = {'INFERENCE_NUM_THREADS': 1, 'INFERENCE_PRECISION_HINT': 'f32'}
    return openvino.Core().compile_model(data / 'teachers' / f'{name}.xml', 'CPU', settings)


def _crop(bgr: np.ndarray, points: np.ndarray, side: float) -> np.ndarray:
    crop = datasets.square(bgr, points, max(round(side), 1), _INPUT).photo
    return crop.transpose(2, 0, 1)[None].astype(np.float32)


def direction(data: Path, bgr: np.ndarray, face: Found) -> np.ndarray:
    """Return the (3,) unit gaze of a Landmarker's face: x right, y down, and (0, 0, -1) at the camera."""

    def run(head: np.ndarray, on_the_left: np.ndarray, on_the_right: np.ndarray) -> np.ndarray:
        pose = _network(data, _HEAD_POSE)(head)
        angles = np.array([[pose[f'angle_{axis}_fc'].item() for axis in 'ypr']], np.float32)
        inputs = {'left_eye_image': on_the_left, 'right_eye_image': on_the_right, 'head_pose_angles': angles}
        return _network(data, _GAZE)(inputs)[0][0]

    oval, corners = face.polygons['outline'], [face.polygons[eye][[0, 8]] for eye in ('right_eye', 'left_eye')]
    crops = [_crop(bgr, oval, _HEAD_CROP * np.ptp(oval, axis=0).max())]
    crops += [_crop(bgr, pair, _EYE_CROP * np.linalg.norm(pair[1] - pair[0])) for pair in corners]
    models = [digest(data / 'teachers' / f'{name}.bin') for name in (_GAZE, _HEAD_POSE)]
    # Its y points up.
    gaze = remembered(f'OpenVINO {version("openvino")} {models}', run, *crops) * [1, -1, 1]
    return gaze / np.linalg.norm(gaze)
