"""What the launch file starts, which is decided without `launch`."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DECISIONS = runpy.run_path(str(ROOT / 'launch' / 'decisions.py'))
OLD, NEW = 'FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'
INSTALLED = 'rs_launch.py', 'gemini_330_series.launch.py', 'camera.launch.py', 'zed_camera.launch.py'


@pytest.fixture
def plan(tmp_path):
    (tmp_path / 'launch').mkdir()
    for name in INSTALLED:
        (tmp_path / 'launch' / name).touch()
    return lambda environment=(), **arguments: DECISIONS['plan'](
        arguments, dict(environment), lambda package: str(ROOT if package == 'face_rw' else tmp_path)
    )


def started(plan):
    return [(program.executable, *program.arguments) for program in plan.programs]


@pytest.mark.parametrize(
    'distro, setting, variable, profile',
    [
        ('humble', {}, OLD, 'fastdds.xml'),
        ('humble', {'ROS_LOCALHOST_ONLY': '1'}, OLD, 'fastdds_local.xml'),
        ('humble', {'ROS_AUTOMATIC_DISCOVERY_RANGE': 'LOCALHOST'}, OLD, 'fastdds.xml'),
        ('humble', {NEW: 'ignored.xml'}, OLD, 'fastdds.xml'),
        ('jazzy', {'ROS_LOCALHOST_ONLY': '1'}, OLD, 'fastdds_local.xml'),
        ('jazzy', {'ROS_AUTOMATIC_DISCOVERY_RANGE': 'OFF'}, OLD, 'fastdds_local.xml'),
        ('jazzy', {'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SUBNET', 'ROS_LOCALHOST_ONLY': '0'}, OLD, 'fastdds.xml'),
        ('kilted', {'ROS_LOCALHOST_ONLY': '1'}, NEW, 'fastdds.xml'),
        ('kilted', {'ROS_AUTOMATIC_DISCOVERY_RANGE': 'LOCALHOST'}, NEW, 'fastdds_local.xml'),
    ],
)
def test_the_profile_follows_what_the_distribution_obeys(plan, distro, setting, variable, profile):
    assert plan({'ROS_DISTRO': distro, **setting}).environment == {variable: str(ROOT / 'config' / profile)}


@pytest.mark.parametrize(
    'distro, own', [('jazzy', OLD), ('kilted', OLD), ('kilted', NEW), ('jazzy', 'FASTDDS_BUILTIN_TRANSPORTS')]
)
def test_the_users_own_transports_are_left_alone(plan, distro, own):
    assert plan({'ROS_DISTRO': distro, own: 'mine'}).environment == {}


def test_oak_starts_from_whichever_file_is_installed(plan, tmp_path):
    assert plan(camera='oak').driver.file.name == 'camera.launch.py'
    (tmp_path / 'launch' / 'camera.launch.py').rename(tmp_path / 'launch' / 'driver.launch.py')
    assert plan(camera='oak').driver.file.name == 'driver.launch.py'


@pytest.mark.parametrize(
    'camera, more, pushed, own, image',
    [
        ('usb_cam', {}, '/', None, '/image_raw'),
        ('v4l2', {'camera_namespace': 'front'}, '/front', None, '/front/image_raw'),
        ('realsense', {}, '/', None, '/camera/camera/color/image_raw'),
        (
            'realsense',
            {'camera_namespace': 'a', 'driver_args': 'camera_name:=b'},
            '/a',
            None,
            '/a/camera/b/color/image_raw',
        ),
        ('orbbec', {'camera_namespace': '/front/'}, '/front', None, '/front/camera/color/image_raw'),
        ('oak', {}, '/', None, '/oak/rgb/image_raw'),
        ('oak', {'camera_namespace': 'front'}, '/', '/front', '/front/oak/rgb/image_raw'),
        ('zed', {}, '/', None, '/zed/zed_node/rgb/color/rect/image'),
        ('zed', {'camera_namespace': '/front'}, '/', 'front', '/front/zed/rgb/color/rect/image'),
    ],
)
def test_a_driver_gets_its_namespace_in_its_own_way(plan, camera, more, pushed, own, image):
    planned = plan(camera=camera, **more)
    topics = planned.programs[0].remappings
    assert (planned.pushed_namespace, dict(planned.driver.arguments).get('namespace')) == (pushed, own)
    assert (topics['image'], topics['camera_info']) == (image, image.rpartition('/')[0] + '/camera_info')


def test_the_nodes_follow_the_inputs(plan):
    colour = 'image_landmarks', 'shape_features'
    assert started(plan()) == [('face_nodes', *colour), ('video_source',)]
    assert started(plan(camera='realsense')) == [('face_nodes', *colour, 'depth_landmarks')]
    assert started(plan(camera='zed', depth='none', one_process='false')) == [(name,) for name in colour]
    cloud = plan(camera='zed', image='none', points='cloud', start_driver='false')
    assert started(cloud) == [('face_nodes', 'depth_landmarks')] and cloud.driver is None
    assert cloud.programs[0].remappings == {'points': '/cloud'}
    assert plan(image='/a/b/compressed').programs[0].remappings['camera_info'] == '/a/camera_info'


def test_rviz_looks_from_the_namespaces_view_frame(plan):
    rviz = plan(rviz='true', namespace='/left/eye', frame='wrong').programs[-1]
    assert (rviz.executable, rviz.arguments[-2:]) == ('rviz2', ['-f', 'left/eye_view'])


@pytest.mark.parametrize(
    'arguments, cause',
    [
        ({'camera': 'kinect'}, 'camera must be one of'),
        ({'rviz': 'maybe'}, 'rviz must be true or false'),
        ({'params_file': 'absent.yaml'}, 'no params_file'),
        ({'camera': 'v4l2', 'driver_args': 'device=2'}, 'name:=value'),
        ({'camera': 'orbbec', 'driver_launch': 'absent.launch.py'}, 'has no absent.launch.py'),
        ({'camera': 'v4l2', 'image': 'none'}, 'no input is left'),
    ],
)
def test_a_wrong_argument_is_named(plan, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        plan(**arguments)


@pytest.mark.parametrize(
    'arguments, package',
    [({'camera': 'usb_cam'}, 'usb_cam'), ({'camera': 'zed'}, 'zed_wrapper'), ({'rviz': '1'}, 'rviz2')],
)
def test_a_missing_package_is_named_before_anything_starts(arguments, package):
    with pytest.raises(ValueError, match=f'{package} is not installed'):
        DECISIONS['plan'](arguments, {}, {'face_rw': str(ROOT)}.__getitem__)


def test_the_docs_list_every_argument():
    page = (ROOT / 'docs' / 'cameras.md').read_text()
    assert [name for name in DECISIONS['ARGUMENTS'] if f'`{name}`' not in page] == []
