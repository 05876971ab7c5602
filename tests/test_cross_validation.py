"""Folds, labels and baselines, against loops that a user could write."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bounded_cases import rain as showers
from fields import cloudy, globe, plain_model, stack

import geogmrf
from geogmrf.interface import options
from geogmrf.validation import folds


def gauges(n=40, repeats=4, seed=0):
    """The last rows repeat the first places, and one row has no value."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 100, (2, n))[:, np.arange(n + repeats) % n]
    rain = 10 + np.sin(x / 20) + np.cos(y / 25) + 0.1 * rng.standard_normal(x.size)
    rain[10] = np.nan
    index = pd.Index([f"g{number}" for number in rng.permutation(x.size)], name="gauge")
    return gpd.GeoDataFrame(
        {"rain": rain, "east": x > 50}, index, geometry=gpd.points_from_xy(x, y), crs=32632
    )


def series():
    table, days = gauges(repeats=0), pd.to_datetime("2020-01-01") + pd.to_timedelta([0, 1, 2, 5, 6, 9], "D")
    noise = 0.05 * np.random.default_rng(1).standard_normal((len(table), days.size))
    coords = {"station": table.index.values, "time": days}
    array = xr.DataArray(
        table.rain.values[:, None] + np.sin(np.arange(days.size)) + noise, coords, name="rain"
    )
    return array.assign_coords(x=("station", table.geometry.x.values), y=("station", table.geometry.y.values))


@pytest.mark.parametrize("keywords", [{}, {"grid": 10.0}, {"folds": "loo"}])
def test_each_row_is_predicted_once_and_keeps_its_labels(keywords):
    table = gauges()
    found = geogmrf.cross_validate(table, "rain", **({"folds": 3} | keywords)).predictions
    pd.testing.assert_frame_equal(found[table.columns], table.dropna(), check_frame_type=False)
    assert found.crs == table.crs and (found.truth == found.rain).all()
    assert (found.groupby(found.geometry.x).fold.nunique() == 1).all()
    assert found.fold.nunique() == (39 if keywords.get("folds") else 3)
    assert 0.05 < found.residual.std() < 0.5 and 0.5 < found.zscore.std() < 1.6


def test_folds_depend_on_neither_the_seed_nor_the_order_of_the_rows():
    table = gauges()
    model = geogmrf.fit(table, "rain")
    first, second = (
        geogmrf.cross_validate(own, "rain", model=model, seed=seed).predictions.sort_index()
        for seed, own in enumerate([table, table.sample(frac=1, random_state=0)])
    )
    assert first.fold.equals(second.fold) and first.fold.nunique() == 10
    np.testing.assert_allclose(first.prediction, second.prediction, 1e-4)


@pytest.mark.parametrize("noise_std", [0.0, 0.2])
def test_leave_one_out_is_what_a_loop_gives(monkeypatch, noise_std):
    monkeypatch.setattr(folds, "LEAVE_ONE_OUT_SETS", 3)
    table = gauges(20, repeats=2 * bool(noise_std))
    keywords = {"model": geogmrf.fit(table, "rain", noise_std=noise_std), "noise_std": noise_std}
    found = geogmrf.cross_validate(table, "rain", folds="loo", **keywords).predictions
    for label, row in found.iterrows():
        others = table.assign(rain=table.rain.mask(table.geometry == row.geometry))
        posterior = geogmrf.condition(others, "rain", std_error=0.02, **keywords)
        expected = posterior.result().loc[label]
        assert row["mean"] == pytest.approx(expected.posterior_mean, abs=0.02 * row["std"])
        assert row["std"] == pytest.approx(expected.predictive_std, rel=0.1)
        means = others.dropna().groupby(others.distance(row.geometry)).rain.mean().head(12)
        assert row.baseline_mean == pytest.approx(others.rain.mean())
        assert row.baseline_nearest == pytest.approx(means.iloc[0])
        assert row.baseline_idw == pytest.approx(np.average(means, weights=means.index**-2))


def test_leave_one_out_fits_once_and_says_so(monkeypatch):
    fits, fit_model = [], options.fit_model
    monkeypatch.setattr(
        options, "fit_model", lambda *own, **named: fits.append(1) or fit_model(*own, **named)
    )
    report = geogmrf.cross_validate(gauges(), "rain", folds="loo", transform="log")
    assert len(fits) == 1 and "fitted once" in repr(report)
    assert list(report.table.index) == ["geogmrf", "mean", "nearest", "inverse distance"]
    assert report.table.rmse["geogmrf"] == pytest.approx(report.rmse)


def test_own_folds_of_a_table_by_name_by_label_or_by_position():
    table = gauges()
    model, sides = geogmrf.fit(table, "rain"), table.east.map({True: "east", False: "west"})
    by_name = geogmrf.cross_validate(table, "rain", folds="east", model=model).predictions
    for given in (sides[::-1], list(sides)):
        report = geogmrf.cross_validate(table, "rain", folds=given, model=model)
        assert list(report.folds.index) == ["east", "west"]
        np.testing.assert_array_equal(report.predictions.prediction, by_name.prediction)
    held = geogmrf.cross_validate(table, "rain", folds=sides.where(table.east), model=model).predictions
    expected = geogmrf.interpolate(table.assign(rain=table.rain.mask(table.east)), "rain", model=model)
    assert held.east.all() and len(held) == table.rain[table.east].count()
    np.testing.assert_allclose(held.prediction, expected.posterior_mean[held.index], 1e-4)


