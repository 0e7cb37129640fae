"""What the nodes gain by writing and reading their bulky messages as bytes, and not through rclpy's classes."""

from __future__ import annotations

import array
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from geometry_msgs.msg import Point
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

import face_rw
from benchmarks import datasets
from benchmarks.depth_sets import scene
from benchmarks.report import Table, timed
from benchmarks.timing import RUNS
from face_rw.ros import cdr, figures, messages, tables
from face_rw.ros.inputs import type_name
from face_rw.ros.scenery import Sensor
from face_rw.view import board
from face_rw.view.solids import Solids

_HEADER = cdr.Header(cdr.Stamp(1, 0), 'camera')


def _image_by_class(pixels: np.ndarray) -> bytes:
    height, width, _ = pixels.shape
    data = array.array('B', pixels.tobytes())
    header = messages.header_message(_HEADER)
    return serialize_message(Image(header=header, height=height, width=width, step=3 * width, data=data))


def _table_by_class(rows: np.ndarray, fields: list[PointField]) -> bytes:
    data = array.array('B', rows.tobytes())
    return serialize_message(PointCloud2(header=messages.header_message(_HEADER), fields=fields, data=data))


def _markers_by_class(serialised: bytes) -> Callable[[], bytes]:
    """Return a function that builds the same points and colours again from plain numbers."""
    contents = [
        ([(p.x, p.y, p.z) for p in marker.points], [(c.r, c.g, c.b, c.a) for c in marker.colors])
        for marker in deserialize_message(serialised, MarkerArray).markers
    ]

    def build() -> bytes:
        markers = [
            Marker(
                points=[Point(x=x, y=y, z=z) for x, y, z in points],
                colors=[ColorRGBA(r=r, g=g, b=b, a=a) for r, g, b, a in colours],
            )
            for points, colours in contents
        ]
        return serialize_message(MarkerArray(markers=markers))

    return build


def _ms(job: Callable[[], object]) -> str:
    return f'{timed(lambda _: job(), range(RUNS))[:, 1].min():.3f}'


def bulky_messages(data: Path) -> Iterator[Table]:
    """Each bulky message, both ways."""
    pipeline = face_rw.Pipeline()
    picture = datasets.grid_clips(data, 1)[0][0]
    (person,) = pipeline.process(picture, 0.0)
    depth, camera = scene(data, 'person.png')
    pipeline.process_depth(depth, None, camera)
    model = pipeline.describer.model
    numbers = {person.id: 1}
    sensor = Sensor(face_rw.Intrinsics.assumed(*picture.shape[:2]), picture.shape)
    cells = board.cells({person.id: person.features}, model.mean)
    rows = np.zeros(1, tables.shape_type(len(model.variances)))
    fields = deserialize_message(messages.table(_HEADER, rows), PointCloud2).fields
    image = messages.image(_HEADER, picture)
    cloud = messages.table(_HEADER, np.zeros(depth.size, [(name, 'f4') for name in ('x', 'y', 'z', 'rgb')]))
    table = Table(
        'Bytes or message classes',
        f"""CPU milliseconds for one message, the best of {RUNS}, without rclpy's checks of each field.
        The markers' bytes include working their points out, and their classes do not.""",
        ['Message', 'As bytes', "By rclpy's classes"],
    )
    for name, kind, sent in (('a VGA image', Image, image), ('a VGA cloud', PointCloud2, cloud)):
        readers = partial(cdr.READERS[type_name(kind)], sent), partial(deserialize_message, sent, kind)
        table.add(f'Reading {name}', *map(_ms, readers))
    table.add(
        'Writing a VGA image', _ms(lambda: messages.image(_HEADER, picture)), _ms(lambda: _image_by_class(picture))
    )
    table.add('Writing `shape`', _ms(lambda: messages.table(_HEADER, rows)), _ms(lambda: _table_by_class(rows, fields)))
    for topic, draw in {
        'markers': partial(figures.faces, _HEADER, sensor, [person], numbers, Solids()),
        'shape_markers': partial(figures.shape_board, _HEADER, cells, numbers),
        'surface_markers': partial(figures.surface, _HEADER, pipeline.locator.view, []),
    }.items():
        table.add(f'Writing `{topic}`', _ms(draw), _ms(_markers_by_class(draw())))
    yield table
