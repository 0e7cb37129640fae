"""The launch file, from an installed workspace, and the configuration files."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHOWS_ITS_CONFIGURATIONS = """
from launch import LaunchDescription
from launch.actions import LogInfo, OpaqueFunction
def generate_launch_description():
    show = OpaqueFunction(function=lambda context: [LogInfo(msg=f'given {context.launch_configurations}')])
    return LaunchDescription([show])
"""


def test_the_parameter_file_and_the_docs_hold_every_default(rig):
    import yaml
    from rcl_interfaces.srv import GetParameters, ListParameters
    from rclpy.parameter import parameter_value_to_python
    from wire import call

    rig.start('face_nodes')
    listed, defaults = yaml.safe_load((ROOT / 'config' / 'face_rw.yaml').read_text())['/**']['ros__parameters'], {}
    for node in ('image_landmarks', 'depth_landmarks', 'shape_features'):
        names = set(call(rig, ListParameters, f'{node}/list_parameters').result.names)
        names = sorted(names - {'use_sim_time', 'start_type_description_service'})
        values = map(parameter_value_to_python, call(rig, GetParameters, f'{node}/get_parameters', names=names).values)
        assert all(defaults.setdefault(name, value) == value for name, value in zip(names, values))
    assert defaults == listed
    assert [name for name in defaults if f'`{name}`' not in (ROOT / 'docs' / 'nodes.md').read_text()] == []


def test_parameters_are_taken_as_people_type_them(rig):
    from wire import set_parameters

    typed = 'smoothing:=0', 'viewpoint:=[0,0,1.5]', 'max_faces:=4.0', 'compressed:=1', 'id_prefix:=n', 'view_rate:=5'
    nodes = rig.start('face_nodes', *(word for value in typed for word in ('-p', value)))
    rig.wait(lambda: nodes.log.count('Ready') == 3, 'the nodes')
    assert all(set_parameters(rig, 'depth_landmarks', viewpoint=[0, 0, 1], depth_scale=1, max_heads=2.0))
    assert not any(
        set_parameters(rig, 'depth_landmarks', viewpoint=[0, 1], min_confidence=1, max_heads=2.5, networks='no')
    )


@pytest.mark.parametrize(
    'typed, cause', [('smoothing:=much', 'smoothing must be a number from 0 to 10'), ('id_prefix:=ab', 'one letter')]
)
def test_a_wrong_parameter_is_named(rig, typed, cause):
    node = rig.start('image_landmarks', '-p', typed)
    assert node.wait(120) == 2 and cause in node.log and 'Traceback' not in node.log


@pytest.fixture
def launch(rig):
    pytest.importorskip('launch_ros', reason='needs launch_ros, which the ROS wheels lack')
    if not any(
        Path(prefix, 'share', 'face_rw').is_dir() for prefix in os.environ.get('AMENT_PREFIX_PATH', '').split(':')
    ):
        pytest.skip('needs face_rw built with colcon and sourced')
    for name in ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE', 'CYCLONEDDS_URI'):
        os.environ.pop(name, None)
    return lambda *arguments: rig.run('ros2', 'launch', 'face_rw', 'face_rw.launch.py', *arguments)


def test_two_clips_side_by_side(rig, launch, clip_path):
    from sensor_msgs.msg import PointCloud2

    launch(f'source:={clip_path}')
    launch(f'source:={clip_path}', 'namespace:=rear', 'id_prefix:=n', 'use_sim_time:=false')
    shapes = [rig.collect(PointCloud2, f'/{name}/shape') for name in ('face_rw', 'rear')]
    rig.wait(lambda: min(map(len, shapes)) > 30, 'shapes from both')
    assert all(received[-1].width == 1 for received in shapes)


def test_a_running_driver_is_connected_to(rig, launch):
    launch('camera:=realsense', 'start_driver:=false')
    topics = [
        f'/camera/camera/{name}'
        for name in ('color/image_raw', 'color/camera_info', 'depth/image_rect_raw', 'depth/camera_info')
    ]
    rig.wait(lambda: all(map(rig.node.count_subscribers, topics)), 'subscriptions')
    assert not rig.node.count_publishers('/face_rw/image')


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a stand-in for a driver's package, which has one file."""

    def install_file(package, path, text):
        for name, content in ((f'share/ament_index/resource_index/packages/{package}', ''), (path, text)):
            (tmp_path / name).parent.mkdir(parents=True)
            (tmp_path / name).write_text(content)
        (tmp_path / path).chmod(0o755)
        monkeypatch.setenv('AMENT_PREFIX_PATH', f'{tmp_path}:{os.environ["AMENT_PREFIX_PATH"]}')

    return install_file


