"""A block Vecchia likelihood of a raster model, with its gradient and average information.

It is the sum over small sets of log p(targets | given), as in Stein, Chi & Welty (2004). Covariances come
from the model's spectrum, so no solve is needed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.neighbourhoods import N_GIVEN
from geogmrf.fitting.raster_parameters import Parameters
from geogmrf.fitting.raster_sample import Sets
from geogmrf.kernels.device import Device
from geogmrf.kernels.sparse import Sparse
from geogmrf.kernels.threads import thread_map
from geogmrf.model import defaults
from geogmrf.model.spectrum import Frequencies

Floats = NDArray[np.float64]

# The variance of a set's unknown mean: as good as infinite, yet small enough for float64.
MEAN_VARIANCE = 100.0
# Added to the diagonal against rounding: a variance, and a share of the largest covariance.
JITTER, ROUNDING = 1e-11, 1e-13
STEP = 1e-5
SETS_PER_PART, LANES = 64, 8
# Rows whose widths differ by less than this, on a log scale, share a covariance table.
WIDTH_BAND = 0.2
# Places between cells are rounded to so many steps a cell, at a threshold that no regular layout meets.
SUBSTEPS, ROUND_AT = 4, 0.5123


class Score(NamedTuple):
    log_likelihood: float
    gradient: Floats
    information: Floats


class _LagTable:
    """The distinct lags within sets of one cell width, and the covariance at each."""

    def __init__(self, sets: Sets, frequencies: Frequencies, device: Device) -> None:
        spreads = (None, None) if sets.windows is None else sets.windows.spreads.transpose(2, 0, 1)
        (y_waves, y_index, up), (waves, x_index, right) = (
            _axis_waves(frequencies, *each)
            for each in zip(sets.places.transpose(2, 0, 1), spreads, strict=True)
        )
        n_y, n_x = y_waves.shape[1], waves.shape[1]
        lags, self.index = _distinct(2 * (y_index * np.int64(n_x) + x_index) + (up * right < 0))
        self.size, self._device = lags.size, device
        self._y_waves = device.put(y_waves)
        # Few pairs of a y lag and an x lag occur, so the sum along x is a sparse product.
        (y, x), n_bands = np.divmod(lags >> 1, n_x), frequencies.centres.size
        waves = waves.swapaxes(0, 1)
        waves = np.stack([waves, waves * [[1], [-1]]], axis=1)[x, lags & 1]
        bands = np.add.outer([0, n_y * n_bands], np.arange(n_bands)).astype(np.int32).ravel()
        places = np.add.outer((y * n_bands).astype(np.int32), bands)
        indptr = np.arange(0, places.size + 1, bands.size, dtype=np.uint32)
        self._along_x = Sparse(indptr, places.ravel(), waves.ravel(), n_y * bands.size).on(device)

    def covariances(self, densities: Floats) -> Any:
        """Of shape (lags, spectra), from ``densities`` of shape (spectra, 2, bands, bands)."""
        equal, opposite = densities.transpose(1, 2, 3, 0) / 2
        parts = self._device.put(np.array([opposite + equal, opposite - equal]).reshape(2, len(equal), -1))
        return self._along_x.times((self._y_waves @ parts).reshape(-1, len(densities)))


def _axis_waves(frequencies: Frequencies, places: NDArray, spreads: Floats | None) -> tuple[Floats, Any, Any]:
    """Along one axis: the waves of the distinct lags, and each pair's number among them and signed lag.

    Windows are rounded to a few sizes, and placed only as finely as their size needs, so that lags repeat.
    """
    if spreads is None:
        signed = places[:, :, None] - places[:, None]
        lags, index = _distinct(np.abs(signed))
        return frequencies.waves(lags), index, signed
    sizes = np.floor(np.log2(np.maximum(spreads * SUBSTEPS**2, 0.25)) + ROUND_AT)
    steps = 2 ** np.maximum(sizes // 2 - 1, 0)
    places = (np.floor(places * SUBSTEPS / steps + ROUND_AT) * steps).astype(np.int64)
    signed, variances = places[:, :, None] - places[:, None], (2**sizes).astype(np.int64)
    blurs, blur_index = _distinct(variances[:, :, None] + variances[:, None])
    keys, index = _distinct(np.abs(signed) * blurs.size + blur_index)
    return (
        frequencies.waves(keys // blurs.size / SUBSTEPS, blurs[keys % blurs.size] / SUBSTEPS**2),
        index,
        signed,
    )


def _distinct(numbers: NDArray[np.integer]) -> tuple[NDArray, NDArray]:
    """``np.unique`` with its inverse, in linear time for small numbers."""
    if numbers.max() > 16 * numbers.size:
        distinct, inverse = np.unique(numbers, return_inverse=True)
        return distinct, inverse.reshape(numbers.shape).astype(np.int32)
    is_used = np.zeros(numbers.max() + 1, bool)
    is_used[numbers] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[numbers]


class _Part:
    """Some of the sets, with their lags as places in one table whose last row is 0.

    ``curvatures`` has each set's row for the variance of second differences.
    """

    def __init__(
        self,
        sets: Sets,
        lags: NDArray[np.int32],
        curvatures: NDArray[np.integer],
        trend: Floats,
        stds: Floats,
        device: Device,
    ) -> None:
        self.device, present = device, sets.is_present
        self.lags = device.put(lags)
        basis = (
            np.concatenate([np.full((*present.shape, 1), MEAN_VARIANCE**0.5), trend], axis=2)
            * present[..., None]
        )
        fixed = basis @ basis.swapaxes(1, 2)
        diagonal, noise_factor = np.arange(present.shape[1]), stds[:, None] ** -2
        fixed[:, diagonal, diagonal] += np.where(present, sets.noise_variance * noise_factor + JITTER, 1)
        self.fixed = device.put(fixed)
        self.values = device.put(sets.values * (present / stds[:, None])[..., None])
        self.has_free_noise = device.put(present * sets.free_noise * noise_factor)
        self.subcell = None if sets.windows is None else device.put(present * sets.windows.subcell)
        self.curvatures = device.put(curvatures[:, None])
        self.diagonal = device.put(diagonal)
        self.indptr = device.put(np.arange(0, lags.size + 1, present.shape[1], dtype=np.uint32))

    def whiten(self, table: Any, noise_variance: float) -> tuple[Any, Any]:
        """The inverse Cholesky factors, and the whitened values."""
        covariance = table[self.lags] + self.fixed
        covariance[:, self.diagonal, self.diagonal] += (
            noise_variance * self.has_free_noise + ROUNDING * table.max()
        )
        if self.subcell is not None:
            covariance[:, self.diagonal, self.diagonal] += self.subcell * table[self.curvatures]
        inverse = _lower_inverse(self.device.cholesky(covariance), self.device.xp)
        return inverse, inverse @ self.values

    def _derivatives_times(self, slopes: Any, weights: Any) -> Any:
        """The row sums of the covariance's derivatives times ``weights``. That by the noise comes first."""
        xp = self.device.xp
        weights = xp.ascontiguousarray(xp.broadcast_to(weights, self.lags.shape))
        sums = Sparse(self.indptr, self.lags.ravel(), weights.ravel(), len(slopes)).times(slopes)
        sums, own = sums.reshape(*self.lags.shape[:2], -1), weights[:, self.diagonal, self.diagonal]
        if self.subcell is not None:
            sums += (own * self.subcell)[..., None] * slopes[self.curvatures]
        sums[..., 0] = own * self.has_free_noise
        return sums

    def score(self, inverse: Any, residuals: Any, slopes: Any) -> tuple[Any, Any, Any]:
        own, errors = inverse[:, N_GIVEN:], residuals[:, N_GIVEN:, None]
        of_mean = own @ self._derivatives_times(slopes, residuals[:, None, :N_GIVEN] @ inverse[:, :N_GIVEN])
        of_variance = own @ self._derivatives_times(slopes, errors.swapaxes(1, 2) @ own)
        trace = self._derivatives_times(slopes, own.swapaxes(1, 2) @ own).sum(axis=(0, 1))
        gradient = (errors * (of_mean + of_variance / 2)).sum(axis=(0, 1)) - trace / 2
        of_mean, of_variance = (each.reshape(-1, slopes.shape[1]) for each in (of_mean, of_variance))
        pivots = inverse[:, self.diagonal, self.diagonal][:, N_GIVEN:]
        log_likelihood = (self.device.xp.log(pivots[..., None]) - errors**2 / 2).sum()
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
    """The sum over sets of the targets' log density given the others. Covariates are profiled out.

    ``trend`` holds the slopes' basis functions at the members, times their prior std. Each set has one
    of ``widths``, for its cells relative to the model's, and one of ``stds``, for its local roughness.
    """

    def __init__(
        self, sets: Sets, trend: Floats, widths: Floats, stds: Floats, longest_range: float, device: Device
    ) -> None:
        self.device, self.frequencies = device, Frequencies(longest_range)
        n_targets = sets.is_present[:, N_GIVEN:].sum(axis=1)
        self.n_targets = int(n_targets.sum())
        self._log_jacobian = -float(n_targets @ np.log(stds))
        octave = np.log2(np.pi / self.frequencies.highest).astype(int)
        counts = np.bincount(np.maximum(sets.octaves, 0), n_targets, octave.max() + 1)
        area = np.outer(self.frequencies.widths, self.frequencies.widths)
        self._targets_by_frequency = counts[octave] * area / np.bincount(octave.ravel(), area.ravel())[octave]
        self._known_noise = float(sets.noise_variance.mean())
        self._free_noise = float(sets.free_noise.mean())
        bands = np.round(np.log(widths) / WIDTH_BAND)
        lags = np.empty(sets.rows.shape + sets.rows.shape[1:], np.int32)
        self._tables: list[tuple[float, float, _LagTable]] = []
        self._n_lags, curvatures = 0, np.empty(len(lags), np.int64)
        for band in np.unique(bands):
            own = bands == band
            table = _LagTable(sets.some(own), self.frequencies, device)
            self._tables.append((float(widths[own].mean()), float(own.mean()), table))
            lags[own] = table.index + self._n_lags
            curvatures[own] = self._n_lags + table.size
            self._n_lags += table.size + 1
        lags[~(sets.is_present[:, :, None] & sets.is_present[:, None])] = self._n_lags
        n_parts = -(-len(lags) // SETS_PER_PART) if device.name == "cpu" else 1
        self._parts = [
            _Part(sets.some(own), lags[own], curvatures[own], trend[own], stds[own], device)
            for own in np.array_split(np.arange(len(lags)), n_parts)
        ]

    def _aliasing_cost(self, spectrum: Floats, aliases: Floats) -> Score:
        """Aliases are tied to the coarse lattices, so finer levels or noise must absorb them.

        The cost is Σ targets (aliases / spectrum)² over frequencies. Without it, smooth data would go to a
        coarse level that cannot follow them, and the fill would depend on where its lattice falls.
        Both arguments hold a value and then its derivatives, but for that by the noise.
        """
        share = aliases[0] / spectrum[0]
        cost = (defaults.ALIASING_COST * self._targets_by_frequency * share**2).ravel()
        slopes = np.empty_like(spectrum)
        slopes[:-1] = aliases[1:] / np.maximum(aliases[0], 1e-300) - spectrum[1:] / spectrum[0]
        slopes[-1] = -self._free_noise / spectrum[0]
        slopes = 2 * slopes.reshape(len(slopes), -1)
        return Score(-cost.sum(), -slopes @ cost, (slopes * cost) @ slopes.T)

    def _covariances(self, parameters: Parameters, values: Floats) -> tuple[Any, Any, list[Score]]:
        """The covariance at each lag, a table of it and its derivatives, and the aliasing costs.

        The table has a column for each parameter but the noise, and more to fill the vector lanes.
        """
        levels = parameters.levels(values)
        nudged = [
            [parameters.level(number, each) for each in values[part] + STEP * np.eye(values[part].size)]
            for number, part in enumerate(parameters.parts)
        ]

        def tabulate(band: tuple[float, float, _LagTable]) -> tuple[Any, Score]:
            width, share, table = band
            shape = LANES * -(-values.size // LANES), 2, *self.frequencies.highest.shape
            spectrum, aliases = np.zeros(shape), np.zeros(shape)
            for level, others, part in zip(levels, nudged, parameters.parts, strict=True):
                whole = np.array([self.frequencies.density(each, 1.0, width) for each in (level, *others)])
                whole[1:] -= whole[0]
                whole[1:] /= STEP
                is_own = self.frequencies.is_resolved(level.spacing)
                for total, mask in ((spectrum, is_own), (aliases, ~is_own)):
                    total[0] += whole[0] * mask
                    np.multiply(whole[1:], mask, out=total[1:][part])
            columns = table.covariances(spectrum), self.device.put(self.frequencies.curvature(spectrum)[None])
            spectrum[0] += self._free_noise * values[-1] + self._known_noise
            cost = self._aliasing_cost(spectrum[: values.size], aliases[: values.size])
            return columns, Score._make(share * each for each in cost)

        columns, costs = zip(*thread_map(tabulate, self._tables), strict=True)
        table = self.device.xp.concatenate([*(part for own in columns for part in own), 0 * columns[0][1]])
        return table[:, 0].copy(), table, list(costs)

    def evaluate(self, parameters: Parameters, values: Floats) -> Score:
        table, slopes, terms = self._covariances(parameters, values)
        whitened = thread_map(lambda part: part.whiten(table, values[-1]), self._parts)
        targets = [columns[:, N_GIVEN:].reshape(-1, columns.shape[2]) for _, columns in whitened]
        gram = self.device.get(sum(each.T @ each for each in targets))
        coefficients = np.linalg.solve(gram[1:, 1:] + np.eye(len(gram) - 1) / MEAN_VARIANCE, gram[1:, 0])
        combination = self.device.put(np.append(1, -coefficients))
        scores = thread_map(
            lambda i: self._parts[i].score(whitened[i][0], whitened[i][1] @ combination, slopes),
            range(len(whitened)),
        )
        value, gradient, information = (self.device.get(sum(each)) for each in zip(*scores, strict=True))
        order = np.roll(np.arange(values.size), -1)
        terms.append(Score(float(value), gradient[order], information[np.ix_(order, order)]))
        total = Score._make(sum(each) for each in zip(*terms, strict=True))
        return total._replace(log_likelihood=float(total.log_likelihood) + self._log_jacobian)
