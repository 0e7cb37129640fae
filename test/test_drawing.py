"""The overlay, the shape board and the solid faces, without ROS."""

import dataclasses

import cv2
import numpy as np
import pytest

import face_rw.pipeline
from face_rw import Pipeline
from face_rw.behaviour.action_units import ACTION_UNITS
from face_rw.mesh.model import mesh_model
from face_rw.view import board, captions
from face_rw.view.decimation import coarse_triangles
from face_rw.view.identity import Numbering, colour_of, number_in_file
from face_rw.view.labelling import Box, Tag, draw_labels
from face_rw.view.lettering import paste, person_label
from face_rw.view.overlay import draw_face, draw_people
from face_rw.view.solids import Solids
from face_rw.view.strokes import stroke

RED = 0, 0, 255


@pytest.fixture(scope='module')
def person(portrait):
    return Pipeline().process(portrait)[0]


@pytest.mark.parametrize('seed', range(4))
def test_a_line_is_drawn_by_each_pixels_distance_from_it_however_it_is_cut(seed):
    rng = np.random.default_rng(seed)
    ends, width = 20 + 15j + np.array([8, 40]) * np.exp(1j * rng.uniform(0, 7, 2)), rng.uniform(1, 5)
    canvas, cuts = np.zeros((30, 40, 3), np.uint8), np.linspace(*ends, 20)
    stroke(canvas, np.c_[cuts[:-1], cuts[1:]], width, (255, 0, 100), 0.8)
    pixels = np.arange(40) + 1j * np.arange(30)[:, None]
    cover = np.clip(width / 2 + 0.5 - np.abs(pixels[..., None] - np.linspace(*ends, 3000)).min(2), 0, 1)
    assert cover.any()
    np.testing.assert_allclose(canvas, 0.8 * cover[..., None] * (255, 0, 100), atol=3)


def test_a_label_is_blended_as_far_as_it_fits():
    canvas, label = np.full((10, 12, 3), 200, np.uint8), person_label(7, 'speaking', 18)
    paste(canvas, label, -3, 0)
    part = label[:10, 3:15]
    alpha = part[..., 3:] / 255
    np.testing.assert_allclose(canvas, alpha * part[..., :3] + (1 - alpha) * 200, atol=1)


def test_numbers_are_the_lowest_free_and_outlast_a_gap():
    numbering = Numbering()
    assert numbering.assign([905, 903, 904], 0.0) == {905: 1, 903: 2, 904: 3}
    assert numbering.assign([904, 906], 2.0) == {904: 3, 906: 4}
    assert numbering.assign([903], 3.0) == {903: 2}
    assert numbering.assign([907, 904], 5.0) == {907: 1, 904: 3}
    numbering.adopt({20: 9}, 5.0)
    assert numbering.assign([20, 21], 5.0, first=101) == {20: 9, 21: 101}
    assert len({colour_of(number) for number in range(1, 13)}) == 12
    assert [number_in_file(3), number_in_file(10**9)] == [3, 101]


def test_every_action_unit_has_its_words(person):
    for unit in ACTION_UNITS:
        measures = dict.fromkeys(person.features.measures, np.nan) | {f'au{unit:02}': 0.7}
        ((name, strength),) = captions.strongest_units(dataclasses.replace(person.features, measures=measures)).items()
        assert name.startswith(f'AU{unit} ') and strength == 0.7


@pytest.mark.parametrize('ground', [0, 255])
def test_a_label_says_the_state_on_any_ground_and_stays_in_the_picture(person, ground):
    widths = []
    for speaking in (0.0, 1.0):
        features = dataclasses.replace(person.features, measures={'attention': 0.0, 'speaking': speaking})
        canvas = np.full((256, 256, 3), ground, np.uint8)
        draw_people(canvas, [dataclasses.replace(person, features=features)], {person.id: 2})
        above = canvas[: round(person.face.parts['outline'].contour[:, 1].min()) - 5]
        assert (above == colour_of(2)).all(2).sum() > 80
        widths.append((above != ground).any((0, 2)).sum())
    assert widths[1] > widths[0] + 40 and np.ptp(above[:, 128:140]) > 180


def test_a_caption_that_would_hide_a_neighbour_is_left_out():
    canvases = np.zeros((2, 200, 300, 3), np.uint8)
    for canvas, caption in zip(canvases, ('attending, speaking', '')):
        draw_labels(canvas, [Tag(1, caption, Box(100, 100, 140, 150)), Tag(2, '', Box(150, 60, 190, 110))])
    assert canvases.any() and np.array_equal(*canvases)


