"""Covariates that some rows of a table, some nodes or some stations lack."""

import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy.spatial.distance import cdist

import geogmrf


def smooth(xy, random, n=1):
    distances = cdist(xy, xy) / 3
    root = np.linalg.cholesky((1 + distances) * np.exp(-distances) + 1e-8 * np.eye(len(xy)))
    return random.normal(size=(n, len(xy))) @ root.T


def table(are_areas=True, effect=1.0, seed=0, side=20):
    """``full`` is half each row's own. ``income`` is the same, but missing in the east and here and there."""
    random, xy = np.random.default_rng(seed), np.mgrid[:side, :side].reshape(2, -1).T * 1.0
    own, (shared, rest) = random.normal(size=(2, len(xy))), smooth(xy, random, 2)
    full = 0.7 * (shared + own[0])
    truth = effect * full + 0.5 * rest + 0.15 * own[1]
    is_seen, is_known = random.random((2, len(xy))) < [[0.5], [0.85]]
    columns = {
        "truth": truth,
        "value": np.where(is_seen, truth, np.nan),
        "full": full,
        "income": np.where(is_known & (xy[:, 0] < 0.75 * side), full, np.nan),
    }
    shapes = shapely.box(*xy.T, *(xy + 1).T) if are_areas else shapely.points(xy + random.random(xy.shape))
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=3857)


def stations(is_static):
    random = np.random.default_rng(0)
    xy, shape = random.uniform(0, 10, (40, 2)), (20, 40)
    full, is_known = random.normal(size=shape), random.random(shape) < 0.75
    if is_static:
        full, is_known = (np.broadcast_to(own[0], shape) for own in (full, is_known))
    truth = full + 0.5 * smooth(xy, random, 20) + 0.15 * random.normal(size=shape)
    is_seen = (random.random(shape) < 0.7) & (random.random(40) < 0.7)
    arrays = {
        "truth": truth,
        "value": np.where(is_seen, truth, np.nan),
        "full": full,
        "income": np.where(is_known, full, np.nan),
    }
    places = {"x": ("station", xy[:, 0]), "y": ("station", xy[:, 1])}
    return xr.Dataset(
        {name: (("time", "station"), array) for name, array in arrays.items()},
        {"time": pd.date_range("2020", periods=20), **places},
    )


def rms(errors):
    return float(np.mean(np.square(errors))) ** 0.5


def assert_helped_where_known(data, **keywords):
    result, complete, alone = (
        geogmrf.interpolate(data, "value", covariates=name, **keywords) for name in ("income", "full", None)
    )
    gap, is_known = np.isnan(data.value.values), ~np.isnan(data.income.values)
    error, best, worst = ((each.filled - data.truth).values for each in (result, complete, alone))
    assert rms(error[gap & is_known]) < 1.25 * rms(best[gap & is_known]) < 0.6 * rms(worst[gap & is_known])
    if (model := geogmrf.posterior_of(result).model).is_continuous:
        alone = geogmrf.interpolate(data, "value", noise_std=model.noise_std, **keywords)
        # The missing covariate's effect must not be smoothed out of a measured row.
        assert rms((result.posterior_mean - data.truth).values[~gap & ~is_known]) < 0.2
    for name in ("filled", "predictive_std"):
        np.testing.assert_allclose(result[name].values[~is_known], alone[name].values[~is_known], atol=1e-6)
    assert 0.89 < np.mean(abs(error[gap]) < 1.96 * result.predictive_std.values[gap]) < 0.99
    return result


@pytest.mark.parametrize("are_areas", [True, False])
def test_a_covariate_helps_in_the_rows_that_have_it(are_areas):
    result = assert_helped_where_known(table(are_areas))
    assert result.attrs["covariate_coefficients"] == pytest.approx([1], abs=0.07)


@pytest.mark.parametrize("is_static", [True, False])
def test_a_covariate_helps_at_the_stations_and_on_the_dates_that_have_it(is_static):
    assert_helped_where_known(stations(is_static))


