"""Under a transform, a polygon's value is still the mean of its cells on the data's own scale.

The model takes means on its scale, and by Jensen's inequality the two differ: under "log" the surface would
be too high. So each value is lowered by the gap that the last solve showed, a few times. That keeps the
surface smooth, but no smooth one may have the means, as where a dry polygon lies beside a wet one. What they
still miss is made up in their own cells, which takes no solve.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from geogmrf.inference.rowwise import Rule, rowwise
from geogmrf.inference.slice_posterior import Rows, Slice
from geogmrf.interface.gaussian import Conditioned, conditioned_on
from geogmrf.interface.options import Options, transformed
from geogmrf.io.base import Source
from geogmrf.io.counts import Rates
from geogmrf.model.observations import Observations
from geogmrf.transforms import Log, Transform

# Further solves would chase steps between polygons, and overshoot beside them.
MAX_SOLVES = 5
# A polygon is lowered no further if its last step left this share of a miss, and so much of the scale.
STALLED_SHARE, LARGE_MISS = 0.7, 0.1
MAX_ROUNDS, N_BISECTIONS = 500, 16
# A mean is kept if it is within this share of the values' std, on the model's scale and on the data's.
TOLERANCE = 3e-3


def keeping_area_means(
    source: Source, slices: Sequence[Observations], options: Options, found: Conditioned, std_error: float
) -> Conditioned:
    """``found`` is the posterior from ``slices``, which are Gaussian and on the model's scale."""
    if options.scale.name is None or not slices[0].has_areas:
        return found
    options, shape = options.with_models(found.models), (len(slices), -1)
    given = [one if isinstance(one, Rates) else transformed(one, options.scale) for one in source.slices]
    areas = [
        _Areas(one, ~np.isnan(used.values), options.scale, model.scale)
        for one, used, model in zip(given, slices, found.models, strict=True)
    ]
    stds = found.field.std(std_error).reshape(shape)
    gaps, before = np.zeros(stds.shape), np.full(stds.shape, np.inf)
    for _ in range(MAX_SOLVES):
        each = zip(areas, found.field.mean.reshape(shape), stds, gaps, strict=True)
        misses = np.array([own.misses(*state) for own, *state in each])
        # A mean that the neighbours' cells hold up would be lowered without end.
        misses[misses > np.maximum(STALLED_SHARE * before, LARGE_MISS * found.models[0].scale)] = 0
        if np.abs(misses).max() < TOLERANCE * found.models[0].scale:
            break
        gaps, before = gaps + misses, misses
        lowered = [replace(one, values=one.values - own) for one, own in zip(slices, gaps, strict=True)]
        found = conditioned_on(source, lowered, options)
    stds = found.field.std(std_error).reshape(shape)
    each = zip(areas, found.field.mean.reshape(shape), stds, gaps, strict=True)
    gain, offset = np.hstack([own.correction(*state) for own, *state in each])
    return found._replace(field=rowwise(found.field, _affine, gain, offset))


def _affine(gain: Rows, offset: Rows, before: Slice) -> Rule:
    return Rule(gain, offset, np.zeros(1), before.noise_std * (gain > 0))


