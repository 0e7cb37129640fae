"""What the launch file starts, decided by plain functions that need neither ``launch`` nor a ROS.

It lies outside the Python package because importing that loads numba, which the Python of ``ros2 launch`` may lack.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

Strings = Mapping[str, str]


class Camera(NamedTuple):
    """A driver. Its topics lie under ``root``, in which ``{name}`` is the driver's argument of that name."""

    package: str
    programs: tuple[str, ...]  #: an executable, or launch files of which the first that is installed is used
    image: str
    depth: str = ''
    root: str = ''
    root_defaults: Strings = {}
    arguments: Strings = {}
    #: For a driver that spells out its container's full name, which a pushed namespace would make wrong: what its
    #: own ``namespace`` argument starts with, and the root that it then uses.
    own_namespace: tuple[str, str] | None = None


CAMERAS = {
    'usb_cam': Camera('usb_cam', ('usb_cam_node_exe',), 'image_raw'),
    'v4l2': Camera('v4l2_camera', ('v4l2_camera_node',), 'image_raw'),
    'realsense': Camera(
        'realsense2_camera',
        ('rs_launch.py',),
        'color/image_raw',
        'depth/image_rect_raw',
        root='{camera_namespace}/{camera_name}',
        root_defaults={'camera_namespace': 'camera', 'camera_name': 'camera'},
    ),
    'orbbec': Camera(
        'orbbec_camera',
        ('gemini_330_series.launch.py',),
        'color/image_raw',
        'depth/image_raw',
        root='{camera_name}',
        root_defaults={'camera_name': 'camera'},
    ),
    'oak': Camera(
        'depthai_ros_driver',
        ('driver.launch.py', 'camera.launch.py'),  # depthai-ros 3 and 2
        'rgb/image_raw',
        'stereo/image_raw',
        root='{name}',
        root_defaults={'name': 'oak'},
        own_namespace=('/', '{namespace}/{name}'),
    ),
    'zed': Camera(
        'zed_wrapper',
        ('zed_camera.launch.py',),
        'rgb/color/rect/image',
        'depth/depth_registered',
        root='{camera_name}/{node_name}',
        root_defaults={'camera_name': 'zed', 'node_name': 'zed_node'},
        arguments={'camera_model': 'zed2i'},
        own_namespace=('', '{namespace}/{camera_name}'),
    ),
}
#: Each launch argument's default and description.
ARGUMENTS = {
    'camera': ('', f'The driver: {", ".join(CAMERAS)}. Empty: the topics given below, or else `source`.'),
    'source': ('/dev/video0', 'A webcam or a clip to play, where no camera and no topic is given.'),
    'start_driver': ('true', 'false for a driver that already runs.'),
    'driver_args': ('', "The driver's own parameters or launch arguments, as 'name:=value name:=value'."),
    'driver_launch': ('', "Another of the driver package's launch files, for another model."),
    'camera_namespace': ('', 'A namespace for the driver and its topics, to run two alike.'),
    'image': ('', "The image topic; 'none' leaves the image and shape nodes out."),
    'camera_info': ('', 'Default: camera_info beside the image topic.'),
    'depth': ('', "The depth image topic; 'none' leaves the depth node out."),
    'depth_camera_info': ('', 'Default: camera_info beside the depth topic.'),
    'points': ('', 'A cloud topic, in place of a depth image.'),
    'namespace': ('face_rw', 'The namespace of the nodes and their outputs.'),
    'id_prefix': ('', "The letter that starts this camera's face ids. Default: one made from the namespace."),
    'params_file': ('', "The nodes' parameters. Default: the package's config/face_rw.yaml."),
    'one_process': ('true', 'false gives each node a process, and so a core, of its own.'),
    'use_sim_time': ('false', 'true for a bag or a simulator.'),
    'rviz': ('false', 'true to start RViz.'),
}


