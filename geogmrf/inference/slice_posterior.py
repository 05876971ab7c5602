"""A Gaussian posterior over some rows: cached, and updated with new measurements at low rank."""

from collections.abc import Callable
from threading import RLock
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.field_posterior import Coefficients, FieldPosterior

Rows = NDArray[np.float64]

# So many draws tell how much of a place's variance a new measurement nearby leaves.
N_ANOMALIES, ANOMALY_ENTRIES = (16, 32), 1 << 25


class Slice(Protocol):
    """A Gaussian posterior over some rows, on the model's scale."""

    @property
    def mean(self) -> Rows: ...

    @property
    def noise_std(self) -> Rows: ...

    @property
    def coefficients(self) -> Coefficients: ...

    @property
    def anomalies(self) -> NDArray[np.floating]:
        """A few draws less the mean, of shape (draws, rows)."""

    def std(self, error: float) -> Rows:
        """With a median Monte Carlo ``error`` of at most that share."""

    def draws(self, n: int, seed: int) -> Rows:
        """Of shape (n, rows)."""

    def covariance(self, weights: Rows) -> Rows:
        """The covariance matrix times ``weights``, of shape (rows,) or (rows, k)."""


def slice_seed(seed: int, number: int) -> int:
    """For the draws of one slice, which are independent of the others'."""
    return int(np.random.default_rng([seed, number]).integers(2**30))


class SolverSlot:
    """Holds one solver for a posterior's slices, since it takes many times the memory of its answers."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._held: tuple[object, FieldPosterior] | None = None

    def field(self, build: Callable[[], FieldPosterior]) -> FieldPosterior:
        with self.lock:
            if self._held is None or self._held[0] is not build:
                self._held = None  # Freed before the next is built.
                self._held = build, build()
            return self._held[1]

    def release(self) -> None:
        with self.lock:
            self._held = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SolverSlot, ()


class SlicePosterior:
    """Keeps the answers of a FieldPosterior, which it builds on demand."""

    def __init__(self, build: Callable[[], FieldPosterior], slot: SolverSlot, number: int = 0) -> None:
        self._build, self._slot, self._number = build, slot, number
        self._answers: dict[str, Any] = {}

    def _field(self) -> FieldPosterior:
        field = self._slot.field(self._build)
        self._answers = {
            name: getattr(field, name) for name in ("mean", "noise_std", "coefficients")
        } | self._answers
        return field

    def _kept(self, name: str) -> Any:
        with self._slot.lock:
            if name not in self._answers:
                self._field()
            return self._answers[name]

    def remember(self, mean: Rows, std: Rows, error: float) -> None:
        """Take answers that were computed before."""
        self._answers |= {"mean": mean, "std": (error, std)}

    @property
    def mean(self) -> Rows:
        return self._kept("mean")

    @property
    def noise_std(self) -> Rows:
        return self._kept("noise_std")

    @property
    def coefficients(self) -> Coefficients:
        return self._kept("coefficients")

    def std(self, error: float) -> Rows:
        with self._slot.lock:
            if "std" not in self._answers or self._answers["std"][0] > error:
                std = self._field().std(error)
                self._answers["std"] = error, std
            return self._answers["std"][1]

    @property
    def anomalies(self) -> NDArray[np.floating]:
        with self._slot.lock:
            if "anomalies" not in self._answers:
                field = self._field()
                count = int(np.clip(ANOMALY_ENTRIES // field.mean.size, *N_ANOMALIES))
                self._answers["anomalies"] = field.anomalies(
                    count, slice_seed(field.seed, self._number)
                ).astype(np.float32)
            return self._answers["anomalies"]

    def draws(self, n: int, seed: int) -> Rows:
        with self._slot.lock:
            return self._field().draws(n, slice_seed(seed, self._number))

    def covariance(self, weights: Rows) -> Rows:
        with self._slot.lock:
            return self._field().covariance(weights)


class UpdatedSlice:
    """A posterior after one more measurement, at the cost of one solve."""

    def __init__(self, before: Slice, row: int, value: float, noise_std: float, depth: int = 1) -> None:
        """``depth`` counts the measurements added so far, and gives this one's noise its own numbers."""
        self._before, self._row, self._value, self._noise = before, row, value, noise_std
        self._column = uncertain_column(before, row)
        self._variance = self._column[row] + noise_std**2
        self._gain = self._column / self._variance
        self._depth = depth
        self._std: tuple[float, Rows] = np.inf, self._gain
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
        if self._std[0] > error:
            before = self._before.std(error)
            std = before * np.sqrt(self._remaining_share(before**2))
            std[self._row] = self._noise * np.sqrt(self._gain[self._row])
            self._std = error, std
        return self._std[1]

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
    def coefficients(self) -> Coefficients:
        """As they were before the measurement."""
        return self._before.coefficients


class EmptySlice:
    """A slice without an observation, of which nothing is known."""

    def __init__(self, n_rows: int, n_covariates: int) -> None:
        self.mean = self.noise_std = np.broadcast_to(np.nan, n_rows)
        self.anomalies = self.mean[None]
        self.coefficients = Coefficients(np.full(n_covariates, np.nan), np.full((n_covariates, 1), np.nan))

    def std(self, error: float) -> Rows:
        return self.mean

    def draws(self, n: int, seed: int) -> Rows:
        return np.full((n, self.mean.size), np.nan)

    def covariance(self, weights: Rows) -> Rows:
        return np.full(weights.shape, np.nan)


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


def uncertain_column(posterior: Slice, row: int) -> Rows:
    """The same, for a row of which a measurement can still tell something."""
    if not (column := covariance_with(posterior, row))[row] > 0:
        raise ValueError("The value at that place is already known exactly. Choose a place in a gap.")
    return column
