"""Tables of points, as places in continuous space."""

import json

import contourpy
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import geogmrf
from geogmrf import samples
from geogmrf.geometry.places import Places


def table(xy, values, crs=32633, **columns):
    values = np.append(values, np.full(len(xy) - len(values), np.nan))
    return gpd.GeoDataFrame({"v": values, **columns}, geometry=gpd.points_from_xy(*xy.T), crs=crs)


def matern(xy, range_):
    t = cdist(xy, xy) * 12**0.5 / range_
    return (1 + t) * np.exp(-t)


def field(xy, range_, random, noise=0.1):
    return np.linalg.cholesky(matern(xy, range_) + noise**2 * np.eye(len(xy))) @ random.normal(size=len(xy))


def stations(n=150, n_asked=50):
    random = np.random.default_rng(0)
    xy = random.uniform(0, 1000, (n + n_asked, 2))
    return table(xy, np.sin(xy[:n, 0] / 90) * np.cos(xy[:n, 1] / 150) + random.normal(0, 0.1, n))


def test_a_model_finds_and_prints_its_range_direction_sill_and_nugget():
    random = np.random.default_rng(0)
    xy = random.uniform(0, 3000, (800, 2))
    turned = xy @ [1j, 1] * np.exp(-1j * np.radians(60))
    model = geogmrf.fit(table(xy, 5 * field(np.c_[turned.real, 2 * turned.imag], 600, random, 0.3)), "v")
    words = repr(model).splitlines()[1].replace(",", "").replace("°", "").split()
    assert words[4] == "m"
    longest, shortest, azimuth, sill, nugget = (float(words[i]) for i in (1, 3, 7, 11, 13))
    assert (longest, shortest, azimuth, sill, nugget) == pytest.approx((600, 300, 60, 27.25, 2.25), rel=0.3)
    assert model.variogram([0, 1e-6, np.inf]) == pytest.approx([0, nugget, sill], rel=0.01)
    assert model.variogram(150, azimuth + 90) == pytest.approx(27.25 - 25 * 0.483, rel=0.2)


@pytest.mark.parametrize("n", [150, 1500])
def test_other_rows_and_their_order_change_no_answer(n):
    few = stations(n)
    more = table(np.random.default_rng(1).uniform(-3000, 1500, (500, 2)), [])
    many = pd.concat([few, more], ignore_index=True).sample(frac=1, random_state=0)
    one, other = geogmrf.interpolate(few, "v"), geogmrf.interpolate(many, "v").loc[few.index]
    for name in ("posterior_mean", "posterior_std", "predictive_std"):
        np.testing.assert_allclose(one[name], other[name], atol=1e-7)


def test_the_units_of_a_lattice_change_no_answer():
    xy = np.indices((45, 40)).reshape(2, -1).T[np.random.default_rng(0).permutation(1800)]
    values = np.sin(xy[:1400] / 4).prod(axis=1) + np.random.default_rng(0).normal(0, 0.1, 1400)
    one, other = (geogmrf.interpolate(table(own, values), "v") for own in (xy, 0.3 * xy + 1234.5))
    np.testing.assert_allclose(one.posterior_mean, other.posterior_mean, atol=1e-6)


@pytest.mark.parametrize(("per_track", "repeats"), [(100, 12), (260, 3)])
def test_intervals_hold_between_tracks(per_track, repeats):
    t, errors = np.linspace(0, 1, per_track), []
    tracks = np.concatenate([np.c_[t, y + 0.03 * np.sin(5 * t + 9 * y)] for y in (0.1, 0.37, 0.63, 0.9)])
    for random in map(np.random.default_rng, range(repeats)):
        xy = np.vstack([tracks, random.random((100, 2))])
        truth = field(xy, 0.25, random)
        found = geogmrf.interpolate(table(xy, truth[:-100]), "v")
        errors.append(((found.posterior_mean - truth) / found.predictive_std)[-100:])
    assert 0.8 < np.sqrt(np.mean(np.square(errors))) < 1.2


