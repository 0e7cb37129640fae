"""Starts nodes as processes on a private ROS domain of this machine, and talks to them as a user's node would.

The demo, the tests and the benchmarks all run on it.
"""

from __future__ import annotations

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header


def keep_traffic_local() -> None:
    """Set this process's environment so that ROS talks to this machine alone, on a domain picked at random.

    Our DDS profile comes with it, as it does with the launch file.
    """
    if os.environ.get('ROS_DISTRO') == 'humble':
        os.environ['ROS_LOCALHOST_ONLY'] = '1'
    for name in ('ROS_STATIC_PEERS', 'ROS_DISCOVERY_SERVER', 'CYCLONEDDS_URI'):
        os.environ.pop(name, None)
    for name in ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'):
        os.environ[name] = str(Path(__file__).with_name('fastdds_local.xml'))
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE='LOCALHOST', ROS_DOMAIN_ID=str(20 + secrets.randbelow(80)))


class Process(subprocess.Popen):
    """A node's process, and what it has logged."""

    def __init__(self, command: list[str], log: Path, **options: Any) -> None:
        self._log = log
        with log.open('wb') as file:
            super().__init__(command, stdout=file, stderr=subprocess.STDOUT, **options)

    @property
    def log(self) -> str:
        """Its output so far."""
        return self._log.read_text(errors='replace')

    def stop(self) -> None:
        """End it as Ctrl-C would."""
        self.send_signal(signal.SIGINT)
        try:
            self.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()
            self.wait()


class Rig(ExitStack):
    """A node of our own, and the processes that it starts. Leaving the ``with`` block ends them all."""

    def __init__(self, namespace: str = '/face_rw') -> None:
        super().__init__()
        keep_traffic_local()
        self.namespace = namespace
        self._processes: list[Process] = []
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        context = rclpy.Context()
        rclpy.init(
            args=['--ros-args', '--disable-external-lib-logs'],
            context=context,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.callback(context.try_shutdown)
        self.node = rclpy.create_node('rig', namespace=namespace, context=context)
        self.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)

    def run(self, *command: str, **options: Any) -> Process:
        """Start a program."""
        process = Process(list(command), self._folder / f'{len(self._processes)}.log', **options)
        self._processes.append(process)
        self.callback(process.stop)
        return process

    def start(self, executable: str, *arguments: str, **options: Any) -> Process:
        """Start one of our nodes in the rig's namespace, with more ROS arguments."""
        return self.run(
            sys.executable,
            '-m',
            f'face_rw.ros.{executable}',
            '--ros-args',
            *arguments,
            '-r',
            f'__ns:={self.namespace}',
            **options,
        )

    def collect(self, kind: type, topic: str, qos: Any = 100) -> list[Any]:
        """Subscribe, and return the list that the messages will be added to."""
        received: list[Any] = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def header(self, frame: str = 'camera_optical_frame') -> Header:
        """Return a header stamped now."""
        return Header(stamp=self.node.get_clock().now().to_msg(), frame_id=frame)

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Handle messages for so long, or until something holds. Returns whether it does."""
        end = time.monotonic() + seconds
        while not until() and (left := end - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=min(left, 0.05))
        return bool(until())

    def wait(self, until: Callable[[], object], what: str, seconds: float = 120) -> None:
        """Handle messages until something holds, or raise TimeoutError with the nodes' logs."""
        self.spin(seconds, lambda: until() or any(process.poll() for process in self._processes))
        if not until():
            raise TimeoutError(
                f'gave up waiting for {what}\n' + '\n'.join(process.log[-3000:] for process in self._processes)
            )
