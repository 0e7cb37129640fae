"""``face-rw report``, on real tables of each release and on tables whose answers are known."""

import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from command import records, rows, run
from scipy.spatial.transform import Rotation

from face_rw.cli.__main__ import main
from face_rw.io.run_tables import TABLE_READERS
from face_rw.report.study import holm
from face_rw.shape import compare_groups, shape_features
from face_rw.shape.describer import average_face
from face_rw.shape.pose import head_model
from face_rw.shape.signals import Signals

DATA = Path(__file__).parent / 'data'
HOSTILE = '<script>alert("x")</script>&amp;'


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text = [], ''
        self.feed(Path('report.html').read_text(encoding='utf-8'))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f'{data} '

    def paths(self, kind):
        return [attributes['d'] for _, attributes in self.tags if attributes.get('class') == kind]


def report(*arguments):
    assert main(['report', *map(str, arguments)]) == 0
    return rows(Path('report_summary.csv')), Page()


def refusal(capsys, *arguments):
    assert main(['report', *map(str, arguments)]) == 1
    return capsys.readouterr().err


def face(seed=0, change=0.0, yaw=0.0):
    """Return the pixels of one person's model face, changed along a mode and turned."""
    model = head_model()
    amounts = np.random.default_rng(seed).normal(0, 0.5, len(model.modes))
    amounts[0] += change
    points = model.means[6 + round(yaw / 15)] + np.tensordot(amounts, model.modes, 1)
    return 1000 * Rotation.from_euler('y', -yaw, degrees=True).apply(points.T)[:, :2] + 300


def frames(source, count=3, points=None, face_id=1, **measures):
    """Return the rows of one face at 10 frames a second. A measure is a function of the frame's number."""
    points = face() if points is None else points
    landmarks = {f'{axis}{k}': value for k, (u, v) in enumerate(points) for axis, value in zip('uvc', (u, v, 1))}
    return [
        {'source': source, 'frame': k, 'stamp': 100 + k / 10, 'face_id': face_id, 'au12': 0}
        | {name: measure(k) for name, measure in measures.items()}
        | landmarks
        for k in range(count)
    ]


def table(records, name='faces.csv'):
    with open(name, 'w', encoding='utf-8', newline='') as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return name


def study(count=5, change=4.0, length=3):
    return [
        row
        for k in range(count)
        for group, points in (('control', face(k)), ('treated', face(100 + k, change)))
        for row in frames(f'{group}/{k}.mp4', length, points)
    ]


def p_value(page):
    return float(re.search(r'p = ([\d.]+\d)', page.text)[1])


def test_times_shares_and_rates_are_the_known_ones():
    measures = {
        'attention': lambda k: int(k < 25),
        'speaking': lambda k: '' if k >= 80 else 0.9 * (k < 40),
        'speaker': lambda k: 0,
        'smile': lambda k: 0.2 * (k >= 90 or k in (10, 11)),
        'blinks': lambda k: 7 + k // 30,
        'nods': lambda k: int(k > 50),
        'shakes': lambda k: 0,
    }
    # The second face is away for 3 s, and the table has no rows for the 5 s in which both are.
    second = [row for row in frames('a.mp4', 200, face_id=2, **measures) if not 70 <= row['frame'] < 150]
    (first, other), page = report(table((frames('a.mp4', 100, **measures) + second)[::-1]))
    expected = {'in_view_s': 10, 'attending_s': 2.5, 'attending_share': 0.25, 'speaking_s': 4, 'speaking_share': 0.5}
    expected |= {'smiling_s': 1, 'blinks': 3, 'blinks_per_minute': 18, 'nods_per_minute': 6, 'shakes': 0}
    assert {name: float(first[name]) for name in expected} == pytest.approx(expected)
    assert (other['face_id'], other['in_view_s'], other['last_seen_s']) == ('2', '12', '19.9')
    assert [path.count('z') for path in page.paths('band in_view')] == [2, 1]
    assert page.paths('band blinks')[1].count('z') == 3 and 'Not recorded' not in page.text


@pytest.mark.parametrize('stamp', [lambda k: k % 50 / 10, lambda k: k / 10 + 3600 * (k > 50)], ids=['loop', 'pause'])
def test_stamps_that_jump_add_no_time_in_view(stamp):
    (row,), _ = report(table(frames('a.bag', 100, stamp=stamp)))
    assert float(row['in_view_s']) == pytest.approx(10, abs=0.5)


def test_the_time_smiling_is_that_of_the_smile_events():
    rng, signals, features = np.random.default_rng(0), Signals(1), shape_features(face())
    smiles = np.repeat(rng.uniform(0, 0.15, 150), 2)
    events = []
    for k, smile in enumerate(smiles):
        features.measures['smile'] = smile
        events += signals.update(average_face(), features, k / 8, k / 8, 0.2)
    ended = [event for event in events + signals.finish() if event.kind == 'smile' and event.end >= 0]
    (row,), _ = report(table(frames('a.mp4', 300, stamp=lambda k: k / 8, smile=lambda k: smiles[k])))
    assert len(ended) > 5 and float(row['smiling_s']) == sum(event.end - event.start + 1 / 8 for event in ended)


