"""Stations between cells and means over polygons, against dense algebra."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy import linalg

import geogmrf
from geogmrf.geometry.coverage import bilinear_weights
from geogmrf.geometry.grid import Grid
from geogmrf.inference.field_posterior import field_posterior
from geogmrf.io.dispatch import open_source
from geogmrf.model import defaults


def template(height=18, width=22):
    return xr.DataArray(
        np.zeros((height, width)), {"y": np.arange(height) + 0.5, "x": np.arange(width) + 0.5}
    )


def districts(count, width, height, seed=0):
    box, seeds = shapely.box(0, 0, width, height), np.random.default_rng(seed).random((count, 2))
    cells = shapely.voronoi_polygons(shapely.multipoints(seeds * [width, height]), extend_to=box)
    return shapely.intersection(shapely.get_parts(cells), box)


def table(shapes, values, **keywords):
    return gpd.GeoDataFrame({"v": values}, geometry=list(shapes), **keywords)


def wave(x, y):
    return np.sin(x / 4) + np.cos(y / 5)


@pytest.fixture(scope="module")
def model():
    grid = template()
    noise = np.random.default_rng(0).standard_normal(grid.shape)
    return geogmrf.fit(grid + wave(grid.x, grid.y) + 0.02 * noise.cumsum(axis=0).cumsum(axis=1), layers=1)


def test_a_polygon_covers_exact_shares_of_cells():
    ring = shapely.Point(9.3, 8.1).buffer(6).difference(shapely.Point(9, 9).buffer(2.2))
    pieces = shapely.MultiPolygon([shapely.box(1, 1, 3, 4), shapely.box(15.2, 3.1, 15.5, 3.3).reverse()])
    bow_tie = shapely.Polygon([(2, 10), (8, 16), (8, 10), (2, 16)])
    shapes = [ring, pieces, bow_tie, shapely.box(4.2, 4.2, 4.3, 4.4), *districts(5, 22, 18)]
    one = open_source(table(shapes, np.arange(9.0)), "v", grid=template()).slices[0]
    y, x = np.indices((18, 22)).reshape(2, -1)
    for row, weights in zip(one.footprints.rows, one.footprints.weights.toarray(), strict=True):
        shape = shapely.make_valid(shapes[int(one.values[row])])
        expected = shapely.area(shapely.intersection(shapely.box(x, y, x + 1, y + 1), shape)) / shape.area
        np.testing.assert_allclose(weights, expected, atol=1e-9)
        assert weights[one.nodes[row]] > 0


def test_a_station_reads_a_plane_exactly_and_never_across_a_barrier():
    domain, random = np.ones((6, 7), bool), np.random.default_rng(0)
    domain[:, 3] = domain[2, 1] = False
    nodes, offsets = np.flatnonzero(domain).repeat(4), random.uniform(-0.5, 0.5, (4 * domain.sum(), 2))
    weights = bilinear_weights(Grid(domain.shape, domain=domain), nodes, offsets)
    rows, columns = np.indices(domain.shape).reshape(2, -1)
    field = np.where(domain.ravel(), 2.0 * rows - columns + 100 * (columns > 3), np.nan)
    is_east = columns[nodes] > 3
    np.testing.assert_allclose((weights @ field)[is_east], (field[nodes] + offsets @ [2, -1])[is_east])
    assert (np.abs(weights @ field - field[nodes]) <= 1.5).all()


@pytest.mark.parametrize("kind", ["stations", "mixed"])
def test_the_posterior_is_that_of_dense_algebra(model, kind):
    random, grid = np.random.default_rng(1), template()
    points = [*shapely.points(random.uniform(0, [22, 18], (30, 2))), shapely.Point(3.5, 4.5)]
    polygons = [*districts(14, 22, 18), shapely.box(3, 3, 12, 9), shapely.box(7.1, 7.2, 7.5, 7.5)]
    shapes = points if kind == "stations" else points + polygons
    frame = table(shapes, wave(*shapely.get_coordinates(shapely.centroid(shapes)).T))
    covariate = grid.copy(data=random.standard_normal(grid.shape).cumsum(axis=0))
    source = open_source(frame, "v", grid=grid, covariates=covariate)
    one, values, noise = source.slices[0], source.slices[0].values.copy(), np.full(396 + len(shapes), np.nan)
    values[[-2, -9]], noise[-6:] = np.nan, 0.2
    field = field_posterior(model, source.graph.space, one := replace(one, values=values, noise_std=noise))

    prior, seen, scale = field.prior, ~np.isnan(values), model.scale
    matrix = np.eye(396)[one.nodes]
    matrix[one.footprints.rows] = one.footprints.weights.toarray()
    design = (one.covariates - one.covariates[seen].mean()) / one.covariates[seen].std()
    rows = scale * np.hstack([matrix @ np.eye(prior.n_unknowns)[prior.cells], design])
    noise = np.maximum(field.noise_std[seen], 1e-6 * scale)
    terms = [
        linalg.block_diag(prior.root().toarray(), 1 / defaults.COEFFICIENT_STD),
        rows[seen] / noise[:, None],
    ]
    orthogonal, root = np.linalg.qr(np.vstack(terms))
    spread = linalg.solve_triangular(root, rows.T, "T").T
    covariance, gain = spread @ spread.T, spread @ orthogonal[-seen.sum() :].T / noise
    std = np.sqrt(covariance.diagonal())
    is_open = std > 1e-3 * scale

    np.testing.assert_allclose(
        field.mean, model.offset + gain @ (values[seen] - model.offset), atol=2e-3 * scale
    )
    weights = random.standard_normal(values.size)
    np.testing.assert_allclose(
        field.covariance(weights), covariance @ weights, atol=2e-3 * np.abs(covariance @ weights).max()
    )
    errors = field.std(0.04)[is_open] / std[is_open] - 1
    assert abs(errors.mean()) < 0.04 and 0.01 < np.median(np.abs(errors)) < 0.055
    draws, (variances, modes) = field.anomalies(32, 0), np.linalg.eigh(covariance)
    assert np.mean((draws @ modes[:, -100:]) ** 2 / variances[-100:]) == pytest.approx(1, abs=0.08)
    assert (np.abs(draws[:, ~is_open]) < 0.02 * scale).all()


def means_over(raster, shapes):
    y, x = np.indices(raster.shape).reshape(2, -1)
    areas = shapely.area(shapely.intersection(shapely.box(x, y, x + 1, y + 1), np.asarray(shapes)[:, None]))
    return areas @ raster.values.ravel() / areas.sum(axis=1)


def rough(height=40, width=48, seed=0):
    """A field whose variogram rises about as distance does."""
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(128)] * 2))
    white = np.fft.fft2(np.random.default_rng(seed).standard_normal((128, 128)))
    values = np.fft.ifft2(white / np.hypot(frequencies, 0.01) ** 1.6).real[:height, :width]
    return template(height, width).copy(data=(values - values.mean()) / values.std())


def test_polygons_keep_their_means_and_beat_a_choropleth():
    truth, shapes = rough(), districts(70, 48, 40)
    frame = table(shapes, means_over(truth, shapes))
    posterior = geogmrf.condition(frame, "v", grid=1)
    result, regions = posterior.result().sortby("y"), posterior.regional_mean(frame[:8])
    np.testing.assert_allclose(means_over(result.filled, shapes), frame.v, atol=1e-4)
    np.testing.assert_allclose(regions.posterior_mean, frame.v[:8], atol=1e-4)
    assert (regions.posterior_std < 1e-3).all() and not result.is_observed.any()
    centres = shapely.points(*np.meshgrid(truth.x, truth.y))
    choropleth = frame.v.values[shapely.distance(centres[..., None], shapes).argmin(axis=2)]
    scores = geogmrf.score(truth.values, result.posterior_mean.values, result.predictive_std.values)
    assert 0.5 < scores.rmse / float(np.sqrt(((truth - choropleth) ** 2).mean())) < 0.9
    assert 0.88 < scores.coverage < 0.99
    after = posterior.with_observation((20.5, 20.5), 3.0, noise_std=0).result(std=False).sortby("y")
    assert after.posterior_mean[20, 20] == pytest.approx(3)
    np.testing.assert_allclose(means_over(after.posterior_mean, shapes), frame.v, atol=1e-3)


def test_overlapping_polygons_are_all_kept_and_noise_loosens_them():
    truth, small = rough(), districts(50, 48, 40)
    shapes = [*small, shapely.union_all(small[:20]), shapely.Point(20, 20).buffer(9), small[0]]
    frame = table(shapes, means_over(truth, shapes))
    result = geogmrf.interpolate(frame, "v", grid=truth, std=False)
    np.testing.assert_allclose(means_over(result.filled, shapes), frame.v, atol=1e-4)
    loose = geogmrf.interpolate(frame, "v", grid=truth, noise_std=0.5, std=False)
    assert 0.05 < np.std(means_over(loose.filled, shapes) - frame.v) < 0.5


def test_polygons_that_contradict_each_other_leave_no_spikes():
    truth, small = rough(), districts(50, 48, 40)
    wide = shapely.union_all(small[:25]).buffer(0.05) & shapely.box(0, 0, 48, 40)
    shapes = [*small, wide, small[30]]
    frame = table(shapes, means_over(truth, shapes) + np.r_[np.zeros(50), 0.5, 0.5])
    result = geogmrf.interpolate(frame, "v", grid=truth, std=False)
    assert 0.1 < float(np.sqrt(((result.filled - truth) ** 2).mean())) < 0.6
    assert float(abs(result.filled - truth).max()) < 2.5


def test_a_window_takes_polygons_beyond_it_whole(model):
    shapes = districts(30, 22, 18)
    frame = table(shapes, wave(*shapely.get_coordinates(shapely.centroid(shapes)).T))
    whole, window = (
        geogmrf.interpolate(frame, "v", grid=grid, model=model, std=False).filled
        for grid in (template(), template()[5:12, 6:15])
    )
    np.testing.assert_allclose(window, whole[5:12, 6:15], atol=1e-3)


def test_a_polygon_is_its_part_in_the_domain_and_its_island_stays_in_bounds():
    truth, shapes = rough(), districts(40, 48, 40)
    domain = (truth * 0 + truth.x < 40) | ((abs(truth.x - 42) < 1) & (abs(truth.y - 20) < 1))
    shapes = [shape for shape in shapes if shape.bounds[0] < 38]
    values = means_over(truth * domain, shapes) / means_over(1.0 * domain, shapes)
    result = geogmrf.interpolate(table(shapes, values), "v", grid=truth, domain=domain, std=False)
    assert result.filled.notnull().equals(domain) and float(abs(result.filled).max()) < 4
    kept = means_over(result.filled.fillna(0), shapes) / means_over(1.0 * domain, shapes)
    np.testing.assert_allclose(kept, values, atol=1e-4)


def test_a_covariate_is_averaged_over_each_polygon():
    height, shapes = rough(seed=1).rename("height"), districts(60, 48, 40)
    frame = table(shapes, means_over(3 * height + 0.2 * rough(), shapes))
    posterior = geogmrf.condition(frame, "v", grid=height, covariates=height)
    mean, std = posterior.coefficients.loc["height"]
    assert 0.01 < std < 0.1 and abs(mean - 3) < 3 * std
    np.testing.assert_allclose(means_over(posterior.result(std=False).filled, shapes), frame.v, atol=1e-4)


def test_polygons_on_the_globe_are_weighted_by_area_across_the_seam():
    grid = xr.DataArray(np.zeros((18, 36)), {"lat": np.arange(-85.0, 90, 10), "lon": np.arange(5.0, 360, 10)})
    west, south = np.mgrid[-205:155:45, -80:80:40].reshape(2, -1)
    values = np.sin(np.radians(west)) + south / 40
    frame = table(shapely.box(west, south, west + 45, south + 40), values, crs=4326)
    regions = geogmrf.condition(frame, "v", grid=grid).regional_mean(frame[12:20])
    np.testing.assert_allclose(regions.posterior_mean, values[12:20], atol=1e-4)


def test_stations_between_coarse_cells_give_the_field_at_the_centres():
    x, y = np.random.default_rng(0).uniform(0, [22, 18], (250, 2)).T
    result = geogmrf.interpolate(pd.DataFrame({"x": x, "y": y, "v": wave(x, y)}), "v", grid=1, std=False)
    # Moving each station to its cell's centre would put an error of 0.06 into it.
    assert 0 < float(np.sqrt(((result.posterior_mean - wave(result.x, result.y)) ** 2).mean())) < 0.015


@pytest.fixture(scope="module")
def mountain():
    """Stations, some beyond the DEM, whose true heights differ from its cells'."""
    random, wide = np.random.default_rng(0), 1000 + 300 * rough()
    x, y = random.uniform(0, [48, 40], (150, 2)).T
    height = wide.values[y.astype(int), x.astype(int)] + 100 * random.standard_normal(150)
    frame = pd.DataFrame({"x": x, "y": y, "v": 0.5 * wave(x / 3, y / 3) - 0.0065 * height, "height": height})
    return frame, wide[:, :40].rename("height")


