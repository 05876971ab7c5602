import gc

import geopandas
import numpy as np
import pytest
import shapely
import xarray as xr
from fields import cloudy, dense_layer, globe, plain_model, smooth, stack
from shapely.affinity import rotate

import geogmrf
from geogmrf.interface.posterior import POSTERIORS_OF_RESULTS

MODEL = plain_model()
# Cells 4 to 11 by 2 to 9, and half of each cell in column 12.
REGION = shapely.box(105, 45, 360, 285)


def region_weights():
    weights = np.zeros((24, 32))
    weights[2:10, 4:12], weights[2:10, 12] = 900, 450
    return weights.ravel()


def layer_matrix():
    return dense_layer(MODEL.levels[0].layers[0], geogmrf.Graph.from_raster(smooth()).adjacency())


def dense_posterior(raster):
    """With a flat prior on the field's level."""
    layer, observed = layer_matrix(), raster.notnull().values.ravel()
    prior = layer.T @ layer
    prior -= np.outer(prior.sum(0), prior.sum(0)) / prior.sum()
    covariance = np.linalg.inv(prior + np.diag(observed / MODEL.noise_std**2))
    return covariance @ (raster.fillna(0).values.ravel() / MODEL.noise_std**2), covariance


@pytest.fixture(scope="module")
def posterior():
    return geogmrf.condition(cloudy(), model=MODEL, std_error=0.02)


