"""Stacks as users fill them: jointly, with empty dates, helpers and questions that reach across dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dense_raster import kriged
from fields import smooth
from raster_models import dense_factor, raster_model

import geogmrf
from geogmrf.geometry.grid import Grid
from geogmrf.kernels.device import CPU
from geogmrf.model.observations import Observations
from geogmrf.samples import cloud_mask, with_clouds
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.lags import Axis
from geogmrf.stacks.posterior import joint_posterior
from geogmrf.stacks.prior import with_free_trend
from geogmrf.stacks.shared_prior import shared_prior

ROUGH = 0.1


def series(n=6, shape=(24, 32), memory=0.95):
    """The truth, whose pattern changes slowly, and what moving clouds leave of it."""
    fields = [smooth(shape, 0) - 10]
    for day in range(1, n):
        fields.append(memory * fields[-1] + (1 - memory**2) ** 0.5 * (smooth(shape, day) - 10))
    truth = (xr.concat(fields, "time") + 10).assign_coords(time=pd.date_range("2020-01-29", periods=n))
    return truth, truth.where(~np.stack([cloud_mask(shape, 0.35, 6, day) for day in range(n)]))


def rmse(estimate, truth, where):
    return float(((estimate - truth).where(where) ** 2).mean() ** 0.5)


@pytest.fixture(scope="module")
def filled():
    truth, observed = series()
    posterior = geogmrf.condition(observed, std_error=ROUGH)
    return truth, observed, posterior, posterior.result()


@pytest.mark.parametrize("gaps", ["moving", "with an empty date"])
def test_the_joint_posterior_is_that_of_dense_algebra(gaps):
    shape, model = (14, 17), raster_model(noise_std=0.05)
    values = series(4, shape)[1].values.reshape(4, -1) - 10
    if gaps == "with an empty date":
        values[2] = np.nan
    stack = Stack(Grid(shape), [*map(Observations, values)], [Axis(np.array([0.0, 1, 3, 4]), True)], (1, 4))
    posterior = joint_posterior(model, stack)

    # The covariance is the sum over levels of Σ_k ⊗ C_k, where C_k is what a level adds to one slice.
    one = with_free_trend(shared_prior(model, stack, CPU))
    factor = dense_factor(one)[one.cells]
    levels = np.split(factor, [level.start for level in one.levels[1:]], axis=1)
    roots = [np.linalg.inv(root.toarray()) for root in stack.roots(model.scale)]
    root = np.hstack([np.kron(between, within) for between, within in zip(roots, levels, strict=True)])
    if gaps == "with an empty date":
        # There, the trend plus the coarsest level's mean follows the other dates as the trend alone would.
        parts = [0 * levels[0], levels[1].mean(axis=0) + 0 * levels[1], 0 * levels[2]]
        means = np.hstack([np.kron(between, within) for between, within in zip(roots, parts, strict=True)])
        row = stack.roots(model.scale)[-1].toarray()[2]
        root.reshape(4, -1, root.shape[1])[2] -= np.tensordot(
            row / row[2], means.reshape(4, -1, root.shape[1]), 1
        )
    seen, noise = ~np.isnan(values.ravel()), model.noise_std * stack.scales.repeat(values.shape[1])
    mean, covariance = kriged(root, root[seen], values.ravel()[seen], np.diag(noise[seen]))

    std = np.sqrt(covariance.diagonal())
    assert np.sqrt(np.mean(((posterior.mean - mean) / std) ** 2)) < 0.01
    ratios = (posterior.std(0.03) / std)[~seen]
    assert np.median(abs(ratios - 1)) < 0.035 and abs(ratios.mean() - 1) < 0.015
    weights = np.random.default_rng(0).random((mean.size, 2))
    np.testing.assert_allclose(
        weights.T @ posterior.covariance(weights), weights.T @ covariance @ weights, rtol=5e-3
    )


def test_dates_inform_each_other(filled):
    truth, observed, _, result = filled
    apart, gap = geogmrf.interpolate(observed, per_slice=True, std=False), observed.isnull()
    assert rmse(result.filled, truth, gap) < 0.7 * rmse(apart.filled, truth, gap)
    assert 0.88 < (abs(result.filled - truth) < 1.96 * result.predictive_std).where(gap).mean() < 0.995


def test_a_new_date_is_filled_and_is_less_certain_further_off(filled):
    truth, observed, posterior, _ = filled
    later = pd.DatetimeIndex(["2020-02-04", "2020-02-20"])
    dates = observed.indexes["time"].append(later)
    sparser = observed.drop_isel(time=2).reindex(time=dates)
    result = geogmrf.interpolate(sparser, model=posterior.model, std_error=ROUGH)
    assert not result.is_observed[2].any() and result.filled.notnull().all()
    assert rmse(result.filled[2], truth[2], True) < 0.5 * truth[2].std()
    between, next_day, far = result.posterior_std.mean(["y", "x"]).values[[2, 6, 7]]
    assert result.posterior_std[1].mean() < min(between, next_day) and max(between, next_day) < far


def test_a_basin_that_is_empty_on_one_date_is_filled(filled):
    truth, observed, posterior, _ = filled
    domain, is_east = truth.x != truth.x[20], truth.x > truth.x[20]
    gap = is_east & (truth.time == truth.time[3])
    result = geogmrf.interpolate(
        observed.where(~gap), domain=domain.broadcast_like(truth[0]), model=posterior.model, std=False
    )
    assert result.filled.where(gap, 0).notnull().all()
    assert rmse(result.filled, truth, gap) < 0.5 * truth.std()


def test_a_mean_over_a_period_has_the_spread_of_the_draws(filled):
    _, _, posterior, result = filled
    february = posterior.sel(time="2020-02")
    table = february.regional_mean(over="time")
    means = february.sample(96).mean(["time", "y", "x"])
    assert len(table) == 1 and table.area.item() == pytest.approx(24 * 32 * 900)
    assert table.posterior_mean.item() == pytest.approx(result.posterior_mean[3:].mean().item())
    assert table.posterior_std.item() == pytest.approx(means.std().item(), rel=0.25)
    total = february.regional_total(over="time").posterior_mean.item()
    assert total == pytest.approx(february.regional_total().posterior_mean.sum())


def test_many_sums_come_from_draws_that_agree_with_the_exact_ones(filled, monkeypatch):
    exact = filled[2].regional_mean()
    monkeypatch.setattr("geogmrf.interface.posterior.MAX_EXACT_SUMS", 2)
    drawn = filled[2].regional_mean()
    assert list(drawn.index.names) == ["time", "region"] and not drawn.equals(exact)
    np.testing.assert_allclose(drawn.posterior_mean, exact.posterior_mean)
    np.testing.assert_allclose(drawn.posterior_std, exact.posterior_std, rtol=0.2)


def test_what_if_and_correlation_reach_other_dates(filled):
    _, observed, posterior, result = filled
    stds = observed[:2].isnull().all("time") * result.posterior_std[0]
    cell = {dim: int(index) for dim, index in stds.argmax(...).items()}
    place, at = (observed.x[cell["x"]].item(), observed.y[cell["y"]].item()), {"time": "2020-01-29"}
    correlation = posterior.correlation(place, at=at).isel(cell)
    assert correlation[0] == 1 and correlation[1] > 0.2
    value = result.posterior_mean.isel(cell)[0].item() + 1
    after = posterior.with_observation(place, value, 0, at=at).result()
    change = (after.drop_vars("is_observed") - result).isel(cell)
    assert change.posterior_mean[0] == pytest.approx(1) and change.posterior_mean[1] > 0.1
    assert change.posterior_std[1] < 0
    with pytest.raises(ValueError, match="Name one slice"):
        posterior.correlation(place)


def test_selected_slices_keep_the_joint_answer_and_draws(filled):
    _, _, posterior, result = filled
    xr.testing.assert_equal(posterior.isel(time=[4, 1]).result(), result.isel(time=[4, 1]))
    xr.testing.assert_equal(posterior.isel(time=2).sample(2), posterior.sample(2).isel(time=2))
    xr.testing.assert_allclose(pickle.loads(pickle.dumps(posterior)).sample(1), posterior.sample(1))


def test_a_result_reopens_as_the_joint_posterior_and_a_part_of_it_does_not(filled):
    _, _, posterior, result = filled
    xr.testing.assert_allclose(geogmrf.posterior_of(result.copy()).sample(1), posterior.sample(1), atol=1e-3)
    for slices in (0, [0, 0, 2, 5, 5, 5]):
        assert geogmrf.posterior_of(result.isel(time=slices)) is None
    assert (
        geogmrf.posterior_of(result.assign_coords(time=pd.date_range("2020", periods=6, freq="MS"))) is None
    )


def test_a_covariate_with_gaps_helps_where_it_has_values():
    truth = smooth((40, 48))
    observed = with_clouds(truth, 0.4, 14, 1)
    helper = with_clouds(500 - 30 * (truth + 0.15 * smooth((40, 48), 5)), 0.4, 14, 2).rename("other")
    alone = geogmrf.interpolate(observed, std_error=ROUGH)
    posterior = geogmrf.condition(observed, covariates=helper, std_error=ROUGH)
    result, gap = posterior.result(), observed.isnull()
    helped, unhelped = gap & helper.notnull(), gap & helper.isnull()
    assert rmse(result.filled, truth, helped) < 0.5 * rmse(alone.filled, truth, helped)
    assert rmse(result.posterior_std, 0, unhelped) > 1.5 * rmse(result.posterior_std, 0, helped)
    assert 0.88 < (abs(result.filled - truth) < 1.96 * result.predictive_std).where(gap).mean() < 0.99
    assert posterior.coefficients.empty


def test_covariates_with_and_without_gaps_go_together():
    truth, observed = series(3)
    slope = xr.DataArray(
        np.random.default_rng(99).normal(size=truth.shape[1:]), truth[0].drop_vars("time").coords
    )
    covariates = {"other": with_clouds(truth[0].drop_vars("time"), 0.2, 5, 9), "slope": slope}
    for per_slice in (False, True):
        posterior = geogmrf.condition(
            observed + 0.05 * slope, covariates=covariates, noise_std=0.001, per_slice=per_slice
        )
        table = posterior.coefficients
        assert table.index.get_level_values("covariate").tolist() == ["slope"] * 3
        assert (abs(table.posterior_mean - 0.05) < 3 * table.posterior_std).all()
        assert (table.posterior_std < 0.005).all()


def test_a_helper_counts_beside_a_strong_covariate_that_lies_far_from_zero():
    field = smooth()
    relief = field.copy(data=1000 + np.random.default_rng(99).normal(size=field.shape))
    observed, helper = with_clouds(field + 2 * relief, 0.4, 10, 1), with_clouds(field, 0.1, 5, 2)
    posterior = geogmrf.condition(observed, covariates={"relief": relief, "other": helper})
    alone, where = (
        geogmrf.interpolate(observed, covariates=relief, std=False),
        observed.isnull() & helper.notnull(),
    )
    errors = [rmse(one.filled, field + 2 * relief, where) for one in (posterior.result(std=False), alone)]
    assert errors[0] < 0.4 * errors[1]
    assert posterior.coefficients.posterior_mean.item() == pytest.approx(2, abs=0.01)


def test_added_measurements_keep_each_slices_coefficients_and_have_their_own_noise():
    truth, observed = series(3)
    relief = truth[0].drop_vars("time").copy(data=np.random.default_rng(99).normal(size=truth.shape[1:]))
    observed = observed + truth.time.copy(data=[1, 2, 3]) * relief
    observed[0, :8, :8] = np.nan
    posterior = geogmrf.condition(observed, covariates=relief, per_slice=True, std_error=ROUGH)
    once = posterior.with_observation((0, 0), 10, 0.1, at={"time": "2020-01-29"})
    np.testing.assert_allclose(once.coefficients.posterior_mean, [1, 2, 3], atol=0.05)
    twice = once.isel(time=0).with_observation((0, 0), 10, 0.1)
    std = twice.result().posterior_std[0, 0].item()
    assert twice.sample(256).isel(y=0, x=0).std().item() == pytest.approx(std, rel=0.15)


def test_each_date_has_its_own_coefficients():
    truth, observed = series()
    relief = truth[0].drop_vars("time").copy(data=np.random.default_rng(99).normal(size=truth.shape[1:]))
    rates = truth.time.copy(data=[0.5, 0.9, 0.2, 0.6, 0.4, 0.7])
    truth, observed = truth + rates * relief, (observed + rates * relief).where(truth.time != truth.time[3])
    posterior = geogmrf.condition(observed, covariates={"relief": relief}, std_error=ROUGH)
    table, result, is_seen = posterior.coefficients, posterior.result(), observed.notnull().any(["y", "x"])
    np.testing.assert_allclose(table.posterior_mean[is_seen.values], rates[is_seen], atol=0.02)
    assert table.posterior_std.iloc[3] == pytest.approx(rates[is_seen].std(ddof=1).item(), rel=0.3)
    gap = observed.isnull() & is_seen
    assert rmse(result.filled, truth, gap) < 0.07
    assert 0.88 < (abs(result.filled - truth) < 1.96 * result.predictive_std).where(gap).mean() < 0.995
    slopes = xr.cov(posterior.sample(64).isel(time=3), relief, ["y", "x"]) / relief.var()
    assert slopes.std().item() == pytest.approx(table.posterior_std.iloc[3], rel=0.3)


def test_cross_validation_hides_whole_dates(filled):
    _, observed, posterior, _ = filled
    scores = geogmrf.cross_validate(observed, hide="time", folds=2, model=posterior.model, std_error=ROUGH)
    counts = scores.predictions.groupby(["fold", "slice"]).size().droplevel("fold")
    assert counts.index.nunique() == 2 and (counts == observed.count(["y", "x"]).values[counts.index]).all()
    assert scores.rmse < 0.5 * observed.std() and 0.85 < scores.coverage < 0.99
    with pytest.raises(ValueError, match="one of \\['time'\\]"):
        geogmrf.cross_validate(observed, hide="date")


def test_labels_select_as_in_xarray_or_are_refused_by_name(filled):
    _, observed, posterior, result = filled
    xr.testing.assert_equal(
        posterior.sel(time="2020-01-30T02", method="nearest").result(), result.isel(time=1)
    )
    with pytest.raises(ValueError, match="no label 2. Its labels run from 2020-01-29"):
        posterior.correlation((0, 0), at={"time": 2})
    with pytest.raises(TypeError, match="names the dimension"):
        posterior.correlation((0, 0), at="2020-01-30")
    as_text = observed.assign_coords(time=observed.time.dt.strftime("%Y-%m-%d"))
    again = geogmrf.interpolate(as_text, model=posterior.model, std=False)
    np.testing.assert_array_equal(again.filled, result.filled)


def test_an_outage_is_filled_with_its_stations_own_offset():
    rng, truth = np.random.default_rng(0), series(15)[0].stack(station=["y", "x"])
    truth = truth.isel(station=rng.choice(truth.station.size, 40, replace=False)).reset_index("station")
    truth = truth + 5 * rng.normal(size=40)
    observed = truth.where(rng.random(truth.shape) > 0.2)
    assert rmse(geogmrf.interpolate(observed, std=False).filled, truth, observed.isnull()) < 5 / 4


def test_a_series_at_one_station_is_filled_in_time():
    days = xr.DataArray(np.arange(15.0), {"time": pd.date_range("2020", periods=15)})
    truth = (
        np.sin(days / 3).expand_dims("station", 1).assign_coords(x=("station", [0.0]), y=("station", [0.0]))
    )
    result = geogmrf.interpolate(truth.where(days % 4 != 2), std_error=ROUGH)
    assert (
        abs(result.filled - truth).max() < 0.4
        and (abs(result.filled - truth) <= 3 * result.predictive_std).all()
    )


def test_a_stack_beyond_memory_is_refused_with_the_way_out(filled, monkeypatch):
    posterior = geogmrf.condition(filled[1], model=filled[2].model)
    monkeypatch.setattr("geogmrf.io.memory.available_bytes", lambda: 10**5)
    with pytest.raises(ValueError, match="per_slice=True"):
        posterior.result()
