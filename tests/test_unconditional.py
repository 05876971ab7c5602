"""Draws from a model alone, against its spectrum and against dense covariances."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import xarray as xr
from fields import dense_layer, globe, plain_model, smooth, stack
from raster_models import raster_model

import geogmrf
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Level, Matern, PointLayer
from geogmrf.model.spectrum import Frequencies
from geogmrf.simulation.prior_draws import PriorDraws


def spectral_covariance(model, down, across):
    frequencies = Frequencies(4 * model.levels[-1].spacing)
    same, opposite = sum(frequencies.density(level, 1.0, 1.0) for level in model.levels)
    (cos_y, cos_x), (sin_y, sin_x) = frequencies.waves(np.array([down, across]))
    return model.scale**2 * (cos_y @ (same + opposite) @ cos_x - sin_y @ (same - opposite) @ sin_x) / 2


def test_a_raster_has_the_mean_and_covariance_of_the_spectrum_even_at_its_corners():
    model = replace(raster_model((0.5, 0.7, 1.0), depth=2), scale=3.0, offset=50.0)
    template = xr.DataArray(np.full((20, 30), np.nan), dims=("y", "x"), attrs={"valid_range": (5, 9)})
    draws = geogmrf.simulate_unconditional(model, template, n=800).values - 50
    variance = spectral_covariance(model, 0, 0)
    assert abs(draws.mean()) < 0.12 * variance**0.5
    assert np.mean(draws[:, ::19, ::29] ** 2) == pytest.approx(variance, rel=0.1)
    for down, across in [(0, 1), (1, 0), (2, 2), (2, -2), (9, 12)]:
        moved = np.roll(draws, (-down, -across), (1, 2))
        steps = (moved - draws)[:, : 20 - down, max(-across, 0) : 30 - max(across, 0)]
        expected = variance - spectral_covariance(model, down, across)
        assert np.mean(steps**2) / 2 == pytest.approx(expected, rel=0.06)


def test_a_globe_has_no_seam_and_keeps_its_labels_transform_and_domain():
    template, model = globe(), replace(raster_model(), transform="log")
    draws = geogmrf.simulate_unconditional(
        model, template, n=100, domain=(template.lat < 70).broadcast_like(template)
    )
    assert draws.dims == ("draw", "lat", "lon") and draws.units == "m"
    assert (draws.notnull() == (template.lat < 70)).all() and draws.min() > 0
    steps = ((np.log(draws) - np.log(draws).roll(lon=1)) ** 2).mean(["draw", "lat"])
    assert 0.8 < steps.min() / steps.mean() < steps.max() / steps.mean() < 1.25
    xr.testing.assert_equal(
        geogmrf.simulate_unconditional(model, template, n=3).where(draws.notnull()), draws[:3]
    )


def test_roughness_follows_the_template_only_when_asked():
    template = smooth((40, 80))
    template = (template - 10) * xr.where(template.x < 1200, 1, 10)
    model = geogmrf.fit(template)
    for is_local, least, most in ((False, 0.8, 1.25), (True, 4, 14)):
        steps = geogmrf.simulate_unconditional(model, template, n=16, local_roughness=is_local).diff("y", 2)
        assert least < steps[..., 50:].std() / steps[..., :30].std() < most


def test_a_graph_has_the_dense_covariance_about_its_own_mean():
    graph, model = geogmrf.Graph.from_edges(np.arange(11), np.arange(1, 12)), plain_model(noise_std=0.5)
    factor = (np.eye(12) - 1 / 12) @ np.linalg.inv(dense_layer(model.levels[0].layers[0], graph.adjacency()))
    draws = PriorDraws(model, graph.space, Observations(np.zeros(12))).draws(2000, 0, noise=True)
    expected = factor @ factor.T + 0.25 * np.eye(12)
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=0.08 * expected.max())
    np.testing.assert_allclose(geogmrf.simulate_unconditional(model, graph, n=3).mean("node"), 10)


def test_points_have_the_variogram_of_their_model():
    layer = PointLayer((Matern(1.0, 30.0, 1.5),), anisotropy=2.0, azimuth=90.0)
    model = DGMRF((Level((layer,)),), 0.3, scale=2.0, offset=5.0, units="m")
    table = gpd.GeoDataFrame(
        geometry=gpd.points_from_xy([0, 10, 0], [0, 0, 10]), index=list("abc"), crs=32632
    )
    draws = geogmrf.simulate_unconditional(model, table, n=1500, noise=True)
    assert draws.geometry.equals(table.geometry)
    first, *others = draws.filter(like="draw").to_numpy()
    np.testing.assert_allclose(np.mean((others - first) ** 2, 1) / 2, model.variogram(10, [90, 0]), 0.1)
    assert first.mean() == pytest.approx(5, abs=0.15)
    with pytest.raises(ValueError, match="ranges in m"):
        geogmrf.simulate_unconditional(model, table.to_crs(3857))
    with pytest.raises(ValueError, match="only points"):
        geogmrf.simulate_unconditional(model, smooth())


def test_a_stack_is_refused():
    with pytest.raises(ValueError, match="how slices go together"):
        geogmrf.simulate_unconditional(raster_model(), stack())


@pytest.mark.parametrize("local_roughness", [False, True])
def test_the_fields_are_in_the_units_that_they_are_labelled_with(local_roughness):
    model, template = replace(raster_model(), offset=10.0, value_units="m"), smooth()
    metres, kilometres = (
        geogmrf.simulate_unconditional(model, own, local_roughness=local_roughness)
        for own in (template, (template / 1000).assign_attrs(units="km"))
    )
    assert (metres.units, kilometres.units) == ("m", "km")
    np.testing.assert_allclose(1000 * kilometres, metres, 1e-4)


@pytest.mark.parametrize("attributes", [{}, {"units": "K", "standard_name": "air_temperature"}])
def test_a_template_of_another_quantity_gives_only_its_places(attributes):
    model, template = replace(raster_model(), value_units="m"), smooth()
    draws = geogmrf.simulate_unconditional(model, template.drop_attrs().assign_attrs(attributes))
    assert draws.attrs == {"long_name": "the field", "units": "m"}
    xr.testing.assert_equal(draws, geogmrf.simulate_unconditional(model, template))
