"""Covariates with gaps. They are filled together with the data, as further slices: this is cokriging."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geogmrf.model.observations import Floats, Observations
from geogmrf.stacks.lags import Axis


def is_complete(slices: Sequence[Observations]) -> NDArray[np.bool_]:
    """For each covariate, whether it has no gap, so that the data can be regressed on it."""
    return ~np.any([np.isnan(one.row_covariates).any(axis=0) for one in slices], axis=0)


def with_covariates(one: Observations, kept: NDArray[np.bool_]) -> Observations:
    return one if kept.all() else replace(one, covariates=one.row_covariates[:, kept] if kept.any() else None)


def with_helpers(
    slices: Sequence[Observations], axes: Sequence[Axis], is_regressor: NDArray[np.bool_]
) -> tuple[list[Observations], list[Axis]]:
    """The slices and then their helpers, with one more axis that tells the variables apart.

    A helper gets the data's mean, spread and sign, and counts once where it repeats along the stack.
    """
    own = [with_covariates(one, is_regressor) for one in slices]
    seen = np.concatenate([one.values[~np.isnan(one.values)] for one in own])
    helpers, numbers = [], []
    for column in np.flatnonzero(~is_regressor):
        distinct: dict[bytes, int] = {}
        for number, one in enumerate(slices):
            if not np.isnan(values := one.row_covariates[:, column]).all():
                distinct.setdefault(values.tobytes(), number)
        table = np.array([slices[number].row_covariates[:, column] for number in distinct.values()])
        if not table.size or np.nanmin(table) == np.nanmax(table):
            continue
        sign = sum(agreement(one.values, one.row_covariates[:, column]) for one in slices)
        factor = np.copysign(seen.std() / np.nanstd(table), sign)
        helpers += list((table - np.nanmean(table)) * factor + seen.mean())
        numbers.append(list(distinct.values()))
    first = own[0]
    if first.noise_std is not None:  # It is known of the data alone.
        own = [replace(one, noise_std=one.row_noise) for one in own]
    usual = np.vstack([one.row_covariates[~np.isnan(one.values)] for one in own]).mean(axis=0)
    blank = replace(
        first,
        covariates=None if first.covariates is None else np.broadcast_to(usual, first.covariates.shape),
        noise_std=None if first.noise_std is None else np.full(first.values.size, np.nan),
    )
    extended = [*own, *(replace(blank, values=values) for values in helpers)]
    return extended, helped_axes(axes, len(own), numbers)


def agreement(values: Floats, helper: Floats) -> float:
    """Positive if the two rise and fall together."""
    return float(np.nansum(np.diff(values) * np.diff(helper)))


def helped_axes(axes: Sequence[Axis], n_own: int, numbers: Sequence[Sequence[int]]) -> list[Axis]:
    """``numbers`` has, for each covariate, the slices that its helpers lie beside."""
    groups = [range(n_own), *numbers]
    places, variables = (
        np.concatenate(groups),
        np.repeat(np.arange(len(groups), dtype=np.float64), [*map(len, groups)]),
    )
    return [*(axis._replace(positions=axis.positions[places]) for axis in axes), Axis(variables, False)]
