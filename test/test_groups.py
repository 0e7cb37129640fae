"""The comparison of two groups of shapes."""

import itertools
import json

import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.stats import kstest
from test_shape import moved

from face_rw.shape import compare_groups, procrustes_distance


def by_formula(count, dimensions, offset, shift):
    """Return shapes of six points that any program can make, with no random numbers."""
    numbers = np.arange(count * 6 * dimensions).reshape(count, 6, dimensions)
    shapes = np.cos(numbers[0] ** 2) + 0.1 * np.sin((numbers + offset) ** 2)
    shapes[:, 0] += shift
    return shapes


# From R's shapes 1.2.7: riemdist between procGPA's means, F from procGPA's rho, and testmeanshapes' G.pvalue.
@pytest.mark.parametrize(
    'dimensions, distance, statistic, p_value', [(2, 0.048815572, 1.6892203, 0.098), (3, 0.043084444, 1.1800697, 0.306)]
)
def test_it_agrees_with_r_shapes(dimensions, distance, statistic, p_value):
    result = compare_groups(by_formula(8, dimensions, 0, 0), by_formula(11, dimensions, 500, 0.08))
    assert (result.distance, result.statistic) == pytest.approx((distance, statistic), rel=1e-6)
    assert result.p_value == pytest.approx(p_value, abs=0.03)


def scipys_f(a, b):
    """Return Goodall's F from scipy's Procrustes analysis, whose disparity is the squared full distance."""

    def mean(shapes):
        own = shapes[0]
        for _ in range(8):
            own = np.mean([procrustes(own, shape)[1] for shape in shapes], axis=0)
        return own

    means = mean(a), mean(b)
    within = sum(procrustes(own, shape)[2] for own, group in zip(means, (a, b)) for shape in group)
    return (len(a) + len(b) - 2) / (1 / len(a) + 1 / len(b)) * procrustes(*means)[2] / within


@pytest.mark.parametrize('dimensions', [2, 3])
def test_a_small_study_tries_every_grouping_once(dimensions):
    shapes = np.concatenate([by_formula(3, dimensions, 0, 0), by_formula(4, dimensions, 500, 0.15)])
    every = [scipys_f(shapes[list(a)], np.delete(shapes, a, 0)) for a in itertools.combinations(range(7), 3)]
    result = compare_groups(shapes[:3], shapes[3:])
    assert result.statistic == pytest.approx(every[0]) and result.permutations == 35
    assert result.p_value == pytest.approx(np.mean(np.array(every) >= every[0]))


@pytest.mark.parametrize('dimensions, pairs', list(itertools.product((2, 3), (0, 4, 10))))
def test_halves_of_one_group_give_uniform_p_values(dimensions, pairs):
    rng = np.random.default_rng(pairs)
    base = rng.normal(size=(7, dimensions))
    # The points vary unequally, as real ones do, which the F distribution would not allow.
    spread = np.geomspace(0.01, 0.2, 7)[:, None]
    p_values = []
    for seed in range(80):
        a, b = base + spread * rng.normal(size=(2, 10, 7, dimensions))
        own = spread * rng.normal(size=(pairs, 7, dimensions))
        a[:pairs] += own
        b[:pairs] += own
        p_values.append(compare_groups(a, b, 199, pairs, seed).p_value)
    assert kstest(p_values, 'uniform').pvalue > 0.01


@pytest.mark.parametrize('name', ['gorf', 'macf', 'digit3'])
def test_halves_of_a_classic_set_do_not_differ(shared, name):
    shapes = np.array(json.loads((shared / 'shapes' / f'{name}.json').read_text())['coords'])
    rng = np.random.default_rng(0)
    p_values = [compare_groups(*np.array_split(rng.permutation(shapes), 2), 199).p_value for _ in range(60)]
    assert np.mean(np.array(p_values) <= 0.05) < 0.12


def test_pairs_show_a_change_that_the_individuals_differences_hide():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(6, 2)) + rng.normal(0, 0.2, (12, 6, 2))
    after = before + rng.normal(0, 0.03, (6, 2)) + rng.normal(0, 0.01, before.shape)
    assert compare_groups(before, after).p_value > 0.5
    assert compare_groups(before, after, pairs=12).p_value == 2 / 2**12


@pytest.mark.parametrize('dimensions', [2, 3])
def test_place_size_and_turn_change_nothing(dimensions):
    rng = np.random.default_rng(0)
    groups = by_formula(8, dimensions, 0, 0), by_formula(11, dimensions, 500, 0.2)
    plain = compare_groups(*groups)
    result = compare_groups(*([moved(shape, rng) for shape in group] for group in groups))
    assert result[:3] == pytest.approx(plain[:3]) and plain.p_value < 0.05
    assert procrustes_distance(result.mean_a, plain.mean_a) < 1e-9


def test_equal_shapes_do_not_differ():
    shapes = np.array([np.eye(4, 2)] * 3)
    assert compare_groups(shapes, 2 * shapes)[:3] == pytest.approx((0, 0, 1))


@pytest.mark.parametrize(
    'b, more, cause',
    [
        (by_formula(1, 2, 0, 0), {}, 'two or more shapes'),
        (by_formula(3, 3, 0, 0), {}, 'do not match'),
        (by_formula(3, 2, 0, np.nan), {}, 'finite'),
        (by_formula(3, 2, 0, 0), {'pairs': 4}, '4 pairs'),
        (by_formula(3, 2, 0, 0), {'permutations': 0}, 'at least 1'),
    ],
)
def test_bad_groups_name_their_cause(b, more, cause):
    with pytest.raises(ValueError, match=cause):
        compare_groups(by_formula(5, 2, 0, 0), b, **more)
