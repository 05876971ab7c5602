"""Tiles give the whole raster's posterior."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
import xarray as xr
from chunked_cases import (
    MODEL,
    TILE,
    assert_same_means,
    both,
    cloudy,
    field,
    rough_model,
    small_tiles,  # noqa: F401
)
from raster_models import raster_model

import geogmrf
from geogmrf.chunked import windows


def with_wide_gap():
    raster = cloudy()
    raster[:80, 55:135] = np.nan  # Holds a whole tile.
    return raster


def steps_at_edges(array):
    """The mean squared step across the tiles' edges along x, over that between the columns beside them."""
    steps = np.diff(array, axis=-1) ** 2
    edges = np.arange(TILE, array.shape[-1], TILE) - 1
    return steps[..., edges].mean() / steps[..., np.add.outer(edges, [-2, -1, 1, 2])].mean()


def test_a_halo_that_holds_the_raster_makes_a_tile_exact(monkeypatch):
    monkeypatch.setattr(windows, "LEAST_HALO", 100)
    model = replace(rough_model(), noise_std=0.05)
    result, expected = both(cloudy((45, 90)), model=model)
    assert (abs(result.posterior_mean - expected.posterior_mean) / expected.posterior_std).max() < 0.005


def test_mean_and_std_have_no_seam_in_a_gap_wider_than_a_tile():
    result, expected = both(with_wide_gap(), model=rough_model(), std=True, std_error=0.06)
    assert_same_means(result, expected)
    ratio = (result.posterior_std / expected.posterior_std).values[~expected.is_observed.values]
    assert abs(ratio.mean() - 1) < 0.04 and np.median(abs(ratio - 1)) < 1.5 * 0.06
    assert (result.posterior_std.where(result.is_observed).fillna(0) == 0).all()
    assert steps_at_edges(result.posterior_std.values[:80]) < 1.5
    # Nothing of a lazy result is known yet to be summed.
    shared = {key: value for key, value in expected.attrs.items() if key != "geogmrf_checksums"}
    notes = {"geogmrf_chunked": 1, "geogmrf_screened": "uncounted", "geogmrf_model_given": 1}
    assert result.attrs == shared | notes
    for name in expected:
        assert (result[name].attrs, result[name].dtype) == (expected[name].attrs, expected[name].dtype)


def test_draws_agree_across_tile_edges_and_give_regional_means():
    raster = with_wide_gap()
    draws = geogmrf.simulate(raster.chunk(40), n=48, model=MODEL).compute()
    assert draws.dims == ("draw", "y", "x") and draws.attrs["units"] == "m"
    xr.testing.assert_allclose(draws[0].where(raster.notnull()).drop_vars("draw"), raster)
    assert steps_at_edges(draws.values[:, :80]) < 1.2

    rows, columns = slice(44, 84), slice(108, 148)  # Around a corner of four tiles.
    box = shapely.box(30 * 107.5, 30 * 43.5, 30 * 147.5, 30 * 83.5)
    exact = geogmrf.condition(raster, model=MODEL).regional_mean([box]).iloc[0]
    means = draws[:, rows, columns].mean(["y", "x"])
    assert abs(means.mean() - exact.posterior_mean) < 0.5 * exact.posterior_std
    assert means.std() == pytest.approx(exact.posterior_std, rel=0.25)


@pytest.mark.parametrize(
    "model",
    [raster_model((0.4, 0.6, 1.0), depth=2), raster_model((1.0,), noise_std=0.0), raster_model((0.4, 1.0))],
    ids=["two layers", "one level", "two levels"],
)
def test_other_models(model):
    raster = cloudy((40, 300))
    assert_same_means(*both(raster + raster.x / 3000, model=model))


def test_data_beyond_the_reach_of_every_level_set_the_trend():
    raster = field((12, 1500))
    result, expected = both((raster + raster.x / 5000).where(raster.x < 15000), model=raster_model())
    # A slope from block means is a little less sharp, and it is carried twice as far as the data go.
    errors = abs(result.posterior_mean - expected.posterior_mean) / expected.posterior_std
    assert errors[:, :500].max() < 0.05 and errors.max() < 0.55
    rises = [own.posterior_mean[:, -1].mean().item() - raster.mean().item() for own in (result, expected)]
    assert rises[1] > 9 and rises[0] == pytest.approx(rises[1], rel=0.08)


