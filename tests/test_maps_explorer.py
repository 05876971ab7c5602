import threading

import geopandas
import ipywidgets
import numpy as np
import pandas as pd
import pytest
import rioxarray
import shapely
import xarray as xr
from maps_results import (
    colour_at,
    frame_result,
    picture,
    point,
    press,
    raster_result,
    wavy_raster,
    widgets_in,
)
from matplotlib import colormaps, pyplot
from scipy import stats

import geogmrf
from geogmrf.maps.drawing.picture import FADED
from geogmrf.maps.drawing.scales import PROBABILITY
from geogmrf.maps.views import VIEWS
from geogmrf.maps.widgets import fitting
from geogmrf.maps.wording import estimate_text
from geogmrf.progress import track

GAP = (300.0, 200.0)
MARKUP = "<img src=x onerror=alert(1)> $\\bad{$"


@pytest.fixture
def explore():
    views = []

    def opened(*arguments, **keywords):
        views.append(geogmrf.explore(*arguments, **keywords))
        return views[-1]

    yield opened
    for view in views:
        view.close()
    pyplot.close("all")


@pytest.fixture
def by_hand():
    return raster_result(np.arange(6.0), np.arange(9.0))


@pytest.fixture(scope="module")
def fitted():
    return geogmrf.interpolate(wavy_raster(), std_error=0.08)


def at_gap(result, name):
    return result[name].sel(x=GAP[0], y=GAP[1]).values


def colour_of(cmap, share):
    return pytest.approx(tuple(map(int, colormaps.get_cmap(cmap)(share, bytes=True))), abs=4)


def test_the_mean_and_the_std_are_coloured_by_their_scales(explore, by_hand):
    view = explore(by_hand, cmap="cividis", vmin=0, vmax=100)
    assert colour_at(view, 3, 4) == colour_of("cividis", 0.39)
    assert colour_at(view, 3, 4, side=1) == colour_of("magma", 1.0)
    assert colour_at(view, 4, 4, side=1) == colour_of("magma", 0.25)


def test_observations_fading_and_exceedance(explore, by_hand):
    view = explore(by_hand)
    view.show("observations", "faded")
    assert (colour_at(view, 3, 4)[3], colour_at(view, 4, 4)[3]) == (0, 255)
    assert colour_at(view, 3, 4, side=1)[:3] == FADED != colour_at(view, 4, 4, side=1)[:3]
    view.board.menus[0].value = "exceedance"
    view.board.threshold.value = 38
    assert colour_at(view, 3, 4) == colour_of(PROBABILITY.cmap, stats.norm.sf(38, 39, 2))
    view.board.threshold_slider.value = 1
    assert view.board.threshold.value == pytest.approx(53, abs=1)
    assert colour_at(view, 3, 4) == colour_of(PROBABILITY.cmap, 0.0)


def test_gaps_are_outlined_on_request(explore, by_hand):
    view = explore(by_hand)
    white = (255, 255, 255, 255)
    assert not (picture(view) == white).all(-1).any()
    view.outline.value = True
    columns = np.flatnonzero((picture(view)[200] == white).all(-1))
    edges = view.board.screen.viewport.centres()[0][columns]
    np.testing.assert_allclose(edges, [-0.5, 0.5, 2.5, 3.5, 5.5, 6.5], atol=0.03)


def test_hover_and_click_report_the_cell(explore, by_hand):
    view = explore(by_hand)
    point(view, "mousemove", 4.3, 1.8, side=1)
    assert view.tools.hover.value == "x 4, y 2 · 22.00 ± 0.50 · observed: 22.25"
    point(view, "click", 2.6, 0.4)
    assert view.tools.answer.value == "Selected: x 3, y 0 · 3.0 ± 2.0 · not observed"
    assert view.selection.place[["x", "y", "posterior_mean", "is_observed"]].tolist() == [3, 0, 3, False]
    point(view, "click", 20, 20)
    assert view.selection.place is None


@pytest.mark.parametrize(
    ("mean", "std", "text"),
    [
        (12345.6, 321, "12,350 ± 320 m"),
        (0.012345, 0.00123, "0.0123 ± 0.0012 m"),
        (7.25, 0, "7.25 ± 0 m"),
        (2, np.nan, "2 m"),
    ],
)
def test_values_keep_the_digits_that_their_std_supports(mean, std, text):
    assert estimate_text(mean, std, "m") == text


