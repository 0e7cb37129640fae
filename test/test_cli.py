"""The face-rw command."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from PIL import Image
from support import cloud_of, gap, image_fields, read_clip

from face_rw import ShapeModel
from face_rw.cli.__main__ import main
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.io.shape_files import read_shapes


def run(*arguments):
    return main(['run', *map(str, arguments)])


def records(path):
    return [json.loads(line) for line in path.read_text(encoding='utf-8').splitlines()]


@pytest.fixture(scope='module')
def table(clip_path, tmp_path_factory):
    path = tmp_path_factory.mktemp('run') / 'faces.csv'
    assert run(clip_path, '-o', path, '--annotate', path.with_suffix('.mp4')) == 0
    return path


def test_a_clip_gives_rows_and_a_video(table):
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [int(row['frame']) for row in rows] == list(range(120)) and float(rows[0]['u36']) < float(rows[0]['u45'])
    assert len(read_clip(table.with_suffix('.mp4'))) == 120


def test_a_folder_of_photos_as_people_keep_them(portrait, tmp_path, capsys, monkeypatch):
    folder = tmp_path / 'photos'
    (folder / 'été').mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(portrait[..., ::-1])).save(folder / 'IMG_1.JPG', 'JPEG', exif=exif, quality=95)
    for name, pixels in (
        ('été/顔.png', np.dstack([portrait, portrait[..., 0] * 0 + 255])),
        ('deep.png', portrait * np.uint16(257)),
        ('=1+1.png', portrait),
    ):
        (folder / name).write_bytes(cv2.imencode('.png', pixels)[1].tobytes())
    for name in ('broken.jpg', 'notes.txt', '._IMG_1.JPG'):
        (folder / name).write_text('no picture')
    assert run(folder, '-o', tmp_path / 'out.JSONL', '--annotate', tmp_path / 'drawn') == 1
    assert capsys.readouterr().err.count('face-rw: ') == 1
    found = [np.array(record['faces'][0]['landmarks']) for record in records(tmp_path / 'out.JSONL')]
    assert (
        len(found) == len(list((tmp_path / 'drawn').rglob('*.*'))) == 4
        and max(gap(points, found[0]) for points in found) < 0.01
    )
    monkeypatch.chdir(folder)
    run('.', '-o', 'out.csv')
    assert './=1+1.png' in [row[0] for row in csv.reader((folder / 'out.csv').read_text(encoding='utf-8').splitlines())]


def test_nothing_good_is_written_over(portrait, tmp_path, capsys):
    good, photo = tmp_path / 'good.csv', tmp_path / 'photo.png'
    good.write_text('kept')
    (tmp_path / 'bad.mp4').write_text('no video')
    cv2.imwrite(str(photo), portrait)
    for arguments, cause in (
        ((tmp_path / 'bad.mp4',), 'cannot be opened'),
        ((photo, '--annotate', photo), 'write over'),
        ((tmp_path / 'none.png',), 'no file'),
    ):
        assert run(*arguments, '-o', good) == 1 and cause in capsys.readouterr().err
    assert good.read_text() == 'kept' and (cv2.imread(str(photo)) == portrait).all()


@pytest.mark.parametrize('number', [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_file(table, clip_path, tmp_path, number):
    (tmp_path / 'in').mkdir()
    for k in range(200):
        (tmp_path / 'in' / f'{k}.mp4').symlink_to(clip_path)
    output = shutil.copy(table, tmp_path)
    process = subprocess.Popen([sys.executable, '-m', 'face_rw.cli', 'run', tmp_path / 'in', '-o', output])
    while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob('.faces*')):
        time.sleep(0.02)
    process.send_signal(number)
    assert process.wait() == 130 and sorted(path.name for path in tmp_path.iterdir()) == ['faces.csv', 'in']
    assert (tmp_path / 'faces.csv').read_bytes() == table.read_bytes()


def test_a_depth_png_needs_its_camera(tmp_path, capsys):
    cv2.imwrite(str(tmp_path / 'depth.png'), render(mean_face((0, 0, 0.7))[0]))
    given = tmp_path / 'depth.png', '-o', tmp_path / 'out.jsonl'
    assert run(*given) == 1 and '--intrinsics' in capsys.readouterr().err
    assert run(*given, '--intrinsics', *CAMERA, '--annotate', tmp_path / 'drawn.png') == 0
    np.testing.assert_allclose(records(tmp_path / 'out.jsonl')[0]['heads'][0]['nose_tip'], [0, 0, 0.7], atol=0.003)


@pytest.mark.parametrize('ending', ['.obj', '.PLY'])
def test_a_mesh_faces_as_its_normals_say(tmp_path, capsys, ending):
    trimesh = pytest.importorskip('trimesh')
    from scipy.spatial import Delaunay

    points = mean_face((0, 0, 0))[0][::41]
    points = points[np.linalg.norm(points, axis=1) < 0.1]
    mesh = trimesh.Trimesh(points[:, [2, 0, 1]] * 1000 + [5, 6, 7], Delaunay(points[:, :2]).simplices[:, ::-1])
    mesh.export(tmp_path / f'scan{ending}', ending[1:].lower())
    given = tmp_path / f'scan{ending}', '-o', tmp_path / 'out.jsonl'
    assert run(*given) == 1 and 'a size that no head has' in capsys.readouterr().err
    assert run(*given, '--unit', 'mm') == 0
    np.testing.assert_allclose(
        records(tmp_path / 'out.jsonl')[0]['heads'][0]['nose_tip'], [0.005, 0.006, 0.007], atol=0.003
    )


def test_a_pcd_and_one_whose_header_lies(tmp_path, capsys):
    pypcd4 = pytest.importorskip('pypcd4')
    path = tmp_path / 'room.pcd'
    pypcd4.PointCloud.from_xyz_points(cloud_of(render(mean_face((0, 0, 0.7))[0]), CAMERA).reshape(-1, 3)).save(path)
    assert run(path, '-o', tmp_path / 'out.jsonl') == 0 and len(records(tmp_path / 'out.jsonl')[0]['heads']) == 1
    path.write_bytes(path.read_bytes().replace(b'307200', b'9307200')[:5000])
    assert run(path, '-o', tmp_path / 'out.jsonl') == 1 and 'promises' in capsys.readouterr().err


@pytest.mark.parametrize('storage', ['SQLITE3', 'MCAP'])
def test_a_bag_of_colour_and_depth(clip, tmp_path, capsys, storage):
    rosbag2 = pytest.importorskip('rosbags.rosbag2')
    from rosbags.typesys import Stores, get_typestore

    store, depth = get_typestore(Stores.ROS2_JAZZY), render(mean_face((0, 0, 0.7))[0])
    types = {name.rpartition('/')[2]: kind for name, kind in store.types.items()}
    images = [('/color/image_raw', image_fields(frame, 'rgb8')) for frame in clip[:4]] + [
        ('/color/image_raw', {**image_fields(clip[0], 'rgb8'), 'step': 1})
    ]
    images.append(
        (
            '/depth/image_raw',
            {
                'height': 480,
                'width': 640,
                'encoding': '16UC1',
                'is_bigendian': 0,
                'step': 1280,
                'data': depth.tobytes(),
            },
        )
    )
    header = types['Header'](types['Time'](1, 0), 'camera')
    messages = [
        (topic, types['Image'](header, **{**fields, 'data': np.frombuffer(fields['data'], np.uint8)}))
        for topic, fields in images
    ]
    k = np.array([525, 0, 319.5, 0, 525, 239.5, 0, 0, 1])
    messages.append(
        (
            '/depth/camera_info',
            types['CameraInfo'](
                header,
                480,
                640,
                '',
                np.zeros(0),
                k,
                k,
                np.zeros(12),
                0,
                0,
                types['RegionOfInterest'](0, 0, 0, 0, False),
            ),
        )
    )
    with rosbag2.Writer(tmp_path / 'bag', version=8, storage_plugin=rosbag2.StoragePlugin[storage]) as bag:
        connections = {
            topic: bag.add_connection(topic, kind, typestore=store)
            for topic, kind in {t: m.__msgtype__ for t, m in messages}.items()
        }
        for stamp, (topic, message) in enumerate(messages):
            bag.write(connections[topic], stamp * 30_000_000, store.serialize_cdr(message, message.__msgtype__))
    for given in (tmp_path / 'bag', next((tmp_path / 'bag').glob('bag*'))):
        assert (
            run(given, '-o', tmp_path / 'out.jsonl', '--annotate', tmp_path / 'drawn') == 1
            and 'step 1' in capsys.readouterr().err
        )
        assert [(len(r['faces']), len(r['heads'])) for r in records(tmp_path / 'out.jsonl')] == [(1, 0)] * 4 + [(0, 1)]


def test_fit_shapes_from_each_kind_of_file(table, clip_path, tmp_path):
    run(clip_path, '-o', tmp_path / 'faces.jsonl')
    (tmp_path / 'pts').mkdir()
    for k, (points, _) in enumerate(read_shapes([table])):
        np.savetxt(
            tmp_path / 'pts' / f'{k:03}.pts',
            points + 1,
            '%.2f',
            header='version: 1\nn_points: 68\n{',
            footer='}',
            comments='',
        )
    means = []
    for given in (table, tmp_path / 'faces.jsonl', tmp_path / 'pts'):
        assert main(['fit-shapes', str(given), '-o', str(tmp_path / 'model.npz'), '--modes', '5']) == 0
        means.append(ShapeModel.load(tmp_path / 'model.npz').mean)
    assert np.ptp(means, axis=0).max() < 1e-3


@pytest.mark.parametrize(
    'change',
    [
        str.upper,
        lambda text: '\ufeffMy faces\n\n' + text.replace('\n', '\n,,\n'),
        lambda text: text.replace(',', '\t'),
        lambda text: text.replace(',', ';').replace('.', ','),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(table, tmp_path, change):
    (tmp_path / 'saved.CSV').write_text(change(table.read_text()), encoding='utf-8')
    assert np.array_equal(*([points for points, _ in read_shapes([path])] for path in (table, tmp_path / 'saved.CSV')))


def test_a_cut_off_table_names_its_line(table, tmp_path):
    (tmp_path / 'cut.csv').write_text(table.read_text()[:-200])
    with pytest.raises(ValueError, match='line 121'):
        read_shapes([tmp_path / 'cut.csv'])
