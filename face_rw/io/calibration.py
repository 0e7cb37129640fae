"""Reads the YAML files that ROS's camera_calibration and camera_info_manager write."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

_MAX_BYTES = 1 << 20


def read_calibration(path: Path) -> SimpleNamespace:
    """Return a calibration as an object with the fields of a CameraInfo."""
    import yaml

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError('it is past the limit of 1 MiB')
        # Every value stays text: YAML 1.1 would not take 1e-05 for a number.
        file = yaml.load(path.read_bytes(), yaml.BaseLoader)
        if not isinstance(file, dict):
            raise ValueError('it is empty, or has no lines of `name: value`')
        k, d = ([float(value) for value in file[name]['data']] for name in ('camera_matrix', 'distortion_coefficients'))
        if len(k) != 9 or not k[0] > 0 or not k[4] > 0:
            raise ValueError('camera_matrix needs nine numbers, with positive focal lengths')
        # It describes the rectified image. Without it, K stands for that too.
        p = [float(value) for value in file['projection_matrix']['data']] if 'projection_matrix' in file else [0.0] * 12
        if len(p) != 12:
            raise ValueError('projection_matrix needs twelve numbers')
        return SimpleNamespace(
            height=int(file['image_height']),
            width=int(file['image_width']),
            distortion_model=str(file.get('distortion_model', '')),
            k=k,
            d=d,
            p=p,
            binning_x=0,
            binning_y=0,
            roi=SimpleNamespace(x_offset=0, y_offset=0, height=0, width=0),
        )
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        cause = f'it lacks {error}' if isinstance(error, KeyError) else ' '.join(str(error).split())
        raise ValueError(f'{path} is not a calibration as ROS writes it: {cause}') from error
