"""Rows whose covariates lie where the observations do not tell their effect, as in a class never observed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.model import defaults

Floats = NDArray[np.float64]


class Effects(NamedTuple):
    """Both have the shape (rows, coefficients)."""

    errors: Floats
    """How each row errs with white coefficients."""
    ignored: Floats
    """The part of each row's design that is to have no effect on its mean."""


def limited_effects(design: Floats, mean: Floats, root: Floats, spread: float = 1.0) -> Effects:
    """For a standardised design, and coefficients with that ``mean`` and ``root`` of their covariance.

    Under their wide prior, an effect of unknown size would have any size. Where its std e would pass the
    data's ``spread`` s, the row gets the prior that leaves s, which keeps (s / e)² of the estimate. An effect
    that is clearly not 0 is spared. This depends on no other row, and changes no coefficient.
    """
    errors, limit = design @ root, defaults.UNKNOWN_EFFECT_STD * spread
    far = np.flatnonzero(np.einsum("ij,ij->i", errors, errors) > limit**2)
    if not far.size:
        return Effects(errors, np.broadcast_to(0.0, design.shape))
    rows, stds, ignored = design[far], np.linalg.norm(root, axis=1), np.zeros(design.shape)
    # Covariates that go together may each be in doubt while their sum is clear.
    doubted = rows * np.outer(_doubt(rows @ mean, np.linalg.norm(errors[far], axis=1)), _doubt(mean, stds))
    kept = limit / np.maximum(np.abs(rows) * stds, limit)
    ignored[far], left = doubted * (1 - kept**2), (doubted * kept) @ root
    left *= limit / np.maximum(np.linalg.norm(left, axis=1, keepdims=True), limit)
    errors[far] = (rows - doubted) @ root + left
    return Effects(errors, ignored)


def _doubt(estimates: Floats, stds: Floats) -> Floats:
    """1 for those that may be 0, falling to 0 for those that clearly are not."""
    return np.interp(np.abs(estimates) / stds, defaults.CLEAR_EFFECT_ERRORS, (1, 0))
