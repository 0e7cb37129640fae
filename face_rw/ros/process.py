"""The life of a process of nodes: starting, compiling, spinning on one thread, and a clean exit."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import cv2
import rclpy
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from face_rw.nn.startup import prepare
from face_rw.ros.node import FaceNode
from face_rw.ros.parameters import with_float_lists


def _can_log() -> bool:
    folder = Path(
        os.environ.get('ROS_LOG_DIR')
        or os.environ.get('ROS_HOME')
        or Path(os.environ.get('HOME', '/dev/null')) / '.ros'
    ).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def spin(*makers: Callable[[], Node]) -> None:
    """Make nodes, and run them until SIGINT or SIGTERM."""
    stop, running = threading.Event(), threading.Event()

    def end(*_: object) -> None:
        stop.set()
        if not running.is_set():
            # There is nothing to tidy yet, and the compiler's callbacks would swallow an exception.
            os._exit(0)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    cv2.setNumThreads(1)
    logging = [] if _can_log() else ['--ros-args', '--disable-external-lib-logs']
    try:
        # rclpy's own handlers would end the context before the nodes could say that their faces are gone.
        rclpy.init(args=[*map(with_float_lists, sys.argv), *logging], signal_handler_options=SignalHandlerOptions.NO)
        warm_ups = [job for make in makers for job in getattr(make, 'WARM_UPS', ())]
        prepare(warm_ups, get_logger('face_rw').info)
        nodes = [make() for make in makers]
        ours = [node for node in nodes if isinstance(node, FaceNode)]
        for node in ours:
            node.configure(node.settings)
    except (ValueError, OSError, RuntimeError, ParameterException) as error:
        sys.exit(f'Cannot start: {error}')
    running.set()
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    for node in ours:
        node.start()
    while not stop.is_set() and rclpy.ok():
        # A timeout would cost a new timer each turn. Our nodes have timers that wake the loop to see a signal.
        executor.spin_once(timeout_sec=None if ours else 0.5)
    for node in ours if rclpy.ok() else ():
        node.forget()
    for node in nodes:
        node.destroy_node()
    rclpy.try_shutdown()
