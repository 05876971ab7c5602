"""Values that look wrong are found, and real features are not."""

import numpy as np
import pytest
from scipy import ndimage

from geogmrf.io.graph import Graph
from geogmrf.kernels.departures import outstanding, raster_departures
from geogmrf.model.observations import Observations
from geogmrf.model.suspects import graph_suspects, point_suspects, raster_suspects
from geogmrf.samples import cloud_mask

SHAPE = 90, 110
ROWS, COLUMNS = np.indices(SHAPE)
GAPS = {
    "none": np.zeros(SHAPE, bool),
    "clouds": cloud_mask(SHAPE, 0.35, 12, 0),
    "scatter": np.random.default_rng(1).random(SHAPE) < 0.5,
    "sparse": np.random.default_rng(2).random(SHAPE) < 0.96,
}


def terrain(seed=0):
    """Of std 1, on a slope."""
    white = np.random.default_rng(seed).standard_normal(SHAPE)
    values = ndimage.gaussian_filter(white, 4, mode="wrap") + 0.003 * white
    return values / values.std() + 0.05 * ROWS


def found(values, inside=None, wraps=False, **fields):
    mask = np.zeros(values.shape, bool)
    mask.flat[raster_suspects(Observations(values.ravel(), **fields), values.shape, inside, wraps).rows] = (
        True
    )
    return mask


def patch(row, column, height=1, width=1):
    mask = np.zeros(SHAPE, bool)
    mask[row : row + height, column : column + width] = True
    return mask


BAD = {
    "one": patch(40, 50),
    "corner": patch(0, 0),
    "pair": patch(40, 50, 1, 2),
    "clump": patch(40, 50, 3, 3),
    "several": patch(10, 12) | patch(14, 15) | patch(70, 30) | patch(50, 90, 2, 2),
}
REAL = {
    "nothing": np.zeros(SHAPE, bool),
    "cliff": COLUMNS + 0.3 * ROWS > 60,
    "roof": patch(40, 50, 6, 7),
    "road": patch(40, 0, 1, 60),
    "oblique road": (ROWS == COLUMNS) & (ROWS < 50),
    "storm": np.exp(-((ROWS - 40) ** 2 + (COLUMNS - 50) ** 2) / 8),
}


@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("kind", BAD)
def test_bad_cells_are_found(kind, gaps):
    is_bad = BAD[kind]
    values = np.where(GAPS[gaps] & ~is_bad, np.nan, terrain() + np.where(ROWS < 60, 80, -60) * is_bad)
    np.testing.assert_array_equal(found(values), is_bad)


@pytest.mark.parametrize("kind", REAL)
def test_real_features_are_not(kind):
    assert not found(terrain() + 80 * REAL[kind]).any()


@pytest.mark.parametrize("kind", ["cliff", "storm"])
def test_nor_is_what_clouds_leave_of_them(kind):
    for seed in range(6):
        assert not found(
            np.where(cloud_mask(SHAPE, 0.35, 12, seed), np.nan, terrain() + 80 * REAL[kind])
        ).any()


def test_heavy_tails_and_showers_are_not_but_a_spike_among_them_is():
    random = np.random.default_rng(0)
    showers = np.where(random.random(SHAPE) < 0.03, random.lognormal(0, 1, SHAPE), 0)
    for values in (terrain() + random.laplace(0, 1, SHAPE), np.exp(2 * terrain()), showers):
        assert not found(values).any()
        np.testing.assert_array_equal(found(values + 1e4 * values.std() * BAD["one"]), BAD["one"])


@pytest.mark.parametrize("value", [-1e20, 1e100])
def test_absurd_sizes(value):
    values = np.where(BAD["several"], value, np.where(GAPS["clouds"], np.nan, terrain()))
    np.testing.assert_array_equal(found(values), BAD["several"])


def test_salt_and_pepper():
    random = np.random.default_rng(0)
    is_bad = random.random(SHAPE) < 0.02
    np.testing.assert_array_equal(found(terrain() + is_bad * random.choice([-90, 50, 400], SHAPE)), is_bad)


