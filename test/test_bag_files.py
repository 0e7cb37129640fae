"""Bags as recorders leave them: compressed, split, renamed, cut off and with holes. No face is looked for."""

import shutil
import sqlite3
import struct

import numpy as np
import pytest
from command import Recording

from face_rw.io.bags import Bag
from face_rw.io.inputs import inputs_in

FRAMES = np.random.default_rng(0).integers(1, 16, (60, 144, 180, 3), np.uint8)
FORMS = [
    ('MCAP', None),
    ('MCAP', 'STORAGE'),
    ('MCAP', 'FILE'),
    ('SQLITE3', None),
    ('SQLITE3', 'FILE'),
    ('SQLITE3', 'MESSAGE'),
]


def record(folder, storage='MCAP', compression=None, numbers=range(60)):
    """Save a bag whose stamps are its frames' numbers, and return its storage file."""
    bag = Recording()
    for number in numbers:
        bag.colour('/image', number, FRAMES[number])
    return next(path for path in bag.save(folder, storage, compression).iterdir() if path.suffix != '.yaml')


def read(path):
    """Return the numbers of the frames that a bag gives intact, and what it reports as lost."""
    losses, numbers = [], []
    with Bag(path, losses.append) as bag:
        for recorded in bag.messages(['/image']):
            try:
                message = recorded.read()
            except ValueError as error:
                losses.append(str(error))
                continue
            if message.data.tobytes() == FRAMES[message.header.stamp.sec, ..., ::-1].tobytes():
                numbers.append(message.header.stamp.sec)
    return numbers, losses


@pytest.mark.parametrize('storage, compression', FORMS)
def test_each_compression_is_read_with_its_metadata_or_without(tmp_path, storage, compression):
    folder = tmp_path / 'bag'
    file = record(folder, storage, compression, range(20))
    assert read(folder) == read(file) == (list(range(20)), [])
    (folder / 'metadata.yaml').write_text((folder / 'metadata.yaml').read_text()[:70])
    assert read(folder) == (list(range(20)), [])
    (folder / 'metadata.yaml').unlink()
    assert inputs_in([folder], print)[0] == [file]


@pytest.mark.parametrize('storage, compression', FORMS)
def test_a_file_that_is_cut_off_gives_its_start(tmp_path, storage, compression):
    file = record(tmp_path / 'bag', storage, compression)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    for path in (file, file.parent):
        numbers, losses = read(path)
        assert numbers == list(range(len(numbers))) and 34 <= len(numbers) <= 40 and 'cut off' in losses[0]
    assert 'of its 60 messages' in losses[-1]


@pytest.mark.parametrize('storage, compression', [('MCAP', None), ('MCAP', 'STORAGE'), ('SQLITE3', None)])
@pytest.mark.parametrize('filling', [bytes, np.random.default_rng(0).bytes])
def test_a_hole_is_reported_and_what_follows_it_is_read(tmp_path, storage, compression, filling):
    file = record(tmp_path / 'bag', storage, compression)
    whole = file.read_bytes()
    size = len(whole) // 20
    for start in range(2 * size, 15 * size, 2 * size):
        file.write_bytes(whole[:start] + filling(size) + whole[start + size :])
        numbers, losses = read(file)
        # A compressed chunk, of 14 of these frames, is lost whole.
        assert losses and len(numbers) >= (30 if compression else 50) and numbers[-1] == 59


@pytest.mark.parametrize('compression', [None, 'STORAGE'])
def test_an_mcap_that_lacks_its_middle_or_its_start(tmp_path, compression):
    file = record(tmp_path / 'bag', 'MCAP', compression)
    whole = file.read_bytes()
    size = len(whole) // 20
    for data in (whole[: 8 * size] + whole[9 * size :], bytes(size) + whole[size:]):
        file.write_bytes(data)
        numbers, losses = read(file)
        assert len(numbers) >= (30 if compression else 55) and numbers[-1] == 59 and 'of its 60' in losses[-1]


def mcap_record(opcode, *parts):
    body = b''.join(struct.pack('<I', len(part)) + part.encode() if isinstance(part, str) else part for part in parts)
    return struct.pack('<BQ', opcode, len(body)) + body


