"""Reads the measuring sets from a data folder laid out as docs/training.md describes."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image
from scipy.io import loadmat

from training.teacher import read_points

#: CelebAMask-HQ's palette indices for each part.
MASK_LABELS = {
    'right_brow': [7],
    'left_brow': [6],
    'right_eye': [5],
    'left_eye': [4],
    'nose': [2],
    'mouth': [10, 11, 12],
}
SKIN, GLASSES, HAIR_AND_HAT = 1, 3, [13, 14]
VISIBLE_FACE = [SKIN, *(label for labels in MASK_LABELS.values() for label in labels)]
#: The least width in pixels of a labelled face that must be found.
LEAST_WIDTH = 40
_BLACK_KDEF = ('AF10AFFR', 'AF11NEHL', 'BF13NEHR')


class Labelled(NamedTuple):
    """A BGR photo of a face, and its (68, 2) points."""

    photo: np.ndarray
    points: np.ndarray


class Parsed(NamedTuple):
    """A CelebAMask-HQ photo, and each pixel's palette index."""

    photo: np.ndarray
    labels: np.ndarray


class Boxed(NamedTuple):
    """A photo, the (n, 2, 2) least and greatest corners of its faces, and (n,) whether each must be found."""

    path: Path
    boxes: np.ndarray
    counted: np.ndarray


class Posed(NamedTuple):
    """An AFLW2000-3D photo, its (68, 2) points, and its yaw in degrees to the subject's left."""

    path: Path
    points: np.ndarray
    yaw: float


class Acted(NamedTuple):
    """A KDEF photo."""

    path: Path
    person: str
    expression: str  #: AF, AN, DI, HA, NE, SA or SU: afraid, angry, disgusted, happy, neutral, sad, surprised
    view: str  #: S from the front, HL and HR at 45°, FL and FR in profile


class Peak(NamedTuple):
    """The last frame of a CK+ sequence."""

    path: Path
    person: str
    emotion: int  #: 1 to 7
    action_units: frozenset[int]


def files(data: Path, pattern: str) -> list[Path]:
    """Return the sorted files that match, or say which set is missing."""
    found = sorted(data.glob(pattern))
    if not found:
        raise FileNotFoundError(f'nothing matches {pattern} in {data}')
    return found


def photo(path: Path) -> np.ndarray:
    """Return a picture as BGR."""
    pixels = cv2.imread(str(path))
    if pixels is None:
        raise ValueError(f'cannot read {path} as a picture')
    return pixels


def clip(path: Path, size: tuple[int, int] | None = None) -> list[np.ndarray]:
    """Return a video's BGR frames, resized to (width, height) if asked."""
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.resize(frame, size) if size else frame)
    return frames


def grid_clips(data: Path, count: int | None = None) -> list[list[np.ndarray]]:
    """Return the first GRID clips at 640×480."""
    return [clip(path, (640, 480)) for path in files(data, 'grid/*.mpg')[:count]]


def square(picture: np.ndarray, points: np.ndarray, side: int, pixels: int) -> Labelled:
    """Return the square of some side round (n, 2) points, scaled to so many pixels, and the points in it."""
    corner = np.round((points.min(0) + points.max(0) - side) / 2)
    crop = cv2.warpAffine(picture, np.c_[np.eye(2), -corner], (side, side))
    return Labelled(
        cv2.resize(crop, (pixels, pixels), interpolation=cv2.INTER_AREA if side > pixels else cv2.INTER_LINEAR),
        (points - corner + 0.5) * pixels / side - 0.5,
    )


@cache
def labelled_crops(data: Path, *folders: str) -> list[Labelled]:
    """Return 300-W faces as 256 px crops of twice the labelled box."""
    crops = []
    for path in (path for folder in folders for path in files(data, f'{folder}/*.pts')):
        points = read_points(path)
        picture = photo(path.with_suffix('.jpg' if path.with_suffix('.jpg').exists() else '.png'))
        crops.append(square(picture, points, round(2 * np.ptp(points, axis=0).max()), 256))
    return crops


