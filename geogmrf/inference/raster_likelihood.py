"""A composite likelihood of a raster model, with its gradient and average information."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.neighbourhoods import N_GIVEN
from geogmrf.inference.raster_parameters import Parameters
from geogmrf.kernels.device import Device
from geogmrf.kernels.threads import thread_map
from geogmrf.model.spectrum import Frequencies

Floats = NDArray[np.float64]

# The variance of a set's unknown mean: as good as infinite, yet small enough for float64.
MEAN_VARIANCE = 100.0
JITTER = 1e-11
STEP = 1e-5
SETS_PER_PART = 64
# Rows whose widths differ by less than this, on a log scale, share a covariance table.
WIDTH_BAND = 0.2


class Sets(NamedTuple):
    """Arrays of shape (sets, members), with the given members first."""

    is_present: NDArray[np.bool_]
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: Floats
    """With a last axis: the standardised value, then the covariates."""
    noise_variance: Floats
    """NaN where it is to be fitted."""
    widths: Floats
    """One for each set: its cells' width, as a share of the model's."""


class Evaluation(NamedTuple):
    log_likelihood: float
    gradient: Floats
    information: Floats


class _LagTable:
    """The distinct lags within sets of one cell width, and the covariance at each."""

    def __init__(self, rows: Any, columns: Any, frequencies: Frequencies, device: Device) -> None:
        up, right = rows[:, :, None] - rows[:, None], columns[:, :, None] - columns[:, None]
        (y_lags, y_index), (x_lags, x_index) = _distinct(np.abs(up)), _distinct(np.abs(right))
        lags, self.index = _distinct(2 * (y_index * x_lags.size + x_index) + (up * right < 0))
        self.size = lags.size
        self._places, self._signs = device.put(lags >> 1), device.put(1.0 - 2 * (lags & 1))
        self._y_waves, self._x_waves = (
            device.put(frequencies.waves(y_lags)),
            device.put(frequencies.waves(x_lags)),
        )

    def covariance(self, density: Any) -> Any:
        even, odd = (self._y_waves @ density @ self._x_waves.swapaxes(1, 2)).reshape(2, -1)
        return even[self._places] + self._signs * odd[self._places]


def _distinct(numbers: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """``np.unique`` with its inverse, in linear time for small numbers."""
    is_used = np.zeros(numbers.max() + 1, bool)
    is_used[numbers] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[numbers]


class _Part:
    """Some of the sets, with their lags as places in one table whose last row is 0."""

    def __init__(self, sets: Sets, lags: NDArray[np.int32], slopes: Floats, device: Device) -> None:
        self.device, present = device, sets.is_present
        self.lags = device.put(lags)
        basis = (
            np.concatenate([np.full((*present.shape, 1), MEAN_VARIANCE**0.5), slopes], axis=2)
            * present[..., None]
        )
        fixed = basis @ basis.swapaxes(1, 2)
        diagonal = np.arange(present.shape[1])
        fixed[:, diagonal, diagonal] += np.where(present, np.nan_to_num(sets.noise_variance) + JITTER, 1)
        self.fixed, self.values = device.put(fixed), device.put(sets.values * present[..., None])
        self.has_free_noise = device.put((present & np.isnan(sets.noise_variance)).astype(float))
        self.diagonal = device.put(diagonal)
        self.indptr = device.put(np.arange(0, lags.size + 1, present.shape[1], dtype=np.int32))

    def whiten(self, table: Any, noise_variance: float) -> tuple[Any, Any]:
        """The inverse Cholesky factors, and the whitened values."""
        covariance = table[self.lags] + self.fixed
        covariance[:, self.diagonal, self.diagonal] += noise_variance * self.has_free_noise
        inverse = _lower_inverse(self.device.xp.linalg.cholesky(covariance), self.device.xp)
        return inverse, inverse @ self.values

    def _derivatives_times(self, slopes: Any, weights: Any) -> Any:
        """For each parameter, the row sums of the covariance's derivative times ``weights``."""
        xp = self.device.xp
        weights = xp.ascontiguousarray(xp.broadcast_to(weights, self.lags.shape))
        sums = xp.empty((self.indptr.size - 1, slopes.shape[1]))
        self.device.csr(self.indptr, self.lags.ravel(), weights.ravel(), slopes, 0.0, None, sums)
        sums[:, -1] = (weights[:, self.diagonal, self.diagonal] * self.has_free_noise).ravel()
        return sums.reshape(*self.lags.shape[:2], -1)

    def score(self, inverse: Any, residuals: Any, slopes: Any) -> tuple[Any, Any, Any]:
        own, errors = inverse[:, N_GIVEN:], residuals[:, N_GIVEN:, None]
        of_mean = own @ self._derivatives_times(slopes, residuals[:, None, :N_GIVEN] @ inverse[:, :N_GIVEN])
        of_variance = own @ self._derivatives_times(slopes, errors.swapaxes(1, 2) @ own)
        trace = self._derivatives_times(slopes, own.swapaxes(1, 2) @ own).sum(axis=(0, 1))
        gradient = (errors * (of_mean + of_variance / 2)).sum(axis=(0, 1)) - trace / 2
        of_mean, of_variance = (each.reshape(-1, slopes.shape[1]) for each in (of_mean, of_variance))
        pivots = inverse[:, self.diagonal, self.diagonal][:, N_GIVEN:]
        log_likelihood = self.device.xp.log(pivots).sum() - (errors**2).sum() / 2
        return log_likelihood, gradient, of_mean.T @ of_mean + of_variance.T @ of_variance / 2


