"""The mean and the variance of each slice, allowing for which places it saw."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from geogmrf.model.observations import Observations, Standardisation
from geogmrf.stacks import defaults
from geogmrf.stacks.contrasts import ever_seen, sampled
from geogmrf.stacks.known_noise import field_shares, mean_squares
from geogmrf.stacks.lags import Axis, Window

Floats = NDArray[np.float64]

# Of the alternating fits of a term for each slice and one for each place.
MEAN_ROUNDS, VARIANCE_ROUNDS = 20, 5


def slice_means(values: Sequence[Floats], scales: Floats) -> Floats:
    """The m of value[t, p] = m[t] + scales[t] pattern[p]. NaN for an empty slice."""
    plain = np.array([_moments(own)[0] for own in values])
    places = sampled(np.flatnonzero(ever_seen(values)))
    table = (np.stack([own[places] for own in values]) - plain[:, None]) / scales[:, None]
    seen, table, shifts = (~np.isnan(table)).astype(np.float64), np.nan_to_num(table), np.zeros(len(values))
    by_place, by_slice, n_slices, n_places = table.sum(0), table.sum(1), seen.sum(0) + 1, seen.sum(1) + 1
    for _ in range(MEAN_ROUNDS):
        shifts = (by_slice - seen @ ((by_place - shifts @ seen) / n_slices)) / n_places
    return plain + shifts * scales


def slice_scales(
    values: Sequence[Floats],
    contrasts: Sequence[Floats],
    noises: tuple[Sequence[Floats], Sequence[Floats]] | None,
    axes: Sequence[Axis],
    windows: Sequence[Window],
    by_place: bool,
) -> Floats:
    """Each slice's std, as a share of the root mean square of all. ``by_place`` if roughness may vary.

    ``noises`` has the values and the contrasts of any known noise alone.
    """
    means, spreads, counts = np.transpose([_moments(own) for own in values])
    # The spread of the values says little of the variance in gaps, but sparse data show nothing else.
    weights = np.clip((counts - 1) // defaults.CONTRASTS_PER_DATUM, 0, defaults.SCALE_SPREAD_COUNT)
    evidence = [(spreads, weights), *(_mean_squares(own, by_place) for own in contrasts)]
    if noises is not None:
        pairs = zip(
            [np.array(values) - means[:, None], *contrasts], [np.array(noises[0]), *noises[1]], strict=True
        )
        shares = starmap(partial(field_shares, sizes=mean_squares(noises[0])), pairs)
        evidence = [
            (own * share, count * share**2) for (own, count), share in zip(evidence, shares, strict=True)
        ]
    logs, weights = _log_variances(evidence)
    if not (is_known := weights > 0).any():
        return np.ones(len(values))
    logs, errors = (logs - np.average(logs, weights=weights))[is_known], 2 / weights[is_known]
    # Only what slices differ by beyond chance is kept (James & Stein 1961).
    spread = max(float(np.average(logs**2 - errors, weights=weights[is_known])), 0)
    variances = np.zeros(len(values))
    variances[is_known] = np.exp(logs * spread / (spread + errors))
    for window in windows if not is_known.all() else ():
        _borrow(variances, is_known, axes, window.slices)
    variances[variances == 0] = variances[is_known].mean()
    return np.sqrt(variances / variances[is_known].mean())


def less_regression(one: Observations) -> Observations:
    """Less the least-squares effect of its covariates, if it has several values for each."""
    is_seen, covariates = ~np.isnan(one.values), one.row_covariates
    if not covariates.size or is_seen.sum() < defaults.VALUES_PER_COVARIATE * covariates.shape[1]:
        return one
    design, values = Standardisation.of(covariates[is_seen]).apply(covariates), one.values[is_seen]
    effects = np.linalg.lstsq(design[is_seen], values - values[0])[0]
    return replace(one, values=one.values - design @ effects)


def _moments(values: Floats) -> tuple[float, float, int]:
    """The mean, variance and count, with no rounding for a constant slice."""
    if not (seen := values[~np.isnan(values)]).size:
        return np.nan, 0.0, 0
    steps = seen - seen[0]
    return float(seen[0] + steps.mean()), float(steps.var()), seen.size


def _mean_squares(contrasts: Floats, by_place: bool) -> tuple[Floats, Floats]:
    """The v of contrast[t, p]² ~ v[t] roughness[p], and how many data each rests on."""
    squares, seen = np.nan_to_num(contrasts) ** 2, (~np.isnan(contrasts)).astype(np.float64)
    counts, roughness, prior = seen.sum(axis=1), np.ones(squares.shape[1]), defaults.PLACE_COUNT
    for _ in range(VARIANCE_ROUNDS if by_place else 1):
        variances = squares @ (1 / roughness) / np.maximum(counts, 1)
        inverses = 1 / np.where(variances > 0, variances, np.inf)
        roughness = (inverses @ squares + prior) / ((variances > 0) @ seen + prior)
    return variances, np.minimum(counts / defaults.CONTRASTS_PER_DATUM, defaults.SCALE_COUNT)


def _log_variances(evidence: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Weighted means of log mean squares, and their weights. Each kind is aligned with those before it."""
    logs, weights = np.zeros((2, evidence[0][0].size))
    for squares, counts in evidence:
        counts, own = counts * (squares > 0), np.log(np.where(squares > 0, squares, 1))
        if (shared := counts * (weights > 0)).any():
            own -= np.average(own - logs, weights=shared)
        weights = weights + counts
        logs = logs + (own - logs) * counts / np.where(weights > 0, weights, 1)
    return logs, weights


def _borrow(
    variances: Floats, is_known: NDArray[np.bool_], axes: Sequence[Axis], slices: NDArray[np.integer]
) -> None:
    """A slice that shows no variance gets the mean of the nearest few of its band."""
    distances = np.zeros((slices.size,) * 2)
    for axis in axes:
        lags = axis.lags(slices)
        distances += lags / max(lags.max(), 1e-300) if axis.is_ordered else len(axes) * lags
    known = slices[is_known[slices]]
    for own, row in zip(slices, distances[:, is_known[slices]], strict=True):
        if known.size and not is_known[own]:
            nearest = np.argsort(row, kind="stable")[: defaults.BORROWED_SLICES]
            variances[own] = variances[known[nearest[row[nearest] < row.min() + 1]]].mean()