def test_intervals_hold_between_contours():
    dem = samples.dem().values[:120, :120].astype(float)
    levels, contours = np.linspace(*np.quantile(dem, [0.03, 0.97]), 5), contourpy.contour_generator(z=dem)
    lines = [np.vstack(contours.lines(level))[::2] for level in levels]
    asked = np.random.default_rng(0).integers(0, 120, (400, 2))
    data = table(np.vstack([*lines, asked]), np.repeat(levels, list(map(len, lines))))
    found = geogmrf.interpolate(data, "v")[-400:]
    errors = (found.posterior_mean - dem[asked[:, 1], asked[:, 0]]) / found.predictive_std
    assert 0.88 < np.mean(abs(errors) < 1.96) < 0.995


@pytest.mark.parametrize("n", [50, 1500])
def test_far_from_a_slope_the_answer_is_the_data_s_mean_and_spread(n):
    xy = np.vstack([np.random.default_rng(0).random((n, 2)), [[30, 0], [-1e4, 1e4]]])
    values = 100 + 10 * xy[:n, 0] + xy[:n, 1] ** 2
    far = geogmrf.interpolate(table(xy, values), "v")[n:]
    assert far.posterior_mean.values == pytest.approx(values.mean(), abs=0.5 * values.std())
    assert ((far.predictive_std > 0.7 * values.std()) & (far.predictive_std < 3 * values.std())).all()


def test_longitudes_may_cross_the_dateline():
    random = np.random.default_rng(0)
    lonlat = random.uniform([-10, 50], [10, 65], (200, 2))
    values = field(6371 * Places(lonlat, True).cartesian, 500, random)[:150]
    moved = np.c_[(lonlat[:, 0] + 360) % 360 - 180, lonlat[:, 1]]
    one, other = (geogmrf.condition(table(own, values, 4326), "v") for own in (lonlat, moved))
    np.testing.assert_allclose(one.result().filled, other.result().filled, atol=1e-6)
    assert one.model.units == "km" and 0.7 < one.model.variogram(500) / one.model.variogram(np.inf) < 0.97


def test_a_zonal_field_is_filled_all_round_the_globe():
    random = np.random.default_rng(0)
    lon, lat = random.uniform(-np.pi, np.pi, 400), np.arcsin(random.uniform(-1, 1, 400))
    truth = np.cos(6 * lat) + 0.3 * np.cos(lat) * np.sin(lon)
    found = geogmrf.condition(table(np.degrees(np.c_[lon, lat]), truth[:300], 4326), "v")
    assert (found.result().filled - truth)[300:].std() < 0.05
    assert found.model.variogram(1000, 0) > 2 * found.model.variogram(1000, 90)


def test_the_std_follows_local_roughness():
    random = np.random.default_rng(0)
    xy = random.random((700, 2))
    truth = np.sin(4 * xy[:, 1]) + np.where(xy[:, 0] < 0.5, 0.1, 0.5) * random.normal(size=700)
    std = geogmrf.interpolate(table(xy, truth[:500]), "v").predictive_std[500:]
    assert std[xy[500:, 0] < 0.35].mean() == pytest.approx(0.14, abs=0.06)
    assert std[xy[500:, 0] > 0.65].mean() == pytest.approx(0.5, abs=0.1)


def test_known_noise_leaves_room_for_the_micro_scale_and_huge_noise_tells_nothing():
    random = np.random.default_rng(0)
    xy, noise = random.random((500, 2)), np.where(np.arange(500) < 300, 0.05, 1e3)
    values = field(xy, 0.5, random, 0.4) + noise * random.normal(size=500)
    full = table(xy, values, sd=noise)
    one, other = (geogmrf.condition(own, "v", noise_std="sd") for own in (full, full[:300]))
    assert one.model.variogram(1e-3) == pytest.approx(0.16, rel=0.3)
    np.testing.assert_allclose(one.result().posterior_mean[:300], other.result().posterior_mean, atol=0.01)


def test_exact_values_are_kept_even_where_places_repeat_or_nearly_do():
    xy = np.random.default_rng(0).random((80, 2))
    xy[1], xy[3] = xy[0], xy[2] + 1e-8
    values = np.sin(3 * xy[:60]).sum(axis=1)
    found = geogmrf.interpolate(table(xy, values), "v", noise_std=0)
    np.testing.assert_allclose(found.posterior_mean[:60], values, atol=1e-6)
    assert found.posterior_std[:60].max() < 1e-6 < found.posterior_std[60:].min()


