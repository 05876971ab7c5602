"""A series at points, and its prior: a sum of fields that each forget at their own pace.

    value(t, row) = Σ_j [loads_j(t) field_j(t, place) + design(t, row) · effects_j(t)] + design · c + noise

Process j has the correlation exp(-lag / memory_j) in time. One that lasts has the stations' offsets,
and any further ones are patterns: lasting fields whose loads rise and fall, as with the seasons.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.geometry.network import Points
from geogmrf.model import point_defaults
from geogmrf.model.observations import Observations, Standardisation
from geogmrf.model.parameters import PointLayer
from geogmrf.model.point_data import Frame

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Noise is at least these shares of the sill and of the values' variance, which keeps it above rounding.
MIN_NOISE, MIN_OF_VALUES = 1e-9, 1e-12


def least_noise(sill: float) -> float:
    return MIN_NOISE * sill + MIN_OF_VALUES


@dataclass(frozen=True, eq=False)
class Series:
    """Arrays have the shape (dates, rows), with the dates in order, about ``centre`` and over ``scale``."""

    times: Floats
    order: Integers
    """The slice of each date."""
    values: Floats
    known: Floats
    """The variance of the known noise. NaN where it is the model's."""
    trust: Floats
    """From 0 in gaps to 1 where there is no known noise."""
    design: Floats
    """Of shape (dates, rows, 1 + covariates): 1, and the standardised covariates."""
    nodes: Integers
    """Of each row."""
    coordinates: Floats
    """Of each node."""
    centre: float
    scale: float
    covariate_stds: Floats

    @classmethod
    def of(
        cls, points: Points, slices: Sequence[Observations], times: Floats, scale: float | None = None
    ) -> "Series":
        order, nodes = np.argsort(times), slices[0].row_nodes
        values, noise, covariates = (
            np.array([getattr(slices[number], name) for number in order])
            for name in ("values", "row_noise", "row_covariates")
        )
        is_seen = ~np.isnan(values)
        seen, standard = values[is_seen], Standardisation.of(covariates[is_seen])
        # Values that known noise swamps must set neither the centre nor the scale.
        known, steps = np.nan_to_num(noise) ** 2, seen - seen[0]
        usual = np.median(known[is_seen]) + np.median((steps - np.median(steps)) ** 2) or steps.var() or 1.0
        trust = is_seen * usual / (usual + known)
        mean = np.average(steps, weights=trust[is_seen])
        scale = scale or np.average((steps - mean) ** 2, weights=trust[is_seen]) ** 0.5 or abs(seen[0]) or 1.0
        centre = float(seen[0] + mean)
        design = np.concatenate([np.ones((*values.shape, 1)), standard.apply(covariates)], axis=2)
        frame = Frame.of(points.places[np.unique(nodes[is_seen.any(axis=0)])])
        arrays = times[order], order, (values - centre) / scale, (noise / scale) ** 2, trust, design, nodes
        return cls(*arrays, frame.coordinates(points.places), centre, scale, standard.std)

    @property
    def is_seen(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    @property
    def is_telling(self) -> NDArray[np.bool_]:
        """The values that fits look at: those that known noise does not swamp."""
        return self.trust > point_defaults.LEAST_TRUST

    @property
    def stations(self) -> Integers:
        """The nodes that are ever measured."""
        return np.unique(self.nodes[self.is_seen.any(axis=0)])


class Processes(NamedTuple):
    """Each array has a row for each process. Variances are in units of ``scale``."""

    layers: Sequence[PointLayer]
    memories: Floats
    effects: Floats
    """The variance of each column of the design's coefficient."""
    loads: Floats
    """On each date."""
    noise: float
    """The variance of the model's, where the first load is 1."""
    scale: float

    @property
    def sill(self) -> float:
        return sum(layer.sill for layer in self.layers) + self.noise

    def decays(self, times: Floats) -> Floats:
        """Of shape (dates, processes): the correlation with the date before, and 0 for the first."""
        lags = np.diff(times)[:, None] / self.memories
        # The limit keeps products of small correlations from becoming subnormal, which is slow.
        return np.vstack([np.zeros(self.memories.size), np.exp(-lags) * (lags < 30)])

    def row_noise(self, series: Series) -> Floats:
        """The variance for each date and row."""
        return np.where(np.isnan(series.known), self.noise * self.loads[0, :, None] ** 2, series.known)


def coloured_in_time(white: Floats, decays: Floats) -> Floats:
    """A root of the correlation between dates times ``white``, which has them first and is overwritten."""
    for date in range(1, len(white)):
        white[date] = decays[date] * white[date - 1] + np.sqrt(1 - decays[date] ** 2) * white[date]
    return white


def correlated_in_time(array: Floats, decays: Floats) -> Floats:
    """The correlation matrix of the dates times ``array``, which has them first."""
    past, future = array.copy(), np.zeros_like(array)
    for date in range(1, len(array)):
        past[date] += decays[date] * past[date - 1]
        future[-date - 1] = decays[-date] * (future[-date] + array[-date])
    return past + future
