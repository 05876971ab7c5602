"""Zeros under "sqrt", 0 and 1 under "logit", and floored zeros under "log"."""

import numpy as np
import pytest
import xarray as xr
from bounded_cases import matern, rain
from scipy import ndimage

import geogmrf
from geogmrf.samples import with_clouds
from geogmrf.transforms import get_transform


@pytest.fixture(scope="module")
def storm():
    truth, cloudy = rain()
    return truth, cloudy, geogmrf.condition(cloudy, transform="sqrt")


def test_draws_are_dry_as_often_as_the_truth(storm):
    truth, cloudy, posterior = storm
    draws = posterior.sample(16)
    assert (draws == 0).values[:, cloudy.isnull()].mean() == pytest.approx(
        (truth == 0).values[cloudy.isnull()].mean(), abs=0.05
    )
    assert (draws.values[:, cloudy == 0] == 0).all()


def test_there_is_no_drizzle_far_from_rain(storm):
    truth, cloudy, posterior = storm
    is_far = (ndimage.distance_transform_edt(truth == 0) > 6) & cloudy.isnull().values
    assert is_far.sum() > 50
    assert posterior.exceedance(0).values[is_far].mean() < 0.03
    assert posterior.result().filled.values[is_far].mean() < 0.01


def test_a_dry_reading_is_dry_in_every_answer(storm):
    _, cloudy, posterior = storm
    for answer in (*posterior.result().drop_vars("is_observed").values(), posterior.exceedance(0)):
        assert (answer.values[cloudy == 0] == 0).all()


def test_a_fitted_model_gives_the_same_answer_again(storm):
    _, cloudy, posterior = storm
    again = geogmrf.interpolate(cloudy, model=geogmrf.fit(cloudy, transform="sqrt"))
    xr.testing.assert_allclose(again, posterior.result(), rtol=1e-4)


def test_an_added_zero_is_a_bound_and_no_measurement(storm):
    _, cloudy, posterior = storm
    before = posterior.exceedance(0)
    cell = (posterior.result().posterior_std * (abs(before - 0.5) < 0.2)).argmax(...)
    place = float(cloudy.x[cell["x"]]), float(cloudy.y[cell["y"]])
    after, measured = posterior.with_observation(place, 0).exceedance(0), cloudy.copy()
    measured[cell] = 0
    again = geogmrf.condition(measured, model=posterior.model).exceedance(0)
    assert after[cell] == 0
    is_near = np.hypot(cloudy.y - place[1], cloudy.x - place[0]) < 100
    assert abs(after - again).where(is_near).mean() < 0.25 * abs(before - again).where(is_near).mean()


def test_gauges_in_a_table():
    truth = rain()[0].to_dataframe().reset_index().sample(900, random_state=0)
    is_hidden = np.arange(900) >= 300
    posterior = geogmrf.condition(truth.assign(v=truth.v.mask(is_hidden)), "v", transform="sqrt")
    wet, is_wet = posterior.exceedance(0)[is_hidden], truth.v[is_hidden] > 0
    assert wet.mean() == pytest.approx(is_wet.mean(), abs=0.05)
    assert ((wet - is_wet) ** 2).mean() < 0.1


@pytest.mark.parametrize("per_slice", [False, True])
def test_a_dry_hour_in_a_series_stays_dry(per_slice):
    first, second = rain(32, 1)[1], rain(32, 2)[1]
    hours = xr.concat([first, 0 * first, second], "time")
    result = geogmrf.interpolate(hours, transform="sqrt", per_slice=per_slice)
    assert 0 <= result.filled[1].max() < 0.02 * first.mean()


def test_fractions_take_exact_bounds(tmp_path):
    truth = (0.5 + 0.6 * matern(64, 20)).clip(0, 1)
    cloudy = with_clouds(truth, size=4, seed=1)
    posterior, gap = geogmrf.condition(cloudy, transform="logit"), cloudy.isnull().values
    draws = posterior.sample(16).values[:, gap]
    for bound in (0, 1):
        assert (draws == bound).mean() == pytest.approx((truth.values[gap] == bound).mean(), abs=0.05)
    lower, upper = posterior.quantile([0.025, 0.975]).values
    assert 0.92 < ((lower <= truth) & (truth <= upper)).values[gap].mean() < 0.99
    posterior.model.save(tmp_path / "model.json")
    again = geogmrf.interpolate(cloudy, model=geogmrf.load(tmp_path / "model.json"), transform="logit")
    xr.testing.assert_allclose(again, posterior.result(), rtol=1e-4)


def test_the_shifted_logit_goes_there_and_back():
    scale, values = get_transform("logit(0.05)"), np.array([0, 1e-9, 0.3, 1])
    np.testing.assert_allclose(scale.inverse(scale.forward(values)), values, atol=1e-15)
    assert scale.censored_sides(scale.forward(values)).tolist() == [-1, 0, 0, 1]
    assert [scale.threshold(value) for value in (-1, 0, 1)] == [-np.inf, scale.bounds[0], np.inf]


def test_a_model_that_saw_no_bound_refuses_one():
    inner = 1 / (1 + np.exp(matern(24, 10)))
    model = geogmrf.fit(inner, transform="logit")
    assert model.transform == "logit"
    with pytest.raises(ValueError, match="Fit it to data with an exact 0 or 1"):
        geogmrf.interpolate(inner.where(inner > 0.3, 0), model=model)


@pytest.mark.parametrize("floor", [1e-4, 1e-30])
def test_floored_zeros_are_refused_under_log(floor):
    with pytest.raises(ValueError, match="Set them to 0 and use transform='sqrt'"):
        geogmrf.interpolate(with_clouds(matern(32, 15).clip(floor)), transform="log")


def test_a_detection_limit_is_no_floor():
    truth = np.exp(matern(32, 15))
    limit = float(truth.quantile(0.3))
    result = geogmrf.interpolate(with_clouds(truth.where(truth > limit, limit / 2)), transform="log")
    assert limit / 4 < result.filled.min() and result.filled.max() < 2 * truth.max()