def _lower_inverse(lower: Any, xp: Any) -> Any:
    """By forward substitution on all matrices at once, which beats a general inverse of each."""
    inverse = xp.zeros_like(lower)
    for row in range(lower.shape[1]):
        inverse[:, row, row] = 1
        inverse[:, row, :row] = -(lower[:, row, None, :row] @ inverse[:, :row, :row])[:, 0]
        inverse[:, row, : row + 1] /= lower[:, row, row, None]
    return inverse


class CompositeLikelihood:
    """The sum over sets of the targets' log density given the others. Covariates are profiled out."""

    def __init__(self, sets: Sets, slopes: Floats, longest_range: float, device: Device) -> None:
        """``slopes`` are the trend's basis functions at the members, times their prior std."""
        self.device, self.frequencies = device, Frequencies(longest_range)
        self.n_targets = int(sets.is_present[:, N_GIVEN:].sum())
        bands = np.round(np.log(sets.widths) / WIDTH_BAND)
        lags = np.empty(sets.rows.shape + sets.rows.shape[1:], np.int32)
        self._tables: list[tuple[float, _LagTable]] = []
        n_lags = 0
        for band in np.unique(bands):
            own = bands == band
            table = _LagTable(sets.rows[own], sets.columns[own], self.frequencies, device)
            self._tables.append((float(sets.widths[own].mean()), table))
            lags[own] = table.index + n_lags
            n_lags += table.size
        lags[~(sets.is_present[:, :, None] & sets.is_present[:, None])] = n_lags
        self._n_lags = n_lags
        splits = np.array_split(
            np.arange(len(lags)), -(-len(lags) // SETS_PER_PART) if device.name == "cpu" else 1
        )
        self._parts = [
            _Part(Sets(*(each[own] for each in sets)), lags[own], slopes[own], device) for own in splits
        ]

    def _covariances(self, parameters: Parameters, values: Floats) -> tuple[Any, Any]:
        """The covariance at each lag, and its derivatives. The last column is left for the noise."""
        levels = parameters.levels(values)
        nudged = [
            (number, parameters.level(number, (values + STEP * (np.arange(values.size) == i))[part]))
            for number, part in enumerate(parameters.parts)
            for i in range(part.start, part.stop)
        ]
        columns = self.device.xp.zeros((values.size + 1, self._n_lags + 1))
        start = 0
        for width, table in self._tables:
            densities = [self.frequencies.density(level, 1.0, width) for level in levels]
            changes = [
                (self.frequencies.density(level, 1.0, width) - densities[number]) / STEP
                for number, level in nudged
            ]
            for column, density in zip(columns, [sum(densities), *changes], strict=False):
                column[start : start + table.size] = table.covariance(self.device.put(density))
            start += table.size
        return columns[0], self.device.xp.ascontiguousarray(columns[1:].T)

    def evaluate(self, parameters: Parameters, values: Floats) -> Evaluation:
        table, slopes = self._covariances(parameters, values)
        whitened = thread_map(lambda part: part.whiten(table, values[-1]), self._parts)
        targets = [columns[:, N_GIVEN:].reshape(-1, columns.shape[2]) for _, columns in whitened]
        gram = self.device.get(sum(each.T @ each for each in targets))
        coefficients = np.linalg.solve(gram[1:, 1:] + np.eye(len(gram) - 1) / MEAN_VARIANCE, gram[1:, 0])
        combination = self.device.put(np.append(1, -coefficients))
        scores = thread_map(
            lambda i: self._parts[i].score(whitened[i][0], whitened[i][1] @ combination, slopes),
            range(len(whitened)),
        )
        log_likelihood, gradient, information = (
            self.device.get(sum(each)) for each in zip(*scores, strict=True)
        )
        return Evaluation(float(log_likelihood), gradient, information)
