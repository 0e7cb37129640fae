"""The face-rw command."""

import csv
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from command import complaints, records, rows, run
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation
from support import gap, read_clip

import face_rw
from face_rw import Head, ShapeModel
from face_rw.cli.__main__ import main
from face_rw.core.face import label_image
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.depth.view import View
from face_rw.fusion import FacePlacer
from face_rw.io.pictures import read_picture
from face_rw.io.results import HEAD_OUTPUTS, FoundHead
from face_rw.io.shape_files import read_shapes
from face_rw.shape import Describer
from face_rw.shape.fields import shape_fields

RELEASED = Path(__file__).parent / 'data' / '0.1.0'


@pytest.fixture(scope='module')
def table(clip_path, tmp_path_factory):
    path = tmp_path_factory.mktemp('run') / 'faces.csv'
    assert run(clip_path, '-o', path, '--annotate', path.with_suffix('.mp4')) == 0
    return path


def test_a_clip_gives_rows_and_a_video(table):
    found = rows(table)
    assert [int(row['frame']) for row in found] == list(range(120)) and float(found[0]['u36']) < float(found[0]['u45'])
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
    assert len(complaints(capsys)) == 1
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


def photo(path, bgr):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, bgr)[1].tobytes())
    return path


@pytest.mark.parametrize('form', ['JPEG', 'PNG', 'TIFF', 'WEBP'])
def test_every_exif_orientation_of_every_format(portrait, tmp_path, form):
    for orientation in range(1, 9):
        image, path = Image.fromarray(portrait[:64, :96, ::-1]), tmp_path / 'photo'
        image.getexif()[0x0112] = orientation
        image.save(path, form, exif=image.getexif().tobytes(), **({} if form == 'TIFF' else {'quality': 98}))
        assert np.abs(read_picture(path).pixels[..., ::-1] - np.array(ImageOps.exif_transpose(image), int)).mean() < 3


def test_a_picture_that_is_not_read_whole_says_so(portrait, tmp_path, capsys):
    data = photo(tmp_path / 'holed.jpg', portrait).read_bytes()
    (tmp_path / 'holed.jpg').write_bytes(data[:9000] + data[15000:])
    assert run(tmp_path / 'holed.jpg', '-o', tmp_path / 'out.csv') == 1 and 'is lost' in capsys.readouterr().err
    Image.fromarray(portrait).save(tmp_path / 'two.tif', save_all=True, append_images=[Image.fromarray(portrait)])
    assert run(tmp_path / 'two.tif', '-o', tmp_path / 'out.csv') == 0 and '2 pages' in capsys.readouterr().err


def test_linked_folders_are_followed_once_and_other_endings_counted(portrait, tmp_path, capsys):
    photo(tmp_path / 'elsewhere' / 'a.pnm', portrait)
    (tmp_path / 'in').mkdir()
    (tmp_path / 'in' / 'happy').symlink_to(tmp_path / 'elsewhere')
    (tmp_path / 'in' / 'loop').symlink_to(tmp_path / 'in')
    (tmp_path / 'in' / 'b.cr2').touch()
    assert run(tmp_path / 'in', '-o', tmp_path / 'out.csv') == 0 and '.cr2' in capsys.readouterr().out
    assert [(row['label'], row['face_count']) for row in rows(tmp_path / 'out.csv')] == [('happy', '1')]
    (tmp_path / 'in' / 'gone.jpg').symlink_to(tmp_path / 'nowhere')
    assert run(tmp_path / 'in', '-o', tmp_path / 'out.csv') == 1 and 'broken link' in capsys.readouterr().err


