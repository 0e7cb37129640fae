"""Runs every stage for a few steps into an empty folder, to check that the training still works.

It lays out a small data folder from the reference data. What that lacks is made up, and MediaPipe's Face Mesh stands
in for the teachers, so the models that come out are of no use.
"""

from __future__ import annotations

import argparse
import json
import shutil
import tarfile
import tempfile
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

import face_rw
from face_rw.nn.network import MODELS
from training import ict_facekit, image, photos, segmenter, teacher
from training.__main__ import main as train

_PEOPLE = 5
_PHOTOS = 12
_SENTENCES = 6
_IDENTITY_MODES = 50


class _StandInTeachers(teacher.Teachers):
    """Gives Face Mesh's mesh, and random blendshapes and gaze."""

    def __init__(self, data: Path, work: Path) -> None:
        from mediapipe.python.solutions import face_detection, face_mesh

        self._detector = face_detection.FaceDetection(0.3, model_selection=1)
        self._mesh = face_mesh.FaceMesh(static_image_mode=True, refine_landmarks=True)
        self._rng = np.random.default_rng(0)

    def mesh(self, photo: np.ndarray, centre: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, float]:
        faces = self._mesh.process(photo[..., ::-1].copy()).multi_face_landmarks
        if not faces:
            return self._rng.uniform(0, len(photo), (478, 3)), -10.0
        height, width = photo.shape[:2]
        return np.array([(point.x * width, point.y * height, point.z * width) for point in faces[0].landmark]), 10.0

    def blendshapes(self, mesh: np.ndarray) -> np.ndarray:
        return self._rng.uniform(0, 0.04, len(teacher.BLENDSHAPES))

    def gaze(self, photo: np.ndarray, mesh: np.ndarray) -> np.ndarray:
        return np.r_[self._rng.normal(0, 0.1, 2), -1]


class _StandInSegmenter:
    """Calls everything skin."""

    def logits(self, views: list[np.ndarray], prompts: list[np.ndarray]) -> list[np.ndarray]:
        return [np.ones(view.shape[:2], np.float32) for view in views]


