"""Known noise is no part of the field. Left in, it would swell a slice's variance and hide its coupling."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geogmrf.model.observations import Observations
from geogmrf.stacks import defaults

Floats = NDArray[np.float64]


def without_swamped(one: Observations) -> Observations:
    """Without the rows whose noise is far above the slice's usual one, and above the spread of the others."""
    is_seen = ~np.isnan(one.values)
    if not isinstance(one.noise_std, np.ndarray) or not is_seen.any():
        return one
    noise = np.nan_to_num(one.noise_std)
    usual = np.median(noise[is_seen])
    most = max(defaults.SWAMPING_RATIO * usual, one.values[is_seen & (noise <= usual)].std())
    return replace(one, values=np.where(noise > most, np.nan, one.values))


def noise_alone(slices: Sequence[Observations]) -> list[Observations] | None:
    """A draw of the known noise in place of each value. None if there is no such noise."""
    if all(one.noise_std is None for one in slices):
        return None
    random = np.random.default_rng(0)
    signs = (random.choice([-1.0, 1.0], one.values.size) for one in slices)
    return [
        replace(one, values=0 * one.values + own * np.nan_to_num(one.row_noise))
        for one, own in zip(slices, signs, strict=True)
    ]


def field_shares(shown: Floats, noise: Floats) -> Floats:
    """Of each row's mean square, what that of the ``noise`` leaves. It is 0 where that may be chance."""
    totals, noisy = (np.nansum(own**2, axis=1) for own in (shown, noise))
    errors = noisy * np.sqrt(2 / np.maximum(np.count_nonzero(~np.isnan(shown), axis=1), 1))
    is_clear = totals - noisy > defaults.FIELD_STANDARD_ERRORS * errors
    return np.where(is_clear, 1 - noisy / np.where(is_clear, totals, 1), noisy == 0)