class _Areas:
    """The polygons of one slice that have a value. Methods take the posterior and the gap of every row."""

    def __init__(self, given: Observations, is_used: Rows, transform: Transform, scale: float) -> None:
        footprints = given.footprints
        assert footprints is not None
        self._transform, self._scale = transform, scale
        self._limits = transform.inverse(np.array([-np.inf, np.inf]))
        # The first row at a node is its cell, unless that lies beyond the raster.
        nodes, cells = np.unique(given.row_nodes, return_index=True)
        weights, values = footprints.weights[:, nodes], given.values[footprints.rows]
        pins = transform.pins(values, given.row_noise[footprints.rows])
        pins[footprints.subcell > 0] = np.nan
        has_mean = is_used[footprints.rows] & ((transform.censored_sides(values) == 0) | ~np.isnan(pins))
        own = np.flatnonzero(has_mean & footprints.is_area & (weights.sum(axis=1) > 0))
        covered = np.unique(weights[own].indices)
        usual = weights[own if own.size else np.flatnonzero(footprints.is_area & (weights.sum(axis=1) > 0))]
        shares = usual.data / np.repeat(usual.sum(axis=1), np.diff(usual.indptr))
        self._within = -shares @ np.log(shares.clip(1e-300, 1)) / usual.shape[0] if shares.size else np.inf
        """The variance that a usual polygon allows its cells, also on a date without values."""
        weights = weights[own][:, covered]
        self._weights = sparse.csr_array(weights / weights.sum(axis=1)[:, None])
        self._rows, self._cells, self._pins = footprints.rows[own], cells[covered], pins[own]
        self._cell_pins = np.full(covered.size, np.nan)
        """The bound of the cells whose polygons are all at it."""
        for bound in transform.bounds:
            self._cell_pins[(self._pins != bound) @ self._weights == 0] = bound

    def misses(self, mean: Rows, std: Rows, gaps: Rows) -> Rows:
        """For each row, by how much the mean of its cells is too high, on the model's scale."""
        values = self._transform.moments(*np.take(self._bounded(mean, std), self._cells, 1))[0]
        excess = self._forward(self._weights @ values) - self._forward(self._wanted(mean, std, gaps))
        misses = np.zeros(mean.size)
        misses[self._rows] = excess * np.isnan(self._pins)
        return misses

    def correction(self, mean: Rows, std: Rows, gaps: Rows) -> Rows:
        """The gain and offset for each row, with which all means are kept. The shape is (2, rows)."""
        cells, wanted = self._cells, self._wanted(mean, std, gaps)
        new_mean, new_std = self._bounded(mean, std)
        values = self._transform.moments(new_mean[cells], new_std[cells])[0]
        balanced = self._balanced(values, new_std[cells] > 0, wanted)
        moved = balanced != values
        new_mean[cells[moved]] = self._mean_for(balanced[moved], new_std[cells[moved]])
        gain = np.divide(new_std, std, out=np.ones(std.size), where=std > 0)
        return np.array([gain, np.nan_to_num(new_mean + gaps - gain * mean)])

    def _bounded(self, mean: Rows, std: Rows) -> tuple[Rows, Rows]:
        """With what follows for the cells from the limits of the data."""
        mean, std, cells = mean.copy(), std.copy(), self._cells
        if isinstance(self._transform, Log):
            # A cell with the weight w holds at most 1 / w times its polygon's mean, which bounds its
            # variance. In a gap, that mean is as uncertain as the values vary.
            entries, most = self._weights.tocoo(), np.full(std.size, self._scale**2 + self._within)
            within = -np.log(entries.data.clip(1e-300, 1))
            most[cells] = np.inf
            np.minimum.at(most, cells[entries.col], within + std[self._rows[entries.row]] ** 2)
            std = np.minimum(std, np.sqrt(most))
        is_pinned = ~np.isnan(self._cell_pins)
        mean[cells[is_pinned]], std[cells[is_pinned]] = self._cell_pins[is_pinned], 0
        return mean, std

    def _wanted(self, mean: Rows, std: Rows, gaps: Rows) -> Rows:
        """On the data's scale. Each polygon's value if it is exact, or else its posterior mean."""
        levels = self._weights @ mean[self._cells] + gaps[self._rows]
        free = self._transform.moments(levels, std[self._rows])[0]
        return np.where(np.isnan(self._pins), free, self._transform.inverse(self._pins))

    def _forward(self, means: Rows) -> Rows:
        """Of means that may have been rounded onto a limit of the data, or beyond."""
        least, most = self._limits
        return self._transform.forward(means.clip(np.nextafter(least, most), np.nextafter(most, least)))

    def _balanced(self, values: Rows, is_free: Rows, wanted: Rows) -> Rows:
        """The cells' ``values``, changed on the data's scale until the polygons have their means.

        Each polygon takes its excess from its highest cells, and a cell follows its polygons by their weights
        in it. So where cells are too coarse to hold the means of neighbours, those meet halfway.
        """
        (least, most), goal, totals = self._limits, self._forward(wanted), self._weights.sum(axis=0)
        values, allowed = values.copy(), TOLERANCE * wanted.std() if wanted.size else 0
        for _ in range(MAX_ROUNDS):
            excess = (reached := self._weights @ values) - wanted
            is_off = np.abs(self._forward(reached) - goal) > TOLERANCE * self._scale
            off = np.flatnonzero(is_off | ~np.isclose(reached, wanted, TOLERANCE / 10, allowed))
            entries = self._weights[off].tocoo()
            own, excess = values[entries.col], excess[off][entries.row]
            if np.isfinite(most):  # A cell that is near one limit is slow to leave it.
                room = np.where(excess > 0, own - least, most - own)
                parts = room**2 * (most - least - room + TOLERANCE)
            else:
                room, parts = own - least, (own - least) ** np.where(excess > 0, 2, 1)
            parts *= is_free[entries.col]
            sums = np.bincount(entries.row, entries.data * parts)[entries.row]
            changes = (-excess * parts / np.maximum(sums, 1e-150)).clip(-room / 2, room / 2)
            changes *= entries.data / totals[entries.col]
            if not (np.abs(changes) > TOLERANCE**2 * room).any():
                break
            np.add.at(values, entries.col, changes)
        return values

    def _mean_for(self, values: Rows, std: Rows) -> Rows:
        """On the model's scale, for these expected ``values`` on the data's. By bisection."""
        mean = self._forward(values)
        for step in 4 * 0.5 ** np.arange(N_BISECTIONS):
            mean += step * std * np.sign(values - self._transform.moments(mean, std)[0])
        return mean