@pytest.mark.parametrize('codec', [None, 'lz4'])
def test_an_mcap_with_no_summary_and_no_chunks_or_lz4_ones(tmp_path, codec):
    with Bag(record(tmp_path / 'bag', numbers=range(30)), print) as bag:
        messages = [bytes(each.data) for each in bag.messages(['/image'])]
    data = mcap_record(3, b'\1\0', 'sensor_msgs/Image', 'ros2msg', '')
    data += mcap_record(4, b'\7\0\1\0', '/image', 'cdr', '')
    data += b''.join(mcap_record(5, struct.pack('<HIQQ', 7, 0, k, k), each) for k, each in enumerate(messages))
    if codec:
        packed = pytest.importorskip('lz4.frame').compress(data)
        data = mcap_record(6, struct.pack('<QQQI', 0, 29, len(data), 0), codec, struct.pack('<Q', len(packed)), packed)
    magic = b'\x89MCAP0\r\n'
    (tmp_path / 'a.mcap').write_bytes(magic + mcap_record(1, 'ros2', '') + data + mcap_record(2, bytes(20)) + magic)
    assert read(tmp_path / 'a.mcap') == (list(range(30)), [])


@pytest.mark.parametrize('storage', ['MCAP', 'SQLITE3'])
def test_messages_that_were_written_out_of_order_come_by_time(tmp_path, storage):
    bag = Recording()
    for number in np.random.default_rng(0).permutation(40).tolist():
        bag.colour('/image', number, FRAMES[number])
    assert read(bag.save(tmp_path / 'bag', storage, in_order=False)) == (list(range(40)), [])


def test_messages_in_the_log_of_a_killed_recorder_are_read(tmp_path):
    database = sqlite3.connect(record(tmp_path / 'bag', 'SQLITE3', numbers=range(4)))
    database.executescript('pragma journal_mode = wal; delete from messages where id = 1; pragma wal_checkpoint')
    database.executescript('insert into messages select id + 9, topic_id, timestamp + 9000000000, data from messages')
    killed = shutil.copytree(tmp_path / 'bag', tmp_path / 'killed', ignore=shutil.ignore_patterns('*.yaml'))
    database.close()
    before = {path: path.read_bytes() for path in killed.iterdir()}
    assert read(killed / 'bag.db3') == ([1, 2, 3, 1, 2, 3], [])
    assert before == {path: path.read_bytes() for path in killed.iterdir()}


@pytest.mark.parametrize(
    'name', ['walk_{}', 'renamed_{}', '{}_walk_2026_05_23-10_00_00', '{}_rosbag2_2026_05_23-10_00_00']
)
@pytest.mark.parametrize('compression', [None, 'FILE'])
def test_the_files_of_a_recording_with_no_metadata_are_one_bag(tmp_path, name, compression):
    folder = tmp_path / 'all' / 'walk'
    folder.mkdir(parents=True)
    (folder / 'rig.jpg').touch()
    for number in (0, 2, 10):
        file = record(tmp_path / str(number), 'MCAP', compression, [number])
        file.rename(folder / (name.format(number) + ''.join(file.suffixes)))
    assert inputs_in([folder.parent], print)[0] == [folder, folder / 'rig.jpg']
    assert read(folder) == ([0, 2, 10], [])


@pytest.mark.parametrize(
    'stems', [('person_1', 'person_2'), ('0_rosbag2_2026_05_23-10_00_00', '0_rosbag2_2026_05_24-09_00_00')]
)
def test_recordings_that_share_a_folder_stay_apart(tmp_path, stems):
    files = [tmp_path / f'{stem}.mcap' for stem in stems]
    for file in files:
        file.touch()
    assert inputs_in([tmp_path], print)[0] == files


def test_a_file_that_was_unpacked_beside_its_twin_counts_once(tmp_path):
    packed = record(tmp_path / 'bag', 'SQLITE3', 'FILE', range(3))
    record(tmp_path / 'plain', 'SQLITE3', None, range(3)).rename(packed.with_suffix(''))
    assert read(tmp_path / 'bag') == ([0, 1, 2], [])


@pytest.mark.parametrize('content', [None, b'', b'not a bag' * 100])
@pytest.mark.parametrize('storage', ['MCAP', 'SQLITE3'])
def test_a_missing_or_ruined_file_costs_the_others_nothing(tmp_path, storage, content):
    file = record(tmp_path / 'bag', storage, numbers=range(3))
    metadata, other = file.with_name('metadata.yaml'), file.with_stem('first')
    metadata.write_text(metadata.read_text().replace(f'- {file.name}', f'- bag/{other.name}\n  - {file.name}'))
    if content is not None:
        other.write_bytes(content)
    numbers, (loss,) = read(file.parent)
    assert numbers == [0, 1, 2] and 'first' in loss
