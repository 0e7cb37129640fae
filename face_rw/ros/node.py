"""What the three nodes share: parameters, inputs, pausing, errors that stop nothing, and diagnostics."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.topic_or_service_is_hidden import topic_or_service_is_hidden
from rclpy.utilities import get_rmw_implementation_identifier
from std_srvs.srv import SetBool

from face_rw.core.face import Face
from face_rw.io.image_messages import seconds
from face_rw.io.topics import is_own_output
from face_rw.pipeline import Pipeline
from face_rw.ros.health import Health
from face_rw.ros.inputs import Input
from face_rw.ros.middleware import discovery_advice, lost_frames_advice
from face_rw.ros.parameters import Setting, declare
from face_rw.tracking.ids import FIRST_DEPTH_ID, first_id

NODES = 'image_landmarks', 'shape_features', 'depth_landmarks'
# Seconds between two looks at the graph.
_WATCH_PERIOD = 0.2
# Once frames have flowed for this many watches, the graph has settled, and is watched only as often as the node
# reports. Each turn of the executor costs about half of what a frame's face does.
_SETTLING_WATCHES = 15
_REPORT_PERIOD = 1.0
_WARN_EVERY = 5.0  # seconds between two log messages on one subject
_WRONG_TOPIC_EVERY = 30.0
_MAX_SUBJECTS = 200
_MAX_CAUSE_LENGTH = 500
# Seconds without input before the faces are dropped and the log says why.
_SILENCE = 3.0
# camera_info is small, so it arrives even when its images do not. Their share is judged after this many.
_INFOS_JUDGED = 45
_MIN_ARRIVING = 0.7


class FaceNode(Node):
    """A node that gives each message of its sources to a ``Pipeline``, and publishes the results.

    Alone, it has a pipeline of its own, and runs only its own stages. Nodes that are joined share one.
    """

    #: The jobs that use all of its kernels, so that they are ready before the first frame.
    WARM_UPS: tuple[Callable[[], None], ...] = ()
    #: Whether it gets a thread to itself beside other nodes, so that neither waits for the other's frames.
    OWN_THREAD = False

    def __init__(self, name: str, settings: dict[str, Setting]) -> None:
        super().__init__(name)
        self._declared = settings
        #: The parameters' values.
        self.settings = declare(self, settings)
        first = first_id(self.get_namespace())
        self.pipeline = Pipeline(first_id=first, first_head_id=FIRST_DEPTH_ID + first)
        self.pipeline.describes = self.pipeline.fuses = False
        #: Whether it shares its pipeline with a node that publishes some of its inputs.
        self.joined = False
        self.health = Health()
        #: The inputs that bring frames, and all the inputs.
        self.sources: list[Input] = []
        self.inputs: list[Input] = []
        self.enabled = True
        #: How many camera_info messages have come since the frames that arrive were last judged by them.
        self.infos = 0
        self._messages = 0
        self._said: dict[str, float] = {}
        self._diagnostics = self.output(DiagnosticArray, '/diagnostics', 10)
        self.create_service(SetBool, '~/enable', self._enable)
        self._flowing_ticks = 0
        self._reported = time.monotonic()
        # Simulated time may stand still, and this must not.
        self._timer = self.create_timer(_WATCH_PERIOD, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def configure(self, settings: dict[str, Any]) -> None:
        """Apply settings, or raise ValueError and change nothing."""
        raise NotImplementedError

    def forget(self) -> None:
        """Drop every face, and tell those who listen that they are gone."""
        raise NotImplementedError

    def join(self, neighbours: list[FaceNode]) -> None:
        """Share the pipeline of another node of this process, if that publishes what this one reads."""

    def unneeded_inputs(self) -> list[Input]:
        """Return the inputs that need no subscription at present."""
        return []

    def comes_from_neighbour(self, own: Input) -> bool:
        """Return whether an input's only publisher is a joined node, so that the pipeline already has its content."""
        return self.joined and self.count_publishers(own.topic) <= 1

    def pause(self) -> None:
        """Stop listening, and drop every face."""
        self.enabled = False
        for each in self.inputs:
            each.disconnect()
        self.forget()

    def start(self) -> None:
        """Begin to listen."""
        self.add_on_set_parameters_callback(self._change)
        self.health = Health()
        self.watch()
        self.get_logger().info(f'Ready, listening on {" and ".join(source.topic for source in self.sources)}')

    def _change(self, parameters: list[Any]) -> SetParametersResult:
        try:
            settings = self.settings | {
                each.name: self._declared[each.name].value_of(each.name, each.value)
                for each in parameters
                if each.name in self._declared
            }
            self.configure(settings)
        except (ValueError, OSError) as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        self._count_flow(False)
        return SetParametersResult(successful=True)

    def output(self, kind: type, topic: str, qos: Any) -> Any:
        """Return a new publisher. It has none of rclpy's event handlers, which the executor would poll each frame."""
        quiet = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(kind, topic, qos, event_callbacks=quiet)

    def listen(
        self,
        topic: str,
        kinds: list[type],
        callback: Callable[[Any], None],
        source: bool = False,
        raw: bool = False,
        **options: Any,
    ) -> Input:
        """Add an input, whose callback gets bytes if ``raw``. An error in it is logged, and the node goes on."""

        def deliver(data: Any) -> None:
            callback(data if raw else added.read(data))

        def handle(data: Any) -> None:
            if source:
                self.health.last_message = time.monotonic()
                self._messages += 1
            self.guarded(added.topic, deliver, data)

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
        cause = cause[:_MAX_CAUSE_LENGTH]
        self.health.fail(cause)
        if self.due(topic + ''.join(filter(str.isalpha, cause))[:20]):
            self.get_logger().error(f'Skipped a message on {topic}: {cause}')

    def refuse_face(self, face: Face, error: ValueError) -> None:
        """Count and log a face that cannot be described."""
        self.refuse(self.sources[0].topic, f'face {face.id}: {error}')

    def due(self, subject: str, every: float = _WARN_EVERY) -> bool:
        """Return whether it is time to speak of a subject again."""
        now = time.monotonic()
        if subject in self._said and now - self._said[subject] < every:
            return False
        if len(self._said) > _MAX_SUBJECTS:
            self._said.clear()
        self._said[subject] = now
        return True

    def done(self, header: Any, started: float, faces: int) -> None:
        """Count a frame whose work began at ``time.perf_counter()`` = ``started``."""
        stamp = seconds(header)
        now = self.get_clock().now().nanoseconds * 1e-9
        self.health.record(stamp, now - stamp, time.perf_counter() - started, faces)

    def watch(self) -> None:
        """Follow the publishers, and say why nothing arrives."""
        unneeded = self.unneeded_inputs()
        for each in self.inputs:
            if each in unneeded:
                each.disconnect()
            else:
                self._connect(each)
        if self.infos >= _INFOS_JUDGED:
            if self._may_lose_frames() and self._messages < _MIN_ARRIVING * self.infos and self.due('lost'):
                self.get_logger().warning(
                    f'Only {self._messages} of the last {self.infos} frames arrived. {self._advice()}'
                )
            self.infos = self._messages = 0
        silence = time.monotonic() - self.health.last_message
        if silence > _SILENCE and self.due('silence'):
            self.forget()
            self.get_logger().warning(
                f'No message on {" or ".join(source.topic for source in self.sources)} for {silence:.0f} s. '
                f'Other topics that could be meant: {", ".join(self._other_inputs()) or "none"}. '
                f'{self._advice()}'
            )

    def _advice(self) -> str:
        """Return what may bring the missing frames under this middleware, or ''."""
        rmw = get_rmw_implementation_identifier()
        if not any(source.published for source in self.sources):
            return discovery_advice(rmw)
        return lost_frames_advice(rmw, os.environ) if self._may_lose_frames() else ''

    def _may_lose_frames(self) -> bool:
        return any(source.published and source.best_effort for source in self.sources)

    def _connect(self, own: Input) -> None:
        """Connect an input. One that cannot be is reported, and costs the others nothing."""
        try:
            own.connect()
        except (ValueError, RuntimeError) as error:
            twice = sum(each.topic == own.topic for each in self.inputs) > 1
            cause = f'it is given for two inputs, and {error}' if twice else str(error)
            if self.due(f'connect {own.topic}', _WRONG_TOPIC_EVERY):
                self.health.fail(cause[:_MAX_CAUSE_LENGTH])
                self.get_logger().error(f'Cannot read {own.topic} as {next(iter(own.kinds))}: {cause}')

    def could_read(self, topic: str, publishers: list[Any]) -> bool:
        """Return whether a topic of a source's type could be that source: here, if it is no output of this package."""
        return not is_own_output(topic) and any(info.node_name not in NODES for info in publishers)

    def _other_inputs(self) -> list[str]:
        kinds = {kind for source in self.sources for kind in source.kinds}
        own = [source.topic for source in self.sources]
        return [
            topic
            for topic, types in self.get_topic_names_and_types()
            if topic not in own
            and not topic_or_service_is_hidden(topic)
            and kinds.intersection(types)
            and self.could_read(topic, self.get_publishers_info_by_topic(topic))
        ]

    def _count_flow(self, flowing: bool) -> None:
        """Slow the timer down once frames have flowed for a while, and speed it up when they stop."""
        was_settled = self._flowing_ticks >= _SETTLING_WATCHES
        self._flowing_ticks = self._flowing_ticks + 1 if flowing else 0
        is_settled = self._flowing_ticks >= _SETTLING_WATCHES
        if is_settled != was_settled:
            self._timer.timer_period_ns = round(1e9 * (_REPORT_PERIOD if is_settled else _WATCH_PERIOD))
            self._timer.reset()

    def _tick(self) -> None:
        now = time.monotonic()
        self._count_flow(now - self.health.last_message < _WATCH_PERIOD)
        if self.enabled:
            self.watch()
        if now - self._reported > _REPORT_PERIOD - _WATCH_PERIOD / 2:
            self._reported = now
            self._report()

    def _report(self) -> None:
        status = self.health.status(self.get_fully_qualified_name(), self.enabled)
        if wanted(self._diagnostics):
            report = DiagnosticArray(status=[status])
            report.header.stamp = self.get_clock().now().to_msg()
            self._diagnostics.publish(report)

    def _enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if not request.data:
            self.pause()
        elif not self.enabled:
            self.enabled = True
            self.health.last_message = time.monotonic()
            self.watch()
        response.success = True
        response.message = 'running' if self.enabled else 'paused'
        return response


def latched(depth: int) -> QoSProfile:
    """Return the QoS of a topic whose last messages a late subscriber gets too."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def wanted(publisher: Any) -> bool:
    """Return whether anyone subscribes to a publisher."""
    return publisher.get_subscription_count() > 0
