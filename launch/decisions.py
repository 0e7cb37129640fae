"""What the launch file starts, decided by plain functions that need neither ``launch`` nor a ROS.

It does not import ``face_rw``: that loads numba, which the Python of ``ros2 launch`` may lack.
"""

from __future__ import annotations

import importlib.util
import os
import runpy
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

Strings = Mapping[str, str]
#: Returns a package's share folder, or raises LookupError.
FindShare = Callable[[str], str]

#: The status with which one of our processes says that its parameters or topics are wrong.
CANNOT_START = 2
#: Seconds between the end of a process and its restart.
RESTART_DELAY = 2.0
# A process that ends this often within this many seconds is not restarted again.
_MAX_ENDS = 5
_ENDS_WINDOW = 120.0


class Camera(NamedTuple):
    """A camera's driver. In its templates, ``{name}`` stands for the driver's argument of that name."""

    packages: tuple[str, ...]  #: the first that is installed is used
    image: str  #: the topic, under ``root``
    depth: str = ''
    executable: str = ''  #: for a driver that is one node
    launch_files: tuple[str, ...] = ()  #: for any other; the first that is installed is used
    root: str = ''  #: a template for the namespace of its topics
    defaults: Strings = {}  #: the driver's own defaults for the arguments in the templates
    arguments: Strings = {}  #: what we change of its defaults
    remappings: Strings = {}  #: templates
    #: For a driver that takes its namespace as an argument: that argument, and a template for its value in which
    #: ``{ours}`` is our ``camera_namespace``. Any other driver has the namespace pushed onto it.
    namespace_argument: str = ''
    namespace_value: str = ''
    namespaced_root: str = ''  #: replaces ``root`` where that argument is given


CAMERAS = {
    'usb_cam': Camera(('usb_cam',), image='image_raw', executable='usb_cam_node_exe'),
    'v4l2': Camera(('v4l2_camera',), image='image_raw', executable='v4l2_camera_node'),
    'realsense': Camera(
        ('realsense2_camera',),
        image='color/image_raw',
        depth='depth/image_rect_raw',
        launch_files=('rs_launch.py',),
        root='{camera_namespace}/{camera_name}',
        defaults={'camera_namespace': 'camera', 'camera_name': 'camera'},
        # It warns of every launch configuration that it does not know, and a pushed namespace is one.
        namespace_argument='camera_namespace',
        namespace_value='/{ours}/{camera_namespace}',
    ),
    'orbbec': Camera(
        ('orbbec_camera',),
        image='color/image_raw',
        depth='depth/image_raw',
        launch_files=('gemini_330_series.launch.py',),
        root='{camera_name}',
        defaults={'camera_name': 'camera'},
    ),
    'oak': Camera(
        # Humble and Jazzy have depthai-ros 2 under the first name and 3 under the second. Kilted has 3 under the first.
        ('depthai_ros_driver', 'depthai_ros_driver_v3'),
        image='rgb/image_raw',
        depth='stereo/image_raw',
        launch_files=('driver.launch.py', 'camera.launch.py'),  # of depthai-ros 3 and 2
        root='{namespace}/{name}',
        defaults={'namespace': '', 'name': 'oak'},
        # It would publish the camera's model in place of the robot's.
        remappings={'robot_description': '{name}/robot_description'},
        # It spells out its container's full name, which a pushed namespace would make wrong. So does ZED.
        namespace_argument='namespace',
        namespace_value='/{ours}',
    ),
    'zed': Camera(
        ('zed_wrapper',),
        image='rgb/color/rect/image',
        depth='depth/depth_registered',
        launch_files=('zed_camera.launch.py',),
        root='{camera_name}/{node_name}',
        defaults={'camera_name': 'zed', 'node_name': 'zed_node'},
        # It would publish map -> odom and odom -> camera, against the robot's own localisation.
        arguments={'camera_model': 'zed2i', 'publish_tf': 'false', 'publish_map_tf': 'false'},
        namespace_argument='namespace',
        namespace_value='{ours}',
        namespaced_root='{namespace}/{camera_name}',
    ),
}


class Argument(NamedTuple):
    """A launch argument."""

    default: str
    description: str


ARGUMENTS = {
    'camera': Argument('', f'The driver: {", ".join(CAMERAS)}. Empty: the topics given below, or else `source`.'),
    'source': Argument('/dev/video0', 'A webcam or a clip to play, where no camera and no topic is given.'),
    'start_driver': Argument('true', 'false for a driver that already runs.'),
    'driver_args': Argument('', "The driver's own parameters or launch arguments, as 'name:=value name:=value'."),
    'driver_launch': Argument('', "Another of the driver package's launch files, for another model."),
    'camera_namespace': Argument('', 'A namespace for the driver and its topics, to run two alike.'),
    'image': Argument('', "The image topic; 'none' leaves the image and shape nodes out."),
    'camera_info': Argument('', 'Default: camera_info beside the image topic.'),
    'depth': Argument('', "The depth image topic; 'none' leaves the depth node out."),
    'depth_camera_info': Argument('', 'Default: camera_info beside the depth topic.'),
    'points': Argument('', 'A cloud topic, in place of a depth image.'),
    'namespace': Argument('face_rw', 'The namespace of the nodes and their outputs.'),
    'id_prefix': Argument('', "The letter that starts this camera's face ids. Default: one made from the namespace."),
    'quality': Argument('', "fast, or exact to read each frame as a still is read. Default: the params_file's."),
    'params_file': Argument('', "The nodes' parameters. Default: the package's config/face_rw.yaml."),
    'one_process': Argument('true', 'false gives each node a process, and so a core, of its own.'),
    'use_sim_time': Argument('false', 'true for a bag or a simulator.'),
    'rviz': Argument('false', 'true to start RViz.'),
}


