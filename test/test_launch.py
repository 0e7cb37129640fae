"""The launch file, from an installed workspace, and the configuration files."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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
    assert node.wait(120) == 1 and cause in node.log and 'Traceback' not in node.log


@pytest.fixture
def launch(rig):
    pytest.importorskip('launch_ros', reason='needs launch_ros, which the ROS wheels lack')
    if not any(
        Path(prefix, 'share', 'face_rw').is_dir() for prefix in os.environ.get('AMENT_PREFIX_PATH', '').split(':')
    ):
        pytest.skip('needs face_rw built with colcon and sourced')
    for name in ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'):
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


def test_the_driver_starts_under_our_profile(rig, launch, tmp_path, monkeypatch):
    for path in ('share/ament_index/resource_index/packages/usb_cam', 'lib/usb_cam/usb_cam_node_exe'):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(
            '#!/bin/sh\necho "profile=$FASTRTPS_DEFAULT_PROFILES_FILE$FASTDDS_DEFAULT_PROFILES_FILE"\n'
        )
        (tmp_path / path).chmod(0o755)
    monkeypatch.setenv('AMENT_PREFIX_PATH', f'{tmp_path}:{os.environ["AMENT_PREFIX_PATH"]}')
    process = launch('camera:=usb_cam')
    rig.wait(lambda: 'profile=' in process.log, 'the driver')
    assert 'config/fastdds_local.xml' in process.log


def test_a_driver_that_cannot_start_leaves_no_node_running(launch, tmp_path, monkeypatch):
    for path in ('ament_index/resource_index/packages/realsense2_camera', 'realsense2_camera/launch/rs_launch.py'):
        (tmp_path / 'share' / path).parent.mkdir(parents=True)
        (tmp_path / 'share' / path).write_text('raise RuntimeError("no such camera")')
    monkeypatch.setenv('AMENT_PREFIX_PATH', f'{tmp_path}:{os.environ["AMENT_PREFIX_PATH"]}')
    namespace = f'left_{os.getpid()}'
    assert launch('camera:=realsense', f'namespace:={namespace}').wait(60) == 1
    assert subprocess.run(['pgrep', '-f', f'__ns:=/{namespace}'], check=False).returncode == 1
