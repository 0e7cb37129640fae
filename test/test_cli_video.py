"""``face-rw run`` on clips: their times, their damage, and the clips that it writes."""

import re
import resource
import signal
import struct

import cv2
import numpy as np
import pytest
from command import complaints, records, run
from PIL import Image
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
FORMATS += [('a.mpg', 'mpg2'), ('a.mov', 'MJPG'), ('a.flv', 'FLV1'), ('a.wmv', 'WMV2')]


@pytest.mark.parametrize('name, codec', FORMATS)
@pytest.mark.parametrize('damage', ['cut', 'zeroed', 'removed'])
def test_lost_frames_are_reported_and_the_others_read(clip, tmp_path, name, codec, damage):
    path = write(tmp_path / name, clip[:50], codec)
    np.testing.assert_allclose([stamp for stamp, _ in Clip(path)], np.arange(50) / 25, atol=1e-3)
    data = path.read_bytes()
    # A transport stream that is cut exactly between two packets looks whole.
    start, end = len(data) // 2 | 1, len(data) * 2 // 3
    path.write_bytes(
        data[:start] + {'cut': b'', 'zeroed': bytes(end - start) + data[end:], 'removed': data[end:]}[damage]
    )
    stamps = []
    with pytest.raises(ValueError, match=r'cut off|damaged|cannot be opened'):
        stamps.extend(stamp for stamp, _ in Clip(path))
    # An MP4 cannot be read without the index at its end.
    assert len(stamps) >= (30 if damage == 'zeroed' else 0 if name in ('a.mp4', 'a.mov') else 15) and stamps == sorted(
        set(stamps)
    )


def test_a_trim_of_a_clip_of_changing_rate_is_sound_until_a_frame_is_lost(clip, tmp_path):
    path = write(tmp_path / 'trimmed.mov', clip[:40], 'MJPG')
    edit(path, b'stts', lambda _: struct.pack('>6I', 0, 2, 20, TICKS, 20, 4 * TICKS))
    show(path, 10, 50)
    assert len(list(Clip(path))) == 20
    frames = path.read_bytes().split(b'\xff\xd8')
    path.write_bytes(b'\xff\xd8'.join(frames[:16]) + bytes(2 + len(frames[16])) + b'\xff\xd8'.join([b'', *frames[17:]]))
    with pytest.raises(ValueError, match='19 of its 20 frames'):
        list(Clip(path))


@pytest.mark.parametrize('name, codec', [('a.mp4', 'mp4v'), ('a.mkv', 'mp4v'), ('a.avi', 'MJPG'), ('a.mpg', 'mpg2')])
def test_padding_after_a_clips_end_is_no_damage(clip, tmp_path, name, codec):
    path = write(tmp_path / name, clip[:10], codec)
    path.write_bytes(path.read_bytes() + bytes(1000))
    assert len(list(Clip(path))) == 10


def test_transport_streams_may_be_joined_but_may_not_lack_whole_packets(clip, tmp_path):
    path = write(tmp_path / 'a.ts', clip[:50], 'mpg2')
    data = path.read_bytes()
    path.write_bytes(2 * data)
    assert len(list(Clip(path))) == 100
    packets = len(data) // 188
    path.write_bytes(data[: packets // 2 * 188] + data[packets * 2 // 3 * 188 :])
    with pytest.raises(ValueError, match='damaged'):
        list(Clip(path))


def test_a_program_stream_that_breaks_off_between_two_sectors(clip, tmp_path):
    for count in range(12, 0, -1):
        assert len(list(Clip(write(tmp_path / 'a.mpg', clip[:count], 'mpg2')))) == count
    path = write(tmp_path / 'a.mpg', clip[:50], 'mpg2')
    path.write_bytes(path.read_bytes()[: 4 * 4096])
    with pytest.raises(ValueError, match='cut off'):
        list(Clip(path))


def test_a_gif_is_whole_or_cut_off(clip, tmp_path):
    first, *others = (Image.fromarray(frame[..., 1]) for frame in clip[:6])
    first.save(tmp_path / 'a.gif', save_all=True, append_images=others, duration=[40, 40, 500, 40, 40, 40])
    assert len(list(Clip(tmp_path / 'a.gif'))) == 6
    (tmp_path / 'a.gif').write_bytes((tmp_path / 'a.gif').read_bytes()[:-5000])
    with pytest.raises(ValueError, match='cut off'):
        list(Clip(tmp_path / 'a.gif'))


def test_interlaced_video_is_read_or_its_cause_is_named(clip, tmp_path):
    path = write(tmp_path / 'a.m2v', clip[:5], 'mpg2')
    data = bytearray(path.read_bytes())
    # The flags progressive_sequence and progressive_frame, in their extensions. The pixels stay as they are.
    for found in re.finditer(rb'\0\0\x01\xb5([\x10-\x1f\x80-\x8f])', bytes(data)):
        place, flag = (1, 0x08) if found[1][0] < 0x80 else (4, 0x80)
        data[found.start(1) + place] &= ~flag
    path.write_bytes(data)
    if cv2.__version__.startswith(('4.13.', '4.14.', '5.0.')):
        with pytest.raises(ValueError, match='interlaced'):
            Clip(path)
    else:
        assert np.abs(np.array([frame for _, frame in Clip(path)], int) - clip[:5]).mean() < 6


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
    assert read_clip(tmp_path / 'drawn' / '1.annotated.mp4')[0].shape == (512, 512, 3)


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
    assert run(path, '-o', tmp_path / 'out.jsonl') == 0 and not complaints(capsys)
    assert len(records(tmp_path / 'out.jsonl')[-1]['faces']) == 20
    assert run(path, '-o', tmp_path / 'out.jsonl', '--max-faces', 7) == 0 and '--max-faces' in capsys.readouterr().err
    assert len(records(tmp_path / 'out.jsonl')[-1]['faces']) == 7
