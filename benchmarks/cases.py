"""Raster hold-outs: the five fixed cases, and 24 more cut from real files."""

import numpy as np
import rioxarray
import xarray as xr

from benchmarks.common import DATA
from geogmrf.samples import cloud_mask

FIXED = ("modis", "simulated", "tmax", "sst", "dem")
MASKS = ("clouds", "stripes", "scatter", "sparse")
SIDE = 224


def fixed_cases():
    for name in FIXED:
        case = xr.load_dataset(DATA / "cases" / f"{name}.nc", decode_coords="all")
        yield name, case["observed"], case["truth"]


def _fields():
    files = DATA / "files"
    yield "terrain", rioxarray.open_rasterio(files / "bigtujunga.tif", masked=True).squeeze("band", drop=True)
    yield "relief", xr.open_dataset(files / "etopo1-0.5deg.nc")["topography"][40:-40]
    yield "air", xr.open_dataset(files / "tmmx_20190121.nc")["air_temperature"]
    yield "sea", xr.open_dataset(files / "oisst-avhrr-v02r01.20220913.nc")["sst"][0, 0, 120:-120]
    yield "reflectance", xr.open_dataset(files / "LS7_ETM_095_082_20100116_B40.nc")["Band1"]
    yield "rain", next(iter(xr.open_dataset(files / "test_stageiv_xyt.nc").data_vars.values()))


def _window(field, random):
    """A random hour of a stack, or the fullest of a few random windows."""
    if field.ndim == 3:
        return field[random.integers(len(field))].drop_vars("time")
    corners = random.integers(np.subtract(field.shape, SIDE), size=(8, 2))
    windows = [field[row : row + SIDE, column : column + SIDE] for row, column in corners]
    return max(windows, key=lambda window: min(float(window.notnull().mean()), 0.9))


def _hidden(kind, shape, random):
    if kind == "clouds":
        return cloud_mask(shape, 0.35, min(shape) / 10, int(random.integers(1000)))
    if kind == "stripes":
        rows, columns = np.indices(shape)
        return (columns + 0.15 * rows) % 24 < 3 + 6 * rows / shape[0]
    return random.random(shape) < (0.5 if kind == "scatter" else 0.95)


def cut_cases(half):
    """Every field under every mask, dealt like a chessboard into "development" and "reported"."""
    for i, (name, field) in enumerate(_fields()):
        field = field.load()
        for j, kind in enumerate(MASKS):
            if ("development", "reported")[(i + j) % 2] == half:
                random = np.random.default_rng([i, j])
                truth = _window(field, random).astype(np.float64)
                yield f"{name}, {kind}", truth.where(~_hidden(kind, truth.shape, random)), truth
