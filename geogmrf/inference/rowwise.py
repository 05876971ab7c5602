"""A posterior whose rows each follow from one row of another."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.field_posterior import Coefficients
from geogmrf.inference.parts import Independent
from geogmrf.inference.slice_posterior import Rows, Slice


class Rule(NamedTuple):
    """u = gain * x + offset + own_std * white noise, and is measured with ``noise_std``."""

    gain: Rows
    offset: Rows
    own_std: Rows
    noise_std: Rows
    groups: NDArray[np.intp] | None = None
    """Rows of one group share their white noise. None: each has its own."""


def pinning(pins: Rows, before: Slice) -> Rule:
    """Rows take their pin, where that is not NaN."""
    is_free = np.isnan(pins)
    return Rule(1.0 * is_free, np.where(is_free, 0, pins), np.zeros(1), before.noise_std * is_free)


def rowwise(whole: Slice, rule: Callable[..., Rule], *columns: Rows) -> Slice:
    """``rule`` takes the ``columns`` and the present posterior of some rows. Independent slices stay so."""
    if not isinstance(whole, Independent):
        return Rowwise(whole, partial(rule, *columns))
    parts = zip(whole.slices, *(np.split(column, len(whole.slices)) for column in columns), strict=True)
    return Independent(
        [Rowwise(one, partial(rule, *own), number) for number, (one, *own) in enumerate(parts)]
    )


class Rowwise:
    def __init__(self, before: Slice, rule: Callable[[Slice], Rule], number: int = 0) -> None:
        self._before, self._rule_for, self._number = before, rule, number
        self._std: tuple[float, Rows] = np.inf, np.zeros(0)

    @cached_property
    def _rule(self) -> Rule:
        return self._rule_for(self._before)

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        return np.arange(self._rule.gain.size) if self._rule.groups is None else self._rule.groups

    @cached_property
    def mean(self) -> Rows:
        return self._rule.gain * self._before.mean + self._rule.offset

    @property
    def noise_std(self) -> Rows:
        return self._rule.noise_std

    @property
    def coefficients(self) -> Coefficients:
        return self._before.coefficients

    def std(self, error: float) -> Rows:
        if self._std[0] > error:
            self._std = error, np.hypot(self._before.std(error) * self._rule.gain, self._rule.own_std)
        return self._std[1]

    def _varied(self, draws: NDArray[np.floating], seed: int) -> Rows:
        varied = self._rule.gain * draws
        if self._rule.own_std.any():
            rng = np.random.default_rng([seed, self._number, draws.shape[1]])
            varied += self._rule.own_std * rng.standard_normal(draws.shape)[:, self._groups]
        return varied

    @property
    def anomalies(self) -> Rows:
        return self._varied(self._before.anomalies, 0)

    def draws(self, n: int, seed: int) -> Rows:
        return self._varied(self._before.draws(n, seed), seed) + self._rule.offset

    def covariance(self, weights: Rows) -> Rows:
        gain, own, sums = self._rule.gain, self._rule.own_std, np.zeros(weights.shape)
        np.add.at(sums, self._groups, (own * weights.T).T)
        return (gain * self._before.covariance((gain * weights.T).T).T + own * sums[self._groups].T).T