def test_several_inputs_labels_and_presence(portrait, tmp_path):
    photo(tmp_path / 'happy' / 'a.png', portrait)
    given = tmp_path / 'happy', photo(tmp_path / '=sad' / 'a.png', 0 * portrait), '-o', tmp_path / 'out.csv'
    assert run(*given, '--annotate', tmp_path / 'drawn', '--labels', tmp_path / 'labels') == 0
    found = [(row['label'], row['face_count'], row['face_id']) for row in rows(tmp_path / 'out.csv')]
    assert (
        found == [('happy', '1', '1'), ('./=sad', '0', '')] and len(list(tmp_path.glob('drawn/*/a.annotated.png'))) == 2
    )
    labels = cv2.imread(str(tmp_path / 'labels' / 'happy' / 'a.png.labels.png'), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(labels, label_image(face_rw.extract_faces(portrait), portrait.shape))
    assert run(*given, '--faces-only') == 0
    (row,) = rows(tmp_path / 'out.csv')
    assert [name[7:] for name in row if name.startswith('vector_')] == list(face_rw.shape.FEATURE_NAMES)


def test_drawings_among_the_inputs_are_left_out_and_photos_beside_them_are_not(portrait, tmp_path):
    photo(tmp_path / 'in' / 'a.png', portrait)
    photo(tmp_path / 'in' / 'drawn' / 'b.png', portrait)
    for _ in range(2):
        assert run(tmp_path / 'in', '-o', tmp_path / 'out.csv', '--annotate', tmp_path / 'in' / 'drawn') == 0
        assert [row['source'][-5:] for row in rows(tmp_path / 'out.csv')] == ['a.png', 'b.png']


def test_both_formats_hold_every_field_as_the_library_gives_it(clip, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / 'a.avi'), cv2.VideoWriter_fourcc(*'MJPG'), 25, (352, 288))
    for frame in clip[:10]:
        writer.write(frame)
    writer.release()
    for ending in ('csv', 'jsonl'):
        assert run(tmp_path / 'a.avi', '-o', tmp_path / f'out.{ending}', '--smoothing', 2) == 0
    extractor, describer, placer = face_rw.FaceExtractor(smoothing=2), Describer(), FacePlacer()
    for number, frame in enumerate(read_clip(tmp_path / 'a.avi')):
        faces = extractor.process(frame, number / 25)
        (features,), (placed,) = describer.describe(faces, number / 25).values(), placer.place(faces, frame.shape)
    row, (face,) = rows(tmp_path / 'out.csv')[-1], records(tmp_path / 'out.jsonl')[-1]['faces']
    assert list(face['blendshapes']) == list(features.blendshapes)
    face['blendshapes'] = list(face['blendshapes'].values())
    for field in shape_fields(len(features.modes)):
        cells = (
            [row[name] for name in row if name.startswith(f'{field.name}_')] if field.count > 1 else [row[field.name]]
        )
        for values in ([cell or 'nan' for cell in cells], (face['measures'] if field.measure else face)[field.name]):
            np.testing.assert_allclose(np.array(values, float), field.read(features), atol=10.0**-field.digits)
    in_row = [[float(row[f'{axis}{k}']) for axis in 'xyz'] for k in range(68)]
    contours = np.concatenate([part['contour_3d'] for part in face['parts'].values()])
    np.testing.assert_allclose(np.r_[in_row, contours, face['pupils_3d']], placed.points, atol=1e-5)
    np.testing.assert_allclose(Rotation.from_quat(face['orientation']).as_matrix(), placed.rotation, atol=1e-4)
    np.testing.assert_allclose([float(row['left_pupil_u']), face['pupils'][1][0]], faces[0].pupils[1, 0], atol=0.01)


def test_a_head_has_the_angles_that_a_face_would(portrait):
    turned = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((128, 128), 15, 1), (256, 256))
    (face,) = face_rw.extract_faces(turned)
    (placed,), measures = FacePlacer().place([face], turned.shape), face_rw.shape_features(face).measures
    frame, origin = Rotation.from_rotvec([1, 2, 0.3]).as_matrix(), np.array([4.0, 5, 6])
    view = View(None, origin, frame)
    head = Head(1, 1, None, None, None, np.ones(3), (view.to_input(placed.position), frame.T @ placed.rotation))
    angles = {output.key: output.read(FoundHead(head, True, view)) for output in HEAD_OUTPUTS if output.measure}
    assert angles == pytest.approx({name: measures[name] for name in ('yaw', 'pitch', 'roll')}, abs=0.02)


