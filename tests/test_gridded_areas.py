"""Footprints in stacks, under a transform and on the command line."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from test_footprints import districts, means_over, rough, table, wave

import geogmrf
from geogmrf.cli import main


def test_polygons_keep_their_means_under_a_transform():
    truth, shapes = np.exp(rough(24, 28)), districts(25, 28, 24)
    frame = table(shapes, means_over(truth, shapes))
    result = geogmrf.interpolate(frame, "v", grid=truth, transform="log", std_error=0.12)
    np.testing.assert_allclose(means_over(result.filled, shapes), frame.v, atol=0.01)


def patchy(seed=0):
    """Districts with standard normal values that have little to do with their neighbours'."""
    grid, shapes = rough(24, 28), districts(25, 28, 24)
    return grid, shapes, np.random.default_rng(seed).standard_normal(len(shapes))


@pytest.mark.parametrize("transform", ["sqrt", "logit"])
def test_a_polygon_at_a_bound_is_at_it_throughout(transform):
    grid, shapes, z = patchy()
    values = z.clip(0) ** 2 if transform == "sqrt" else (z / 2).clip(0, 0.7)
    posterior = geogmrf.condition(table(shapes, values), "v", grid=grid, transform=transform, std_error=0.12)
    result, draw = posterior.result(), posterior.sample().isel(draw=0)
    np.testing.assert_allclose(means_over(result.filled, shapes), values, atol=0.01 * values.std())
    dry = shapely.union_all(np.array(shapes)[values == 0]).buffer(-0.75)
    is_dry = shapely.contains_xy(dry, *np.meshgrid(grid.x, grid.y))
    assert is_dry.sum() > 20
    for layer in (result.filled, result.posterior_std, draw):
        assert not layer.values[is_dry].any() and layer.values[~is_dry].any()


def test_a_cell_that_is_shared_by_both_bounds_takes_its_shares():
    edges = [0, 4.25, 9, 14, 20, 28]
    frame = table([shapely.box(left, 0, right, 24) for left, right in pairwise(edges)], [0, 1, 0.7, 0.4, 0.5])
    filled = geogmrf.interpolate(frame, "v", grid=rough(24, 28), transform="logit", std_error=0.12).filled
    np.testing.assert_allclose(filled[:, :9], np.tile([0, 0, 0, 0, 0.75, 1, 1, 1, 1], (24, 1)), atol=0.03)


def test_very_skewed_polygons_keep_their_means_with_a_std_that_those_allow():
    grid, shapes, z = patchy()
    values = np.exp(3 * z)
    result = geogmrf.interpolate(table(shapes, values), "v", grid=grid, transform="log", std_error=0.12)
    np.testing.assert_allclose(means_over(result.filled, shapes), values, rtol=0.02)
    assert values.max() < result.filled.max() < 20 * values.max()
    assert 1 < (result.posterior_std / result.filled).median() < np.sqrt(shapely.area(shapes).max())


def test_cells_that_are_too_coarse_for_the_means_stay_near_the_values():
    _, shapes, z = patchy()
    values = np.exp(2 * z)
    filled = geogmrf.interpolate(table(shapes, values), "v", grid=5, transform="log", std_error=0.12).filled
    assert values.min() / 30 < filled.min() < np.median(values) < filled.max() < 5 * values.max()


def test_gridded_counts_keep_the_rates_that_are_well_known():
    grid, shapes, z = patchy()
    counts = np.random.default_rng(1).poisson(200 * np.exp(2.5 * z)) * (z > -1.2)
    frame = table(shapes, counts).assign(people=200.0)
    rates = means_over(
        geogmrf.interpolate(frame, "v", grid=grid, exposure="people", std_error=0.12).filled, shapes
    )
    assert (counts == 0).any()
    np.testing.assert_array_less(abs(200 * rates - counts), 3 + np.sqrt(counts) + 0.01 * counts)


def test_a_joint_stack_keeps_the_means_of_polygons():
    truth, shapes = rough(24, 28), districts(25, 28, 24)
    values = means_over(truth, shapes)
    days = [table(shapes, values + step).assign(day=day) for day, step in enumerate([0, np.nan, 0.4, 0.5])]
    result = geogmrf.interpolate(pd.concat(days), "v", grid=truth, time="day", std=False)
    np.testing.assert_allclose(means_over(result.filled[2], shapes), values + 0.4, atol=1e-3)
    assert result.filled[1].notnull().all()


def test_a_joint_stack_reads_stations_between_cells():
    x, y = np.random.default_rng(0).uniform(0, [22, 18], (250, 2)).T
    days = [
        pd.DataFrame({"x": x, "y": y, "v": wave(x, y) + step, "day": day})
        for day, step in enumerate([0, np.nan, 1])
    ]
    first = geogmrf.interpolate(pd.concat(days), "v", grid=1, time="day", std=False).posterior_mean[0]
    assert 0 < float(np.sqrt(((first - wave(first.x, first.y)) ** 2).mean())) < 0.02


def test_the_command_line_takes_a_column_named_after_a_covariate(tmp_path):
    dem = rough()
    dem.rio.write_crs(32611)[::-1].rio.to_raster(raster := tmp_path / "height.tif")
    x, y = np.random.default_rng(0).uniform(0, [48, 40], (100, 2)).T
    height = dem.values[y.astype(int), x.astype(int)] + 0.5 * np.sin(9 * x)
    pd.DataFrame({"x": x, "y": y, "height": height, "v": 2 * height + wave(x / 3, y / 3)}).to_csv(
        tmp_path / "in.csv"
    )
    options = ["--column", "v", "--crs", "EPSG:32611", "--grid", raster, "--covariates", raster]
    assert main([*map(str, ["fill", tmp_path / "in.csv", tmp_path / "out.nc", *options])]) == 0
    attributes = xr.load_dataset(tmp_path / "out.nc").attrs
    assert attributes["covariate_coefficients"] == pytest.approx(2, abs=0.01)
    assert 0 < attributes["covariate_coefficient_stds"] < 0.01


def test_a_date_without_values_is_not_inflated_under_log():
    shapes, logs = districts(25, 28, 24), np.random.default_rng(0).standard_normal(25)
    dates = [table(shapes, np.exp(logs + shift)).assign(t=t) for t, shift in enumerate((0, np.nan, 0.2))]
    result = geogmrf.interpolate(
        pd.concat(dates, ignore_index=True), "v", time="t", grid=rough(24, 28), std_error=0.2, transform="log"
    )
    first, empty, last = result.filled.mean(["x", "y"]).values
    assert first < empty < 1.5 * last
