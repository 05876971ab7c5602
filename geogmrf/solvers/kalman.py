"""Solves with the covariance of a series, by Kalman's filter and the smoother of de Jong (1989)."""

from collections.abc import Callable, Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

Floats = NDArray[np.float64]

# So many entries of the dates' covariances are kept. Earlier ones are computed again on the way back.
KEPT = 1 << 23


class Step(NamedTuple):
    date: int
    covariance: Floats
    """P: of the state, given the earlier dates."""
    whitening: Floats
    """L⁻¹, with LL' = HPH' + noise."""
    readout: Floats
    """L⁻¹H."""
    gain: Floats
    """L⁻¹HP."""


class Solved(NamedTuple):
    """For each date, arrays of shape (measurements, columns)."""

    innovations: list[Floats]
    """Each measurement's standardised surprise given those before it."""
    weights: list[Floats]
    """The inverse covariance times the columns."""


class Smoother:
    """Each entry of the state has variance 1, and on each date keeps the share ``decays`` of itself.

    ``measured`` gives a date's H, of shape (measurements, state), and the variances of their noise.
    """

    def __init__(self, decays: Floats, measured: Callable[[int], tuple[Floats, Floats]]) -> None:
        self._decays, self._measured = decays, measured

    def _steps(self, dates: range, before: Step | None) -> Iterator[Step]:
        for date in dates:
            decay = self._decays[date]
            covariance = np.zeros((decay.size,) * 2)
            if before is not None:
                covariance = _plus_product(before.covariance.copy(), -1, before.gain, before.gain)
                covariance *= decay
                covariance *= decay[:, None]
            covariance.flat[:: decay.size + 1] += 1 - decay**2
            readout, noise = self._measured(date)
            gain, root = readout @ covariance, np.zeros((0, 0))
            if noise.size:
                upper, failure = lapack.dpotrf(gain @ readout.T + np.diag(noise))
                if failure:
                    raise np.linalg.LinAlgError("The series' covariance is singular. Give noise_std above 0.")
                root = lapack.dtrtri(upper)[0].T
            yield (before := Step(date, covariance, root, root @ readout, root @ gain))

    def solve(
        self, columns: list[Floats], visit: Callable[[int, Floats, Floats], None] | None = None
    ) -> Solved:
        """``visit`` gets each date with its P and N. Given all dates, the state has covariance P - PNP."""
        n_dates, size = self._decays.shape
        length = max(KEPT // size**2, isqrt(n_dates))
        state, innovations, starts, steps = np.zeros((size, columns[0].shape[1])), [], [], list[Step]()
        for first in range(n_dates - length * -(-n_dates // length), n_dates, length):
            starts.append((range(max(first, 0), first + length), steps[-1] if steps else None))
            steps.clear()
            for step in self._steps(*starts[-1]):
                state *= self._decays[step.date, :, None]
                innovations.append(step.whitening @ columns[step.date] - step.readout @ state)
                state += step.gain.T @ innovations[-1]
                steps.append(step)

        pull, information, weights = np.zeros_like(state), np.zeros((size, size)), []
        for start in reversed(starts):
            steps = steps or list(self._steps(*start))
            while steps:
                date, covariance, whitening, readout, gain = steps.pop()
                decay, rest = self._decays[date], innovations[date] - gain @ pull
                weights.append(whitening.T @ rest)
                pull = decay[:, None] * (pull + readout.T @ rest)
                if visit is not None:
                    # N becomes Z'Z + (I - Z'U) N (I - U'Z), for the readout Z and the gain U.
                    carried = gain @ information
                    half = (carried @ gain.T + np.eye(len(gain))) @ readout / 2 - carried
                    change = half.T @ readout
                    information += change
                    information += change.T
                    visit(date, covariance, information)
                    information *= decay
                    information *= decay[:, None]
        return Solved(innovations, weights[::-1])


def _plus_product(symmetric: Floats, factor: float, left: Floats, right: Floats) -> Floats:
    """Adds factor left' right, in place."""
    if not len(left):
        return symmetric
    return blas.dgemm(factor, left.T, right.T, 1.0, symmetric.T, trans_b=True, overwrite_c=True).T
