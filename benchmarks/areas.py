"""Stroke admissions in England and Wales: totals over areas, and counts beside GPBoost's Poisson model."""

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy import special

import geogmrf
from benchmarks.common import DATA, print_table, timed, warm_up

YEARS, HIDDEN_SHARE = 3, 0.2
# GPBoost's fit on all areas takes over ten minutes.
PEER_AREAS = 4000


def admissions():
    """The file has yearly averages. ``cases`` is the count of all years, hidden in a fifth of the areas."""
    areas, table = (
        gpd.read_file(DATA / "files/LSOA.geojson.zip"),
        pd.read_csv(DATA / "files/admissions_2017-2019.csv"),
    )
    areas = areas.merge(table, left_on="LSOA11NM", right_on="area").to_crs(27700)
    truth = (YEARS * areas.admissions).round()
    is_hidden = np.random.default_rng(0).random(len(areas)) < HIDDEN_SHARE
    return areas.assign(truth=truth, cases=truth.mask(is_hidden), geometry=areas.make_valid().buffer(0))


def deviance(counts, expected):
    return float(2 * special.kl_div(counts, expected).mean())


def gpboost(areas):
    """Vecchia with 20 neighbours and an exponential covariance, fitted on a band, predicting from all."""
    from gpboost import GPModel

    xy, seen = areas.centroid.get_coordinates().to_numpy() / 1e5, areas.cases.notna().to_numpy()
    settings = {
        "likelihood": "poisson",
        "cov_function": "exponential",
        "gp_approx": "vecchia",
        "num_neighbors": 20,
        "matrix_inversion_method": "cholesky",
    }
    y, known = areas.cases[seen].to_numpy(), xy[seen]
    band = np.argsort(abs(known[:, 1] - np.median(known[:, 1])))[:PEER_AREAS]
    fitted = GPModel(gp_coords=known[band], **settings).fit(y=y[band], X=np.ones((band.size, 1)))
    level = np.ravel(fitted.get_coef(format_pandas=False))[0]
    return GPModel(gp_coords=known, **settings).predict(
        y=y,
        gp_coords_pred=xy[~seen],
        cov_pars=np.ravel(fitted.get_cov_pars(format_pandas=False))[:2],
        offset=np.full(y.size, level),
        offset_pred=np.full((~seen).sum(), level),
    )["mu"]


def counts(areas, with_peer=True):
    hidden = areas.cases.isna()
    methods = {
        "geogmrf": lambda: YEARS * geogmrf.interpolate(areas, "cases", exposure=YEARS).posterior_mean[hidden],
        "the mean": lambda: areas.cases.mean(),
    } | ({"GPBoost": lambda: gpboost(areas)} if with_peer else {})
    for name, method in methods.items():
        expected, seconds = timed(method)
        yield {"method": name, "deviance": deviance(areas.truth[hidden], expected), "seconds": seconds}


def totals(areas):
    """The 95% intervals of each district's total, from the areas' densities or their counts."""
    districts = areas.LSOA11NM.str.rpartition(" ")[0]
    regions = areas.dissolve(districts, {"truth": "sum"}).iloc[::3]
    areas = areas.assign(density=areas.cases / areas.geometry.area)
    for name, keywords in (
        ("densities", {"column": "density"}),
        ("counts", {"column": "cases", "exposure": YEARS}),
    ):
        table = geogmrf.condition(areas, **keywords).regional_total(regions)
        is_covered = regions.truth.between(table.lower, table.upper)
        error = (table.posterior_mean / regions.truth - 1).abs().median()
        yield {"from": name, "coverage": float(is_covered.mean()), "median error": float(error)}


def run():
    warm_up()
    areas = admissions()
    print_table(list(counts(areas)))
    print_table(list(totals(areas)))
