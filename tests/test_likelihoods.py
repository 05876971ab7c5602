"""Pseudo-observations against the exact posterior of a few correlated rows."""

import numpy as np
import pytest
from scipy import special, stats

import geogmrf
from geogmrf.likelihoods.censored import Censored
from geogmrf.likelihoods.poisson import Poisson
from geogmrf.likelihoods.reweighting import Gaussians, reweighted

PRIOR = np.exp(-np.abs(np.subtract.outer(*2 * [np.arange(6)])) / 3)
DRAWS = np.random.default_rng(0).multivariate_normal(np.zeros(6), PRIOR, 300_000)


def marginals(pseudo):
    covariance = np.linalg.inv(np.linalg.inv(PRIOR) + np.diag(pseudo.std**-2))
    return Gaussians(covariance @ (pseudo.mean / pseudo.std**2), np.sqrt(np.diag(covariance)))


def assert_close_to_exact(found, weights):
    mean = np.average(DRAWS, 0, weights)
    std = np.sqrt(np.average((DRAWS - mean) ** 2, 0, weights))
    np.testing.assert_allclose((found.mean - mean) / std, 0, atol=0.06)
    np.testing.assert_allclose(found.std, std, 0.06)


@pytest.mark.parametrize("noise", [0.0, 0.4])
def test_censored_rows(noise):
    bounds, sides = np.array([0, 0, 0, 0, 0.5, 0.5]), np.array([-1.0, -1, -1, -1, 1, 1])
    found = marginals(reweighted(Censored(bounds, sides, np.full(6, noise), np.ones(6)), marginals))
    assert_close_to_exact(found, special.ndtr(sides * (DRAWS - bounds) / (noise or 1e-9)).prod(axis=1))


def test_counts():
    counts, exposure = np.array([0.0, 0, 3, 1, 9, 0]), np.array([1, 0.1, 2, 4, 3, 0.5])
    found = marginals(reweighted(Poisson(counts, exposure), marginals))
    assert_close_to_exact(found, stats.poisson.pmf(counts, exposure * np.exp(DRAWS)).prod(axis=1))


def test_a_count_far_above_its_expectation_is_met():
    found = marginals(reweighted(Poisson(np.array([0.0, 0, 1e6, 0, 0, 1]), np.ones(6)), marginals))
    assert found.mean[2] == pytest.approx(np.log(1e6), abs=1e-3)
    assert found.std[2] == pytest.approx(1e-3, 0.01)


def test_a_bound_that_the_prior_rules_out_is_met():
    pseudo = Censored(np.zeros(1), -np.ones(1), np.zeros(1), np.ones(1)).given(
        Gaussians(np.array([40.0]), np.ones(1))
    )
    assert abs(pseudo.mean[0]) < 1 and 0 < pseudo.std[0] < 0.3


def test_weights_that_never_settle_are_no_answer():
    rng = np.random.default_rng(0)
    with pytest.raises(geogmrf.ConvergenceError, match="did not settle"):
        reweighted(Poisson(np.ones(6), np.ones(6)), lambda _: Gaussians(rng.normal(size=6), np.ones(6)))