def test_a_drawn_line_gives_a_profile(explore, by_hand):
    view = explore(by_hand)
    view.tools.choice.value = "Profile"
    for event, x in (("click", 0.5), ("click", 4.49), ("click", 4.49), ("dblclick", 4.49)):
        point(view, event, x + 0.001, 2)
    profile = view.selection.profile
    assert profile["posterior_mean"].tolist() == [19, 20, 21, 22]
    np.testing.assert_allclose(profile.index, [0.5, 1.5, 2.5, 3.5], atol=0.02)
    assert view.tools.chart.value.startswith("<svg")
    point(view, "click", 1, 1)
    assert view.selection.profile is None


def test_a_profile_across_the_dateline_is_measured_in_km(explore):
    view = explore(raster_result(np.arange(55, 66.0), np.arange(0.05, 360, 0.1), ("lat", "lon")))
    assert view.profile([(175, 60), (-175, 60)]).index[-1] == pytest.approx(556, rel=0.01)


def test_a_stack_has_a_labelled_slider(explore, by_hand):
    days = pd.Index(pd.to_datetime(["2021-03-01", "2021-03-02"]), name="time")
    view = explore(xr.concat([by_hand, by_hand.assign(posterior_mean=by_hand.posterior_mean + 9)], days))
    before = colour_at(view, 3, 4)
    view.sliders["time"].value = 1
    assert view.select((3, 4))["posterior_mean"] == 48
    assert colour_at(view, 3, 3) == before
    assert "time 2021-03-02" in [getattr(one, "value", None) for one in widgets_in(view)]


def test_a_table_is_read_by_label_whatever_its_other_columns(explore):
    frame = frame_result(shapely.box([0, 1, 2], 0, [1, 2, 3], 1), index=["a", "b", "c"])
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), filled=pd.array([0, None, 2], dtype="Float64"))
    view = explore(frame)
    view.show("observations")
    point(view, "click", 1.5, 0.5)
    assert view.selection.place.name == "b"
    assert view.select("c")["posterior_std"] == 1.2
    assert view.error is None


def test_names_from_the_data_stay_text(explore, by_hand, tmp_path):
    by_hand["posterior_mean"].attrs = {"long_name": MARKUP, "units": MARKUP}
    by_hand["x"].attrs["units"] = MARKUP
    raster = explore(by_hand.expand_dims({MARKUP: [MARKUP, "b"]}))
    raster.select((3, 4))
    table = explore(frame_result([shapely.box(0, 0, 1, 1)], index=[MARKUP]))
    table.select(MARKUP)
    raster.profile([(0, 0), (5, 5)])
    for view in (raster, table):
        markup = "".join(one.value for one in widgets_in(view) if isinstance(one, ipywidgets.HTML))
        assert "&lt;img" in markup and "<img" not in markup
    raster.save(tmp_path / "map.png")


def test_an_error_in_a_callback_appears_in_the_widget(explore, by_hand, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.png").write_text("mine")
    view = explore(by_hand)
    press(view, "Save")
    assert isinstance(view.error, FileExistsError)
    assert view.jobs.alert.layout.display is None and "map.png exists" in view.jobs.alert.children[0].value
    assert (tmp_path / "map.png").read_text() == "mine"


def test_the_figure_shows_the_view(explore, by_hand, tmp_path):
    view = explore(by_hand, vmin=0, vmax=60)
    view.zoom_to(2, 1, 4, 3)
    view.show(right="exceedance", threshold=20)
    left, left_bar, _, right_bar = view.figure().axes
    assert left.get_ylim() == pytest.approx((1, 3), abs=0.05)
    assert (left_bar.get_xlim(), right_bar.get_xlabel()) == ((0, 60), "Probability of exceeding 20")
    view.save(tmp_path / "map.pdf")
    assert (tmp_path / "map.pdf").read_bytes().startswith(b"%PDF")


def test_only_a_basemap_brings_tiles(explore):
    result = raster_result(np.arange(4.0), np.arange(5.0), ("lat", "lon"))
    tiles = "/tiles/{z}/{x}/{y}.png"
    for basemap, urls in ((None, []), (tiles, [tiles])):
        layers = explore(result, basemap=basemap).board.screen.maps[0].layers
        assert [layer.url for layer in layers if "{z}" in getattr(layer, "url", "")] == urls


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"layers": 2}, TypeError, "result already"),
        ({"vmin": 3, "vmax": 1}, ValueError, "vmin must be below"),
        ({"basemap": "streets"}, ValueError, "basemap takes"),
    ],
)
def test_bad_keywords_are_refused(keywords, error, words):
    with pytest.raises(error, match=words):
        geogmrf.explore(raster_result(np.arange(4.0), np.arange(5.0), ("lat", "lon")), **keywords)


