"""The answer depends on where the cells are, and not on how the array stores them."""

import sys

import geopandas
import numpy as np
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from fields import assert_same_answer, cloudy, globe, plain_model, smooth

import geogmrf
from geogmrf.io.rasters.geometry import read_geometry


@pytest.fixture(scope="module")
def model():
    return geogmrf.fit(cloudy())


@pytest.mark.parametrize("seed", range(3))
def test_flips_and_transposes(seed):
    rng = np.random.default_rng(seed)
    raster = cloudy(tuple(rng.integers(12, 28, 2)), seed)
    flips = {dim: slice(None, None, -1) for dim in (["y"], ["x"], ["y", "x"])[seed]}
    stored = raster.isel(flips).transpose(*(("x", "y"), ("y", "x"))[seed % 2])
    result = geogmrf.interpolate(stored)
    assert result.filled.dims == stored.dims and result.coords.equals(stored.coords)
    assert_same_answer(result.isel(flips), geogmrf.interpolate(raster))


@pytest.mark.parametrize(("seed", "scale", "offset"), [(0, 1e6, 1e9), (1, 1e-6, 0)])
def test_units_do_not_matter(seed, scale, offset):
    expected = geogmrf.interpolate(cloudy(seed=seed))
    result = geogmrf.interpolate(scale * cloudy(seed=seed) + offset)
    np.testing.assert_allclose((result.posterior_mean - offset) / scale, expected.posterior_mean, atol=1e-3)
    np.testing.assert_allclose(result.predictive_std / scale, expected.predictive_std, 1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_rolls_in_longitude(seed):
    raster, shift = globe(seed), int(np.random.default_rng(seed).integers(1, 36))
    rolled = raster.roll(lon=shift, roll_coords=True)
    if seed:
        rolled = rolled.assign_coords(lon=(rolled.lon + 180) % 360 - 180)
    result = geogmrf.interpolate(rolled, model=plain_model())
    assert_same_answer(result.roll(lon=-shift), geogmrf.interpolate(raster, model=plain_model()))


@pytest.mark.parametrize("seed", range(3))
def test_no_meridian_is_special(seed):
    # Waves in space, since a field that is smooth only from cell to cell is torn at the poles.
    rng, lat, lon = np.random.default_rng(seed), np.radians(globe().lat), np.radians(globe().lon)
    places = np.stack(xr.broadcast(np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)), -1)
    waves = np.cos(places @ (3 * rng.standard_t(4, (3, 200))) + rng.uniform(0, 2 * np.pi, 200))
    raster = 0 * globe(seed) + waves.sum(axis=-1)
    model = geogmrf.fit(raster)
    expected = geogmrf.interpolate(raster, model=model)
    moved = geogmrf.interpolate(raster.roll(lon=7), model=model).roll(lon=-7)
    # The coarse levels' cells stay where they are, so the answers are close but not equal.
    change = (moved.posterior_mean - expected.posterior_mean) / expected.predictive_std
    assert abs(change).max() < 0.2 and change.where(~expected.is_observed).std() < 0.05


@pytest.mark.parametrize("names", [("northing", "easting"), ("row", "col"), ("Y", "X"), ("dim_0", "dim_1")])
def test_coordinate_names_and_extra_dimensions(model, names):
    raster = cloudy().rename(y=names[0], x=names[1]).expand_dims(band=[1]).expand_dims("zlev", -1)
    result = geogmrf.interpolate(raster, model=model)
    assert result.filled.dims == raster.dims
    np.testing.assert_array_equal(result.filled.squeeze(), geogmrf.interpolate(cloudy(), model=model).filled)


def test_cell_sizes():
    assert read_geometry(smooth().assign_coords(x=-7.0 * np.arange(32))).grid.cell_size == (30, 7)
    grid = read_geometry(globe()).grid
    assert grid.wraps and grid.units == "km" and grid.cell_size == pytest.approx((1112, 1112), abs=1)
    np.testing.assert_allclose(grid.row_width, np.cos(np.radians(globe().lat)))
    assert not read_geometry(globe()[:, :30]).grid.wraps


@pytest.mark.parametrize(("epsg", "units"), [(4326, "km"), (4283, "km"), (32633, "m"), (2263, "ft")])
def test_a_raster_with_a_crs_is_filled_without_pyproj(monkeypatch, epsg, units):
    raster = cloudy().assign_coords(x=cloudy().x / 100, y=cloudy().y / 100).rio.write_crs(epsg)
    for name in ("pyproj", "shapely", "geopandas", "rioxarray"):
        monkeypatch.setitem(sys.modules, name, None)
    assert read_geometry(raster).grid.units == units
    assert geogmrf.interpolate(raster, model=plain_model()).spatial_ref.identical(raster.spatial_ref)


def test_a_region_across_the_dateline_is_in_one_piece():
    region = globe().sel(lon=slice(120, 240))
    signed = region.assign_coords(lon=(region.lon + 180) % 360 - 180).sortby("lon")
    result = geogmrf.interpolate(signed, model=plain_model())
    assert_same_answer(result.roll(lon=6), geogmrf.interpolate(region, model=plain_model()))


