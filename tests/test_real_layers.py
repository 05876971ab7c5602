"""Vector layers and tables as their producers wrote them, opened the ordinary way."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import geogmrf
from geogmrf.validation.scores import score


def check_hold_out(frame, column, most_error, **keywords):
    """Hide a fifth of the values. The RMSE is at most that share of their std, and the intervals hold."""
    truth = pd.to_numeric(frame[column], errors="coerce").to_numpy(float)
    hidden = np.random.default_rng(0).random(len(frame)) < 0.2
    result = geogmrf.interpolate(frame.assign(**{column: frame[column].mask(hidden)}), column, **keywords)
    assert result.index.equals(frame.index)
    assert result.filled.notna().equals(result.geometry.notna())
    scored = result[hidden & result.geometry.notna()]
    scores = score(truth[hidden & result.geometry.notna()], scored.posterior_mean, scored.predictive_std)
    assert scores.rmse < most_error * np.nanstd(truth)
    # Few values may all be inside by chance, so the width is also bounded through the errors' size.
    assert scores.coverage == pytest.approx(0.93, abs=0.02 + 2 * (0.93 * 0.07 / len(scored)) ** 0.5)
    errors = truth[hidden & result.geometry.notna()] - scored.posterior_mean
    assert 0.6 < ((errors / scored.predictive_std) ** 2).mean() ** 0.5 < 1.5
    return result


def test_counties_with_islands_across_the_dateline(shared_data):
    counties = gpd.read_file(shared_data / "files/us_counties_unemployment2009.gpkg")
    assert repr(geogmrf.Graph.from_polygons(counties)).endswith("17 components, 10 isolates>")
    assert check_hold_out(counties, "unemp_rate", 0.6).posterior_std.max() < 5 * counties.unemp_rate.std()


def test_tracts_with_numbers_as_text_and_no_readable_crs(shared_data):
    check_hold_out(gpd.read_file(shared_data / "files/nyctract_acs.zip"), "medianinco", 0.65)


def test_a_hundred_polygons(shared_data):
    sids = gpd.read_file(shared_data / "files/sids.gpkg")
    assert geogmrf.Graph.from_polygons(sids).n_edges == 245
    assert geogmrf.Graph.from_polygons(sids, "rook").n_edges == 231
    check_hold_out(sids.assign(share=sids.NWBIR74 / sids.BIR74), "share", 0.65)


def test_small_areas_with_invalid_rings(shared_data):
    admissions = pd.read_csv(shared_data / "files/admissions_2017-2019.csv")
    areas = gpd.read_file(shared_data / "files/LSOA.geojson.zip")
    check_hold_out(
        areas.merge(admissions, how="left", left_on="LSOA11NM", right_on="area"), "admissions", 0.92
    )


def test_stations_worldwide_with_missing_positions(shared_data):
    stations = pd.read_csv(shared_data / "files/wind_observations.csv.gz")
    assert check_hold_out(stations, "temperature", 0.3, layers=1, time=False).filled.isna().sum() == 25


def test_soil_samples_with_a_covariate(shared_data):
    check_hold_out(
        pd.read_csv(shared_data / "files/meuse.csv"), "zinc", 0.75, transform="log", covariates="dist"
    )


def test_a_strip_of_samples_is_gridded_without_running_away(shared_data):
    soil = pd.read_csv(shared_data / "files/meuse.csv")
    # The median, since on a log scale the mean rightly grows with the uncertainty.
    median = geogmrf.condition(soil, "zinc", grid=40, transform="log").quantile(0.5)
    assert soil.zinc.min() / 2 < float(median.min()) and float(median.max()) < 2 * soil.zinc.max()


def test_a_hundred_gauges_onto_a_grid(shared_data):
    gauges = pd.read_csv(shared_data / "files/sic97.csv")
    test = gauges[gauges.split != "train"]
    result = geogmrf.interpolate(
        gauges.assign(seen=gauges.rainfall.where(gauges.split == "train")), "seen", grid=3000
    )
    at = result.sel(x=test.x.to_xarray(), y=test.y.to_xarray(), method="nearest")
    scores = score(test.rainfall, at.posterior_mean, at.predictive_std)
    assert scores.rmse < 0.55 * test.rainfall.std()
    assert scores.coverage == pytest.approx(0.94, abs=0.045)
