"""The tables that the nodes exchange as PointCloud2 messages, as numpy records."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from face_rw.behaviour.events import EVENT_KINDS, Event
from face_rw.core import scheme
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face, Part
from face_rw.core.lens import Lens
from face_rw.core.limits import MAX_FACES
from face_rw.depth.drawing import curvature_colours
from face_rw.fusion import HEAD_LANDMARKS, PlacedFace
from face_rw.io.cloud_messages import columns, stacked
from face_rw.io.point_tables import PRIMARY, WHO, XYZ
from face_rw.mesh.model import mesh_model
from face_rw.person import Person
from face_rw.shape.features import ShapeFeatures
from face_rw.shape.fields import APPEARANCE_FIELDS, appearance_values, read_appearance, shape_fields

POINTS_3D = np.dtype([*XYZ, *WHO, ('index', 'u2'), PRIMARY], align=True)
MESH = np.dtype([*XYZ, *WHO, ('index', 'u2'), PRIMARY, ('depth_source', 'u1'), ('fitted_to_depth', 'u1')], align=True)
TRIANGLES = np.dtype([('a', 'u2'), ('b', 'u2'), ('c', 'u2')])
CURVATURE = np.dtype(
    [*XYZ, ('rgb', 'f4'), ('shape_index', 'f4'), ('curvedness', 'f4'), ('candidate', 'u1')], align=True
)
EVENTS = np.dtype([('start', 'f8'), ('end', 'f8'), ('amplitude', 'f4'), ('face_id', 'u4'), ('kind', 'u1')], align=True)
# The values of ``lens_model``.
_LENS_MODELS = '', 'plumb_bob', 'rational_polynomial', 'equidistant'
_COEFFICIENTS = 8  # the most that any of them has
_NAME_LENGTH = 5
_CAMERA_FIELDS = [('intrinsics', 'f8', (4,)), ('distortion', 'f8', (_COEFFICIENTS,)), ('lens_model', 'u1')]
_NAME_FIELDS = [('string_id', 'u1', (_NAME_LENGTH,)), ('on_humans', 'u1')]
APPEARANCE = np.dtype(
    [*WHO, *APPEARANCE_FIELDS, *_CAMERA_FIELDS, *_NAME_FIELDS, PRIMARY, ('number', 'u2')],
    align=True,
)


class FaceFrame(NamedTuple):
    """What the image node's tables say of one frame."""

    faces: list[Face]
    primary: set[int]
    camera: Intrinsics | None  #: None where it is not calibrated
    names: dict[int, str]  #: the string ids, as far as they are known
    on_humans: bool
    numbers: dict[int, int]  #: those that the views show, as far as they are known


def appearance_rows(
    placed: list[PlacedFace], camera: Intrinsics | None, names: dict[int, str], on_humans: bool, numbers: dict[int, int]
) -> np.ndarray:
    """Return the ``appearance`` table: all that the shape node needs beyond the points."""
    lens = camera.lens if camera else None
    distortion = ((lens.coefficients if lens else ()) + (0.0,) * _COEFFICIENTS)[:_COEFFICIENTS]
    optics = tuple(camera or (0, 0, 0, 0)), distortion, _LENS_MODELS.index(lens.model if lens else '')
    rows = np.zeros(len(placed), APPEARANCE)
    for k, each in enumerate(placed):
        face = each.face
        name = tuple(names[face.id].encode())
        who = name, on_humans, each.primary, numbers[face.id]
        rows[k] = face.confidence, face.id, *appearance_values(face), *optics, *who
    return rows


def head_rows(people: list[Person]) -> np.ndarray:
    """Return the ``landmarks_3d`` table."""
    rows = [
        (*point, confidence, each.head.id, index, each.primary)
        for each in people
        if each.head
        for point, confidence, index in zip(each.head.points, each.head.point_confidence, HEAD_LANDMARKS)
        if point is not None
    ]
    return np.array(rows, POINTS_3D)


def mesh_rows(people: list[Person]) -> np.ndarray:
    """Return the ``mesh`` table of those who have one."""
    meshes = [(person, person.mesh) for person in people if person.mesh]
    table = np.zeros((len(meshes), len(mesh_model().mean)), MESH)
    for rows, (person, mesh) in zip(table, meshes):
        rows['x'], rows['y'], rows['z'] = mesh.vertices.T
        rows['confidence'] = mesh.confidence
        rows['face_id'] = person.id
        rows['index'] = np.arange(len(rows))
        rows['primary'] = person.primary
        rows['depth_source'] = person.depth_source
        rows['fitted_to_depth'] = mesh.fitted_to_depth
    return table.ravel()


def triangle_rows() -> np.ndarray:
    """Return the ``mesh_triangles`` table."""
    return np.ascontiguousarray(mesh_model().triangles, np.uint16).view(TRIANGLES).ravel()


def event_rows(events: list[Event]) -> np.ndarray:
    """Return the ``events`` table."""
    rows = [(each.start, each.end, each.amplitude, each.face_id, EVENT_KINDS.index(each.kind)) for each in events]
    return np.array(rows, EVENTS)


def curvature_rows(values: np.ndarray) -> np.ndarray:
    """Return the ``curvature`` table for the (n, 6) values of ``DepthLocator.curvature``."""
    rows = np.zeros(len(values), CURVATURE)
    for name, column in zip(('x', 'y', 'z', 'shape_index', 'curvedness', 'candidate'), values.T):
        rows[name] = column
    bgra = np.zeros((len(values), 4), np.uint8)
    bgra[:, :3] = curvature_colours(rows['shape_index'], rows['candidate'])
    rows['rgb'] = bgra.view(np.float32)[:, 0]
    return rows