class Program(NamedTuple):
    """An executable that runs ROS nodes."""

    package: str
    executable: str
    arguments: list[str]
    parameters: list[Any]  #: paths of files, and dicts
    remappings: dict[str, str]
    namespace: str | None


class Include(NamedTuple):
    """Another package's launch file."""

    file: Path
    arguments: dict[str, str]


class Plan(NamedTuple):
    """All that a launch does."""

    environment: dict[str, str]
    driver: Program | Include | None
    pushed_namespace: str  #: round the driver
    programs: list[Program]


def _is_true(given: Strings, name: str) -> bool:
    if given[name].lower() not in ('true', 'false', '1', '0'):
        raise ValueError(f'{name} must be true or false, not {given[name]!r}')
    return given[name].lower() in ('true', '1')


def _absolute(*names: str) -> str:
    return '/' + '/'.join(filter(None, '/'.join(names).split('/')))


def _installed(package: str, share: Callable[[str], str]) -> Path:
    """Return a package's share folder. A launch that found it missing later would leave its first nodes running."""
    try:
        return Path(share(package))
    except LookupError as error:
        raise ValueError(f'the package {package} is not installed, or its workspace is not sourced') from error


def stays_on_this_machine(environment: Strings) -> bool:
    """Return whether ROS is limited to localhost by a variable that the sourced distribution obeys."""
    distro = environment.get('ROS_DISTRO')
    by_flag = environment.get('ROS_LOCALHOST_ONLY') == '1' and distro in ('humble', 'iron', 'jazzy')
    by_range = environment.get('ROS_AUTOMATIC_DISCOVERY_RANGE') in ('LOCALHOST', 'OFF') and distro != 'humble'
    return by_flag or by_range


def dds_profile(environment: Strings, config: Path) -> dict[str, str]:
    """Return the variable that gives Fast DDS room for whole frames, unless the user has set up its transports."""
    # Fast DDS 3, from Kilted on, renamed the variable and the file, and warns of the old name.
    dds = 'FASTRTPS' if environment.get('ROS_DISTRO') in ('humble', 'iron', 'jazzy') else 'FASTDDS'
    variable = f'{dds}_DEFAULT_PROFILES_FILE'
    own = variable, 'FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_BUILTIN_TRANSPORTS'
    if any(map(environment.get, own)) or Path(f'DEFAULT_{dds}_PROFILES.xml').exists():
        return {}
    # The usual profile's network transport would undo a wish to stay on this machine. The local one has none, so
    # where ROS does not add its own for localhost, it would cut our nodes off.
    return {variable: str(config / ('fastdds_local.xml' if stays_on_this_machine(environment) else 'fastdds.xml'))}


def driver_arguments(camera: Camera, given: Strings) -> dict[str, str]:
    """Return the driver's own parameters or launch arguments."""
    pairs = [word.partition(':=') for word in shlex.split(given['driver_args'])]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError(f"driver_args must be like 'name:=value name:=value', not {given['driver_args']!r}")
    arguments, namespace = dict(camera.arguments), given['camera_namespace'].strip('/')
    if camera.own_namespace and namespace:
        arguments['namespace'] = camera.own_namespace[0] + namespace
    return arguments | {name: value for name, _, value in pairs}


def pushed_namespace(camera: Camera | None, given: Strings) -> str:
    """Return the namespace that is pushed onto the driver."""
    return '/' if camera is None or camera.own_namespace else _absolute(given['camera_namespace'])


def driver(camera: Camera, given: Strings, share: Callable[[str], str]) -> Program | Include:
    """Return what starts a driver. ``share`` gives a package's share folder."""
    arguments, folder = driver_arguments(camera, given), _installed(camera.package, share) / 'launch'
    if not camera.programs[0].endswith('.py'):
        parameters = {name: yaml.safe_load(value) for name, value in arguments.items()}
        return Program(camera.package, camera.programs[0], [], [parameters], {}, None)
    names = (given['driver_launch'],) if given['driver_launch'] else camera.programs
    for name in names:
        if (folder / name).is_file():
            return Include(folder / name, arguments)
    raise ValueError(f'{folder} has no {" or ".join(names)}; name one of its launch files as driver_launch')