def test_own_folds_of_a_raster_are_matched_by_coordinates():
    raster = globe().astype(np.float32).T
    zones = (raster.lat // 60).sortby("lat", ascending=False)
    found = geogmrf.cross_validate(raster, folds=zones, model=plain_model()).predictions
    assert len(found) == raster.count() and (found.fold == found.lat // 60).all()
    np.testing.assert_array_equal(
        found.truth, raster.sel(lat=found.lat.to_xarray(), lon=found.lon.to_xarray())
    )


@pytest.mark.parametrize("keywords", [{}, {"grid": 10.0}])
def test_a_station_is_hidden_on_all_dates_together(keywords):
    array = series()
    report = geogmrf.cross_validate(array, folds=2, **keywords)
    found = report.predictions.set_index(["station", "time"])
    pd.testing.assert_series_equal(
        found.truth, array.to_series().dropna(), check_names=False, check_index_type=False
    )
    assert (found.groupby("station").fold.nunique() == 1).all() and {"x", "y"} <= set(found)
    assert report.table.rmse.idxmin() == "geogmrf" and "linear in time" not in report.table.index


def test_whole_dates_of_a_long_table_are_interpolated_in_time():
    array = series()
    table = array.to_dataframe().reset_index()
    found = geogmrf.cross_validate(table, "rain", time="time", hide="time").predictions
    assert len(found) == array.count() and "baseline_nearest" not in found
    for day, part in found.groupby("time"):
        others = array.drop_sel(time=day).sel(station=part.station.values)
        expected = others.interp(time=np.clip(day.to_datetime64(), *others.time.values[[0, -1]]))
        np.testing.assert_allclose(part.baseline_time, expected)


def test_a_stack_of_rasters_gives_dates_coordinates_and_every_baseline():
    cube = stack()
    report = geogmrf.cross_validate(cube, folds=1, model=plain_model(), per_slice=True)
    found = report.predictions
    np.testing.assert_array_equal(found.truth, cube.sel({dim: found[dim].to_xarray() for dim in cube.dims}))
    assert len(report.table) == 5 and report.table.rmse.notna().all()


def test_a_graph_without_places_is_compared_with_its_neighbours():
    path = geogmrf.Graph.from_edges(np.arange(59), np.arange(1, 60))
    values = 10 + np.sin(np.arange(60) / 5)
    found = geogmrf.cross_validate(values, graph=path, model=plain_model()).predictions
    assert list(found.node) == list(range(60))
    np.testing.assert_allclose(found.baseline_neighbours[1:-1], (values[2:] + values[:-2]) / 2)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"folds": "zone"}, "names 'zone'"),
        ({"folds": [1, 2]}, "has shape"),
        ({"folds": np.zeros((24, 32))}, "One fold holds them all"),
        ({"folds": xr.DataArray([1, 2], dims="x")}, "does not match"),
        ({"folds": "loo", "hide": "gaps"}, "Leave hide= out"),
        ({"folds": 0}, "at least 1"),
    ],
)
def test_folds_that_cannot_be_meant_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        geogmrf.cross_validate(cloudy(), model=plain_model(), **keywords)


@pytest.mark.parametrize("keywords", [{}, {"grid": 20.0}])
def test_counts_are_scored_as_rates_with_their_poisson_noise(keywords):
    table = gauges(60, repeats=0).dropna().assign(people=np.linspace(50, 400, 59))
    table["cases"] = np.random.default_rng(0).poisson(table.people * np.exp(table.rain - 14))
    report = geogmrf.cross_validate(table, "cases", exposure="people", folds=3, **keywords)
    found = report.predictions
    np.testing.assert_allclose(found.truth, table.cases / table.people)
    assert (found.truth == 0).any() and 0.6 < found.zscore.std() < 1.5


def test_zeros_are_predicted_under_a_square_root():
    table = gauges().assign(rain=lambda own: (own.rain - 9.5).clip(0) ** 2)
    report = geogmrf.cross_validate(table, "rain", transform="sqrt", folds=3)
    assert len(report.predictions) == table.rain.count() and (report.predictions.truth == 0).sum() > 5
    assert 0.05 < report.rmse / report.table.rmse["mean"] < 0.7


def test_dry_gauges_do_not_pass_for_intervals_that_are_too_wide():
    table = showers(32)[0].to_dataframe().reset_index().sample(200, random_state=0)
    report = geogmrf.cross_validate(table, "v", transform="sqrt", folds=3)
    found = report.predictions
    assert 0.4 < (found.truth == 0).mean() < 0.6
    np.testing.assert_allclose(report.calibration, report.calibration.index, atol=0.1)
    assert abs(found.zscore.mean()) < 0.2 and 0.8 < found.zscore.std() < 1.25
