"""One bad value changes nothing far from it, and the user is told."""

import geopandas as gpd
import numpy as np
import pytest
import xarray as xr
from chunked_cases import (
    MODEL,
    assert_same_means,
    both,
    cloudy,
    field,
    rough_model,
    series,
    small_tiles,  # noqa: F401
)

import geogmrf

pytestmark = pytest.mark.filterwarnings("ignore::geogmrf.SuspectWarning")
# On both sides of the seams between tiles.
CELLS = (63, 63), (63, 64), (20, 128), (90, 5)


def spoilt(raster, cells=CELLS):
    """With bad values, and with gaps in their place."""
    bad, blank = raster.copy(), raster.copy()
    for number, cell in enumerate(cells):
        bad[cell], blank[cell] = 900 + 100 * number, np.nan
    return bad, blank


@pytest.mark.parametrize("chunks", [None, 50])
def test_the_answer_is_that_without_the_bad_cells_but_filled_keeps_them(chunks):
    bad, blank = (one.chunk(chunks) if chunks else one for one in spoilt(cloudy()))
    with pytest.warns(geogmrf.SuspectWarning, match="4 values look wrong: 1200 at x=150, y=2700") as caught:
        result = geogmrf.interpolate(bad, std=False).compute()
    assert [one.filename for one in caught] == [__file__]
    xr.testing.assert_allclose(result.posterior_mean, geogmrf.interpolate(blank, std=False).posterior_mean)
    xr.testing.assert_equal(result.filled.where(result.is_observed), bad.compute())


@pytest.mark.filterwarnings("error::geogmrf.SuspectWarning")
def test_values_can_be_trusted():
    result, expected = both(spoilt(cloudy())[0], screen=False)
    assert [float(one.posterior_mean[63, 63]) for one in (result, expected)] == pytest.approx([900, 900])


def test_the_list_is_the_same_in_any_chunks_and_order():
    bad = spoilt(cloudy())[0]
    table = geogmrf.suspects(bad, transform="log")
    assert table["place"].tolist() == [(30.0 * x, 30.0 * y) for y, x in CELLS[::-1]]
    assert table["value"].tolist() == [1200, 1100, 1000, 900]
    np.testing.assert_allclose(table["expected"], [field()[cell] for cell in CELLS[::-1]], atol=1.5)
    other = geogmrf.suspects(bad[::-1].T.chunk(37), transform="log")
    assert other["place"].tolist() == table["place"].tolist()
    np.testing.assert_allclose(other["expected"], table["expected"])
    assert geogmrf.suspects(cloudy()).empty and geogmrf.suspects(cloudy().chunk(50)).empty


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize("noise_std", [None, 0.1])
def test_a_result_reopens_as_it_was_made(screen, noise_std):
    bad = spoilt(cloudy()[:40, :50], [(20, 20)])[0]
    result = geogmrf.interpolate(bad, screen=screen, noise_std=noise_std, model=MODEL, std=False)
    again = geogmrf.posterior_of(result.copy(deep=True)).result(std=False)
    xr.testing.assert_allclose(again.posterior_mean, result.posterior_mean)


@pytest.mark.parametrize("layout", ["memory", "one task", "boxes"])
def test_one_slice_of_a_stack(layout, monkeypatch):
    if layout == "boxes":
        monkeypatch.setattr("geogmrf.chunked.boxes.MAX_CELLS", 1000)
    stacks = spoilt(series(3, (40, 48))[1], [(1, 20, 20)])
    bad, blank = (one if layout == "memory" else one.chunk(time=1) for one in stacks)
    assert geogmrf.suspects(bad)["time"].tolist() == [bad.time.values[1]]
    result, expected = (geogmrf.interpolate(one, std=False, model=MODEL).compute() for one in (bad, blank))
    xr.testing.assert_allclose(result.posterior_mean, expected.posterior_mean)
    assert result.filled[1, 20, 20] == 900


@pytest.mark.parametrize("grid", [None, 50.0])
def test_a_station_with_a_slipped_decimal_point(grid):
    random = np.random.default_rng(0)
    x, y = 1000 * random.random((2, 80))
    values = 20 + 3 * np.sin(x / 200) + y / 300 + random.normal(0, 0.3, 80)
    values[7] *= 10
    frame = gpd.GeoDataFrame({"t": values}, [f"s{i}" for i in range(80)], geometry=gpd.points_from_xy(x, y))
    (place,) = geogmrf.suspects(frame, "t", grid=grid)["place"]
    assert place == ("s7" if grid is None else pytest.approx((x[7], y[7]), abs=grid))
    with pytest.warns(geogmrf.SuspectWarning, match="1 value looks wrong"):
        result = geogmrf.interpolate(frame, "t", grid=grid, std=False)
    assert 22 < result["posterior_mean"].max() < 28
    assert result["filled"].max() > 100


def test_a_large_raster_is_fitted_and_summed_without_its_bad_cells(monkeypatch):
    monkeypatch.setattr("geogmrf.chunked.fitting.MAX_ROWS", 1000)
    bad, blank = (one.chunk(50) for one in spoilt(cloudy()))
    with pytest.warns(geogmrf.SuspectWarning, match="In the part that was read for the fit, 4 values"):
        assert geogmrf.fit(bad, layers=1) == geogmrf.fit(blank, layers=1)


def test_tiles_agree_on_roughness_with_covariates_and_known_noise():
    relief, noise = field(seed=1) * (field().x > 2500), 0.02 + 0.3 * (field().y > 1500) + 0 * field()
    noisy = cloudy() + 3 * relief + noise * np.random.default_rng(0).standard_normal(noise.shape)
    assert_same_means(*both(noisy, model=rough_model(), covariates=[relief], noise_std=noise))
