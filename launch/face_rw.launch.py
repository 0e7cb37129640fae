"""Starts a camera's driver, the three nodes and RViz. What to start is decided in ``decisions.py``.

``ros2 launch face_rw face_rw.launch.py -s`` lists the arguments.
"""

from __future__ import annotations

import runpy
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
    ResetLaunchConfigurations,
    SetEnvironmentVariable,
)
from launch.events.process import ProcessExited
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node, PushRosNamespace, SetRemap
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription

decisions = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name('decisions.py'))))


def _keep_text(parameters: dict[str, Any]) -> dict[str, Any]:
    """Keep launch_ros from reading text as YAML, in which the id letter ``n`` is false."""
    return {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in parameters.items()
    }


def _node(program: Any) -> Node:
    restarts = decisions.Restarts(program)

    def on_exit(event: ProcessExited, context: LaunchContext) -> None:
        # Only an exception makes `ros2 launch` end with an error status. It stops the other processes first.
        if program.restart and not context.is_shutdown:
            restarts.check(event.returncode, time.monotonic())

    return Node(
        package=program.package,
        executable=program.executable,
        namespace=program.namespace,
        arguments=program.arguments,
        parameters=[_keep_text(each) if isinstance(each, dict) else each for each in program.parameters],
        remappings=list(program.remappings.items()),
        output='screen',
        respawn=program.restart,
        respawn_delay=decisions.RESTART_DELAY,
        on_exit=on_exit,
    )


def _driver(driver: Any, namespace: str) -> Action:
    # Drivers have arguments of the same names as ours, such as namespace and params_file.
    actions: list[Action] = [ResetLaunchConfigurations()]
    if namespace:
        actions.append(PushRosNamespace(namespace))
    if isinstance(driver, decisions.Include):
        actions += [SetRemap(topic, new_topic) for topic, new_topic in driver.remappings.items()]
        source = PythonLaunchDescriptionSource(str(driver.file))
        actions.append(IncludeLaunchDescription(source, launch_arguments=driver.arguments.items()))
    else:
        actions.append(_node(driver))
    return GroupAction(actions)


def _actions(context: LaunchContext) -> list[Action]:
    plan = decisions.plan(context.launch_configurations, context.environment, get_package_share_directory)
    actions: list[Action] = [SetEnvironmentVariable(name, value) for name, value in plan.environment.items()]
    if plan.advice:
        actions.append(LogInfo(msg=plan.advice))
    # The driver goes first: if its launch file fails, launch exits and leaves running whatever it has started.
    if plan.driver:
        actions.append(_driver(plan.driver, plan.pushed_namespace))
    return [*actions, *map(_node, plan.programs)]


def generate_launch_description() -> LaunchDescription:
    """Return the launch description."""
    declared = [
        DeclareLaunchArgument(name, default_value=argument.default, description=argument.description)
        for name, argument in decisions.ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])
