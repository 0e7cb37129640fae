"""The launch file, from an installed workspace, and the configuration files."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_rviz_layout_shows_topics_that_the_docs_list():
    yaml = pytest.importorskip('yaml')
    displays = yaml.safe_load((ROOT / 'config' / 'face_rw.rviz').read_text())['Visualization Manager']['Displays']
    assert all(f'`{display["Topic"]["Value"]}`' in (ROOT / 'docs' / 'nodes.md').read_text() for display in displays)


@pytest.mark.parametrize('name', ['image_landmarks', 'depth_landmarks', 'shape_features'])
def test_the_parameter_file_and_the_docs_hold_every_default(rig, name):
    import yaml
    from rcl_interfaces.srv import GetParameters, ListParameters
    from rclpy.parameter import parameter_value_to_python
    from wire import call

    rig.start(name)
    names = sorted(
        set(call(rig, ListParameters, f'{name}/list_parameters').result.names)
        - {'use_sim_time', 'start_type_description_service'}
    )
    values = map(parameter_value_to_python, call(rig, GetParameters, f'{name}/get_parameters', names=names).values)
    listed = yaml.safe_load((ROOT / 'config' / 'face_rw.yaml').read_text())['/**']['ros__parameters']
    assert dict(zip(names, values)) == {key: listed[key] for key in names}
    assert all(f'`{key}`' in (ROOT / 'docs' / 'nodes.md').read_text() for key in names)


@pytest.fixture
def launch(rig):
    pytest.importorskip('launch_ros', reason='needs launch_ros, which the ROS wheels lack')
    if not any(
        Path(prefix, 'share', 'face_rw').is_dir() for prefix in os.environ.get('AMENT_PREFIX_PATH', '').split(':')
    ):
        pytest.skip('needs face_rw built with colcon and sourced')
    for name in ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'):
        del os.environ[name]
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
        (tmp_path / path).write_text('#!/bin/sh\necho "profile=$FASTRTPS_DEFAULT_PROFILES_FILE"\n')
        (tmp_path / path).chmod(0o755)
    monkeypatch.setenv('AMENT_PREFIX_PATH', f'{tmp_path}:{os.environ["AMENT_PREFIX_PATH"]}')
    process = launch('camera:=usb_cam')
    rig.wait(lambda: 'profile=' in process.log, 'the driver')
    assert 'config/fastdds_local.xml' in process.log
