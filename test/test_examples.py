"""The example nodes over real DDS, on scripted ``shape`` tables."""

import sys
from pathlib import Path

import numpy as np
import pytest
import wire  # noqa: F401 - skips this file where there is no ROS

# isort: split
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from face_rw.ros import cdr, messages, tables

ROW = tables.shape_type(40)


@pytest.fixture
def example(rig):
    """Starts an example, and gives its process and a function that plays it frames at 25 Hz and returns its words."""

    def start(name, *arguments):
        path = Path(__file__).parents[1] / 'examples' / f'{name}_node.py'
        process = rig.run(sys.executable, str(path), '--ros-args', '-r', '__ns:=/face_rw', *arguments)
        publisher, said, frames = rig.node.create_publisher(PointCloud2, 'shape', 100), rig.collect(String, name), [0]

        def play(count, answers=True, **fields):
            said.clear()
            for sent in range(1, count + 1):
                rows = np.zeros(len(fields.get('face_id', [1])), ROW)
                for field, value in {'face_id': 1, 'primary': 1, **fields}.items():
                    rows[field] = value
                frames[0] += 1
                stamp = cdr.Stamp(*divmod(frames[0] * 40_000_000, 10**9))
                publisher.publish(messages.table(cdr.Header(stamp, 'camera'), rows))
                if answers:
                    rig.wait(lambda sent=sent: len(said) >= sent, 'an answer', 30)
            return [each.data for each in said]

        rig.wait(lambda: publisher.get_subscription_count() and rig.node.count_publishers(name), 'the example')
        return process, play

    return start


def connect(rig, play, **fields):
    """Play frames until the answers are seen to arrive."""
    said = rig.collect(String, 'attention'), rig.collect(String, 'expression')
    rig.wait(lambda: play(1, False, **fields) is None or rig.spin(0.3, lambda: any(said)), 'answers')
    rig.spin(0.5)


def test_a_taught_expression_holds_through_talk(rig, example):
    process, play = example('expression', '-p', 'teach_seconds:=0.2')
    teach = rig.node.create_publisher(String, 'teach', 5)

    def lesson(label, vector):
        def says(words, seconds):
            return rig.spin(seconds, lambda: f'{words} {label!r}' in process.log)

        rig.wait(lambda: teach.publish(String(data=label)) or says('Hold', 2), 'a lesson')
        # What is said during a lesson is no part of it.
        play(8, False, vector=2 - 3 * vector, speaking=1)
        rig.wait(lambda: play(2, False, vector=vector) is None or says('Learned', 0.1), 'its end')

    lesson('calm', 0)
    lesson('surprised', 1)
    connect(rig, play, vector=0)
    assert play(15, vector=0)[-1] == 'calm'
    # The first syllables come before speech is recognised.
    talk = play(4, vector=1) + play(3, vector=0) + play(4, vector=1) + play(30, vector=1, speaking=1)
    assert set(talk) == {'calm'} and play(15, vector=1)[-1] == 'surprised'


def test_who_looks_and_who_talks(rig, example):
    process, play = example('attention')
    connect(rig, play)
    people = {'face_id': [3, 5, 8], 'speaking': [0, 0.9, np.nan]}
    assert play(10, **people, eye_contact=[0.9, 0.1, 0.8])[-1] == 'Looking at the robot: 3, 8. Talking: 5.'
    assert play(3, **people, eye_contact=[np.nan, 0.1, 0.8])[-1] == 'Looking at the robot: 3, 8. Talking: 5.'
    assert play(20, face_id=[3], eye_contact=0)[-1] == 'Looking at the robot: nobody. Talking: nobody.'
    assert process.log.count('3, 8') == 1
