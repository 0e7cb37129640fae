"""What the three nodes share: parameters, pausing, errors that stop nothing, diagnostics, and a clean exit."""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import SetBool

from face_rw.io.image_messages import seconds
from face_rw.ros.health import Health
from face_rw.ros.inputs import Input

_WARN_EVERY = 5.0
LOST_FRAMES_CURE = (
    "Fast DDS's default shared memory drops large best-effort messages: start the camera's driver with "
    "FASTRTPS_DEFAULT_PROFILES_FILE set to face_rw's config/fastdds.xml, or make it publish reliably"
)


class FaceNode(Node):
    """A node that turns each message of its sources into outputs."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings: dict[str, Any] = {}
        self.health = Health()
        #: The inputs that bring frames, and all the inputs.
        self.sources: list[Input] = []
        self.inputs: list[Input] = []
        self.enabled = True
        self._said: dict[str, float] = {}
        self._infos = self._messages = 0
        self._diagnostics = self.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self.create_service(SetBool, '~/enable', self._enable)
        # Simulated time may stand still, and these must not.
        self.steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._watch = self.create_timer(0.2, self.watch, clock=self.steady)
        self.create_timer(1.0, self._report, clock=self.steady)

    def setting(
        self,
        name: str,
        default: Any,
        description: str,
        low: float | None = None,
        high: float | None = None,
        fixed: bool = False,
    ) -> None:
        """Declare a parameter, and keep its value in ``settings``. A ``fixed`` one may come as any type."""
        descriptor = ParameterDescriptor(description=description, read_only=fixed, dynamic_typing=fixed)
        if low is not None and high is not None:
            if isinstance(default, int):
                descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
            else:
                descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
        self.settings[name] = self.declare_parameter(name, default, descriptor).value

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings, or raise ValueError and change nothing."""
        raise NotImplementedError

    def forget(self) -> None:
        """Drop every face, and tell those who listen that they are gone."""
        raise NotImplementedError

    def _change(self, parameters: list[Any]) -> SetParametersResult:
        settings = {**self.settings, **{p.name: p.value for p in parameters if p.name in self.settings}}
        try:
            if any(
                value is None or (isinstance(value, float) and not math.isfinite(value)) for value in settings.values()
            ):
                raise ValueError('a parameter needs a value, and a finite one')
            self.configure(settings)
        except (ValueError, OSError) as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def start(self, warm_up: Callable[[], object]) -> None:
        """Compile the kernels, then begin to listen."""
        self.configure(self.settings)
        self.add_on_set_parameters_callback(self._change)
        notice = threading.Timer(
            2.0, lambda: self.get_logger().info('Compiling kernels. This takes up to 30 s, on the first start only.')
        )
        notice.daemon = True
        notice.start()
        warm_up()
        notice.cancel()
        self.health = Health()
        self.watch()
        self.get_logger().info(f'Ready, listening on {" and ".join(source.topic for source in self.sources)}')

    def listen(
        self, topic: str, kinds: list[type], callback: Callable[[Any], None], source: bool = False, **options: Any
    ) -> Input:
        """Add an input. An error in its callback is logged, and the next message is handled as usual."""

        def handle(message: Any) -> None:
            if source:
                self.health.last_message = time.monotonic()
                self._messages += 1
            self._infos += type(message).__name__ == 'CameraInfo'
            self.guarded(added.topic, callback, message)

        added = Input(self, topic, kinds, handle, **options)
        self.inputs.append(added)
        if source:
            self.sources.append(added)
        return added

    def guarded(self, topic: str, callback: Callable[..., None], *arguments: Any) -> None:
        """Call back, and report what goes wrong as a fault of a message on the topic."""
        try:
            callback(*arguments)
        except Exception as error:  # noqa: BLE001 - a robot's node must outlive any one message
            self.refuse(topic, str(error) if type(error) is ValueError else f'{type(error).__name__}: {error}')

    def refuse(self, topic: str, cause: str) -> None:
        """Count and log a message that cannot be used; each kind of cause is logged once in a while."""
        self.health.fail(cause[:500])
        if self.due(topic + ''.join(filter(str.isalpha, cause))[:20]):
            self.get_logger().error(f'Skipped a message on {topic}: {cause[:500]}')

    def due(self, subject: str, every: float = _WARN_EVERY) -> bool:
        """Return whether it is time to speak of a subject again."""
        now = time.monotonic()
        if subject in self._said and now - self._said[subject] < every:
            return False
        if len(self._said) > 200:
            self._said.clear()
        self._said[subject] = now
        return True

    def done(self, header: Any, started: float, faces: int) -> None:
        """Count a frame whose work began at ``time.perf_counter()`` = ``started``."""
        stamp = seconds(header)
        self.health.record(
            stamp, self.get_clock().now().nanoseconds * 1e-9 - stamp, time.perf_counter() - started, faces
        )

    def watch(self) -> None:
        """Follow the publishers, and say why nothing arrives."""
        for each in self.inputs:
            each.connect()
        lossy = any(source.published and source.best_effort for source in self.sources)
        if self._infos >= 45:
            # camera_info is small, so it arrives even when its images do not.
            if lossy and self._messages < 0.7 * self._infos and self.due('lost'):
                self.get_logger().warning(
                    f'Only {self._messages} of the last {self._infos} frames arrived. {LOST_FRAMES_CURE}.'
                )
            self._infos = self._messages = 0
        silence = time.monotonic() - self.health.last_message
        if silence > 3 and self.due('silence'):
            self.forget()
            kinds = {kind for source in self.sources for kind in source.kinds}
            own = {publisher.topic_name for publisher in self.publishers}
            others = [
                name
                for name, types in self.get_topic_names_and_types()
                if kinds & set(types) and name not in own and self.count_publishers(name)
            ]
            self.get_logger().warning(
                f'No message on {" or ".join(source.topic for source in self.sources)} for {silence:.0f} s. '
                f'Topics of that type with a publisher: {", ".join(others) or "none"}. '
                f'{(LOST_FRAMES_CURE + ".") * lossy}'
            )

    def _report(self) -> None:
        report = DiagnosticArray(status=[self.health.status(self.get_fully_qualified_name(), self.enabled)])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if request.data and not self.enabled:
            self.health.last_message = time.monotonic()
            self._watch.reset()
            self.watch()
        elif not request.data:
            self._watch.cancel()
            for each in self.inputs:
                each.disconnect()
            self.forget()
        self.enabled = request.data
        response.success, response.message = True, 'running' if self.enabled else 'paused'
        return response


