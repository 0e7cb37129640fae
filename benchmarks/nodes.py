"""How fast and how large the nodes are, over real DDS."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from visualization_msgs.msg import MarkerArray

from benchmarks import datasets, real_video, timing
from benchmarks.report import Table, judged, percent, verdict
from face_rw.core.camera import Intrinsics
from face_rw.depth import synthetic
from face_rw.io.image_messages import seconds
from face_rw.io.point_tables import POINT_TOPICS
from face_rw.ros import cdr, frames, humans, messages
from face_rw.ros.node import NODES
from face_rw.ros.rig import Process, Rig

_RATE = 30
_LAYOUT = yaml.safe_load((Path(__file__).parents[1] / 'config' / 'face_rw.rviz').read_text())
# What RViz's layout shows.
_VIEWS = {
    display['Topic']['Value']: Image if display['Class'].endswith('/Image') else MarkerArray
    for display in _LAYOUT['Visualization Manager']['Displays']
    if display['Enabled']
}
_OTHER_OUTPUTS = {
    **dict.fromkeys([*POINT_TOPICS, 'appearance'], PointCloud2),
    'labels': Image,
    'head_pose': PoseStamped,
    'measures': JointState,
}
_VGA = 640, 480
_HEADER = cdr.Header(cdr.Stamp(0, 0), '')


def _images(pictures: Sequence[np.ndarray]) -> list[Any]:
    """Return a clip forth and back, so that it repeats without a cut."""
    images = [deserialize_message(messages.image(_HEADER, each), Image) for each in pictures]
    return images + images[::-1]


def _cpu_ms(process: Process) -> float:
    """Return the CPU time of all a process's threads."""
    return sum(int(path.read_text().split()[0]) for path in Path(f'/proc/{process.pid}/task').glob('*/schedstat')) / 1e6


def _megabytes(pid: int) -> float:
    """Return the resident memory of a process and its children, the 64 MiB of our DDS profile's segment included."""
    try:
        own = sum(map(int, re.findall(r'VmRSS:\s*(\d+)', Path(f'/proc/{pid}/status').read_text()))) / 1024
        children = ' '.join(path.read_text() for path in Path(f'/proc/{pid}/task').glob('*/children'))
    except (FileNotFoundError, ProcessLookupError):
        return 0.0
    return own + sum(_megabytes(int(child)) for child in children.split())


