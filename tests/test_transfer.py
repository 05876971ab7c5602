"""A given model on data in other units, in another CRS or on other cells."""

import geopandas
import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from bounded_cases import matern

import geogmrf
from geogmrf.io.units import conversion
from geogmrf.samples import with_clouds

HEIGHTS = with_clouds(20 + matern(40, 15), size=3).assign_attrs(units="m").rio.write_crs(32633)


@pytest.fixture(scope="module")
def model():
    return geogmrf.fit(HEIGHTS)


def assert_same(result, expected, factor=1.0, offset=0.0):
    np.testing.assert_allclose(result["posterior_mean"], factor * expected["posterior_mean"] + offset, 1e-4)
    np.testing.assert_allclose(
        result["predictive_std"], factor * expected["predictive_std"], 1e-2, 1e-6 * factor
    )


def with_cells(raster, size, crs):
    return raster.assign_coords(x=size * np.arange(40), y=size * np.arange(40)).rio.write_crs(crs)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("metres", "m", (1, 0)),
        ("degrees C", "K", (1, 273.15)),
        ("degree_Celsius", "°F", (1.8, 32)),
        ("kg m-2 s-1", "g/m**2/s", (1000, 0)),
        ("mg m^-3", "ug/L", (1, 0)),
        ("US survey foot", "m", (1200 / 3937, 0)),
        ("%", "1", (0.01, 0)),
        ("PSU", "PSU", (1, 0)),
        ("dBm", "dBW", (1, -30)),
    ],
)
def test_spellings_of_units(source, target, expected):
    assert conversion(source, target) == pytest.approx(expected, 1e-9, 1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pair", [("dB", "1"), ("dBm", "mW"), ("Np", "%")])
def test_no_factor_leads_between_a_logarithmic_unit_and_a_linear_one(pair):
    assert conversion(*pair) is None and conversion(*pair[::-1]) is None


@pytest.mark.parametrize("transform", [None, "log", "sqrt"])
@pytest.mark.parametrize("chunks", [None, 20])
def test_values_in_other_units(tmp_path, transform, chunks):
    geogmrf.fit(HEIGHTS, transform=transform).save(tmp_path / "model.json")
    model, centimetres = geogmrf.load(tmp_path / "model.json"), (100 * HEIGHTS).assign_attrs(units="cm")
    result = geogmrf.interpolate(centimetres.chunk(chunks) if chunks else centimetres, model=model)
    assert_same(result, geogmrf.interpolate(HEIGHTS, model=model), 100)


def test_a_scale_with_another_zero():
    celsius = HEIGHTS.assign_attrs(units="degC")
    fahrenheit, model = (1.8 * celsius + 32).assign_attrs(units="degF"), geogmrf.fit(celsius)
    assert_same(geogmrf.interpolate(fahrenheit, model=model), geogmrf.interpolate(celsius), 1.8, 32)
    with pytest.raises(ValueError, match="cannot be converted under transform='log'"):
        geogmrf.interpolate(fahrenheit, model=geogmrf.fit(celsius, transform="log"))


@pytest.mark.parametrize("units", ["K", "m a.s.l. (EGM96)"])
def test_other_quantities_are_refused_by_name(model, units):
    with pytest.raises(ValueError, match=r"values in 'm'.*the data's '(K|m a)"):
        geogmrf.interpolate(HEIGHTS.assign_attrs(units=units), model=model)


def test_distances_in_other_units(model):
    coarser = geogmrf.interpolate(with_cells(HEIGHTS, 60, 32633), model=model)
    assert_same(geogmrf.interpolate(with_cells(HEIGHTS, 60 / 0.3048, 2263), model=model), coarser)
    lonlat = geogmrf.interpolate(with_cells(HEIGHTS, 60 / 111_195, 4326), model=model)
    assert_same(lonlat, coarser)
    assert (
        coarser.predictive_std.mean() > 1.3 * geogmrf.interpolate(HEIGHTS, model=model).predictive_std.mean()
    )


def test_finer_cells_and_a_distorted_crs_are_refused(model):
    with pytest.raises(ValueError, match="cells of 30 by 30 m.*finer ones of 10 by 10"):
        geogmrf.interpolate(with_cells(HEIGHTS, 10, 32633).chunk(), model=model)
    with pytest.raises(ValueError, match="ranges in m.*Mercator m"):
        geogmrf.interpolate(with_cells(HEIGHTS, 60, 3857), model=model)


def test_intervals_hold_on_coarser_cells():
    field = matern(256, 40)
    coarse = field[::3, ::3]
    cloudy = with_clouds(coarse, size=2)
    result = geogmrf.interpolate(cloudy, model=geogmrf.fit(field[:128, :128]))
    assert (
        0.9
        < (abs(result.filled - coarse) < 1.96 * result.predictive_std).values[cloudy.isnull()].mean()
        < 0.99
    )


def test_points_in_another_crs():
    table = HEIGHTS.to_dataframe()[["v"]].reset_index().sample(300, random_state=0)
    points = geopandas.points_from_xy(table.x + 500_000, table.y + 5e6)
    table = geopandas.GeoDataFrame(table[["v"]], geometry=points, crs=32633)
    model = geogmrf.fit(table, "v")
    here, there = (geogmrf.interpolate(own, "v", model=model) for own in (table, table.to_crs(4326)))
    xr.testing.assert_allclose(*(one.predictive_std.to_xarray() for one in (here, there)), rtol=0.01)
    with pytest.raises(ValueError, match="Mercator"):
        geogmrf.interpolate(table.to_crs(3857), "v", model=model)
