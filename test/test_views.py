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
from visualization_msgs.msg import MarkerArray

import face_rw
from face_rw.image import drawing
from face_rw.ros import cdr, figures, views
from face_rw.ros.frames import gaze_axes, view_frame

ROOT = Path(__file__).parents[1]
LAYOUT = yaml.safe_load((ROOT / 'config' / 'face_rw.rviz').read_text())['Visualization Manager']
HEADER = cdr.Header(cdr.Stamp(1, 0), 'camera')


def on_screen(points):
    """Where optical-frame points are in the layout's 752×809 view of 45°, from -1 to 1 with y down."""
    orbit = LAYOUT['Views']['Current']
    assert (orbit['Pitch'], orbit['Yaw'], orbit['Focal Point']['Y'], orbit['Focal Point']['Z']) == (0, 3.1416, 0, 0)
    ahead = points[:, 2:] + orbit['Distance'] - orbit['Focal Point']['X']
    return points[:, :2] / ahead / math.tan(math.radians(22.5)) / (752 / 809, 1)


def test_the_layout_shows_documented_topics_that_fade_with_their_face():
    page = (ROOT / 'docs' / 'nodes.md').read_text()
    assert all(f'`{display["Topic"]["Value"]}`' in page for display in LAYOUT['Displays'])
    assert {display['Class'].split('/')[1] for display in LAYOUT['Displays']} == {'Image', 'MarkerArray'}


def test_the_nodes_the_launch_file_and_the_layout_name_one_view_frame():
    launched = runpy.run_path(str(ROOT / 'launch' / 'decisions.py'))['view_frame']
    assert view_frame('/face_rw') == LAYOUT['Global Options']['Fixed Frame']
    assert all(view_frame(f'/{name}') == launched(name) for name in ('', 'front', 'robot/left'))
    assert view_frame('/front') != view_frame('/rear')


@pytest.mark.parametrize('count', [1, 6, 16, 100])
def test_the_shape_board_is_named_on_the_screen_and_clear_of_the_faces(count):
    mean, names = face_rw.shape.face_model().mean, {k: f'f{k:04}' for k in range(count)}
    board = deserialize_message(
        figures.shape_board(HEADER, dict.fromkeys(names, mean), mean, names), MarkerArray
    ).markers
    assert [marker.text for marker in board if marker.ns == 'id'] == list(names.values())
    shapes = [on_screen(np.array([(p.x, p.y, p.z) for p in each.points])) for each in board if each.ns == 'aligned']
    low, high = np.array([shape.min(0) for shape in shapes]), np.array([shape.max(0) for shape in shapes])
    overlaps = ((low[:, None] < high) & (high[:, None] > low)).all(2)
    assert overlaps.sum() == count and np.abs([low, high]).max() < 1
    # A chin at the lower edge of a webcam's picture, a metre away.
    assert on_screen(np.array([[0, 0.75 * math.tan(math.radians(30)), 1.0]]))[0, 1] < low[:, 1].min()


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

    def drawn(frames):
        return [timer.due(ids) for ids in frames if not setattr(clock, 'now', clock.now + 1 / 60)]

    assert sum(drawn([[1]] * 60)) == 15 and drawn([[1], [], [2], [2]]) == [True, True, True, False]
    node.settings['view_rate'] = 0
    assert all(drawn([[2]] * 5))


@pytest.mark.parametrize('size, most', [((1280, 720), 1280), ((1920, 1080), 1280), ((1920, 1080), 0)])
def test_the_overlay_of_a_large_source_stays_whole_in_a_panel(portrait, size, most):
    picture = np.pad(cv2.resize(portrait, (400, 400)), ((200, size[1] - 600), (400, size[0] - 800), (0, 0)))
    faces, step = face_rw.extract_faces(picture), views.view_step(picture.shape, most)
    canvas = drawing.draw_parts(drawing.canvas_of(picture * 0, step), faces, step, {faces[0].id: ''})
    assert max(canvas.shape) <= (most or size[0])
    panel = cv2.resize(canvas, (640, 360), interpolation=cv2.INTER_NEAREST)
    # An unbroken outline keeps out a flood from the picture's corner.
    drawn = (panel.max(2) > 100).astype(np.uint8)
    cv2.floodFill(drawn, None, (0, 0), 1)
    outline = faces[0].parts['outline'].contour * 640 / size[0]
    assert (drawn == 0).sum() > 0.4 * cv2.contourArea(outline.astype(np.float32))
