"""What followed faces do in video: speaking, attention, nods, shakes and blinks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

import face_rw
from benchmarks import datasets, puppet, real_video
from benchmarks.report import Table, judged, percent, verdict
from face_rw.shape.signals import COUNTS
from training.grid import grid_speaker, word_times

# The frame at which the lids are lowest in each of GRID's blinks. Model-labelled, from strips of the eyes.
_GRID_BLINKS = {
    'bbaf2n': (43, 51),
    'brbk7n': (21,),
    'id2_vcd_swwp2s': (27, 44, 72),
    'lbax4n': (28,),
    'lrwp9a': (37,),
    'pwij3p': (35, 49),
    'sbwe5n': (25,),
}
_GRID_RATE = 25
_GIF_RATE = 12
_ZJU_RATE = 30
# A frame is voiced within this many decibels of its clip's loudest.
_VOICED = 20
# Seconds that are not scored after speech starts, and after it ends.
_AFTER_START = 0.3
_AFTER_END = 0.5
# Seconds before a ZJU blink, and after it, within which a count matches it.
_BEFORE_BLINK = 0.04
_AFTER_BLINK = 0.2
# No label lies past this many seconds.
_LABELLED = 57
# How far a face may be from its label's place, as a share of the image's sides, where a clip shows several.
_MAX_OFFSET = 0.14


class Seen(NamedTuple):
    """A face in one frame."""

    place: tuple[float, float]  #: as shares of the image's width and height
    measures: dict[str, float]
    events: Counter[str]  #: how many of each kind the frame gave for it


class Frame(NamedTuple):
    """A frame's time in seconds and its faces."""

    time: float
    faces: list[Seen]

    def measure(self, name: str) -> float:
        """Return a measure of the first face; NaN if there is none."""
        return self.faces[0].measures[name] if self.faces else math.nan


class Label(NamedTuple):
    """A line of ``real_video_labels.txt``."""

    clip: str
    place: tuple[float, ...]
    name: str
    spans: list[tuple[float, ...]]


def _followed(images: Iterable[tuple[float, np.ndarray]]) -> list[Frame]:
    pipeline, frames = face_rw.Pipeline(), []
    for time, image in images:
        faces = []
        for person in pipeline.process(image, time):
            events = Counter(event.kind for event in pipeline.events if event.face_id == person.id)
            place = tuple(person.features.center / image.shape[1::-1])
            faces.append(Seen(place, person.features.measures, events))
        frames.append(Frame(time, faces))
    return frames


def _at_rate(images: Iterable[np.ndarray], rate: float) -> list[Frame]:
    return _followed((index / rate, image) for index, image in enumerate(images))


@cache
def _real(data: Path, clip: str) -> list[Frame]:
    return _followed(real_video.frames(real_video.path(data, clip), _LABELLED))


@cache
def _grid(path: Path, rate: int) -> list[Frame]:
    return _at_rate(puppet.retimed(datasets.clip(path), _GRID_RATE, rate), rate)


def _labels(name: str) -> Iterator[Label]:
    """Yield the labels that start with a name."""
    for line in datasets.listed('real_video_labels.txt'):
        clip, place, label, *spans = line.split()
        if label.startswith(name):
            times = [tuple(map(float, span.split('-'))) for span in spans]
            yield Label(clip, tuple(map(float, place.split(','))), label, times)


def _labelled(data: Path, label: Label, skip: float = 0.0) -> list[Frame]:
    """Return the frames of a label's spans, less each one's first ``skip`` seconds, with its face alone."""
    reach = math.inf if label.clip in real_video.ONE_FACE else _MAX_OFFSET
    frames = []
    for time, faces in _real(data, label.clip):
        if any(start + skip <= time < end for start, end in label.spans):
            nearest = sorted(faces, key=lambda face: math.dist(face.place, label.place))[:1]
            frames.append(Frame(time, [face for face in nearest if math.dist(face.place, label.place) < reach]))
    return frames


def _by_clip(data: Path, name: str, measure: str, skip: float = 0.0) -> dict[str, np.ndarray]:
    """Return a measure in all the frames that have a label."""
    values: dict[str, list[float]] = {}
    for label in _labels(name):
        values.setdefault(label.clip, []).extend(frame.measure(measure) for frame in _labelled(data, label, skip))
    return {clip: np.array(series) for clip, series in values.items()}


