"""Series at points: their algebra against dense matrices, and their answers against simulations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.spatial.distance import cdist
from test_point_algebra import LAYER, covariance

import geogmrf
from geogmrf.fitting import series_likelihood
from geogmrf.geometry.network import Points
from geogmrf.geometry.places import Places
from geogmrf.inference import series_posterior
from geogmrf.inference.series_posterior import SeriesPosterior
from geogmrf.model import defaults, point_defaults
from geogmrf.model.observations import Observations
from geogmrf.model.series import Processes, Series
from geogmrf.solvers import kalman

TIMES = np.array([3.0, 0, 1, 7.5, 4, 9])


def survey(n_places):
    """Dates out of order, an empty one, silent and repeated places, a covariate, and all kinds of noise."""
    random = np.random.default_rng(0)
    xy, nodes = random.random((n_places, 2)), np.append(np.arange(n_places), [4, 5])
    shape = TIMES.size, nodes.size
    covariates, noise = random.normal(5, 3, (*shape, 1)), random.choice([np.nan, np.nan, 0.2, 200], shape)
    values = np.sin(4 * xy[nodes]).sum(axis=1) + covariates[..., 0] / 4 + random.normal(7, 0.3, shape)
    values[random.random(shape) < 0.3] = values[4] = values[:, :3] = np.nan
    slices = [Observations(own, nodes, *rest) for own, *rest in zip(values, covariates, noise, strict=True)]
    series = Series.of(Points(Places(xy, False)), slices, TIMES)
    layers = [replace(LAYER, parts=LAYER.parts[number:]) for number in (0, 2, 1, 0)]
    effects, loads = (
        np.array([[0.3, 0.02], [0.1, 0.05], [0, 0], [0, 0]]),
        random.normal(1, 0.3, (4, TIMES.size)),
    )
    return xy, series, Processes(layers, np.array([1, 6, np.inf, np.inf]), effects, loads, 0.1, series.scale)


def dense_prior(xy, series, processes):
    """Without the shared coefficients and the noise, with the dates in order."""
    design, total = series.design.reshape(-1, 2), 0
    for layer, memory, effects, loads in zip(*processes[:4], strict=True):
        in_time = np.exp(-abs(series.times[:, None] - series.times) / memory)
        in_space = covariance(layer, xy[series.nodes])
        total += np.kron(in_time * np.outer(loads, loads), in_space)
        total += np.kron(in_time, np.ones_like(in_space)) * (design * effects @ design.T)
    return total


def dense_posterior(xy, series, processes):
    variance = 1 + processes.sill + processes.effects.sum()
    shared = [point_defaults.MEAN_VARIANCE * processes.sill + 0.4, defaults.COEFFICIENT_STD**2 * variance]
    design, seen = series.design.reshape(-1, 2), series.is_seen.ravel()
    prior = dense_prior(xy, series, processes) + design * shared @ design.T
    noise = np.where(np.isnan(series.known), 0.1 * processes.loads[0, :, None] ** 2, series.known).ravel()
    weights = np.linalg.solve((prior + np.diag(noise))[np.ix_(seen, seen)], prior[seen]).T
    rows = np.arange(seen.size).reshape(TIMES.size, -1)[np.argsort(np.argsort(TIMES))].ravel()
    mean = series.centre + series.scale * weights @ series.values.ravel()[seen]
    return mean[rows], series.scale**2 * (prior - weights @ prior[seen])[np.ix_(rows, rows)]


@pytest.mark.parametrize("is_in_pieces", [False, True])
def test_the_posterior_is_that_of_dense_algebra(is_in_pieces, monkeypatch):
    if is_in_pieces:
        monkeypatch.setattr(kalman, "KEPT", 1)
        monkeypatch.setattr(series_posterior, "_TARGETS", 9)
    case = survey(20)
    found, (mean, matrix) = SeriesPosterior(*case[1:]), dense_posterior(*case)
    np.testing.assert_allclose(found.mean, mean, atol=1e-6)
    np.testing.assert_allclose(found.std(), np.sqrt(matrix.diagonal()), atol=1e-6)
    np.testing.assert_allclose(found.covariance(np.eye(mean.size)), matrix, atol=1e-6)
    draws = found.anomalies(4000, 1)
    assert 0.9 < (np.linalg.solve(matrix[:20, :20], draws[:, :20].T) * draws[:, :20].T).mean() < 1.1
    assert 0.01 < abs((np.cov(draws.T) - matrix) / np.outer(found.std(), found.std())).max() < 0.09
    np.testing.assert_allclose(found.anomalies(2, 1), draws[:2], atol=1e-9)


def test_blocks_of_stations_come_close_and_state_their_own_error(monkeypatch):
    monkeypatch.setattr(point_defaults, "DENSE_SERIES", 50)
    case = survey(200)
    found, (mean, matrix) = SeriesPosterior(*case[1:]), dense_posterior(*case)
    std, rows = np.sqrt(matrix.diagonal()), np.arange(0, mean.size, 50)
    assert 1e-4 < np.sqrt(np.mean(((found.mean - mean) / std) ** 2)) < 0.15
    assert 0.999 < np.mean(found.std() / std) < 1.02
    among = found.covariance(np.eye(mean.size)[:, rows])[rows]
    np.testing.assert_allclose(among, among.T, atol=1e-9)
    np.testing.assert_allclose(among.diagonal(), found.std()[rows] ** 2, rtol=1e-5)


def test_the_likelihood_is_the_density_and_has_its_gradient():
    xy, series, processes = survey(20)
    tiles = list(series_likelihood._tiles(series, LAYER, processes.loads, 1.0))
    layout = series_likelihood._layout(series, np.array([0.3, 0.2, 0.4, 0.1]), 4, True)[0]
    vector = layout.centres + np.random.default_rng(0).normal(0, 0.5, layout.centres.size)
    here, steps = series_likelihood.Evaluation(tiles, layout, vector), 1e-5 * np.eye(vector.size)
    slopes = [
        series_likelihood.Evaluation(tiles, layout, vector + step).gain_over(here) / 1e-5 for step in steps
    ]
    np.testing.assert_allclose(here.derivatives.gradient, slopes, atol=1e-3)

    table, noise, memories = series_likelihood._split(layout.sizes(vector)[0], 4)
    layers = [
        replace(
            LAYER,
            parts=[replace(part, std=std) for part, std in zip(LAYER.parts, own, strict=False)],
            micro_std=own[3],
        )
        for own in table.T**0.5
    ]
    processes = processes._replace(layers=layers, memories=memories, effects=table[4:].T, noise=noise)
    design, seen = series.design.reshape(-1, 2), series.is_telling.ravel()
    matrix = (
        dense_prior(xy, series, processes)
        + 2 * design @ design.T
        + np.diag(processes.row_noise(series).ravel())
    )
    density = stats.multivariate_normal(cov=matrix[np.ix_(seen, seen)]).logpdf(series.values.ravel()[seen])
    prior = np.sum(((vector - layout.centres) / layout.spreads) ** 2) / 2
    assert here.value == pytest.approx(density + seen.sum() * np.log(2 * np.pi) / 2 - prior, abs=1e-4)


def simulated(seed=0, n_stations=60, n_dates=40, season=0.0):
    """A field that changes, one that lasts, offsets with a std of 0.7, and noise with one of 0.2."""
    random = np.random.default_rng(seed)
    xy = random.uniform(0, 1e5, (n_stations, 2))
    steps = cdist(xy, xy) / 1.5e4
    fields = (
        random.standard_normal((n_dates + 1, n_stations)) @ np.linalg.cholesky((1 + steps) * np.exp(-steps)).T
    )
    for date in range(2, n_dates + 1):
        fields[date] = 0.8 * fields[date - 1] + 0.6 * fields[date]
    values = (
        fields[1:] + fields[0] + random.normal(0, 0.7, n_stations) + random.normal(0, 0.2, fields[1:].shape)
    )
    values += season * np.outer(np.sin(np.arange(n_dates)), random.standard_normal(n_stations))
    coords = {
        "time": pd.date_range("2020", periods=n_dates),
        "x": ("station", xy[:, 0]),
        "y": ("station", xy[:, 1]),
    }
    truth = xr.DataArray(values, coords, ("time", "station"))
    is_gap = (np.arange(n_dates)[:, None] + random.integers(n_dates, size=n_stations)) % n_dates < 10
    is_gap[:, :10] = is_gap[7] = True
    return truth.where(~is_gap), truth


@pytest.fixture(scope="module")
def posterior():
    return geogmrf.condition(simulated()[0])


def test_offsets_are_no_noise_and_the_intervals_hold(posterior):
    (data, truth), result = simulated(), posterior.result()
    assert 0.15 < posterior.model.noise_std < 0.27 and "range" in repr(posterior.model)
    errors = (result.posterior_mean - truth).where(data.isnull())
    steps = cdist(*[np.column_stack([data.x, data.y])] * 2) / 1.5e4
    in_time = 1 + 0.8 ** abs(np.arange(40) - np.arange(40)[:, None])
    true = np.kron(in_time, (1 + steps) * np.exp(-steps)) + np.kron(np.ones((40, 40)), 0.49 * np.eye(60))
    seen = data.notnull().values.ravel()
    weights = np.linalg.solve(true[np.ix_(seen, seen)] + 0.04 * np.eye(seen.sum()), data.values.ravel()[seen])
    best = ((true[:, seen] @ weights).reshape(data.shape) - truth).where(data.isnull())
    assert 0.97 < ((errors[:, 10:] ** 2).mean() / (best[:, 10:] ** 2).mean()) ** 0.5 < 1.05
    for stations, margin in (slice(10, None), 0.15), (slice(10), 0.4):
        assert abs(((errors / result.predictive_std)[:, stations] ** 2).mean() ** 0.5 - 1) < margin


def test_draws_have_the_stds_and_a_measurement_reaches_other_dates(posterior):
    result, draws = posterior.result(), posterior.sample(400)
    assert abs(draws.std("draw") / result.posterior_std - 1).max() < 0.2
    place, at = (float(result.x[0]), float(result.y[0])), {"time": "2020-01-03"}
    after = posterior.with_observation(place, 1.0, at=at).result()
    assert 0.2 < after.posterior_std[30, 0] / result.posterior_std[30, 0] < 0.8


def test_places_and_dates_without_values_change_nothing_and_far_places_stay_in_bounds(posterior):
    data, result = simulated()[0], posterior.result()
    data = data.assign_coords(x=data.x.where(np.arange(60) > 0, 1e9)).drop_isel(station=[1, 2, 3], time=7)
    other = geogmrf.interpolate(data[::-1, ::-1])[["posterior_mean", "predictive_std"]]
    other = other.isel(time=slice(None, None, -1), station=slice(None, None, -1))
    expected = result[list(other)].drop_isel(station=[0, 1, 2, 3], time=7)
    xr.testing.assert_allclose(other.isel(station=slice(1, None)), expected, atol=1e-6)
    assert abs(other.posterior_mean[:, 0] - data.mean()).max() < data.std()
    assert (abs(np.log(other.predictive_std[:, 0] / data.std())) < 0.5).all()


def test_a_saved_model_gives_the_same_and_applies_to_other_stations(posterior, tmp_path):
    posterior.model.save(tmp_path / "model.json")
    model = geogmrf.load(tmp_path / "model.json")
    xr.testing.assert_allclose(
        geogmrf.interpolate(simulated()[0], model=model), posterior.result(), atol=1e-7
    )
    data, truth = simulated(1, 40, 25)
    result = geogmrf.interpolate(data, model=model)
    assert (
        0.75
        < (((result.posterior_mean - truth) / result.predictive_std).where(data.isnull()) ** 2).mean() ** 0.5
        < 1.25
    )


def test_a_station_s_own_swing_is_carried_through_its_outage():
    data, truth = simulated(season=2.0)
    errors = (geogmrf.interpolate(data).posterior_mean - truth).where(data.isnull())[:, 10:].drop_isel(time=7)
    assert 0.25 < (errors**2).mean() ** 0.5 < 0.6


def test_values_that_known_noise_swamps_are_as_good_as_gaps():
    data, random = simulated(n_dates=20)[0], np.random.default_rng(0)
    noise = data.copy(data=np.where(random.random(data.shape) < 0.2, 1e5, 0.2))
    swamped = geogmrf.interpolate(data + (noise - 0.2) * random.standard_normal(data.shape), noise_std=noise)
    without = geogmrf.interpolate(data.where(noise < 1), noise_std=0.2)
    assert (
        ((swamped.posterior_mean - without.posterior_mean) / without.posterior_std) ** 2
    ).mean() ** 0.5 < 0.3
    assert 0.85 < (swamped.posterior_std / without.posterior_std).median() < 1.15


def test_other_stacks_of_points_take_a_graph_model():
    data = simulated(n_stations=25, n_dates=14)[0]
    assert not geogmrf.fit(data, layers=1).is_continuous
    assert not geogmrf.fit(xr.concat([data, data + 1], "depth")).is_continuous
    assert geogmrf.fit(data.expand_dims("depth")).is_continuous
