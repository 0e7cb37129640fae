"""What a followed face does over time: speaking, blinks, nods, shakes, and its neutral shape."""

import numpy as np
import pytest
from model_faces import dips, face_at, landmarks, ramp, waves
from scipy.special import expit
from support import read_clip

import face_rw
from face_rw import shape_features
from face_rw.behaviour import speaking
from face_rw.behaviour.blinks import Blinks
from face_rw.shape import Describer, Neutral

at_any_rate = pytest.mark.parametrize('rate', [10, 30, 60])


def play(script, seconds, rate, stamp=lambda time: time, noise=0.1, **fixed):
    """The features of a face that follows a script, from time to the arguments of ``landmarks``, with noise."""
    describer, rng = Describer(), np.random.default_rng(0)
    return [
        describer.describe([face_at(landmarks(**script(t), **fixed) + rng.normal(0, noise, (68, 2)))], stamp(t))[1]
        for t in np.arange(0, seconds, 1 / rate)
    ]


def counts(series):
    return [series[-1].measures[name] for name in ('blinks', 'nods', 'shakes')]


def busy(t):
    return {
        'shut': sum(dips(t, start, 0.3) for start in (0.51, 1.33, 1.75, 4.07)),
        'pitch': 12 * dips(t, 0.5, 0.5, 3),
        'yaw': 10 * waves(t, 2.5, 0.5, 2),
    }


@at_any_rate
@pytest.mark.parametrize('roll', [0, 90])
def test_blinks_nods_and_shakes_are_counted(rate, roll):
    assert counts(play(busy, 5, rate, roll=roll)) == [4, 3, 2]


