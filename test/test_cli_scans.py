"""``face-rw run`` on meshes and clouds."""

import io

import cv2
import numpy as np
import pytest
from command import records, run
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation
from support import cloud_of

from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.io import scan_views
from face_rw.io.scans import Scan, read_scan
from face_rw.view.heads import POINT_COLOURS

trimesh = pytest.importorskip('trimesh')


@pytest.fixture(scope='module')
def face():
    """A mesh in metres with its nose tip at the origin, y up and z out of the face."""
    points = mean_face((0, 0, 0))[0][::41]
    points = points[np.linalg.norm(points, axis=1) < 0.1]
    return points * (1, -1, -1), Delaunay(points[:, :2]).simplices


def save(path, points, triangles):
    trimesh.Trimesh(points, triangles, process=False).export(path, path.suffix[1:].lower())
    return path


def nose_in(path, *options):
    assert run(path, '-o', path.with_suffix('.jsonl'), *options) == 0
    (head,) = records(path.with_suffix('.jsonl'))[0]['heads']
    return head['nose_tip']


@pytest.mark.parametrize('ending', ['.obj', '.PLY'])
def test_a_mesh_needs_its_unit(face, tmp_path, capsys, ending):
    for unit, scale in (('mm', 1000), ('cm', 100)):
        path = save(tmp_path / f'scan{ending}', face[0] * scale, face[1])
        assert run(path, '-o', tmp_path / 'out.csv') == 1 and '--unit' in capsys.readouterr().err
        np.testing.assert_allclose(nose_in(path, '--unit', unit), 0, atol=0.004)


@pytest.mark.parametrize('winding', ['kept', 'reversed', 'mixed', 'cloud'])
@pytest.mark.parametrize('place', [(0, 0, 0), (0.3, 1.6, 0.5), (400, -30, 12)])
def test_a_scan_is_found_wherever_it_lies_and_however_it_is_wound(face, tmp_path, winding, place):
    points, triangles = Rotation.from_rotvec([0.5, 2.2, 0.3]).apply(face[0]) + place, face[1].copy()
    flipped = {'reversed': slice(None), 'mixed': slice(None, None, 2)}.get(winding, slice(0))
    triangles[flipped] = triangles[flipped, ::-1]
    if winding == 'cloud':
        trimesh.PointCloud(points).export(tmp_path / 'scan.ply')
    else:
        save(tmp_path / 'scan.ply', points, triangles)
    np.testing.assert_allclose(nose_in(tmp_path / 'scan.ply'), place, atol=0.004)


@pytest.mark.parametrize('shift', [0, 50])
def test_a_sensors_mesh_of_a_room(tmp_path, shift):
    depth = render(mean_face((0, 0, 0.9))[0])
    depth[(depth == 0) | (depth > 1100)] = 4500
    points, number = cloud_of(depth, CAMERA) * (1, -1, -1), np.arange(depth.size).reshape(depth.shape)
    quads = np.stack([number[:-1, :-1], number[:-1, 1:], number[1:, 1:], number[1:, :-1]], -1).reshape(-1, 4)
    quads = quads[np.ptp(depth.ravel()[quads], axis=1) < 50]
    path = save(tmp_path / 'room.ply', points.reshape(-1, 3) + shift, np.r_[quads[:, :3], quads[:, [0, 2, 3]]])
    np.testing.assert_allclose(nose_in(path), np.add((0, 0, -0.9), shift), atol=0.005)


def test_a_mesh_is_drawn_as_rays_meet_it():
    ball, viewpoint = trimesh.creation.icosphere(5, 0.1), np.array([0.2, -0.3, 0.5])
    seen = scan_views.seen_from(Scan(np.array(ball.vertices), np.array(ball.faces)), viewpoint)
    np.testing.assert_allclose(np.linalg.norm(seen, axis=1), 0.1, atol=1e-4)
    assert len(seen) > 20_000 and (np.einsum('ij,ij->i', seen, viewpoint - seen) > -0.002).all()


@pytest.mark.parametrize('roll', [0, np.pi])
def test_a_scan_is_drawn_upright(face, tmp_path, roll):
    path = save(tmp_path / 'scan.obj', Rotation.from_rotvec([0, 0, roll]).apply(face[0]), face[1])
    nose_in(path, '--annotate', tmp_path / 'drawn.png')
    drawn = cv2.imread(str(tmp_path / 'drawn.png'))
    nose, eye = (np.nonzero((drawn == colour).all(2))[0].mean() for colour in POINT_COLOURS[:2])
    assert eye < nose


OBJ = 'v 0 0 1\nv 1 0 1\nv 1 1 1\nv 0 1 1\nf 1 2 3\nf 1 3 4\n'
PLY = (
    'ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n'
    'element face 2\nproperty list uchar int vertex_indices\nend_header\n'
    '0 0 1\n1 0 1\n1 1 1\n0 1 1\n3 0 1 2\n3 0 2 3\n'
)


