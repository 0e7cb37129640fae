"""The kernels of images and faces against independent references."""

import itertools

import cv2
import numpy as np
import pytest
from scipy import ndimage

from face_rw import Part
from face_rw.behaviour import action_units
from face_rw.behaviour.blendshapes import read_blendshapes
from face_rw.core import scheme
from face_rw.core.face import Appearance
from face_rw.core.mask import Mask
from face_rw.core.window import Window
from face_rw.image import contours, detector, graph, layout, parts, regions, sampling, walk
from face_rw.nn.network import model_file, run, shipped
from face_rw.tracking.descriptor import Descriptor, descriptor_distance

STEPS = [(0, 1), (1, -1), (1, 0), (1, 1)]


def boxes_of(*grids):
    """Boxes from their first pixel, columns, rows, and perhaps their origin and step."""

    def box(start, columns, rows, origin=0, step=1):
        return start, columns, rows, 0, 0, origin, step, 1j * step

    return np.array([box(*grid) for grid in grids], regions.BOX)


def settings_of(**fields):
    table = np.zeros(7, walk.SETTINGS)
    for name, values in fields.items():
        table[name][: np.size(values)] = values
    return table


def edges(height, width):
    """Each edge with an end off the rim, as its row of weights, its first pixel and its second."""
    for (k, (down, right)), y, x in itertools.product(enumerate(STEPS), range(height), range(width)):
        if any(0 < v < height - 1 and 0 < u < width - 1 for v, u in ((y, x), (y + down, x + right))):
            yield k, y * width + x, (y + down) * width + x + right


@pytest.mark.parametrize('seed', range(3))
def test_weights_are_equation_9_and_the_steps_in_level_and_hue(seed):
    rng, betas = np.random.default_rng(seed), dict(cost_beta=0.4, level_beta=1.5, hue_beta=3)
    planes = np.float32(rng.uniform([0.7, -0.05, -0.05, 0, 0], [1.2, 0.05, 0.05, 0.1, 1], (99, 5)).T.copy())
    level, hue, change = planes[0].reshape(9, 11), planes[1:3], planes[3]
    pull = (
        np.maximum(ndimage.maximum_filter(level, 3) - level, level - ndimage.minimum_filter(level, 3)).ravel() + change
    )
    weights = graph.build_graph(planes, boxes_of((0, 11, 9)), settings_of(**betas))
    inner = np.pad(np.ones((7, 9), bool), 1).ravel()
    for k, i, j in (edge for edge in edges(9, 11) if inner[[*edge[1:]]].all()):
        hue_step = np.abs(hue[:, i] - hue[:, j]).sum()
        cost = (np.abs(hue[:, [i, j]]).sum() + 2 * graph.HUE_FLOOR + hue_step) / (
            graph.CONTRAST_FLOOR + pull[[i, j]].sum()
        )
        expected = np.exp(-np.dot([*betas.values()], [cost, abs(level.flat[i] - level.flat[j]), hue_step]))
        assert weights[k, i] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize('seed, steps', list(itertools.product(range(3), (1, 2, 3))))
def test_the_walk_equals_an_enumeration_of_its_paths(seed, steps):
    rng, (height, width), rest = np.random.default_rng(seed), (6, 7), 0.3
    weights, around = rng.uniform(0.01, 1, (4, height * width)).astype('f4'), {}
    for k, i, j in edges(height, width):
        around.setdefault(i, {})[j] = around.setdefault(j, {})[i] = weights[k, i]
    logits = np.pad(rng.normal(0, 3.5, (height - 2, width - 2)), 1, constant_values=-9).astype('f4').ravel()
    seeds = walk.select_seeds(logits)

    def expected(pixel, left):
        if abs(logits[pixel]) >= layout.SURE or not left:
            return np.clip(logits[pixel] / layout.SURE, -1, 1)
        onward = sum(weight * expected(other, left - 1) for other, weight in around[pixel].items())
        return (onward + rest * expected(pixel, 0)) / (rest + sum(around[pixel].values()))

    found = walk.random_walk(weights, boxes_of((0, width, height)), *seeds, settings_of(rest=rest), steps)
    np.testing.assert_allclose(found, [expected(pixel, steps) for pixel in range(len(logits))], atol=1e-5)


