"""The meshes that face-rw run writes, read back by trimesh."""

import cv2
import numpy as np
import pytest
from command import Recording, records, run
from scenes import SHAPE, depth_of, in_vga, nose_of

from face_rw import Pipeline
from face_rw.depth.synthetic import CAMERA
from face_rw.io.video import writing_video

trimesh = pytest.importorskip('trimesh')


def load(path):
    return trimesh.load(path, process=False)


@pytest.mark.parametrize('ending', ['.ply', '.obj'])
def test_a_pictures_meshes_are_the_librarys(portrait, tmp_path, ending):
    picture = np.hstack([portrait, portrait[:, ::-1]])
    cv2.imwrite(str(tmp_path / 'two.png'), picture)
    assert run(tmp_path / 'two.png', '--mesh', tmp_path / f'face{ending}') == 0
    first, second = Pipeline().process(picture)
    for name, person in (('face', first), (f'face_face{second.id}', second)):
        written = load(tmp_path / f'{name}{ending}')
        np.testing.assert_allclose(written.vertices, person.mesh.vertices, atol=1e-6)
        np.testing.assert_array_equal(written.faces, person.mesh.triangles)
        assert written.face_normals.mean(0)[2] < -0.3


def test_a_clip_gives_a_mesh_for_each_frame_and_needs_a_folder(clip, tmp_path, capsys):
    with writing_video(tmp_path / 'clip.mp4', 30, clip[0].shape) as write:
        for frame in clip[:4]:
            write(frame)
    given = tmp_path / 'clip.mp4', '--mesh-format', 'obj'
    assert run(*given, '--mesh', tmp_path / 'out', '--annotate', tmp_path / 'out') == 0
    meshes = [f'clip.mp4.meshes/{k:06}_face1.obj' for k in range(4)]
    written = sorted(str(path.relative_to(tmp_path / 'out')) for path in tmp_path.glob('out/**/*.*') if path.is_file())
    assert written == ['clip.annotated.mp4', *meshes]
    assert all(0.1 < np.ptp(load(tmp_path / 'out' / name).vertices[:, 1]) < 0.3 for name in meshes)
    assert run(*given, '--mesh', tmp_path / 'one.ply') == 1 and '--mesh needs a folder' in capsys.readouterr().err
    assert run(*given) == 1 and 'say what to write' in capsys.readouterr().err


def test_a_depth_image_gives_its_heads_mesh_which_a_second_run_does_not_read(tmp_path):
    nose = 0.05, 0.0, 0.7
    (tmp_path / 'in').mkdir()
    cv2.imwrite(str(tmp_path / 'in' / 'depth.png'), depth_of(nose))
    for _ in range(2):
        options = '--intrinsics', *CAMERA, '--mesh', tmp_path / 'in' / 'meshes', '-o', tmp_path / 'out.jsonl'
        assert run(tmp_path / 'in', *options) == 0 and len(records(tmp_path / 'out.jsonl')) == 1
    (path,) = (tmp_path / 'in' / 'meshes').iterdir()
    assert np.linalg.norm(load(path).vertices - nose, axis=1).min() < 0.004


def test_a_bags_meshes_lie_where_its_depth_has_the_face(portrait, tmp_path):
    picture, bag = in_vga(portrait), Recording()
    nose = nose_of(picture)
    depth = depth_of(nose)
    for stamp in 1 + np.arange(6) / 30:
        bag.info('/camera/color/camera_info', stamp, SHAPE, CAMERA)
        bag.info('/camera/depth/camera_info', stamp, SHAPE, CAMERA)
        bag.grey_16('/camera/depth/image_raw', stamp, depth)
        bag.colour('/camera/color/image_raw', stamp, picture)
    assert run(bag.save(tmp_path / 'bag'), '--mesh', tmp_path / 'out') == 0
    for camera in ('color', 'depth'):
        (path,) = tmp_path.glob(f'out/*_{camera}_*/000005_face1.ply')
        assert np.linalg.norm(load(path).vertices - nose, axis=1).min() < 0.006