def inputs(camera: Camera | None, given: Strings) -> dict[str, str]:
    """Return the absolute topic of each input that is in use."""
    topics = {name: given[name] for name in ('image', 'depth', 'points')}
    if camera:
        arguments = {**camera.root_defaults, **driver_arguments(camera, given)}
        root = camera.own_namespace[1] if camera.own_namespace and arguments.get('namespace') else camera.root
        root = _absolute(pushed_namespace(camera, given), root.format_map(arguments))
        topics['image'] = topics['image'] or _absolute(root, camera.image)
        if camera.depth and not (topics['depth'] or topics['points']):
            topics['depth'] = _absolute(root, camera.depth)
    topics = {name: _absolute(topic) for name, topic in topics.items() if topic not in ('', 'none')}
    for name, info in (('image', 'camera_info'), ('depth', 'depth_camera_info')):
        if name in topics:
            beside = topics[name].removesuffix('/compressed').removesuffix('/compressedDepth').rpartition('/')[0]
            topics[info] = _absolute(given[info] or f'{beside}/camera_info')
    return topics


def view_frame(namespace: str) -> str:
    """Return the upright frame that the nodes of a namespace publish for RViz."""
    return f'{namespace.strip("/") or "face_rw"}_view'


def programs(given: Strings, topics: dict[str, str], config: Path) -> list[Program]:
    """Return our own processes and RViz, for these input topics."""
    params_file = Path(given['params_file'] or config / 'face_rw.yaml').expanduser()
    if not params_file.is_file():
        raise ValueError(f'there is no params_file {params_file}')
    if not topics and (given['camera'] or given['image'] == 'none'):
        raise ValueError('no input is left: give image, depth or points')
    clock = {'use_sim_time': _is_true(given, 'use_sim_time')}
    shared = clock | ({'id_prefix': given['id_prefix']} if given['id_prefix'] else {})

    def ours(executable: str, *arguments: str, **parameters: str) -> Program:
        return Program(
            'face_rw', executable, [*arguments], [str(params_file), shared | parameters], topics, given['namespace']
        )

    nodes = ['image_landmarks', 'shape_features'] if 'image' in topics or not topics else []
    nodes += ['depth_landmarks'] if 'depth' in topics or 'points' in topics else []
    started = [ours('face_nodes', *nodes)] if _is_true(given, 'one_process') else [ours(node) for node in nodes]
    if not topics:
        # Reading a webcam blocks until its next frame, so it shares no process.
        started.append(ours('video_source', source=os.path.expanduser(given['source'])))
    if _is_true(given, 'rviz'):
        # The layout's topics are relative, so they follow the namespace.
        layout = ['-d', str(config / 'face_rw.rviz'), '-f', view_frame(given['namespace'])]
        started.append(Program('rviz2', 'rviz2', layout, [clock], {}, given['namespace']))
    return started


def plan(arguments: Strings, environment: Strings, share: Callable[[str], str]) -> Plan:
    """Return what to start for some launch arguments, or raise ValueError. ``share`` gives a package's share folder."""
    given = {name: arguments.get(name, default) for name, (default, _) in ARGUMENTS.items()}
    if given['camera'] not in ('', *CAMERAS):
        raise ValueError(f'camera must be one of {", ".join(CAMERAS)}, not {given["camera"]!r}')
    if _is_true(given, 'rviz'):
        _installed('rviz2', share)
    camera, config = CAMERAS.get(given['camera']), _installed('face_rw', share) / 'config'
    return Plan(
        dds_profile(environment, config),
        driver(camera, given, share) if camera and _is_true(given, 'start_driver') else None,
        pushed_namespace(camera, given),
        programs(given, inputs(camera, given), config),
    )
