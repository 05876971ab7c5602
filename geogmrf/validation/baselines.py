"""Simple predictions of hidden values, on the data's own scale, for the model to be compared with."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geogmrf.interface.stack_axes import stack_axes
from geogmrf.validation.holdout import Mask
from geogmrf.validation.records import Records

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]

BASELINES = {
    "baseline_mean": "mean",
    "baseline_nearest": "nearest",
    "baseline_idw": "inverse distance",
    "baseline_neighbours": "mean of neighbours",
    "baseline_time": "linear in time",
}
IDW_NEIGHBOURS, IDW_POWER = 12, 2


def baselines(records: Records, hidden: Mask, one_out: bool) -> dict[str, Floats]:
    """For the values that ``hidden`` marks, of shape (slices, rows). With ``one_out``, a site at a time.

    All but the mean are NaN where they have nothing to go by.
    """
    in_space = _from_neighbours if records.places is None else _by_distance
    kept = np.where(hidden, np.nan, records.values)
    overall, parts = np.nanmean(kept), []
    for values, mask in zip(records.values if one_out else kept, hidden, strict=True):
        if (rows := np.flatnonzero(mask)).size:
            seen = np.flatnonzero(~np.isnan(values))
            sites, first, numbers = np.unique(records.sites[seen], return_index=True, return_inverse=True)
            sums, counts = np.bincount(numbers, values[seen]), np.bincount(numbers)
            total, count = np.full(rows.size, sums.sum(), float), np.full(rows.size, counts.sum())
            if one_out:
                own = np.searchsorted(sites, records.sites[rows])
                total, count = total - sums[own], count - counts[own]
            mean = np.divide(total, count, out=np.full(rows.size, overall), where=count > 0)
            parts.append(
                {"baseline_mean": mean} | in_space(records, seen[first], sums / counts, rows, one_out)
            )
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return found | _linear_in_time(records, kept, hidden)


def _by_distance(
    records: Records, known: Rows, means: Floats, rows: Rows, one_out: bool
) -> dict[str, Floats]:
    """From the ``means`` at the sites of the rows ``known``."""
    assert records.places is not None
    points, ranks = (
        records.places.cartesian,
        np.arange(one_out, min(IDW_NEIGHBOURS + one_out, known.size)) + 1,
    )
    if not ranks.size:
        return dict.fromkeys(("baseline_nearest", "baseline_idw"), np.full(rows.size, np.nan))
    distances, nearest = KDTree(points[known]).query(points[rows], ranks)
    weights = np.maximum(distances, 1e-100) ** -IDW_POWER
    return {
        "baseline_nearest": means[nearest[:, 0]],
        "baseline_idw": np.average(means[nearest], axis=1, weights=weights),
    }


def _from_neighbours(records: Records, known: Rows, means: Floats, rows: Rows, _: bool) -> dict[str, Floats]:
    """No node is its own neighbour."""
    weights = records.source.graph.adjacency()[records.sites[rows]][:, records.sites[known]]
    with np.errstate(invalid="ignore"):
        return {"baseline_neighbours": weights @ means / weights.sum(axis=1)}


def _linear_in_time(records: Records, kept: Floats, hidden: Mask) -> dict[str, Floats]:
    """Along the dimension of dates, or else the first that has an order. The ends are held constant."""
    stack = records.source.stack
    axes = dict(zip(stack.dims, stack_axes(stack), strict=True))
    dims = [dim for dim in axes if axes[dim].is_ordered and stack.sizes[dim] > 1]
    if not dims:
        return {}
    dim = max(dims, key=lambda dim: dim == "time" or stack[dim].dtype.kind in "MO")
    times, found = axes[dim].positions, np.full(kept.shape, np.nan)
    for series in stack.transpose(..., dim).values.reshape(-1, stack.sizes[dim]):
        series = series[np.argsort(times[series])]
        values, steps, own = kept[series], np.arange(series.size, dtype=np.int32)[:, None], times[series]
        before = np.maximum.accumulate(np.where(np.isnan(values), -1, steps))
        after = np.minimum.accumulate(np.where(np.isnan(values), series.size, steps)[::-1])[::-1]
        at = step, row = np.nonzero(hidden[series])
        before, after = before[at], after[at]
        before = np.where(before < 0, after, before).clip(0, series.size - 1)
        after = np.where(after == series.size, before, after)
        share = (own[step] - own[before]) / np.where(after > before, own[after] - own[before], np.inf)
        found[series[step], row] = (1 - share) * values[before, row] + share * values[after, row]
    return {"baseline_time": found[hidden]}
