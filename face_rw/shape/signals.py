"""Turns one face's features, frame by frame, into its measures over time and its events."""

from __future__ import annotations

import math

import numpy as np

from face_rw.behaviour.attention import LineOfSight
from face_rw.behaviour.blinks import Blinks
from face_rw.behaviour.events import Episode, Event, Movement
from face_rw.behaviour.gestures import Gestures
from face_rw.behaviour.speaking import LENGTHS, Speaking
from face_rw.core.face import Face
from face_rw.shape.features import FEATURE_NAMES, ShapeFeatures

COUNTS = 'blinks', 'nods', 'shakes'
WHOLE_NUMBERS = (*COUNTS, 'attention', 'speaker')
#: The measures that only a followed face has.
OVER_TIME = ('speaking', *WHOLE_NUMBERS)
#: A smile begins when the measure ``smile`` passes the first, and lasts while it stays above the second.
SMILE_BEGINS = 0.09
SMILE_LASTS = 0.06
#: It must last this many seconds, and outlasts a break of as many. A vowel spreads the lips for less.
SMILE_TIME = 0.3
# Attention lasts within a cone that is this many times as wide as the one in which it begins.
_ATTENTION_HYSTERESIS = 1.4
#: Metres between the outer eye corners of an average head.
EYE_DISTANCE = 0.09
_SPEECH_LENGTHS = np.array([FEATURE_NAMES.index(name) for name in LENGTHS])
# No expression changes this length much, so its change from frame to frame shows the noise that the face's size,
# turn and light cause.
_NOSE_LENGTH = FEATURE_NAMES.index('nose_length')
# Seconds over which that change, the jitter, is averaged; and likewise the share of speech.
_JITTER_TIME = 0.7
_TALK_TIME = 1.0


def _openness(measures: dict[str, float]) -> float:
    """Return the openness of the more open eye in view; NaN if both are hidden."""
    right, left = measures['right_eye_openness'], measures['left_eye_openness']
    return left if left > right or math.isnan(right) else right


class Signals:
    """What is remembered of one face, but for its neutral shape."""

    def __init__(self, face_id: int) -> None:
        self._face_id = face_id
        self.seen = -math.inf  #: when it was last seen, by a clock that only runs forward
        self._stamp = math.nan  # of that frame
        self.talk = 0.0  #: the share of the last second or so in which it spoke
        self._jitter = 0.0
        self._jitter_time = 0.0  # over which it is a mean: less for a new face
        self._nose_length = math.nan
        self._speaking = Speaking()
        self._blinks = Blinks()
        self._gestures = Gestures()
        self._line_of_sight = LineOfSight()
        self._counts = dict.fromkeys(COUNTS, 0)
        self._episodes = {
            # A track waits a second for a lost face.
            'present': Episode(dwell=0.0, patience=1.0),
            # A passing look is no attention, and a blink or a look aside does not end it.
            'attention': Episode(dwell=0.4, patience=0.6),
            # Pauses within a sentence are shorter.
            'speech': Episode(dwell=0.0, patience=0.4),
            'smile': Episode(dwell=SMILE_TIME, patience=SMILE_TIME),
        }
        self._start_stamps: dict[str, float] = {}

    def update(
        self, face: Face, features: ShapeFeatures, now: float, stamp: float, attention_angle: float
    ) -> list[Event]:
        """Add the measures over time to a frame's features, with a ``speaker`` of 0, and return the frame's events."""
        seconds = now - self.seen
        self.seen = now
        self._stamp = stamp
        measures = features.measures
        self._update_jitter(features.vector.item(_NOSE_LENGTH), seconds)
        eye_distance = EYE_DISTANCE * features.pose.scale
        speaking = math.nan
        if not math.isnan(measures['mouth_opening']):
            lengths = features.vector[_SPEECH_LENGTHS]
            speaking = self._speaking.update(lengths, measures['yaw'], eye_distance, now, self._jitter)
        self.talk += (float(speaking > 0.5) - self.talk) * min(seconds / _TALK_TIME, 1.0)
        openness = _openness(measures)
        eyes_in_view = face.appearance is not None and not math.isnan(openness)
        off_camera = self._line_of_sight.update(measures, eyes_in_view, eye_distance, now)
        events = self._lasting(face.confidence, off_camera / attention_angle, speaking, measures['smile'])
        if blink := self._blinks.update(openness, measures['au06'], now, self._jitter):
            events.append(self._counted('blink', blink))
        nods, shakes = self._gestures.update(features.pose.rotation, now, self._jitter, self.talk)
        for nod in nods:
            events.append(self._counted('nod', nod))
        for shake in shakes:
            events.append(self._counted('shake', shake))
        measures['speaking'] = speaking
        measures.update(self._counts)
        measures['attention'] = int(self._episodes['attention'].active)
        measures['speaker'] = 0
        return events

    def miss(self, now: float) -> list[Event]:
        """Return the events that end in a frame which lacks the face."""
        return [self._event(kind) for kind, episode in self._episodes.items() if episode.update(False, 0.0, now)][::-1]

    def finish(self) -> list[Event]:
        """End the events that are under way and return them, with the face's presence last."""
        return [self._event(kind) for kind, episode in self._episodes.items() if episode.finish()][::-1]

    def _update_jitter(self, nose_length: float, seconds: float) -> None:
        if seconds < _JITTER_TIME:
            self._jitter_time = min(self._jitter_time + seconds, _JITTER_TIME)
            self._jitter += (abs(nose_length - self._nose_length) - self._jitter) * seconds / self._jitter_time
        self._nose_length = nose_length

    def _lasting(self, confidence: float, cones_off_camera: float, speaking: float, smile: float) -> list[Event]:
        present, attention, speech, smiling = self._episodes.values()
        now, events = self.seen, []
        if present.update(True, confidence, now):
            events.append(self._event('present'))
        if attention.update(cones_off_camera <= (_ATTENTION_HYSTERESIS if attention.active else 1), 1.0, now):
            events.append(self._event('attention'))
        if speech.update(speaking > 0.5, speaking, now):
            events.append(self._event('speech'))
        if smiling.update(smile > (SMILE_LASTS if smiling.active else SMILE_BEGINS), smile, now):
            events.append(self._event('smile'))
        return events

    def _stamp_of(self, time: float) -> float:
        return self._stamp - (self.seen - time)

    def _event(self, kind: str) -> Event:
        """Return the event of an episode that has just begun or ended."""
        episode = self._episodes[kind]
        if episode.active:
            self._start_stamps[kind] = self._stamp_of(episode.start)
        start = self._start_stamps[kind]
        # Stamps may slip back.
        end = math.nan if episode.active else max(self._stamp_of(episode.end), start)
        return Event(kind, self._face_id, start, end, episode.peak)

    def _counted(self, kind: str, movement: Movement) -> Event:
        self._counts[f'{kind}s'] += 1
        start, end = self._stamp_of(movement.start), self._stamp_of(movement.end)
        return Event(kind, self._face_id, start, end, movement.amplitude)