@pytest.mark.parametrize('stamp', [lambda t: 0.0, lambda t: t // 0.2 * 0.2 + t / 1000, lambda t: t - (2 < t < 2.2)])
def test_faulty_stamps_lose_no_count(stamp):
    assert counts(play(busy, 5, 30, stamp)) == [4, 3, 2]


@pytest.mark.parametrize('yaw', [50, 88])
def test_a_turned_head_nods_too(yaw):
    assert counts(play(lambda t: {'pitch': 12 * dips(t, 0.3, 0.5, 2)}, 2, 30, yaw=yaw)) == [0, 2, 0]


@at_any_rate
@pytest.mark.parametrize(
    'script',
    [
        lambda t: {},
        lambda t: {'yaw': 40 * ramp(t, 0.5, 0.3), 'pitch': 20 * ramp(t, 2, 0.3)},
        lambda t: {'yaw': 35 * dips(t, 0.5, 0.8)},
        lambda t: {'pitch': 25 * (ramp(t, 0.5, 0.3) - ramp(t, 2, 0.3))},
        lambda t: {'yaw': 45 * waves(t, 0, 2.5, 2), 'pitch': 15 * waves(t, 0, 4)},
        lambda t: {'shut': ramp(t, 0.5, 0.1) - ramp(t, 2, 0.1)},
        lambda t: {'pitch': -15 * dips(t, 0.5, 0.6) - 15 * dips(t, 2, 0.6)},
        lambda t: {'pitch': 6 * dips(t, 0.5, 0.5)},
    ],
    ids=['still', 'turns', 'looks aside', 'looks down', 'looks round', 'rests the eyes', 'lifts the chin', 'twitches'],
)
def test_other_moves_count_for_nothing(script, rate):
    series = play(script, 4, rate)
    assert counts(series) == [0, 0, 0] and max(each.measures['speaking'] for each in series) < 0.5


@pytest.mark.parametrize('wink, hidden, blinks', [(False, [], 1), (True, [], 0), (True, ['left_eye'], 1)])
def test_a_blink_takes_every_eye_in_view(wink, hidden, blinks):
    describer = Describer()
    for k in range(30):
        points = landmarks(shut=dips(k / 30, 0.3, 0.3))
        points[42:48] = (landmarks() if wink else points)[42:48]
        measures = describer.describe([face_at(points, hidden)], k / 30)[1].measures
    assert measures['blinks'] == blinks


@at_any_rate
def test_speech_is_told_from_a_smile_and_a_yawn(rate):
    def script(t):
        yawn, smile = ramp(t, 0.3, 0.4) - ramp(t, 1.6, 0.4), ramp(t, 5.5, 0.3)
        return {'open': yawn + 0.4 * dips(t, 3, 0.27, 6) + 0.3 * smile, 'smile': smile}

    speech = np.array([each.measures['speaking'] for each in play(script, 7, rate)])
    times = np.arange(len(speech)) / rate
    assert (speech[(times > 3.35) & (times < 4.6)] > 0.5).all() and (speech[(times < 3) | (times > 5.1)] < 0.5).all()


def test_the_speech_network_matches_the_mean_of_plain_grus():
    network, rng = speaking.speech_network(), np.random.default_rng(0)
    series = 0.1 + rng.normal(0, 0.003, (60, len(speaking.LENGTHS)))
    series[20:, 0] += 0.08 * np.sin(np.arange(40))

    def logits(encoder, input_gates, state_gates, output):
        state = np.zeros(len(output) - 1)
        for before, now in zip(series, series[1:]):
            encoded = np.maximum(np.r_[now - before, now[:2], 0.2, 1 / 80, 0.04, 1] @ encoder, 0)
            new = (np.r_[encoded, 1] @ input_gates).reshape(3, -1)
            old = (np.r_[state, 1] @ state_gates).reshape(3, -1)
            reset, kept = expit(new[:2] + old[:2])
            state = kept * state + (1 - kept) * np.tanh(new[2] + reset * old[2])
            yield (np.r_[state, 1] @ output)[0]

    expected = np.mean([list(logits(*member)) for member in zip(*network)], 0)
    state = np.zeros_like(network.output[:, :-1, 0], order='C')
    inputs = [speaking.network_inputs(now, before, -0.2, 80.0, 0.04) for before, now in zip(series, series[1:])]
    found = [speaking._step(state, each, *network) for each in inputs]
    assert found == pytest.approx(expected, abs=1e-3) and max(found[:19]) < 0 < found[-1]


@pytest.mark.parametrize('noise', [0.3, 1, 3])
def test_noise_is_no_speech_and_no_gesture(noise):
    series = play(lambda t: {}, 10, 30, noise=noise)
    assert counts(series) == [0, 0, 0] and np.mean([each.measures['speaking'] > 0.5 for each in series]) < 0.02


def test_a_talker_must_nod_more_deeply():
    def nods(degrees, talk):
        return counts(
            play(lambda t: {'open': talk * dips(t, 0, 0.27, 20), 'pitch': degrees * dips(t, 3, 0.5, 2)}, 5, 30)
        )

    assert [nods(6, 0), nods(6, 0.4), nods(18, 0.4)] == [[0, 2, 0], [0, 0, 0], [0, 2, 0]]


@pytest.mark.parametrize('lowest, cheeks, expected', [(0.1, 0.0, 1), (0.1, 0.7, 0), (0.3, 0.0, 0)])
def test_a_squint_and_wide_eyes_that_relax_are_no_blinks(lowest, cheeks, expected):
    blinks, closing = Blinks(), dips(np.arange(40) / 30, 0.5, 0.3)
    found = [blinks.update(0.45 + (lowest - 0.45) * c, cheeks * c, k / 30, 0.0) for k, c in enumerate(closing)]
    assert sum(blink is not None for blink in found) == expected


def test_lips_too_small_to_read_give_nan():
    assert np.isnan(Describer().describe([face_at(landmarks() / 8)], 0.0)[1].measures['speaking'])


def test_a_hidden_mouth_neither_speaks_nor_is_silent():
    assert np.isnan(Describer().describe([face_at(landmarks(), ['mouth'])], 0.0)[1].measures['speaking'])


def test_a_real_talker_speaks_and_a_held_frame_does_not(clip):
    for frames, speaks in ((clip[55:100], True), ([clip[30]] * 20, False)):
        extractor, describer = face_rw.FaceExtractor(), Describer()
        series = [describer.describe(extractor.process(frame, k / 30), k / 30) for k, frame in enumerate(frames)]
        share = np.mean([each.measures['speaking'] > 0.5 for faces in series for each in faces.values()])
        assert share > 0.5 if speaks else share == 0


def test_real_blinks_are_counted(shared):
    extractor, describer = face_rw.FaceExtractor(), Describer()
    for k, frame in enumerate(read_clip(shared / 'video' / 'grid' / 'pwij3p.mpg')):
        described = describer.describe(extractor.process(frame, k / 25), k / 25)
    assert counts(list(described.values())) == [2, 0, 0]


def test_neutral_keeps_out_a_held_smile_and_drops_one_worn_on_arrival():
    calm, smiling = shape_features(landmarks()), shape_features(landmarks(smile=0.7))
    size, neutral = np.abs(smiling.pose_free - calm.pose_free).max(), Neutral()
    for features in [smiling] * 100 + [calm] * 10 + [smiling] * 5000:
        change = neutral.update(features)
    assert np.abs(change).max() > 0.9 * size
    neutral.set(smiling)
    neutral.update(calm)
    assert not neutral.update(smiling).any()


def test_neutral_does_not_learn_from_talking():
    # This person rests with the lips apart, so the closed lips of speech look calmer than their rest.
    series = play(lambda t: {'open': 0.3 - 0.3 * dips(t, 1, 0.3, 20)}, 7.1, 30)
    assert np.abs(series[-1].from_neutral).max() < 0.2 * max(np.abs(each.from_neutral).max() for each in series)


def test_each_face_has_its_own_past_which_time_ends():
    describer, calm, smiling = Describer(learn_neutral=False), landmarks(), landmarks(smile=1)

    def changed(stamp, **faces):
        described = describer.describe([face_at(p, face_id=ord(name)) for name, p in faces.items()], stamp)
        return [bool(each.from_neutral.any()) for each in described.values()]

    assert changed(10.0, a=calm, b=smiling) == [False, False]
    assert changed(10.1, a=smiling, b=smiling) == [True, False]
    assert changed(None, a=smiling) == [False]
    assert changed(10.2, b=calm) == [True] and describer.set_neutral() == [ord('b')]
    assert changed(15.0, a=smiling, b=calm) == [False, False]
    assert changed(2.0, a=calm) == [False]


def test_a_bad_face_is_reported_and_the_rest_described():
    faces, errors = [face_at(np.ones((68, 2))), face_at(landmarks(), face_id=2)], []
    assert list(Describer().describe(faces, 0.0, on_error=lambda face, error: errors.append(face.id))) == [2]
    assert errors == [1]
    with pytest.raises(ValueError, match='coincide'):
        Describer().describe(faces, 0.0)
