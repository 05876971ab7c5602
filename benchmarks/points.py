"""A few hundred stations: accuracy beside a dense Gaussian process, and time beside PyKrige."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

import geogmrf
from benchmarks.common import DATA, print_table, timed
from geogmrf.geometry.places import Places
from geogmrf.validation.scores import score

REPEATS, MOST_ASKED = 5, 300


def data_sets():
    """Each with its name, a table of x, y and value, and how many rows are observed."""
    rain, soil = (pd.read_csv(DATA / "files" / name) for name in ("sic97.csv", "meuse.csv"))
    yield "sic97", rain[["x", "y"]].assign(value=rain.rainfall), 100
    yield "meuse, log zinc", soil[["x", "y"]].assign(value=np.log(soil.zinc)), 105
    weather = pd.read_csv(DATA / "files/wind_observations.csv.gz").drop_duplicates("station")
    weather = weather[weather.longitude.between(-125, -65) & weather.latitude.between(25, 50)]
    for name in ("temperature", "speed"):
        yield f"US stations, {name}", weather[["longitude", "latitude"]].assign(value=weather[name]), 300
    for name in ("dem", "sst", "modis"):
        cells = xr.load_dataset(DATA / "cases" / f"{name}.nc").truth.values
        y, x = np.indices(cells.shape).reshape(2, -1) * 1000.0
        yield f"cells of {name}", pd.DataFrame({"x": x, "y": y, "value": cells.ravel()}), 300


def dense_process(table, n):
    """Ordinary kriging by maximum likelihood, with a nugget and the likelier of Matérn 1/2 and 3/2."""
    xy = Places(table.iloc[:, :2].to_numpy(), "latitude" in table).cartesian
    distances, columns = cdist(xy[:n], xy), np.column_stack([table.value[:n], np.ones(n)])

    def krige(logs, is_smooth, stop):
        t = distances[:, :stop] / distances.max() / np.exp(logs[0])
        correlations = (1 + is_smooth * t) * np.exp(-t)
        root = linalg.cholesky(correlations[:, :n] + np.exp(logs[1]) * np.eye(n), lower=True)
        white = linalg.solve_triangular(root, np.hstack([columns, correlations[:, n:]]), lower=True)
        values, ones, asked = white[:, 0], white[:, 1], white[:, 2:]
        residuals = values - (level := values @ ones / (ones @ ones)) * ones
        sill = residuals @ residuals / n
        left = 1 + np.exp(logs[1]) - (asked**2).sum(axis=0) + (1 - ones @ asked) ** 2 / (ones @ ones)
        cost = n / 2 * np.log(sill) + np.log(root.diagonal()).sum()
        return cost, level + residuals @ asked, np.sqrt(sill * left)

    def cost(logs, is_smooth):
        return krige(logs, is_smooth, n)[0]

    fits = [optimize.minimize(cost, [-2.5, -2], kind, bounds=[(-7, 2), (-16, 4)]) for kind in (0, 1)]
    best = int(fits[1].fun < fits[0].fun)
    return krige(fits[best].x, best, None)[1:]


def pykrige(table, n):
    from pykrige.ok import OrdinaryKriging

    x, y, value = table.to_numpy().T
    kind = "geographic" if "latitude" in table else "euclidean"
    kriging = OrdinaryKriging(x[:n], y[:n], value[:n], "exponential", coordinates_type=kind)
    return kriging.execute("points", x[n:], y[n:])


def hold_out(table, n, seed):
    table = table.dropna().sample(frac=1, random_state=seed, ignore_index=True)[: n + MOST_ASKED]
    truth, table = table.value[n:], table.assign(value=table.value[:n])
    result, seconds = timed(partial(geogmrf.interpolate, table, "value"))
    ours = score(truth, result.posterior_mean[n:], result.predictive_std[n:])
    dense = score(truth, *dense_process(table, n))
    return {
        "RMSE / dense": ours.rmse / dense.rmse,
        "CRPS / dense": ours.crps / dense.crps,
        "coverage": ours.coverage,
        "seconds": seconds,
        "seconds / PyKrige": seconds / timed(partial(pykrige, table, n))[1],
    }


def run():
    hold_out(*next(data_sets())[1:], 0)  # Imports are not timed.
    means = {
        name: pd.DataFrame([hold_out(table, n, seed) for seed in range(REPEATS)]).mean()
        for name, table, n in data_sets()
    }
    means["all"] = overall = pd.DataFrame(means).mean(axis=1)
    rows = [{"case": name, **row} for name, row in means.items()]
    is_met = max(overall["RMSE / dense"], overall["CRPS / dense"], overall["seconds / PyKrige"] / 2) <= 1
    rows[-1] |= {"target": "no worse than dense, in twice PyKrige's time", "met": is_met}
    print_table(rows)