def test_a_repeated_seam_and_pole_rows():
    raster = globe().pad(lon=(0, 1), lat=(0, 1), mode="wrap")
    raster = raster.assign_coords(lat=np.linspace(-90, 90, 19), lon=np.linspace(-180, 180, 37))
    raster[5, 0], raster[5, -1], raster[6, 0], raster[6, -1] = 10.1, 10.3, np.nan, 9.9
    result = geogmrf.interpolate(raster)
    np.testing.assert_array_equal(result.posterior_mean[:, 0], result.posterior_mean[:, -1])
    xr.testing.assert_equal(result.filled.where(result.is_observed), raster)
    assert result.filled.notnull().all() and result.predictive_std.max() < 3


def test_a_curvilinear_grid_gives_the_answer_of_the_regular_one():
    raster = cloudy()
    turned = (raster.x + 1j * raster.y).transpose("y", "x").variable * np.exp(0.3j)
    curved = raster.drop_vars(["x", "y"]).assign_coords(easting=turned.real, northing=turned.imag)
    result = geogmrf.interpolate(curved.rename(y="j", x="i").T, model=plain_model())
    assert result.filled.dims == ("i", "j") and result.easting.ndim == 2
    assert_same_answer(result.rename(j="y", i="x"), geogmrf.interpolate(raster, model=plain_model()))


def test_basins_on_either_side_of_a_thin_wall_do_not_mix():
    raster = smooth((32, 48)).where(lambda r: abs(r.x - 720) > 200)
    inside = (raster.x != 720).broadcast_like(raster)
    model = geogmrf.fit(raster, domain=inside)
    plain, raised = (
        geogmrf.interpolate(raster + step * (raster.x > 720), model=model, domain=inside) for step in (0, 50)
    )
    assert plain.filled[:, 24].isnull().all() and plain.filled.count() == inside.sum()
    assert abs(raised.filled - plain.filled)[:, :24].max() < 0.5


def test_a_basin_without_data_and_data_outside_the_domain_get_no_value(model):
    raster = smooth().where(lambda r: r.x <= 600)
    result = geogmrf.interpolate(raster, model=model, domain=(raster.x != 600).broadcast_like(raster).values)
    assert result.filled[:, :20].notnull().all() and not result.is_observed[:, 20].any()
    assert result.filled[:, 20:].isnull().all() and result.posterior_std[:, 20:].isnull().all()


def test_a_domain_of_geometries_is_reprojected():
    raster = cloudy().assign_coords(x=lambda r: r.x + 5e5, y=lambda r: r.y + 6e6).rio.write_crs(32633)
    box = geopandas.GeoSeries([shapely.box(5e5 + 45, 6e6 + 45, 5e5 + 315, 6e6 + 195)], crs=32633)
    filled = geogmrf.interpolate(raster, model=plain_model(), domain=box.to_crs(4326)).filled
    assert filled[2:7, 2:11].notnull().all() and filled.count() == 45


def test_holes_only():
    raster = smooth()
    raster[:5, :5] = raster[10:14, 10:14] = np.nan
    filled = geogmrf.interpolate(raster, model=plain_model(), domain="holes").filled
    assert filled[:5, :5].isnull().all() and filled.isnull().sum() == 25


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (1, 40), (40, 1)])
def test_tiny_grids(shape):
    raster = smooth((40, 40))[: shape[0], : shape[1]].copy()
    raster.values.flat[1::3] = np.nan
    result = geogmrf.interpolate(raster)
    assert np.isfinite(result.to_dataarray()).all()
    assert (abs(result.filled - raster.mean()) <= 2 * (raster.max() - raster.min()) + 1e-6).all()


def test_one_observation_needs_a_model(model):
    raster = smooth().where(lambda r: r == r.max())
    with pytest.raises(ValueError, match="1 observation.*model="):
        geogmrf.interpolate(raster)
    result = geogmrf.interpolate(raster, model=model)
    assert result.filled.notnull().all() and result.predictive_std.median() > 0.5


@pytest.mark.parametrize("value", [0.0, -273.15, 1e12])
def test_a_constant_field_fills_with_that_constant(value):
    np.testing.assert_allclose(geogmrf.interpolate(0 * cloudy() + value).filled, value, 1e-12, 1e-12)


def test_a_raster_without_gaps_is_returned_as_it_is():
    xr.testing.assert_equal(geogmrf.interpolate(smooth()).filled, smooth())


def test_a_plane_is_continued():
    plane = 0 * smooth() + 0.01 * smooth().x - 0.02 * smooth().y
    np.testing.assert_allclose(geogmrf.interpolate(plane.where(cloudy().notnull())).filled, plane, atol=0.02)


def test_white_noise_is_filled_with_its_mean_and_std():
    noise = smooth((40, 40)).copy(data=np.random.default_rng(0).normal(3, 2, (40, 40)))
    gaps = geogmrf.interpolate(noise.where(cloudy((40, 40)).notnull())).where(lambda r: ~r.is_observed)
    assert abs(gaps.filled - 3).mean() < 0.4
    assert gaps.predictive_std.median() == pytest.approx(2, 0.15)


def test_one_cell_in_a_thousand():
    truth = smooth((100, 120))
    result = geogmrf.interpolate(truth.where(np.random.default_rng(0).random(truth.shape) < 0.001))
    scores = geogmrf.score(truth, result.posterior_mean, result.predictive_std)
    # A dozen values leave the intervals cautious, so their width is bounded in place of their coverage.
    assert scores.rmse < 1.2 and scores.coverage > 0.9
    assert 0.8 < result.predictive_std.median() / scores.rmse < 1.8
