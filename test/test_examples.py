"""The example nodes over real DDS, on scripted tables."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import wire  # noqa: F401 - skips this file where there is no ROS

# isort: split
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from face_rw.ros import cdr, messages, tables
from face_rw.shape import Event

EXAMPLES = Path(__file__).parents[1] / 'examples'
ROW = tables.shape_type(40)


@pytest.fixture
def example(rig):
    """Starts an example, and gives its process and a function that plays it frames at 25 Hz and returns its words."""

    def start(name, *arguments):
        path = EXAMPLES / f'{name}_node.py'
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


def test_a_taught_expression_is_followed_through_talk(rig, example):
    process, play = example('expression', '-p', 'teach_seconds:=0.2')
    teach = rig.node.create_publisher(String, 'teach', 5)
    calm, happy, opening = np.zeros((3, ROW['vector'].shape[0]))
    happy[[4, 6]] = opening[4] = 0.1

    def lesson(label, vector):
        def says(words, seconds):
            return rig.spin(seconds, lambda: f'{words} {label!r}' in process.log)

        rig.wait(lambda: teach.publish(String(data=label)) or says('Hold', 2), 'a lesson')
        rig.wait(lambda: play(2, False, vector=vector) is None or says('Learned', 0.1), 'its end')

    def talk(vector):
        return [label for syllable in (0, 3) * 5 for label in play(3, vector=vector + syllable * opening, speaking=1)]

    lesson('calm', calm)
    lesson('happy', happy)
    said = rig.collect(String, 'expression')
    rig.wait(lambda: play(1, False, vector=calm) is None or rig.spin(0.3, lambda: said), 'answers')
    rig.spin(0.5)
    assert play(20, vector=calm)[-1] == 'calm'
    assert set(talk(calm)) == {'calm'} and set(talk(happy)[15:]) == {'happy'}


def test_the_greeter_greets_once_each_person_who_attends(rig):
    rig.run(sys.executable, str(EXAMPLES / 'greeter_node.py'), '--ros-args', '-r', '__ns:=/face_rw')
    publisher, said = rig.node.create_publisher(PointCloud2, 'events', 100), rig.collect(String, 'greeter')
    strangers = itertools.count(100)

    def publish(*events):
        rows = tables.event_rows([Event(kind, face_id, 0.0, end, 1.0) for kind, face_id, end in events])
        publisher.publish(messages.table(cdr.Header(cdr.Stamp(0, 0), 'camera'), rows))

    rig.wait(lambda: publish(('attention', next(strangers), np.nan)) or rig.spin(0.3, lambda: said), 'a greeting')
    publish(('present', 1, np.nan), ('attention', 2, np.nan), ('speech', 1, np.nan))
    # A glance.
    publish(('attention', 4, np.nan), ('attention', 4, 0.5))
    rig.wait(lambda: 'Hello, person 2!' in [each.data for each in said], 'the greeting of the one who attends')
    publish(('attention', 2, 1.0))
    publish(('attention', 2, np.nan), ('attention', 3, np.nan))
    rig.wait(lambda: said[-1].data == 'Hello, person 3!', 'the last greeting')
    assert [each.data for each in said if len(each.data) < 18] == ['Hello, person 2!', 'Hello, person 3!']