def test_stations_bring_their_own_covariate(mountain):
    frame, dem = mountain
    posterior = geogmrf.condition(frame, "v", grid=dem, covariates=dem)
    assert posterior.coefficients.posterior_mean["height"] == pytest.approx(-0.0065, rel=0.01)
    expected = posterior.result(std=False).posterior_mean
    assert float(abs(expected - 0.5 * wave(dem.x / 3, dem.y / 3) + 0.0065 * dem).mean()) < 0.02
    renamed = frame.rename(columns={"height": "z"})
    array = frame.rename_axis("station").to_xarray().set_coords(["x", "y"])
    for data, covariates in ((renamed, {"height": (dem, "z")}), (array, dem)):
        result = geogmrf.interpolate(data, "v", grid=dem, covariates=covariates, std=False)
        np.testing.assert_allclose(result.posterior_mean, expected, atol=1e-6)


def test_a_station_without_its_own_value_takes_its_cells(mountain):
    frame, dem = mountain
    with pytest.warns(UserWarning, match="points lie off"):
        one = open_source(frame.assign(height=frame.height.mask(frame.y > 20)), "v", grid=dem, covariates=dem)
    used = frame[(frame.y <= 20) | (frame.x < 40)]
    cells = dem.values[used.y.astype(int), used.x.astype(int).clip(upper=39)]
    np.testing.assert_allclose(
        np.sort(one.slices[0].covariates[1600:, 0]), np.sort(np.where(used.y > 20, cells, used.height))
    )


