"""The five fixed raster cases: scores and seconds, beside GDAL, scikit-image and GPBoost."""

from functools import partial

import geogmrf
from benchmarks import peers
from benchmarks.cases import fixed_cases
from benchmarks.common import print_table, timed, warm_up

SMOOTH_CASES = ("dem", "sst")


def fill(observed):
    result = geogmrf.interpolate(observed)
    return result["posterior_mean"].values, result["predictive_std"].values


def measure(truth, method):
    (mean, std), seconds = timed(method)
    scores = geogmrf.score(truth, mean, 0 if std is None else std)
    spread = {} if std is None else {"CRPS": scores.crps, "coverage": scores.coverage}
    return {"RMSE": scores.rmse, **spread, "seconds": seconds}


def run():
    warm_up()
    rows = []
    for name, observed, truth in fixed_cases():
        values = observed.values
        methods = {
            "geogmrf": partial(fill, observed),
            "GPBoost, quick": partial(peers.gpboost_quick, values, 1.5 if name in SMOOTH_CASES else 0.5),
            "biharmonic": partial(peers.biharmonic, values),
            "GDAL": partial(peers.gdal, values),
        }
        hidden = truth.where(observed.isnull()).values
        rows += [{"case": name, "method": key, **measure(hidden, method)} for key, method in methods.items()]
    print_table(rows)
