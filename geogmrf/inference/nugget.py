"""Areas, whose own variation is part of the answer and no error of measurement.

An area's value is u = x + e, with the field x and an independent nugget e, and is measured with known noise
or none. The solver sees x, with both as its noise. With k the nugget's share of that noise's variance, a
measurement y gives u = x + k (y - x), give or take the part of e that it cannot tell from the noise.
"""

from collections.abc import Sequence

import numpy as np

from geogmrf.inference.rowwise import Rule, pinning, rowwise
from geogmrf.inference.slice_posterior import Rows, Slice
from geogmrf.model.observations import Observations


def with_nugget(field: Slice, slices: Sequence[Observations]) -> Slice:
    """The slices are on the model's scale."""
    if not slices[0].are_areas:
        return field
    values, known = np.hstack([[one.values, np.nan_to_num(one.row_noise)] for one in slices])
    return rowwise(field, _rule, values, known)


def with_suspect_areas(
    field: Slice, slices: Sequence[Observations], trusted: Sequence[Observations]
) -> Slice:
    """An area whose value was kept from its neighbours still has that value, unless it has known noise."""
    if not slices[0].are_areas:
        return field
    pins = [
        np.where(np.isnan(kept.values) & ~(one.row_noise > 0), one.values, np.nan)
        for one, kept in zip(slices, trusted, strict=True)
    ]
    return field if np.isnan(pins).all() else rowwise(field, pinning, np.concatenate(pins))


def _rule(values: Rows, known_noise: Rows, total_noise: Rows) -> Rule:
    is_seen, nugget = ~np.isnan(values), np.sqrt(np.maximum(total_noise**2 - known_noise**2, 0))
    gain = np.where(is_seen, (known_noise / np.maximum(total_noise, 1e-300)) ** 2, 1)
    return Rule(gain, (1 - gain) * np.nan_to_num(values), nugget * np.sqrt(gain), known_noise)
