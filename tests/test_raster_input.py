"""Rasters as files store them, and the results on their way back to files."""

import numpy as np
import pytest
import rioxarray
import xarray as xr
from fields import RESULT_NAMES, assert_same_answer, cloudy, globe, plain_model, smooth, stack

import geogmrf
from geogmrf.io import memory
from geogmrf.io.cleaning import clean, refuse_sentinels


def fill(data, *column, **keywords):
    return geogmrf.interpolate(data, *column, model=plain_model(), **keywords)


@pytest.fixture
def packed_file(tmp_path):
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 300.0, "_FillValue": -32768}
    cloudy().rio.write_crs(32633).rio.write_coordinate_system().to_netcdf(
        tmp_path / "packed.nc", encoding={"height": packing | {"grid_mapping": "spatial_ref"}}
    )
    return tmp_path / "packed.nc"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_observations_come_back_bit_for_bit_and_the_input_is_unchanged(dtype):
    raster = cloudy().astype(dtype).assign_attrs(_FillValue=-1.0)
    before = raster.copy(deep=True)
    result = raster.gmrf.interpolate(model=plain_model())
    xr.testing.assert_identical(raster, before)
    assert list(result) == RESULT_NAMES
    assert result.filled.dtype == dtype and result.filled.notnull().all()
    xr.testing.assert_equal(result.is_observed, raster.notnull())
    xr.testing.assert_equal(result.filled, raster.fillna(result.posterior_mean))


@pytest.mark.parametrize("key", ["_FillValue", "missing_value", "nodata"])
@pytest.mark.parametrize("nodata", [-9999, 0, -3.4028235e38])
def test_declared_nodata_is_a_gap(key, nodata):
    raster = cloudy().astype(np.float32)
    xr.testing.assert_identical(clean(raster.fillna(nodata).assign_attrs({key: np.float64(nodata)})), raster)


@pytest.mark.parametrize(
    "opener",
    [
        lambda path: xr.load_dataset(path).height,
        lambda path: xr.load_dataset(path, mask_and_scale=False).height,
        lambda path: rioxarray.open_rasterio(path),
        lambda path: rioxarray.open_rasterio(path, masked=True),
        lambda path: rioxarray.open_rasterio(path, mask_and_scale=True),
    ],
)
def test_packing_applies_once_and_is_dropped(packed_file, tmp_path, opener):
    result = fill(opener(packed_file))
    result.to_netcdf(tmp_path / "result.nc")
    reopened = xr.load_dataset(tmp_path / "result.nc")
    np.testing.assert_array_equal(reopened.posterior_std, result.posterior_std)
    assert_same_answer(reopened.squeeze().sortby("y"), fill(cloudy()), 3e-3)


def test_each_band_has_its_own_packing():
    bands = xr.DataArray(np.full((2, 1, 1), 10), {"band": [1, 2]}, ("band", "y", "x"))
    bands.attrs = {"scales": (0.1, 2.0), "add_offset": 5.0}
    assert clean(bands).values.ravel().tolist() == [6, 25] and clean(bands.sel(band=2)).item() == 25


def test_signed_storage_of_unsigned_values():
    stored = xr.DataArray(np.array([[-56, 5, -1]], np.int8), attrs={"_Unsigned": "true", "_FillValue": -1})
    np.testing.assert_array_equal(clean(stored), [[200, 5, np.nan]])


@pytest.mark.parametrize(
    ("sentinel", "name"),
    [
        (-9999, "-9999"),
        (-32768, "-32768"),
        (65535, "65535"),
        (3.4028235e38, r"3\.40"),
        (-3.4e38, "-3.[34]"),
        (1e20, r"e\+20"),
    ],
)
def test_an_undeclared_sentinel_is_refused_by_name(sentinel, name):
    with pytest.raises(ValueError, match=f"{name}.*nodata"):
        fill(cloudy().astype(np.float32).fillna(sentinel))


