"""Counts, bounds, bad values and footprints on the command line."""

import shlex

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from kinds_of_data import TYPO, cells, districts

import geogmrf
from geogmrf.cli import large, main
from geogmrf.io.attributes import RESULT_NAMES
from geogmrf.io.tables.attributes import read_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    districts().assign(**{"2020": districts()["people"] / 1000}).to_file("in.gpkg")


def fill(line):
    return main(["fill", *shlex.split(line), "--quiet", "--overwrite"])


@pytest.mark.parametrize(
    ("options", "column", "keywords"),
    [
        ("--exposure people", "cases", {"exposure": "people"}),
        ("--exposure 2020", "cases", {"exposure": "2020"}),
        ("--exposure 500", "cases", {"exposure": 500}),
        ("--noise-std 2020", "share", {"noise_std": "2020"}),
        ("--no-screen", "typo", {"screen": False}),
    ],
)
def test_a_table_is_filled_as_in_python(options, column, keywords):
    assert fill(f"in.gpkg out.gpkg -v {column} {options}") == 0
    expected, names = geogmrf.interpolate(read_table("in.gpkg"), column, **keywords), list(RESULT_NAMES)
    pd.testing.assert_frame_equal(read_table("out.gpkg")[names], expected[names])


@pytest.mark.parametrize("most_bytes", [large.MOST_BYTES, 1])
def test_a_raster_of_counts_gives_rates_and_its_exposure_is_not_filled(most_bytes, monkeypatch):
    monkeypatch.setattr(large, "MOST_BYTES", most_bytes)
    data = cells()[["cases", "people"]]
    data.to_netcdf("in.nc")
    for name in data:
        data[name].rio.to_raster(f"{name}.tif")
    assert fill("in.nc out.nc --exposure people --save-model model.json") == 0
    assert fill("cases.tif out.tif --exposure people.tif --model model.json") == 0
    result = xr.load_dataset("out.nc")
    assert list(result) == list(RESULT_NAMES)
    np.testing.assert_allclose(result["filled"].where(result["is_observed"]), data["cases"] / data["people"])
    with rioxarray.open_rasterio("out.tif") as bands:
        np.testing.assert_allclose(bands[1], result["posterior_mean"], rtol=1e-3)
        assert "units" not in bands.attrs
    said = " ".join(geogmrf.describe("out.tif").split())
    assert "the rate of cases (per unit of exposure)" in said
    assert ("held in chunks" in said) == (most_bytes == 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("in.gpkg out.csv -v cases --exposure folk", "no column 'folk'. Pass --exposure with one of"),
        ("in.gpkg out.csv -v share --exposure people", "With --exposure the values are counts"),
        ("in.gpkg out.csv -v cases --exposure cases", "cannot be its own exposure"),
        ("both.tif out.tif --exposure people", "would itself be filled"),
    ],
)
def test_a_wrong_exposure_is_refused(line, cause, capsys):
    cells()[["cases", "people"]].rio.to_raster("both.tif")
    assert fill(line) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.filterwarnings("always::geogmrf.SuspectWarning")
def test_a_bad_value_is_one_line_in_the_commands_words(capsys):
    assert fill("in.gpkg out.csv -v typo") == 0
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "compiling" not in line]
    assert line.startswith("geogmrf: warning: 1 value looks wrong") and f"in row {TYPO + 1} " in line
    assert line.endswith("pass --no-screen.") and "geogmrf.suspects" not in line


def test_a_saved_model_keeps_the_shift_of_its_logit():
    cells().to_netcdf("in.nc")
    assert fill("in.nc one.nc -v cover --transform 'logit(0.03)' --save-model model.json") == 0
    assert fill("in.nc two.nc -v cover --transform logit --model model.json") == 0
    one, two = map(xr.load_dataset, ("one.nc", "two.nc"))
    assert two.attrs["geogmrf_transform"] == "logit(0.03)"
    xr.testing.assert_allclose(one, two)


def test_polygons_on_a_grid_keep_their_means():
    assert fill("in.gpkg out.nc -v share --grid 2.5") == 0
    mean = xr.load_dataset("out.nc")["posterior_mean"]
    inside = mean.where((mean.x > 20) & (mean.x < 30) & (mean.y > 20) & (mean.y < 30))
    assert float(inside.mean()) == pytest.approx(districts()["share"][18], abs=0.02)
    assert "62 polygons were taken as means" in " ".join(geogmrf.describe("out.nc").split())


def test_stations_bring_their_own_values_of_a_covariate():
    rng = np.random.default_rng(0)
    terrain = 500 + 200 * np.sin(cells().y / 30) * np.cos(cells().x / 40)
    terrain.rio.to_raster("elevation.tif")
    table = terrain.to_dataframe("elevation").sample(40, random_state=rng).reset_index()
    table["elevation"] += rng.normal(0, 30, 40)
    table["warmth"] = 15 - 0.0065 * table["elevation"] + rng.normal(0, 0.01, 40)
    table.to_csv("in.csv", index=False)
    assert fill("in.csv out.nc -v warmth --grid elevation.tif --covariates elevation.tif") == 0
    attributes = xr.load_dataset("out.nc").attrs
    assert attributes["covariate_coefficients"] == pytest.approx(-0.0065, abs=1e-4)
    assert attributes["covariate_coefficient_stds"] < 1e-4
    assert attributes["geogmrf_stations"] == 40
