"""Poisson counts with exposure=."""

import numpy as np
import pytest
import shapely
import xarray as xr
from bounded_cases import as_squares, cases

import geogmrf


@pytest.fixture(scope="module")
def districts():
    table = as_squares(cases(own_std=0.2))
    return table, geogmrf.condition(table, "cases", exposure="people")


@pytest.mark.parametrize("kind", ["raster", "polygons", "points"])
@pytest.mark.parametrize("expected", [0.5, 30])
def test_intervals_cover_the_true_rates(kind, expected):
    covered = []
    for seed in range(10 if expected < 1 else 2):  # With few events, one map's share varies by 0.06.
        data = cases(expected=expected, own_std=0.1, seed=seed)
        if kind != "raster":
            data = as_squares(data) if kind == "polygons" else data.to_dataframe().reset_index()
        posterior = geogmrf.condition(data, "cases", exposure="people")
        covered.append(
            (posterior.quantile(0.025) < data["rate"]) & (data["rate"] < posterior.quantile(0.975))
        )
    assert 0.9 < np.mean(covered) < 0.985


def test_small_populations_shrink_most(districts):
    table, posterior = districts
    result = posterior.result()[table.cases.notna()]
    np.testing.assert_allclose(result.filled, result.cases / result.people)
    assert (result.posterior_mean > 0).all() and (result.cases == 0).sum() > 50
    moved = abs(result.posterior_mean - result.filled)
    assert moved[result.people < 1000].mean() > 3 * moved[result.people > 10_000].mean()
    assert (result.posterior_mean - result.rate).std() < 0.5 * (result.filled - result.rate).std()
    np.testing.assert_allclose(
        result.predictive_std**2, result.posterior_std**2 + result.posterior_mean / result.people
    )


def test_regions_are_weighted_by_exposure(districts):
    table, posterior = districts
    result, region = posterior.result(), shapely.box(-15, -15, 300, 900)
    people = table.people * table.intersection(region).area / table.area
    total, mean = posterior.regional_total(region).iloc[0], posterior.regional_mean(region).iloc[0]
    assert total.posterior_mean == pytest.approx(people @ result.posterior_mean)
    assert total.lower < people @ table.rate < total.upper
    assert mean.exposure == pytest.approx(people.sum())
    assert mean.posterior_mean == pytest.approx(total.posterior_mean / people.sum())


def test_a_complete_table_totals_its_counts():
    table = as_squares(cases()).dropna()
    total = geogmrf.condition(table, "cases", exposure="people").regional_total().iloc[0]
    assert total.posterior_mean == pytest.approx(table.cases.sum(), 0.01)
    assert total.posterior_std == pytest.approx(table.cases.sum() ** 0.5, 0.25)


def test_the_unit_of_exposure_only_scales_the_rate(districts):
    table, posterior = districts
    result = geogmrf.interpolate(table, "cases", exposure=table.people / 1e5)
    np.testing.assert_allclose(result.posterior_mean, 1e5 * posterior.result().posterior_mean, 1e-3)


def test_an_added_rate_counts_as_its_exposure_allows(districts):
    table, posterior = districts
    gaps, before = table[table.cases.isna()], posterior.result().posterior_mean
    few, many = (
        posterior.with_observation(label, 0).result().posterior_mean[label] / before[label]
        for label in (gaps.people.idxmin(), gaps.people.idxmax())
    )
    assert many < 0.6 and 0.9 < few < 1


def test_an_island_without_a_case_has_a_low_finite_rate():
    data = cases()
    data["cases"][:, -4:] = 0
    result = geogmrf.interpolate(data, "cases", exposure="people", domain=data.x.broadcast_like(data) != 690)
    island, people = result.isel(x=slice(-4, None)), data.people[:, -4:].sum()
    assert 0.3 < island.posterior_mean.mean() * people < 4
    assert island.posterior_std.max() < 1e-4