def common_300w(data: Path) -> list[Labelled]:
    """Return the 554 faces of 300-W's common subset."""
    return labelled_crops(data, 'helen/testset', 'lfpw/testset')


def celebamask(data: Path, count: int) -> Iterator[Parsed]:
    """Yield CelebAMask-HQ's first faces by name."""
    for path in files(data, 'celebamask/images/*.jpg')[:count]:
        yield Parsed(photo(path), np.array(Image.open(data / 'celebamask' / 'masks' / f'{path.stem}.png')))


@cache
def bare_faces(data: Path) -> list[Parsed]:
    """Return those of CelebAMask-HQ's first 300 faces that wear no glasses."""
    return [face for face in celebamask(data, 300) if not (face.labels == GLASSES).any()]


def crowds(data: Path) -> list[Boxed]:
    """Return the WIDER FACE photos at hand. Faces count if they are wide enough, valid and not heavily covered."""
    labels = loadmat(files(data, 'wider/wider_face_val.mat')[0])
    paths, photos = {path.stem: path for path in files(data, 'wider/images/*/*.jpg')}, []
    columns = (labels[f'{name}_list'][:, 0] for name in ('file', 'face_bbx', 'invalid_label', 'occlusion_label'))
    for event in zip(*columns):
        for (name,), boxes, invalid, covered in zip(*(column[:, 0] for column in event)):
            if name in paths:
                corner, extent = boxes[:, :2].astype(float), boxes[:, 2:].astype(float)
                counted = (extent[:, 0] >= LEAST_WIDTH) & (invalid.ravel() == 0) & (covered.ravel() < 2)
                photos.append(Boxed(paths[name], np.stack([corner, corner + np.maximum(extent, 1)], 1), counted))
    return photos


def face_masks(data: Path) -> list[Boxed]:
    """Return the first 426 photos of people in masks. Faces count if they are masked and wide enough."""
    photos = []
    for name in (f'maksssksksss{number}' for number in range(426)):
        faces = ElementTree.parse(data / 'masks' / 'annotations' / f'{name}.xml').findall('object')
        boxes = np.array(
            [[face.findtext(f'bndbox/{edge}') for edge in ('xmin', 'ymin', 'xmax', 'ymax')] for face in faces], float
        ).reshape(-1, 2, 2)
        masked = np.array([face.findtext('name') == 'con_mascarilla' for face in faces])
        wide = boxes[:, 1, 0] - boxes[:, 0, 0] >= LEAST_WIDTH
        photos.append(Boxed(data / 'masks' / 'images' / f'{name}.jpg', boxes, masked & wide))
    return photos


@cache
def aflw2000(data: Path) -> list[Posed]:
    """Return AFLW2000-3D. Yaw is the arcsine of the depth component of the unit line from point 36 to 45."""
    faces = []
    for path in files(data, 'aflw2000/*.mat'):
        points = loadmat(path, variable_names=['pt3d_68'])['pt3d_68'].T.astype(float)
        across = points[45] - points[36]
        # The set's z points at the camera.
        yaw = np.degrees(np.arcsin(-across[2] / np.linalg.norm(across)))
        faces.append(Posed(path.with_suffix('.jpg'), points[:, :2], float(yaw)))
    return faces


def kdef(data: Path, *views: str) -> list[Acted]:
    """Return KDEF's people 01 to 15 in some views, less the three photos that are black."""
    return [
        Acted(path, path.stem[1:4], path.stem[4:6], path.stem[6:])
        for path in files(data, 'kdef/*.JPG')
        if path.stem[6:] in views and int(path.stem[2:4]) <= 15 and path.stem not in _BLACK_KDEF
    ]


