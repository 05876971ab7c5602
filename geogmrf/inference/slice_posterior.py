"""The Gaussian posterior of one slice: cached, and updated with new measurements at low rank."""

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.field_posterior import FieldPosterior

Rows = NDArray[np.float64]


class SlicePosterior:
    """Keeps the mean and std of a FieldPosterior, which it builds on demand.

    A solver takes tens of times the memory of its answers. Only the slice that was used last keeps its
    own, so a long stack or a list of results stays small.
    """

    _last_used: ClassVar[Callable[[], "SlicePosterior | None"]] = lambda: None

    def __init__(self, build: Callable[[], FieldPosterior]) -> None:
        self._build = build
        self._kept_field: FieldPosterior | None = None
        self._std: tuple[float, Rows] | None = None

    def _field(self) -> FieldPosterior:
        field = self._kept_field
        if field is None:
            if (previous := SlicePosterior._last_used()) is not None:
                previous._kept_field = None
            SlicePosterior._last_used = weakref.ref(self)
            field = self._kept_field = self._build()
        return field

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_kept_field": None}

    def remember(self, mean: Rows, std: Rows, error: float) -> None:
        """Take answers that were computed before."""
        self.mean, self._std = mean, (error, std)

    @cached_property
    def mean(self) -> Rows:
        return self._field().mean

    def std(self, error: float) -> Rows:
        if self._std is None or self._std[0] > error:
            self._std = error, self._field().std(error)
        return self._std[1]

    @cached_property
    def noise_std(self) -> Rows:
        return self._field().noise_std

    @cached_property
    def coefficients(self) -> tuple[Rows, Rows]:
        return self._field().coefficients

    @cached_property
    def anomalies(self) -> NDArray[np.floating]:
        """A few draws less the mean, of shape (draws, rows)."""
        return self._field().anomalies()

    def draws(self, n: int, seed: int) -> Rows:
        return self._field().draws(n, seed)

    def covariance(self, weights: Rows) -> Rows:
        return self._field().covariance(weights)


class UpdatedSlice:
    """A posterior after one more measurement, at the cost of one solve."""

    def __init__(self, before: "Slice", row: int, value: float, noise_std: float) -> None:
        self._before, self._row, self._value, self._noise = before, row, value, noise_std
        self._column = covariance_with(before, row)
        self._variance = self._column[row] + noise_std**2
        if not self._variance > 0:
            raise ValueError("The value at that place is already known exactly. Choose a place in a gap.")
        self._gain = self._column / self._variance
        self._depth: int = before._depth + 1 if isinstance(before, UpdatedSlice) else 1
        self._error = np.inf
        self.mean: Rows = before.mean + self._gain * (value - before.mean[row])
        self.noise_std: Rows = before.noise_std

    def _conditioned(self, draws: NDArray[np.floating], value: float, seed: int) -> Rows:
        noise = self._noise * np.random.default_rng([seed, self._depth]).standard_normal(len(draws))
        return draws + np.outer(value + noise - draws[:, self._row], self._gain)

    def draws(self, n: int, seed: int) -> Rows:
        return self._conditioned(self._before.draws(n, seed), self._value, seed)

    @property
    def anomalies(self) -> Rows:
        return self._conditioned(self._before.anomalies, 0.0, 0)

    def covariance(self, weights: Rows) -> Rows:
        return self._before.covariance(weights) - np.multiply.outer(
            self._gain, np.nan_to_num(self._column) @ weights
        )

    def std(self, error: float) -> Rows:
        if self._error > error:
            before = self._before.std(error)
            self._error, self._std = error, before * np.sqrt(self._remaining_share(before**2))
            self._std[self._row] = self._noise * np.sqrt(self._gain[self._row])
        return self._std

    def _remaining_share(self, variance: Rows) -> Rows:
        """Of each row's variance. Where little remains, subtraction would magnify its Monte Carlo error."""
        old = self._before.anomalies
        new = self._conditioned(old, 0.0, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            subtracted = 1 - self._column * self._gain / variance
            sampled = np.square(new).sum(axis=0) / np.square(old, dtype=np.float64).sum(axis=0)
        subtracted, sampled = (np.clip(np.nan_to_num(share, nan=1), 0, 1) for share in (subtracted, sampled))
        trust = np.clip((subtracted - 0.2) / 0.3, 0, 1)
        return trust * subtracted + (1 - trust) * sampled

    @property
    def coefficients(self) -> tuple[Rows, Rows]:
        """As they were before the measurement."""
        return self._before.coefficients


class EmptySlice:
    """A slice without an observation, of which nothing is known."""

    def __init__(self, n_rows: int, n_covariates: int) -> None:
        self.mean = self.noise_std = np.broadcast_to(np.nan, n_rows)
        self.anomalies = self.mean[None]
        self.coefficients = np.full(n_covariates, np.nan), np.full((n_covariates, n_covariates), np.nan)

    def std(self, error: float) -> Rows:
        return self.mean

    def draws(self, n: int, seed: int) -> Rows:
        return np.full((n, self.mean.size), np.nan)

    def covariance(self, weights: Rows) -> Rows:
        return np.full(weights.shape, np.nan)


Slice = SlicePosterior | UpdatedSlice | EmptySlice


def covariance_with(posterior: Slice, row: int) -> Rows:
    """The covariance of every row with one."""
    if np.isnan(posterior.mean[row]):
        raise ValueError(
            "Nothing is known about that place: no observation is connected to it. "
            "Put the measurement into the data and fill them again."
        )
    weights = np.zeros(posterior.mean.size)
    weights[row] = 1
    return posterior.covariance(weights)