@cache
def shape_type(modes: int) -> np.dtype:
    """Return the rows of the ``shape`` table for a model of ``modes`` modes."""
    fields = [(field.name, field.kind, (field.count,) if field.count > 1 else ()) for field in shape_fields(modes)]
    return np.dtype([*WHO, *fields, PRIMARY], align=True)


def shape_rows(frame: FaceFrame, described: dict[int, ShapeFeatures], modes: int) -> np.ndarray:
    """Return the ``shape`` table of the faces that have been described."""
    faces = [face for face in frame.faces if face.id in described]
    rows = np.zeros(len(faces), shape_type(modes))
    for k, face in enumerate(faces):
        values = (field.read(described[face.id]) for field in shape_fields(modes))
        rows[k] = face.landmark_confidence.sum() / scheme.POINTS, face.id, *values, face.id in frame.primary
    return rows


def by_face(message: Any, count: int, what: str) -> dict[int, np.ndarray]:
    """Return each face's ``count`` rows of a table of image points, in the order of their index."""
    rows = columns(message, 'face_id', 'index', 'u', 'v', 'confidence', 'primary')
    if len(rows) > MAX_FACES * count:
        raise ValueError(f'a table of {len(rows)} rows is past the limit of {MAX_FACES} faces')
    ids = rows['face_id']
    order = list(range(count))
    if len(rows) and ids.dtype.kind != 'u':
        raise ValueError(f'face_id must be an unsigned integer, not {ids.dtype.name}')
    listed = ids.tolist()
    # As the image node writes them: face after face, each in order.
    distinct = dict.fromkeys(listed)
    tidy = listed == [face_id for face_id in distinct for _ in order]
    faces = {}
    for k, face_id in enumerate(distinct):
        own = rows[k * count : (k + 1) * count] if tidy else rows[ids == face_id]
        if own['index'].tolist() != order:
            own = own[np.argsort(own['index'])]
            if own['index'].tolist() != order:
                raise ValueError(
                    f'face {face_id} has {len(own)} points of {what}; it needs each index from 0 to {count - 1} once'
                )
        faces[face_id] = own
    return faces


@lru_cache(maxsize=4)
def _camera_of(intrinsics: tuple[float, ...], distortion: tuple[float, ...], model: int) -> Intrinsics | None:
    if not intrinsics[0]:
        return None
    if model >= len(_LENS_MODELS):
        raise ValueError(f'the lens_model {model} is unknown')
    return Intrinsics.of(intrinsics)._replace(lens=Lens(_LENS_MODELS[model], distortion) if model else None).checked()


def _appearances(message: Any) -> dict[int, np.void]:
    rows = columns(message, 'face_id')
    if len(rows) > MAX_FACES:
        raise ValueError(f'a table of {len(rows)} rows is past the limit of {MAX_FACES} faces')
    for name in ('intrinsics', 'distortion', 'lens_model', 'string_id', 'on_humans') if len(rows) else ():
        if name not in (rows.dtype.names or ()) or rows.dtype[name] != APPEARANCE[name]:
            raise ValueError(f'the appearance table needs the field {name}, of type {APPEARANCE[name]}')
    return dict(zip(rows['face_id'].tolist(), rows))


def read_numbers(appearance: Any) -> dict[int, int]:
    """Return the numbers in an ``appearance`` message, by id. One that was recorded by an older release has none."""
    rows = columns(appearance, 'face_id')[:MAX_FACES]
    has_numbers = 'number' in (rows.dtype.names or ()) and rows.dtype['number'] == APPEARANCE['number']
    return dict(zip(rows['face_id'].tolist(), rows['number'].tolist())) if has_numbers else {}


def read_frame(landmarks: Any, others: dict[str, Any]) -> FaceFrame:
    """Return the frame of a ``landmarks`` message and of whichever other tables came for it, by their topics."""
    contours = {
        part: by_face(others[f'parts/{part}'], size, part)
        for part, size in scheme.CONTOUR_SIZES.items()
        if f'parts/{part}' in others
    }
    appearances = _appearances(others['appearance']) if 'appearance' in others else {}
    numbers = read_numbers(others['appearance']) if appearances else {}
    frame = FaceFrame(faces=[], primary=set(), camera=None, names={}, on_humans=False, numbers=numbers)
    for face_id, rows in by_face(landmarks, scheme.POINTS, 'landmarks').items():
        parts = {
            name: Part(stacked(table[face_id], 'u', 'v'), float(table[face_id]['confidence'][0]))
            for name, table in contours.items()
            if face_id in table
        }
        pupils = np.full((2, 2), np.nan)
        appearance = None
        if (row := appearances.get(face_id)) is not None:
            pupils, appearance = read_appearance(row)
            camera = _camera_of(
                tuple(row['intrinsics'].tolist()), tuple(row['distortion'].tolist()), int(row['lens_model'])
            )
            frame = frame._replace(camera=camera, on_humans=bool(row['on_humans']))
            frame.names[face_id] = row['string_id'].tobytes().decode('ascii')
        points = stacked(rows, 'u', 'v')
        confidence = rows['confidence'].astype(float).clip(0, 1)
        frame.faces.append(Face(face_id, float(confidence.mean()), points, confidence, pupils, parts, appearance))
        if rows['primary'][0]:
            frame.primary.add(face_id)
    return frame
