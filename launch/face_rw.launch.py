"""Starts a camera's driver, the three nodes and RViz.

``ros2 launch face_rw face_rw.launch.py -s`` lists the arguments.
"""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import NamedTuple

import yaml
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


class Camera(NamedTuple):
    """A driver: its package, its executable or launch file, its optical frame, and its default topics."""

    package: str
    program: str
    frame: str
    image: str
    depth: str = ''
    arguments: str = ''


CAMERAS = {
    'usb_cam': Camera('usb_cam', 'usb_cam_node_exe', 'default_cam', '/image_raw'),
    'v4l2': Camera('v4l2_camera', 'v4l2_camera_node', 'camera', '/image_raw'),
    'realsense': Camera(
        'realsense2_camera',
        'rs_launch.py',
        'camera_color_optical_frame',
        '/camera/camera/color/image_raw',
        '/camera/camera/depth/image_rect_raw',
    ),
    'orbbec': Camera(
        'orbbec_camera',
        'gemini_330_series.launch.py',
        'camera_color_optical_frame',
        '/camera/color/image_raw',
        '/camera/depth/image_raw',
    ),
    'oak': Camera(
        'depthai_ros_driver',
        'camera.launch.py',
        'oak_rgb_camera_optical_frame',
        '/oak/rgb/image_raw',
        '/oak/stereo/image_raw',
    ),
    'zed': Camera(
        'zed_wrapper',
        'zed_camera.launch.py',
        'zed_left_camera_frame_optical',
        '/zed/zed_node/rgb/color/rect/image',
        '/zed/zed_node/depth/depth_registered',
        'camera_model:=zed2i',
    ),
}
_NO_DRIVER = Camera('', '', 'camera_optical_frame', '')
_CONFIG = Path(get_package_share_directory('face_rw')) / 'config'
_ARGUMENTS = {
    'camera': ('', f'The driver: {", ".join(CAMERAS)}. Empty: the topics given below, or else `source`.'),
    'source': ('/dev/video0', 'A webcam or a clip to play, where no camera and no topic is given.'),
    'start_driver': ('true', 'false for a driver that already runs.'),
    'driver_args': ('', "The driver's own parameters or launch arguments, as 'name:=value name:=value'."),
    'driver_launch': ('', "Another of the driver package's launch files, for another model."),
    'camera_namespace': ('', 'A namespace for the driver and its topics, to run two alike.'),
    'image': ('', 'The image topic.'),
    'camera_info': ('', 'Default: camera_info beside the image topic.'),
    'depth': ('', "The depth image topic; 'none' leaves the depth node out."),
    'depth_camera_info': ('', 'Default: camera_info beside the depth topic.'),
    'points': ('', 'A cloud topic, in place of a depth image.'),
    'namespace': ('face_rw', 'The namespace of the nodes and their outputs.'),
    'id_prefix': ('', "The letter that starts this camera's face ids. Default: one made from the namespace."),
    'params_file': (str(_CONFIG / 'face_rw.yaml'), "The nodes' parameters."),
    'use_sim_time': ('false', 'true for a bag or a simulator.'),
    'rviz': ('false', 'true to start RViz.'),
    'frame': ('', "RViz's fixed frame. Default: the camera's optical frame."),
}


def _is_true(given: dict[str, str], name: str) -> bool:
    if given[name].lower() not in ('true', 'false', '1', '0'):
        raise ValueError(f'{name} must be true or false, not {given[name]!r}')
    return given[name].lower() in ('true', '1')


def _profile() -> list[Action]:
    """Give Fast DDS room for whole frames, unless the user has a profile of their own."""
    names = 'FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'
    if any(map(os.environ.get, names)) or any(
        Path(f'DEFAULT_{dds}_PROFILES.xml').exists() for dds in ('FASTRTPS', 'FASTDDS')
    ):
        return []
    # The usual profile's network transport would undo a wish to stay on this machine.
    local = os.environ.get('ROS_LOCALHOST_ONLY') == '1' or os.environ.get('ROS_AUTOMATIC_DISCOVERY_RANGE') in (
        'LOCALHOST',
        'OFF',
    )
    return [
        SetEnvironmentVariable(name, str(_CONFIG / ('fastdds_local.xml' if local else 'fastdds.xml'))) for name in names
    ]


