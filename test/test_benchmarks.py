"""The benchmarks' own bookkeeping: verdicts, the page, matching, the cache and ablations."""

import math
import shutil

import numpy as np
import pytest

import face_rw
from benchmarks import cache, page
from benchmarks.ablations import ABLATIONS, Ablation, taken_out
from benchmarks.found import Found, in_box
from benchmarks.report import OURS, Table, judged


def table_of(title, found, error):
    table = Table(title, 'A\n   method.', ['Measure', OURS, 'One', 'Two', 'Target'])
    table.compare('Found', found, '≥ 91')
    table.compare('Error', error, '≤ 2')
    return table


def test_a_row_says_who_is_ahead_and_whether_its_target_is_met():
    assert table_of('T', [91, 95.5, 91.001], [2.004, None, 1.5]).rows == [
        ['Found', '91.00', '**95.50**', '91.00', '≥ 91: met'],
        ['Error', '2.00', '', '**1.50**', '≤ 2: **missed**'],
    ]


def test_a_figure_that_could_not_be_taken_meets_nothing():
    assert table_of('T', [math.nan, 50], [math.inf, math.nan]).rows == [
        ['Found', 'none', '**50.00**', '', '≥ 91: **missed**'],
        ['Error', 'never', 'none', '', '≤ 2: **missed**'],
    ]
    assert judged(math.nan, '≤ 1') == 'none, ≤ 1: **missed**'


def test_writing_a_section_keeps_the_others_and_renews_the_lists(tmp_path):
    path, order = tmp_path / 'page.md', ['a.first', 'b.second']
    path.write_text(f'Prose.\n\n{page.MARK}{page.END}More.\n')
    second = table_of('Second, too', [80, 85], [1, 3])
    page.write(path, order, 'b.second', second.markdown())
    page.write(path, order, 'a.first', table_of('First', [95, 90], [3, 4, 1]).markdown())
    assert list(second.missed()) == ['Found'] and 'Target' not in path.read_text()
    assert '- [First](#first): Error (Two)\n- [Second, too](#second-too): Found (One)\n' in path.read_text()
    mended = table_of('First', [95, 90], [1, 4, 2])
    page.write(path, order, 'a.first', mended.markdown())
    assert path.read_text().startswith('Prose.\n') and path.read_text().endswith('More.\n')
    assert '[First]' not in path.read_text()
    assert [table.rows for table in page.tables_of(path.read_text())] == [
        [row[:-1] for row in table.rows] for table in (mended, second)
    ]


def test_the_page_opens_with_our_figure_as_video_beside_the_best_peers():
    stills, video = table_of('Landmarks', [1, 2, 3], [1, 2, 3]), Table('Stills and video', '', ['Measure', 'As video'])
    stills.compare('Error, %', [3.4, 3.9, 3.7], '≤ 3')
    video.add('Landmark error, %', judged(3.55, '≤ 3'))
    opening = page.summary([stills.without_targets(), video.without_targets()])
    assert '| Landmark error on 300-W, % | 3.55 | Two 3.70 | [Landmarks](#landmarks) |' in opening


@pytest.mark.parametrize(
    ('centre', 'size', 'expected'),
    [
        ((50, 50), 46, True),
        ((99, 1), 199, True),
        ((50, 50), 44, False),
        ((50, 50), 201, False),
        ((101, 50), 100, False),
    ],
)
def test_a_face_belongs_to_a_box_by_its_place_and_size(centre, size, expected):
    assert bool(in_box([Found(np.array(centre), size)], np.array([(0, 0), (100, 100)]))) == expected


def test_a_result_is_kept_for_the_same_peer_and_pixels_alone(tmp_path, monkeypatch, request):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    cache._database.cache_clear()
    request.addfinalizer(cache._database.cache_clear)
    picture, runs = np.arange(6).reshape(2, 3), iter(range(9))
    asked = [('1.0', picture), ('1.1', picture), ('1.0', picture.reshape(3, 2)), ('1.0', picture[::-1])]
    for _ in range(2):
        assert [cache.remembered(peer, lambda _: next(runs), pixels) for peer, pixels in asked] == [0, 1, 2, 3]
        cache._database.cache_clear()


def test_a_stage_that_is_never_called_is_an_error():
    ablation = Ablation('shutil.which', lambda real, name: f'no {name}')
    with taken_out(ablation):
        assert shutil.which('sh') == 'no sh'
    with pytest.raises(RuntimeError, match='never called shutil.which'), taken_out(ablation):
        pass


@pytest.mark.parametrize('name', ABLATIONS)
def test_each_ablation_changes_what_the_pipeline_gives(name, clip):
    def run():
        extractor = face_rw.FaceExtractor()
        face = [extractor.process(frame, k / 30) for k, frame in enumerate(clip[:4])][-1][0]
        masks = [part.full_mask(clip[0].shape) for part in face.parts.values()]
        return np.r_[face.landmarks.ravel(), np.ravel(masks)]

    with taken_out(ABLATIONS[name]):
        without = run()
    assert not np.array_equal(without, run())
