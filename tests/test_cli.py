import os
import signal
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from cli_cases import POINTS, fill, folder  # noqa: F401
from fields import RESULT_NAMES, cloudy, plain_model, smooth, stack

import geogmrf
from geogmrf import samples
from geogmrf.cli import geotiff, main


def test_geotiff_to_geotiff():
    assert fill("in.tif out.tif") == 0
    with rioxarray.open_rasterio("out.tif") as bands, rioxarray.open_rasterio("in.tif") as given:
        assert bands.long_name == tuple(RESULT_NAMES)
        assert (bands.rio.crs, bands.rio.transform()) == (given.rio.crs, given.rio.transform())
        np.testing.assert_allclose(
            bands[:, ::-1], geogmrf.interpolate(cloudy(), model=plain_model()).to_dataarray()
        )


def test_netcdf_to_zarr_and_back():
    xr.Dataset({"height": stack(), "sea": smooth() > 9}).rio.write_crs(32633).to_netcdf("in.nc")
    assert fill("in.nc out.zarr --domain sea") == 0
    assert fill("in.nc out.zarr --domain sea --no-std --overwrite") == 0
    assert fill("out.zarr out.nc --variable filled") == 0
    first, second = (
        xr.load_dataset("out.zarr", consolidated=False),
        xr.load_dataset("out.nc", decode_coords="all"),
    )
    assert "posterior_std" not in first and (first.filled.notnull() == (smooth() > 9)).all()
    assert second.filled.notnull().all() and second.rio.crs == 32633


def test_a_saved_model_repeats_the_result():
    assert main(["fill", "in.tif", "a.nc", "--save-model", "fitted.json", "--transform", "log"]) == 0
    assert main(["fill", "in.tif", "b.nc", "--model", "fitted.json"]) == 0
    xr.testing.assert_identical(
        xr.load_dataset("a.nc").assign_attrs(geogmrf_model_given=1), xr.load_dataset("b.nc")
    )


def test_an_undeclared_nodata_value_can_be_named(capsys):
    cloudy().fillna(-9999).to_netcdf("in.nc")
    assert fill("in.nc out.nc") == 1 and "-9999" in capsys.readouterr().err
    assert fill("in.nc out.nc --nodata -9999") == 0
    np.testing.assert_array_equal(xr.load_dataset("out.nc").is_observed, cloudy().notnull())


@pytest.mark.parametrize(
    ("style", "options"),
    [
        ({}, ""),
        ({"sep": "\t", "na_rep": "NA"}, ""),
        ({"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}, "--decimal ,"),
    ],
)
def test_csv_points(style, options):
    POINTS.to_csv("in.csv", index=False, **style)
    assert fill(f"in.csv out.csv --column height {options}") == 0
    table = pd.read_csv("out.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(table[list(POINTS)], POINTS)
    assert table["filled"].notna().all() and table["is_observed"].sum() == len(POINTS) - 1


def test_csv_to_geopackage_to_a_grid():
    POINTS.to_csv("in.csv", index=False)
    assert fill("in.csv points.gpkg --column height --crs EPSG:32633") == 0
    assert geopandas.read_file("points.gpkg")["filled"].notna().all()
    assert fill("points.gpkg grid.tif --column height --grid in.tif") == 0
    with rioxarray.open_rasterio("grid.tif") as bands:
        assert bands.rio.crs == 32633 and abs(bands[1, ::-1].values - smooth()).mean() < 0.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.tif out.tif", "absent.tif does not exist"),
        ("in.tif out.png", "must end in"),
        ("in.tif earlier.tif", "pass --overwrite"),
        ("in.tif in.tif", "which is an input"),
        ("in.tif folder.zarr --overwrite", "is a folder"),
        ("in.tif out.tif --variable depth", "no variable 'depth'"),
        ("in.csv out.csv", "Pass --column"),
        ("in.csv out.csv --column height", "Line 2 has '0,0' as 'x'"),
    ],
)
def test_a_failure_is_one_line_and_leaves_nothing(capsys, line, message):
    POINTS.to_csv("in.csv", index=False, sep=";", decimal=",")
    os.mkdir("folder.zarr")
    Path("earlier.tif").touch()
    before = sorted(os.listdir())
    assert fill(line) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error and sorted(os.listdir()) == before


def test_termination_during_the_write_leaves_nothing(monkeypatch):
    def write_half(result, path, **_):
        path.write_text("half")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(geotiff, "write", write_half)
    assert fill("in.tif out.tif") == 130
    assert sorted(os.listdir()) == ["in.tif", "model.json"]


def test_the_demo_prints_scores_and_keeps_an_earlier_figure(monkeypatch, capsys):
    corner = samples.dem()[:40, :50]
    monkeypatch.setattr(samples, "dem", lambda: corner)
    with open("geogmrf-demo.png", "w") as earlier:
        earlier.write("earlier")
    assert main(["demo"]) == 0
    assert "RMSE" in capsys.readouterr().out
    assert os.path.getsize("geogmrf-demo.png") == 7 < os.path.getsize("geogmrf-demo-2.png")
