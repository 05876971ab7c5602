"""Areas, whose own variation is part of the answer and no error of measurement.

An area's value is u = x + e, with the field x and an independent nugget e, and is measured with known noise
or none. The solver sees x, with both as its noise. With k the nugget's share of that noise's variance, a
measurement y gives u = x + k (y - x), give or take the part of e that it cannot tell from the noise.
The rows of one area share e, and count as their weighted mean.
"""

from collections.abc import Sequence

import numpy as np

from geogmrf.inference.rowwise import Rule, pinning, rowwise
from geogmrf.inference.slice_posterior import Rows, Slice
from geogmrf.model.observations import Observations, Pooling


def with_nugget(field: Slice, slices: Sequence[Observations]) -> Slice:
    """The slices are on the model's scale."""
    if not slices[0].are_areas:
        return field
    values, known = np.hstack([[one.values, np.nan_to_num(one.row_noise)] for one in slices])
    nodes = slices[0].row_nodes
    return rowwise(
        field, _rule, values, known, np.add.outer((nodes.max() + 1) * np.arange(len(slices)), nodes).ravel()
    )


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


def _rule(values: Rows, known_noise: Rows, nodes: Rows, before: Slice) -> Rule:
    groups, seen = np.unique(nodes, return_inverse=True)[1], ~np.isnan(values)
    (of_known, _), (of_total, means) = (
        Pooling.of(groups[seen], groups.size, np.maximum(noise[seen], 1e-50) ** -2)
        for noise in (known_noise, before.noise_std)
    )
    is_measured = of_total[groups] > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.where(is_measured, (of_total / of_known)[groups], 1)
        nugget = np.where(
            is_measured, (1 / of_total - 1 / of_known)[groups], before.noise_std**2 - known_noise**2
        )
    gain[np.isin(groups, groups[seen & (known_noise == 0)])] = 0  # Not the floor's 1e-100.
    mean = np.nan_to_num(before.mean)
    measured = np.where(seen, values, mean)
    # Written so that a lone row gets its own value to the last bit.
    measured += (means @ (values - mean)[seen])[groups] - (measured - mean)
    return Rule(gain, (1 - gain) * measured, np.sqrt(np.maximum(nugget, 0) * gain), known_noise, groups)
