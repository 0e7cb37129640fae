"""Attention, the speaker, and the events of followed faces."""

import math

import numpy as np
import pytest
from model_faces import appearance_of, dips, face_at, landmarks, ramp, rotation_of, waves

from face_rw.shape import EVENT_KINDS, Describer

RATE = 30


def looking(degrees, yaw=0, hidden=(), shut=0, face_id=1):
    """A face whose eyes look some degrees beside the camera."""
    gaze = np.sin(np.radians(degrees)), 0, -np.cos(np.radians(degrees))
    appearance = appearance_of(rotation_of(yaw), gaze, (shut, shut))
    return face_at(landmarks(yaw, shut=shut), hidden, appearance, face_id)


def run(faces_at, seconds, origin=0.0, **options):
    """Each frame's measures by id, and each event with the time at which it was given."""
    describer, frames, events = Describer(**options), [], []
    for time in np.arange(round(seconds * RATE)) / RATE:
        described = describer.describe(faces_at(time), origin + time)
        frames.append({face_id: features.measures for face_id, features in described.items()})
        events += [(time, event) for event in describer.events]
    return frames, events + [(seconds, event) for event in describer.finish()]


def attends(face_at_time, seconds, **options):
    return np.array([frame[1]['attention'] for frame in run(lambda t: [face_at_time(t)], seconds, **options)[0]])


def test_attention_needs_a_dwell_and_outlasts_a_look_aside():
    assert not attends(lambda t: looking(0 if 0.5 < t < 0.75 else 40), 2).any()
    attention = attends(lambda t: looking(40 if 1 < t < 1.3 or t > 2 else 0), 3)
    assert attention[14:60].all() and not attention[:10].any() and not attention[85:].any()


def test_attention_lasts_in_a_wider_cone_than_it_begins_in():
    assert not attends(lambda t: looking(12), 1).any()
    assert attends(lambda t: looking(12 if t > 0.6 else 0), 2)[-1]
    assert attends(lambda t: looking(12), 1, attention_angle=math.radians(20))[-1]


@pytest.mark.parametrize(
    'face, expected',
    [
        ({'degrees': 0, 'yaw': 35}, 1),
        ({'degrees': 35, 'yaw': 0}, 0),
        ({'degrees': 35, 'yaw': 0, 'hidden': ['left_eye', 'right_eye']}, 1),
        ({'degrees': 0, 'yaw': 35, 'hidden': ['left_eye', 'right_eye']}, 0),
        ({'degrees': 0, 'shut': 1}, 0),
    ],
)
def test_attention_goes_by_the_eyes_and_by_the_head_where_they_are_hidden(face, expected):
    assert attends(lambda t: looking(**face), 0.5)[-1] == expected


@pytest.mark.parametrize('angle', [0, -1, 15, math.nan])
def test_an_attention_angle_that_is_no_cone_is_refused(angle):
    with pytest.raises(ValueError, match='radians'):
        Describer(attention_angle=angle)


def test_the_speaker_is_the_one_who_spoke_first_until_they_stop():
    def faces(t):
        return [
            face_at(landmarks(open=0.4 * dips(t, start, 0.27, 11)), face_id=face_id)
            for face_id, start in ((1, 2), (2, 0.5))
        ]

    speakers = [[face_id for face_id in frame if frame[face_id]['speaker']] for frame in run(faces, 6.5)[0]]
    assert speakers[:15] == [[]] * 15 and speakers[-15:] == [[]] * 15
    assert speakers[30:100] == [[2]] * 70 and speakers[125:145] == [[1]] * 20


def visit(t):
    points = landmarks(
        pitch=14 * dips(t, 1, 0.6),
        yaw=10 * waves(t, 2.3, 0.5),
        shut=dips(t, 0.6, 0.3),
        open=0.4 * dips(t, 3.5, 0.27, 5),
        smile=ramp(t, 6, 0.2) - ramp(t, 7, 0.2),
    )
    return [face_at(points, face_id=5)] if 0.19 < t < 8.01 and not 5.5 < t < 5.7 else []


@pytest.mark.parametrize('origin', [0, 1.7e9])
def test_each_kind_of_event_is_given_with_its_times_and_amplitude(origin):
    frames, events = run(visit, 10, origin)
    ended = {event.kind: event for _, event in events if not math.isnan(event.end)}
    begun = {event.kind: (time, event) for time, event in events if math.isnan(event.end)}
    assert len(events) == 11 and set(ended) == set(EVENT_KINDS) and set(begun) == set(EVENT_KINDS[:4])
    spans = [(0.2, 8), (0.2, 8), (3.6, 4.9), (6.1, 7.1), (0.6, 0.9), (1, 1.6), (2.3, 2.8)]
    for kind, span in zip(EVENT_KINDS, spans):
        assert (ended[kind].start - origin, ended[kind].end - origin) == pytest.approx(span, abs=0.3), kind
    for kind, (time, event) in begun.items():
        assert event.face_id == 5 and event.start == ended[kind].start and origin + time - event.start < 0.45
    assert np.degrees([ended['nod'].amplitude, ended['shake'].amplitude]) == pytest.approx([14, 20], rel=0.25)
    assert ended['smile'].amplitude == max(frame[5]['smile'] for frame in frames if frame)
    assert events[-1][1].kind == 'present' and events[-1][0] < 9.1


def test_every_event_that_begins_ends_once_whatever_the_stamps_and_ids():
    rng, describer, stamp, under_way = np.random.default_rng(0), Describer(), 100.0, set()
    faces = [face_at(landmarks(smile=face_id % 2), face_id=face_id) for face_id in range(4)]

    def take(events):
        for event in events:
            key = event.kind, event.face_id, event.start
            assert (key in under_way) != math.isnan(event.end) and not event.end < event.start
            under_way.symmetric_difference_update([key])

    for _ in range(600):
        stamp += rng.choice([0.1, 0, -0.5, 2, 8, -20], p=[0.85, 0.03, 0.03, 0.03, 0.03, 0.03])
        describer.describe([face for face in faces if rng.random() < 0.3 + 0.2 * face.id], stamp)
        take(describer.events)
    assert under_way
    take(describer.finish())
    assert not under_way and describer.finish() == []


def test_a_still_has_no_events():
    describer = Describer()
    describer.describe([looking(0)], 0.0)
    describer.describe([looking(0, face_id=2)], None)
    assert describer.events == []