def test_a_rate_has_not_the_units_of_its_count():
    data = cases(12)
    data["cases"].attrs["units"] = "persons"
    filled = geogmrf.interpolate(data[["cases", "people"]], exposure="people").cases_filled
    assert "units" not in filled.attrs and "per unit of exposure" in filled.attrs["long_name"]


def test_a_series_of_counts():
    years = xr.concat([cases(16, seed=seed) for seed in range(9)], "time")
    result = geogmrf.interpolate(years, "cases", exposure="people")
    assert 0.9 < (abs(result.posterior_mean - years.rate) < 2 * result.posterior_std).mean() < 0.99


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("cases", 0.4, "not whole"),
        ("cases", -2, "negative"),
        ("people", np.nan, "have no exposure"),
        ("people", 0, "exposure of 0"),
        ("people", -5, "exposure must be finite and not negative.$"),
    ],
)
def test_bad_counts_are_refused(districts, column, value, message):
    table = districts[0].copy()
    table.loc[table.cases.idxmax(), column] = value
    with pytest.raises(ValueError, match=message):
        geogmrf.interpolate(table, "cases", exposure="people")


@pytest.mark.parametrize("keywords", [{"noise_std": 1}, {"transform": "sqrt"}])
def test_counts_bring_their_own_noise_and_scale(districts, keywords):
    with pytest.raises(ValueError, match="own noise and scale"):
        geogmrf.interpolate(districts[0], "cases", exposure="people", **keywords)


def test_a_total_needs_the_exposure_of_gaps(districts):
    table, posterior = districts
    unknown = table.assign(people=table.people.where(table.cases.notna()))
    with pytest.raises(ValueError, match="no exposure to weight"):
        geogmrf.condition(unknown, "cases", exposure="people", model=posterior.model).regional_total()


@pytest.mark.parametrize("n_events", [0, 1, 8])
@pytest.mark.parametrize("kind", ["raster", "polygons", "points"])
def test_few_events_give_a_plausible_total(kind, n_events):
    data = cases(12)
    data["cases"] = 0 * data.people + np.bincount(np.arange(n_events) * 17, minlength=144).reshape(12, 12)
    data = {"raster": data, "polygons": as_squares(data), "points": data.to_dataframe().reset_index()}[kind]
    posterior = geogmrf.condition(data, "cases", exposure="people")
    total, result = posterior.regional_total().iloc[0], posterior.result()
    assert total.posterior_mean == pytest.approx(n_events, 0.15, 0.5)
    assert 0.5 < total.posterior_std / max(n_events, 0.2) ** 0.5 < 1.5
    assert 0.3 < (result["posterior_std"] / result["posterior_mean"]).max() < 10


def test_a_case_in_a_hamlet_leaves_the_others_alone(districts):
    table, posterior = districts
    hamlet = table.copy()
    hamlet.loc[400, ["people", "cases"]] = 1, 1
    result = geogmrf.interpolate(hamlet, "cases", exposure="people")
    ratios = (result.posterior_mean / posterior.result().posterior_mean)[
        table.distance(table.geometry[400]) > 90
    ]
    assert ratios.min() > 0.8 and ratios.max() < 1.25


def test_cells_that_receive_counts_have_no_exposure():
    posterior = geogmrf.condition(as_squares(cases(8)), "cases", exposure=3, grid=15)
    with pytest.raises(ValueError, match="cells have no exposure"):
        posterior.regional_total()
    with pytest.raises(ValueError, match="have a noise_std"):
        posterior.with_observation((20, 20), 1.0)


def test_a_model_of_counts_needs_their_exposure(districts):
    table, posterior = districts
    again = geogmrf.interpolate(table, "cases", exposure="people", model=posterior.model)
    np.testing.assert_allclose(again.posterior_mean, posterior.result().posterior_mean)
    with pytest.raises(ValueError, match="model of counts"):
        geogmrf.interpolate(table, "rate", model=posterior.model)
