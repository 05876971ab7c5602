"""Readings at a bound, which say only that the field plus noise lies beyond it.

Each becomes the Gaussian that gives its row the same mean and variance as the bound does. That is
expectation propagation (Minka, 2001), with all rows renewed at once.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from geogmrf.likelihoods.reweighting import Floats, Gaussians

# About so many readings share the first pseudo-observations' full weight, since neighbours repeat each other.
START_COUNT = 30
# A marginal's variance has a Monte Carlo error, which hides a row's own share of the precision beyond this.
MAX_OWN_SHARE = 0.9
# In stds. A bound further off has no say, and one that is broken by more is as good as a measurement.
MAX_MARGIN = 4.5
# A weight falls as exp(-margin² / 2), so steps in it are shortened by this times margin².
DAMPING = 0.3
# Of the mean change in the probability of lying beyond the bound.
TOLERANCE = 0.003


@dataclass(frozen=True)
class Censored:
    bounds: Floats
    sides: Floats
    """-1 where the field is below the bound, and 1 where it is above."""
    noise_std: Floats
    spread: Floats
    """About the field's prior std."""

    def start(self) -> Gaussians:
        std = self.spread * max(self.bounds.size / START_COUNT, 1) ** 0.25
        return Gaussians(self.bounds + self.sides * self.spread, std)

    def renewed(self, pseudo: Gaussians, field: Gaussians) -> Gaussians:
        own_share = np.minimum((field.std / pseudo.std) ** 2, MAX_OWN_SHARE)
        # What all other rows say of each.
        cavity = Gaussians(
            (field.mean - own_share * pseudo.mean) / (1 - own_share), field.std / np.sqrt(1 - own_share)
        )
        wanted = self.given(cavity)
        step = 1 / (1 + DAMPING * np.maximum(self._margin(cavity), 0) ** 2)
        return Gaussians(wanted.mean, pseudo.std * (wanted.std / pseudo.std) ** step)

    def given(self, field: Gaussians) -> Gaussians:
        margin, total = self._margin(field), self._total_std(field)
        hazard = np.exp(-(margin**2) / 2 - special.log_ndtr(margin)) / np.sqrt(2 * np.pi)
        # A bound that is broken beyond MAX_MARGIN must still be met.
        start = np.where(margin < 0, self.bounds + self.sides * margin * total, field.mean)
        variance = total**2 / (hazard * (hazard + margin)) - field.std**2
        return Gaussians(start + self.sides * total / (hazard + margin), np.sqrt(variance))

    def has_settled(self, before: Gaussians, after: Gaussians) -> bool:
        change = special.ndtr(self._margin(after)) - special.ndtr(self._margin(before))
        return bool(np.abs(change).mean() < TOLERANCE)

    def imputed(self, draw: Floats, rng: np.random.Generator) -> Floats:
        """What the readings might have been without the bound, given a draw of the field."""
        readings = draw + self.noise_std * rng.standard_normal(draw.size)
        return self.bounds + self.sides * np.maximum(self.sides * (readings - self.bounds), 0)

    def _total_std(self, field: Gaussians) -> Floats:
        # A row that an exact reading of the same place fixes has no std of its own.
        return np.maximum(np.hypot(field.std, self.noise_std), 1e-6 * self.spread)

    def _margin(self, field: Gaussians) -> Floats:
        """By how many stds a reading is expected to lie beyond its bound."""
        return np.clip(
            self.sides * (field.mean - self.bounds) / self._total_std(field), -MAX_MARGIN, MAX_MARGIN
        )