class Program(NamedTuple):
    """An executable that runs ROS nodes."""

    package: str
    executable: str
    arguments: list[str]
    parameters: list[Any]  #: paths of files, and dicts
    remappings: dict[str, str]
    namespace: str | None
    restart: bool = True


class Include(NamedTuple):
    """Another package's launch file."""

    file: Path
    arguments: dict[str, str]
    remappings: dict[str, str]


class Plan(NamedTuple):
    """All that a launch does."""

    environment: dict[str, str]
    advice: str  #: for the log, or ''
    driver: Program | Include | None
    pushed_namespace: str  #: for the driver, or ''
    programs: list[Program]


class Restarts:
    """Decides whether a program that has ended may start again."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._ends: list[float] = []

    def check(self, status: int, now: float) -> None:
        """Count an end with an exit status, at a time in seconds. Raise RuntimeError if the launch should give up."""
        name = self._program.executable
        if self._program.package == 'face_rw' and status == CANNOT_START:
            raise RuntimeError(f'{name} cannot start. Its log, above, says why.')
        self._ends = [end for end in self._ends if now - end < _ENDS_WINDOW]
        self._ends.append(now)
        if len(self._ends) >= _MAX_ENDS:
            raise RuntimeError(f'{name} has ended {_MAX_ENDS} times in {_ENDS_WINDOW:.0f} s, so it is not restarted.')


def _middleware() -> dict[str, Any]:
    """Return the names in ``face_rw.ros.middleware``, without importing the package around it."""
    package = importlib.util.find_spec('face_rw')
    if package is None or package.origin is None:
        raise ValueError('Python cannot find face_rw: source the workspace in which it was built')
    return runpy.run_path(str(Path(package.origin).parent / 'ros' / 'middleware.py'))


def _is_true(given: Strings, name: str) -> bool:
    if given[name].lower() not in ('true', 'false', '1', '0'):
        raise ValueError(f'{name} must be true or false, not {given[name]!r}')
    return given[name].lower() in ('true', '1')


def _absolute(*names: str) -> str:
    return '/' + '/'.join(filter(None, '/'.join(names).split('/')))


def _installed(find_share: FindShare, *packages: str) -> list[Path]:
    """Return the share folders of those of the packages that are installed, or raise ValueError if none is.

    A launch that found a package missing later would leave its first nodes running.
    """
    folders = []
    for package in packages:
        try:
            folders.append(Path(find_share(package)))
        except LookupError:
            continue
    if not folders:
        raise ValueError(f'the package {" or ".join(packages)} is not installed, or its workspace is not sourced')
    return folders


def driver_arguments(camera: Camera, given: Strings) -> dict[str, str]:
    """Return the driver's own parameters or launch arguments."""
    arguments = dict(camera.arguments)
    for word in shlex.split(given['driver_args']):
        name, sign, value = word.partition(':=')
        if not sign:
            raise ValueError(f"driver_args must be like 'name:=value name:=value', not {given['driver_args']!r}")
        arguments[name] = value
    namespace = given['camera_namespace'].strip('/')
    if namespace and camera.namespace_argument:
        values = {**camera.defaults, **arguments, 'ours': namespace}
        arguments[camera.namespace_argument] = camera.namespace_value.format_map(values).replace('//', '/').rstrip('/')
    return arguments


def pushed_namespace(camera: Camera | None, given: Strings) -> str:
    """Return the namespace that is pushed onto the driver, or '' for none."""
    namespace = given['camera_namespace'].strip('/')
    return _absolute(namespace) if namespace and camera and not camera.namespace_argument else ''


def driver(camera: Camera, given: Strings, find_share: FindShare) -> Program | Include:
    """Return what starts a driver."""
    arguments = driver_arguments(camera, given)
    folders = [share / 'launch' for share in _installed(find_share, *camera.packages)]
    if camera.executable:
        parameters = {name: yaml.safe_load(value) for name, value in arguments.items()}
        return Program(camera.packages[0], camera.executable, [], [parameters], remappings={}, namespace=None)
    values = {**camera.defaults, **arguments}
    remappings = {topic: template.format_map(values) for topic, template in camera.remappings.items()}
    names = (given['driver_launch'],) if given['driver_launch'] else camera.launch_files
    for file in (folder / name for folder in folders for name in names):
        if file.is_file():
            return Include(file, arguments, remappings)
    raise ValueError(f'{folders[0]} has no {" or ".join(names)}; name one of its launch files as driver_launch')


