"""What RViz shows: its layout, the markers and the overlay."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import wire  # noqa: F401 - skips this file where there is no ROS
import yaml

# isort: split
from rclpy.serialization import deserialize_message
from scipy.spatial import cKDTree
from visualization_msgs.msg import Marker, MarkerArray

import face_rw
from face_rw.image import drawing
from face_rw.ros import cdr, figures, views
from face_rw.ros.frames import gaze_axes, view_frame
from face_rw.ros.scenery import Sensor
from face_rw.view.overlay import draw_face
from face_rw.view.solids import Solids

ROOT = Path(__file__).parents[1]
LAYOUT = yaml.safe_load((ROOT / 'config' / 'face_rw.rviz').read_text())['Visualization Manager']
HEADER = cdr.Header(cdr.Stamp(1, 0), 'camera')


def on_screen(points):
    """Where optical-frame points are in the layout's 1040×809 view of 45°, from -1 to 1 with y down."""
    orbit = LAYOUT['Views']['Current']
    assert (orbit['Yaw'], orbit['Focal Point']['Y']) == (3.1416, 0)
    cos, sin = math.cos(orbit['Pitch']), math.sin(orbit['Pitch'])
    offsets = points - (0, -orbit['Focal Point']['Z'], orbit['Focal Point']['X'])
    seen = offsets @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]]) + (0, 0, orbit['Distance'])
    return seen[:, :2] / seen[:, 2:] / math.tan(math.radians(22.5)) / (1040 / 809, 1)


def points_of(marker):
    return np.array([(p.x, p.y, p.z) for p in marker.points])


def drawn(people, shape):
    numbers = {person.id: person.id for person in people}
    sensor = Sensor(face_rw.Intrinsics.assumed(*shape[:2]), shape)
    serialised = figures.faces(HEADER, sensor, people, numbers, Solids())
    return deserialize_message(serialised, MarkerArray).markers, len(serialised)


def test_the_opening_view_holds_the_camera_and_its_field_out_to_three_metres():
    markers, _ = drawn([], (480, 640))
    field = np.vstack([points_of(each) for each in markers if each.ns in ('field', 'camera') and each.points])
    assert field[:, 2].max() == 3 and np.abs(on_screen(field)).max() < 1
    # A chin on the camera's axis, at arm's length, is above the camera.
    chin, camera = on_screen(np.array([[0, 0.1, 0.6], [0, -0.02, 0]]))
    assert chin[1] < camera[1]


def test_a_face_is_solid_and_shaded_and_has_its_card(portrait):
    (person,) = face_rw.Pipeline().process(portrait, 0.0)
    markers = {each.ns: each for each in drawn([person], portrait.shape)[0]}
    solid = markers['face']
    assert solid.type == Marker.TRIANGLE_LIST and len(solid.points) == len(solid.colors) > 3000
    assert cKDTree(person.mesh.vertices).query(points_of(solid))[0].max() < 1e-9
    assert np.ptp([each.b for each in solid.colors]) > 0.4
    assert markers['range'].text == f'{np.linalg.norm(person.position):.2f} m'
    assert markers['counts'].text == 'blinks 0  nods 0' and markers['speaking'].color.r < 0.5
    names = [each.text for name, each in markers.items() if name[:-1] == 'unit_']
    start, reached, _, end = points_of(markers['unit_bars']).reshape(-1, 4, 3)[names.index('AU12 smile'), :, 0]
    assert (reached - start) / (end - start) == pytest.approx(person.features.action_units[12])


@pytest.mark.parametrize('side', [2, 4])
def test_a_crowds_markers_stay_small_and_valid(portrait, side):
    crowd = np.tile(portrait, (side, side, 1))
    markers, size = drawn(face_rw.Pipeline().process(crowd), crowd.shape)
    assert sum(each.ns == 'face' for each in markers) == side**2 and size < 450_000
    assert len({(each.ns, each.id) for each in markers}) == len(markers)
    assert all(np.isfinite(points_of(each)).all() for each in markers)


def test_the_layout_shows_documented_topics_that_fade_with_their_face():
    page = (ROOT / 'docs' / 'nodes.md').read_text()
    assert all(f'`{display["Topic"]["Value"]}`' in page for display in LAYOUT['Displays'])
    assert {display['Class'].split('/')[1] for display in LAYOUT['Displays']} == {'Image', 'MarkerArray'}


def test_the_nodes_the_launch_file_and_the_layout_name_one_view_frame():
    launched = runpy.run_path(str(ROOT / 'launch' / 'decisions.py'))['view_frame']
    assert view_frame('/face_rw') == LAYOUT['Global Options']['Fixed Frame']
    assert all(view_frame(f'/{name}') == launched(name) for name in ('', 'front', 'robot/left'))
    assert view_frame('/front') != view_frame('/rear')


def test_the_gaze_frame_is_optical():
    np.testing.assert_allclose(gaze_axes(np.array([1.0, 0, 0])).T, [[0, -1, 0], [0, 0, -1], [1, 0, 0]])
    for direction in np.random.default_rng(0).normal(size=(20, 3)):
        axes = gaze_axes(direction / np.linalg.norm(direction))
        np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-12)
        assert np.linalg.det(axes) > 0 and abs(axes[2, 0]) < 1e-12 and axes[2, 1] < 0
        assert axes[:, 2] @ direction == pytest.approx(np.linalg.norm(direction))


def test_views_come_at_their_rate_and_whenever_a_face_comes_or_goes(monkeypatch):
    clock, node = SimpleNamespace(now=0.0), SimpleNamespace(settings={'view_rate': 15.0})
    monkeypatch.setattr(views, 'time', SimpleNamespace(monotonic=lambda: clock.now))
    timer = views.ViewTimer(node)

    def due(frames):
        return [timer.due(ids) for ids in frames if not setattr(clock, 'now', clock.now + 1 / 60)]

    assert sum(due([[1]] * 60)) == 15 and due([[1], [], [2], [2]]) == [True, True, True, False]
    node.settings['view_rate'] = 0
    assert all(due([[2]] * 5))


def test_large_views_keep_to_their_bandwidth_but_come_before_they_fade(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(views, 'time', SimpleNamespace(monotonic=lambda: clock.now))
    for size, expected in ((190_000, 5), (10**8, 2)):
        timer = views.ViewTimer(SimpleNamespace(settings={'view_rate': 15.0}), 1e6)
        timer.size = size
        assert sum(timer.due([1]) for clock.now in np.arange(64) / 64) == expected


@pytest.mark.parametrize('size, most', [((1280, 720), 1280), ((1920, 1080), 1280), ((1920, 1080), 0)])
def test_the_overlay_of_a_large_source_stays_whole_in_a_panel(portrait, size, most):
    picture = np.pad(cv2.resize(portrait, (400, 400)), ((200, size[1] - 600), (400, size[0] - 800), (0, 0)))
    (face,), step = face_rw.extract_faces(picture), views.view_step(picture.shape, most)
    canvas = drawing.canvas_of(picture * 0, step)
    draw_face(canvas, face, (255, 255, 255), step)
    assert max(canvas.shape) <= (most or size[0])
    panel = cv2.resize(canvas, (520, 292), interpolation=cv2.INTER_NEAREST)
    # An unbroken outline keeps out a flood from the picture's corner.
    lines = (panel.max(2) > 60).astype(np.uint8)
    cv2.floodFill(lines, None, (0, 0), 1)
    outline = face.parts['outline'].contour * 520 / size[0]
    assert (lines == 0).sum() > 0.4 * cv2.contourArea(outline.astype(np.float32))
