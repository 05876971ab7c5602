"""Readings on the model's scale, with the rows that are not Gaussian and their likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.lattice import Lattice
from geogmrf.geometry.network import Space
from geogmrf.inference.field_posterior import FieldPosterior
from geogmrf.inference.rowwise import Rule, pinning, rowwise
from geogmrf.inference.slice_posterior import Rows, Slice
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.io.counts import Rates
from geogmrf.likelihoods.censored import Censored
from geogmrf.likelihoods.poisson import FEW_EVENTS, Poisson
from geogmrf.likelihoods.reweighting import Gaussians, Likelihood, reweighted
from geogmrf.model.observations import Observations
from geogmrf.transforms import Transform

Field = Slice | FieldPosterior

# Reweighting needs only a rough std: one batch of draws.
ROUGH_STD_ERROR = 0.2


class Readings(ABC):
    """Its rows are counted through all slices, one slice after the other."""

    def __init__(self, slices: Sequence[Observations], is_own: Sequence[NDArray[np.bool_]]) -> None:
        self.slices, self._is_own = slices, is_own
        self.rows = np.flatnonzero(np.concatenate(is_own))

    @abstractmethod
    def likelihood(self, models: Sequence[DGMRF]) -> Likelihood: ...

    @abstractmethod
    def for_first_fit(self) -> Sequence[Observations]: ...

    def first_model(self, fitted: DGMRF) -> DGMRF:
        return fitted

    @abstractmethod
    def for_fit(
        self, models: Sequence[DGMRF], pseudo: Gaussians, solved: Callable[[], Field], seed: int
    ) -> Sequence[Observations]:
        """What to fit the next model to, given a way to the posterior under the last."""

    def settled(self, models: Sequence[DGMRF], solve: Callable[[list[Observations]], Field]) -> Gaussians:
        """The pseudo-observations, given a way to condition on Gaussian slices."""

        def marginals(pseudo: Gaussians) -> Gaussians:
            field = solve(self.standing_in(*pseudo))
            std, mean = field.std(ROUGH_STD_ERROR)[self.rows], field.mean[self.rows]
            # A row without an answer has no say either.
            return Gaussians(*np.where(np.isnan(mean), pseudo, (mean, std)))

        return reweighted(self.likelihood(models), marginals)

    def answers(self, field: Slice) -> Slice:
        """The posterior that users see, from the one that the pseudo-observations give."""
        return field

    def standing_in(self, values: Rows, noise_std: Rows | None = None) -> list[Observations]:
        """The slices with other values in these rows, and with other noise if that is given."""
        replaced, start = [], 0
        for one, is_own in zip(self.slices, self._is_own, strict=True):
            own = slice(start, start := start + int(is_own.sum()))
            one = replace(one, values=one.values.copy())
            one.values[is_own] = values[own]
            if noise_std is not None:
                one = replace(one, noise_std=(noise := one.row_noise.copy()))
                noise[is_own] = noise_std[own]
            replaced.append(one)
        return replaced

    def _gathered(self, arrays: Sequence[Any]) -> NDArray[Any]:
        """From an array or a number for each slice."""
        pairs = zip(arrays, self._is_own, strict=True)
        return np.concatenate([np.broadcast_to(array, is_own.shape)[is_own] for array, is_own in pairs])


class Counts(Readings):
    may_be_few = True
    """False for a part of data that have enough events for a fit."""

    def __init__(self, space: Space, slices: Sequence[Rates], per_slice: bool) -> None:
        super().__init__(slices, [~np.isnan(one.values) for one in slices])
        exposure, numbers = (
            self._gathered([one.exposure for one in slices]),
            self._gathered(range(len(slices))),
        )
        counts, basins = exposure * self._gathered([one.values for one in slices]), _basins(space)
        groups = self._gathered([basins[one.row_nodes] for one in slices]) * len(slices) + numbers
        self._fitted_together = np.split(
            np.arange(numbers.size), 1 + np.flatnonzero(per_slice * np.diff(numbers))
        )
        each = [
            Poisson(counts[rows], exposure[rows]).with_prior(groups[rows]) for rows in self._fitted_together
        ]
        self._poisson = Poisson(*np.hstack([(own.counts, own.exposure) for own in each]))

    def likelihood(self, models: Sequence[DGMRF]) -> Likelihood:
        return self._poisson

    def for_first_fit(self) -> Sequence[Observations]:
        return self._for_fit(self._poisson.start())

    def for_fit(
        self, models: Sequence[DGMRF], pseudo: Gaussians, solved: Callable[[], Field], seed: int
    ) -> Sequence[Observations]:
        return self._for_fit(pseudo)

    def _for_fit(self, pseudo: Gaussians) -> Sequence[Observations]:
        """A likelihood of few events would let the variance vanish or run away, so a stand-in is fitted."""
        values, noise = pseudo.mean.copy(), pseudo.std.copy()
        for rows in self._fitted_together:
            own = Poisson(self._poisson.counts[rows], self._poisson.exposure[rows])
            if self.may_be_few and own.counts.sum() < FEW_EVENTS:
                values[rows], noise[rows] = own.unpatterned(np.random.default_rng(0)), 0
        return self.standing_in(values, noise)


class Bounded(Readings):
    """The slices are on the model's scale, and some of their values are at one of the transform's bounds."""

    def __init__(self, slices: Sequence[Observations], transform: Transform) -> None:
        sides = [transform.censored_sides(one.values) for one in slices]
        super().__init__(slices, [own != 0 for own in sides])
        self._sides, self._bounds = self._gathered(sides), self._gathered([one.values for one in slices])
        n_seen = sum(np.count_nonzero(~np.isnan(one.values)) for one in slices)
        self._transform = transform
        self._free_share = max(n_seen - self.rows.size, 1) / n_seen

    def likelihood(self, models: Sequence[DGMRF]) -> Censored:
        known = self._gathered([one.row_noise for one in self.slices])
        fitted = 0 if self.slices[0].are_areas else self._gathered([model.noise_std for model in models])
        noise = np.where(np.isnan(known), fitted, known)
        return Censored(self._bounds, self._sides, noise, self._gathered([model.scale for model in models]))

    def for_first_fit(self) -> Sequence[Observations]:
        return self.slices

    def first_model(self, fitted: DGMRF) -> DGMRF:
        """Readings vary only where they are free of the bound, and are not smooth where they are at it."""
        levels = tuple(replace(one, roughness_exponent=0.0) for one in fitted.levels)
        return replace(fitted.scaled(self._free_share**-0.5), levels=levels)

    def for_fit(
        self, models: Sequence[DGMRF], pseudo: Gaussians, solved: Callable[[], Field], seed: int
    ) -> Sequence[Observations]:
        """One step of stochastic EM. A fit sees rows in small sets, where pseudo-observations mislead."""
        draw = solved().draws(1, seed)[0, self.rows]
        return self.standing_in(self.likelihood(models).imputed(draw, np.random.default_rng(seed)))

    def answers(self, field: Slice) -> Slice:
        values = np.concatenate([one.values for one in self.slices])
        known = np.concatenate([one.row_noise for one in self.slices])
        return rowwise(field, _pinned, self._transform.pins(values, known), known)


def _basins(space: Space) -> NDArray[np.int64]:
    """For each node, the region whose level is fitted by itself."""
    if not isinstance(space, Grid):
        return np.zeros(space.n_nodes, np.int64)
    basins = np.zeros(space.n_cells, np.int64)
    if space.domain is not None:
        basins[space.domain.ravel()] = Lattice.of_mask(space.domain, space.wraps).basins
    return basins


def readings_of(
    space: Space, slices: Sequence[Observations], transform: Transform, per_slice: bool = False
) -> Readings | None:
    """None if all rows are Gaussian. Rates come as they are, and other slices on the model's scale."""
    if rates := [one for one in slices if isinstance(one, Rates)]:
        return Counts(space, rates, per_slice)
    is_bounded = any(transform.censored_sides(one.values).any() for one in slices)
    return Bounded(slices, transform) if is_bounded else None


def _pinned(pins: Rows, known_noise: Rows, before: Slice) -> Rule:
    rule = pinning(pins, before)
    return rule._replace(noise_std=np.where(np.isnan(known_noise), rule.noise_std, known_noise))