def _topics_root(camera: Camera, given: Strings) -> str:
    """Return the namespace of a driver's topics."""
    values = {**camera.defaults, **driver_arguments(camera, given)}
    root = camera.namespaced_root if camera.namespaced_root and values.get(camera.namespace_argument) else camera.root
    return _absolute(pushed_namespace(camera, given), root.format_map(values))


def _info_beside(topic: str) -> str:
    """Return the camera_info topic that lies beside an image topic."""
    image = topic.removesuffix('/compressed').removesuffix('/compressedDepth')
    namespace, _, _ = image.rpartition('/')
    return f'{namespace}/camera_info'


def inputs(camera: Camera | None, given: Strings) -> dict[str, str]:
    """Return the absolute topic of each input that is in use."""
    topics = {name: given[name] for name in ('image', 'depth', 'points')}
    if camera:
        root = _topics_root(camera, given)
        topics['image'] = topics['image'] or _absolute(root, camera.image)
        if camera.depth and not (topics['depth'] or topics['points']):
            topics['depth'] = _absolute(root, camera.depth)
    topics = {name: _absolute(topic) for name, topic in topics.items() if topic not in ('', 'none')}
    for name, info in (('image', 'camera_info'), ('depth', 'depth_camera_info')):
        if name in topics:
            topics[info] = _absolute(given[info] or _info_beside(topics[name]))
    if not topics and (camera or given['image'] == 'none'):
        raise ValueError('no input is left: give image, depth or points')
    return topics


def our_programs(given: Strings, topics: dict[str, str], config: Path) -> list[Program]:
    """Return our own processes for these input topics. With no topics, they read ``source``."""
    params_file = Path(given['params_file'] or config / 'face_rw.yaml').expanduser()
    if not params_file.is_file():
        raise ValueError(f'there is no params_file {params_file}')
    if given['quality'] not in ('', 'fast', 'exact'):
        raise ValueError(f'quality must be fast or exact, not {given["quality"]!r}')
    overrides: dict[str, Any] = {name: given[name] for name in ('id_prefix', 'quality') if given[name]}
    overrides['use_sim_time'] = _is_true(given, 'use_sim_time')

    def program(executable: str, *arguments: str, **own: str) -> Program:
        parameters = [str(params_file), overrides | own]
        return Program('face_rw', executable, [*arguments], parameters, topics, given['namespace'])

    nodes = []
    if 'image' in topics or not topics:
        nodes += ['image_landmarks', 'shape_features']
    if 'depth' in topics or 'points' in topics:
        nodes.append('depth_landmarks')
    programs = [program('face_nodes', *nodes)] if _is_true(given, 'one_process') else [*map(program, nodes)]
    if not topics:
        # Reading a webcam blocks until its next frame, so it shares no process.
        programs.append(program('video_source', source=os.path.expanduser(given['source'])))
    return programs


def view_frame(namespace: str) -> str:
    """Return the upright frame that the nodes of a namespace publish for RViz."""
    return f'{namespace.strip("/") or "face_rw"}_view'


def rviz(given: Strings, outer_namespace: str, config: Path) -> Program:
    """Return RViz. ``outer_namespace`` is the one that an including launch file has pushed, or ''."""
    namespace = given['namespace']
    full_namespace = namespace if namespace.startswith('/') else _absolute(outer_namespace, namespace)
    # The layout's topics are relative, so they follow the namespace. Its fixed frame does not.
    arguments = ['-d', str(config / 'face_rw.rviz'), '-f', view_frame(full_namespace)]
    parameters = {'use_sim_time': _is_true(given, 'use_sim_time')}
    return Program('rviz2', 'rviz2', arguments, [parameters], {}, namespace, restart=False)


def plan(configurations: Strings, environment: Strings, find_share: FindShare) -> Plan:
    """Return what to start for a launch's configurations, which hold its arguments, or raise ValueError."""
    given = {name: configurations.get(name, argument.default) for name, argument in ARGUMENTS.items()}
    if given['camera'] not in ('', *CAMERAS):
        raise ValueError(f'camera must be one of {", ".join(CAMERAS)}, not {given["camera"]!r}')
    camera = CAMERAS.get(given['camera'])
    config = _installed(find_share, 'face_rw')[0] / 'config'
    programs = our_programs(given, inputs(camera, given), config)
    if _is_true(given, 'rviz'):
        _installed(find_share, 'rviz2')
        programs.append(rviz(given, configurations.get('ros_namespace', ''), config))
    middleware = _middleware()
    return Plan(
        environment=middleware['dds_settings'](environment),
        advice=middleware['discovery_advice'](environment.get('RMW_IMPLEMENTATION', '')),
        driver=driver(camera, given, find_share) if camera and _is_true(given, 'start_driver') else None,
        pushed_namespace=pushed_namespace(camera, given),
        programs=programs,
    )