@pytest.fixture(scope="module")
def gap(posterior):
    """The row and the place of the most uncertain cell."""
    row = int(posterior.result().posterior_std.values.argmax())
    return row, (30.0 * (row % 32), 30.0 * (row // 32))


def test_regional_sums_match_dense_algebra(posterior):
    (mean, covariance), weights = dense_posterior(cloudy()), region_weights()
    regions = geopandas.GeoSeries([REGION, shapely.box(-90, -90, -60, -60), None], ["in", "out", "none"])
    total, average = posterior.regional_total(regions), posterior.regional_mean(regions)
    expected = np.array([weights @ mean, np.sqrt(weights @ covariance @ weights)])
    np.testing.assert_allclose(total.loc["in", ["posterior_mean", "posterior_std"]], expected, 5e-3)
    np.testing.assert_allclose(
        average.loc["in", ["posterior_mean", "posterior_std"]], expected / weights.sum(), 5e-3
    )
    assert total["area"].tolist() == pytest.approx([weights.sum(), 0, 0])
    assert total["posterior_mean"].isna().tolist() == [False, True, True]


def test_intervals_cover_cells_and_regions_of_simulated_fields():
    rng, n = np.random.default_rng(0), 60
    fields = 10 + np.linalg.solve(layer_matrix(), rng.standard_normal((24 * 32, n))).T
    truth = smooth().expand_dims(run=n).copy(data=fields.reshape(n, 24, 32))
    data = (truth + rng.normal(0, MODEL.noise_std, truth.shape)).where(cloudy().notnull())
    posterior = geogmrf.condition(data, model=MODEL, std_error=0.04)
    result = posterior.result()
    cells = geogmrf.score(truth.where(data.isnull()), result.posterior_mean, result.posterior_std)
    assert cells.coverage == pytest.approx(0.95, abs=0.015)

    boxes = [shapely.box(x - 15, y - 15, x + 225, y + 225) for y in (0, 240, 480) for x in (0, 240, 480, 720)]
    table, means = posterior.regional_mean(boxes), truth.coarsen(y=8, x=8).mean().values.ravel()
    assert ((table["lower"] < means) & (means < table["upper"])).mean() == pytest.approx(0.95, abs=0.025)


def test_regional_means_under_a_transform_agree_with_draws():
    posterior = geogmrf.condition(np.exp(cloudy() - 10), model=plain_model(offset=0.0, transform="log"))
    means = posterior.sample(800, seed=5).mean(["y", "x"])
    table = posterior.regional_mean().iloc[0]
    assert table["posterior_mean"] == pytest.approx(float(means.mean()), abs=0.2 * float(means.std()))
    assert table["posterior_std"] == pytest.approx(float(means.std()), 0.2)


def test_areas_on_the_sphere_and_across_the_seam():
    posterior = geogmrf.condition(globe(), model=MODEL)
    assert posterior.regional_total()["area"].item() == pytest.approx(510.07e6, 1e-4)
    table = posterior.regional_mean([shapely.box(-20, 0, 20, 30), shapely.box(340, 0, 380, 30)])
    assert table["area"].tolist() == pytest.approx([510.07e6 / 9 / 4] * 2, 1e-4)
    cells = posterior.result().posterior_mean.sel(lat=[5, 15, 25], lon=[345, 355, 5, 15])
    expected = float(cells.weighted(np.cos(np.radians(cells.lat))).mean())
    assert table["posterior_mean"].tolist() == pytest.approx([expected] * 2)


def test_regions_and_places_on_a_curvilinear_grid():
    raster = cloudy()
    turned = (raster.x + 1j * raster.y).transpose("y", "x").variable * np.exp(0.3j)
    curved = raster.drop_vars(["x", "y"]).assign_coords(easting=turned.real, northing=turned.imag)
    posterior, region = geogmrf.condition(curved, model=MODEL), rotate(REGION, 0.3, (0, 0), use_radians=True)
    np.testing.assert_allclose(posterior.source.areas(region), region_weights(), atol=1e-6)
    assert posterior.source.locate(np.add(posterior.source.place(100), 5)) == 100


def test_draws_quantiles_and_exceedance_agree(posterior, gap):
    draws = posterior.sample(600)
    assert draws.dims == ("draw", "y", "x") and draws.units == "m"
    np.testing.assert_array_equal(posterior.sample(2), draws[:2])
    assert not np.array_equal(posterior.sample(2, seed=1), draws[:2])
    below = (draws < posterior.quantile([0.1, 0.8])).mean(["draw", "y", "x"])
    np.testing.assert_allclose(below, [0.1, 0.8], atol=0.01)
    assert abs(posterior.exceedance(10.2) - (draws > 10.2).mean("draw")).max() < 0.1


def test_correlation_matches_dense_algebra(posterior, gap):
    covariance = dense_posterior(cloudy())[1]
    expected = covariance[gap[0]] / np.sqrt(covariance.diagonal() * covariance[gap[0], gap[0]])
    np.testing.assert_allclose(posterior.correlation(gap[1]).values.ravel(), expected, rtol=0.12, atol=0.005)


def test_added_observations_give_the_posterior_of_the_larger_data(posterior, gap):
    raster, updated = cloudy(), posterior
    for row, value in [(gap[0], 12.0), (np.flatnonzero(np.isnan(raster.values))[40], 9.0)]:
        raster.values.flat[row] = value
        updated = updated.with_observation(posterior.source.place(row), value)
    (mean, covariance), result = dense_posterior(raster), updated.result()
    np.testing.assert_allclose(result.posterior_mean.values.ravel(), mean, atol=0.01)
    np.testing.assert_allclose(result.posterior_std.values.ravel(), np.sqrt(covariance.diagonal()), 0.25)
    xr.testing.assert_equal(result.filled.where(result.is_observed), cloudy())
    assert result.filled.values.flat[gap[0]] == result.posterior_mean.values.flat[gap[0]]
    assert updated.regional_mean()["posterior_std"].item() == pytest.approx(np.sqrt(covariance.mean()), 0.01)
    assert updated.sample(200).values.reshape(200, -1)[:, gap[0]].std() == pytest.approx(0.05, 0.2)
    assert not posterior.result().is_observed.values.flat[gap[0]]


def test_the_best_next_place_removes_nearly_the_most_variance(posterior):
    covariance = dense_posterior(cloudy())[1]
    removed = (covariance**2).sum(axis=0) / (covariance.diagonal() + MODEL.noise_std**2)
    assert removed[posterior.source.locate(posterior.best_next_place())] > 0.75 * removed.max()


@pytest.mark.parametrize(("place", "message"), [((-100, 0), "outside the raster"), ("here", "pair")])
def test_a_bad_place_is_refused(posterior, place, message):
    with pytest.raises(ValueError, match=message):
        posterior.with_observation(place, 1.0)


def test_a_table_gets_its_answers_by_row():
    cells = cloudy()[::3, ::3].to_dataframe().reset_index().rename(index="p{}".format)
    frame = geopandas.GeoDataFrame(cells, geometry=geopandas.points_from_xy(cells.x, cells.y))
    posterior = geogmrf.condition(frame, "height", model=MODEL)
    result, place = posterior.result(), posterior.best_next_place()
    assert result.attrs["geogmrf_column"] == "height" and np.isnan(frame.loc[place, "height"])
    assert list(posterior.sample(2)) == ["draw_0", "draw_1", "geometry"]
    np.testing.assert_allclose(posterior.quantile(0.5), result["posterior_mean"])
    updated = geogmrf.posterior_of(result).with_observation(place, 12.0, noise_std=0).result().loc[place]
    assert (updated["posterior_mean"], updated["posterior_std"]) == pytest.approx((12, 0))


def test_slices_of_a_stack():
    cube = stack()
    posterior = geogmrf.condition(cube, model=MODEL)
    with pytest.raises(ValueError, match="isel"):
        posterior.correlation((0, 0))
    xr.testing.assert_equal(posterior.isel(time=1).result(), posterior.result().isel(time=1))
    table = posterior.regional_mean(REGION)
    assert table.index.names == ["time", "region"]
    np.testing.assert_allclose(table.loc[cube.time.values[2]], posterior.isel(time=2).regional_mean(REGION))


def test_draws_of_equal_slices_are_independent():
    first, second = geogmrf.condition(cloudy().expand_dims(band=2), model=MODEL).sample()[0]
    assert (first != second).all()


def test_a_result_leads_back_to_its_posterior(tmp_path):
    result = geogmrf.interpolate(cloudy(), model=MODEL, domain=smooth() > 8.5, noise_std=0.1)
    expected = geogmrf.posterior_of(result).regional_mean(REGION)
    result.to_netcdf(tmp_path / "result.nc")
    reopened = geogmrf.posterior_of(xr.load_dataset(tmp_path / "result.nc"))
    np.testing.assert_allclose(reopened.regional_mean(REGION), expected)
    assert geogmrf.posterior_of(result.isel(x=slice(10))) is None
    with xr.open_dataset(tmp_path / "result.nc") as lazy:
        reopened = geogmrf.posterior_of(lazy)
        assert geogmrf.posterior_of(lazy.chunk()) is None
    (tmp_path / "result.nc").unlink()
    np.testing.assert_allclose(reopened.regional_mean(REGION), expected)


def test_a_file_that_is_too_large_to_fill_is_not_read(tmp_path, monkeypatch):
    geogmrf.interpolate(cloudy(), model=MODEL).to_netcdf(tmp_path / "result.nc")
    monkeypatch.setattr("geogmrf.reopening.available_bytes", lambda: 100_000)
    with xr.open_dataset(tmp_path / "result.nc") as lazy:
        assert geogmrf.posterior_of(lazy) is None
        assert not any(held.variable._in_memory for held in lazy.values())


def test_a_posterior_is_kept_only_as_long_as_its_result():
    result = geogmrf.interpolate(cloudy(), model=MODEL, covariates=smooth(seed=1))
    key = id(result)
    assert geogmrf.posterior_of(result).source.covariate_names == ("height",)
    assert geogmrf.posterior_of(result.copy()) is None
    del result
    gc.collect()
    assert key not in POSTERIORS_OF_RESULTS
