"""The reported half of the cases cut from real files, against the best peer of each."""

import numpy as np
from scipy import ndimage

import geogmrf
from benchmarks import peers
from benchmarks.cases import cut_cases
from benchmarks.common import print_table
from benchmarks.rasters import fill

# Cells at most this far from an observation count as in a small gap.
NEAR = 2


def subsets(observed, truth):
    """The hidden cells in the smoothest and the roughest third, and in small and large gaps."""
    gaps = np.isnan(observed)
    hidden = gaps & ~np.isnan(truth)
    # Roughness is judged over a wide window. A cell's own detail would select the errors by their size.
    detail = ndimage.laplace(truth) ** 2
    total, count = (ndimage.gaussian_filter(each, 8) for each in (np.nan_to_num(detail), 1.0 * (detail >= 0)))
    roughness = total / np.maximum(count, 1e-9)
    low, high = np.quantile(roughness[hidden], [1 / 3, 2 / 3])
    is_near = ndimage.distance_transform_edt(gaps) <= NEAR
    masks = {
        "all": True,
        "smooth": roughness <= low,
        "rough": roughness >= high,
        "small gaps": is_near,
        "large gaps": ~is_near,
    }
    return {name: hidden & mask for name, mask in masks.items() if (hidden & mask).sum() >= 200}


def measure(name, observed, truth):
    values, truth = observed.values, truth.values
    hidden = np.where(np.isnan(values), truth, np.nan)
    mean, std = fill(observed)
    fills = {"GDAL": peers.gdal(values), "biharmonic": peers.biharmonic(values)}
    fills |= {f"GPBoost {nu}": peers.gpboost_quick(values, nu) for nu in (0.5, 1.5)}
    theirs = {key: geogmrf.score(hidden, fit, 0 if sd is None else sd) for key, (fit, sd) in fills.items()}
    best, own = min(theirs, key=lambda key: theirs[key].rmse), geogmrf.score(hidden, mean, std)
    return {
        "case": name,
        "RMSE": own.rmse,
        "best peer": best,
        "RMSE ratio": own.rmse / theirs[best].rmse,
        "CRPS ratio": own.crps / min(scores.crps for scores in theirs.values()),
    } | {
        f"coverage, {key}": f"{geogmrf.score(truth[mask], mean[mask], std[mask]).coverage:.0%}"
        for key, mask in subsets(values, truth).items()
    }


def run(half="reported"):
    rows = [measure(*case) for case in cut_cases(half)]
    means = {key: np.exp(np.mean([np.log(row[key]) for row in rows])) for key in ("RMSE ratio", "CRPS ratio")}
    print_table([*rows, {"case": "geometric mean", **means}])
