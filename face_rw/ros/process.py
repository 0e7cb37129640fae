"""The life of a process of nodes: starting, compiling, spinning, and a clean exit."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import rclpy
from rclpy.exceptions import ParameterException
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from face_rw.jit.startup import prepare
from face_rw.ros.node import FaceNode
from face_rw.ros.parameters import with_float_lists
from face_rw.ros.spinning import Spinner

#: The exit status of a process whose nodes cannot start. Starting it again would not help.
CANNOT_START = 2


def _can_log() -> bool:
    folder = Path(
        os.environ.get('ROS_LOG_DIR')
        or os.environ.get('ROS_HOME')
        or Path(os.environ.get('HOME', '/dev/null')) / '.ros'
    ).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _keep_freed_frames() -> None:
    """Make malloc reuse a frame's memory. Handing it back and faulting it in again costs more than finding the face.

    glibc keeps blocks up to the size of the largest that it has freed, if that is under 32 MiB. This one is never
    touched, so it takes no memory.
    """
    np.empty(31 << 20, np.uint8)


def _made(makers: tuple[Callable[[], Node], ...]) -> list[Node]:
    """Return the nodes, with their kernels loaded, their parameters applied, and joined where they can be."""
    logging = [] if _can_log() else ['--ros-args', '--disable-external-lib-logs']
    # rclpy's own handlers would end the context before the nodes could say that their faces are gone.
    rclpy.init(args=[*map(with_float_lists, sys.argv), *logging], signal_handler_options=SignalHandlerOptions.NO)
    prepare([job for make in makers for job in getattr(make, 'WARM_UPS', ())], get_logger('face_rw').info)
    nodes = [make() for make in makers]
    ours = [node for node in nodes if isinstance(node, FaceNode)]
    for node in ours:
        node.join(ours)
    for node in ours:
        node.configure(node.settings)
    return nodes


def spin(*makers: Callable[[], Node]) -> None:
    """Make nodes, and run them until SIGINT or SIGTERM."""
    spinners: list[Spinner] = []

    def end(*_: object) -> None:
        if not spinners:
            # There is nothing to tidy yet, and the compiler's callbacks would swallow an exception.
            os._exit(0)
        spinners[0].stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    cv2.setNumThreads(1)
    _keep_freed_frames()
    try:
        nodes = _made(makers)
    except (ValueError, OSError, RuntimeError, ParameterException) as error:
        print(f'Cannot start: {error}', file=sys.stderr)
        sys.exit(CANNOT_START)
    # A full collection would walk all of numba's objects, and hold up a frame for some 50 ms.
    gc.collect()
    gc.freeze()
    ours = [node for node in nodes if isinstance(node, FaceNode)]
    apart = [node for node in ours if node.OWN_THREAD and len(nodes) > 1]
    spinners += [Spinner([node for node in nodes if node not in apart]), *(Spinner([node]) for node in apart)]
    for node in ours:
        node.start()
    threads = [threading.Thread(target=spinner.spin, daemon=True) for spinner in spinners[1:]]
    for thread in threads:
        thread.start()
    spinners[0].spin()
    for spinner, thread in zip(spinners[1:], threads):
        spinner.stop()
        thread.join()
    for node in ours if rclpy.ok() else ():
        node.pause()
    for each in nodes:
        each.destroy_node()
    rclpy.try_shutdown()
