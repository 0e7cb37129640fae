"""How exact the depth pipeline is, with and without its networks, and what each of its stages adds."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import depth_sets
from benchmarks.depth_sets import POSES, Frame, Outcome, Studio, nearest_point, outcome
from benchmarks.report import Table, judged, percent, verdict
from face_rw import Pipeline
from face_rw.depth import finding, matching
from face_rw.depth.curvature import SurfaceSamples, sample_surface
from face_rw.depth.matching import DIVISORS, Landmark, shipped_landmark

_RENDERS_A_POSE, _SCANS_A_POSE = 100, 20


def _nearest_errors(frames: list[Frame]) -> np.ndarray:
    """Return the errors in mm of the paper's baseline, which takes the nearest point for the nose tip."""
    return np.array([1000 * np.linalg.norm(nearest_point(each.depth, each.camera) - each.marks[0]) for each in frames])


def _count(flags: np.ndarray) -> str:
    return f'{flags.sum()} of {len(flags)}'


def real_frames(data: Path) -> Iterator[Table]:
    """Kinect v2 heads, scenes with no face, and a person turning a full circle."""
    frames, empty = depth_sets.kinect_heads(data), depth_sets.empty_scenes(data)
    whole, alone = (outcome(Pipeline(networks=networks), frames) for networks in (True, False))
    nearest = _nearest_errors(frames)
    table = Table(
        'Real depth frames',
        f"""{len(frames)} Kinect v2 head crops of 11 people, from depth alone. A label is lifted with the depth
        at its pixel, taking fx = fy = 365 and the crop's centre. A miss counts against. "Maps alone" is
        `networks=False`. The baseline is the paper's: the nearest point.""",
        ['Measure', 'face_rw', 'Maps alone', 'Nearest point'],
    )
    table.add('Nose tip, median mm', judged(np.median(whole.nose), '≤ 2.3'), np.median(alone.nose), np.median(nearest))
    table.add(
        'Nose tip within 10 mm, %',
        judged(percent(whole.nose <= 10), '≥ 97'),
        judged(percent(alone.nose <= 10), '≥ 90'),
        percent(nearest <= 10),
    )
    table.add('Nose tip within 20 mm, %', *(percent(errors <= 20) for errors in (whole.nose, alone.nose, nearest)))
    table.add('Eye corners, median mm', judged(np.median(whole.eyes), '≤ 3.2'), np.median(alone.eyes), 'none')
    table.add(
        'Eye corners within 10 mm, %', judged(percent(whole.eyes <= 10), '≥ 95'), percent(alone.eyes <= 10), 'none'
    )
    false = [outcome(Pipeline(networks=networks), empty).false for networks in (True, False)]
    table.add(f'False heads in {len(empty)} scenes with no face', judged(false[0], '≤ 0', 0), false[1], 'one a scene')
    yield table
    circle = depth_sets.full_circle(data)
    table = Table(
        'A full circle',
        f"""One person turns through 360° before a Kinect v1, in {len(circle)} frames. The true nose tip is the face's
        nearest point in the first frame, carried along by the set's camera poses, which drift by a centimetre or so.
        A false head is one over 4 cm from it: on an ear, the hair or a shoulder.""",
        ['Method', 'Up to 90° of turn: nose within 20 mm', 'False heads, all round'],
    )
    for name, networks in (('face_rw', True), ('Maps alone', False)):
        for kind, rate in (('stills', None), ('video', 10)):
            found = outcome(Pipeline(networks=networks), circle, rate)
            table.add(f'{name}, {kind}', _count(found.nose <= 20), found.false)
    yield table


