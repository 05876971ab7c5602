"""Counts with the mean exposure * exp(field).

With the expected count mu = exposure * exp(m + v / 2) under a marginal N(m, v), a count y stands for the
value m + (y - mu) / mu with the variance 1 / mu. At the fixed point the posterior is the Gaussian with the
highest evidence lower bound (Khan & Lin, 2017).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from geogmrf.likelihoods.reweighting import Floats, Gaussians

# Of the root mean square change in the mean, in stds.
TOLERANCE = 0.05
# A larger variance belongs to a region with no count at all, where a Gaussian's upper tail misleads.
MAX_VARIANCE = 4.0
# A pseudo-observation lies at most about so many of its stds above the field.
MAX_SURPRISE = 3.0
# Fewer events show no pattern in space. The rate's squared coefficient of variation then leans on a usual
# one, as on squared expected counts that add up to the weight.
FEW_EVENTS, USUAL_VARIATION, VARIATION_WEIGHT = 30, 0.3, 10.0


@dataclass(frozen=True)
class Poisson:
    counts: Floats
    exposure: Floats

    @property
    def overall_rate(self) -> float:
        return max(self.counts.sum(), 0.5) / self.exposure.sum()

    def with_prior(self, groups: NDArray[np.integer]) -> "Poisson":
        """One more count at the overall rate for each group of rows, spread over them.

        A group's level has a flat prior, under which a group without a count would have no finite answer.
        """
        shares = self.exposure / np.bincount(groups, self.exposure)[groups]
        return Poisson(self.counts + shares, self.exposure + shares / self.overall_rate)

    def unpatterned(self, rng: np.random.Generator) -> Floats:
        """Independent log rates that vary about as much as the counts suggest."""
        expected = self.overall_rate * self.exposure
        excess = max(((self.counts - expected) ** 2 - expected).sum(), 0)
        variation = (excess + USUAL_VARIATION * VARIATION_WEIGHT) / (expected @ expected + VARIATION_WEIGHT)
        scores = special.ndtri((rng.permutation(expected.size) + 0.5) / expected.size)
        return np.log(self.overall_rate) + np.sqrt(np.log1p(variation)) * scores

    def start(self) -> Gaussians:
        """Each row's rate leans on the overall one, as on a single count."""
        return self._around(np.log((self.counts + 1) / (self.exposure + 1 / self.overall_rate)), 0.0)

    def renewed(self, pseudo: Gaussians, field: Gaussians) -> Gaussians:
        # Newton's step overshoots a count far above its expectation, so the mean first moves as if alone.
        slope = (pseudo.mean - field.mean) / pseudo.std**2
        variance = np.minimum(field.std**2, MAX_VARIANCE)
        return self._around(self._mode(field.mean - slope * variance, variance, variance), variance)

    def given(self, field: Gaussians) -> Gaussians:
        prior = variance = np.minimum(field.std**2, MAX_VARIANCE)
        for _ in range(10):
            pseudo = self._around(self._mode(field.mean, prior, variance), variance)
            variance = prior / (1 + prior / pseudo.std**2)
        return pseudo

    def has_settled(self, before: Gaussians, after: Gaussians) -> bool:
        return bool(np.mean(((after.mean - before.mean) / after.std) ** 2) < TOLERANCE**2)

    def _mode(self, mean: Floats, prior: Floats, variance: Floats) -> Floats:
        """The m with m - mean = prior * (count - exposure * exp(m + variance / 2))."""
        most = mean + prior * self.counts
        return most - special.wrightomega(np.log(prior * self.exposure) + most + variance / 2)

    def _around(self, mean: Floats, variance: float | Floats) -> Gaussians:
        expected = self.exposure * np.exp(mean + variance / 2)
        excess = self.counts - expected
        # Any precision gives the same mean. A higher one keeps a lone case from looking like an outlier.
        precision = np.clip(
            (np.maximum(excess, 0) / MAX_SURPRISE) ** 2, expected, np.maximum(self.counts, expected)
        )
        return Gaussians(mean + excess / precision, precision**-0.5)