def _made(path: Path) -> Path:
    """Return a file's path, once its folder is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        for member in islice(filter(tarfile.TarInfo.isfile, tar), _PHOTOS):
            _made(folder / Path(member.name).name).write_bytes(tar.extractfile(member).read())


def _lay_out_photos(faces: Path, data: Path) -> None:
    _unpack(faces / 'fairface_tight.tar', data / 'fairface' / 'train')
    # Some of those go under the names of listed photos, and of one that is kept out.
    named = {label: name for name, label in photos.listed('fairface_mouths.txt').items() if name[-5] not in '05'}
    for path, name in zip(sorted(data.glob('fairface/train/*.jpg')), [*named.values(), 'fairface/train/40.jpg']):
        shutil.copy(path, data / name)
    _unpack(faces / 'no_face_grocery.tar', data / 'grocery')
    for number, path in enumerate(sorted(data.glob('grocery/*.jpg'))[:2]):
        shutil.copy(path, _made(data / 'rooms' / f'{number}.jpg'))
    wide = sorted(faces.glob('fairface_wide/*.jpg'))[:_PHOTOS]
    for path in wide:
        shutil.copy(path, _made(data / 'fairface_wide' / path.name))
    marks = json.loads((faces / 'london' / 'points.json').read_text())
    for name, turned in zip(sorted(marks)[:_PEOPLE], wide):
        neutral, smiling = faces / 'london' / name, faces / 'london' / name.replace('_03', '_08')
        shutil.copy(smiling, _made(data / 'london_views' / 'smiling_front' / smiling.name))
        shutil.copy(smiling, _made(data / 'congress' / smiling.name))
        shutil.copy(turned, _made(data / 'london_views' / 'neutral_left_3quarter' / name))
        for folder in ('london_views/neutral_front', 'london/canada'):
            shutil.copy(neutral, _made(data / folder / name))
            np.savetxt((data / folder / name).with_suffix('.tem'), marks[name], header='189', comments='')
        shutil.copy(neutral, _made(data / 'afw' / name))
        landmarks = face_rw.extract_faces(cv2.imread(str(neutral)))[0].landmarks
        np.savetxt((data / 'afw' / name).with_suffix('.pts'), landmarks + 1)
    hand = cv2.ellipse(np.full((100, 100, 3), 200, np.uint8), (50, 75), (20, 45), 0, 0, 360, (90, 120, 190), -1)
    cv2.imwrite(str(_made(data / 'hands' / '0' / 'hand.jpg')), hand)


def _lay_out_kit(packed: Path, folder: Path) -> None:
    """Write a packed ICT-FaceKit as its makers ship it."""
    kit, kept = dict(np.load(packed)), np.concatenate(ict_facekit.PARTS)

    def write(name: str, change: np.ndarray | float, polygons: str = '') -> None:
        vertices = np.zeros((kept[-1] + 1, 3))
        vertices[kept] = (kit['mean'] + change) / 10
        _made(folder / f'{name}.obj').write_text('v %.4f %.4f %.4f\n' * len(vertices) % tuple(vertices.flat) + polygons)

    write('generic_neutral_mesh', 0, ''.join(f'f {a} {b} {c}\n' for a, b, c in kept[kit['triangles']] + 1))
    for number, change in enumerate(kit['identity'][:_IDENTITY_MODES]):
        write(f'identity{number:03}', change)
    for name, change in zip(kit['expression_names'], kit['expression']):
        write(name, change)
    (folder / 'vertex_indices.json').write_text(json.dumps({'idx_to_landmark_verts': kit['landmarks68'].tolist()}))


def _lay_out_sentences(clip: Path, folder: Path) -> None:
    for number in range(_SENTENCES):
        shutil.copy(clip, _made(folder / f'{number}.mpg'))
        (folder / f'{number}.align').write_text('25000 50000 word\n')


def _lay_out(reference: Path, data: Path) -> None:
    _lay_out_photos(reference / 'faces', data)
    _lay_out_sentences(reference / 'video' / 'grid' / 'bbaf2n.mpg', data / 'grid_s1')
    _lay_out_kit(reference / 'depth' / 'ict_facekit' / 'ict_facekit.npz', data / 'ict_facekit' / 'FaceXModel')
    shutil.make_archive(str(data / 'empty'), 'zip', _made(data / 'teachers' / 'none').parent)
    (data / 'empty.zip').rename(data / 'teachers' / 'face_landmarker.task')


def check(reference: Path, folder: Path) -> None:
    """Train into a folder, and raise SystemExit unless every shipped model has been made anew, with the same arrays."""
    data, work, models = folder / 'data', folder / 'work', folder / 'models'
    # In a process of its own, since the stages must not inherit the shipped models that it reads.
    process = get_context('fork').Process(target=_lay_out, args=(reference, data))
    process.start()
    process.join()
    teacher.Teachers = _StandInTeachers
    segmenter.Segmenter = _StandInSegmenter
    image.BATCH['cpu'] = 12
    options = [f'--data={data}', f'--work={work}', f'--models={models}', '--fraction=0']
    train([*options, '--only', 'ict_facekit', 'labels', 'places', 'backgrounds', 'photos', 'round1'])
    # A few steps from nothing find no face, and the later stages need some.
    for name in ('round1.done', 'round_1.pt'):
        (work / name).unlink()
    train([*options, '--from-shipped'])
    for shipped in sorted(MODELS.glob('*.npz')):
        if not (models / shipped.name).exists() or set(np.load(models / shipped.name)) != set(np.load(shipped)):
            raise SystemExit(f'The training did not make {shipped.name} as it is shipped.')
    print('Every model was made.')


if __name__ == '__main__':
    parser = argparse.ArgumentParser('python -m training.smoke', description=__doc__)
    parser.add_argument('reference', type=Path, help='the reference data, with its folders faces/, video/ and depth/')
    with tempfile.TemporaryDirectory() as temporary:
        check(parser.parse_args().reference, Path(temporary))
