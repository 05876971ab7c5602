"""Roughness comes from what covariates and known noise do not explain."""

import numpy as np
import pytest
from scipy import ndimage

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import as_network
from geogmrf.kernels.roughness import weighted_second_differences
from geogmrf.model.graph_roughness import fit_graph_roughness, local_std
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Level
from geogmrf.model.raster_roughness import LocalStd, fit_roughness, second_differences

GRID = Grid((96, 96))
ROWS, COLUMNS = np.indices(GRID.shape).reshape(2, -1)


def white(seed):
    return np.random.default_rng(seed).standard_normal(GRID.n_cells)


def field(seed=0):
    values = ndimage.gaussian_filter(white(seed).reshape(GRID.shape), 1.2).ravel()
    return values / values.std()


def on_raster(observations):
    differences = second_differences(GRID, observations, 1.0, [1, 4])
    levels = fit_roughness([differences], [1, 4])
    return np.sqrt(levels[0].roughness_unit) * LocalStd(differences, levels)(0, ROWS, COLUMNS)


def on_graph(observations):
    network = as_network(GRID)
    level = Level((), 1, *fit_graph_roughness(network, observations))
    stds = local_std(level, network, observations)
    return np.ones(GRID.n_cells) if stds is None else np.sqrt(level.roughness_unit) * stds


def quarters(stds):
    sides = [np.abs(own - middle) < 16 for own in (ROWS, COLUMNS) for middle in (18, 78)]
    return np.array([np.median(stds[rows & columns]) for rows in sides[:2] for columns in sides[2:]])


VARYING = np.where(COLUMNS < 48, 0.25, 1) * field()
spaces = pytest.mark.parametrize("roughness", [on_raster, on_graph])


@spaces
def test_covariates_leave_the_roughness_of_the_rest(roughness):
    relief = np.where(ROWS < 48, 0.1, 3) * field(1)
    covariates = np.column_stack([1e4 + 500 * relief, field(2), 0.1 * ROWS, np.ones(GRID.n_cells)])
    expected = roughness(Observations(VARYING))
    assert 3 < quarters(expected)[1] / quarters(expected)[0] < 4.5
    stds = roughness(Observations(VARYING + relief, None, covariates))
    np.testing.assert_allclose(quarters(stds), quarters(expected), 0.03)


@spaces
@pytest.mark.parametrize(
    "noise",
    [0.06, np.where(ROWS < 48, 0.01, 0.1), np.where(white(3) > 0.8, 1e3, 0.01), 0.02 * np.exp(2 * white(3))],
    ids=["even", "half", "some useless", "all sizes"],
)
def test_known_noise_is_no_roughness(roughness, noise):
    noisy = Observations(VARYING + noise * white(4), noise_std=noise)
    ratios = quarters(roughness(noisy)) / quarters(roughness(Observations(VARYING)))
    assert (ratios > 0.75).all() and (ratios < 1.45).all(), ratios


@spaces
@pytest.mark.parametrize("most", [1.0, 30.0])
def test_a_uniform_field_stays_uniform_under_uneven_noise(roughness, most):
    noise = np.where(ROWS < 48, 0.02, most)
    stds = quarters(roughness(Observations(field() + noise * white(4), noise_std=noise)))
    assert 1 <= stds.max() / stds.min() < 1.2


def test_the_weighted_sums_match_plain_algebra():
    values, variances = field().reshape(GRID.shape), white(1).reshape(GRID.shape) ** 2
    values[5:9, 20:40], expected = np.nan, np.zeros((3, *GRID.shape))
    for axis in (0, 1):
        squares = ndimage.correlate1d(values, [1, -2, 1], axis, mode="constant", cval=np.nan) ** 2
        noise = ndimage.correlate1d(variances, [1, 4, 1], axis)
        expected += np.nan_to_num(
            (2 / (2 + noise)) ** 2 / 2 * np.stack([squares, 1 + 0 * squares, noise + 0 * squares])
        )
    np.testing.assert_allclose(
        weighted_second_differences(values, variances, 2.0),
        expected.reshape(3, 48, 2, 48, 2).sum(axis=(2, 4)),
    )
