"""Arrays of stations and of mesh nodes."""

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from series_cases import DATES, stations, truth

import geogmrf
from geogmrf import Graph
from geogmrf.io.dispatch import open_source


def assert_same_rows(source, expected):
    assert (source.graph.adjacency() != expected.graph.adjacency()).nnz == 0
    for one, other in zip(source.slices, expected.slices, strict=True):
        np.testing.assert_array_equal(one.values, other.values)
        np.testing.assert_array_equal(one.nodes, other.nodes)


def echoed(source, part=lambda one: one.values):
    return source.wrap({"echo": np.stack([part(one) for one in source.slices])})["echo"]


@pytest.fixture(scope="module")
def result():
    return geogmrf.interpolate(stations())


def test_outages_and_silent_stations_are_filled(result):
    data = stations()
    assert result.filled.dims == data.dims and result.filled.attrs["units"] == "ppb"
    xr.testing.assert_identical(result.filled.coords.to_dataset(), data.coords.to_dataset())
    xr.testing.assert_equal(result.filled.where(result.is_observed), data)
    errors = (result.filled - truth()).where(data.isnull())
    assert errors.count() == data.isnull().sum() and (errors**2).mean() ** 0.5 < 0.2


def test_a_dataset_in_chunks_is_loaded_and_its_positions_are_not_filled(result):
    filled = geogmrf.interpolate(stations().to_dataset().reset_coords().chunk(station=20), std=False)
    assert list(filled) == ["ozone_filled", "ozone_posterior_mean", "ozone_is_observed"]
    assert not filled.chunks
    np.testing.assert_allclose(filled.ozone_filled, result.filled, atol=1e-3)


def test_any_order_and_further_dimensions_come_back_as_they_were():
    data = xr.concat([stations(), stations() + 5], "depth").transpose("time", "station", "depth")
    source = open_source(data)
    assert source.stack.sizes == {"time": 3, "depth": 2}
    xr.testing.assert_equal(echoed(source), data)
    part, numbers = source.isel({"time": [2, 0], "depth": 1})
    assert numbers == [5, 1]
    xr.testing.assert_equal(echoed(part), data.isel(time=[2, 0], depth=1))


def test_one_dimension_is_one_date():
    source = open_source(stations()[1])
    assert source.stack.dims == ()
    xr.testing.assert_equal(echoed(source), stations()[1])


def test_a_coordinate_of_geometries_places_the_stations():
    data = stations()
    shapes = "station", shapely.points(data.lon, data.lat), {"crs": "EPSG:4326"}
    source = open_source(data.drop_vars(["lon", "lat"]).assign_coords(geometry=shapes))
    assert_same_rows(source, open_source(data))
    assert source.place(source.locate((float(data.lon[7]), float(data.lat[7])))) == "s7"


def test_a_cf_time_series_file(tmp_path):
    dataset = stations().T.drop_vars("station").to_dataset().rename(station="n", lon="lam", lat="phi")
    dataset.lam.attrs["standard_name"], dataset.phi.attrs["standard_name"] = "longitude", "latitude"
    dataset["name"] = "n", stations().station.values, {"cf_role": "timeseries_id"}
    dataset.to_netcdf(tmp_path / "in.nc")
    source = open_source(xr.load_dataset(tmp_path / "in.nc"), "ozone")
    assert_same_rows(source, open_source(stations()))
    result = source.wrap({"filled": np.ones((3, 60))})
    assert result.attrs["featureType"] == "timeSeries" and result["name"][3] == "s3"


def test_a_graph_is_matched_by_label_and_needs_no_positions():
    data = stations().drop_vars(["lon", "lat"]).rename(station="reach")
    labels = data.reach.values[::-1]
    source = open_source(data, graph=Graph.from_edges(labels[:-1], labels[1:], index=labels))
    np.testing.assert_array_equal(source.slices[1].values, data[1, ::-1])
    xr.testing.assert_equal(echoed(source), data)


def test_companions_for_each_station_or_each_date_too():
    data = stations().assign_coords(height=("station", np.arange(60.0)))
    wind, noise = (truth() * 2).rename("wind"), pd.Series(np.arange(60) / 100, data.station.values)
    source = open_source(data, covariates=["height", wind[::-1, ::-1].T], noise_std=noise[::-1])
    assert source.covariate_names == ("height", "wind")
    np.testing.assert_array_equal(echoed(source, lambda one: one.covariates[:, 0])[2], data.height)
    np.testing.assert_array_equal(echoed(source, lambda one: one.covariates[:, 1]), wind)
    np.testing.assert_array_equal(echoed(source, lambda one: one.noise_std)[1], noise)


def test_a_grid_gives_a_cube():
    cube = geogmrf.interpolate(stations().T, grid=0.25, std=False)
    assert cube.filled.dims == ("time", "y", "x") and cube.indexes["time"].equals(DATES)
    assert cube.filled.attrs["units"] == "ppb"
    expected = np.sin(cube.x / 2) + np.cos(cube.y / 2) + xr.DataArray(np.arange(3), dims="time")
    assert ((cube.filled - expected) ** 2).mean() ** 0.5 < 0.12
    assert (cube.is_observed.sum(["y", "x"]) <= stations().count("station")).all()


BARE = xr.DataArray(truth().values, dims=("day", "site"))


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (BARE, {}, "along 'site', and has no positions.*graph="),
        (BARE.rename(site="nMesh2_face").chunk(), {}, "has no positions"),
        (BARE.assign_coords(lon=BARE, lat=BARE), {}, "one position for each"),
        (BARE, {"graph": Graph.from_edges([0], [1])}, "60 places along 'site', for a graph of 2"),
        (stations(), {"time": "time"}, "time= applies only to a table"),
        (stations(), {"domain": "holes"}, "domain= applies only"),
        (stations(), {"grid": stations().expand_dims(run=2)}, "is no raster"),
        (stations(), {"covariates": stations() * np.nan}, "has no value"),
        (stations(), {"covariates": "height"}, "no coordinate 'height'"),
        (stations(), {"noise_std": np.ones(3)}, "each of the 60 stations"),
        (stations(), {"noise_std": truth()[:, 1:]}, "labels along 'station'"),
        (stations().fillna(-9999), {}, "undeclared nodata"),
        (stations() * np.nan, {}, "no observation"),
    ],
)
def test_what_cannot_be_filled_is_refused(data, keywords, message):
    with pytest.raises(ValueError, match=message):
        geogmrf.interpolate(data, **keywords)


def test_a_result_is_drawn_as_stations_or_not_at_all(result):
    assert geogmrf.posterior_of(result) is not None and geogmrf.posterior_of(result.copy()) is None
    assert "2024-01-05" in geogmrf.plot(result, time=2).get_suptitle()
    with pytest.raises(ValueError, match="array of stations.*grid="):
        geogmrf.explore(result)
