import re

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import cloudy, plain_model, smooth, stack
from maps_results import rain_gauges

import geogmrf
from geogmrf.cli import main


def said(*arguments):
    """On one line, after checking that it lists just the papers that it cites."""
    text, _, papers = " ".join(geogmrf.describe(*arguments).split()).partition(" References")
    assert set(re.findall(r"[a-z.] (\d{4})[;)]", text)) == set(re.findall(r"\((\d{4})\)\.", papers))
    return text


def gauges():
    x, y, height = np.random.default_rng(0).uniform(0, 100, (3, 30))
    rain = np.where(np.arange(30) < 4, np.nan, np.exp(np.sin(x / 30) + 0.02 * height))
    return gpd.GeoDataFrame({"rain": rain, "height": height}, geometry=gpd.points_from_xy(x, y), crs=32632)


def test_a_raster_is_described_alike_from_memory_and_from_its_file(tmp_path):
    raster = cloudy()
    inside, relief = (raster.x > 0).broadcast_like(raster), smooth(seed=3).rename("relief")
    result = geogmrf.interpolate(raster, domain=inside, covariates=relief, seed=7, noise_std=0.02)
    text, n_observed = said(result), int(raster.where(inside).count())
    assert f"height (m) with geogmrf {geogmrf.__version__}, using the random seed 7" in text
    assert f"24 × 32 cells: {n_observed} observed, {24 * 31 - n_observed} filled and 24 left empty" in text
    assert f"was {result.covariate_coefficients[0]:.3g} ±" in text and "deviation of 0.02." in text
    assert "Vecchia" in text and "error of 4%" in text and "slice" not in text and "tiles" not in text
    result.to_netcdf(path := tmp_path / "result.nc")
    with xr.open_dataset(path, chunks={}) as reopened:
        assert said(path) == said(reopened) == text


def test_a_lazy_result_is_not_computed():
    result = geogmrf.interpolate(cloudy().chunk(), std=False)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed.")):
        text = said(result)
    assert "not yet computed" in text and "tiles" in text and "Monte Carlo" not in text


def test_slices_are_told_apart_or_together():
    cube = stack(2)
    assert "All 2 slices shared one spatial model" in said(geogmrf.interpolate(cube, std=False))
    apart = said(geogmrf.interpolate(cube, per_slice=True, std=False))
    assert (
        "with its own model" in apart
        and f"2 slices of 24 × 32 cells: {int(cube.count()):,} observed" in apart
    )
    given = said(geogmrf.interpolate(cube, per_slice=True, std=False, model=plain_model()))
    assert "with the same model" in given and "parameters were given" in given and "Oskarsson" in given


def test_points_grids_and_counts():
    table = gauges()
    text = said(geogmrf.interpolate(table, "rain", transform="log", covariates="height"))
    assert "30 rows: 26 observed and 4 filled" in text and "natural logarithm" in text
    assert "Matérn" in text and "kriging" in text and "Markov" not in text and "Monte Carlo" not in text
    gridded = geogmrf.interpolate(table, "rain", grid=10.0)
    assert "rain onto a grid" in said(gridded) and f"{int(gridded.is_observed.sum())} that hold" in said(
        gridded
    )
    dry = said(geogmrf.interpolate(table.assign(rain=(table.rain - 3).clip(0)), "rain", transform="sqrt"))
    assert "square root" in dry and "exactly 0 was treated as censored" in dry and "censored" not in text
    rates = said(geogmrf.interpolate(table.assign(rain=table.rain.round()), "rain", exposure="height"))
    assert "Poisson" in rates and "Measurement noise" not in rates


def test_one_variable_of_a_dataset():
    dataset = xr.Dataset({"a": cloudy(), "b": cloudy(seed=1)})
    result = geogmrf.interpolate(dataset, std=False, covariates=smooth(seed=3).rename("relief"))
    assert f"{int(dataset.b.count())} observed" in said(result, "b") and "on relief" in said(result, "b")


def test_files_of_the_command_line(tmp_path):
    pytest.importorskip("rioxarray")
    gauges().to_file(tmp_path / "in.gpkg")
    cloudy().rio.write_crs(32632).rio.to_raster(tmp_path / "in.tif")
    for suffix, more in ((".gpkg", ["--column", "rain", "--covariates", "height"]), (".tif", [])):
        assert not main(["fill", str(tmp_path / f"in{suffix}"), str(tmp_path / f"out{suffix}"), *more])
    assert said(tmp_path / "out.gpkg") == said(geogmrf.interpolate(gauges(), "rain", covariates="height"))
    assert f"24 × 32 cells: {int(cloudy().count())} observed" in said(tmp_path / "out.tif")
    with pytest.raises(ValueError, match="lost the attributes"):
        geogmrf.describe(gpd.read_file(tmp_path / "out.gpkg"))
    with pytest.raises(ValueError, match="no result"):
        geogmrf.describe(cloudy())


def test_a_series_under_a_model_of_points_is_said_to_be_coupled():
    gauges = rain_gauges()
    series = pd.concat([gauges.assign(day=pd.Timestamp(2020, 1, day)) for day in (1, 2)], ignore_index=True)
    result = geogmrf.interpolate(series, "rain", time="day", model=geogmrf.fit(gauges, "rain"))
    said = " ".join(geogmrf.describe(result).split())
    assert "parts that last" in said and "by itself" not in said
