"""The widget in a real JupyterLab. One notebook serves all tests, and each runs its own cell."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from maps_lab import find_chromium, open_notebook
from maps_results import decoded
from playwright.sync_api import expect

IMPORTS = f"""\
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
import geogmrf, numpy as np, shapely, maps_results
"""
CELLS = {
    "cells": "geogmrf.explore(maps_results.raster_result(np.arange(6.0), np.arange(9.0)))",
    "raw": "geogmrf.explore(maps_results.wavy_raster(), std_error=0.08, layers=1)",
    "polygons": """\
shapes = shapely.box([176, -180], 60, [180, -176], 62)
labels = ["west", "<b id=planted>$east$</b>"]
frame = maps_results.frame_result(shapes, 4326, labels)
geogmrf.explore(frame, basemap="/no-tiles/{z}/{x}/{y}.png")""",
}


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    if find_chromium() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no browser: install Debian's chromium")
    expect.set_options(timeout=120_000)
    with open_notebook(tmp_path_factory.mktemp("lab"), [IMPORTS + cell for cell in CELLS.values()]) as opened:
        yield opened


@pytest.fixture
def run(notebook):
    yield lambda name: notebook.run(list(CELLS).index(name))
    expect(notebook.page.locator(".gmrf-error")).to_be_hidden(timeout=1000)
    assert notebook.errors == []
    assert [
        url for url in notebook.requests if not url.startswith((notebook.address, "data:", "blob:"))
    ] == []


def picture(widget, side):
    return widget.locator("img.leaflet-image-layer").nth(side)


def wait_until_drawn(widget):
    """Until both pictures just cover their maps. Before a redraw, Leaflet moves and stretches old ones."""
    widget.page.wait_for_function(
        """() => [...document.querySelectorAll('.gmrf img.leaflet-image-layer')].every(image => {
            const a = image.getBoundingClientRect();
            const b = image.closest('.leaflet-container').getBoundingClientRect();
            const sides = ['left', 'right', 'top', 'bottom'];
            return image.complete && sides.every(side => Math.abs(a[side] - b[side]) < 2);
        })"""
    )


def covered(widget, side):
    wait_until_drawn(widget)
    return decoded(picture(widget, side).get_attribute("src"))[..., 3] > 0


def on_data(widget, side, across, down):
    """The page position at shares of the drawn data's width and height, found from the picture itself."""
    mask, box = covered(widget, side), picture(widget, side).bounding_box()
    rows, columns = np.nonzero(mask)
    return (
        box["x"] + (columns.min() + across * np.ptp(columns)) * box["width"] / mask.shape[1],
        box["y"] + (rows.min() + down * np.ptp(rows)) * box["height"] / mask.shape[0],
    )


def after_redraw(widget, action):
    before = [picture(widget, side).get_attribute("src") for side in (0, 1)]
    action()
    for side, old in enumerate(before):
        expect(picture(widget, side)).not_to_have_attribute("src", old)
    wait_until_drawn(widget)


def test_the_maps_draw_and_a_click_reports_the_cell(run):
    widget = run("cells")
    rows, columns = np.nonzero(covered(widget, 0))
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(9 / 6, rel=0.01)
    widget.page.mouse.click(*on_data(widget, 0, 3.9 / 9, 1.1 / 6))
    expect(widget.locator(".gmrf-answer")).to_contain_text("x 3, y 4 · 39.0 ± 2.0 · not observed")
    widget.page.mouse.move(*on_data(widget, 1, 7.1 / 9, 5.5 / 6))
    expect(widget.locator(".gmrf-hover")).to_contain_text("x 7, y 0 · 7.00 ± 0.50 · observed: 7.25")


def test_zoom_and_pan_stay_linked(run):
    widget = run("cells")
    mouse = widget.page.mouse
    width = np.ptp(np.nonzero(covered(widget, 0))[1])
    corners = [on_data(widget, side, 0, 0) for side in (0, 1)]
    after_redraw(widget, widget.locator(".leaflet-control-zoom-out").nth(1).click)
    assert np.ptp(np.nonzero(covered(widget, 0))[1]) == pytest.approx(width / 2, abs=2)

    def drag():
        mouse.down()
        mouse.move(x + 60, y + 40, steps=3)
        widget.page.wait_for_timeout(200)  # A flick would glide on.
        mouse.up()

    x, y = on_data(widget, 0, 0.5, 0.5)
    right = np.array(on_data(widget, 1, 0.5, 0.5))
    mouse.move(x, y)
    after_redraw(widget, drag)
    np.testing.assert_allclose(on_data(widget, 1, 0.5, 0.5) - right, [60, 40], atol=3)
    mouse.click(*on_data(widget, 1, 1.5 / 9, 0.5 / 6))
    expect(widget.locator(".gmrf-answer")).to_contain_text("x 1, y 5 ·")
    after_redraw(widget, widget.get_by_role("button", name="Home").click)
    for side in (0, 1):
        np.testing.assert_allclose(on_data(widget, side, 0, 0), corners[side], atol=3)


def test_raw_data_are_fitted_and_an_added_measurement_lowers_the_std(run):
    widget = run("raw")
    answer = widget.locator(".gmrf-answer")

    def std():
        return float(re.search(r"± ([\d.e-]+)", answer.inner_text())[1])

    expect(widget).to_contain_text("Fitted with 1 layer.")
    widget.get_by_role("button", name="What if").click()
    widget.page.mouse.click(*on_data(widget, 0, 30.5 / 56, 19.5 / 40))
    expect(answer).to_contain_text("x 300, y 200")
    expect(widget.locator(".gmrf-caption").nth(1)).to_contain_text("Correlation")
    before = std()
    widget.get_by_role("button", name="Add measurement").click()
    expect(answer).to_contain_text("observed:")
    assert std() < before / 2
    widget.get_by_role("button", name="Undo").click()
    expect(answer).to_contain_text("not observed")
    assert std() == before


def test_polygons_on_a_basemap_cross_the_dateline_and_their_labels_stay_text(run, notebook):
    widget = run("polygons")
    widget.page.mouse.click(*on_data(widget, 0, 0.6, 0.5))
    expect(widget.locator(".gmrf-answer")).to_contain_text("<b id=planted>$east$</b> · 61°N 178°W")
    assert widget.page.locator("#planted").count() == 0
    assert any("/no-tiles/" in url for url in notebook.requests)
