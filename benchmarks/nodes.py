"""How fast and how large the nodes are, over real DDS."""

from __future__ import annotations

import array
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

import face_rw
from benchmarks import datasets
from benchmarks.depth import scene
from benchmarks.report import Table, percent, timed, verdict
from face_rw.io.image_messages import seconds
from face_rw.ros import messages
from face_rw.ros.rig import Process, Rig


def _megabytes(process: Process) -> float:
    """Return a process's resident memory, the 64 MiB of our DDS profile's segment included."""
    return int(re.findall(r'VmRSS:\s*(\d+)', Path(f'/proc/{process.pid}/status').read_text())[0]) / 1024


def _latencies(
    rig: Rig, inputs: list[Any], topic: str, answer: str, count: int
) -> tuple[list[float], list[PointCloud2]]:
    """Publish ``count`` messages at 30 Hz, and return the ms until each one's answer, and the answers."""
    publisher, times, answers = rig.node.create_publisher(type(inputs[0]), topic, 5), [], []

    def note(message: PointCloud2) -> None:
        times.append(1000 * (time.time() - seconds(message.header)))
        answers.append(message)

    def send(message: Any) -> None:
        message.header = rig.header()
        publisher.publish(message)
        rig.spin(1 / 30)

    subscription = rig.node.create_subscription(PointCloud2, answer, note, 100)
    rig.wait(lambda: send(inputs[0]) or len(times) > 30, answer)
    rig.spin(0.3)
    del times[:], answers[:]
    for k in range(count):
        send(inputs[k % len(inputs)])
    rig.spin(0.3)
    rig.node.destroy_subscription(subscription)
    rig.node.destroy_publisher(publisher)
    return times, answers


def _started(start: Callable[[], Process], rig: Rig) -> tuple[Process, float]:
    begun, process = time.perf_counter(), start()
    rig.wait(lambda: 'Ready' in process.log, 'a node')
    return process, time.perf_counter() - begun


def nodes(data: Path) -> Iterator[Table]:
    """Latency, start-up and memory."""
    clips = [datasets.clip(path, (640, 480)) for path in datasets.files(data, 'grid/*.mpg')]
    extractor = face_rw.FaceExtractor()
    library = float(
        np.median(
            timed(lambda k: [face_rw.shape_features(f) for f in extractor.process(clips[0][k], k / 30)], range(75))[
                :, 0
            ]
        )
    )
    table = Table(
        'Node latency',
        """Median ms from publishing to receiving, at 30 Hz on one host with our DDS profile. The idle chain is two
        nodes that pass messages of the same sizes on the same topics and do no work.""",
        ['Path', 'ms', 'Frames lost', 'Target'],
    )
    sizes = Table(
        'Node start and memory',
        """Seconds from starting a process until it listens, with its kernels compiled before; DDS
        discovery comes on top. Memory is resident after the runs above, with the profile's 64 MiB segment.""",
        ['Node', 'Start, s', 'Memory, MB'],
    )
    with Rig() as rig:
        for role in ('image', 'shape'):
            rig.run(sys.executable, '-m', 'benchmarks.relay', role, '--ros-args', '-r', '__ns:=/face_rw')
        images = [messages.image(rig.header(), frame) for frame in clips[0]]
        idle = _latencies(rig, images, 'image', 'shape', 300)[0]
    table.add('VGA image to `shape`, idle chain', float(np.median(idle)), 300 - len(idle), '')
    with Rig() as rig:
        started = {
            name: _started(lambda name=name: rig.start(name), rig) for name in ('image_landmarks', 'shape_features')
        }
        times, most = _latencies(rig, images + images[::-1], 'image', 'shape', 300)[0], 1.5 * np.median(idle) + library
        table.add(
            'VGA image to `shape`',
            float(np.median(times)),
            300 - len(times),
            verdict(f'≤ {most:.2f}, none lost', np.median(times) <= most and len(times) == 300),
        )
        whole = min(
            percent(
                [
                    answer.width == 68
                    for answer in _latencies(
                        rig, [messages.image(rig.header(), f) for f in frames], 'image', 'landmarks', 75
                    )[1]
                ]
            )
            for frames in clips
        )
        table.add(f'Frames with 68 points in the worst GRID clip: {whole:.1f} %', '', '', verdict('≥ 95', whole >= 95))
        large = [messages.image(rig.header(), cv2.resize(frame, (1920, 1080))) for frame in clips[0][:10]]
        times = _latencies(rig, large + large[::-1], 'image', 'shape', 90)[0]
        table.add('1080p image to `shape`', float(np.median(times)), 90 - len(times), '')
        memory = {name: _megabytes(process) for name, (process, _) in started.items()}
    with Rig() as rig:
        started['depth_landmarks'] = _started(lambda: rig.start('depth_landmarks'), rig)
        depth, camera = scene(data, 'person.png')
        info, publisher = (
            CameraInfo(k=[camera.fx, 0.0, camera.cx, 0.0, camera.fy, camera.cy, 0.0, 0.0, 1.0]),
            rig.node.create_publisher(CameraInfo, 'depth_camera_info', 5),
        )
        rig.node.create_timer(0.5, lambda: publisher.publish(info))
        points = (camera.rays(np.indices(depth.shape)[::-1].reshape(2, -1).T) * depth.reshape(-1, 1) / 1000).astype(
            np.float32
        )
        inputs = {
            'depth': Image(height=480, width=640, step=1280, encoding='16UC1', data=array.array('B', depth.tobytes())),
            'points': messages.table(rig.header(), points.view([(axis, 'f4') for axis in 'xyz'])[:, 0]),
        }
        for topic, message in inputs.items():
            times = _latencies(rig, [message], topic, 'landmarks_3d', 90)[0]
            table.add(f'VGA `{topic}` to `landmarks_3d`', float(np.median(times)), 90 - len(times), '')
        memory['depth_landmarks'] = _megabytes(started['depth_landmarks'][0])
    for name, (_, start) in started.items():
        sizes.add(
            name, verdict(f'{start:.2f}, ≤ 3', start <= 3), verdict(f'{memory[name]:.0f}, ≤ 350', memory[name] <= 350)
        )
    yield from (table, sizes)
