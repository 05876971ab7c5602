"""What the public functions do with a chunked raster, and what that costs."""

from dataclasses import replace

import dask.array
import numpy as np
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from chunked_cases import (
    MODEL,
    assert_same_means,
    both,
    cloudy,
    counting_reads,
    field,
    refusing_to_compute,
    small_tiles,  # noqa: F401
)
from fields import assert_same_answer, plain_model

import geogmrf
from geogmrf.chunked import fitting, tile
from geogmrf.model.description import level_std

SMALL = (70, 140)


@pytest.fixture
def solves(monkeypatch):
    cores = []

    def tile_prior(around, device, lay_out=tile.tile_prior):
        cores.append(around.core)
        return lay_out(around, device)

    monkeypatch.setattr(tile, "tile_prior", tile_prior)
    return cores


def mean_of(raster, **keywords):
    return geogmrf.interpolate(raster, model=MODEL, std=False, **keywords).posterior_mean


def test_with_a_model_nothing_is_computed():
    dataset = xr.Dataset({"height": cloudy(), "other": cloudy(seed=1)}).chunk(40)
    with refusing_to_compute():
        for domain in ("holes", dataset["height"].notnull()):
            keywords = {
                "covariates": field(seed=2).values,
                "domain": domain,
                "noise_std": dataset["height"] / 100,
            }
            result = geogmrf.interpolate(dataset, model=MODEL, **keywords)
            assert result["height_filled"].chunks and result["other_posterior_std"].chunks
        assert geogmrf.simulate(dataset, "height", n=3, model=MODEL).chunks
        with pytest.raises(TypeError, match="fit does not take"):
            geogmrf.fit(dataset, "height", model=MODEL)


def test_with_a_model_only_lazy_covariates_are_read_and_only_once():
    (raster, reads), (slope, of_slope) = counting_reads(cloudy(), 40), counting_reads(field(seed=2), 40)
    assert geogmrf.interpolate(raster, model=MODEL, covariates=slope, domain="holes").filled.chunks
    assert not reads and len(of_slope) == slope.data.npartitions


def test_the_chunks_do_not_change_the_answer():
    raster = cloudy(SMALL)
    expected = mean_of(raster.chunk(64)).compute()
    for chunks in (-1, {"y": 1, "x": -1}, {"y": (3, 60, 7), "x": (101, 1, 38)}, 13):
        xr.testing.assert_identical(mean_of(raster.chunk(chunks)).compute(), expected)


def test_a_file_s_layout_and_packing_come_back_and_write_to_zarr(tmp_path):
    packed = (100 * cloudy(SMALL)).fillna(-9999).astype(np.int16)[::-1].T
    packed = packed.assign_attrs(_FillValue=-9999, scale_factor=0.01).rio.write_crs(32633)
    result, expected = both(packed)
    assert_same_means(result, expected)
    assert result.filled.dims == ("x", "y") and result.rio.crs == packed.rio.crs
    lazy = geogmrf.interpolate(packed.chunk(33), model=MODEL, std=False)
    lazy.to_zarr(tmp_path / "out.zarr", consolidated=False)
    xr.testing.assert_equal(
        xr.open_zarr(tmp_path / "out.zarr", consolidated=False, decode_coords="all"), result
    )


def test_per_slice_fills_and_reads_a_stack_slice_by_slice(solves):
    days = xr.concat([cloudy(SMALL), cloudy(SMALL) * np.nan, cloudy(SMALL, 1)], "time").T
    assert_same_means(*both(days, {"time": 2}, covariates=field(SMALL, 2), per_slice=True))
    lazy, reads = counting_reads(days, {"time": 1})
    mean_of(lazy, per_slice=True).isel(time=2).compute()
    assert {block[-1] for block in reads} == {2}


def test_slices_that_fit_a_tile_and_models_that_cannot_be_tiled_are_solved_whole():
    days = xr.concat([cloudy((30, 40), seed) for seed in (0, 1)], "time")
    lazy = days.chunk(time=1, x=7)
    assert_same_answer(geogmrf.interpolate(lazy, per_slice=True), geogmrf.interpolate(days, per_slice=True))
    xr.testing.assert_allclose(*(geogmrf.simulate(each, n=2, model=MODEL) for each in (lazy, days)))
    assert_same_answer(*both(cloudy(SMALL), model=plain_model(), std=True))