def test_values_without_positions_are_refused():
    with pytest.raises(ValueError, match="no positions"):
        geogmrf.explore(xr.Dataset({"posterior_mean": ("node", [1.0, 2.0])}))


def test_one_variable_of_a_whole_dataset_is_chosen_by_name(explore, by_hand):
    parts = [
        one.rename({name: f"{prefix}_{name}" for name in one})
        for prefix, one in (("a", by_hand), ("b", by_hand * 2))
    ]
    with pytest.raises(ValueError, match=r"\['a', 'b'\]"):
        explore(xr.merge(parts))
    assert explore(xr.merge(parts), "b").select((3, 0))["posterior_mean"] == 6


def test_a_result_from_a_file_has_no_controls_that_need_a_model(explore, fitted, tmp_path):
    fitted.to_netcdf(tmp_path / "result.nc")
    with xr.open_dataset(tmp_path / "result.nc") as reopened:
        view = explore(reopened)
        assert view.select(GAP)["posterior_std"] == at_gap(fitted, "posterior_std")
        assert view.tools.choice.options == ("Inspect", "Profile")
        assert {name for _, name in view.board.menus[0].options} == set(VIEWS) - {"draw", "correlation"}
        with pytest.raises(ValueError, match="needs the model"):
            view.add_measurement(GAP, 1.0)


def test_a_result_from_a_geotiff_is_not_taken_for_data_with_gaps(explore, fitted, tmp_path):
    fitted.rio.to_raster(tmp_path / "result.tif")
    with rioxarray.open_rasterio(tmp_path / "result.tif") as reopened:
        view = explore(reopened)
        assert view.fit_panel is None
        assert view.select(GAP)["posterior_std"] == pytest.approx(at_gap(fitted, "posterior_std"))
        assert view.select((0, 0))["is_observed"]


def test_polygons_answer_what_if_by_label(explore):
    x, y = np.mgrid[:8, :8].reshape(2, -1)
    rate = np.where((x == 4) & (y == 4), np.nan, np.sin(x / 2) + np.cos(y / 3))
    shapes = shapely.box(176 + x, y, 177 + x, y + 1)
    shapes = shapely.transform(shapes, lambda xy: xy - np.repeat(x >= 4, 5)[:, None] * [360, 0])
    frame = geopandas.GeoDataFrame(
        {"rate": rate}, [f"area {n}" for n in range(64)], geometry=shapes, crs=4326
    )
    view = explore(frame, "rate", layers=1).wait()
    view.show("draw", "correlation")
    before = view.select("area 36")["posterior_std"]
    view.add_measurement("area 36", 1.0, noise_std=before / 100)
    assert view.result.loc["area 36", "posterior_std"] < before / 50
    region = view.region([(179, 0), (-179, 0), (-179, 1), (179, 1)])
    assert region["posterior_mean"] == pytest.approx(
        view.result["posterior_mean"].iloc[[24, 32]].mean(), rel=1e-3
    )
    press(view, "Clear")
    assert view.selection == (None,) * 4 and len(view.measurements) == 1 and view.error is None


def test_what_if_shows_correlation_then_adds_and_undoes(explore, fitted):
    view = explore(fitted)
    untouched, before = fitted.copy(deep=True), picture(view, side=1)
    view.tools.choice.value = "What if"
    point(view, "click", *GAP)
    assert view.board.views == ["mean", "correlation"]
    assert colour_at(view, *GAP, side=1) == colour_of("RdBu_r", 1.0)
    view.tools.value.value = 12.5
    press(view, "Add measurement")
    assert at_gap(view.result, "posterior_std") < at_gap(fitted, "posterior_std") / 2
    assert at_gap(view.result, "filled") == 12.5
    assert sum(colour_at(view, *GAP, side=1)) < before.sum(-1).max() / 1.5
    assert view.measurements[["x", "y", "value"]].values.tolist() == [[*GAP, 12.5]]
    press(view, "Undo")
    np.testing.assert_array_equal(picture(view, side=1), before)
    assert view.measurements.empty and view.error is None
    xr.testing.assert_identical(view.result, untouched)


