"""Chunked stacks are joint: in one task, in windows of time, and in tiles."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from chunked_cases import (
    MODEL,
    assert_same_means,
    both,
    cloudy,
    counting_reads,
    field,
    refusing_to_compute,
    rough_model,
    series,
    small_tiles,  # noqa: F401
)
from fields import plain_model

import geogmrf
from geogmrf.chunked import boxes, joint_tile, survey
from geogmrf.model.description import level_std
from geogmrf.reopening import posterior_of

WIDE, SMALL = (36, 130), (12, 14)


@pytest.fixture
def solves(monkeypatch):
    """The number of values in each solve of a box. One holds 3 slices of 48 cells and a halo."""
    sizes = []

    def counted(*arguments, solve=joint_tile.coupled_posterior, **keywords):
        sizes.append((found := solve(*arguments, **keywords)).mean.size)
        return found

    monkeypatch.setattr(joint_tile, "coupled_posterior", counted)
    monkeypatch.setattr(boxes, "MAX_CELLS", 3 * 36 * 100)
    return sizes


@pytest.fixture
def short_windows(solves, monkeypatch):
    monkeypatch.setattr(boxes, "MAX_CELLS", 16 * 12 * 14)
    monkeypatch.setattr(boxes, "LEAST_SLICES", 16)


def errors_in_stds(result, expected):
    error = (result["posterior_mean"] - expected["posterior_mean"]) / expected["posterior_std"]
    return error.where(~expected["is_observed"])


def rms(array):
    return float((array**2).mean()) ** 0.5


def test_a_small_stack_is_one_lazy_task_with_the_answer_in_memory():
    stack = series(4, SMALL)[1].transpose("x", "time", "y")[:, :, ::-1]
    stack[:, 2] = np.nan
    keywords = {"model": MODEL, "noise_std": stack.isel(time=0, drop=True).fillna(10) / 100}
    with refusing_to_compute():
        result = geogmrf.interpolate(stack.chunk(5), std_error=0.2, **keywords)
        draws = geogmrf.simulate(stack.chunk(5), n=2, **keywords)
    xr.testing.assert_allclose(result.compute(), geogmrf.interpolate(stack, std_error=0.2, **keywords))
    xr.testing.assert_allclose(draws.compute(), geogmrf.simulate(stack, n=2, **keywords))
    assert result.attrs["geogmrf_slices_together"] == 4
    apart = geogmrf.interpolate(stack.chunk(5), per_slice=True, std=False, **keywords)
    assert "geogmrf_slices_together" not in apart.attrs and apart.filled.isel(time=2).isnull().all()


def test_tiles_have_the_mean_and_the_std_in_memory_whatever_the_chunks(solves):
    stack = series(3, WIDE)[1]
    stack[1, :, 20:110] = np.nan
    result, expected = both(stack, model=rough_model(), std=True, std_error=0.15)
    assert len(solves) == 3 and max(solves) <= boxes.MAX_CELLS
    error = errors_in_stds(result, expected)
    # The middle tile sees no cell of the second date, only block means.
    assert rms(error[[0, 2]]) < 0.02 and rms(error[1]) < 0.35
    steps = (result.posterior_mean - expected.posterior_mean).diff("x") / expected.posterior_std
    assert abs(steps.where(stack.isnull())).max() < 0.15
    xr.testing.assert_equal(result.filled.where(stack.notnull()), stack)
    ratio = (result.posterior_std / expected.posterior_std).where(stack.isnull())
    np.testing.assert_allclose(ratio.mean(["y", "x"]), 1, atol=0.1)
    assert posterior_of(result).n_together == 3 and posterior_of(result.isel(time=[0, 1])) is None

    def mean_of(chunks):
        return geogmrf.interpolate(stack.chunk(chunks), model=rough_model(), std=False).posterior_mean

    xr.testing.assert_equal(mean_of({"time": 1, "y": 7}).compute(), result.posterior_mean)


def test_a_large_stack_is_read_once_and_solved_only_where_it_is_asked(solves):
    lazy, reads = counting_reads(series(3, WIDE)[1], {"time": 1, "x": 64})
    result = geogmrf.interpolate(lazy, model=MODEL, std=False)
    assert len(reads) == lazy.data.npartitions and not solves
    assert result.filled.isel(x=slice(128, None)).notnull().all() and len(solves) == 1


def test_draws_join_up_across_tiles(solves):
    stack = series(3, WIDE)[1]
    stack[:, 8:28, 10:120] = np.nan
    draws = geogmrf.simulate(stack.chunk(50), n=16, model=MODEL).compute().isel(y=slice(14, 22))
    steps = draws.diff("x").var("draw").mean(["time", "y"])
    borders, middles = [42, 43, 44, 86, 87, 88], [24, 25, 64, 65, 104, 105]
    # Tiles with noise of their own would have half the variance where they are blended.
    assert float(steps[borders].mean() / steps[middles].mean()) == pytest.approx(1, abs=0.15)


def test_windows_fill_a_long_run_of_empty_dates_in_any_order(solves, short_windows):
    stack = series(40, SMALL, 0.2)[1]
    stack[10:28] = np.nan
    result, expected = both(stack[np.random.default_rng(0).permutation(40)], std=True, std_error=0.15)
    assert len(solves) == 4 and max(solves) <= boxes.MAX_CELLS
    assert result.filled.notnull().all() and rms(errors_in_stds(result, expected)) < 0.15
    ratio = (result.posterior_std / expected.posterior_std).where(~result.is_observed)
    assert float(ratio.mean()) == pytest.approx(1, abs=0.1)


def test_draws_under_a_lasting_gap_are_coherent_across_windows(short_windows):
    stack = series(40, SMALL, 0.1)[1]
    stack[:, 3:9, 4:10] = np.nan
    chunked, loaded = (
        geogmrf.simulate(each, n=32, model=MODEL).isel(y=slice(4, 8), x=slice(5, 9)).compute()
        for each in (stack.chunk(7), stack)
    )
    for summary in (lambda draws: draws.mean("time"), lambda draws: draws.diff("time")):
        spreads = [rms(summary(draws).std("draw")) for draws in (chunked, loaded)]
        assert spreads[0] == pytest.approx(spreads[1], rel=0.2)


def test_a_domain_a_transform_and_covariates_whose_effect_changes(solves):
    slope, domain = field(WIDE, 7), xr.ones_like(field(WIDE), bool)
    domain[:, 60:63] = domain[:, 120] = False
    stack = np.exp((series(3, WIDE)[1] + (slope - 10) * xr.DataArray([1, 0, -1], dims="time")) / 10)
    stack[..., 121:] = stack[1, :, :60] = np.nan
    model = replace(MODEL, transform="log", scale=0.1, offset=1.0)
    result, expected = both(stack, model=model, covariates=slope, domain=domain, std_error=0.3)
    xr.testing.assert_equal(result.filled.isnull(), expected.filled.isnull())
    assert result.filled[..., :60].notnull().all() and result.filled[..., 120:].isnull().all()
    assert rms(errors_in_stds(result, expected)) < 0.25


def test_a_global_stack_is_blended_across_the_date_line(solves):
    stack = series(3, (30, 128))[1].rename(y="lat", x="lon")
    stack = stack.assign_coords(lat=np.linspace(-40, 40, 30), lon=np.arange(128) * 360 / 128)
    stack[1, :, :10] = stack[1, :, -10:] = np.nan
    error = errors_in_stds(*both(stack, std_error=0.2))
    assert rms(error) < 0.08 and abs(error[1, :, 0] - error[1, :, -1]).max() < 0.1


def test_unrelated_slices_are_filled_apart_each_with_its_own_scale(solves):
    stack = xr.concat([cloudy((70, 100)), 5 * cloudy((70, 100), 1)], "band")
    result, expected = both(stack, std=True, std_error=0.2)
    assert_same_means(result, expected)
    stds = result.posterior_std.where(stack.isnull()).median(["y", "x"])
    assert not solves and float(stds[1] / stds[0]) == pytest.approx(5, rel=0.3)


def test_the_model_is_that_in_memory_or_near_it_from_a_sample(solves, monkeypatch):
    truth, stack = series(3, (100, 170))
    expected = geogmrf.fit(stack)
    assert geogmrf.fit(stack.chunk(50)) == expected
    monkeypatch.setattr(survey, "MAX_SAMPLE", 3 * 100 * 100)
    model = geogmrf.fit(stack.chunk(50))
    stds = [each.scale * level_std(each.levels[0]) for each in (model, expected)]
    assert stds[0] == pytest.approx(stds[1], rel=0.2)
    monkeypatch.setattr(boxes, "MAX_CELLS", 3 * 130 * 130)
    joint, apart = (
        geogmrf.interpolate(stack.chunk(50), model=model, std=False, per_slice=each) for each in (False, True)
    )
    assert rms(joint.filled.compute() - truth) < 0.7 * rms(apart.filled.compute() - truth)


def test_what_tiles_cannot_do_is_refused_with_the_way_out(solves):
    stack = series(3, WIDE)[1].chunk(50)
    for keywords in ({"model": plain_model()}, {"method": "elbo"}):
        with pytest.raises(ValueError, match="load the stack into memory, or pass per_slice=True"):
            geogmrf.interpolate(stack, **keywords)
    for bad, message in ((stack.fillna(-9999), "undeclared nodata"), (stack * np.nan, "no observation")):
        with pytest.raises(ValueError, match=message):
            geogmrf.interpolate(bad, model=MODEL)


def test_windows_hold_all_bands_of_their_dates(short_windows):
    truth, red = series(20, SMALL)
    truth = xr.concat([truth, 3 * truth + field(SMALL, 9) / 4], "band").assign_coords(band=["red", "green"])
    stack = truth.where(np.array([red.notnull(), red.notnull()[::-1]]))
    result, expected = both(stack, {"band": 1, "time": 3}, std_error=0.3)
    assert rms(result.filled - truth) == pytest.approx(rms(expected.filled - truth), rel=0.05)


def test_a_sampled_stack_of_unrelated_slices_fills_a_basin_that_one_lacks(solves, monkeypatch):
    stack, domain = xr.concat([cloudy((60, 100), seed) for seed in (0, 1)], "band"), field((60, 100)) < np.inf
    domain[:, 80:83] = False
    monkeypatch.setattr(survey, "MAX_SAMPLE", 2 * 50 * 50)
    keywords = {"model": MODEL, "domain": domain, "std": False}
    assert geogmrf.interpolate(stack.chunk(50), **keywords).filled[..., 83:].notnull().all() and not solves
    stack[1, :, 80:] = np.nan
    assert geogmrf.interpolate(stack.chunk(50), **keywords).filled[..., 83:].notnull().all()
