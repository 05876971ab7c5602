"""Counts and values at a bound in tiles, against the same in memory."""

import numpy as np
import pytest
import xarray as xr
from bounded_cases import cases, matern, rain

import geogmrf
from geogmrf.chunked import boxes, source
from geogmrf.samples import with_clouds


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(source, "TILE", 64)


def assert_alike(lazy, expected):
    assert lazy.filled.chunks and lazy.filled.attrs == expected.filled.attrs
    result, std = lazy.compute(), expected.posterior_std
    xr.testing.assert_equal(result.is_observed, expected.is_observed)
    xr.testing.assert_allclose(*(one.filled.where(one.is_observed) for one in (result, expected)))
    assert np.sqrt(((result.posterior_mean - expected.posterior_mean) ** 2).mean() / (std**2).mean()) < 0.1
    for name in ("posterior_std", "predictive_std"):
        ratio = (result[name] / expected[name]).where(std > 0.1 * std.max())
        assert ratio.median() == pytest.approx(1, abs=0.05)
    return result


def test_rain():
    truth, cloudy = rain(100)
    lazy = geogmrf.interpolate(cloudy.chunk(40), transform="sqrt")
    model = geogmrf.fit(cloudy.chunk(40), transform="sqrt")
    result = assert_alike(lazy, geogmrf.interpolate(cloudy, model=model))
    assert (result.posterior_mean.values[cloudy == 0] == 0).all()
    draws, gap = geogmrf.simulate(cloudy.chunk(40), model=model, n=8).values, cloudy.isnull().values
    assert (draws[:, cloudy == 0] == 0).all()
    assert (draws[:, gap] == 0).mean() == pytest.approx((truth.values[gap] == 0).mean(), abs=0.05)


def test_counts():
    data = cases(100)
    data["people"][:2], data["cases"][:2] = 0, 0
    lazy = geogmrf.interpolate(data.chunk(50), "cases", exposure="people")
    result = assert_alike(lazy, geogmrf.interpolate(data, "cases", exposure="people"))
    assert 0.92 < (abs(result.posterior_mean - data.rate) < 2 * result.posterior_std).mean() < 0.98


def test_fractions_find_their_shift():
    cloudy = with_clouds((0.5 + 0.6 * matern(48, 20)).clip(0, 1))
    lazy = geogmrf.interpolate(cloudy.chunk(20), transform="logit", std=False)
    assert lazy.attrs["geogmrf_transform"] == geogmrf.fit(cloudy, transform="logit").transform != "logit"
    assert lazy.posterior_mean.min() == 0 and lazy.posterior_mean.max() == 1


@pytest.mark.parametrize("most_cells", [10**6, 0], ids=["one task", "boxes"])
def test_a_series_of_counts(monkeypatch, most_cells):
    monkeypatch.setattr(boxes, "MAX_CELLS", most_cells or 2000)
    rate = cases(32).rate
    people = 0 * rate + 3000
    counts = xr.DataArray(
        np.random.default_rng(0).poisson(rate * people, (3, 32, 32)), rate.coords, ("time", "y", "x")
    )
    result = geogmrf.interpolate(counts.chunk(time=1), exposure=people).compute()
    assert (result.posterior_mean - rate).std() < 0.6 * (counts / people - rate).std()
    assert 0.9 < (abs(result.posterior_mean - rate) < 2 * result.posterior_std).mean() < 0.995


def test_bad_values_are_refused_when_they_are_read():
    cloudy = rain(80)[1]
    model = geogmrf.fit(cloudy, transform="sqrt")
    lazy = geogmrf.interpolate(cloudy.fillna(9999).chunk(40), model=model)
    with pytest.raises(ValueError, match="9999"):
        lazy.compute()
    with pytest.raises(ValueError, match="Set them to 0"):
        geogmrf.interpolate(cloudy.clip(1e-12).chunk(40), transform="log")
    with pytest.raises(ValueError, match="not whole"):
        geogmrf.interpolate(cloudy.chunk(40), exposure=2)


def test_a_tile_with_next_to_no_events_settles():
    rate = 0.5 * np.exp(0.3 * matern(128, 20) - 8 * (matern(128, 20).x > 1000))[:40]
    counts = rate.copy(data=np.random.default_rng(0).poisson(rate))
    result = geogmrf.interpolate(counts.chunk(64), exposure=1, std_error=0.1).compute()
    assert 0.1 < result.posterior_mean[:, 70:].sum() < 4
    # The empty tile must not make the fit take the rate for noise.
    assert np.log(result.posterior_mean / rate)[:, :25].diff("x").std() < 0.25


def test_a_zero_that_looks_wrong_is_not_dry():
    wet = with_clouds((10 + matern(48, 30)) ** 2, size=2)
    wet[20:25, 20:25] = wet[20:25, 20:25].fillna(100)
    model, wet[22, 22] = geogmrf.fit(wet, transform="sqrt"), 0
    result = geogmrf.interpolate(wet.chunk(24), model=model).compute()
    assert result.filled[22, 22] == 0 and result.posterior_mean[22, 22] == pytest.approx(100, 0.4)