def test_a_real_clip_gives_the_same_from_both_formats(clip_path):
    for name in ('faces.csv', 'faces.jsonl'):
        assert run(clip_path, '-o', name) == 0
    (from_csv,), page = report('faces.csv')
    (from_json,), _ = report('faces.jsonl')
    numbers = [[float(cell or 'nan') for cell in list(row.values())[6:]] for row in (from_csv, from_json)]
    np.testing.assert_allclose(*numbers, atol=2e-4)
    measures = [record['faces'][0]['measures'] for record in records(Path('faces.jsonl'))]
    assert float(from_csv['in_view_s']) == pytest.approx(4.0, abs=0.01)
    assert float(from_csv['blinks']) == measures[-1]['blinks'] and float(from_csv['speaking_share']) > 0
    assert float(from_csv['mean_yaw']) == pytest.approx(np.mean([each['yaw'] for each in measures]), abs=1e-4)
    assert len(page.paths('trace')) == 6 and from_csv['attending_s'] and 'Not recorded' not in page.text
    both, page = report('faces.csv', 'faces.jsonl')
    assert len(both) == 1 and 'counts once' in page.text


@pytest.mark.parametrize('ending', ['csv', 'jsonl'])
def test_tables_of_0_1_0_open_and_nothing_is_invented(ending):
    summaries, page = report(DATA / '0.1.0' / f'faces.{ending}')
    assert [row['source'] for row in summaries] == ['in/00.png', 'in/30.png', 'in/60.png', 'in/depth.png']
    assert (summaries[0]['group'], summaries[0]['mean_mouth_opening']) == ('in', '0.067')
    assert not any(row[name] for row in summaries for name in ('in_view_s', 'attending_share', 'smiling_share', 'nods'))
    assert 'attending, speaking, speaker, smiling, blinks, nods, shakes' in page.text


@pytest.mark.parametrize('ending', ['csv', 'jsonl'])
def test_tables_of_0_2_0_open_and_nothing_is_invented(ending):
    (clip, still, head), page = report(DATA / '0.2.0' / f'faces.{ending}')
    assert (clip['group'], clip['in_view_s'], clip['blinks'], clip['speaking_s']) == ('talk', '0.3', '0', '0')
    assert not clip['attending_s'] and not clip['speaker_s'] and not still['in_view_s']
    assert still['mean_au25'] and head['mean_yaw'] and not head['mean_smile']
    assert 'attending: not recorded' in page.text and not page.paths('band attending')


@pytest.mark.parametrize('release', ['0.1.0', '0.2.0'])
def test_skimming_a_row_reads_what_parsing_all_of_it_does(release):
    def read(ending, lines):
        found = list(TABLE_READERS[ending](lines, ['smile', 'yaw']))
        return repr([(*row[:-1], row.read_landmarks and [a.tolist() for a in row.read_landmarks()]) for row in found])

    lines = (DATA / release / 'faces.jsonl').read_text().splitlines()
    two_faces = [json.dumps({**(r := json.loads(line)), 'faces': r['faces'] * 2}, separators=',:') for line in lines]
    for compact in (lines, two_faces):
        assert read('.jsonl', compact) == read('.jsonl', [json.dumps(json.loads(line)) for line in compact])
    lines = (DATA / release / 'faces.csv').read_text().splitlines()
    assert read('.csv', lines) == read('.csv', ['"' + line.replace(',', '","') + '"' for line in lines])


def test_folders_are_groups_and_a_real_difference_is_found(capsys):
    summaries, page = report(table(study()))
    assert {row['group'] for row in summaries} == {'control', 'treated'} and p_value(page) == pytest.approx(
        2 / 252, 0.01
    )
    assert 'control and treated differ' in capsys.readouterr().out
    assert sum(attributes.get('r') == '4.5' for _, attributes in page.tags) == 10
    assert 'Goodall' not in report('faces.csv', '--group-by', 'none')[1].text


def test_more_frames_are_no_more_evidence():
    short, long = (p_value(report(table(study(change=0, length=length)))[1]) for length in (2, 60))
    assert short == long > 0.05


def test_where_the_camera_stands_is_no_difference_of_shape():
    rows = [row for k in range(6) for yaw in (0, 30) for row in frames(f'{yaw}/{k}.mp4', points=face(k + yaw, yaw=yaw))]
    assert p_value(report(table(rows))[1]) > 0.05


def test_a_list_names_groups_and_people():
    table(study())
    lines = [f'treated/{k};{"DRUG " if k else "Drug"};t{k // 2}' for k in range(4)] + [
        f'./control/{k}.mp4;Placebo;' for k in range(5)
    ]
    Path('groups.csv').write_text(
        '\ufeffOur study\n\nClip;GROUP;Participant\n' + '\n;;\n'.join([*lines, 'typo.mp4;Drug;'])
    )
    summaries, page = report('.', '--groups', 'groups.csv')
    assert [(row['group'], row['person']) for row in summaries[1::2]] == [
        *[('Drug', 't0')] * 2,
        *[('Drug', 't1')] * 2,
        ('', ''),
    ]
    assert '2 and 5' in page.text and 'typo.mp4' in page.text and 'with no group' in page.text