def test_sentinels_are_seen_through_packing_and_past_each_other():
    with pytest.raises(ValueError, match="stored as -32768"):
        fill((100 * cloudy()).fillna(-32768).astype(np.int16).assign_attrs(scale_factor=0.01))
    with pytest.raises(ValueError, match="-32768"):
        refuse_sentinels(np.r_[np.arange(100.0), [-9999] * 50, [-32768] * 50], "The data")


@pytest.mark.parametrize(
    "values", [np.arange(-9999.0, 5000, 9), np.r_[np.arange(200.0), 255, 255], np.full(9, 255.0)]
)
def test_a_customary_nodata_value_among_the_others_is_data(values):
    raster = xr.DataArray(values[None], dims=("y", "x"))
    assert geogmrf.condition(raster, model=plain_model()).source.slices[0].values.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (smooth() * np.nan, ValueError, "no observation"),
        (cloudy().fillna(np.inf), ValueError, "infinite"),
        (smooth().astype(str), TypeError, "real numbers"),
        (smooth() * 1j, TypeError, "real numbers"),
        (smooth()[0], ValueError, "two horizontal dimensions"),
        (smooth()[:0], ValueError, "no cells"),
        (smooth().assign_coords(x=np.arange(32.0) ** 2), ValueError, "unevenly spaced"),
        ("dem.tif", TypeError, "Cannot fill a str"),
    ],
)
def test_bad_rasters_are_refused(data, error, message):
    with pytest.raises(error, match=message):
        geogmrf.interpolate(data)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"noise_std": -1}, "not negative"),
        ({"noise_std": "big"}, "must be a number"),
        ({"layers": 0}, "layers must be"),
        ({"seed": 0.5}, "whole number"),
        ({"std_error": 0}, "share of the std"),
        ({"model": "model.json"}, "geogmrf.load"),
        ({"model": plain_model(), "layers": 2}, "steer a fit"),
        ({"model": plain_model(), "transform": "log"}, "fitted with transform=None"),
        ({"covariates": cloudy() * np.nan}, "has no value"),
        ({"covariates": smooth()[1:]}, "another grid"),
        ({"covariates": smooth().assign_coords(x=smooth().x + 300)}, "another grid"),
        ({"domain": smooth()}, "True and False"),
        ({"domain": smooth() < 0}, "holds no cell"),
        ({"grid": 10}, "table of points"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        geogmrf.interpolate(cloudy(), **keywords)


def test_a_raster_too_big_for_memory_is_refused_unread():
    huge = xr.DataArray(np.broadcast_to(np.float32(np.nan), (300_000, 300_000)), dims=("y", "x"))
    with pytest.raises(ValueError, match="memory.*Chunk"):
        geogmrf.interpolate(huge)


def test_slices_count_towards_memory(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: memory.needed_bytes(smooth().size, 2))
    assert fill(stack(2), std=False).filled.notnull().all()
    with pytest.raises(ValueError, match="memory"):
        fill(stack(3))


def test_results_write_as_they_are(tmp_path):
    raster = cloudy()[::-1].rio.write_crs(32633).assign_attrs(standard_name="surface_altitude", valid_max=11)
    result = fill(raster)
    assert result.posterior_std.attrs["standard_name"] == "surface_altitude standard_error"
    assert result.posterior_std.units == "m" and "valid_max" not in result.filled.attrs
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc", decode_coords="all"), result)
    result.to_zarr(tmp_path / "result.zarr", consolidated=False)
    for name, written in [("all", result), *result.drop_vars("is_observed").items()]:
        written.rio.to_raster(tmp_path / f"{name}.tif")
        with rioxarray.open_rasterio(tmp_path / f"{name}.tif") as bands:
            assert (bands.rio.crs, bands.rio.transform()) == (raster.rio.crs, raster.rio.transform())
            np.testing.assert_array_equal(
                bands, result.to_dataarray() if name == "all" else written.values[None]
            )


def test_units_of_several_bands_are_kept_if_they_agree():
    bands = xr.concat([cloudy()] * 2, "band").assign_attrs(units=("m", "m"), long_name=("red", "green"))
    assert fill(bands, std=False).filled.attrs == {"long_name": "height, gaps filled", "units": "m"}


def test_a_lon_lat_result_writes_to_geotiff(tmp_path):
    fill(globe()).filled.rio.to_raster(tmp_path / "filled.tif")
    with rioxarray.open_rasterio(tmp_path / "filled.tif") as written:
        np.testing.assert_allclose(written.x, globe().lon)


def test_attributes_repeat_a_result(tmp_path):
    result = geogmrf.interpolate(cloudy(), seed=3, std_error=0.1)
    (tmp_path / "model.json").write_text(result.attrs["geogmrf_model"])
    settings = {name: result.attrs[f"geogmrf_{name}"] for name in ("seed", "std_error")}
    again = geogmrf.interpolate(cloudy(), model=geogmrf.load(tmp_path / "model.json"), **settings)
    xr.testing.assert_identical(again, result.assign_attrs(geogmrf_model_given=1))


def test_slices_that_are_filled_apart_can_share_a_model_and_survive_an_empty_one():
    cube = stack().transpose("y", "time", "x").copy()
    cube[:, 1] = np.nan
    model = geogmrf.fit(cube)
    result = geogmrf.interpolate(cube, model=model, per_slice=True)
    assert result.filled.dims == cube.dims and result.time.equals(cube.time)
    assert result.predictive_std.isel(time=1).isnull().all() and not result.is_observed.isel(time=1).any()
    assert_same_answer(result.isel(time=2), geogmrf.interpolate(cube.isel(time=2), model=model))


def test_bands_can_have_a_model_each():
    bands = xr.concat([cloudy(), 1000 * cloudy()], "band")
    std = geogmrf.interpolate(bands, per_slice=True).predictive_std
    np.testing.assert_allclose(std[1], 1000 * std[0], 0.02)


def test_a_dataset_is_filled_variable_by_variable():
    sea = smooth().x < 800
    dataset = xr.Dataset(
        {"a": cloudy(), "b": stack(), "sea": sea & (smooth() > 0), "note": ("time", list("abc"))}
    )
    result = fill(dataset, domain="sea")
    assert set(result) == {f"{name}_{part}" for name in "ab" for part in RESULT_NAMES}
    np.testing.assert_array_equal(result.b_filled, fill(dataset, "b", domain=dataset.sea).filled)
    assert "geogmrf_model" in result.a_filled.attrs
    with pytest.raises(ValueError, match="Name one of"):
        geogmrf.fit(dataset)


def test_covariates_are_matched_by_coordinates_and_reported():
    roughness = smooth().copy(data=np.random.default_rng(1).standard_normal((24, 32))).rename("roughness")
    truth = smooth() + 5 * roughness
    result = fill(truth.where(cloudy().notnull()), covariates=roughness[::-1].T)
    assert result.attrs["covariates"] == "roughness"
    assert result.attrs["covariate_coefficients"] == pytest.approx([5], abs=0.05)
    assert abs(result.filled - truth).mean() < 0.2


def test_each_band_of_a_covariate_is_a_covariate():
    bands = xr.concat([smooth(seed=1), smooth(seed=2)], "band").assign_coords(band=[1, 2])
    assert fill(cloudy().expand_dims(band=[1]), covariates=bands).covariates == "height_1, height_2"
    assert fill(cloudy(), covariates=bands.values).covariates == "covariate_0, covariate_1"


def test_noise_per_observation_discounts_a_poor_one():
    raster, noise = smooth(), xr.full_like(smooth(), 0.01)
    raster[5, 7], noise[5, 7] = 20, 1000
    result = fill(raster, noise_std=noise.T)
    assert result.filled[5, 7] == 20
    assert result.posterior_mean[5, 7] == pytest.approx(float(smooth()[5, 7]), abs=0.3)
    assert result.predictive_std[5, 7] == pytest.approx(1000, 1e-3)
