"""The life of a process of nodes: starting, compiling, spinning on one thread, and a clean exit."""

from __future__ import annotations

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
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation as _rclpy
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from face_rw.jit.startup import prepare
from face_rw.ros.node import FaceNode
from face_rw.ros.parameters import with_float_lists

# Python sees a signal only between two waits.
_SIGNAL_WAIT_NS = 500_000_000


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


def _serve(nodes: list[Node], stop: threading.Event) -> None:
    """Handle the nodes' messages, timers and services until told to stop.

    rclpy's executor builds a wait set and a task for each message, which takes a fifth of the image node's time. So
    messages are taken as ``rclpy.wait_for_message`` takes them, and the executor is called for services alone.
    """
    executor, context = SingleThreadedExecutor(), nodes[0].context
    for node in nodes:
        executor.add_node(node)
    timers = [timer for node in nodes for timer in node.timers]
    services = [service.handle for node in nodes for service in node.services]
    while not stop.is_set() and rclpy.ok():
        # Only timers and services change these: no message's callback may make or destroy a subscription.
        subscriptions = {each.handle.pointer: each for node in nodes for each in node.subscriptions}
        waiting = _rclpy.WaitSet(len(subscriptions), 0, len(timers), 0, len(services), 0, context.handle)
        while not stop.is_set():
            waiting.clear_entities()
            for subscription in subscriptions.values():
                waiting.add_subscription(subscription.handle)
            for timer in timers:
                waiting.add_timer(timer.handle)
            for service in services:
                waiting.add_service(service)
            waiting.wait(_SIGNAL_WAIT_NS)
            ready = waiting.get_ready_entities('subscription')
            for pointer, subscription in subscriptions.items():
                if pointer in ready and (
                    taken := subscription.handle.take_message(subscription.msg_type, subscription.raw)
                ):
                    subscription.callback(taken[0])
            due, asked = waiting.get_ready_entities('timer'), waiting.get_ready_entities('service')
            for timer in timers if due else ():
                if timer.handle.pointer in due:
                    timer.handle.call_timer()
                    timer.callback()
            if asked:
                executor.spin_once(timeout_sec=0)
            if due or asked:
                break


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
    _keep_freed_frames()
    logging = [] if _can_log() else ['--ros-args', '--disable-external-lib-logs']
    try:
        # rclpy's own handlers would end the context before the nodes could say that their faces are gone.
        rclpy.init(args=[*map(with_float_lists, sys.argv), *logging], signal_handler_options=SignalHandlerOptions.NO)
        prepare([job for make in makers for job in getattr(make, 'WARM_UPS', ())], get_logger('face_rw').info)
        nodes = [make() for make in makers]
        ours = [node for node in nodes if isinstance(node, FaceNode)]
        for node in ours:
            node.configure(node.settings)
    except (ValueError, OSError, RuntimeError, ParameterException) as error:
        sys.exit(f'Cannot start: {error}')
    running.set()
    for node in ours:
        node.start()
    _serve(nodes, stop)
    for node in ours if rclpy.ok() else ():
        node.forget()
    for each in nodes:
        each.destroy_node()
    rclpy.try_shutdown()