@pytest.mark.parametrize(
    "other", [lambda height: height * 3.28, lambda height: 0 * height + 2, lambda _: "mast"]
)
def test_a_column_that_is_something_else_is_not_used(mountain, other):
    frame, dem = mountain[0].query("x < 40"), mountain[1]
    with pytest.warns(UserWarning, match="own 'height' is not used"):
        source = open_source(frame.assign(height=other(frame.height)), "v", grid=dem, covariates=dem)
    one = source.slices[0]
    np.testing.assert_array_equal(one.covariates[1600:, 0], dem.values.ravel()[one.nodes[1600:]])


def test_the_column_to_fill_is_never_its_own_covariate(mountain):
    frame, dem = mountain[0].query("x < 40"), mountain[1]
    one = open_source(frame, "height", grid=dem, covariates=dem).slices[0]
    np.testing.assert_array_equal(one.covariates[1600:, 0], dem.values.ravel()[one.nodes[1600:]])
    with pytest.raises(ValueError, match="no other column"):
        open_source(frame, "height", grid=dem, covariates={"dem": (dem, "height")})


def test_far_from_the_stations_the_answer_has_their_mean_and_spread():
    x, y = np.random.default_rng(0).uniform(0, 20, (150, 2)).T
    frame = pd.DataFrame({"x": x, "y": y, "v": rough().values[y.astype(int), x.astype(int)] + x / 8})
    far = geogmrf.interpolate(frame, "v", grid=template(90, 90))[{"x": slice(70, None), "y": slice(70, None)}]
    assert abs(float(far.posterior_mean.mean()) - frame.v.mean()) < 0.5 * frame.v.std()
    assert 0.7 < float(far.posterior_std.mean()) / frame.v.std() < 1.3


def test_the_gpu_path_gives_the_same_answer(cupy):
    shapes = [*districts(8, 12, 10), *shapely.points(np.random.default_rng(0).uniform(0, 10, (8, 2)))]
    frame = table(shapes, wave(*shapely.get_coordinates(shapely.centroid(shapes)).T))
    cpu, gpu = (
        geogmrf.condition(frame, "v", grid=1, layers=1, std_error=0.2, device=device)
        for device in ("cpu", "cuda")
    )
    xr.testing.assert_allclose(gpu.result(), cpu.result(), atol=2e-3)
    pd.testing.assert_frame_equal(gpu.regional_mean(None), cpu.regional_mean(None), atol=1e-3)
