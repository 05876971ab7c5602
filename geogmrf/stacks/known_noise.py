"""Known noise is no part of the field. Left in, it would swell a slice's variance and hide its coupling."""

from collections.abc import Iterable, Sequence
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


def mean_squares(values: Iterable[Floats]) -> Floats:
    return np.array([np.nansum(own**2) / (np.count_nonzero(~np.isnan(own)) or 1) for own in values])


def field_shares(shown: Floats, noise: Floats, sizes: Floats) -> Floats:
    """Of each slice's mean square, what that of the ``noise`` leaves. Both have a row for each slice.

    ``sizes`` are the slices' noise variances. Where what is left may be chance, the field's variance is that
    which all slices show together, or else 0.
    """
    counts = np.maximum(np.count_nonzero(~np.isnan(shown), axis=1), 1)
    totals, drawn = mean_squares(shown), mean_squares(noise)
    # One slice's draw is too rough an estimate, but all pass on a like share of their noise.
    is_noisy = drawn > 0
    passed = counts[is_noisy] @ (drawn[is_noisy] / sizes[is_noisy]) / max(int(counts[is_noisy].sum()), 1)
    noisy = is_noisy * sizes * passed
    margins = defaults.FIELD_STANDARD_ERRORS * noisy * np.sqrt(2 * defaults.CONTRASTS_PER_DATUM / counts)
    fields, weights = totals - noisy, counts / np.where(totals > 0, np.maximum(totals, noisy), np.inf) ** 2
    is_pooled = weights @ fields > np.linalg.norm(weights * margins)
    pooled = weights @ fields / weights.sum() if is_pooled else 0.0
    fields = np.where(fields > margins, fields, np.clip(fields + margins, 0, pooled))
    return np.where(noisy > 0, fields / np.where(noisy > 0, fields + noisy, 1), 1)
