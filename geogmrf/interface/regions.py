"""Sums of a posterior over polygons and along a stack, as tables."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from geogmrf.geometry.shapes import as_shapes
from geogmrf.inference.parts import Independent, selected
from geogmrf.inference.slice_posterior import Rows, Slice
from geogmrf.io.base import Source
from geogmrf.io.counts import Rates
from geogmrf.progress import track

Summing = Callable[[Slice, sparse.csr_array], dict[str, Rows]]


def regional_totals(
    source: Source, whole: Slice, polygons: Any, over: Hashable | list[Hashable] | None, summed: Summing
) -> tuple[pd.DataFrame, int]:
    """With the number of slices in each sum. The last column is the area, or for rates the exposure."""
    dims, stack = [] if over is None else over if isinstance(over, list) else [over], source.stack
    if unknown := [dim for dim in dims if dim not in stack.dims]:
        raise ValueError(f"Cannot sum over {unknown}. The stack has the dimensions {list(stack.dims)}.")
    kept = stack.isel(dict.fromkeys(dims, 0))
    groups = stack.transpose(..., *dims).values.reshape(kept.size, -1)
    areas, densities, tables = _areas(source, polygons), _exposure_densities(source), []
    # Independent slices are summed a group at a time, and a joint stack in one go.
    for batch in track(groups[:, None] if isinstance(whole, Independent) else groups[None], "Summing slices"):
        one = selected(whole, batch.ravel().tolist(), areas.shape[1])
        weights = sparse.kron(sparse.eye_array(len(batch)), sparse.hstack([areas] * groups.shape[1]))
        weights = sparse.csr_array(weights.multiply(~np.isnan(one.mean)))
        if densities is not None:
            weights = _by_exposure(weights, densities[batch.ravel()].ravel())
        size = pd.Series(weights.sum(axis=1) / groups.shape[1])
        table = pd.DataFrame(summed(one, weights)).where(size > 0, axis=0)
        tables.append(table.assign(**{"area" if densities is None else "exposure": size}))
    has_labels = isinstance(polygons, pd.Series | pd.DataFrame)
    index = polygons.index if has_labels else pd.RangeIndex(areas.shape[0], name="region")
    return by_slice(pd.concat(tables), kept, index), groups.shape[1]


def by_slice(table: pd.DataFrame, stack: xr.DataArray, index: pd.Index) -> pd.DataFrame:
    """The table has the rows of ``index`` for each slice. A stack's labels become the outer levels."""
    if stack.size == 1:
        return table.set_axis(index)
    labels, each = stack.to_series().index, pd.Series(0, index)
    return table.set_axis(pd.concat([each] * stack.size, keys=list(labels), names=list(labels.names)).index)


def _areas(source: Source, polygons: Any) -> sparse.csr_array:
    """Of shape (regions, rows)."""
    regions = [None] if polygons is None else as_shapes(polygons, source.crs)
    if len(regions) == 0:
        raise ValueError("There are no polygons. Pass at least one, or None for everything.")
    is_missing = [polygons is not None and (shape is None or shape.is_empty) for shape in regions]
    rows = [
        sparse.csr_array(source.areas(None if missing else shape)[None] * (not missing))
        for shape, missing in zip(regions, is_missing, strict=True)
    ]
    return sparse.vstack(rows, format="csr")


def _exposure_densities(source: Source) -> Rows | None:
    """Of shape (slices, rows): the exposure in a unit of area. None unless the places have one."""
    exposure = np.array([one.exposure for one in source.slices if isinstance(one, Rates)])
    if not exposure.size or np.isnan(exposure[:, (areas := source.areas(None)) > 0]).all():
        return None
    return exposure / np.where(areas > 0, areas, np.inf)


def _by_exposure(areas: sparse.csr_array, densities: Rows) -> sparse.csr_array:
    areas.eliminate_zeros()
    weights = areas.multiply(densities).tocsr()
    if np.isnan(weights.data).any():
        raise ValueError(
            "Some places in these regions have no exposure to weight their rate with. Give the gaps one too, "
            "or 0 to leave them out. In a long table, a place needs a row for each date."
        )
    return weights