def test_the_best_next_place_is_in_the_gap(explore, fitted):
    view = explore(fitted)
    assert view.best_next_place() == pytest.approx(GAP, abs=60)
    assert "suggested" in [mark.kind for mark in view.tools.marks()]


def test_a_drawn_region_gives_the_joint_mean(explore, fitted):
    view, corners = explore(fitted), [(200, 100), (400, 120), (330, 300)]
    view.tools.choice.value = "Region"
    for corner in corners:
        point(view, "click", *corner)
    expected = geogmrf.posterior_of(fitted).regional_mean(shapely.Polygon(corners)).iloc[0]
    assert view.selection.region[expected.index].tolist() == pytest.approx(expected.tolist(), rel=1e-3)
    assert (
        estimate_text(expected["posterior_mean"], expected["posterior_std"], "m") in view.tools.answer.value
    )


def test_each_draw_differs_in_the_gap(explore, fitted):
    view = explore(fitted)
    view.show("draw")
    first = picture(view)
    press(view, "Another draw")
    assert colour_at(view, *GAP)[3] == 255 and (picture(view) != first).any()


def test_exceedance_after_a_transform_comes_from_the_posterior(explore):
    posterior = geogmrf.condition(np.exp(2 * wavy_raster() - 20), transform="log", std_error=0.1)
    view = explore(posterior)
    median = float(posterior.quantile(0.5).sel(x=GAP[0], y=GAP[1]))
    view.show("exceedance", threshold=median)
    assert colour_at(view, *GAP) == colour_of(PROBABILITY.cmap, 0.5)


def test_a_measurement_changes_only_its_slice_of_a_stack(explore, fitted):
    stack = xr.concat([wavy_raster(), wavy_raster() + 1], pd.Index([5, 10], name="depth_level"))
    result = geogmrf.interpolate(stack, model=geogmrf.posterior_of(fitted).model, std_error=0.1)
    view = explore(result)
    view.sliders["depth_level"].value = 1
    view.add_measurement(GAP, 11.0, noise_std=0.001)
    np.testing.assert_allclose(
        at_gap(view.result, "posterior_std"), [at_gap(result, "posterior_std")[0], 0.001], 0.01
    )
    assert view.measurements["depth_level"].tolist() == [10]


def test_raw_data_are_fitted_in_stages_and_refitted_with_the_measurements_kept(explore, monkeypatch):
    stages, load = [], fitting.Study.load

    def recording(study, result, posterior):
        stages.append(("posterior_mean" in result, result.attrs.get("geogmrf_std_error")))
        load(study, result, posterior)

    monkeypatch.setattr(fitting.Study, "load", recording)
    view = explore(wavy_raster(), std_error=0.08, layers=1).wait()
    assert stages == [(False, None), (True, None), (True, fitting.ROUGH_STD_ERROR), (True, 0.08)]
    assert view.board.views == ["mean", "std"]
    view.add_measurement(GAP, 12.5)
    view.fit_panel.layers.value, view.fit_panel.noise.value = 2, "0.2"
    press(view, "Refit")
    assert len(view.posterior.model.levels[0].layers) == 2
    assert view.result.attrs["geogmrf_noise_std"] == 0.2
    assert at_gap(view.result, "filled") == 12.5 and view.error is None


def test_a_fit_runs_in_the_background_and_can_be_cancelled(explore, monkeypatch):
    started, go_on = threading.Event(), threading.Event()

    def slow_fit(*_, **__):
        for _ in track(range(2), "Fitting"):
            started.set()
            go_on.wait(60)
        raise AssertionError("The fit went on after it was cancelled.")

    monkeypatch.setattr(fitting, "condition", slow_fit)
    view = explore(wavy_raster())
    assert started.wait(60) and view.jobs.progress.layout.display is None
    assert view.board.views == ["observations", "observations"] and colour_at(view, 50, 50)[3] == 255
    view.jobs.progress.children[-1].click()
    go_on.set()
    assert view.wait().posterior is None and view.error is None
    assert view.jobs.progress.layout.display == "none"


def test_a_failed_fit_says_why(explore):
    view = explore(wavy_raster() - 10, transform="log").wait()
    assert "needs positive values" in view.jobs.alert.children[0].value
