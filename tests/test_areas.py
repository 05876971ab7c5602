"""A polygon's own variation belongs to its value."""

import numpy as np
import pandas as pd
import pytest
import shapely
from bounded_cases import as_squares, matern
from fields import dense_layer, plain_model

import geogmrf


def districts(size=24, seed=0):
    """Half of the variance is each polygon's own."""
    rng, field = np.random.default_rng(seed), matern(size, 10, seed)
    truth = 20 + field + rng.standard_normal(field.shape)
    return as_squares(truth.to_dataset(name="truth").assign(value=truth.where(rng.random(field.shape) > 0.3)))


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_complete_table_totals_what_it_says(transform):
    table, region = districts(12), shapely.box(-15, -15, 100, 400)
    total = geogmrf.condition(table, "truth", transform=transform).regional_total(region).iloc[0]
    said = table.truth @ table.intersection(region).area
    np.testing.assert_allclose(total[["posterior_mean", "lower", "upper"]], said, 1e-9)


def test_intervals_hold_over_hidden_polygons():
    scores = []
    for seed in range(3):
        table = districts(seed=seed)
        posterior, hidden = geogmrf.condition(table, "value"), table[table.value.isna()]
        regions = hidden.dissolve(np.arange(len(hidden)) // 3, "mean")
        means = posterior.regional_mean(regions)
        scores += [*((means.posterior_mean - regions.truth) / means.posterior_std)]
    assert np.std(scores) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("known", [None, 0.3])
def test_against_dense_algebra(known):
    table, model = districts(6), plain_model(noise_std=0.7, offset=20.0)
    graph, seen = geogmrf.Graph.from_polygons(table), table.value.notna().to_numpy()
    layer = dense_layer(model.levels[0].layers[0], graph.adjacency())
    prior = np.linalg.inv(layer.T @ layer) + 300**2 + 0.7**2 * np.eye(36)
    gain = np.linalg.solve(prior[seen][:, seen] + (known or 0) ** 2 * np.eye(seen.sum()), prior[seen]).T
    covariance = prior - gain @ prior[seen]
    posterior = geogmrf.condition(table, "value", graph=graph, model=model, noise_std=known, std_error=0.01)
    result, std = posterior.result(), np.sqrt(np.maximum(np.diag(covariance), 0))
    np.testing.assert_allclose(result.posterior_mean, 20 + gain @ (table.value[seen] - 20), atol=2e-3)
    np.testing.assert_allclose(result.posterior_std, std, 0.04, 1e-3)
    np.testing.assert_allclose(posterior.regional_mean().posterior_std, np.sqrt(covariance.mean()), 1e-3)
    np.testing.assert_allclose(posterior.sample(800).iloc[:, :800].std(axis=1), std, 0.12, 1e-3)


def test_the_rows_of_one_polygon_share_its_value():
    table = districts(8)
    first = table.dropna().iloc[[0, 0]]
    table = pd.concat([table, first.assign(value=[first.value.iloc[0] + 2, np.nan])], ignore_index=True)
    rows = [first.index[0], 64, 65]
    np.testing.assert_allclose(
        geogmrf.interpolate(table, "value").posterior_mean[rows], first.value.iloc[0] + 1
    )
    draws = geogmrf.simulate(table, "value", noise_std=0.5, n=2).loc[rows, ["draw_0", "draw_1"]]
    np.testing.assert_allclose(draws, draws.iloc[[0, 0, 0]], 1e-12)


def test_own_variation_is_fitted_beside_known_noise():
    table = districts(32)
    table["value"] += 0.5 * np.random.default_rng(5).standard_normal(len(table))
    posterior = geogmrf.condition(table, "value", noise_std=0.5)
    result = posterior.result()
    assert posterior.model.noise_std == pytest.approx(1, abs=0.15)
    assert ((result.posterior_mean - table.truth) / result.posterior_std).std() == pytest.approx(1, abs=0.08)


def test_each_date_of_a_series_totals_what_it_says():
    first = districts(10)
    years = [first.assign(year=2000 + i, truth=first.truth + 0.3 * districts(10, i).truth) for i in range(3)]
    table = pd.concat(years, ignore_index=True)
    means = geogmrf.condition(table, "truth", time="year", noise_std=0).regional_mean()
    np.testing.assert_allclose(means.posterior_mean, table.groupby("year").truth.mean(), 1e-9)
    np.testing.assert_allclose(means.posterior_std, 0, atol=1e-6)


def test_a_value_that_looks_wrong_is_still_what_the_table_says():
    table = districts()
    table.loc[(label := table.value.first_valid_index() + 300), "value"] = 5000
    with pytest.warns(UserWarning, match="looks wrong"):
        result = geogmrf.interpolate(table, "value")
    assert result.posterior_mean[label] == 5000 and result.posterior_mean.drop(label).max() < 30