def has_started_the_nodes(process):
    """A launch that is stopped while it starts a process leaves that process running."""
    return re.search(r'face_nodes-\d+\]: process started', process.log)


def is_running(namespace):
    return subprocess.run(['pgrep', '-f', f'__ns:=/{namespace}'], check=False).returncode == 0


def test_the_driver_starts_under_our_dds_settings(rig, launch, install):
    install('usb_cam', 'lib/usb_cam/usb_cam_node_exe', '#!/bin/sh\nenv | grep DDS_URI; env | grep PROFILES_FILE')
    process = launch('camera:=usb_cam')
    rig.wait(lambda: 'PROFILES_FILE=' in process.log and has_started_the_nodes(process), 'the driver')
    assert 'config/fastdds_local.xml' in process.log and 'config/cyclonedds.xml' in process.log


@pytest.mark.parametrize(
    'arguments, expected', [([], {}), (['camera_namespace:=front'], {'camera_namespace': '/front/camera'})]
)
def test_realsense_is_given_nothing_that_it_would_warn_of(rig, launch, install, arguments, expected):
    install('realsense2_camera', 'share/realsense2_camera/launch/rs_launch.py', SHOWS_ITS_CONFIGURATIONS)
    process = launch('camera:=realsense', *arguments)
    rig.wait(lambda: 'given ' in process.log and has_started_the_nodes(process), 'the driver')
    assert f'given {expected}' in process.log


def test_a_driver_that_cannot_start_leaves_no_node_running(launch, install):
    install('realsense2_camera', 'share/realsense2_camera/launch/rs_launch.py', 'raise RuntimeError("no such camera")')
    namespace = f'left_{os.getpid()}'
    assert launch('camera:=realsense', f'namespace:={namespace}').wait(120) == 1
    assert not is_running(namespace)


def test_a_process_that_dies_is_restarted(rig, launch, clip_path):
    from sensor_msgs.msg import PointCloud2

    process = launch(f'source:={clip_path}')
    shapes = rig.collect(PointCloud2, 'shape')
    rig.wait(lambda: shapes, 'a shape')
    os.kill(int(re.search(r'face_nodes-\d+\]: process started with pid \[(\d+)', process.log)[1]), signal.SIGKILL)
    rig.wait(lambda: process.log.count('Ready') == 4, 'the two nodes to start again')
    shapes.clear()
    rig.wait(lambda: len(shapes) > 10, 'more shapes')
    process.stop()
    assert process.returncode == 0


def test_a_process_that_keeps_dying_ends_the_launch(launch, install):
    install('usb_cam', 'lib/usb_cam/usb_cam_node_exe', '#!/bin/sh\nexit 1')
    namespace = f'dying_{os.getpid()}'
    process = launch('camera:=usb_cam', f'namespace:={namespace}')
    assert process.wait(120) == 1 and 'usb_cam_node_exe has ended 5 times' in process.log
    assert not is_running(namespace)


@pytest.mark.parametrize(
    'arguments, name', [(['source:=absent.mp4'], 'video_source'), (['image:=/image', 'id_prefix:=ab'], 'face_nodes')]
)
def test_a_process_that_cannot_start_ends_the_launch(launch, arguments, name):
    namespace = f'wrong_{os.getpid()}'
    process = launch(*arguments, f'namespace:={namespace}')
    assert process.wait(300) == 1 and f'{name} cannot start' in process.log
    assert len(re.findall(rf'{name}-\d+\]: process started', process.log)) == 1
    assert not is_running(namespace)