def test_the_verdict_does_not_depend_on_orientation_units_or_the_seam():
    random = np.random.default_rng(0)
    sizes = (random.random(SHAPE) < 0.006) * np.exp(random.uniform(-1, 2, SHAPE))
    values = np.where(GAPS["clouds"], np.nan, terrain() + sizes)
    mask = found(values, wraps=True)
    assert 5 < mask.sum() < (sizes[~GAPS["clouds"]] > 0).sum() - 5
    np.testing.assert_array_equal(found(np.roll(values, 37, 1), wraps=True), np.roll(mask, 37, 1))
    np.testing.assert_array_equal(found(273 - 1e3 * values.T[::-1]), found(values).T[::-1])


def test_known_noise_a_covariate_or_a_barrier_explains_a_value():
    is_odd = BAD["one"]
    values = terrain() + 50 * is_odd
    assert found(values, noise_std=0.01 + 1.0 * is_odd.ravel()).sum() == 1
    assert found(values, noise_std=0.01 + 20.0 * is_odd.ravel()).sum() == 0
    assert found(values, covariates=terrain(1).reshape(-1, 1)).sum() == 1
    assert found(values, covariates=(terrain(1) + 200 * is_odd).reshape(-1, 1)).sum() == 0
    inside = ~patch(39, 49, 3, 3) | is_odd
    assert found(np.where(inside, values, np.nan)).sum() == 1
    assert found(np.where(inside, values, np.nan), inside).sum() == 0


def test_the_kernels_match_their_definitions():
    values = terrain() + np.random.default_rng(0).standard_t(1.5, SHAPE)
    sizes, marks = np.empty(SHAPE, np.float32), np.zeros(SHAPE, np.uint8)
    raster_departures(values, 128, 0.0, sizes)
    around = [values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]]
    np.testing.assert_allclose(sizes[1:-1, 1:-1], abs(values[1:-1, 1:-1] - np.median(around, 0)), 1e-5)
    outstanding(sizes, (32, 128), 200, 5.0, 24, 0.04, marks)
    for (row, column), size in np.ndenumerate(sizes):
        window = sizes[max(row - 32, 0) : row + 33, max(column - 32, 0) : column + 33]
        assert marks[row, column] == 32 * ((window > size / 5).sum() <= 0.04 * window.size)
    assert 20 < np.count_nonzero(marks) < 200


def stations(n=150, seed=0):
    random = np.random.default_rng(seed)
    places = random.random((n, 2))
    return places, 20 + 3 * np.sin(5 * places[:, 0]) + 4 * places[:, 1] + random.normal(0, 0.5, n)


@pytest.mark.parametrize("n", [30, 150])
def test_a_slipped_decimal_point_among_points_and_on_a_graph(n):
    places, values = stations(n)
    slipped = values * np.where(np.isin(np.arange(n), [7, 19]), 10, 1)
    slipped[3] = np.nan
    slices, adjacency = [Observations(values), Observations(slipped)], Graph.from_points(places).adjacency()
    for clean, spoilt in (point_suspects(slices, places), graph_suspects(slices, adjacency)):
        assert (clean.rows.tolist(), spoilt.rows.tolist()) == ([], [7, 19])
        np.testing.assert_allclose(spoilt.expected, values[[7, 19]], atol=5)


def test_a_hub_does_not_stop_the_search():
    adjacency = Graph.from_edges(np.zeros(3000, int), np.arange(1, 3001)).adjacency()
    values = np.random.default_rng(0).standard_normal(3001) + 100 * (np.arange(3001) == 2000)
    assert graph_suspects([Observations(values)], adjacency)[0].rows.tolist() == [2000]


def test_a_remote_station_and_one_that_always_differs_are_right():
    places, values = stations(40)
    assert not point_suspects([Observations(np.append(values, 200))], np.vstack([places, [30, 30]]))[
        0
    ].rows.size
    random = np.random.default_rng(1)
    days = [Observations(values + random.normal(0, 0.5, 40) + 30 * (np.arange(40) == 7)) for _ in range(20)]
    assert point_suspects(days[:1], places)[0].rows.tolist() == [7]
    assert not any(one.rows.size for one in point_suspects(days, places))