class _Camera:
    """Plays frames to a node at 30 Hz, and keeps each answer's delay and rows."""

    def __init__(self, rig: Rig, kind: type, topic: str, answer: str) -> None:
        self._rig, self._publisher, self._sent = rig, rig.node.create_publisher(kind, topic, 5), 0
        self._subscription = rig.node.create_subscription(PointCloud2, answer, self._note, 100, raw=True)
        self.delays: list[float] = []
        self.rows: list[int] = []

    def _note(self, data: bytes) -> None:
        answer = cdr.READERS['sensor_msgs/msg/PointCloud2'](data)
        self.delays.append(1000 * (time.time() - seconds(answer.header)))
        self.rows.append(answer.width)

    def play(self, clip: list[Any], count: int) -> _Camera:
        """Play the next frames, in place of whose answers the earlier ones are dropped."""
        del self.delays[:], self.rows[:]
        for _ in range(count):
            message = clip[self._sent % len(clip)]
            message.header = self._rig.header()
            self._publisher.publish(message)
            self._sent += 1
            self._rig.spin(1 / _RATE)
        self._rig.spin(0.3, lambda: len(self.rows) >= count)
        return self

    def settle(self, clip: list[Any], min_answers: int = 14) -> _Camera:
        """Play until enough of 15 frames are answered, and faces that were there before are forgotten."""
        self._rig.wait(lambda: len(self.play(clip, 15).rows) >= min_answers, 'answers', 60)
        return self

    def rush(self, clip: list[Any], count: int) -> None:
        """Play each frame as soon as the last is answered, stamped at 30 Hz."""
        for k in range(count):
            del self.rows[:]
            message = clip[k % len(clip)]
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(k * 10**9 // _RATE, 10**9)
            self._publisher.publish(message)
            self._rig.wait(lambda: self.rows, 'an answer')

    def close(self) -> None:
        """Leave the topics."""
        self._rig.node.destroy_subscription(self._subscription)
        self._rig.node.destroy_publisher(self._publisher)


def _subscribe(rig: Rig, topics: dict[str, type]) -> None:
    for topic, kind in topics.items():
        rig.node.create_subscription(kind, topic, lambda _: None, 2, raw=True)


def _subscribe_to_faces(rig: Rig) -> None:
    """Subscribe to the REP-155 topics of the faces that are in view."""
    kinds = {'roi': humans.hri.NormalizedRegionOfInterest2D, 'landmarks': humans.hri.FacialLandmarks}
    kinds |= {'cropped': Image, 'aligned': Image, 'tracked': humans.hri.IdsList}
    topics = [topic for topic, _ in rig.node.get_topic_names_and_types() if topic.startswith('/humans/')]
    _subscribe(
        rig,
        {t: kinds[end] for t in topics if (end := t.rpartition('/')[2]) in kinds and not rig.node.count_subscribers(t)},
    )


def _start(rig: Rig, *module_and_arguments: str) -> Process:
    return rig.run(sys.executable, '-m', *module_and_arguments, '--ros-args', '-r', '__ns:=/face_rw')


def _frame_ms(node: Process, camera: _Camera, clip: list[Any], faces: int) -> float:
    """Return the CPU time of a frame in the best run in which ``faces`` faces were found."""
    runs = []
    for _ in range(timing.RUNS):
        before = _cpu_ms(node)
        rows = camera.play(clip, 20).rows
        runs += [(_cpu_ms(node) - before) / len(rows)] if rows and np.median(rows) == faces else []
    return min(runs, default=np.nan)


def _talker(data: Path) -> list[np.ndarray]:
    """Return two seconds of a real talking face, as large as fits a VGA frame."""
    pictures = []
    for _, frame in islice(real_video.frames(real_video.path(data, real_video.TALKERS[0])), 2 * _RATE):
        zoom = min(np.divide(_VGA, frame.shape[1::-1]))
        fitted = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        pictures.append(np.pad(fitted, ((0, _VGA[1] - fitted.shape[0]), (0, _VGA[0] - fitted.shape[1]), (0, 0))))
    return pictures


def process_ms(data: Path) -> dict[str, float]:
    """Return the nodes' CPU milliseconds a frame as more and more is subscribed to, and Face Mesh's."""
    if humans.hri is None or frames.TFMessage is None:
        raise ValueError('timing every output needs hri_msgs and tf2_msgs, which `make test` generates')
    # Sixteen heads and shoulders, with faces about 60 px wide.
    tiles = [
        [cv2.resize(each[90:450, 80:560], (160, 120), interpolation=cv2.INTER_AREA) for each in clip[:20]]
        for clip in datasets.grid_clips(data, 4)
    ]
    crowd = _images([np.tile(np.hstack(row), (4, 1, 1)) for row in zip(*tiles)])
    talker = _talker(data)
    one = _images(talker)
    found = {}
    with Rig() as rig:
        nodes = _start(rig, 'face_rw.ros.face_nodes', 'image_landmarks', 'shape_features')
        camera = _Camera(rig, Image, 'image', 'shape')
        found['alone'] = _frame_ms(nodes, camera.settle(one), one, 1)
        before = _cpu_ms(nodes)
        camera.rush(one, 600)
        found['rushed'] = (_cpu_ms(nodes) - before) / 600
        _subscribe(rig, _VIEWS)
        found['views'] = _frame_ms(nodes, camera.settle(one), one, 1)
        _subscribe(rig, {**_OTHER_OUTPUTS, '/tf': frames.TFMessage})
        for name, clip, faces in (('all', one, 1), ('crowd', crowd, 16)):
            # A slower processor drops some frames of the crowd.
            camera.settle(clip, min_answers=3).play(clip, _RATE)
            _subscribe_to_faces(rig)
            found[name] = _frame_ms(nodes, camera.settle(clip, min_answers=3), clip, faces)
    with Rig() as rig:
        found['idle'] = _frame_ms(
            _start(rig, 'benchmarks.idle_node'), _Camera(rig, Image, 'image', 'shape').settle(one), one, 1
        )
    found['peer'] = min(timing.face_mesh_times(talker)[:, 1].mean() for _ in range(timing.RUNS))
    return found


def cpu(data: Path) -> Iterator[Table]:
    """The CPU time of the launch's one process."""
    columns = timing.on_one_core(process_ms, data)
    table = Table(
        "The nodes' CPU time",
        f"""The image and shape nodes in one process, as the launch file runs them, for a VGA frame of a real talker
        at 30 Hz. The views, with the solid face, come at their own rates. It is the time of all the process's
        threads, on one core, the best of {timing.RUNS} runs. Face Mesh's is for a plain loop with no ROS. Every output
        includes TF and each face's REP-155 topics, but not `mesh`.""",
        ['Subscribed', *columns],
    )
    table.add("Face Mesh's faster mode, ms", *(ms['peer'] for ms in columns.values()))
    for name, key, target in (('`shape`', 'alone', '≤ 1'), ("With all that RViz's layout shows", 'views', '≤ 2')):
        table.add(f"{name}, over Face Mesh's", *(judged(ms[key] / ms['peer'], target) for ms in columns.values()))
    for name, key in (
        ('`shape` with frames back to back, as in that loop', 'rushed'),
        ('`shape` from a node that does no work', 'idle'),
    ):
        table.add(name, *(ms[key] / ms['peer'] for ms in columns.values()))
    for name, key in (('1 face', 'all'), ('16 faces', 'crowd')):
        table.add(f'Every output, {name}, ms', *(ms[key] for ms in columns.values()))
    yield table


def _depth_frames(rig: Rig) -> dict[str, tuple[type, list[Any]]]:
    """Start to publish a depth camera's calibration, and return a head as each kind of input."""
    camera, depth = Intrinsics(*synthetic.CAMERA), synthetic.render(synthetic.mean_face((0, 0, 0.8))[0])
    info = CameraInfo(k=[camera.fx, 0.0, camera.cx, 0.0, camera.fy, camera.cy, 0.0, 0.0, 1.0])
    rig.node.create_timer(0.5, partial(rig.node.create_publisher(CameraInfo, 'depth_camera_info', 5).publish, info))
    points = camera.rays(np.indices(depth.shape)[::-1].reshape(2, -1).T) * depth.reshape(-1, 1) / 1000
    rows = np.ascontiguousarray(points, np.float32).view([(axis, 'f4') for axis in 'xyz'])[:, 0]
    cloud = deserialize_message(messages.table(_HEADER, rows), PointCloud2)
    return {'depth': (Image, _images([depth])), 'points': (PointCloud2, [cloud])}


def latency(data: Path) -> Iterator[Table]:
    """From a frame to its answer."""
    clips = datasets.grid_clips(data)
    count = 150
    work = float(np.median(timing.pipeline_times(clips[0])[:, 0]))
    table = Table(
        'Node latency',
        """Median ms from publishing to receiving, at 30 Hz on one host with our DDS profile, with the nodes in one
        process. The idle node passes messages of the same sizes and does no work.""",
        ['Path', 'ms', 'Frames lost', 'Target'],
    )

    def row(name: str, camera: _Camera, clip: list[Any], sent: int, limit: float | None = None) -> float:
        delay, lost = float(np.median(camera.settle(clip).play(clip, sent).delays)), sent - len(camera.delays)
        table.add(name, delay, lost, limit and verdict(f'≤ {limit:.2f}, none lost', delay <= limit and not lost))
        return delay

    with Rig() as rig:
        _start(rig, 'benchmarks.idle_node')
        idle = row('VGA image to `shape`, idle node', _Camera(rig, Image, 'image', 'shape'), _images(clips[0]), count)
    with Rig() as rig:
        rig.start('face_nodes')
        camera = _Camera(rig, Image, 'image', 'shape')
        row('VGA image to `shape`', camera, _images(clips[0]), count, 1.5 * idle + work)
        whole = min(percent(np.equal(camera.play(_images(clip), 75).rows, 1)) for clip in clips)
        table.add(f'Frames with a shape in the worst GRID clip: {whole:.1f} %', '', '', verdict('≥ 95', whole >= 95))
        row('1080p image to `shape`', camera, _images([cv2.resize(each, (1920, 1080)) for each in clips[0][:10]]), 60)
        for topic, (kind, clip) in _depth_frames(rig).items():
            sensor = _Camera(rig, kind, topic, 'landmarks_3d')
            row(f'VGA `{topic}` to `landmarks_3d`', sensor, clip, 60)
            sensor.close()
    yield table


def _footprint(data: Path, executables: Sequence[str]) -> tuple[float, list[float]]:
    """Return the seconds until processes are ready, and the most memory of each, then and on colour with depth."""
    with Rig() as rig:
        begun, processes = time.perf_counter(), [rig.start(name) for name in executables]
        peaks = np.zeros(len(processes))

        def ready() -> bool:
            np.maximum(peaks, [_megabytes(process.pid) for process in processes], out=peaks)
            return all('Ready' in process.log for process in processes)

        rig.wait(ready, 'the nodes')
        start, (_, depth) = time.perf_counter() - begun, _depth_frames(rig)['depth']
        _subscribe(rig, _VIEWS)
        _Camera(rig, Image, 'image', 'shape').settle(_images(datasets.grid_clips(data, 1)[0]))
        _Camera(rig, Image, 'depth', 'landmarks_3d').settle(depth)
        ready()
        return start, peaks.tolist()


def memory(data: Path) -> Iterator[Table]:
    """Start-up and memory."""
    table = Table(
        'Node start and memory',
        """Seconds from starting until the nodes listen; DDS discovery comes on top. Memory is the most that is resident
        until they have answered VGA colour and depth, with any child process and the profile's 64 MiB segment.""",
        ['The three nodes', 'Start, s', 'Memory, MB'],
    )
    with tempfile.TemporaryDirectory() as cache:
        os.environ['NUMBA_CACHE_DIR'], before = cache, os.environ.get('NUMBA_CACHE_DIR', '')
        try:
            first, later = (_footprint(data, ['face_nodes']) for _ in range(2))
            apart = _footprint(data, NODES)
        finally:
            os.environ['NUMBA_CACHE_DIR'] = before
    table.add('In one process, with nothing compiled', first[0], judged(first[1][0], '≤ 500', 0))
    table.add('In one process', judged(later[0], '≤ 3'), judged(later[1][0], '≤ 500', 0))
    table.add('In three processes: all', judged(apart[0], '≤ 3'), f'{sum(apart[1]):.0f}')
    table.add('In three processes: the largest', '', judged(max(apart[1]), '≤ 350', 0))
    yield table
