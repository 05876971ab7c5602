"""How each part of a covariance in space is shared among the processes in time, by composite likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from geogmrf.fitting.newton import Derivatives, climb
from geogmrf.model import matern
from geogmrf.model import point_defaults as defaults
from geogmrf.model.parameters import Model, PointLayer
from geogmrf.model.series import MIN_NOISE, Processes, Series, least_noise

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

LEAST_GAIN, MAX_STEPS, MAX_RADIUS = 1.0, 30, 2.0
N_CHANGING = len(defaults.MEMORY_PRIORS)


class Tile(NamedTuple):
    """A few measurements near each other in space and time. Tiles are taken as independent."""

    values: Floats
    kinds: Floats
    """Of shape (kinds, entries, entries): the correlation of each part, of the nugget, and of each effect."""
    dates: Integers
    """Of each entry, among the tile's own."""
    lags: Floats
    """Between those dates."""
    loads: Floats
    """Of shape (processes, entries)."""
    fixed: Floats
    """The covariance of the known noise, and of the tile's own mean and coefficients."""
    shares: Floats
    """Of the model's noise variance."""


def _chosen(series: Series, places: Floats) -> Iterator[tuple[Integers, Integers]]:
    """The dates and rows of each tile, about one measurement. Some are compact, and some reach far."""
    dates, rows = (np.flatnonzero(series.is_telling.any(axis)) for axis in (1, 0))
    rows = rows[np.lexsort(series.coordinates[series.nodes[rows]].T)]
    times, places, random = series.times[dates], places[rows], np.random.default_rng(0)
    in_time, in_space = series.is_telling[np.ix_(dates, rows)].nonzero()
    size = min(defaults.TILE_SIZE, in_time.size)
    count = min(2 * in_time.size // size - 1, defaults.TILES)

    def ranks(distances: Floats, blur: float) -> Integers:
        blurred = distances * np.exp(blur * random.standard_normal(distances.size))
        return 1 + np.argsort(np.argsort(blurred, kind="stable"))

    centres = in_time[(2 * np.arange(count) + 1) * in_time.size // (2 * count)]
    for date, width, blurs in zip(centres, cycle(defaults.TILE_WIDTHS), cycle(defaults.TILE_BLURS)):
        centre = places[random.choice(in_space[in_time == date])]
        reach = np.maximum(
            width * ranks(abs(times - times[date]), blurs[0])[in_time],
            ranks(np.linalg.norm(places - centre, axis=1), blurs[1])[in_space],
        )
        near = np.flatnonzero(reach <= np.partition(reach, size - 1)[size - 1])
        near = near[np.argsort(reach[near], kind="stable")[:size]]
        yield dates[in_time[near]], rows[in_space[near]]


def _tiles(series: Series, layer: PointLayer, loads: Floats, sill: float) -> Iterator[Tile]:
    places = matern.stretched(layer, series.coordinates)[series.nodes]
    for dates, rows in _chosen(series, places):
        distances = cdist(places[rows], places[rows])
        values, design, known = (own[dates, rows] for own in (series.values, series.design, series.known))
        kinds = [matern.correlation(distances, part.range, part.smoothness) for part in layer.parts]
        kinds += [distances == 0, *(np.outer(column, column) for column in design.T)]
        times, numbers = np.unique(series.times[dates], return_inverse=True)
        fixed = (1 + sill) * design @ design.T + np.diag(np.nan_to_num(known) + least_noise(sill))
        lags, shares = np.abs(times[:, None] - times), np.isnan(known) * loads[0, dates] ** 2
        yield Tile(values, np.array(kinds), numbers, lags, loads[:, dates], fixed, shares)


class Layout(NamedTuple):
    """The vector has the logs of a (kinds, processes) table of variances, the noise's, and the memories'."""

    centres: Floats
    spreads: Floats
    groups: Floats
    """Of shape (groups, variances), with ones for those that must add up to a total."""
    totals: Floats
    """Of the first kinds, which are fields. The rest are effects."""

    def sizes(self, vector: Floats) -> tuple[Floats, Floats]:
        """The parameters, and the derivatives of their logs."""
        sizes = np.exp(vector)
        sums = self.groups @ sizes
        slopes = np.eye(vector.size) - self.groups.T @ (self.groups * sizes / sums[:, None])
        return sizes * np.exp(np.log(self.totals / sums) @ self.groups), slopes


def _split(sizes: Floats, n_processes: int) -> tuple[Floats, float, Floats]:
    table = sizes[: -N_CHANGING - 1].reshape(-1, n_processes)
    return (
        table,
        float(sizes[-N_CHANGING - 1]),
        np.append(sizes[-N_CHANGING:], [np.inf] * (n_processes - N_CHANGING)),
    )


class Evaluation:
    """The log likelihood at ``vector``, plus the log of its prior."""

    def __init__(self, tiles: Sequence[Tile], layout: Layout, vector: Floats) -> None:
        self.vector, self._n_fields = vector, layout.totals.size
        self._sizes, slopes = layout.sizes(vector)
        values, gradients, informations = zip(*map(self._of, tiles), strict=True)
        errors, slopes = (vector - layout.centres) / layout.spreads, self._sizes[:, None] * slopes
        self.value = float(sum(values) - errors @ errors / 2)
        self.derivatives = Derivatives(
            sum(gradients) @ slopes - errors / layout.spreads,
            slopes.T @ sum(informations) @ slopes + np.diag(layout.spreads**-2.0),
        )

    def _of(self, tile: Tile) -> tuple[float, Floats, Floats]:
        """The value, the gradient in the sizes, and their average information."""
        (table, noise, memories), n, size = (
            _split(self._sizes, len(tile.loads)),
            self._n_fields,
            tile.values.size,
        )
        steps = np.minimum(tile.lags / memories[:, None, None], 60)
        decays = np.exp(-steps)
        # Each process's correlation in time, and then its derivative in the memory.
        small = np.concatenate([decays, (decays * steps / memories[:, None, None])[:N_CHANGING]])
        in_time, loads = (
            small[:, :, tile.dates][:, tile.dates],
            np.vstack([tile.loads, tile.loads[:N_CHANGING]]),
        )
        both = (slice(n), in_time * loads[:, None] * loads[..., None]), (slice(n, None), in_time)
        kinds, matrix = tile.kinds.reshape(len(table), -1), tile.fixed + np.diag(noise * tile.shares)
        for own, times in both:
            in_space = (table[own].T @ kinds[own]).reshape(-1, size, size)
            matrix += np.einsum("jab,jab->ab", in_space, times[: memories.size])
        upper, failure = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failure:
            raise np.linalg.LinAlgError("The series' covariance is singular. Give noise_std above 0.")
        logdet, root = np.log(upper.diagonal()).sum(), lapack.dtrtri(upper, overwrite_c=True)[0]
        inverse = root @ root.T
        weights = inverse @ tile.values
        traces = np.vstack([kinds[own] @ (times * inverse).reshape(len(times), -1).T for own, times in both])
        probes = np.concatenate(
            [tile.kinds[own].swapaxes(0, 1) @ (times * weights).transpose(1, 2, 0) for own, times in both],
            axis=1,
        )
        # With the traces as one more entry.
        found, n = np.concatenate([probes, traces[None]]), memories.size
        by_noise = np.append(tile.shares * weights, tile.shares @ inverse.diagonal())
        by_memory = (found[..., n:] * table[:, :N_CHANGING]).sum(axis=1)
        found = np.column_stack([found[..., :n].reshape(size + 1, -1), by_noise, by_memory])
        white = root.T @ found[:-1]
        return (
            -logdet - weights @ tile.values / 2,
            (weights @ found[:-1] - found[-1]) / 2,
            white.T @ white / 2,
        )

    def gain_over(self, other: "Evaluation") -> float:
        return self.value - other.value


def _layout(
    series: Series, totals: Floats, n_processes: int, has_noise: bool
) -> tuple[Layout, Floats, Floats]:
    """With the least and the most of each parameter."""
    dates = series.is_telling.any(axis=1)
    levels = np.average(np.nan_to_num(series.values[dates]), 1, series.trust[dates])
    effects = np.full(series.design.shape[2], defaults.EFFECT_PRIOR * totals.sum())
    effects[0] += levels.var() if levels.size > 1 else totals.sum()
    table = np.repeat(np.append(totals, effects), n_processes) / n_processes
    # One date shows nothing of time, so the dates asked for are taken to lie a usual step apart.
    times = series.times[dates] if levels.size > 1 else series.times
    step, span = np.median(np.diff(times)), np.ptp(times)
    memories = [factor * step * (span / step) ** power for factor, power in defaults.MEMORY_PRIORS]
    centres = np.log([*table, totals[-1] / (N_CHANGING + 1), *memories])
    spreads = np.repeat([defaults.SHARE_SPREAD, defaults.MEMORY_SPREAD], [table.size + 1, N_CHANGING])
    groups = np.equal.outer(np.arange(totals.size), np.arange(centres.size) // n_processes).astype(np.float64)
    groups[-1, table.size] = has_noise
    low, high = centres + np.array(defaults.SHARE_LIMITS)[:, None]
    low[-N_CHANGING:], high[-N_CHANGING:] = np.log(np.multiply(defaults.MEMORY_LIMITS, [step, span]))
    return Layout(centres, spreads, groups, totals), low, high


def fit_processes(series: Series, model: Model, loads: Floats) -> Processes:
    """Each part keeps the model's variance, and so does the nugget, which has the noise in it."""
    layer, noise = model.levels[0].layers[0], (model.noise_std / series.scale) ** 2
    has_noise = bool(np.isnan(series.known[series.is_seen]).any())
    totals = (
        np.square([*(part.std for part in layer.parts), layer.micro_std]) * (model.scale / series.scale) ** 2
    )
    totals[-1] += has_noise * noise
    totals = np.maximum(totals, MIN_NOISE * totals.sum())
    layout, low, high = _layout(series, totals, len(loads), has_noise)

    def step_bounds(here: Evaluation, radius: float) -> tuple[Floats, Floats]:
        reach = radius * layout.spreads / defaults.SHARE_SPREAD
        return np.maximum(low - here.vector, -reach), np.minimum(high - here.vector, reach)

    evaluate = partial(Evaluation, list(_tiles(series, layer, loads, totals.sum())), layout)
    best = climb(evaluate, evaluate(layout.centres), step_bounds, LEAST_GAIN, MAX_STEPS, MAX_RADIUS).best
    table, fitted, memories = _split(layout.sizes(best.vector)[0], len(loads))
    layers = [
        replace(
            layer,
            parts=tuple(replace(part, std=std) for part, std in zip(layer.parts, stds, strict=True)),
            micro_std=micro_std,
        )
        for *stds, micro_std in np.sqrt(table[: totals.size].T).tolist()
    ]
    # Effects that last are the shared coefficients.
    effects = table[totals.size :].T * np.isfinite(memories)[:, None]
    return Processes(layers, memories, effects, loads, fitted if has_noise else noise, series.scale)