def wanted(publisher: Any) -> bool:
    """Return whether anyone subscribes to a publisher."""
    return bool(publisher.get_subscription_count())


def _can_log() -> bool:
    folder = Path(
        os.environ.get('ROS_LOG_DIR')
        or os.environ.get('ROS_HOME')
        or Path(os.environ.get('HOME', '/dev/null')) / '.ros'
    ).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def spin(make: Callable[[], Node]) -> None:
    """Run a node until SIGINT or SIGTERM."""
    # rclpy's own handlers would end the context before the node could say that its faces are gone.
    rclpy.init(
        args=sys.argv + ([] if _can_log() else ['--ros-args', '--disable-external-lib-logs']),
        signal_handler_options=SignalHandlerOptions.NO,
    )
    cv2.setNumThreads(1)
    executor, stop = SingleThreadedExecutor(), threading.Event()

    def end(*_: object) -> None:
        stop.set()
        if not executor.get_nodes():
            # Still compiling: there is nothing to tidy, and LLVM's callbacks would swallow an exception.
            os._exit(0)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    try:
        node = make()
    except (ValueError, OSError, ParameterException) as error:
        sys.exit(f'Cannot start: {error}')
    executor.add_node(node)
    while not stop.is_set() and rclpy.ok():
        executor.spin_once(timeout_sec=0.5)
    if isinstance(node, FaceNode) and rclpy.ok():
        node.forget()
    node.destroy_node()
    rclpy.try_shutdown()
