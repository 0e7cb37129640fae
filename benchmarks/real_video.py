"""Lists and reads the real clips in the data folder's ``real_video/``. They are for measuring only."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from face_rw.io.video import frame_rate, open_video

#: One person who talks, for 5 to 8 s. ``talk_long`` lasts 200 s, has no sound, and mostly listens.
TALKERS = (*(f'talk_{number}' for number in range(1, 8)), 'talk_long')
#: Two people, side by side, who talk at once.
TWO_TALKERS = ('two_talk_1', 'two_talk_2')
#: Pulled faces, winks and rolling eyes, some with talk.
GRIMACES = tuple(f'grimace_{number}' for number in (0, 3, 6, 9, 10, 13))
#: Acted expressions, and hands over the face.
EXPRESSIONS = ('expressions_1', 'expressions_2')
#: Nodding, shaking, and neither.
HEAD_GESTURES = ('head_nodding', 'head_turning', 'head_stationary')
#: Two webcam clips, and a man who walks from dark into light.
DIM = ('dim_webcam_1', 'dim_webcam_2', 'dark_to_light')
#: Groups who look at each other, people who walk toward the camera, and a baby against the light.
GROUPS = (*(f'group_{number}' for number in range(5)), 'walkers', 'babies')

ONE_FACE = (*TALKERS, *GRIMACES, *EXPRESSIONS, *HEAD_GESTURES, *DIM)
ALL = (*ONE_FACE, *TWO_TALKERS, *GROUPS)


def path(data: Path, name: str) -> Path:
    """Return a clip's file."""
    return data / 'real_video' / (f'{name}.mpg' if name == 'dark_to_light' else f'{name}.mp4')


def frames(clip: Path, max_seconds: float = np.inf) -> Iterator[tuple[float, np.ndarray]]:
    """Yield a clip's stamps in seconds and its BGR frames, one at a time."""
    capture = open_video(clip)
    rate = frame_rate(capture)
    for index in count():
        frame = capture.read()[1]
        if frame is None or index / rate >= max_seconds:
            return
        yield index / rate, frame
