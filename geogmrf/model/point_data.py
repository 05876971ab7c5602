"""Measurements at points, pooled at each place."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.geometry.places import Places
from geogmrf.geometry.sphere import EARTH_RADIUS_KM
from geogmrf.model import defaults, point_defaults
from geogmrf.model.observations import Observations, Pooling, Standardisation

Floats = NDArray[np.float64]

# Noise is at least this share of the variance, so that two exact values at one place can be weighed.
MIN_NOISE = 1e-14


class Frame(NamedTuple):
    """Coordinates east and north of some places' middle, and on the globe also up, in km."""

    origin: Floats
    axes: Floats
    is_global: bool = False

    @classmethod
    def of(cls, places: Places) -> "Frame":
        if not places.lonlat:
            return cls(places.xy.min(axis=0), np.eye(2))
        middle = places.cartesian.mean(axis=0)
        if np.linalg.norm(middle) < point_defaults.REGIONAL:
            return cls(np.zeros(3), EARTH_RADIUS_KM * np.eye(3)[[1, 2, 0]], True)
        lon, up = np.arctan2(middle[1], middle[0]), middle / np.linalg.norm(middle)
        east = np.array([-np.sin(lon), np.cos(lon), 0])
        return cls(up, EARTH_RADIUS_KM * np.array([east, np.cross(up, east), up]))

    def coordinates(self, places: Places) -> Floats:
        # Not by BLAS, whose rounding depends on the row's position: one place must stay at distance 0.
        return sum(
            np.outer(*pair) for pair in zip((places.cartesian - self.origin).T, self.axes.T, strict=True)
        )  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class PointData:
    """An entry is the mean of a place's rows that have known noise, or of those that have the model's."""

    nodes: NDArray[np.int64]
    columns: Floats
    """Of shape (entries, 2 + covariates): the values, 1, and the covariates, all about their means."""
    known: Floats
    """The variance of the known noise, or 0."""
    shares: Floats
    """Of the model's noise variance, or 0."""
    within: Floats
    """Products of the columns' differences within entries: whitened for known noise, then for the model's."""
    n_within: int
    """The degrees of freedom of the latter."""
    centre: Floats
    sizes: Floats
    """A row's columns are (its value, 1, its covariates) less the centre, over these."""
    prior_precision: Floats
    """Of each coefficient."""
    variance: float

    @classmethod
    def of(cls, observations: Observations, scale: float, variance: float) -> "PointData":
        """In units of ``scale``, for a field and model noise of about that ``variance`` together."""
        rows = np.flatnonzero(~np.isnan(observations.values))
        noise, covariates = (observations.row_noise[rows] / scale) ** 2, observations.row_covariates[rows]
        is_fitted = np.isnan(noise)
        columns = np.column_stack([observations.values[rows], np.ones(rows.size), covariates])
        trust = 1 / (variance + np.nan_to_num(noise))
        centre = columns[0] + trust @ (columns - columns[0]) / trust.sum()
        centre[1] = 0
        sizes = np.concatenate([[scale, 1], Standardisation.of(covariates).std])
        columns = (columns - centre) / sizes

        keys, entries = np.unique(2 * observations.row_nodes[rows] + is_fitted, return_inverse=True)
        weights = np.where(is_fitted, 1, 1 / np.maximum(noise, MIN_NOISE * variance))
        totals, means = Pooling.of(entries, keys.size, weights)
        pooled, has_model_noise = means @ columns, keys % 2 == 1
        # Exact values that disagree would fix the coefficients.
        is_weighed = has_model_noise | (totals * MIN_NOISE * variance < 0.5)
        differences = (columns - pooled[entries]) * np.sqrt(weights * is_weighed[entries])[:, None]
        within = np.array([own.T @ own for own in (differences[~is_fitted], differences[is_fitted])])
        precision = np.full(columns.shape[1] - 1, defaults.COEFFICIENT_STD**-2)
        precision[0] = 1 / (point_defaults.MEAN_VARIANCE * variance + 1 / trust.sum())
        n_within = int(is_fitted.sum() - has_model_noise.sum())
        known, shares = ~has_model_noise / totals, has_model_noise / totals
        return cls(keys // 2, pooled, known, shares, within, n_within, centre, sizes, precision, variance)

    def __getitem__(self, entries: NDArray[np.int64]) -> "PointData":
        names = ("nodes", "columns", "known", "shares")
        return replace(self, **{name: getattr(self, name)[entries] for name in names})

    def design(self, covariates: Floats) -> Floats:
        return np.column_stack([np.ones(len(covariates)), (covariates - self.centre[2:]) / self.sizes[2:]])

    def noise(self, model_noise: float) -> Floats:
        """The variance of each entry's, given that of the model."""
        return self.known + self.shares * max(model_noise, MIN_NOISE * self.variance)

    def regression(self, whitened: Floats, model_noise: float) -> tuple[Floats, Floats]:
        """The coefficients' mean and a root of their covariance, from the whitened columns."""
        gram = whitened.T @ whitened + self.within[0]
        gram += self.within[1] / max(model_noise, MIN_NOISE * self.variance)
        return regression(gram, self.prior_precision**-0.5)


def regression(gram: Floats, prior_std: Floats) -> tuple[Floats, Floats]:
    """Of the first whitened column on the others, from their products: a mean and a covariance's root."""
    information, directions = np.linalg.eigh(gram[1:, 1:] * np.outer(prior_std, prior_std))
    root = prior_std[:, None] * directions / np.sqrt(np.maximum(information, 0) + 1)
    return root @ (root.T @ gram[1:, 0]), root