@pytest.mark.parametrize(
    'name, data',
    [
        ('bom.obj', OBJ.encode('utf-8-sig')),
        ('tabs.obj', OBJ.replace(' ', '\t').replace('\n', ' \r\n\r\n  ').encode()),
        ('latin.obj', f'# caméra\nmtllib a/é.mtl\ng tête\n{OBJ}'.encode('latin-1')),
        ('quad.obj', OBJ.replace('f 1 2 3\nf 1 3 4', 'vt 0 0\nf -4/1 -3/1/1 \\\n -2//1 -1 # a quad').encode()),
        ('late.obj', OBJ.replace('v 0 1 1\nf 1 2 3', 'f -3 -2 -1\nv 0 1 1 0.5 0.5 0.5').replace('\n', '\r').encode()),
        ('windows.obj', f'# from C:\\scans\\\n{OBJ}'.encode()),
        ('quad.ply', PLY.replace('face 2', 'face 1').replace('3 0 1 2\n3 0 2 3', '4 0 1 2 3').encode()),
        (
            'textured.ply',
            PLY.replace('face 2\n', 'face 2\nproperty list uchar float texcoord\nproperty int flags\n')
            .replace('\n3 0 1', '\n2 .5 .5 7 3 0 1')
            .replace('\n3 0 2', '\n0 7 3 0 2')
            .encode(),
        ),
        ('bom.ply', PLY.encode('utf-8-sig')),
        ('tabs.ply', PLY.replace(' ', '\t').replace('\n', '\r\n\r\n').encode()),
        ('latin.ply', PLY.replace('1.0\n', '1.0\ncomment caméra\n').encode('latin-1')),
    ],
)
def test_a_mesh_as_programs_and_editors_save_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    scan = read_scan(tmp_path / name)
    assert scan.points.tolist() == [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
    assert scan.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize('encoding', ['ascii', 'binary'])
@pytest.mark.parametrize('is_mesh', [True, False])
@pytest.mark.filterwarnings('ignore::DeprecationWarning')
def test_a_ply_that_is_cut_off_anywhere_is_refused(face, tmp_path, encoding, is_mesh):
    whole = (trimesh.Trimesh(*face) if is_mesh else trimesh.PointCloud(face[0])).export(None, 'ply', encoding=encoding)
    for size in (40, len(whole) // 5, len(whole) // 2, len(whole) * 9 // 10, len(whole) - 13):
        (tmp_path / 'cut.ply').write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r'cut off|promises'):
            read_scan(tmp_path / 'cut.ply')


@pytest.mark.parametrize('is_mesh', [True, False])
def test_a_ply_of_text_is_read_as_trimesh_reads_it(tmp_path, is_mesh):
    ball, path = trimesh.creation.icosphere(4), tmp_path / 'ball.ply'
    text = ball.export(None, 'ply', encoding='ascii', vertex_normal=True)
    path.write_bytes(text if is_mesh else text.replace(b'face 5120', b'face 0').partition(b'\n3 ')[0])
    scan, expected = read_scan(path), trimesh.exchange.ply.load_ply(io.BytesIO(text))
    np.testing.assert_allclose(scan.points, expected['vertices'], atol=1e-7)
    if is_mesh:
        np.testing.assert_array_equal(scan.triangles, expected['faces'])
    else:
        np.testing.assert_allclose(scan.normals, expected['vertex_normals'], atol=1e-7)


@pytest.mark.parametrize('name, text', [('comma.obj', OBJ), ('comma.ply', PLY)])
def test_a_word_that_is_no_number_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text.replace('1 1 1', '1 0,5 1'))
    with pytest.raises(ValueError, match='1 0,5 1'):
        read_scan(tmp_path / name)


@pytest.mark.parametrize('text', [OBJ[:-3], OBJ + 'f', OBJ.replace('3 4', '3 5'), OBJ.replace('v 1 1 1', 'v 1 1')])
def test_a_damaged_obj_is_refused(tmp_path, text):
    (tmp_path / 'bad.obj').write_text(text)
    with pytest.raises(ValueError, match=r'cut off|not among'):
        read_scan(tmp_path / 'bad.obj')


def test_a_pcd_and_one_whose_header_lies(tmp_path, capsys):
    pypcd4 = pytest.importorskip('pypcd4')
    path = tmp_path / 'room.pcd'
    pypcd4.PointCloud.from_xyz_points(cloud_of(render(mean_face((0, 0, 0.7))[0]), CAMERA).reshape(-1, 3)).save(path)
    np.testing.assert_allclose(nose_in(path), (0, 0, 0.7), atol=0.004)
    path.write_bytes(path.read_bytes().replace(b'307200', b'9307200')[:5000])
    assert run(path, '-o', tmp_path / 'out.jsonl') == 1 and 'promises' in capsys.readouterr().err