def test_a_wall_keeps_basins_apart_and_an_unobserved_basin_stays_empty():
    raster = with_wide_gap()
    rows, columns = np.indices(raster.shape)
    wall = 70 + rows // 3
    domain = (columns != wall) & (columns != wall + 1) & (np.hypot(rows - 64, columns - 128) > 6)
    domain[9:31, 99:131] = False
    domain[10:30, 100:130] = True
    result, expected = both(raster + 20 * (columns > wall), domain=domain)
    assert_same_means(result, expected)
    assert result.filled[10:30, 100:130].isnull().all()


@pytest.mark.parametrize("kind", ["holes", "shapes", "chunked mask", "graph"])
def test_domains(kind):
    raster = cloudy((70, 140))
    disc = np.hypot(raster.y - 1000, raster.x - 2100) < 1800
    keywords = {
        "holes": {"domain": "holes"},
        "shapes": {"domain": shapely.Point(2100, 1000).buffer(1800)},
        "chunked mask": {"domain": disc.astype(np.uint8).chunk(33)},
        "graph": {"graph": geogmrf.Graph.from_raster(raster, disc)},
    }[kind]
    assert_same_means(*both(raster, **keywords))


@pytest.mark.parametrize("width", [150, 601])
def test_the_global_seam(width):
    values = field((24, width)).values
    values = values - np.linspace(0, 1, width) * (values[:, -1:] - values[:, :1])
    values[:, :20] = values[:, -25:] = values[:, width // 2 - 25 : width // 2 + 20] = np.nan
    coords = {"lat": np.linspace(40, -40, 24), "lon": np.arange(width) * 360 / width}
    raster = xr.DataArray(values, coords, ("lat", "lon"))
    assert_same_means(*both(raster))
    assert_same_means(*both(raster, domain=abs(raster.lat) + abs(raster.lon - 90) > 20))


def test_a_repeated_seam_column():
    coords = {"lat": np.linspace(-30, 30, 20), "lon": np.linspace(-180, 180, 91)}
    assert_same_means(*both(xr.DataArray(cloudy((20, 91)).values, coords, ("lat", "lon"))))


def test_covariates_share_one_coefficient_and_add_its_uncertainty():
    raster = cloudy((70, 140))
    elevation = field(raster.shape, seed=1)
    unseen = (raster.isnull() & (raster.x > 3000)).astype(float)
    result, expected = both(raster + 2 * elevation, covariates={"elevation": elevation.chunk(30)})
    assert_same_means(result, expected)
    assert result.attrs["covariates"] == "elevation"
    result, _ = both(raster, covariates=[elevation, unseen], std=True)
    std = result.posterior_std / raster.std()
    assert std.where(unseen == 0).max() < 0.9 < std.where(unseen == 1).min() <= std.max() < 1.5


def test_known_noise():
    raster = cloudy((70, 140))
    noise = xr.where(raster.x > 2000, 0.3, np.nan).broadcast_like(raster)
    assert_same_means(*both(raster, noise_std=0.3))
    result, expected = both(raster, noise_std=noise.chunk(45), std=True)
    assert_same_means(result, expected)
    assert (result.predictive_std / expected.predictive_std).median() == pytest.approx(1, abs=0.03)


def test_a_transform():
    model = replace(MODEL, transform="log", scale=0.2)
    result, expected = both(np.exp(cloudy((70, 140)) / 5), model=model, std=True)
    assert_same_means(result, expected)
    assert (result.posterior_std / expected.posterior_std).median() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("path", "name", "columns", "tile"),
    [
        ("cases/modis.nc", "observed", slice(None), 128),
        ("files/LS7_ETM_095_082_20100116_B40.nc", "Band1", slice(1050, 1650), 256),
    ],
    ids=["modis", "Landsat's hole"],
)
def test_real_rasters(shared_data, monkeypatch, path, name, columns, tile):
    monkeypatch.setattr("geogmrf.chunked.source.TILE", tile)
    raster = xr.load_dataset(shared_data / path)[name][-800:, columns][:600]
    assert_same_means(*both(raster, tile, geogmrf.fit(raster)))
