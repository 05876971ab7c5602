"""What a result records of suspects and of the request, and what the map and the summary make of it."""

import numpy as np
import pytest
import xarray as xr
from kinds_of_data import TYPO, cells, districts
from matplotlib import pyplot

import geogmrf
from geogmrf.maps.marks import marks
from geogmrf.maps.readouts import tool_text
from geogmrf.plotting.contents import layout_of, quantity_in
from geogmrf.plotting.slices import ResultSlice

pytestmark = pytest.mark.filterwarnings("ignore::geogmrf.SuspectWarning")


def said(result):
    return " ".join(geogmrf.describe(result).split())


def ringed(result):
    shown = ResultSlice(layout_of(result), result)
    return [shown.layout.address(place) for place in shown.suspects]


def test_a_spike_is_found_again_after_saving_and_cropping_and_only_on_its_date(tmp_path):
    height = cells()["height"]
    stack = xr.concat([height.where(height < 900), height], "day")
    posterior = geogmrf.condition(stack, per_slice=True)
    posterior.result().to_netcdf(tmp_path / "out.nc")
    result = xr.load_dataset(tmp_path / "out.nc")
    assert "1 isolated value that" in said(result)
    assert ringed(result.isel(day=1, x=slice(2, None), y=slice(None, None, -1))) == [(40, 30)]
    assert ringed(result.isel(day=0)) == ringed(result.isel(day=1, x=slice(9, None))) == []
    assert [posterior.isel(day=day).result().attrs.get("geogmrf_screened") for day in (0, 1)] == [None, 1]
    assert "isolated" not in said(geogmrf.interpolate(height, screen=False))
    assert "Any isolated values" in said(geogmrf.interpolate(height.chunk()))
    assert height.gmrf.suspects()["place"].tolist() == [(40, 30)]


def test_a_suspect_polygon_is_ringed_and_explained_and_sets_no_colour():
    result = geogmrf.interpolate(districts().set_axis(np.arange(64) + 100), "typo")
    assert ringed(result) == [100 + TYPO] and ringed(result.reset_index(drop=True)) == [TYPO]
    view = geogmrf.explore(result)
    state = view.store.state
    assert [mark.vertices.tolist() for mark in marks(state) if mark.kind == "suspect"] == [[[45, 55]]]
    assert 21 < state.scales.value.high < 25
    view.select(100 + TYPO)
    assert "looks wrong" in tool_text(view.store.state)
    view.close()
    labels = [text.get_text() for text in geogmrf.plot(result).legends[0].get_texts()]
    pyplot.close("all")
    assert "looks wrong, and was not used" in labels


def test_the_exposures_name_and_a_given_model_are_recorded():
    result = geogmrf.interpolate(districts(), "cases", exposure="people")
    assert quantity_in(result).units == "per unit of people"
    assert "separate step" not in said(result)
    model = geogmrf.posterior_of(result).model
    assert "separate step" in said(geogmrf.interpolate(districts(), "cases", exposure="people", model=model))


def test_a_reopened_posterior_does_not_take_its_model_for_given():
    result = geogmrf.interpolate(cells(), "height")
    assert geogmrf.posterior_of(result.copy()).result().attrs == result.attrs
