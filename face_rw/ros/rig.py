"""Starts nodes as processes on a private ROS domain of this machine, and talks to them as a user's node would."""

from __future__ import annotations

import errno
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import rclpy
from ament_index_python.packages import get_package_prefix
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import Header

from face_rw.ros.middleware import dds_settings

# Robots seldom use these, and their ports lie below the range that Linux hands out.
_DOMAINS = range(20, 100)
# What could make a middleware reach beyond this machine.
_OUTWARD = (
    'ROS_STATIC_PEERS',
    'ROS_DISCOVERY_SERVER',
    'CYCLONEDDS_URI',
    'ZENOH_ROUTER_CONFIG_URI',
    'ZENOH_SESSION_CONFIG_URI',
    'FASTRTPS_DEFAULT_PROFILES_FILE',
    'FASTDDS_DEFAULT_PROFILES_FILE',
    'FASTDDS_BUILTIN_TRANSPORTS',
)


def _keep_traffic_local(domain: int) -> None:
    """Set this process's environment so that ROS talks to this machine alone, under our DDS profile."""
    for name in _OUTWARD:
        os.environ.pop(name, None)
    if os.environ.get('ROS_DISTRO') == 'humble':
        os.environ['ROS_LOCALHOST_ONLY'] = '1'
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE='LOCALHOST', ROS_DOMAIN_ID=str(domain))
    os.environ.update(dds_settings(os.environ))


def _restore_environment(saved: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(saved)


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
    """A node in ``/face_rw``, and the processes that it starts. Leaving the ``with`` block ends them all."""

    def __init__(self) -> None:
        super().__init__()
        self.callback(_restore_environment, dict(os.environ))
        _keep_traffic_local(self._claim_domain())
        self._processes: list[Process] = []
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        if get_rmw_implementation_identifier() == 'rmw_zenoh_cpp':
            self._start_zenoh_router()
        context = rclpy.Context()
        rclpy.init(
            args=['--ros-args', '--disable-external-lib-logs'],
            context=context,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.callback(context.try_shutdown)
        self.node = rclpy.create_node('rig', namespace='/face_rw', context=context)
        self.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)

    def _claim_domain(self) -> int:
        """Return a domain that no other rig holds. An abstract socket's name is a lock that ends with its process."""
        lock = self.enter_context(socket.socket(socket.AF_UNIX))
        for domain in secrets.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
            try:
                lock.bind(f'\0face_rw_domain_{domain}')
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                return domain
        raise OSError('every private ROS domain is in use')

    def _start_zenoh_router(self) -> None:
        """Zenoh's nodes meet only through a router. Ours listens on the loopback, apart from any that a robot runs."""
        with socket.create_server(('127.0.0.1', 0)) as probe:
            port = probe.getsockname()[1]
        endpoints = f'["tcp/127.0.0.1:{port}"]'
        program = Path(get_package_prefix('rmw_zenoh_cpp'), 'lib', 'rmw_zenoh_cpp', 'rmw_zenohd')
        router = self.run(str(program), env={**os.environ, 'ZENOH_CONFIG_OVERRIDE': f'listen/endpoints={endpoints}'})
        os.environ['ZENOH_CONFIG_OVERRIDE'] = f'connect/endpoints={endpoints}'
        end = time.monotonic() + 30
        while router.poll() is None and time.monotonic() < end:
            with socket.socket() as probe:
                if not probe.connect_ex(('127.0.0.1', port)):
                    return
            time.sleep(0.05)
        log = router.log
        self.close()
        raise TimeoutError(f'the Zenoh router did not start\n{log}')

    def run(self, *command: str, **options: Any) -> Process:
        """Start a program."""
        process = Process(list(command), self._folder / f'{len(self._processes)}.log', **options)
        self._processes.append(process)
        self.callback(process.stop)
        return process

    def start(self, executable: str, *arguments: str, **options: Any) -> Process:
        """Start one of our executables in the rig's namespace, with more ROS arguments."""
        ros_arguments = '--ros-args', *arguments, '-r', '__ns:=/face_rw'
        return self.run(sys.executable, '-m', f'face_rw.ros.{executable}', *ros_arguments, **options)

    def collect(self, kind: type, topic: str, qos: Any = 100) -> list[Any]:
        """Subscribe, and return the list that the messages will be added to."""
        received: list[Any] = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def header(self, frame: str = 'camera_optical_frame') -> Header:
        """Return a header stamped now."""
        return Header(stamp=self.node.get_clock().now().to_msg(), frame_id=frame)

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Handle messages for so long, or until something has held once. Returns whether it has."""
        end = time.monotonic() + seconds
        while not (held := until()) and (left := end - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=min(left, 0.05))
        return bool(held)

    def wait(self, until: Callable[[], object], what: str, seconds: float = 300) -> None:
        """Handle messages until something has held once, or raise TimeoutError with the nodes' logs."""
        held: object = False

        def over() -> object:
            nonlocal held
            held = until()
            return held or any(process.poll() for process in self._processes)

        self.spin(seconds, over)
        if not held:
            raise TimeoutError(
                f'gave up waiting for {what}\n' + '\n'.join(process.log[-3000:] for process in self._processes)
            )
