"""``face-rw run`` on clips: their times, their damage, and the clips that it writes."""

import resource
import signal
import struct

import cv2
import numpy as np
import pytest
from command import records, run
from support import read_clip

import face_rw
from face_rw.io.clips import Clip

TICKS = 512  # of a frame at 25 Hz


def write(path, frames, codec='mp4v'):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame))
    writer.release()
    return path


def edit(path, kind, change):
    """Change the body of one box of an MP4 whose index comes last, and the sizes of the boxes round it."""
    data = bytearray(path.read_bytes())
    index = data.rindex(b'moov') - 4
    start = data.index(kind, index) - 4
    end = start + int.from_bytes(data[start : start + 4], 'big')
    body = change(bytes(data[start + 8 : end]))
    data[start + 8 : end] = body
    for name in (b'moov', b'trak', b'edts', b'mdia', b'minf', b'stbl', kind):
        at = data.index(name, index) - 4
        size = int.from_bytes(data[at : at + 4], 'big')
        if at <= start < at + size:
            data[at : at + 4] = (size + start + 8 + len(body) - end).to_bytes(4, 'big')
    path.write_bytes(data)


def show(path, start, frames):
    edit(path, b'elst', lambda body: body[:8] + struct.pack('>II', 40 * frames, TICKS * start) + body[16:])


def test_each_frame_has_its_own_time(clip, tmp_path):
    path = write(tmp_path / 'slowing.mp4', clip[:20])
    edit(path, b'stts', lambda _: struct.pack('>6I', 0, 2, 10, TICKS, 10, 4 * TICKS))
    show(path, 0, 50)
    assert run(path, '-o', tmp_path / 'out.jsonl') == 0
    stamps = [record['stamp'] for record in records(tmp_path / 'out.jsonl')]
    np.testing.assert_allclose(stamps, np.r_[0:10, 10:50:4] / 25, atol=1e-3)


def test_a_clip_trimmed_without_encoding_again_is_sound(clip, tmp_path):
    path = write(tmp_path / 'trimmed.mp4', clip[:60])
    show(path, 40, 15)
    assert [round(25 * stamp) for stamp, _ in Clip(path)] == list(range(15))


FORMATS = [('a.mp4', 'mp4v'), ('a.mkv', 'mp4v'), ('a.avi', 'MJPG'), ('a.avi', 'mp4v'), ('a.ts', 'mpg2')]


@pytest.mark.parametrize('name, codec', FORMATS)
@pytest.mark.parametrize('damage', ['cut', 'zeroed', 'removed'])
def test_lost_frames_are_reported_and_the_others_read(clip, tmp_path, name, codec, damage):
    path = write(tmp_path / name, clip[:50], codec)
    np.testing.assert_allclose([stamp for stamp, _ in Clip(path)], np.arange(50) / 25, atol=1e-3)
    data = path.read_bytes()
    start, end = len(data) // 2, len(data) * 2 // 3
    path.write_bytes(
        data[:start] + {'cut': b'', 'zeroed': bytes(end - start) + data[end:], 'removed': data[end:]}[damage]
    )
    stamps = []
    with pytest.raises(ValueError, match=r'cut off|damaged|cannot be opened'):
        stamps.extend(stamp for stamp, _ in Clip(path))
    # An MP4 cannot be read without the index at its end.
    assert len(stamps) >= (30 if damage == 'zeroed' else 0 if name == 'a.mp4' else 15) and stamps == sorted(set(stamps))


def test_a_damaged_clip_gives_its_rows_and_status_1(clip, tmp_path, capsys):
    path = write(tmp_path / 'a.mkv', clip[:40])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    assert run(path, '-o', tmp_path / 'out.jsonl') == 1 and 'cut off' in capsys.readouterr().err
    assert 30 < len(records(tmp_path / 'out.jsonl')) < 40


def test_a_codec_that_cannot_be_decoded_is_named(clip, tmp_path, capsys):
    path = write(tmp_path / 'a.avi', clip[:5])
    path.write_bytes(path.read_bytes().replace(b'mp4v', b'AV01').replace(b'FMP4', b'AV01'))
    assert run(path, '-o', tmp_path / 'out.jsonl') == 1
    said = capsys.readouterr().err.replace(str(path), '')
    # OpenCV 4.5 does not open such a file, so it cannot tell the codec.
    assert ('cannot be opened' if cv2.__version__.startswith('4.5.') else 'AV1') in said and 'damaged' not in said


def test_pixels_that_are_not_square_skew_nothing(portrait, tmp_path):
    frame = cv2.resize(portrait, (512, 512), interpolation=cv2.INTER_CUBIC)
    narrow = cv2.resize(frame, (416, 512), interpolation=cv2.INTER_AREA)
    paths = [write(tmp_path / f'{k}.mp4', [pixels] * 3) for k, pixels in enumerate((frame, narrow, narrow))]
    # The track's width is that at which it is shown.
    edit(paths[1], b'tkhd', lambda body: body[:-8] + struct.pack('>II', 512 << 16, 512 << 16))
    edit(
        paths[1],
        b'stsd',
        lambda body: body.replace(b'pasp' + struct.pack('>II', 1, 1), b'pasp' + struct.pack('>II', 16, 13)),
    )
    assert run(*paths, '-o', tmp_path / 'out.jsonl', '--annotate', tmp_path / 'drawn') == 0
    square, stated, unstated = (record['faces'][0] for record in records(tmp_path / 'out.jsonl')[2::3])
    for name in ('landmarks_3d', 'pose_free'):
        shapes = [np.reshape(face[name], (68, -1))[:, :2] for face in (square, stated, unstated)]
        errors = [face_rw.procrustes_distance(shape, shapes[0]) for shape in shapes[1:]]
        assert errors[0] < 0.7 * errors[1]
    assert stated['depth_source'] == 0
    assert read_clip(tmp_path / 'drawn' / '1.mp4.mp4')[0].shape == (512, 512, 3)


@pytest.mark.parametrize('ending', ['.mp4', '.avi', '.mkv'])
@pytest.mark.parametrize('share', [0.5, 0.999])
def test_a_full_disk_leaves_the_old_video(tmp_path, capsys, ending, share):
    path = write(tmp_path / 'noise.avi', np.random.default_rng(0).integers(0, 255, (12, 96, 96, 3), np.uint8))
    given = path, '-o', tmp_path / 'out.jsonl', '--faces-only', '--annotate', tmp_path / f'drawn{ending}'
    assert run(*given) == 0
    old, limits = given[-1].read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(old)), limits[1]))
    try:
        status = run(*given)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert status == 1 and 'not written' in capsys.readouterr().err
    assert given[-1].read_bytes() == old and len(list(tmp_path.iterdir())) == 3


def test_a_crowd_is_found_whole_or_the_limit_is_named(portrait, tmp_path, capsys):
    path = write(tmp_path / 'crowd.mp4', [np.tile(portrait[30:200, 50:210], (4, 5, 1))] * 3)
    assert run(path, '-o', tmp_path / 'out.jsonl') == 0 and not capsys.readouterr().err.count('face-rw')
    assert len(records(tmp_path / 'out.jsonl')[-1]['faces']) == 20
    assert run(path, '-o', tmp_path / 'out.jsonl', '--max-faces', 7) == 0 and '--max-faces' in capsys.readouterr().err
    assert len(records(tmp_path / 'out.jsonl')[-1]['faces']) == 7