def poses(data: Path) -> Iterator[Table]:
    """The paper's Table 3, for the whole pipeline on a Kinect's noise."""
    studio, pipeline = Studio(data), Pipeline()
    table = Table(
        'Depth by pose',
        """Each row has 100 renders at 0.7 m with a Kinect v1's noise: 80 model heads with hair, shoulders and
        expressions, and 10 of each of two real scans. Rates are per cent within 10 mm. The paper's rates come from
        its own scans, under a threshold that has no unit, so they are a mark to pass and not a comparison.
        The model heads are new draws from the model that training used.""",
        [
            'Pose',
            'Nose',
            'Nose, real scans',
            'Nose, 20 mm',
            'Nearest point',
            'Paper',
            'Eyes in view',
            'Hidden eyes reported',
            'Target',
        ],
    )
    bare = []
    for name, (*_, paper) in POSES.items():
        frames = studio.posed(name, _RENDERS_A_POSE)
        found, least = outcome(pipeline, frames), max(paper, 92 * ('80' in name))
        rates = (found.nose <= 10, found.nose[:_SCANS_A_POSE] <= 10, found.nose <= 20, _nearest_errors(frames) <= 10)
        met = verdict(f'> {least:g}', percent(found.nose <= 10) > least)
        table.add(name, *map(percent, rates), paper, _count(found.eyes <= 10), _count(found.hidden_reported), met)
        bare += [found] * (name != 'Glasses')
    yield table
    worn = [outcome(pipeline, studio.posed(name, 40, glasses=True)) for name in POSES]
    table = Table(
        'Eye corners over all poses',
        'The same renders, and 40 more for each pose with glasses. Glasses do not count as hiding a corner.',
        ['Glasses', 'In view, within 10 mm, %', 'Hidden but reported, %'],
    )
    for name, rows, target in (('Without', bare, '≥ 90'), ('With', worn, '≥ 80')):
        found = _joined(rows)
        table.add(name, judged(percent(found.eyes <= 10), target, 1), judged(percent(found.hidden_reported), '≤ 5', 1))
    yield table


def _joined(outcomes: list[Outcome]) -> Outcome:
    errors, seen, false = zip(*outcomes)
    return Outcome(np.concatenate(errors), np.concatenate(seen), sum(false))


def maps_alone(data: Path) -> Iterator[Table]:
    """The paper's Table 3 by its own method, and its study of the radius."""
    studio, pipeline = Studio(data, scanner=True), Pipeline(networks=False)
    some: list[Frame] = []
    table = Table(
        "The paper's method alone",
        """`networks=False` at a scanner's quality: the same kinds of render with 1 mm of noise and no hair.
        Rates are per cent within 10 mm, and the targets are the paper's Table 3.""",
        ['Pose', 'Nose', 'Nose, real scans', 'Nose, 20 mm', 'Eyes in view', 'Hidden eyes reported', 'False heads'],
    )
    for name, (*_, paper) in POSES.items():
        frames = studio.posed(name, _RENDERS_A_POSE)
        found, some = outcome(pipeline, frames), some + frames[::4]
        eyes = judged(percent(found.eyes <= 10), '≥ 85') if name.startswith('Frontal') else _count(found.eyes <= 10)
        rates = percent(found.nose[:_SCANS_A_POSE] <= 10), percent(found.nose <= 20)
        nose = judged(percent(found.nose <= 10), f'≥ {paper:g}')
        table.add(name, nose, *rates, eyes, _count(found.hidden_reported), found.false)
    yield table
    table = Table(
        "The shape map's radius",
        'A quarter of the renders above, with `networks=False`.',
        ['Radius', 'Nose within 10 mm, %', 'Nose, median mm', 'Eye corners within 10 mm, %'],
    )
    for divisor in DIVISORS:
        found = outcome(Pipeline(radius_divisor=divisor, networks=False), some)
        table.add(f'L/{divisor}', percent(found.nose <= 10), np.median(found.nose), percent(found.eyes <= 10))
    yield table


