"""Covariates with gaps help a chunked raster as they help one in memory."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from chunked_cases import MODEL, both, cloudy, field, series, small_tiles  # noqa: F401
from fields import plain_model

import geogmrf
from geogmrf.chunked import boxes, survey
from geogmrf.samples import cloud_mask

SHAPE = 40, 130
TRUTH, DATA = field(SHAPE), cloudy(SHAPE)
OTHER = (500 - 30 * (TRUTH + 0.3 * field(SHAPE, 3))).where(~cloud_mask(SHAPE, 0.35, 20, 5)).rename("other")


@pytest.fixture(autouse=True)
def small_boxes(monkeypatch):
    monkeypatch.setattr(boxes, "MAX_CELLS", 2 * 40 * 100)


def rms(array):
    return float((array**2).mean()) ** 0.5


def apart(result, expected):
    return rms(((result.filled - expected.filled) / expected.posterior_std).where(~expected.is_observed))


def test_a_single_raster_gains_where_the_covariate_has_values_and_its_intervals_hold():
    result, expected = both(DATA, covariates=OTHER, model=None, std=True, std_error=0.15)
    gap, error = DATA.isnull(), result.filled - TRUTH
    helped, alone = gap & OTHER.notnull(), geogmrf.interpolate(DATA, std=False).filled - TRUTH
    assert apart(result, expected) < 0.06
    assert rms(error.where(helped)) < 0.5 * rms(alone.where(helped))
    assert rms(result.posterior_std.where(gap & ~helped)) > 1.5 * rms(result.posterior_std.where(helped))
    assert float((result.posterior_std / expected.posterior_std).where(gap).mean()) == pytest.approx(1, 0.07)
    assert 0.92 < (abs(error) < 1.96 * result.predictive_std).where(gap).mean() < 0.985
    assert result.attrs["geogmrf_covariates_with_gaps"] == "other" and "covariates" not in result.attrs


@pytest.mark.parametrize(("most", "limit"), [(2**24, 0.06), (2 * 40 * 64, 0.25)])
def test_beside_a_complete_covariate_known_noise_a_domain_and_a_transform(monkeypatch, most, limit):
    monkeypatch.setattr(survey, "MAX_SAMPLE", most)
    domain = TRUTH.x < 3600
    relief = (1000 + 5 * field(SHAPE, 7)).where(domain)
    result, expected = both(
        np.exp((DATA + relief - 1050) / 10),
        model=replace(MODEL, transform="log", scale=0.1, offset=1.0),
        covariates={"other": OTHER, "relief": relief},
        domain=domain & TRUTH.notnull(),
        noise_std=0.002,
        std_error=0.3,
    )
    xr.testing.assert_equal(result.filled.isnull(), expected.filled.isnull())
    assert apart(result, expected) < limit and result.attrs["covariates"] == "relief"


@pytest.mark.parametrize(("is_one_map", "per_slice"), [(False, False), (True, False), (False, True)])
def test_a_stack_has_a_helper_for_each_date_or_one_for_all(monkeypatch, is_one_map, per_slice):
    monkeypatch.setattr(boxes, "MAX_CELLS", 3 * 24 * 60)
    truth, stack = series(3, (24, 80), 0.7)
    other = (3 * truth + 0.7 * field((24, 80), 8)).where(stack.notnull().values[::-1, ::-1])
    other[0] = np.nan
    keywords = {"covariates": other[1].drop_vars("time") if is_one_map else other, "per_slice": per_slice}
    result, expected = both(stack, std_error=0.3, **keywords)
    alone = geogmrf.interpolate(stack, model=MODEL, std=False, per_slice=per_slice)
    assert apart(result, expected) < 0.06 < 0.25 < apart(alone, expected)


def test_draws_are_as_wide_as_the_std_in_memory():
    draws = geogmrf.simulate(DATA.chunk(50), n=12, model=MODEL, covariates=OTHER).compute()
    std = geogmrf.interpolate(DATA, model=MODEL, covariates=OTHER, std_error=0.2).posterior_std
    assert rms((draws.std("draw", ddof=1) / std).where(DATA.isnull())) == pytest.approx(1, abs=0.12)


def test_values_at_a_bound_are_helped_too(monkeypatch):
    monkeypatch.setattr(boxes, "MAX_CELLS", 2 * 24 * 129)
    truth = np.maximum(TRUTH - TRUTH.quantile(0.2).item(), 0) ** 2
    rain = truth.where(DATA.notnull())[:24].chunk(50)
    model = replace(MODEL, transform="sqrt", offset=1.0)
    helped, alone = (
        geogmrf.interpolate(rain, model=model, covariates=each, std_error=0.5).filled.compute() - truth
        for each in (OTHER[:24], None)
    )
    assert rms(helped.where(OTHER.notnull())) < 0.7 * rms(alone.where(OTHER.notnull()))


def test_a_small_raster_has_the_answer_in_memory():
    part = {"x": slice(40)}
    result, expected = both(DATA[part], covariates=OTHER[part], std=True, std_error=0.3)
    xr.testing.assert_allclose(result, expected)


def test_a_covariate_that_tells_nothing_changes_nothing():
    plain = geogmrf.interpolate(DATA.chunk(50), model=MODEL, std=False).compute()
    for useless in (cloudy(SHAPE, 4), 0 * OTHER):
        result = geogmrf.interpolate(DATA.chunk(50), model=MODEL, covariates=useless, std=False)
        xr.testing.assert_equal(result.compute(), plain)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"covariates": OTHER * np.nan}, "'other' has no value"),
        ({"covariates": OTHER.where(OTHER.x > 0, -9999)}, "'other' holds -9999"),
        ({"covariates": OTHER.where(OTHER.x > 0, np.inf)}, "'other' has .* infinite"),
        ({"covariates": OTHER, "model": plain_model()}, "have gaps.* or load the raster"),
    ],
)
def test_what_cannot_help_is_refused_by_name(keywords, message):
    with pytest.raises(ValueError, match=message):
        geogmrf.interpolate(DATA.chunk(50), **{"model": MODEL} | keywords)