def test_a_model_that_cannot_be_tiled_is_refused_for_a_large_raster():
    huge = xr.DataArray(dask.array.ones((10**5, 10**5), chunks=10**4), dims=("y", "x"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("geogmrf.chunked.source.TILE", 10**4)
        with pytest.raises(ValueError, match="cannot be solved in tiles"):
            geogmrf.interpolate(huge, model=plain_model())
    with pytest.raises(ValueError, match="For condition, cross_validate and explore, select a part"):
        geogmrf.condition(huge, model=MODEL)


def test_condition_loads_a_chunked_raster():
    raster = cloudy((30, 90))
    loaded, given = (
        geogmrf.condition(each, model=MODEL).result(std=False) for each in (raster.chunk(9), raster)
    )
    xr.testing.assert_identical(loaded, given)


def test_each_tile_is_solved_once_and_only_if_it_is_wanted_and_has_a_gap(solves):
    raster = cloudy()
    raster[:64, :64] = field()[:64, :64]
    result = geogmrf.interpolate(raster.chunk(50), model=MODEL, std_error=0.2)
    window = result.isel(y=slice(10, 20), x=slice(10, 20)).compute()
    assert not solves and (window.filled == raster).all() and (window.predictive_std == 0).all()
    result.is_observed.compute()
    assert not solves
    result.isel(y=slice(70, 90), x=slice(70, 90)).compute()
    assert len(solves) == 1
    result.compute()
    assert len(solves) == 1 + 5


def test_a_raster_is_read_again_after_it_is_summed_and_not_held_in_between():
    raster, reads = counting_reads(cloudy(SMALL)[::-1], 30)
    mean_of(raster).compute()
    half = raster.data.npartitions
    assert len(reads) == 2 * half and sorted(reads[:half]) == sorted(reads[half:])


@pytest.mark.filterwarnings("error::dask.array.PerformanceWarning")
@pytest.mark.parametrize("domain", ["holes", shapely.box(0, 0, 500, 500)])
def test_a_domain_of_many_tiles_brings_no_warning(domain):
    raster = xr.DataArray(dask.array.ones((800, 800), chunks=400), dims=("y", "x"))
    with refusing_to_compute():
        assert mean_of(raster, domain=domain).data.numblocks == (13, 13)


def test_the_graph_has_a_few_tasks_for_each_tile():
    raster = xr.DataArray(dask.array.ones((2048, 2048), chunks=64), dims=("y", "x"))
    (result,) = dask.optimize(geogmrf.interpolate(raster, model=MODEL).filled.data)
    assert len(result.dask) < 10 * result.npartitions


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda raster: {"data": raster.fillna(-9999)}, "undeclared nodata"),
        (lambda raster: {"data": raster.fillna(np.inf)}, "infinite"),
        (lambda raster: {"data": raster, "covariates": raster.fillna(-9999)}, "undeclared nodata"),
        (lambda raster: {"data": raster, "noise_std": -raster}, "not negative"),
        (lambda raster: {"data": raster, "domain": raster}, "True and False"),
        (lambda raster: {"data": -raster, "transform": "log"}, "positive values"),
    ],
)
def test_bad_values_are_refused_when_they_are_read(change, message):
    keywords = change(cloudy(SMALL).chunk(50))
    with pytest.raises(ValueError, match=message):
        geogmrf.fit(**keywords)
    lazy = geogmrf.interpolate(**keywords, model=replace(MODEL, transform=keywords.get("transform")))
    with pytest.raises(ValueError, match=message):
        lazy.filled.compute()


def test_a_value_that_stands_apart_in_only_one_tile_is_data():
    raster = cloudy(SMALL)
    raster = raster + 240 * raster.x / raster.x.max()
    raster[0, 0] = 255
    assert mean_of(raster.chunk(64)).notnull().all()


def test_a_raster_without_observations_cannot_be_fitted():
    with pytest.raises(ValueError, match="no observation"):
        geogmrf.interpolate(cloudy(SMALL).chunk(50) * np.nan)


def test_a_small_raster_gets_the_model_that_it_would_in_memory():
    assert geogmrf.fit(cloudy(SMALL).chunk(30), layers=1) == geogmrf.fit(cloudy(SMALL), layers=1)


def test_a_large_raster_is_fitted_on_a_bounded_number_of_tiles(monkeypatch):
    monkeypatch.setattr("geogmrf.chunked.source.TILE", 128)
    monkeypatch.setattr(fitting, "N_DETAILED", 4)
    patch = cloudy((128, 128)).values

    def fitted(n_tiles, height):
        y, x = np.ogrid[: 128 * n_tiles, : 128 * n_tiles]
        swell = height * np.sin(y / 300, dtype=np.float32) * np.sin(x / 400, dtype=np.float32)
        raster, reads = counting_reads(xr.DataArray(np.tile(patch, (n_tiles, n_tiles)) + swell), 128)
        model = geogmrf.fit(raster, layers=1)
        assert len(reads) == fitting.N_READ
        return [model.scale * level_std(level) for level in model.levels]

    low, high = fitted(16, 1.0), fitted(24, 10.0)
    assert len(low) == len(high) == 5
    assert low[0] == pytest.approx(0.4, rel=0.3) and high[0] == pytest.approx(0.4, rel=0.3)
    assert 0.25 < low[-1] < 1.5 and 2.5 < high[-1] < 15


def test_fitting_reads_on_until_it_finds_the_data(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_ROWS", 1000)
    raster = cloudy(SMALL).drop_vars(["y", "x"]).pad(y=(700, 0), x=(0, 800)).chunk(200)
    model = geogmrf.fit(raster, domain="holes", layers=1)
    assert model.scale * level_std(model.levels[0]) == pytest.approx(0.4, rel=0.3)
