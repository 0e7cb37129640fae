"""What the launch file starts, which is decided without `launch`."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from face_rw.ros import middleware

ROOT = Path(__file__).parents[1]
DECISIONS = runpy.run_path(str(ROOT / 'launch' / 'decisions.py'))
OLD, NEW = 'FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'
INSTALLED = 'rs_launch.py', 'gemini_330_series.launch.py', 'camera.launch.py', 'zed_camera.launch.py'
OAK_2 = 'depthai_ros_driver/launch/camera.launch.py'
OAK_3 = 'depthai_ros_driver_v3/launch/driver.launch.py'
OAK_3_ON_KILTED = 'depthai_ros_driver/launch/driver.launch.py'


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
        ('lyrical', {}, NEW, 'fastdds.xml'),
    ],
)
def test_the_profile_follows_what_the_distribution_obeys(plan, distro, setting, variable, profile):
    environment = plan({'ROS_DISTRO': distro, **setting}).environment
    assert set(environment) == {variable, 'CYCLONEDDS_URI'}
    assert Path(environment[variable]).read_text() == (ROOT / 'config' / profile).read_text()


@pytest.mark.parametrize(
    'distro, own', [('jazzy', OLD), ('kilted', OLD), ('kilted', NEW), ('jazzy', 'FASTDDS_BUILTIN_TRANSPORTS')]
)
def test_the_users_own_transports_are_left_alone(plan, distro, own):
    assert set(plan({'ROS_DISTRO': distro, own: 'mine'}).environment) == {'CYCLONEDDS_URI'}


def test_cyclone_asks_for_a_buffer_unless_the_user_has_configured_it(plan):
    settings = Path(plan().environment['CYCLONEDDS_URI'].removeprefix('file://')).read_text()
    # With a minimum, Cyclone refuses to start where the kernel grants less.
    assert re.findall(r'<SocketReceiveBufferSize (\w+)=', settings) == ['max']
    assert set(plan({'ROS_DISTRO': 'humble', 'CYCLONEDDS_URI': 'mine'}).environment) == {OLD}


@pytest.mark.parametrize(
    'rmw, distro, named',
    [
        ('rmw_fastrtps_cpp', 'humble', {OLD}),
        ('rmw_fastrtps_dynamic_cpp', 'lyrical', {NEW}),
        ('rmw_cyclonedds_cpp', 'jazzy', {'CYCLONEDDS_URI'}),
        ('rmw_zenoh_cpp', 'lyrical', set()),
    ],
)
def test_the_cure_for_lost_frames_fits_the_middleware(rmw, distro, named):
    advice = middleware.lost_frames_advice(rmw, {'ROS_DISTRO': distro})
    settings = dict(re.findall(r'([A-Z_]+)=(?:file://)?(\S+\.xml)', advice))
    assert set(settings) == named and all(Path(file).is_file() for file in settings.values())
    assert 'reliably' in advice


def test_only_lyricals_fast_dds_is_read_with_a_copy(monkeypatch, tmp_path):
    (tmp_path / 'rosidl_buffer.py').touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert not middleware.delivers_raw_images('rmw_fastrtps_cpp')
    assert middleware.delivers_raw_images('rmw_cyclonedds_cpp')
    monkeypatch.setitem(sys.modules, 'rosidl_buffer', None)
    assert middleware.delivers_raw_images('rmw_fastrtps_cpp')


def test_only_zenoh_is_told_to_start_its_router(plan):
    assert 'rmw_zenohd' in plan({'RMW_IMPLEMENTATION': 'rmw_zenoh_cpp'}).advice
    assert plan({'RMW_IMPLEMENTATION': 'rmw_cyclonedds_cpp'}).advice == plan().advice == ''


def test_a_plan_is_made_without_numba_or_numpy():
    code = (
        'import runpy, sys; sys.modules.update(numba=None, numpy=None); '
        f'runpy.run_path("launch/decisions.py")["plan"]({{}}, {{}}, lambda _: {str(ROOT)!r})'
    )
    subprocess.run([sys.executable, '-c', code], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    'installed, more, started',
    [
        ([OAK_2], {}, OAK_2),
        ([OAK_3], {}, OAK_3),
        ([OAK_3_ON_KILTED], {}, OAK_3_ON_KILTED),
        ([OAK_2, OAK_3], {}, OAK_2),
        ([OAK_2, OAK_3], {'driver_launch': 'driver.launch.py'}, OAK_3),
    ],
)
def test_oak_starts_from_whichever_driver_is_installed(tmp_path, installed, more, started):
    shares = {'face_rw': ROOT}
    for file in installed:
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
        shares[file.split('/')[0]] = (tmp_path / file).parents[1]
    assert DECISIONS['plan']({'camera': 'oak', **more}, {}, shares.__getitem__).driver.file == tmp_path / started


def test_oak_leaves_the_robots_description_alone(plan):
    driver = plan(camera='oak', driver_args='name:=chest').driver
    assert driver.remappings == {'robot_description': 'chest/robot_description'}


def test_zed_leaves_the_robots_localisation_alone_unless_asked(plan):
    arguments = plan(camera='zed').driver.arguments
    assert arguments['publish_tf'] == arguments['publish_map_tf'] == 'false'
    assert plan(camera='zed', driver_args='publish_tf:=true').driver.arguments['publish_tf'] == 'true'


@pytest.mark.parametrize(
    'camera, more, pushed, own, image',
    [
        ('usb_cam', {}, '', None, '/image_raw'),
        ('v4l2', {'camera_namespace': 'front'}, '/front', None, '/front/image_raw'),
        ('realsense', {}, '', None, '/camera/camera/color/image_raw'),
        (
            'realsense',
            {'camera_namespace': 'a', 'driver_args': 'camera_name:=b'},
            '',
            '/a/camera',
            '/a/camera/b/color/image_raw',
        ),
        ('orbbec', {'camera_namespace': '/front/'}, '/front', None, '/front/camera/color/image_raw'),
        ('oak', {}, '', None, '/oak/rgb/image_raw'),
        ('oak', {'camera_namespace': 'front'}, '', '/front', '/front/oak/rgb/image_raw'),
        ('zed', {}, '', None, '/zed/zed_node/rgb/color/rect/image'),
        ('zed', {'camera_namespace': '/front'}, '', 'front', '/front/zed/rgb/color/rect/image'),
    ],
)
def test_a_driver_gets_its_namespace_in_its_own_way(plan, camera, more, pushed, own, image):
    planned = plan(camera=camera, **more)
    topics = planned.programs[0].remappings
    arguments = dict(planned.driver.arguments)
    assert (planned.pushed_namespace, arguments.get('namespace', arguments.get('camera_namespace'))) == (pushed, own)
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
    assert plan(rviz='true', ros_namespace='/robot').programs[-1].arguments[-1] == 'robot/face_rw_view'
    assert plan(rviz='true', ros_namespace='/robot', namespace='/own').programs[-1].arguments[-1] == 'own_view'


def test_the_documented_rviz_command_is_the_one_that_the_launch_runs(plan):
    page = (ROOT / 'docs' / 'cameras.md').read_text().replace('$(ros2 pkg prefix --share face_rw)', str(ROOT))
    (command,) = re.findall(r'^rviz2 .*', page, re.MULTILINE)
    rviz = plan(rviz='true', namespace='front').programs[-1]
    assert shlex.split(command) == ['rviz2', *rviz.arguments, '--ros-args', '-r', '__ns:=/front']


def test_quality_overrides_the_parameter_file_only_when_given(plan):
    assert plan(quality='exact').programs[0].parameters[-1]['quality'] == 'exact'
    assert 'quality' not in plan().programs[0].parameters[-1]


def test_all_but_rviz_is_restarted(plan):
    planned = plan(camera='usb_cam', rviz='true')
    restarted = {program.executable: program.restart for program in (planned.driver, *planned.programs)}
    assert restarted == {'usb_cam_node_exe': True, 'face_nodes': True, 'rviz2': False}


def test_only_our_own_status_2_means_that_a_process_cannot_start(plan):
    planned = plan(camera='usb_cam')
    DECISIONS['Restarts'](planned.driver).check(2, now=0)
    with pytest.raises(RuntimeError, match='face_nodes cannot start'):
        DECISIONS['Restarts'](planned.programs[0]).check(2, now=0)


def test_rare_deaths_are_restarted_for_ever_and_frequent_ones_are_not(plan):
    restarts = DECISIONS['Restarts'](plan().programs[0])
    for minute in range(100):
        restarts.check(-11, now=60 * minute)
    for second in range(4):
        restarts.check(1, now=10_000 + second)
    with pytest.raises(RuntimeError, match='face_nodes has ended 5 times'):
        restarts.check(1, now=10_004)


@pytest.mark.parametrize(
    'arguments, cause',
    [
        ({'camera': 'kinect'}, 'camera must be one of'),
        ({'quality': 'best'}, 'quality must be fast or exact'),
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


def test_the_install_page_gives_the_range_of_numba_that_pip_is_given():
    (tested,) = re.findall(r"'numba[^']*'", (ROOT / 'setup.py').read_text())
    lines = re.findall(r'pip install .*numba.*', (ROOT / 'docs' / 'install.md').read_text())
    assert lines and all(tested in line for line in lines)


def test_the_docs_list_every_argument():
    page = (ROOT / 'docs' / 'cameras.md').read_text()
    assert [name for name in DECISIONS['ARGUMENTS'] if f'`{name}`' not in page] == []
