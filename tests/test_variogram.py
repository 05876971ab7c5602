from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from fields import cloudy, plain_model, smooth
from matplotlib import pyplot
from raster_models import raster_model
from scipy.spatial.distance import pdist, squareform

import geogmrf
from geogmrf.samples import with_clouds
from geogmrf.validation import pairs, variogram, windows


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(variogram, "N_DRAWS", (40, 40))


def soil(n=150):
    rng = np.random.default_rng(0)
    x, y, depth = rng.uniform(0, 100, (3, n))
    field = np.linalg.cholesky(np.exp(-squareform(pdist(np.c_[x, y])) / 15)) @ rng.standard_normal(n)
    zinc = np.exp(field + 0.05 * depth + 0.2 * rng.standard_normal(n))
    return pd.DataFrame({"x": x, "y": y, "depth": depth, "zinc": zinc})


def simulated(shape):
    model = replace(raster_model(noise_std=0.3, anisotropy=(1.5, 0.2, 0.0)), scale=2.0)
    fields = geogmrf.simulate_unconditional(model, smooth(shape), noise=True, seed=5)
    return model, with_clouds(fields.isel(draw=0, drop=True), 0.3, 5)


def test_the_data_are_the_classic_estimate_from_the_residuals():
    table, edges = soil(), [0, 5, 10, 20, 40]
    found = geogmrf.variogram(table, "zinc", transform="log", covariates="depth", bins=edges)
    logs = np.log(table.zinc)
    residuals = (logs - np.polyval(np.polyfit(table.depth, logs, 1), table.depth)).to_numpy()
    all_pairs = pd.DataFrame(
        {"distance": pdist(table[["x", "y"]]), "data": pdist(residuals[:, None]) ** 2 / 2}
    )
    groups = all_pairs.groupby(pd.cut(all_pairs.distance, edges), observed=True)
    np.testing.assert_allclose(found.table[["distance", "data"]], groups.mean())
    assert list(found.table.pairs) == list(groups.size())
    assert (found.table.data / found.table.model).between(0.7, 1.4).all()
    (ax,) = (figure := found.plot()).axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Distance (map units)", "Semivariance on the log scale")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), found.table.model)
    pyplot.close(figure)


def test_the_true_model_agrees_in_each_direction_and_a_wrong_one_does_not():
    model, raster = simulated((50, 60))
    raster, edges = raster + 0.01 * raster.x, [0, 30, 60, 120]
    north, east = (geogmrf.variogram(raster, model=model, bins=edges, direction=own).table for own in (0, 90))
    for table in (north, east):
        np.testing.assert_allclose(table.data, table.model, 0.12)
        assert table.distance[0] == pytest.approx(30) and (table.upper / table.lower).between(1.05, 1.6).all()
    assert 1.2 < north.data[1] / east.data[1] < 2.5
    wrong = geogmrf.variogram(raster, model=replace(model, scale=3.0), bins=edges).table
    assert (wrong.data < wrong.lower).all()


def test_a_sample_of_pairs_is_fair(monkeypatch):
    model, raster = simulated((40, 40))
    whole = geogmrf.variogram(raster, model=model, bins=4).table
    monkeypatch.setattr(pairs, "MAX_PAIRS", 20_000)
    part = geogmrf.variogram(raster, model=model, bins=4).table
    assert 0.02 < part.pairs[3] / whole.pairs[3] < 0.3
    np.testing.assert_allclose(part[["distance", "data"]], whole[["distance", "data"]], 0.12)


def test_a_large_raster_has_the_same_windows_in_memory_and_lazily(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_SIDE", 20)
    model, raster = simulated((60, 80))
    keywords = {"model": model, "bins": 3, "covariates": smooth((60, 80))}
    loaded, lazy = (geogmrf.variogram(own, **keywords) for own in (raster, raster.chunk(32)))
    pd.testing.assert_frame_equal(lazy.table, loaded.table)
    assert "6 windows" in repr(lazy) and (lazy.table.data / lazy.table.model).between(0.8, 1.25).all()


def test_a_stack_pools_its_slices_about_their_own_means():
    first, second = cloudy(seed=0), cloudy(seed=1) + 100
    one, other, both = (
        geogmrf.variogram(own, model=plain_model(), bins=[0, 60, 150]).table
        for own in (first, second, xr.concat([first, second, first * np.nan], "time"))
    )
    np.testing.assert_allclose(both.data * both.pairs, one.data * one.pairs + other.data * other.pairs)


def test_a_stack_agrees_with_the_model_that_it_came_from():
    model = replace(raster_model(noise_std=0.3), scale=2.0)
    draws = geogmrf.simulate_unconditional(model, smooth((30, 30)), n=12, noise=True).rename(draw="time")
    table = geogmrf.variogram(with_clouds(draws + draws.time, size=3), model=model, bins=4).table
    np.testing.assert_allclose(table.data, table.model, 0.15)


def test_lon_lat_distances_are_in_km_across_the_dateline():
    table = pd.DataFrame({"lon": [179.5, -179.5, 170], "lat": 0.0, "rain": [1.0, 3.0, 2.0]})
    found = geogmrf.variogram(table, "rain", max_distance=200, direction=90)
    assert found.distance_units == "km"
    np.testing.assert_allclose(found.table[["distance", "pairs", "data"]], [[111.2, 1, 2]], 1e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"bins": [3, 1]}, "rise"), ({"max_distance": -1}, "positive"), ({"max_distance": 1e-3}, "No two")],
)
def test_bins_that_cannot_be_meant_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        geogmrf.variogram(soil(20), "zinc", **keywords)


def test_a_graph_without_places_is_refused():
    with pytest.raises(ValueError, match="needs distances"):
        geogmrf.variogram(np.arange(4.0), graph=geogmrf.Graph.from_edges([0, 1, 2], [1, 2, 3]))


def test_polygons_on_a_grid_are_compared_with_the_means_of_simulated_cells():
    model = raster_model(noise_std=0.0)
    raster = geogmrf.simulate_unconditional(model, smooth((48, 48)), seed=2).isel(draw=0, drop=True)
    table = raster.coarsen(y=4, x=4).mean().to_dataframe("height").reset_index()
    table = gpd.GeoDataFrame(
        table[["height"]], geometry=shapely.box(table.x - 60, table.y - 60, table.x + 60, table.y + 60)
    )
    found = geogmrf.variogram(table, "height", grid=raster, model=model, bins=[0, 130]).table
    assert found.pairs[0] == 2 * 12 * 11 and found.data[0] == pytest.approx(found.model[0], rel=0.3)


@pytest.mark.filterwarnings("ignore:.*wrong")
def test_a_value_that_the_fill_screens_out_is_left_out():
    model, raster = simulated((30, 30))
    raster[10, 10] = np.nan
    without = geogmrf.variogram(raster, model=model, bins=3).table
    raster[10, 10] = 500
    pd.testing.assert_frame_equal(geogmrf.variogram(raster, model=model, bins=3).table, without)
