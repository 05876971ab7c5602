"""``geogmrf fill`` on files that count as large."""

import os

import numpy as np
import pytest
import rioxarray
import xarray as xr
from chunked_cases import MODEL, cloudy, field, series, small_tiles  # noqa: F401

import geogmrf
from geogmrf.chunked import boxes, tile
from geogmrf.cli import geotiff, large, main
from geogmrf.io.memory import needed_bytes
from geogmrf.progress import watching

RASTER = cloudy((70, 140)).rio.write_crs(32633)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(large, "MOST_BYTES", 1e6)
    monkeypatch.setattr(geotiff, "CHUNK", 48)
    MODEL.save("model.json")
    RASTER.to_netcdf("in.nc")
    RASTER[::-1].rio.to_raster("in.tif")


@pytest.mark.parametrize(
    ("given", "output"), [("in.tif", "out.zarr"), ("in.nc", "out.tif"), ("in.tif", "out.nc")]
)
def test_a_large_file_is_filled_in_tiles_with_progress(given, output):
    field(RASTER.shape, 1).rio.write_crs(32633).rio.to_raster("slope.tif")
    shown = []
    with watching(lambda *progress: shown.append(progress)):
        assert main(f"fill {given} {output} --model model.json --covariates slope.tif --no-std".split()) == 0
    assert [step[1:] for step in shown if step[0] == "Filling tiles"] == [(done, 6) for done in range(6)]
    if output == "out.tif":
        filled = rioxarray.open_rasterio(output).load()[0]
    else:
        options = {"consolidated": False} if "zarr" in output else {}
        filled = xr.load_dataset(output, decode_coords="all", **options)["filled"]
    expected = geogmrf.interpolate(RASTER, model=MODEL, covariates=field(RASTER.shape, 1), std=False)
    np.testing.assert_allclose(filled.sortby("y"), expected.filled, atol=0.1)
    assert filled.rio.crs == RASTER.rio.crs


def test_the_fitted_model_is_saved():
    assert (
        main(
            [
                "fill",
                "in.nc",
                "out.zarr",
                "--layers",
                "1",
                "--no-std",
                "--save-model",
                "fitted.json",
                "--quiet",
            ]
        )
        == 0
    )
    assert geogmrf.load("fitted.json") == geogmrf.fit(RASTER, layers=1)


@pytest.mark.parametrize("output", ["out.zarr", "out.tif", "out.nc"])
@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_a_run_that_stops_halfway_leaves_nothing(monkeypatch, output, error, status):
    before, calls = sorted(os.listdir()), iter(range(6))

    def tile_prior(around, device, lay_out=tile.tile_prior):
        if next(calls) == 3:
            raise error
        return lay_out(around, device)

    monkeypatch.setattr(tile, "tile_prior", tile_prior)
    assert main(f"fill in.tif {output} --model model.json --no-std --quiet".split()) == status
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize("output", ["out.zarr", "out.tif"])
def test_a_stack_is_joint_and_is_chunked_where_only_single_slices_would_fit(monkeypatch, output):
    stack = series(4, (12, 130))[1].rio.write_crs(32633)
    stack[2] = np.nan
    stack.to_netcdf("stack.nc")
    monkeypatch.setattr(large, "MOST_BYTES", needed_bytes(stack.size) / 2)
    monkeypatch.setattr(boxes, "MAX_CELLS", 4000)
    assert not large.is_large(stack.to_dataset(), None, per_slice=True)
    shown = []
    with watching(lambda *progress: shown.append(progress)):
        assert main(f"fill stack.nc {output} --model model.json --no-std".split()) == 0
    assert [step[1:] for step in shown if step[0] == "Filling tiles"] == [(done, 3) for done in range(3)]
    if output == "out.tif":
        filled = rioxarray.open_rasterio(output).load()[:4]
    else:
        filled = xr.load_dataset(output, consolidated=False)["filled"]
    expected = geogmrf.interpolate(stack, model=MODEL, std=False)
    np.testing.assert_allclose(filled.sortby("y"), expected.filled, atol=0.15)


def test_a_large_file_takes_a_covariate_with_gaps(monkeypatch):
    monkeypatch.setattr("geogmrf.chunked.boxes.MAX_CELLS", 2 * RASTER.size - 1)
    other = (field(RASTER.shape) + 0.3 * field(RASTER.shape, 3)).where(cloudy(RASTER.shape, 5).notnull())
    other.fillna(-9999).rio.write_crs(32633).rio.write_nodata(-9999).rio.to_raster("other.tif")
    assert (
        main(["fill", "in.tif", "out.nc", "--model", "model.json", "--covariates", "other.tif", "--no-std"])
        == 0
    )
    result = xr.load_dataset("out.nc").sortby("y")
    expected = geogmrf.interpolate(RASTER, model=MODEL, covariates=other, std=False)
    assert result.attrs["geogmrf_chunked"]
    np.testing.assert_allclose(result.filled, expected.filled, atol=0.1)
