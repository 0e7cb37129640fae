"""The topics mesh and mesh_triangles, over real DDS."""

import numpy as np
import pytest
from wire import ask, ask_table, camera_info, depth_image, image

# isort: split
from scenes import depth_of, in_vga, nose_of
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from face_rw import Pipeline
from face_rw.depth.synthetic import CAMERA
from face_rw.mesh.model import mesh_model
from face_rw.ros import read_table
from face_rw.ros.node import latched

NOSE_TIP = mesh_model().landmark_vertices[30]
STRANGER = 0.3, 0.0, 0.9


def xyz(rows):
    return np.c_[rows.x, rows.y, rows.z]


def test_an_image_node_alone_gives_the_librarys_mesh_and_its_triangles(rig, portrait):
    rig.start('image_landmarks')
    camera, meshes = rig.node.create_publisher(Image, 'image', 5), rig.collect(PointCloud2, 'mesh')
    rows = ask_table(rig, camera, image(portrait), meshes)
    expected = Pipeline().process(portrait, 0.0)[0].mesh
    assert rows['index'].tolist() == list(range(1000)) and rows.primary.all() and not rows.fitted_to_depth.any()
    np.testing.assert_allclose(xyz(rows), expected.vertices, atol=0.004)
    assert rows.confidence[NOSE_TIP] > 0.9 and 0.02 < np.mean(rows.confidence == 0) < 0.4
    late = rig.collect(PointCloud2, 'mesh_triangles', latched(1))
    rig.wait(lambda: late, 'the triangles')
    triangles = read_table(late[0])
    np.testing.assert_array_equal(np.c_[triangles.a, triangles.b, triangles.c], expected.triangles)
    assert not len(ask_table(rig, camera, image(0 * portrait), meshes))


@pytest.mark.parametrize('executables', [['face_nodes'], ['image_landmarks', 'depth_landmarks']])
def test_a_face_and_a_head_that_only_depth_sees_each_have_one_mesh(rig, portrait, executables):
    for name in executables:
        rig.start(name)
    picture = in_vga(portrait)
    nose = nose_of(picture)
    frames = {'depth': depth_image(depth_of(nose, STRANGER)), 'image': image(picture)}
    cameras = {topic: rig.node.create_publisher(Image, topic, 5) for topic in frames}
    infos = [rig.node.create_publisher(CameraInfo, topic, 5) for topic in ('camera_info', 'depth_camera_info')]
    heads, meshes = rig.collect(PointCloud2, 'landmarks_3d'), rig.collect(PointCloud2, 'mesh')

    def send_colour(header):
        for info in infos:
            info.publish(camera_info(CAMERA))
        frames['image'].header = header
        cameras['image'].publish(frames['image'])

    def settled():
        meshes.clear()
        ask(rig, cameras['depth'], frames['depth'], heads, before=send_colour)
        rig.spin(0.1, lambda: len(meshes) == 2)
        tables = [read_table(each) for each in meshes]
        is_whole = [len(rows) for rows in tables] == [1000, 1000] and all(rows.depth_source[0] == 2 for rows in tables)
        return is_whole and sum(rows.fitted_to_depth[0] for rows in tables) == 3 - len(executables)

    rig.wait(settled, 'two measured meshes', 120)
    face, head = sorted(map(read_table, meshes), key=lambda rows: rows.face_id[0])
    assert face.face_id[0] < 10**9 <= head.face_id[0] and head.confidence[NOSE_TIP] > 0.5
    np.testing.assert_allclose([xyz(face)[NOSE_TIP], xyz(head)[NOSE_TIP]], [nose, STRANGER], atol=0.012)
