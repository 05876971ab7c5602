"""The posterior of a series at points, by kriging in space and time from the observed places alone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from geogmrf.geometry.blocks import Block, Blocks
from geogmrf.inference.extrapolation import limited_effects
from geogmrf.inference.field_posterior import Coefficients
from geogmrf.inference.sampling import Sampling
from geogmrf.kernels.memory import memory_advice
from geogmrf.kernels.threads import serial_blas, thread_imap
from geogmrf.model import defaults, matern, point_defaults
from geogmrf.model.point_data import regression
from geogmrf.model.point_prior import PointPrior, covariance_matrix, whitening
from geogmrf.model.series import Processes, Series, coloured_in_time, correlated_in_time, least_noise
from geogmrf.progress import track
from geogmrf.solvers.kalman import Smoother

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Values in one batch of draws, and targets in one task.
_BATCH, _TARGETS = 1 << 22, 4096


class _Task(NamedTuple):
    block: Block
    targets: Integers
    """Rows whose nearest station is the block's own."""
    is_first: bool
    """Of this block's tasks."""


class _Neighbourhood:
    """Some stations on all dates, and the rows that are predicted from them.

    The state has, for each process, its whitened field at the stations and its whitened effects.
    """

    def __init__(self, whole: "SeriesPosterior", block: Block, targets: Integers) -> None:
        self._series, self._processes = series, processes = whole.series, whole.processes
        members, numbers = whole.stations[block.members], whole.station_numbers[series.nodes]
        rows = np.flatnonzero(np.isin(numbers, block.members))
        self.rows, self.targets = rows[np.argsort(numbers[rows], kind="stable")], targets
        self.is_own = np.isin(numbers[self.rows], block.places)
        self.is_seen, self._noise = ~np.isnan(series.values[:, self.rows]), whole.noise[:, self.rows]
        places = whole.stretched[series.nodes[np.append(self.rows, targets)]]
        distances, n_effects = cdist(places, whole.stretched[members]), series.design.shape[2]
        fields = [
            matern.covariance(layer, distances)
            @ whitening(covariance_matrix(layer, whole.stretched[members])).T
            for layer in processes.layers
        ]
        self._fields = np.split(
            np.pad(np.stack(fields, axis=1), [(0, 0), (0, 0), (0, n_effects)]), [rows.size]
        )
        self._effects = np.sqrt(processes.effects)
        self._decays = np.repeat(processes.decays(series.times), members.size + n_effects, axis=1)
        self.smoother = Smoother(self._decays, self._measured)
        sills = np.array([matern.covariance(layer, np.zeros(())) for layer in processes.layers])
        self._unreached = np.maximum(sills - (self._fields[1] ** 2).sum(axis=2), 0)
        """The variance of each field at the targets, given that field at the stations."""

    def _readout(self, date: int, fields: Floats, design: Floats) -> Floats:
        readout = fields * self._processes.loads[:, date, None]
        readout[..., -design.shape[1] :] = design[:, None] * self._effects
        return readout.reshape(len(fields), self._decays.shape[1])

    def _measured(self, date: int) -> tuple[Floats, Floats]:
        seen = self.is_seen[date]
        design = self._series.design[date, self.rows[seen]]
        return self._readout(date, self._fields[0][seen], design), self._noise[date, seen]

    def _wanted(self, date: int) -> Floats:
        return self._readout(date, self._fields[1], self._series.design[date, self.targets])

    def _own(self, array: Floats) -> list[Floats]:
        return [own[self.rows[seen]] for own, seen in zip(array, self.is_seen, strict=True)]

    def _spread(self, each: list[Floats]) -> Floats:
        array = np.zeros((*self.is_seen.shape, each[0].shape[1]))
        array[self.is_seen] = np.concatenate(each)
        return array

    def _states(self, weights: list[Floats]) -> Floats:
        pulls = np.array([self._measured(date)[0].T @ own for date, own in enumerate(weights)])
        return correlated_in_time(pulls, self._decays[..., None])

    def _at_targets(self, states: Floats) -> Floats:
        return np.array([self._wanted(date) @ own for date, own in enumerate(states)])

    def kriged(self, columns: Floats) -> Floats:
        """W times ``columns``: from (dates, all rows, k) to (dates, targets, k)."""
        return self._at_targets(self._states(self.smoother.solve(self._own(columns)).weights))

    def transposed(self, columns: Floats) -> Floats:
        """W' times ``columns``: from (dates, all rows, k) to (dates, own rows, k)."""
        pulls = np.array([self._wanted(date).T @ own[self.targets] for date, own in enumerate(columns)])
        states = correlated_in_time(pulls, self._decays[..., None])
        solved = self.smoother.solve([self._measured(date)[0] @ own for date, own in enumerate(states)])
        return self._spread(solved.weights)

    def with_variances(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """The own rows' whitened columns, the kriged columns, and the errors' variances, each by date.

        The last two are at the targets, and then for the changing part of each coefficient.
        """
        n_effects = self._effects.shape[1]
        effects = self._readout(0, np.zeros((n_effects, *self._fields[1].shape[1:])), np.eye(n_effects))
        variances = np.pad(self._processes.loads.T**2 @ self._unreached.T, [(0, 0), (0, n_effects)])

        def visit(date: int, covariance: Floats, information: Floats) -> None:
            shared = (readout := np.vstack([self._wanted(date), effects])) @ covariance
            variances[date] += np.einsum("ij,ij->i", shared, readout - shared @ information)

        innovations, weights = self.smoother.solve(self._own(columns), visit)
        white, states = self._spread(innovations) * self.is_own[:, None], self._states(weights)
        fitted = np.concatenate([self._at_targets(states), effects @ states], axis=1)
        return white, fitted, np.maximum(variances, 0)


def _roughness(series: Series, innovations: Floats) -> Floats:
    """For each row, the size of its station's surprises. Known noise must keep its own size."""
    if not np.isnan(series.known[series.is_seen]).all():
        return np.ones(series.nodes.size)
    squares, counts = (
        np.bincount(series.nodes, own.sum(axis=0)) + point_defaults.STATION_COUNT
        for own in (innovations**2, series.is_seen)
    )
    return np.sqrt(np.clip(squares / counts, *point_defaults.ROUGHNESS_LIMITS))[series.nodes]


class SeriesPosterior(Sampling):
    """It answers as a FieldPosterior does, for the rows of the first slice, then the second, and so on.

    With kriging weights W, the error is S (f - W f - W e) + u'(c - ĉ), for the field f, the noise e and
    the stations' roughness S.
    """

    @memory_advice()
    @serial_blas()
    def __init__(self, series: Series, processes: Processes, *, seed: int = 0) -> None:
        self.series, self.processes, self.seed = series, processes, int(seed) % 2**63
        self.stretched = matern.stretched(processes.layers[0], series.coordinates)
        self.noise = np.maximum(processes.row_noise(series), least_noise(processes.sill))
        stations, sizes = series.stations, (point_defaults.DENSE_SERIES, point_defaults.NEAR_SERIES)
        blocks = Blocks(self.stretched[stations], *sizes)
        self.stations, self.station_numbers = stations[blocks.order], np.full(len(self.stretched), -1)
        self.station_numbers[self.stations] = np.arange(stations.size)
        nearest = blocks.nearest(blocks.cells_of(self.stretched), 1)[1][series.nodes, 0]
        self._tasks = [
            _Task(block, part, number == 0)
            for block in blocks.blocks(range(len(blocks)))
            for targets in [np.flatnonzero(np.isin(nearest, block.places))]
            for number, part in enumerate(np.split(targets, range(_TARGETS, targets.size, _TARGETS)))
        ]

        (n_dates, n_rows, n_effects), (white, fitted, variances) = (
            series.design.shape,
            self._krige(len(blocks)),
        )
        variance = 1 + processes.sill + processes.effects.sum()
        prior_std = np.full(n_effects, defaults.COEFFICIENT_STD * variance**0.5)
        prior_std[0] = np.sqrt(point_defaults.MEAN_VARIANCE * processes.sill + processes.effects[:, 0].sum())
        shared, root = regression(np.einsum("tri,trj->ij", white, white), prior_std)
        gaps, spread = np.nonzero(~series.is_seen), variance**0.5 if n_effects > 1 else np.inf
        limited, ignored = limited_effects(series.design[gaps], shared, root, spread)
        if (is_far := ignored.any(axis=1)).any():  # What a row ignores has no changing effect there either.
            self.series = series = replace(series, design=series.design.copy())
            series.design[gaps] -= ignored
            _, fitted, variances = self._krige(len(blocks))
        design = np.concatenate([series.design, np.tile(np.eye(n_effects), (n_dates, 1, 1))], axis=1)
        unexplained = design - fitted[..., 1:]
        means, effects = fitted[..., 0] + unexplained @ shared, unexplained @ root
        effects[gaps[0][is_far], gaps[1][is_far]] = limited[is_far]
        self._roughness = _roughness(series, white[..., 0] - white[..., 1:] @ shared)
        variances[:, :n_rows] *= self._roughness**2
        stds = np.sqrt(variances + (effects**2).sum(axis=2))
        self._effects = effects[:, :n_rows]
        """Of shape (dates, rows, coefficients): how each row errs with the coefficients."""
        self.mean = series.centre + self._as_given(means[:, :n_rows]).ravel()
        self._std = self._as_given(stds[:, :n_rows]).ravel()
        self.noise_std = self._as_given(np.sqrt(processes.row_noise(series)) * self._roughness).ravel()
        mean, std = (self._as_given(own[:, n_rows + 1 :]) / series.covariate_stds for own in (means, stds))
        self.coefficients = Coefficients(mean, std[..., None] * np.eye(n_effects - 1))

    def _krige(self, n_blocks: int) -> tuple[Floats, Floats, Floats]:
        """As ``with_variances``, for all rows. The blocks' answers for the coefficients are averaged."""
        columns = np.concatenate([self.series.values[..., None], self.series.design], axis=2)
        (n_dates, n_rows, n_columns), white = columns.shape, np.zeros(columns.shape)
        fitted = np.zeros((n_dates, n_rows + n_columns - 1, n_columns))
        variances = np.zeros(fitted.shape[:2])
        for (_, targets, is_first), rows, (own, *found) in self._each(_Neighbourhood.with_variances, columns):
            white[:, rows] += is_first * own
            for whole, part in zip((fitted, variances), found, strict=True):
                whole[:, targets] = part[:, : targets.size]
                whole[:, n_rows:] += is_first * part[:, targets.size :] / n_blocks
        return white, fitted, variances

    def _as_given(self, array: Floats) -> Floats:
        """In the slices' order and the data's units."""
        return self.series.scale * array[np.argsort(self.series.order)]

    def _each(self, method: Any, columns: Floats) -> Iterator[tuple[_Task, Integers, Any]]:
        """Each task, with its neighbourhood's rows and answer."""

        def answer(task: _Task) -> tuple[_Task, Integers, Any]:
            own = _Neighbourhood(self, task.block, task.targets)
            return task, own.rows, method(own, columns)

        return track(thread_imap(answer, self._tasks), "Kriging", len(self._tasks))

    def std(self, error: float = 0.04) -> Floats:
        """Of the latent field. It has no Monte Carlo ``error``."""
        return self._std

    @cached_property
    def _priors(self) -> list[tuple[PointPrior, Floats, Floats, Floats]]:
        """For each process: its prior in space, decays, loads, and the design times its effects' stds."""
        series, processes = self.series, self.processes
        return [
            (
                PointPrior(layer, series.coordinates),
                decays,
                loads[:, None, None],
                series.design * effects**0.5,
            )
            for layer, decays, loads, effects in zip(
                processes.layers,
                processes.decays(series.times).T,
                processes.loads,
                processes.effects,
                strict=True,
            )
        ]

    def _at_rows(self, in_space: Any, fields: Floats) -> Floats:
        """From (dates, nodes, k), through a function of (nodes, any), to (dates, rows, k)."""
        n_dates, n_nodes, _ = fields.shape
        answer = in_space(fields.swapaxes(0, 1).reshape(n_nodes, -1)).reshape(n_nodes, n_dates, -1)
        return answer[self.series.nodes].swapaxes(0, 1)

    def _errors(self, field: Floats, noise: Floats, shifts: Floats) -> Floats:
        """Of shape (all rows, k), from the field, the noise and the white coefficients."""
        errors = field.copy()
        for task, _, kriged in self._each(_Neighbourhood.kriged, field + noise):
            errors[:, task.targets] -= kriged
        errors = errors * self._roughness[:, None] + self._effects @ shifts
        return self._as_given(errors).reshape(self.mean.size, -1)

    @memory_advice()
    @serial_blas()
    def anomalies(self, n: int, seed: int) -> Floats:
        """Draws less the mean, of shape (n, rows). The first ones do not depend on ``n``."""
        (n_dates, n_rows, n_effects), random = self._effects.shape, np.random.default_rng(seed)
        ends = np.cumsum([n_rows, n_effects, *[len(self.stretched), n_effects] * len(self._priors)])
        draws, step = np.empty((n, self.mean.size)), max(_BATCH // self.mean.size, 32)
        for part in track(np.split(draws, range(step, n, step)), "Drawing from the posterior"):
            white = np.moveaxis(random.standard_normal((len(part), n_dates, ends[-1])), 0, 2)
            noise, shifts, *whites = np.split(white, ends[:-1], axis=1)
            field = np.zeros(noise.shape)
            for (prior, decays, loads, design), own, effects in zip(
                self._priors, whites[::2], whites[1::2], strict=True
            ):
                field += loads * self._at_rows(prior.coloured, coloured_in_time(own, decays))
                field += design @ coloured_in_time(effects, decays)
            part[:] = self._errors(field, noise * np.sqrt(self.noise)[..., None], shifts[0]).T
        return draws

    @memory_advice()
    @serial_blas()
    def covariance(self, weights: Floats) -> Floats:
        """The posterior covariance matrix times ``weights``, of shape (rows,) or (rows, k)."""
        columns = self.series.scale * weights.reshape(*self.noise.shape, -1)[self.series.order]
        shifts = np.einsum("trc,trk->ck", self._effects, columns)
        columns *= self._roughness[:, None]
        by_noise, field = np.zeros((2, *columns.shape))
        for _, rows, own in self._each(_Neighbourhood.transposed, columns):
            by_noise[:, rows] -= own
        by_field = columns + by_noise
        at_nodes = np.zeros((len(columns), len(self.stretched), columns.shape[2]))
        np.add.at(at_nodes.swapaxes(0, 1), self.series.nodes, by_field.swapaxes(0, 1))
        for prior, decays, loads, design in self._priors:
            field += loads * self._at_rows(prior.covariance, correlated_in_time(loads * at_nodes, decays))
            field += design @ correlated_in_time(design.swapaxes(1, 2) @ by_field, decays)
        return self._errors(field, by_noise * self.noise[..., None], shifts).reshape(weights.shape)