def test_people_in_both_groups_are_paired():
    table([row for k in range(8) for when in (0, 1) for row in frames(f'{when}/{k}.mp4', points=face(k, 0.3 * when))])
    Path('people.csv').write_text('source,person\n' + ''.join(f'{w}/{k}.mp4,p{k}\n' for k in range(8) for w in (0, 1)))
    assert p_value(report('faces.csv')[1]) > 0.5
    _, page = report('faces.csv', '--groups', 'people.csv')
    assert p_value(page) == pytest.approx(2 / 256, 0.01) and '8 paired' in page.text


def test_a_list_may_name_one_face_of_a_clip():
    table([row for k in range(3) for n in (1, 2) for row in frames(f'{k}.mp4', points=face(2 * k + n), face_id=n)])
    Path('list.csv').write_text('source,face_id,group\n' + ''.join(f'{k},2,host\n{k},,guest\n' for k in range(3)))
    summaries, page = report('faces.csv', '--groups', 'list.csv')
    assert [row['group'] for row in summaries] == ['guest', 'host'] * 3 and '3 paired' in page.text


@pytest.mark.parametrize(
    'text, cause',
    [
        ('name,colour\na,b', 'column source'),
        ('source,group\n0.mp4,a', 'could be control/0.mp4 or treated/0.mp4'),
        ('source,group\ncontrol/0,a\ncontrol/0.mp4,b', 'lines 2 and 3 disagree'),
        ('source,group\nother.mp4,a', 'none of its lines'),
        ('source,group,face_id\ncontrol/0,a,first', "line 2: the face_id 'first'"),
    ],
)
def test_a_bad_list_names_its_cause(capsys, text, cause):
    Path('list.csv').write_text(text)
    assert cause in refusal(capsys, table(study(2)), '--groups', 'list.csv')
    assert not list(Path().glob('*report*'))


@pytest.mark.parametrize('dimensions', [2, 3])
def test_landmark_files_give_the_librarys_result(dimensions):
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(7, dimensions)) + rng.normal(0, 0.1, (3, 6, 7, dimensions))
    groups[2, :, 0] += 0.5
    for name, shapes in zip('abc', groups):
        Path(name).mkdir()
        for k, shape in enumerate(shapes):
            np.savetxt(f'{name}/{k}.pts', shape)
    result = compare_groups(*groups[:2])
    assert f"Goodall's F = {result.statistic:.2f}, p = {result.p_value:.3f}" in report('a', 'b')[1].text
    summaries, page = report('.')
    assert len(summaries) == 18 and 'differ in 2 of 3 pairs' in page.text


def test_each_specimen_of_a_file_is_a_unit_and_files_may_be_the_groups():
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(5, 2)) + rng.normal(0, 0.1, (2, 6, 5, 2))
    for name, shapes in zip(('female', 'male'), groups):
        specimens = ['LM=5\n' + ''.join(f'{x} {y}\n' for x, y in shape + 10) for shape in shapes]
        Path(f'{name}.tps').write_text(''.join(specimens) + 'LM=5\n1 2\n3 4\n5 7\n2 2\nNA NA\n')
    summaries, page = report('female.tps', 'male.tps', '--group-by', 'file')
    assert [row['face_id'] for row in summaries] == list('1234567') * 2 and '2 shape(s) with missing' in page.text
    assert f"female and male (Goodall's F = {compare_groups(*groups).statistic:.2f}" in page.text


def test_holms_adjustment():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_users_text_stays_text():
    rows = [
        row | {'label': HOSTILE if k % 2 else '=1+1'} for k in range(4) for row in frames(f'@{k}{HOSTILE}', 3, face(k))
    ]
    summaries, page = report(table(rows), '--title', f'</title>{HOSTILE}')
    assert 'script' not in {tag for tag, _ in page.tags} and f'@0{HOSTILE}' in page.text and 'Goodall' in page.text
    assert (summaries[0]['source'], summaries[0]['group']) == (f'./@0{HOSTILE}', './=1+1')
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ('src', 'href')]
    assert links and all(link.startswith('#') for link in links) and 'url(' not in page.text


@pytest.mark.parametrize('name', ['report.html', 'report_summary.csv'])
def test_it_writes_over_nothing_but_a_report(capsys, name):
    Path(name).write_text('kept')
    assert 'would write over' in refusal(capsys, table(frames('a.mp4')))
    assert Path(name).read_text() == 'kept'


@pytest.mark.parametrize('ending, line', [('csv', 7), ('jsonl', 6)])
def test_a_cut_off_table_names_its_line(capsys, ending, line):
    Path(f'cut.{ending}').write_text((DATA / '0.2.0' / f'faces.{ending}').read_text()[:-100])
    assert f'cut.{ending}: line {line}' in refusal(capsys, f'cut.{ending}')


def test_a_long_clip_makes_a_small_page():
    rng = np.random.default_rng(0)
    report(table(frames('a.mp4', 6000, points=face().round(), yaw=lambda k: rng.normal(), speaking=lambda k: k % 2)))
    assert Path('report.html').stat().st_size < 50_000
