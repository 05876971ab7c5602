"""How unlike two slices are expected to be, from where they lie along the stack's dimensions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

Floats = NDArray[np.float64]

# The curve is fitted to the mean of the pairs in each bin, and each bin's lags are so many times longer.
BIN_RATIO = 1.3


class Axis(NamedTuple):
    """One dimension of a stack."""

    positions: Floats
    """Of each slice."""
    is_ordered: bool
    """False for labels such as bands, of which any two lie 1 apart."""

    def lags(self, slices: NDArray[np.integer]) -> Floats:
        lags = np.abs(np.subtract.outer(self.positions[slices], self.positions[slices]))
        return lags if self.is_ordered else np.sign(lags)


class Window(NamedTuple):
    """Slices that are taken together."""

    slices: NDArray[np.integer]
    n_earlier: int
    """The first so many belong to the window before."""


class Pairs(NamedTuple):
    """Evidence from the pairs among some slices. The arrays have shape (slices, slices)."""

    slices: NDArray[np.integer]
    semivariances: Floats
    counts: Floats


class Variogram(NamedTuple):
    """A nugget, and an exponential and a Matérn 5/2 curve at each of some ranges. No sill is negative."""

    ranges: Floats
    sills: Floats

    def __call__(self, lags: Floats) -> Floats:
        distinct, inverse = np.unique(lags, return_inverse=True)
        return (_curves(distinct, self.ranges) @ self.sills)[inverse].reshape(lags.shape)

    @classmethod
    def fit(cls, lags: Floats, semivariances: Floats, counts: Floats, sill: float | None) -> "Variogram":
        """By Cressie's (1985) weighted least squares, with most weight on short lags."""
        if not lags.size:
            return cls(np.zeros(0), np.array([sill or 0.0]))
        bins = np.unique((np.log(lags / lags.min()) // np.log(BIN_RATIO)), return_inverse=True)[1]
        totals = np.bincount(bins, counts)
        lag, semivariance = (np.bincount(bins, counts * own) / totals for own in (lags, semivariances))
        semivariance = np.maximum(semivariance, 0)
        ranges = lag[0] * 2.0 ** np.arange(np.log2(lag[-1] / lag[0]) + 2) if lag.size > 1 else np.zeros(0)
        n_pairs = np.bincount(bins)
        weights = np.sqrt(n_pairs / (n_pairs.cumsum() - n_pairs / 2 + np.sqrt(n_pairs.sum())))
        weights /= semivariance + 0.02 * semivariance.mean() + 1e-300
        weights /= weights.max()
        sills = nnls(_curves(lag, ranges) * weights[:, None], semivariance * weights)[0]
        if sill is not None and sills.sum() > sill:
            # The longest ranges give way, since near slices matter most.
            sills = np.diff(np.minimum(sills.cumsum(), sill), prepend=0)
        return cls(ranges, sills)


def _curves(lags: Floats, ranges: Floats) -> Floats:
    steps = np.divide.outer(lags, ranges)
    smooth = 2 * steps
    both = np.stack([1 - np.exp(-steps), 1 - (1 + smooth + smooth**2 / 3) * np.exp(-smooth)], axis=2)
    return np.column_stack([lags > 0, both.reshape(lags.size, -1)])


class LagModel(NamedTuple):
    """A variogram for each axis."""

    axes: Sequence[Axis]
    variograms: Sequence[Variogram]

    @classmethod
    def fit(cls, axes: Sequence[Axis], evidence: Sequence[Pairs], sill: float | None = None) -> "LagModel":
        """Each axis from the pairs that differ along it alone."""
        columns: list[list[Floats]] = [[] for _ in axes]
        for slices, semivariances, counts in evidence:
            lags = np.array([axis.lags(slices) for axis in axes])
            is_usable = np.triu((counts > 0) & ((lags > 0).sum(axis=0) == 1))
            for own, found in zip(lags, columns, strict=True):
                found.append(np.stack([own, semivariances, counts])[:, is_usable & (own > 0)])
        tables = map(np.hstack, columns)
        return cls(axes, [Variogram.fit(lags, halves, counts, sill) for lags, halves, counts in tables])

    def _each(self, slices: NDArray[np.integer]) -> Floats:
        return np.array(
            [own(axis.lags(slices)) for axis, own in zip(self.axes, self.variograms, strict=True)]
        )

    def correlation(self, slices: NDArray[np.integer]) -> Floats:
        """For variograms with a sill of at most 1."""
        return (1 - self._each(slices)).prod(axis=0)

    def covariance(self, slices: NDArray[np.integer]) -> Floats:
        """Of a sum of one process along each axis."""
        return sum(own.sills.sum() for own in self.variograms) - self._each(slices).sum(axis=0)
