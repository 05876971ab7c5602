"""How the slices of a stack go together. Like roughness, it is taken from the data at hand."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.lattice import Lattice
from geogmrf.geometry.network import Space
from geogmrf.model.observations import Observations
from geogmrf.stacks import defaults
from geogmrf.stacks.contrasts import (
    contrasts,
    ever_seen,
    level_blocks,
    node_values,
    second_differences,
    unshared_share,
)
from geogmrf.stacks.covariance import at_least, innovation_row, pair_statistics, shrunk_covariance
from geogmrf.stacks.known_noise import field_shares, mean_squares, noise_alone, without_swamped
from geogmrf.stacks.lags import Axis, LagModel, Pairs, Window
from geogmrf.stacks.moments import less_regression, slice_means, slice_scales
from geogmrf.stacks.trends import trend_covariance

Floats = NDArray[np.float64]

# A long stack is taken so many slices at a time, after so many of those before, so cost grows in proportion.
WINDOW, OVERLAP = 128, 32
# An empty slice's parents are among so many observed slices on each side of it, and so many empty ones.
NEAR_OBSERVED, NEAR_EMPTY = 24, 8


class Stack:
    """Slices on one raster or graph, on the model's scale, with the statistics that they show."""

    def __init__(
        self, space: Space, slices: Sequence[Observations], axes: Sequence[Axis], spacings: Sequence[int]
    ) -> None:
        self.space, self.slices, self.axes = space, slices, axes
        self.counts = np.array([np.count_nonzero(~np.isnan(one.values)) for one in slices])
        self._values = [node_values(space, without_swamped(one)) for one in slices]
        self._blocks = level_blocks(space, self._values, spacings)
        self._contrasts = contrasts(space, self._values, self._blocks)
        self._noises, self._shares = None, [np.ones(len(slices))] * len(spacings)
        """The field's share in the variance of each level's contrasts, beside known noise."""
        if noises := noise_alone([*map(without_swamped, slices)]):
            values = [node_values(space, one) for one in noises]
            self._noises = values, contrasts(space, values, self._blocks)
            self._shares = [
                *map(partial(field_shares, sizes=mean_squares(values)), self._contrasts, self._noises[1])
            ]
        self._overlaps = [own.shifts**2 for own in self._blocks]
        # Near slices follow each other: the axis with most distinct lags varies slowest.
        ranked = sorted(axes, key=lambda axis: (axis.is_ordered, np.unique(axis.positions).size))
        self.order = np.lexsort([axis.positions for axis in ranked])
        self._windows = _windows(self.order[self.counts[self.order] > 0])

    @cached_property
    def scales(self) -> Floats:
        """Each slice's std, as a share of the root mean square of all."""
        values, shown = self._values, self._contrasts
        if any(one.row_covariates.size for one in self.slices):
            # What covariates explain is no variance of the field.
            values = [node_values(self.space, less_regression(without_swamped(one))) for one in self.slices]
            shown = contrasts(self.space, values, self._blocks)
        return slice_scales(
            values, shown, self._noises, self.axes, _windows(self.order), isinstance(self.space, Grid)
        )

    @cached_property
    def means(self) -> Floats:
        """Each slice's level, allowing for which places it saw. NaN for an empty one."""
        return slice_means(self._values, self.scales)

    @cached_property
    def is_clear(self) -> NDArray[np.bool_]:
        """Not for a slice whose known noise hides far more than another's. It would pass for roughness."""
        shares = self._shares[0]
        shown = shares[~np.isnan(self._contrasts[0]).all(axis=1)]
        return shares >= defaults.CLEAR_SHARE * shown.max(initial=0)

    def standardised(self) -> list[Observations]:
        """Each clear slice about the common mean, and with the common variance, to fit one model to."""
        centre = np.nanmean(self.means)
        return [
            replace(
                one,
                values=(one.values - mean) / scale + (centre if is_clear else np.nan),
                noise_std=None if one.noise_std is None else one.noise_std / scale,
            )
            for one, mean, scale, is_clear in zip(
                self.slices, self.means, self.scales, self.is_clear, strict=True
            )
        ]

    @cached_property
    def _pairs(self) -> list[list[Pairs]]:
        """For each level and window."""
        return [
            [_pairs_among(slices, own, shares, repeats) for slices, _ in self._windows]
            for own, shares, repeats in zip(self._contrasts, self._shares, self._overlaps, strict=True)
        ]

    @cached_property
    def is_related(self) -> bool:
        """Whether some pair, or each slice with the next, is alike beyond chance, and enough to matter."""
        limit = defaults.RELATED_STANDARD_ERRORS**2 + 2 * np.log(len(self.slices))
        for windows in self._evidence():
            near = np.zeros(2)
            for _, semivariances, counts in windows:
                squares, data = np.triu(1 - semivariances, 1) ** 2, counts / defaults.CONTRASTS_PER_DATUM
                # Twice the log likelihood ratio against no correlation.
                evidence = (1 - data) * np.log1p(-np.minimum(squares, 1 - defaults.OWN_SHARE))
                if ((evidence > limit) & (squares > defaults.MIN_PARENT_GAIN)).any():
                    return True
                near += data.diagonal(1).sum(), data.diagonal(1) @ (1 - semivariances.diagonal(1))
            if near[1] ** 2 > near[0] * max(limit, defaults.MIN_PARENT_GAIN * near[0]):
                return True
        return False

    def _evidence(self) -> Iterator[list[Pairs]]:
        """Each level's pairs, and then those of single cells, of which a small raster has far more."""
        yield from self._pairs
        if isinstance(self.space, Grid):
            cells = second_differences(self.space, self._values, 1)
            yield [_pairs_among(slices, cells, np.ones(len(cells))) for slices, _ in self._windows]

    @cached_property
    def is_joint(self) -> bool:
        """Whether the slices are related, or one lacks a basin that another sees."""
        if self.is_related or not self.counts.all():
            return True
        if not isinstance(self.space, Grid) or (domain := self.space.domain) is None:
            return False
        basins = Lattice.of_mask(domain, self.space.wraps).basins
        seen = np.array([np.bincount(basins, ~np.isnan(own[domain.ravel()])) > 0 for own in self._values])
        return bool((seen != seen[0]).any())

    @cached_property
    def fills_own_gaps(self) -> bool:
        """Whether the slices are related, and some see a fair share of what others miss."""
        domain = self.space.domain if isinstance(self.space, Grid) else None
        inside = np.ones(self._values[0].size, bool) if domain is None else domain.ravel()
        n_seen = np.mean([np.count_nonzero(inside & ~np.isnan(own)) for own in self._values])
        n_ever = np.count_nonzero(inside & ever_seen(self._values))
        return self.is_related and bool(n_ever - n_seen > defaults.MIN_REVISITED * (inside.sum() - n_seen))

    def roots(self, scale: float) -> list[sparse.csr_array]:
        """For each level and then the trend, the A for which inv(A'A) is the covariance between slices.

        The trend's is in units of ``scale``. Empty slices come last, so no other slice's row has them.
        """
        roots = {
            number: self._root(own, partial(self._by_lag, number))
            for number, own in self._level_covariances.items()
        }
        of_means = trend_covariance(self.means / scale, self.scales, self.axes, self._windows)
        coarsest, share = self._sources[-1], defaults.TREND_SHARE
        each = zip(self._windows, self._level_covariances[coarsest], strict=True)
        trend = self._root(
            [of_means(slices) + share * own for (slices, _), own in each],
            lambda slices: of_means(slices) + share * self._by_lag(coarsest, slices),
        )
        return [*(roots[number] for number in self._sources), trend]

    def innovations(self) -> Iterator[Observations]:
        """Each slice less its regression on the one that tells most of it, with the common variance."""
        finest = self._sources[0]
        each = zip(self._windows, self._level_covariances[finest], self._pairs[finest], strict=True)
        for (slices, n_earlier), covariance, pairs in each:
            variances = covariance.diagonal()
            explained = covariance**2 / np.outer(variances, variances) * (1 - np.eye(slices.size))
            worth = -np.log1p(-explained) * np.sqrt(pairs.counts)
            for own in range(n_earlier, slices.size):
                if worth[own, other := worth[own].argmax()] > 0 and self.is_clear[slices[[own, other]]].all():
                    slope = covariance[own, other] / variances[other]
                    rest = self._values[slices[own]] - slope * self._values[slices[other]]
                    yield Observations(rest / np.sqrt(variances[own] * (1 - explained[own, other])))

    def nugget(self) -> tuple[float, float]:
        """The std of the noise that is independent between slices, and its share of the finest variation.

        Single cells may go together far less than the blocks that set the finest level's covariance do.
        With correlations r_cell and r_block, the share r_block - r_cell would be wrongly carried over.
        """
        if not isinstance(self.space, Grid):
            return 0.0, 0.0
        cells = second_differences(self.space, self._values, 1) / self.scales[:, None]
        if not (share := unshared_share(self._contrasts[0], cells, [own.slices for own in self._windows])):
            return 0.0, 0.0
        # A second difference has 6 times the variance of white noise.
        return float(np.sqrt(share * np.nanmean(cells**2) / 6)), share

    @cached_property
    def _sources(self) -> list[int]:
        """For each level, the nearest one with enough contrasts, finer if possible."""
        counts = np.array([max(np.triu(one.counts, 1).max() for one in own) for own in self._pairs])
        # A long series makes up for few contrasts in each pair.
        along = np.array([sum(one.counts.diagonal(1).sum() for one in own) for own in self._pairs])
        counts = np.maximum(counts, along / defaults.CONTRASTS_PER_DATUM) * self._overlaps
        ample = np.flatnonzero(counts >= min(defaults.MIN_CONTRASTS, counts.max()))
        return [int(ample[ample <= number].max(initial=ample[0])) for number in range(counts.size)]

    @cached_property
    def _curves(self) -> dict[int, LagModel]:
        return {own: LagModel.fit(self.axes, self._pairs[own], sill=1.0) for own in set(self._sources)}

    def _by_lag(self, level: int, slices: NDArray[np.integer]) -> Floats:
        """A level's covariance from its curve alone."""
        return self._curve(level, slices) * np.outer(self.scales[slices], self.scales[slices])

    def _curve(self, level: int, slices: NDArray[np.integer]) -> Floats:
        shared = (1 - defaults.OWN_SHARE) * self._curves[level].correlation(slices)
        return shared + defaults.OWN_SHARE * np.eye(slices.size)

    @cached_property
    def _level_covariances(self) -> dict[int, list[Floats]]:
        return {own: self._covariances(own) for own in set(self._sources)}

    def _covariances(self, level: int) -> list[Floats]:
        """Of one level, in each window."""
        contrasts, shares = self._contrasts[level] / self.scales[:, None], self._shares[level]
        has_data = (np.count_nonzero(np.abs(contrasts) > 0, axis=1) > 0) & (shares > 0)
        if has_data.any():
            contrasts /= np.sqrt(np.nanmean(contrasts[has_data] ** 2 * shares[has_data, None]))
        covariances = []
        for slices, _ in self._windows:
            floor = defaults.OWN_SHARE * np.eye(slices.size)
            covariance = self._curve(level, slices)
            if (seen := has_data[slices]).any():
                target = covariance[np.ix_(seen, seen)]
                strength = defaults.LAG_COUNT + defaults.LAG_COUNT_PER_SLICE * seen.sum()
                own, share = contrasts[slices[seen]], shares[slices[seen]]
                noisy = target + np.diag(np.nanmean(own**2, axis=1) * (1 - share))
                change = (shrunk_covariance(own, noisy, strength) - noisy) * np.outer(share, share)
                if share.min() < 1:
                    least = defaults.LEAST_DENOISED * (1 - share.min()) * target
                    change = at_least(target + change, least + 1e-6 * target) - target
                # Slices without contrasts keep their regression on the others.
                regression = np.linalg.solve(target, covariance[seen])
                covariance = covariance + regression.T @ change @ regression + floor
            covariances.append(covariance * np.outer(self.scales[slices], self.scales[slices]))
        return covariances

    def _root(
        self, covariances: Sequence[Floats], by_lag: Callable[[NDArray[np.integer]], Floats]
    ) -> sparse.csr_array:
        """From the observed slices' covariance in each window, and from that among any slices."""
        found = []
        for (slices, n_earlier), covariance in zip(self._windows, covariances, strict=True):
            # The clearest slices come first. Ties are shuffled, so that some rows span long lags.
            shuffled = n_earlier + np.random.default_rng(0).permutation(slices.size - n_earlier)
            clearest = shuffled[np.argsort(-self.counts[slices[shuffled]], kind="stable")]
            order = np.append(np.arange(n_earlier), clearest)
            for position in range(n_earlier, order.size):
                members, row = innovation_row(covariance, order[position], order[:position])
                found.append((slices[members], row))
        for slices in self._around_empty():
            members, row = innovation_row(by_lag(slices), slices.size - 1, np.arange(slices.size - 1))
            found.append((slices[members], row))
        columns, weights = map(np.concatenate, zip(*found, strict=True))
        rows = np.concatenate([np.full(members.size, members[-1]) for members, _ in found])
        return sparse.csr_array((weights, (rows, columns)), (len(self.slices),) * 2)

    def _around_empty(self) -> Iterator[NDArray[np.integer]]:
        """Each empty slice in a random order, after the observed and the earlier empty ones near it."""
        seen, earlier = np.flatnonzero(self.counts[self.order]).tolist(), list[int]()
        for place in np.random.default_rng(0).permutation(np.flatnonzero(self.counts[self.order] == 0)):
            i, j = bisect(seen, place), bisect(earlier, place)
            near = seen[max(i - NEAR_OBSERVED, 0) : i + NEAR_OBSERVED]
            yield self.order[[*near, *earlier[max(j - NEAR_EMPTY, 0) : j + NEAR_EMPTY], place]]
            earlier.insert(j, place)


def _pairs_among(slices: NDArray[np.integer], contrasts: Floats, shares: Floats, repeats: int = 1) -> Pairs:
    """Of the field, with these ``shares`` of the variance. Noise weakens correlation and evidence."""
    (correlations, counts), both = (
        pair_statistics(contrasts[slices]),
        np.outer(shares[slices], shares[slices]),
    )
    is_shown = counts * both >= 1
    return Pairs(
        slices, 1 - correlations / np.sqrt(np.where(is_shown, both, 1)), is_shown * counts * both / repeats
    )


def _windows(order: NDArray[np.integer]) -> list[Window]:
    ends = np.linspace(0, order.size, 1 + -(-order.size // WINDOW)).astype(int)
    return [
        Window(order[max(start - OVERLAP, 0) : stop], min(start, OVERLAP)) for start, stop in pairwise(ends)
    ]
