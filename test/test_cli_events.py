"""Events in the files of ``face-rw run``."""

import json

import cv2
import pytest
from command import Recording, records, rows, run


@pytest.fixture(scope='module')
def frames(clip):
    """A face that leaves for two seconds, and is back until the end."""
    return [*clip[:10], *[clip[0] * 0] * 20, *clip[10:15]]


def presence(events):
    return [(event['face_id'], event['start'], event['end']) for event in events if event['kind'] == 'present']


@pytest.mark.parametrize('options', [[], ['--faces-only']])
def test_a_clips_events_are_all_in_both_formats(frames, tmp_path, options):
    writer = cv2.VideoWriter(str(tmp_path / 'clip.avi'), cv2.VideoWriter_fourcc(*'MJPG'), 10, (352, 288))
    for frame in frames:
        writer.write(frame)
    writer.release()
    for name in ('out.csv', 'out.jsonl'):
        assert run(tmp_path / 'clip.avi', '-o', tmp_path / name, *options) == 0
    events = [event for line in records(tmp_path / 'out.jsonl') for event in line['events']]
    assert events == [event for row in rows(tmp_path / 'out.csv') for event in json.loads(row['events'] or '[]')]
    assert presence(events) == [(1, 0.0, None), (1, 0.0, 0.9), (2, 3.0, None), (2, 3.0, 3.4)]


def test_each_camera_of_a_bag_has_its_own_events(frames, tmp_path):
    recording = Recording()
    for k, frame in enumerate(frames[:5]):
        recording.colour('/left/image', 7 + k / 10, frame)
        recording.colour('/right/image', 7.05 + k / 10, frame)
    assert run(recording.save(tmp_path / 'bag'), '-o', tmp_path / 'out.jsonl') == 0
    events = [event for line in records(tmp_path / 'out.jsonl') for event in line['events']]
    assert presence(event for event in events if event['topic'] == '/left/image') == [(1, 7.0, None), (1, 7.0, 7.4)]
    assert presence(event for event in events if event['topic'] == '/right/image')[-1] == (1, 7.05, 7.45)