def test_regions_hold_the_pixels_and_logits_that_lie_at_their_places():
    rng = np.random.default_rng(0)
    image = cv2.GaussianBlur(rng.integers(0, 256, (200, 200, 3), np.uint8), (0, 0), 2)
    centres, axes = (100 + 100j, 80 + 80j, 120 + 80j, 100 + 130j), (96 + 20j, 48 + 0j, 48j, 40 - 9j)
    windows = tuple(map(Window, centres, axes))
    crops = tuple(
        sampling.crop_window(image, window, side, k == 2)
        for k, (window, side) in enumerate(zip(windows, (96, 48, 48, 48)))
    )
    logits = tuple(np.float32(rng.uniform(-3, 3, (2, layout.CELLS, layout.CELLS))) for _ in range(4))
    outlines = [
        centres[view] + axes[view] * 0.3 * np.exp(1j * np.arange(count))
        for view, count in zip(layout.PART_VIEWS, scheme.CONTOUR_SIZES.values())
    ]
    planes, boxes = regions.cut_regions(
        crops, tuple(crop // 2 for crop in crops), logits, centres, axes, np.concatenate(outlines)
    )
    for view, mask, box in zip(layout.PART_VIEWS, layout.PART_MASKS, boxes):
        start, columns, rows, _, _, origin, across, down = box
        places = origin + across * np.arange(columns) + down * np.arange(rows)[:, None]
        own = planes[:, start : start + columns * rows].reshape(5, rows, columns)
        blue, green, red = (
            ndimage.map_coordinates(image[..., c] * 1.0, [places.imag, places.real], order=1) for c in range(3)
        )
        assert np.corrcoef(own[regions.LEVEL].ravel() ** 2, (blue + 2 * green + red).ravel())[0, 1] > 0.99
        assert np.corrcoef(own[regions.REDNESS].ravel(), (red - green).ravel())[0, 1] > 0.99
        assert np.corrcoef(own[regions.CHANGE].ravel(), green.ravel())[0, 1] > 0.98
        cells = (places - centres[view]) / axes[view] * layout.CELLS
        at = np.array([cells.imag, cells.real * (-1 if view == 2 else 1)]) + (layout.CELLS - 1) / 2
        expected = ndimage.map_coordinates(logits[view][mask], at, order=1, mode='nearest')
        np.testing.assert_allclose(own[regions.LOGIT, 1:-1, 1:-1], expected[1:-1, 1:-1], atol=0.02)


def test_a_pixel_is_a_parts_by_prior_and_walks_but_only_on_the_face():
    boxes = boxes_of((0, 4, 2, 0, 2), (8, 4, 1, 1.6))
    settings = settings_of(prior_weight=(1, 0.5), walk_weight=(0, 4), bias=(0, 0.1))
    logits, arrivals = np.float32([9, 9, -9, -9] * 2 + [1, -1, 1, 1]), np.float32([0] * 8 + [-0.2, 0.8, 1, 1])
    logits = parts.assign_parts(logits, boxes, arrivals, settings)
    np.testing.assert_allclose(logits[8:10], [-0.2, 2.8], atol=1e-6)
    assert logits[10:].max() < 0


def disc(radius, side=41):
    return np.float32(radius - np.abs(np.arange(side) - side // 2 + 1j * (np.arange(side)[:, None] - side // 2)))


@pytest.mark.parametrize('seed', range(6))
def test_a_mask_is_painted_to_the_pixel_at_any_size_and_turn(seed):
    rng = np.random.default_rng(seed)
    across, centre = rng.uniform(0.4, 7) * np.exp(1j * rng.uniform(0, 7)), complex(*rng.uniform(0, 150, 2))
    down = 1j * across * rng.choice([-1, 1])
    painted = Part(np.zeros((3, 2)), 1.0, Mask(disc(15), disc(15) > 9, centre - 20 * (across + down), across, down))
    beyond = np.abs(np.arange(170) + 1j * np.arange(160)[:, None] - centre) / abs(across) - 15
    clear = np.abs(beyond) > 0.05
    assert (painted.full_mask((160, 170)) == (beyond < 0))[clear].all()


@pytest.mark.parametrize('seed', range(6))
def test_a_ragged_mask_with_holes_is_painted_where_its_cells_say_and_nowhere_else(seed):
    rng = np.random.default_rng(seed)
    logits = np.pad(rng.normal(0, 1, (20, 30)), 1, constant_values=-1).astype('f4')
    across = rng.uniform(2, 9) * np.exp(1j * rng.uniform(0, 7))
    origin = complex(*rng.uniform(20, 130, 2)) - across * (16 + 11j)
    guarded = np.zeros((3, 140, 150), np.uint8)
    Mask(logits, logits > 0, origin, across, 1j * across).paint(guarded[1], 5)
    cells = (np.arange(150) + 1j * np.arange(140)[:, None] - origin) / across
    inside = ndimage.map_coordinates(np.float32(logits > 0), [cells.imag, cells.real], order=1)
    assert (guarded[1][inside > 0.9999] == 5).all() and not guarded[1][inside == 0].any()
    assert (inside > 0.9999).any() and not guarded[::2].any()


def test_a_mask_of_certainties_has_its_edge_midway():
    logits = np.where(disc(15) > 0, np.float32(np.inf), np.float32(-np.inf))
    mask, canvas = Mask(logits, logits > 0, 0j, 1 + 0j, 1j), np.zeros(logits.shape, np.uint8)
    assert np.isfinite(mask.edge()).all()
    mask.paint(canvas, 1)
    assert np.array_equal(canvas, logits > 0)


@pytest.mark.parametrize('radius, visibility, expected', [(11.2, 1, 1.2), (9, 1, -1), (11.2, 0, 0), (3, 1, 0)])
def test_a_contour_follows_its_mask_unless_it_is_hidden_or_the_edge_is_a_covers(radius, visibility, expected):
    circles = np.concatenate([10 * np.exp(2j * np.pi * np.arange(n) / n) for n in scheme.CONTOUR_SIZES.values()])
    boxes = boxes_of(*[(0, 41, 41, -20 - 20j)] * 7)
    points, errors = 10 * np.exp(1j * np.arange(layout.PRIOR_POINTS)), np.full(68, 1.0)
    moves = contours.follow_masks(circles, points, errors, np.full(68, float(visibility)), disc(radius).ravel(), boxes)
    np.testing.assert_allclose(np.abs(circles + moves)[contours.JAW + 1 :] - 10, expected, atol=0.1)


def test_landmarks_move_with_their_contours_as_far_as_the_prior_is_unsure():
    points, outline = np.zeros(layout.PRIOR_POINTS, complex), np.zeros(scheme.CONTOUR_BOUNDS[-1], complex)
    sure, unsure = (
        contours.posterior_points(points, np.full(68, error), 100.0, outline, outline + 1) for error in (0.1, 10)
    )
    assert sure[:70, 0].max() < 0.05 and unsure[:27, 0].min() > 0.95 and (sure[70:] == (1, 0)).all()


def test_a_crop_is_standardised_by_its_middle():
    crop = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
    crop[12:36, 12:36] //= 8
    roots = np.sqrt(crop * 1.0)
    spread = np.sqrt((roots.var() + roots[12:36, 12:36].var()) / 2 + layout.VARIANCE_FLOOR)
    np.testing.assert_allclose(
        sampling.standardise(crop), np.clip((roots - roots[12:36, 12:36].mean()) / spread, -3, 3), atol=1e-3
    )


@pytest.mark.parametrize('channels, seed', list(itertools.product((1, 3), range(4))))
def test_sampling_matches_opencv(channels, seed):
    rng = np.random.default_rng(seed)
    image = cv2.GaussianBlur(rng.integers(0, 256, (90, 120, channels), np.uint8), (0, 0), 1.5).reshape(
        90, 120, channels
    )
    centre, step = complex(*rng.uniform(0, 120, 2)), rng.uniform(0.3, 2.5) * np.exp(1j * rng.uniform(0, 7))
    corner = centre - step * (19.5 + 14.5j)
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    expected = cv2.warpAffine(
        image, matrix, (40, 30), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    for picture in (image, np.repeat(image, 2, 1)[:, ::2], image[..., ::-1].copy()[..., ::-1]):
        found = sampling.crop_window(picture, Window(centre, step * 40), 40, rows=30)
        assert np.abs(found - expected.reshape(30, 40, channels).astype(int)).max() <= 2


@pytest.mark.parametrize('seed', range(4))
def test_a_part_without_a_mask_holds_the_pixel_centres_inside_its_contour(seed):
    rng = np.random.default_rng(seed)
    z = complex(*rng.uniform(0, 30, 2)) + rng.uniform(4, 14, 20) * np.exp(1j * np.linspace(0, 6, 20))
    contour = np.c_[z.real, z.imag]
    expected = [[cv2.pointPolygonTest(contour.astype('f4'), (x, y), False) > 0 for x in range(32)] for y in range(28)]
    assert Part(contour, 1.0).full_mask((28, 32)).tolist() == expected


def test_proposals_are_the_peaks_of_the_networks_logits(portrait):
    network, pixels = shipped('detector', 'proposal'), cv2.resize(portrait, (76, 68))
    out = run(network, np.float32(np.log(pixels + 10.0) * 2 - 9))
    logits, least = out[..., 0], detector._MIN_LOGIT
    row, column = np.nonzero((logits == ndimage.maximum_filter(logits, 3)) & (logits >= least))
    expected = np.c_[column - (out.shape[1] - 1) / 2, row - (len(out) - 1) / 2, out[row, column]]
    assert len(expected) > 1 and np.array_equal(detector._peaks(network, pixels), expected)


@pytest.mark.parametrize('hidden', [0, 5, 11])
def test_the_descriptors_distance_is_over_the_best_three_quarters_of_the_blocks_in_view(hidden):
    first, second = np.random.default_rng(hidden).normal(0, 0.2, (2, 16, 25)).astype('f4')
    first[:hidden] = 0
    cosines = np.sort((first * second).sum(1)[hidden:])[::-1]
    expected = pytest.approx(1 - cosines[: len(cosines) * 3 // 4].mean(), abs=1e-5) if hidden < 11 else None
    assert descriptor_distance(Descriptor(first, 0j), Descriptor(second, 0j)) == expected


def test_action_units_are_a_plain_networks_answer():
    rng, reader = np.random.default_rng(0), action_units._reader('both')
    spans, weights = rng.uniform(0, 0.3, reader.hidden.shape[1]), rng.uniform(0, 1, len(scheme.EXPRESSIONS))
    hidden = np.maximum(reader.hidden @ spans + reader.hidden_bias, 0)
    halves = reader.output @ hidden + reader.output_bias + reader.evidence @ np.sqrt(weights)
    np.testing.assert_allclose(action_units.half_logits(spans, np.sqrt(weights), *reader[:-1]), halves)
    appearance, blendshapes = Appearance(np.eye(3), weights, None, None), dict.fromkeys(scheme.BLENDSHAPES, 1.0)
    found = action_units.read_muscles(spans, appearance, blendshapes, dict.fromkeys(scheme.PARTS, True))
    units = dict(zip(action_units.ACTION_UNITS, 0.5 + 0.5 * np.tanh(halves)))
    units |= {26: units[26] * (1 - units[27]), 43: 1}
    np.testing.assert_allclose(found.features, [*units.values(), *np.sqrt(weights)], atol=1e-12)


def test_blendshapes_are_a_plain_networks_answer():
    rng = np.random.default_rng(0)
    rotation, expression = cv2.Rodrigues(rng.normal(0, 0.2, 3))[0], rng.uniform(0, 0.3, len(scheme.EXPRESSIONS))
    appearance = Appearance(rotation, expression, rng.normal((0, 0, -1), 0.1, (2, 3)), np.array([0.2, 0.7]))
    frontal = model_file('head')['mean'][:2].T @ [1, 1j]
    level = (frontal - frontal[[36, 45]].mean()) / (frontal[45] - frontal[36])
    eyes = np.c_[(appearance.gaze @ rotation)[:, :2], appearance.eye_closure]
    values = np.r_[level.view(float), rotation[2, :2], np.sqrt(expression), eyes.ravel(), 1]
    for name in 'first', 'second', 'last':
        logits = np.r_[values, 1] @ model_file('blendshapes')[name]
        values = np.maximum(logits, 0)
    expected = dict(zip(scheme.BLENDSHAPES, 1 / (1 + np.exp(-logits)))) | {'eyeBlinkRight': 0.2, 'eyeBlinkLeft': 0.7}
    found = read_blendshapes(frontal, rotation, appearance, dict.fromkeys(scheme.PARTS, True))
    assert found == pytest.approx(expected, abs=1e-3)
