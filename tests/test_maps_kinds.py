"""Counts, rain, fractions and areas on the map."""

import numpy as np
import pytest
import shapely
from fields import smooth
from kinds_of_data import GAP, cells, districts
from matplotlib import pyplot
from test_maps_explorer import explore  # noqa: F401

import geogmrf
from geogmrf.maps.readouts import tool_text
from geogmrf.maps.state import WHAT_IF
from geogmrf.maps.views import map_layer, obstacle
from geogmrf.maps.wording import estimate_text
from geogmrf.plotting.drawing.scales import LOG, Colouring, std_scale

# ruff: noqa: F811


def test_counts_are_rates_in_every_tool(explore):
    view = explore(districts(), "cases", exposure="people").wait()
    assert view.store.state.scenario.quantity.name == "rate of cases"
    assert view.fit_panel.noise not in view.fit_panel.widget.children
    view.region([(0, 0), (40, 0), (40, 40), (0, 40)])
    total = view.posterior.regional_total(shapely.box(0, 0, 40, 40)).iloc[0]
    count = estimate_text(total["posterior_mean"], total["posterior_std"], "")
    assert tool_text(view.store.state).startswith("Regional rate")
    assert tool_text(view.store.state).endswith(f"expected count {count}")
    mean, std, people = view.result.loc[GAP, ["posterior_mean", "posterior_std", "people"]]
    view.add_measurement(GAP, 0)
    after = view.result["posterior_mean"][GAP]
    # As a gamma distribution of these moments would, after a count of 0.
    assert mean / after - 1 == pytest.approx(people * std**2 / mean, rel=0.15)
    view.fit_panel.start()
    assert view.wait().error is None and view.result["posterior_mean"][GAP] == pytest.approx(after)


def test_a_rate_of_zero_needs_an_exposure():
    posterior = geogmrf.condition(districts(), "cases", exposure="people", grid=10)
    with pytest.raises(ValueError, match="Without an exposure at that place"):
        posterior.with_observation((35, 35), 0)


def test_zero_counts_leave_the_scale_logarithmic():
    scale = Colouring().scale(np.append(np.zeros(50), np.geomspace(0.001, 0.1, 50)), LOG)
    assert scale.spacing is LOG and scale.low == pytest.approx(0.001, rel=0.1) and scale.fraction(0.0) == 0


def test_a_std_of_zero_is_on_the_scale():
    assert std_scale(np.array([0, 0, 0.9, 1.0, 1.1])).low == 0 < std_scale(np.array([0.9, 1.0, 1.1])).low


def test_rain_is_pale_where_dry_and_takes_a_dry_reading(explore):
    view = explore(geogmrf.interpolate(cells(), "rain", transform="sqrt"))
    scale = view.store.state.scales.value
    assert scale.low == scale.ticks()[0] == 0 and scale.open_ends == "max"
    assert scale.palette[0, :3].min() > 230 > scale.palette[-1, :3].max()
    view.show("exceedance", threshold=0)
    chances = view.posterior.exceedance(0).where(~view.result["is_observed"])
    doubtful = chances.isel(abs(chances - 0.5).argmin(...))
    place = float(doubtful.x), float(doubtful.y)

    def shown():
        state = view.store.state
        return map_layer(state, "exceedance").read(np.array([state.layout.place_at(place)]), True).item()

    assert 0.1 < shown() == pytest.approx(float(doubtful))
    view.add_measurement(place, 0)
    assert shown() == 0


def test_fractions_that_reach_their_bounds_have_a_closed_scale(explore):
    scale = explore(geogmrf.interpolate(cells(), "cover", transform="logit")).store.state.scales.value
    assert (scale.low, scale.high, scale.open_ends) == (0, 1, "neither")
    assert scale.ticks()[[0, -1]].tolist() == [0, 1]


def test_an_observed_polygon_says_why_it_takes_no_measurement(explore):
    view = explore(geogmrf.interpolate(districts(), "share"))
    view.store.update(tool=WHAT_IF)
    for place, is_exact in ((0, True), (GAP, False)):
        view.select(place)
        state = view.store.state
        assert ("known exactly" in tool_text(state)) == is_exact
        assert ("known exactly" in map_layer(state, "correlation").label) == is_exact
    with pytest.raises(ValueError, match="known exactly"):
        view.add_measurement(0, 25, noise_std=1)
    assert view.measurements.empty
    assert "Observed values were taken as exact" in " ".join(geogmrf.describe(view.result).split())


def test_polygons_on_a_grid_have_no_map_of_observations(explore):
    view = explore(districts(), "share", grid=5).wait()
    assert view.error is None and "are polygons" in obstacle(view.store.state, "observations")
    titles = [ax.get_title() for ax in geogmrf.plot(view.result).axes if ax.get_title()]
    pyplot.close("all")
    assert titles == ["Posterior mean", "Posterior std"]


@pytest.mark.filterwarnings("error::geogmrf.SuspectWarning")
def test_the_map_tells_of_suspects_in_place_of_a_warning(explore):
    data = smooth()
    data[5, 5], data[10:14, 10:14] = 500, np.nan
    view = explore(data).wait()
    assert view.error is None and "look wrong: 1." in view.store.state.fit_summary
    with pytest.raises(geogmrf.SuspectWarning):
        geogmrf.interpolate(data)
