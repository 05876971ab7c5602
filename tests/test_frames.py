import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geogmrf
from geogmrf import Graph

ANSWERS = ["filled", "posterior_mean", "posterior_std", "predictive_std"]


@pytest.fixture
def frame():
    """Squares with a smooth ``truth``, a noisy ``rate`` with gaps, and labels in no order."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:12, :12].reshape(2, -1)
    truth = np.sin(x / 3) + np.cos(y / 4)
    rate = np.where(random.random(144) < 0.75, truth + 0.05 * random.standard_normal(144), np.nan)
    labels = pd.Index([f"area {i}" for i in random.permutation(144)], name="area")
    return gpd.GeoDataFrame(
        {"rate": rate, "truth": truth}, labels, geometry=shapely.box(x, y, x + 1, y + 1), crs=3857
    )


def with_rows(frame, rates, shapes):
    return pd.concat([frame, gpd.GeoDataFrame({"rate": rates}, geometry=shapes, crs=frame.crs)])


def rmse(result):
    return np.sqrt(((result.filled - result.truth)[~result.is_observed] ** 2).mean())


@pytest.mark.parametrize("shape", [lambda f: f.geometry, lambda f: f.centroid, lambda f: f.buffer(-0.2)])
def test_polygons_points_and_separate_polygons_are_filled(frame, shape):
    frame = frame.set_geometry(shape(frame))
    before, result = frame.copy(), geogmrf.interpolate(frame, "rate")
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(result[frame.columns], frame)
    assert isinstance(result, gpd.GeoDataFrame) and result.crs == frame.crs
    assert result.is_observed.equals(frame.rate.notna())
    assert (result.filled == frame.rate)[result.is_observed].all()
    assert rmse(result) < 0.12


def test_the_order_of_rows_leaves_no_trace(frame):
    frame = with_rows(frame.set_geometry(frame.centroid), [0.9, 1.3], [shapely.Point(0.5, 0.5)] * 2)
    ordered, shuffled = (
        geogmrf.interpolate(f, "rate") for f in (frame, frame.sample(frac=1, random_state=1))
    )
    pd.testing.assert_frame_equal(shuffled.loc[frame.index], ordered, check_exact=True)


def test_a_given_graph_is_matched_by_label(frame):
    graph = Graph.from_polygons(frame, "rook")
    ordered, reversed_ = (geogmrf.interpolate(f, "rate", graph=graph) for f in (frame, frame[::-1]))
    pd.testing.assert_frame_equal(reversed_[::-1], ordered)
    numbered, plain = Graph.from_scipy(graph.adjacency()), pd.DataFrame(frame[["rate"]])
    np.testing.assert_allclose(geogmrf.interpolate(plain, "rate", graph=numbered).filled, ordered.filled)
    with pytest.raises(ValueError, match="143 rows and the graph 144"):
        geogmrf.interpolate(plain[1:], "rate", graph=numbered)


def test_several_measurements_at_one_place_all_count(frame):
    model, place = geogmrf.fit(frame, "rate"), frame.geometry[frame.rate.isna()].iloc[0]
    twice = geogmrf.interpolate(with_rows(frame, [1.0, 3.0], [place] * 2), "rate", model=model, noise_std=0.5)
    noise = np.append(np.full(144, 0.5), 0.5 / np.sqrt(2))
    once = geogmrf.interpolate(with_rows(frame, [2.0], [place]), "rate", model=model, noise_std=noise)
    assert twice.filled.iloc[-2:].tolist() == [1.0, 3.0]
    np.testing.assert_allclose(twice.posterior_mean[:-1], once.posterior_mean, atol=1e-4)


def test_rows_without_geometry_come_back_as_nan(frame):
    result = geogmrf.interpolate(with_rows(frame, [9.0, np.nan], [None, shapely.Polygon()]), "rate")
    assert result[ANSWERS][-2:].isna().all(axis=None) and not result.is_observed[-2:].any()
    np.testing.assert_array_equal(result.filled[:-2], geogmrf.interpolate(frame, "rate").filled)


def test_islands_are_about_as_uncertain_as_the_data_vary(frame):
    shapes = [shapely.box(x, 0, x + 1, 1) for x in (20, 30, 31)]
    std = geogmrf.interpolate(with_rows(frame, [np.nan] * 3, shapes), "rate").posterior_std
    assert std[-3:].min() > 2 * std[:-3].max()
    assert std[-3:].max() < 4 * frame.rate.std()


@pytest.mark.parametrize(
    "convert", [lambda c: c.map(repr).replace("nan", " NA"), lambda c: c.astype("Float64")]
)
def test_text_and_nullable_numbers_are_read_exactly(frame, convert):
    result = geogmrf.interpolate(frame.assign(rate=convert(frame.rate)), "rate", std=False)
    np.testing.assert_array_equal(result.filled, geogmrf.interpolate(frame, "rate", std=False).filled)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (lambda f: f.drop(columns="rate"), {}, "no column 'rate'"),
        (lambda f: f.assign(rate="1,5"), {}, "must hold numbers"),
        (lambda f: f.assign(rate=f.rate.fillna(-9999)), {}, "undeclared nodata"),
        (lambda f: f.assign(rate=np.nan), {}, "no observation"),
        (lambda f: pd.DataFrame(f[["rate"]]), {}, "no geometry"),
        (
            lambda f: f.assign(other=(f.rate // 1).astype("category")),
            {"covariates": "other"},
            "'other' is missing",
        ),
        (lambda f: f.assign(other=np.nan), {"covariates": ["other"]}, "'other' has no value"),
        (lambda f: f.assign(other=f.truth[:15]), {"covariates": ["other"]}, "'other'.* have gaps, and only"),
        (lambda f: f, {"covariates": "rate"}, "cannot be a covariate"),
        (lambda f: f, {"noise_std": [0.1, 0.2]}, "144 values"),
    ],
)
def test_bad_tables_are_refused_by_name(frame, change, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        geogmrf.interpolate(change(frame), "rate", **keywords)


def test_a_table_beyond_memory_is_refused(frame, monkeypatch):
    monkeypatch.setattr("geogmrf.io.tables.columns.available_bytes", lambda: 100_000)
    with pytest.raises(ValueError, match="144 rows are too many for memory"):
        geogmrf.interpolate(frame, "rate")


def test_a_covariate_is_weighed_and_its_coefficient_found(frame):
    income = 1000 * np.random.default_rng(1).standard_normal(144)
    frame = frame.assign(income=income, rate=frame.rate + 0.002 * income, truth=frame.truth + 0.002 * income)
    posterior = geogmrf.condition(frame, "rate", covariates=["income"])
    coefficient = posterior.coefficients.loc["income"]
    assert abs(coefficient.posterior_mean - 0.002) < 3 * coefficient.posterior_std < 1e-4
    assert rmse(posterior.result()) < 0.12


def test_a_categorical_covariate_gives_each_class_its_level(frame):
    soil = np.random.default_rng(1).choice(["clay", "peat", "sand"], 144)
    rate = frame.rate + 3 * (soil == "peat") + (soil == "sand")
    posterior = geogmrf.condition(
        frame.assign(soil=pd.Categorical(soil), rate=rate), "rate", covariates="soil"
    )
    assert posterior.coefficients.posterior_mean.to_dict() == pytest.approx(
        {"soil=peat": 3, "soil=sand": 1}, abs=0.1
    )


def test_a_row_with_large_known_noise_hardly_counts(frame):
    label = frame.rate.first_valid_index()
    frame = frame.assign(error=0.05)
    frame.loc[label, ["rate", "error"]] = 8.0, 100.0
    result = geogmrf.interpolate(frame, "rate", noise_std="error")
    assert result.posterior_mean[label] == pytest.approx(frame.truth[label], abs=0.3)


def test_a_plain_table_is_placed_by_its_columns(frame):
    table = pd.DataFrame(
        {"Lon": (frame.centroid.x - 6) % 360 - 180, "Lat": frame.centroid.y, **frame[["rate", "truth"]]}
    )
    result = geogmrf.interpolate(table, "rate")
    assert result.crs == "EPSG:4326" and rmse(result) < 0.12


def test_places_and_regions(frame):
    posterior = geogmrf.condition(frame, "rate")
    assert posterior.correlation((2.5, 0.5)).idxmax() == frame.index[2]
    assert posterior.correlation(frame.index[5]).idxmax() == frame.index[5]
    with pytest.raises(ValueError, match="No row lies at"):
        posterior.correlation((50, 50))
    total, mean = (
        posterior.regional_total(shapely.box(0, 0, 1.5, 1)).iloc[0],
        posterior.result().posterior_mean,
    )
    assert total["area"] == pytest.approx(1.5)
    assert total.posterior_mean == pytest.approx(mean.iloc[0] + mean.iloc[1] / 2)
    on_globe = geogmrf.condition(frame.set_crs(4326, allow_override=True), "rate")
    assert on_globe.regional_total(shapely.box(0, 0, 1, 1))["area"].iloc[0] == pytest.approx(12364, rel=1e-3)


def test_columns_that_are_not_used_come_back_as_they_were():
    x, y, rate = np.random.default_rng(0).random((3, 12))
    table = pd.DataFrame({"x": x, "y": y, "rate": np.where(x > 0.7, np.nan, rate)}, index=[5, 3] * 6)
    table["count"] = pd.array([2**60 + 1, None] * 6, "Int64")
    table["open"] = pd.array([True, None, False] * 4, "boolean")
    table["geometry"], table["kind"] = "round", pd.Categorical([1, 2] * 6)
    result = geogmrf.interpolate(table, "rate", std=False)
    pd.testing.assert_frame_equal(pd.DataFrame(result[list(table)]), table)
    np.testing.assert_array_equal(result.geometry.x, x)
    with pytest.raises(TypeError, match="'kind' holds classes"):
        geogmrf.interpolate(table, "kind")
    with pytest.raises(ValueError, match="'holes' needs a template"):
        geogmrf.interpolate(table, "rate", grid=0.1, domain="holes")


@pytest.mark.parametrize("grid", [None, 0.05])
def test_rows_that_were_entered_twice_leave_the_noise(grid):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 200))
    table = pd.DataFrame(
        {"x": x, "y": y, "v": np.sin(5 * x) * np.cos(4 * y) + 0.3 * rng.standard_normal(200)}
    )
    model = geogmrf.fit(pd.concat([table, table[:10]]), "v", grid=grid)
    assert model.noise_std == pytest.approx(0.3, 0.2)