def ck_peaks(data: Path) -> list[Peak]:
    """Return the 327 CK+ sequences that have an emotion label."""
    import rdata

    present, sequences = rdata.read_rda(files(data, 'ckplus/emotions_set.RData')[0])['emotions_set']
    units = {name: present.dim_1.values[row > 0] for name, row in zip(sequences['video'], present.values)}
    return [
        Peak(
            path,
            path.stem[:4],
            int(float((data / 'ckplus' / 'emotion' / f'{path.stem}.txt').read_text())),
            frozenset(map(int, units[path.stem[:8]])),
        )
        for path in files(data, 'ckplus/Emotions_t/*.png')
    ]


def bioid(data: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield BioID's photos with their (2, 2) right and left pupil. A pair with a damaged file is left out."""
    header = b'P5\n384\n286\n255\n'
    for path in files(data, 'bioid/*.pgm'):
        picture, eyes = path.read_bytes(), path.with_suffix('.eye').read_bytes()
        if picture.startswith(header) and len(picture) == len(header) + 384 * 286 and eyes.startswith(b'#LX'):
            yield photo(path), np.array(eyes.split()[4:8], float).reshape(2, 2)[::-1]


def fairface(data: Path) -> dict[str, list[Path]]:
    """Return FairFace's validation crops by group."""
    present, groups = set(files(data, 'fairface/val/*.jpg')), {}
    with files(data, 'fairface/labels.csv')[0].open() as file:
        for row in csv.DictReader(file):
            if (path := data / 'fairface' / row['file']) in present:
                groups.setdefault(row['race'].replace('_', ' '), []).append(path)
    if not groups:
        raise ValueError('fairface/labels.csv names no file of fairface/val/')
    return dict(sorted(groups.items()))


def padded(path: Path) -> np.ndarray:
    """Return a FairFace crop, padded with black to twice its size."""
    return cv2.copyMakeBorder(photo(path), 112, 112, 112, 112, cv2.BORDER_CONSTANT)


def london_held_out(data: Path, views: str) -> list[Path]:
    """Return every fifth London person's photos, which are not trained on, from the folders that match."""
    return [path for folder in files(data, f'london_views/{views}') for path in files(folder, '*.jpg')[4::5]]


def listed(name: str) -> list[str]:
    """Return the lines of one of the lists that are kept beside this module."""
    return [line for line in Path(__file__).with_name(name).read_text().splitlines() if not line.startswith('#')]


def rooms(data: Path) -> list[Path]:
    """Return the photos of rooms that were not trained on, less those that show a face."""
    with_faces = listed('rooms_with_faces.txt')
    return [path for path in files(data, 'rooms/[89a-f]*.jpg') if path.stem not in with_faces]


def animals(data: Path) -> list[Path]:
    """Return the photos of dogs, wolves, foxes and cats, less those that show a person's face."""
    with_people = listed('animals_with_people.txt')
    return [path for path in files(data, 'animals/*.JPEG') if path.stem.split('_')[0] not in with_people]


def kinect_heads(data: Path) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return Kinect v2 crops, their cameras, and the (3, 3) nose tip and inner eye corners in metres, 0 where
    unknown."""
    return list(named_kinect_heads(data).values())


def named_kinect_heads(data: Path) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return those heads by the start of their files' names."""
    heads = {}
    for line in files(data, 'kinect2_heads/labels.txt')[0].read_text().splitlines():
        name, *numbers = line.split()
        depth = cv2.imread(str(data / 'kinect2_heads' / f'{name}_depth.png'), cv2.IMREAD_UNCHANGED)
        pixels = np.array(numbers[4:], int).reshape(-1, 2)[[8, 2, 4]]
        centre = (np.array(depth.shape[::-1]) - 1) / 2
        marks = np.c_[(pixels - centre) / 365, np.ones(3)] * depth[pixels[:, 1], pixels[:, 0], None] / 1000
        if marks[0, 2]:
            heads[name] = depth, np.r_[365, 365, centre], marks
    return heads
