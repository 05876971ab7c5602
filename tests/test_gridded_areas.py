"""Footprints in stacks, under a transform and on the command line."""

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from test_footprints import districts, means_over, rough, table, wave

import geogmrf
from geogmrf.cli import main


def test_polygons_keep_their_means_under_a_transform():
    truth, shapes = np.exp(rough(24, 28)), districts(25, 28, 24)
    frame = table(shapes, means_over(truth, shapes))
    result = geogmrf.interpolate(frame, "v", grid=truth, transform="log", std_error=0.12)
    np.testing.assert_allclose(means_over(result.filled, shapes), frame.v, atol=0.01)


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
