"""``face-rw fit-shapes`` on the files of people who study shapes."""

import json

import numpy as np
import pytest

from face_rw.cli.__main__ import main
from face_rw.io.shape_files import read_shapes
from face_rw.shape import ShapeModel

RNG = np.random.default_rng(0)
SOLID = (RNG.uniform(50, 300, (7, 3)) + RNG.normal(0, 3, (6, 7, 3))).round(3)
FLAT = SOLID[..., :2]


def lines(points, start='', separator=' '):
    return ''.join(start.format(k) + separator.join(map(str, point)) + '\n' for k, point in enumerate(points.tolist()))


def tps(shapes, keyword='LM', more=''):
    return ''.join(
        f'{keyword}={len(points)}\n{lines(points)}{more}IMAGE=my {k}.jpg\nID={k}\nSCALE=0.003\nCOMMENT=1 2\n'
        for k, points in enumerate(shapes)
    )


def editor(points):
    return f'Version 1.0\n{len(points)}\n' + lines(points, 'C000-{:03}    ')


def dta(shapes):
    names = ''.join(f'skull {k}\n' for k in range(len(shapes)))
    return f"'Landmark\n\n1 {len(shapes)}L 21 1 9999 Dim=3\n\n{names}\n" + '\n'.join(map(lines, shapes))


def markups(points):
    placed = [
        {'position': each, 'positionStatus': 'missing' if 9999 in each else 'defined'} for each in points.tolist()
    ]
    return json.dumps({'markups': [{'controlPoints': placed}]})


def read(folder, ending, texts):
    for k, text in enumerate(texts):
        (folder / f'{k}{ending}').write_bytes(text.encode())
    return np.array([shape.points for shape in read_shapes([folder])])


@pytest.mark.parametrize(
    'ending, texts, expected',
    [
        ('.tps', [tps(FLAT)], FLAT),
        ('.TPS', ['\ufeffSkulls\n' + tps(FLAT).lower().replace('\n', ' \r\n\r\n').replace('.', ',')], FLAT),
        ('.tps', [tps(SOLID[:2], 'LM3'), tps(SOLID[2:], 'LM3').replace(' ', '\t').replace('\n', '\r')], SOLID),
        ('.tps', [tps(FLAT, more='CURVES=1\nPOINTS=2\n1 2\n3 4\nVARIABLES=size=3\n')], FLAT),
        ('.tps', [tps(FLAT, 'LM=0\nCURVES=1\nPOINTS')], FLAT),
        ('.pts', list(map(editor, SOLID)), SOLID),
        ('.pts', [f'version: 1\nn_points:  7\n{{\n{lines(points)}}}' for points in FLAT], FLAT),
        ('.pts', [lines(points, separator=',') for points in SOLID], SOLID),
        ('.dta', [dta(SOLID)], SOLID),
        ('.nts', ['" one specimen\n1 7 3 0\n' + lines(points) for points in SOLID], SOLID),
        ('.fcsv', ['# columns = id,x,y,z,label\n' + lines(points, 'F{},', ',') for points in SOLID], SOLID),
        ('.mrk.json', list(map(markups, SOLID)), SOLID),
    ],
)
def test_each_format_gives_its_points(tmp_path, ending, texts, expected):
    np.testing.assert_array_equal(read(tmp_path, ending, texts), expected)


@pytest.mark.parametrize(
    'ending, marker, write',
    [
        ('.tps', -1, lambda shapes: [tps(shapes, 'LM3')]),
        ('.tps', np.nan, lambda shapes: [tps(shapes, 'LM3').replace('nan', 'NA')]),
        ('.pts', 9999, lambda shapes: map(editor, shapes)),
        ('.dta', 9999, lambda shapes: [dta(shapes)]),
        ('.mrk.json', 9999, lambda shapes: map(markups, shapes)),
    ],
)
def test_a_missing_landmark_is_no_place(tmp_path, capsys, ending, marker, write):
    marked = SOLID.copy()
    marked[1, 4] = marker
    assert np.argwhere(np.isnan(read(tmp_path, ending, write(marked))).any(2)).tolist() == [[1, 4]]
    assert main(['fit-shapes', str(tmp_path), '-o', str(tmp_path / 'model.npz')]) == 0
    assert '1 landmark(s) are missing' in capsys.readouterr().err
    variances = ShapeModel.load(tmp_path / 'model.npz').variances
    assert variances.sum() == pytest.approx(ShapeModel.fit(SOLID).variances.sum(), rel=0.15)


def test_an_aligned_shape_may_have_a_point_at_minus_one(tmp_path):
    square = np.array([[[-1, -1], [1, -1], [1, 1], [-1.5, 1]]])
    np.testing.assert_array_equal(read(tmp_path, '.tps', [tps(square)]), square)


@pytest.mark.parametrize(
    'ending, text, cause',
    [
        ('.tps', tps(FLAT)[:60], 'line 1 promises 7 points'),
        ('.tps', tps(FLAT) + tps(FLAT[:, :5]), 'shape number 7'),
        ('.tps', 'nothing', 'LM='),
        ('.pts', editor(SOLID[0]).rpartition('C000')[0], 'expected 7 lines'),
        ('.dta', dta(SOLID)[:-40], 'promises'),
        ('.dta', dta(SOLID).replace(' 21 ', ' 18 '), 'promises'),
        ('.mrk.json', '{}', 'Slicer'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, ending, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, ending, [text])