def test_a_long_table_has_the_answer_of_its_array():
    data = stations(True).isel(time=slice(6))
    frame = data.to_dataframe().reset_index()
    result = geogmrf.interpolate(frame, "value", time="time", covariates="income")
    expected = geogmrf.interpolate(data, "value", covariates="income")
    np.testing.assert_allclose(result.filled, expected.filled.values.ravel(), atol=0.01)


def test_a_covariate_that_tells_nothing_costs_nothing():
    frame = table(effect=0)
    result, alone = (geogmrf.interpolate(frame, "value", covariates=name) for name in ("income", None))
    assert rms(result.filled - frame.truth) == pytest.approx(rms(alone.filled - frame.truth), rel=0.05)


def test_draws_have_the_std_of_rows_and_of_a_mean_over_both_kinds():
    frame = table(side=14)
    posterior = pickle.loads(pickle.dumps(geogmrf.condition(frame, "value", covariates="income")))
    result, gap = posterior.result(), frame.value.isna()
    draws = posterior.sample(200).filter(like="draw")
    for rows in (gap & frame.income.isna(), gap & frame.income.notna()):
        assert rms(draws[rows].std(axis=1) / result.posterior_std[rows]) == pytest.approx(1, abs=0.08)
    mean = posterior.regional_mean(shapely.box(0, 0, 14, 14))
    assert draws.mean().std() == pytest.approx(mean.posterior_std.item(), rel=0.15)


def test_a_fitted_model_gives_the_same_answer_also_on_nodes():
    frame = table(side=12)
    graph, model = geogmrf.Graph.from_polygons(frame), geogmrf.fit(frame, "value", covariates="income")
    expected = geogmrf.interpolate(frame, "value", covariates="income")
    again = geogmrf.interpolate(frame, "value", covariates="income", model=model)
    np.testing.assert_allclose(again.filled, expected.filled)
    on_nodes = geogmrf.interpolate(frame.value.values, graph=graph, covariates=frame.income.values)
    assert rms(on_nodes.filled.values - frame.truth) == pytest.approx(rms(again.filled - frame.truth), 0.1)


def test_counts_are_helped_too():
    frame = table(side=14)
    cases = np.random.default_rng(1).poisson(50 * np.exp(frame.truth))
    frame = frame.assign(cases=np.where(frame.value.isna(), np.nan, cases))
    rows = frame.value.isna() & frame.income.notna()
    helped, alone = (
        np.log(geogmrf.interpolate(frame, "cases", exposure=50, covariates=name).posterior_mean) - frame.truth
        for name in ("income", None)
    )
    assert rms(helped[rows]) < 0.5 * rms(alone[rows])


def test_the_variogram_is_that_of_the_complete_rows():
    table_of = geogmrf.variogram(table(False), "value", covariates="income").table
    assert table_of["data"].mean() == pytest.approx(table_of["model"].mean(), rel=0.5)


def test_dry_rows_that_lack_a_covariate_get_the_answer_without_it():
    frame = table(False, side=16)
    frame["rain"] = (frame.value - frame.truth.median()).clip(0) ** 2
    helped, alone = (
        geogmrf.interpolate(frame, "rain", covariates=name, transform="sqrt")[frame.income.isna()]
        for name in ("income", None)
    )
    np.testing.assert_allclose(helped.posterior_mean, alone.posterior_mean)


@pytest.mark.parametrize("is_given", [False, True])
def test_a_date_with_too_few_rows_for_its_own_fit_is_filled(is_given):
    data = stations(False).isel(time=slice(4)).copy(deep=True)
    model = geogmrf.fit(data, "value", covariates="full") if is_given else None
    seen = np.flatnonzero(data.value[1].notnull() & data.income[1].notnull())
    data["value" if is_given else "income"][1, np.setdiff1d(np.arange(40), seen[:2])] = np.nan
    result = geogmrf.interpolate(data, "value", covariates="income", per_slice=True, model=model)
    assert 0.2 < rms((result.filled - data.truth)[1].values) < 2
