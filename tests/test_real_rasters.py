"""Files as their producers wrote them, opened in each ordinary way."""

import numpy as np
import pytest
import rioxarray
import xarray as xr

import geogmrf
from geogmrf.io.dispatch import open_source
from geogmrf.samples import cloud_mask

LANDSAT = "LS7_ETM_095_082_20100116_B40.nc"
OISST = "oisst-avhrr-v02r01.20220913.nc"
RAIN = "test_stageiv_xyt.nc", "Total_precipitation_surface_1_Hour_Accumulation"


@pytest.mark.parametrize(
    ("name", "variable", "shape", "cell_size", "wraps", "epsg"),
    [
        ("bigtujunga.tif", "band_data", (643, 1197), 30, False, 32611),
        (LANDSAT, "Band1", (1000, 2700), 25, False, 3577),
        (OISST, "sst", (720, 1440), 27.8, True, 4326),
        ("alboranSST_small.nc", "SST", (201, 301), 2.22, False, 4326),
        ("S20092742009304.L3m_MO_CHL_chlor_a_9km.nc", None, (2160, 4320), 9.27, True, 4326),
        ("tmmx_20190121.nc", None, (585, 1386), 4.63, False, 4326),
        ("etopo1-0.5deg.nc", None, (361, 720), 55.6, True, 4326),
        (*RAIN, (118, 87), 4.05, False, 4326),
    ],
)
def test_decoded_or_not_a_file_reads_the_same(
    shared_data, monkeypatch, name, variable, shape, cell_size, wraps, epsg
):
    monkeypatch.setattr("geogmrf.io.memory.available_bytes", lambda: np.inf)
    decoded, raw = (
        open_source(xr.load_dataset(shared_data / "files" / name, mask_and_scale=decode), variable)
        for decode in (True, False)
    )
    grid = raw.graph.grid
    assert (grid.shape, grid.wraps, (raw.crs.source_crs if raw.crs.is_bound else raw.crs).to_epsg()) == (
        shape,
        wraps,
        epsg,
    )
    assert grid.cell_size == pytest.approx((cell_size, cell_size), 0.01)
    np.testing.assert_allclose(raw.slices[-1].values, decoded.slices[-1].values, 1e-6)


@pytest.mark.parametrize("masked", [False, True])
def test_gridmet_through_rioxarray_is_in_kelvin(shared_data, masked):
    path = shared_data / "files" / "tmmx_20190121.nc"
    with rioxarray.open_rasterio(path, masked=masked) as raster:
        values = open_source(raster).slices[0].values
    np.testing.assert_allclose(values, open_source(xr.load_dataset(path)).slices[0].values)
    assert 240 < np.nanmin(values) < np.nanmax(values) < 310


@pytest.mark.parametrize(
    ("name", "variable", "window", "transform"),
    [
        (LANDSAT, "Band1", {"y": slice(100, 180), "x": slice(2000, 2100)}, None),
        (OISST, "sst", {"lat": slice(200, 260), "lon": np.arange(-40, 40)}, None),
        (
            "etopo1-0.5deg.nc",
            "topography",
            {"latitude": slice(None, None, 6), "longitude": slice(None, None, 6)},
            None,
        ),
        (*RAIN, {"time": [10]}, "sqrt"),
    ],
)
def test_a_window_is_filled_and_saved(shared_data, tmp_path, name, variable, window, transform):
    dataset = xr.load_dataset(shared_data / "files" / name).isel(window)
    truth = dataset[variable]
    hidden = cloud_mask(truth.shape, cover=0.2, size=3)
    result = geogmrf.interpolate(
        dataset.assign({variable: truth.where(~hidden)}), variable, transform=transform
    )
    scores = geogmrf.score(truth.where(hidden), result.posterior_mean, result.predictive_std)
    assert scores.rmse < 0.7 * truth.std() and 0.9 < scores.coverage < 0.99
    result.to_netcdf(tmp_path / "result.nc")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "result.nc").filled, result.filled)
