"""The likelihood, posterior and prior of points against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import cdist

from geogmrf.fitting.point_likelihood import NOISE, Evaluation, Prior, Term, layer_of
from geogmrf.geometry.blocks import Blocks
from geogmrf.geometry.network import Points
from geogmrf.geometry.places import Places
from geogmrf.inference.dispatch import posterior_for
from geogmrf.model import point_defaults
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Level, Matern, Model, PointLayer
from geogmrf.model.point_data import PointData

LAYER = PointLayer((Matern(0.3, 0.8, 0.5), Matern(0.4, 0.2, 1.5), Matern(0.8, 0.4, 2.5)), 0.1, 2.0, 30.0)
MODEL = Model((Level((LAYER,)),), noise_std=0.4, scale=2.0)
VECTOR = np.append(np.log([0.3, 0.2, 0.6, 0.7, 0.1, 0.3, 0.05, 0.02]), [0.4, -0.3])
PRIOR = Prior(VECTOR - 0.3, np.ones(10), (0.3, 0.4))


def covariance(layer, xy):
    """By Bessel functions, with the azimuth clockwise from north."""
    turned = (xy @ [1j, 1]) * np.exp(-1j * np.radians(layer.azimuth))
    distances = cdist(*[np.column_stack([turned.real, turned.imag * layer.anisotropy])] * 2)
    total = layer.micro_std**2 * (distances == 0)
    for part in layer.parts:
        nu, t = part.smoothness, np.maximum((8 * part.smoothness) ** 0.5 * distances / part.range, 1e-30)
        total = total + part.std**2 * 2 ** (1 - nu) / special.gamma(nu) * t**nu * special.kv(nu, t)
    return total


def survey(n_places, n_rows):
    """Repeated places, covariates, and noise that is fitted, known or huge."""
    random = np.random.default_rng(0)
    xy, nodes = random.random((n_places, 2)), random.integers(0, n_places, n_rows)
    covariates = random.normal(5, 3, (n_rows, 2))
    values = 7 + np.sin(6 * xy[nodes]).sum(axis=1) + covariates @ [0.5, 0] + random.normal(0, 0.3, n_rows)
    values[random.random(n_rows) < 0.3] = np.nan
    return xy, Observations(values, nodes, covariates, random.choice([np.nan, np.nan, 0.2, 200], n_rows))


def dense(model, xy, observations):
    """The prior mean and covariance of all rows, and which are seen with what noise."""
    layer, seen = model.levels[0].layers[0], ~np.isnan(observations.values)
    data = PointData.of(observations, model.scale, layer.sill + (model.noise_std / model.scale) ** 2)
    design = data.design(observations.row_covariates)
    prior = covariance(layer, xy[observations.row_nodes]) + design / data.prior_precision @ design.T
    noise = np.nan_to_num(observations.row_noise, nan=model.noise_std)[seen]
    return data.centre[0], model.scale**2 * prior, seen, np.diag(noise**2)


def test_few_places_have_the_exact_posterior():
    xy, observations = survey(60, 120)
    centre, prior, seen, noise = dense(MODEL, xy, observations)
    gain = np.linalg.solve(prior[seen][:, seen] + noise, prior[seen]).T
    exact = prior - gain @ prior[seen]
    found = posterior_for(MODEL, Points(Places(xy)), observations)
    np.testing.assert_allclose(found.mean, centre + gain @ (observations.values[seen] - centre), atol=1e-5)
    np.testing.assert_allclose(found.std(), np.sqrt(exact.diagonal()), atol=1e-5)
    np.testing.assert_allclose(found.covariance(np.eye(120)), exact, atol=1e-5)
    assert found.coefficients.mean == pytest.approx([0.5, 0], abs=0.06)


@pytest.fixture
def small_blocks(monkeypatch):
    def use():
        for name in ("DENSE_POSTERIOR", "DENSE_PRIOR"):
            monkeypatch.setattr(point_defaults, name, 100)

    return use


@pytest.mark.parametrize("noise_std", [0.05, 3.0])
@pytest.mark.parametrize("has_tracks", [False, True])
def test_blocks_come_close_to_the_exact_posterior(small_blocks, has_tracks, noise_std):
    random, model = np.random.default_rng(1), replace(MODEL, noise_std=noise_std)
    xy = random.uniform(-0.1, 1.1, (1000, 2))
    if has_tracks:
        xy[:800, 1] = np.arange(800) % 4 / 3
    values = np.cos(9 * xy[:, 0]) + 3 * xy[:, 1] ** 2 + random.normal(0, noise_std, 1000)
    given = Points(Places(xy)), Observations(np.where(np.arange(1000) < 800, values, np.nan))
    weights = np.column_stack([xy[:, 0] < 0.3, np.arange(1000) >= 800, np.eye(1000)[:, ::50]])
    exact = posterior_for(model, *given)
    variances = (weights * exact.covariance(weights)).sum(axis=0)
    small_blocks()
    found = posterior_for(model, *given)
    assert 0 < np.std((found.mean - exact.mean) / exact.std()) < 0.15
    np.testing.assert_allclose(found.std(), exact.std(), 0.15)
    np.testing.assert_allclose((weights * found.covariance(weights)).sum(axis=0), variances, 0.1)


def test_draws_covariances_and_stds_agree_under_varying_roughness(small_blocks):
    small_blocks()
    xy, observations = survey(300, 500)
    model = replace(MODEL, levels=(Level((replace(LAYER, roughness_weight=0.8),)),))
    found = posterior_for(model, Points(Places(xy)), observations)
    matrix, draws = found.covariance(np.eye(500)), found.anomalies(4000, 0)
    assert np.ptp(found.noise_std[np.isnan(observations.noise_std)]) > 0.05
    np.testing.assert_allclose(np.sqrt(matrix.diagonal()), found.std(), 0.02)
    assert np.abs((np.cov(draws.T) - matrix) / np.outer(found.std(), found.std())).max() < 0.1
    np.testing.assert_allclose(found.anomalies(3, 0), draws[:3], atol=1e-9)


def evaluation(xy, observations, most_in_one):
    data = PointData.of(observations, 1.0, 1.0)
    blocks = Blocks(xy[data.nodes], most_in_one, 10)
    data = data[blocks.order]
    terms = [Term.of(block, data, xy[data.nodes]) for block in blocks.blocks(range(len(blocks)))]
    return data, lambda vector: Evaluation(terms, PRIOR, vector)


def test_the_likelihood_of_one_block_is_the_gaussian_density():
    xy, observations = survey(40, 80)
    data, evaluate = evaluation(xy, observations, 100)
    seen = ~np.isnan(observations.values)
    design = data.design(observations.covariates[seen])

    def excess(vector):
        noise = np.nan_to_num(observations.noise_std[seen] ** 2, nan=np.exp(vector[NOISE]))
        matrix = covariance(layer_of(vector), xy[observations.nodes[seen]]) + np.diag(noise)
        root = np.linalg.cholesky(matrix + design / data.prior_precision @ design.T)
        white = np.linalg.solve(root, observations.values[seen] - data.centre[0])
        exact = stats.norm.logpdf(white).sum() - np.log(root.diagonal()).sum()
        return evaluate(vector).value - exact - PRIOR.at(vector)[0]

    assert excess(VECTOR) == pytest.approx(excess(VECTOR[::-1] / 3), abs=1e-5)


def test_the_gradient_of_many_blocks_is_that_of_their_likelihood():
    evaluate = evaluation(*survey(200, 400), 50)[1]
    slopes = [evaluate(VECTOR + step).gain_over(evaluate(VECTOR - step)) / 2e-5 for step in 1e-5 * np.eye(10)]
    np.testing.assert_allclose(evaluate(VECTOR).derivatives.gradient, slopes, 1e-4, 1e-4)