def test_the_librarys_options_reach_it(portrait, tmp_path, capsys):
    depth, out = render(mean_face((0, 0, 0.7))[0]), tmp_path / 'out.jsonl'
    given = photo(tmp_path / 'depth.png', depth * 4), '-o', out, '--intrinsics', *CAMERA, '--depth-scale', 0.00025
    assert run(*given, '--no-networks', '--radius-divisor', 5) == 0
    (head,) = face_rw.DepthLocator(networks=False, radius_divisor=5).from_depth(depth, CAMERA)
    np.testing.assert_allclose(records(out)[0]['heads'][0]['nose_tip'], head.nose_tip, atol=2e-5)
    given = photo(tmp_path / 'photo.png', portrait), '-o', out
    assert run(*given, '--no-walk', '--model', RELEASED / 'model.npz') == 0
    (face,) = records(out)[0]['faces']
    np.testing.assert_allclose(face['landmarks'], face_rw.extract_faces(portrait, walk=False)[0].landmarks, atol=0.01)
    assert len(face['modes']) == 2
    assert run(*given, '--min-confidence', 2) == 1 and 'min_confidence' in capsys.readouterr().err


def test_a_calibration_file_gives_the_metres(portrait, tmp_path, capsys):
    (tmp_path / 'camera.yaml').write_text(
        'image_width: 256\nimage_height: 256\ncamera_matrix:\n  data: [900, 0, 128, 0, 900, 128, 0, 0, 1]\n'
        'distortion_model: plumb_bob\ndistortion_coefficients:\n  data: [1e-05, 0, 0, 0, 0]\n'
    )
    given = '-o', tmp_path / 'out.jsonl', '--calibration', tmp_path / 'camera.yaml'
    assert run(photo(tmp_path / 'a.png', portrait), *given) == 0
    (face,) = records(tmp_path / 'out.jsonl')[0]['faces']
    pixels = face_rw.Intrinsics(900, 900, 128, 128).project(np.array(face['landmarks_3d']))
    assert face['depth_source'] == 1 and np.abs(pixels - face['landmarks']).max() < 0.05
    assert run(photo(tmp_path / 'b.png', portrait[:200]), *given) == 1 and '256×256' in capsys.readouterr().err
    (tmp_path / 'camera.yaml').write_text('')
    assert run(tmp_path / 'a.png', *given) == 1 and 'it is empty' in capsys.readouterr().err


@pytest.mark.parametrize('name', ['faces.csv', 'faces.jsonl'])
def test_what_release_0_1_wrote_gives_the_model_that_it_fitted(tmp_path, name):
    assert main(['fit-shapes', str(RELEASED / name), '-o', str(tmp_path / 'model.npz')]) == 0
    new, old = ShapeModel.load(tmp_path / 'model.npz'), ShapeModel.load(RELEASED / 'model.npz')
    assert len(read_shapes([RELEASED / name])) == 3 and face_rw.procrustes_distance(new.mean, old.mean) < 1e-3
    np.testing.assert_allclose(new.variances, old.variances, rtol=0.02)


@pytest.mark.parametrize('name', ['clip.mpg', 'notes.txt', 'scan.npz'])
def test_fit_shapes_writes_over_nothing_but_a_model(tmp_path, name):
    (tmp_path / name).write_text('kept')
    assert main(['fit-shapes', str(RELEASED / 'faces.csv'), '-o', str(tmp_path / name)]) == 1
    assert (tmp_path / name).read_text() == 'kept'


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
    (tmp_path / 'cut.csv').write_text(table.read_text().rpartition(',"[')[0][:-200])
    with pytest.raises(ValueError, match='line 121'):
        read_shapes([tmp_path / 'cut.csv'])


AFTER_COMPILING = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from face_rw.cli.__main__ import main

def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {(each.__name__, types) for each in kernels for types in each.signatures}

assert main(['compile']) == 0
before = loaded()
assert main(['run', *sys.argv[1:]]) == 0
assert loaded() == before, loaded() - before
"""


def test_compile_leaves_no_kernel_for_a_run(portrait, clip_path, tmp_path):
    photo(tmp_path / 'a.png', portrait)
    photo(tmp_path / 'grey.png', portrait[..., 1])
    photo(tmp_path / 'depth.png', render(mean_face((0, 0, 0.7))[0]))
    (tmp_path / 'a.obj').write_text('v 0 0 0\nv 0.2 0 0\nv 0 0.2 0.1\nf 1 2 3\n')
    given = tmp_path, clip_path, '-o', tmp_path / 'out.csv', '--intrinsics', *map(str, CAMERA)
    subprocess.run([sys.executable, '-c', AFTER_COMPILING, *given], check=True)