def _joined(values: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate(list(values.values()))


def _counted(frames: Iterable[Frame], *kinds: str) -> int:
    return sum(face.events[kind] for frame in frames for face in frame.faces for kind in kinds)


def _within_a_tenth(count: int, truth: int) -> str:
    return verdict(f'{count} of {truth}' if truth else f'{count}', abs(count - truth) <= 0.1 * truth)


def _utterance(path: Path) -> tuple[float, float]:
    """Return the seconds at which a clip's first voiced frame begins and its last one ends."""
    with av.open(str(path)) as file:
        blocks = list(file.decode(audio=0))
    sound = np.concatenate([block.to_ndarray()[0] for block in blocks]).astype(float)
    size = blocks[0].sample_rate // _GRID_RATE
    loudness = sound[: len(sound) // size * size].reshape(-1, size).std(1)
    voiced = np.flatnonzero(loudness > loudness.max() * 10 ** (-_VOICED / 20))
    return voiced[0] / _GRID_RATE, (voiced[-1] + 1) / _GRID_RATE


def _right_on_grid(paths: Iterable[Path], rate: int, truth: Callable[[Path], tuple[float, float]]) -> float:
    right = []
    for path in paths:
        start, end = truth(path)
        right += [(frame.measure('speaking') > 0.5) == (start <= frame.time < end) for frame in _grid(path, rate)]
    return percent(right)


def speaking(data: Path) -> Iterator[Table]:
    """Real talkers and bystanders, and GRID against its sound."""
    table = Table(
        'Speaking',
        f"""A frame is called speech when `speaking` > 0.5. The real clips are model-labelled, in
        `benchmarks/real_video_labels.txt`; the first {_AFTER_START} s of each stretch of speech is left out, and
        {_AFTER_END} s after it. A NaN or a missed face is not called speech. In GRID a person speaks from the first to
        the last frame within {_VOICED} dB of the sound's loudest, and every frame counts; other rates than 25 fps are
        made by dropping or blending frames. The people of the three head-turn GIFs are silent. The network was fitted
        to GRID's speaker 1 and to photos; it and its thresholds were chosen with these scores in view. No peer has this
        output.""",
        ['Frames', '%'],
    )
    talking = _joined(_by_clip(data, 'talks', 'speaking', _AFTER_START))
    quiet = _by_clip(data, 'quiet', 'speaking')
    table.add(f'Real talk ({len(talking):,} frames), called speech', judged(percent(talking > 0.5), '≥ 85'))
    silence = _joined(quiet)
    table.add(f'Real closed or smiling lips ({len(silence):,}), called speech', judged(percent(silence > 0.5), '≤ 2'))
    table.add('The same, in the worst clip', judged(max(percent(clip > 0.5) for clip in quiet.values()), '≤ 5'))
    table.add('The same, NaN or missed', percent(np.isnan(silence)))
    for rate in (10, _GRID_RATE, 60):
        right = _right_on_grid(datasets.files(data, 'grid/*.mpg'), rate, _utterance)
        table.add(f"GRID's 11 clips at {rate} fps, right", judged(right, '≥ 90' if rate == _GRID_RATE else '≥ 85'))
    kept_out = grid_speaker(data, kept_out=True)[::4]
    for name, truth in (('sound', _utterance), ('word times', word_times)):
        right = _right_on_grid(kept_out, _GRID_RATE, truth)
        table.add(f"{len(kept_out)} kept-out clips of GRID's speaker 1, right by their {name}", judged(right, '≥ 90'))
    gifs = [_at_rate(datasets.clip(path), _GIF_RATE) for path in datasets.files(data, 'intel/head-pose*.gif')]
    called = [face.measures['speaking'] > 0.5 for gif in gifs for frame in gif for face in frame.faces]
    table.add('Silent head turns, called speech', judged(percent(called), '≤ 5'))
    yield table


def attention(data: Path) -> Iterator[Table]:
    """People who address the camera, and people who look elsewhere."""
    table = Table(
        'Attention',
        """The real clips, model-labelled. The default cone and the dwell were chosen with them in view. Every frame
        counts, those of the dwell and of blinks included, and a missed face is wrong. No peer has this output.""",
        ['People who', 'Frames', 'Right, %'],
    )
    for name, label, truth in (('address the camera', 'attends', 1), ('plainly look elsewhere', 'away', 0)):
        values = _joined(_by_clip(data, label, 'attention'))
        table.add(name, f'{len(values):,}', judged(percent(values == truth), '≥ 90'))
    yield table


def gestures(data: Path) -> Iterator[Table]:
    """Real nods and shakes, and people who make none."""
    table = Table(
        'Nods and shakes',
        """The real clips, model-labelled. The thresholds were chosen with them in view. No peer has these outputs.""",
        ['Count', 'Result'],
    )
    talkers = {(label.clip, label.place) for label in _labels('talks')}
    idle = list(_labels('idle'))
    talking = [label for label in idle if (label.clip, label.place) in talkers]
    for name, labels in (('People who talk, walk or sit', idle), ('Of those, the talkers', talking)):
        minutes = sum(end - start for label in labels for start, end in label.spans) / 60
        count = sum(_counted(_labelled(data, label), 'nod', 'shake') for label in labels)
        table.add(f'{name} ({minutes:.1f} minutes): nods and shakes a minute', judged(count / minutes, '≤ 4'))
    for kind, other in (('nod', 'shake'), ('shake', 'nod')):
        (label,) = _labels(f'{kind}s=')
        frames = _labelled(data, label)
        table.add(f'Real {kind}s', _within_a_tenth(_counted(frames, kind), int(label.name.split('=')[1])))
        table.add(f'{other.capitalize()}s counted among them', _within_a_tenth(_counted(frames, other), 0))
    yield table


def _zju_frames(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Yield a clip's frames, timed by their packets as its labels are. Some packets are empty."""
    with av.open(str(path)) as file:
        for index, packet in enumerate(file.demux(video=0)):
            for frame in packet.decode() if packet.size else ():
                yield index / _ZJU_RATE, frame.to_ndarray(format='bgr24')


def _zju_blinks(path: Path) -> list[list[float]]:
    """Return the seconds of each labelled blink's frames."""
    found: dict[str, list[float]] = {}
    for line in path.with_suffix('.tag').read_text(encoding='latin-1').splitlines():
        packet, blink, *_ = *line.split(':'), ''
        if packet.isdigit() and blink != '-1':
            found.setdefault(blink, []).append(int(packet) / _ZJU_RATE)
    return list(found.values())


def _matches(counts: list[float], truth: list[list[float]]) -> int:
    """Return how many blinks have a count of their own."""
    unused = list(counts)
    for times in truth:
        if near := [time for time in unused if times[0] - _BEFORE_BLINK <= time <= times[-1] + _AFTER_BLINK + 1e-6]:
            unused.remove(near[0])
    return len(counts) - len(unused)


def blinks(data: Path) -> Iterator[Table]:
    """ZJU Eyeblink, and pulled faces."""
    paths = datasets.files(data, 'zju/*.avi')
    matched = counted = labelled = 0
    for path in paths:
        counts = [frame.time for frame in _followed(_zju_frames(path)) if _counted([frame], 'blink')]
        truth = _zju_blinks(path)
        matched += _matches(counts, truth)
        counted += len(counts)
        labelled += len(truth)
    table = Table(
        'Blinks',
        f"""ZJU Eyeblink's people 1 to 10: {len(paths)} clips with {labelled} blinks. A count matches from
        {_BEFORE_BLINK} s before a blink to {_AFTER_BLINK} s after it. The pulled faces are model-labelled. The
        thresholds were chosen with both in view.""",
        ['Measure', 'Result'],
    )
    table.add('ZJU, F1 in %', judged(200 * matched / (counted + labelled), '≥ 98'))
    false = sum(_counted(_labelled(data, label), 'blink') for label in _labels('unblinking'))
    table.add('Counted from squints, winks and stares', _within_a_tenth(false, 0))
    yield table


def scripted(data: Path) -> Iterator[Table]:
    """Scripted heads, and GRID's blinks, at three frame rates."""
    rates = 10, 30, 60
    table = Table(
        'Counts at other frame rates',
        """Three GRID speakers' pictures are laid on a smooth face-shaped surface and moved by a script, with noise of
        σ = 3: each one's own blink at several speeds, nods of 8° to 20° and shakes of ±7° to ±18° at 1.3 to 2.5 Hz.
        The last row is GRID's clips as they are, retimed; its blinks are model-labelled. The thresholds were chosen
        with these videos in view.""",
        ['Count', *(f'{rate} fps' for rate in rates)],
    )
    heads = [puppet.Puppet(datasets.clip(data / 'grid' / f'{name}.mpg'), _GRID_BLINKS[name][0]) for name in puppet.CAST]
    played = {
        (script, rate): [frame for head in heads for frame in _at_rate(head.play(acts, rate), rate)]
        for script, acts in puppet.SCRIPTS.items()
        for rate in rates
    }
    kinds = [name.removesuffix('s') for name in COUNTS]
    for name, kind in zip(COUNTS, kinds):
        truth = len(heads) * sum(act.cycles for act in puppet.SCRIPTS['gestures'] if act.kind == name)
        table.add(f'Scripted {name}', *(_within_a_tenth(_counted(played['gestures', r], kind), truth) for r in rates))
    false = [_within_a_tenth(_counted(played['none', rate], *kinds), 0) for rate in rates]
    table.add('All three, from a still head and single turns', *false)
    clips = datasets.files(data, 'grid/*.mpg')
    real = [sum(_counted(_grid(path, rate), 'blink') for path in clips) for rate in rates]
    table.add("GRID's blinks", *(_within_a_tenth(count, sum(map(len, _GRID_BLINKS.values()))) for count in real))
    yield table