def reach(data: Path) -> Iterator[Table]:
    """How far off a head can be."""
    studio = Studio(data)
    table = Table(
        'Reach',
        "60 model heads at each distance, turned up to 45°, with a Kinect v1's noise and 525 px focal length.",
        [
            'Distance, m',
            'Nose within 10 mm, %',
            'Nose within 20 mm, %',
            'Reported, but farther off, %',
            'Maps alone, 20 mm, %',
        ],
    )
    for distance in (400, 700, 1000, 1500, 2000, 2500, 3000):
        frames = [studio.render(studio.rng.uniform(-1, 1, 3) * [45, 15, 10], distance=distance) for _ in range(60)]
        nose, alone = (outcome(Pipeline(networks=networks), frames).nose for networks in (True, False))
        table.add(
            distance / 1000, *map(percent, (nose <= 10, nose <= 20, np.isfinite(nose) & (nose > 20), alone <= 20))
        )
    yield table


def _with_landmarks(change: Callable[[Landmark], Landmark]) -> AbstractContextManager[Any]:
    return patch.object(finding, 'shipped_landmark', lambda *key: change(shipped_landmark(*key)))


def _facing_the_sensor(*arguments: Any) -> SurfaceSamples:
    surface = sample_surface(*arguments)
    return surface._replace(normals=-surface.points / np.linalg.norm(surface.points, axis=1, keepdims=True))


def constant_stages() -> dict[bool, dict[str, AbstractContextManager[Any]]]:
    """Return, without the networks and with them, a context for each stage in which it is a constant."""
    return {
        False: {
            'Normals': patch.object(matching, 'sample_surface', _facing_the_sensor),
            'S, C and the SVM': _with_landmarks(lambda each: each._replace(svm=np.ones_like(each.svm))),
            "The head's width L": patch.object(matching, 'head_widths', lambda _, points: np.full(len(points), 0.17)),
            'Local maps': _with_landmarks(lambda each: each._replace(local=each.local._replace(gain=0.0, bias=0.0))),
            'Wide maps': _with_landmarks(lambda each: each._replace(wide=each.wide._replace(gain=0.0, bias=0.0))),
            'Shifts': _with_landmarks(lambda each: each._replace(shifts=0 * each.shifts)),
        },
        True: {
            'Maps as the start': patch.object(finding, 'nose_peaks', lambda *_: np.empty((0, 3))),
            "The nose's maps": patch.object(finding, 'with_nose_map', lambda _, fit, __: fit),
            "The corners' maps": patch.object(finding, 'with_eye_maps', lambda _, fit, __: fit),
            'The measured surface': patch.object(finding, 'on_surface', lambda _, fit: fit),
        },
    }


def ablation(data: Path) -> Iterator[Table]:
    """What is lost when one stage alone becomes a constant."""
    hard, real = depth_sets.hard_scenes(data, 600), depth_sets.empty_scenes(data) + depth_sets.full_circle(data)[::3]
    for networks, stages in constant_stages().items():
        kinect = depth_sets.kinect_heads(data)[:: 1 if networks else 3]
        table = Table(
            'Depth stages, with the networks' if networks else 'Depth stages, maps alone',
            f"""Each row has one stage, and no other, replaced by a constant; nothing is trained again. {len(kinect)}
            Kinect v2 heads; {len(hard)} new renders at any pose, range and sensor, with hands and clutter; and for
            false heads also the scenes with no face and a third of the full circle. Rates are within 10 mm, in %.""",
            [
                'Without',
                'Kinect nose',
                'Median mm',
                'Kinect eyes',
                'Median mm',
                'Rendered nose',
                'Rendered eyes',
                'Hidden eyes reported',
                'False heads',
                'CPU ms a frame',
            ],
        )
        nothing: dict[str, AbstractContextManager[Any]] = {'Nothing': nullcontext()}
        for name, constant in (nothing | stages).items():
            started = time.process_time()
            with constant:
                sensed, rendered, rest = (outcome(Pipeline(networks=networks), each) for each in (kinect, hard, real))
            table.add(
                name,
                *(
                    figure
                    for errors in (sensed.nose, sensed.eyes)
                    for figure in (percent(errors <= 10), np.median(errors))
                ),
                *map(percent, (rendered.nose <= 10, rendered.eyes <= 10, rendered.hidden_reported)),
                sensed.false + rendered.false + rest.false,
                1000 * (time.process_time() - started) / len(kinect + hard + real),
            )
        yield table
