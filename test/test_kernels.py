"""The image kernels against independent references."""

import itertools

import cv2
import numpy as np
import pytest
from scipy import ndimage

from face_rw import Part
from face_rw.image import fill, graph, parts, sampling, walk

STEPS = [(0, 1), (1, -1), (1, 0), (1, 1)]


def edges(height, width):
    """Each edge between pixels off the border, as its plane, its first pixel and its second."""
    for (k, (down, right)), y, x in itertools.product(enumerate(STEPS), range(1, height - 1), range(1, width - 1)):
        if y + down < height - 1 and 0 < x + right < width - 1:
            yield k, y * width + x, (y + down) * width + x + right


@pytest.mark.parametrize('seed', range(3))
def test_costs_are_equation_9(seed):
    rng = np.random.default_rng(seed)
    level, hue, change = (rng.uniform(low, high, (7, 9)).astype('f4') for low, high in ((0, 255), (-0.3, 0.3), (0, 9)))
    pull = (
        np.maximum(ndimage.maximum_filter(level, 3) - level, level - ndimage.minimum_filter(level, 3)).ravel()
        + change.ravel()
    )
    expected, hue = np.full((4, 63), np.inf), hue.ravel()
    for k, i, j in edges(7, 9):
        expected[k, i] = (graph.HUE_FLOOR + abs(hue[i]) + abs(hue[j]) + abs(hue[i] - hue[j])) / (1 + pull[i] + pull[j])
    np.testing.assert_allclose(graph.edge_costs(level.ravel(), hue, change.ravel(), 9), expected, rtol=1e-4)


def test_hue_is_circular_and_weighed_by_saturation():
    crop = np.full((9, 9, 3), (100, 130, 190), np.uint8)
    skin = graph.skin_hue(crop, np.array([4 + 4j]))[0]
    colours = np.array([(100, 130, 190), (50, 65, 95), (128, 128, 128), (110, 90, 190), (190, 160, 100)], np.uint8)
    same, darker, grey, lips, opposite = graph.hue_plane(colours.ravel(), 3, skin)
    assert max(abs(same), abs(darker), abs(grey)) < 1e-3 and lips > 0.1 and abs(opposite) > 0.3


@pytest.mark.parametrize('seed', range(5))
def test_walk_equals_an_enumeration_of_its_paths(seed):
    rng, (height, width), beta = np.random.default_rng(seed), (7, 8), 1.7
    costs, around = np.full((4, height * width), np.inf, 'f4'), {}
    for k, i, j in edges(height, width):
        costs[k, i] = around.setdefault(i, {})[j] = around.setdefault(j, {})[i] = rng.uniform(0, 2)
    seeds = np.zeros(height * width, 'f4')
    seeds[list(around)] = rng.random(len(around)) < 0.4
    company, arrivals, kept = np.zeros((3, len(seeds)))
    for start in around:
        paths = [
            (end, np.exp(-beta * (first + second)))
            for middle, first in around[start].items()
            for end, second in around[middle].items()
            if end != start
        ]
        total = sum(weight for _, weight in paths)
        company[start] = sum(weight / total * seeds[end] for end, weight in paths)
        kept[start] = seeds[start] and company[start] >= walk.LEAST_COMPANY
        for end, weight in paths:
            arrivals[end] += kept[start] * weight / total
    found = walk.walk(walk.to_weights(costs, beta), seeds, width)
    np.testing.assert_allclose(found, (company, arrivals), atol=1e-3)
    assert seeds.tolist() == kept.tolist()


def test_a_lone_seed_is_dropped_and_a_patch_is_kept():
    costs = graph.edge_costs(*np.zeros((3, 400), 'f4'), 20)
    seeds = np.zeros((20, 20), 'f4')
    seeds[3, 3] = seeds[10:15, 10:15] = 1
    arrivals = walk.walk(walk.to_weights(costs, 1.0), seeds.ravel(), 20)[1].reshape(20, 20)
    assert not seeds[3, 3] and seeds[12, 12] and not arrivals[:7, :7].any()


def test_seeds_lie_on_contrast_where_the_prior_allows():
    level, allowed = np.zeros((20, 20), 'f4'), np.zeros((20, 20), np.uint8)
    level[10:], allowed[4:16, 1:10] = 100, 2
    seeds = walk.choose_seeds(graph.edge_costs(level.ravel(), *np.zeros((2, 400), 'f4'), 20), allowed.ravel(), 20)[
        0
    ].reshape(20, 20)
    assert seeds[9:11, 1:10].all() and not seeds[:, 10:].any() and not seeds[:8].any() and not seeds[12:].any()


def test_groups_go_to_the_likeliest_part_or_to_none():
    arrivals = np.zeros((40, 40), 'f4')
    arrivals[[5, 15, 35], 5:30] = 1
    contours = np.r_[np.arange(5, 30) + 5j, np.arange(5, 30) + 16j]
    given = arrivals.ravel(), np.ones(1600, np.uint8), 40, contours, np.array([0, 25, 50]), np.ones(2)
    assert parts.group(*given, np.ones(2))[0].reshape(40, 40)[[5, 15, 35], 10].tolist() == [1, 2, 0]
    assert parts.group(*given, np.array([1, 1e-3]))[0].reshape(40, 40)[15, 10] == 0


def test_diffusion_converges_to_the_linear_solve():
    rng, (height, width), beta = np.random.default_rng(0), (8, 7), 0.002
    level, start = rng.uniform(0, 60, height * width).astype('f4'), rng.normal(0, 1, height * width).astype('f4')
    system = np.eye(len(level)) * 0.5
    for i, j in itertools.product(range(width + 1, len(level) - width - 1), range(len(level))):
        if max(abs(i // width - j // width), abs(i % width - j % width)) == 1:
            system[i, [i, j]] += np.exp(-beta * (level[i] - level[j]) ** 2) * np.array([1, -1])
    found = fill.diffuse(fill.gaussian_weights(level, width, beta), start, width, 0.5, 300)
    np.testing.assert_allclose(found, np.linalg.solve(system, 0.5 * start), atol=2e-3)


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
    for picture in (image, np.repeat(image, 2, 1)[:, ::2]):
        assert (
            np.abs(
                sampling.cut(picture, centre, step * 40, 30, 40) - expected.reshape(30, 40, channels).astype(int)
            ).max()
            <= 2
        )


@pytest.mark.parametrize('seed', range(4))
def test_a_mask_holds_the_pixel_centres_inside_its_contour(seed):
    rng = np.random.default_rng(seed)
    z = complex(*rng.uniform(0, 30, 2)) + rng.uniform(4, 14, 20) * np.exp(1j * np.linspace(0, 6, 20))
    contour = np.c_[z.real, z.imag]
    expected = [[cv2.pointPolygonTest(contour.astype('f4'), (x, y), False) > 0 for x in range(32)] for y in range(28)]
    assert Part(contour, 1.0).full_mask((28, 32)).tolist() == expected