@pytest.mark.parametrize(
    ("xy", "values"),
    [
        ([[0, 0], [1, 0], [0, 1], [0.4, 0.4]], [1, 2, 4]),
        ([[0, 0], [0, 0], [0, 0], [5, 5]], [1, 2, 4]),
        ([[i, 2 * i] for i in range(1200)] + [[300, 0]], np.sin(np.arange(1200) / 9)),
        ([[0, 0], [1, 0], [0, 1], [1, 1], [9, 9]], [3, 3, 3, 3]),
    ],
    ids=["three", "one place", "a line", "constant"],
)
def test_degenerate_layouts_get_an_answer_as_wide_as_the_data(xy, values):
    found = geogmrf.condition(table(np.array(xy, float), values), "v")
    last = found.result().iloc[-1]
    assert min(values) - 1e-9 <= last.filled <= max(values) + 1e-9
    assert 0.5 * np.std(values) < last.predictive_std < 3 * np.std(values) + 1e-6
    assert np.isfinite(found.sample(2)[["draw_0", "draw_1"]].values).all()


def test_an_added_measurement_acts_as_one_in_the_table():
    data = stations(20)
    model = geogmrf.fit(data, "v")
    added = geogmrf.condition(data, "v", model=model).with_observation(30, 0.5).result()
    data.loc[30, "v"] = 0.5
    again = geogmrf.interpolate(data, "v", model=model)
    np.testing.assert_allclose(added.posterior_mean, again.posterior_mean, atol=0.02)


def test_a_saved_model_comes_back_and_a_damaged_one_is_refused(tmp_path):
    model, path = geogmrf.fit(stations(), "v"), tmp_path / "model.json"
    model.save(path)
    assert geogmrf.load(path) == model
    document = json.loads(path.read_text())
    document["model"]["levels"][0]["layers"][0]["parts"][0]["range"] = 0
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged.*covariance"):
        geogmrf.load(path)


def test_a_model_is_refused_where_its_range_means_nothing():
    data = stations()
    model = geogmrf.fit(data, "v")
    with pytest.raises(ValueError, match="fitted on points"):
        geogmrf.interpolate(data, "v", model=model, graph=geogmrf.Graph.from_points(data))


def test_a_version_1_graph_model_fills_points_on_their_triangulation(tmp_path):
    data, path = stations(), tmp_path / "model.json"
    layers = [{"alpha": 2.0, "beta": -1.9}]
    model = {"levels": [{"layers": layers}], "noise_std": 0.1}
    path.write_text(json.dumps({"format": "geogmrf-model", "version": 1, "model": model}))
    one, other = (
        geogmrf.interpolate(data, "v", model=geogmrf.load(path), graph=graph, std=False)
        for graph in (None, geogmrf.Graph.from_points(data))
    )
    np.testing.assert_allclose(one.filled, other.filled, atol=1e-3)
    assert not geogmrf.fit(data, "v", layers=1).is_continuous


def test_the_prior_in_information_form_has_the_model_s_variogram():
    data = stations(40, 0)
    model, steps = geogmrf.fit(data, "v"), data.get_coordinates().values @ [1j, 1]
    prior, steps = model.to_gmrf(geogmrf.Graph.from_points(data)), steps[1:] - steps[0]
    expected = model.variogram(np.inf) - model.variogram(abs(steps), np.angle(steps, deg=True))
    np.testing.assert_allclose(prior.covariance[0, 1:], expected, atol=1e-7)
    np.testing.assert_allclose(prior.mean, model.offset, atol=1e-7)


def test_a_series_takes_a_model_of_points_and_may_hold_only_one_date():
    day = stations(40, 10)
    series = pd.concat([day.assign(date="2020-01-01"), day.assign(date="2020-01-02")], ignore_index=True)
    model, alone = geogmrf.fit(day, "v"), geogmrf.interpolate(day, "v")
    found = geogmrf.interpolate(series, "v", time="date", model=model, per_slice=True)
    np.testing.assert_allclose(found.filled[50:], alone.filled, atol=1e-9)
    series.loc[50:, "v"] = np.nan
    found = geogmrf.interpolate(series, "v", time="date", model=model)
    assert (abs(found.filled[:50] - alone.filled) < 0.05 * alone.predictive_std).all()
    assert (found.posterior_std[50:].values > found.posterior_std[:50].values).all()
    assert geogmrf.fit(series, "v", time="date").is_continuous
