"""One posterior from two that answer different rows."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.field_posterior import Coefficients
from geogmrf.inference.slice_posterior import Rows, Slice

# Of the stds that share a row's error between the two. They set only how rows go together.
SHARE_ERROR = 0.1


class Patchwork:
    """The mean and the std of ``other`` in the rows that ``is_other`` marks, and those of ``main`` elsewhere.

    Those rows err by a e_main + b e_other, with a as near 1 as their variance allows. So they share
    the error that the rows around them have.
    """

    def __init__(self, main: Slice, other: Slice, is_other: NDArray[np.bool_]) -> None:
        self._main, self._other, self._is_other = main, other, is_other
        self._std: tuple[float, Rows] = np.inf, np.zeros(0)

    @cached_property
    def mean(self) -> Rows:
        return np.where(self._is_other, self._other.mean, self._main.mean)

    @cached_property
    def noise_std(self) -> Rows:
        return np.where(self._is_other, self._other.noise_std, self._main.noise_std)

    @property
    def coefficients(self) -> Coefficients:
        return self._main.coefficients

    def std(self, error: float) -> Rows:
        if self._std[0] > error:
            self._std = error, np.where(self._is_other, self._other.std(error), self._main.std(error))
        return self._std[1]

    @cached_property
    def _gains(self) -> tuple[Rows, Rows]:
        main, other = (np.fmax(one.std(SHARE_ERROR), 1e-300) for one in (self._main, self._other))
        shared = np.minimum(main, other)
        rest = np.sqrt(1 - (shared / other) ** 2)
        return np.where(self._is_other, shared / main, 1), np.where(self._is_other, rest, 0)

    @property
    def anomalies(self) -> Rows:
        main = self._main.anomalies
        # The two have the same seed, so draws are paired with others than their twins.
        return self._gains[0] * main + self._gains[1] * np.resize(self._other.anomalies[::-1], main.shape)

    def draws(self, n: int, seed: int) -> Rows:
        parts = zip((self._main, self._other), self._gains, (seed, seed ^ 1 << 62), strict=True)
        return self.mean + sum(gain * (one.draws(n, own) - one.mean) for one, gain, own in parts)

    def covariance(self, weights: Rows) -> Rows:
        main, other = (
            (gain * one.covariance((gain * weights.T).T).T).T
            for one, gain in zip((self._main, self._other), self._gains, strict=True)
        )
        return main + other
