"""What a stack learns of how its slices go together, also from awkward data."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import smooth

import geogmrf
from geogmrf.geometry.grid import Grid
from geogmrf.model.observations import Observations
from geogmrf.samples import cloud_mask
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.lags import Axis

SHAPE = 24, 32


def fields(n, memory=0.95, shape=SHAPE, seed=0):
    values = [smooth(shape, seed).values - 10]
    for day in range(1, n):
        values.append(memory * values[-1] + (1 - memory**2) ** 0.5 * (smooth(shape, seed + day).values - 10))
    return np.stack(values) + 10


def clouded(truth, seed=0):
    gaps = [cloud_mask(truth.shape[1:], 0.35, 6, seed + day) for day in range(len(truth))]
    return np.where(gaps, np.nan, truth)


def dated(values, days=None):
    days = np.arange(len(values)) if days is None else days
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return xr.DataArray(values, {"time": dates}, ("time", "y", "x"))


def filled(data, **keywords):
    result = geogmrf.interpolate(data, std_error=0.13, **keywords)
    mean, std = result["filled"].values, result["predictive_std"].values
    assert np.isfinite(mean).all() and np.isfinite(std).all()
    return mean, std


def stack_of(values, days=None):
    axis = Axis(np.arange(len(values), dtype=float) if days is None else np.array(days, float), True)
    return Stack(Grid(values.shape[1:]), [Observations(own.ravel()) for own in values], [axis], (1, 4))


def covariance(root):
    return np.linalg.inv((root.T @ root).toarray())


def memory_of(root):
    found = covariance(root)
    return found.diagonal(1).mean() / found.diagonal().mean()


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


@pytest.mark.parametrize("memory", [0, 0.6, 0.95])
def test_the_correlation_between_dates_is_found(memory):
    stack = stack_of(clouded(fields(12, memory, (64, 64))))
    assert stack.is_related == (memory > 0)
    assert memory_of(stack.roots(1.0)[0]) == pytest.approx(memory, abs=0.1)


def test_the_order_of_uneven_dates_does_not_matter():
    days, order = np.array([0, 1, 3, 4, 9, 11]), np.array([3, 0, 5, 1, 4, 2])
    values = clouded(fields(12)[days])
    roots = stack_of(values, days).roots(1.0), stack_of(values[order], days[order]).roots(1.0)
    for ours, theirs in zip(*roots, strict=True):
        np.testing.assert_allclose(ours.toarray()[np.ix_(order, order)], theirs.toarray(), 1e-4, 1e-6)


def test_noise_that_dates_do_not_share_is_split_off():
    truth = fields(4, 0.98, (64, 64))
    noise = 0.05 * np.random.default_rng(0).standard_normal(truth.shape)
    assert stack_of(clouded(truth)).nugget()[1] < 0.1
    assert stack_of(clouded(truth + noise)).nugget()[0] == pytest.approx(0.05, rel=0.4)


def test_two_dates_inform_each_other():
    observed = clouded(truth := fields(2))
    assert rms(filled(dated(observed))[0] - truth) < rms(filled(dated(observed), per_slice=True)[0] - truth)


def test_scattered_gaps_show_the_coupling():
    truth = fields(8, shape=(96, 96))
    for share in (0.5, 0.9):
        hidden = np.random.default_rng(0).random(truth.shape) < share
        assert stack_of(np.where(hidden, np.nan, truth)).is_related


def test_a_few_scattered_gaps_leave_the_finest_level_its_own_coupling():
    random = np.random.default_rng(0)
    values = clouded(fields(12, 0.98, (32, 32)) + 0.2 * random.standard_normal((12, 32, 32)))
    finest, wide, _ = stack_of(np.where(random.random(values.shape) < 0.25, np.nan, values)).roots(1.0)
    assert memory_of(finest) < 0.4 and memory_of(wide) > 0.7


@pytest.mark.parametrize("kind", ["even", "some rows", "some dates"])
def test_known_noise_hides_neither_the_coupling_nor_the_variances(kind):
    truth, random = fields(12, 0.9, (48, 48)), np.random.default_rng(0)
    noise = {
        "even": np.full(truth.shape, 0.5),
        "some rows": np.where(random.random(truth.shape) < 0.1, 100, 0.01),
        "some dates": np.where(np.indices(truth.shape)[0] % 3, 0.01, 10),
    }[kind]
    values = clouded(truth + noise * random.standard_normal(truth.shape))
    slices = [Observations(a.ravel(), noise_std=b.ravel()) for a, b in zip(values, noise, strict=True)]
    stack = Stack(Grid((48, 48)), slices, [Axis(np.arange(12.0), True)], (1, 4))
    assert memory_of(stack.roots(1.0)[0]) == pytest.approx(0.9, abs=0.1)
    np.testing.assert_allclose(stack.scales, 1, atol=0.25)


def test_noisy_dates_are_filled_no_worse_than_empty_ones_and_leave_the_others_calibrated():
    truth, is_noisy = fields(12, 0.8, (32, 32)), np.arange(12)[:, None, None] % 3 == 1
    noise = np.where(is_noisy, 5, 0.02) + 0 * truth
    observed = dated(clouded(truth + noise * np.random.default_rng(0).standard_normal(truth.shape)))
    noisy, empty = (
        geogmrf.interpolate(own, noise_std=dated(noise), std_error=0.13)
        for own in (observed, observed.where(~is_noisy))
    )
    assert rms(noisy.posterior_mean - truth) < 1.05 * rms(empty.posterior_mean - truth)
    assert 0.6 < rms((noisy.posterior_mean - truth) / noisy.posterior_std) < 1.25


def test_one_slice_with_data_leaves_the_others_uncertain():
    observed = clouded(truth := fields(3))
    observed[1:] = np.nan
    mean, std = filled(dated(observed))
    assert (abs(mean - truth) < 1.96 * std)[1:].mean() > 0.88
    assert rms(std[1:]) < 5 * truth.std()


@pytest.mark.parametrize("constant", [[1], [0, 1, 2, 3]])
def test_constant_slices_stay_so_whatever_their_rounding(constant):
    scales = []
    for value in (0.5, 0.1):
        truth = fields(4)
        truth[constant] = value
        scales.append(stack_of(observed := clouded(truth)).scales)
    np.testing.assert_allclose(*scales)
    assert rms(filled(dated(observed))[0][constant] - 0.1) < 0.1


def test_slices_with_a_few_values_lean_on_the_others():
    observed = clouded(truth := fields(6))
    observed[2:4] = np.nan
    observed[2, 5, 5], observed[3, ::12, ::16] = truth[2, 5, 5], truth[3, ::12, ::16]
    mean, std = filled(dated(observed))
    assert rms((mean - truth)[2:4]) < 0.6 * truth[2:4].std()
    assert (abs(mean - truth) <= 1.96 * std)[2:4].mean() > 0.88


@pytest.mark.parametrize("shape", [(2, 2), (1, 9), (4, 5)])
def test_tiny_rasters(shape):
    observed = fields(5)[:, : shape[0], : shape[1]]
    observed[1, 0, 0] = observed[3] = np.nan
    filled(dated(observed))


@pytest.mark.parametrize("factor", [1e-3, 1e5])
def test_dates_and_bands_in_any_units(factor):
    truth = np.stack([fields(5), 0.8 * fields(5) + 0.6 * fields(5, seed=20)], axis=1)
    observed = clouded(truth.reshape(-1, *SHAPE)).reshape(truth.shape)
    observed[2] = np.nan
    errors, stds = [], []
    for units in (np.ones((2, 1, 1)), np.reshape([1, factor], (2, 1, 1))):
        mean, std = filled(xr.DataArray(observed * units, dims=("time", "band", "y", "x")))
        errors.append([rms(own) for own in (mean / units - truth).swapaxes(0, 1)])
        stds.append([rms(own) for own in (std / units).swapaxes(0, 1)])
    np.testing.assert_allclose(*errors, rtol=0.15)
    np.testing.assert_allclose(*stds, rtol=0.25)


def test_slices_that_never_overlap():
    observed = fields(4)
    observed[::2, :, 16:] = observed[1::2, :, :16] = np.nan
    filled(xr.DataArray(observed.reshape(2, 2, *SHAPE), dims=("time", "band", "y", "x")))


def test_the_std_grows_far_beyond_the_last_date():
    observed = np.concatenate([clouded(fields(8)), np.full((3, *SHAPE), np.nan)])
    near, far, furthest = map(rms, filled(dated(observed, [*range(9), 14, 5000]))[1][-3:])
    assert 1.3 * near < far < 1.05 * furthest


def test_an_empty_date_is_as_sure_of_its_level_as_the_means_are_steady():
    truth = fields(12, 0.98)
    truth += 3 * np.linspace(-1, 1, SHAPE[1]) - truth.mean(axis=(1, 2), keepdims=True)
    spreads = []
    for levels in (np.zeros(12), np.random.default_rng(0).standard_normal(12)):
        observed = clouded(truth + levels[:, None, None])
        observed[3::4] = np.nan
        spreads.append(rms(geogmrf.simulate(dated(observed), n=16).mean(["y", "x"]).std("draw").values[3::4]))
    assert spreads[0] < 0.25 * truth.std() and 0.6 < spreads[1] < 1.5


def test_bands_that_share_their_gaps_lose_nothing():
    truth = fields(3, 0.9, (48, 48))
    observed = xr.DataArray(
        np.where(cloud_mask((48, 48), 0.35, 6, 0), np.nan, truth), dims=("band", "y", "x")
    )
    assert rms(filled(observed)[0] - truth) < 1.05 * rms(filled(observed, per_slice=True)[0] - truth)


def test_a_long_series_has_a_few_entries_a_row():
    truth = fields(300, shape=(12, 12))
    stack = stack_of(np.where(np.random.default_rng(0).random(truth.shape) < 0.1, np.nan, truth))
    for root in stack.roots(1.0):
        assert root.nnz < 10 * len(truth) and np.isfinite(root.data).all()
