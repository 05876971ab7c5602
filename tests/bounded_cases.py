"""Simulated rain and counts."""

import geopandas
import numpy as np
import shapely
import xarray as xr

from geogmrf.samples import with_clouds


def matern(size, reach, seed=0):
    """A raster of about unit variance."""
    waves = 2 * np.pi * np.fft.fftfreq(2 * size)
    power = (8 / reach**2 + waves[:, None] ** 2 + waves**2) ** -2
    white = np.random.default_rng(seed).standard_normal(power.shape)
    values = np.fft.ifft2(np.fft.fft2(white) * np.sqrt(power / power.mean())).real[:size, :size]
    return xr.DataArray(values, {"y": 30.0 * np.arange(size), "x": 30.0 * np.arange(size)}, ("y", "x"), "v")


def rain(size=64, seed=0):
    """The truth, about half of it dry, and the same under clouds."""
    latent = matern(size, 25, seed)
    truth = 8 * (latent - latent.median()).clip(0) ** 2
    return truth, with_clouds(truth, size=5, seed=seed)


def cases(size=28, expected=3.0, own_std=0.0, seed=0):
    """The true ``rate``, the ``people``, and their ``cases`` with a fifth hidden."""
    rng, latent = np.random.default_rng(seed), matern(size, 10, seed)
    rate = 1e-3 * np.exp(0.5 * latent + own_std * rng.standard_normal(latent.shape))
    people = latent.copy(data=np.ceil(expected * 1e3 * rng.lognormal(-0.5, 1, latent.shape)))
    counts = latent.copy(data=rng.poisson(rate * people)).where(rng.random(latent.shape) > 0.2)
    return xr.Dataset({"rate": rate, "people": people, "cases": counts})


def as_squares(dataset):
    table = dataset.to_dataframe().reset_index()
    x, y = table.pop("x"), table.pop("y")
    return geopandas.GeoDataFrame(table, geometry=shapely.box(x - 15, y - 15, x + 15, y + 15), crs=32633)
