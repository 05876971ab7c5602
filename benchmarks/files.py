"""Real files as their producers wrote them: stripes, a stack with a sea mask, and the global seam."""

import numpy as np
import xarray as xr
from rasterio.fill import fillnodata

import geogmrf
from benchmarks.common import DATA, print_table, timed, warm_up
from geogmrf.samples import cloud_mask

FILES = DATA / "files"


def landsat():
    """The scene's own gaps, moved down by half the spacing of its stripes."""
    truth = xr.load_dataset(FILES / "LS7_ETM_095_082_20100116_B40.nc", decode_coords="all")["Band1"]
    gaps = truth.isnull().values
    shift = min(range(1, 20), key=lambda rows: (gaps & np.roll(gaps, rows, axis=0)).sum())
    return truth, np.roll(gaps, shift, axis=0), None


def alboran():
    """The clouds of the day with median cover, on the three clearest days."""
    cube = xr.load_dataset(FILES / "alboranSST_small.nc")
    sea = cube["mask"] == 1
    truth = cube["SST"].where(sea)
    days = np.argsort(-truth.count(["lat", "lon"]).values)
    hidden = np.zeros(truth.shape, bool)
    hidden[days[:3]] = truth[days[len(days) // 2]].isnull()
    return truth, hidden, sea


def oisst():
    """Clouds over half of the ocean within 30° of the file's seam, and one 8° by 20° gap across it."""
    truth = xr.load_dataset(FILES / "oisst-avhrr-v02r01.20220913.nc")["sst"].squeeze()
    from_seam = np.minimum(truth["lon"], 360 - truth["lon"])
    clouds = truth.copy(data=cloud_mask(truth.shape, cover=0.5)) & (from_seam < 30)
    hidden = clouds | ((from_seam < 4) & (abs(truth["lat"] + 30) < 10))
    return truth, hidden.values, truth.notnull()


def gdal_fill(raster):
    slices = raster.values.reshape(-1, *raster.shape[-2:])
    filled = [fillnodata(one.copy(), ~np.isnan(one), max_search_distance=max(one.shape)) for one in slices]
    return np.reshape(filled, raster.shape)


def measure(case):
    truth, hidden, domain = case()
    observed = truth.where(~hidden)
    result, seconds = timed(lambda: geogmrf.interpolate(observed, domain=domain))
    # A lake whose every cell was hidden has no prediction.
    scored = truth.where(hidden & result["posterior_mean"].notnull())
    scores = geogmrf.score(scored, result["posterior_mean"], result["predictive_std"])
    return {
        "case": case.__name__,
        "cells": truth.size,
        "scored": int(scored.count()),
        "unanswered": int(truth.where(hidden).count() - scored.count()),
        "RMSE": scores.rmse,
        "GDAL RMSE": geogmrf.score(scored, gdal_fill(observed), 0).rmse,
        "CRPS": scores.crps,
        "coverage": scores.coverage,
        "seconds": seconds,
    }


def domain_cost(case):
    """One set of observations and one model, with the sea as the domain and with the whole rectangle."""
    truth, hidden, sea = case()
    observed = truth.where(~hidden)
    model = geogmrf.fit(observed, domain=sea)
    # The land is filled first, so that both runs have the same gaps.
    whole = geogmrf.interpolate(observed, model=model, std=False)["filled"].where(~sea, observed)
    irregular = timed(lambda: geogmrf.interpolate(observed, model=model, domain=sea))[1]
    rectangle = timed(lambda: geogmrf.interpolate(whole, model=model))[1]
    return {
        "case": case.__name__,
        "share of cells in the domain": float(sea.mean()),
        "µs per cell, with the domain": 1e6 * irregular / truth.size,
        "µs per cell, rectangle": 1e6 * rectangle / truth.size,
        "ratio": irregular / rectangle,
    }


def run():
    warm_up()
    print_table([measure(case) for case in (landsat, alboran, oisst)])
    print_table([domain_cost(case) for case in (alboran, oisst)])
