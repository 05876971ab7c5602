"""Stations and polygons onto a grid: against a dense Gaussian process, and against a choropleth."""

import time

import geopandas
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy import linalg, optimize, spatial

import geogmrf
from benchmarks.common import DATA, print_table, warm_up

SIDE = 160


def fields():
    """Windows of the fixed cases, as complete rasters in cell units."""
    for name in ("dem", "tmax", "modis", "simulated", "sst"):
        truth = xr.load_dataset(DATA / "cases" / f"{name}.nc")["truth"].values
        windows = [
            truth[row : row + SIDE, column : column + SIDE] for row in (0, 140) for column in (0, 170, 340)
        ]
        axis = np.arange(SIDE) + 0.5
        yield (
            name,
            xr.DataArray(min(windows, key=lambda own: np.isnan(own).sum()), {"y": axis, "x": axis}).astype(
                float
            ),
        )


def dense_process(xy, values, targets):
    """The mean and predictive std of the likelier Matérn process, of smoothness 1/2 or 3/2, with a nugget."""
    centre, scale = values.mean(), values.std()
    y, distances = (values - centre) / scale, spatial.distance.cdist(xy, xy)

    def kernel(logs, smooth, lags):
        return np.exp(logs[0] - lags / np.exp(logs[1])) * (1 + smooth * lags / np.exp(logs[1])) + 1

    def factor(logs, smooth):
        return linalg.cholesky(kernel(logs, smooth, distances) + np.exp(logs[2]) * np.eye(y.size), lower=True)

    def cost(logs, smooth):
        root = factor(logs, smooth)
        return np.log(root.diagonal()).sum() + (linalg.solve_triangular(root, y, lower=True) ** 2).sum() / 2

    start = np.array([0, np.log(distances.mean() / 3), -3])
    fits = [optimize.minimize(cost, start, (own,), bounds=np.c_[start - 8, start + 5]) for own in (0, 1)]
    logs = fits[smooth := int(fits[1].fun < fits[0].fun)].x
    white = linalg.solve_triangular(
        factor(logs, smooth), np.c_[y, kernel(logs, smooth, spatial.distance.cdist(xy, targets))], lower=True
    )
    variance = np.exp(logs[0]) + 1 + np.exp(logs[2]) - (white[:, 1:] ** 2).sum(axis=0)
    return centre + scale * white[:, 0] @ white[:, 1:], scale * np.sqrt(variance)


def layouts(random):
    """Stations as (x, y) in cells."""
    yield "scattered", random.uniform(0, SIDE, (300, 2))
    yield "one corner", random.uniform(0, SIDE / 3, (200, 2))
    yield (
        "clusters",
        random.uniform(15, SIDE - 15, (6, 2)).repeat(40, axis=0) + random.uniform(-10, 10, (240, 2)),
    )
    along = np.tile(np.linspace(1, SIDE - 1, 80), 4)
    yield "tracks", np.c_[along, np.repeat([20, 50, 80, 110], 80) + 0.15 * along]


def station_rows(cell=2):
    """The grid is coarser than the truth, whose own cells are the stations."""
    for number, (name, truth) in enumerate(fields()):
        for layout, xy in layouts(np.random.default_rng(number)):
            columns, rows = np.unique(xy.astype(int), axis=0).T
            table = pd.DataFrame(
                {"x": columns + 0.5, "y": rows + 0.5, "v": truth.values[rows, columns]}
            ).dropna()
            grid = truth[::cell, ::cell]
            result = geogmrf.interpolate(table, "v", grid=grid)
            targets = np.stack(np.meshgrid(grid.x, grid.y), axis=2).reshape(-1, 2)
            hidden = grid.where(~result.is_observed).values.ravel()
            dense = geogmrf.score(hidden, *dense_process(table[["x", "y"]].values, table.v.values, targets))
            own = geogmrf.score(
                hidden, result.posterior_mean.values.ravel(), result.predictive_std.values.ravel()
            )
            yield {
                "stations": f"{name}, {layout}",
                "RMSE ratio": own.rmse / dense.rmse,
                "CRPS ratio": own.crps / dense.crps,
                "coverage": own.coverage,
                "dense coverage": dense.coverage,
                "furthest mean, in stds": float(
                    abs(result.posterior_mean - table.v.mean()).max() / table.v.std()
                ),
                "largest std": float(result.posterior_std.max() / table.v.std()),
            }


def districts(count, random, side=SIDE):
    """Voronoi polygons, half of them crowded into towns."""
    towns = random.uniform(0.2, 0.8, (4, 2))[random.integers(4, size=count // 2)]
    seeds = np.vstack([random.random((count - len(towns), 2)), towns + random.normal(0, 0.09, towns.shape)])
    box = shapely.box(0, 0, side, side)
    cells = shapely.get_parts(
        shapely.voronoi_polygons(shapely.multipoints(side * seeds.clip(0.001, 0.999)), extend_to=box)
    )
    return shapely.intersection(cells, box)


def aggregated(truth, polygons):
    """Each polygon's mean over 3 x 3 points a cell, and the choropleth."""
    axis = (np.arange(3 * SIDE) + 0.5) / 3
    points, owners = shapely.STRtree(polygons).query(
        shapely.points(*np.meshgrid(axis, axis)).ravel(), "within"
    )
    labels = np.zeros(axis.size**2, int)
    labels[points] = owners
    means = pd.Series(np.kron(truth.values, np.ones((3, 3))).ravel()).groupby(labels).mean()
    means = means.reindex(range(polygons.size)).values
    return means, means[labels].reshape(SIDE, 3, SIDE, 3).mean(axis=(1, 3))


def polygon_rows(counts=(40, 300, 2000)):
    for number, (name, truth) in enumerate(fields()):
        for count in counts:
            polygons = districts(count, np.random.default_rng([number, count]))
            means, choropleth = aggregated(truth, polygons)
            start = time.process_time()
            result = geogmrf.interpolate(
                geopandas.GeoDataFrame({"v": means}, geometry=polygons), "v", grid=truth
            )
            seconds, own = (
                time.process_time() - start,
                geogmrf.score(truth, result.posterior_mean, result.predictive_std),
            )
            yield {
                "polygons": f"{name}, {count}",
                "RMSE over choropleth's": own.rmse / float(np.sqrt(((truth - choropleth) ** 2).mean())),
                "coverage": own.coverage,
                "std over RMSE": float(np.sqrt((result.predictive_std**2).mean())) / own.rmse,
                "CPU seconds": seconds,
            }


def run():
    warm_up()
    rows = list(station_rows())
    means = {key: np.exp(np.mean([np.log(row[key]) for row in rows])) for key in ("RMSE ratio", "CRPS ratio")}
    print_table([*rows, {"stations": "geometric mean", **means}])
    print_table(list(polygon_rows()))
