"""Binary PLY as modelling programs write it, and meshes that are large."""

import struct

import numpy as np
import pytest

from face_rw.io import number_lines, scans
from face_rw.io.scans import read_scan

POINTS = np.random.default_rng(0).random((8, 3)).astype(np.float32).tolist()


def binary_ply(faces, order, length='uchar', textured=False):
    header = f'ply\nformat binary_{"little" if order == "<" else "big"}_endian 1.0\ncomment {"long " * 3000}\n'
    header += 'element camera 1\nproperty float x\nelement vertex 8\nproperty uchar red\n'
    header += ''.join(f'property float {axis}\n' for axis in 'xyz')
    header += f'element face {len(faces)}\nproperty short flags\nproperty list {length} uint vertex_indices\n'
    body = bytes(4) + b''.join(struct.pack(f'{order}B3f', 10, *point) for point in POINTS)
    for face in faces:
        body += struct.pack(f'{order}h{"B" if length == "uchar" else "i"}{len(face)}I', -1, len(face), *face)
        if textured:
            body += struct.pack(f'{order}B{2 * len(face)}f', 2 * len(face), *[0.5] * 2 * len(face))
    if textured:
        header += 'property list uchar float texcoord\n'
    return f'{header}element edge 1\nproperty int a\nproperty int b\nend_header\n'.encode() + body + bytes(8)


@pytest.mark.parametrize('sizes', [[3, 3, 3], [4, 4], [3, 4, 3], [4, 3, 3], [4, 3, 5], [8, 3, 2, 0], []])
@pytest.mark.parametrize('form', [('<', 'uchar', False), ('>', 'int', False), ('<', 'uchar', True)])
def test_a_binary_ply_of_any_polygons(tmp_path, sizes, form):
    faces = [np.random.default_rng(k).permutation(8)[:size].tolist() for k, size in enumerate(sizes)]
    data, path = binary_ply(faces, *form), tmp_path / 'a.ply'
    path.write_bytes(data)
    scan = read_scan(path)
    assert scan.points.tolist() == POINTS
    assert scan.triangles.tolist() == [[face[0], *pair] for face in faces for pair in zip(face[1:], face[2:])]
    for size in range(data.index(b'end_header'), len(data), 7):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match='cut off'):
            read_scan(path)


def test_faces_with_no_vertices_are_not_passed_over(tmp_path):
    (tmp_path / 'a.ply').write_bytes(binary_ply([[0, 1, 2]], '<').replace(b'vertex_indices', b'corners'))
    with pytest.raises(ValueError, match='vertex_indices'):
        read_scan(tmp_path / 'a.ply')


def test_an_obj_is_the_same_in_blocks_of_any_size(tmp_path, monkeypatch):
    text = ''.join(f'v {k} 0 1\r\nv {k} 1 1\r\nv {k} \\\r\n1 2\r\nf -3 -2 \\\r\n-1\r\n' for k in range(40))
    (tmp_path / 'a.obj').write_bytes(text.encode())
    for size in range(20, 40):
        monkeypatch.setattr(number_lines, '_BLOCK_BYTES', size)
        scan = read_scan(tmp_path / 'a.obj')
        assert scan.triangles.ravel().tolist() == list(range(120)) and scan.points[-1].tolist() == [39, 1, 2]


@pytest.mark.parametrize(
    'name, piece, count',
    [
        ('vertices.obj', b'v 1 2 3\n', 12_000_001),
        ('fans.obj', b'f' + b' 1' * 1002 + b'\n', 24_001),
        ('line.obj', b'v 1 2 3 ', 3_000_000),
        ('vertices.ply', b'ply\nformat ascii 1.0\nelement vertex 12000001\nproperty float x\nend_header\n', 1),
        ('faces.ply', b'ply\nformat ascii 1.0\nelement face 24000001\nproperty float x\nend_header\n', 1),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_a_mesh_past_a_limit_is_refused_before_it_is_kept(tmp_path, monkeypatch, name, piece, count):
    (tmp_path / name).write_bytes(piece * count)
    monkeypatch.setattr(scans, 'read_number_lines', None)
    with pytest.raises(ValueError, match='past the limit'):
        read_scan(tmp_path / name)