def test_both_eyes_are_drawn_alike_with_their_pupils(portrait):
    (face,) = face_rw.extract_faces(cv2.resize(portrait, None, fx=3, fy=3))
    canvas = np.zeros((768, 768, 3), np.uint8)
    draw_face(canvas, face, RED)
    assert [tuple(canvas[v, u]) for u, v in face.pupils.round().astype(int)] == [RED, RED]
    for eye in ('right_eye', 'left_eye'):
        u, v = face.parts[eye].contour.round().astype(int).T
        assert np.median(canvas[v, u], axis=0).min() > 150


def test_a_small_face_stays_visible(portrait):
    small = cv2.resize(portrait, None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA)
    (person,) = Pipeline().process(small)
    changed = (draw_people(small.copy(), [person], {person.id: 1}) != small).any(2)
    inner = cv2.erode(person.face.parts['outline'].full_mask(small.shape).view(np.uint8), np.ones((7, 7))) > 0
    assert changed.any() and inner.sum() > 500 and not changed[inner].any()


def test_lines_end_where_the_face_is_covered(person):
    outline, middle = person.face.parts['outline'], round(person.face.landmarks[30, 0])
    row, column = np.indices(outline.mask.logits.shape)
    pixels = outline.mask.origin + column * outline.mask.across + row * outline.mask.down
    assert np.array_equal(outline.mask.contains(pixels.ravel()), outline.mask.logits.ravel() > 0)
    mask = outline.mask._replace(logits=np.where(pixels.real > middle, np.float32(-5), outline.mask.logits))
    parts = {**person.face.parts, 'outline': dataclasses.replace(outline, mask=mask)}
    canvas = np.zeros((256, 256, 3), np.uint8)
    draw_face(canvas, dataclasses.replace(person.face, parts=parts), RED)
    mouth = canvas[round(person.face.landmarks[48:, 1].min()) :]
    assert mouth[:, : middle - 6, 0].any() and not mouth[:, middle + 8 :].any()


@pytest.mark.parametrize('count', [1, 3, 16, 100])
def test_the_board_holds_every_shape_apart_in_the_pictures_order(person, count):
    described = {k: dataclasses.replace(person.features, center=np.array([-k, 0])) for k in range(1, count + 1)}
    cells = board.cells(described, face_rw.shape.face_model().mean)
    assert [cell.face_id for cell in cells] == list(described)[::-1]
    assert np.all(np.diff([cell.corner.real for cell in cells]) >= 0)
    boxes = [Box.around(cell.aligned) for cell in cells]
    assert sum(a.meets(b) for a in boxes for b in boxes) == count
    assert np.min(boxes) >= 0 and np.all(np.max(boxes, axis=0)[2:] < (board.WIDTH, board.HEIGHT - board.LEGEND_HEIGHT))
    picture = board.draw_board(cells, {k: k for k in described})
    assert (picture == colour_of(1)).all(2).any() and picture[-board.LEGEND_HEIGHT :].max() > 200


@pytest.mark.parametrize('count', [1100, 300, 160])
def test_fewer_triangles_cover_the_same_face(count):
    def area_from_the_front(triangles):
        a, b, c = mesh_model().mean[triangles].transpose(1, 0, 2)
        return np.cross(b - a, c - a)[:, 2].sum()

    coarse = coarse_triangles(count)
    assert 0.95 * count < len(coarse) <= count
    assert area_from_the_front(coarse) == pytest.approx(area_from_the_front(mesh_model().triangles), rel=0.05)


def test_a_solid_is_seldom_fitted_and_still_follows_a_talking_face(clip, monkeypatch):
    fits, fit = [], face_rw.pipeline.mesh_of_face
    monkeypatch.setattr(face_rw.pipeline, 'mesh_of_face', lambda *given: fits.append(1) or fit(*given))
    pipeline, solids = Pipeline(), Solids()
    people = [pipeline.process(frame, k / 30)[0] for k, frame in enumerate(clip[:90])]
    carried = np.array([solids.vertices([person], k / 30)[person.id] for k, person in enumerate(people)])
    assert len(fits) == 3
    fitted = np.array([person.mesh.vertices for person in people])
    assert np.linalg.norm(carried - fitted, axis=2).mean() < 0.005
    upper, lower = mesh_model().landmark_vertices[[62, 66]]
    openings = [np.linalg.norm(each[:, upper] - each[:, lower], axis=1) for each in (carried, fitted)]
    assert np.corrcoef(openings)[0, 1] > 0.7
