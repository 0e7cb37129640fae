"""The photos' measures again as video, whose smaller networks are the ones that the headline times."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import behaviour, datasets, finding, masks, pose
from benchmarks.found import DRIFT_FRAMES, DRIFT_RATE, FAILED, Finder, error, ours, ours_in_video
from benchmarks.report import Table, mean, percent, verdict

# By how much video may lie behind stills.
_MAX_GAPS = {
    'Landmark error, %': 0.05,
    'Six parts, F1': 0.5,
    'Crowds: found, %': 1,
    'Masked faces found, %': 1,
    'Expressions right at 45°, %': 1.5,
}


def _figures(data: Path, find: Finder) -> dict[str, float]:
    errors = np.array([error(find(photo), truth) for photo, truth in datasets.common_300w(data)])
    visible_face, six_parts = masks.f1_scores(data, find)
    side_views_found, yaw_error = pose.side_view_scores(data, find)
    return {
        'Landmark error, %': mean(errors[errors <= FAILED]),
        'Failures, %': percent(errors > FAILED),
        'Visible face, F1': visible_face,
        'Six parts, F1': six_parts,
        'Crowds: found, %': finding.percent_found(find, datasets.crowds(data)),
        'Masked faces found, %': finding.percent_found(find, datasets.face_masks(data)),
        'Side views found, %': side_views_found,
        'Yaw error past 60°': yaw_error,
        'Action units, mean AUC in %': 100 * behaviour.mean_unit_auc(data, find),
        'Expressions right at 45°, %': behaviour.right_at_45_degrees(data, find),
    }


def photos(data: Path) -> Iterator[Table]:
    """Video beside stills."""
    video, stills = _figures(data, ours_in_video), _figures(data, ours)
    table = Table(
        'Stills and video',
        f"""The other tables of photos are of stills, which larger networks read. Here each also drifts into place,
        a pixel a frame, over {DRIFT_FRAMES} frames at {DRIFT_RATE} fps, and the last frame counts. The sets and the
        measures are those of the other tables. The expressions' classifier is trained on the same kind of reading.""",
        ['Measure', 'As video', 'As a still', 'Target'],
    )
    for name, figure in video.items():
        gap = figure - stills[name] if 'error' in name else stills[name] - figure
        target = verdict(f'≤ {_MAX_GAPS[name]} behind', gap <= _MAX_GAPS[name]) if name in _MAX_GAPS else None
        table.add(name, figure, stills[name], target)
    yield table
