"""Runs nodes on rclpy's executor, so that one node's error ends none of them."""

from __future__ import annotations

import time

from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node

# Seconds after an error, so that one which repeats cannot fill a core.
_PAUSE = 0.1


class Spinner:
    """Handles some nodes' messages, timers and services on one thread. In each turn, all that is ready is handled."""

    def __init__(self, nodes: list[Node]) -> None:
        self._context = nodes[0].context
        self._executor = SingleThreadedExecutor(context=self._context)
        self._stopped = False
        for node in nodes:
            self._executor.add_node(node)

    def spin(self) -> None:
        """Spin until ``stop``. Python handles a signal only between two waits, so the main thread needs a timer."""
        while not self._stopped and self._context.ok():
            try:
                self._executor.spin_once()
            except Exception as error:  # noqa: BLE001 - a robot's nodes must outlive any one callback
                get_logger('face_rw').error(f'{type(error).__name__}: {error}', throttle_duration_sec=5)
                time.sleep(_PAUSE)

    def stop(self) -> None:
        """Make ``spin`` return. Any thread may call this."""
        self._stopped = True
        self._executor.wake()
