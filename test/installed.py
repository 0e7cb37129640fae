"""The scripts that colcon installs. It is run by name, with a build sourced."""

import os
from pathlib import Path

import pytest
from wire import ask_table, camera_info, depth_image, image

# isort: split
from ament_index_python.packages import get_package_prefix
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

import face_rw
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.ros.middleware import CONFIG


@pytest.fixture
def script(rig):
    folder = Path(get_package_prefix('face_rw'), 'lib', 'face_rw')
    return lambda name, *more: rig.run(str(folder / name), '--ros-args', '-r', '__ns:=/face_rw', *more)


@pytest.mark.parametrize('names', [['face_nodes'], ['image_landmarks', 'shape_features', 'depth_landmarks']])
def test_the_nodes_answer(rig, script, names, portrait):
    for name in names:
        script(name)
    camera, sensor = (rig.node.create_publisher(Image, topic, 5) for topic in ('image', 'depth'))
    info = rig.node.create_publisher(CameraInfo, 'depth_camera_info', 5)
    shapes, heads = (rig.collect(PointCloud2, topic) for topic in ('shape', 'landmarks_3d'))
    depth = depth_image(render(mean_face((0, 0, 0.7))[0]))
    assert len(ask_table(rig, camera, image(portrait), shapes)) == 1
    assert len(ask_table(rig, sensor, depth, heads, before=lambda _: info.publish(camera_info(CAMERA)))) == 3


def test_a_clip_is_played(rig, script, clip_path):
    script('video_source', '-p', f'source:={clip_path}')
    images = rig.collect(Image, 'image')
    rig.wait(lambda: images, 'an image')
    assert (images[0].width, images[0].encoding) == (176, 'bgr8')


def test_the_launch_file_has_all_that_it_reads():
    share = Path(get_package_prefix('face_rw'), 'share', 'face_rw')
    for folder in ('launch', 'config'):
        source = {path.name for path in (Path(__file__).parents[1] / folder).iterdir() if path.is_file()}
        assert source <= set(os.listdir(share / folder))
    assert {path.name for path in (share / 'config').glob('*.xml')} <= set(os.listdir(CONFIG))


def test_type_checkers_are_told_of_the_annotations():
    assert Path(face_rw.__file__).with_name('py.typed').is_file()
