"""The nodes as a robot runs them: as another user, on another host, and beside other work."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import pytest

import face_rw

ROOT = Path(__file__).parents[1]
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid(), reason='needs root')
LISTENER = """
import rclpy, sensor_msgs.msg
rclpy.init()
node, widths = rclpy.create_node('listener'), []
node.create_subscription(sensor_msgs.msg.PointCloud2, 'shape', lambda table: widths.append(table.width), 10)
while sum(widths) < 60:
    rclpy.spin_once(node)
"""
BUSY = """
import sys, time, cv2, face_rw
from face_rw.depth.synthetic import mean_face
photo, extractor, locator = cv2.imread(sys.argv[1]), face_rw.FaceExtractor(), face_rw.DepthLocator()
cloud = mean_face((0, 0, 0.7))[0].astype('f4')
for k in range(400):
    if k == 200:
        total, own = time.process_time(), time.thread_time()
    face_rw.shape_features(extractor.process(photo, k / 30)[0])
    locator.from_points(cloud, k / 30)
print((time.process_time() - total) / (time.thread_time() - own))
"""


@as_root
def test_another_user_with_no_home_and_a_read_only_install(rig):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copytree(
            Path(face_rw.__file__).parent, f'{folder}/face_rw', ignore=shutil.ignore_patterns('__pycache__')
        )
        os.mkdir(f'{folder}/tmp')
        os.chown(f'{folder}/tmp', NOBODY, NOBODY)
        environment = {key: value for key, value in os.environ.items() if key != 'HOME' and 'PROFILES' not in key}
        try:
            node = rig.start('shape_features', user=NOBODY, cwd=folder, env={**environment, 'TMPDIR': f'{folder}/tmp'})
        except PermissionError:
            pytest.skip('another user cannot run this Python')
        rig.wait(lambda: 'Ready' in node.log, 'the node')
        node.stop()
        assert node.returncode == 0 and list(Path(folder, 'tmp').rglob('*.kernel'))


@as_root
def test_two_hosts_under_the_profile_that_users_get(rig, clip_path):
    hosts = [f'face_rw_{os.getpid()}_{k}' for k in (1, 2)]
    for host in hosts:
        if not shutil.which('ip') or subprocess.run(['ip', 'netns', 'add', host]).returncode:
            pytest.skip('needs network namespaces')
        rig.callback(subprocess.run, ['ip', 'netns', 'delete', host])
    subprocess.run(f'ip -n {hosts[0]} link add wire type veth peer name wire netns {hosts[1]}'.split(), check=True)
    for k, host in enumerate(hosts, 1):
        for command in (
            f'address add 10.9.9.{k}/24 dev wire',
            'link set wire up',
            'link set lo up',
            'route add default dev wire',
        ):
            subprocess.run(f'ip -n {host} {command}'.split(), check=True)
    # The two namespaces reach nothing but each other.
    environment = {**os.environ, 'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SUBNET', 'ROS_LOCALHOST_ONLY': '0'}
    environment.update({key: str(ROOT / 'config' / 'fastdds.xml') for key in environment if 'PROFILES' in key})

    def on(host, *arguments):
        return rig.run('ip', 'netns', 'exec', host, sys.executable, *arguments, env=environment)

    on(hosts[0], '-m', 'face_rw.ros.video_source', '--ros-args', '-p', f'source:={clip_path}')
    on(hosts[1], '-m', 'face_rw.ros.image_landmarks')
    on(hosts[0], '-m', 'face_rw.ros.shape_features')
    listener = on(hosts[1], '-c', LISTENER)
    rig.wait(lambda: listener.poll() == 0, 'shapes from the other host')


def test_no_other_thread_works(portrait, tmp_path):
    covered = portrait.copy()
    covered[132:185, 88:170] = 200
    cv2.imwrite(str(tmp_path / 'covered.png'), covered)
    environment = {key: value for key, value in os.environ.items() if 'NUM_THREADS' not in key}
    assert (
        float(subprocess.check_output([sys.executable, '-c', BUSY, tmp_path / 'covered.png'], env=environment)) < 1.05
    )


def test_an_old_coverage_does_not_break_the_import(tmp_path):
    # Releases before 7.6.1 lack the names that numba's optional support for coverage expects.
    (tmp_path / 'coverage').mkdir()
    (tmp_path / 'coverage' / '__init__.py').write_text('from coverage import types')
    (tmp_path / 'coverage' / 'types.py').touch()
    code = f'import sys; sys.path.insert(0, {str(tmp_path)!r}); import face_rw, coverage'
    subprocess.run([sys.executable, '-c', code], check=True)


def test_frames_arrive_where_raw_subscriptions_get_none(rig, portrait, tmp_path):
    from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
    from wire import ask_table, camera_info, depth_image, image, message

    from face_rw.depth.synthetic import CAMERA, mean_face, render

    # Before Lyrical, an empty rosidl_buffer makes the nodes subscribe as they do on it.
    if not importlib.util.find_spec('rosidl_buffer'):
        (tmp_path / 'rosidl_buffer.py').touch()
    path = os.pathsep.join(filter(None, [os.environ.get('PYTHONPATH'), str(tmp_path)]))
    for name in ('image_landmarks', 'shape_features', 'depth_landmarks'):
        rig.start(name, env={**os.environ, 'PYTHONPATH': path})
    shapes = rig.collect(PointCloud2, 'shape')
    jpeg = message({'format': 'jpeg', 'data': cv2.imencode('.jpg', portrait)[1].tobytes()})
    for kind, topic, frame in ((Image, 'image', image(portrait)), (CompressedImage, 'image/compressed', jpeg)):
        camera = rig.node.create_publisher(kind, topic, 5)
        assert len(ask_table(rig, camera, frame, shapes)) == 1
        rig.node.destroy_publisher(camera)
    heads = rig.collect(PointCloud2, 'landmarks_3d')
    sensor = rig.node.create_publisher(Image, 'depth', 5)
    info = rig.node.create_publisher(CameraInfo, 'depth_camera_info', 5)
    depth = depth_image(render(mean_face((0, 0, 0.7))[0]))
    assert len(ask_table(rig, sensor, depth, heads, before=lambda _: info.publish(camera_info(CAMERA)))) == 3