def _driver(camera: Camera, given: dict[str, str]) -> Action:
    pairs = [word.partition(':=') for word in shlex.split(f'{camera.arguments} {given["driver_args"]}')]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError(f"driver_args must be like 'name:=value name:=value', not {given['driver_args']!r}")
    arguments = {name: value for name, _, value in pairs}
    if camera.program.endswith('.py'):
        file = Path(get_package_share_directory(camera.package)) / 'launch' / (given['driver_launch'] or camera.program)
        start = IncludeLaunchDescription(PythonLaunchDescriptionSource(str(file)), launch_arguments=arguments.items())
    else:
        start = Node(
            package=camera.package,
            executable=camera.program,
            output='screen',
            parameters=[{name: yaml.safe_load(value) for name, value in arguments.items()}],
        )
    # Drivers have arguments of the same names as ours, such as namespace and params_file.
    # Keeping ours from them resets the environment too, so the profile is set again.
    return GroupAction([*_profile(), PushRosNamespace(given['camera_namespace'] or '/'), start], forwarding=False)


def _inputs(camera: Camera, given: dict[str, str]) -> dict[str, str]:
    """Return the absolute topic of each input that is in use."""
    prefix = f'/{given["camera_namespace"].strip("/")}'.rstrip('/')
    topics = {
        'image': given['image'] or (camera.image and prefix + camera.image),
        'points': given['points'],
        'depth': given['depth'] or ('' if given['points'] else camera.depth and prefix + camera.depth),
    }
    topics = {name: '/' + topic.lstrip('/') for name, topic in topics.items() if topic not in ('', 'none')}
    for name, info in (('image', 'camera_info'), ('depth', 'depth_camera_info')):
        if name in topics:
            beside = topics[name].removesuffix('/compressed').removesuffix('/compressedDepth').rpartition('/')[0]
            topics[info] = '/' + (given[info] or f'{beside}/camera_info').lstrip('/')
    return topics


def _actions(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in _ARGUMENTS}
    if given['camera'] not in ('', *CAMERAS):
        raise ValueError(f'camera must be one of {", ".join(CAMERAS)}, not {given["camera"]!r}')
    if not Path(given['params_file']).is_file():
        raise ValueError(f'there is no params_file {given["params_file"]}')
    camera = CAMERAS.get(given['camera'], _NO_DRIVER)
    topics, actions = _inputs(camera, given), _profile()
    shared = {'use_sim_time': _is_true(given, 'use_sim_time')}
    if given['id_prefix']:
        shared['id_prefix'] = ParameterValue(given['id_prefix'], value_type=str)

    def node(executable: str, **parameters: object) -> Node:
        return Node(
            package='face_rw',
            executable=executable,
            namespace=given['namespace'],
            output='screen',
            parameters=[given['params_file'], {**shared, **parameters}],
            remappings=list(topics.items()),
        )

    if given['camera'] and _is_true(given, 'start_driver'):
        actions.append(_driver(camera, given))
    if not topics:
        actions.append(node('video_source', source=ParameterValue(os.path.expanduser(given['source']), value_type=str)))
    if 'image' in topics or not topics:
        actions += [node('image_landmarks'), node('shape_features')]
    if 'depth' in topics or 'points' in topics:
        actions.append(node('depth_landmarks'))
    if _is_true(given, 'rviz'):
        # The layout's topics are relative, so they follow the namespace.
        actions.append(
            Node(
                package='rviz2',
                executable='rviz2',
                namespace=given['namespace'],
                parameters=[{'use_sim_time': shared['use_sim_time']}],
                arguments=['-d', str(_CONFIG / 'face_rw.rviz'), '-f', given['frame'] or camera.frame],
            )
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    """Return the launch description."""
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in _ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])
