"""Starts a camera's driver, the three nodes and RViz. What to start is decided in ``decisions.py``.

``ros2 launch face_rw face_rw.launch.py -s`` lists the arguments.
"""

from __future__ import annotations

import os
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetEnvironmentVariable,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node, PushRosNamespace
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription

decisions = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name('decisions.py'))))


def _as_given(parameters: dict[str, Any]) -> dict[str, Any]:
    """Keep launch_ros from reading text as YAML, in which the id letter ``n`` is false."""
    return {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in parameters.items()
    }


def _start(what: Any) -> Action:
    if isinstance(what, decisions.Include):
        source = PythonLaunchDescriptionSource(str(what.file))
        return IncludeLaunchDescription(source, launch_arguments=what.arguments.items())
    return Node(
        package=what.package,
        executable=what.executable,
        namespace=what.namespace,
        arguments=what.arguments,
        parameters=[_as_given(each) if isinstance(each, dict) else each for each in what.parameters],
        remappings=list(what.remappings.items()),
        output='screen',
    )


def _actions(context: LaunchContext) -> list[Action]:
    plan = decisions.plan(context.launch_configurations, os.environ, get_package_share_directory)
    environment = [SetEnvironmentVariable(name, value) for name, value in plan.environment.items()]
    actions: list[Action] = [*environment]
    # The driver goes first: if its launch file fails, launch exits and leaves running whatever it has started.
    if plan.driver:
        # Drivers have arguments of the same names as ours, such as namespace and params_file.
        # Keeping ours from them resets the environment too, so the profile is set again.
        driver = [*environment, PushRosNamespace(plan.pushed_namespace), _start(plan.driver)]
        actions.append(GroupAction(driver, forwarding=False))
    return [*actions, *map(_start, plan.programs)]


def generate_launch_description() -> LaunchDescription:
    """Return the launch description."""
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in decisions.ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])
