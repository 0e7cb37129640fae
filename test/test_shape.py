"""Procrustes analysis and the shape model."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import minimize
from scipy.spatial import procrustes

from face_rw import ShapeModel, procrustes_distance
from face_rw.shape import face_model, generalised_mean, register
from face_rw.tracking.primary import Primary


def moved(shape, rng):
    turn = np.linalg.qr(rng.normal(size=(shape.shape[-1],) * 2))[0]
    turn[:, 0] *= np.linalg.det(turn)
    return shape @ turn * rng.uniform(0.01, 100) + rng.normal(0, 50, shape.shape[-1])


@pytest.mark.parametrize('dimensions, seed', list(itertools.product((2, 3), range(10))))
def test_distance_is_an_invariant_metric(dimensions, seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, 7, dimensions))
    assert procrustes_distance(moved(a, rng), moved(b, rng)) == pytest.approx(procrustes_distance(b, a), abs=1e-10)
    assert procrustes_distance(a, c) <= procrustes_distance(a, b) + procrustes_distance(b, c) + 1e-12
    assert procrustes_distance(a, moved(a, rng)) < 1e-12
    mirror = a * np.r_[-1, np.ones(dimensions - 1)]
    assert procrustes_distance(a, mirror, reflect=True) < 1e-12 < 0.01 < procrustes_distance(a, mirror)
    found = register(a, b, reflect=True)
    np.testing.assert_allclose(found.scale * found.aligned @ found.rotation.T + found.translation, a, atol=1e-12)
    np.testing.assert_allclose(found.rotation, orthogonal_procrustes(a - a.mean(0), b - b.mean(0))[0], atol=1e-10)


@pytest.mark.parametrize('name', ['gorf', 'macf', 'digit3'])
def test_classic_sets_match_r_shapes(shared, name):
    known = json.loads((shared / 'shapes' / f'{name}.json').read_text())
    shapes, gpa = np.array(known['coords']), known['gpa_tight_partial']
    apart = ~np.eye(len(shapes), dtype=bool)
    for kind, key in (('riemannian', 'riemdist'), ('full', 'procdist_full'), ('partial', 'procdist_partial')):
        np.testing.assert_allclose(
            procrustes_distance(shapes[:, None], shapes, kind)[apart], np.array(known[key])[apart], atol=1e-9, rtol=0
        )
    model = ShapeModel.fit(shapes)
    assert procrustes_distance(model.mean, gpa['mshape']) < 1e-8
    np.testing.assert_allclose(100 * model.explained_variance_ratio, gpa['percent'][: len(model.variances)], atol=1e-5)


@pytest.mark.parametrize('dimensions, seed', list(itertools.product((2, 3), range(3))))
def test_distances_and_the_mean_agree_with_scipy(dimensions, seed):
    rng = np.random.default_rng(seed)
    shapes = rng.normal(size=(6, dimensions)) + rng.normal(0, 0.3, (8, 6, dimensions))
    # scipy's disparity is the squared full distance, with mirroring allowed.
    full = np.sqrt(procrustes(shapes[0], shapes[1])[2])
    for kind, value in (('full', full), ('riemannian', np.arcsin(full)), ('partial', 2 * np.sin(np.arcsin(full) / 2))):
        assert procrustes_distance(shapes[0], shapes[1], kind, reflect=True) == pytest.approx(value, abs=1e-10)
    least = minimize(lambda x: sum(procrustes(x.reshape(6, -1), shape)[2] for shape in shapes), shapes[0].ravel())
    mean = generalised_mean([moved(shape, rng) for shape in shapes], reflect=True)
    assert procrustes(mean, least.x.reshape(6, -1))[2] < 1e-9


@pytest.mark.parametrize('dimensions, missing', list(itertools.product((2, 3), (np.nan, np.inf))))
def test_points_of_no_weight_may_be_missing(dimensions, missing):
    rng = np.random.default_rng(0)
    shapes, weights = rng.normal(size=(8, dimensions)) + rng.normal(0, 0.1, (12, 8, dimensions)), np.ones((12, 8))
    weights[::3, :2] = 0
    holed = np.where(weights[..., None] > 0, shapes, missing)
    for call in (
        lambda s: register(s, shapes[1], weights).aligned[:, 2:],
        lambda s: register(shapes[1], s[0], weights[0]).rotation,
        lambda s: procrustes_distance(s, s[::-1], weights=weights * weights[::-1]),
        lambda s: generalised_mean(s, weights),
        lambda s: ShapeModel.fit(s, 3, weights).components,
    ):
        np.testing.assert_allclose(call(holed), call(shapes), atol=1e-8)
    assert np.isnan(register(holed[0], shapes[1], weights[0]).aligned[:2]).all()
    with pytest.raises(ValueError, match='finite'):
        register(holed, shapes[1], np.ones(8))


def test_the_planar_mean_is_the_leading_eigenvector():
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(6, 2)) + rng.normal(0, 0.3, (40, 6, 2))
    z = (shapes - shapes.mean(1, keepdims=True)) @ [1, 1j]
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    leading = np.linalg.eigh(z.T @ z.conj())[1][:, -1]
    assert (
        procrustes_distance(
            generalised_mean([moved(shape, rng) for shape in shapes]), np.c_[leading.real, leading.imag]
        )
        < 1e-10
    )


def test_points_of_no_weight_do_not_count():
    rng = np.random.default_rng(0)
    shape, weights = rng.normal(size=(8, 3)), 1 - np.eye(8)
    spoiled = np.array([moved(shape + 5 * (1 - row[:, None]), rng) for row in weights])
    assert procrustes_distance(spoiled, shape, weights=weights).max() < 1e-10
    assert procrustes_distance(ShapeModel.fit(spoiled, weights=weights).mean, shape) < 1e-6


@pytest.mark.parametrize(
    'a, cause',
    [
        (np.ones((5, 2)), 'coincide'),
        (np.full((5, 2), np.nan), 'finite'),
        (np.eye(4, 2), 'do not match'),
        (np.eye(5), '2D or 3D'),
    ],
)
def test_bad_shapes_name_their_cause(a, cause):
    with pytest.raises(ValueError, match=cause):
        procrustes_distance(a, np.eye(5, 2))


def test_the_posterior_fills_in_hidden_points():
    rng, model = np.random.default_rng(0), face_model()
    points, weights = moved(model.shape(rng.normal(0, 1, 5)), rng), np.ones(68)
    weights[42:48] = weights[:6] = 0
    filled = model.posterior(np.where(weights[:, None], points, np.nan), weights)
    assert np.abs(filled - points).max() < 0.004 * register(points, points).scale


def test_a_model_is_saved_whole_and_never_unpickled(tmp_path, monkeypatch):
    model, path = ShapeModel.fit(np.random.default_rng(0).normal(size=(30, 5, 3))), tmp_path / 'model'
    model.save(path)
    assert (ShapeModel.load(path).components == model.components).all()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np, 'savez', lambda file, **_: file.write(b'half') / 0)
        model.save(path)
    assert list(tmp_path.iterdir()) == [path] and (ShapeModel.load(path).variances == model.variances).all()
    fields = {**dataclasses.asdict(model), 'format_version': 1}
    for change, cause in (
        ({'format_version': 2}, 'version 2'),
        ({'mean': np.array([{}])}, 'pickle'),
        ({'variances': np.ones(2)}, 'do not fit'),
    ):
        np.savez(tmp_path / 'bad.npz', **{**fields, **change})
        with pytest.raises(ValueError, match=cause):
            ShapeModel.load(tmp_path / 'bad.npz')


def test_the_primary_face_does_not_hop():
    primary = Primary()
    frames = [{1: 1.0, 2: 1.02}, {1: 1.02, 2: 1.0}, {2: 1.0}, {1: 1.05, 2: 1.0}, {1: 1.3, 2: 1.0}, {}]
    assert [primary.choose(ranges) for ranges in frames] == [1, 1, 2, 1, 2, None]
